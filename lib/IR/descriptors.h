// Tensor descriptors. One is a row of scalars, its *fields*: a base, an extent for each dimension, a stride
// for each, and one more. The last is the address of its tensor map if TMA serves it, or else whether it pads
// with NaN.
#ifndef DOTPTX_IR_DESCRIPTORS_H
#define DOTPTX_IR_DESCRIPTORS_H

#include "IR/glue.h"
#include "IR/ops.h"

enum { BASE_FIELD };
static inline int extent_field(int dim) { return 1 + dim; }
static inline int stride_field(int rank, int dim) { return 1 + rank + dim; }
static inline int last_field(int rank) { return 1 + 2 * rank; }

static inline bool is_descriptor(Value value) { return ir_type_is_descriptor(type_of(value)); }
// Of the tile that one access moves.
static inline Shape descriptor_block(Value descriptor) {
  return shape_of_type(ir_descriptor_block(type_of(descriptor)));
}
static inline int descriptor_rank(Value descriptor) { return descriptor_block(descriptor).rank; }

bool is_tensor_map(Value descriptor); // Whether TMA serves it, as import decided.
// Whether it serves gathers or scatters, whose tiles have many rows although the block has one.
bool is_tensor_map_for_rows(Value descriptor);
// A parameter with the attribute `dotptx.tensor_map` does so even if TMA does not serve it.
bool arrives_as_tensor_map(Value parameter);
bool moves_rows(Op access); // A gather or a scatter, staged or not.
// Of the numbers of those rows. A thread has the four of one instruction, and several warps take part, since
// each issues only one instruction at a time.
Layout layout_of_rows(int row_bits, int thread_bits);
// Its base, an extent or a stride. Null unless its source can be seen.
Value descriptor_field(Value descriptor, int field);

static inline bool is_promoted(Op access) {
  return defined_by(get_descriptor(access), OP_BOX);
} // From pointers.
Value without_box(Value descriptor);       // That which a tile.box passes on, or else itself.
OpList pooled_maps(Arena *arena, Op func); // The ops that make them.

bool is_followed_by_fields(Value parameter); // As a descriptor from the host must be.

#endif
