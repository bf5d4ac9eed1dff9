// cp.async, and the groups of every kind of copy.
#include "Emulator/Copy/copy.h"

typedef struct {
  uint8_t *to;
  const uint8_t *from;
  uint32_t bytes; // The rest is filled with zeros.
} Piece;

typedef struct {
  uint32_t lanes;
  Piece pieces[LANES];
} Copy;

static void finish_copy(Warp *warp, const Pending *pending) {
  (void)warp;
  const Copy *copy = pending->payload;
  unsigned size = pending->in->count;
  FOR_EACH_LANE (lane, copy->lanes) {
    const Piece *piece = &copy->pieces[lane];
    if (piece->bytes)
      emu_copy_bytes(piece->to, piece->from, piece->bytes);
    if (piece->bytes < size)
      memset(piece->to + piece->bytes, 0, size - piece->bytes);
  }
}

// Both of these locate the copies, and check all but the reads of the `whole` lanes. The first returns false
// if the second is needed.
static bool check_together(Warp *warp, Moment moment, uint32_t whole, Place to[LANES], Place from[LANES]) {
  const Instr *in = warp->in;
  if (!emu_locate_together(warp, warp->active, &in->addresses[0], SPACE_SHARED, in->count, true, to) ||
      (whole && !emu_locate_together(warp, whole, &in->addresses[1], SPACE_GLOBAL, in->count, false, from)))
    return false;
  emu_write_shared_lanes(warp, (Access){moment, warp->active, ACCESS_WRITE}, to, in->count);
  return true;
}

static void check_one_by_one(Warp *warp, Moment moment, uint32_t whole, Place to[LANES], Place from[LANES]) {
  const Instr *in = warp->in;
  FOR_EACH_LANE (lane, warp->active) {
    uint32_t bytes = emu_copied_bytes(warp, in, lane);
    if (bytes > in->count)
      emu_fault(warp, lane, "a copy of %u bytes cannot read %u", in->count, bytes);
    to[lane] = emu_locate_operand(warp, lane, &in->addresses[0], SPACE_SHARED, in->count, in->count, true);
    from[lane] =
        bytes ? emu_locate_operand(warp, lane, &in->addresses[1], SPACE_GLOBAL, bytes, in->count, false)
              : (Place){0};
    emu_access(warp, &warp->block->shadow, (Access){moment, lane_bit(lane), ACCESS_WRITE}, to[lane].address,
               in->count);
    if (warp->cluster->fault)
      return;
    if (!(whole & lane_bit(lane)))
      emu_access_global(warp, (Access){moment, lane_bit(lane), ACCESS_READ}, from[lane], bytes, NULL);
  }
}

VECTORIZED static void start_copy(Warp *warp, const Instr *in) {
  Moment moment = emu_issue(warp, STREAM_COPY);
  emu_note_use(warp, first_lane(warp->active), warp->block, moment);
  uint32_t reading = 0, whole = 0, sizes[LANES];
  for (unsigned lane = 0; lane < LANES; lane++) {
    sizes[lane] = emu_copied_bytes(warp, in, lane);
    reading |= (uint32_t)(sizes[lane] != 0) << lane;
    whole |= (uint32_t)(sizes[lane] == in->count) << lane;
  }
  reading &= warp->active, whole &= warp->active;
  Place to[LANES], from[LANES];
  if (reading != whole || !check_together(warp, moment, whole, to, from))
    check_one_by_one(warp, moment, whole, to, from);
  if (warp->cluster->fault)
    return;
  emu_access_global_lanes(warp, (Access){moment, whole, ACCESS_READ}, from, in->count, NULL);
  emu_count_accesses(warp, to, warp->active, in->count);
  emu_count_accesses(warp, from, reading, in->count);
  Pending *pending = emu_new_pending(warp, first_lane(warp->active), sizeof(Copy), finish_copy);
  Copy *copy = pending->payload;
  copy->lanes = warp->active;
  FOR_EACH_LANE (lane, warp->active)
    copy->pieces[lane] = (Piece){to[lane].bytes, sizes[lane] ? from[lane].bytes : NULL, sizes[lane]};
  emu_submit(pending, moment);
}

static void wait_all(Warp *warp, const Instr *in) {
  emu_commit_group(warp, in);
  emu_wait_group(warp, in);
}

static void wait_for_bulk_writes(Warp *warp, const Instr *in) {
  emu_wait_group(warp, in);
  raise_to(&warp->clock.fenced[emu_timeline(warp, STREAM_BULK_STORE)], emu_awaited_epoch(warp, in));
}

enum { COUNTED_ALREADY, ADDS_ARRIVAL };

static void arrive_after_copies(Warp *warp, const Instr *in) {
  Moment moment = emu_issue(warp, STREAM_COPY);
  for (uint32_t rest = warp->active, lanes; rest; rest &= ~lanes) {
    lanes = emu_same_address(warp, &in->addresses[0], rest);
    Mbarrier *mbarrier = emu_find_mbarrier(warp, lanes, &in->addresses[0], in->space);
    if (!mbarrier)
      return;
    if (in->mode == ADDS_ARRIVAL)
      mbarrier->pending += __builtin_popcount(lanes);
    emu_arrive_after(warp, first_lane(lanes), mbarrier, (uint32_t)__builtin_popcount(lanes), moment);
  }
}

static void decode_copy(Decoder *d) {
  Instr *in = d->in;
  ptx_required_choice(d, "shared shared::cta");
  bool skips_l1 = ptx_required_choice(d, "ca cg");
  ptx_take(d, "L2::64B L2::128B L2::256B");
  ptx_cache_hint(d);
  in->count = (uint32_t)ptx_immediate(d, skips_l1 ? 16 : 4, 16);
  if (!is_power_of_two(in->count))
    ptx_reject(d, "the size must be 4, 8 or 16");
  if (ptx_next_is(d, OPERAND_REGISTER) && ptx_peek(d)->symbol->type->kind == KIND_PREDICATE)
    in->mode = BY_PREDICATE;
  if (ptx_peek(d))
    ptx_operands(d, in->mode == BY_PREDICATE ? "p" : "u");
  else
    ptx_constant_source(d, in->count);
}

void ptx_decode_wait_group(Decoder *d) { d->in->count = (uint32_t)ptx_immediate(d, 0, MAX_GROUPS - 1); }

static void decode_bulk_wait(Decoder *d) {
  if (!ptx_take(d, "read"))
    d->in->execute = wait_for_bulk_writes;
  ptx_decode_wait_group(d);
}

static void decode_arrive(Decoder *d) {
  ptx_space(d, "shared shared::cta");
  d->in->mode = ptx_take(d, "noinc") ? COUNTED_ALREADY : ADDS_ARRIVAL;
}

const Opcode ptx_copy_opcodes[] = {
    {"cp.async.global", NULL, "aa", .execute = start_copy, .decode = decode_copy, .sm = 80},
    {0},
};

const Opcode ptx_copy_sync_opcodes[] = {
    {"cp.async.bulk.commit_group", .execute = emu_commit_group, .mode = STREAM_BULK_STORE, .sm = 90},
    {"cp.async.bulk.wait_group", .execute = emu_wait_group, .decode = decode_bulk_wait,
     .mode = STREAM_BULK_STORE, .sm = 90},
    {"cp.async.commit_group", .execute = emu_commit_group, .mode = STREAM_COPY, .sm = 80},
    {"cp.async.wait_group", .execute = emu_wait_group, .decode = ptx_decode_wait_group, .mode = STREAM_COPY,
     .sm = 80},
    {"cp.async.wait_all", .execute = wait_all, .mode = STREAM_COPY, .sm = 80},
    {"cp.async.mbarrier.arrive", "b64", "a", .execute = arrive_after_copies, .decode = decode_arrive,
     .sm = 80},
    {0},
};
