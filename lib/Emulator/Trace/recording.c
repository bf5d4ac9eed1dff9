// Records the warps' events, and leaves out the later trips of long loops.
//
// Warps take turns trip by trip, so that whenever recording stops or starts, all are at about the same
// place. It starts again at the first segment that nobody has run yet.
#include "Emulator/Trace/tracer.h"

enum {
  INSTRUCTIONS_PER_DETAIL = 12, // About as many cost a replay as much as one event does.
  LATER_STRETCH_DIVISOR = 4,
  ANCHOR_SPAN_DIVISOR = 4,
};

static void add_event(Tracer *tracer, const Warp *warp, EmuEvent event, uint64_t detail) {
  if (!tracer->detail_left)
    return;
  PUSH(tracer->arena, tracer->trace.warps[warp->number].events, event);
  tracer->detail_left -= detail < tracer->detail_left ? detail : tracer->detail_left;
}

void trace_event(Warp *warp, EmuEventKind kind, uint32_t subject) {
  add_event(tracer_of(warp), warp, (EmuEvent){kind, origin_of(warp), subject}, 1);
}

// The segment that marks trips of the outermost loop of the gap: the rarest of those that ran in it, and
// through a good part of the stretch before it. Returns how often it ran in that stretch, or zero.
static uint32_t find_anchor(const Tracer *tracer, size_t warp, uint32_t *anchor) {
  typedef struct {
    uint32_t count;
    size_t first, last;
  } Runs;
  const WarpProgress *progress = &tracer->progress[warp];
  const EmuWarpTrace *recorded = &tracer->trace.warps[warp];
  Runs *all = NEW(tracer->arena, Runs, tracer->listing->count);
  for (size_t i = progress->first_event; i < recorded->events.count; i++) {
    Runs *runs = &all[recorded->events.at[i].op];
    if (recorded->events.at[i].kind == EMU_EVENT_RUN)
      *runs = (Runs){runs->count + 1, runs->count ? runs->first : i, i};
  }
  size_t least_span = (recorded->events.count - progress->first_event) / ANCHOR_SPAN_DIVISOR;
  uint32_t fewest = 0;
  for (uint32_t pc = 0; pc < tracer->listing->count; pc++) {
    if (progress->ran_in_gap[pc] && all[pc].last - all[pc].first > least_span &&
        (!fewest || all[pc].count < fewest)) {
      fewest = all[pc].count;
      *anchor = pc;
    }
  }
  return fewest;
}

static double instructions_between(const Tracer *tracer, const EmuEvent *first, const EmuEvent *last) {
  double instructions = 0;
  for (const EmuEvent *event = first; event < last; event++)
    if (event->kind == EMU_EVENT_RUN)
      instructions += tracer->listing->ops[event->op].segment_end - event->op;
  return instructions;
}

// The first quarter of the trips is no measure, as pipelines fill then. Without an anchor, all that the warp
// has recorded must serve.
static void describe_gap(Tracer *tracer, size_t warp) {
  const EmuWarpTrace *recorded = &tracer->trace.warps[warp];
  uint32_t anchor = 0, trips = find_anchor(tracer, warp, &anchor), trip = 0;
  EmuGap gap = {.warp = warp, .last_event = recorded->events.count - 1};
  for (size_t i = tracer->progress[warp].first_event; trips && i < recorded->events.count; i++) {
    if (recorded->events.at[i].kind != EMU_EVENT_RUN || recorded->events.at[i].op != anchor)
      continue;
    gap.first_event = trip++ == trips / 4 ? i : gap.first_event;
    gap.last_event = i;
  }
  double measured = instructions_between(tracer, &recorded->events.at[gap.first_event],
                                         &recorded->events.at[gap.last_event]);
  gap.times = measured > 0 ? (double)tracer->progress[warp].gap_instructions / measured : 0;
  PUSH(tracer->arena, tracer->trace.gaps, gap);
}

void trace_close_gap(Tracer *tracer) {
  size_t warps = (size_t)tracer->trace.blocks * tracer->trace.warps_per_block, busiest = 0;
  for (size_t warp = 0; warp < warps; warp++)
    if (tracer->progress[warp].gap_instructions > tracer->progress[busiest].gap_instructions)
      busiest = warp;
  if (tracer->progress[busiest].gap_instructions && tracer->trace.warps[busiest].events.count)
    describe_gap(tracer, busiest);
  for (size_t warp = 0; warp < warps; warp++) {
    WarpProgress *progress = &tracer->progress[warp];
    progress->first_event = tracer->trace.warps[warp].events.count;
    progress->gap_instructions = 0;
    memset(progress->ran_in_gap, 0, tracer->listing->count);
  }
}

static void end_trip(Warp *warp, WarpProgress *progress) {
  Cluster *cluster = warp->cluster;
  bool only_polls = cluster->last_poll > progress->last_trip_step;
  cluster->progressed |= !only_polls;
  progress->last_trip_step = cluster->steps;
  progress->trips++;
  if (warp->lanes == warp->live && !only_polls) // A poll ends the turn by itself.
    emu_yield(warp);
}

// A GPU joins lanes where their paths meet, wherever that is in the text. Returns whether these are to wait.
static bool lets_others_catch_up(Warp *warp, WarpProgress *progress, const Instr *in) {
  const uint32_t *depths = tracer_of(warp)->listing->depths, *origins = excerpt_of(warp)->origins.at;
  bool is_ahead = false;
  FOR_EACH_LANE (lane, warp->live & ~warp->lanes & ~warp->parked)
    is_ahead |= depths[origins[warp->pcs[lane]]] < depths[origin_of(warp)];
  progress->deferred = is_ahead && progress->deferred != in ? in : NULL;
  if (progress->deferred) {
    warp->pc--;
    emu_yield(warp);
  }
  return progress->deferred;
}

static bool retries_mbarrier(const Warp *warp) {
  return warp->polled && has_prefix(warp->polled->opcode, "mbarrier");
}

void trace_enter_segment(Warp *warp, const Instr *in) {
  if (retries_mbarrier(warp))
    return;
  Tracer *tracer = tracer_of(warp);
  WarpProgress *progress = &tracer->progress[warp->number];
  if (lets_others_catch_up(warp, progress, in))
    return;
  uint32_t pc = origin_of(warp), length = tracer->listing->ops[pc].segment_end - pc;
  bool is_new = !tracer->tallies[pc].entries++;
  uint64_t least_detail = tracer->detail / LATER_STRETCH_DIVISOR;
  if (is_new && !tracer->detail_left && tracer->detail)
    trace_close_gap(tracer);
  if (is_new && tracer->detail_left < least_detail)
    tracer->detail_left = least_detail;
  tracer->trace.warps[warp->number].instructions += length;
  if (!tracer->detail_left) {
    progress->gap_instructions += length;
    progress->ran_in_gap[pc] = true;
  }
  add_event(tracer, warp, (EmuEvent){EMU_EVENT_RUN, pc, 0}, 1 + length / INSTRUCTIONS_PER_DETAIL);
  if (tracer->listing->depths[pc] <= progress->depth)
    end_trip(warp, progress);
  progress->depth = tracer->listing->depths[pc];
}
