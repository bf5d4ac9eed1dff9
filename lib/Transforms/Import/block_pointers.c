// Turns each block pointer into its fields, and the loads and stores through it into ordinary masked ones.
#include "IR/glue.h"
#include "IR/rewrite.h"
#include "Transforms/Import/import.h"

#include <math.h>
#include <mlir-c/BuiltinAttributes.h>

// The fields are tt.make_tensor_ptr's operands: the base, and then these for every dimension.
enum { SIZES, STRIDES, OFFSETS, FIELDS_PER_DIMENSION };

static bool is_block_pointer(Value value) { return ir_type_is_block_pointer(type_of(value)); }
static Shape block_shape(Value pointer) { return shape_of_type(ir_pointer_pointee(type_of(pointer))); }
static int field_count(Value pointer) { return 1 + FIELDS_PER_DIMENSION * block_shape(pointer).rank; }
static int field_index(Value pointer, int kind, int dim) {
  return 1 + kind * block_shape(pointer).rank + dim;
}

static MlirType field_type(const Compile *c, Value pointer, int index) {
  if (!index)
    return ir_pointer_type(element_type(ir_pointer_pointee(type_of(pointer))));
  return type_of_ty(c->context, index < field_index(pointer, OFFSETS, 0) ? TY_I64 : TY_I32);
}

// Every block pointer is replaced in turn by a tt.make_tensor_ptr, before any of its users is visited.
static Value field(Value pointer, int index) { return operand(definer(pointer), index); }

static void replace_by_fields(Cursor at, Value pointer, const Value *fields) {
  replace_uses(pointer, create_value(at, OP_MAKE_TENSOR_PTR, type_of(pointer), field_count(pointer), fields));
}

static void spread_arguments(Compile *c, MlirBlock block) {
  for (int i = block.ptr ? argument_count(block) : 0; i--;) {
    Value pointer = argument(block, i);
    if (!is_block_pointer(pointer))
      continue;
    Value *fields = NEW(c->arena, Value, field_count(pointer));
    for (int j = 0; j < field_count(pointer); j++)
      fields[j] =
          mlirBlockInsertArgument(block, i + 1 + j, field_type(c, pointer, j), loc_of(first_op(block)));
    replace_by_fields(before(c, first_op(block)), pointer, fields);
    mlirBlockEraseArgument(block, (unsigned)i);
  }
}

static ValueList spread_values(Compile *c, Operands values) {
  ValueList list = {0};
  FOR_EACH_OPERAND (value, values) {
    if (!is_block_pointer(value))
      PUSH(c->arena, list, value);
    else
      for (int i = 0; i < field_count(value); i++)
        PUSH(c->arena, list, field(value, i));
  }
  return list;
}

// A loop or a branch cannot gain results, so its regions move to a new one.
static void spread_control(Compile *c, Op op) {
  VEC(MlirType) types = {0};
  for (int i = 0; i < result_count(op); i++) {
    Value value = result(op, i);
    if (!is_block_pointer(value))
      PUSH(c->arena, types, type_of(value));
    else
      for (int j = 0; j < field_count(value); j++)
        PUSH(c->arena, types, field_type(c, value, j));
  }
  ValueList operands = spread_values(c, all_operands(op));
  Op wider = create_with_regions(before(c, op), kind_of(op), (int)types.count, types.at, (int)operands.count,
                                 operands.at, region_count(op));
  copy_attrs(op, wider);
  for (int i = 0; i < region_count(op); i++) {
    mlirRegionTakeBody(mlirOperationGetRegion(wider, i), mlirOperationGetRegion(op, i));
    spread_arguments(c, region_of(wider, i));
  }
  Value *results = NEW(c->arena, Value, result_count(wider));
  for (int i = 0; i < result_count(wider); i++)
    results[i] = result(wider, i);
  for (int i = 0, used = 0; i < result_count(op); i++) {
    if (is_block_pointer(result(op, i))) {
      replace_by_fields(before(c, op), result(op, i), results + used);
      used += field_count(result(op, i));
    } else {
      replace_uses(result(op, i), result(wider, used++));
    }
  }
  mlirOperationDestroy(op);
}

// Of an advance, a select or a poison.
static Value compute_field(Cursor at, Op op, int index) {
  Value pointer = result_of(op);
  if (kind_of(op) == OP_SELECT)
    return create_select(at, get_condition(op), field(get_true_value(op), index),
                         field(get_false_value(op), index));
  if (kind_of(op) != OP_ADVANCE)
    return create_value(at, OP_POISON, field_type(at.c, pointer, index), 0, NULL);
  Value old = field(get_ptr(op), index);
  int dim = index - field_index(pointer, OFFSETS, 0);
  return dim < 0 ? old : create_binary(at, OP_ADDI, old, operand_at(get_offsets(op), dim));
}

static void compute_fields(Compile *c, Op op) {
  Cursor at = before(c, op);
  Value pointer = result_of(op), *fields = NEW(c->arena, Value, field_count(pointer));
  for (int i = 0; i < field_count(pointer); i++)
    fields[i] = compute_field(at, op, i);
  replace_by_fields(at, pointer, fields);
  mlirOperationDestroy(op);
}

static bool is_checked(Op access, int dim) {
  MlirAttribute dims = get_attr(access, ATTR_BOUNDARY_CHECK);
  for (intptr_t i = 0; dims.ptr && i < mlirDenseArrayGetNumElements(dims); i++)
    if (mlirDenseI32ArrayGetElement(dims, i) == dim)
      return true;
  return false;
}

static void lower_access(Compile *c, Op op) {
  Cursor at = before(c, op);
  Value block = get_ptr(op);
  Shape shape = block_shape(block);
  Value pointers = create_splat(at, field(block, 0), &shape), mask = {0};
  for (int dim = 0; dim < shape.rank; dim++) {
    Value first = create_splat(
        at, create_int_resize(at, field(block, field_index(block, OFFSETS, dim)), TY_I64), &shape);
    Value index =
        create_binary(at, OP_ADDI, first, create_int_resize(at, create_iota(at, &shape, dim), TY_I64));
    Value stride = create_splat(at, field(block, field_index(block, STRIDES, dim)), &shape);
    pointers = create_binary(at, OP_ADDPTR, pointers, create_binary(at, OP_MULI, index, stride));
    if (is_checked(op, dim)) {
      Value size = create_with(at, OP_MAXSI, field(block, field_index(block, SIZES, dim)), 0);
      Value inside = create_compare(at, CMP_ULT, index, create_splat(at, size, &shape));
      mask = create_both(at, mask, inside);
    }
  }
  set_ptr(op, pointers);
  set_mask(op, mask);
  if (kind_of(op) == OP_STORE || !mask.ptr)
    return;
  MlirType type = type_of(result_of(op));
  bool with_nan = int_attr(op, ATTR_PADDING, PAD_ZERO) == PAD_NAN && ty_is_float(ty_of_type(type));
  set_other(op, with_nan ? create_float(at, type, NAN) : create_constant(at, type, 0));
}

// Sizes and strides go round a loop unchanged, and the analysis should see what they are.
static void stop_carrying_constants(Compile *c, Op func) {
  OpList loops = ops_of_kind(c->arena, func, OP_FOR);
  for (size_t i = loops.count; i--;)
    for (int index = carried_count(loops.at[i]); index--;) {
      Op loop = loops.at[i];
      if (!same_value(carried_next(loop, index), carried_argument(loop, index)))
        continue;
      replace_uses(carried_argument(loop, index), carried_first(loop, index));
      replace_uses(result(loop, index), carried_first(loop, index));
      loops.at[i] = remove_carried(c, loop, index);
    }
}

static bool has_block_pointer(Op op) {
  FOR_EACH_OPERAND (value, all_operands(op))
    if (is_block_pointer(value))
      return true;
  for (int i = 0; i < result_count(op); i++)
    if (is_block_pointer(result(op, i)))
      return true;
  return false;
}

bool lower_block_pointers(Compile *c, Op func) {
  for (int i = 0; i < argument_count(body_of(func)); i++)
    if (is_block_pointer(argument(body_of(func), i)))
      return fail(c, FAIL_BAD_INPUT, loc_of(func),
                  "parameter %d is a block pointer, which only a kernel can make", i);
  bool any = false;
  FOR_EACH_IN (op, c, func) {
    OpKind kind = kind_of(op);
    if (kind == OP_MAKE_TENSOR_PTR || !has_block_pointer(op))
      continue;
    any = true;
    if (class_of(op) == CLASS_CONTROL) {
      spread_control(c, op);
    } else if (kind == OP_LOAD || kind == OP_STORE) {
      lower_access(c, op);
    } else if (result_count(op)) {
      compute_fields(c, op);
    } else {
      ValueList spread = spread_values(c, all_operands(op));
      mlirOperationSetOperands(op, (intptr_t)spread.count, spread.at);
    }
  }
  FOR_EACH_OF_KIND (op, c, func, OP_MAKE_TENSOR_PTR)
    mlirOperationDestroy(op);
  if (any)
    stop_carrying_constants(c, func);
  return true;
}
