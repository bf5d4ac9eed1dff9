// Tiles that are not aligned are no rarity, so they must not go element by element. Where alignment is not
// known, the loop keeps a second version with its loads as they were, and the first trip's tiles choose.
#include "Transforms/Promote/promote.h"

#include "Analysis/effects.h"

// What a value of the loop is on its first trip; or null if that takes more than arithmetic.
static Value on_first_trip(Cursor at, Op loop, Value value, Map *mapping) {
  if (!is_defined_in(loop, value) || map_get(mapping, value.ptr))
    return mapped(mapping, value);
  Op op = definer(value);
  if (is_null(op))
    return same_value(value, counter_of(loop)) ? get_lower_bound(loop)
                                               : carried_first(loop, carried_number(value));
  if (!is_pure(op) || region_count(op) || is_tensor(value) || may_divide_by_zero(op))
    return (Value){0};
  FOR_EACH_OPERAND (source, all_operands(op)) {
    Value first = on_first_trip(at, loop, source, mapping);
    if (!first.ptr)
      return first;
    map_value(mapping, source, first);
  }
  return result_of(clone_op(at, op, mapping));
}

// A row's bound must be aligned too, however many trips away it is.
Value create_starts_aligned(Compile *c, const Candidate *it) {
  Op loop = parent_of(it->access);
  if (kind_of(loop) != OP_FOR || cluster_size(c) > 1) // The blocks of a cluster might choose differently.
    return (Value){0};
  Cursor at = before(c, it->access);
  Value aligned = it->fits;
  FOR_EACH (distance, it->box.distances[it->columns])
    aligned = create_both(at, aligned,
                          create_is_multiple(at, distance, VECTOR_BYTES / pointee_bytes(it->box.corner)));
  return on_first_trip(before(c, loop), loop, aligned, &(Map){.arena = c->arena});
}

static void yield_results(Cursor at, Op loop) {
  Op yield = create_effect(at, OP_YIELD, 0, NULL);
  for (int i = 0; i < result_count(loop); i++)
    add_to_values(yield, result(loop, i));
}

void keep_unpromoted_version(Compile *c, Op loop, Value is_aligned) {
  ValueList inits = list_operands(c, get_inits(loop));
  Op branch = create_if(before(c, loop), is_aligned, (int)inits.count, inits.at);
  for (int i = 0; i < result_count(loop); i++)
    replace_uses(result(loop, i), result(branch, i));
  Cursor otherwise = start_region(c, branch, REGION_ELSE), then = start_region(c, branch, REGION_THEN);
  yield_results(otherwise, copy_op(otherwise, loop));
  yield_results(then, loop);
  mlirOperationMoveBefore(loop, terminator(then.block));
}
