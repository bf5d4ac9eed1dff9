// Warp specialisation. A *loader* fills the rings and, for tcgen05, an *issuer* starts the MMAs. Each has
// warps of its own beside the *workers*, which do all the rest.
//
// Roles pass data only through *channels*: rings with one queue of signals for slots that are full, and one
// for slots that are vacant. Both sides' ops are first written into the kernel, in program order. Those
// marked with a role then move out, along with a copy of whatever computes their operands.
#ifndef DOTPTX_TRANSFORMS_ROLES_ROLES_H
#define DOTPTX_TRANSFORMS_ROLES_ROLES_H

#include "Transforms/Rings/rings.h"

// The loads of one loop.
typedef struct {
  Op loop;
  OpList producers;
  int slots;
} Feed;

typedef VEC(Feed) Feeds;

static inline Op assign_role(Op op, Role role) {
  set_int(op, ATTR_ROLE, role);
  return op;
}

// In roles.c. Both say why the kernel cannot be specialised, if it cannot; it is then ruined.
Reason specialize(Compile *c, Op func, Feeds feeds);
Reason share_registers(Compile *c, Op func, int shared_bytes); // Once the memory is known.

int blocks_without_roles(Compile *c, Op func, int shared_bytes); // On one SM.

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

// In issuer.c.
Op mma_for_issuer(Compile *c, const Feed *feed); // Null if the workers must keep it.
bool pair_blocks(Compile *c, const Feed *feed, Op mma);
void hand_to_issuer(Compile *c, const Feed *feed, Op mma);

// In overlap_softmax.c.
Reason overlap_softmax(Compile *c, Op loop); // Or says why not, and leaves the loop alone.

#endif
