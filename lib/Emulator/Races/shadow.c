// Checks each access to shared or tensor memory against the earlier ones that still matter.
#include "Emulator/Races/races.h"
#include "Emulator/Races/read_log.h"

enum { CHUNK_UNITS = 16 };

typedef struct {
  uint32_t epoch, lanes, pc;
  uint16_t timeline, units; // A mask of the chunk's units.
  uint16_t kind, warp;
} Record;

typedef VEC(Record) Records;

// A read has no need to look at other reads, which are most of the records.
typedef struct Chunk {
  Records writes, reads;
  uint16_t reader,
      readable; // A warp, and the units that it is known to be free to read until the next write.
} Chunk;

// What one instruction's accesses have in common.
typedef struct {
  Warp *warp;
  Shadow *shadow;
  Access access;
  uint32_t pc;
  // An earlier access to shared memory is no hazard if both have reached it, unless it has made an mbarrier.
  const uint32_t *done, *fenced;
} Check;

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
  Arena *arena = &owner->cluster->arena;
  bool has_log = owner->checks && !is_tensor_memory && !owner->launch->module->uses_mbarriers;
  return (Shadow){owner, NEW(arena, Chunk, count), count, has_log ? NEW(arena, ReadLog, 1) : NULL,
                  is_tensor_memory};
}

void emu_forget(Shadow *shadow, size_t first, size_t units) {
  if (shadow->log) // Shared memory is only ever forgotten whole.
    emu_clear_log(shadow->log);
  for (size_t i = first / CHUNK_UNITS; i * CHUNK_UNITS < first + units && i < shadow->count; i++) {
    Chunk *chunk = &shadow->chunks[i];
    chunk->writes.count = chunk->reads.count = chunk->readable = 0;
  }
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

// `done` is how far the record's own timeline was known to its warp.
INLINED void add_record(Cluster *cluster, Records *records, Record added, uint32_t done) {
  FOR_EACH_AT (record, *records) {
    if (record->units == added.units && record->timeline == added.timeline && record->kind == added.kind) {
      if (done < record->epoch)
        added.lanes |= record->lanes;
      *record = added;
      return;
    }
  }
  if (records->count < records->capacity)
    records->at[records->count++] = added;
  else
    PUSH(&cluster->arena, *records, added);
}

INLINED void remember(const Check *check, Records *records, uint16_t units) {
  const Access *access = &check->access;
  Record added = {.epoch = access->moment.epoch,
                  .lanes = access->lanes,
                  .pc = check->pc,
                  .timeline = (uint16_t)access->moment.timeline,
                  .units = units,
                  .kind = (uint16_t)(access->kind & ~ACCESS_SAME_BYTES),
                  .warp = (uint16_t)check->warp->number};
  add_record(check->warp->cluster, records, added, check->done[added.timeline]);
}

INLINED bool is_plainly_ordered(const Check *check, const Record *record) {
  return !check->shadow->is_tensor_memory && check->done[record->timeline] >= record->epoch &&
         check->fenced[record->timeline] >= record->epoch && !(record->kind & ACCESS_MAKES_MBARRIER);
}

// An MMA that adds to the result of its warp's last one only brings the record up to date.
INLINED bool continues_accumulating(const Check *check, Chunk *chunk, uint16_t units) {
  const Access *access = &check->access;
  Record *record = chunk->writes.at;
  if (access->kind != (ACCESS_READ | ACCESS_WRITE | ACCESS_FOLLOWS_PIPE) || chunk->writes.count != 1 ||
      chunk->reads.count || record->kind != access->kind || record->timeline != access->moment.timeline ||
      record->units != units)
    return false;
  record->epoch = access->moment.epoch;
  record->lanes = access->lanes;
  record->pc = check->pc;
  return true;
}

static bool may_overwrite_allocation_result(const Warp *warp, const Shadow *shadow, size_t index,
                                            uint16_t units) {
  uint32_t address = shadow->owner->tensor.result_address;
  return waived(warp, WAIVE_ALLOC_PROXY_FENCE) && index == address / CHUNK_UNITS &&
         units == low_bits(UINT32_MAX, sizeof address) << address % CHUNK_UNITS;
}

typedef enum { VERDICT_ORDERED, VERDICT_EXCUSED, VERDICT_FAULT } Verdict;

static Verdict judge(Warp *warp, const Shadow *shadow, Access access, const Record *record, size_t index,
                     uint16_t units) {
  Hazard hazard;
  if ((record->kind & ACCESS_MAKES_MBARRIER) && !(access.kind & ACCESS_MBARRIER))
    hazard = HAZARD_LIVE_MBARRIER;
  else if ((record->kind & access.kind & ACCESS_STRONG) || is_redundant(warp, &access, record))
    return VERDICT_EXCUSED;
  else
    hazard = shadow->is_tensor_memory ? tensor_hazard(warp, &access, record)
                                      : shared_hazard(warp, &access, record);
  if (hazard == HAZARD_PROXY_FENCE && (access.kind & ACCESS_WRITE) &&
      may_overwrite_allocation_result(warp, shadow, index, units))
    return VERDICT_ORDERED;
  if (hazard)
    report(warp, &access, record, hazard,
           describe_unit(warp, shadow, index * CHUNK_UNITS + first_lane(units)));
  return hazard ? VERDICT_FAULT : VERDICT_ORDERED;
}

// Adds the units that the records cover to `covered`. Returns false after a fault.
INLINED bool check_against(const Check *check, Records *records, size_t index, uint16_t units,
                           uint16_t *covered) {
  for (size_t i = records->count; i--;) {
    Record *record = &records->at[i];
    uint16_t overlap = record->units & units;
    if (!overlap)
      continue;
    *covered |= overlap;
    Verdict verdict = is_plainly_ordered(check, record)
                          ? VERDICT_ORDERED
                          : judge(check->warp, check->shadow, check->access, record, index, overlap);
    if (verdict == VERDICT_FAULT)
      return false;
    // Whatever is ordered after this write will be ordered after the record too.
    if (verdict == VERDICT_ORDERED && (check->access.kind & (ACCESS_WRITE | ACCESS_STRONG)) == ACCESS_WRITE &&
        !(record->units &= (uint16_t)~units) && i != --records->count)
      *record = records->at[records->count];
  }
  return true;
}

static bool allow_unwritten(Warp *warp, const Shadow *shadow, Access access, size_t unit) {
  if (may_read_unwritten(warp, &access))
    return true;
  emu_fault(warp, first_lane(access.lanes), "unwritten memory: this reads %s, which nothing has written",
            describe_unit(warp, shadow, unit));
  return false;
}

INLINED bool access_chunk(const Check *check, size_t index, uint16_t units) {
  Chunk *chunk = &check->shadow->chunks[index];
  if (continues_accumulating(check, chunk, units))
    return true;
  bool writes = check->access.kind & ACCESS_WRITE;
  uint16_t read = 0, written = 0;
  if ((writes && !check_against(check, &chunk->reads, index, units, &read)) ||
      !check_against(check, &chunk->writes, index, units, &written))
    return false;
  if ((check->access.kind & ACCESS_READ) && written != units &&
      !allow_unwritten(check->warp, check->shadow, check->access,
                       index * CHUNK_UNITS + first_lane(units & ~written)))
    return false;
  if (writes)
    chunk->readable = 0;
  remember(check, writes ? &chunk->writes : &chunk->reads, units);
  return true;
}

// Another block's memory exists only between that block's start and its end.
static void visit(Warp *warp, Block *owner, Access access) {
  if (!emu_knows_started(warp, owner))
    emu_fault(warp, first_lane(access.lanes),
              "missing barrier.cluster: this uses the memory%s, which may not have started",
              emu_of_block(warp, owner));
  if (!(access.kind & ACCESS_UNFENCED)) // The owner takes part in a tcgen05.dealloc.
    emu_note_use(warp, first_lane(access.lanes), owner, access.moment);
}

INLINED Check begin_check(Warp *warp, Shadow *shadow, Access access) {
  bool needs_fence = !is_in_generic_proxy(warp->cluster, access.moment.timeline, access.kind);
  return (Check){.warp = warp,
                 .shadow = shadow,
                 .access = access,
                 .pc = (uint32_t)(warp->in - warp->block->launch->module->code.at),
                 .done = warp->clock.done,
                 .fenced = needs_fence ? warp->clock.fenced : warp->clock.done};
}

INLINED uint16_t units_from(size_t first, size_t count) {
  return (uint16_t)(((1U << count) - 1) << first % CHUNK_UNITS);
}

// ---- Reads that are put off.

// The first of the lanes, and its next neighbours while they have the same address.
INLINED uint32_t first_readers(const uint32_t addresses[LANES], uint32_t lanes) {
  unsigned first = first_lane(lanes);
  uint32_t readers = lane_bit(first);
  for (unsigned lane = first + 1;
       lane < LANES && (lanes & lane_bit(lane)) && addresses[lane] == addresses[first]; lane++)
    readers |= lane_bit(lane);
  return readers;
}

static void remember_logged_read(Shadow *shadow, const LoggedRead *read) {
  for (uint32_t rest = read->givers, lanes; rest; rest &= ~lanes) {
    lanes = first_readers(read->addresses, rest);
    uint32_t address = read->addresses[first_lane(rest)];
    Record added = {.epoch = read->moment.epoch,
                    .lanes = read->is_by_all ? ALL_LANES : lanes,
                    .pc = read->pc,
                    .timeline = (uint16_t)read->moment.timeline,
                    .units = units_from(address, read->bytes),
                    .kind = ACCESS_READ,
                    .warp = (uint16_t)read->warp};
    add_record(shadow->owner->cluster, &shadow->chunks[address / CHUNK_UNITS].reads, added, read->own_done);
  }
}

static void empty_log(Shadow *shadow) {
  emu_drop_known_reads(shadow->log, shadow->owner->cluster);
  for (size_t i = 0; i < shadow->log->count; i++)
    remember_logged_read(shadow, &shadow->log->at[i]);
  emu_clear_log(shadow->log);
}

static uint16_t readable_units(const Check *check, const Chunk *chunk) {
  uint16_t written = 0, doubtful = 0;
  FOR_EACH_AT (record, chunk->writes) {
    written |= record->units;
    doubtful |= is_plainly_ordered(check, record) ? 0 : record->units;
  }
  return written & ~doubtful;
}

// Returns false, with nothing done, unless the reads are all of the block's own memory and plainly sound.
INLINED bool put_off_reads(const Check *check, const Place *places, uint32_t givers, unsigned bytes,
                           bool is_by_all) {
  const Warp *warp = check->warp;
  ReadLog *log = check->shadow->log;
  if (!log || check->access.kind != ACCESS_READ || bytes > CHUNK_UNITS)
    return false;
  Moment moment = check->access.moment;
  LoggedRead read = {moment,    check->done[moment.timeline], check->pc, warp->number, bytes, givers,
                     is_by_all, .range = {UINT32_MAX, 0}};
  FOR_EACH_LANE (lane, givers) {
    if (places[lane].owner != warp->block)
      return false;
    uint32_t address = read.addresses[lane] = (uint32_t)places[lane].address;
    Chunk *chunk = &check->shadow->chunks[address / CHUNK_UNITS];
    uint16_t units = units_from(address, bytes);
    if (chunk->reader != warp->number || (units & ~chunk->readable)) {
      chunk->reader = (uint16_t)warp->number;
      chunk->readable = readable_units(check, chunk);
      if (units & ~chunk->readable)
        return false;
    }
    read.range.first = address < read.range.first ? address : read.range.first;
    raise_to(&read.range.end, address + bytes);
  }
  if (log->count == LOGGED_READS)
    emu_drop_known_reads(log, warp->cluster);
  if (log->count == LOGGED_READS)
    empty_log(check->shadow);
  emu_log_read(log, &read);
  return true;
}

// ---- Accesses.

// Returns false if there is nothing to check.
static bool begin_access(Warp *warp, Shadow *shadow, Access access, ByteRange range) {
  if (!warp->block->checks || warp->cluster->fault)
    return false;
  if (shadow->owner != warp->block)
    visit(warp, shadow->owner, access);
  // No logged read is in the way of a read on another timeline.
  if (shadow->log && ranges_overlap(shadow->log->range, range) &&
      ((access.kind & ACCESS_WRITE) || access.moment.timeline == emu_timeline(warp, STREAM_PLAIN)))
    empty_log(shadow);
  return true;
}

void emu_access(Warp *warp, Shadow *shadow, Access access, size_t first, size_t units) {
  if (!begin_access(warp, shadow, access, (ByteRange){(uint32_t)first, (uint32_t)(first + units)}))
    return;
  Check check = begin_check(warp, shadow, access);
  for (size_t end = first + units, count; first < end; first += count) {
    size_t room = CHUNK_UNITS - first % CHUNK_UNITS;
    count = end - first < room ? end - first : room;
    if (!access_chunk(&check, first / CHUNK_UNITS, units_from(first, count)))
      return;
  }
}

void emu_access_each(Warp *warp, Shadow *shadow, Access access, const uint32_t *firsts, size_t count,
                     unsigned units) {
  if (!count || !begin_access(warp, shadow, access, (ByteRange){0, UINT32_MAX}))
    return;
  Check check = begin_check(warp, shadow, access);
  for (size_t i = 0; i < count; i++)
    if (!access_chunk(&check, firsts[i] / CHUNK_UNITS, units_from(firsts[i], units)))
      return;
}

// Before accesses to these places, the shadow must have the logged reads of the same bytes.
static void catch_up(Shadow *shadow, const Place *places, uint32_t givers, unsigned bytes) {
  if (!shadow->log || !shadow->log->count)
    return;
  ByteRange range = {UINT32_MAX, 0};
  FOR_EACH_LANE (lane, givers) {
    uint32_t address = (uint32_t)places[lane].address;
    range.first = address < range.first ? address : range.first;
    raise_to(&range.end, address + bytes);
  }
  if (!emu_log_overlaps(shadow->log, range))
    return;
  emu_drop_known_reads(shadow->log, shadow->owner->cluster);
  if (emu_log_overlaps(shadow->log, range))
    empty_log(shadow);
}

// Nearly every place lies in one chunk of the block's own memory.
INLINED bool access_place(Check *check, uint32_t lanes, const Place *place, unsigned bytes) {
  Warp *warp = check->warp;
  check->access.lanes = lanes;
  if (place->owner == warp->block && bytes <= CHUNK_UNITS)
    return access_chunk(check, place->address / CHUNK_UNITS, units_from(place->address, bytes));
  if (place->space == SPACE_SHARED)
    emu_access(warp, &place->owner->shadow, check->access, place->address, bytes);
  return !warp->cluster->fault;
}

VECTORIZED void emu_read_shared_lanes(Warp *warp, Access access, const Place places[LANES], unsigned bytes) {
  if (!warp->block->checks || warp->cluster->fault)
    return;
  Check check = begin_check(warp, &warp->block->shadow, access);
  if (put_off_reads(&check, places, access.lanes, bytes, false))
    return;
  catch_up(check.shadow, places, access.lanes, bytes);
  for (uint32_t rest = access.lanes, lanes; rest; rest &= ~lanes) {
    unsigned first = first_lane(rest);
    lanes = lane_bit(first);
    for (unsigned lane = first + 1;
         lane < LANES && (rest & lane_bit(lane)) && places[lane].bytes == places[first].bytes; lane++)
      lanes |= lane_bit(lane);
    if (!access_place(&check, lanes, &places[first], bytes))
      return;
  }
}

VECTORIZED void emu_write_shared_lanes(Warp *warp, Access access, const Place places[LANES], unsigned bytes) {
  if (!warp->block->checks || warp->cluster->fault)
    return;
  Check check = begin_check(warp, &warp->block->shadow, access);
  catch_up(check.shadow, places, access.lanes, bytes);
  FOR_EACH_LANE (lane, access.lanes)
    if (!access_place(&check, lane_bit(lane), &places[lane], bytes))
      return;
}

VECTORIZED void emu_read_shared_rows(Warp *warp, Access access, const Place *places, unsigned count,
                                     unsigned bytes) {
  if (!warp->block->checks || warp->cluster->fault)
    return;
  Check check = begin_check(warp, &warp->block->shadow, access);
  uint32_t givers = (uint32_t)low_bits(ALL_LANES, count);
  if (put_off_reads(&check, places, givers, bytes, true))
    return;
  catch_up(check.shadow, places, givers, bytes);
  for (unsigned row = 0; row < count; row++)
    if (!access_place(&check, access.lanes, &places[row], bytes))
      return;
}
