#include "Transforms/Pipeline/expand.h"

#include "Transforms/Memory/plan_memory.h"

// `copies` leads from the ops that the schedule names to those of the kernel in hand. It is empty if they are
// the same.
static Op copy_of(const Map *copies, Op op) {
  void *copy = is_null(op) ? NULL : map_get(copies, op.ptr);
  return copy ? (Op){copy} : op;
}

static OpList copies_of(Compile *c, const Map *copies, OpList ops) {
  OpList list = {0};
  FOR_EACH (op, ops)
    PUSH(c->arena, list, copy_of(copies, op));
  return list;
}

static Feed copy_of_feed(Compile *c, const Map *copies, const Feed *planned) {
  Feed feed = *planned;
  feed.loop = copy_of(copies, feed.loop);
  feed.late = copy_of(copies, feed.late);
  feed.producers = copies_of(c, copies, feed.producers);
  feed.sums = (Sums){0};
  FOR_EACH (sum, planned->sums) {
    sum.buffer = result_of(copy_of(copies, definer(sum.buffer)));
    sum.start = copy_of(copies, sum.start);
    sum.mmas = copies_of(c, copies, sum.mmas);
    PUSH(c->arena, feed.sums, sum);
  }
  return feed;
}

// The loops are rebuilt on the way, so each takes its stages with it.
static Feeds hand_out(Compile *c, const Graphs *graphs, const Schedule *schedule, const Map *copies) {
  Feeds feeds = {0};
  FOR_EACH (graph, graphs->all) {
    if (kind_of(graph->loop) != OP_FOR)
      continue;
    Feed feed = copy_of_feed(c, copies, &schedule->feeds[graph->number]);
    set_int(feed.loop, MARK_STAGES, stages_of(schedule, graph));
    mark_trips_ahead(c, feed.producers, stages_of(schedule, graph) - 1);
    if (feed.producers.count)
      PUSH(c->arena, feeds, feed);
  }
  return feeds;
}

static Expansion expand_into(Compile *c, Op func, const Schedule *schedule, Feeds feeds) {
  Expansion made = {0};
  if (has(schedule, SWITCH_TILE_EPILOGUE))
    tile_epilogues(c, func);
  if (feeds.count)
    made.obstacle = specialize(c, func, feeds);
  if (made.obstacle.cause)
    return made;
  OpList loops = ops_of_kind(c->arena, func, OP_FOR);
  for (size_t i = loops.count; i--;) {
    Overlap overlap = {(int)int_attr(loops.at[i], MARK_STAGES, 1), has(schedule, SWITCH_OVERLAP_TILES),
                       feeds.count > 0, schedule->spending == SPEND_ON_SLOTS};
    remove_attr(loops.at[i], MARK_STAGES);
    if (overlap_trips(c, loops.at[i], overlap))
      made.spent = SPEND_ON_SLOTS;
  }
  if (schedule->hides_latency)
    made.spent = max_int(made.spent, hide_latency(c, func, schedule->spending));
  await_the_rest(c, func, schedule->reuse);
  sink_releases(c, func);
  remove_dead_code(c, func);
  made.fits = memory_fits(c, func, &made.shared_bytes, &made.tmem_columns);
  if (made.fits && feeds.count)
    made.obstacle = share_registers(c, func, made.shared_bytes, made.tmem_columns);
  made.fits &= !made.obstacle.cause;
  return made;
}

Expansion expand(Compile *c, const Graphs *graphs, const Schedule *schedule) {
  return expand_into(c, graphs->func, schedule, hand_out(c, graphs, schedule, &(Map){.arena = c->arena}));
}

Expansion expand_a_copy(const Compile *c, const Graphs *graphs, const Schedule *schedule) {
  Compile quiet = *c;
  quiet.options.remarks = quiet.options.explains = false;
  Op func = mlirOperationClone(graphs->func);
  Map copies = {.arena = c->arena};
  OpList originals = ops_in(c->arena, graphs->func), clones = ops_in(c->arena, func);
  for (size_t i = 0; i < originals.count; i++)
    if (!is_pure(originals.at[i]))
      map_set(&copies, originals.at[i].ptr, clones.at[i].ptr);
  Expansion made = expand_into(&quiet, func, schedule, hand_out(&quiet, graphs, schedule, &copies));
  mlirOperationDestroy(func);
  return made;
}
