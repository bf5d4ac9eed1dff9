// What `explain` says of a schedule: why it won, and what it lacks.
#include "Support/text.h"
#include "Transforms/Schedule/schedule.h"

#include <math.h>

static const Reason no_room = {"its buffers would not fit beside the kernel's others",
                               "fewer stages, or a smaller tile"};

static bool stores_by_tma_in_loop(Compile *c, Op func) {
  FOR_EACH_OF_KIND (store, c, func, OP_TMA_STORE)
    if (loop_depth(store))
      return true;
  return false;
}

// Of the loop that comes closest. There is none if no loop has several dots.
static Reason why_no_overlap(const Graphs *graphs) {
  Reason closest = NO_REASON;
  FOR_EACH (graph, graphs->all) {
    Reason why = graph->late.obstacle;
    if (!why.cause && !is_null(graph->late.mma))
      why = (Reason){"this loop has too few trips to gain by it", NULL};
    FOR_EACH_AT (sum, graph->sums)
      if (sum->per_trip)
        why = sum->obstacle.cause ? sum->obstacle : no_room;
    if (why.cause && (!closest.cause || why.fix))
      closest = why;
  }
  return closest;
}

static void note_missing_from_issuer(Compile *c, const Graph *graph, const Feed *feed) {
  const Sum *first = feed->sums.count ? feed->sums.at : graph->sums.at;
  MlirLocation loc = loc_of(first->mmas.at[0]);
  bool might_double =
      !first->per_trip && loop_depth(graph->loop) && !is_disabled(c, SWITCH_DOUBLE_ACCUMULATOR);
  Weight weight = weight_of_missing(c, SWITCH_DOUBLE_ACCUMULATOR);
  if (first->obstacle.cause && might_double)
    note_not_done(c, SWITCH_DOUBLE_ACCUMULATOR, loc, weight, first->obstacle);
  else if (first->obstacle.cause)
    note_finding(c, loc, ABOUT_TRANSFORMATION, HARMLESS, "this dot gets no warp of its own", first->obstacle);
  else if (might_double && first->slots == 1 && !can_start_at_zero(first))
    note_not_done(
        c, SWITCH_DOUBLE_ACCUMULATOR, loc, weight,
        (Reason){"the sum starts from a whole tile", "start at zero, and add the rest after the loop"});
  else if (might_double && first->slots == 1)
    note_not_done(c, SWITCH_DOUBLE_ACCUMULATOR, loc, weight,
                  (Reason){"tensor memory has no room for two such tiles", "halve the tile"});
  if (is_forced(c, SWITCH_TWO_CTA) && feed->sums.count && !feed->paired) {
    Reason why = why_not_paired(c, feed->producers, first);
    note_not_done(c, SWITCH_TWO_CTA, loc, SLOW, why.cause ? why : no_room);
  }
}

static void note_missing_multicast(Compile *c, const Feed *feed) {
  Reason why = {"an outer loop's loads are not shared where there is an issuer", NULL};
  if (feed->paired)
    why.cause = "each block loads its own half";
  else if (target_has(c->options.target, FEAT_TMA_LOCAL_ONLY))
    why.cause = "this target's TMA serves only its own block";
  FOR_EACH (load, feed->producers)
    if (has_attr(load, MARK_COMMON))
      note_not_done(c, SWITCH_MULTICAST, loc_of(load), HARMLESS, why);
}

static void note_missing_from_roles(Compile *c, const Graphs *graphs, const Schedule *chosen) {
  FOR_EACH (graph, graphs->all) {
    const Feed *feed = &chosen->feeds[graph->number];
    if (graph->sums.count && same_op(parent_of(graph->sums.at[0].mmas.at[0]), graph->loop))
      note_missing_from_issuer(c, graph, feed);
    if (is_forced(c, SWITCH_MULTICAST) && !feed->multicast)
      note_missing_multicast(c, feed);
  }
  if (is_forced(c, SWITCH_OVERLAP_SOFTMAX) && !has(chosen, SWITCH_OVERLAP_SOFTMAX)) {
    Reason why = why_no_overlap(graphs);
    note_not_done(c, SWITCH_OVERLAP_SOFTMAX, loc_of(graphs->func), SLOW,
                  why.cause ? why : (Reason){"no loop has two dots", NULL});
  }
}

void note_what_is_missing(Compile *c, const Graphs *graphs, const Schedule *chosen, Reason no_roles) {
  MlirLocation loc = loc_of(graphs->func);
  bool can_have_roles = target_has(c->options.target, FEAT_TRADE_REGISTERS);
  if (has(chosen, SWITCH_WARP_SPECIALIZE))
    note_missing_from_roles(c, graphs, chosen);
  else if (outcomes_asked_for(c, graphs) & outcome(SWITCH_WARP_SPECIALIZE))
    // No change to the kernel helps on a target that lacks them.
    note_not_done(c, SWITCH_WARP_SPECIALIZE, loc, can_have_roles ? SLOW : HARMLESS,
                  no_roles.cause ? no_roles : no_room);
  bool is_flattened = false;
  FOR_EACH (graph, graphs->all)
    is_flattened |= has_attr(graph->loop, HINT_FLATTEN);
  if (is_flattened && is_on(c, SWITCH_OVERLAP_TILES) && !has(chosen, SWITCH_OVERLAP_TILES))
    note_not_done(c, SWITCH_OVERLAP_TILES, loc, SLOW, no_room);
  if (is_on(c, SWITCH_TILE_EPILOGUE) && !has(chosen, SWITCH_TILE_EPILOGUE) &&
      stores_by_tma_in_loop(c, graphs->func))
    note_not_done(c, SWITCH_TILE_EPILOGUE, loc, weight_of_missing(c, SWITCH_TILE_EPILOGUE), no_room);
}

static void describe(Text *text, const Graphs *graphs, const Schedule *schedule) {
  static const char *const parts[SWITCH_COUNT] = {[SWITCH_WARP_SPECIALIZE] = "a loader",
                                                  [SWITCH_OVERLAP_SOFTMAX] = "dots beside other work",
                                                  [SWITCH_DOUBLE_ACCUMULATOR] = "two accumulators",
                                                  [SWITCH_MULTICAST] = "shared loads",
                                                  [SWITCH_TWO_CTA] = "paired blocks",
                                                  [SWITCH_TAKE_TURNS] = "warpgroups in turn"};
  int stages = 1;
  FOR_EACH (graph, graphs->all)
    if (graph->loads.count)
      stages = max_int(stages, stages_of(schedule, graph));
  text_printf(text, "%d stage%s", stages, stages > 1 ? "s" : "");
  if (!has(schedule, SWITCH_WARP_SPECIALIZE))
    text_printf(text, ", no roles");
  for (Switch which = 0; which < SWITCH_COUNT; which++) {
    if (parts[which] && has(schedule, which))
      text_printf(text, ", %s", parts[which]);
    if (which == SWITCH_WARP_SPECIALIZE && has_issuer(graphs, schedule))
      text_printf(text, ", an issuer");
  }
  text_printf(text, ", %d block%s to an SM", schedule->price.blocks, schedule->price.blocks > 1 ? "s" : "");
}

void report_choice(Compile *c, const Graphs *graphs, const Schedule *chosen, const Schedule *runner_up) {
  static const char *const units[UNIT_KINDS] = {"issue slots", "special functions", "tensor cores",
                                                "shared memory", "the way from L2"};
  Text text = {.arena = c->arena};
  describe(&text, graphs, chosen);
  text_printf(&text, "; priced for the %s, with %s busy %.0f%% of the time", graphs->card->name,
              units[chosen->price.busiest], 100 * chosen->price.busy);
  if (runner_up) {
    double excess = 100 * (runner_up->price.cycles / chosen->price.cycles - 1);
    text_printf(&text, "; the next best (");
    describe(&text, graphs, runner_up);
    if (fabs(excess) < 1)
      text_printf(&text, ") is priced the same");
    else
      text_printf(&text, ") is priced %.0f%% %s", fabs(excess),
                  excess > 0 ? "higher" : "lower, too little to be sure of");
  }
  c->schedule = text_chars(&text);
}
