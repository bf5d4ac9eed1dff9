// What the four warps of a warpgroup must do alike, and setmaxnreg.
#include "Emulator/Sync/sync.h"

static void add_to_digest(Warp *warp, uint64_t pc, uint64_t value) {
  warp->group_digest = ((warp->group_digest ^ pc) * 0x100000001B3 ^ value) * 0x100000001B3 + 1;
  warp->last_in_group = warp->in;
}

void emu_agree_in_warpgroup(Warp *warp, uint64_t value) {
  add_to_digest(warp, (uint64_t)(warp->in - warp->block->launch->module->code.at), value);
}

static unsigned first_of_group(const Warp *warp) { return warp->index - warp->index % WARPGROUP; }

void emu_check_warpgroups(Block *block) {
  for (Warp *warp = block->warps; warp < block->warps + block->warp_count; warp++) {
    for (unsigned other = first_of_group(warp);
         warp->last_in_group && other < first_of_group(warp) + WARPGROUP; other++) {
      if (other < block->warp_count && block->warps[other].group_digest == warp->group_digest)
        continue;
      warp->in = warp->last_in_group;
      emu_fault(warp, 0, "divergent warpgroup: warps %u and %u do not issue the same %s", warp->index, other,
                warp->in->flags & FLAG_WGMMA ? "wgmma with the same descriptors" : "setmaxnreg");
    }
  }
}

// ---- setmaxnreg. Instr.count is the new number of registers.

enum { INCREASES, DECREASES };

static void check_synchronized(Warp *warp) {
  const Block *block = warp->block;
  uint32_t changes = warp->budget.changes;
  for (unsigned i = first_of_group(warp);
       changes && i < first_of_group(warp) + WARPGROUP && i < block->warp_count; i++) {
    const Warp *other = &block->warps[i];
    Moment moment = {emu_timeline(other, STREAM_PLAIN), other->budget.epochs[changes % 2]};
    if (other->budget.changes < changes || !emu_knows(warp, moment))
      emu_fault(warp, 0, "missing barrier: warp %u may not have finished the setmaxnreg before this", i);
  }
}

static bool trade_registers(Warp *warp) {
  RegisterBudget *budget = &warp->budget;
  uint32_t available = warp->block->spare_registers + budget->count;
  if (available < warp->in->count)
    return false;
  budget->count = warp->in->count;
  warp->block->spare_registers = available - budget->count;
  return true;
}

static void set_registers(Warp *warp, const Instr *in) {
  const Block *block = warp->block;
  RegisterBudget *budget = &warp->budget;
  if (waived(warp, WAIVE_SETMAXNREG_BY_WARP)) {
    add_to_digest(warp, 0, in->count);
  } else if (block->checks) {
    emu_agree_in_warpgroup(warp, 0);
    check_synchronized(warp);
  }
  budget->epochs[++budget->changes % 2] = emu_now(warp).epoch;
  if (!budget->count) // ptxas drops the instruction.
    return;
  if (block->launch->registers * block->warp_count * LANES > REGISTER_FILE)
    emu_fault(warp, 0, "bad register count: %u warps cannot start with %u registers a thread",
              block->warp_count, block->launch->registers);
  else if (in->mode == INCREASES ? in->count < budget->count : in->count > budget->count)
    emu_fault(warp, 0, "bad register count: this cannot %s it from %u to %u",
              in->mode == INCREASES ? "raise" : "lower", budget->count, in->count);
  else
    emu_wait_until(warp, trade_registers);
}

static void decode_setmaxnreg(Decoder *d) {
  d->in->mode = ptx_required_choice(d, "inc dec");
  d->in->count = (uint32_t)ptx_immediate(d, 24, 256);
  if (d->in->count % 8)
    ptx_reject(d, "the count must be a multiple of 8");
}

const Opcode ptx_warpgroup_opcodes[] = {
    {"setmaxnreg.sync.aligned", "u32", .execute = set_registers, .decode = decode_setmaxnreg,
     .features = FEATURE_SUFFIXED, .convergence = CONVERGE_LIVE},
    {0},
};
