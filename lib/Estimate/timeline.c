// Writes a replay's spans in the Chrome trace format: a process for each block, and a thread for each of its
// roles and units.
#include "Estimate/estimate.h"
#include "Support/json.h"
#include "Support/map.h"

#include <math.h>
#include <string.h>

enum { TENSOR_TRACK = 100, MEMORY_TRACK = 101 }; // After those of the warps.

typedef struct {
  const char *name, *category;
  uint32_t op;
  double start, end;
} Bar;

typedef struct {
  uint32_t process, thread;
  Bar open; // It grows while like spans follow.
} Track;

typedef struct {
  Arena *arena;
  const Model *model;
  double mhz;
  Map tracks_by_id;
  VEC(Track *) tracks;
  json_t *events;
} Timeline;

static const char *name_of_wait(const EmuOp *op) {
  switch (op->kind) {
  case EMU_OP_BARRIER:
  case EMU_OP_CLUSTER_WAIT: return "waits at a barrier";
  case EMU_OP_TEST: return "waits for an mbarrier";
  case EMU_OP_STORE: return "waits to store";
  case EMU_OP_WAIT_GROUP: return op->group == EMU_GROUP_WGMMA ? "waits for tensor cores" : "waits for copies";
  case EMU_OP_WAIT_ALL: return "waits for copies";
  default: return "waits for a load";
  }
}

static Bar bar_of(const Model *model, const Span *span) {
  const EmuOp *op = &model->trace.ops[span->op];
  Bar bar = {.op = span->op, .start = span->start, .end = span->end};
  switch (span->kind) {
  case SPAN_WORK:
    bar.name = op->kind == EMU_OP_MMA ? "multiplies" : "computes";
    bar.category = op->kind == EMU_OP_MMA ? "tensor" : "work";
    break;
  case SPAN_WAIT: bar.name = name_of_wait(op), bar.category = "wait"; break;
  case SPAN_TENSOR: bar.name = "multiplies", bar.category = "tensor"; break;
  case SPAN_MEMORY: bar.name = reads_global(op) ? "loads" : "stores", bar.category = "memory"; break;
  }
  return bar;
}

static void add_name(Timeline *timeline, const Track *track, const char *what, const char *name) {
  json_array_append_new(timeline->events, JSON_OBJECT({"ph", json_text("M")}, {"name", json_text(what)},
                                                      {"pid", json_integer(track->process)},
                                                      {"tid", json_integer(track->thread)},
                                                      {"args", JSON_OBJECT({"name", json_text(name)})}));
}

static const char *name_of_track(const Timeline *timeline, uint32_t warp, uint32_t thread) {
  const EmuTrace *trace = &timeline->model->trace;
  if (thread >= TENSOR_TRACK)
    return thread == TENSOR_TRACK ? "tensor cores" : "global memory";
  uint32_t count = 1;
  while (thread + count < trace->warps_per_block && !leads_role(trace, warp + count))
    count++;
  return count > 1 ? arena_format(timeline->arena, "warps %u to %u", thread, thread + count - 1)
                   : arena_format(timeline->arena, "warp %u", thread);
}

static Track *track_of(Timeline *timeline, const Span *span) {
  const EmuTrace *trace = &timeline->model->trace;
  uint32_t id[2] = {span->slot * trace->blocks + span->warp / trace->warps_per_block,
                    span->warp % trace->warps_per_block};
  if (span->kind == SPAN_TENSOR || span->kind == SPAN_MEMORY)
    id[1] = span->kind == SPAN_TENSOR ? TENSOR_TRACK : MEMORY_TRACK;
  Track **track = (Track **)map_slot(&timeline->tracks_by_id, id, sizeof id);
  if (!*track) {
    *track = arena_copy(timeline->arena, &(Track){.process = id[0], .thread = id[1]}, sizeof(Track));
    PUSH(timeline->arena, timeline->tracks, *track);
    add_name(timeline, *track, "process_name", arena_format(timeline->arena, "block %u (estimated)", id[0]));
    add_name(timeline, *track, "thread_name", name_of_track(timeline, span->warp, id[1]));
  }
  return *track;
}

// Whole nanoseconds, so that bars which touch do not overlap when they are read back.
static double microseconds(const Timeline *timeline, double cycles) {
  return round(cycles / timeline->mhz * 1000) / 1000;
}

static void close_bar(Timeline *timeline, const Track *track) {
  const Bar *bar = &track->open;
  double start = microseconds(timeline, bar->start), end = microseconds(timeline, bar->end);
  if (!bar->name || end <= start)
    return;
  const EmuOp *op = &timeline->model->trace.ops[bar->op];
  json_t *place =
      JSON_OBJECT({"line", json_text(arena_format(timeline->arena, "%s:%u", op->file, op->line))});
  json_array_append_new(timeline->events,
                        JSON_OBJECT({"ph", json_text("X")}, {"name", json_text(bar->name)},
                                    {"cat", json_text(bar->category)}, {"pid", json_integer(track->process)},
                                    {"tid", json_integer(track->thread)}, {"ts", json_real(start)},
                                    {"dur", json_real(end - start)}, {"args", place}));
}

static void add_bar(Timeline *timeline, Track *track, Bar bar) {
  const EmuOp *ops = timeline->model->trace.ops;
  Bar *open = &track->open;
  bool is_alike = open->name == bar.name && ops[open->op].line == ops[bar.op].line;
  if (is_alike && bar.start <= open->end) {
    open->end = fmax(open->end, bar.end);
  } else if (bar.end > open->end) {
    bar.start = fmax(bar.start, open->end);
    close_bar(timeline, track);
    *open = bar;
  }
}

const char *estimate_timeline(Arena *arena, const Model *model, const Forecast *forecast) {
  Timeline timeline = {model->arena, model, forecast->mhz, .tracks_by_id.arena = model->arena,
                       .events = json_array()};
  FOR_EACH_AT (span, forecast->replay.spans)
    add_bar(&timeline, track_of(&timeline, span), bar_of(model, span));
  FOR_EACH (track, timeline.tracks)
    close_bar(&timeline, track);
  json_t *about = JSON_OBJECT({"estimated", json_true()}, {"kernel", json_text(model->kernel)},
                              {"gpu", json_text(model->card->name)},
                              {"loops_cut_short", json_boolean(model->trace.gaps.count)});
  return json_finish(arena, JSON_OBJECT({"displayTimeUnit", json_text("ns")}, {"otherData", about},
                                        {"traceEvents", timeline.events}));
}
