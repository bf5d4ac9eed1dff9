// Turns each segment of the code into steps that a replay can take quickly. One warp runs the segment alone,
// which finds its stalls, and the run is cut into steps at those.
#include "Estimate/estimate.h"

#include <math.h>
#include <string.h>

enum {
  STEP_CYCLES = 200, // The longest step. It is long because a scheduler keeps to one warp until that stalls.
  STALL_CYCLES = 12, // A stall of so many starts a new step.
};
#define NO_LOAD UINT32_MAX

// How many cycles of work a unit accepts before it holds up the warp.
static const float unit_queues[UNITS] = {
    [UNIT_SPECIAL] = 16, [UNIT_TENSOR] = 16, [UNIT_TENSOR_MEMORY] = 16, [UNIT_SHARED] = 64};

typedef struct {
  Model *model;
  float *ready;         // For each register, within the current segment.
  uint32_t *loads;      // For each register, the load from global memory that gives it its value, or NO_LOAD.
  uint32_t *awaited_in; // For each load, one more than the last segment that has waited for it.
} Planner;

typedef struct {
  Planner *planner;
  Steps *steps; // Of the current segment.
  Step work;    // Not yet among them.
  Steps starts; // Those that follow it.
  float now, longest;
  float unit_free[UNITS];
} Run;

static void end_step(Run *run) {
  Arena *arena = run->planner->model->arena;
  run->work.number = run->planner->model->step_count++;
  if (run->work.cycles > 0 || run->work.delay > 0)
    PUSH(arena, *run->steps, run->work);
  FOR_EACH (start, run->starts)
    PUSH(arena, *run->steps, start);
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
    PUSH(planner->model->arena, *run->steps, (Step){.kind = STEP_AWAIT_LOAD, .op = load});
  }
}

static void issue(Run *run, uint32_t pc) {
  Model *model = run->planner->model;
  const EmuOp *op = &model->trace.ops[pc];
  const Cost *cost = &model->costs[pc];
  float ready = fmaxf(run->now, operands_ready(op, run->planner->ready)), time = ready, done = 0;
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
  set_results(op, run->planner->ready, done + cost->latency);
  double reloads = cost->spill_share * model->spill_load_bytes * model->reload_miss_share;
  run->work.spill_bytes += (float)(WARP_LANES * (cost->spill_share * model->spill_store_bytes + reloads));
  float taken = time + cost->cycles[UNIT_ISSUE] + cost->stall - run->now;
  float weight = taken + (run->work.cycles > 0 ? 0 : run->work.delay);
  for (Unit unit = UNIT_ISSUE; unit < UNITS; unit++)
    weight = fmaxf(weight, cost->cycles[unit]);
  PUSH(model->arena, model->parts, (Part){pc, model->step_count, weight});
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

// ptxas moves arithmetic past a barrier, so the segments on both sides of one are planned together.
static uint32_t end_of_stretch(const EmuTrace *trace, uint32_t first) {
  uint32_t end = trace->ops[first].segment_end;
  while (trace->ops[end - 1].kind == EMU_OP_BARRIER && trace->ops[end].runs == trace->ops[first].runs)
    end = trace->ops[end].segment_end;
  return end;
}

static void plan_stretch(Planner *planner, uint32_t first, uint32_t end, Steps *steps) {
  const Model *model = planner->model;
  const uint32_t *order = estimate_order(model, first, end, planner->ready);
  Run run = {.planner = planner, .steps = &steps[first]};
  for (const uint32_t *pc = order; pc < order + (end - first); pc++) {
    const EmuOp *op = &model->trace.ops[*pc];
    const Cost *cost = &model->costs[*pc];
    if (!cost->is_alias)
      await_loads(&run, op, first);
    if (cost->cycles[UNIT_ISSUE] > 0)
      issue(&run, *pc);
    else
      set_results(op, planner->ready, operands_ready(op, planner->ready));
    add_start(&run, *pc);
    if (op->kind == EMU_OP_BARRIER && op->segment_end < end) {
      end_step(&run);
      run.steps = &steps[op->segment_end];
    }
  }
  end_step(&run);
  for (uint32_t pc = first; pc < end; pc++)
    set_results(&model->trace.ops[pc], planner->ready, 0);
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
  for (uint32_t first = 0, end; first < trace->op_count; first = end) {
    end = end_of_stretch(trace, first);
    if (trace->ops[first].runs > 0)
      plan_stretch(&planner, first, end, model->steps);
  }
}
