// Turns barriers, mbarriers and asynchronous work into events. Each round of a barrier and each phase of an
// mbarrier is a gate of its own. Skipped work signals its mbarrier at once, so that the kernel goes on.
#include "Emulator/Matrix/matrix.h"
#include "Emulator/Sync/sync.h"
#include "Emulator/Trace/tracer.h"

typedef enum { OF_BARRIER, OF_CLUSTER, OF_MBARRIER } GateFamily;

static void gate_event(Warp *warp, EmuEventKind kind, GateFamily family, uint32_t object, uint32_t round) {
  Tracer *tracer = tracer_of(warp);
  if (!tracer->detail_left)
    return;
  const uint32_t key[] = {family, object, round};
  void **number = map_slot(&tracer->gates, key, sizeof key);
  if (!*number)
    *number = (void *)(uintptr_t)++tracer->trace.gate_count;
  trace_event(warp, kind, (uint32_t)(uintptr_t)*number - 1);
}

// ---- Barriers. Each is seen just before it runs.

static void observe_barrier(Warp *warp, const Instr *in) {
  uint32_t id = (uint32_t)source(warp, in, 0)[first_lane(warp->active)] % NAMED_BARRIERS,
           rank = warp->block->rank;
  uint32_t round = tracer_of(warp)->barrier_rounds[rank][id] += !warp->block->barriers[id].arrived;
  gate_event(warp, EMU_EVENT_SIGNAL, OF_BARRIER, rank * NAMED_BARRIERS + id, round);
  if (!strstr(in->opcode, ".arrive"))
    gate_event(warp, EMU_EVENT_WAIT, OF_BARRIER, rank * NAMED_BARRIERS + id, round);
}

static void observe_cluster_arrive(Warp *warp, const Instr *in) {
  (void)in;
  gate_event(warp, EMU_EVENT_SIGNAL, OF_CLUSTER, 0, (uint32_t)warp->cluster_arrivals);
}

static void observe_cluster_wait(Warp *warp, const Instr *in) {
  (void)in;
  gate_event(warp, EMU_EVENT_WAIT, OF_CLUSTER, 0, (uint32_t)warp->cluster_waits);
}

// ---- mbarriers.

// The one at the instruction's last address, but in the block of that rank. NULL after a fault.
static Mbarrier *signal_in(Warp *warp, unsigned lane, Place named, uint32_t rank) {
  Mbarrier *mbarrier =
      named.bytes ? emu_mbarrier_at(warp, lane_bit(lane), emu_place_in(&warp->cluster->blocks[rank], named))
                  : NULL;
  if (mbarrier)
    gate_event(warp, EMU_EVENT_SIGNAL, OF_MBARRIER, mbarrier->timeline, mbarrier->epoch);
  return mbarrier;
}

// Whether it is generic or not, the low half of the address is that in shared memory.
static Place named_mbarrier(Warp *warp, unsigned lane) {
  return emu_locate_mbarrier(warp, lane, &warp->in->addresses[warp->in->address_count - 1], SPACE_SHARED);
}

static uint32_t ranks_reached(Warp *warp, unsigned lane, Place place) {
  if (!(warp->in->flags & FLAG_MULTICAST))
    return place.owner ? lane_bit(place.owner->rank) : 0;
  bool has_mask = warp->in->src_count;
  return has_mask ? emu_multicast_ranks(warp, lane)
                  : (uint32_t)low_bits(ALL_LANES, warp->cluster->launch->cluster_blocks);
}

// Seen just before it runs.
static void observe_arrival(Warp *warp, const Instr *in) {
  trace_count_act(warp, 1);
  for (uint32_t rest = warp->active, lanes; rest; rest &= ~lanes) {
    unsigned lane = first_lane(rest);
    lanes = emu_same_address(warp, &in->addresses[in->address_count - 1], rest);
    Place named = named_mbarrier(warp, lane);
    FOR_EACH_LANE (rank, ranks_reached(warp, lane, named))
      signal_in(warp, lane, named, rank);
  }
}

// Seen just after it has run.
static void observe_test(Warp *warp, const Instr *in) {
  const Mbarrier *mbarrier =
      warp->polled ? NULL : emu_find_mbarrier(warp, warp->active, &in->addresses[0], in->space);
  if (mbarrier)
    gate_event(warp, EMU_EVENT_WAIT, OF_MBARRIER, mbarrier->timeline, mbarrier->epoch - 1);
}

// ---- Asynchronous work.

static void observe_bulk_load(Warp *warp, const Instr *in) {
  bool is_skipped = !tracer_of(warp)->slice->runs[origin_of(warp)];
  FOR_EACH_LANE (lane, warp->active) {
    uint32_t bytes = trace_bulk_copy(warp, lane);
    Place to = trace_place(warp, &in->addresses[0], SPACE_SHARED, lane), named = named_mbarrier(warp, lane);
    uint32_t ranks = warp->cluster->fault ? 0 : ranks_reached(warp, lane, to);
    trace_event(warp, EMU_EVENT_START, ranks);
    FOR_EACH_LANE (rank, ranks) {
      to.owner = &warp->cluster->blocks[rank];
      trace_note_shared_write(warp, to, bytes);
      uint32_t signalled = in->flags & FLAG_PAIRED ? rank - rank % 2 + named.owner->rank % 2 : rank;
      Mbarrier *mbarrier = signal_in(warp, lane, named, signalled % warp->cluster->launch->cluster_blocks);
      if (mbarrier && is_skipped)
        emu_complete_transactions(warp, lane, mbarrier, bytes);
    }
  }
}

static void observe_bulk_store(Warp *warp, const Instr *in) {
  (void)in;
  FOR_EACH_LANE (lane, warp->active) {
    trace_bulk_copy(warp, lane);
    trace_event(warp, EMU_EVENT_START, lane_bit(warp->block->rank));
  }
}

static void observe_tensor_work(Warp *warp, const Instr *in) {
  EmuOp *op = &tracer_of(warp)->listing->ops[origin_of(warp)];
  uint32_t rank = warp->block->rank, blocks = warp->cluster->launch->cluster_blocks;
  uint32_t ranks = in->flags & FLAG_PAIRED ? lane_bit(rank) | lane_bit((rank ^ 1) % blocks) : lane_bit(rank);
  FOR_EACH_LANE (lane, warp->active) {
    if (trace_count_act(warp, 1) && op->kind == EMU_OP_TENSOR_MMA) {
      const Instr *original = &tracer_of(warp)->listing->module->code.at[origin_of(warp)];
      ProductShape shape =
          emu_tcgen05_shape(original, (uint32_t)source(warp, in, TENSOR_MMA_SHAPE_SOURCE)[lane]);
      op->m = shape.m;
      op->n = shape.n;
      op->k_steps = shape.k_steps;
    }
    trace_event(warp, EMU_EVENT_START, ranks);
  }
}

Execute *trace_observer_of(EmuOpKind kind) {
  switch (kind) {
  case EMU_OP_BARRIER: return observe_barrier;
  case EMU_OP_CLUSTER_ARRIVE: return observe_cluster_arrive;
  case EMU_OP_CLUSTER_WAIT: return observe_cluster_wait;
  case EMU_OP_ARRIVE:
  case EMU_OP_COPY_ARRIVE:
  case EMU_OP_REMOTE_STORE:
  case EMU_OP_TENSOR_COMMIT: return observe_arrival;
  case EMU_OP_TEST: return observe_test;
  case EMU_OP_BULK_LOAD: return observe_bulk_load;
  case EMU_OP_BULK_STORE: return observe_bulk_store;
  case EMU_OP_TENSOR_MMA:
  case EMU_OP_TENSOR_COPY: return observe_tensor_work;
  default: return NULL;
  }
}
