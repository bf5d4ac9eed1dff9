#include "Analysis/divergence.h"

#include "Analysis/effects.h"
#include "Support/map.h"

#include <string.h>

static bool asks_which_thread(Arena *arena, Op op) {
  static const char *const registers[] = {"%tid", "%laneid", "%lanemask", "%warpid"};
  if (kind_of(op) != OP_ELEMENTWISE_INLINE_ASM)
    return false;
  const char *text = string_attr(arena, op, ATTR_ASM_STRING);
  for (size_t i = 0; i < COUNT_OF(registers); i++)
    if (strstr(text, registers[i]))
      return true;
  return false;
}

static void add_scalar_operands(Arena *arena, Op op, ValueList *values) {
  FOR_EACH_OPERAND (value, all_operands(op))
    if (!is_tensor(value))
      PUSH(arena, *values, value);
}

static ValueList what_steers(Arena *arena, Op control) {
  ValueList values = {0};
  if (kind_of(control) == OP_FOR) {
    PUSH(arena, values, get_lower_bound(control));
    PUSH(arena, values, get_upper_bound(control));
    PUSH(arena, values, get_step(control));
    return values;
  }
  if (kind_of(control) == OP_WHILE)
    PUSH(arena, values, get_condition(terminator(region_of(control, REGION_TEST))));
  FOR_EACH_OPERAND (value, all_operands(control))
    PUSH(arena, values, value);
  return values;
}

static bool is_steered_by_thread(Arena *arena, Op control) {
  Map seen = {.arena = arena};
  ValueList work = what_steers(arena, control);
  while (work.count) {
    Op op = definer(work.at[--work.count]);
    if (is_null(op) || map_get(&seen, op.ptr))
      continue;
    map_set(&seen, op.ptr, &seen);
    if (asks_which_thread(arena, op))
      return true;
    add_scalar_operands(arena, op, &work);
  }
  return false;
}

static bool has_used_result(Op op) {
  for (int i = 0; i < result_count(op); i++)
    if (is_used(result(op, i)))
      return true;
  return false;
}

// A loop that only looks at scalars, which each thread may leave when it has seen enough. If what a volatile
// load saw is used afterwards, they must all see the same.
static bool is_spin(Arena *arena, Op control) {
  if (kind_of(control) != OP_WHILE)
    return false;
  bool polls = false;
  OpList ops = ops_in(arena, control);
  FOR_EACH (op, ops) {
    if (writes_memory(op) || is_atomic(op) || (result_count(op) && is_tensor(result_of(op))))
      return false;
    polls |= is_foreign(op) || (is_volatile(op) && !has_used_result(control));
  }
  return polls;
}

bool may_diverge(Arena *arena, Op control) {
  return is_spin(arena, control) || is_steered_by_thread(arena, control);
}

bool is_polled_for_all(Arena *arena, Op load) {
  if (!is_volatile(load) || is_tensor(result_of(load)))
    return false;
  for (Op outer = parent_of(load); kind_of(outer) != OP_FUNC; outer = parent_of(outer))
    if (class_of(outer) != CLASS_CONTROL || may_diverge(arena, outer))
      return false;
  return true;
}
