#include "Estimate/units.h"

#include <math.h>

enum {
  SLOT_CYCLES = 32,

  OUTWARD_BYTES_A_CYCLE = 32, // From one SM to L2.
  WRITE_QUEUE_CYCLES = 128,   // A warp goes on while its stores queue for no longer.
  LOAD_MEMORY_CYCLES = 2000,  // How far back a channel's load looks.
  WGMMA_LATENCY = 65,         // From FlashGPU-Sim,
  BULK_ISSUE_CYCLES = 44,     // as is this.
  BULK_LATENCY = 105,         // Beyond that of a load, from HPMLL/NVIDIA-Hopper-Benchmark.
  TENSOR_MMA_LATENCY = 130,   // From SemiAnalysis's microbench-blackwell.
};

#define PACE_MARGIN 1.25 // Lets a copy make up for slots that others have filled.
#define SLOWEST_PACE 0.05

static double later(double a, double b) { return a > b ? a : b; }

// Books `cycles` from `start` on, but no more than the share `pace` of any slot. Returns when they are over.
static double book(Calendar *calendar, double start, double cycles, double pace) {
  int64_t slot = (int64_t)(start / SLOT_CYCLES);
  double first_room = (double)(slot + 1) * SLOT_CYCLES - start, most = pace * SLOT_CYCLES, end = start;
  for (bool is_first = true; cycles > 1e-6; slot++, is_first = false) {
    size_t entry = (size_t)slot % CALENDAR_SLOTS;
    if (calendar->slots[entry] != slot) {
      calendar->slots[entry] = slot;
      calendar->used[entry] = 0;
    }
    double used = calendar->used[entry], room = SLOT_CYCLES - used;
    room = is_first && first_room < room ? first_room : room;
    room = most < room ? most : room;
    double taken = cycles < room ? cycles : room;
    calendar->used[entry] += (float)taken;
    cycles -= taken;
    end = later((double)slot * SLOT_CYCLES + used, is_first ? start : 0) + taken;
  }
  return end;
}

static double take(double *free, double now, double cycles) { return *free = later(*free, now) + cycles; }

static double take_channel(Channel *channel, double now, double bytes) {
  double cycles = bytes * channel->cycles_a_byte, passed = later(now - channel->load_time, 0);
  channel->load = channel->load / (1 + passed / LOAD_MEMORY_CYCLES) + cycles / LOAD_MEMORY_CYCLES;
  channel->load_time += passed;
  return take(&channel->free, now, cycles);
}

// Requests of other SMs come at random, so they wait for each other long before the channel is full.
static double crowding(const Channel *channel) {
  double load = channel->load < 1 ? channel->load : 1;
  return 1 + load * load;
}

Units units_new(Arena *arena, const Model *model, Scenario scenario) {
  const Card *card = model->card;
  double share = scenario.resident / scenario.clusters_at_once, gigacycles = scenario.mhz / 1000;
  return (Units){.model = model,
                 .sms = NEW(arena, Sm, model->trace.blocks),
                 .l2.cycles_a_byte = gigacycles / (card->l2_gb_per_s * share),
                 .dram.cycles_a_byte = gigacycles / (card->dram_gb_per_s * share),
                 .latency_scale = scenario.mhz / card->mhz};
}

double units_work(Units *units, Sm *sm, unsigned partition, double now, const Step *step) {
  now += step->delay;
  double end = now + step->cycles;
  for (Unit unit = 0; unit < PARTITION_UNITS; unit++) {
    double demand = step->demands[unit];
    if (demand > 0)
      end = later(end, take(&sm->free[partition][unit], now, demand) - step->overhangs[unit]);
  }
  if (step->demands[UNIT_SHARED] > 0)
    end = later(end, book(&sm->shared, now, step->demands[UNIT_SHARED], 1) - step->overhangs[UNIT_SHARED]);
  if (step->spill_bytes > 0)
    end = later(end, units_write(units, sm, now,
                                 &(Transfer){.l2_bytes = step->spill_bytes, .l2_effort = step->spill_bytes})
                         .start);
  return end;
}

// It takes as long as the slower of the tensor cores and shared memory, which it reads evenly meanwhile.
static Interval multiply(Sm *sm, double *free, double now, const Cost *cost) {
  double start = later(*free, now);
  *free = later(start + cost->later_tensor, book(&sm->shared, start, cost->later_shared, 1));
  return (Interval){start, *free};
}

Interval units_wgmma(Sm *sm, unsigned partition, double now, const Cost *cost) {
  Interval busy = multiply(sm, &sm->tensor_free[partition], now, cost);
  return (Interval){busy.start, busy.end + WGMMA_LATENCY};
}

Interval units_tensor_work(Sm *sm, double now, const Cost *cost) {
  Interval busy = multiply(sm, &sm->tensor_free[0], now, cost);
  return (Interval){busy.start, busy.end + TENSOR_MMA_LATENCY};
}

// A request takes as long as a whole line does, however few of its sectors it wants.
static double cycles_of_requests(const Units *units, const Transfer *transfer) {
  return transfer->requests * LINE_BYTES / units->model->card->core->l2_bytes_a_cycle;
}

static double receive(const Units *units, Sm *sm, double now, const Transfer *transfer) {
  return take(&sm->inward_free, now, cycles_of_requests(units, transfer));
}

static double latency_of(const Units *units, const Transfer *transfer) {
  const Card *card = units->model->card;
  double beyond_l2 = (card->dram_latency - card->l2_latency) * transfer->far_share;
  double crowded = card->l2_latency * crowding(&units->l2) + beyond_l2 +
                   card->dram_latency * transfer->far_share * (crowding(&units->dram) - 1);
  return crowded * transfer->act_share * units->latency_scale;
}

// Returns when the last byte has left L2.
static double fetch(Units *units, double now, const Transfer *transfer) {

  return later(take_channel(&units->l2, now, transfer->l2_effort),
               take_channel(&units->dram, now, transfer->dram_effort));
}

double units_read(Units *units, Sm *sm, double now, const Transfer *transfer) {
  double latency = latency_of(units, transfer);
  return later(fetch(units, now, transfer), receive(units, sm, now, transfer)) + latency;
}

// L2 writes back at its leisure, so DRAM's part is left to the sum over the whole launch.
Interval units_write(Units *units, Sm *sm, double now, const Transfer *transfer) {
  double cycles = later(transfer->l2_bytes / OUTWARD_BYTES_A_CYCLE, cycles_of_requests(units, transfer));
  double end =
      later(take(&sm->outward_free, now, cycles), take_channel(&units->l2, now, transfer->l2_effort));
  return (Interval){later(now, end - WRITE_QUEUE_CYCLES), end};
}

// A copy fills shared memory as its bytes come, and so leaves room there for others.
static double book_evenly(Sm *sm, Interval during, double cycles) {
  double pace = cycles / later(during.end - during.start, cycles);
  return cycles > 0 ? later(during.end,
                            book(&sm->shared, during.start, cycles, later(pace * PACE_MARGIN, SLOWEST_PACE)))
                    : during.end;
}

double units_bulk_load(Units *units, uint32_t issuer, uint32_t ranks, double now, uint32_t op) {
  const Model *model = units->model;
  const Transfer *transfer = &model->transfers[op];
  now = take(&units->sms[issuer].bulk_free, now, BULK_ISSUE_CYCLES) - BULK_ISSUE_CYCLES;
  double latency = latency_of(units, transfer) + BULK_LATENCY, first = later(now, units->l2.free);
  double fetched = fetch(units, now, transfer), end = now;
  for (uint32_t rank = 0; rank < model->trace.blocks; rank++) {
    if (!(ranks >> rank & 1))
      continue;
    Sm *sm = &units->sms[rank];
    Interval arrival = {later(first, sm->inward_free) + latency,
                        later(fetched, receive(units, sm, now, transfer)) + latency};
    end = later(end, book_evenly(sm, arrival, model->costs[op].later_shared));
  }
  return end;
}

double units_bulk_store(Units *units, Sm *sm, double now, uint32_t op) {
  now = take(&sm->bulk_free, now, BULK_ISSUE_CYCLES) + BULK_LATENCY;
  double start = later(now, sm->outward_free),
         end = units_write(units, sm, now, &units->model->transfers[op]).end;
  return book_evenly(sm, (Interval){start, end}, units->model->costs[op].later_shared);
}
