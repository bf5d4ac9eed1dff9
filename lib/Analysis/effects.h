// What each op does to global memory. dependence.h says which of them can meet.
#ifndef DOTPTX_ANALYSIS_EFFECTS_H
#define DOTPTX_ANALYSIS_EFFECTS_H

#include "IR/ops.h"

bool is_global_access(Op op);     // Through pointers.
bool is_descriptor_access(Op op); // Of the tt dialect, before it is staged.
bool is_tma_access(Op op);        // Once it is.
bool is_load_into_buffer(Op op);  // A copy or a TMA load.
bool is_atomic(Op op);
bool is_volatile(Op op);
bool is_foreign(Op op); // Impure assembly or an impure call, which may do anything.

bool accesses_memory(Op op); // At an address that it names.
bool writes_memory(Op op);   // The same.
static inline bool reads_descriptor(Op op) { return is_descriptor_access(op) && !writes_memory(op); }
Value accessed_pointer(Op op); // Or descriptor.
Value access_mask(Op op);      // Of an access through pointers. It may be null.

// Whether the op may wait for another program or the host, so that no later access may start before it.
bool acquires(Op op);
// Whether it may tell them that the accesses before it are over.
bool releases(Op op);
static inline bool synchronises(Op op) { return acquires(op) || releases(op); }

#endif
