// A load that takes few registers is issued at the top of the trip before the one that needs it.
#include "Analysis/access.h"
#include "Analysis/origins.h"
#include "Analysis/pressure.h"
#include "Analysis/scratch.h"
#include "Transforms/Latency/latency.h"
#include "Transforms/Rings/slice.h"

int registers_loaded(Op load) {
  Layout layout;
  if (has_attr(load, MARK_UNPACKED) && get_layout(result_of(load), &layout))
    return layout_registers(&layout);
  return max_int(registers_of(result_of(load)), 1);
}

static bool runs_ahead_already(Op load) {
  return same_op(only_user(result_of(load)), terminator(block_of(load)));
}

// Work across threads would be done twice, once for the trip ahead.
static bool needs_combining(Compile *c, Op loop, Op load) {
  Slice slice = slice_for(c, loop, (OpList){&load, 1, 1});
  FOR_EACH_IN (op, c, loop)
    if ((kind_of(op) == OP_REDUCE || kind_of(op) == OP_SCAN) &&
        map_get(&slice.needed, ancestor_in(slice.body, op).ptr))
      return true;
  return false;
}

static bool can_run_ahead(Compile *c, Op loop, Op op) {
  if (kind_of(op) != OP_LOAD || is_volatile(op) || runs_ahead_already(op) || has_attr(op, MARK_WIDTH))
    return false;
  if (int_attr(op, MARK_NOT_COPIED, COPY_POSSIBLE) == COPY_TOO_NARROW && !has_attr(op, MARK_UNPACKED) &&
      layout_of(c, result_of(op)).reg.bits)
    return false;
  return !why_not_ahead(c, loop, op).cause && !needs_combining(c, loop, op);
}

OpList loads_that_can_run_ahead(Compile *c, Op loop) {
  enum { MOST_LOADS = 16 }; // More are enough to keep memory busy as they are.
  OpList all = ops_of_kind(c->arena, loop, OP_LOAD), able = {0}, last_links = {0};
  if (all.count > MOST_LOADS)
    return last_links;
  FOR_EACH (load, all)
    if (same_op(parent_of(load), loop) && can_run_ahead(c, loop, load))
      PUSH(c->arena, able, load);
  VEC(Slice) slices = {0};
  FOR_EACH (load, able)
    PUSH(c->arena, slices, slice_for(c, loop, (OpList){&load, 1, 1}));
  FOR_EACH (load, able) {
    int needing = 0; // Its own slice is one.
    FOR_EACH_AT (slice, slices)
      needing += map_get(&slice->needed, load.ptr) != NULL;
    if (needing == 1)
      PUSH(c->arena, last_links, load);
  }
  return last_links;
}

// Of a load that is too large, the loads that lead to its address will do instead.
static OpList choose_loads(Compile *c, Op loop, int room, bool indices_too) {
  OpList able = loads_that_can_run_ahead(c, loop), chosen = {0};
  ValueList of_chosen = {0}, of_refused = {0};
  FOR_EACH (load, able) {
    bool fits = registers_loaded(load) <= room && (indices_too || ty_is_float(ty_of(result_of(load))));
    if (fits) {
      room -= registers_loaded(load);
      PUSH(c->arena, chosen, load);
    }
    FOR_EACH_OPERAND (value, all_operands(load))
      PUSH(c->arena, *(fits ? &of_chosen : &of_refused), value);
  }
  if (!indices_too)
    return chosen;
  Map repeated = find_sources(c->arena, of_chosen), steering = find_sources(c->arena, of_refused);
  FOR_EACH_OP (op, body_of(loop)) {
    if (kind_of(op) != OP_LOAD || !map_get(&steering, result_of(op).ptr) ||
        map_get(&repeated, result_of(op).ptr) || registers_loaded(op) > room || !can_run_ahead(c, loop, op))
      continue;
    room -= registers_loaded(op);
    PUSH(c->arena, chosen, op);
  }
  return chosen;
}

// Loads that only steer copies follow those, and so arrive in the very registers that they have freed.
static Op place_to_issue(Compile *c, Op loop, OpList loads) {
  Op top = first_op(body_of(loop)), last_copy = {0};
  ValueList inputs = {0};
  FOR_EACH_OP (op, body_of(loop)) {
    if (kind_of(op) == OP_COMMIT_COPIES)
      last_copy = op;
    if (kind_of(op) == OP_COPY)
      PUSH(c->arena, inputs, get_ptr(op));
  }
  Map steering = find_sources(c->arena, inputs);
  FOR_EACH (load, loads)
    if (!map_get(&steering, result_of(load).ptr))
      return top;
  return is_null(last_copy) ? top : next_op(last_copy);
}

Op prefetch_small_loads(Compile *c, Op loop, int most_registers_held, bool indices_too) {
  OpList loads = choose_loads(c, loop, most_registers_held, indices_too);
  if (!loads.count)
    return loop;
  FOR_EACH (load, loads)
    if (!has_attr(load, MARK_TRIPS_AHEAD))
      mark_trips_ahead(c, (OpList){&load, 1, 1}, 1);
  return run_one_trip_ahead(c, loop, loads, place_to_issue(c, loop, loads));
}
