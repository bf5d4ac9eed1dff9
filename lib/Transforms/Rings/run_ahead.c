// Issues a loop's loads on earlier trips. With a distance of 2 and a ring of 3 slots,
//
//     for k: copy(k); use(k)
//
// becomes
//
//     for k in 0, 1: copy(k) to slot k                    the prologue
//     for k: wait; use(slot k % 3); copy(k + 2) to slot (k + 2) % 3
//     wait                                                the drain
//
// slice.h computes the addresses for the trips ahead. A load into registers has no ring, and so runs only one
// trip ahead: the loop carries its result.
#include "Analysis/access.h"
#include "Analysis/ranges.h"
#include "Transforms/Rings/slice.h"

Op run_one_trip_ahead(Compile *c, Op loop, OpList ops, Op anchor) {
  Slice slice = slice_for(c, loop, ops);
  SliceState state = start_slice(&slice, 1);
  size_t first_result = state.carried.count;
  ValueList results = {0};
  FOR_EACH (op, ops)
    for (int i = 0; i < result_count(op); i++)
      PUSH(c->arena, results, result(op, i));
  Map mapping = issue_slice(before(c, loop), &slice, &state, (Value){0});
  FOR_EACH (value, results)
    PUSH(c->arena, state.carried, mapped(&mapping, value));
  slice.loop = carry_state(c, loop, &state);

  mapping = issue_slice(before(c, anchor), &slice, &state, (Value){0});
  for (size_t i = 0; i < results.count; i++) {
    replace_uses(results.at[i], state.carried.at[first_result + i]);
    state.carried.at[first_result + i] = mapped(&mapping, results.at[i]);
  }
  FOR_EACH (op, ops)
    mlirOperationDestroy(op);
  yield_state(slice.loop, slice.own_carried, &state);
  return slice.loop;
}

typedef struct {
  int distance; // In trips.
  int slots;    // As many, or one to spare.
  int unit;     // What the counter of slots adds for each.
} Ring;

bool touches_any(Op op, OpList producers) {
  FOR_EACH (producer, producers)
    if (!same_op(op, producer) && touches(op, buffer_filled_by(producer)))
      return true;
  return false;
}

static bool is_read_asynchronously(Compile *c, Op loop, OpList producers) {
  FOR_EACH_IN (op, c, loop)
    if (completion_of(op) != DONE_AT_ISSUE && touches_any(op, producers))
      return true;
  return false;
}

int spared_slots(Compile *c, Op loop, OpList producers) {
  return is_read_asynchronously(c, loop, producers) ? 0 : 1;
}

// Where threads read a ring, slots are counted in bytes, which ptxas adds to their addresses for nothing.
static int slot_unit(OpList producers) {
  int unit = INT32_MAX;
  FOR_EACH (producer, producers)
    unit = min_int(unit, slot_size_of(buffer_filled_by(producer)));
  return unit;
}

static void make_ring(Value buffer, Op loop, Ring ring) {
  hoist_buffer(buffer, loop);
  if (ring.unit > 1)
    set_int(definer(buffer), ATTR_SLOT_UNIT, ring.unit);
  set_int(definer(buffer), ATTR_SLOTS, ring.slots);
}

// The prologue is a rolled loop, so that depth costs no compile time. Returns the state after it.
static SliceState fill_ring(const Slice *slice, SliceState state, Ring ring) {
  Compile *c = slice->c;
  Cursor at = before(c, slice->loop);
  Value first = create_i32(at, 0);
  Value end = create_i32(at, (int64_t)ring.distance * ring.unit);
  Op prologue = carry_state(c, create_for(at, first, end, create_i32(at, ring.unit)), &state);
  set_flag(prologue, MARK_PROLOGUE);
  Value slot = ring.slots > 1 ? counter_of(prologue) : (Value){0};
  issue_slice(before(c, terminator(body_of(prologue))), slice, &state, slot);
  yield_state(prologue, 0, &state);
  return state_after(c, prologue);
}

static Value create_next_slot(Cursor at, Value slot, Ring ring) {
  if (ring.slots == 2)
    return create_with(at, OP_XORI, slot, ring.unit);
  Value next = create_with(at, OP_ADDI, slot, ring.unit);
  if (ring.slots == power_at_least(ring.slots))
    return create_with(at, OP_ANDI, next, (int64_t)(ring.slots - 1) * ring.unit);
  Value is_past_the_end = create_compare(at, CMP_EQ, next, create_i32(at, (int64_t)ring.slots * ring.unit));
  return create_select(at, is_past_the_end, create_i32(at, 0), next);
}

typedef struct {
  Value to_read, to_fill; // Null if there is only one.
} Slots;

// A trip refills the slot that it has just read, or with one to spare, the slot that the trip before it read.
static Slots count_slots(Slice *slice, Ring ring) {
  if (ring.slots == 1)
    return (Slots){0};
  Compile *c = slice->c;
  int reading = carried_count(slice->loop), filling = reading + 1;
  slice->loop = add_carried(c, slice->loop, VALUES(create_i32(before(c, slice->loop), 0)));
  Value to_read = carried_argument(slice->loop, reading);
  set_carried_next(slice->loop, reading, create_next_slot(before(c, first_op(slice->body)), to_read, ring));
  if (ring.slots == ring.distance)
    return (Slots){to_read, to_read};
  slice->loop = add_carried(c, slice->loop,
                            VALUES(create_i32(before(c, slice->loop), (int64_t)ring.distance * ring.unit)));
  set_carried_next(slice->loop, filling, to_read);
  return (Slots){to_read, carried_argument(slice->loop, filling)};
}

static bool reads_ring(Op op, Value buffer) { return touches(op, buffer) && !overwrites(op, buffer); }

// Before the ring's first reader, and before the other reads for the same MMA, which a wait would hold in
// registers.
static Op place_to_wait(Op loop, Value buffer, Op anchor) {
  Op op = first_op(body_of(loop)), first_read = {0};
  for (; !same_op(op, anchor) && !reads_ring(op, buffer); op = next_op(op)) {
    if (kind_of(op) == OP_MMA)
      first_read = (Op){0};
    else if (is_null(first_read) && is_read_from(op, SPACE_SHARED))
      first_read = op;
  }
  return is_null(first_read) ? op : first_read;
}

// The waits of one loop's rings, as far as they have been made.
typedef struct {
  Compile *c;
  Op loop;
  int distance;
  Op for_copies, drain;
  Op for_tma, last_tma_load, last_tma_reader;
} RingWaits;

static void serve(Op wait, Op load) {
  set_token(load, operand_at(get_tokens(wait), 0));
  add_to_buffers(wait, buffer_filled_by(load));
}

// Loads that follow one another and are needed at the same place share one signal.
static void await_tma(RingWaits *waits, Op load, Op reader) {
  Op own_signals = definer(get_signals(load));
  if (same_op(reader, waits->last_tma_reader)) {
    Value signals = get_signals(waits->for_tma);
    set_signals(load, signals);
    mlirOperationDestroy(own_signals);
    set_int(definer(signals), ATTR_ARRIVALS, int_attr(definer(signals), ATTR_ARRIVALS, 1) + 1);
    set_flag(waits->last_tma_load, ATTR_MORE);
  } else {
    set_int(own_signals, ATTR_COUNT, power_at_least(waits->distance));
    waits->for_tma = create_effect(before(waits->c, reader), OP_WAIT_SIGNAL, VALUES(get_signals(load)));
    add_to_tokens(waits->for_tma, create_ring_token(waits->c, load));
  }
  serve(waits->for_tma, load);
  waits->last_tma_load = load;
  waits->last_tma_reader = reader;
}

// A trip's copies are one group, so one wait serves them all.
static void await_copy(RingWaits *waits, Op copy, Op reader) {
  Compile *c = waits->c;
  if (is_null(waits->for_copies)) {
    Value token = create_ring_token(c, copy);
    waits->for_copies = wait_for_copies(before(c, reader), waits->distance - 1);
    waits->drain = wait_for_copies(after(c, waits->loop), 0);
    set_flag(waits->drain, ATTR_DRAIN);
    add_to_tokens(waits->for_copies, token);
    add_to_tokens(waits->drain, token);
  } else if (comes_before(reader, waits->for_copies)) {
    mlirOperationMoveBefore(waits->for_copies, reader);
  }
  serve(waits->for_copies, copy);
  serve(waits->drain, copy);
}

static void await_ring(Compile *c, Op loop, OpList producers, int distance, Op anchor) {
  RingWaits waits = {.c = c, .loop = loop, .distance = distance};
  FOR_EACH (producer, producers) {
    Op reader = place_to_wait(loop, buffer_filled_by(producer), anchor);
    if (kind_of(producer) == OP_TMA_LOAD)
      await_tma(&waits, producer, reader);
    else
      await_copy(&waits, producer, reader);
  }
}

// A loop that always runs takes over the counter of the trip ahead. Its own, which is seldom needed, is that
// less a constant.
static void count_trips_ahead(Compile *c, Op loop, Value ahead, int distance) {
  Ranges ranges = {.known.arena = c->arena};
  int64_t step;
  if (!constant_bits(get_step(loop), &step) || !has_room_above(&ranges, loop, distance + 1))
    return;
  Value counter = counter_of(loop), lower = get_lower_bound(loop);
  Value own = create_with(after_value(c, counter), OP_SUBI, ahead, distance * step);
  replace_uses(counter, own);
  replace_uses(ahead, counter);
  Cursor at = before(c, loop);
  Value upper = get_upper_bound(loop);
  set_lower_bound(loop, create_with(at, OP_ADDI, lower, distance * step));
  set_upper_bound(loop, create_with(at, OP_ADDI, upper, distance * step));
  set_flag(loop, ATTR_UNSIGNED_CMP);
  remove_attr(loop, MARK_SPARE_TRIPS);
}

static void set_width(OpList copies, Width width) {
  FOR_EACH (copy, copies)
    set_int(copy, MARK_WIDTH, width);
}

// For a loop that has just one trip unless its hopeful copies are wide: see narrow_copies.c.
static void fill_first_slot_narrowly(Compile *c, Op loop, OpList copies) {
  Slice slice = slice_for(c, loop, copies);
  SliceState state = start_slice(&slice, 1);
  set_width(copies, WIDTH_IF_NARROW);
  issue_slice(before(c, loop), &slice, &state, (Value){0});
}

static void read_from_slot(Compile *c, Op loop, Value buffer, Value slot) {
  FOR_EACH_OF_KIND (view, c, loop, OP_VIEW)
    if (same_value(get_buffer(view), buffer))
      set_slot(view, slot);
}

Op copy_ahead(Compile *c, Op loop, OpList producers, int distance, int slots, Op anchor) {
  Slice slice = slice_for(c, loop, producers);
  Ring ring = {distance, slots, .unit = spared_slots(c, loop, producers) ? slot_unit(producers) : 1};
  FOR_EACH (producer, producers)
    make_ring(buffer_filled_by(producer), loop, ring);
  await_ring(c, loop, producers, distance, anchor);

  OpList hopeful = has_attr(loop, MARK_ONE_TRIP_UNLESS_WIDE) ? hopeful_among(c, producers) : (OpList){0};
  if (hopeful.count)
    fill_first_slot_narrowly(c, loop, hopeful);
  set_width(hopeful, WIDTH_IF_WIDE);
  SliceState state = fill_ring(&slice, start_slice(&slice, distance), ring);

  slice.loop = carry_state(c, loop, &state);
  Value counter_ahead = state.counter;
  Slots turn = count_slots(&slice, ring);
  FOR_EACH (producer, producers)
    read_from_slot(c, slice.loop, buffer_filled_by(producer), turn.to_read);
  set_width(hopeful, WIDTH_WIDE);
  issue_slice(before(c, anchor), &slice, &state, turn.to_fill);
  yield_state(slice.loop, slice.own_carried, &state);
  FOR_EACH (producer, producers)
    mlirOperationDestroy(producer);
  if (hopeful.count)
    count_trips_ahead(c, slice.loop, counter_ahead, distance);
  return slice.loop;
}
