// Versions 1 and 2: mma.sync. Each warp works alone, on fragments in its registers.
//
// One instruction's fragment gives the lowest bits of M, N and K to registers and lanes. The warps take the
// next bits of M and N, and what is left over repeats the fragment in further registers.
#include "Mma/mma.h"

static const int row_dim[] = {[MMA_A] = DIM_M, [MMA_B] = DIM_K, [MMA_ACC] = DIM_M};
static const int column_dim[] = {[MMA_A] = DIM_K, [MMA_B] = DIM_N, [MMA_ACC] = DIM_N};

// The neighbours along K that the instruction itself gives a thread. On Volta that is all of its K.
static int natural_k_run_bits(const MmaForm *form) {
  int next_lane = form->fragments[MMA_A].lane[0].column;
  return log2_of(next_lane ? next_lane : form->k);
}

enum { K_LANE_BITS = 2 }; // Four lanes share a row of A.

// A dot sums over K, so A and B may hold it in any one order. Moving the lane bits up or down gives each
// thread a run as long as its source likes: a wide load of narrow values, or an accumulator's pairs.
static int reordered_k_bit(const MmaPlan *plan, int bit) {
  int natural = natural_k_run_bits(plan->form), run = plan->k_run_bits;
  bool selects_lane = bit >= natural && bit < natural + K_LANE_BITS;
  if (selects_lane)
    return run + bit - natural;
  int among_registers = bit < natural ? bit : bit - K_LANE_BITS;
  return among_registers < run ? among_registers : among_registers + K_LANE_BITS;
}

static uint32_t basis(const MmaPlan *plan, MmaOperand operand, int dim, int bit) {
  if (dim == DIM_K && is_factor(operand))
    bit = reordered_k_bit(plan, bit);
  return operand_basis(&plan->dot, operand, dim, bit);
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
static void push_scale_fragment(Layout *layout, const MmaPlan *plan, MmaOperand operand) {
  enum { QUAD_BITS = 3 }; // A warp has eight groups of four lanes.
  for (int bit = 0; basis(plan, operand, DIM_K, bit); bit++)
    bitmap_push(&layout->reg, basis(plan, operand, DIM_K, bit));
  bitmap_push(&layout->thread, operand == MMA_A_SCALE ? basis(plan, operand, DIM_M, QUAD_BITS) : 0);
  bitmap_push(&layout->thread, 0);
  push_range(&layout->thread, plan, operand, outer_dim(operand), 0, QUAD_BITS);
}

int fragment_register_bits(const MmaForm *form, MmaOperand operand) {
  const Fragment *fragment = &form->fragments[operand];
  int bits = 0;
  while (bits < (int)COUNT_OF(fragment->reg) && (fragment->reg[bits].row || fragment->reg[bits].column))
    bits++;
  return bits;
}

static void push_fragment(Layout *layout, const MmaPlan *plan, MmaOperand operand) {
  const Fragment *fragment = &plan->form->fragments[operand];
  for (int bit = 0; bit < fragment_register_bits(plan->form, operand); bit++)
    bitmap_push(&layout->reg, step_basis(plan, operand, fragment->reg[bit]));
  for (int lane = 0; lane < LANE_BITS; lane++)
    bitmap_push(&layout->thread, step_basis(plan, operand, fragment->lane[lane]));
}

// Registers: one fragment, then its repeats along N, M, K and the batch, as far as the operand has them.
Layout fragment_layout(const MmaPlan *plan, MmaOperand operand) {
  enum { FRAGMENT_COLUMN_BITS = 3 };
  Layout layout = {0};
  if (is_scale(operand))
    push_scale_fragment(&layout, plan, operand);
  else
    push_fragment(&layout, plan, operand);

  const int *bits = plan->dot.bits, *warps = plan->warp_bits;
  push_range(&layout.thread, plan, operand, DIM_M, plan->m_bits, plan->m_bits + warps[DIM_M]);
  push_range(&layout.thread, plan, operand, DIM_N, plan->n_bits, plan->n_bits + warps[DIM_N]);
  push_range(&layout.thread, plan, operand, DIM_BATCH, 0, warps[DIM_BATCH]);

  if (operand == MMA_ACC || outer_dim(operand) == DIM_N) {
    if (!plan->form->n) // One wgmma's accumulator is a row of fragments.
      push_range(&layout.reg, plan, operand, DIM_N, FRAGMENT_COLUMN_BITS, plan->n_bits);
    push_range(&layout.reg, plan, operand, DIM_N, plan->n_bits + warps[DIM_N], bits[DIM_N]);
  }
  if (operand == MMA_ACC || outer_dim(operand) == DIM_M)
    push_range(&layout.reg, plan, operand, DIM_M, plan->m_bits + warps[DIM_M], bits[DIM_M]);
  if (is_factor(operand))
    push_range(&layout.reg, plan, operand, DIM_K, log2_of(plan->form->k), bits[DIM_K]);
  push_range(&layout.reg, plan, operand, DIM_BATCH, warps[DIM_BATCH], bits[DIM_BATCH]);
  return layout;
}

static int choose_k_run_bits(const MmaPlan *plan) {
  enum { ACCUMULATOR_RUN_BITS = 1 };
  const Dot *dot = &plan->dot;
  int natural = natural_k_run_bits(plan->form), longest = dot->bits[DIM_K] - K_LANE_BITS;
  // Volta's lanes do not share K, and scales belong to K in its own order.
  if (1 << natural == plan->form->k || dot->scale)
    return natural;
  if (dot->a_from_dot)
    return min_int(ACCUMULATOR_RUN_BITS, longest);
  int in_one_word = log2_of(max_int(32 / dot->narrowest_bits, 1));
  return max_int(natural, min_int(in_one_word, longest));
}

// Warps that share an operand each pay for it. This is the logarithm of what B costs them, against A.
static int extra_cost_of_b(const Dot *dot) {
  enum { DECODING = 2, TRANSPOSING = 1 };
  int cost = 0;
  if (dot->decoded[MMA_B])
    cost += DECODING;
  if (dot->decoded[MMA_A])
    cost -= DECODING;
  if (dot->b == TY_TF32 && dot->b_rows_contiguous) // ldmatrix cannot transpose it.
    cost += TRANSPOSING;
  return cost;
}

// Beyond 32 instructions, a row of fragments costs a warp more to repeat than to exchange.
static bool is_quick_to_repeat(const MmaPlan *plan) {
  enum { MOST_INSTRUCTION_BITS = 5 };
  const int *bits = plan->dot.bits;
  return bits[DIM_N] - plan->n_bits + bits[DIM_K] - log2_of(plan->form->k) <= MOST_INSTRUCTION_BITS;
}

// The dimension along which to halve each warp's tile once more.
static int dim_to_split(const MmaPlan *plan) {
  const Dot *dot = &plan->dot;
  if (plan->warp_bits[DIM_BATCH] < dot->bits[DIM_BATCH])
    return DIM_BATCH;
  int m = dot->bits[DIM_M] - plan->warp_bits[DIM_M], n = dot->bits[DIM_N] - plan->warp_bits[DIM_N];
  if (m <= plan->m_bits)
    return repeats_rows(dot, plan->m_bits) && is_quick_to_repeat(plan) ? DIM_M : DIM_N;
  if (n <= plan->n_bits)
    return DIM_M;
  // Chained dots keep whole rows in one warp, so that the first's result is already the second's A.
  if (dot->a_from_dot || dot->feeds_dot)
    return DIM_M;
  // A square tile loads the fewest fragments.
  return m >= n + extra_cost_of_b(dot) ? DIM_M : DIM_N;
}

static const char *fit(Arena *arena, MmaPlan *plan) {
  const char *refusal = refuse_short_k(arena, plan);
  if (refusal)
    return refusal;
  plan->m_bits = log2_of(plan->form->m);
  plan->n_bits = log2_of(plan->form->n);
  plan->k_run_bits = choose_k_run_bits(plan);
  for (int bit = 0; bit < plan->dot.warp_bits; bit++)
    plan->warp_bits[dim_to_split(plan)]++;
  return NULL;
}

const MmaGen mma_v1 = {.version = 1, .name = "mma.sync.m8n8k4", .fit = fit, .layout = fragment_layout};
const MmaGen mma_v2 = {.version = 2, .name = "mma.sync", .fit = fit, .layout = fragment_layout};
