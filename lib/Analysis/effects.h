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

// The two values that a choice, a carried value or a sum may come from. False for anything else.
bool find_alternatives(Value value, Value either[2]);

// What a pointer or descriptor may derive from: kernel parameters, and loads of pointers.
enum { MOST_ROOTS = 8 };
typedef struct {
  int count; // At MOST_ROOTS, it may be anything.
  Value at[MOST_ROOTS];
} Roots;

Roots pointer_roots(Value pointer);
bool roots_meet(Roots a, Roots b);
// Those through which `op` reads or writes, which may be none. Any atomic counts as a write.
Roots roots_read(Op op);
Roots roots_written(Op op);

#endif
