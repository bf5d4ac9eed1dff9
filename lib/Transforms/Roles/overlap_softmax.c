// In attention each trip ends with a dot that nothing waits for until the next. Issuing it there, just after
// that trip's first dot, lets it run during the softmax. The first trip's head and the last one's tail are
// left outside the loop:
//
//     for { scores; softmax; output }
//
// becomes
//
//     scores; softmax; for { scores; output; softmax }; output
#include "Analysis/pressure.h"
#include "Transforms/Roles/roles.h"

typedef struct {
  Op loop, first, last; // The two MMAs.
  OpList tail;          // The last, and the wait, views and release of the channel that it reads.
  ValueList inputs;     // What the tail takes from the rest of the trip.
  int accumulator;      // The carried value that the tail yields, or -1 if that is in tensor memory.
} Rotation;

static bool is_listed(OpList ops, Op op) {
  FOR_EACH (other, ops)
    if (same_op(other, op))
      return true;
  return false;
}

// As for the blocks on a causal mask's diagonal: too few trips to be worth a second copy of the softmax.
static bool is_short(Op loop, Value upper) {
  enum { FEW_TRIPS = 4 };
  Op op = definer(upper);
  if (kind_of(op) == OP_MINSI)
    return is_short(loop, get_lhs(op)) || is_short(loop, get_rhs(op));
  int64_t span, step;
  return kind_of(op) == OP_ADDI && same_value(get_lhs(op), get_lower_bound(loop)) &&
         constant_bits(get_rhs(op), &span) && constant_bits(get_step(loop), &step) &&
         span / FEW_TRIPS <= step;
}

static bool find_tail(Compile *c, Rotation *r) {
  Op view = definer(get_b(r->last));
  if (kind_of(view) != OP_VIEW || !get_slot(view).ptr)
    return false;
  Value slot = get_slot(view);
  for (Op op = definer(slot); !is_terminator(op); op = next_op(op)) {
    bool takes_slot = same_value(find_input(op, IN_SLOT), slot);
    if (same_op(op, definer(slot)) || same_op(op, r->last) ||
        (takes_slot && (kind_of(op) == OP_RELEASE || same_op(only_user(result_of(op)), r->last))))
      PUSH(c->arena, r->tail, op);
    else if (takes_slot || (comes_before(r->last, op) && !is_pure(op)))
      return false;
  }
  return same_op(parent_of(definer(slot)), r->loop) && comes_before(r->first, definer(slot));
}

// Whether a trip changes the buffer, or reads an accumulator, before the last trip's tail would be issued.
static bool is_needed_early(const Rotation *r, Value buffer, bool is_accumulator) {
  for (Op op = first_op(body_of(r->loop)); !same_op(op, next_op(r->first)); op = next_op(op))
    if (is_accumulator ? touches(op, buffer) : overwrites(op, buffer))
      return true;
  return false;
}

static bool find_inputs(Compile *c, Rotation *r) {
  for (int i = 0; i < operand_count(r->last); i++) {
    Value value = operand(r->last, i);
    if (is_tensor(value))
      PUSH(c->arena, r->inputs, value);
    else if (!defined_by(value, OP_VIEW) ||
             (get_slot(definer(value)).ptr && !is_listed(r->tail, definer(value))) ||
             is_needed_early(r, buffer_of(value), input_at(r->last, i) == IN_ACC))
      return false;
  }
  if (!result_count(r->last))
    return !is_defined_in(r->loop, buffer_of(get_acc(r->last)));
  if (!same_op(only_user(result_of(r->last)), terminator(body_of(r->loop))))
    return false;
  r->accumulator = use_index(mlirValueGetFirstUse(result_of(r->last)));
  Op user = first_user_in(body_of(r->loop), carried_argument(r->loop, r->accumulator));
  return !is_null(user) && comes_before(r->first, user);
}

static bool has_reduction_between(Op from, Op to) {
  while (!same_op(from, to) && kind_of(from) != OP_REDUCE)
    from = next_op(from);
  return !same_op(from, to);
}

// Or says why there is none.
static Reason plan_rotation(Compile *c, Rotation *r) {
  enum { MOST_WORKER_REGISTERS = 232 };
  OpList mmas = ops_of_kind(c->arena, r->loop, OP_MMA);
  FOR_EACH (mma, mmas) {
    if (completion_of(mma) == DONE_AT_ISSUE)
      return (Reason){"a dot of this loop uses neither wgmma nor tcgen05", NULL};
    if (!same_op(parent_of(mma), r->loop))
      return (Reason){"a dot of this loop is in a branch or an inner loop", NULL};
  }
  if (mmas.count != 2)
    return (Reason){arena_format(c->arena, "this loop has %zu MMAs, and it takes exactly two", mmas.count),
                    NULL};
  if (is_short(r->loop, get_upper_bound(r->loop)))
    return (Reason){"this loop has too few trips to gain by it", NULL};
  r->first = mmas.at[0];
  r->last = mmas.at[1];
  if (!has_reduction_between(r->first, r->last))
    return (Reason){"there is no reduction between the two dots", NULL};
  if (!find_tail(c, r))
    return (Reason){"the second dot must end the trip, and have to itself a B that the loader brings", NULL};
  if (!find_inputs(c, r))
    return (Reason){"the second dot's sum or operands are needed before the next trip's first dot", NULL};
  if (registers_needed(c->arena, body_of(r->loop)) + registers_of(get_a(r->last)) > MOST_WORKER_REGISTERS)
    return (Reason){"two trips' scores would not fit in the registers",
                    "fewer keys to a trip, or more warps"};
  return NO_REASON;
}

// Returns the carried values after it, followed by the tail's inputs.
static ValueList run_first_head(Cursor at, const Rotation *r) {
  Map mapping = {.arena = at.c->arena};
  MlirBlock body = body_of(r->loop);
  map_value(&mapping, counter_of(r->loop), get_lower_bound(r->loop));
  for (int i = 0; i < carried_count(r->loop); i++)
    map_value(&mapping, carried_argument(r->loop, i), carried_first(r->loop, i));
  FOR_EACH_OP (op, body)
    if (!is_listed(r->tail, op) && !is_terminator(op))
      clone_op(at, op, &mapping);
  size_t count = (size_t)carried_count(r->loop) + r->inputs.count;
  ValueList state = {NEW(at.c->arena, Value, count + 1), 0, count + 1};
  for (int i = 0; i < carried_count(r->loop); i++)
    PUSH(at.c->arena, state,
         i == r->accumulator ? carried_first(r->loop, i) : mapped(&mapping, carried_next(r->loop, i)));
  FOR_EACH (input, r->inputs)
    PUSH(at.c->arena, state, mapped(&mapping, input));
  return state;
}

// On the inputs that the loop carries from `first` on, or has as results. Returns the copy of the MMA.
static Op run_tail(Cursor at, const Rotation *r, int first, bool after_loop) {
  Map mapping = {.arena = at.c->arena};
  for (int i = 0; i < (int)r->inputs.count; i++)
    map_value(&mapping, r->inputs.at[i],
              after_loop ? result(r->loop, first + i) : carried_argument(r->loop, first + i));
  Op mma = {0};
  FOR_EACH (op, r->tail)
    mma = clone_op(at, op, &mapping);
  return mma;
}

// Buffers that the tail reads now hold their contents from one trip to the next.
static void hoist_operands(const Rotation *r) {
  for (int i = 0; i < operand_count(r->last); i++) {
    Value value = operand(r->last, i);
    if (is_tensor(value) || is_listed(r->tail, definer(value)) || !is_defined_in(r->loop, value))
      continue;
    hoist_buffer(buffer_of(value), r->loop);
    mlirOperationMoveBefore(definer(value), r->loop);
  }
}

// Puts the loop into a branch that is taken if it has a trip. The caller yields the results there.
static Op guard_loop(Compile *c, Op loop) {
  ValueList inits = list_operands(c, get_inits(loop));
  Op guard = create_if(before(c, loop), create_runs(before(c, loop), loop), (int)inits.count, inits.at);
  for (int i = 0; i < carried_count(loop); i++)
    replace_uses(result(loop, i), result(guard, i));
  mlirOperationMoveBefore(loop, create_effect(start_region(c, guard, REGION_THEN), OP_YIELD, 0, NULL));
  create_effect(start_region(c, guard, REGION_ELSE), OP_YIELD, (int)inits.count, inits.at);
  return guard;
}

// The work on the first MMA's result goes before all that must wait for the last.
static void postpone_users(Compile *c, Op mma) {
  Map late = {.arena = c->arena};
  map_set(&late, mma.ptr, &late);
  OpList ops = {0};
  for (Op op = next_op(mma); !is_terminator(op); op = next_op(op)) {
    bool depends = kind_of(op) == OP_READ && same_value(buffer_of(get_view(op)), buffer_of(get_acc(mma)));
    for (int i = 0; i < operand_count(op); i++)
      depends |= !is_null(definer(operand(op, i))) && map_get(&late, definer(operand(op, i)).ptr);
    if (depends && !is_pure(op) && result_count(mma))
      return;
    if (depends) {
      map_set(&late, op.ptr, &late);
      PUSH(c->arena, ops, op);
    } else if (class_of(op) == CLASS_CONTROL) {
      return;
    }
  }
  for (size_t i = 0; result_count(mma) && i < ops.count; i++)
    mlirOperationMoveBefore(ops.at[i], terminator(block_of(mma)));
}

// If there is no second trip, its counter may wrap to below the end.
static void skip_first_trip(Cursor at, Op loop) {
  Value first = get_lower_bound(loop), second = create_binary(at, OP_ADDI, first, get_step(loop));
  Value has_second = create_is_below(at, loop, first, create_bound_short_of_end(at, loop, get_step(loop)));
  set_upper_bound(loop, create_select(at, has_second, get_upper_bound(loop), second));
  set_lower_bound(loop, second);
}

Reason overlap_softmax(Compile *c, Op loop) {
  Rotation r = {.loop = loop, .accumulator = -1};
  Reason obstacle = plan_rotation(c, &r);
  if (obstacle.cause)
    return obstacle;
  note_switch(c, SWITCH_OVERLAP_SOFTMAX, loc_of(r.last), "this dot runs during the next trip's softmax");
  hoist_operands(&r);
  int carried = carried_count(loop);
  Op yield = terminator(region_of(guard_loop(c, loop), REGION_THEN));
  Cursor at = before(c, loop);
  ValueList state = run_first_head(at, &r);
  skip_first_trip(at, loop);
  for (int i = 0; i < carried; i++)
    set_carried_first(loop, i, state.at[i]);
  r.loop = add_carried(c, loop, (int)r.inputs.count, state.at + carried);
  for (int i = 0; i < (int)r.inputs.count; i++)
    set_carried_next(r.loop, carried + i, r.inputs.at[i]);

  Op early = run_tail(after(c, r.first), &r, carried, false),
     final = run_tail(before(c, yield), &r, carried, true);
  set_flag(early, ATTR_DURING_SOFTMAX);
  for (int i = 0; i < carried; i++)
    add_to_values(yield, i == r.accumulator ? result_of(final) : result(r.loop, i));
  if (r.accumulator >= 0) {
    replace_uses(carried_argument(r.loop, r.accumulator), result_of(early));
    set_carried_next(r.loop, r.accumulator, carried_argument(r.loop, r.accumulator));
  }
  for (size_t i = r.tail.count; i--;)
    mlirOperationDestroy(r.tail.at[i]);
  postpone_users(c, early);
  return NO_REASON;
}
