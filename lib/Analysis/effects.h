// What each op does to global memory. Different parameters are taken not to overlap, as in Triton.
#ifndef DOTPTX_ANALYSIS_EFFECTS_H
#define DOTPTX_ANALYSIS_EFFECTS_H

#include "IR/ops.h"

bool is_global_access(Op op);     // Through pointers.
bool is_descriptor_access(Op op); // Of the tt dialect, before it is staged.
bool is_atomic(Op op);
bool synchronises(Op op);      // With other threads, so that loads cannot pass it.
Value accessed_pointer(Op op); // Or descriptor.
Value access_mask(Op op);      // Of an access through pointers. It may be null.

// The kernel parameter that a pointer or descriptor derives from; or, where that is not clear, the
// choice or the load that does.
Value pointer_root(Value pointer);
// The root through which `op` reads or writes, or null if it does not. Any atomic counts as a write.
Value parameter_read(Op op);
Value parameter_written(Op op);

#endif
