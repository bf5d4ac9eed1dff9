// Decides which level of memory serves each access. Unless it is said to be warm, L2 holds none of the
// launch's data at the start, as in a benchmark that flushes it.
//
// Bytes come from a cache if the same block has touched them lately, or another block has. Blocks of one wave
// run in step, so all that read the same bytes share one fetch, though they all wait for it. Blocks of later
// waves find what the waves in between have not pushed out.
#include "Estimate/estimate.h"
#include "Support/map.h"

#include <math.h>
#include <string.h>

enum { SLICE_BYTES_A_CYCLE = 64 };

// L2 has two halves, each near some of the SMs, and data that both need lies in both.
#define USEFUL_L2_SHARE 0.5
// These are fitted.
#define DRIFT 0.04 // As a share of a block's time.
#define MOST_OUT_OF_STEP 0.5
#define HALF_LINE_SLOWDOWN 0.45
#define ONE_LINE_SLOWDOWN 0.08
#define DIRTY_SHARE 0.6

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
  double sectors, visits;
} Sharing;

// After the first wave, blocks that share an SM do not keep pace with others, and the longer they run, the
// further they drift. This is the chance that one no longer finds in L2 what another has fetched.
static double share_out_of_step(const Model *model, double wave_bytes) {
  double drifted_bytes = model->occupancy.blocks > 1 ? DRIFT * wave_bytes : 0;
  return MOST_OUT_OF_STEP * (1 - exp(-drifted_bytes / l2_capacity(model) / MOST_OUT_OF_STEP));
}

typedef struct {
  double readers, fetches, waits;
} Reads;

// Counts each start once in each wave, and less if an earlier wave has left its bytes in L2.
static void share_by_starts(const Model *model, const EmuBufferUse *use, double wave_bytes,
                            Sharing *sharing) {
  typedef struct {
    size_t wave;
    double miss;
  } Visit;
  Map visits = {.arena = model->arena};
  size_t wave_size = (size_t)clusters_at_once(model);
  double out_of_step = isinf(wave_bytes) ? 0 : share_out_of_step(model, wave_bytes);
  Reads first = {0}, later = {0};
  for (size_t i = 0; i < use->start_count; i++) {
    if (!use->starts[i])
      continue;
    size_t wave = i / wave_size;
    Reads *reads = wave ? &later : &first;
    Visit **visit = (Visit **)map_slot(&visits, &use->starts[i], sizeof use->starts[i]);
    if (!*visit || (*visit)->wave != wave) {
      double miss =
          *visit ? 1 - survival((double)(wave - (*visit)->wave) * wave_bytes, l2_capacity(model)) : 1;
      *visit = arena_copy(model->arena, &(Visit){wave, miss}, sizeof(Visit));
      reads->fetches += miss;
    } else if (wave) {
      reads->fetches += out_of_step;
    }
    reads->waits += (*visit)->miss;
    reads->readers++;
  }
  // The later waves that have been seen stand for all.
  double scale = later.readers > 0
                     ? (double)(model->trace.clusters - wave_size) / (double)(use->start_count - wave_size)
                     : 0;
  double readers = first.readers + scale * later.readers;
  if (readers > 0) {
    sharing->fetch_share = (first.fetches + scale * later.fetches) / readers;
    sharing->far_share = (first.waits + scale * later.waits) / readers;
  }
}

// Whatever the order of the blocks, a buffer that stays in L2 is fetched once. If the order is not known,
// that is taken to hold for any buffer.
static void limit_by_size(const Model *model, const EmuBufferUse *use, double footprint, Sharing *sharing) {
  double once =
      (double)use->bytes / (sharing->bytes * model->trace.mean_traffic * (double)model->trace.clusters);
  if (once >= sharing->fetch_share)
    return;
  // The more often it is read, the less of the other buffers comes between one time and the next.
  double size = (double)use->bytes, between = size + fmax(footprint - size, 0) * once / sharing->fetch_share;
  double stays = use->start_count ? survival(between, l2_capacity(model)) : 1;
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
    sharings[op->traffic.buffer].sectors += op->acts * op->traffic.global_sectors;
    sharings[op->traffic.buffer].visits += op->acts * op->traffic.visits;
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
    double cold = model->has_warm_l2 ? 1 - survival(footprint, l2_capacity(model)) : 1;
    sharings[i].fetch_share *= cold;
    sharings[i].far_share *= cold;
  }
  return sharings;
}

static bool passes_through_l1(const EmuOp *op) {
  if (op->kind == EMU_OP_COPY)
    return emu_opcode_is(op->opcode, "cp.ca");
  return op->kind == EMU_OP_LOAD && !strstr(op->opcode, ".cg") && !strstr(op->opcode, ".cv") &&
         !strstr(op->opcode, ".volatile") && !strstr(op->opcode, "no_allocate");
}

// DRAM opens a row for each visit, and at half a line or less that is what it spends its time on. A tensor
// map has L2 fetch whole lines.
static double dram_slowdown(const EmuOp *op, const Sharing *sharing) {
  double lines = sharing->visits > 0 && !is_bulk(op)
                     ? SECTOR_BYTES * sharing->sectors / sharing->visits / LINE_BYTES
                     : 2;
  return 1 + HALF_LINE_SLOWDOWN * fmin(fmax(2 - 2 * lines, 0), 1) +
         ONE_LINE_SLOWDOWN * fmin(fmax(2 - lines, 0), 1);
}

// So of the boxes that go along a line, only the first waits for DRAM.
static double share_that_fetches(const EmuOp *op) {
  return is_bulk(op) ? op->traffic.global_sectors * SECTOR_BYTES / op->traffic.global_lines / LINE_BYTES : 1;
}

// A slice of L2 serves one request in a cycle, or one sector of an atomic. Each line belongs to one slice.
static double l2_effort(const Model *model, const EmuOp *op) {
  const EmuTraffic *traffic = &op->traffic;
  if (op->kind != EMU_OP_ATOMIC)
    return fmax(traffic->global_sectors * SECTOR_BYTES, traffic->global_lines * SLICE_BYTES_A_CYCLE);
  double slices = model->card->l2_gb_per_s * 1000 / model->card->mhz / SLICE_BYTES_A_CYCLE;
  double lines = ceil((double)(model->trace.buffers[traffic->buffer].bytes + 1) / LINE_BYTES);
  return traffic->global_sectors * SLICE_BYTES_A_CYCLE * fmax(slices / lines, 1);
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
  double crossings = op->kind == EMU_OP_ATOMIC ? 2 : 1; // It is fetched, and written back.
  double dram_bytes = bytes * uncached * sharing.fetch_share * crossings;
  return (Transfer){.l2_bytes = bytes * (1 - in_l1),
                    .requests = traffic->global_lines * acts * (1 - in_l1),
                    .dram_bytes = dram_bytes,
                    .l2_effort = l2_effort(model, op) * acts * (1 - in_l1),
                    .dram_effort = dram_bytes * dram_slowdown(op, &sharing),
                    .far_share = uncached * sharing.far_share * share_that_fetches(op),
                    .act_share = acts * (1 - in_l1)};
}

// What ran before has left L2 full of its results, which must be written to DRAM to make room.
static void add_write_backs(Model *model) {
  const EmuTrace *trace = &model->trace;
  double bytes = 0;
  for (size_t pc = 0; pc < trace->op_count; pc++)
    bytes += times_started(&trace->ops[pc]) * model->transfers[pc].dram_bytes * trace->mean_traffic *
             (double)trace->clusters;
  double written_back = DIRTY_SHARE * fmin(bytes, model->card->l2_mib * (1 << 20));
  for (size_t pc = 0; bytes > 0 && pc < trace->op_count; pc++)
    model->transfers[pc].dram_effort += model->transfers[pc].dram_bytes * written_back / bytes;
}

void estimate_transfers(Model *model) {
  const EmuTrace *trace = &model->trace;
  const Sharing *sharings = share_buffers(model);
  model->transfers = NEW(model->arena, Transfer, trace->op_count);
  for (size_t pc = 0; pc < trace->op_count; pc++)
    if (trace->ops[pc].traffic.global_sectors > 0)
      model->transfers[pc] = transfer_of(model, &trace->ops[pc], sharings);
  if (!model->has_warm_l2)
    add_write_backs(model);
  model->load_numbers = NEW(model->arena, uint32_t, trace->op_count);
  for (size_t pc = 0; pc < trace->op_count; pc++)
    model->load_numbers[pc] = reads_global(&trace->ops[pc]) ? model->load_count++ : 0;
  double threads = (double)model->occupancy.blocks * trace->warps_per_block * WARP_LANES;
  model->reload_miss_share = 1 - survival(threads * model->spill_store_bytes, l1_capacity(model));
}
