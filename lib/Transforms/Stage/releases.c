// An atomic that releases, as Triton's do by default, must come after the loads before it have ended. A load
// that runs ahead is waited for only by its first reader, so such an atomic moves down behind that.
#include "Analysis/dependence.h"
#include "Transforms/Buffers/buffers.h"
#include "Transforms/Stage/stage.h"

static bool can_pass(Compile *c, const Footprint *atomic, Op op) {
  if (accesses_memory(op) || synchronises(op)) {
    Footprint other = footprint_of(c, op);
    return !other.acquires && !must_follow(c, atomic, &other, (Op){0});
  }
  for (int region = 0; region < region_count(op); region++)
    FOR_EACH_OP (inner, region_of(op, region))
      if (!can_pass(c, atomic, inner))
        return false;
  return kind_of(op) != OP_WHILE;
}

// The first op of the loop's body, from `start` on, by which all the buffers loaded so far have been read.
static Op where_all_is_read(Op start) {
  Op last = start;
  FOR_EACH_OP (op, block_of(start)) {
    if (same_op(op, last))
      break;
    Op reader = is_load_into_buffer(op) ? next_to_touch(next_op(op), buffer_filled_by(op)) : last;
    if (comes_before(last, reader))
      last = reader;
  }
  return last;
}

// Registers are read from a buffer just before the op that needs them, which should not be kept waiting.
static Op end_of_reads(Op op) {
  while (kind_of(op) == OP_READ || (is_pure(op) && !is_terminator(next_op(op))))
    op = next_op(op);
  return op;
}

// An atomic whose result is unused; or a branch that holds one such, and otherwise only arithmetic.
static Op lone_atomic_in(Compile *c, Op op) {
  for (int i = 0; i < result_count(op); i++)
    if (is_used(result(op, i)))
      return (Op){0};
  if (kind_of(op) != OP_IF)
    return is_atomic(op) ? op : (Op){0};
  OpList effects = {0};
  FOR_EACH_IN (inner, c, op)
    if (!is_pure(inner) && !is_terminator(inner) && kind_of(inner) != OP_IF)
      PUSH(c->arena, effects, inner);
  return effects.count == 1 && is_atomic(effects.at[0]) ? effects.at[0] : (Op){0};
}

static void delay(Compile *c, Op op, Op atomic) {
  Op reader = where_all_is_read(op);
  if (same_op(reader, op) || is_terminator(reader))
    return;
  Op last = end_of_reads(reader);
  if (is_terminator(last))
    last = reader;
  Footprint footprint = footprint_of(c, atomic);
  for (Op passed = next_op(op); !same_op(passed, next_op(last)); passed = next_op(passed))
    if (!can_pass(c, &footprint, passed))
      return;
  mlirOperationMoveAfter(op, last);
}

void delay_releases(Compile *c, Op func) {
  OpList ops = ops_in(c->arena, func);
  for (size_t i = ops.count; i--;) {
    Op op = ops.at[i], atomic = kind_of(parent_of(op)) == OP_FOR ? lone_atomic_in(c, op) : (Op){0};
    if (!is_null(atomic) && releases(atomic) && !acquires(atomic))
      delay(c, op, atomic);
  }
}
