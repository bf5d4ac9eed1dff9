// How many registers a thread needs.
#ifndef DOTPTX_ANALYSIS_PRESSURE_H
#define DOTPTX_ANALYSIS_PRESSURE_H

#include "IR/ops.h"

enum { OTHER_REGISTERS = 32 }; // For scalars and addresses.

int registers_of(Value value); // 0 unless it is a tensor with a layout.
// An estimate: the most that live tensors take at any op of `block`, and some for scalars and addresses.
int registers_needed(Arena *arena, MlirBlock block);
TensorReport largest_tensor(Compile *c, Op func); // All zeros if there is none.

#endif
