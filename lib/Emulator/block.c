// The life of a block. Its memory is allocated once and reused for the blocks that follow.
#include "Emulator/machine.h"

#include <stdlib.h>

static size_t local_bytes(const EmuModule *module) {
  return (size_t)LANES * (module->local_end - LOCAL_START);
}

Block *emu_new_block(const Launch *launch, Counts *counts) {
  const EmuModule *module = launch->module;
  Arena first = {0};
  Block *block = NEW(&first, Block, 1);
  block->arena = first;
  Arena *arena = &block->arena;
  block->launch = launch;
  block->counts = counts;
  block->checks = !launch->options.no_checks;
  block->warp_count = (launch->threads + LANES - 1) / LANES;
  block->warps = NEW(arena, Warp, block->warp_count);
  for (Warp *warp = block->warps; warp < block->warps + block->warp_count; warp++) {
    warp->regs = NEW(arena, Row, module->register_count);
    warp->local = arena_alloc(arena, local_bytes(module));
    if (module->uses_wgmma && block->checks)
      warp->uses = NEW(arena, RegisterUse, module->register_count);
  }
  block->shared = arena_alloc(arena, launch->shared_end);
  block->shadow = emu_new_shadow(arena, launch->shared_end, false);
  if (module->uses_tensor_memory) {
    block->tensor.cells = arena_alloc(arena, TMEM_LANES * sizeof *block->tensor.cells);
    block->tensor.shadow = emu_new_shadow(arena, (size_t)TMEM_LANES * TMEM_COLUMNS, true);
  }
  return block;
}

void emu_free_block(Block *block) {
  emu_drop_pending(block);
  Arena arena = block->arena;
  arena_free(&arena);
}

static void start_warp(Block *block, unsigned index) {
  const EmuModule *module = block->launch->module;
  Warp *warp = &block->warps[index];
  uint32_t threads = block->launch->threads - index * LANES;
  *warp = (Warp){.block = block,
                 .index = index,
                 .regs = warp->regs,
                 .local = warp->local,
                 .uses = warp->uses,
                 .in = &module->code.at[block->launch->kernel->entry],
                 .live = threads < LANES ? lane_bit(threads) - 1 : ALL_LANES};
  for (unsigned lane = 0; lane < LANES; lane++)
    warp->pcs[lane] = block->launch->kernel->entry;
  memset(warp->regs, UNWRITTEN_REGISTER, module->register_count * sizeof(Row));
  memset(warp->local, UNWRITTEN_MEMORY, local_bytes(module));
  if (warp->uses)
    memset(warp->uses, 0, module->register_count * sizeof *warp->uses);
  for (size_t i = 0; i < module->constants.count; i++)
    for (unsigned lane = 0; lane < LANES; lane++)
      warp->regs[module->constants.at[i].reg][lane] = module->constants.at[i].value;
  emu_set_specials(warp, false);
  block->timelines[emu_timeline(warp, STREAM_PLAIN)] = (Timeline){.issued = 1, .own = 1};
}

void emu_start_block(Block *block, uint64_t index) {
  const Launch *launch = block->launch;
  emu_drop_pending(block);
  block->index = index;
  block->id[0] = (uint32_t)(index % launch->grid[0]);
  block->id[1] = (uint32_t)(index / launch->grid[0] % launch->grid[1]);
  block->id[2] = (uint32_t)(index / launch->grid[0] / launch->grid[1]);
  block->random = launch->options.seed * 0x2545F4914F6CDD1D + index;
  block->steps = block->polling_steps = 0;
  block->idle_rounds = block->mbarrier_count = 0;
  block->flag_clocks_used = block->written_maps.count = 0;
  block->copied_from = block->copied_to = block->copy_spans.count = 0;
  block->fault = NULL;
  block->live_warps = (uint32_t)low_bits(ALL_LANES, block->warp_count);
  memset(block->timelines, 0, block->timeline_count * sizeof *block->timelines);
  block->timeline_count = block->warp_count * WARP_STREAMS;
  for (unsigned i = 0; i < NAMED_BARRIERS; i++)
    block->barriers[i].arrived = 0;
  memset(block->shared, UNWRITTEN_MEMORY, launch->shared_end);
  emu_forget(&block->shadow, 0, launch->shared_end);
  block->tensor = (TensorMemory){.cells = block->tensor.cells, .shadow = block->tensor.shadow};
  for (unsigned i = 0; i < block->warp_count; i++)
    start_warp(block, i);
}

// SplitMix64.
uint64_t emu_random(Block *block) {
  uint64_t bits = block->random += 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

static bool anyone_knows(const Block *block, Moment moment) {
  for (unsigned i = 0; i < block->warp_count; i++)
    if (emu_knows(&block->warps[i], moment))
      return true;
  return false;
}

// The block's shared memory goes to another block as soon as it ends.
static void check_copies(Block *block) {
  for (Timeline *timeline = block->timelines; timeline < block->timelines + block->timeline_count;
       timeline++) {
    const Issue *copy = &timeline->last_copy;
    if (copy->in &&
        !anyone_knows(block, (Moment){(uint32_t)(timeline - block->timelines), timeline->last_copy_epoch})) {
      copy->warp->in = copy->in;
      emu_fault(copy->warp, copy->lane,
                "unfinished asynchronous operation: the block ends without waiting for this copy");
    }
  }
}

void emu_check_block_end(Block *block) {
  const Issue *allocation = &block->tensor.allocation;
  if (block->tensor.allocated) {
    allocation->warp->in = allocation->in;
    emu_fault(allocation->warp, 0, "tensor memory left allocated: the block ends with %d columns",
              32 * __builtin_popcount(block->tensor.allocated));
  }
  if (block->checks) {
    check_copies(block);
    emu_check_warpgroups(block);
  }
  for (uint32_t i = 0; i < block->timeline_count; i++)
    emu_finish_until(block, (Moment){i, UINT32_MAX});
}
