// Checks each access to global memory against the earlier ones, a line at a time.
#include "Emulator/Races/global.h"

#include <inttypes.h>

typedef enum {
  HAZARD_UNORDERED,
  HAZARD_PROXY_FENCE,
  HAZARD_LOST_UPDATE,
} Hazard;

// A new touch, and the line that it is checked against.
typedef struct {
  Warp *warp;
  uint64_t address; // Of the line.
  Line *line;
  Touch touch;
  LineMask unchanged; // Where a weak store leaves what is there.
  LineMask excused;   // Where it is allowed in spite of a lack of order.
} Check;

static unsigned first_byte(LineMask bytes) { return (unsigned)__builtin_ctzll(bytes); }
static Moment moment_of(const Touch *touch) { return (Moment){touch->timeline, touch->epoch}; }
static Stream stream_of(const Check *check, const Touch *touch) {
  return emu_stream_of(check->warp->cluster, touch->timeline);
}

static bool in_same_block(const Check *check, const Touch *a, const Touch *b) {
  unsigned warps = check->warp->block->warp_count;
  return a->cluster == b->cluster && a->warp / warps == b->warp / warps;
}

// ---- Order.

// Those of `bytes` at which the lanes of `inner` are among those of `outer`, which is of the same warp.
static LineMask where_lanes_lie_within(const Touch *inner, const Touch *outer, LineMask bytes) {
  if (inner->lane_shift == outer->lane_shift)
    return inner->lanes & ~outer->lanes ? 0 : bytes;
  LineMask within = 0;
  for (LineMask rest = bytes; rest; rest &= rest - 1)
    if (!(lanes_at(inner, first_byte(rest)) & ~lanes_at(outer, first_byte(rest))))
      within |= rest & -rest;
  return within;
}

static bool is_known_in_cluster(const Check *check, const Touch *old) {
  const Warp *warp = check->warp;
  return old->cluster == check->touch.cluster &&
         emu_over_in_global(warp->cluster, &warp->clock, old->timeline) >= old->epoch;
}

// Those of `bytes` at which each new lane has made the old access itself, and knows it to be over.
static LineMask where_own(const Check *check, const Touch *old, LineMask bytes) {
  bool is_own = old->cluster == check->touch.cluster && old->warp == check->touch.warp &&
                emu_uses_generic_proxy(stream_of(check, old)) && emu_knows(check->warp, moment_of(old));
  return is_own ? where_lanes_lie_within(&check->touch, old, bytes) : 0;
}

static bool has_heard_of(const Check *check, const Touch *old, Knowledge wanted) {
  return emu_heard_of(check->warp, old->cluster, moment_of(old), wanted) >= wanted;
}

// Those of `bytes` at which the old access is over before the new one, in all of its lanes.
static LineMask where_all_over(const Check *check, const Touch *old, LineMask bytes) {
  if (is_known_in_cluster(check, old))
    return bytes;
  LineMask own = is_power_of_two(old->lanes) ? where_own(check, old, bytes) : 0;
  return own == bytes || has_heard_of(check, old, KNOWN_OVER) ? bytes : own;
}

// The same in at least one of its lanes.
static LineMask where_any_over(const Check *check, const Touch *old, LineMask bytes) {
  LineMask own = where_own(check, old, bytes);
  return own == bytes ? own : own | where_all_over(check, old, bytes);
}

// The end of a bulk copy has a proxy fence of its own, so only the way from ordinary accesses needs one.
static bool lacks_proxy_fence(const Check *check, const Touch *old) {
  const Warp *warp = check->warp;
  if (emu_uses_generic_proxy(stream_of(check, &check->touch)) ||
      !emu_uses_generic_proxy(stream_of(check, old)))
    return false;
  if ((check->touch.kind & TOUCH_WRITES) && waived(warp, WAIVE_OVERWRITE_PROXY_FENCE))
    return false;
  if (old->cluster == check->touch.cluster && warp->clock.fenced_global[old->timeline] >= old->epoch)
    return false;
  return !has_heard_of(check, old, KNOWN_FENCED);
}

static ThreadScope scope_between(const Check *check, const Touch *a, const Touch *b) {
  return a->cluster != b->cluster     ? SCOPE_OF_GPU
         : in_same_block(check, a, b) ? SCOPE_OF_BLOCK
                                      : SCOPE_OF_CLUSTER;
}

// The manual's term: both are strong, and each one's scope holds the other's thread.
static bool are_morally_strong(const Check *check, const Touch *a, const Touch *b) {
  if (!(a->kind & b->kind & TOUCH_STRONG))
    return false;
  ThreadScope needed = scope_between(check, a, b);
  return a->scope >= needed && b->scope >= needed;
}

// ---- Unordered accesses that do no harm.

static bool polls_for(const Check *check, const Touch *read, const Touch *write) {
  return (read->kind & (TOUCH_VOLATILE | TOUCH_WRITES)) == TOUCH_VOLATILE &&
         stream_of(check, write) == STREAM_PLAIN;
}

// A strong write is over for whoever has seen it, or an update that came after it, even with no release.
static LineMask where_observed(const Check *check, const Touch *write, LineMask bytes) {
  LineMask observed = 0;
  FOR_EACH_AT (read, *check->line) {
    LineMask overlap = read->bytes & bytes & ~observed;
    if (overlap && (read->kind & TOUCH_OBSERVES) && read->turn > write->turn &&
        are_morally_strong(check, read, write))
      observed |= where_any_over(check, read, overlap);
  }
  return observed;
}

// Those whose present value a strong write has left. Such writes come in no fixed order.
static LineMask where_atomic(const Line *line) {
  LineMask bytes = 0;
  FOR_EACH_AT (touch, *line)
    if ((touch->kind & TOUCH_WRITES) && !is_weak_store(touch))
      bytes |= touch->bytes & ~touch->superseded;
  return bytes;
}

// Those of `bytes` at which a read is sure of the present value, whatever other stores of it are under way.
static LineMask where_value_is_sure(const Check *check, LineMask bytes) {
  bytes &= ~where_atomic(check->line);
  LineMask sure = bytes & ~check->line->changed;
  FOR_EACH_AT (store, *check->line) {
    LineMask overlap = store->bytes & ~store->superseded & bytes & ~sure;
    if (overlap && is_weak_store(store) && !lacks_proxy_fence(check, store))
      sure |= where_any_over(check, store, overlap);
  }
  return sure;
}

// Stores of equal bytes cannot be told apart, by each other or by a read that is sure of the value.
static LineMask where_equal(const Check *check, const Touch *old, LineMask bytes) {
  bytes &= ~old->superseded;
  if (is_weak_store(&check->touch))
    return is_weak_store(old) || !(old->kind & TOUCH_WRITES) ? bytes & check->unchanged : 0;
  return is_weak_store(old) && !(check->touch.kind & TOUCH_WRITES) ? where_value_is_sure(check, bytes) : 0;
}

// Those of `bytes` at which some thread of the store has made the read too.
static LineMask where_same_thread(const Touch *read, const Touch *store, LineMask bytes) {
  if ((read->kind & TOUCH_WRITES) || read->cluster != store->cluster || read->warp != store->warp)
    return 0;
  LineMask same = 0;
  for (LineMask rest = bytes & read->bytes; rest; rest &= rest - 1)
    if (lanes_at(read, first_byte(rest)) & lanes_at(store, first_byte(rest)))
      same |= rest & -rest;
  return same;
}

// Those of `bytes` at which the threads of a store had read the value before the present one.
static LineMask where_updated(const Check *check, const Touch *store, LineMask bytes) {
  LineMask updated = 0;
  FOR_EACH_AT (read, *check->line)
    updated |= where_same_thread(read, store, read->superseded & bytes);
  return updated;
}

// Unrolling makes several instructions of one load.
static bool are_one_in_source(const Check *check, const Touch *first, const Touch *second) {
  const Instr *code = check->warp->cluster->launch->module->code.at, *a = &code[first->pc],
              *b = &code[second->pc];
  return a == b || (a->source_line && a->source_file == b->source_file && a->source_line == b->source_line &&
                    a->source_column == b->source_column);
}

// Those at which one access is a store, and the other a copy of a load that the storing thread ran before it.
static LineMask where_load_is_replicated(const Check *check, const Touch *old, LineMask bytes) {
  bool stores_now = is_weak_store(&check->touch);
  const Touch *store = stores_now ? &check->touch : old, *load = stores_now ? old : &check->touch;
  if (!is_weak_store(store) || !in_same_block(check, store, load) ||
      stream_of(check, store) != STREAM_PLAIN || stream_of(check, load) != STREAM_PLAIN)
    return 0;
  LineMask replicated = 0;
  FOR_EACH_AT (read, *check->line)
    if (are_one_in_source(check, read, load))
      replicated |= where_same_thread(read, store, stores_now ? bytes : read->superseded & bytes);
  return replicated;
}

// ---- Reports.

// A copy of this block for which not even its own warp has waited.
static bool is_in_flight(const Check *check, const Touch *old) {
  if (!in_same_block(check, old, &check->touch) || stream_of(check, old) == STREAM_PLAIN)
    return false;
  const Cluster *cluster = check->warp->cluster;
  const Warp *issuer = &cluster->warps[old->warp];
  return old->kind & TOUCH_WRITES ? emu_over_in_global(cluster, &issuer->clock, old->timeline) < old->epoch
                                  : !emu_knows(issuer, moment_of(old));
}

static void note_earlier(const Check *check, const Touch *old, unsigned byte, const Instr *in) {
  Cluster *cluster = check->warp->cluster;
  unsigned warps = check->warp->block->warp_count;
  uint32_t lanes = lanes_at(old, byte), others = lanes & ~lanes_at(&check->touch, byte), id[3];
  unsigned thread = old->warp % warps * LANES + first_lane(others ? others : lanes);
  emu_block_id(cluster->launch, old->cluster, old->warp / warps, id);
  if (in_same_block(check, old, &check->touch))
    emu_note(cluster, in, "the earlier access, by thread %u", thread);
  else
    emu_note(cluster, in, "the other access, by thread %u of block (%u, %u, %u)", thread, id[0], id[1],
             id[2]);
}

static void report(const Check *check, const Touch *old, LineMask bytes, Hazard hazard) {
  Warp *warp = check->warp;
  bool in_flight = hazard == HAZARD_UNORDERED && is_in_flight(check, old);
  const char *headline = in_flight                      ? "unfinished asynchronous operation"
                         : hazard == HAZARD_PROXY_FENCE ? "missing fence.proxy.async for global memory"
                                                        : "data race";
  const char *detail = "";
  if (hazard == HAZARD_LOST_UPDATE)
    detail = "; both threads have read it first, so one update is lost";
  else if (hazard == HAZARD_UNORDERED && (old->kind & check->touch.kind & TOUCH_STRONG))
    detail = "; the scope of one does not hold the other's block";
  else if (hazard == HAZARD_UNORDERED && !in_same_block(check, old, &check->touch))
    detail = " in another block";
  unsigned byte = first_byte(bytes);
  const Region *region = emu_region_at(warp->block, check->address + byte);
  const Instr *other = &warp->cluster->launch->module->code.at[old->pc];
  emu_fault(warp, first_lane(lanes_at(&check->touch, byte)),
            "%s: this %s offset %" PRIu64 " of %s, which PTX line %u %s%s", headline,
            emu_verb(check->touch.kind & TOUCH_WRITES), check->address + byte - region->address, region->name,
            other->line, emu_verb(old->kind & TOUCH_WRITES), detail);
  note_earlier(check, old, byte, other);
}

// ---- Checks.

static bool is_waived(const Check *check, const Touch *old) {
  return waived(check->warp, WAIVE_GLOBAL_RACES) &&
         (is_known_in_cluster(check, old) || !is_in_flight(check, old));
}

// Returns false after a fault.
static bool check_against(Check *check, const Touch *old, LineMask overlap) {
  const Touch *touch = &check->touch;
  if (are_morally_strong(check, touch, old) || polls_for(check, touch, old) || polls_for(check, old, touch) ||
      is_waived(check, old))
    return true;
  LineMask unordered = overlap & ~where_all_over(check, old, overlap);
  if (unordered && (old->kind & TOUCH_WRITES) && (old->kind & TOUCH_STRONG) &&
      stream_of(check, old) == STREAM_PLAIN)
    unordered &= ~where_observed(check, old, unordered);
  LineMask unsafe = unordered != overlap && lacks_proxy_fence(check, old) ? overlap : unordered;
  if (!unsafe)
    return true;
  check->excused |= unsafe;
  LineMask harmful = unsafe & ~where_equal(check, old, unsafe), lost = 0;
  if (harmful && waived(check->warp, WAIVE_REPLICATED_LOADS))
    harmful &= ~where_load_is_replicated(check, old, harmful);
  if (!harmful && is_weak_store(touch) && is_weak_store(old))
    lost = where_updated(check, old, where_updated(check, touch, unordered));
  if (harmful & unordered)
    report(check, old, harmful & unordered, HAZARD_UNORDERED);
  else if (harmful)
    report(check, old, harmful, HAZARD_PROXY_FENCE);
  else if (lost)
    report(check, old, lost, HAZARD_LOST_UPDATE);
  return !harmful && !lost;
}

static bool check_line(Check *check) {
  const Touch *touch = &check->touch;
  FOR_EACH_AT (old, *check->line) {
    LineMask overlap = old->bytes & touch->bytes;
    if (overlap && ((old->kind | touch->kind) & TOUCH_WRITES) && !check_against(check, old, overlap))
      return false;
  }
  return true;
}

static LineMask where_rivals_may_be(const Line *line, const Touch *touch) {
  if (is_strong_for_all(touch))
    return line->guarded & (touch->kind & TOUCH_WRITES ? ~(LineMask)0 : line->written);
  return touch->kind & TOUCH_WRITES ? ~(LineMask)0 : line->written;
}

// The part of an access that lies in one line.
typedef struct {
  unsigned start, count;
  uint8_t *memory;
  const uint8_t *stored;
} Part;

// Eight bytes at a time. The product gathers the top bit of each into the top byte.
static LineMask where_same(const uint8_t *left, const uint8_t *right, unsigned count) {
  const uint64_t low_sevens = 0x7F7F7F7F7F7F7F7F, gather = 0x0002040810204081;
  LineMask same = 0;
  unsigned i = 0;
  for (uint64_t a, b; i + sizeof a <= count; i += sizeof a) {
    memcpy(&a, left + i, sizeof a);
    memcpy(&b, right + i, sizeof b);
    uint64_t equal_tops = ~((((a ^ b) & low_sevens) + low_sevens) | (a ^ b) | low_sevens);
    same |= equal_tops * gather >> 56 << i;
  }
  for (; i < count; i++)
    same |= (LineMask)(left[i] == right[i]) << i;
  return same;
}

static LineMask where_unchanged(const Check *check, const Page *page, Part part) {
  size_t index = (size_t)(check->line - page->lines);
  LineMask held = page->late ? page->late->held[index] & check->touch.bytes : 0, same = 0;
  if (held)
    same = where_same(&page->late->values[index][part.start], part.stored, part.count) << part.start & held;
  if (held != check->touch.bytes)
    same |= where_same(part.memory, part.stored, part.count) << part.start & ~held;
  return same & check->line->written ? same & ~where_atomic(check->line) : same;
}

// Another host thread may compare its own store with this one as soon as the page is unlocked.
static void keep_value(const Check *check, Page *page, Part part) {
  size_t index = (size_t)(check->line - page->lines);
  if (stream_of(check, &check->touch) == STREAM_PLAIN) {
    memcpy(part.memory, part.stored, part.count);
    if (page->late)
      page->late->held[index] &= ~check->touch.bytes;
    return;
  }
  if (!page->late)
    page->late = NEW(&check->warp->cluster->lasting, LateValues, 1);
  memcpy(&page->late->values[index][part.start], part.stored, part.count);
  page->late->held[index] |= check->touch.bytes;
}

static void touch_line(Check *check, Page *page, Part part) {
  Line *line = check->line;
  Touch *touch = &check->touch;
  bool value_is_known = is_weak_store(touch) && part.stored;
  check->unchanged = value_is_known ? where_unchanged(check, page, part) : 0;
  if ((touch->bytes & where_rivals_may_be(line, touch)) && !check_line(check))
    return;
  if (is_weak_store(touch))
    emu_supersede(line, touch->cluster, touch->bytes & ~check->unchanged, check->unchanged & ~check->excused);
  if (value_is_known)
    keep_value(check, page, part);
  if (touch->kind & TOUCH_STRONG)
    touch->turn = ++page->turns;
  emu_remember_touch(check->warp, line, touch);
}

static Touch describe(const Warp *warp, Access access) {
  const Instr *in = warp->in;
  bool is_strong = access.kind & ACCESS_STRONG;
  return (Touch){.cluster = (uint32_t)warp->cluster->index,
                 .epoch = access.moment.epoch,
                 .pc = (uint64_t)(in - warp->cluster->launch->module->code.at),
                 .timeline = access.moment.timeline,
                 .warp = warp->number,
                 .kind = (access.kind & ACCESS_WRITE ? TOUCH_WRITES : 0) | (is_strong ? TOUCH_STRONG : 0) |
                         (in->flags & FLAG_VOLATILE ? TOUCH_VOLATILE : 0) |
                         (in->flags & FLAG_OBSERVES ? TOUCH_OBSERVES : 0),
                 .scope = is_strong ? in->scope : SCOPE_OF_BLOCK};
}

// A write can still come to a buffer unforeseen, by an offset from another. The shadow then starts with it.
static bool needs_shadow(const Warp *warp, const Region *region, unsigned kind) {
  const Launch *launch = warp->cluster->launch;
  atomic_bool *is_shadowed = &launch->global->is_shadowed[region - launch->regions];
  if (atomic_load_explicit(is_shadowed, memory_order_relaxed))
    return true;
  if (kind & ACCESS_WRITE)
    *is_shadowed = true;
  return kind & ACCESS_WRITE;
}

static uint32_t lanes_to_check(Warp *warp, Access access, const Place places[LANES]) {
  const Region *region = NULL;
  uint32_t lanes = 0;
  bool is_needed = false;
  FOR_EACH_LANE (lane, access.lanes) {
    if (!region || places[lane].address - region->address >= region->bytes) {
      region = emu_region_at(warp->block, places[lane].address);
      is_needed = needs_shadow(warp, region, access.kind);
    }
    lanes |= (uint32_t)is_needed << lane;
  }
  return lanes;
}

// The model's lane_shift is LINE_SHIFT if its lanes all touch every byte. Otherwise they take turns, from the
// first.
static void touch_span(Warp *warp, Touch model, Place place, size_t bytes, const uint8_t *stored) {
  Page *page = NULL;
  for (size_t done = 0; done < bytes && !warp->cluster->fault;) {
    uint64_t address = place.address + done;
    Part part = {address % LINE_BYTES, LINE_BYTES - address % LINE_BYTES, place.bytes + done,
                 stored ? stored + done : NULL};
    part.count = bytes - done < part.count ? (unsigned)(bytes - done) : part.count;
    if (page && address % PAGE_BYTES == 0)
      emu_unlock_page(page);
    if (!page || address % PAGE_BYTES == 0)
      page = emu_lock_page(warp->cluster, address);
    Check check = {warp, address - part.start, &page->lines[address / LINE_BYTES % PAGE_LINES], model, 0, 0};
    check.touch.bytes = ~(LineMask)0 >> (LINE_BYTES - part.count) << part.start;
    if (model.lane_shift < LINE_SHIFT)
      check.touch.lanes = lane_bit((unsigned)(first_lane(model.lanes) + (done >> model.lane_shift) -
                                              (part.start >> model.lane_shift)) %
                                   LANES);
    touch_line(&check, page, part);
    done += part.count;
  }
  if (page)
    emu_unlock_page(page);
}

void emu_access_global(Warp *warp, Access access, Place place, size_t bytes, const uint8_t *stored) {
  if (!warp->block->checks || !bytes)
    return;
  if (warp->block->launch->checks_contents)
    emu_check_contents(warp, first_lane(access.lanes), access.kind, place, bytes);
  if (!needs_shadow(warp, emu_region_at(warp->block, place.address), access.kind))
    return;
  Touch model = describe(warp, access);
  model.lanes = access.lanes;
  model.lane_shift = LINE_SHIFT;
  touch_span(warp, model, place, bytes, stored);
}

// How many lanes from the first on are `step` bytes apart.
static unsigned length_of_run(const Place places[LANES], uint32_t lanes, unsigned step) {
  unsigned first = first_lane(lanes), length = 1;
  while (first + length < LANES && (lanes & lane_bit(first + length)) &&
         places[first + length].address == places[first].address + (uint64_t)length * step &&
         places[first + length].bytes == places[first].bytes + (size_t)length * step)
    length++;
  return length;
}

// Neighbouring lanes share a record if their bytes are neighbours, or if they only read the same ones.
void emu_access_global_lanes(Warp *warp, Access access, const Place places[LANES], unsigned bytes,
                             const uint8_t *stored) {
  if (!warp->block->checks)
    return;
  FOR_EACH_LANE (lane, warp->block->launch->checks_contents ? access.lanes : 0)
    emu_check_contents(warp, lane, access.kind, places[lane], bytes);
  Touch model = describe(warp, access);
  for (uint32_t rest = lanes_to_check(warp, access, places); rest;) {
    unsigned first = first_lane(rest), adjacent = length_of_run(places, rest, bytes);
    unsigned length =
        adjacent > 1 || (access.kind & ACCESS_WRITE) ? adjacent : length_of_run(places, rest, 0);
    uint32_t lanes = (uint32_t)low_bits(ALL_LANES, length) << first;
    model.lanes = lanes;
    model.lane_shift = adjacent > 1 ? (unsigned)__builtin_ctz(bytes) : LINE_SHIFT;
    touch_span(warp, model, places[first], (size_t)adjacent * bytes,
               stored ? stored + (size_t)first * bytes : NULL);
    rest &= ~lanes;
  }
}
