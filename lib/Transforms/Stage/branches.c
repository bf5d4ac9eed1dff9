// Only a load that is directly in a loop's body can run ahead. So one that feeds a dot leaves the branches
// around it, with all that computes its address, and takes their conditions into its mask:
//
//     if c: use(load(p, m))                      x = load(p, m & c); if c: use(x)
//
// Where a branch only chooses between two loads, or between a load and zeros, they become one:
//
//     x = load(p, m) if c else load(q)           x = load(c ? p : q, c ? m : true)
//
// Either way it reads the same bytes as before.
#include "Analysis/access.h"
#include "Analysis/dependence.h"
#include "Analysis/divergence.h"
#include "Analysis/origins.h"
#include "IR/rewrite.h"
#include "IR/switches.h"
#include "Transforms/Stage/stage.h"

//===--- Whether a load can leave ---===//

typedef struct {
  Compile *c;
  Op branch;
  Map seen;
  OpList ops; // Those of the branch that must leave, each after the ones that it needs.
  Reason obstacle;
} Exit;

static bool is_plain_load(Op op) { return kind_of(op) == OP_LOAD && !is_volatile(op); }

// An op that is or lies in `op`, and that `load` may not pass; or null.
static Op find_hindrance(Compile *c, Op op, const Footprint *load) {
  if (writes_memory(op) || acquires(op)) {
    Footprint earlier = footprint_of(c, op);
    return must_follow(c, &earlier, load, (Op){0}) ? op : (Op){0};
  }
  for (int region = 0; region < region_count(op); region++)
    FOR_EACH_OP (inner, region_of(op, region)) {
      Op found = find_hindrance(c, inner, load);
      if (!is_null(found))
        return found;
    }
  return kind_of(op) == OP_WHILE || kind_of(op) == OP_ASSERT ? op : (Op){0};
}

static Reason why_not_first(Compile *c, Op load) {
  Footprint footprint = footprint_of(c, load);
  for (Op op = first_op(block_of(load)); !same_op(op, load); op = next_op(op)) {
    Op hindrance = find_hindrance(c, op, &footprint);
    if (!is_null(hindrance))
      return (Reason){arena_format(c->arena, "it is in a branch, behind what it must follow at %s",
                                   line_text(c->arena, loc_of(hindrance))),
                      "load before the branch, under a mask"};
  }
  return NO_REASON;
}

static void add_leaving(Exit *exit, Op op) {
  if (is_null(op) || !same_op(parent_of(op), exit->branch) || map_get(&exit->seen, op.ptr) ||
      exit->obstacle.cause)
    return;
  map_set(&exit->seen, op.ptr, exit);
  if (is_plain_load(op))
    exit->obstacle = why_not_first(exit->c, op);
  else if (!is_pure(op) || is_dot(op) || region_count(op))
    exit->obstacle = (Reason){"it is in a branch, which does more than arithmetic to find its address",
                              "load before the branch, under a mask"};
  FOR_EACH_OPERAND (value, all_operands(op))
    add_leaving(exit, definer(value));
  PUSH(exit->c->arena, exit->ops, op);
}

static Exit plan_exit(Compile *c, Op load) {
  Exit exit = {.c = c, .branch = parent_of(load), .seen.arena = c->arena};
  if (may_diverge(c->arena, exit.branch))
    exit.obstacle = (Reason){"it is in a branch that threads may take differently", NULL};
  add_leaving(&exit, load);
  return exit;
}

static Op loop_around_branches(Op op) {
  while (kind_of(parent_of(op)) == OP_IF)
    op = parent_of(op);
  return kind_of(parent_of(op)) == OP_FOR ? parent_of(op) : (Op){0};
}

// Whether the branches around the load cannot be decided trips ahead.
static bool depends_on_a_dot(Compile *c, Op load, Op loop) {
  ValueList inputs = list_operands(c, all_operands(load));
  for (Op branch = parent_of(load); !same_op(branch, loop); branch = parent_of(branch))
    PUSH(c->arena, inputs, get_condition(branch));
  Map sources = find_sources(c->arena, inputs);
  FOR_EACH_IN (op, c, loop)
    if (is_dot(op) && map_get(&sources, result_of(op).ptr))
      return true;
  return false;
}

Reason why_in_branch(Compile *c, Op load) {
  static const Reason plainly = {"it is in a branch", "load before the branch, under a mask"};
  Op loop = loop_around_branches(load);
  if (reads_descriptor(load))
    return (Reason){"it is in a branch, and a descriptor's load has no mask", "load before the branch"};
  if (is_null(loop) || !is_plain_load(load))
    return plainly;
  if (depends_on_a_dot(c, load, loop))
    return (Reason){"it is in a branch that a dot's result decides", "load before the branch"};
  Reason obstacle = plan_exit(c, load).obstacle;
  return obstacle.cause ? obstacle : plainly;
}

//===--- Leaving ---===//

static Value spread_over(Cursor at, Value truth, Op load) {
  if (!is_tensor(result_of(load)))
    return truth;
  Shape shape = shape_of(result_of(load));
  return create_splat(at, truth, &shape);
}

static void leave(const Exit *exit, Op but_for) {
  FOR_EACH (op, exit->ops) {
    if (same_op(op, but_for))
      continue;
    bool if_true = same_block(block_of(op), branch_for(exit->branch, true));
    mlirOperationMoveBefore(op, exit->branch);
    if (kind_of(op) != OP_LOAD)
      continue;
    Cursor at = before(exit->c, op);
    Value taken = if_true ? get_condition(exit->branch) : create_not(at, get_condition(exit->branch));
    set_mask(op, create_both(at, get_mask(op), spread_over(at, taken, op)));
  }
}

static int widest_bytes(const Compile *c, const AxisTable *axes, Op load) {
  Access access = describe_access(c, axes, load);
  return access_widest_bytes(&access);
}

// Narrow loads are better left to the trips that need them.
static bool would_run_ahead(Compile *c, const AxisTable *axes, Op load) {
  Op loop = loop_around_branches(load);
  return !is_null(loop) && int_attr(loop, HINT_NUM_STAGES, c->options.num_stages) > 1 &&
         widest_bytes(c, axes, load) >= LEAST_COPY_BYTES && !depends_on_a_dot(c, load, loop);
}

// The branch no longer passes on that result, so that nothing is read for it.
static void bypass(Compile *c, Op branch, int index, Value value) {
  replace_uses(result(branch, index), value);
  Value zeros = create_constant(before(c, branch), type_of(value), 0);
  set_yielded(branch_for(branch, true), index, zeros);
  set_yielded(branch_for(branch, false), index, zeros);
}

// For a load that has just left `branch`. If the other side gives zeros instead, its mask now does that.
static void drop_choice_of_zeros(Compile *c, Op load, Op branch) {
  Value value = result_of(load), other = get_other(load);
  if (other.ptr && !is_zero(other))
    return;
  for (int i = 0; i < result_count(branch); i++) {
    Value if_true = yielded(branch_for(branch, true), i), if_false = yielded(branch_for(branch, false), i);
    if ((same_value(if_true, value) && is_zero(if_false)) ||
        (same_value(if_false, value) && is_zero(if_true))) {
      set_other(load, create_constant(before(c, load), type_of(value), 0));
      bypass(c, branch, i, value);
    }
  }
}

static bool leave_branches(Compile *c, Op load) {
  bool moved = false;
  while (kind_of(parent_of(load)) == OP_IF) {
    Exit exit = plan_exit(c, load);
    if (exit.obstacle.cause)
      break;
    leave(&exit, (Op){0});
    drop_choice_of_zeros(c, load, exit.branch);
    moved = true;
  }
  return moved;
}

static bool is_factor_in_branch(Op load, const Map *factor_sources) {
  Value value = result_of(load);
  return is_plain_load(load) && kind_of(parent_of(load)) == OP_IF && is_tensor(value) &&
         is_plain_data(value) && map_get(factor_sources, value.ptr);
}

// The branch would pass on every fragment at once, in registers.
static bool is_chosen_against_zeros(Op load) {
  Value value = result_of(load);
  Op branch = parent_of(load);
  if (loop_depth(load) || !same_op(only_user(value), terminator(block_of(load))))
    return false;
  bool other_side = !same_block(block_of(load), branch_for(branch, true));
  return is_zero(yielded(branch_for(branch, other_side), use_index(mlirValueGetFirstUse(value))));
}

// In a loop that has nothing else to wait for, a small load is worth running ahead whatever it feeds.
static bool is_small_in_plain_loop(Compile *c, Op load) {
  enum { MOST_BYTES_A_THREAD = 16 };
  Op loop = loop_around_branches(load);
  Value value = result_of(load);
  if (!is_plain_load(load) || kind_of(parent_of(load)) != OP_IF || is_null(loop) ||
      !is_on(c, SWITCH_HIDE_LATENCY) ||
      ty_bytes(ty_of(value)) << index_bits_of(value) > MOST_BYTES_A_THREAD << thread_bits(c))
    return false;
  FOR_EACH_IN (op, c, loop)
    if (is_dot(op) || is_loop(op) || writes_memory(op) || synchronises(op))
      return false;
  return true;
}

bool take_loads_out_of_branches(Compile *c, const AxisTable *axes, Op func, const Map *factor_sources) {
  OpList loads = {0};
  FOR_EACH_OF_KIND (load, c, func, OP_LOAD)
    if ((is_factor_in_branch(load, factor_sources) &&
         (would_run_ahead(c, axes, load) || is_chosen_against_zeros(load))) ||
        is_small_in_plain_loop(c, load))
      PUSH(c->arena, loads, load);
  bool moved = false;
  FOR_EACH (load, loads)
    moved |= leave_branches(c, load);
  return moved;
}

//===--- Merging ---===//

// The load that one side of a branch does only to yield it; or null.
static Op yielded_load(Op branch, bool truth, int index) {
  Value value = yielded(branch_for(branch, truth), index);
  Op load = definer(value);
  bool is_own = is_plain_load(load) && same_op(parent_of(load), branch) && !is_null(only_user(value));
  return is_own ? load : (Op){0};
}

// Whether one load in place of both is as wide as each, and is cached as they were.
static bool are_alike(const Compile *c, const AxisTable *axes, Op a, Op b) {
  if (int_attr(a, ATTR_CACHE, 0) != int_attr(b, ATTR_CACHE, 0) ||
      int_attr(a, ATTR_EVICT, 0) != int_attr(b, ATTR_EVICT, 0) ||
      widest_bytes(c, axes, a) != widest_bytes(c, axes, b))
    return false;
  const Axis *of_a = axis_of(axes, get_ptr(a)), *of_b = axis_of(axes, get_ptr(b));
  for (int bit = 0; bit < of_a->bits; bit++)
    if (of_a->step[bit].exact != of_b->step[bit].exact ||
        (of_a->step[bit].exact && of_a->step[bit].size != of_b->step[bit].size))
      return false;
  return true;
}

static Value either(Cursor at, Op branch, Value if_true, Value if_false) {
  return same_value(if_true, if_false) ? if_true
                                       : create_select(at, get_condition(branch), if_true, if_false);
}

static Value mask_of(Cursor at, Op load) {
  return get_mask(load).ptr ? get_mask(load) : spread_over(at, create_bool(at, true), load);
}

// A side without a mask takes whatever the other fills with.
static Value merged_other(Cursor at, Op branch, Op a, Op b) {
  if (!get_mask(a).ptr || !get_mask(b).ptr)
    return get_other(get_mask(a).ptr ? a : b);
  Value of_a = get_other(a), of_b = get_other(b);
  if (!of_a.ptr || !of_b.ptr)
    return of_a.ptr ? of_a : of_b;
  return is_zero(of_a) && is_zero(of_b) ? of_a : either(at, branch, of_a, of_b);
}

static bool merge_loads(Compile *c, Op branch, int index) {
  Op a = yielded_load(branch, true, index), b = yielded_load(branch, false, index);
  Exit exit_a = plan_exit(c, a), exit_b = plan_exit(c, b);
  if (exit_a.obstacle.cause || exit_b.obstacle.cause)
    return false;
  leave(&exit_a, a);
  leave(&exit_b, b);
  Cursor at = before(c, branch);
  at.loc = loc_of(a);
  Value pointer = either(at, branch, get_ptr(a), get_ptr(b)), other = merged_other(at, branch, a, b);
  Value mask_b = mask_of(at, b), mask = either(at, branch, mask_of(at, a), mask_b);
  Op merged = copy_op(at, a);
  set_ptr(merged, pointer);
  set_mask(merged, mask);
  set_other(merged, other);
  // What is promised of one side's values need not hold for the other's.
  remove_attr(merged, HINT_CONTIGUITY);
  remove_attr(merged, HINT_CONSTANCY);
  remove_attr(merged, HINT_DIVISIBILITY);
  bypass(c, branch, index, result_of(merged));
  return true;
}

bool merge_alternative_loads(Compile *c, const AxisTable *axes, Op func, const Map *factor_sources) {
  ValueList choices = {0};
  FOR_EACH_OF_KIND (branch, c, func, OP_IF)
    for (int i = 0; i < result_count(branch); i++) {
      Op a = yielded_load(branch, true, i), b = yielded_load(branch, false, i);
      if (!is_null(a) && !is_null(b) && is_factor_in_branch(a, factor_sources) && are_alike(c, axes, a, b))
        PUSH(c->arena, choices, result(branch, i));
    }
  bool merged = false;
  FOR_EACH (choice, choices)
    merged |= merge_loads(c, definer(choice), number_of(choice));
  return merged;
}
