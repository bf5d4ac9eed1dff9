// Fences, and the order that strong accesses create. A release leaves the warp's clock at the address, and an
// acquire picks it up, if the scope of each holds the other. Races/history.c does the same between clusters.
//
// The order in which atomics happen to arrive proves nothing unless the kernel can tell what it was. So an
// acquire whose result goes unused is only a fence, as is a release that leaves memory as it was.
#include "Emulator/Races/global.h"
#include "Emulator/Sync/sync.h"

// ---- Inside a cluster.

static uint64_t flag_set(const Place places[LANES], uint32_t lanes) {
  uint64_t set = 0;
  FOR_EACH_LANE (lane, lanes)
    set |= UINT64_C(1) << (places[lane].address / 4 * 0x9E3779B97F4A7C15 >> 32) % FLAG_CLOCKS;
  return set;
}

static FlagClocks *flags_of(Warp *warp, ThreadScope scope) {
  return scope == SCOPE_OF_BLOCK ? &warp->block->flags : &warp->cluster->flags;
}

// The widest scope up to `scope` that has clocks of its own.
static ThreadScope within_cluster(const Warp *warp, ThreadScope scope) {
  return scope == SCOPE_OF_BLOCK || warp->cluster->launch->cluster_blocks == 1 ? SCOPE_OF_BLOCK
                                                                               : SCOPE_OF_CLUSTER;
}

static void release_flags(Warp *warp, ThreadScope scope, uint64_t set, const Clock *released) {
  Cluster *cluster = warp->cluster;
  FlagClocks *flags = flags_of(warp, scope);
  for (; set; set &= set - 1) {
    Clock *clock = &flags->clocks[__builtin_ctzll(set)];
    if (!clock->done)
      *clock = emu_new_clock(cluster);
    if (!(flags->used & set & -set))
      emu_clear_clock(cluster, clock);
    flags->used |= set & -set;
    emu_join(cluster, clock, released);
  }
}

static void acquire_flags(Warp *warp, ThreadScope scope, uint64_t set) {
  const FlagClocks *flags = flags_of(warp, scope);
  for (set &= flags->used; set; set &= set - 1)
    emu_join(warp->cluster, &warp->clock, &flags->clocks[__builtin_ctzll(set)]);
}

// ---- Fences.

static void acquire_fence(Warp *warp, ThreadScope widest) {
  for (ThreadScope scope = SCOPE_OF_BLOCK; scope <= within_cluster(warp, widest); scope++) {
    acquire_flags(warp, scope, warp->flags_read[scope]);
    warp->flags_read[scope] = 0;
  }
  if (widest == SCOPE_OF_GPU)
    emu_acquire_observed(warp);
}

static void release_fence(Warp *warp, ThreadScope widest) {
  for (ThreadScope scope = SCOPE_OF_BLOCK; scope <= widest; scope++)
    emu_release(warp, &warp->released[scope]);
  raise_to(&warp->fenced_scopes, widest + 1);
  if (widest == SCOPE_OF_GPU)
    warp->fence_event = NULL;
}

static void fence(Warp *warp, const Instr *in) {
  if (in->flags & FLAG_ACQUIRE)
    acquire_fence(warp, in->scope);
  if (in->flags & FLAG_RELEASE)
    release_fence(warp, in->scope);
}

static void release_initializations(Warp *warp, const Instr *in) {
  (void)in;
  emu_release(warp, &warp->released[SCOPE_OF_BLOCK]);
}

static void proxy_fence(Warp *warp, const Instr *in) {
  if (in->space != SPACE_GLOBAL)
    emu_proxy_fence(warp, warp->clock.fenced);
  if (in->space != SPACE_SHARED)
    emu_proxy_fence(warp, warp->clock.fenced_global);
  bool spans_cluster = (in->flags & FLAG_REMOTE) && warp->cluster->launch->cluster_blocks > 1;
  if ((in->flags & FLAG_RELEASE) || (spans_cluster && waived(warp, WAIVE_RELAXED_CLUSTER_BARRIER)))
    emu_release(warp, &warp->released[SCOPE_OF_BLOCK]);
}

// ---- Strong accesses.

static bool reaches_other_clusters(const Warp *warp) {
  return warp->in->scope == SCOPE_OF_GPU && warp->cluster->launch->module->orders_clusters &&
         !waived(warp, WAIVE_GLOBAL_RACES);
}

// Kernels poll with volatile loads where their language has no other, so those count as acquires.
static void order_read(Warp *warp, const Place places[LANES]) {
  const Instr *in = warp->in;
  if (!(in->flags & FLAG_OBSERVES)) {
    if (in->flags & FLAG_ACQUIRE)
      acquire_fence(warp, in->scope);
    return;
  }
  bool acquires = in->flags & (FLAG_ACQUIRE | FLAG_VOLATILE);
  uint64_t set = flag_set(places, warp->active);
  for (ThreadScope scope = SCOPE_OF_BLOCK; scope <= within_cluster(warp, in->scope); scope++) {
    if (acquires)
      acquire_flags(warp, scope, set);
    else
      warp->flags_read[scope] |= set;
  }
  if (reaches_other_clusters(warp))
    emu_read_releases(warp, places, acquires);
}

static void order_write(Warp *warp, const Place places[LANES], uint32_t changed, bool updates) {
  const Instr *in = warp->in;
  Clock *now = NULL;
  if ((in->flags & FLAG_RELEASE) && !changed)
    release_fence(warp, in->scope);
  if (!changed)
    return;
  if (in->flags & FLAG_RELEASE) {
    now = &warp->cluster->spare_clock;
    emu_clear_clock(warp->cluster, now);
    emu_release(warp, now);
  }
  for (ThreadScope scope = SCOPE_OF_BLOCK; scope <= within_cluster(warp, in->scope); scope++)
    if (now || warp->fenced_scopes > scope)
      release_flags(warp, scope, flag_set(places, changed), now ? now : &warp->released[scope]);
  if (reaches_other_clusters(warp))
    emu_write_releases(warp, places, changed, updates, now);
}

// A read that finds what it found last time is polling, and lets others run.
static void yield_if_polling(Warp *warp, const Place places[LANES]) {
  const Instr *in = warp->in;
  uint64_t digest = 1, *last = &warp->polls[in->poll];
  FOR_EACH_LANE (lane, warp->active)
    digest =
        (digest * 31 + places[lane].address) * 31 + low_bits(destination(warp, in, 0)[lane], in->type->bits);
  if (*last == digest)
    emu_yield(warp);
  if (*last == digest && places[first_lane(warp->active)].space == SPACE_GLOBAL)
    warp->cluster->last_poll = warp->cluster->steps;
  else
    warp->cluster->progressed = true;
  warp->polled = in;
  *last = digest;
}

void emu_begin_strong(Warp *warp) { pthread_mutex_lock(warp->block->launch->memory_lock); }

void emu_end_strong(Warp *warp, const Place places[LANES], unsigned kind, uint32_t changed) {
  const Instr *in = warp->in;
  if (warp->block->checks && warp->cluster->launch->module->observes) {
    if (kind & ACCESS_READ)
      order_read(warp, places);
    if (kind & ACCESS_WRITE)
      order_write(warp, places, changed, kind & ACCESS_READ);
  }
  pthread_mutex_unlock(warp->block->launch->memory_lock);
  if (changed || !in->dst_count)
    warp->cluster->progressed = true;
  else
    yield_if_polling(warp, places);
}

// ---- What a module's strong accesses can do.

static bool *find_used_registers(Arena *arena, const EmuModule *module) {
  bool *used = NEW(arena, bool, module->register_count);
  FOR_EACH_AT (in, module->code) {
    used[in->guard] = true;
    for (uint32_t i = 0; i < in->src_count; i++)
      used[in->src[i]] = true;
    for (uint32_t i = 0; i < in->address_count; i++)
      used[in->addresses[i].base] = true;
  }
  used[REG_SINK] = false;
  return used;
}

void emu_survey_strong_accesses(Arena *scratch, EmuModule *module) {
  const bool *used = find_used_registers(scratch, module);
  uint32_t flags_at_gpu = 0;
  FOR_EACH_AT (in, module->code) {
    if (!(in->flags & FLAG_STRONG) || in->counter != EMU_COUNT_MEMORY)
      continue;
    for (uint32_t i = 0; i < in->dst_count; i++)
      in->flags |= used[in->dst[i]] ? FLAG_OBSERVES : 0;
    in->poll = in->dst_count ? module->poll_count++ : 0;
    module->observes |= (in->flags & FLAG_OBSERVES) != 0;
  }
  FOR_EACH_AT (in, module->code)
    if (in->scope == SCOPE_OF_GPU && in->space != SPACE_SHARED)
      flags_at_gpu |= in->flags;
  module->orders_clusters = (flags_at_gpu & FLAG_OBSERVES) && (flags_at_gpu & FLAG_RELEASE) &&
                            (flags_at_gpu & (FLAG_ACQUIRE | FLAG_VOLATILE));
}

static void decode_fence(Decoder *d) {
  ptx_ordering(d, "sc acq_rel acquire release");
  ptx_take(d, "gl sync_restrict::shared::cta sync_restrict::shared::cluster");
  if (!d->in->flags)
    d->in->flags = FLAG_ACQUIRE | FLAG_RELEASE;
}

static void decode_proxy_fence(Decoder *d) { ptx_space(d, "global shared::cta shared::cluster"); }

static void decode_one_way_proxy_fence(Decoder *d) {
  bool acquires = ptx_required_choice(d, "release acquire");
  ptx_required_choice(d, acquires ? "sync_restrict::shared::cluster" : "sync_restrict::shared::cta");
  d->in->flags |= acquires ? 0 : FLAG_RELEASE;
  d->in->space = SPACE_SHARED;
}

const Opcode ptx_fence_opcodes[] = {
    {"fence.proxy.async", .execute = proxy_fence, .decode = decode_proxy_fence, .sm = 90},
    {"fence.proxy.async::generic.cluster", .execute = proxy_fence, .decode = decode_one_way_proxy_fence,
     .sm = 90},
    {"fence.proxy.alias", .execute = emu_do_nothing},
    {"fence.mbarrier_init.release.cluster", .execute = release_initializations, .sm = 90},
    {"fence", .execute = fence, .decode = decode_fence},
    {"membar", .execute = fence, .decode = decode_fence},
    {0},
};
