// A trip may end with a wgmma that nothing needs until the next. Issued there instead, just after that trip's
// first dots, it runs during the work on their results. The first trip's head and the last one's tail are
// left outside the loop. In attention,
//
//     for { scores; softmax; output }
//
// becomes
//
//     scores; softmax; for { scores; output; softmax }; output
#include "Analysis/pressure.h"
#include "Transforms/Roles/roles.h"

typedef struct {
  Op loop, first, last; // The MMA that the late one will follow, and the late one.
  OpList tail;          // That, and the waits, views and releases of the channels that it reads.
  ValueList inputs;     // What the tail takes from the rest of the trip.
  int accumulator;      // The carried value that the tail yields.
} Rotation;

// The last of the first chain of MMAs in the loop's body.
static Op end_of_first_chain(Op loop) {
  Op mma = first_op(body_of(loop));
  while (kind_of(mma) != OP_MMA)
    mma = next_op(mma);
  while (kind_of(only_user(result_of(mma))) == OP_MMA &&
         input_of(mlirValueGetFirstUse(result_of(mma))) == IN_ACC)
    mma = only_user(result_of(mma));
  return mma;
}

// Whether the operand would still be there, had the next trip got as far as `after`.
static bool outlasts_trip(Op loop, OpList producers, Lateness late, Value operand) {
  if (is_tensor(operand))
    return !defined_by(operand, OP_MMA);
  if (!is_in_memory(operand))
    return false;
  FOR_EACH_USE_OF_VIEWS (use, buffer_of(operand))
    if (is_load_into_buffer(user_of(use)) && is_within(user_of(use), loop))
      return is_listed(producers, user_of(use)) && is_only_for(late.mma, user_of(use));
  for (Op op = first_op(body_of(loop)); !same_op(op, next_op(late.after)); op = next_op(op))
    if (overwrites(op, buffer_of(operand)))
      return false;
  return true;
}

static bool ends_trip(Op mma) {
  for (Op op = next_op(mma); !is_terminator(op); op = next_op(op))
    if (!is_pure(op))
      return false;
  return same_op(only_user(result_of(mma)), terminator(block_of(mma)));
}

static Reason why_not_late(Compile *c, Op loop, OpList producers, Lateness late) {
  enum { MOST_WORKER_REGISTERS = 232 };
  if (same_op(late.mma, late.after))
    return (Reason){"all the dots of this loop add to one sum", NULL};
  if (!ends_trip(late.mma))
    return (Reason){"the trip goes on after its last dot", NULL};
  FOR_EACH_OPERAND (value, all_operands(late.mma))
    if (!outlasts_trip(loop, producers, late, value))
      return (Reason){"the last dot's operands would not last until the next trip", NULL};
  Value sum = carried_argument(loop, use_index(mlirValueGetFirstUse(result_of(late.mma))));
  Op user = first_user_in(body_of(loop), sum);
  if (is_null(user) || !comes_before(late.after, user))
    return (Reason){"the last dot's sum is needed before the next trip's first dot", NULL};
  if (registers_needed(c->arena, body_of(loop)) + registers_of(get_a(late.mma)) > MOST_WORKER_REGISTERS)
    return (Reason){"two trips' scores would not fit in the registers",
                    "fewer keys to a trip, or more warps"};
  return why_workers_must_wait(c, loop);
}

Lateness late_mma_of(Compile *c, Op loop, OpList producers) {
  OpList mmas = ops_of_kind(c->arena, loop, OP_MMA);
  FOR_EACH (mma, mmas) {
    if (completion_of(mma) != DONE_AT_GROUP_WAIT)
      return (Lateness){.obstacle = {"a dot of this loop uses neither wgmma nor tcgen05", NULL}};
    if (!same_op(parent_of(mma), loop))
      return (Lateness){.obstacle = {"a dot of this loop is in a branch or an inner loop", NULL}};
  }
  Lateness late = {.mma = mmas.at[mmas.count - 1], .after = end_of_first_chain(loop)};
  late.obstacle = why_not_late(c, loop, producers, late);
  return late;
}

static bool is_slot_for(Value slot, Op mma) {
  FOR_EACH_OPERAND (value, all_operands(mma))
    if (defined_by(value, OP_VIEW) && same_value(get_slot(definer(value)), slot))
      return true;
  return false;
}

static Rotation plan_rotation(Compile *c, Op mma) {
  Rotation r = {.loop = parent_of(mma), .first = end_of_first_chain(parent_of(mma)), .last = mma};
  r.accumulator = use_index(mlirValueGetFirstUse(result_of(mma)));
  FOR_EACH_OP (op, body_of(r.loop)) {
    Value slot = is_channel_wait(op) ? result_of(op) : find_input(op, IN_SLOT);
    if (same_op(op, mma) || (slot.ptr && is_defined_in(r.loop, slot) && is_slot_for(slot, mma)))
      PUSH(c->arena, r.tail, op);
  }
  FOR_EACH_OPERAND (value, all_operands(mma))
    if (is_tensor(value))
      PUSH(c->arena, r.inputs, value);
  return r;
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
    bool depends = false;
    for (int i = 0; i < operand_count(op); i++)
      depends |= !is_null(definer(operand(op, i))) && map_get(&late, definer(operand(op, i)).ptr);
    if (depends && !is_pure(op))
      return;
    if (depends) {
      map_set(&late, op.ptr, &late);
      PUSH(c->arena, ops, op);
    } else if (class_of(op) == CLASS_CONTROL) {
      return;
    }
  }
  FOR_EACH (op, ops)
    mlirOperationMoveBefore(op, terminator(block_of(mma)));
}

// If there is no second trip, its counter may wrap to below the end.
static void skip_first_trip(Cursor at, Op loop) {
  Value first = get_lower_bound(loop), second = create_binary(at, OP_ADDI, first, get_step(loop));
  Value has_second = create_is_below(at, loop, first, create_bound_short_of_end(at, loop, get_step(loop)));
  set_upper_bound(loop, create_select(at, has_second, get_upper_bound(loop), second));
  set_lower_bound(loop, second);
}

void issue_late(Compile *c, Op mma) {
  Rotation r = plan_rotation(c, mma);
  Op loop = r.loop;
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
  replace_uses(carried_argument(r.loop, r.accumulator), result_of(early));
  set_carried_next(r.loop, r.accumulator, carried_argument(r.loop, r.accumulator));
  for (size_t i = r.tail.count; i--;)
    mlirOperationDestroy(r.tail.at[i]);
  postpone_users(c, early);
}
