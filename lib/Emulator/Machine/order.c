#include "Emulator/Machine/machine.h"

uint32_t emu_timeline(const Warp *warp, Stream stream) { return warp->number * WARP_STREAMS + stream; }

Stream emu_stream_of(const Cluster *cluster, uint32_t timeline) {
  return timeline < cluster->warp_count * WARP_STREAMS ? (Stream)(timeline % WARP_STREAMS) : STREAM_BULK_LOAD;
}

Moment emu_now(const Warp *warp) {
  uint32_t timeline = emu_timeline(warp, STREAM_PLAIN);
  return (Moment){timeline, warp->cluster->timelines[timeline].issued};
}

Moment emu_issue(Warp *warp, Stream stream) {
  uint32_t timeline = emu_timeline(warp, stream);
  if (stream < GROUPED_STREAMS)
    warp->groups[stream].open_lanes |= warp->active;
  return (Moment){timeline, ++warp->cluster->timelines[timeline].issued};
}

void emu_note_use(Warp *warp, unsigned lane, Block *owner, Moment moment) {
  owner->last_uses[moment.timeline] = (Use){{warp, warp->in, lane}, moment.epoch};
}

bool emu_knows(const Warp *warp, Moment moment) {
  return warp->clock.done[moment.timeline] >= moment.epoch ||
         (moment.timeline / WARP_STREAMS == warp->number &&
          warp->cluster->timelines[moment.timeline].own >= moment.epoch);
}

bool emu_knows_started(const Warp *warp, const Block *block) {
  if (waived(warp, WAIVE_FIRST_CLUSTER_BARRIER))
    return true;
  for (unsigned i = 0; i < block->warp_count; i++)
    if (emu_knows(warp, (Moment){emu_timeline(&block->warps[i], STREAM_PLAIN), START_EPOCH}))
      return true;
  return false;
}

// A bulk store's reads of shared memory may be over before its writes are.
uint32_t emu_over_in_global(const Cluster *cluster, const Clock *clock, uint32_t timeline) {
  return emu_stream_of(cluster, timeline) == STREAM_BULK_STORE ? clock->fenced[timeline]
                                                               : clock->done[timeline];
}

size_t emu_clock_bytes(const Cluster *cluster) { return 3 * sizeof(uint32_t) * cluster->max_timelines; }

void emu_clear_clock(const Cluster *cluster, Clock *clock) {
  memset(clock->done, 0, emu_clock_bytes(cluster));
}

Clock emu_clock_at(const Cluster *cluster, void *bytes) {
  uint32_t *done = bytes, *fenced = done + cluster->max_timelines;
  Clock clock = {done, fenced, fenced + cluster->max_timelines};
  emu_clear_clock(cluster, &clock);
  return clock;
}

Clock emu_new_clock(Cluster *cluster) {
  return emu_clock_at(cluster, arena_alloc(&cluster->arena, emu_clock_bytes(cluster)));
}

VECTORIZED static void raise_all(uint32_t *restrict epochs, const uint32_t *restrict least, unsigned count) {
  for (unsigned i = 0; i < count; i++)
    epochs[i] = epochs[i] > least[i] ? epochs[i] : least[i];
}

void emu_join(const Cluster *cluster, Clock *into, const Clock *from) {
  raise_all(into->done, from->done, cluster->timeline_count);
  raise_all(into->fenced, from->fenced, cluster->timeline_count);
  raise_all(into->fenced_global, from->fenced_global, cluster->timeline_count);
}

// Adds what the warp's threads know of their own accesses, and starts a new epoch for those that follow.
static void publish_own(Warp *warp, uint32_t *epochs) {
  Timeline *timelines = warp->cluster->timelines;
  uint32_t plain = emu_timeline(warp, STREAM_PLAIN), copy = emu_timeline(warp, STREAM_COPY);
  raise_to(&epochs[plain], timelines[plain].own);
  raise_to(&epochs[copy], timelines[copy].own);
  timelines[plain].own = ++timelines[plain].issued;
}

void emu_release(Warp *warp, Clock *into) {
  emu_join(warp->cluster, into, &warp->clock);
  publish_own(warp, into->done);
}

void emu_sync_lanes(Warp *warp) { publish_own(warp, warp->clock.done); }

void emu_proxy_fence(Warp *warp, uint32_t *fenced) {
  const Cluster *cluster = warp->cluster;
  for (unsigned i = 0; i < cluster->warp_count; i++) {
    uint32_t plain = emu_timeline(&cluster->warps[i], STREAM_PLAIN),
             copy = emu_timeline(&cluster->warps[i], STREAM_COPY);
    raise_to(&fenced[plain], warp->clock.done[plain]);
    raise_to(&fenced[copy], warp->clock.done[copy]);
  }
  for (unsigned i = cluster->warp_count * WARP_STREAMS; i < cluster->timeline_count; i++) // For st.async.
    raise_to(&fenced[i], warp->clock.done[i]);
  publish_own(warp, fenced);
}
