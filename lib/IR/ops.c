#include "IR/ops.h"

#include <mlir-c/BuiltinAttributes.h>
#include <mlir-c/BuiltinTypes.h>
#include <string.h>

OpClass class_of(Op op) {
  OpKind kind = kind_of(op);
  if (kind == OP_EXTERN_ELEMENTWISE && int_attr(op, ATTR_PURE, 0))
    return CLASS_ELEMENTWISE;
  if (kind == OP_ELEMENTWISE_INLINE_ASM && int_attr(op, ATTR_PURE, 0))
    return CLASS_PURE;
  return class_of_kind(kind);
}

bool is_pure(Op op) { return class_of(op) >= CLASS_PURE; }

bool keeps_index_tensors(Op op) {
  OpKind kind = kind_of(op);
  return class_of(op) >= CLASS_ELEMENTWISE || kind == OP_CONSTANT || kind == OP_POISON || kind == OP_SPLAT ||
         kind == OP_MAKE_RANGE || kind == OP_BROADCAST || kind == OP_PART;
}

MlirOpOperand first_use_of_view(MlirOpOperand use_of_buffer) {
  Op view = user_of(use_of_buffer);
  return kind_of(view) == OP_VIEW ? mlirValueGetFirstUse(result_of(view)) : (MlirOpOperand){0};
}

Op definer(Value value) { return mlirValueIsAOpResult(value) ? mlirOpResultGetOwner(value) : (Op){0}; }

MlirBlock defining_block(Value value) {
  return mlirValueIsAOpResult(value) ? block_of(definer(value)) : mlirBlockArgumentGetOwner(value);
}

Op owner_of(Value value) {
  return mlirValueIsAOpResult(value) ? definer(value) : mlirBlockGetParentOperation(defining_block(value));
}

int number_of(Value value) {
  return (int)(mlirValueIsAOpResult(value) ? mlirOpResultGetResultNumber(value)
                                           : mlirBlockArgumentGetArgNumber(value));
}

Op only_user(Value value) {
  MlirOpOperand use = mlirValueGetFirstUse(value);
  return use.ptr && !mlirOpOperandGetNextUse(use).ptr ? user_of(use) : (Op){0};
}

Op ancestor_in(MlirBlock block, Op op) {
  while (!is_null(op) && !same_block(block_of(op), block))
    op = parent_of(op);
  return op;
}

Op first_user_in(MlirBlock block, Value value) {
  Op first = {0};
  FOR_EACH_USE (use, value) {
    Op user = ancestor_in(block, user_of(use));
    if (!is_null(user) && (is_null(first) || comes_before(user, first)))
      first = user;
  }
  return first;
}

MlirBlock branch_around(MlirBlock block, Op op) {
  Op top = ancestor_in(block, op);
  if (kind_of(top) != OP_IF || same_op(top, op))
    return (MlirBlock){0};
  MlirBlock then = region_of(top, REGION_THEN);
  return is_null(ancestor_in(then, op)) ? region_of(top, REGION_ELSE) : then;
}

bool is_within(Op op, Op outer) { return same_op(ancestor_in(block_of(outer), op), outer); }

bool is_defined_in(Op op, Value value) {
  return is_within(mlirBlockGetParentOperation(defining_block(value)), op);
}

bool is_used_only_in_branches(Value value) {
  MlirBlock block = defining_block(value);
  int yields = 0;
  FOR_EACH_USE (use, value) {
    if (same_op(user_of(use), terminator(block)))
      yields++;
    else if (!branch_around(block, user_of(use)).ptr)
      return false;
  }
  return yields <= 1;
}

bool is_in_role(Op op) {
  return kind_of(op) != OP_SPECIALIZE &&
         kind_of(ancestor_in(body_of(function_around(op)), op)) == OP_SPECIALIZE;
}

bool is_in_combiner(Op op) {
  for (op = parent_of(op); kind_of(op) != OP_FUNC; op = parent_of(op))
    if (class_of(op) != CLASS_CONTROL)
      return true;
  return false;
}

int carried_index(Op loop, Value value) {
  bool carried = mlirValueIsABlockArgument(value) && same_block(defining_block(value), body_of(loop));
  return carried ? carried_number(value) : -1;
}

int loop_depth(Op op) {
  int depth = 0;
  for (op = parent_of(op); !is_null(op); op = parent_of(op))
    if (is_loop(op))
      depth++;
  return depth;
}

Op outermost_loop(Op op) {
  Op loop = {0};
  for (; kind_of(op) != OP_FUNC; op = parent_of(op))
    if (is_loop(op))
      loop = op;
  return loop;
}

Op function_around(Op op) {
  while (kind_of(op) != OP_FUNC)
    op = parent_of(op);
  return op;
}

bool is_public_function(Arena *arena, Op op) {
  return kind_of(op) == OP_FUNC && (!has_attr(op, ATTR_SYM_VISIBILITY) ||
                                    strcmp(string_attr(arena, op, ATTR_SYM_VISIBILITY), "public") == 0);
}

Op kernel_of(Op module) {
  FOR_EACH_OP (op, body_of(module))
    if (kind_of(op) == OP_FUNC)
      return op;
  return (Op){0};
}

// With OP_KINDS, all of them.
static void collect(Arena *arena, Op root, OpKind kind, OpList *list) {
  for (int region = 0, regions = region_count(root); region < regions; region++)
    for (MlirBlock block = region_of(root, region); block.ptr; block = mlirBlockGetNextInRegion(block))
      FOR_EACH_OP (op, block) {
        if (kind == OP_KINDS || kind_of(op) == kind)
          PUSH(arena, *list, op);
        collect(arena, op, kind, list);
      }
}

OpList ops_of_kind(Arena *arena, Op root, OpKind kind) {
  OpList list = {0};
  collect(arena, root, kind, &list);
  PUSH(arena, list, (Op){0});
  list.count--;
  return list;
}

OpList ops_in(Arena *arena, Op root) { return ops_of_kind(arena, root, OP_KINDS); }

// The C API has no way to a float attribute's bits but through the storage of a dense one.
static int64_t float_bits(MlirAttribute attr) {
  MlirType type = mlirAttributeGetType(attr);
  Shape one = {.rank = 1};
  MlirAttribute dense = mlirDenseElementsAttrSplatGet(tensor_type(&one, type), attr);
  int64_t bits = 0;
  memcpy(&bits, mlirDenseElementsAttrGetRawData(dense), (size_t)ty_bytes(ty_of_type(type)));
  return bits;
}

bool constant_bits(Value value, int64_t *bits) {
  Op op = definer(value);
  OpKind kind = kind_of(op);
  if (kind == OP_SPLAT || kind == OP_BROADCAST || kind == OP_PART || kind == OP_MATERIALIZE ||
      class_of(op) == CLASS_VIEW)
    return constant_bits(get_src(op), bits);
  if (kind != OP_CONSTANT)
    return false;
  MlirAttribute attr = get_attr(op, ATTR_VALUE);
  if (mlirAttributeIsADenseElements(attr)) {
    if (!mlirDenseElementsAttrIsSplat(attr))
      return false;
    attr = mlirDenseElementsAttrGetSplatValue(attr);
  }
  if (!mlirAttributeIsAFloat(attr) && !is_plain_integer(attr))
    return false;
  *bits = mlirAttributeIsAFloat(attr) ? float_bits(attr) : mlirIntegerAttrGetValueInt(attr);
  return true;
}

bool is_zero(Value value) {
  int64_t bits;
  return constant_bits(value, &bits) && !bits;
}

BitMap source_index_map(Op op) {
  Shape from = shape_of(get_src(op)), to = shape_of(result_of(op));
  if (kind_of(op) == OP_TRANS) {
    int order[MAX_BITS];
    for (int dim = 0; dim < from.rank; dim++)
      order[dim] = mlirDenseI32ArrayGetElement(get_attr(op, ATTR_ORDER), dim);
    return bitmap_transpose(&from, order);
  }
  if (kind_of(op) == OP_PART) {
    BitMap kept = {0};
    bitmap_push_bits(&kept, low_mask(shape_bits(&from)) & ~(uint32_t)int_attr(op, ATTR_MASK, 0));
    return kept;
  }
  uint32_t repeated = 0;
  for (int dim = 0; kind_of(op) == OP_BROADCAST && dim < to.rank; dim++)
    if (!from.bits[dim])
      repeated |= shape_dim_mask(&to, dim);
  return bitmap_without(shape_bits(&to), repeated);
}

Value view_source(Value value) {
  while (class_of(definer(value)) == CLASS_VIEW)
    value = get_src(definer(value));
  return value;
}

BitMap placement_of(Value view) {
  MlirAttribute offsets = get_attr(definer(view), ATTR_PLACEMENT);
  BitMap placement = {0};
  for (intptr_t bit = 0; bit < mlirDenseArrayGetNumElements(offsets); bit++)
    bitmap_push(&placement, (uint32_t)mlirDenseI32ArrayGetElement(offsets, bit));
  return placement;
}

bool is_channel_wait(Op op) { return kind_of(op) == OP_WAIT_SIGNAL && result_count(op); }

bool is_wait(Op op) {
  OpKind kind = kind_of(op);
  return kind == OP_WAIT_MMA || kind == OP_WAIT_SIGNAL || kind == OP_WAIT_COPIES;
}

const char *parameter_name(Arena *arena, Value parameter) {
  MlirLocation loc = mlirValueGetLocation(parameter);
  MlirStringRef name =
      mlirLocationIsAName(loc) ? mlirIdentifierStr(mlirLocationNameGetName(loc)) : (MlirStringRef){"", 0};
  return name.length ? arena_string(arena, name.data, name.length)
                     : arena_format(arena, "arg%d", number_of(parameter));
}
