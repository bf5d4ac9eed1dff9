// Version 3: wgmma. Four warps share an instruction, which reads B, and usually A, from shared memory.
#include "Mma/mma.h"

enum { WARP_ROW_BITS = 4, NARROWEST_N_BITS = 3, WIDEST_N_BITS = 8 };

static bool takes_transposed(const MmaPlan *plan, MmaOperand operand) {
  (void)operand;
  return ty_bits(plan->dot.a) == 16;
}

static const char *fit(Arena *arena, MmaPlan *plan) {
  const Dot *dot = &plan->dot;
  const char *refusal = refuse_for_warpgroups(arena, plan, WARPGROUP << WARP_ROW_BITS, 1 << NARROWEST_N_BITS);
  if (refusal)
    return refusal;
  plan->m_bits = WARP_ROW_BITS;
  plan->warp_bits[DIM_M] = dot->warp_bits;
  if (!repeats_rows(dot, WARP_ROW_BITS))
    plan->warp_bits[DIM_M] = min_int(dot->warp_bits, dot->bits[DIM_M] - WARP_ROW_BITS);
  plan->warp_bits[DIM_N] = dot->warp_bits - plan->warp_bits[DIM_M];
  // A thread has N / 2 of one instruction's accumulators.
  int most = min_int(WIDEST_N_BITS, widest_operand_bits(dot->warp_bits, dot->max_registers) + 1);
  plan->n_bits = max_int(NARROWEST_N_BITS, min_int(most, dot->bits[DIM_N] - plan->warp_bits[DIM_N]));
  plan->k_run_bits = log2_of(plan->form->fragments[MMA_A].lane[0].column);
  return NULL;
}

const MmaGen mma_v3 = {.version = 3,
                       .name = "wgmma",
                       .completion = DONE_AT_GROUP_WAIT,
                       .sums_fp8_short = true,
                       .home = {[MMA_A] = SPACE_SHARED, [MMA_B] = SPACE_SHARED},
                       .computed_a = SPACE_REGISTERS,
                       .takes_transposed = takes_transposed,
                       .fit = fit,
                       .layout = fragment_layout};
