#include "IR/descriptors.h"

#include <mlir-c/BuiltinAttributes.h>

bool is_tensor_map(Value descriptor) {
  MlirAttribute types = get_attr(function_around(owner_of(descriptor)), MARK_TMA);
  for (intptr_t i = 0; types.ptr && i < mlirArrayAttrGetNumElements(types); i++)
    if (mlirAttributeEqual(mlirArrayAttrGetElement(types, i), mlirTypeAttrGet(type_of(descriptor))))
      return true;
  return false;
}

// The op that makes a descriptor has its fields in order. So do the parameters after one from the host.
Value descriptor_field(Value descriptor, int field) {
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
