// The shared memory that an op borrows while it runs, to pass values between warps.
#ifndef DOTPTX_ANALYSIS_SCRATCH_H
#define DOTPTX_ANALYSIS_SCRATCH_H

#include "IR/ops.h"

enum { TENSOR_MAP_BYTES = 128, MBARRIER_BYTES = 8 };
// A conversion's first registers are likely to be a vector, which rounds should not split.
enum { SPARED_REGISTER_BITS = 2 };

// With less than `most` the op works in rounds, and with less than `ample` in slow ones. All are 0 if it
// needs none.
typedef struct {
  int least, ample, most;
} Scratch;

Scratch scratch_of(const Compile *c, Op op);
Layout layout_of(const Compile *c, Value value); // Of a scalar too.
uint32_t axis_mask(Op op);                       // The index bits that a reduction or scan runs over.
uint32_t warp_bits_in(const Layout *layout, uint32_t index_bits); // Those of them that select a warp.

#endif
