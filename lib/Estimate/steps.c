// Turns each segment of the code into steps that a replay can take quickly.
//
// The order of PTX says little, since ptxas reorders it. So first each instruction moves up as far as its
// operands, its unit and a window allow, with loads from global memory taken to be slow. Then one warp runs
// that order alone, which finds its stalls, and the run is cut into steps wherever it stalls.
#include "Estimate/estimate.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
  WINDOW = 96,       // How many instructions one may pass, before registers run short.
  LOAD_WINDOW = 400, // The same for loads from global memory.
  PLANNED_LOAD_LATENCY = 400,
  STEP_CYCLES = 200, // A scheduler keeps to one warp until it stalls.
  STALL_CYCLES = 12, // A stall of so many starts a new step.

};
#define NO_LOAD UINT32_MAX

// How many cycles of work a unit accepts before it holds up the warp. Those of the tensor cores stand for
// the MMAs that ptxas moves past a barrier.
static const float unit_queues[UNITS] = {
    [UNIT_SPECIAL] = 16, [UNIT_TENSOR] = 64, [UNIT_TENSOR_MEMORY] = 16, [UNIT_SHARED] = 64};

typedef struct {
  const Model *model;
  float *ready;         // For each register, within the current segment.
  uint32_t *loads;      // For each register, the load from global memory that gives it its value, or NO_LOAD.
  uint32_t *awaited_in; // For each load, one more than the last segment that has waited for it.
} Planner;

typedef struct {
  uint32_t pc, rank; // The rank breaks ties.
  float time;
} Placed;

static bool is_awaited_load(const EmuOp *op) { return reads_global(op) && op->write_count && !is_bulk(op); }

static float operands_ready(const Planner *planner, const EmuOp *op) {
  float time = 0;
  for (uint32_t i = 0; i < op->read_count; i++)
    time = fmaxf(time, planner->ready[op->reads[i]]);
  return time;
}

static void set_ready(Planner *planner, const EmuOp *op, float time) {
  for (uint32_t i = 0; i < op->write_count; i++)
    planner->ready[op->writes[i]] = time;
}

static void forget_results(Planner *planner, uint32_t first, uint32_t end) {
  for (uint32_t pc = first; pc < end; pc++)
    set_ready(planner, &planner->model->trace.ops[pc], 0);
}

// ---- The order.

// What keeps an instruction behind others, apart from its operands.
typedef struct {
  float read[2], written[2]; // The last access to shared memory, and to global memory.
  float fence, last;
} Order;

static bool stays_in_place(const EmuOp *op) {
  return op->kind >= EMU_OP_BRANCH || (op->kind == EMU_OP_WAIT_GROUP && op->group == EMU_GROUP_WGMMA) ||
         op->kind == EMU_OP_WGMMA;
}

// Returns the earliest time from `time` on that memory allows, and takes it.
static float keep_order(Order *order, const EmuOp *op, float time) {
  bool is_global = op->traffic.global_sectors > 0 && op->kind != EMU_OP_COPY;
  float *read = &order->read[is_global ? 1 : 0], *written = &order->written[is_global ? 1 : 0];
  time = fmaxf(time, stays_in_place(op) ? order->last : order->fence);
  switch (op->kind) {
  case EMU_OP_LOAD:
    time = fmaxf(time, *written);
    *read = fmaxf(*read, time);
    break;
  case EMU_OP_STORE:
  case EMU_OP_ATOMIC:
  case EMU_OP_COPY:
  case EMU_OP_COMMIT_GROUP:
  case EMU_OP_WAIT_GROUP:
  case EMU_OP_WAIT_ALL:
  case EMU_OP_HINT: time = *written = fmaxf(time, fmaxf(*read, *written)); break;
  default: break;
  }
  if (stays_in_place(op))
    order->fence = order->read[0] = order->written[0] = time;
  order->last = fmaxf(order->last, time);
  return time;
}

static int by_time(const void *left, const void *right) {
  const Placed *a = left, *b = right;
  return a->time != b->time ? (a->time > b->time) - (a->time < b->time)
                            : (a->rank > b->rank) - (a->rank < b->rank);
}

// ptxas loads from shared memory in the order of the uses, to save registers. So each such load first sinks
// to its first use, or to whatever it may not pass.
static Placed *sink_shared_loads(Planner *planner, uint32_t first, uint32_t end) {
  const Model *model = planner->model;
  Placed *placed = NEW(model->arena, Placed, end - first);
  float *first_use = planner->ready, limit = (float)(end - first);
  for (uint32_t pc = end; pc-- > first;) {
    const EmuOp *op = &model->trace.ops[pc];
    float place = (float)(pc - first);
    bool is_shared_load = op->kind == EMU_OP_LOAD && op->traffic.shared_bytes > 0;
    if (is_shared_load || model->costs[pc].is_alias) {
      float use = limit;
      for (uint32_t i = 0; i < op->write_count; i++)
        use = first_use[op->writes[i]] > 0 ? fminf(use, first_use[op->writes[i]]) : use;
      place = fmaxf(place, use - 0.125F);
    } else if (op->kind != EMU_OP_LANEWISE && op->kind != EMU_OP_MMA && op->kind != EMU_OP_LOAD) {
      limit = place;
    }
    for (uint32_t i = 0; i < op->read_count; i++)
      first_use[op->reads[i]] = first_use[op->reads[i]] > 0 ? fminf(first_use[op->reads[i]], place) : place;
    placed[pc - first] = (Placed){pc, pc, place};
  }
  for (const EmuOp *op = &model->trace.ops[first]; op < &model->trace.ops[end]; op++)
    for (uint32_t i = 0; i < op->read_count; i++)
      first_use[op->reads[i]] = 0;
  qsort(placed, end - first, sizeof *placed, by_time);
  return placed;
}

static Placed *reorder(Planner *planner, uint32_t first, uint32_t end) {
  const Model *model = planner->model;
  Placed *placed = sink_shared_loads(planner, first, end);
  float *issued = NEW(model->arena, float, end - first), unit_free[UNITS] = {0};
  size_t issued_count = 0;
  Order order = {0};
  for (Placed *next = placed; next < placed + (end - first); next++) {
    const EmuOp *op = &model->trace.ops[next->pc];
    const Cost *cost = &model->costs[next->pc];
    size_t window = is_awaited_load(op) ? LOAD_WINDOW : WINDOW;
    float time =
        fmaxf(operands_ready(planner, op), issued_count > window ? issued[issued_count - window] : 0);
    // A unit takes its work in order only if there is much of it; the others fill any gap.
    for (Unit unit = UNIT_F64; unit < UNITS; unit++)
      time = cost->cycles[unit] >= 1 ? fmaxf(time, unit_free[unit]) : time;
    time = keep_order(&order, op, time);
    for (Unit unit = UNIT_F64; unit < UNITS; unit++)
      unit_free[unit] = cost->cycles[unit] >= 1
                            ? time + cost->cycles[unit] * (unit == UNIT_SHARED ? PARTITIONS : 1)
                            : unit_free[unit];
    float busy = fmaxf(cost->cycles[UNIT_ISSUE], fmaxf(cost->cycles[UNIT_ALU], cost->cycles[UNIT_FMA]));
    if (busy > 0 && op->kind == EMU_OP_LANEWISE) {
      time = fmaxf(time, fminf(unit_free[UNIT_ISSUE], order.last));
      unit_free[UNIT_ISSUE] += busy;
    }
    set_ready(planner, op, time + (is_awaited_load(op) ? PLANNED_LOAD_LATENCY : cost->latency));
    *next = (Placed){next->pc, (uint32_t)(next - placed), time};
    if (cost->cycles[UNIT_ISSUE] > 0)
      issued[issued_count++] = time;
  }
  qsort(placed, end - first, sizeof *placed, by_time);
  forget_results(planner, first, end);
  return placed;
}

// ---- The steps.

typedef struct {
  Planner *planner;
  Steps steps;
  Step work;    // Not yet among them.
  Steps starts; // Those that follow it.
  float now, longest;
  float unit_free[UNITS];
} Run;

static void end_step(Run *run) {
  Arena *arena = run->planner->model->arena;
  if (run->work.cycles > 0 || run->work.delay > 0)
    PUSH(arena, run->steps, run->work);
  FOR_EACH (start, run->starts)
    PUSH(arena, run->steps, start);
  run->work = (Step){0};
  run->starts.count = 0;
  run->longest = 0;
}

static void await_loads(Run *run, const EmuOp *op, uint32_t segment) {
  Planner *planner = run->planner;
  for (uint32_t i = 0; i < op->read_count; i++) {
    uint32_t load = planner->loads[op->reads[i]];
    if (load == NO_LOAD || planner->awaited_in[load] == segment + 1)
      continue;
    planner->awaited_in[load] = segment + 1;
    end_step(run);
    PUSH(planner->model->arena, run->steps, (Step){.kind = STEP_AWAIT_LOAD, .op = load});
  }
}

static void issue(Run *run, uint32_t pc) {
  const Model *model = run->planner->model;
  const EmuOp *op = &model->trace.ops[pc];
  const Cost *cost = &model->costs[pc];
  float ready = fmaxf(run->now, operands_ready(run->planner, op)), time = ready, done = 0;
  if (ready - run->now >= STALL_CYCLES || run->work.cycles >= STEP_CYCLES) {
    end_step(run);
    run->work.delay = ready - run->now;
    run->longest = run->work.delay;
    run->work.op = pc;
    run->now = ready;
  }
  for (Unit unit = UNIT_ALU; unit < UNITS; unit++)
    time = cost->cycles[unit] > 0 ? fmaxf(time, run->unit_free[unit] - unit_queues[unit]) : time;
  for (Unit unit = UNIT_ISSUE; unit < UNITS; unit++) {
    if (cost->cycles[unit] <= 0)
      continue;
    float start = fmaxf(time, run->unit_free[unit]);
    run->unit_free[unit] = start + cost->cycles[unit];
    run->work.demands[unit] += cost->cycles[unit];
    run->work.overhangs[unit] = unit == UNIT_ISSUE ? 0 : cost->cycles[unit] + unit_queues[unit];
    done = fmaxf(done, unit == UNIT_SHARED ? run->unit_free[unit] : start);
  }
  set_ready(run->planner, op, done + cost->latency);
  double reloads = cost->spill_share * model->spill_load_bytes * model->reload_miss_share;
  run->work.spill_bytes += (float)(WARP_LANES * (cost->spill_share * model->spill_store_bytes + reloads));
  float taken = time + cost->cycles[UNIT_ISSUE] + cost->stall - run->now;
  run->work.op = taken > run->longest ? pc : run->work.op;
  run->longest = fmaxf(run->longest, taken);
  run->work.cycles += taken;
  run->now += taken;
}

static void add_start(Run *run, uint32_t pc) {
  const EmuOp *op = &run->planner->model->trace.ops[pc];
  bool waits = op->kind == EMU_OP_WAIT_GROUP || op->kind == EMU_OP_WAIT_ALL;
  bool moves_data = op->traffic.global_sectors > 0 && !is_bulk(op);
  if (waits || moves_data || op->kind == EMU_OP_WGMMA || op->kind == EMU_OP_COMMIT_GROUP)
    PUSH(run->planner->model->arena, run->starts, (Step){.kind = STEP_START, .op = pc});
  if (waits)
    end_step(run);
  if (is_awaited_load(op))
    run->planner->awaited_in[pc] = 0;
}

static Steps plan_segment(Planner *planner, uint32_t first, uint32_t end) {
  const Model *model = planner->model;
  const Placed *placed = reorder(planner, first, end);
  Run run = {.planner = planner};
  for (const Placed *next = placed; next < placed + (end - first); next++) {
    const EmuOp *op = &model->trace.ops[next->pc];
    const Cost *cost = &model->costs[next->pc];
    if (!cost->is_alias)
      await_loads(&run, op, first);
    if (cost->cycles[UNIT_ISSUE] > 0)
      issue(&run, next->pc);
    else
      set_ready(planner, op, operands_ready(planner, op));
    add_start(&run, next->pc);
  }
  end_step(&run);
  forget_results(planner, first, end);
  return run.steps;
}

static void find_loaded_registers(Planner *planner) {
  const Model *model = planner->model;
  memset(planner->loads, 0xFF, model->trace.register_count * sizeof *planner->loads);
  for (uint32_t pc = 0; pc < model->trace.op_count; pc++) {
    const EmuOp *op = &model->trace.ops[pc];
    uint32_t load = is_awaited_load(op) ? pc : NO_LOAD;
    for (uint32_t i = 0; model->costs[pc].is_alias && i < op->read_count; i++)
      load = planner->loads[op->reads[i]] == NO_LOAD ? load : planner->loads[op->reads[i]];
    for (uint32_t i = 0; load != NO_LOAD && i < op->write_count; i++)
      planner->loads[op->writes[i]] = load;
  }
}

void estimate_steps(Model *model) {
  const EmuTrace *trace = &model->trace;
  Planner planner = {model, NEW(model->arena, float, trace->register_count),
                     NEW(model->arena, uint32_t, trace->register_count),
                     NEW(model->arena, uint32_t, trace->op_count)};
  find_loaded_registers(&planner);
  model->steps = NEW(model->arena, Steps, trace->op_count);
  for (uint32_t pc = 0; pc < trace->op_count; pc = trace->ops[pc].segment_end)
    if (trace->ops[pc].runs > 0)
      model->steps[pc] = plan_segment(&planner, pc, trace->ops[pc].segment_end);
}
