// Cluster launch control: a cluster cancels one that has not started, and does its work. Which one it gets is
// decided in Run/workers.c.
#include "Emulator/Sync/sync.h"

// The manual leaves the 16 bytes opaque.
typedef struct {
  uint32_t first_block[3], succeeded;
} Response;

enum { SUCCEEDED = 0x600D, UNDEFINED_ID = 0xCDCDCDCD };

typedef struct {
  uint8_t *to;
  Response response;
} Delivery;

static void deliver(Warp *warp, const Pending *pending) {
  const Delivery *delivery = pending->payload;
  memcpy(delivery->to, &delivery->response, sizeof(Response));
  emu_complete_transactions(warp, pending->lane, pending->signals, sizeof(Response));
}

static Response cancel_successor(Cluster *cluster) {
  const Launch *launch = cluster->launch;
  if (cluster->successor >= launch->clusters)
    return (Response){{UNDEFINED_ID, UNDEFINED_ID, UNDEFINED_ID}, 0};
  Response response = {.succeeded = SUCCEEDED};
  emu_block_id(launch, cluster->successor, 0, response.first_block);
  cluster->successor += launch->first_wave;
  return response;
}

static void send(Warp *warp, unsigned lane, Response response, Place to, Place signalled) {
  Mbarrier *mbarrier = emu_mbarrier_at(warp, lane_bit(lane), signalled);
  if (!mbarrier)
    return;
  Moment moment = emu_issue_on_mbarrier(warp, lane, mbarrier);
  emu_note_use(warp, lane, to.owner, moment);
  emu_access(warp, &to.owner->shadow, (Access){moment, lane_bit(lane), ACCESS_WRITE}, to.address,
             sizeof response);
  Pending *pending = emu_new_pending(warp, lane, sizeof(Delivery), deliver);
  *(Delivery *)pending->payload = (Delivery){to.bytes, response};
  pending->signals = mbarrier;
  emu_submit(pending, moment);
}

static void try_cancel(Warp *warp, const Instr *in) {
  Cluster *cluster = warp->cluster;
  FOR_EACH_LANE (lane, warp->active) {
    Place to =
        emu_locate_shared(warp, lane, &in->addresses[0], in->space, sizeof(Response), sizeof(Response), true);
    Place signalled = emu_locate_mbarrier(warp, lane, &in->addresses[1], in->space);
    if (warp->block->checks && warp->block->refusal.epoch && emu_knows(warp, warp->block->refusal))
      emu_fault(warp, lane, "the block tries to cancel a cluster after it has seen that a try has failed");
    if (cluster->fault)
      return;
    Response response = cancel_successor(cluster);
    uint32_t all = (uint32_t)low_bits(UINT32_MAX, cluster->launch->cluster_blocks);
    FOR_EACH_LANE (rank, in->flags & FLAG_MULTICAST ? all : lane_bit(warp->block->rank))
      send(warp, lane, response, emu_place_in(&cluster->blocks[rank], to),
           emu_place_in(&cluster->blocks[rank], signalled));
  }
}

static Response response_of(const Warp *warp, const Instr *in, unsigned lane) {
  uint64_t low = source(warp, in, 0)[lane], high = source(warp, in, 1)[lane];
  return (Response){{(uint32_t)low, (uint32_t)(low >> 32), (uint32_t)high}, (uint32_t)(high >> 32)};
}

static void is_cancelled(Warp *warp, const Instr *in) {
  FOR_EACH_LANE (lane, warp->active) {
    bool succeeded = response_of(warp, in, lane).succeeded == SUCCEEDED;
    destination(warp, in, 0)[lane] = succeeded;
    if (!succeeded && !warp->block->refusal.epoch)
      warp->block->refusal = emu_now(warp);
  }
}

// Instr.mode is the first axis.
static void get_first_block(Warp *warp, const Instr *in) {
  FOR_EACH_LANE (lane, warp->active) {
    Response response = response_of(warp, in, lane);
    for (uint32_t i = 0, axis = in->mode; i < in->dst_count; i++, axis++)
      destination(warp, in, i)[lane] = axis < 3 ? response.first_block[axis] : UNDEFINED_ID;
  }
}

static void decode_try(Decoder *d) {
  ptx_space(d, "shared::cta");
  d->loader->module->cancels_clusters = true;
  if (ptx_take_flag(d, "multicast::cluster::all", FLAG_MULTICAST))
    ptx_need_feature(d, FEATURE_SUFFIXED);
}

static void decode_first_block(Decoder *d) {
  bool is_vector = ptx_take(d, "get_first_ctaid");
  d->in->mode =
      ptx_required_choice(d, is_vector ? "v4" : "get_first_ctaid::x get_first_ctaid::y get_first_ctaid::z");
  ptx_destinations(d, emu_type("b32"), is_vector ? 4 : 1);
  ptx_operands(d, "t");
}

const Opcode ptx_launch_control_opcodes[] = {
    {"clusterlaunchcontrol.try_cancel.async.mbarrier::complete_tx::bytes", "b128", "aa",
     .execute = try_cancel, .decode = decode_try, .sm = 100},
    {"clusterlaunchcontrol.query_cancel.is_canceled.pred", "b128", "Pt", .execute = is_cancelled, .sm = 100},
    {"clusterlaunchcontrol.query_cancel.b32", "b128", .execute = get_first_block,
     .decode = decode_first_block, .sm = 100},
    {0},
};
