// What one op of the tile IR asks of an SM. These are rough: they only have to put schedules in order.
#include "Analysis/scratch.h"
#include "Layout/shared.h"
#include "Transforms/Schedule/graph.h"

#include <math.h>

enum {
  ISSUE_LANES = 128, // Of an SM in a cycle, as are the next two.
  SPECIAL_LANES = 16,
  TENSOR_MEMORY_BYTES = 466,
  TENSOR_MEMORY_LATENCY = 60,
  SHUFFLE_LATENCY = 30,
  EXCHANGE_LATENCY = 120, // A write to shared memory, a barrier, and a read.
  MMA_LATENCY = 120,      // Of an asynchronous one.
  COPY_INSTRUCTIONS = 3,  // With its address and its mask.
  WGMMA_ROWS = 64,
  TCGEN05_ROWS = 128,
};

// For each element. Any other elementwise op is one instruction.
static const struct {
  float instructions, special;
} arithmetic[OP_KINDS] = {
    [OP_EXP2] = {1, 1},         [OP_EXP] = {2, 1},         [OP_LOG2] = {1, 1},
    [OP_LOG] = {20, 0},         [OP_RSQRT] = {1, 1},       [OP_SQRT] = {1, 1},
    [OP_DIVF] = {4, 1},         [OP_APPROX_DIVF] = {2, 1}, [OP_PRECISE_DIVF] = {8, 1},
    [OP_PRECISE_SQRT] = {8, 1}, [OP_TANH] = {12, 2},       [OP_ERF] = {20, 1},
    [OP_SIN] = {20, 0},         [OP_COS] = {20, 0},        [OP_EXTERN_ELEMENTWISE] = {12, 1},
    [OP_DIVSI] = {20, 3},       [OP_DIVUI] = {20, 3},      [OP_REMSI] = {20, 3},
    [OP_REMUI] = {20, 3},       [OP_SITOFP] = {1, 1},      [OP_FPTOSI] = {1, 1},
    [OP_MULF] = {0.7F, 0},      [OP_ADDF] = {0.7F, 0},     [OP_SUBF] = {0.7F, 0}, // Some are fused.
};

// In all the block's threads together.
static double elements_held(const Compile *c, Value value) {
  Layout layout;
  return get_layout(value, &layout) ? (double)layout_registers(&layout) * (1 << thread_bits(c)) : 0;
}

static double bytes_held(const Compile *c, Value value) {
  return elements_held(c, value) * ty_bytes(ty_of(value));
}

static double bytes_of(Value tile) { return ldexp(ty_bytes(ty_of(tile)), index_bits_of(tile)); }

double shared_cycles(const Card *card, Value view) {
  return bytes_of(view) / card->core->shared_bytes_a_cycle;
}

// While every SM is loading.
static double path_cycles(const Card *card, double bytes) {
  double share = card->l2_gb_per_s * 1000 / card->multiprocessors / card->mhz;
  return bytes / fmin(share, card->core->l2_bytes_a_cycle);
}

// A trip waits for the slowest of its lines, and some of those come from DRAM.
double load_latency(const Card *card) { return card->dram_latency + card->l2_latency; }

static double products_a_cycle(const TensorRates *rates, const Dot *dot) {
  const double by_type[TY_COUNT] = {
      [TY_F16] = dot->acc == TY_F16 ? rates->f16_into_f16 : rates->f16,
      [TY_BF16] = rates->f16,
      [TY_TF32] = rates->tf32,
      [TY_F64] = rates->f64,
      [TY_I8] = rates->int8,
      [TY_E4M3] = dot->scale ? rates->scaled_fp8 : rates->fp8,
      [TY_E5M2] = dot->scale ? rates->scaled_fp8 : rates->fp8,
      [TY_E2M1] = rates->fp4 / 2, // K counts its bytes.
  };
  return by_type[dot->a] > 0 ? by_type[dot->a] : rates->f16;
}

static Cost cost_of_mma(const Compile *c, const Card *card, Op mma) {
  MmaPlan plan = get_plan(c, mma);
  const int *bits = plan.dot.bits;
  double products = ldexp(1, bits[DIM_BATCH] + bits[DIM_M] + bits[DIM_N] + bits[DIM_K]);
  if (plan.form->gen->version == FMA_VERSION)
    return (Cost){.busy[ISSUE_SLOTS] = products / card->core->f32_lanes};
  double cycles =
      products / products_a_cycle(&card->core->tensor, &plan.dot) / (plan.form->doubles_k ? 2 : 1);
  if (completion_of(mma) == DONE_AT_ISSUE)
    return (Cost){.busy[TENSOR_CORES] = cycles / card->core->warp_mma_share,
                  .latency = card->core->mma_latency};
  // Each instruction reads its own B, and takes as long for fewer rows.
  double rows = completion_of(mma) == DONE_AT_SIGNAL ? TCGEN05_ROWS : WGMMA_ROWS;
  double bands = ldexp(1, bits[DIM_M]) / rows, reading = shared_cycles(card, get_b(mma)) * ceil(bands);
  if (space_of(get_a(mma)) == SPACE_SHARED)
    reading += shared_cycles(card, get_a(mma));
  return (Cost){.busy = {[TENSOR_CORES] = cycles / fmin(bands, 1), [SHARED_MEMORY] = reading},
                .latency = MMA_LATENCY};
}

// Between registers and a buffer.
static Cost cost_of_move(const Compile *c, const Card *card, Value view, Value tile) {
  double bytes = bytes_held(c, tile);
  if (space_of(view) == SPACE_TENSOR)
    return (Cost){.latency = bytes / TENSOR_MEMORY_BYTES + TENSOR_MEMORY_LATENCY};
  return (Cost){.busy = {[ISSUE_SLOTS] = bytes / VECTOR_BYTES / ISSUE_LANES,
                         [SHARED_MEMORY] = bytes / card->core->shared_bytes_a_cycle},
                .latency = card->core->shared_latency};
}

static Cost cost_of_transfer(const Card *card, Op op) {
  double bytes = bytes_of(get_view(op)), instructions = kind_of(op) == OP_COPY ? COPY_INSTRUCTIONS : 0;
  return (Cost){.busy = {[ISSUE_SLOTS] = instructions * bytes / VECTOR_BYTES / ISSUE_LANES,
                         [SHARED_MEMORY] = shared_cycles(card, get_view(op)),
                         [LOAD_PATH] = path_cycles(card, bytes)},
                .latency = is_load_into_buffer(op) ? load_latency(card) : EXCHANGE_LATENCY};
}

static Cost cost_of_access(const Compile *c, const Card *card, Op op) {
  Value data = result_count(op) ? result_of(op) : find_input(op, IN_VALUE);
  if (!data.ptr)
    return (Cost){0};
  double bytes = is_tensor(data) ? bytes_of(data) : 0;
  bool is_awaited = result_count(op) && is_used(data) && !has_attr(op, MARK_PREFETCH);
  return (Cost){.busy = {[ISSUE_SLOTS] = COPY_INSTRUCTIONS * bytes_held(c, data) / VECTOR_BYTES / ISSUE_LANES,
                         [LOAD_PATH] = path_cycles(card, is_atomic(op) ? 2 * bytes : bytes)},
                .latency = is_awaited ? card->l2_latency : 0};
}

// Of an op that passes values between threads.
static Cost cost_of_exchange(const Compile *c, const Card *card, Op op, Value source) {
  Cost cost = {.busy[ISSUE_SLOTS] = elements_held(c, source) / ISSUE_LANES, .latency = 2 * SHUFFLE_LATENCY};
  int scratch = scratch_of(c, op).most;
  if (scratch) {
    cost.busy[SHARED_MEMORY] = 2 * scratch / card->core->shared_bytes_a_cycle;
    cost.latency += EXCHANGE_LATENCY;
  }
  return cost;
}

static Cost cost_of_arithmetic(const Compile *c, Op op) {
  double elements = result_count(op) ? elements_held(c, result_of(op)) : 0;
  double instructions = arithmetic[kind_of(op)].instructions > 0 ? arithmetic[kind_of(op)].instructions : 1;
  return (Cost){.busy = {[ISSUE_SLOTS] = elements * instructions / ISSUE_LANES,
                         [SPECIAL_FUNCTIONS] = elements * arithmetic[kind_of(op)].special / SPECIAL_LANES}};
}

Cost cost_of(const Compile *c, const Card *card, Op op) {
  if (is_global_access(op) && kind_of(op) != OP_COPY)
    return cost_of_access(c, card, op);
  switch (kind_of(op)) {
  case OP_MMA: return cost_of_mma(c, card, op);
  case OP_READ: return cost_of_move(c, card, get_view(op), result_of(op));
  case OP_WRITE: return cost_of_move(c, card, get_view(op), get_value(op));
  case OP_COPY:
  case OP_TMA_LOAD:
  case OP_TMA_STORE: return cost_of_transfer(card, op);
  case OP_CONVERT: return cost_of_exchange(c, card, op, get_src(op));
  case OP_REDUCE:
  case OP_SCAN: return cost_of_exchange(c, card, op, first_src(op));
  default: return class_of(op) == CLASS_ELEMENTWISE ? cost_of_arithmetic(c, op) : (Cost){0};
  }
}
