// The cluster's barrier, and the ways in which an instruction names other blocks.
#include "Emulator/Sync/sync.h"

// ---- Blocks by rank.

uint32_t emu_multicast_ranks(Warp *warp, unsigned lane) {
  uint32_t ranks = (uint16_t)source(warp, warp->in, warp->in->src_count - 1)[lane];
  uint32_t blocks = warp->cluster->launch->cluster_blocks;
  if (ranks && !(ranks >> blocks))
    return ranks;
  emu_fault(warp, lane,
            "out of bounds: the mask 0x%x must name some of the cluster's %u blocks, and no others", ranks,
            blocks);
  return 0;
}

void ptx_decode_multicast(Decoder *d) {
  if (ptx_take_flag(d, "multicast::cluster", FLAG_MULTICAST))
    ptx_source(d, emu_type("b16"));
}

Block *emu_block_of_pair(Warp *warp, const Block *block, unsigned parity) {
  if (warp->cluster->launch->cluster_blocks % 2 == 0)
    return &warp->cluster->blocks[block->rank - block->rank % 2 + parity];
  emu_fault(warp, first_lane(warp->active), ".cta_group::2 needs a cluster with an even number of blocks");
  return NULL;
}

static void map_address(Warp *warp, const Instr *in) {
  const uint64_t rank_bits = (uint64_t)UINT8_MAX << RANK_SHIFT;
  uint32_t blocks = warp->cluster->launch->cluster_blocks;
  FOR_EACH_LANE (lane, warp->active) {
    uint32_t rank = (uint32_t)source(warp, in, 1)[lane];
    if (rank >= blocks)
      emu_fault(warp, lane, "out of bounds: there is no rank %u in a cluster of %u", rank, blocks);
    destination(warp, in, 0)[lane] = (source(warp, in, 0)[lane] & ~rank_bits) | (uint64_t)rank << RANK_SHIFT;
  }
}

LANEWISE(rank_of_address, (uint32_t)a >> RANK_SHIFT)

static void decode_space(Decoder *d) { ptx_space(d, "shared::cluster"); }

const Opcode ptx_cluster_opcodes[] = {
    {"mapa", "u32 u64", "Ttu", .execute = map_address, .decode = decode_space, .sm = SM_CLUSTERS},
    {"getctarank", "u32 u64", "Ut", .execute = rank_of_address, .decode = decode_space, .sm = SM_CLUSTERS},
    {0},
};

// ---- barrier.cluster. It waits for every warp that has not exited.

void emu_release_cluster_barrier(Cluster *cluster) {
  ClusterBarrier *barrier = &cluster->barrier;
  for (const Warp *warp = cluster->warps; warp < cluster->warps + cluster->warp_count; warp++)
    if (warp->state != WARP_EXITED && warp->cluster_arrivals == barrier->phase)
      return;
  emu_join(cluster, &barrier->completed, &barrier->arriving);
  barrier->phase++;
}

static void arrive(Warp *warp, const Instr *in) {
  Cluster *cluster = warp->cluster;
  if (warp->cluster_arrivals != warp->cluster_waits) {
    emu_fault(warp, first_lane(warp->active),
              "divergent barrier: the warp arrives twice at the cluster's barrier");
    return;
  }
  emu_count(warp, EMU_COUNT_BARRIERS, 1);
  if (in->flags & FLAG_RELEASE)
    emu_release(warp, &cluster->barrier.arriving);
  else
    emu_join(cluster, &cluster->barrier.arriving, &warp->released[SCOPE_OF_BLOCK]);
  if (!(in->flags & FLAG_RELEASE) && waived(warp, WAIVE_RELAXED_CLUSTER_BARRIER))
    emu_release(warp, &warp->block->relaxed_arrivals[warp->cluster_arrivals % 2]);
  warp->cluster_arrivals++;
  cluster->synchronized = true;
  emu_release_cluster_barrier(cluster);
}

// A warp that has not arrived waits for itself, for ever.
static bool pass(Warp *warp) {
  const ClusterBarrier *barrier = &warp->cluster->barrier;
  if (barrier->phase == warp->cluster_waits)
    return false;
  emu_join(warp->cluster, &warp->clock, &warp->block->relaxed_arrivals[warp->cluster_waits++ % 2]);
  emu_join(warp->cluster, &warp->clock, &barrier->completed);
  return true;
}

static void wait_for_cluster(Warp *warp, const Instr *in) {
  (void)in;
  emu_wait_until(warp, pass);
}

static void decode_arrive(Decoder *d) {
  if (ptx_choice(d, "release relaxed") < 1)
    d->in->flags |= FLAG_RELEASE;
  ptx_take(d, "aligned");
}

static void decode_wait(Decoder *d) {
  ptx_take(d, "acquire");
  ptx_take(d, "aligned");
}

const Opcode ptx_cluster_sync_opcodes[] = {
    {"barrier.cluster.arrive", .execute = arrive, .decode = decode_arrive, .sm = SM_CLUSTERS,
     .convergence = CONVERGE_LIVE},
    {"barrier.cluster.wait", .execute = wait_for_cluster, .decode = decode_wait, .sm = SM_CLUSTERS,
     .convergence = CONVERGE_LIVE},
    {0},
};
