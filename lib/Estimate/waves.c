// From replays of one SM to the time of the whole grid.
//
// Clusters are dealt out to the GPU's slots as those come free. Until the last has started, every slot is
// taken. After that fewer share each SM, L2 and DRAM, so that tail is timed by a replay of its own.
#include "Estimate/estimate.h"

#include <math.h>

enum {
  DEALT_WAVES = 6, // Earlier ones only add their mean.
  MOST_ROUNDS = 4,
};
#define BUFFERED_WRITE_SHARE 0.25 // Of L2: what may still be there, unwritten, when the launch ends.
#define DRAM_POWER_SHARE 0.2      // Fitted: the power of busy DRAM, beside that of busy tensor cores.
#define CLOCK_TOLERANCE 0.03

// In units of the traced cluster's time.
typedef struct {
  double full, tail;    // Until the last cluster starts, and from then on.
  double tail_clusters; // How many run during the tail, on average.
  double work;          // Of all clusters.
} Deal;

static double weight_of(const EmuTrace *trace, uint64_t cluster) {
  return trace->weights[(size_t)((double)cluster * (double)trace->weight_count / (double)trace->clusters)];
}

// That of an average cluster, where the traced one's is 1.
static double mean_weight(const EmuTrace *trace) {
  double sum = 0;
  for (size_t i = 0; i < trace->weight_count; i++)
    sum += trace->weights[i];
  return sum / (double)trace->weight_count;
}

// Replaces the earliest time of a heap.
static void replace_earliest(double *heap, size_t count, double time) {
  size_t at = 0;
  for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
    child += child + 1 < count && heap[child + 1] < heap[child];
    if (heap[child] >= time)
      break;
    heap[at] = heap[child];
  }
  heap[at] = time;
}

static Deal deal(const Model *model) {
  const EmuTrace *trace = &model->trace;
  size_t slots = (size_t)model->sites * model->occupancy.blocks;

  uint64_t waves = trace->clusters / slots, skipped = waves > DEALT_WAVES ? waves - DEALT_WAVES : 0;
  double *ends = NEW(model->arena, double, slots), last_start = 0, dealt_work = 0;
  for (uint64_t cluster = skipped * slots; cluster < trace->clusters; cluster++) {
    last_start = ends[0];
    dealt_work += weight_of(trace, cluster);
    replace_earliest(ends, slots, last_start + weight_of(trace, cluster));
  }
  Deal deal = {.work = skipped ? mean_weight(trace) * (double)trace->clusters : dealt_work};
  deal.full = (deal.work - dealt_work) / (double)slots + last_start;
  double tail_work = 0;
  for (size_t slot = 0; slot < slots; slot++) {
    deal.tail = fmax(deal.tail, ends[slot] - last_start);
    tail_work += fmax(ends[slot] - last_start, 0);
  }
  deal.tail_clusters = tail_work / deal.tail;
  return deal;
}

static Totals sum_over_grid(const Model *model, double work) {
  Totals totals = {0};
  for (size_t pc = 0; pc < model->trace.op_count; pc++) {
    const EmuOp *op = &model->trace.ops[pc];
    const Cost *cost = &model->costs[pc];
    double runs = op->runs * work, starts = times_started(op) * work;
    for (Unit unit = 0; unit < UNITS; unit++)
      totals.cycles[unit] += runs * cost->cycles[unit];
    // A tcgen05 instruction takes the tensor cores of all partitions, on one SM or two.
    double sms = emu_opcode_is(op->opcode, "tcgen05.cta_group::2") ? 2 : 1;
    totals.cycles[UNIT_TENSOR] +=
        starts * cost->later_tensor * (op->kind == EMU_OP_WGMMA ? 1 : PARTITIONS * sms);
    totals.cycles[UNIT_SHARED] += starts * cost->later_shared * sms;
    totals.operations += starts * cost->operations;
    const Transfer *transfer = &model->transfers[pc];
    double transfers = times_started(op) * model->trace.mean_traffic * (double)model->trace.clusters;
    totals.l2_bytes += transfers * transfer->l2_bytes;
    totals.l2_effort += transfers * transfer->l2_effort;
    totals.dram_bytes += transfers * transfer->dram_bytes;
    totals.dram_effort += transfers * transfer->dram_effort;
    totals.dram_write_bytes += reads_global(op) ? 0 : transfers * transfer->dram_bytes;
  }
  return totals;
}

// Later rounds fall out of step with each other, which matters only for clusters that are short.
static uint32_t rounds_to_replay(const Model *model, double rounds) {
  size_t events = 0;
  for (size_t warp = 0; warp < (size_t)model->trace.blocks * model->trace.warps_per_block; warp++)
    events += model->trace.warps[warp].events.count;
  double affordable = floor((double)REPLAY_DETAIL / (double)(events * model->occupancy.blocks + 1) / 4);
  return model->occupancy.blocks > 1 && affordable >= MOST_ROUNDS && rounds >= 2 ? MOST_ROUNDS : 1;
}

static double cycles_at(const Model *model, const Deal *deal, Scenario full, Forecast *forecast) {
  Scenario tail = {.resident = (uint32_t)ceil(deal->tail_clusters / model->sites - 1e-9),
                   .rounds = 1,
                   .clusters_at_once = deal->tail_clusters,
                   .mhz = full.mhz,
                   .keeps_spans = full.keeps_spans && deal->full < deal->tail};
  full.keeps_spans &= !tail.keeps_spans;
  forecast->replay = estimate_replay(model, tail);
  double cycles = deal->tail * forecast->replay.cycles;
  if (deal->full <= 0)
    return cycles;
  Replay steady = estimate_replay(model, full);
  steady.is_stuck |= forecast->replay.is_stuck;
  if (deal->full >= deal->tail)
    forecast->replay = steady;
  return cycles + deal->full * steady.round_cycles;
}

// Busy tensor cores draw so much power that the clock drops. How busy they are depends on the clock in turn.
static double clock_under_load(const Model *model, const Totals *totals, double cycles, double mhz) {
  const Card *card = model->card;
  double busy = totals->cycles[UNIT_TENSOR] / (cycles * card->multiprocessors * PARTITIONS);
  double dram_busy = totals->dram_bytes / (cycles / mhz * 1000 * card->dram_gb_per_s);
  return card->mhz -
         (card->mhz - card->loaded_mhz) * fmin(busy, 1) * (1 + DRAM_POWER_SHARE * fmin(dram_busy, 1));
}

// A replay leaves out DRAM's part in writes, and sees only one kind of cluster. No unit may beat its rate for
// that.
static double least_microseconds(const Card *card, const Totals *totals, double mhz) {
  double buffered = fmin(totals->dram_write_bytes, card->l2_mib * (1 << 20) * BUFFERED_WRITE_SHARE);
  double least =
      fmax((totals->dram_effort - buffered) / card->dram_gb_per_s, totals->l2_effort / card->l2_gb_per_s) /
      1000;
  for (Unit unit = 0; unit < UNITS; unit++)
    least = fmax(least, totals->cycles[unit] / card->multiprocessors /
                            (unit < PARTITION_UNITS ? PARTITIONS : 1) / mhz);
  return least;
}

Forecast estimate_waves(const Model *model, bool keeps_spans) {
  const Card *card = model->card;
  Deal dealt = deal(model);
  Forecast forecast = {.totals = sum_over_grid(model, dealt.work)};
  Scenario full = {.resident = model->occupancy.blocks,
                   .rounds = rounds_to_replay(model, dealt.full),
                   .clusters_at_once = (double)model->sites * model->occupancy.blocks,
                   .mhz = card->mhz,
                   .keeps_spans = keeps_spans};
  double cycles = cycles_at(model, &dealt, full, &forecast);
  forecast.mhz = clock_under_load(model, &forecast.totals, cycles, full.mhz);
  if (forecast.mhz < card->mhz * (1 - CLOCK_TOLERANCE)) {
    full.mhz = forecast.mhz;
    cycles = cycles_at(model, &dealt, full, &forecast);
    forecast.mhz = clock_under_load(model, &forecast.totals, cycles, full.mhz);
  }
  cycles = fmax(cycles, (double)model->trace.clusters / model->sites * BLOCK_START_CYCLES);
  forecast.microseconds =
      card->launch_microseconds +
      fmax(cycles / forecast.mhz, least_microseconds(card, &forecast.totals, forecast.mhz));
  double tail_fill = fmin(dealt.tail_clusters / model->sites, 1);
  forecast.fill = (dealt.full + dealt.tail * tail_fill) / (dealt.full + dealt.tail);
  return forecast;
}
