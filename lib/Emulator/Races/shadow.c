// Checks each access to shared or tensor memory against the earlier ones that still matter.
#include "Emulator/Races/races.h"

enum { CHUNK_UNITS = 16 };

typedef struct {
  uint32_t epoch, lanes, pc;
  uint16_t timeline, units; // A mask of the chunk's units.
  uint16_t kind, warp;
} Record;

typedef struct Chunk {
  VEC(Record) records;
} Chunk;

typedef enum {
  HAZARD_NONE,
  HAZARD_UNORDERED,
  HAZARD_PROXY_FENCE,
  HAZARD_FENCE_BEFORE,
  HAZARD_FENCE_AFTER,
  HAZARD_LIVE_MBARRIER,
} Hazard;

Shadow emu_new_shadow(Block *owner, size_t units, bool is_tensor_memory) {
  size_t count = round_up(units, CHUNK_UNITS) / CHUNK_UNITS;
  return (Shadow){owner, NEW(&owner->cluster->arena, Chunk, count), count, is_tensor_memory};
}

void emu_forget(Shadow *shadow, size_t first, size_t units) {
  for (size_t i = first / CHUNK_UNITS; i * CHUNK_UNITS < first + units && i < shadow->count; i++)
    shadow->chunks[i].records.count = 0;
}

static bool is_ordered(const Warp *warp, const Access *access, const Record *record) {
  if (warp->clock.done[record->timeline] >= record->epoch)
    return true;
  return record->lanes == access->lanes && is_power_of_two(access->lanes) &&
         emu_knows(warp, (Moment){record->timeline, record->epoch});
}

static bool is_in_generic_proxy(const Cluster *cluster, uint32_t timeline, unsigned kind) {
  return (kind & ACCESS_GENERIC_PROXY) || emu_uses_generic_proxy(emu_stream_of(cluster, timeline));
}

static Hazard shared_hazard(const Warp *warp, const Access *access, const Record *record) {
  if (!is_ordered(warp, access, record))
    return HAZARD_UNORDERED;
  if (warp->clock.fenced[record->timeline] >= record->epoch || (access->kind & ACCESS_MBARRIER))
    return HAZARD_NONE;
  if (is_in_generic_proxy(warp->cluster, access->moment.timeline, access->kind) ||
      !is_in_generic_proxy(warp->cluster, record->timeline, record->kind))
    return HAZARD_NONE;
  if ((access->kind & ACCESS_WRITE) && waived(warp, WAIVE_OVERWRITE_PROXY_FENCE))
    return HAZARD_NONE;
  if (emu_stream_of(warp->cluster, record->timeline) == STREAM_COPY && !(access->kind & ACCESS_WRITE) &&
      waived(warp, WAIVE_COPY_PROXY_FENCE))
    return HAZARD_NONE;
  return HAZARD_PROXY_FENCE;
}

static Hazard tensor_hazard(const Warp *warp, const Access *access, const Record *record) {
  uint32_t timeline = record->timeline;
  bool is_own = record->warp == warp->number,
       from_pipe = emu_stream_of(warp->cluster, timeline) == STREAM_TCGEN05;
  if (from_pipe && (record->kind & ACCESS_WRITE) && (access->kind & ACCESS_FOLLOWS_PIPE) &&
      (is_own || warp->tensor_view.fenced[timeline] >= record->epoch))
    return HAZARD_NONE;
  if (from_pipe && access->moment.timeline == timeline && waived(warp, WAIVE_TCGEN05_ORDER))
    return HAZARD_NONE;
  if (warp->clock.done[timeline] < record->epoch)
    return HAZARD_UNORDERED;
  if ((is_own && !from_pipe) || (access->kind & ACCESS_UNFENCED) || waived(warp, WAIVE_TCGEN05_FENCE))
    return HAZARD_NONE;
  if (from_pipe) // tcgen05.commit does the work of the first fence.
    return warp->tensor_view.done[timeline] >= record->epoch ? HAZARD_NONE : HAZARD_FENCE_AFTER;
  if (warp->clock.fenced[timeline] < record->epoch)
    return HAZARD_FENCE_BEFORE;
  return warp->tensor_view.fenced[timeline] >= record->epoch ? HAZARD_NONE : HAZARD_FENCE_AFTER;
}

static const char *describe_unit(Warp *warp, const Shadow *shadow, size_t unit) {
  const char *owner = emu_of_block(warp, shadow->owner);
  if (shadow->is_tensor_memory)
    return arena_format(&warp->cluster->arena, "lane %zu, column %zu of tensor memory%s", unit / TMEM_COLUMNS,
                        unit % TMEM_COLUMNS, owner);
  return arena_format(&warp->cluster->arena, "byte %zu of shared memory%s", unit - SHARED_START, owner);
}

static void report(Warp *warp, const Access *access, const Record *record, Hazard hazard, const char *where) {
  static const char *const headlines[] = {
      [HAZARD_UNORDERED] = "unfinished asynchronous operation",
      [HAZARD_PROXY_FENCE] = "missing fence.proxy.async",
      [HAZARD_FENCE_BEFORE] = "missing tcgen05.fence::before_thread_sync",
      [HAZARD_FENCE_AFTER] = "missing tcgen05.fence::after_thread_sync",
      [HAZARD_LIVE_MBARRIER] = "missing mbarrier.inval",
  };
  const Warp *earlier = &warp->cluster->warps[record->warp];
  const Instr *other = &warp->cluster->launch->module->code.at[record->pc];
  // If its own warp has waited for it, what is missing is a barrier.
  bool is_race = hazard == HAZARD_UNORDERED && emu_knows(earlier, (Moment){record->timeline, record->epoch});
  emu_fault(warp, first_lane(access->lanes), "%s: this %s %s, which PTX line %u %s",
            is_race ? "data race" : headlines[hazard], emu_verb(access->kind & ACCESS_WRITE), where,
            other->line, emu_verb(record->kind & ACCESS_WRITE));
  uint32_t others = record->lanes & ~access->lanes ? record->lanes & ~access->lanes : record->lanes;
  emu_note(warp->cluster, other, "the earlier access, by thread %u%s",
           earlier->index * LANES + first_lane(others), emu_of_block(warp, earlier->block));
}

// Unordered stores of the same bytes cannot be told apart, and compilers use them for replicated data.
static bool is_redundant(const Warp *warp, const Access *access, const Record *record) {
  return (access->kind & ACCESS_SAME_BYTES) && record->kind == ACCESS_WRITE &&
         emu_stream_of(warp->cluster, record->timeline) == STREAM_PLAIN && !is_ordered(warp, access, record);
}

static bool may_read_unwritten(const Warp *warp, const Access *access) {
  return emu_stream_of(warp->cluster, access->moment.timeline) == STREAM_TMEM_LOAD &&
         waived(warp, WAIVE_UNWRITTEN_TENSOR_LOAD);
}

static void remember(Warp *warp, Chunk *chunk, const Access *access, uint16_t units) {
  Record added = {.epoch = access->moment.epoch,
                  .lanes = access->lanes,
                  .pc = (uint32_t)(warp->in - warp->block->launch->module->code.at),
                  .timeline = (uint16_t)access->moment.timeline,
                  .units = units,
                  .kind = (uint16_t)(access->kind & ~ACCESS_SAME_BYTES),
                  .warp = (uint16_t)warp->number};
  for (Record *record = chunk->records.at; record < chunk->records.at + chunk->records.count; record++) {
    if (record->timeline == added.timeline && record->units == units && record->kind == added.kind) {
      if (warp->clock.done[record->timeline] < record->epoch)
        added.lanes |= record->lanes;
      *record = added;
      return;
    }
  }
  PUSH(&warp->cluster->arena, chunk->records, added);
}

// An MMA that adds to the result of its warp's last one only brings the record up to date.
static bool continues_accumulating(Warp *warp, Chunk *chunk, const Access *access, uint16_t units) {
  Record *record = chunk->records.at;
  if (access->kind != (ACCESS_READ | ACCESS_WRITE | ACCESS_FOLLOWS_PIPE) || chunk->records.count != 1 ||
      record->kind != access->kind || record->timeline != access->moment.timeline || record->units != units)
    return false;
  record->epoch = access->moment.epoch;
  record->lanes = access->lanes;
  record->pc = (uint32_t)(warp->in - warp->block->launch->module->code.at);
  return true;
}

static bool access_chunk(Warp *warp, Shadow *shadow, const Access *access, size_t index, uint16_t units) {
  Chunk *chunk = &shadow->chunks[index];
  if (continues_accumulating(warp, chunk, access, units))
    return true;
  uint16_t written = 0;
  for (size_t i = chunk->records.count; i--;) {
    Record *record = &chunk->records.at[i];
    uint16_t overlap = record->units & units;
    if (!overlap || !((record->kind | access->kind) & ACCESS_WRITE))
      continue;
    if (record->kind & ACCESS_WRITE)
      written |= overlap;
    Hazard hazard;
    if ((record->kind & ACCESS_MAKES_MBARRIER) && !(access->kind & ACCESS_MBARRIER))
      hazard = HAZARD_LIVE_MBARRIER;
    else if ((record->kind & access->kind & ACCESS_STRONG) || is_redundant(warp, access, record))
      continue;
    else
      hazard = shadow->is_tensor_memory ? tensor_hazard(warp, access, record)
                                        : shared_hazard(warp, access, record);
    if (hazard) {
      report(warp, access, record, hazard,
             describe_unit(warp, shadow, index * CHUNK_UNITS + first_lane(overlap)));
      return false;
    }
    // Whatever is ordered after this write will be ordered after the record too.
    if ((access->kind & (ACCESS_WRITE | ACCESS_STRONG)) == ACCESS_WRITE &&
        !(record->units &= (uint16_t)~units))
      *record = chunk->records.at[--chunk->records.count];
  }
  if ((access->kind & ACCESS_READ) && written != units && !may_read_unwritten(warp, access)) {
    emu_fault(warp, first_lane(access->lanes), "unwritten memory: this reads %s, which nothing has written",
              describe_unit(warp, shadow, index * CHUNK_UNITS + first_lane(units & ~written)));
    return false;
  }
  remember(warp, chunk, access, units);
  return true;
}

// Another block's memory exists only between that block's start and its end.
static void visit(Warp *warp, Block *owner, const Access *access) {
  if (!emu_knows_started(warp, owner))
    emu_fault(warp, first_lane(access->lanes),
              "missing barrier.cluster: this uses the memory%s, which may not have started",
              emu_of_block(warp, owner));
  if (!(access->kind & ACCESS_UNFENCED)) // The owner takes part in a tcgen05.dealloc.
    emu_note_use(warp, first_lane(access->lanes), owner, access->moment);
}

void emu_access(Warp *warp, Shadow *shadow, Access access, size_t first, size_t units) {
  if (!warp->block->checks || warp->cluster->fault)
    return;
  if (shadow->owner != warp->block)
    visit(warp, shadow->owner, &access);
  for (size_t end = first + units; first < end;) {
    size_t offset = first % CHUNK_UNITS,
           count = end - first < CHUNK_UNITS - offset ? end - first : CHUNK_UNITS - offset;
    if (!access_chunk(warp, shadow, &access, first / CHUNK_UNITS, (uint16_t)(((1U << count) - 1) << offset)))
      return;
    first += count;
  }
}
