// Version 5: tcgen05. One thread issues an instruction, whose accumulator and scales are in tensor memory.
#include "Mma/mma.h"

enum { TALLEST_M_BITS = 7, WIDEST_N_BITS = 8 };

static bool takes_transposed(const MmaPlan *plan, MmaOperand operand) {
  const Dot *dot = &plan->dot;
  int across_bytes = ty_bytes(dot->a) << dot->bits[operand == MMA_A ? DIM_M : DIM_N];
  return dot->a != TY_TF32 && dot->a != TY_E2M1 && across_bytes >= 16;
}

static const char *fit(Arena *arena, MmaPlan *plan) {
  const Dot *dot = &plan->dot;
  const char *refusal = refuse_for_warpgroups(arena, plan, dot->scale ? 128 : 64, 8);
  if (refusal)
    return refusal;
  plan->m_bits = min_int(dot->bits[DIM_M], TALLEST_M_BITS);
  plan->n_bits = min_int(dot->bits[DIM_N], WIDEST_N_BITS);
  int columns = 1 << (dot->bits[DIM_M] - plan->m_bits + dot->bits[DIM_N]),
      room = dot->tmem_columns / (dot->scale ? 2 : 1);
  if (columns > room)
    return arena_format(arena, "the accumulator needs %d columns of tensor memory; tcgen05 has %d%s", columns,
                        room, dot->scale ? " beside the scales" : "");
  return NULL;
}

const MmaGen mma_v5 = {.version = 5,
                       .name = "tcgen05",
                       .completion = DONE_AT_SIGNAL,
                       .home = {SPACE_SHARED, SPACE_SHARED, SPACE_TENSOR, SPACE_TENSOR, SPACE_TENSOR},
                       .computed_a = SPACE_TENSOR,
                       .takes_transposed = takes_transposed,
                       .fit = fit};
