// The order of PTX says little, since ptxas reorders it. This does much the same to a stretch of code: each
// instruction moves up as far as its operands, its unit, memory and a window allow. Loads from global memory
// are taken to be slow, so that other work comes between them and their uses.
#include "Estimate/estimate.h"

#include <math.h>
#include <stdlib.h>

enum {
  WINDOW = 96,       // How many instructions one may pass, before registers run short.
  LOAD_WINDOW = 400, // The same for loads from global memory.
  PLANNED_LOAD_LATENCY = 400,
};
#define JUST_BEFORE 0.125F

typedef struct {
  uint32_t pc, rank; // The rank breaks ties.
  float time;
} Placed;

static int by_time(const void *left, const void *right) {
  const Placed *a = left, *b = right;
  if (a->time != b->time)
    return a->time > b->time ? 1 : -1;
  return (a->rank > b->rank) - (a->rank < b->rank);
}

static void forget_registers(const EmuOp *first, const EmuOp *end, float *times) {
  for (const EmuOp *op = first; op < end; op++) {
    set_results(op, times, 0);
    for (uint32_t i = 0; i < op->read_count; i++)
      times[op->reads[i]] = 0;
  }
}

// ---- Loads from shared memory. ptxas puts them in the order of their uses, to save registers.

static float earlier_use(float use, float place) { return use > 0 && use < place ? use : place; }

// Each sinks to its first use, or to whatever it may not pass.
static Placed *sink_shared_loads(const Model *model, uint32_t first, uint32_t end, float *first_uses) {
  Placed *placed = NEW(model->arena, Placed, end - first);
  float limit = (float)(end - first);
  for (uint32_t pc = end; pc-- > first;) {
    const EmuOp *op = &model->trace.ops[pc];
    float place = (float)(pc - first);
    if ((op->kind == EMU_OP_LOAD && op->traffic.shared_bytes > 0) || model->costs[pc].is_alias) {
      float use = limit;
      for (uint32_t i = 0; i < op->write_count; i++)
        use = earlier_use(first_uses[op->writes[i]], use);
      place = fmaxf(place, use - JUST_BEFORE);
    } else if (op->kind != EMU_OP_LANEWISE && op->kind != EMU_OP_MMA && op->kind != EMU_OP_LOAD) {
      limit = place;
    }
    for (uint32_t i = 0; i < op->read_count; i++)
      first_uses[op->reads[i]] = earlier_use(first_uses[op->reads[i]], place);
    placed[pc - first] = (Placed){pc, pc, place};
  }
  forget_registers(&model->trace.ops[first], &model->trace.ops[end], first_uses);
  qsort(placed, end - first, sizeof *placed, by_time);
  return placed;
}

// ---- What keeps an instruction behind others, apart from its operands.

typedef struct {
  float read, written;
} LastAccesses;

typedef struct {
  LastAccesses shared, global;
  float fence, last; // The time of the last instruction that none may pass, and the latest of all.
  float unit_free[UNITS];
} Order;

static bool stays_in_place(const EmuOp *op) {
  return (op->kind >= EMU_OP_BRANCH && op->kind != EMU_OP_BARRIER) || op->kind == EMU_OP_WGMMA ||
         (op->kind == EMU_OP_WAIT_GROUP && op->group == EMU_GROUP_WGMMA);
}

// Each of these three returns the earliest time from `time` on that it allows.
static float after_memory(Order *order, const EmuOp *op, float time) {
  bool is_global = op->traffic.global_sectors > 0 && op->kind != EMU_OP_COPY;
  LastAccesses *last = is_global ? &order->global : &order->shared;
  time = fmaxf(time, stays_in_place(op) ? order->last : order->fence);
  switch (op->kind) {
  case EMU_OP_LOAD:
    time = fmaxf(time, last->written);
    last->read = fmaxf(last->read, time);
    break;
  case EMU_OP_STORE:
  case EMU_OP_ATOMIC:
  case EMU_OP_COPY:
  case EMU_OP_COMMIT_GROUP:
  case EMU_OP_WAIT_GROUP:
  case EMU_OP_WAIT_ALL:
  case EMU_OP_HINT: time = last->written = fmaxf(time, fmaxf(last->read, last->written)); break;
  case EMU_OP_BARRIER: // It orders memory, and lets arithmetic pass.
    time = fmaxf(fmaxf(time, fmaxf(order->shared.read, order->shared.written)),
                 fmaxf(order->global.read, order->global.written));
    order->shared.written = order->global.written = time;
    break;
  default: break;
  }
  order->fence = stays_in_place(op) ? time : order->fence;
  order->last = fmaxf(order->last, time);
  return time;
}

// A slow unit takes its work in order.
static float after_slow_units(const Order *order, const Cost *cost, float time) {
  for (Unit unit = FIRST_SLOW_UNIT; unit < UNITS; unit++)
    time = cost->cycles[unit] >= 1 ? fmaxf(time, order->unit_free[unit]) : time;
  return time;
}

// Quick arithmetic fills the gaps that the rest leaves, from the top down.
static float after_quick_units(Order *order, const Cost *cost, float time) {
  time = fmaxf(time, fminf(order->unit_free[UNIT_ISSUE], order->last));
  order->unit_free[UNIT_ISSUE] +=
      fmaxf(cost->cycles[UNIT_ISSUE], fmaxf(cost->cycles[UNIT_ALU], cost->cycles[UNIT_FMA]));
  return time;
}

static float place(Order *order, const EmuOp *op, const Cost *cost, float time) {
  time = after_memory(order, op, after_slow_units(order, cost, time));
  for (Unit unit = FIRST_SLOW_UNIT; unit < UNITS; unit++) {
    float sharers = unit == UNIT_SHARED ? PARTITIONS : 1;
    order->unit_free[unit] =
        cost->cycles[unit] >= 1 ? time + cost->cycles[unit] * sharers : order->unit_free[unit];
  }
  bool is_arithmetic = op->kind == EMU_OP_LANEWISE && cost->cycles[UNIT_ISSUE] > 0;
  return is_arithmetic ? after_quick_units(order, cost, time) : time;
}

const uint32_t *estimate_order(const Model *model, uint32_t first, uint32_t end, float *ready) {
  Placed *placed = sink_shared_loads(model, first, end, ready);
  float *issue_times = NEW(model->arena, float, end - first);
  size_t issued = 0;
  Order order = {0};
  for (uint32_t rank = 0; rank < end - first; rank++) {
    const EmuOp *op = &model->trace.ops[placed[rank].pc];
    const Cost *cost = &model->costs[placed[rank].pc];
    size_t window = is_awaited_load(op) ? LOAD_WINDOW : WINDOW;
    float earliest = fmaxf(operands_ready(op, ready), issued > window ? issue_times[issued - window] : 0);
    float time = place(&order, op, cost, earliest);
    set_results(op, ready, time + (is_awaited_load(op) ? PLANNED_LOAD_LATENCY : cost->latency));
    placed[rank] = (Placed){placed[rank].pc, rank, time};
    if (cost->cycles[UNIT_ISSUE] > 0)
      issue_times[issued++] = time;
  }
  forget_registers(&model->trace.ops[first], &model->trace.ops[end], ready);
  qsort(placed, end - first, sizeof *placed, by_time);
  uint32_t *pcs = NEW(model->arena, uint32_t, end - first);
  for (uint32_t rank = 0; rank < end - first; rank++)
    pcs[rank] = placed[rank].pc;
  return pcs;
}
