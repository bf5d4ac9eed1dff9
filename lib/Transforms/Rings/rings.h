// The parts of the pipeline pass that need no roles: loads that run ahead into rings, and late waits.
#ifndef DOTPTX_TRANSFORMS_RINGS_RINGS_H
#define DOTPTX_TRANSFORMS_RINGS_RINGS_H

#include "Analysis/effects.h"
#include "IR/switches.h"
#include "Mma/mma.h"
#include "Transforms/Buffers/buffers.h"

// It has no buffers and no tokens yet.
static inline Op wait_for_copies(Cursor at, int pending) {
  Op wait = create_effect(at, OP_WAIT_COPIES, 0, NULL);
  set_int(wait, ATTR_PENDING, pending);
  return wait;
}

// Of a copy, a TMA load or an asynchronous MMA.
static inline bool has_wait(Op op) { return get_token(op).ptr; }

// In loops.c.
typedef struct {
  int stages;
  bool tiles; // Those of a flattened loop overlap.
  bool has_loader;
  bool doubles_lone_slots;
} Overlap;

// Once that is done for the loops inside it. Says whether it has doubled a slot.
bool overlap_trips(Compile *c, Op loop, Overlap overlap);
int stages_asked(Op loop, int unless_named);
int64_t known_trips(Op loop, int64_t otherwise); // The most that it has, and at least 1.
void mark_trips_ahead(Compile *c, OpList loads, int trips);

// In narrow_copies.c.
// A copy that is wide only if some dividend is not negative needs narrow code beside it, which would slow the
// loop down. So the loop goes inside another, which in that rare case runs it one trip at a time. Then all
// the copies that count are made before it starts.
void keep_narrow_copies_out(Compile *c, Op loop, OpList producers);

// In run_ahead.c.
// Copies fill rings `distance` trips ahead; the refill goes before `anchor`. Returns the new loop.
Op copy_ahead(Compile *c, Op loop, OpList producers, int distance, int slots, Op anchor);
int spared_slots(Compile *c, Op loop, OpList producers); // So many fewer than stages do for their rings.
bool touches_any(Op op, OpList producers);               // Of their buffers.
// For loads into registers, and for the prologue of an inner loop. The loop then carries their results.
Op run_one_trip_ahead(Compile *c, Op loop, OpList ops, Op anchor);

// In slice.c. A producer is a tile.copy, a tile.tma_load, a tt.load or a prologue, directly in the loop's
// body. Says why it cannot be issued on an earlier trip, if it cannot.
Reason why_not_ahead(Compile *c, Op loop, Op producer);

// In await_mma.c.

// What keeps an asynchronous MMA from running on into the next trip; and if nothing does, the waits for that.
Reason why_not_overlapped(Op loop, Op mma);
void await_on_next_trip(Compile *c, Op loop, Op mma);

bool is_done_after(Op mma, Op wait); // Which follows it in its block.
Op last_wait_after(Op op);           // Of those that directly follow it; else `op` itself.
// When straight-line code takes back the memory that an MMA reads.
typedef enum {
  REUSE_IN_TURN, // After the next MMA has started, so that one's operands are loaded while another runs.
  REUSE_AT_ONCE, // Before it takes any more; nor does a load start before it is needed.
} Reuse;
void await_mma(Compile *c, Op mma, Reuse reuse);
void join_waits(Compile *c, Op func); // Once every MMA has its own.

// In await.c. For every copy, TMA load and MMA that has no wait yet.
void await_the_rest(Compile *c, Op func, Reuse reuse);

// In fragments.c. For a loop whose loads run ahead already, into rings or registers.
bool fragment_prefetch_pays(Compile *c, Op loop);
Op prefetch_fragments(Compile *c, Op loop); // Returns the new loop.

// In epilogue.c.
void tile_epilogues(Compile *c, Op func);

#endif
