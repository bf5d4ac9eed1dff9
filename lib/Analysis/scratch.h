// The shared memory that an op borrows while it runs, to pass values between warps.
#ifndef DOTPTX_ANALYSIS_SCRATCH_H
#define DOTPTX_ANALYSIS_SCRATCH_H

#include "IR/ops.h"

enum { SCAN_SLOT_BYTES = 8 }; // In a scan, each thread passes each total through a slot of this size.
// A conversion's first registers are likely to be a vector, which rounds should not split.
enum { SPARED_REGISTER_BITS = 2 };

// With less than `most` the op works in rounds, and with less than `ample` in slow ones. All are 0 if it
// needs none.
typedef struct {
  int least, ample, most;
} Scratch;

Scratch scratch_of(const Compile *c, Op op);
Layout layout_of(const Compile *c, Value value);                             // Of a scalar too.
static inline Value first_src(Op op) { return operand_at(get_srcs(op), 0); } // All have one shape and layout.
uint32_t axis_mask(Op op); // The index bits that a reduction or scan runs over.
uint32_t warp_bits_in(const Layout *layout, uint32_t index_bits); // Those of them that select a warp.
int exchanged_bytes(const Layout *layout,
                    Value src); // For the elements of an operand that the layout still has.

// For a scan whose axis crosses warps: where its totals are when it comes to those.
Layout scan_totals(const Compile *c, Op op);
// Whether the lanes that hold the same total are enough to hold one for each warp instead.
bool totals_fit_in_lanes(const Layout *totals, Op op);

// The *mailbox* of tile.next_program: a ring of answers, with mbarriers for those that are full and vacant.
enum { MAILBOX_SLOTS = 4, MAILBOX_BYTES = MAILBOX_SLOTS * (LAUNCH_ANSWER_BYTES + 2 * MBARRIER_BYTES) };

#endif
