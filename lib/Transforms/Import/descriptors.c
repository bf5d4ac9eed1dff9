// Decides which tensor descriptors become tensor maps for TMA, and turns the others' accesses into ordinary
// masked ones.
#include "IR/descriptors.h"
#include "Analysis/axis.h"
#include "Analysis/effects.h"
#include "IR/findings.h"
#include "IR/rewrite.h"
#include "Layout/shared.h"
#include "Transforms/Import/import.h"

#include <math.h>
#include <mlir-c/BuiltinAttributes.h>

static bool moves_rows(Op op) {
  return kind_of(op) == OP_DESCRIPTOR_GATHER || kind_of(op) == OP_DESCRIPTOR_SCATTER;
}

static Reason why_not_this_block(MlirType descriptor) {
  MlirType block = ir_descriptor_block(descriptor);
  Shape shape = shape_of_type(block);
  if (shape.rank > TMA_MOST_RANK)
    return (Reason){"TMA takes at most five dimensions", "merge dimensions"};
  if (ty_bytes(ty_of_type(block)) << shape.bits[shape.rank - 1] < VECTOR_BYTES)
    return (Reason){"TMA needs rows of at least 16 bytes", "widen the block's last dimension"};
  for (int dim = 0, outer = 0; dim < shape.rank - 1; outer += shape.bits[dim++])
    if (outer && shape.bits[dim] > TMA_BOX_BITS)
      return (Reason){"TMA takes at most 256 elements along a middle dimension", "a smaller block"};
  return NO_REASON;
}

// Whether a descriptor that went round a loop may be used after `make` has run again, and replaced its map.
static bool is_outlived(const Compile *c, Op make) {
  Map since = {.arena = c->arena}; // The ops whose results are at least as new.
  for (Op outer = make; loop_depth(outer); outer = parent_of(outer)) {
    map_set(&since, outer.ptr, &since);
    for (Op later = next_op(outer); !is_null(later); later = next_op(later)) {
      OpList users = ops_in(c->arena, later);
      PUSH(c->arena, users, later);
      FOR_EACH (user, users)
        map_set(&since, user.ptr, &since);
      FOR_EACH (user, users)
        FOR_EACH_OPERAND (used, all_operands(user)) {
          bool varies =
              loop_depth(first_op(defining_block(used))) && !defined_by(used, OP_MAKE_TENSOR_DESCRIPTOR);
          if (is_descriptor(used) && varies && !map_get(&since, definer(used).ptr))
            return true;
        }
    }
  }
  return false;
}

static bool is_into_unsigned(Op access) { return ir_descriptor_is_unsigned(type_of(get_descriptor(access))); }

static bool tma_can_reduce(Op op) {
  enum {
    ADD = 1 << REDUCE_ADD,
    EXTREMES = 1 << REDUCE_MIN | 1 << REDUCE_MAX,
    COUNTING = 1 << REDUCE_INC | 1 << REDUCE_DEC,
    BITWISE = 1 << REDUCE_AND | 1 << REDUCE_OR | 1 << REDUCE_XOR,
  };
  static const int of_signed[TY_COUNT] = {[TY_I32] = ADD | EXTREMES | BITWISE,
                                          [TY_I64] = EXTREMES | BITWISE,
                                          [TY_F16] = ADD | EXTREMES,
                                          [TY_BF16] = ADD | EXTREMES,
                                          [TY_F32] = ADD};
  static const int of_unsigned[TY_COUNT] = {[TY_I32] = ADD | EXTREMES | COUNTING | BITWISE,
                                            [TY_I64] = ADD | EXTREMES | BITWISE};
  const int *kinds = is_into_unsigned(op) ? of_unsigned : of_signed;
  return kinds[ty_of(get_value(op))] & 1 << int_attr(op, ATTR_KIND, 0);
}

static Reason why_not_tma(const Compile *c, Op op) {
  if (moves_rows(op))
    return (Reason){"rows are gathered or scattered", NULL};
  if (kind_of(op) == OP_DESCRIPTOR_REDUCE && !tma_can_reduce(op))
    return (Reason){"TMA has no such reduction", NULL};
  if (is_descriptor_access(op))
    return why_not_this_block(type_of(get_descriptor(op)));
  if (kind_of(op) != OP_MAKE_TENSOR_DESCRIPTOR)
    return NO_REASON;
  if (is_outlived(c, op))
    return (Reason){"a descriptor from an earlier trip is still in use when the next is made",
                    "make the next after the last use of the old one"};
  if (!target_has(c->options.target, FEAT_TENSORMAP_EDIT))
    return (Reason){"building a tensor map needs an a or f target",
                    "compile for one, or make the descriptor on the host"};
  return why_not_this_block(type_of(result_of(op)));
}

static int known_alignment(const AxisTable *axes, Value descriptor, int index) {
  Value known = descriptor_field(descriptor, index);
  return known.ptr ? axis_of(axes, known)->origin_alignment : 0;
}

static Value field(Cursor at, Value descriptor, int index, MlirType type, int alignment) {
  Value value = create_value(at, OP_FIELD, type, VALUES(descriptor));
  set_int(definer(value), ATTR_INDEX, index);
  set_int(definer(value), HINT_DIVISIBILITY, 1 << min_int(alignment, 16));
  return value;
}

typedef struct {
  Value pointers, mask;
} Block;

// `coordinates` has a tensor of the block's shape for each dimension. Bases and strides are multiples of 16
// bytes, and the last stride is 1, as TMA would demand.
static Block address_block(Cursor at, const AxisTable *axes, Value descriptor, const Value *coordinates) {
  MlirType element = element_type(ir_descriptor_block(type_of(descriptor)));
  MlirType i32 = type_of_ty(at.c->context, TY_I32), i64 = type_of_ty(at.c->context, TY_I64);
  Shape shape = shape_of(coordinates[0]);
  int stride_alignment = log2_of(VECTOR_BYTES / ty_bytes(ty_of_type(element)));
  Block block = {
      create_splat(at, field(at, descriptor, BASE_FIELD, ir_pointer_type(element), log2_of(VECTOR_BYTES)),
                   &shape),
      {0}};
  for (int dim = 0; dim < shape.rank; dim++) {
    Value extent =
        field(at, descriptor, extent_field(dim), i32, known_alignment(axes, descriptor, extent_field(dim)));
    Value inside = create_compare(at, CMP_ULT, coordinates[dim], create_splat(at, extent, &shape));
    block.mask = create_both(at, block.mask, inside);
    Value offsets = coordinates[dim];
    if (dim < shape.rank - 1) {
      Value stride = field(at, descriptor, stride_field(shape.rank, dim), i64, stride_alignment);
      offsets = create_binary(at, OP_MULI, create_int_resize(at, offsets, TY_I64),
                              create_splat(at, stride, &shape));
    }
    block.pointers = create_binary(at, OP_ADDPTR, block.pointers, offsets);
  }
  return block;
}

// A descriptor from the host does not say how it pads, so that one pads with zeros.
static bool may_pad_with_nan(Value descriptor) {
  if (defined_by(descriptor, OP_MAKE_TENSOR_DESCRIPTOR))
    return int_attr(definer(descriptor), ATTR_PADDING, PAD_NAN) == PAD_NAN;
  return !is_parameter(descriptor);
}

static Value load_block(Cursor at, Op op, Block block, const Shape *shape) {
  MlirType type = tensor_type(shape, element_type(type_of(result_of(op))));
  Value descriptor = get_descriptor(op), other = create_constant(at, type, 0);
  if (ty_is_float(ty_of(other)) && may_pad_with_nan(descriptor)) {
    Value pads = field(at, descriptor, last_field(shape->rank), type_of_ty(at.c->context, TY_I1), 0);
    other = create_select(at, pads, create_float(at, type, NAN), other);
  }
  Value loaded = create_value(at, OP_LOAD, type, VALUES(block.pointers, block.mask, other));
  copy_attr(op, definer(loaded), ATTR_CACHE);
  copy_attr(op, definer(loaded), ATTR_EVICT);
  Shape wanted = shape_of(result_of(op));
  return create_shaped(at, OP_RESHAPE, loaded, &wanted);
}

// 0 if there is none.
static int atomic_update_for(Op reduce) {
  Ty ty = ty_of(get_value(reduce));
  int64_t kind = int_attr(reduce, ATTR_KIND, REDUCE_ADD);
  if (ty_bits(ty) < (ty_is_float(ty) ? 16 : 32))
    return 0;
  if (ty_is_float(ty) && kind == REDUCE_ADD)
    return RMW_FADD;
  if (ty == TY_F64)
    return 0;
  switch (kind) {
  case REDUCE_ADD: return RMW_ADD;
  case REDUCE_MIN: return is_into_unsigned(reduce) ? RMW_UMIN : RMW_MIN;
  case REDUCE_MAX: return is_into_unsigned(reduce) ? RMW_UMAX : RMW_MAX;
  case REDUCE_AND: return RMW_AND;
  case REDUCE_OR: return RMW_OR;
  case REDUCE_XOR: return RMW_XOR;
  default: return 0;
  }
}

static bool reduce_block(Cursor at, Op op, Block block, Value data) {
  int update = atomic_update_for(op);
  if (!update)
    return fail(at.c, FAIL_UNSUPPORTED, at.loc,
                tma_can_reduce(op) ? "this reduction into a descriptor needs TMA"
                                   : "this reduction does not exist for that type");
  Op atomic =
      definer(create_value(at, OP_ATOMIC_RMW, type_of(data), VALUES(block.pointers, data, block.mask)));
  set_int(atomic, ATTR_ATOMIC_RMW_OP, update);
  if (ty_is_float(ty_of(data)) && update != RMW_FADD)
    set_flag(atomic, MARK_OF_FLOATS);
  set_int(atomic, ATTR_SEM, ORDER_RELAXED);
  set_int(atomic, ATTR_SCOPE, SCOPE_GPU);
  return true;
}

// Of every element of the tile, along one dimension.
static Value create_coordinates(Cursor at, Op access, const Shape *shape, int dim) {
  if (moves_rows(access) && dim == 0)
    return create_along(at, create_int_resize(at, get_x_offsets(access), TY_I32), shape, dim);
  Value first = moves_rows(access) ? get_y_offset(access) : operand_at(get_indices(access), dim);
  return create_binary(at, OP_ADDI, create_splat(at, first, shape), create_iota(at, shape, dim));
}

static bool lower_access(Compile *c, const AxisTable *axes, Op op) {
  Cursor at = before(c, op);
  Value data = writes_memory(op) ? get_value(op) : result_of(op), coordinates[MAX_BITS] = {0};
  Shape shape = moves_rows(op) ? shape_of(data) : descriptor_block(get_descriptor(op));
  for (int dim = 0; dim < shape.rank; dim++)
    coordinates[dim] = create_coordinates(at, op, &shape, dim);
  Block block = address_block(at, axes, get_descriptor(op), coordinates);
  if (!writes_memory(op)) {
    replace_uses(data, load_block(at, op, block, &shape));
    return true;
  }
  data = create_shaped(at, OP_RESHAPE, data, &shape);
  if (kind_of(op) == OP_DESCRIPTOR_REDUCE)
    return reduce_block(at, op, block, data);
  create_effect(at, OP_STORE, VALUES(block.pointers, data, block.mask));
  return true;
}

static bool check_host_descriptors(Compile *c, Op func) {
  MlirBlock body = body_of(func);
  for (int i = 0; i < argument_count(body); i++)
    if (is_descriptor(argument(body, i)) && !is_followed_by_fields(argument(body, i)))
      return fail(c, FAIL_BAD_INPUT, loc_of(func),
                  "parameter %d is a descriptor, so its shape (i32) and strides (i64) must follow it", i);
  return true;
}

// True only the first time.
static bool decide(Map *decided, MlirType type) {
  bool is_first = !map_get(decided, type.ptr);
  map_set(decided, type.ptr, decided);
  return is_first;
}

// Descriptors of one type may meet in a branch or a loop, so they all go the same way.
static void choose_tensor_maps(Compile *c, Op func) {
  Map decided = {.arena = c->arena};
  VEC(MlirAttribute) types = {0};
  FOR_EACH_IN (op, c, func) {
    Reason why = why_not_tma(c, op);
    if (why.cause && decide(&decided, type_of(is_descriptor_access(op) ? get_descriptor(op) : result_of(op))))
      note_finding(c, loc_of(op), ABOUT_TMA, why.fix ? SLOW : HARMLESS,
                   "this descriptor uses ordinary loads and stores, not TMA", why);
  }
  FOR_EACH_IN (op, c, func)
    if (is_descriptor_access(op) && decide(&decided, type_of(get_descriptor(op))))
      PUSH(c->arena, types, mlirTypeAttrGet(type_of(get_descriptor(op))));
  // Triton's launcher passes either all descriptors as tensor maps or none, so an unused one is a map too.
  for (int i = 0; i < argument_count(body_of(func)); i++) {
    MlirType type = type_of(argument(body_of(func), i));
    if (ir_type_is_descriptor(type) && !why_not_this_block(type).cause && decide(&decided, type))
      PUSH(c->arena, types, mlirTypeAttrGet(type));
  }
  if (types.count)
    set_attr(func, MARK_TMA, mlirArrayAttrGet(c->context, (intptr_t)types.count, types.at));
}

bool lower_descriptors(Compile *c, Op func) {
  if (!check_host_descriptors(c, func))
    return false;
  OpList accesses = {0};
  if (target_has(c->options.target, FEAT_TMA))
    choose_tensor_maps(c, func);
  FOR_EACH_IN (op, c, func)
    if (is_descriptor_access(op) && !is_tensor_map(get_descriptor(op)))
      PUSH(c->arena, accesses, op);
  AxisTable axes = accesses.count ? analyse_axes(c->arena, func) : (AxisTable){0};
  FOR_EACH (access, accesses) {
    if (!lower_access(c, &axes, access))
      return false;
    mlirOperationDestroy(access);
  }
  return true;
}
