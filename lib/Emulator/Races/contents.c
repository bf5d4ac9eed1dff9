// Holds accesses to global memory against what the caller has said of its buffers: which bytes belong to the
// slices that it gave, and what is left in memory that nothing has written.
#include "Emulator/Races/races.h"

static void check_slice(Warp *warp, unsigned lane, const Region *region, size_t offset, size_t bytes,
                        bool writes) {
  const bool *outside = memchr(region->in_slice + offset, false, bytes);
  if (outside)
    emu_fault(warp, lane,
              "outside the slice: this %s byte %td of the allocation behind %s, which is in no argument",
              emu_verb(writes), outside - region->in_slice, region->name);
}

static void check_written(Warp *warp, unsigned lane, const Region *region, size_t offset, size_t bytes) {
  uint32_t unwritten = warp->block->launch->options.unwritten_word;
  for (size_t at = offset - offset % sizeof unwritten;
       at < offset + bytes && at + sizeof unwritten <= region->bytes; at += sizeof unwritten) {
    if (memcmp(region->data + at, &unwritten, sizeof unwritten) == 0) {
      emu_fault(warp, lane, "unwritten memory: this reads byte %zu of %s, which nothing has written",
                at > offset ? at : offset, region->name);
      return;
    }
  }
}

void emu_check_contents(Warp *warp, unsigned lane, unsigned kind, Place place, size_t bytes) {
  const Region *region = emu_region_at(warp->block, place.address);
  size_t offset = place.address - region->address;
  if (region->in_slice)
    check_slice(warp, lane, region, offset, bytes, kind & ACCESS_WRITE);
  if (warp->block->launch->options.unwritten_word && (kind & ACCESS_READ) && !warp->cluster->fault)
    check_written(warp, lane, region, offset, bytes);
}
