// A persistent kernel that is flattened by hand stores its accumulator every so often and starts again from
// zero. An asynchronous MMA can be told to ignore its accumulator instead, and so need never be waited for on
// the other trips.
#include "IR/rewrite.h"
#include "Transforms/Stage/stage.h"

// What `choice` gives when its condition is `truth`; null if it is no choice.
static Value alternative(Value choice, bool truth) {
  Op op = definer(choice);
  if (kind_of(op) == OP_SELECT && !is_tensor(get_condition(op)))
    return truth ? get_true_value(op) : get_false_value(op);
  return kind_of(op) == OP_IF ? yielded(branch_for(op, truth), number_of(choice)) : (Value){0};
}

// Looks for a loop that carries `condition ? sum : 0` or the reverse, and makes it carry the sum and the
// condition instead.
static void find_restart(Compile *c, StagedDot *dot) {
  Op loop = parent_of(dot->op);
  Value acc = get_acc(dot->op), sum = result_of(dot->op);
  int index = kind_of(loop) == OP_FOR ? carried_index(loop, acc) : -1;
  if (index < 0 || is_null(only_user(acc)) || dot->plan.form->gen->completion == DONE_AT_ISSUE)
    return;
  Value next = carried_next(loop, index);
  bool sums_if = !same_value(alternative(next, false), sum);
  if (!same_value(alternative(next, sums_if), sum) || !is_zero(alternative(next, !sums_if)) ||
      is_null(only_user(next)))
    return;

  Op choice = definer(next);
  Cursor at = before(c, loop);
  Value zero = create_constant(at, type_of(sum), 0), condition = get_condition(choice);
  loop = add_carried(c, loop, VALUES(create_bool(at, true)));
  int goes_on = carried_count(loop) - 1;
  set_carried_next(loop, goes_on, sums_if ? condition : create_not(after(c, choice), condition));
  set_carried_next(loop, index, sum);
  if (kind_of(choice) == OP_IF)
    set_yielded(branch_for(choice, sums_if), number_of(next), zero);
  else
    mlirOperationDestroy(choice);
  // After the loop, the choice is made once more.
  if (is_used(result(loop, index))) {
    Value last = create_select(after(c, loop), result(loop, goes_on), zero, zero);
    replace_uses(result(loop, index), last);
    set_true_value(definer(last), result(loop, index));
  }
  dot->accumulates = carried_argument(loop, goes_on);
}

void find_restarts(Compile *c, StagedDots dots) {
  FOR_EACH_AT (dot, dots)
    find_restart(c, dot);
}
