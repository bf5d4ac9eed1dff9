// Where a thread stands in the grid, and what its special registers hold.
#include "Emulator/Machine/machine.h"
#include "Emulator/Ptx/specials.h"

void emu_block_id(const Launch *launch, uint64_t cluster, uint32_t rank, uint32_t id[3]) {
  for (uint32_t axis = 0; axis < 3; axis++) {
    uint32_t size = launch->cluster[axis], clusters = launch->grid[axis] / size;
    id[axis] = (uint32_t)(cluster % clusters) * size + rank % size;
    cluster /= clusters;
    rank /= size;
  }
}

void emu_thread_id(const Warp *warp, unsigned lane, uint32_t id[3]) {
  const uint32_t *size = warp->block->launch->block;
  uint32_t thread = warp->index * LANES + lane;
  id[0] = thread % size[0];
  id[1] = thread / size[0] % size[1];
  id[2] = thread / size[0] / size[1];
}

uint64_t emu_special_value(const Warp *warp, unsigned lane, unsigned special) {
  const Block *block = warp->block;
  const Launch *launch = block->launch;
  unsigned axis = special % 3, argument = ptx_specials[special / 3].argument;
  uint32_t thread[3], self = lane_bit(lane);
  switch (ptx_specials[special / 3].quantity) {
  case THREAD_ID: emu_thread_id(warp, lane, thread); return thread[axis];
  case BLOCK_SIZE: return launch->block[axis];
  case BLOCK_ID: return block->id[axis];
  case GRID_SIZE: return launch->grid[axis];
  case CLUSTER_ID: return block->id[axis] / launch->cluster[axis];
  case CLUSTER_COUNT: return launch->grid[axis] / launch->cluster[axis];
  case ID_IN_CLUSTER: return block->id[axis] % launch->cluster[axis];
  case CLUSTER_SIZE: return launch->cluster[axis];
  case RANK: return block->rank;
  case RANK_COUNT: return launch->cluster_blocks;
  case IS_EXPLICIT_CLUSTER: return launch->is_explicit_cluster;
  case FIXED: return argument;
  case LANE_ID: return lane;
  case WARP_ID: return warp->index;
  case SM_ID:
    return (block->cluster->index * launch->cluster_blocks + block->rank) % launch->options.multiprocessors;
  case SM_COUNT: return launch->options.multiprocessors;
  case LANE_MASK:
    return (argument & BELOW ? self - 1 : 0) | (argument & SELF ? self : 0) |
           (argument & ABOVE ? ~(self | (self - 1)) : 0);
  case DYNAMIC_SHARED: return launch->shared_end - launch->module->dynamic_shared_start;
  case TOTAL_SHARED: return launch->shared_end - SHARED_START;
  case CLOCK: return block->cluster->steps >> argument;
  }
  return 0;
}

void emu_set_specials(Warp *warp, bool only_clocks) {
  const EmuModule *module = warp->block->launch->module;
  FOR_EACH (use, module->specials) {
    if (!only_clocks || ptx_specials[use.special / 3].quantity == CLOCK)
      for (unsigned lane = 0; lane < LANES; lane++)
        warp->regs[use.reg][lane] = emu_special_value(warp, lane, use.special);
  }
}
