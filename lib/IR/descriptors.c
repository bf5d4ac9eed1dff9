#include "IR/descriptors.h"

#include <mlir-c/BuiltinAttributes.h>

static bool has_type_in(Value descriptor, AttrName list) {
  MlirAttribute types = get_attr(function_around(owner_of(descriptor)), list);
  for (intptr_t i = 0; types.ptr && i < mlirArrayAttrGetNumElements(types); i++)
    if (mlirAttributeEqual(mlirArrayAttrGetElement(types, i), mlirTypeAttrGet(type_of(descriptor))))
      return true;
  return false;
}

bool is_tensor_map(Value descriptor) {
  return has_attr(owner_of(without_box(descriptor)), MARK_POOLED) || has_type_in(descriptor, MARK_TMA);
}

bool is_tensor_map_for_rows(Value descriptor) { return has_type_in(descriptor, MARK_TMA_ROWS); }

bool arrives_as_tensor_map(Value parameter) {
  MlirAttribute all = get_attr(owner_of(parameter), ATTR_ARG_ATTRS);
  MlirStringRef name = mlirStringRefCreateFromCString("dotptx.tensor_map");
  return is_tensor_map(parameter) ||
         (all.ptr &&
          mlirDictionaryAttrGetElementByName(mlirArrayAttrGetElement(all, number_of(parameter)), name).ptr);
}

bool moves_rows(Op access) { return takes_input(access, IN_X_OFFSETS) || find_input(access, IN_ROWS).ptr; }

Layout layout_of_rows(int row_bits, int thread_bits) {
  Layout layout = layout_replicated(thread_bits);
  bitmap_push_bits(&layout.reg, low_mask(TMA_GATHER_BITS));
  int bit = TMA_GATHER_BITS;
  for (int warp = LANE_BITS; warp < min_int(thread_bits, LANE_BITS + WARPGROUP_BITS) && bit < row_bits;
       warp++)
    layout.thread.image[warp] = 1U << bit++;
  for (int lane = 0; lane < LANE_BITS && bit < row_bits; lane++)
    layout.thread.image[lane] = 1U << bit++;
  bitmap_push_bits(&layout.reg, low_mask(row_bits) & ~low_mask(bit));
  return layout;
}

Value without_box(Value descriptor) {
  return defined_by(descriptor, OP_BOX) ? get_descriptor(definer(descriptor)) : descriptor;
}

OpList pooled_maps(Arena *arena, Op func) {
  OpList makers = ops_of_kind(arena, func, OP_MAKE_TENSOR_DESCRIPTOR), pooled = {0};
  FOR_EACH (maker, makers)
    if (has_attr(maker, MARK_POOLED))
      PUSH(arena, pooled, maker);
  return pooled;
}

// The op that makes a descriptor has its fields in order. So do the parameters after one from the host.
Value descriptor_field(Value descriptor, int field) {
  descriptor = without_box(descriptor);
  if (defined_by(descriptor, OP_MAKE_TENSOR_DESCRIPTOR))
    return operand(definer(descriptor), field);
  if (field != BASE_FIELD && is_parameter(descriptor))
    return argument(defining_block(descriptor), number_of(descriptor) + field);
  return (Value){0};
}

bool is_followed_by_fields(Value parameter) {
  int rank = descriptor_rank(parameter);
  if (number_of(parameter) + last_field(rank) > argument_count(defining_block(parameter)))
    return false;
  for (int dim = 0; dim < rank; dim++)
    if (ty_of(descriptor_field(parameter, extent_field(dim))) != TY_I32 ||
        ty_of(descriptor_field(parameter, stride_field(rank, dim))) != TY_I64)
      return false;
  return true;
}
