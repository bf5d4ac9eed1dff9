// Says what bounds a kernel and where its time goes, for people and as JSON.
#include "Estimate/estimate.h"
#include "Support/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { ESTIMATE_VERSION = 1, LINES_SHOWN = 5 };
#define BOUNDING_USE 0.6 // A unit that is so busy is the bound, though stalls remain.
#define POOR_FILL 0.7
#define LAUNCH_BOUND                                                                                         \
  1.25 // A kernel that takes no more launches' time than this would gain nothing from more blocks.

typedef enum { USE_TENSOR, USE_DRAM, USE_L2, USE_SHARED, USE_SPECIAL, USE_ISSUE, USES } Use;
static const char *const use_names[USES] = {"tensor cores",      "DRAM",       "L2", "shared memory",
                                            "special functions", "issue slots"};

typedef struct {
  const char *file;
  uint32_t line;
  double share;
} Line;
typedef VEC(Line) Lines;

typedef struct {
  const Model *model;
  const Forecast *forecast;
  const dotptx_timing *timing;
  double uses[USES]; // Shares of the whole GPU's rate, over the whole time.
  Lines lines;
} Report;

// The pipes of arithmetic count as issue slots, since each keeps its instructions from being issued.
static void find_uses(Report *report) {
  const Card *card = report->model->card;
  const Totals *totals = &report->forecast->totals;
  double microseconds = report->forecast->microseconds;
  double sm_cycles = microseconds * report->forecast->mhz * card->multiprocessors,
         cycles = sm_cycles * PARTITIONS;
  double issue = fmax(fmax(totals->cycles[UNIT_ISSUE], totals->cycles[UNIT_ALU]),
                      fmax(totals->cycles[UNIT_FMA], totals->cycles[UNIT_F64]));
  const double uses[USES] = {[USE_TENSOR] = totals->cycles[UNIT_TENSOR] / cycles,
                             [USE_DRAM] = totals->dram_effort / (microseconds * card->dram_gb_per_s * 1000),
                             [USE_L2] = totals->l2_effort / (microseconds * card->l2_gb_per_s * 1000),
                             [USE_SHARED] = totals->cycles[UNIT_SHARED] / sm_cycles,
                             [USE_SPECIAL] = totals->cycles[UNIT_SPECIAL] / cycles,
                             [USE_ISSUE] = issue / cycles};
  for (Use use = 0; use < USES; use++)
    report->uses[use] = fmin(uses[use], 1);
}

static const char *find_bound(const Report *report) {
  Use busiest = 0;
  for (Use use = 0; use < USES; use++)
    busiest = report->uses[use] > report->uses[busiest] ? use : busiest;
  if (report->uses[busiest] >= BOUNDING_USE)
    return use_names[busiest];
  bool is_mostly_launch =
      report->forecast->microseconds < LAUNCH_BOUND * report->model->card->launch_microseconds;
  return report->forecast->fill < POOR_FILL && !is_mostly_launch ? "too few blocks" : "latency";
}

// ---- Lines.

static int by_place(const void *left, const void *right) {
  const Line *a = left, *b = right;
  int by_file = strcmp(a->file, b->file);
  return by_file ? by_file : (a->line > b->line) - (a->line < b->line);
}

static int by_share(const void *left, const void *right) {
  const Line *a = left, *b = right;
  return a->share != b->share ? (a->share < b->share) - (a->share > b->share) : by_place(a, b);
}

// For each instruction, how many times more often it runs than the replay has seen.
static double *find_scales(const Model *model) {
  const EmuTrace *trace = &model->trace;
  double *scales = NEW(model->arena, double, trace->op_count);
  for (size_t warp = 0; warp < (size_t)trace->blocks * trace->warps_per_block; warp++)
    FOR_EACH (event, trace->warps[warp].events)
      scales[event.op] += event.kind == EMU_EVENT_RUN;
  for (uint32_t first = 0; first < trace->op_count; first = trace->ops[first].segment_end) {
    double scale = scales[first] > 0 ? trace->ops[first].runs / scales[first] : 0;
    for (uint32_t pc = first; pc < trace->ops[first].segment_end; pc++)
      scales[pc] = scale;
  }
  return scales;
}

// For each instruction: its waits, and its share of the steps that it is in.
static double *find_times(const Model *model, const Replay *replay) {
  double *times = arena_copy(model->arena, replay->waited, model->trace.op_count * sizeof *times);
  double *step_weights = NEW(model->arena, double, model->step_count);
  FOR_EACH (part, model->parts)
    step_weights[part.step] += part.weight;
  FOR_EACH (part, model->parts)
    times[part.op] += replay->worked[part.step] * part.weight / step_weights[part.step];
  return times;
}

static Lines find_lines(const Model *model, const Replay *replay) {
  const double *scales = find_scales(model), *times = find_times(model, replay);
  Lines each = {0}, lines = {.at = NEW(model->arena, Line, model->trace.op_count)};
  double sum = 0;
  for (size_t pc = 0; pc < model->trace.op_count; pc++) {
    Line line = {model->trace.ops[pc].file, model->trace.ops[pc].line, times[pc] * scales[pc]};
    sum += line.share;
    if (line.share > 0)
      PUSH(model->arena, each, line);
  }
  if (!each.count)
    return lines;
  qsort(each.at, each.count, sizeof(Line), by_place);
  FOR_EACH (line, each) {
    if (!lines.count || by_place(&lines.at[lines.count - 1], &line) != 0)
      lines.at[lines.count++] = (Line){line.file, line.line, 0};
    lines.at[lines.count - 1].share += line.share / sum;
  }
  qsort(lines.at, lines.count, sizeof(Line), by_share);
  return lines;
}

// ---- The two forms.

static double waves_of(const Model *model) {
  return (double)model->trace.clusters / ((double)model->sites * model->occupancy.blocks);
}

static const char *as_text(Arena *arena, const Report *report) {
  const Model *model = report->model;
  const dotptx_timing *timing = report->timing;
  Text text = {.arena = arena};
  text_printf(&text, "%s on %s: an estimated %.1f us, bound by %s\n", model->kernel, timing->gpu,
              timing->microseconds, timing->bound);
  text_printf(&text, "  %.1f TFLOP/s, and %.0f GB/s of DRAM\n  busy:", timing->tflops, timing->gb_per_s);
  for (Use use = 0; use < USES; use++)
    text_printf(&text, "%s %s %.0f%%", use ? "," : "", use_names[use], 100 * report->uses[use]);
  text_printf(&text, "\n  blocks: %llu, in %.2f waves of %u on each of %u SMs, limited by %s\n",
              (unsigned long long)model->trace.clusters * model->trace.blocks, waves_of(model),
              model->occupancy.blocks, model->sites * model->trace.blocks, model->occupancy.limiter);
  text_printf(&text, "  registers: %u", model->registers);
  if (model->spill_store_bytes)
    text_printf(&text, ", and %u bytes spilled", model->spill_store_bytes);
  text_printf(&text, "\n  where the warps spend their time:\n");
  for (size_t i = 0; i < report->lines.count && i < LINES_SHOWN; i++)
    text_printf(&text, "    %3.0f%%  %s:%u\n", 100 * report->lines.at[i].share, report->lines.at[i].file,
                report->lines.at[i].line);
  text_printf(&text, "  %s\n", model->card->trust);
  return text_chars(&text);
}

// The rate of arithmetic if the busiest of its units never paused.
static double peak_tflops(const Report *report) {
  bool uses_tensor_cores = report->uses[USE_TENSOR] > 0;
  const Card *card = report->model->card;
  return uses_tensor_cores ? report->timing->tflops / report->uses[USE_TENSOR]
                           : 2 * card->core->f32_lanes * card->multiprocessors * card->mhz / 1e6;
}

static const char *as_json(Arena *arena, const Report *report) {
  const Model *model = report->model;
  const dotptx_timing *timing = report->timing;
  const Totals *totals = &report->forecast->totals;
  json_t *uses = json_object(), *lines = json_array();
  for (Use use = 0; use < USES; use++)
    JSON_ADD(uses, {use_names[use], json_real(report->uses[use])});
  FOR_EACH (line, report->lines)
    json_array_append_new(lines,
                          JSON_OBJECT({"file", json_text(line.file)}, {"line", json_integer(line.line)},
                                      {"share", json_real(line.share)}));
  return json_finish(
      arena, JSON_OBJECT({"version", json_integer(ESTIMATE_VERSION)}, {"estimated", json_true()},
                         {"kernel", json_text(model->kernel)}, {"gpu", json_text(timing->gpu)},
                         {"microseconds", json_real(timing->microseconds)},
                         {"bound", json_text(timing->bound)}, {"tflops", json_real(timing->tflops)},
                         {"gb_per_s", json_real(timing->gb_per_s)}, {"trust", json_text(timing->trust)},
                         {"busy", uses}, {"operations", json_real(round(totals->operations))},
                         {"dram_bytes", json_real(round(totals->dram_bytes))},
                         {"l2_bytes", json_real(round(totals->l2_bytes))},
                         {"peak_tflops", json_real(peak_tflops(report))},
                         {"peak_gb_per_s", json_real(model->card->dram_gb_per_s)},
                         {"mhz", json_real(round(report->forecast->mhz))},
                         {"blocks", json_integer((json_int_t)(model->trace.clusters * model->trace.blocks))},
                         {"blocks_per_sm", json_integer(model->occupancy.blocks)},
                         {"limiter", json_text(model->occupancy.limiter)},
                         {"waves", json_real(waves_of(model))}, {"registers", json_integer(model->registers)},
                         {"spill_bytes", json_integer(model->spill_store_bytes)}, {"lines", lines}));
}

void estimate_report(const Model *model, const Forecast *forecast, dotptx_estimation *out) {
  Report report = {model, forecast, &out->timing, .lines = find_lines(model, &forecast->replay)};
  find_uses(&report);
  out->timing = (dotptx_timing){.gpu = model->card->name,
                                .microseconds = forecast->microseconds,
                                .bound = find_bound(&report),
                                .tflops = forecast->totals.operations / forecast->microseconds / 1e6,
                                .gb_per_s = forecast->totals.dram_bytes / forecast->microseconds / 1e3,
                                .trust = model->card->trust};
  out->text = as_text(&out->arena, &report);
  out->json = as_json(&out->arena, &report);
}
