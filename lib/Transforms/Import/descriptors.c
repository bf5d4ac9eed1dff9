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

static Value tile_of(Op access) { return writes_memory(access) ? get_value(access) : result_of(access); }

// The logarithm of the elements in 16 bytes.
static int vector_bits_of(Value tile) { return log2_of(VECTOR_BYTES / ty_bytes(ty_of(tile))); }

// A map has one swizzle, and a single row has none.
static bool also_moves_single_rows(const Compile *c, Op access) {
  FOR_EACH_IN (op, c, function_around(access))
    if (is_descriptor_access(op) && !moves_rows(op) &&
        mlirTypeEqual(type_of(get_descriptor(op)), type_of(get_descriptor(access))))
      return true;
  return false;
}

static Reason why_not_these_rows(const Compile *c, const AxisTable *axes, Op op) {
  Value tile = tile_of(op);
  Shape shape = shape_of(tile);
  if (!target_has(c->options.target, writes_memory(op) ? FEAT_TMA_SCATTER : FEAT_TMA_GATHER))
    return (Reason){writes_memory(op) ? "this target's TMA does not scatter rows"
                                      : "this target's TMA does not gather rows",
                    NULL};
  if (cluster_size(c) > 1)
    return (Reason){"gathered or scattered rows are shared out among a cluster", NULL};
  if (shape.bits[0] < TMA_GATHER_BITS ||
      ty_bytes(ty_of(tile)) << shape.bits[1] << TMA_GATHER_BITS < TMA_BOX_ALIGNMENT)
    return (Reason){"TMA moves four rows at a time, of at least 32 bytes each", "a larger tile"};
  if (sure_axis_of(axes, get_y_offset(op))->origin_alignment < vector_bits_of(tile))
    return (Reason){"the first column is not known to be a multiple of 16 bytes",
                    "tl.multiple_of on that column, if it is one"};
  if (also_moves_single_rows(c, op))
    return (Reason){"a descriptor with this block also moves single rows", "give that one another block"};
  return NO_REASON;
}

static Reason why_not_tma(const Compile *c, const AxisTable *axes, Op op) {
  if (moves_rows(op))
    return why_not_these_rows(c, axes, op);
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

// Where a block starts along one dimension, and where the tensor ends.
typedef struct {
  Value first, end; // Splats.
} Span;

static Value hoped_to_be_aligned(Cursor at, Value scalar, const Shape *shape, int bits) {
  Value zero = create_i32(at, 0);
  Value holds = create_compare(at, CMP_EQ, create_with(at, OP_ANDI, scalar, low_mask(bits)), zero);
  Value splat = create_splat(at, scalar, shape);
  Value hoped = create_value(at, OP_NATURAL, type_of(splat), VALUES(splat, holds));
  set_int(definer(hoped), ATTR_MULTIPLE, 1 << bits);
  return hoped;
}

static bool is_same_on_every_trip(Op access, Value value) {
  Op loop = parent_of(access);
  while (!is_null(loop) && !is_loop(loop))
    loop = parent_of(loop);
  return is_null(loop) || !is_defined_in(loop, value);
}

// A row that starts or ends within a vector needs narrow accesses. Unless it is known not to, that is tested.
static Span span_of(Cursor at, const AxisTable *axes, Op access, const Shape *shape, int dim) {
  Value descriptor = get_descriptor(access);
  Value first = moves_rows(access) ? get_y_offset(access) : operand_at(get_indices(access), dim);
  int end_alignment = known_alignment(axes, descriptor, extent_field(dim));
  Value end = field(at, descriptor, extent_field(dim), type_of(first), end_alignment);
  bool is_along_rows = dim == shape->rank - 1 && kind_of(access) != OP_DESCRIPTOR_REDUCE;
  int bits = is_along_rows ? min_int(vector_bits_of(tile_of(access)), shape->bits[dim]) : 0;
  // Then only the tiles that reach a ragged end are narrow. But a loop is faster for a test outside it.
  if (end_alignment < bits && is_same_on_every_trip(access, first))
    end = create_binary(at, OP_MINUI, end, create_with(at, OP_ADDI, first, 1 << shape->bits[dim]));
  int first_alignment = sure_axis_of(axes, first)->origin_alignment;
  return (Span){
      first_alignment < bits ? hoped_to_be_aligned(at, first, shape, bits) : create_splat(at, first, shape),
      end_alignment < bits ? hoped_to_be_aligned(at, end, shape, bits) : create_splat(at, end, shape)};
}

// Gathered rows are data. They are broadcast last, so that accesses which share them need not share a layout.
static void pick_rows(Cursor at, Op access, Value stride, const Shape *shape, Block *block) {
  Value rows = create_int_resize(at, get_x_offsets(access), TY_I32);
  Shape line = shape_of(rows);
  Value end = field(at, get_descriptor(access), extent_field(0), element_type(type_of(rows)), 0);
  Value strides = create_splat(at, stride, &line);
  Value offsets = create_binary(at, OP_MULI, create_int_resize(at, rows, TY_I64), strides);
  block->mask = create_along(at, create_compare(at, CMP_ULT, rows, create_splat(at, end, &line)), shape, 0);
  block->pointers = create_binary(at, OP_ADDPTR, block->pointers, create_along(at, offsets, shape, 0));
}

// Bases and strides are multiples of 16 bytes, and the last stride is 1, as TMA would demand.
static Block address_block(Cursor at, const AxisTable *axes, Op access, Shape shape) {
  Value descriptor = get_descriptor(access);
  MlirType element = element_type(ir_descriptor_block(type_of(descriptor)));
  MlirType i64 = type_of_ty(at.c->context, TY_I64);
  int stride_alignment = log2_of(VECTOR_BYTES / ty_bytes(ty_of_type(element)));
  Block block = {
      create_splat(at, field(at, descriptor, BASE_FIELD, ir_pointer_type(element), log2_of(VECTOR_BYTES)),
                   &shape),
      {0}};
  for (int dim = 0; dim < shape.rank; dim++) {
    Value stride = {0};
    if (dim < shape.rank - 1)
      stride = field(at, descriptor, stride_field(shape.rank, dim), i64, stride_alignment);
    if (moves_rows(access) && dim == 0) {
      pick_rows(at, access, stride, &shape, &block);
      continue;
    }
    Span span = span_of(at, axes, access, &shape, dim);
    Value offsets = create_binary(at, OP_ADDI, span.first, create_iota(at, &shape, dim));
    block.mask = create_both(at, block.mask, create_compare(at, CMP_ULT, offsets, span.end));
    if (stride.ptr) {
      Value strides = create_splat(at, stride, &shape);
      offsets = create_binary(at, OP_MULI, create_int_resize(at, offsets, TY_I64), strides);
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

static bool lower_access(Compile *c, const AxisTable *axes, Op op) {
  Cursor at = before(c, op);
  Value data = tile_of(op);
  Shape shape = moves_rows(op) ? shape_of(data) : descriptor_block(get_descriptor(op));
  Block block = address_block(at, axes, op, shape);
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
  for (int i = 0; i < argument_count(body); i++) {
    Value parameter = argument(body, i);
    if (!is_descriptor(parameter))
      continue;
    if (!is_followed_by_fields(parameter))
      return fail(c, FAIL_BAD_INPUT, loc_of(func),
                  "parameter %d is a descriptor, so its shape (i32) and strides (i64) must follow it", i);
    if (arrives_as_tensor_map(parameter) &&
        (!target_has(c->options.target, FEAT_TMA) || descriptor_rank(parameter) > TMA_MOST_RANK))
      return fail(c, FAIL_UNSUPPORTED, loc_of(func),
                  "parameter %d cannot be a tensor map, which needs sm_90 and at most five dimensions", i);
  }
  return true;
}

// True only the first time.
static bool decide(Map *decided, MlirType type) {
  bool is_first = !map_get(decided, type.ptr);
  map_set(decided, type.ptr, decided);
  return is_first;
}

typedef VEC(MlirAttribute) Types;

static void mark_types(Compile *c, Op func, AttrName mark, Types types) {
  if (types.count)
    set_attr(func, mark, mlirArrayAttrGet(c->context, (intptr_t)types.count, types.at));
}

static MlirType descriptor_type(Op op) {
  return type_of(is_descriptor_access(op) ? get_descriptor(op) : result_of(op));
}

// Descriptors of one type may meet in a branch or a loop, so they all have a map or none has. A write can go
// round the map; a load cannot, since only the map knows how it pads.
static void choose_tensor_maps(Compile *c, const AxisTable *axes, Op func) {
  Map decided = {.arena = c->arena};
  Types types = {0}, for_rows = {0};
  OpList served = {0}, refused_writes = {0};
  FOR_EACH_IN (op, c, func) {
    Reason why = why_not_tma(c, axes, op);
    if (!why.cause) {
      if (is_descriptor_access(op))
        PUSH(c->arena, served, op);
    } else if (writes_memory(op) || decide(&decided, descriptor_type(op))) {
      note_finding(c, loc_of(op), ABOUT_TMA, why.fix ? SLOW : HARMLESS,
                   "this descriptor uses ordinary loads and stores, not TMA", why);
      if (writes_memory(op))
        PUSH(c->arena, refused_writes, op);
    }
  }
  FOR_EACH (op, served) {
    if (!decide(&decided, descriptor_type(op)))
      continue;
    PUSH(c->arena, types, mlirTypeAttrGet(descriptor_type(op)));
    if (moves_rows(op))
      PUSH(c->arena, for_rows, mlirTypeAttrGet(descriptor_type(op)));
  }
  FOR_EACH (op, refused_writes)
    decide(&decided, descriptor_type(op));
  // Triton's launcher passes either all descriptors as tensor maps or none, so an unused one is a map too.
  for (int i = 0; i < argument_count(body_of(func)); i++) {
    MlirType type = type_of(argument(body_of(func), i));
    if (ir_type_is_descriptor(type) && !why_not_this_block(type).cause && decide(&decided, type))
      PUSH(c->arena, types, mlirTypeAttrGet(type));
  }
  mark_types(c, func, MARK_TMA, types);
  mark_types(c, func, MARK_TMA_ROWS, for_rows);
}

static bool gathers_or_scatters(Compile *c, Op func) {
  FOR_EACH_IN (op, c, func)
    if (moves_rows(op))
      return true;
  return false;
}

bool lower_descriptors(Compile *c, Op func) {
  if (!check_host_descriptors(c, func))
    return false;
  // Facts about indices take time to find, and most kernels need none here.
  bool has_axes = gathers_or_scatters(c, func);
  AxisTable axes = has_axes ? analyse_axes(c->arena, func) : (AxisTable){0};
  if (target_has(c->options.target, FEAT_TMA))
    choose_tensor_maps(c, &axes, func);
  OpList accesses = {0};
  FOR_EACH_IN (op, c, func)
    if (is_descriptor_access(op) && (!is_tensor_map(get_descriptor(op)) || why_not_tma(c, &axes, op).cause))
      PUSH(c->arena, accesses, op);
  if (accesses.count && !has_axes)
    axes = analyse_axes(c->arena, func);
  FOR_EACH (access, accesses) {
    if (!lower_access(c, &axes, access))
      return false;
    mlirOperationDestroy(access);
  }
  return true;
}
