// The kernel as a whole: its control flow, its roles, and the table of ops.
#ifndef DOTPTX_EMIT_KERNEL_KERNEL_H
#define DOTPTX_EMIT_KERNEL_KERNEL_H

#include "Emit/Mma/generations.h"
#include "Emit/Tma/tma.h"

// control.c
void emit_for(Emitter *e, Op op);
void emit_if(Emitter *e, Op op);
void emit_while(Emitter *e, Op op);

// roles.c
void emit_specialize(Emitter *e, Op op);

// sequence.c
typedef struct {
  Op op;
  bool computes; // The op has had its turn. Its results become instructions now, and not when first needed.
  int held;      // Registers that last through it.
} Turn;
typedef VEC(Turn) Sequence;
Sequence plan_sequence(Compile *c, MlirBlock block, int held); // `held` last through the whole block.

// dispatch.c
void emit_block(Emitter *e, MlirBlock block);

#endif
