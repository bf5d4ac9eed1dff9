// The life of a cluster and its blocks. Their memory is allocated once and reused for the clusters that
// follow.
#include "Emulator/Run/run.h"
#include "Emulator/Sync/sync.h"

static size_t local_bytes(const EmuModule *module) {
  return (size_t)LANES * (module->local_end - LOCAL_START);
}

// Each row fills whole lines of the host's cache, so that no vector straddles two.
static Row *new_registers(Arena *arena, size_t count) {
  enum { CACHE_LINE = 64 };
  uint8_t *bytes = arena_alloc(arena, count * sizeof(Row) + CACHE_LINE);
  return (Row *)(bytes + -(uintptr_t)bytes % CACHE_LINE);
}

static void make_warp(Block *block, unsigned index) {
  const EmuModule *module = block->launch->module;
  Cluster *cluster = block->cluster;
  bool tracks_registers = module->uses_wgmma && block->checks;
  block->warps[index] =
      (Warp){.regs = new_registers(&cluster->arena, module->register_count),
             .local = arena_alloc(&cluster->arena, local_bytes(module)),
             .uses = tracks_registers ? NEW(&cluster->arena, RegisterUse, module->register_count) : NULL,
             .clock = emu_new_clock(cluster),
             .tensor_view = emu_new_clock(cluster),
             .polls = NEW(&cluster->arena, uint64_t, module->poll_count)};
  for (ThreadScope scope = SCOPE_OF_BLOCK; scope < SCOPES; scope++)
    block->warps[index].released[scope] = emu_new_clock(cluster);
}

static void make_block(Cluster *cluster, unsigned rank, Counts *counts) {
  const Launch *launch = cluster->launch;
  Arena *arena = &cluster->arena;
  Block *block = &cluster->blocks[rank];
  unsigned warp_count = cluster->warp_count / launch->cluster_blocks;
  *block = (Block){.launch = launch,
                   .cluster = cluster,
                   .rank = rank,
                   .checks = !launch->options.no_checks,
                   .counts = counts,
                   .warps = &cluster->warps[(size_t)rank * warp_count],
                   .warp_count = warp_count,
                   .shared = arena_alloc(arena, launch->shared_end),
                   .last_uses = NEW(arena, Use, cluster->max_timelines)};
  block->shadow = emu_new_shadow(block, launch->shared_end, false);
  if (launch->module->uses_tensor_memory) {
    block->tensor.cells = arena_alloc(arena, TMEM_LANES * sizeof *block->tensor.cells);
    block->tensor.shadow = emu_new_shadow(block, (size_t)TMEM_LANES * TMEM_COLUMNS, true);
  }
  for (unsigned i = 0; i < NAMED_BARRIERS; i++)
    block->barriers[i].clock = emu_new_clock(cluster);
  for (size_t i = 0; i < COUNT_OF(block->relaxed_arrivals); i++)
    block->relaxed_arrivals[i] = emu_new_clock(cluster);
  for (unsigned i = 0; i < warp_count; i++)
    make_warp(block, i);
}

Cluster *emu_new_cluster(const Launch *launch, Counts *counts) {
  Arena first = {0};
  Cluster *cluster = NEW(&first, Cluster, 1);
  cluster->arena = first;
  cluster->launch = launch;
  cluster->warp_count = (launch->threads + LANES - 1) / LANES * launch->cluster_blocks;
  cluster->max_timelines = cluster->warp_count * WARP_STREAMS + launch->cluster_blocks * MAX_MBARRIERS;
  cluster->timelines = NEW(&cluster->arena, Timeline, cluster->max_timelines);
  cluster->warps = NEW(&cluster->arena, Warp, cluster->warp_count);
  cluster->blocks = NEW(&cluster->arena, Block, launch->cluster_blocks);
  cluster->spare_clock = emu_new_clock(cluster);
  cluster->barrier.arriving = emu_new_clock(cluster);
  cluster->barrier.completed = emu_new_clock(cluster);
  for (unsigned rank = 0; rank < launch->cluster_blocks; rank++)
    make_block(cluster, rank, counts);
  return cluster;
}

void emu_free_cluster(Cluster *cluster) {
  emu_drop_pending(cluster);
  emu_keep_for_launch(cluster);
  arena_free(&cluster->passing);
  Arena arena = cluster->arena;
  arena_free(&arena);
}

size_t emu_cluster_bytes(const Cluster *cluster) {
  return arena_bytes(&cluster->arena) + arena_bytes(&cluster->passing) + cluster->pending_bytes;
}

static void start_warp(Block *block, unsigned index) {
  const EmuModule *module = block->launch->module;
  Cluster *cluster = block->cluster;
  Warp *warp = &block->warps[index];
  uint32_t threads = block->launch->threads - index * LANES;
  *warp = (Warp){.cluster = cluster,
                 .block = block,
                 .index = index,
                 .number = (unsigned)(warp - cluster->warps),
                 .regs = warp->regs,
                 .local = warp->local,
                 .uses = warp->uses,
                 .clock = emu_clock_at(cluster, warp->clock.done),
                 .tensor_view = emu_clock_at(cluster, warp->tensor_view.done),
                 .released = {emu_clock_at(cluster, warp->released[SCOPE_OF_BLOCK].done),
                              emu_clock_at(cluster, warp->released[SCOPE_OF_CLUSTER].done),
                              emu_clock_at(cluster, warp->released[SCOPE_OF_GPU].done)},
                 .polls = warp->polls,
                 .budget.count = block->launch->registers,
                 .in = &module->code.at[block->launch->kernel->entry],
                 .live = threads < LANES ? lane_bit(threads) - 1 : ALL_LANES};
  for (unsigned lane = 0; lane < LANES; lane++)
    warp->pcs[lane] = block->launch->kernel->entry;
  memset(warp->regs, UNWRITTEN_REGISTER, module->register_count * sizeof(Row));
  memset(warp->local, UNWRITTEN_MEMORY, local_bytes(module));
  memset(warp->polls, 0, module->poll_count * sizeof *warp->polls);
  if (warp->uses)
    memset(warp->uses, 0, module->register_count * sizeof *warp->uses);
  FOR_EACH (constant, module->constants) {
    for (unsigned lane = 0; lane < LANES; lane++)
      warp->regs[constant.reg][lane] =
          constant.value + (constant.is_shared_address ? block->rank << RANK_SHIFT : 0);
  }
  emu_set_specials(warp, false);
  uint32_t plain = emu_timeline(warp, STREAM_PLAIN);
  cluster->timelines[plain] = (Timeline){.issued = START_EPOCH + 1, .own = START_EPOCH + 1};
  warp->released[SCOPE_OF_BLOCK].done[plain] = START_EPOCH;
}

static void start_block(Block *block) {
  const Launch *launch = block->launch;
  emu_block_id(launch, block->cluster->index, block->rank, block->id);
  block->mbarrier_count = block->spare_registers = 0;
  block->flags.used = block->written_maps.count = 0;
  block->refusal = (Moment){0};
  block->live_warps = (uint32_t)low_bits(ALL_LANES, block->warp_count);
  for (unsigned i = 0; i < NAMED_BARRIERS; i++)
    block->barriers[i].arrived = 0;
  for (size_t i = 0; i < COUNT_OF(block->relaxed_arrivals); i++)
    emu_clear_clock(block->cluster, &block->relaxed_arrivals[i]);
  memset(block->last_uses, 0, block->cluster->max_timelines * sizeof *block->last_uses);
  memset(block->shared, UNWRITTEN_MEMORY, launch->shared_end);
  emu_forget(&block->shadow, 0, launch->shared_end);
  block->tensor = (TensorMemory){.cells = block->tensor.cells, .shadow = block->tensor.shadow};
  for (unsigned i = 0; i < block->warp_count; i++)
    start_warp(block, i);
}

void emu_start_cluster(Cluster *cluster, uint64_t index) {
  emu_drop_pending(cluster);
  arena_free(&cluster->passing);
  cluster->index = index;
  cluster->successor = index + cluster->launch->first_wave;
  cluster->random = cluster->launch->options.seed * 0x2545F4914F6CDD1D + index;
  cluster->steps = cluster->excused_steps = cluster->last_poll = cluster->flags.used =
      cluster->barrier.phase = 0;
  cluster->idle_rounds = 0;
  cluster->fault = NULL;
  cluster->live_warps = cluster->warp_count;
  memset(cluster->timelines, 0, cluster->timeline_count * sizeof *cluster->timelines);
  cluster->timeline_count = cluster->warp_count * WARP_STREAMS;
  emu_clear_clock(cluster, &cluster->barrier.arriving);
  emu_clear_clock(cluster, &cluster->barrier.completed);
  for (unsigned rank = 0; rank < cluster->launch->cluster_blocks; rank++)
    start_block(&cluster->blocks[rank]);
}

static bool anyone_knows(const Block *block, Moment moment) {
  for (unsigned i = 0; i < block->warp_count; i++)
    if (emu_knows(&block->warps[i], moment))
      return true;
  return false;
}

// A block's memory goes to another block as soon as it ends. Its warps have learnt nothing since they exited.
static void check_last_uses(Block *block) {
  for (uint32_t timeline = 0; timeline < block->cluster->timeline_count; timeline++) {
    const Use *use = &block->last_uses[timeline];
    Warp *user = use->issue.warp;
    if (!user || anyone_knows(block, (Moment){timeline, use->epoch}))
      continue;
    if (emu_stream_of(block->cluster, timeline) == STREAM_BULK_STORE && waived(user, WAIVE_EXIT_DURING_STORE))
      continue;
    user->in = use->issue.in;
    if (user->block == block)
      emu_fault(user, use->issue.lane,
                "unfinished asynchronous operation: the block ends without waiting for this copy");
    else
      emu_fault(user, use->issue.lane, "early exit: this uses the memory%s, which can end before it is over",
                emu_of_block(user, block));
  }
}

static void check_block_end(Block *block) {
  const Issue *allocation = &block->tensor.allocation;
  if (block->tensor.allocated) {
    allocation->warp->in = allocation->in;
    emu_fault(allocation->warp, 0, "tensor memory left allocated: the block ends with %d columns",
              32 * __builtin_popcount(block->tensor.allocated));
  }
  if (block->checks) {
    check_last_uses(block);
    emu_check_warpgroups(block);
  }
}

void emu_check_cluster_end(Cluster *cluster) {
  for (unsigned rank = 0; rank < cluster->launch->cluster_blocks; rank++)
    check_block_end(&cluster->blocks[rank]);
  for (uint32_t i = 0; i < cluster->timeline_count; i++)
    emu_finish_until(cluster, (Moment){i, UINT32_MAX});
  emu_note_cluster_end(cluster);
}
