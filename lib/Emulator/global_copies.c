// The global side of asynchronous copies. Global memory is too large to shadow, so a block keeps only the
// spans that its own copies touch, until every warp knows them to be over.
#include "Emulator/memory.h"

#include <inttypes.h>

enum { MAX_SPANS = 4096 };

static uint64_t region_bit(const Block *block, const Region *region) {
  return UINT64_C(1) << (region - block->launch->regions) % 64;
}

// A bulk store's reads may be over before its writes are.
static bool is_over(const Warp *warp, const CopySpan *span) {
  if (span->kind & ACCESS_WRITE)
    return warp->clock.fenced[span->moment.timeline] >= span->moment.epoch;
  return emu_knows(warp, span->moment);
}

static bool is_over_for_all(const Block *block, const CopySpan *span) {
  FOR_EACH_LANE (index, block->live_warps)
    if (!is_over(&block->warps[index], span))
      return false;
  return true;
}

// If too many are still in flight, the oldest go unchecked from here on.
static void make_room(Block *block) {
  CopySpans *spans = &block->copy_spans;
  size_t kept = 0;
  for (size_t i = 0; i < spans->count; i++)
    if (!is_over_for_all(block, &spans->at[i]))
      spans->at[kept++] = spans->at[i];
  spans->count = kept < MAX_SPANS / 2 ? kept : MAX_SPANS / 2;
  memmove(spans->at, spans->at + (kept - spans->count), spans->count * sizeof *spans->at);
}

void emu_check_global(Warp *warp, unsigned lane, uint64_t address, uint64_t bytes, unsigned kind) {
  Block *block = warp->block;
  uint64_t regions = block->copied_to | (kind & ACCESS_WRITE ? block->copied_from : 0);
  if (!regions || block->cluster->fault)
    return;
  const Region *region = emu_region_at(block, address);
  for (size_t i = 0; i < block->copy_spans.count && (regions & region_bit(block, region)); i++) {
    const CopySpan *span = &block->copy_spans.at[i];
    if (span->start >= address + bytes || span->end <= address || !((span->kind | kind) & ACCESS_WRITE) ||
        (span->kind & kind & ACCESS_STRONG) || is_over(warp, span))
      continue;
    emu_fault(
        warp, lane, "unfinished asynchronous operation: this %s offset %" PRIu64 " of %s, which line %u %s",
        emu_verb(kind & ACCESS_WRITE), (address > span->start ? address : span->start) - region->address,
        region->name, span->in->line, emu_verb(span->kind & ACCESS_WRITE));
    emu_note(block->cluster, span->in, "that copy");
    return;
  }
}

void emu_copy_global(Warp *warp, Access access, uint64_t address, uint64_t bytes) {
  Block *block = warp->block;
  if (!block->checks || block->cluster->fault || !bytes)
    return;
  emu_check_global(warp, first_lane(access.lanes), address, bytes, access.kind);
  *(access.kind & ACCESS_WRITE ? &block->copied_to : &block->copied_from) |=
      region_bit(block, emu_region_at(block, address));
  if (block->copy_spans.count == MAX_SPANS)
    make_room(block);
  PUSH(&block->cluster->arena, block->copy_spans,
       (CopySpan){address, address + bytes, access.moment, access.kind, warp->in});
}
