// Versions 1 and 2: mma.sync. Each warp works alone, on fragments in its registers.
#include "Mma/mma.h"

static const int row_dim[] = {[MMA_A] = DIM_M, [MMA_B] = DIM_K, [MMA_ACC] = DIM_M};
static const int column_dim[] = {[MMA_A] = DIM_K, [MMA_B] = DIM_N, [MMA_ACC] = DIM_N};

static int natural_k_run_bits(const MmaForm *form) {
  return log2_of(form->fragments[MMA_A].lane[0].column | (unsigned)form->k);
}

// A dot sums over K, so A and B may hold it in any one order. Moving the two lane bits up or down gives each
// thread a run as long as its source likes: a wide load of narrow values, or an accumulator's pairs.
static int reordered_k_bit(const MmaPlan *plan, int bit) {
  int natural = natural_k_run_bits(plan->form), run = plan->k_run_bits;
  if (bit >= natural && bit < natural + 2)
    return run + bit - natural;
  int among_registers = bit < natural ? bit : bit - 2;
  return among_registers < run ? among_registers : among_registers + 2;
}

static uint32_t basis(const MmaPlan *plan, MmaOperand operand, int dim, int bit) {
  return operand_basis(&plan->dot, operand, dim,
                       dim == DIM_K && operand <= MMA_B ? reordered_k_bit(plan, bit) : bit);
}

static uint32_t step_basis(const MmaPlan *plan, MmaOperand operand, FragmentStep step) {
  if (step.row)
    return basis(plan, operand, row_dim[operand], log2_of(step.row));
  return step.column ? basis(plan, operand, column_dim[operand], log2_of(step.column)) : 0;
}

static void push_range(BitMap *map, const MmaPlan *plan, MmaOperand operand, int dim, int first, int end) {
  for (int bit = first; bit < end; bit++)
    bitmap_push(map, basis(plan, operand, dim, bit));
}

// One lane of each four has a column's scales, and two have those of rows r and r + 8.
static void push_scale_fragment(Layout *layout, const MmaPlan *plan, MmaOperand operand, int dim) {
  for (int bit = 0; basis(plan, operand, DIM_K, bit); bit++)
    bitmap_push(&layout->reg, basis(plan, operand, DIM_K, bit));
  bitmap_push(&layout->thread, operand == MMA_A_SCALE ? basis(plan, operand, dim, 3) : 0);
  bitmap_push(&layout->thread, 0);
  push_range(&layout->thread, plan, operand, dim, 0, 3);
}

// Registers: one fragment, then its repeats along N, M, K and the batch, as far as the operand has them.
Layout fragment_layout(const MmaPlan *plan, MmaOperand operand) {
  Layout layout = {0};
  if (operand >= MMA_A_SCALE) {
    push_scale_fragment(&layout, plan, operand, operand == MMA_A_SCALE ? DIM_M : DIM_N);
  } else {
    const Fragment *fragment = &plan->form->fragments[operand];
    for (size_t i = 0; i < COUNT_OF(fragment->reg) && (fragment->reg[i].row || fragment->reg[i].column); i++)
      bitmap_push(&layout.reg, step_basis(plan, operand, fragment->reg[i]));
    for (int lane = 0; lane < LANE_BITS; lane++)
      bitmap_push(&layout.thread, step_basis(plan, operand, fragment->lane[lane]));
  }
  const int first[] = {[DIM_BATCH] = 0, [DIM_M] = plan->m_bits, [DIM_N] = plan->n_bits},
            *bits = plan->dot.bits;
  static const int warp_order[] = {DIM_M, DIM_N, DIM_BATCH};
  for (size_t i = 0; i < COUNT_OF(warp_order); i++) {
    int dim = warp_order[i];
    push_range(&layout.thread, plan, operand, dim, first[dim], first[dim] + plan->warp_bits[dim]);
  }
  if (operand != MMA_A && operand != MMA_A_SCALE) {
    // A wgmma's accumulator is a row of 8-column fragments.
    push_range(&layout.reg, plan, operand, DIM_N, plan->form->n ? plan->n_bits : 3, plan->n_bits);
    push_range(&layout.reg, plan, operand, DIM_N, plan->n_bits + plan->warp_bits[DIM_N], bits[DIM_N]);
  }
  if (operand != MMA_B && operand != MMA_B_SCALE)
    push_range(&layout.reg, plan, operand, DIM_M, plan->m_bits + plan->warp_bits[DIM_M], bits[DIM_M]);
  if (operand <= MMA_B)
    push_range(&layout.reg, plan, operand, DIM_K, log2_of(plan->form->k), bits[DIM_K]);
  push_range(&layout.reg, plan, operand, DIM_BATCH, plan->warp_bits[DIM_BATCH], bits[DIM_BATCH]);
  return layout;
}

static int choose_k_run_bits(const MmaPlan *plan) {
  const Dot *dot = &plan->dot;
  int natural = natural_k_run_bits(plan->form);
  if (1 << natural == plan->form->k || dot->scale)
    return natural;
  if (dot->a_from_dot)
    return min_int(1, dot->bits[DIM_K] - 2);
  int word_run = log2_of(max_int(32 / dot->narrowest_bits, 1));
  return max_int(natural, min_int(word_run, dot->bits[DIM_K] - 2));
}

// Each warp's tile is kept as square as it can be, which loads the fewest fragments. Chained dots keep whole
// rows in one warp instead, so that the first's result is already the second's A.
static const char *fit(Arena *arena, MmaPlan *plan) {
  const Dot *dot = &plan->dot;
  const char *refusal = refuse_short_k(arena, plan);
  if (refusal)
    return refusal;
  plan->m_bits = log2_of(plan->form->m);
  plan->n_bits = log2_of(plan->form->n);
  plan->k_run_bits = choose_k_run_bits(plan);
  // Warps that share an operand each pay for it, and pay more to decode it, or where ldmatrix cannot
  // transpose it.
  int dear_b =
      2 * (dot->decoded[MMA_B] - dot->decoded[MMA_A]) + (dot->b == TY_TF32 && dot->b_rows_contiguous);
  for (int bit = 0; bit < dot->warp_bits; bit++) {
    int m = dot->bits[DIM_M] - plan->warp_bits[DIM_M], n = dot->bits[DIM_N] - plan->warp_bits[DIM_N];
    bool rows = m > plan->m_bits ? m >= n + dear_b || n <= plan->n_bits || dot->a_from_dot || dot->feeds_dot
                                 : repeats_rows(dot, plan->m_bits);
    plan->warp_bits[plan->warp_bits[DIM_BATCH] < dot->bits[DIM_BATCH] ? DIM_BATCH : rows ? DIM_M : DIM_N]++;
  }
  return NULL;
}

const MmaGen mma_v1 = {.version = 1, .name = "mma.sync.m8n8k4", .fit = fit, .layout = fragment_layout};
const MmaGen mma_v2 = {.version = 2, .name = "mma.sync", .fit = fit, .layout = fragment_layout};
