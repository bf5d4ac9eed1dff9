// Estimates how long a launch takes on a card. docs/estimate.md explains the model; its parts, in order:
//
//   costs.c     what each PTX instruction asks of each unit of an SM
//   caches.c    how much of each access L1, L2 and DRAM serve
//   steps.c     each segment of the code, cut into short steps; reorder.c first orders it as ptxas would
//   replay.c    the warps of the blocks that share an SM take those steps, and queue for units.c
//   waves.c     from one SM to the whole grid
//   report.c    the bound, the lines, and the text; timeline.c has the picture's data
//
// Time is in cycles of the SM's clock, except where a name says otherwise.
#ifndef DOTPTX_ESTIMATE_ESTIMATE_H
#define DOTPTX_ESTIMATE_ESTIMATE_H

#include "Emulator/trace.h"
#include "Target/cards.h"
#include "Target/occupancy.h"

#include <dotptx/dotptx.h>

enum { REPLAY_DETAIL = 20000 };    // About how many events a replay takes.
enum { BLOCK_START_CYCLES = 140 }; // An SM starts no more than one block in so many.
enum { PARTITIONS = 4, WARP_LANES = 32 };

// Each of an SM's partitions has its own of the first, and a warp keeps to one partition.
typedef enum {
  UNIT_ISSUE,
  UNIT_ALU,
  UNIT_FMA,
  FIRST_SLOW_UNIT,
  UNIT_F64 = FIRST_SLOW_UNIT,
  UNIT_SPECIAL,
  UNIT_TENSOR,
  UNIT_TENSOR_MEMORY,
  PARTITION_UNITS,
  UNIT_SHARED = PARTITION_UNITS, // The path through shared memory and L1.
  UNITS
} Unit;

// Of one instruction, each time that a warp reaches it.
typedef struct {
  float cycles[UNITS];
  float latency;     // Until its result can be used, unless that depends on global memory.
  float stall;       // For which it holds up its warp, beyond its issue.
  bool is_alias;     // It only renames what it reads.
  float spill_share; // Of all the kernel's spills and reloads. `cycles` has them already.
  double operations; // Of arithmetic; a multiply-add is two.
  // What it starts and does not wait for: on the tensor cores, and in shared memory.
  float later_tensor, later_shared;
} Cost;

// Of one instruction that touches global memory, each time that a warp reaches it, or for a bulk copy, each
// time that it acts.
typedef struct {
  double l2_bytes, requests, dram_bytes;
  double l2_effort, dram_effort; // The bytes that each could have moved in the time that these take it.
  double far_share; // How likely it is to wait for DRAM, if only for what another block has asked for.
  double act_share;
} Transfer;

typedef enum { STEP_WORK, STEP_AWAIT_LOAD, STEP_START } StepKind;

typedef struct {
  StepKind kind;
  uint32_t op; // The load that is awaited, or what is started; of work, the instruction that takes longest.
  uint32_t number;     // Among all steps of work.
  float delay, cycles; // Of work: first a stall, and then what it takes a warp that has the SM to itself.
  float demands[UNITS];
  float overhangs[UNITS]; // How much of each demand may be left when the warp goes on.
  float spill_bytes;      // That go to L2, or come from it.
} Step;
typedef VEC(Step) Steps;

// An instruction's part in a step of work.
typedef struct {
  uint32_t op, step;
  float weight;
} Part;

typedef struct {
  Arena *arena;
  const Card *card;
  const Target *target;
  const char *kernel;
  bool has_warm_l2;
  uint32_t registers, spill_store_bytes, spill_load_bytes; // Of each thread.
  uint32_t shared_bytes;                                   // Of each block.
  EmuTrace trace;
  Occupancy occupancy;
  uint32_t sites;                     // Groups of as many SMs as a cluster has blocks.
  Cost *costs;                        // For each instruction,
  Transfer *transfers;                // likewise,
  Steps *steps;                       // and for each that starts a segment.
  double reload_miss_share;           // Of spilled registers, those that L1 does not keep.
  uint32_t *load_numbers, load_count; // The instructions that read global memory, numbered from 0.
  VEC(Part) parts;                    // Those of one step stand together.
  uint32_t step_count;
} Model;

// ---- costs.c, caches.c and steps.c, in this order.

void estimate_costs(Model *model);
void estimate_transfers(Model *model);
void estimate_steps(Model *model);

static inline bool reads_global(const EmuOp *op) {
  return op->traffic.global_sectors > 0 && op->kind != EMU_OP_STORE && op->kind != EMU_OP_BULK_STORE;
}
static inline bool is_bulk(const EmuOp *op) {
  return op->kind == EMU_OP_BULK_LOAD || op->kind == EMU_OP_BULK_STORE;
}
// How many times a cluster does what the instruction's Transfer and later work describe.
static inline double times_started(const EmuOp *op) { return op->kind > EMU_OP_BRANCH ? op->acts : op->runs; }

static inline bool is_awaited_load(const EmuOp *op) { return reads_global(op) && op->write_count; }

// ---- reorder.c

// These two keep a time for each register.
static inline float operands_ready(const EmuOp *op, const float *ready) {
  float time = 0;
  for (uint32_t i = 0; i < op->read_count; i++)
    time = ready[op->reads[i]] > time ? ready[op->reads[i]] : time;
  return time;
}
static inline void set_results(const EmuOp *op, float *ready, float time) {
  for (uint32_t i = 0; i < op->write_count; i++)
    ready[op->writes[i]] = time;
}

// The instructions from `first` to `end`, which no branch parts. `ready` must be all zeros, and is so again
// afterwards.
const uint32_t *estimate_order(const Model *model, uint32_t first, uint32_t end, float *ready);

// ---- replay.c

// Neighbouring warps that do about as much are taken to have one role.
static inline bool leads_role(const EmuTrace *trace, uint32_t warp) {
  uint32_t in_block = warp % trace->warps_per_block;
  if (in_block % PARTITIONS == 0)
    return true;
  uint64_t own = trace->warps[warp].instructions, before = trace->warps[warp - 1].instructions;
  return 3 * own < 2 * before || 3 * before < 2 * own;
}

typedef enum { SPAN_WORK, SPAN_WAIT, SPAN_TENSOR, SPAN_MEMORY } SpanKind;

typedef struct {
  SpanKind kind;
  uint32_t slot, warp; // The cluster's place on its SMs, and the warp within it.
  uint32_t op;
  double start, end;
} Span;
typedef VEC(Span) Spans;

typedef struct {
  uint32_t resident, rounds; // So many clusters at once on the SMs, so many times over.
  double clusters_at_once;   // On the whole GPU. They share L2 and DRAM.
  double mhz;
  bool keeps_spans;
} Scenario;

typedef struct {
  double cycles, round_cycles; // Until all have ended, and what a round takes among others.
  bool is_stuck;
  double *waited, *worked; // By the warps that compute most: for each instruction, and each step of work.
  Spans spans;
} Replay;

Replay estimate_replay(const Model *model, Scenario scenario);

// ---- waves.c

// What the whole grid asks for.
typedef struct {
  double cycles[UNITS]; // Summed over all that there are of the unit.
  double operations, l2_bytes, l2_effort, dram_bytes, dram_effort, dram_write_bytes;
} Totals;

typedef struct {
  double microseconds, mhz;
  double fill; // The share of the time for which an SM has blocks, on average.
  Totals totals;
  Replay replay; // Of the waves that take longest.
} Forecast;

Forecast estimate_waves(const Model *model, bool keeps_spans);

// ---- report.c and timeline.c

struct dotptx_estimation {
  Arena arena;
  dotptx_timing timing;
  const char *text, *json, *timeline;
};

void estimate_report(const Model *model, const Forecast *forecast, dotptx_estimation *out);
const char *estimate_timeline(Arena *arena, const Model *model, const Forecast *forecast);

#endif
