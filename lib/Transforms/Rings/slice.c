#include "Transforms/Rings/slice.h"

#include "Analysis/access.h"
#include "Analysis/dependence.h"
#include "Analysis/ranges.h"

//===--- Finding it ---===//

static void add_value(Slice *slice, Value value);

static void blame(Slice *slice, const char *what, Op op) {
  Arena *arena = slice->c->arena;
  if (!slice->obstacle.cause)
    slice->obstacle = (Reason){
        arena_format(arena, "its address or mask depends on %s at %s", what, line_text(arena, loc_of(op))),
        "compute them from the loop's counter and from plain loads"};
}

static bool can_be_repeated(Op op) {
  return is_pure(op) || kind_of(op) == OP_IF || (kind_of(op) == OP_LOAD && !is_volatile(op));
}

static void add_inputs(Slice *slice, Op op) {
  FOR_EACH_OPERAND (value, all_operands(op))
    add_value(slice, value);
  for (int region = 0; region < region_count(op); region++)
    FOR_EACH_OP (inner, region_of(op, region)) {
      bool is_passive = is_terminator(inner) ||
                        (can_be_repeated(inner) && !(accesses_memory(inner) && is_in_combiner(inner)));
      if (!is_passive && !has_attr(op, MARK_PROLOGUE))
        blame(slice, "control flow that has effects", op);
      add_inputs(slice, inner);
    }
}

static void add_value(Slice *slice, Value value) {
  if (!same_block(defining_block(value), slice->body))
    return;
  int carried = carried_index(slice->loop, value);
  if (carried >= 0 && !slice->carries[carried]) {
    slice->carries[carried] = true;
    add_value(slice, carried_next(slice->loop, carried));
  }
  Op op = definer(value);
  if (is_null(op))
    return;
  if (map_get(&slice->needed, op.ptr) == op.ptr)
    blame(slice, "what it loaded on an earlier trip,", op);
  if (map_get(&slice->needed, op.ptr))
    return;
  map_set(&slice->needed, op.ptr, slice);
  if (kind_of(op) == OP_ALLOC)
    return; // A prologue's ring, which is about to leave the loop.
  if (!can_be_repeated(op))
    blame(slice, "work of the same trip", op);
  add_inputs(slice, op);
}

Slice slice_for(Compile *c, Op loop, OpList producers) {
  Slice slice = {.c = c,
                 .loop = loop,
                 .body = body_of(loop),
                 .needed.arena = c->arena,
                 .own_carried = carried_count(loop)};
  slice.carries = NEW(c->arena, bool, slice.own_carried);
  FOR_EACH (producer, producers) {
    map_set(&slice.needed, producer.ptr, producer.ptr);
    if (!is_load_into_buffer(producer)) {
      add_inputs(&slice, producer);
      continue;
    }
    // Its view is made afresh for each slot.
    FOR_EACH_OPERAND (value, all_operands(producer))
      if (!is_in_memory(value))
        add_value(&slice, value);
  }
  return slice;
}

// Why the slice's loads cannot pass what earlier trips do. A release holds back only what comes before it.
static Reason why_not_earlier(const Slice *slice) {
  Compile *c = slice->c;
  VEC(Footprint) moved = {0}, writes = {0};
  // Addresses are those of this block's slice, and say nothing of the other blocks' stores.
  bool meets_other_blocks = false;
  FOR_EACH_IN (op, c, slice->loop) {
    meets_other_blocks |= kind_of(op) == OP_SYNC && has_attr(op, ATTR_CLUSTER) && has_attr(op, ATTR_ROLES);
    if (acquires(op))
      return why_not_passed(c->arena, op);
    if (writes_memory(op))
      PUSH(c->arena, writes, footprint_of(c, op));
  }
  if (!writes.count)
    return NO_REASON;
  FOR_EACH_IN (op, c, slice->loop)
    if (accesses_memory(op) && map_get(&slice->needed, ancestor_in(slice->body, op).ptr))
      PUSH(c->arena, moved, footprint_of(c, op));
  FOR_EACH_AT (load, moved)
    FOR_EACH_AT (write, writes)
      if (must_follow(c, write, load, slice->loop) || (meets_other_blocks && !take_promise(c, write, load)))
        return why_ordered(c->arena, write, load);
  return NO_REASON;
}

static Op release_in(Compile *c, Op op) {
  FOR_EACH_IN (inner, c, op)
    if (releases(inner))
      return inner;
  return releases(op) ? op : (Op){0};
}

// A ring is waited for by its first reader, which is too late for a release on the way there.
static Reason why_not_awaited_late(Compile *c, Op load) {
  Op reader = next_to_touch(next_op(load), buffer_filled_by(load));
  for (Op op = load; !same_op(op, reader); op = next_op(op)) {
    Op release = region_count(op) || releases(op) ? release_in(c, op) : (Op){0};
    if (!is_null(release))
      return why_not_passed(c->arena, release);
  }
  return NO_REASON;
}

Reason why_not_ahead(Compile *c, Op loop, Op producer) {
  Slice slice = slice_for(c, loop, (OpList){&producer, 1, 1});
  Reason obstacle = slice.obstacle.cause ? slice.obstacle : why_not_earlier(&slice);
  return obstacle.cause || !is_load_into_buffer(producer) ? obstacle : why_not_awaited_late(c, producer);
}

OpList hopeful_among(Compile *c, OpList producers) {
  OpList hopeful = {0};
  FOR_EACH (producer, producers)
    if (has_attr(producer, ATTR_HOPEFUL))
      PUSH(c->arena, hopeful, producer);
  return hopeful;
}

//===--- Running it ---===//

static Value only_if(Cursor at, Value enabled, Value mask, Value pointers) {
  if (is_tensor(pointers)) {
    Shape shape = shape_of(pointers);
    enabled = create_value(at, OP_MATERIALIZE, type_like(type_of(pointers), type_of(enabled)),
                           VALUES(create_splat(at, enabled, &shape)));
  }
  return create_both(at, mask, enabled);
}

// Masks off the loads of `op` unless `enabled`.
static void guard(Compile *c, Op op, Value enabled) {
  Cursor at = before(c, op);
  switch (kind_of(op)) {
  case OP_TMA_LOAD: set_enabled(op, create_both(at, get_enabled(op), enabled)); break;
  case OP_LOAD:
  case OP_COPY: set_mask(op, only_if(at, enabled, get_mask(op), get_ptr(op))); break;
  case OP_FOR:
  case OP_IF:
    for (int region = 0; region < region_count(op); region++)
      FOR_EACH_OP (inner, region_of(op, region))
        guard(c, inner, enabled);
    break;
  default: break;
  }
}

SliceState start_slice(Slice *slice, int distance) {
  Op loop = slice->loop;
  Cursor at = before(slice->c, loop);
  slice->distance = distance;
  slice->last_start = create_bound_short_of_end(at, loop, get_step(loop));
  SliceState state = {.counter = get_lower_bound(loop), .exists = create_runs(at, loop)};
  for (int i = 0; i < slice->own_carried; i++)
    if (slice->carries[i])
      PUSH(slice->c->arena, state.carried, carried_first(loop, i));
  return state;
}

// Whether the trip at the state's counter exists, which may be the slice's distance past the end. The state's
// own answer is always right; the others cost less.
static Value create_trip_exists(Cursor at, const Slice *slice, const SliceState *state) {
  Op loop = slice->loop;
  Value counter = state->counter, upper = get_upper_bound(loop), step = get_step(loop);
  Ranges ranges = {.known.arena = at.c->arena};
  if (int_attr(loop, MARK_SPARE_TRIPS, 0) >= slice->distance)
    return create_is_below(at, loop, counter, upper);
  // Before the loop, it is not yet known that the end lies above the start.
  if (!same_block(at.block, slice->body))
    return state->exists;
  if (has_room_above(&ranges, loop, slice->distance))
    return create_compare(at, CMP_ULT, counter, upper);
  int64_t size, largest = INT64_MAX >> (64 - ty_bits(ty_of(step)));
  bool steps_fit =
      slice->distance == 1 || (constant_bits(step, &size) && size > 0 && size <= largest / slice->distance);
  if (!steps_fit)
    return state->exists;
  Value bound = create_bound_short_of_end(at, loop, create_with(at, OP_MULI, step, slice->distance));
  return create_is_below(at, loop, counter_of(loop), bound);
}

static void clone_slice(Cursor at, const Slice *slice, Value enabled, Value slot, Map *mapping) {
  OpList ops = {0}; // A snapshot, since the clones may go into the body.
  FOR_EACH_OP (op, slice->body)
    if (map_get(&slice->needed, op.ptr))
      PUSH(at.c->arena, ops, op);
  bool has_copies = false;
  FOR_EACH (op, ops) {
    if (is_load_into_buffer(op)) {
      set_slot(clone_op(at, definer(get_view(op)), mapping), slot);
      has_copies |= kind_of(op) == OP_COPY && width_of(op) != WIDTH_IF_NARROW;
    }
    Op clone = clone_op(at, op, mapping);
    remove_attr(clone, MARK_PREFETCH);
    remove_attr(clone, MARK_PROLOGUE);
    guard(at.c, clone, enabled);
  }
  if (has_copies)
    create_effect(at, OP_COMMIT_COPIES, 0, NULL);
}

Map issue_slice(Cursor at, const Slice *slice, SliceState *state, Value slot) {
  Op loop = slice->loop;
  Map mapping = {.arena = at.c->arena};
  map_value(&mapping, counter_of(loop), state->counter);
  for (int i = 0, used = 0; i < slice->own_carried; i++)
    if (slice->carries[i])
      map_value(&mapping, carried_argument(loop, i), state->carried.at[used++]);
  Value enabled = create_trip_exists(at, slice, state);
  clone_slice(at, slice, enabled, slot, &mapping);

  state->exists = create_both(at, enabled, create_is_below(at, loop, state->counter, slice->last_start));
  state->counter = create_binary(at, OP_ADDI, state->counter, get_step(loop));
  for (int i = 0, used = 0; i < slice->own_carried; i++)
    if (slice->carries[i])
      state->carried.at[used++] = mapped(&mapping, carried_next(loop, i));
  return mapping;
}

//===--- Carrying its state ---===//

enum { STATE_COUNTER, STATE_EXISTS, STATE_CARRIED }; // Its order among a loop's carried values.

Op carry_state(Compile *c, Op loop, SliceState *state) {
  int first = carried_count(loop);
  loop = add_carried(c, loop, VALUES(state->counter, state->exists));
  loop = add_carried(c, loop, (int)state->carried.count, state->carried.at);
  state->counter = carried_argument(loop, first + STATE_COUNTER);
  state->exists = carried_argument(loop, first + STATE_EXISTS);
  for (size_t i = 0; i < state->carried.count; i++)
    state->carried.at[i] = carried_argument(loop, first + STATE_CARRIED + (int)i);
  return loop;
}

void yield_state(Op loop, int first, const SliceState *state) {
  set_carried_next(loop, first + STATE_COUNTER, state->counter);
  set_carried_next(loop, first + STATE_EXISTS, state->exists);
  for (size_t i = 0; i < state->carried.count; i++)
    set_carried_next(loop, first + STATE_CARRIED + (int)i, state->carried.at[i]);
}

SliceState state_after(Compile *c, Op loop) {
  SliceState state = {.counter = result(loop, STATE_COUNTER), .exists = result(loop, STATE_EXISTS)};
  for (int i = STATE_CARRIED; i < carried_count(loop); i++)
    PUSH(c->arena, state.carried, result(loop, i));
  return state;
}
