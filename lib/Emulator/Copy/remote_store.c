// Asynchronous stores, reductions and bulk copies into the shared memory of a block of the cluster. Each
// counts its bytes on an mbarrier of that block.
#include "Emulator/Copy/copy.h"
#include "Emulator/Copy/swizzle.h"
#include "Emulator/Scalar/scalar.h"

enum { PLAIN_STORE = UINT32_MAX }; // Any other Instr.mode is an AtomicOp.

typedef struct {
  uint8_t *to;
  const uint8_t *from; // The values of registers are kept in `held`.
  uint32_t bytes;
  uint8_t held[PIECE];
} RemoteStore;

static void finish_store(Warp *warp, const Pending *pending) {
  const RemoteStore *store = pending->payload;
  const Instr *in = pending->in;
  const uint8_t *from = store->from ? store->from : store->held;
  if (in->mode == PLAIN_STORE)
    memmove(store->to, from, store->bytes);
  for (uint32_t offset = 0; in->mode != PLAIN_STORE && offset < store->bytes;
       offset += type_bytes(in->type)) {
    uint64_t operand = 0;
    memcpy(&operand, from + offset, type_bytes(in->type));
    emu_reduce((AtomicOp)in->mode, in->type, SPACE_SHARED, store->to + offset, operand);
  }
  emu_complete_transactions(warp, pending->lane, pending->signals, store->bytes);
}

// The mbarrier is the last address. Returns NULL after a fault.
static Mbarrier *find_signalled(Warp *warp, unsigned lane, Place to, bool must_be_remote) {
  const Instr *in = warp->in;
  Mbarrier *mbarrier =
      emu_find_mbarrier(warp, lane_bit(lane), &in->addresses[in->address_count - 1], in->space);
  if (!to.bytes || !mbarrier)
    return NULL;
  if (mbarrier->owner != to.owner)
    emu_fault(warp, lane, "a store to the block of rank %u cannot signal an mbarrier in that of rank %u",
              to.owner->rank, mbarrier->owner->rank);
  else if (warp->cluster->launch->cluster_blocks == 1)
    emu_fault(warp, lane, "this needs a cluster of more than one block");
  else if (must_be_remote && to.owner == warp->block)
    emu_fault(warp, lane, "the destination must be in another block");
  return warp->cluster->fault ? NULL : mbarrier;
}

static Moment submit(Warp *warp, unsigned lane, Mbarrier *mbarrier, Place to, RemoteStore store,
                     unsigned kind) {
  Moment moment = emu_issue_on_mbarrier(warp, lane, mbarrier);
  kind |= ACCESS_WRITE | (warp->in->mode == PLAIN_STORE ? 0 : ACCESS_READ | ACCESS_STRONG);
  emu_note_use(warp, lane, to.owner, moment);
  emu_access(warp, &to.owner->shadow, (Access){moment, lane_bit(lane), kind}, to.address, store.bytes);
  Pending *pending = emu_new_pending(warp, lane, sizeof store, finish_store);
  memcpy(pending->payload, &store, sizeof store);
  pending->signals = mbarrier;
  emu_submit(pending, moment);
  return moment;
}

// Instr.count is the bytes of each thread.
static void store_registers(Warp *warp, const Instr *in) {
  FOR_EACH_LANE (lane, warp->active) {
    Place to = emu_locate_shared(warp, lane, &in->addresses[0], in->space, in->count, in->count, true);
    Mbarrier *mbarrier = find_signalled(warp, lane, to, in->mode != PLAIN_STORE);
    if (!mbarrier)
      return;
    RemoteStore store = {.to = to.bytes, .bytes = in->count};
    for (size_t i = 0; i < in->src_count; i++)
      memcpy(&store.held[i * type_bytes(in->type)], &source(warp, in, i)[lane], type_bytes(in->type));
    submit(warp, lane, mbarrier, to, store, ACCESS_GENERIC_PROXY);
  }
}

static void copy_shared(Warp *warp, const Instr *in) {
  FOR_EACH_LANE (lane, warp->active) {
    uint32_t bytes = (uint32_t)source(warp, in, 0)[lane];
    Place to = emu_locate_shared(warp, lane, &in->addresses[0], SPACE_SHARED, bytes, PIECE, true);
    Place from = emu_locate_shared(warp, lane, &in->addresses[1], SPACE_SHARED, bytes, PIECE, false);
    if (bytes % PIECE)
      emu_fault(warp, lane, "a bulk copy moves a multiple of 16 bytes, not %u", bytes);
    if (from.bytes && from.owner != warp->block)
      emu_fault(warp, lane, "the source must be in the block's own shared memory");
    Mbarrier *mbarrier = find_signalled(warp, lane, to, true);
    if (!mbarrier)
      return;
    Moment moment = submit(warp, lane, mbarrier, to, (RemoteStore){to.bytes, from.bytes, bytes, {0}}, 0);
    emu_note_use(warp, lane, warp->block, moment);
    emu_access(warp, &warp->block->shadow, (Access){moment, lane_bit(lane), ACCESS_READ}, from.address,
               bytes);
  }
}

static void decode_reduction(Decoder *d) {
  d->in->mode = ptx_required_choice(d, REDUCTIONS);
  bool is_wide = d->in->type->bits == 64;
  if (!emu_can_reduce((AtomicOp)d->in->mode, d->in->type) || (is_wide && d->in->mode != ATOMIC_ADD))
    ptx_reject(d, "there is no such reduction");
}

static void decode_operands(Decoder *d, size_t length) {
  ptx_space(d, "shared::cluster");
  d->in->count = (uint32_t)length * type_bytes(d->in->type);
  if (d->in->count > PIECE)
    ptx_reject(d, "the vector is too long");
  ptx_sources(d, d->in->type, length);
  ptx_address(d);
}

static void decode_store(Decoder *d) {
  ptx_take(d, "weak cluster");
  decode_operands(d, (size_t)1 << (ptx_choice(d, "v2 v4") + 1));
}

static void decode_red(Decoder *d) {
  decode_reduction(d);
  decode_operands(d, 1);
}

static void decode_copy(Decoder *d) { ptx_space(d, "shared::cluster"); }

static void decode_reducing_copy(Decoder *d) {
  decode_reduction(d);
  decode_copy(d);
}

static void refuse_global(Decoder *d) { ptx_reject(d, "this instruction is not modelled"); }

#define SIGNALS ".mbarrier::complete_tx::bytes"

const Opcode ptx_remote_store_opcodes[] = {
    {"st.async" SIGNALS, "b32 b64 u32 u64 s32 s64 f32 f64", "a", .execute = store_registers,
     .decode = decode_store, .mode = PLAIN_STORE, .sm = SM_CLUSTERS},
    {"red.async.relaxed.cluster" SIGNALS, "b32 u32 s32 u64", "a", .execute = store_registers,
     .decode = decode_red, .sm = SM_CLUSTERS},
    {"st.async.release", .decode = refuse_global},
    {"red.async.release", .decode = refuse_global},
    {0},
};

const Opcode ptx_remote_copy_opcodes[] = {
    {"cp.reduce.async.bulk.shared::cta" SIGNALS, "b32 u32 s32 u64", "aaua", .execute = copy_shared,
     .decode = decode_reducing_copy, .sm = SM_CLUSTERS},
    {"cp.async.bulk.shared::cta" SIGNALS, NULL, "aaua", .execute = copy_shared, .decode = decode_copy,
     .mode = PLAIN_STORE, .sm = SM_CLUSTERS},
    {0},
};
