// Keeps the slow form of a hopeful copy out of a pipelined loop:
//
//     for k in range(lower, upper): body
//
// becomes
//
//     for start in range(lower, lower + 1 if wide else upper):
//         for k in range(start, upper if wide else start + 1): body
//
// Where the copies are wide, the outer loop runs once. Otherwise the inner one has one trip at a time, whose
// operands its prologue has fetched, and the copies in its body are past the end and masked off.
#include "Analysis/axis.h"
#include "Transforms/Rings/slice.h"

// Null unless the copies that rest on hopes can be told before the loop whether those hold.
static Value create_hopes_hold(Cursor at, Op loop, OpList producers) {
  OpList naturals = {0}, copies = hopeful_among(at.c, producers);
  FOR_EACH (copy, copies)
    FOR_EACH_OPERAND (value, all_operands(copy))
      find_hopes(at.c->arena, value, &naturals);
  Value holds = {0};
  FOR_EACH (natural, naturals)
    if (is_defined_in(loop, get_holds(natural)))
      return holds;
  FOR_EACH (natural, naturals)
    holds = create_both(at, holds, get_holds(natural));
  return holds;
}

void keep_narrow_copies_out(Compile *c, Op loop, OpList producers) {
  Cursor at = before(c, loop);
  Value holds = create_hopes_hold(at, loop, producers);
  if (!holds.ptr)
    return;
  Slice slice = slice_for(c, loop, producers);
  Value lower = get_lower_bound(loop), upper = get_upper_bound(loop);
  Value second = create_with(at, OP_ADDI, lower, 1);
  Value one_trip = create_select(at, create_runs(at, loop), second, lower);
  ValueList inits = list_operands(c, get_inits(loop));
  Op outer = create_for(at, lower, create_select(at, holds, one_trip, upper), get_step(loop));
  outer = add_carried(c, outer, (int)inits.count, inits.at);
  copy_attr(loop, outer, ATTR_UNSIGNED_CMP);
  set_flag(outer, MARK_SELDOM_REPEATS);
  mlirOperationMoveBefore(loop, terminator(body_of(outer)));

  // The outer loop advances the addresses itself, so that the inner one need not carry them twice.
  at = before(c, loop);
  Map mapping = {.arena = c->arena};
  for (int i = 0; i < argument_count(slice.body); i++)
    map_value(&mapping, argument(slice.body, i), argument(body_of(outer), i));
  FOR_EACH_OP (op, slice.body)
    if (map_get(&slice.needed, op.ptr) && result_count(op))
      clone_op(at, op, &mapping);
  for (int i = 0; i < carried_count(loop); i++) {
    bool is_address = slice.carries[i] && !is_used(result(loop, i));
    replace_uses(result(loop, i), result(outer, i));
    set_carried_next(outer, i, is_address ? mapped(&mapping, carried_next(loop, i)) : result(loop, i));
    set_carried_first(loop, i, carried_argument(outer, i));
  }
  Value counter = counter_of(outer);
  set_lower_bound(loop, counter);
  set_upper_bound(loop, create_select(at, holds, upper, create_with(at, OP_ADDI, counter, 1)));
  set_flag(loop, MARK_ONE_TRIP_UNLESS_WIDE);
  set_flag(loop, MARK_ALWAYS_RUNS);
}
