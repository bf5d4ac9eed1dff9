// What the generations share in tiling a dot, and in refusing one.
#include "Mma/mma.h"

static int operand_bits(const Dot *dot, MmaOperand operand, int dim) {
  if (is_scale(operand) && dim == DIM_K)
    return dot->bits[DIM_K] + packing_bits(dot->a) - log2_of(dot->scale_block);
  return dot->bits[dim];
}

uint32_t operand_basis(const Dot *dot, MmaOperand operand, int dim, int bit) {
  enum { RANK = 3 };
  static const int innermost_first[MMA_OPERANDS][RANK] = {[MMA_A] = {DIM_K, DIM_M, DIM_BATCH},
                                                          [MMA_B] = {DIM_N, DIM_K, DIM_BATCH},
                                                          [MMA_ACC] = {DIM_N, DIM_M, DIM_BATCH},
                                                          [MMA_A_SCALE] = {DIM_K, DIM_M, DIM_BATCH},
                                                          [MMA_B_SCALE] = {DIM_K, DIM_N, DIM_BATCH}};
  for (int i = 0, first = 0; i < RANK; i++) {
    int own = innermost_first[operand][i], bits = operand_bits(dot, operand, own);
    if (own == dim)
      return bit < bits ? 1U << (first + bit) : 0;
    first += bits;
  }
  return 0;
}

int widest_operand_bits(int warp_bits, int max_registers) {
  int registers = min_int(SM_REGISTERS >> (LANE_BITS + warp_bits), max_registers ? max_registers : INT32_MAX);
  return log2_of(highest_bit((uint32_t)max_int(registers - REGISTERS_BESIDE_OPERAND, 4)));
}

// Doing a dot twice is cheaper than sending its result to the next dot through shared memory.
bool repeats_rows(const Dot *dot, int warp_row_bits) {
  int spare_bits = dot->warp_bits - dot->bits[DIM_BATCH] - max_int(dot->bits[DIM_M] - warp_row_bits, 0);
  return dot->feeds_dot && (spare_bits <= 1 || dot->bits[DIM_M] >= dot->bits[DIM_N]);
}

const char *refuse_short_k(Arena *arena, const MmaPlan *plan) {
  int k = 1 << plan->dot.bits[DIM_K], packing = 1 << packing_bits(plan->dot.a);
  if (k >= plan->form->k)
    return NULL;
  return arena_format(arena, "K is %d; %s needs a multiple of %d for %s", k * packing, plan->form->gen->name,
                      plan->form->k * packing, type_info[plan->dot.a].name);
}

const char *refuse_for_warpgroups(Arena *arena, const MmaPlan *plan, int least_m, int least_n) {
  const Dot *dot = &plan->dot;
  const char *name = plan->form->gen->name, *scaled = plan->form->scale ? "block-scaled " : "";
  int m = 1 << dot->bits[DIM_M], n = 1 << dot->bits[DIM_N];
  if (dot->bits[DIM_BATCH])
    return arena_format(arena, "the dot is batched; %s takes one matrix at a time", name);
  if (m < least_m)
    return arena_format(arena, "M is %d; %s%s needs a multiple of %d", m, scaled, name, least_m);
  if (n < least_n)
    return arena_format(arena, "N is %d; %s%s needs a multiple of %d", n, scaled, name, least_n);
  if (dot->warp_bits < WARPGROUP_BITS)
    return arena_format(arena, "num_warps is %d; %s needs a multiple of 4", 1 << dot->warp_bits, name);
  return refuse_short_k(arena, plan);
}
