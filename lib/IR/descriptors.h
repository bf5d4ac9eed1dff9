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
// Its base, an extent or a stride. Null unless its source can be seen.
Value descriptor_field(Value descriptor, int field);

bool is_followed_by_fields(Value parameter); // As a descriptor from the host must be.

#endif
