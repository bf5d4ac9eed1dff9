// Decides which level of memory serves each access. L2 is empty when the launch starts, as in a benchmark
// that flushes it.
//
// Bytes come from a cache if the same block has touched them lately, or another block has. Blocks of one wave
// run in step, so all that read the same bytes share one fetch, though they all wait for it. Blocks of later
// waves find what the waves in between have not pushed out.
#include "Estimate/estimate.h"
#include "Support/map.h"

#include <math.h>
#include <string.h>

// L2 has two halves, each near some of the SMs, and data that both need lies in both.
#define USEFUL_L2_SHARE 0.5

// The chance that a line is still there after so many other bytes.
static double survival(double bytes_since, double capacity) {
  return capacity > 0 ? fmin(fmax(1.5 - bytes_since / capacity, 0), 1) : 0;
}

static double l2_capacity(const Model *model) { return model->card->l2_mib * (1 << 20) * USEFUL_L2_SHARE; }

static double l1_capacity(const Model *model) {
  return model->card->core->l1_bytes - (double)model->occupancy.blocks * model->shared_bytes;
}

static double clusters_at_once(const Model *model) {
  return fmin((double)model->trace.clusters, (double)model->sites * model->occupancy.blocks);
}

static double cached_for_own_block(const Model *model, const EmuTraffic *traffic) {
  return traffic->repeated_share *
         survival(traffic->reuse_distance * clusters_at_once(model), l2_capacity(model));
}

// How the clusters share one buffer.
typedef struct {
  double bytes;       // That one cluster does not find cached by itself.
  double fetch_share; // Of those, what it fetches from DRAM,
  double far_share;   // and what it waits for DRAM for.
} Sharing;

// Counts each start once in each wave, and less if an earlier wave has left its bytes in L2.
static void share_by_starts(const Model *model, const EmuBufferUse *use, double wave_bytes,
                            Sharing *sharing) {
  Map last_waves = {.arena = model->arena};
  size_t wave_size = (size_t)clusters_at_once(model), first_count = 0;
  double fetches[2] = {0}, waits[2] = {0}; // In the first wave, and in the others.
  // Blocks that share an SM do not keep pace with each other, and the longer they run, the further they
  // drift.
  double drift = 0.02 * (model->occupancy.blocks > 1 ? 0 * (model->occupancy.blocks - 2) + 1 : 0);
  double out_of_step =
      isinf(wave_bytes) ? 0 : 0.5 * (1 - exp(-drift * wave_bytes / l2_capacity(model) / 0.5));
  typedef struct {
    size_t wave;
    double miss;
  } Visit;
  for (size_t i = 0; i < use->start_count; i++) {
    size_t wave = i / wave_size, later = wave ? 1 : 0;
    Visit **visit = (Visit **)map_slot(&last_waves, &use->starts[i], sizeof use->starts[i]);
    if (!*visit || (*visit)->wave != wave) {
      double miss =
          *visit ? 1 - survival((double)(wave - (*visit)->wave) * wave_bytes, l2_capacity(model)) : 1;
      *visit = arena_copy(model->arena, &(Visit){wave, miss}, sizeof(Visit));
      fetches[later] += miss;
    } else if (wave) {
      fetches[later] += out_of_step;
    }
    waits[later] += (*visit)->miss;
    first_count += !wave;
  }
  double clusters = (double)model->trace.clusters, later_count = (double)(use->start_count - first_count);
  double first_scale = later_count > 0 ? 1 : clusters / (double)first_count;
  double later_scale = later_count > 0 ? (clusters - (double)first_count) / later_count : 0;
  sharing->fetch_share = (fetches[0] * first_scale + fetches[1] * later_scale) / clusters;
  sharing->far_share = (waits[0] * first_scale + waits[1] * later_scale) / clusters;
}

// Whatever the order of the blocks, a buffer that stays in L2 is fetched once. If the order is not known,
// that is taken to hold for any buffer.
static void limit_by_size(const Model *model, const EmuBufferUse *use, double footprint, Sharing *sharing) {
  double once = (double)use->bytes / (sharing->bytes * (double)model->trace.clusters);
  if (once >= sharing->fetch_share)
    return;
  double stays = use->start_count ? survival(footprint, l2_capacity(model)) : 1;
  double fetch_share = once + (sharing->fetch_share - once) * (1 - stays);
  sharing->far_share *= fetch_share / sharing->fetch_share;
  sharing->fetch_share = fetch_share;
}

static Sharing *share_buffers(const Model *model) {
  const EmuTrace *trace = &model->trace;
  Sharing *sharings = NEW(model->arena, Sharing, trace->buffer_count + 1);
  double written = 0;
  for (const EmuOp *op = trace->ops; op < trace->ops + trace->op_count; op++) {
    double bytes = op->acts * op->traffic.global_sectors * SECTOR_BYTES *
                   (1 - cached_for_own_block(model, &op->traffic));
    *(reads_global(op) ? &sharings[op->traffic.buffer].bytes : &written) += bytes;
  }
  // First as if nothing outlived a wave, which tells how much a wave brings in.
  double wave_bytes = written * clusters_at_once(model), footprint = 0;
  for (size_t i = 0; i < trace->buffer_count; i++) {
    sharings[i].fetch_share = sharings[i].far_share = 1;
    if (trace->buffers[i].start_count)
      share_by_starts(model, &trace->buffers[i], INFINITY, &sharings[i]);
    double size = (double)trace->buffers[i].bytes, fetched = sharings[i].bytes * sharings[i].fetch_share;
    wave_bytes += fmin(fetched * clusters_at_once(model), size);
    footprint += fmin(fetched * (double)trace->clusters, size);
  }
  for (size_t i = 0; i < trace->buffer_count; i++) {
    if (trace->buffers[i].start_count)
      share_by_starts(model, &trace->buffers[i], wave_bytes, &sharings[i]);
    if (sharings[i].bytes > 0)
      limit_by_size(model, &trace->buffers[i], footprint, &sharings[i]);
  }
  return sharings;
}

static bool passes_through_l1(const EmuOp *op) {
  if (op->kind == EMU_OP_COPY)
    return emu_opcode_is(op->opcode, "cp.ca");
  return op->kind == EMU_OP_LOAD && !strstr(op->opcode, ".cg") && !strstr(op->opcode, ".cv") &&
         !strstr(op->opcode, ".volatile") && !strstr(op->opcode, "no_allocate");
}

static Transfer transfer_of(const Model *model, const EmuOp *op, const Sharing *sharings) {
  const EmuTraffic *traffic = &op->traffic;
  double acts = op->acts / times_started(op), bytes = traffic->global_sectors * SECTOR_BYTES * acts;
  double blocks_on_sm = ceil(clusters_at_once(model) / model->sites);
  double in_l1 =
      passes_through_l1(op)
          ? traffic->repeated_share * survival(traffic->reuse_distance * blocks_on_sm, l1_capacity(model))
          : 0;
  double uncached = 1 - fmax(cached_for_own_block(model, traffic), in_l1);
  Sharing sharing = reads_global(op) ? sharings[traffic->buffer] : (Sharing){.fetch_share = 1};
  return (Transfer){.l2_bytes = bytes * (1 - in_l1),
                    .requests = traffic->global_lines * acts * (1 - in_l1),
                    .dram_bytes = bytes * uncached * sharing.fetch_share,
                    .far_share = uncached * sharing.far_share,
                    .act_share = acts * (1 - in_l1)};
}

void estimate_transfers(Model *model) {
  const EmuTrace *trace = &model->trace;
  const Sharing *sharings = share_buffers(model);
  model->transfers = NEW(model->arena, Transfer, trace->op_count);
  for (size_t pc = 0; pc < trace->op_count; pc++)
    if (trace->ops[pc].traffic.global_sectors > 0)
      model->transfers[pc] = transfer_of(model, &trace->ops[pc], sharings);
  model->load_numbers = NEW(model->arena, uint32_t, trace->op_count);
  for (size_t pc = 0; pc < trace->op_count; pc++)
    model->load_numbers[pc] = reads_global(&trace->ops[pc]) ? model->load_count++ : 0;
  double threads = (double)model->occupancy.blocks * trace->warps_per_block * WARP_LANES;
  model->reload_miss_share = 1 - survival(threads * model->spill_store_bytes, l1_capacity(model));
}
