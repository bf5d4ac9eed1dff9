// Warp specialisation. A *loader* fills the rings and, for tcgen05, an *issuer* starts the MMAs. Each has
// warps of its own beside the *workers*, which do all the rest.
//
// Roles pass data only through *channels*: rings with one queue of signals for slots that are full, and one
// for slots that are vacant. Both sides' ops are first written into the kernel, in program order. Those
// marked with a role then move out, along with a copy of whatever computes their operands.
#ifndef DOTPTX_TRANSFORMS_ROLES_ROLES_H
#define DOTPTX_TRANSFORMS_ROLES_ROLES_H

#include "Target/occupancy.h"
#include "Transforms/Rings/rings.h"

// An accumulator in tensor memory, and the MMAs of one loop that add to it: see sums.c.
typedef struct {
  Value buffer;
  OpList mmas;
  bool per_trip;
  Op start;        // Otherwise, the write before the loop.
  Reason obstacle; // To the issuer's taking it.
  // These are for a schedule to choose.
  int slots;
  bool starts_at_zero; // Its first value is added afterwards. If not, it has one slot.
} Sum;

typedef VEC(Sum) Sums;

// What the other roles do for one loop.
typedef struct {
  Op loop;
  OpList producers; // The loader's.
  int slots;
  Sums sums; // The issuer's.
  Op late;   // An MMA that the workers issue on the next trip, or null.
  bool takes_turns, paired, multicast;
} Feed;

typedef VEC(Feed) Feeds;

static inline Op assign_role(Op op, Role role) {
  set_int(op, ATTR_ROLE, role);
  return op;
}

// In roles.c and registers.c. Both say why the kernel cannot be specialised, if it cannot; it is then ruined.
Reason specialize(Compile *c, Op func, Feeds feeds);
Reason share_registers(Compile *c, Op func, int shared_bytes, int tmem_columns);
int loader_warps(Feeds feeds);
Reason too_few_registers(const Compile *c);

// The blocks that share an SM, with so many warps that load and issue, which keep `theirs` registers each.
typedef struct {
  int blocks, at_launch, for_workers;
} RegisterShare;

RegisterShare plan_registers(const Compile *c, BlockDemand workers, int others, int theirs,
                             int least_at_launch);
int loader_registers(OpList producers);
int least_at_launch(Compile *c, Op func);
int workers_need(Compile *c, Op func);

// In queues.c.
typedef struct {
  Value full, vacant;
  Value token; // Of the work that fills the slots.
} Queues;

Queues create_queues(Compile *c, Op inside, int slots, int fillers, int takers);
// Both return the slot.
Value wait_for_vacant_slot(Cursor at, Queues queues);
Value wait_for_full_slot(Cursor at, Queues queues, ValueList buffers);
void give_slot(Value buffer, Op within, Value slot); // To every view there that has none.
bool is_close(Op first, Op last);                    // Whether two loads may share a channel.

// In channels.c.
void open_channels(Compile *c, Feeds feeds);
void sink_releases(Compile *c, Op func); // Once every MMA has its wait.

// In order_roles.c.
bool is_for_every_role(Op op);
Reason order_roles(Compile *c, Op func); // Says why they cannot be kept in order, if they cannot.

// In sums.c.
Sums sums_of(Compile *c, Op loop, OpList producers);
Reason why_workers_must_wait(Compile *c, Op loop); // For each load, on its own trip.
bool is_fed(OpList producers, Value buffer);
bool can_start_at_zero(const Sum *sum);

// In issuer.c.
typedef struct {
  Value buffer;
  Queues queues;
  Op loop; // The last to use it.
} SumChannel;

typedef VEC(SumChannel) SumChannels;

void hand_to_issuer(Compile *c, const Feed *feed, SumChannels *channels); // Once its loads are channels.
Op after_commits(Op op); // The last of those that directly follow it; else `op` itself.

// In pairs.c.
bool is_only_for(Op mma, Op load); // Which may be null.
Reason why_not_paired(Compile *c, OpList producers, const Sum *sum);
void pair_blocks(Compile *c, OpList producers, Op mma);

// In rotate.c.
typedef struct {
  Op mma;   // Of the trip before,
  Op after; // and the one of this trip that it follows.
  Reason obstacle;
} Lateness;

Lateness late_mma_of(Compile *c, Op loop, OpList producers);
void issue_late(Compile *c, Op mma); // Once the other roles have moved out.

#endif
