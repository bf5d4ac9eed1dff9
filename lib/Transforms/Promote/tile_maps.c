// Turns loads and stores through pointers into accesses of descriptors, where the tile is a box (boxes.h).
//
// The tensor map says nothing of the tensor but the stride of its rows. It describes one tile, with two more
// dimensions in front whose coordinates together are an address:
//
//     extents   2^30        2^30       rows        columns
//     strides   2^34 bytes  16 bytes   the stride  one element
//
// So a tile may start anywhere, and one map serves all tiles of a shape, outside every loop. A mask that cuts
// n rows off the end becomes a row coordinate of n: the last n rows of the box then fall outside the map, and
// the address moves back by as many. Addresses are taken from some parameter, modulo 2^64. Triton's ragged
// descriptors rely on the same things of the hardware.
//
// Each access gets its descriptor through a tile.box, which holds the test for run time and the original
// pointers. A tile that fails it is moved element by element (Emit/Tma/misfits.c).
#include "Transforms/Promote/promote.h"

#include "Analysis/access.h"
#include "IR/glue.h"

enum { NEAR_BITS = 4, FAR_BITS = 34, PLACE_BITS = FAR_BITS - NEAR_BITS };
enum { LEAST_ROW_BITS = 3, MOST_DEPTH = 8 };

static Value tile_of(Op access) { return writes_memory(access) ? get_value(access) : result_of(access); }

static Shape shape_in_memory(const Candidate *it) {
  Shape shape = shape_of(tile_of(it->access));
  return (Shape){BOX_RANK, {shape.bits[it->rows], shape.bits[it->columns]}};
}

//===--- Scalars that can be computed sooner ---===//

// Whether arithmetic makes it from what `region` starts with: the kernel from its parameters, or a loop from
// what lies outside.
static bool is_known_before(Op region, Value value, int depth) {
  if (is_parameter(value) || !is_defined_in(region, value))
    return true;
  Op op = definer(value);
  OpKind kind = kind_of(op);
  if (!depth || may_divide_by_zero(op) || (kind != OP_CONSTANT && class_of(op) != CLASS_ELEMENTWISE))
    return false;
  FOR_EACH_OPERAND (source, all_operands(op))
    if (!is_known_before(region, source, depth - 1))
      return false;
  return true;
}

static Value from_parameters(Cursor at, Value value) {
  if (is_parameter(value))
    return value;
  Map mapping = {.arena = at.c->arena};
  FOR_EACH_OPERAND (source, all_operands(definer(value)))
    map_value(&mapping, source, from_parameters(at, source));
  return result_of(clone_op(at, definer(value), &mapping));
}

//===--- What can be promoted ---===//

static MlirType descriptor_type(Compile *c, const Candidate *it) {
  Shape shape = shape_in_memory(it);
  const char *text = arena_format(c->arena, "!tt.tensordesc<1x1x%dx%dx%s>", 1 << shape.bits[0],
                                  1 << shape.bits[1], type_info[ty_of(tile_of(it->access))].ir_name);
  return mlirTypeParseGet(c->context, mlirStringRefCreateFromCString(text));
}

static Reason why_not_this_access(Op access) {
  if (shape_of(get_ptr(access)).rank != BOX_RANK)
    return (Reason){"its tile is no matrix", NULL};
  if (!is_plain_data(tile_of(access)))
    return (Reason){"it moves predicates or pointers", NULL};
  if (is_volatile(access) || int_attr(access, ATTR_CACHE, CACHE_DEFAULT) == CACHE_CV)
    return (Reason){"it must not be cached", NULL};
  if (!writes_memory(access) && get_other(access).ptr && !is_zero(get_other(access)))
    return (Reason){"TMA fills with zeros", "other=0"};
  return NO_REASON;
}

static Reason find_box(Compile *c, Ranges *ranges, Candidate *it) {
  Reason obstacle = why_not_this_access(it->access);
  if (obstacle.cause || (obstacle = create_box(c, ranges, it->access, &it->box)).cause)
    return obstacle;
  int64_t stride;
  it->columns = constant_bits(it->box.strides[1], &stride) && stride == 1;
  it->rows = 1 - it->columns;
  if (!constant_bits(it->box.strides[it->columns], &stride) || stride != 1)
    return (Reason){"neither of its strides is known to be 1", NULL};
  Shape shape = shape_in_memory(it);
  if (shape.bits[0] < LEAST_ROW_BITS || pointee_bytes(get_ptr(it->access)) << shape.bits[1] < VECTOR_BYTES)
    return (Reason){"its tile has fewer than 8 rows, or rows of less than 16 bytes", NULL};
  if (!is_known_before(function_around(it->access), it->box.strides[it->rows], MOST_DEPTH))
    return (Reason){"its stride takes more than sums and products of the kernel's parameters", NULL};
  FOR_EACH_AT (overhang, it->box.overhangs)
    if (writes_memory(it->access) || !is_overhang_unseen(c, result_of(it->access), overhang))
      return (Reason){"its indices wrap round, and no mask of a store is seen to drop those that do",
                      "mask the access instead"};
  return NO_REASON;
}

static bool is_wide(const Compile *c, const AxisTable *axes, Op op) {
  Access access = describe_access(c, axes, op);
  return access_widest_bytes(&access) >= VECTOR_BYTES;
}

// The end of an overhang is no part of the mask, so only hopes speak of it.
static Alignment alignment_of(const Compile *c, const AxisTable *axes, const Candidate *it) {
  if (!is_wide(c, axes, it->access))
    return ALIGNED_PERHAPS;
  FOR_EACH_AT (overhang, it->box.overhangs)
    if (overhang->dim == it->columns)
      return ALIGNED_AS_HOPED;
  AxisTable sure = without_hopes(axes);
  return is_wide(c, &sure, it->access) ? ALIGNED_SURELY : ALIGNED_AS_HOPED;
}

static Value first_pointer_parameter(Op func) {
  for (int i = 0; i < argument_count(body_of(func)); i++)
    if (ty_of(argument(body_of(func), i)) == TY_POINTER)
      return argument(body_of(func), i);
  return (Value){0};
}

//===--- Rewriting ---===//

static Value create_address(Cursor at, Value pointer) {
  return create_cast(at, OP_PTR_TO_INT, pointer, TY_I64);
}

// Aligned, and not null.
static Value create_base(Cursor at, const Candidate *it) {
  return create_with(at, OP_MAXUI, create_with(at, OP_ANDI, create_address(at, it->origin), -VECTOR_BYTES),
                     VECTOR_BYTES);
}

static Value create_map(Compile *c, const Candidate *it) {
  Cursor at = before(c, first_op(body_of(function_around(it->access))));
  at.loc = loc_of(it->access);
  Value stride = from_parameters(at, it->box.strides[it->rows]);
  Shape shape = shape_in_memory(it);
  MlirType pointer = type_of(it->box.corner), i64 = type_of(stride);
  int bytes = pointee_bytes(it->box.corner);
  Value places = create_i32(at, 1 << PLACE_BITS);
  Value map = create_value(
      at, OP_MAKE_TENSOR_DESCRIPTOR, descriptor_type(c, it),
      VALUES(create_value(at, OP_INT_TO_PTR, pointer, VALUES(create_base(at, it))), places, places,
             create_i32(at, 1 << shape.bits[0]), create_i32(at, 1 << shape.bits[1]),
             create_constant(at, i64, (INT64_C(1) << FAR_BITS) / bytes),
             create_constant(at, i64, (1 << NEAR_BITS) / bytes), stride, create_constant(at, i64, 1)));
  set_flag(definer(map), MARK_POOLED);
  return map;
}

static void require(Cursor at, Candidate *it, int predicate, Value x, int64_t y) {
  PUSH(at.c->arena, it->box.conditions, create_compare(at, predicate, x, create_constant(at, type_of(x), y)));
}

static void require_multiple(Cursor at, Candidate *it, Value x, int unit) {
  PUSH(at.c->arena, it->box.conditions, create_is_multiple(at, create_int_resize(at, x, TY_I32), unit));
}

// That which leaves just the box's lines inside the map. A load may start before the map, but a store may
// not.
static Value create_coordinate(Cursor at, Candidate *it, int dim) {
  Value first = it->box.first[dim], end = it->box.end[dim], zero = create_i32(at, 0);
  Value cut =
      end.ptr ? create_binary(at, OP_SUBI, create_i32(at, 1 << shape_of(tile_of(it->access)).bits[dim]), end)
              : zero;
  if (!first.ptr)
    return cut;
  require(at, it, CMP_EQ, writes_memory(it->access) ? first : create_binary(at, OP_MINUI, first, cut), 0);
  return create_binary(at, OP_SUBI, cut, first);
}

static void create_coordinates(Compile *c, Candidate *it) {
  Value stride = it->box.strides[it->rows], *coordinates = it->coordinates;
  Cursor at = before(c, it->access);
  int bytes = pointee_bytes(it->box.corner), unit = VECTOR_BYTES / bytes;
  coordinates[ROWS] = create_coordinate(at, it, it->rows);
  coordinates[COLUMNS] = create_coordinate(at, it, it->columns);
  Value column = create_int_resize(at, coordinates[COLUMNS], TY_I64);
  Value row_start = create_binary(at, OP_MULI, create_int_resize(at, coordinates[ROWS], TY_I64), stride);
  Value skipped = create_binary(at, OP_ADDI, row_start, column);
  Value minus_base = create_with(at, OP_MULI, create_base(at, it), -1);
  Value corner = create_binary(at, OP_ADDI, create_address(at, it->box.corner), minus_base);
  Value place = create_binary(at, OP_ADDI, corner, create_with(at, OP_MULI, skipped, -bytes));
  coordinates[FAR] = create_int_resize(at, create_with(at, OP_SHRUI, place, FAR_BITS), TY_I32);
  coordinates[NEAR] =
      create_with(at, OP_ANDI, create_int_resize(at, create_with(at, OP_SHRUI, place, NEAR_BITS), TY_I32),
                  low_mask(PLACE_BITS));
  require(at, it, CMP_ULT, stride, (INT64_C(1) << TMA_STRIDE_BITS) / bytes);
  require_multiple(at, it, stride, unit);
  if (it->alignment == ALIGNED_SURELY)
    return;
  require_multiple(at, it, corner, VECTOR_BYTES);
  if (!is_zero(coordinates[COLUMNS]))
    require_multiple(at, it, coordinates[COLUMNS], unit);
}

// The conditions that are the same on every trip come first, so that they leave the loop as one.
static Value create_fits(Cursor at, const Candidate *it) {
  Value steady = {0}, changing = {0};
  FOR_EACH (condition, it->box.conditions) {
    Value *group = is_known_before(parent_of(it->access), condition, MOST_DEPTH) ? &steady : &changing;
    *group = create_both(at, *group, condition);
  }
  return changing.ptr ? create_both(at, steady, changing) : steady;
}

Reason prepare_promotion(Compile *c, Ranges *ranges, Candidate *it) {
  it->origin = first_pointer_parameter(function_around(it->access));
  if (!it->origin.ptr)
    return (Reason){"the kernel has no pointer among its parameters", NULL};
  Reason obstacle = find_box(c, ranges, it);
  if (obstacle.cause)
    return obstacle;
  it->alignment = alignment_of(c, ranges->axes, it);
  create_coordinates(c, it);
  it->fits = create_fits(before(c, it->access), it);
  if (it->alignment == ALIGNED_PERHAPS && !writes_memory(it->access))
    it->starts_aligned = create_starts_aligned(c, it);
  return NO_REASON;
}

static Value as_in_memory(Cursor at, const Candidate *it, Value tile) {
  return it->rows ? create_transpose(at, tile, 0, 1) : tile;
}

void promote(Compile *c, const Candidate *it) {
  Op access = it->access;
  Cursor at = before(c, access);
  Value map = create_map(c, it), mask = access_mask(access);
  Value box = create_value(at, OP_BOX, type_of(map),
                           VALUES(map, it->fits, it->coordinates[ROWS], it->coordinates[COLUMNS],
                                  as_in_memory(at, it, get_ptr(access)),
                                  mask.ptr ? as_in_memory(at, it, mask) : mask));
  // Not on the load, which might then be multicast: blocks that move a misfit do not keep in step.
  copy_attr(access, definer(box), MARK_COMMON);
  Shape shape = shape_in_memory(it);
  Op promoted;
  if (writes_memory(access)) {
    promoted = create_effect(at, OP_DESCRIPTOR_STORE, VALUES(box, as_in_memory(at, it, get_value(access))));
  } else {
    MlirType type = tensor_type(&shape, element_type(type_of(result_of(access))));
    promoted = definer(create_value(at, OP_DESCRIPTOR_LOAD, type, VALUES(box)));
    replace_uses(result_of(access), as_in_memory(at, it, result_of(promoted)));
  }
  for (int dim = 0; dim < MAP_RANK; dim++)
    add_to_indices(promoted, it->coordinates[dim]);
  mlirOperationDestroy(access);
}
