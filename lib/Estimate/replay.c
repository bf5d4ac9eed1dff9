// Replays the trace for each of the clusters that share some SMs. The warp that is earliest in time always
// takes the next step, so latency that nothing covers, and work that overlaps, appear by themselves.
#include "Estimate/units.h"

#include <math.h>
#include <string.h>

enum {
  GROUPS_KEPT = 64,
  MOST_SPANS = 50000,
  BARRIER_LATENCY = 24,
  MBARRIER_LATENCY = 30,         // From FlashGPU-Sim.
  CLUSTER_BARRIER_LATENCY = 400, // From arXiv 2609.01864.
  REMOTE_LATENCY = 200,

  BLOCK_START_LATENCY = 400, // Until a block's first instruction.
};

// Asynchronous work completes in order within each of these.
typedef enum { STREAM_BULK_LOAD = EMU_GROUP_KINDS, STREAM_TENSOR, STREAM_STORE, STREAMS } Stream;

typedef struct Warp Warp;
typedef struct Slot Slot;

typedef struct {
  uint32_t missing; // Signals.
  double time;
  Warp *waiters;
} Gate;

struct Warp {
  double time;
  Slot *slot;
  uint32_t number, partition;
  Sm *sm;
  const EmuEvent *event, *end;
  const Step *step;
  size_t steps_left;
  Warp *next_waiter;
  bool is_watched, is_shown; // Its time counts towards the source lines; it is in the timeline.
  double done[STREAMS];
  double groups[EMU_GROUP_KINDS][GROUPS_KEPT];
  uint64_t group_count[EMU_GROUP_KINDS];
  double *loaded;      // By Model.load_numbers.
  double *event_times; // From the last event back. Only if a gap is measured by this warp.
};

// A place for one cluster.
struct Slot {
  uint32_t index, rounds_done, live_warps;
  Warp *warps;
  Gate *gates;
  double end, left_out;
};

typedef struct {
  const Model *model;
  Scenario scenario;
  Units units;
  uint32_t warp_count;
  Gate *closed_gates;
  Warp **heap; // Of those that can go on.
  size_t heap_count;
  double next_start, last_end;
  double *round_ends; // Summed over the slots.
  Replay result;
} Replayer;

// ---- The queue of warps.

static void push(Replayer *replayer, Warp *warp) {
  Warp **heap = replayer->heap;
  size_t at = replayer->heap_count++;
  for (; at && heap[(at - 1) / 2]->time > warp->time; at = (at - 1) / 2)
    heap[at] = heap[(at - 1) / 2];
  heap[at] = warp;
}

static Warp *pop(Replayer *replayer) {
  Warp **heap = replayer->heap, *first = heap[0], *last = heap[--replayer->heap_count];
  size_t at = 0;
  for (size_t child = 1; child < replayer->heap_count; at = child, child = 2 * at + 1) {
    child += child + 1 < replayer->heap_count && heap[child + 1]->time < heap[child]->time;
    if (heap[child]->time >= last->time)
      break;
    heap[at] = heap[child];
  }
  heap[at] = last;
  return first;
}

// ---- Where the time goes.

static void add_span(Replayer *replayer, const Warp *warp, SpanKind kind, uint32_t op, Interval interval) {
  Spans *spans = &replayer->result.spans;
  if (replayer->scenario.keeps_spans && spans->count < MOST_SPANS)
    PUSH(replayer->model->arena, *spans,
         (Span){kind, warp->slot->index, warp->number, op, interval.start, interval.end});
}

static void advance(Replayer *replayer, Warp *warp, SpanKind kind, uint32_t op, double time) {
  if (time <= warp->time)
    return;
  if (warp->is_watched && kind == SPAN_WAIT)
    replayer->result.waited[op] += time - warp->time;
  if (warp->is_shown)
    add_span(replayer, warp, kind, op, (Interval){warp->time, time});
  warp->time = time;
}

static void start_work(Replayer *replayer, Warp *warp, unsigned stream, uint32_t op, Interval interval) {
  warp->done[stream] = fmax(warp->done[stream], interval.end);
  bool is_tensor = stream == EMU_GROUP_WGMMA || stream == STREAM_TENSOR;
  if (warp->is_shown || stream == STREAM_TENSOR || is_bulk(&replayer->model->trace.ops[op]))
    add_span(replayer, warp, is_tensor ? SPAN_TENSOR : SPAN_MEMORY, op, interval);
}

// ---- Steps.

static void commit_group(Warp *warp, EmuGroupKind group) {
  warp->groups[group][warp->group_count[group]++ % GROUPS_KEPT] = warp->done[group];
}

static void wait_for_group(Replayer *replayer, Warp *warp, uint32_t pc) {
  const EmuOp *op = &replayer->model->trace.ops[pc];
  uint64_t count = warp->group_count[op->group];
  if (count > op->groups_left)
    advance(replayer, warp, SPAN_WAIT, pc,
            warp->groups[op->group][(count - op->groups_left - 1) % GROUPS_KEPT]);
}

static void start_instruction(Replayer *replayer, Warp *warp, uint32_t pc) {
  const Model *model = replayer->model;
  const EmuOp *op = &model->trace.ops[pc];
  double now = warp->time;
  if (op->kind == EMU_OP_WGMMA) {
    start_work(replayer, warp, EMU_GROUP_WGMMA, pc,
               units_wgmma(warp->sm, warp->partition, now, &model->costs[pc]));
  } else if (op->kind == EMU_OP_COMMIT_GROUP) {
    commit_group(warp, op->group);
  } else if (op->kind == EMU_OP_WAIT_GROUP) {
    wait_for_group(replayer, warp, pc);
  } else if (op->kind == EMU_OP_WAIT_ALL) {
    advance(replayer, warp, SPAN_WAIT, pc, warp->done[op->group]);
  } else if (op->kind == EMU_OP_STORE) {
    Interval write = units_write(&replayer->units, warp->sm, now, &model->transfers[pc]);
    start_work(replayer, warp, STREAM_STORE, pc, (Interval){now, write.end});
    advance(replayer, warp, SPAN_WAIT, pc, write.start);
  } else {
    Interval read = {now, units_read(&replayer->units, warp->sm, now, &model->transfers[pc])};
    warp->loaded[model->load_numbers[pc]] = read.end;
    start_work(replayer, warp, op->kind == EMU_OP_COPY ? EMU_GROUP_COPY : STREAM_STORE, pc, read);
  }
}

static void work(Replayer *replayer, Warp *warp, const Step *step) {
  double end = units_work(&replayer->units, warp->sm, warp->partition, warp->time, step);
  replayer->result.worked[step->number] += warp->is_watched ? end - warp->time : 0;
  advance(replayer, warp, SPAN_WORK, step->op, end);
}

static void take_step(Replayer *replayer, Warp *warp, const Step *step) {
  switch (step->kind) {
  case STEP_WORK: work(replayer, warp, step); break;
  case STEP_AWAIT_LOAD:
    advance(replayer, warp, SPAN_WAIT, step->op, warp->loaded[replayer->model->load_numbers[step->op]]);
    break;
  case STEP_START: start_instruction(replayer, warp, step->op); break;
  }
}

// ---- Events.

static void start_event(Replayer *replayer, Warp *warp, const EmuEvent *event) {
  const Model *model = replayer->model;
  Units *units = &replayer->units;
  double now = warp->time;
  switch (model->trace.ops[event->op].kind) {
  case EMU_OP_BULK_LOAD:
    warp->done[STREAM_BULK_LOAD] = 0; // Each signals for itself.
    start_work(replayer, warp, STREAM_BULK_LOAD, event->op,
               (Interval){now, units_bulk_load(units, (uint32_t)(warp->sm - units->sms), event->subject, now,
                                               event->op)});
    break;
  case EMU_OP_BULK_STORE:
    start_work(replayer, warp, EMU_GROUP_BULK_STORE, event->op,
               (Interval){now, units_bulk_store(units, warp->sm, now, event->op)});
    break;
  default:
    for (uint32_t rank = 0; rank < model->trace.blocks; rank++)
      if (event->subject >> rank & 1)
        start_work(replayer, warp, STREAM_TENSOR, event->op,
                   units_tensor_work(&units->sms[rank], now, &model->costs[event->op]));
  }
}

static double time_of_signal(const Warp *warp, EmuOpKind kind) {
  switch (kind) {
  case EMU_OP_BARRIER: return warp->time + BARRIER_LATENCY;
  case EMU_OP_CLUSTER_ARRIVE: return warp->time + CLUSTER_BARRIER_LATENCY;
  case EMU_OP_REMOTE_STORE: return warp->time + REMOTE_LATENCY;
  case EMU_OP_COPY_ARRIVE: return fmax(warp->time, warp->done[EMU_GROUP_COPY]) + MBARRIER_LATENCY;
  case EMU_OP_BULK_LOAD: return fmax(warp->time, warp->done[STREAM_BULK_LOAD]) + MBARRIER_LATENCY;
  case EMU_OP_TENSOR_COMMIT: return fmax(warp->time, warp->done[STREAM_TENSOR]) + MBARRIER_LATENCY;
  default: return warp->time + MBARRIER_LATENCY;
  }
}

static void signal_gate(Replayer *replayer, const Warp *warp, const EmuEvent *event) {
  Gate *gate = &warp->slot->gates[event->subject];
  gate->time = fmax(gate->time, time_of_signal(warp, replayer->model->trace.ops[event->op].kind));
  if (--gate->missing)
    return;
  for (Warp *waiter = gate->waiters; waiter; waiter = waiter->next_waiter) {
    advance(replayer, waiter, SPAN_WAIT, waiter->event[-1].op, gate->time);
    push(replayer, waiter);
  }
}

// Returns false if the warp must wait.
static bool pass_gate(Replayer *replayer, Warp *warp, const EmuEvent *event) {
  Gate *gate = &warp->slot->gates[event->subject];
  if (gate->missing) {
    warp->next_waiter = gate->waiters;
    gate->waiters = warp;
    return false;
  }
  // Even a phase that is over must be asked for, in shared memory.
  bool asks = replayer->model->trace.ops[event->op].kind == EMU_OP_TEST;
  advance(replayer, warp, SPAN_WAIT, event->op, fmax(gate->time, warp->time + (asks ? MBARRIER_LATENCY : 0)));
  return true;
}

static bool take_event(Replayer *replayer, Warp *warp) {
  const EmuEvent *event = warp->event++;
  if (warp->event_times)
    warp->event_times[warp->end - warp->event] = warp->time;
  const Steps *steps = &replayer->model->steps[event->op];
  switch (event->kind) {
  case EMU_EVENT_RUN:
    warp->step = steps->at;
    warp->steps_left = steps->count;
    break;
  case EMU_EVENT_START: start_event(replayer, warp, event); break;
  case EMU_EVENT_SIGNAL: signal_gate(replayer, warp, event); break;
  case EMU_EVENT_WAIT: return pass_gate(replayer, warp, event);
  }
  return true;
}

// ---- Clusters.

static void start_cluster(Replayer *replayer, Slot *slot) {
  const EmuTrace *trace = &replayer->model->trace;
  double start = fmax(slot->end, replayer->next_start);
  replayer->next_start = start + BLOCK_START_CYCLES;
  memcpy(slot->gates, replayer->closed_gates, trace->gate_count * sizeof *slot->gates);
  slot->live_warps = replayer->warp_count;
  for (Warp *warp = slot->warps; warp < slot->warps + replayer->warp_count; warp++) {
    warp->time = start + BLOCK_START_LATENCY;
    warp->event = trace->warps[warp->number].events.at;
    warp->end = warp->event + trace->warps[warp->number].events.count;
    push(replayer, warp);
  }
}

static double time_left_out(const EmuTrace *trace, const Slot *slot) {
  double cycles = 0;
  FOR_EACH (gap, trace->gaps) {
    const double *times = slot->warps[gap.warp].event_times;
    size_t last = trace->warps[gap.warp].events.count - 1;
    cycles += gap.times * (times[last - gap.last_event] - times[last - gap.first_event]);
  }
  return cycles;
}

static void end_warp(Replayer *replayer, const Warp *warp) {
  Slot *slot = warp->slot;
  slot->end =
      fmax(fmax(slot->end, warp->time), fmax(warp->done[STREAM_STORE], warp->done[EMU_GROUP_BULK_STORE]));
  if (--slot->live_warps)
    return;
  slot->left_out += time_left_out(&replayer->model->trace, slot);
  replayer->round_ends[slot->rounds_done++] += slot->end;
  replayer->last_end = fmax(replayer->last_end, slot->end);
  if (slot->rounds_done < replayer->scenario.rounds)
    start_cluster(replayer, slot);
}

// Until it must wait, or another warp is earlier.
static void run_warp(Replayer *replayer, Warp *warp) {
  while (!replayer->heap_count || warp->time <= replayer->heap[0]->time) {
    if (warp->steps_left) {
      warp->steps_left--;
      take_step(replayer, warp, warp->step++);
    } else if (warp->event == warp->end) {
      end_warp(replayer, warp);
      return;
    } else if (!take_event(replayer, warp)) {
      return;
    }
  }
  push(replayer, warp);
}

static void make_slot(Arena *arena, Replayer *replayer, Slot *slot, uint32_t index) {
  const Model *model = replayer->model;
  const EmuTrace *trace = &model->trace;
  *slot = (Slot){.index = index,
                 .warps = NEW(arena, Warp, replayer->warp_count),
                 .gates = NEW(arena, Gate, trace->gate_count)};
  uint64_t most = 0;
  for (uint32_t number = 0; number < replayer->warp_count; number++)
    most = trace->warps[number].instructions > most ? trace->warps[number].instructions : most;
  for (uint32_t number = 0; number < replayer->warp_count; number++) {
    uint32_t in_block = number % trace->warps_per_block;
    slot->warps[number] = (Warp){.slot = slot,
                                 .number = number,
                                 .partition = (index * trace->warps_per_block + in_block) % PARTITIONS,
                                 .sm = &replayer->units.sms[number / trace->warps_per_block],
                                 .is_watched = 2 * trace->warps[number].instructions > most,
                                 .is_shown = replayer->scenario.keeps_spans && leads_role(trace, number),
                                 .loaded = NEW(arena, double, model->load_count)};
  }
  FOR_EACH (gap, trace->gaps)
    slot->warps[gap.warp].event_times = NEW(arena, double, trace->warps[gap.warp].events.count);
}

static Gate *close_gates(Arena *arena, const EmuTrace *trace) {
  Gate *gates = NEW(arena, Gate, trace->gate_count);
  for (size_t warp = 0; warp < (size_t)trace->blocks * trace->warps_per_block; warp++)
    FOR_EACH (event, trace->warps[warp].events)
      if (event.kind == EMU_EVENT_SIGNAL)
        gates[event.subject].missing++;
  return gates;
}

Replay estimate_replay(const Model *model, Scenario scenario) {
  Arena arena = {0};
  uint32_t warp_count = model->trace.blocks * model->trace.warps_per_block;
  Replayer replayer = {.model = model,
                       .scenario = scenario,
                       .units = units_new(&arena, model, scenario),
                       .warp_count = warp_count,
                       .closed_gates = close_gates(&arena, &model->trace),
                       .heap = NEW(&arena, Warp *, scenario.resident * warp_count),
                       .round_ends = NEW(&arena, double, scenario.rounds),
                       .result.worked = NEW(model->arena, double, model->step_count),
                       .result.waited = NEW(model->arena, double, model->trace.op_count)};
  Slot *slots = NEW(&arena, Slot, scenario.resident);
  for (uint32_t i = 0; i < scenario.resident; i++) {
    make_slot(&arena, &replayer, &slots[i], i);
    start_cluster(&replayer, &slots[i]);
  }
  while (replayer.heap_count)
    run_warp(&replayer, pop(&replayer));

  double left_out = 0;
  for (uint32_t i = 0; i < scenario.resident; i++) {
    replayer.result.is_stuck |= slots[i].live_warps > 0;
    left_out += slots[i].left_out / scenario.resident;
  }
  replayer.result.cycles = replayer.last_end + left_out;
  // The last round is no measure, since those that end it have the SM to themselves.
  replayer.result.round_cycles = scenario.rounds > 2
                                     ? (replayer.round_ends[scenario.rounds - 2] - replayer.round_ends[0]) /
                                               scenario.resident / (scenario.rounds - 2) +
                                           left_out / scenario.rounds
                                     : replayer.result.cycles / scenario.rounds;
  arena_free(&arena);
  return replayer.result;
}
