// Chooses the cluster to trace, and finds how the rest of the grid differs from it.
#include "Emulator/Run/run.h"
#include "Emulator/Trace/tracer.h"

#include <assert.h>
#include <math.h>

enum {
  MOST_WEIGHED = 1024, // Clusters whose work is counted by a survey,
  MOST_RUN_WHOLE = 8,  // or else by running all their warps,
  STEPS_FOR_WHOLE_RUNS = 1500000,
  INSTRUCTIONS_PER_ACCESS = 200, // An access to global memory weighs as much.
  SURVEYED_WAVES = 4,
  MOST_SURVEYED = 4096,
};
#define SURVEYED_TRAFFIC_SHARE 0.04 // A buffer with less of the traffic is not worth a survey.
#define TYPICAL_WORK_TOLERANCE 0.1

typedef struct {
  uint64_t cluster;
  Work work;
} Sample;
typedef VEC(Sample) Samples;

// One cluster from each of `count` equal parts of the grid. Its place in the part follows the golden ratio,
// so as to fall in with no period of the grid's.
static uint64_t cluster_in_part(uint64_t clusters, size_t part, size_t count) {
  double within = fmod((double)part * 0.6180339887498949, 1);
  return clusters == count ? part : (uint64_t)(((double)part + within) * (double)clusters / (double)count);
}

static size_t busiest_warp(const EmuTrace *trace) {
  size_t busiest = 0;
  for (size_t warp = 0; warp < (size_t)trace->blocks * trace->warps_per_block; warp++)
    busiest = trace->warps[warp].instructions > trace->warps[busiest].instructions ? warp : busiest;
  return busiest;
}

static bool weigh_by_survey(Arena *arena, const Tracer *first, Samples *samples) {
  uint64_t grid = first->launch->first_wave;
  uint64_t *clusters = NEW(arena, uint64_t, MOST_WEIGHED);
  Work *work = NEW(arena, Work, MOST_WEIGHED);
  size_t wanted, done = grid < MOST_WEIGHED ? (size_t)grid : MOST_WEIGHED;
  do { // If it runs out of steps, the next try spreads as many as it managed over the whole grid.
    wanted = done;
    for (size_t i = 0; i < wanted; i++)
      clusters[i] = cluster_in_part(grid, i, wanted);
    if (!survey_work(first, (uint32_t)busiest_warp(&first->trace) * LANES, clusters, &done, work))
      return false;
  } while (done < wanted);
  for (size_t i = 0; i < done; i++)
    PUSH(arena, *samples, (Sample){clusters[i], work[i]});
  return true;
}

static Work work_of(const Tracer *tracer) {
  Work work = {.instructions = (double)tracer->trace.warps[busiest_warp(&tracer->trace)].instructions};
  for (uint32_t pc = 0; pc < tracer->listing->count; pc++)
    if (trace_is_global_access(tracer->listing, pc))
      work.accesses += (double)tracer->tallies[pc].lanes / tracer->launch->threads;
  return work;
}

static double weight_of(Sample sample) {
  return sample.work.instructions + INSTRUCTIONS_PER_ACCESS * sample.work.accesses;
}

// So few must be spread along every axis. A cluster that cannot run alone is left out.
static void weigh_by_running(Arena *arena, const Tracer *first, Samples *samples) {
  const Launch *launch = first->launch;
  uint64_t along_x = launch->grid[0] / launch->cluster[0], rows = launch->clusters / along_x,
           steps = first->steps;
  size_t count = launch->first_wave < MOST_RUN_WHOLE ? (size_t)launch->first_wave : MOST_RUN_WHOLE;
  PUSH(arena, *samples, (Sample){0, work_of(first)});
  for (size_t i = 1; i < count && steps < STEPS_FOR_WHOLE_RUNS; i++) {
    size_t part = i % 2 ? count - (i + 1) / 2 : i / 2; // From both ends, in case the steps run out.
    uint64_t x = part * (along_x - 1) / (count - 1), row = cluster_in_part(rows, part, count) % rows;
    uint64_t cluster = (row * along_x + x) % launch->first_wave;
    Arena passing = {0};
    Tracer other = *first;
    other.detail = 0;
    if (!trace_cluster(&other, &passing, cluster))
      PUSH(arena, *samples, (Sample){cluster, work_of(&other)});
    steps += other.steps;
    arena_free(&passing);
  }
}

// Clusters that end at once must not make the typical one small, however many they are. So in the mean that
// it is nearest to, each counts by its accesses, or if none has any, by its work.
static Sample typical_sample(const Samples *samples) {
  assert(samples->count);
  bool has_accesses = false;
  FOR_EACH (sample, *samples)
    has_accesses |= sample.work.accesses > 0;
  double sum = 0, counted = 0;
  FOR_EACH (sample, *samples) {
    double count = has_accesses ? sample.work.accesses : weight_of(sample);
    sum += count * weight_of(sample);
    counted += count;
  }
  double mean = sum / counted;
  Sample best = samples->at[0];
  FOR_EACH (sample, *samples) {
    double distance = fabs(weight_of(best) - mean);
    if (distance > TYPICAL_WORK_TOLERANCE * mean && fabs(weight_of(sample) - mean) < distance)
      best = sample;
  }
  return best;
}

static void weigh_against(Arena *arena, const Samples *samples, Sample typical, EmuTrace *trace) {
  double *weights = NEW(arena, double, samples->count);
  FOR_EACH (sample, *samples) {
    double weight = weights[trace->weight_count++] = weight_of(sample) / weight_of(typical);
    double traffic = typical.work.accesses > 0 ? sample.work.accesses / typical.work.accesses : weight;
    trace->mean_traffic += traffic / (double)samples->count;
  }
  trace->weights = weights;
}

static void fill_in_ops(const Tracer *tracer) {
  const Listing *listing = tracer->listing;
  for (uint32_t pc = 0, first = 0; pc < listing->count; pc++) {
    EmuOp *op = &listing->ops[pc];
    first = starts_segment(listing, pc) ? pc : first;
    op->runs = (double)tracer->tallies[first].entries;
    op->acts = trace_counts_acts(listing, pc) ? (double)tracer->tallies[pc].acts : op->runs;
    op->traffic = trace_mean_traffic(&tracer->tallies[pc]);
  }
}

// Returns the buffer's share of the sectors that are read, and the instruction that reads it first.
static double find_first_read(const Tracer *tracer, size_t buffer, uint32_t *first) {
  double all = 0, own = 0;
  for (uint32_t pc = 0; pc < tracer->listing->count; pc++) {
    const EmuOp *op = &tracer->listing->ops[pc];
    double sectors = op->acts * op->traffic.global_sectors;
    if (sectors <= 0 || (op->kind != EMU_OP_LOAD && op->kind != EMU_OP_COPY && op->kind != EMU_OP_BULK_LOAD))
      continue;
    all += sectors;
    if (op->traffic.buffer != buffer)
      continue;
    if (own <= 0 || tracer->tallies[pc].first_step < tracer->tallies[*first].first_step)
      *first = pc;
    own += sectors;
  }
  return own > 0 ? own / all : 0;
}

// Whether the traced cluster passes through the starts of others, as under a causal mask or a stencil. Those
// then share bytes though their starts differ.
static bool starts_overlap(const Tracer *tracer, const uint64_t *starts, size_t count) {
  const uint64_t *touched = NULL;
  for (const uint64_t *start = starts; start < starts + count; start++) {
    if (!trace_has_touched(tracer, *start))
      continue;
    if (touched && *touched != *start)
      return true;
    touched = start;
  }
  return false;
}

static EmuBufferUse use_of_buffer(Arena *arena, const Tracer *tracer, size_t buffer, uint64_t resident) {
  EmuBufferUse use = {.bytes = tracer->launch->regions[buffer].bytes};
  uint32_t first = 0;
  if (find_first_read(tracer, buffer, &first) < SURVEYED_TRAFFIC_SHARE)
    return use;
  use.start_count = (size_t)fmin(fmin((double)tracer->launch->first_wave, (double)resident * SURVEYED_WAVES),
                                 MOST_SURVEYED);
  uint64_t *starts = NEW(arena, uint64_t, use.start_count);
  survey_starts(tracer, first, &use.start_count, starts);
  use.starts = starts;
  use.start_count = starts_overlap(tracer, starts, use.start_count) ? 0 : use.start_count;
  return use;
}

static void keep_warps(Arena *arena, EmuTrace *trace) {
  size_t warps = (size_t)trace->blocks * trace->warps_per_block;
  trace->warps = arena_copy(arena, trace->warps, warps * sizeof *trace->warps);
  for (EmuWarpTrace *warp = trace->warps; warp < trace->warps + warps; warp++)
    warp->events.at = arena_copy(arena, warp->events.at, warp->events.count * sizeof(EmuEvent));
  trace->gaps.at = arena_copy(arena, trace->gaps.at, trace->gaps.count * sizeof(EmuGap));
}

static const char *sample_grid(Arena *arena, Arena *passing, Tracer *tracer, uint64_t resident,
                               EmuTrace *trace) {
  const char *error = trace_cluster(tracer, passing, 0);
  if (error)
    return error;
  Samples samples = {0};
  if (!weigh_by_survey(arena, tracer, &samples))
    weigh_by_running(arena, tracer, &samples);
  Sample typical = typical_sample(&samples);
  if (typical.cluster && (error = trace_cluster(tracer, passing, typical.cluster)))
    return error;
  fill_in_ops(tracer);
  *trace = tracer->trace;
  keep_warps(arena, trace);
  trace->ops = tracer->listing->ops;
  trace->op_count = tracer->listing->count;
  trace->register_count = tracer->listing->module->register_count;
  trace->clusters = tracer->launch->first_wave;
  weigh_against(arena, &samples, typical, trace);
  trace->buffers = NEW(arena, EmuBufferUse, tracer->launch->region_count + 1);
  for (; trace->buffer_count < tracer->launch->region_count; trace->buffer_count++)
    trace->buffers[trace->buffer_count] = use_of_buffer(arena, tracer, trace->buffer_count, resident);
  return NULL;
}

const char *emu_trace(Arena *arena, const EmuModule *module, const EmuLaunch *request,
                      EmuTraceOptions options, EmuTrace *trace) {
  pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  Launch launch = {.module = module, .options = request->options, .memory_lock = &lock};
  launch.options.no_checks = true;
  launch.options.waivers = UINT32_MAX;
  launch.options.schedule = EMU_SCHEDULE_EARLY;
  launch.options.seed = 0;
  const char *error = emu_prepare_launch(arena, request, &launch);
  if (error)
    return error;
  uint64_t resident = (options.resident_blocks + launch.cluster_blocks - 1) / launch.cluster_blocks;
  if (module->cancels_clusters)
    launch.first_wave = resident < launch.clusters ? resident : launch.clusters;
  Listing listing = trace_list(arena, module);
  Tracer tracer = {.listing = &listing,
                   .launch = &launch,
                   .decides_branches = slice_of_branches(arena, &listing, WITH_STRONG_WRITES).runs,
                   .slice = trace_first_slice(arena, &listing),

                   .detail = options.detail};
  Arena passing = {0};
  error = copy_string(arena, sample_grid(arena, &passing, &tracer, resident, trace));
  arena_free(&passing);
  return error;
}
