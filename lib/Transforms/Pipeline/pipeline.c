// Overlaps each loop's loads and MMAs with its other trips, and takes stages away until the kernel fits.
//
// As in Triton, n stages put n - 1 trips' loads in flight: in n - 1 slots if threads read them, and in n if
// an asynchronous MMA does, since that is still reading one.
//
// What fits is known only once memory is planned, so each *attempt* is made on a copy of the kernel. At each
// depth, roles are given up first, then overlapped tiles, then tiled epilogues. The first attempt that fits
// is made again on the kernel itself.
#include "Transforms/Rings/rings.h"

#include "Transforms/Memory/plan_memory.h"
#include "Transforms/Roles/roles.h"
#include "Transforms/passes.h"

enum { MOST_PREFETCH_LOADS = 16, MOST_PREFETCH_BYTES = 128 };

typedef struct {
  int limit;   // On every loop's stages.
  int deepest; // Of the loops that copy ahead.
  Reuse reuse;
  bool tile_epilogues, overlap_tiles, wants_roles, specialize;
  bool if_it_pays;      // Nobody asked for roles, so they must be of the kind that has been timed.
  const char *obstacle; // To specialisation.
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

// Many bytes, or many narrow loads, would crowd the accumulators out of the registers.
static bool is_worth_prefetching(Op load) {
  Layout layout;
  return has_attr(load, MARK_PREFETCH) && get_layout(result_of(load), &layout) &&
         layout_registers(&layout) * ty_bytes(ty_of(result_of(load))) <= MOST_PREFETCH_BYTES &&
         layout_registers(&layout) / int_attr(load, MARK_PREFETCH, 1) <= MOST_PREFETCH_LOADS;
}

static bool awaits_pipelining(Op op) { return is_load_into_buffer(op) && !has_wait(op); }

typedef enum { QUIETLY, WITH_NOTES } Reporting;

static OpList able_to_run_ahead(Compile *c, Op loop, bool (*is_wanted)(Op), Reporting reporting) {
  OpList producers = {0};
  FOR_EACH_OP (op, body_of(loop)) {
    if (!is_wanted(op))
      continue;
    const char *obstacle = why_not_ahead(c, loop, op);
    if (!obstacle)
      PUSH(c->arena, producers, op);
    else if (reporting == WITH_NOTES)
      note(c, loc_of(op), "this load is not pipelined: %s", obstacle);
  }
  return producers;
}

static void prefetch(Compile *c, Op loop) {
  OpList loads = able_to_run_ahead(c, loop, is_worth_prefetching, WITH_NOTES);
  if (!loads.count)
    return;
  Op place = loads.at[loads.count - 1];
  while (!is_terminator(place) && kind_of(place) != OP_READ && kind_of(place) != OP_MMA)
    place = next_op(place);
  run_one_trip_ahead(c, loop, loads, place);
}

// What `flatten` asks of a persistent loop: the next tile's first loads are in flight during this one's
// epilogue.
static Op overlap_tiles(Compile *c, Op loop) {
  OpList prologues = {0};
  FOR_EACH_OP (op, body_of(loop))
    if (has_attr(op, MARK_PROLOGUE))
      PUSH(c->arena, prologues, op);
  if (prologues.count != 1)
    return loop;
  const char *obstacle = why_not_ahead(c, loop, prologues.at[0]);
  if (obstacle) {
    note_switch(c, SWITCH_OVERLAP_TILES, loc_of(loop), "not done: %s", obstacle);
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

static void pipeline_loop(Compile *c, Op loop, Attempt *attempt) {
  int stages = min_int(stages_asked(c, loop), attempt->limit);
  if (stages < 2)
    return;
  if (attempt->overlap_tiles && has_attr(loop, HINT_FLATTEN))
    loop = overlap_tiles(c, loop);
  MlirBlock body = body_of(loop);
  OpList producers = able_to_run_ahead(c, loop, awaits_pipelining, WITH_NOTES), overlapping = {0};
  // These need the loop's prologue where it is, and every slot filled.
  bool starts_early = attempt->overlap_tiles && has_attr(parent_of(loop), HINT_FLATTEN);
  if (!starts_early && !is_on(c, SWITCH_PREFETCH_FRAGMENTS))
    keep_narrow_copies_out(c, loop, producers);
  int distance = stages - 1, slots = slots_for(c, loop, producers, stages);
  FOR_EACH (producer, producers)
    set_int(definer(buffer_filled_by(producer)), ATTR_SLOTS, slots);
  bool ring_in_use_later = false;
  FOR_EACH_OP (op, body)
    if (is_on(c, SWITCH_OVERLAP_MMA) && can_overlap_trips(loop, op))
      PUSH(c->arena, overlapping, op);
  FOR_EACH (mma, overlapping) {
    note_switch(c, SWITCH_OVERLAP_MMA, loc_of(mma), "this dot runs on into the next trip");
    await_on_next_trip(c, loop, mma);
    ring_in_use_later |= touches_any(mma, producers);
  }
  if (producers.count) {
    bool has_free_slot = slots > distance && !ring_in_use_later;
    loop = copy_ahead(c, loop, producers, distance, slots, refill_place(body, producers, has_free_slot));
    attempt->deepest = max_int(attempt->deepest, stages);
    if (is_on(c, SWITCH_PREFETCH_FRAGMENTS))
      loop = prefetch_fragments(c, loop);
  }
  prefetch(c, loop);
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
    PUSH(c->arena, feeds, (Feed){loop, producers, max_int(slots_for(c, loop, producers, stages), 2)});
    attempt->deepest = max_int(attempt->deepest, stages);
  }
  return feeds;
}

static const char *give_roles(Compile *c, Op func, Attempt *attempt) {
  Feeds feeds = find_feeds(c, func, attempt, OP_TMA_LOAD);
  if (!feeds.count)
    feeds = find_feeds(c, func, attempt, OP_COPY);
  const char *obstacle =
      feeds.count ? specialize(c, func, feeds) : "there is no loop with loads that can run ahead";
  OpList loops = ops_of_kind(c->arena, func, OP_FOR);
  bool overlaps = false, wanted = attempt->if_it_pays || is_on(c, SWITCH_OVERLAP_SOFTMAX);
  for (size_t i = loops.count; !obstacle && wanted && i--;)
    overlaps |= overlap_softmax(c, loops.at[i]);
  if (!obstacle && attempt->if_it_pays && !overlaps)
    return "there is no softmax to overlap";
  return obstacle;
}

// Whether the result fits.
static bool pipeline_kernel(Compile *c, Op func, Attempt *attempt, int *bytes) {
  attempt->deepest = 0;
  if (attempt->tile_epilogues)
    tile_epilogues(c, func);

  if (attempt->specialize) {
    attempt->obstacle = give_roles(c, func, attempt);
    if (attempt->obstacle)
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
    attempt->obstacle = "a second block on the SM overlaps as much";
  else
    attempt->obstacle = share_registers(c, func, *bytes);
  return !attempt->obstacle;
}

static bool fits(const Compile *c, Op func, Attempt *attempt, int *bytes) {
  Compile quiet = *c;
  quiet.options.remarks = false;
  Op trial = mlirOperationClone(func);
  bool it_fits = pipeline_kernel(&quiet, trial, attempt, bytes);
  mlirOperationDestroy(trial);
  return it_fits;
}

// Each of these keeps buffers alive while others could otherwise use their memory.
static bool fits_somehow(Compile *c, Op func, Attempt *attempt, int *bytes) {
  attempt->tile_epilogues = is_on(c, SWITCH_TILE_EPILOGUE) && ops_of_kind(c->arena, func, OP_TMA_STORE).count;
  attempt->specialize = (attempt->wants_roles || attempt->if_it_pays) && !attempt->obstacle;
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
    attempt.obstacle = "this target cannot move registers between warps";
  attempt.if_it_pays = !attempt.wants_roles && roles_may_pay(c, func);
  return attempt;
}

bool pipeline(Compile *c, Op module) {
  Op func = kernel_of(module);
  Attempt attempt = first_attempt(c, func);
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
    note(c, loc_of(func),
         "num_stages lowered from %d to %d to fit: %d stages need %d bytes of shared memory and %s has %u",
         asked, attempt.limit, asked, wanted_bytes, target->name, target->shared_bytes);
  if (attempt.wants_roles && !attempt.specialize)
    note_switch(c, SWITCH_WARP_SPECIALIZE, loc_of(func), "not done: %s",
                attempt.obstacle ? attempt.obstacle
                                 : "its rings would not fit beside the kernel's other buffers");
  pipeline_kernel(c, func, &attempt, &bytes);
  set_int(func, MARK_STAGES, reduced ? attempt.limit : (int)c->options.num_stages);
  return true;
}
