// Hides the latency of the loads that a schedule's rings do not serve: those of loops with no dot, small ones
// such as indices and scales, and those of straight-line code. None of this is needed for a kernel to fit, so
// it takes only registers and shared memory that are spare.
#ifndef DOTPTX_TRANSFORMS_LATENCY_LATENCY_H
#define DOTPTX_TRANSFORMS_LATENCY_LATENCY_H

#include "Analysis/axis.h"
#include "Transforms/Rings/rings.h"

// How much shared memory may be spent. Each allows what those before it do.
typedef enum {
  SPEND_NOTHING,
  SPEND_BETWEEN_MMAS, // On streams, and on copies that start together.
  SPEND_ACROSS_MMAS,  // Also on copies that start before an MMA which does not need them.
  SPEND_ON_SLOTS,     // Also on a second slot for a ring of one, so that it fills while the first is read.
} Spending;

bool could_spend(Compile *c, Op func); // A quick test, before any loop is pipelined.
// Returns the most that it has spent.
Spending hide_latency(Compile *c, Op func, Spending allowed);

// In streams.c and small_loads.c. Both return the loop that replaces `loop`.
Op stream_loads(Compile *c, const AxisTable *axes, Op loop, int registers_in_use, int most_slots);
Op prefetch_small_loads(Compile *c, Op loop, int most_registers_held, bool indices_too);
OpList loads_that_can_run_ahead(Compile *c, Op loop); // But for those that only lead to another's address.
// In early.c.
Spending issue_early(Compile *c, Op func, Spending allowed, int most_registers_held);

int registers_loaded(Op load);

#endif
