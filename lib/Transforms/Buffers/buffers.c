#include "Transforms/Buffers/buffers.h"

#include "Analysis/divergence.h"
#include "IR/glue.h"
#include "Layout/shared.h"
#include "Layout/tensor_memory.h"

static MlirType buffer_like(MlirType tensor, Space space) {
  Shape shape = shape_of_type(tensor);
  Ty ty = ty_of_type(tensor);
  return buffer_type(&shape, type_of_ty(mlirTypeGetContext(tensor), ty), space);
}

void set_placement(Op view, const BitMap *placement) {
  set_ints(view, ATTR_PLACEMENT, placement->bits, (const int32_t *)placement->image);
}

Value create_view(Cursor at, Value buffer, MlirType tensor, const BitMap *placement) {
  Value view = create_value(at, OP_VIEW, buffer_like(tensor, space_of(buffer)), VALUES(buffer));
  set_placement(definer(view), placement);
  return view;
}

// The hardware swizzles by address, so a slot starts where the pattern does: every eight rows.
static int shared_slot_bytes(MlirType tensor) {
  Shape shape = shape_of_type(tensor);
  int bytes = ty_bytes(ty_of_type(tensor)),
      rows = SWIZZLE_ROWS * shared_row_bytes(&shape, shape.rank - 1, bytes);
  return max_int(bytes << shape_bits(&shape), max_int(rows, BANK_ROW_BYTES));
}

Value create_buffer(Cursor at, MlirType tensor, Space space, const BitMap *placement) {
  enum { LEAST_COLUMNS = 4 };
  Value buffer = create_value(at, OP_ALLOC, buffer_like(tensor, space), 0, NULL);
  set_int(definer(buffer), ATTR_SLOTS, 1);
  if (space == SPACE_TENSOR)
    set_int(definer(buffer), ATTR_SLOT_SIZE, max_int(tensor_memory_columns(placement), LEAST_COLUMNS));
  else
    set_int(definer(buffer), ATTR_SLOT_SIZE, shared_slot_bytes(tensor));
  return create_view(at, buffer, tensor, placement);
}

Value written_to(Cursor at, Value value, Space space, const BitMap *placement) {
  Value view = create_buffer(at, type_of(value), space, placement);
  create_effect(at, OP_WRITE, VALUES(view, value));
  return view;
}

Value create_read(Cursor at, Value view) {
  Shape shape = shape_of(view);
  return create_value(at, OP_READ, tensor_type(&shape, element_type(type_of(view))), VALUES(view));
}

// A read stays outside the loops that its user is in, but enters the branches.
static Op place_to_read(Compile *c, Value value, Op user) {
  Op place = ancestor_in(defining_block(value), user);
  while (kind_of(place) == OP_IF && !same_op(place, user) && !may_diverge(c->arena, place))
    place = ancestor_in(branch_around(block_of(place), user), user);
  return place;
}

void read_at_each_use(Compile *c, Value value, Value view) {
  for (MlirOpOperand use; (use = mlirValueGetFirstUse(value)).ptr;) {
    Cursor at = before(c, place_to_read(c, value, user_of(use)));
    at.loc = mlirValueGetLocation(value);
    set_operand(user_of(use), use_index(use), create_read(at, view));
  }
}

Op view_of_slot(Cursor at, Value view, Value slot) {
  Op copy = copy_op(at, definer(view));
  set_slot(copy, slot);
  return copy;
}

static Cursor top_of_kernel(Compile *c, Op inside) {
  return before(c, first_op(body_of(function_around(inside))));
}

Value create_signals(Compile *c, Op inside, int count) {
  Value signals = create_value(top_of_kernel(c, inside), OP_SIGNALS, ir_signals_type(c->context), 0, NULL);
  set_int(definer(signals), ATTR_COUNT, count);
  return signals;
}

Value create_token(Compile *c, Op inside) {
  return create_value(top_of_kernel(c, inside), OP_TOKEN, ir_token_type(c->context), 0, NULL);
}

Value create_ring_token(Compile *c, Op inside) {
  Value token = create_token(c, inside);
  set_flag(definer(token), ATTR_RING);
  return token;
}

void hoist_buffer(Value buffer, Op loop) {
  if (is_defined_in(loop, buffer))
    mlirOperationMoveBefore(definer(buffer), loop);
}

static bool is_write(Op op) {
  OpKind kind = kind_of(op);
  return kind == OP_WRITE || kind == OP_COPY || kind == OP_TMA_LOAD || kind == OP_COUNT;
}

static bool takes_view_of(Op op, Value buffer) {
  FOR_EACH_OPERAND (value, all_operands(op))
    if (defined_by(value, OP_VIEW) && same_value(buffer_of(value), buffer))
      return true;
  return false;
}

// A buffer may have many uses, so a simple op is asked about its own operands instead.
bool touches(Op op, Value buffer) {
  if (!region_count(op))
    return takes_view_of(op, buffer);
  FOR_EACH_USE_OF_VIEWS (use, buffer)
    if (is_within(user_of(use), op))
      return true;
  return false;
}

bool overwrites(Op op, Value buffer) {
  if (!region_count(op))
    return is_write(op) && takes_view_of(op, buffer);
  FOR_EACH_USE_OF_VIEWS (use, buffer)
    if (is_write(user_of(use)) && is_within(user_of(use), op))
      return true;
  return false;
}

bool is_overwritten_after(Op op, Value buffer) {
  FOR_EACH_USE_OF_VIEWS (use, buffer) {
    Op writer = is_write(user_of(use)) ? ancestor_in(block_of(op), user_of(use)) : (Op){0};
    if (!is_null(writer) && comes_before(op, writer))
      return true;
  }
  return false;
}

Op next_to_touch(Op start, Value buffer) {
  while (!is_terminator(start) && !touches(start, buffer))
    start = next_op(start);
  return start;
}
