// The last resort: each thread sums its own block of the result, reading A and B from shared memory.
#include "Mma/mma.h"

static bool takes_transposed(const MmaPlan *plan, MmaOperand operand) {
  (void)plan;
  (void)operand;
  return true;
}

// The steps along K that one trip takes, if a thread has 2^`own_bits` accumulators.
static int step_bits(const Dot *dot, int own_bits) {
  enum {
    FMAS_PER_TRIP_BITS = 8,
    LEAST_STEP_BITS = 2,
    MOST_STEP_BITS = 4,
    WHOLE_TRIP_BITS = 10,
    AMPLE_OWN_BITS = 4
  };
  int k_bits = dot->bits[DIM_K];
  // A dot that is not much longer than a trip needs no loop at all, and so no address arithmetic.
  if (dot->a == TY_F32 && own_bits >= AMPLE_OWN_BITS && own_bits + k_bits <= WHOLE_TRIP_BITS)
    return k_bits;
  int room = FMAS_PER_TRIP_BITS - own_bits;
  if (room <= 0)
    return 0;
  return min_int(k_bits, max_int(LEAST_STEP_BITS, min_int(room, MOST_STEP_BITS)));
}

// m_bits and n_bits describe a thread's block, which is kept square because that needs the fewest loads.
static const char *fit(Arena *arena, MmaPlan *plan) {
  (void)arena;
  const int *bits = plan->dot.bits;
  int own = max_int(bits[DIM_BATCH] + bits[DIM_M] + bits[DIM_N] - LANE_BITS - plan->dot.warp_bits, 0);
  plan->n_bits = min_int(bits[DIM_N], max_int((own + 1) / 2, own - bits[DIM_M]));
  plan->m_bits = min_int(bits[DIM_M], own - plan->n_bits);
  plan->k_run_bits = step_bits(&plan->dot, own);
  return NULL;
}

// A thread has runs of up to four columns, and neighbouring lanes the next runs.
static Layout accumulator_layout(const MmaPlan *plan) {
  const Dot *dot = &plan->dot;
  int run = min_int(plan->n_bits, 2), thread_bits = LANE_BITS + dot->warp_bits;
  // A thread's own bits of each dimension are its lowest few and its highest few.
  const int low[DIM_K] = {[DIM_N] = run},
            high[DIM_K] = {[DIM_M] = plan->m_bits, [DIM_N] = plan->n_bits - run};
  Layout acc = {0};
  for (int dim = DIM_N; dim >= DIM_BATCH; dim--)
    for (int bit = 0; bit < dot->bits[dim]; bit++) {
      bool is_own = bit < low[dim] || bit >= dot->bits[dim] - high[dim] || acc.thread.bits == thread_bits;
      bitmap_push(is_own ? &acc.reg : &acc.thread, operand_basis(dot, MMA_ACC, dim, bit));
    }
  acc.thread.bits = thread_bits;
  return acc;
}

Layout fma_factor_for_accumulators(const MmaPlan *plan, MmaOperand operand) {
  BitMap project = {0};
  for (int dim = DIM_N; dim >= DIM_BATCH; dim--)
    for (int bit = 0; bit < plan->dot.bits[dim]; bit++)
      bitmap_push(&project, operand_basis(&plan->dot, operand, dim, bit));
  Layout acc = accumulator_layout(plan);
  return layout_map(&acc, &project);
}

// A factor's is what one trip loads. The trip's number acts as further bits of the thread's.
static Layout layout(const MmaPlan *plan, MmaOperand operand) {
  Layout each = fma_factor_for_accumulators(plan, operand), loaded = layout_compact(&each);
  for (int bit = 0; operand != MMA_ACC && bit < plan->dot.bits[DIM_K]; bit++)
    bitmap_push(bit < plan->k_run_bits ? &loaded.reg : &loaded.thread,
                operand_basis(&plan->dot, operand, DIM_K, bit));
  return loaded;
}

const MmaGen mma_fma = {.name = "FMA",
                        .home = {[MMA_A] = SPACE_SHARED, [MMA_B] = SPACE_SHARED},
                        .computed_a = SPACE_SHARED,
                        .takes_transposed = takes_transposed,
                        .fit = fit,
                        .layout = layout};
