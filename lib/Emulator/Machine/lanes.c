// What an executor does to its warp: it writes registers, jumps, yields or waits.
#include "Emulator/Machine/machine.h"

VECTORIZED uint32_t emu_true_lanes(const Warp *warp, Reg predicate, bool negated) {
  uint64_t lanes = 0;
  for (uint64_t lane = 0; lane < LANES; lane++)
    lanes |= (warp->regs[predicate][lane] & 1) << lane;
  return (uint32_t)(negated ? ~lanes : lanes);
}

VECTORIZED uint64_t emu_uniform(Warp *warp, Reg reg, unsigned bits, const char *what) {
  const uint64_t *row = warp->regs[reg];
  uint64_t mask = low_bits(UINT64_MAX, bits), value = row[first_lane(warp->active)] & mask, others = 0;
  for (uint64_t lane = 0; lane < LANES; lane++)
    others |= (uint64_t)((row[lane] & mask) != value) << lane;
  if (others & warp->active)
    emu_fault(warp, first_lane((uint32_t)others & warp->active),
              "%s must be the same in every thread of the warp", what);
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

void emu_yield(Warp *warp) {
  warp->yielded |= warp->lanes;
  warp->leaves = true;
}

void emu_wait_until(Warp *warp, bool (*resumes)(Warp *warp)) {
  warp->cluster->synchronized = true;
  if (resumes && resumes(warp))
    return;
  warp->state = WARP_WAITING;
  warp->resumes = resumes;
  warp->leaves = true;
}
