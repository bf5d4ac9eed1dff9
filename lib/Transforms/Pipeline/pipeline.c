// Overlaps each loop's loads and MMAs with its other trips, and takes stages away until the kernel fits.
//
// As in Triton, n stages put n - 1 trips' loads in flight: in n - 1 slots if threads read them, and in n if
// an asynchronous MMA does, since that is still reading one.
//
// What fits is known only once memory is planned, so each *attempt* is made on a copy of the kernel. At each
// depth, roles are given up first, then overlapped tiles, then tiled epilogues. The first attempt that fits
// is made again on the kernel itself.
#include "Transforms/Rings/rings.h"

#include "Analysis/access.h"
#include "Layout/shared.h"
#include "Transforms/Memory/plan_memory.h"
#include "Transforms/Roles/roles.h"
#include "Transforms/passes.h"

enum { MOST_PREFETCH_LOADS = 16, MOST_PREFETCH_BYTES = 128 };

typedef struct {
  int limit;   // On every loop's stages.
  int deepest; // Of the loops that copy ahead.
  Reuse reuse;
  bool tile_epilogues, overlap_tiles, wants_roles, specialize;
  bool if_it_pays; // Nobody asked for roles, so they must be of the kind that has been timed.
  Reason obstacle; // To specialisation.
} Attempt;

static int stages_asked(const Compile *c, Op loop) {
  int64_t stages = int_attr(loop, HINT_NUM_STAGES, c->options.num_stages);
  if (stages < 1)
    return 1;
  return stages < MOST_STAGES ? (int)stages : MOST_STAGES;
}

static bool touches_any(Op op, OpList producers) {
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

static int slots_for(Compile *c, Op loop, OpList producers, int stages) {
  return is_read_asynchronously(c, loop, producers) ? stages : stages - 1;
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

static void mark_trips_ahead(Compile *c, OpList loads, int trips) {
  if (!c->options.explains)
    return;
  FOR_EACH (load, loads)
    set_int(load, MARK_TRIPS_AHEAD, trips);
}

static bool awaits_pipelining(Op op) { return is_load_into_buffer(op) && !has_wait(op); }

typedef enum { QUIETLY, WITH_NOTES } Reporting;

static OpList able_to_run_ahead(Compile *c, Op loop, bool (*is_wanted)(Op), Reporting reporting) {
  OpList producers = {0};
  FOR_EACH_OP (op, body_of(loop)) {
    if (!is_wanted(op))
      continue;
    Reason obstacle = why_not_ahead(c, loop, op);
    if (!obstacle.cause)
      PUSH(c->arena, producers, op);
    else if (reporting == WITH_NOTES)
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
  OpList loads = able_to_run_ahead(c, loop, is_worth_prefetching, WITH_NOTES);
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
static Op overlap_tiles(Compile *c, Op loop, const Attempt *attempt) {
  OpList prologues = {0};
  FOR_EACH_OP (op, body_of(loop))
    if (has_attr(op, MARK_PROLOGUE))
      PUSH(c->arena, prologues, op);
  Reason obstacle = {"it needs exactly one inner loop whose loads run ahead, by cp.async or TMA", NULL};
  if (prologues.count == 1)
    obstacle = why_not_ahead(c, loop, prologues.at[0]);
  if (obstacle.cause) {
    Weight weight = prologues.count == 1 ? SLOW : weight_of_missing(c, SWITCH_OVERLAP_TILES);
    if (prologues.count || !attempt->specialize) // A loader runs on into the next tile anyway.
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

static void pipeline_loop(Compile *c, Op loop, Attempt *attempt) {
  int stages = min_int(stages_asked(c, loop), attempt->limit);
  if (c->options.explains && stages_asked(c, loop) == 1)
    report_single_stage(c, loop);
  if (stages < 2)
    return;
  if (attempt->overlap_tiles && has_attr(loop, HINT_FLATTEN))
    loop = overlap_tiles(c, loop, attempt);
  MlirBlock body = body_of(loop);
  OpList producers = able_to_run_ahead(c, loop, awaits_pipelining, WITH_NOTES);
  mark_trips_ahead(c, producers, stages - 1);
  // That needs the loop's prologue where it is.
  bool starts_early = attempt->overlap_tiles && has_attr(parent_of(loop), HINT_FLATTEN);
  if (!starts_early)
    keep_narrow_copies_out(c, loop, producers);
  int distance = stages - 1, slots = slots_for(c, loop, producers, stages);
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
    attempt->deepest = max_int(attempt->deepest, stages);
  }
  loop = prefetch(c, loop);
  if (is_on(c, SWITCH_PREFETCH_FRAGMENTS) ||
      (!is_disabled(c, SWITCH_PREFETCH_FRAGMENTS) && fragment_prefetch_pays(c, loop)))
    prefetch_fragments(c, loop);
}

static OpList only_of_kind(Compile *c, OpList ops, OpKind kind) {
  OpList kept = {0};
  FOR_EACH (op, ops)
    if (kind_of(op) == kind)
      PUSH(c->arena, kept, op);
  return kept;
}

// A loader does either TMA loads or copies, since only copies keep all of its warps in step.
static Feeds find_feeds(Compile *c, Op func, Attempt *attempt, OpKind kind) {
  Feeds feeds = {0};
  FOR_EACH_OF_KIND (loop, c, func, OP_FOR) {
    int stages = min_int(stages_asked(c, loop), attempt->limit);
    OpList producers = only_of_kind(c, able_to_run_ahead(c, loop, awaits_pipelining, QUIETLY), kind);
    if (stages < 2 || !producers.count)
      continue;
    mark_trips_ahead(c, producers, stages - 1);
    PUSH(c->arena, feeds, (Feed){loop, producers, max_int(slots_for(c, loop, producers, stages), 2)});
    attempt->deepest = max_int(attempt->deepest, stages);
  }
  return feeds;
}

// Says why, if no loop's is overlapped.
static Reason overlap_softmaxes(Compile *c, Op func) {
  OpList loops = ops_of_kind(c->arena, func, OP_FOR);
  Reason obstacle = NO_REASON;
  bool overlaps = false;
  for (size_t i = loops.count; i--;) {
    if (ops_of_kind(c->arena, loops.at[i], OP_MMA).count < 2)
      continue;
    Reason why = overlap_softmax(c, loops.at[i]);
    overlaps |= !why.cause;
    if (!obstacle.cause || why.fix)
      obstacle = why;
  }
  if (overlaps)
    return NO_REASON;
  return obstacle.cause ? obstacle : (Reason){"no loop has two dots", NULL};
}

static Reason give_roles(Compile *c, Op func, Attempt *attempt) {
  Feeds feeds = find_feeds(c, func, attempt, OP_TMA_LOAD);
  if (!feeds.count)
    feeds = find_feeds(c, func, attempt, OP_COPY);
  if (!feeds.count)
    return (Reason){"there is no loop with loads that can run ahead", NULL};
  Reason obstacle = specialize(c, func, feeds);
  if (obstacle.cause || !(attempt->if_it_pays || is_on(c, SWITCH_OVERLAP_SOFTMAX)))
    return obstacle;
  obstacle = overlap_softmaxes(c, func);
  if (attempt->if_it_pays)
    return obstacle;
  if (obstacle.cause)
    note_not_done(c, SWITCH_OVERLAP_SOFTMAX, loc_of(func), SLOW, obstacle);
  return NO_REASON;
}

// Whether the result fits.
static bool pipeline_kernel(Compile *c, Op func, Attempt *attempt, int *bytes) {
  attempt->deepest = 0;
  if (attempt->tile_epilogues)
    tile_epilogues(c, func);

  if (attempt->specialize) {
    attempt->obstacle = give_roles(c, func, attempt);
    if (attempt->obstacle.cause)
      return false;
  }
  OpList loops = ops_of_kind(c->arena, func, OP_FOR);
  for (size_t i = loops.count; i--;)
    pipeline_loop(c, loops.at[i], attempt);
  await_the_rest(c, func, attempt->reuse);
  sink_releases(c, func);
  remove_dead_code(c, func);
  if (!memory_fits(c, func, bytes))
    return false;
  if (!attempt->specialize)
    return true;
  if (attempt->if_it_pays && blocks_without_roles(c, func, *bytes) > 1)
    attempt->obstacle = (Reason){"a second block on the SM overlaps as much", NULL};
  else
    attempt->obstacle = share_registers(c, func, *bytes);
  return !attempt->obstacle.cause;
}

static bool fits(const Compile *c, Op func, Attempt *attempt, int *bytes) {
  Compile quiet = *c;
  quiet.options.remarks = quiet.options.explains = false;
  Op trial = mlirOperationClone(func);
  bool it_fits = pipeline_kernel(&quiet, trial, attempt, bytes);
  mlirOperationDestroy(trial);
  return it_fits;
}

// Each of these keeps buffers alive while others could otherwise use their memory.
static bool fits_somehow(Compile *c, Op func, Attempt *attempt, int *bytes) {
  attempt->tile_epilogues = is_on(c, SWITCH_TILE_EPILOGUE) && ops_of_kind(c->arena, func, OP_TMA_STORE).count;
  attempt->specialize = (attempt->wants_roles || attempt->if_it_pays) && !attempt->obstacle.cause;
  if (attempt->specialize && fits(c, func, attempt, bytes))
    return true;
  attempt->specialize = false;
  if (attempt->overlap_tiles && fits(c, func, attempt, bytes))
    return true;
  attempt->overlap_tiles = false;
  if (attempt->tile_epilogues && fits(c, func, attempt, bytes))
    return true;
  attempt->tile_epilogues = false;
  return fits(c, func, attempt, bytes);
}

// On Hopper, roles make attention with two warpgroups faster, and do nothing for a matmul.
static bool roles_may_pay(Compile *c, Op func) {
  return c->options.target->roles_speed_up_attention && c->options.num_warps == 2 * WARPGROUP &&
         cluster_size(c) == 1 && !c->options.max_registers && !is_disabled(c, SWITCH_WARP_SPECIALIZE) &&
         !is_disabled(c, SWITCH_OVERLAP_SOFTMAX) && ops_of_kind(c->arena, func, OP_REDUCE).count &&
         ops_of_kind(c->arena, func, OP_MMA).count > 1;
}

static Attempt first_attempt(Compile *c, Op func) {
  Attempt attempt = {.limit = MOST_STAGES, .wants_roles = is_on(c, SWITCH_WARP_SPECIALIZE)};
  FOR_EACH_OF_KIND (loop, c, func, OP_FOR) {
    attempt.overlap_tiles |= has_attr(loop, HINT_FLATTEN) && is_on(c, SWITCH_OVERLAP_TILES);
    attempt.wants_roles |= has_attr(loop, HINT_WARP_SPECIALIZE) && !is_disabled(c, SWITCH_WARP_SPECIALIZE);
  }
  if (!target_has(c->options.target, FEAT_TRADE_REGISTERS))
    attempt.obstacle = (Reason){"this target cannot move registers between warps", NULL};
  attempt.if_it_pays = !attempt.wants_roles && roles_may_pay(c, func);
  return attempt;
}

static bool stores_by_tma_in_loop(Compile *c, Op func) {
  FOR_EACH_OF_KIND (store, c, func, OP_TMA_STORE)
    if (loop_depth(store))
      return true;
  return false;
}

static void note_what_was_given_up(Compile *c, Op func, const Attempt *first, const Attempt *last) {
  static const Reason no_room = {"its buffers would not fit beside the kernel's others",
                                 "fewer stages, or a smaller tile"};
  MlirLocation loc = loc_of(func);
  Reason no_roles = last->obstacle.cause ? last->obstacle : no_room;
  if (last->wants_roles && !last->specialize) // No change to the kernel helps on a target that lacks them.
    note_not_done(c, SWITCH_WARP_SPECIALIZE, loc, first->obstacle.cause ? HARMLESS : SLOW, no_roles);
  if (last->if_it_pays && !last->specialize && !first->obstacle.cause)
    note_not_done(c, SWITCH_OVERLAP_SOFTMAX, loc, weight_of_missing(c, SWITCH_OVERLAP_SOFTMAX), no_roles);
  if (first->overlap_tiles && !last->overlap_tiles)
    note_not_done(c, SWITCH_OVERLAP_TILES, loc, SLOW, no_room);
  if (!last->tile_epilogues && is_on(c, SWITCH_TILE_EPILOGUE) && stores_by_tma_in_loop(c, func))
    note_not_done(c, SWITCH_TILE_EPILOGUE, loc, weight_of_missing(c, SWITCH_TILE_EPILOGUE), no_room);
}

bool pipeline(Compile *c, Op module) {
  Op func = kernel_of(module);
  const Attempt first = first_attempt(c, func);
  Attempt attempt = first;
  int bytes;
  bool done = fits_somehow(c, func, &attempt, &bytes);
  int asked = max_int(attempt.deepest, 1), wanted_bytes = bytes;
  while (!done && attempt.limit > 1) {
    attempt.limit = max_int(attempt.deepest - 1, 1);
    done = fits_somehow(c, func, &attempt, &bytes);
  }
  if (!done) {
    attempt.reuse = REUSE_AT_ONCE;
    done = fits_somehow(c, func, &attempt, &bytes);
  }
  const Target *target = c->options.target;
  bool reduced = attempt.limit < asked;
  if (reduced && c->options.strict)
    return fail(c, FAIL_DOES_NOT_FIT, loc_of(func),
                "%d stages need %d bytes of shared memory and %s has %u; strict mode refuses to use fewer",
                asked, wanted_bytes, target->name, target->shared_bytes);
  if (reduced && done)
    note_finding(c, loc_of(func), ABOUT_PIPELINING, SLOW,
                 arena_format(c->arena, "num_stages lowered from %d to %d to fit", asked, attempt.limit),
                 (Reason){arena_format(c->arena, "%d stages need %d bytes of shared memory and %s has %u",
                                       asked, wanted_bytes, target->name, target->shared_bytes),
                          arena_format(c->arena, "num_stages=%d, or a smaller tile", attempt.limit)});
  if (done)
    note_what_was_given_up(c, func, &first, &attempt);
  pipeline_kernel(c, func, &attempt, &bytes);
  note_unused_switches(c, loc_of(func));
  set_int(func, MARK_STAGES, reduced ? attempt.limit : (int)c->options.num_stages);
  return true;
}
