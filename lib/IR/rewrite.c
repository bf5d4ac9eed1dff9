#include "IR/rewrite.h"

#include "IR/glue.h"

#include <mlir-c/BuiltinAttributes.h>
#include <mlir-c/BuiltinTypes.h>
#include <string.h>

Cursor before(Compile *c, Op op) { return (Cursor){c, block_of(op), op, loc_of(op)}; }
Cursor after(Compile *c, Op op) { return (Cursor){c, block_of(op), next_op(op), loc_of(op)}; }

Cursor after_value(Compile *c, Value value) {
  return is_null(definer(value)) ? before(c, first_op(defining_block(value))) : after(c, definer(value));
}

static MlirOperationState state_of(Cursor at, OpKind kind, int results, const MlirType *types) {
  MlirOperationState state = mlirOperationStateGet(mlirStringRefCreateFromCString(op_name(kind)), at.loc);
  if (results)
    mlirOperationStateAddResults(&state, results, types);
  return state;
}

static Op insert(Cursor at, Op op) {
  mlirBlockInsertOwnedOperationBefore(at.block, at.next, op);
  return op;
}

Op create_with_regions(Cursor at, OpKind kind, int results, const MlirType *types, int operands,
                       const Value *values, int regions) {
  MlirOperationState state = state_of(at, kind, results, types);
  for (int i = 0; i < regions; i++)
    mlirOperationStateAddOwnedRegions(&state, 1, (MlirRegion[]){mlirRegionCreate()});
  for (int i = 0; i < operands; i++)
    if (values[i].ptr)
      mlirOperationStateAddOperands(&state, 1, &values[i]);
  Op op = mlirOperationCreate(&state);
  sort_new_inputs(op, operands, values);
  return insert(at, op);
}

Op create(Cursor at, OpKind kind, int results, const MlirType *types, int operands, const Value *values) {
  return create_with_regions(at, kind, results, types, operands, values, 0);
}

Value create_value(Cursor at, OpKind kind, MlirType type, int operands, const Value *values) {
  return result_of(create(at, kind, 1, &type, operands, values));
}

Op create_effect(Cursor at, OpKind kind, int operands, const Value *values) {
  return create(at, kind, 0, NULL, operands, values);
}

Value create_binary(Cursor at, OpKind kind, Value x, Value y) {
  return create_value(at, kind, type_of(x), VALUES(x, y));
}

Value create_with(Cursor at, OpKind kind, Value x, int64_t y) {
  return create_binary(at, kind, x, create_constant(at, type_of(x), y));
}

Value create_compare(Cursor at, int predicate, Value x, Value y) {
  MlirType type = type_like(type_of(x), type_of_ty(at.c->context, TY_I1));
  Value answer = create_value(at, ty_is_float(ty_of(x)) ? OP_CMPF : OP_CMPI, type, VALUES(x, y));
  set_attr(definer(answer), ATTR_PREDICATE, mlirIntegerAttrGet(type_of_ty(at.c->context, TY_I64), predicate));
  return answer;
}

Value create_not(Cursor at, Value x) { return create_with(at, OP_XORI, x, 1); }

Value create_both(Cursor at, Value x, Value y) { return x.ptr ? create_binary(at, OP_ANDI, x, y) : y; }

Value create_select(Cursor at, Value condition, Value x, Value y) {
  return create_value(at, OP_SELECT, type_of(x), VALUES(condition, x, y));
}

Value create_cast(Cursor at, OpKind kind, Value x, Ty to) {
  if (ty_of(x) == to)
    return x;
  return create_value(at, kind, type_like(type_of(x), type_of_ty(at.c->context, to)), VALUES(x));
}

Value create_int_resize(Cursor at, Value x, Ty to) {
  return create_cast(at, ty_bits(to) > ty_bits(ty_of(x)) ? OP_EXTSI : OP_TRUNCI, x, to);
}

Value create_float_cast(Cursor at, Value x, Ty to) {
  if (ty_of(x) == to)
    return x;
  Value cast = create_cast(at, OP_FP_TO_FP, x, to);
  if (ty_bits(to) <= ty_bits(ty_of(x)))
    set_int(definer(cast), ATTR_ROUNDING, ROUND_TO_NEAREST);
  return cast;
}

static Value create_uniform(Cursor at, MlirType type, MlirAttribute element) {
  Value value = create_value(at, OP_CONSTANT, type, 0, NULL);
  set_attr(definer(value), ATTR_VALUE,
           mlirTypeIsARankedTensor(type) ? mlirDenseElementsAttrSplatGet(type, element) : element);
  return value;
}

Value create_constant(Cursor at, MlirType type, int64_t integer) {
  if (ty_is_float(ty_of_type(type)))
    return create_float(at, type, (double)integer);
  return create_uniform(at, type, mlirIntegerAttrGet(element_type(type), integer));
}

Value create_bool(Cursor at, bool truth) {
  return create_constant(at, type_of_ty(at.c->context, TY_I1), truth);
}

Value create_i32(Cursor at, int64_t integer) {
  return create_constant(at, type_of_ty(at.c->context, TY_I32), integer);
}

Value create_float(Cursor at, MlirType type, double number) {
  return create_uniform(at, type, mlirFloatAttrDoubleGet(at.c->context, element_type(type), number));
}

Value create_splat(Cursor at, Value scalar, const Shape *shape) {
  return shape->rank ? create_value(at, OP_SPLAT, tensor_type(shape, type_of(scalar)), VALUES(scalar))
                     : scalar;
}

Value create_shaped(Cursor at, OpKind kind, Value x, const Shape *shape) {
  MlirType type = tensor_type(shape, element_type(type_of(x)));
  return mlirTypeEqual(type, type_of(x)) ? x : create_value(at, kind, type, VALUES(x));
}

Value create_transpose(Cursor at, Value x, int dim, int other_dim) {
  Shape from = shape_of(x), to = from;
  int32_t order[MAX_BITS];
  for (int i = 0; i < from.rank; i++)
    order[i] = i;
  order[dim] = other_dim;
  order[other_dim] = dim;
  to.bits[dim] = from.bits[other_dim];
  to.bits[other_dim] = from.bits[dim];
  Value swapped = create_value(at, OP_TRANS, tensor_type(&to, element_type(type_of(x))), VALUES(x));
  set_ints(definer(swapped), ATTR_ORDER, from.rank, order);
  return swapped;
}

Value create_along(Cursor at, Value vector, const Shape *shape, int dim) {
  Shape thin = {.rank = shape->rank};
  thin.bits[dim] = shape->bits[dim];
  return create_shaped(at, OP_BROADCAST, create_shaped(at, OP_RESHAPE, vector, &thin), shape);
}

Value create_iota(Cursor at, const Shape *shape, int dim) {
  Shape line = {1, {shape->bits[dim]}};
  Value range =
      create_value(at, OP_MAKE_RANGE, tensor_type(&line, type_of_ty(at.c->context, TY_I32)), 0, NULL);
  set_int(definer(range), ATTR_START, 0);
  set_int(definer(range), ATTR_END, 1 << shape->bits[dim]);
  return create_along(at, range, shape, dim);
}

Op create_for(Cursor at, Value lower, Value upper, Value step) {
  Op loop = create_with_regions(at, OP_FOR, 0, NULL, VALUES(lower, upper, step), 1);
  Cursor inside = start_region(at.c, loop, 0);
  mlirBlockAddArgument(inside.block, type_of(step), at.loc);
  create_effect(inside, OP_YIELD, 0, NULL);
  return loop;
}

Op create_if(Cursor at, Value condition, int results, const Value *like) {
  MlirType *types = NEW(at.c->arena, MlirType, results);
  for (int i = 0; i < results; i++)
    types[i] = type_of(like[i]);
  return create_with_regions(at, OP_IF, results, types, VALUES(condition), 2);
}

Cursor start_region(Compile *c, Op op, int region) {
  mlirRegionAppendOwnedBlock(mlirOperationGetRegion(op, region), mlirBlockCreate(0, NULL, NULL));
  return (Cursor){c, region_of(op, region), {0}, loc_of(op)};
}

Value create_block_number(Cursor at) {
  Value block = create_value(at, OP_GET_PROGRAM_ID, type_of_ty(at.c->context, TY_I32), 0, NULL);
  set_int(definer(block), ATTR_AXIS, AXIS_X);
  return block;
}

Value create_is_below(Cursor at, Op loop, Value counter, Value bound) {
  return create_compare(at, has_attr(loop, ATTR_UNSIGNED_CMP) ? CMP_ULT : CMP_SLT, counter, bound);
}

Value create_runs(Cursor at, Op loop) {
  return create_is_below(at, loop, get_lower_bound(loop), get_upper_bound(loop));
}

Value create_bound_short_of_end(Cursor at, Op loop, Value distance) {
  Value lower = get_lower_bound(loop), upper = get_upper_bound(loop);
  Value is_longer = create_compare(at, CMP_UGT, create_binary(at, OP_SUBI, upper, lower), distance);
  return create_select(at, is_longer, create_binary(at, OP_SUBI, upper, distance), lower);
}

Value create_is_later_trip(Cursor at, Op loop) {
  return create_compare(at, CMP_NE, counter_of(loop), get_lower_bound(loop));
}

MlirType part_type(Value tensor, uint32_t mask) {
  Shape whole = shape_of(tensor), shape = whole;
  for (int dim = 0; dim < shape.rank; dim++)
    shape.bits[dim] -= __builtin_popcount(mask & shape_dim_mask(&whole, dim));
  MlirType type = tensor_type(&shape, element_type(type_of(tensor)));
  Layout layout;
  if (!get_layout(tensor, &layout))
    return type;
  BitMap drop = bitmap_without(shape_bits(&whole), mask);
  layout = layout_map(&layout, &drop);
  layout = layout_compact(&layout);
  return type_with_layout(type, &layout);
}

Value create_part(Cursor at, Value tensor, uint32_t mask, uint32_t value) {
  if (!mask)
    return tensor;
  Value part = create_value(at, OP_PART, part_type(tensor, mask), VALUES(tensor));
  set_int(definer(part), ATTR_MASK, mask);
  set_int(definer(part), ATTR_VALUE, value);
  return part;
}

ValueList list_operands(Compile *c, Operands operands) {
  ValueList values = {0};
  FOR_EACH_OPERAND (value, operands)
    PUSH(c->arena, values, value);
  return values;
}

void replace_uses_in(MlirBlock block, Value value, Value replacement) {
  for (MlirOpOperand use = mlirValueGetFirstUse(value), next; use.ptr; use = next) {
    next = mlirOpOperandGetNextUse(use);
    if (!is_null(ancestor_in(block, user_of(use))))
      set_operand(user_of(use), use_index(use), replacement);
  }
}

void replace_op(Op op, Value value) {
  replace_uses(result_of(op), value);
  mlirOperationDestroy(op);
}

Value mapped(const Map *mapping, Value value) {
  void *other = map_get(mapping, value.ptr);
  return other ? (Value){other} : value;
}

Op clone_op(Cursor at, Op op, Map *mapping) {
  Op copy = copy_op(at, op);
  OpList all = ops_in(at.c->arena, copy);
  PUSH(at.c->arena, all, copy);
  FOR_EACH (other, all)
    for (int j = 0; j < operand_count(other); j++)
      set_operand(other, j, mapped(mapping, operand(other, j)));
  for (int i = 0; i < result_count(op); i++)
    map_value(mapping, result(op, i), result(copy, i));
  return copy;
}

Op copy_op(Cursor at, Op op) { return insert(at, mlirOperationClone(op)); }

// An op cannot gain or lose results, so its regions move to a new one, with a result for each value yielded.
// `removed` is the number of the result that has gone, or -1.
static Op rebuild(Compile *c, Op op, int removed) {
  ValueList operands = list_operands(c, all_operands(op));
  VEC(MlirType) types = {0};
  FOR_EACH_OPERAND (value, get_values(terminator(region_of(op, 0))))
    PUSH(c->arena, types, type_of(value));
  Op rebuilt = create_with_regions(before(c, op), kind_of(op), (int)types.count, types.at,
                                   (int)operands.count, operands.at, region_count(op));
  for (int region = 0; region < region_count(op); region++)
    mlirRegionTakeBody(mlirOperationGetRegion(rebuilt, region), mlirOperationGetRegion(op, region));
  if (kind_of(op) == OP_FOR)
    copy_attrs(op, rebuilt);
  for (int i = 0, kept = 0; i < result_count(op); i++)
    if (i != removed)
      replace_uses(result(op, i), result(rebuilt, kept++));
  mlirOperationDestroy(op);
  return rebuilt;
}

Op add_carried(Compile *c, Op loop, int count, const Value *inits) {
  MlirBlock body = body_of(loop);
  for (int i = 0; i < count; i++) {
    add_to_inits(loop, inits[i]);
    add_to_values(terminator(body), mlirBlockAddArgument(body, type_of(inits[i]), loc_of(loop)));
  }
  return rebuild(c, loop, -1);
}

static void remove_operand_at(Operands list, int index) {
  ir_splice_operands(list.op, list.first + index, 1, 0, NULL);
}

Op remove_carried(Compile *c, Op loop, int index) {
  remove_operand_at(get_values(terminator(body_of(loop))), index);
  remove_operand_at(get_inits(loop), index);
  mlirBlockEraseArgument(body_of(loop), (unsigned)number_of(carried_argument(loop, index)));
  return rebuild(c, loop, index);
}

Op with_yielded_results(Compile *c, Op op) { return rebuild(c, op, -1); }
