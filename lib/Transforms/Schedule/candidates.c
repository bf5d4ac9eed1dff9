// Lists the legal schedules: at each depth, every combination of outcomes that the graphs have an opening for
// and that the options do not forbid.
#include "Transforms/Schedule/schedule.h"

enum { MOST_WORKERS = 16 }; // The next power of two would leave a block no room for more warps.
enum { DEEPEST_CHOSEN = 8 };
enum { OUTER_STAGES = 2 }; // A whole inner loop is time enough for any load.
enum {
  FEW_TRIPS = 4
}; // As on a causal mask's diagonal. They are not worth a second copy of the loop's body.

static bool has_hint(const Graphs *graphs, AttrName hint) {
  FOR_EACH (graph, graphs->all)
    if (has_attr(graph->loop, hint))
      return true;
  return false;
}

Outcomes outcomes_asked_for(Compile *c, const Graphs *graphs) {
  Outcomes asked = 0;
  for (Switch which = 0; which < SWITCH_COUNT; which++)
    if (is_forced(c, which))
      asked |= outcome(which);
  if (has_hint(graphs, HINT_WARP_SPECIALIZE) && !is_disabled(c, SWITCH_WARP_SPECIALIZE))
    asked |= outcome(SWITCH_WARP_SPECIALIZE);
  return asked;
}

int deepest_asked(const Compile *c, const Graphs *graphs) {
  int deepest = 1;
  FOR_EACH (graph, graphs->all)
    if (graph->loads.count)
      deepest = max_int(deepest, stages_asked(graph->loop, (int)c->options.num_stages));
  return deepest;
}

Reason why_no_roles(const Compile *c, const Graphs *graphs) {
  if (!target_has(c->options.target, FEAT_TRADE_REGISTERS))
    return (Reason){"this target cannot move registers between warps", NULL};
  if (deepest_asked(c, graphs) == 1)
    return (Reason){"there is no loop with loads that can run ahead", NULL};
  if (c->options.num_warps < WARPGROUP || c->options.num_warps > MOST_WORKERS)
    return (Reason){"it needs 4, 8 or 16 warps",
                    c->options.num_warps < WARPGROUP ? "num_warps=4" : "num_warps=16"};
  return NO_REASON;
}

// Returns the outcomes that this brings about.
static Outcomes give_sums_to_issuer(Compile *c, const Graph *graph, Outcomes wanted, Feed *feed) {
  Outcomes made = 0;
  FOR_EACH (sum, graph->sums) {
    if (sum.obstacle.cause || (sum.per_trip && !(wanted & outcome(SWITCH_OVERLAP_SOFTMAX))))
      continue;
    bool repeats = sum.per_trip || loop_depth(graph->loop);
    bool doubled = (wanted & outcome(SWITCH_DOUBLE_ACCUMULATOR)) && repeats && can_start_at_zero(&sum);
    sum.slots = doubled ? 2 : 1;
    sum.starts_at_zero = sum.per_trip || doubled || is_zero(get_value(sum.start));
    PUSH(c->arena, feed->sums, sum);
    if (doubled)
      made |= outcome(SWITCH_DOUBLE_ACCUMULATOR);
    if (sum.per_trip)
      made |= outcome(SWITCH_OVERLAP_SOFTMAX);
  }
  return made;
}

// An issuer gives back an outer loop's slot after its last sum, when the other blocks may have ended.
static bool can_multicast(Compile *c, const Graph *graph) {
  if (target_has(c->options.target, FEAT_TMA_LOCAL_ONLY) ||
      (graph->sums.count && ops_of_kind(c->arena, graph->loop, OP_FOR).count))
    return false;
  FOR_EACH (load, graph->for_loader)
    if (has_attr(load, MARK_COMMON))
      return true;
  return false;
}

// Foreign code may have barriers of its own, under any name.
static bool can_take_turns(Compile *c, const Graph *graph) {
  if (!graph->has_wgmma || c->options.num_warps == WARPGROUP || graph->for_loader.count < graph->loads.count)
    return false;
  FOR_EACH_IN (op, c, function_around(graph->loop))
    if (is_foreign(op))
      return false;
  return true;
}

// Returns the outcomes that this brings about.
static Outcomes plan_feed(Compile *c, const Graph *graph, Outcomes wanted, Feed *feed) {
  Outcomes made = outcome(SWITCH_WARP_SPECIALIZE) | give_sums_to_issuer(c, graph, wanted, feed);
  feed->producers = graph->for_loader;
  if ((wanted & outcome(SWITCH_OVERLAP_SOFTMAX)) && !is_null(graph->late.mma) &&
      !graph->late.obstacle.cause && graph->trips > FEW_TRIPS) {
    feed->late = graph->late.mma;
    made |= outcome(SWITCH_OVERLAP_SOFTMAX);
  }
  feed->takes_turns = (wanted & outcome(SWITCH_TAKE_TURNS)) && can_take_turns(c, graph);
  if (feed->takes_turns)
    made |= outcome(SWITCH_TAKE_TURNS);
  feed->paired = (wanted & outcome(SWITCH_TWO_CTA)) && feed->sums.count && feed->sums.at[0].starts_at_zero &&
                 !why_not_paired(c, feed->producers, feed->sums.at).cause;
  if (feed->paired)
    made |= outcome(SWITCH_TWO_CTA);
  feed->multicast = (wanted & outcome(SWITCH_MULTICAST)) && !feed->paired && can_multicast(c, graph);
  if (feed->multicast)
    made |= outcome(SWITCH_MULTICAST);
  return made;
}

static int bytes_of_rings(const Feed *feed, OpList loads, int slots) {
  int bytes = 0;
  FOR_EACH (load, loads) {
    bool is_halved = feed->paired && has_attr(load, MARK_COMMON);
    bytes += slot_size_of(buffer_filled_by(load)) / (is_halved ? 2 : 1) * slots;
  }
  return bytes;
}

static int columns_of_sums(const Graph *graph, const Feed *feed) {
  int columns = 0;
  FOR_EACH_AT (sum, feed->sums)
    columns += slot_size_of(sum->buffer) * (sum->slots - 1);
  FOR_EACH_AT (sum, graph->sums)
    columns += sum->obstacle.cause && sum->per_trip ? 0 : slot_size_of(sum->buffer);
  return columns;
}

// At a depth: the slots of each ring, and the memory that the largest loop's rings and sums take.
static Schedule at_depth(Compile *c, const Graphs *graphs, Schedule shape, int stages, int limit) {
  Schedule schedule = shape;
  schedule.stages = stages;
  schedule.limit = limit;
  schedule.feeds = arena_copy(c->arena, shape.feeds, graphs->all.count * sizeof(Feed));
  FOR_EACH (graph, graphs->all) {
    Feed *feed = &schedule.feeds[graph->number];
    if (!graph->loads.count || stages_of(&schedule, graph) < 2)
      continue;
    feed->slots = stages_of(&schedule, graph) - graph->spared_slots;
    if (feed->producers.count && !graph->is_outer)
      feed->slots = max_int(feed->slots, 2);
    schedule.shared_bytes = max_int(schedule.shared_bytes, bytes_of_rings(feed, graph->loads, feed->slots));
    schedule.tmem_columns = max_int(schedule.tmem_columns, columns_of_sums(graph, feed));
  }
  return schedule;
}

static Schedule without_roles(Compile *c, const Graphs *graphs, Outcomes outcomes) {
  Schedule shape = {
      .outer_limit = OUTER_STAGES, .outcomes = outcomes, .feeds = NEW(c->arena, Feed, graphs->all.count)};
  FOR_EACH (graph, graphs->all)
    shape.feeds[graph->number].loop = graph->loop;
  return shape;
}

// Each subset of the outcomes that need roles, if there is an opening for all of it.
static void add_shapes_with_roles(Compile *c, const Graphs *graphs, Outcomes always, Schedules *shapes) {
  static const Switch optional[] = {SWITCH_OVERLAP_SOFTMAX, SWITCH_DOUBLE_ACCUMULATOR, SWITCH_MULTICAST,
                                    SWITCH_TWO_CTA, SWITCH_TAKE_TURNS};
  Outcomes allowed = 0;
  for (size_t i = 0; i < COUNT_OF(optional); i++)
    if (!is_disabled(c, optional[i]))
      allowed |= outcome(optional[i]);
  if (!is_forced(c, SWITCH_TAKE_TURNS))
    allowed &= ~outcome(SWITCH_TAKE_TURNS);
  if (cluster_size(c) == 1)
    allowed &= ~(outcome(SWITCH_MULTICAST) | outcome(SWITCH_TWO_CTA));
  Outcomes wanted = 0;
  do {
    Schedule shape = without_roles(c, graphs, always);
    FOR_EACH (graph, graphs->all)
      if (graph->for_loader.count)
        shape.outcomes |= plan_feed(c, graph, wanted, &shape.feeds[graph->number]);
    if ((shape.outcomes & allowed) == wanted)
      PUSH(c->arena, *shapes, shape);
    wanted = (wanted - allowed) & allowed;
  } while (wanted);
}

static bool has_outer_loads(const Graphs *graphs) {
  FOR_EACH (graph, graphs->all)
    if (graph->is_outer && graph->loads.count)
      return true;
  return false;
}

// Overlapped tiles, tiled epilogues and an outer loop's rings keep buffers alive while others could use their
// memory, so there are shapes without them too.
static Schedules shapes_for(Compile *c, const Graphs *graphs) {
  Outcomes epilogue = 0, tiles = 0;
  if (is_on(c, SWITCH_TILE_EPILOGUE) && ops_of_kind(c->arena, graphs->func, OP_TMA_STORE).count)
    epilogue = outcome(SWITCH_TILE_EPILOGUE);
  if (is_on(c, SWITCH_OVERLAP_TILES) && has_hint(graphs, HINT_FLATTEN))
    tiles = outcome(SWITCH_OVERLAP_TILES);
  Schedules shapes = {0};
  if (!is_disabled(c, SWITCH_WARP_SPECIALIZE) && !why_no_roles(c, graphs).cause)
    add_shapes_with_roles(c, graphs, epilogue | tiles, &shapes);
  PUSH(c->arena, shapes, without_roles(c, graphs, epilogue | tiles));
  size_t first_fallback = shapes.count;
  if (tiles)
    PUSH(c->arena, shapes, without_roles(c, graphs, epilogue));
  if (epilogue)
    PUSH(c->arena, shapes, without_roles(c, graphs, 0));
  if (has_outer_loads(graphs)) {
    Schedule frugal = without_roles(c, graphs, 0);
    frugal.outer_limit = 1;
    PUSH(c->arena, shapes, frugal);
  }
  for (size_t i = first_fallback; i < shapes.count; i++)
    shapes.at[i].is_fallback = true;
  return shapes;
}

static bool has_depth_to_choose(const Compile *c, const Graphs *graphs) {
  FOR_EACH (graph, graphs->all)
    if (c->options.chooses_stages && graph->loads.count && !has_attr(graph->loop, HINT_NUM_STAGES))
      return true;
  return false;
}

static void add_depth(Compile *c, const Graphs *graphs, Schedules shapes, int stages, int limit,
                      Schedules *all) {
  FOR_EACH (shape, shapes)
    if (limit > 1 || !has(&shape, SWITCH_WARP_SPECIALIZE))
      PUSH(c->arena, *all, at_depth(c, graphs, shape, stages, limit));
}

Schedules candidates_for(Compile *c, const Graphs *graphs) {
  Schedules shapes = shapes_for(c, graphs), all = {0};
  int usual = (int)c->options.num_stages;
  // Fewer than usual would gain only by a further block on each SM, which a small grid does not have.
  if (has_depth_to_choose(c, graphs))
    for (int stages = usual; stages <= DEEPEST_CHOSEN; stages++)
      add_depth(c, graphs, shapes, stages, MOST_STAGES, &all);
  else
    add_depth(c, graphs, shapes, usual, MOST_STAGES, &all);
  for (int limit = max_int(deepest_asked(c, graphs) - 1, 1); limit; limit--)
    add_depth(c, graphs, shapes, usual, limit, &all);
  for (size_t i = 0, count = all.count; i < count; i++) {
    Schedule frugal = all.at[i];
    frugal.reuse = REUSE_AT_ONCE;
    if (frugal.limit == 1)
      PUSH(c->arena, all, frugal);
  }
  return all;
}
