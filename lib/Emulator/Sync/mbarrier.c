// mbarriers. Their state is kept beside shared memory, since the manual leaves their bits opaque.
#include "Emulator/Sync/sync.h"

#include <inttypes.h>

enum { MAX_COUNT = (1 << 20) - 1, MBARRIER_BYTES = 8 };
enum { DROPS = 1, EXPECTS_BYTES = 2, MUST_NOT_COMPLETE = 4 }; // The mode of an arrival.
enum { BY_STATE, BY_PARITY };                                 // The mode of a wait.

static Mbarrier *find(const Block *block, uint64_t address) {
  for (unsigned i = 0; i < block->mbarrier_count; i++)
    if (block->mbarriers[i]->address == address)
      return block->mbarriers[i];
  return NULL;
}

Mbarrier *emu_mbarrier_at(Warp *warp, uint32_t lanes, Place place) {
  if (!place.bytes)
    return NULL;
  Mbarrier *mbarrier = find(place.owner, place.address);
  if (!mbarrier || !mbarrier->live) {
    emu_fault(warp, first_lane(lanes),
              "unwritten memory: no mbarrier is initialised at byte %" PRIu64 " of shared memory%s",
              place.address - SHARED_START, emu_of_block(warp, place.owner));
    return NULL;
  }
  emu_plain_access(warp, lanes, place, MBARRIER_BYTES, ACCESS_READ | ACCESS_MBARRIER, NULL);
  return mbarrier;
}

Place emu_locate_mbarrier(Warp *warp, unsigned lane, const Address *operand, Space space) {
  return emu_locate_shared(warp, lane, operand, space, MBARRIER_BYTES, MBARRIER_BYTES, true);
}

Mbarrier *emu_find_mbarrier(Warp *warp, uint32_t lanes, const Address *operand, Space space) {
  return emu_mbarrier_at(warp, lanes, emu_locate_mbarrier(warp, first_lane(lanes), operand, space));
}

// The mbarrier must stay valid until the asynchronous work at `moment` has signalled it.
static void note_signal(Warp *warp, unsigned lane, const Mbarrier *mbarrier, Moment moment) {
  Access access = {moment, lane_bit(lane), ACCESS_READ | ACCESS_MBARRIER};
  emu_access(warp, &mbarrier->owner->shadow, access, mbarrier->address, MBARRIER_BYTES);
}

// A wait names a phase only by its parity, so it must be over before the next phase can end.
static void check_waits_are_over(Warp *warp, unsigned lane, const Mbarrier *mbarrier) {
  const Block *block = mbarrier->owner;
  for (unsigned i = 0; i < block->warp_count && block->checks; i++) {
    if (mbarrier->arriving.done[emu_timeline(&block->warps[i], STREAM_PLAIN)] < mbarrier->wait_epochs[i]) {
      emu_fault(
          warp, lane,
          "data race: this ends a phase of the mbarrier while warp %u%s may still be waiting for the one before",
          i, emu_of_block(warp, block));
      emu_note(block->cluster, mbarrier->waits[i], "that wait");
    }
  }
}

static void complete_if_ready(Warp *warp, unsigned lane, Mbarrier *mbarrier) {
  Block *block = warp->block;
  block->cluster->synchronized = true;
  if (mbarrier->pending || mbarrier->transactions)
    return;
  const Pending *copy = block->cluster->timelines[mbarrier->timeline].first;
  if (copy) {
    emu_fault(
        warp, lane,
        "unfinished asynchronous operation: the mbarrier's phase ends with a copy in flight, as too few bytes were expected");
    emu_note(block->cluster, copy->in, "that copy");
  }
  check_waits_are_over(warp, lane, mbarrier);
  mbarrier->arriving.done[mbarrier->timeline] = mbarrier->epoch++;
  emu_join(block->cluster, &mbarrier->completed, &mbarrier->arriving);
  mbarrier->phase++;
  mbarrier->pending = mbarrier->expected;
  mbarrier->observed = false;
}

static void count_arrivals(Warp *warp, unsigned lane, Mbarrier *mbarrier, uint32_t count) {
  if (!mbarrier->observed && warp->block->checks)
    emu_fault(warp, lane, "this arrives on an mbarrier whose last phase nothing has waited for");
  if (!count || count > (uint32_t)mbarrier->pending) {
    emu_fault(warp, lane, "%u arrivals on an mbarrier that awaits %d", count, mbarrier->pending);
    return;
  }
  mbarrier->pending -= (int32_t)count;
  complete_if_ready(warp, lane, mbarrier);
}

static void add_transactions(Warp *warp, unsigned lane, Mbarrier *mbarrier, int64_t bytes) {
  int64_t sum = mbarrier->transactions + bytes;
  if (sum < -MAX_COUNT || sum > MAX_COUNT)
    emu_fault(warp, lane, "an mbarrier cannot count %" PRId64 " bytes", sum);
  else
    mbarrier->transactions = (int32_t)sum;
}

void emu_complete_transactions(Warp *warp, unsigned lane, Mbarrier *mbarrier, uint32_t bytes) {
  add_transactions(warp, lane, mbarrier, -(int64_t)bytes);
  complete_if_ready(warp, lane, mbarrier);
}

Moment emu_issue_on_mbarrier(Warp *warp, unsigned lane, Mbarrier *mbarrier) {
  Moment moment = {mbarrier->timeline, mbarrier->epoch};
  emu_release(warp, &mbarrier->arriving);
  note_signal(warp, lane, mbarrier, moment);
  mbarrier->copies++;
  return moment;
}

typedef struct {
  uint32_t count;
  Clock clock;
} Arrival;

static void finish_arrival(Warp *warp, const Pending *pending) {
  const Arrival *arrival = pending->payload;
  if (!pending->signals->live)
    emu_fault(warp, pending->lane, "the mbarrier is invalidated before this arrives on it");
  emu_join(warp->cluster, &pending->signals->arriving, &arrival->clock);
  count_arrivals(warp, pending->lane, pending->signals, arrival->count);
}

void emu_arrive_after(Warp *warp, unsigned lane, Mbarrier *mbarrier, uint32_t count, Moment moment) {
  Pending *pending =
      emu_new_pending(warp, lane, sizeof(Arrival) + emu_clock_bytes(warp->cluster), finish_arrival);
  Arrival *arrival = pending->payload;
  *arrival = (Arrival){count, emu_clock_at(warp->cluster, arrival + 1)};
  emu_release(warp, &arrival->clock);
  arrival->clock.done[moment.timeline] = moment.epoch;
  pending->signals = mbarrier;
  note_signal(warp, lane, mbarrier, moment);
  emu_submit(pending, moment);
}

static Mbarrier *add_mbarrier(Warp *warp, unsigned lane, uint32_t address) {
  Block *block = warp->block;
  if (block->mbarrier_count == MAX_MBARRIERS) {
    emu_fault(warp, lane, "more than %d mbarriers in a block are not modelled", MAX_MBARRIERS);
    return NULL;
  }
  Mbarrier **slot = &block->mbarriers[block->mbarrier_count++];
  if (!*slot) {
    *slot = NEW(&warp->cluster->arena, Mbarrier, 1);
    **slot = (Mbarrier){
        .owner = block, .arriving = emu_new_clock(warp->cluster), .completed = emu_new_clock(warp->cluster)};
  }
  (*slot)->address = address;
  (*slot)->timeline = warp->cluster->timeline_count++;
  (*slot)->epoch = 0;
  return *slot;
}

static void start_afresh(Mbarrier *mbarrier, uint32_t count) {
  *mbarrier = (Mbarrier){.owner = mbarrier->owner,
                         .address = mbarrier->address,
                         .timeline = mbarrier->timeline,
                         .epoch = mbarrier->epoch + 1,
                         .arriving = mbarrier->arriving,
                         .completed = mbarrier->completed,
                         .live = true,
                         .observed = true,
                         .expected = (int32_t)count,
                         .pending = (int32_t)count};
  emu_clear_clock(mbarrier->owner->cluster, &mbarrier->arriving);
  emu_clear_clock(mbarrier->owner->cluster, &mbarrier->completed);
}

static void initialize(Warp *warp, const Instr *in) {
  FOR_EACH_LANE (lane, warp->active) {
    Place place = emu_locate_mbarrier(warp, lane, &in->addresses[0], in->space);
    uint32_t count = (uint32_t)source(warp, in, 0)[lane];
    if (!count || count > MAX_COUNT)
      emu_fault(warp, lane, "an mbarrier cannot await %u arrivals", count);
    if (warp->cluster->fault)
      return;
    emu_plain_access(warp, lane_bit(lane), place, MBARRIER_BYTES, ACCESS_WRITE | ACCESS_MAKES_MBARRIER, NULL);
    Mbarrier *mbarrier = find(warp->block, place.address);
    if (mbarrier || (mbarrier = add_mbarrier(warp, lane, (uint32_t)place.address)))
      start_afresh(mbarrier, count);
  }
}

static void invalidate(Warp *warp, const Instr *in) {
  FOR_EACH_LANE (lane, warp->active) {
    Mbarrier *mbarrier = emu_find_mbarrier(warp, lane_bit(lane), &in->addresses[0], in->space);
    if (!mbarrier)
      return;
    Access access = {emu_now(warp), lane_bit(lane), ACCESS_WRITE | ACCESS_MBARRIER};
    emu_access(warp, &mbarrier->owner->shadow, access, mbarrier->address, MBARRIER_BYTES);
    mbarrier->live = false;
  }
}

static void arrive(Warp *warp, const Instr *in) {
  FOR_EACH_LANE (lane, warp->active) {
    Mbarrier *mbarrier = emu_find_mbarrier(warp, lane_bit(lane), &in->addresses[0], in->space);
    if (!mbarrier)
      return;
    uint32_t count = (uint32_t)source(warp, in, 0)[lane], phase = mbarrier->phase;
    if (mbarrier->owner != warp->block && in->dst[0] != REG_SINK)
      emu_fault(warp, lane, "an arrival on another block's mbarrier cannot return its state");
    destination(warp, in, 0)[lane] = (uint64_t)mbarrier->pending << 32 | phase;
    if (in->mode & EXPECTS_BYTES) {
      add_transactions(warp, lane, mbarrier, count);
      count = 1;
    }
    if ((in->mode & DROPS) && count <= (uint32_t)mbarrier->expected)
      mbarrier->expected -= (int32_t)count;
    emu_release(warp, &mbarrier->arriving);
    count_arrivals(warp, lane, mbarrier, count);
    if ((in->mode & MUST_NOT_COMPLETE) && mbarrier->phase != phase)
      emu_fault(warp, lane, "an arrival marked .noComplete ends the phase");
  }
}

static void change_transactions(Warp *warp, const Instr *in) {
  FOR_EACH_LANE (lane, warp->active) {
    Mbarrier *mbarrier = emu_find_mbarrier(warp, lane_bit(lane), &in->addresses[0], in->space);
    uint32_t bytes = (uint32_t)source(warp, in, 0)[lane];
    if (mbarrier && in->mode == EXPECTS_BYTES)
      add_transactions(warp, lane, mbarrier, bytes);
    else if (mbarrier)
      emu_complete_transactions(warp, lane, mbarrier, bytes);
  }
}

static uint64_t copies_in_flight(const Block *block) {
  uint64_t copies = 0;
  for (unsigned i = 0; i < block->mbarrier_count; i++)
    copies += block->mbarriers[i]->copies;
  return copies;
}

static void observe(Warp *warp, Mbarrier *mbarrier) {
  if (mbarrier->copies && !mbarrier->observed) {
    emu_count(warp, EMU_COUNT_COPY_WAITS, 1);
    emu_count(warp, EMU_COUNT_COPIES_IN_FLIGHT, copies_in_flight(warp->block));
    mbarrier->copies = 0;
  }
  emu_join(warp->cluster, &warp->clock, &mbarrier->completed);
  mbarrier->observed = true;
  mbarrier->wait_epochs[warp->index] = emu_now(warp).epoch;
  mbarrier->waits[warp->index] = warp->in;
}

// Returns the lanes whose phase is complete.
static uint32_t test_lanes(Warp *warp, const Instr *in, Mbarrier *mbarrier, uint32_t lanes) {
  uint32_t odd = emu_true_lanes(warp, in->src[0], false), complete;
  do
    complete = lanes & (mbarrier->phase % 2 ? ~odd : odd);
  while (!complete && emu_finish_next_signal(warp->cluster, mbarrier));
  FOR_EACH_LANE (lane, lanes) {
    uint32_t phase = (uint32_t)source(warp, in, 0)[lane];
    if (in->mode == BY_PARITY && phase > 1 && !waived(warp, WAIVE_PHASE_PARITY))
      emu_fault(warp, lane, "a phase's parity is 0 or 1, not %u", phase);
    destination(warp, in, 0)[lane] = complete >> lane;
  }
  if (complete)
    observe(warp, mbarrier);
  return complete;
}

static void test_phase(Warp *warp, const Instr *in) {
  uint32_t complete = 0;
  for (uint32_t rest = warp->active, lanes; rest; rest &= ~lanes) {
    lanes = emu_same_address(warp, &in->addresses[0], rest);
    Mbarrier *mbarrier = emu_find_mbarrier(warp, lanes, &in->addresses[0], in->space);
    if (!mbarrier)
      return;
    complete |= test_lanes(warp, in, mbarrier, lanes);
  }
  warp->polled = complete == warp->active ? NULL : in;
  if (warp->polled)
    emu_yield(warp);
}

LANEWISE(pending_count, a >> 32)

static void decode_local(Decoder *d) { ptx_space(d, "shared shared::cta"); }

static void decode_remote(Decoder *d) {
  ptx_space(d, "shared shared::cta shared::cluster");
  ptx_ordering(d, "release relaxed");
}

static void decode_arrive(Decoder *d) {
  Instr *in = d->in;
  decode_remote(d);
  in->mode |= ptx_take(d, "expect_tx") ? EXPECTS_BYTES : ptx_take(d, "noComplete") ? MUST_NOT_COMPLETE : 0;
  if (!ptx_peek(d) && !(in->mode & ~DROPS)) {
    ptx_constant_source(d, 1);
    return;
  }
  if (!(in->mode & MUST_NOT_COMPLETE))
    ptx_need_sm(d, 90);
  ptx_operands(d, "u");
}

static void decode_test_wait(Decoder *d) {
  decode_local(d);
  ptx_ordering(d, "acquire relaxed");
  d->in->mode = ptx_take(d, "parity") ? BY_PARITY : BY_STATE;
  ptx_operands(d, d->in->mode == BY_PARITY ? "u" : "l");
}

static void decode_try_wait(Decoder *d) {
  decode_test_wait(d);
  if (ptx_peek(d)) // A time limit.
    ptx_operands(d, "u");
}

static void decode_init(Decoder *d) {
  d->loader->module->uses_mbarriers = true;
  decode_local(d);
}

const Opcode ptx_mbarrier_opcodes[] = {
    {"mbarrier.init", "b64", "au", .execute = initialize, .decode = decode_init, .sm = 80},
    {"mbarrier.inval", "b64", "a", .execute = invalidate, .decode = decode_local, .sm = 80},
    {"mbarrier.arrive", "b64", "La", .execute = arrive, .decode = decode_arrive, .sm = 80},
    {"mbarrier.arrive_drop", "b64", "La", .execute = arrive, .decode = decode_arrive, .mode = DROPS,
     .sm = 80},
    {"mbarrier.expect_tx", "b64", "au", .execute = change_transactions, .decode = decode_remote,
     .mode = EXPECTS_BYTES, .sm = 90},
    {"mbarrier.complete_tx", "b64", "au", .execute = change_transactions, .decode = decode_remote, .sm = 90},
    {"mbarrier.test_wait", "b64", "Pa", .execute = test_phase, .decode = decode_test_wait, .sm = 80},
    {"mbarrier.try_wait", "b64", "Pa", .execute = test_phase, .decode = decode_try_wait, .sm = 90},
    {"mbarrier.pending_count", "b64", "Ul", .execute = pending_count, .sm = 80},
    {0},
};
