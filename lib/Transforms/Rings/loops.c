// Overlaps one loop's loads and MMAs with its other trips, as far as the workers do them.
//
// As in Triton, n stages put n - 1 trips' loads in flight: in n - 1 slots if threads read them, and in n if
// an asynchronous MMA does, since that is still reading one.
#include "Analysis/access.h"
#include "Layout/shared.h"
#include "Transforms/Rings/rings.h"

enum { MOST_PREFETCH_LOADS = 16, MOST_PREFETCH_BYTES = 128 };

int stages_asked(Op loop, int unless_named) {
  int64_t stages = int_attr(loop, HINT_NUM_STAGES, unless_named);
  if (stages < 1)
    return 1;
  return stages < MOST_STAGES ? (int)stages : MOST_STAGES;
}

// The distance from a loop's start to `upper`, if that is plain to see.
static bool constant_span(Op loop, Value upper, int64_t *span) {
  Op op = definer(upper);
  int64_t first, end;
  if (constant_bits(get_lower_bound(loop), &first) && constant_bits(upper, &end))
    return !__builtin_sub_overflow(end, first, span);
  if (kind_of(op) == OP_MINSI)
    return constant_span(loop, get_lhs(op), span) || constant_span(loop, get_rhs(op), span);
  return kind_of(op) == OP_ADDI && same_value(get_lhs(op), get_lower_bound(loop)) &&
         constant_bits(get_rhs(op), span);
}

int64_t known_trips(Op loop, int64_t otherwise) {
  int64_t span, step;
  if (!constant_span(loop, get_upper_bound(loop), &span) || !constant_bits(get_step(loop), &step) ||
      step <= 0)
    return otherwise;
  return span > 0 ? (span - 1) / step + 1 : 1;
}

// A refill comes after an MMA has been started, and after the waits that it brings. That MMA follows the
// rings' last reader; or their first, if the refill has a free slot and so can be `early`.
static Op refill_place(MlirBlock body, OpList producers, bool early) {
  Op reader = {0};
  FOR_EACH_OP (op, body)
    if (touches_any(op, producers) && (is_null(reader) || !early))
      reader = op;
  if (is_null(reader))
    return terminator(body);
  Op mma = reader;
  while (!is_null(mma) && kind_of(mma) != OP_MMA)
    mma = next_op(mma);
  Op place = next_op(is_null(mma) ? reader : mma);
  // A ring is about to leave the loop, so it marks no place.
  while (kind_of(place) == OP_WAIT_MMA || kind_of(place) == OP_WAIT_SIGNAL || kind_of(place) == OP_ALLOC)
    place = next_op(place);
  return place;
}

static int bytes_held(Op load) {
  Layout layout;
  return get_layout(result_of(load), &layout) ? layout_registers(&layout) * ty_bytes(ty_of(result_of(load)))
                                              : 0;
}

// Many bytes, or many narrow loads, would crowd the accumulators out of the registers.
static bool is_worth_prefetching(Op load) {
  int bytes = has_attr(load, MARK_PREFETCH) ? bytes_held(load) : 0;
  return bytes && bytes <= MOST_PREFETCH_BYTES &&
         bytes / ty_bytes(ty_of(result_of(load))) / int_attr(load, MARK_PREFETCH, 1) <= MOST_PREFETCH_LOADS;
}

static bool is_innermost(Compile *c, Op loop) { return !ops_of_kind(c->arena, loop, OP_FOR).count; }

// A wait costs little beside a whole inner loop.
static Weight weight_of_waiting(Compile *c, Op loop) { return is_innermost(c, loop) ? SLOW : HARMLESS; }

static void note_not_pipelined(Compile *c, Op loop, Op load, Reason why) {
  note_finding(c, loc_of(load), ABOUT_PIPELINING, weight_of_waiting(c, loop), "this load is not pipelined",
               why);
}

void mark_trips_ahead(Compile *c, OpList loads, int trips) {
  if (!c->options.explains)
    return;
  FOR_EACH (load, loads)
    set_int(load, MARK_TRIPS_AHEAD, trips);
}

// The issuer knows of only one slot of a buffer that the workers prepare for it.
static bool awaits_pipelining(Op op) {
  return is_load_into_buffer(op) && !has_wait(op) && !has_attr(definer(buffer_filled_by(op)), ATTR_CHANNEL);
}

static OpList able_to_run_ahead(Compile *c, Op loop, bool (*is_wanted)(Op)) {
  OpList producers = {0};
  FOR_EACH_OP (op, body_of(loop)) {
    if (!is_wanted(op))
      continue;
    Reason obstacle = why_not_ahead(c, loop, op);
    if (!obstacle.cause)
      PUSH(c->arena, producers, op);
    else
      note_not_pipelined(c, loop, op, obstacle);
  }
  return producers;
}

static Reason why_in_registers(Op load) {
  return why_not_copied((CopyObstacle)int_attr(load, MARK_NOT_COPIED, COPY_POSSIBLE));
}

static void note_too_large_to_prefetch(Compile *c, Op loop) {
  FOR_EACH_OP (op, body_of(loop)) {
    if (!has_attr(op, MARK_PREFETCH) || !bytes_held(op) || is_worth_prefetching(op))
      continue;
    Reason why = why_in_registers(op);
    int count = bytes_held(op) / ty_bytes(ty_of(result_of(op))) / (int)int_attr(op, MARK_PREFETCH, 1);
    why.cause =
        arena_format(c->arena, "%s, and a thread's %d bytes in %d loads are too many to wait in registers",
                     why.cause ? why.cause : "it is no copy", bytes_held(op), count);
    if (!why.fix)
      why.fix = "more warps, or a smaller tile";
    note_not_pipelined(c, loop, op, why);
  }
}

// One trip ahead is enough for what is small, such as a tile's scales, and where no tensor cores wait.
static void note_shallow_prefetches(Compile *c, Op loop, OpList loads) {
  Weight weight = ops_of_kind(c->arena, loop, OP_MMA).count ? weight_of_waiting(c, loop) : HARMLESS;
  FOR_EACH (load, loads)
    if (why_in_registers(load).fix && bytes_held(load) > VECTOR_BYTES)
      note_finding(c, loc_of(load), ABOUT_PIPELINING, weight,
                   "this load runs only one trip ahead, in registers", why_in_registers(load));
}

static Op prefetch(Compile *c, Op loop) {
  note_too_large_to_prefetch(c, loop);
  OpList loads = able_to_run_ahead(c, loop, is_worth_prefetching);
  if (!loads.count)
    return loop;
  note_shallow_prefetches(c, loop, loads);
  mark_trips_ahead(c, loads, 1);
  Op place = loads.at[loads.count - 1];
  while (!is_terminator(place) && kind_of(place) != OP_READ && kind_of(place) != OP_MMA)
    place = next_op(place);
  return run_one_trip_ahead(c, loop, loads, place);
}

// What `flatten` asks of a persistent loop: the next tile's first loads are in flight during this one's
// epilogue.
static Op overlap_tiles(Compile *c, Op loop, Overlap overlap) {
  OpList prologues = {0};
  FOR_EACH_OP (op, body_of(loop))
    if (has_attr(op, MARK_PROLOGUE))
      PUSH(c->arena, prologues, op);
  Reason obstacle = {"it needs exactly one inner loop whose loads run ahead, by cp.async or TMA", NULL};
  if (prologues.count == 1)
    obstacle = why_not_ahead(c, loop, prologues.at[0]);
  if (obstacle.cause) {
    Weight weight = prologues.count == 1 ? SLOW : weight_of_missing(c, SWITCH_OVERLAP_TILES);
    if (prologues.count || !overlap.has_loader) // A loader runs on into the next tile anyway.
      note_not_done(c, SWITCH_OVERLAP_TILES, loc_of(loop), weight, obstacle);
    return loop;
  }
  ValueList rings = {0};
  Value token = {0};
  FOR_EACH_OP (op, body_of(prologues.at[0])) {
    if (kind_of(op) == OP_VIEW)
      hoist_buffer(get_buffer(op), loop);
    if (kind_of(op) == OP_COPY) {
      PUSH(c->arena, rings, buffer_filled_by(op));
      token = get_token(op);
    }
  }
  Op inner = next_op(prologues.at[0]);
  while (kind_of(inner) != OP_FOR)
    inner = next_op(inner);
  set_flag(inner, MARK_STARTED_EARLY);
  note_switch(c, SWITCH_OVERLAP_TILES, loc_of(loop),
              "the next tile's loads start before this tile is stored");
  loop = run_one_trip_ahead(c, loop, prologues, next_op(last_wait_after(inner)));
  if (rings.count) { // The last tile has started copies for one more, though all are masked off.
    Op wait = wait_for_copies(after(c, loop), 0);
    FOR_EACH (ring, rings)
      add_to_buffers(wait, ring);
    add_to_tokens(wait, token);
  }
  return loop;
}

// If there are none, the loop's last asynchronous MMA says why.
static OpList mmas_that_overlap(Compile *c, Op loop) {
  OpList overlapping = {0};
  Op refused = {0};
  bool overlaps_otherwise = false;
  FOR_EACH_OP (op, body_of(loop)) {
    if (completion_of(op) == DONE_AT_ISSUE || has_wait(op) || !is_on(c, SWITCH_OVERLAP_MMA))
      continue;
    overlaps_otherwise |= has_attr(op, ATTR_DURING_SOFTMAX);
    if (why_not_overlapped(loop, op).cause)
      refused = op;
    else
      PUSH(c->arena, overlapping, op);
  }
  if (!overlapping.count && !is_null(refused) && !overlaps_otherwise && is_innermost(c, loop))
    note_not_done(c, SWITCH_OVERLAP_MMA, loc_of(refused), weight_of_missing(c, SWITCH_OVERLAP_MMA),
                  why_not_overlapped(loop, refused));
  return overlapping;
}

static void report_single_stage(Compile *c, Op loop) {
  FOR_EACH_OP (op, body_of(loop))
    if (awaits_pipelining(op) || has_attr(op, MARK_PREFETCH))
      add_finding(c, loc_of(loop), ABOUT_PIPELINING, HARMLESS, "this loop is not pipelined",
                  (Reason){"num_stages is 1", "num_stages=2, or more"});
}

bool overlap_trips(Compile *c, Op loop, Overlap overlap) {
  int stages = overlap.stages;
  if (c->options.explains && stages_asked(loop, (int)c->options.num_stages) == 1)
    report_single_stage(c, loop);
  if (stages < 2)
    return false;
  if (overlap.tiles && has_attr(loop, HINT_FLATTEN))
    loop = overlap_tiles(c, loop, overlap);
  MlirBlock body = body_of(loop);
  OpList producers = able_to_run_ahead(c, loop, awaits_pipelining);
  mark_trips_ahead(c, producers, stages - 1);
  // That needs the loop's prologue where it is.
  bool starts_early = overlap.tiles && has_attr(parent_of(loop), HINT_FLATTEN);
  if (!starts_early)
    keep_narrow_copies_out(c, loop, producers);
  int distance = stages - 1, slots = stages - spared_slots(c, loop, producers);
  bool doubles =
      overlap.doubles_lone_slots && producers.count && slots == 1 && !is_forced(c, SWITCH_PREFETCH_FRAGMENTS);
  slots += doubles;
  FOR_EACH (producer, producers)
    set_int(definer(buffer_filled_by(producer)), ATTR_SLOTS, slots);
  bool ring_in_use_later = false;
  OpList overlapping = mmas_that_overlap(c, loop);
  FOR_EACH (mma, overlapping) {
    note_switch(c, SWITCH_OVERLAP_MMA, loc_of(mma), "this dot runs on into the next trip");
    await_on_next_trip(c, loop, mma);
    ring_in_use_later |= touches_any(mma, producers);
  }
  if (producers.count) {
    bool has_free_slot = slots > distance && !ring_in_use_later;
    loop = copy_ahead(c, loop, producers, distance, slots, refill_place(body, producers, has_free_slot));
  }
  loop = prefetch(c, loop);
  if (is_forced(c, SWITCH_PREFETCH_FRAGMENTS) ||
      (!doubles && !is_disabled(c, SWITCH_PREFETCH_FRAGMENTS) && fragment_prefetch_pays(c, loop)))
    prefetch_fragments(c, loop);
  return doubles;
}
