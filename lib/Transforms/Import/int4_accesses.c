// Pointers to i4, as XLA means them: they count half bytes, and the first of two is the low half.
//
// Each such pointer becomes its distance from the parameter that it comes of. An access whose elements pair
// up into whole bytes is then made on a tile of half the size. Any other takes a byte for each element.
#include "Analysis/axis.h"
#include "Analysis/roots.h"
#include "IR/glue.h"
#include "IR/rewrite.h"
#include "Transforms/Import/import.h"
#include "Transforms/passes.h"

#include <mlir-c/BuiltinAttributes.h>
#include <mlir-c/BuiltinTypes.h>

// Of an access whose offset still counts half bytes.
static MlirStringRef mark(void) { return mlirStringRefCreateFromCString("dotptx.nibbles"); }

static bool points_to_int4(Value value) {
  MlirType type = element_type(type_of(value));
  return ir_type_is_pointer(type) && is_int4_type(ir_pointer_pointee(type));
}

static MlirType pointers_like(const Compile *c, Value value, Ty pointee) {
  return type_like(type_of(value), ir_pointer_type(type_of_ty(c->context, pointee)));
}

static Value spread_like(Cursor at, Value scalar, Value like) {
  Shape shape = shape_of(like);
  return is_tensor(like) ? create_splat(at, scalar, &shape) : scalar;
}

static Value cast_pointers(Cursor at, Value pointers, MlirType type) {
  return mlirTypeEqual(type_of(pointers), type) ? pointers
                                                : create_value(at, OP_TT_BITCAST, type, VALUES(pointers));
}

static Value bytes_from(Cursor at, Value root, Value offsets) {
  Value base = cast_pointers(at, root, pointers_like(at.c, root, TY_I8));
  return create_binary(at, OP_ADDPTR, spread_like(at, base, offsets), offsets);
}

// ---- From pointers to distances.

// What is the same in every element stays visibly so.
static Value widened(Cursor at, Value offsets) {
  int64_t number;
  if (constant_bits(offsets, &number))
    return create_constant(at, type_like(type_of(offsets), type_of_ty(at.c->context, TY_I64)), number);
  if (defined_by(offsets, OP_SPLAT))
    return spread_like(at, create_int_resize(at, get_src(definer(offsets)), TY_I64), offsets);
  return create_int_resize(at, offsets, TY_I64);
}

static Value distance_of_bytes(Cursor at, Value pointers, Value root) {
  if (same_value(pointers, root))
    return create_constant(at, type_of_ty(at.c->context, TY_I64), 0);
  Value origin = spread_like(at, create_cast(at, OP_PTR_TO_INT, root, TY_I64), pointers);
  return create_with(at, OP_MULI,
                     create_binary(at, OP_SUBI, create_cast(at, OP_PTR_TO_INT, pointers, TY_I64), origin), 2);
}

static void retype(Compile *c, Value value) {
  if (points_to_int4(value))
    mlirValueSetType(value, type_like(type_of(value), type_of_ty(c->context, TY_I64)));
}

static void convert_op(Compile *c, Op op, Value root) {
  Cursor at = before(c, op);
  OpKind kind = kind_of(op);
  if (kind == OP_LOAD || kind == OP_STORE) {
    set_ptr(op, bytes_from(at, root, get_ptr(op)));
    mlirOperationSetDiscardableAttributeByName(op, mark(), mlirUnitAttrGet(c->context));
  } else if (kind == OP_ADDPTR) {
    replace_op(op, create_binary(at, OP_ADDI, get_ptr(op), widened(at, get_offset(op))));
  } else if (kind == OP_TT_BITCAST && !points_to_int4(result_of(op))) {
    Value bytes = bytes_from(at, root, create_with(at, OP_SHRSI, get_src(op), 1));
    replace_op(op, cast_pointers(at, bytes, type_of(result_of(op))));
  } else if (kind == OP_TT_BITCAST) {
    replace_op(op, ty_of(get_src(op)) == TY_I64 ? get_src(op) : distance_of_bytes(at, get_src(op), root));
  } else {
    for (int i = 0; i < result_count(op); i++)
      retype(c, result(op, i));
    for (int i = 0; i < region_count(op); i++)
      for (int j = region_of(op, i).ptr ? argument_count(region_of(op, i)) : 0; j--;)
        retype(c, argument(region_of(op, i), j));
  }
}

static void convert_parameters(Compile *c, Op func) {
  MlirBlock body = body_of(func);
  MlirType *types = NEW(c->arena, MlirType, argument_count(body));
  for (int i = 0; i < argument_count(body); i++) {
    Value parameter = argument(body, i);
    if (points_to_int4(parameter)) {
      replace_uses(parameter, create_constant(before(c, first_op(body)), type_of_ty(c->context, TY_I64), 0));
      mlirValueSetType(parameter, pointers_like(c, parameter, TY_I8));
    }
    types[i] = type_of(parameter);
  }
  set_attr(func, ATTR_FUNCTION_TYPE,
           mlirTypeAttrGet(mlirFunctionTypeGet(c->context, argument_count(body), types, 0, NULL)));
}

// Null if the op has none.
static Value int4_pointer_of(Op op) {
  for (int i = 0; i < result_count(op); i++)
    if (points_to_int4(result(op, i)))
      return result(op, i);
  FOR_EACH_OPERAND (value, all_operands(op))
    if (points_to_int4(value))
      return value;
  return (Value){0};
}

static bool only_passes_on(Op op) {
  OpKind kind = kind_of(op);
  return class_of(op) == CLASS_VIEW || class_of(op) == CLASS_CONTROL || is_terminator(op) ||
         kind == OP_SPLAT || kind == OP_BROADCAST || kind == OP_SELECT || kind == OP_ADDPTR ||
         kind == OP_POISON;
}

typedef struct {
  Op op;
  Value root; // Null where it does not matter.
} Use;
typedef VEC(Use) Uses;

static bool find_uses(Compile *c, Op func, Uses *uses) {
  FOR_EACH_IN (op, c, func) {
    Value pointer = int4_pointer_of(op);
    if (!pointer.ptr)
      continue;
    Use use = {.op = op};
    if (!only_passes_on(op)) {
      bool accesses = (kind_of(op) == OP_LOAD || kind_of(op) == OP_STORE) && points_to_int4(get_ptr(op));
      if (!accesses && kind_of(op) != OP_TT_BITCAST)
        return fail(c, FAIL_UNSUPPORTED, loc_of(op), "'%s' does not take pointers to i4",
                    op_name(kind_of(op)));
      Roots roots = pointer_roots(pointer);
      if (roots.anywhere || roots.count != 1)
        return fail(c, FAIL_UNSUPPORTED, loc_of(op),
                    "a pointer to i4 must derive from one parameter of the kernel");
      use.root = roots.at[0];
    }
    PUSH(c->arena, *uses, use);
  }
  return true;
}

// ---- Pairs of elements. They differ in one bit of their flat index.

static Shape without_bit(Value tensor, int bit) {
  Shape shape = shape_of(tensor);
  for (int dim = 0; dim < shape.rank; dim++)
    if (shape_dim_mask(&shape, dim) >> bit & 1) {
      shape.bits[dim]--;
      break;
    }
  return shape;
}

static Op split_pairs(Cursor at, Value tensor, int bit) {
  Shape three = {3, {index_bits_of(tensor) - bit - 1, 1, bit}}, half = without_bit(tensor, bit);
  half.bits[half.rank++] = 1;
  Value pairs = create_shaped(
      at, OP_RESHAPE, create_transpose(at, create_shaped(at, OP_RESHAPE, tensor, &three), 1, 2), &half);
  half.rank--;
  MlirType type = tensor_type(&half, element_type(type_of(tensor)));
  return create(at, OP_SPLIT, 2, (MlirType[]){type, type}, VALUES(pairs));
}

static Value join_pairs(Cursor at, Value first, Value second, int bit, const Shape *whole) {
  Shape pairs = shape_of(first), three = {3, {index_bits_of(first) - bit, bit, 1}};
  pairs.bits[pairs.rank++] = 1;
  Value joined =
      create_value(at, OP_JOIN, tensor_type(&pairs, element_type(type_of(first))), VALUES(first, second));
  if (bit)
    joined = create_transpose(at, create_shaped(at, OP_RESHAPE, joined, &three), 1, 2);
  return create_shaped(at, OP_RESHAPE, joined, whole);
}

typedef struct {
  Cursor at;
  Map done[MAX_BITS];
} Halving;

static Value firsts(Halving *halving, Value tensor, int bit);

// Index arithmetic is done anew at half the size, so that the analyses can still follow it.
static Value compute_firsts(Halving *halving, Value tensor, int bit) {
  Cursor at = halving->at;
  Op op = definer(tensor);
  Shape half = without_bit(tensor, bit);
  MlirType type = tensor_type(&half, element_type(type_of(tensor)));
  int64_t number;
  if (!ty_is_float(ty_of(tensor)) && constant_bits(tensor, &number))
    return create_constant(at, type, number);
  if (kind_of(op) == OP_MAKE_RANGE && !bit)
    return create_with(at, OP_ADDI, create_with(at, OP_MULI, create_iota(at, &half, 0), 2),
                       int_attr(op, ATTR_START, 0));
  bool rearranges = class_of(op) == CLASS_VIEW || kind_of(op) == OP_BROADCAST;
  if (!rearranges && kind_of(op) != OP_SPLAT &&
      (class_of(op) != CLASS_ELEMENTWISE || !keeps_index_tensors(op)))
    return result_of(split_pairs(at, tensor, bit));
  uint32_t source_bit = rearranges ? source_index_map(op).image[bit] : 1U << bit;
  Map operands = {.arena = at.c->arena};
  FOR_EACH_OPERAND (value, all_operands(op))
    if (source_bit && is_tensor(value))
      map_value(&operands, value, firsts(halving, value, log2_of(source_bit)));
  Op copy = clone_op(at, op, &operands);
  mlirValueSetType(result_of(copy), type);
  return result_of(copy);
}

// The first of each pair.
static Value firsts(Halving *halving, Value tensor, int bit) {
  Map *done = &halving->done[bit];
  done->arena = halving->at.c->arena;
  if (same_value(mapped(done, tensor), tensor))
    map_value(done, tensor, compute_firsts(halving, tensor, bit));
  return mapped(done, tensor);
}

// ---- Accesses.

typedef struct {
  Op op;
  Value root, offsets;
  int bit; // Along which its elements fill bytes, or -1.
} Access;

static Value offsets_of(Op access) { return get_offset(definer(get_ptr(access))); }

static int pairing_bit(const AxisTable *axes, Op access) {
  const Axis *axis = sure_axis_of(axes, offsets_of(access));
  Value mask = get_mask(access);
  uint32_t masked_alike = mask.ptr ? axis_constant_bits(sure_axis_of(axes, mask)) : UINT32_MAX;
  for (int bit = 0; bit < axis->bits; bit++)
    if (axis->step[bit].exact && axis->step[bit].size == 1 && axis_alignment(axis, 1U << bit) >= 1 &&
        masked_alike >> bit & 1)
      return bit;
  return -1;
}

// A copy of the access, on the bytes that hold its elements.
static Op access_bytes(Cursor at, const Access *access) {
  Halving halving = {.at = at};
  Value offsets = access->offsets, mask = get_mask(access->op);
  if (access->bit >= 0) {
    offsets = firsts(&halving, offsets, access->bit);
    mask = mask.ptr ? firsts(&halving, mask, access->bit) : mask;
  }
  Value pointers = bytes_from(at, access->root, create_with(at, OP_SHRSI, offsets, 1));
  Op copy = copy_op(at, access->op);
  mlirOperationRemoveDiscardableAttributeByName(copy, mark());
  set_ptr(copy, pointers);
  set_mask(copy, mask);
  return copy;
}

static void lower_load(Compile *c, const Access *access) {
  Cursor at = before(c, access->op);
  Op load = access_bytes(at, access);
  Value bytes = result_of(load), other = get_other(load), values;
  mlirValueSetType(bytes, type_like(type_of(get_ptr(load)), type_of_ty(c->context, TY_I8)));
  if (other.ptr)
    set_other(load, create_constant(before(c, load), type_of(bytes), 0));
  if (access->bit >= 0) {
    Shape whole = shape_of(access->offsets);
    Value low = create_low_nibble(at, bytes);
    values = join_pairs(at, low, create_with(at, OP_SHRSI, bytes, NIBBLE_BITS), access->bit, &whole);
  } else {
    Value half = create_with(at, OP_ANDI, create_int_resize(at, access->offsets, TY_I8), 1);
    values = create_low_nibble(
        at, create_binary(at, OP_SHRUI, bytes, create_with(at, OP_MULI, half, NIBBLE_BITS)));
  }
  if (other.ptr && !is_zero(other))
    values = create_select(at, get_mask(access->op), values, other);
  replace_op(access->op, values);
}

static void store_pairs(Cursor at, const Access *access) {
  Op halves = split_pairs(at, get_value(access->op), access->bit);
  Value low = create_with(at, OP_ANDI, result(halves, 0), NIBBLE_MASK);
  Value bytes = create_binary(at, OP_ORI, low, create_with(at, OP_SHLI, result(halves, 1), NIBBLE_BITS));
  set_value(access_bytes(at, access), bytes);
}

static void update_words(Cursor at, int operation, Value words, Value operands, Value mask) {
  Op atomic = definer(create_value(at, OP_ATOMIC_RMW, type_of(operands), VALUES(words, operands, mask)));
  set_int(atomic, ATTR_ATOMIC_RMW_OP, operation);
  set_int(atomic, ATTR_SEM, ORDER_RELAXED);
  set_int(atomic, ATTR_SCOPE, SCOPE_GPU);
}

// Another thread may be writing the other half of the byte, and no atomic is narrower than a word.
static void store_singly(Cursor at, const Access *access) {
  enum { WORD_BYTES = 4 };
  Value address = create_cast(at, OP_PTR_TO_INT, access->root, TY_I64);
  Value excess = spread_like(at, create_with(at, OP_ANDI, address, WORD_BYTES - 1), access->offsets);
  Value nibble = create_binary(at, OP_ADDI, access->offsets, create_with(at, OP_MULI, excess, 2));
  Value byte = create_with(at, OP_ANDI, create_with(at, OP_SHRSI, nibble, 1), -WORD_BYTES);
  Value words = cast_pointers(at, bytes_from(at, access->root, create_binary(at, OP_SUBI, byte, excess)),
                              pointers_like(at.c, byte, TY_I32));
  Value place = create_with(at, OP_ANDI, create_int_resize(at, nibble, TY_I32), 2 * WORD_BYTES - 1);
  Value shift = create_with(at, OP_MULI, place, NIBBLE_BITS), mask = get_mask(access->op);
  Value field = create_binary(at, OP_SHLI, create_constant(at, type_of(shift), NIBBLE_MASK), shift);
  Value bits = create_binary(at, OP_SHLI, create_int_resize(at, get_value(access->op), TY_I32), shift);
  update_words(at, RMW_AND, words, create_with(at, OP_XORI, field, -1), mask);
  update_words(at, RMW_OR, words, create_binary(at, OP_ANDI, bits, field), mask);
}

static void lower_store(Compile *c, const Access *access) {
  (access->bit >= 0 ? store_pairs : store_singly)(before(c, access->op), access);
  mlirOperationDestroy(access->op);
}

static void lower_accesses(Compile *c, Op func) {
  AxisTable axes = analyse_axes(c->arena, func);
  OpList marked = {0};
  VEC(int) bits = {0};
  FOR_EACH_IN (op, c, func)
    if (mlirOperationGetDiscardableAttributeByName(op, mark()).ptr) {
      PUSH(c->arena, marked, op);
      PUSH(c->arena, bits, pairing_bit(&axes, op));
    }
  for (size_t i = 0; i < marked.count; i++) {
    Op op = marked.at[i];
    Value root = get_ptr(definer(get_ptr(op)));
    Access access = {op, is_tensor(root) ? get_src(definer(root)) : root, offsets_of(op), bits.at[i]};
    (kind_of(op) == OP_LOAD ? lower_load : lower_store)(c, &access);
  }
}

bool lower_int4(Compile *c, Op func) {
  Uses uses = {0};
  if (!find_uses(c, func, &uses) || !widen_int4_values(c, func))
    return false;
  convert_parameters(c, func);
  if (!uses.count)
    return true;
  FOR_EACH_AT (use, uses)
    convert_op(c, use->op, use->root);
  split_pointers(c, func); // The first of a pair cannot be computed anew from a tensor that a loop carries.
  lower_accesses(c, func);
  return true;
}
