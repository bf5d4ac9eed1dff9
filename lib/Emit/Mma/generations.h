// Matrix instructions.
#ifndef DOTPTX_EMIT_MMA_GENERATIONS_H
#define DOTPTX_EMIT_MMA_GENERATIONS_H

#include "Emit/Memory/memory.h"

// One file for each generation; matrix_descriptor.c serves versions 3 and 5.
typedef struct {
  Node *start; // The low word.
  BitMap placement;
  uint32_t high;
  bool transposed;
} MatrixDescriptor;
// `swizzle_codes` are the high word's bits for rows of 16, 32, 64 and 128 bytes. `warps`, unless it is NULL,
// leads from a warp's number to the index at which its part of the operand starts.
MatrixDescriptor describe_matrix(Emitter *e, const MmaPlan *plan, Op mma, MmaOperand which,
                                 const uint32_t swizzle_codes[4], const BitMap *warps);
MatrixDescriptor describe_scales(Emitter *e, Value view, const uint32_t swizzle_codes[4]); // For tcgen05.cp.
Node *matrix_descriptor_at(Emitter *e, const MatrixDescriptor *matrix, uint32_t index);
Node *accumulates(Emitter *e, Op mma, int k); // Whether the step at `k` adds to what is there.
uint32_t operand_index(const MmaPlan *plan, MmaOperand which, int dim, int position);
void report_mma(Compile *c, Op mma, const MmaPlan *plan);
void emit_fma(Emitter *e, Op op, const MmaPlan *plan);
void emit_mma_sync(Emitter *e, Op op, const MmaPlan *plan);
void emit_wgmma(Emitter *e, Op op, const MmaPlan *plan);
void emit_wait_wgmma(Emitter *e, Op op);
Node **nodes_entering_loop(Emitter *e, Value initial, Value carried);
void emit_tcgen05(Emitter *e, Op op, const MmaPlan *plan);
void emit_commit_mma(Emitter *e, Op op);

#endif
