// Gathers and histograms, whose positions are data. They work on a table in shared memory.
#include "Layout/shared.h"
#include "Transforms/Buffers/buffers.h"
#include "Transforms/Stage/stage.h"

static Value linear_buffer(Cursor at, Value contents) {
  BitMap placement = shared_linear(index_bits_of(contents), ty_bytes(ty_of(contents)));
  return written_to(at, contents, SPACE_SHARED, &placement);
}

static Value pick(Cursor at, Value table, Value along, int axis) {
  Shape source = shape_of(table), shape = shape_of(along);
  // An index out of range gives some element, not a fault.
  Value flat = create_with(at, OP_SHLI, create_with(at, OP_ANDI, along, low_mask(source.bits[axis])),
                           shape_first_bit(&source, axis));
  for (int dim = 0; dim < shape.rank; dim++)
    if (dim != axis)
      flat = create_binary(
          at, OP_ADDI, flat,
          create_with(at, OP_MULI, create_iota(at, &shape, dim), 1 << shape_first_bit(&source, dim)));
  MlirType type = tensor_type(&shape, element_type(type_of(table)));
  return create_value(at, OP_PICK, type, VALUES(linear_buffer(at, table), flat));
}

// A shape as three dimensions: all before the highest bit of `dim`, that bit, and all after it.
static Shape around_highest_bit(const Shape *shape, int dim) {
  int after = shape_first_bit(shape, dim) + shape->bits[dim] - 1;
  return (Shape){3, {shape_bits(shape) - after - 1, 1, after}};
}

// Splitting makes that bit select a register, so no element need move.
static void halve(Cursor at, Value whole, int dim, Value halves[2]) {
  Shape shape = shape_of(whole), three = around_highest_bit(&shape, dim),
        two = {2, {three.bits[0], three.bits[2]}};
  Value pairs = create_transpose(at, create_shaped(at, OP_RESHAPE, whole, &three), 1, 2);
  MlirType type = tensor_type(&two, element_type(type_of(whole)));
  Op split = create(at, OP_SPLIT, 2, (MlirType[]){type, type}, VALUES(pairs));
  shape.bits[dim]--;
  for (int i = 0; i < 2; i++)
    halves[i] = create_shaped(at, OP_RESHAPE, result(split, i), &shape);
}

static Value put_together(Cursor at, const Value halves[2], int dim) {
  Shape shape = shape_of(halves[0]);
  shape.bits[dim]++;
  Shape three = around_highest_bit(&shape, dim), two = {2, {three.bits[0], three.bits[2]}};
  Shape paired = {3, {three.bits[0], three.bits[2], 1}};
  Value left = create_shaped(at, OP_RESHAPE, halves[0], &two),
        right = create_shaped(at, OP_RESHAPE, halves[1], &two);
  Value pairs =
      create_value(at, OP_JOIN, tensor_type(&paired, element_type(type_of(left))), VALUES(left, right));
  return create_shaped(at, OP_RESHAPE, create_transpose(at, pairs, 1, 2), &shape);
}

// Any but the axis, since then each position is looked up in only one half.
static int dim_to_halve(const Shape *shape, int axis) {
  for (int dim = 0; dim < shape->rank; dim++)
    if (dim != axis && shape->bits[dim])
      return dim;
  return axis;
}

// A large table goes through shared memory one half after the other.
static Value gather(Cursor at, Value table, Value along, int axis) {
  if (ty_bytes(ty_of(table)) << index_bits_of(table) <= (int)at.c->options.target->shared_bytes / 2)
    return pick(at, table, along, axis);
  Shape shape = shape_of(table);
  int dim = dim_to_halve(&shape, axis);
  Value tables[2], positions[2] = {along, along}, found[2];
  halve(at, table, dim, tables);
  if (dim != axis)
    halve(at, along, dim, positions);
  for (int i = 0; i < 2; i++)
    found[i] = gather(at, tables[i], positions[i], axis);
  if (dim != axis)
    return put_together(at, found, dim);
  Value half = create_with(at, OP_ANDI, along, 1 << (shape.bits[axis] - 1));
  return create_select(at, create_compare(at, CMP_EQ, half, create_constant(at, type_of(half), 0)), found[0],
                       found[1]);
}

void stage_gather(Compile *c, Op op) {
  Cursor at = before(c, op);
  Value along = get_positions(op);
  along = create_cast(at, ty_bits(ty_of(along)) > 32 ? OP_TRUNCI : OP_EXTUI, along, TY_I32);
  replace_op(op, gather(at, get_src(op), along, (int)int_attr(op, ATTR_AXIS, 0)));
}

void stage_histogram(Compile *c, Op op) {
  Cursor at = before(c, op);
  Value view = linear_buffer(at, create_constant(at, type_of(result_of(op)), 0)), bins = get_src(op);
  if (ty_bits(ty_of(bins)) < 32)
    bins = create_cast(at, OP_EXTUI, bins, TY_I32);
  Value counted =
      create_compare(at, CMP_ULT, bins, create_constant(at, type_of(bins), 1 << index_bits_of(view)));
  if (get_mask(op).ptr)
    counted = create_binary(at, OP_ANDI, counted, get_mask(op));
  create_effect(at, OP_COUNT, VALUES(view, create_int_resize(at, bins, TY_I32), counted));
  replace_op(op, create_read(at, view));
}
