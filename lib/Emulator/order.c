#include "Emulator/machine.h"

uint32_t emu_timeline(const Warp *warp, Stream stream) { return warp->index * WARP_STREAMS + stream; }

Stream emu_stream_of(const Block *block, uint32_t timeline) {
  return timeline < block->warp_count * WARP_STREAMS ? (Stream)(timeline % WARP_STREAMS) : STREAM_BULK_LOAD;
}

Moment emu_now(const Warp *warp) {
  uint32_t timeline = emu_timeline(warp, STREAM_PLAIN);
  return (Moment){timeline, warp->block->timelines[timeline].issued};
}

Moment emu_issue(Warp *warp, Stream stream) {
  uint32_t timeline = emu_timeline(warp, stream);
  if (stream < GROUPED_STREAMS)
    warp->groups[stream].open_lanes |= warp->active;
  return (Moment){timeline, ++warp->block->timelines[timeline].issued};
}

void emu_note_copy(Warp *warp, unsigned lane, Moment moment) {
  Timeline *timeline = &warp->block->timelines[moment.timeline];
  timeline->last_copy = (Issue){warp, warp->in, lane};
  timeline->last_copy_epoch = moment.epoch;
}

bool emu_knows(const Warp *warp, Moment moment) {
  return warp->clock.done[moment.timeline] >= moment.epoch ||
         (moment.timeline / WARP_STREAMS == warp->index &&
          warp->block->timelines[moment.timeline].own >= moment.epoch);
}

static void raise_to(uint32_t *epoch, uint32_t least) { *epoch = *epoch > least ? *epoch : least; }

void emu_join(const Block *block, Clock *into, const Clock *from) {
  for (unsigned i = 0, count = block->timeline_count; i < count; i++) {
    raise_to(&into->done[i], from->done[i]);
    raise_to(&into->fenced[i], from->fenced[i]);
  }
}

// Adds what the warp's threads know of their own accesses, and starts a new epoch for those that follow.
static void publish_own(Warp *warp, uint32_t *epochs) {
  Timeline *timelines = warp->block->timelines;
  uint32_t plain = emu_timeline(warp, STREAM_PLAIN), copy = emu_timeline(warp, STREAM_COPY);
  raise_to(&epochs[plain], timelines[plain].own);
  raise_to(&epochs[copy], timelines[copy].own);
  timelines[plain].own = ++timelines[plain].issued;
}

void emu_release(Warp *warp, Clock *into) {
  emu_join(warp->block, into, &warp->clock);
  publish_own(warp, into->done);
}

void emu_sync_lanes(Warp *warp) { publish_own(warp, warp->clock.done); }

void emu_proxy_fence(Warp *warp) {
  Block *block = warp->block;
  for (unsigned i = 0; i < block->warp_count; i++) {
    uint32_t plain = emu_timeline(&block->warps[i], STREAM_PLAIN),
             copy = emu_timeline(&block->warps[i], STREAM_COPY);
    raise_to(&warp->clock.fenced[plain], warp->clock.done[plain]);
    raise_to(&warp->clock.fenced[copy], warp->clock.done[copy]);
  }
  publish_own(warp, warp->clock.fenced);
}
