// Fences, and the order that strong accesses create. A release leaves the warp's clock at the address, and an
// acquire picks it up.
#include "Emulator/decoder.h"
#include "Emulator/memory.h"

static uint64_t flag_set(const Warp *warp, const Place places[LANES]) {
  uint64_t set = 0;
  FOR_EACH_LANE (lane, warp->block->checks ? warp->active : 0)
    set |= UINT64_C(1) << (places[lane].address / 4 * 0x9E3779B97F4A7C15 >> 32) % FLAG_CLOCKS;
  return set;
}

static void release_flags(Warp *warp, uint64_t set) {
  Cluster *cluster = warp->cluster;
  for (; set; set &= set - 1) {
    Clock *clock = &cluster->flag_clocks[__builtin_ctzll(set)];
    if (!clock->done)
      *clock = emu_new_clock(cluster);
    if (!(cluster->flag_clocks_used & set & -set))
      emu_clear_clock(cluster, clock);
    cluster->flag_clocks_used |= set & -set;
    emu_release(warp, clock);
  }
}

static void acquire_flags(Warp *warp, uint64_t set) {
  for (set &= warp->cluster->flag_clocks_used; set; set &= set - 1)
    emu_join(warp->cluster, &warp->clock, &warp->cluster->flag_clocks[__builtin_ctzll(set)]);
}

static void fence(Warp *warp, const Instr *in) {
  warp->has_fenced |= in->flags & FLAG_RELEASE;
  if (in->flags & FLAG_ACQUIRE) {
    acquire_flags(warp, warp->flags_read);
    warp->flags_read = 0;
  }
  if (in->flags & FLAG_RELEASE)
    emu_release(warp, &warp->released);
}

static void release_initializations(Warp *warp, const Instr *in) {
  (void)in;
  emu_release(warp, &warp->released);
}

void emu_begin_strong(Warp *warp, const Place places[LANES], bool writes) {
  if (writes && ((warp->in->flags & FLAG_RELEASE) || warp->has_fenced))
    release_flags(warp, flag_set(warp, places));
  pthread_mutex_lock(warp->block->launch->memory_lock);
}

static void yield_if_polling(Warp *warp, const Place places[LANES]) {
  const Instr *in = warp->in;
  uint64_t digest = 0;
  FOR_EACH_LANE (lane, warp->active)
    digest =
        (digest * 31 + places[lane].address) * 31 + low_bits(destination(warp, in, 0)[lane], in->type->bits);
  bool repeats = warp->polled == in && warp->polled_value == digest;
  if (repeats)
    emu_yield(warp);
  if (repeats && places[first_lane(warp->active)].space == SPACE_GLOBAL)
    warp->cluster->polls_memory = true;
  else
    warp->cluster->progressed = true;
  warp->polled = in;
  warp->polled_value = digest;
}

void emu_end_strong(Warp *warp, const Place places[LANES], bool reads) {
  pthread_mutex_unlock(warp->block->launch->memory_lock);
  if (!reads) {
    warp->cluster->progressed = true;
    return;
  }
  if (warp->in->flags & FLAG_ACQUIRE)
    acquire_flags(warp, flag_set(warp, places));
  else
    warp->flags_read |= flag_set(warp, places);
  yield_if_polling(warp, places);
}

static void proxy_fence(Warp *warp, const Instr *in) {
  if (in->space != SPACE_GLOBAL)
    emu_proxy_fence(warp);
}

static void decode_fence(Decoder *d) {
  ptx_ordering(d, "sc acq_rel acquire release");
  ptx_take(d, "gl sync_restrict::shared::cta sync_restrict::shared::cluster");
  if (!d->in->flags)
    d->in->flags = FLAG_ACQUIRE | FLAG_RELEASE;
}

static void decode_proxy_fence(Decoder *d) { ptx_space(d, "global shared::cta shared::cluster"); }

static void decode_one_way_proxy_fence(Decoder *d) {
  ptx_required_choice(d, ptx_required_choice(d, "release acquire") ? "sync_restrict::shared::cluster"
                                                                   : "sync_restrict::shared::cta");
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
