// Runs warps in turns. Within a warp, the lanes at the lowest instruction run first, so that they catch up
// with the others; lanes that reach a collective instruction early are parked there until the rest arrive.
#include "Emulator/machine.h"

#include <inttypes.h>

enum {
  TURN_STEPS = 4096,
  SHORTEST_TURN = 64, // Longer than a loop that only polls, so that using up a turn shows real work.
  // A loop that polls an mbarrier may be counting towards a time-out, so it gets this many tries.
  POLLS_BEFORE_DEADLOCK = 10000,
};

void emu_write(Warp *warp, Reg reg, const Row values) {
  if (warp->active == ALL_LANES)
    memcpy(warp->regs[reg], values, sizeof(Row));
  else
    FOR_EACH_LANE (lane, warp->active)
      warp->regs[reg][lane] = values[lane];
}

uint32_t emu_true_lanes(const Warp *warp, Reg predicate, bool negated) {
  uint32_t lanes = 0;
  for (unsigned lane = 0; lane < LANES; lane++)
    lanes |= (uint32_t)(warp->regs[predicate][lane] & 1) << lane;
  return negated ? ~lanes : lanes;
}

uint64_t emu_uniform(Warp *warp, Reg reg, unsigned bits, const char *what) {
  uint64_t value = low_bits(warp->regs[reg][first_lane(warp->active)], bits);
  FOR_EACH_LANE (lane, warp->active) {
    if (low_bits(warp->regs[reg][lane], bits) != value) {
      emu_fault(warp, lane, "%s must be the same in every thread of the warp", what);
      break;
    }
  }
  return value;
}

void emu_do_nothing(Warp *warp, const Instr *in) { (void)warp, (void)in; }

void emu_jump(Warp *warp, uint32_t lanes, uint32_t target) {
  if (lanes == warp->live) {
    warp->pc = target;
    return;
  }
  FOR_EACH_LANE (lane, lanes)
    warp->pcs[lane] = target;
  warp->lanes &= ~lanes;
  warp->leaves = true;
}

void emu_exit(Warp *warp, uint32_t lanes) {
  warp->live &= ~lanes;
  warp->lanes &= ~lanes;
  warp->parked = 0; // They may have been waiting for these.
  warp->leaves = warp->block->progressed = true;
  if (!warp->live) {
    warp->state = WARP_EXITED;
    warp->block->live_warps &= ~lane_bit(warp->index);
    emu_release_barriers(warp->block);
  }
}

void emu_yield(Warp *warp) {
  warp->yielded |= warp->lanes;
  warp->leaves = true;
}

// Returns false if the instruction cannot run yet, or ever.
static bool converge(Warp *warp, const Instr *in) {
  uint32_t needed = warp->live;
  if (in->convergence == CONVERGE_MEMBERS) {
    const uint64_t *members = source(warp, in, in->src_count - 1);
    needed = 0;
    FOR_EACH_LANE (lane, warp->active) {
      if (!(members[lane] & lane_bit(lane)))
        emu_fault(warp, lane, "the thread is not in its own member mask, 0x%08x", (uint32_t)members[lane]);
      needed |= (uint32_t)members[lane] & warp->live;
    }
  } else if (in->convergence == CONVERGE_FULL && warp->live != ALL_LANES) {
    emu_fault(warp, first_lane(warp->active), "divergent warp: this needs 32 threads, and the warp has %d",
              __builtin_popcount(warp->live));
  }
  if (needed & ~warp->lanes) {
    warp->parked |= warp->lanes;
    warp->pc--;
    return false;
  }
  if (needed & ~warp->active)
    emu_fault(warp, first_lane(needed & ~warp->active),
              "divergent %s: the guard is false in only some of the threads",
              in->counter == EMU_COUNT_SYNC ? "barrier" : "warp");
  return !warp->block->fault;
}

// Runs the chosen lanes until they reach `stop`, where others wait, or until something else changes.
static void run_lanes(Warp *warp, uint32_t stop, uint64_t last_step) {
  Block *block = warp->block;
  const Instr *code = block->launch->module->code.at;
  warp->leaves = false;
  do {
    const Instr *in = warp->in = &code[warp->pc++];
    block->steps++;
    warp->active = in->guard ? warp->lanes & emu_true_lanes(warp, in->guard, in->guard_negated) : warp->lanes;
    if (!warp->active)
      continue;
    if (in->convergence && !converge(warp, in))
      break;
    emu_count(warp, in->counter, 1);
    if (warp->uses)
      emu_check_registers(warp, in);
    in->execute(warp, in);
  } while (!warp->leaves && !block->fault && warp->pc != stop && block->steps < last_step);
  FOR_EACH_LANE (lane, warp->lanes)
    warp->pcs[lane] = warp->pc;
}

// Picks the lanes to run from `ready`, and returns the next place at which other lanes stand.
static uint32_t choose_lanes(Warp *warp, uint32_t ready) {
  uint32_t stop = warp->pc = UINT32_MAX;
  FOR_EACH_LANE (lane, ready)
    warp->pc = warp->pcs[lane] < warp->pc ? warp->pcs[lane] : warp->pc;
  warp->lanes = 0;
  FOR_EACH_LANE (lane, warp->live) {
    if (warp->pcs[lane] == warp->pc)
      warp->lanes |= lane_bit(lane);
    else if (warp->pcs[lane] > warp->pc && warp->pcs[lane] < stop)
      stop = warp->pcs[lane];
  }
  warp->parked &= ~warp->lanes;
  return stop;
}

static void report_divergence(Warp *warp) {
  const Instr *code = warp->block->launch->module->code.at;
  unsigned first = first_lane(warp->live);
  warp->in = &code[warp->pcs[first]];
  emu_fault(warp, first, "divergent %s: other threads of the warp never reach this instruction",
            warp->in->counter == EMU_COUNT_SYNC ? "barrier" : "warp");
  FOR_EACH_LANE (lane, warp->live) {
    if (warp->pcs[lane] != warp->pcs[first]) {
      emu_note(warp->block, &code[warp->pcs[lane]], "thread %u waits here", warp->index * LANES + lane);
      break;
    }
  }
}

static void take_turn(Warp *warp) {
  Block *block = warp->block;
  uint64_t length = block->launch->options.seed ? SHORTEST_TURN + emu_random(block) % TURN_STEPS : TURN_STEPS;
  uint64_t last_step = block->steps + length;
  warp->yielded = 0;
  emu_set_specials(warp, true);
  while (warp->state == WARP_RUNNING && !block->fault) {
    uint32_t ready = warp->live & ~warp->parked & ~warp->yielded;
    if (!ready) {
      if (warp->parked == warp->live)
        report_divergence(warp);
      return;
    }
    run_lanes(warp, choose_lanes(warp, ready), last_step);
    if (block->steps >= last_step) { // The other lanes get a turn too: these may be waiting for them.
      emu_yield(warp);
      block->progressed = true;
      last_step = block->steps + length;
    }
  }
}

// Blames a warp that is still running, if there is one: the others wait for it.
static Warp *warp_to_blame(Block *block) {
  FOR_EACH_LANE (index, block->live_warps)
    if (block->warps[index].state == WARP_RUNNING)
      return &block->warps[index];
  return &block->warps[first_lane(block->live_warps)];
}

static void report_deadlock(Block *block) {
  Warp *blamed = warp_to_blame(block);
  if (blamed->state == WARP_RUNNING && blamed->polled)
    blamed->in = blamed->polled;
  emu_fault(blamed, first_lane(blamed->live),
            "deadlock: every warp is waiting, and nothing will end this wait");
  const Instr *noted = blamed->in;
  FOR_EACH_LANE (index, block->live_warps) {
    const Warp *warp = &block->warps[index];
    const Instr *wait = warp->state == WARP_RUNNING && warp->polled ? warp->polled : warp->in;
    if (wait != noted && wait != blamed->in)
      emu_note(block, noted = wait, "warp %u waits here", index);
  }
}

void emu_stop_at_step_limit(Block *block) {
  Warp *warp = warp_to_blame(block);
  emu_fault(warp, first_lane(warp->live),
            "step limit: the block is still running after %" PRIu64
            " instructions; --max-steps raises the limit",
            block->launch->options.max_steps);
}

BlockState emu_run_round(Block *block) {
  unsigned order[MAX_WARPS];
  for (unsigned i = 0; i < block->warp_count; i++) {
    unsigned other = block->launch->options.seed ? (unsigned)(emu_random(block) % (i + 1)) : i;
    order[i] = i;
    order[i] = order[other];
    order[other] = i;
  }
  uint64_t steps = block->steps;
  block->progressed = block->polls_memory = false;
  for (unsigned i = 0; i < block->warp_count; i++)
    if (block->warps[order[i]].state == WARP_RUNNING)
      take_turn(&block->warps[order[i]]);

  if (!block->fault && !block->live_warps)
    emu_check_block_end(block);
  if (block->fault || !block->live_warps)
    return BLOCK_DONE;
  if (!block->progressed && block->polls_memory) {
    block->polling_steps += block->steps - steps;
    return BLOCK_WAITING;
  }
  block->idle_rounds = block->progressed ? 0 : block->idle_rounds + 1;
  if (block->steps == steps || block->idle_rounds > POLLS_BEFORE_DEADLOCK)
    report_deadlock(block);
  else if (block->steps - block->polling_steps > block->launch->options.max_steps)
    emu_stop_at_step_limit(block);
  return block->fault ? BLOCK_DONE : BLOCK_BUSY;
}
