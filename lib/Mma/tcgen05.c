// Version 5: tcgen05. One thread issues an instruction, whose accumulator and scales are in tensor memory.
#include "Layout/tensor_memory.h"
#include "Mma/mma.h"

enum {
  LEAST_M = 64,
  LEAST_SCALED_M = 128,
  LEAST_N = 8,
  TALLEST_M_BITS = 7,
  WIDEST_N_BITS = 8,
  LEAST_TRANSPOSED_BYTES = 16
};

static bool takes_transposed(const MmaPlan *plan, MmaOperand operand) {
  const Dot *dot = &plan->dot;
  int across_bytes = ty_bytes(dot->a) << dot->bits[outer_dim(operand)];
  return dot->a != TY_TF32 && dot->a != TY_E2M1 && across_bytes >= LEAST_TRANSPOSED_BYTES;
}

// CuTe's atoms say that with 128 rows, that form needs N to be a multiple of 16.
static bool takes_computed_a(const MmaPlan *plan) {
  return !plan->form->scale && (plan->m_bits < TALLEST_M_BITS || 1 << plan->n_bits >= 16);
}

// By CuTe's atoms. Scales that fill more than a column continue right after those of the instruction's own
// rows, which is where they are kept only if it covers the whole tile.
static bool suits_double_k(const MmaPlan *plan) {
  enum { LEAST_N_BITS = 4 };
  const int *bits = plan->dot.bits;
  if (plan->m_bits < TALLEST_M_BITS || plan->n_bits < LEAST_N_BITS)
    return false;
  return !plan->form->scale || form_scale_count(plan->form) <= TMEM_COLUMN_BYTES ||
         (bits[DIM_M] == plan->m_bits && bits[DIM_N] == plan->n_bits && plan->n_bits >= TALLEST_M_BITS);
}

static int columns_of_scales(const Dot *dot, int dim) {
  BitMap placement = tensor_memory_scales(dot->bits[dim], dot->bits[DIM_K] + packing_bits(dot->a) -
                                                              log2_of(dot->scale_block));
  return tensor_memory_columns(&placement);
}

static int room_for_accumulator(const Dot *dot) {
  int taken = dot->scale ? columns_of_scales(dot, DIM_M) + columns_of_scales(dot, DIM_N) : 0;
  return taken < dot->tmem_columns ? (int)highest_bit((uint32_t)(dot->tmem_columns - taken)) : 0;
}

static const char *fit(Arena *arena, MmaPlan *plan) {
  const Dot *dot = &plan->dot;
  const char *refusal = refuse_for_warpgroups(arena, plan, dot->scale ? LEAST_SCALED_M : LEAST_M, LEAST_N);
  if (refusal)
    return refusal;
  plan->m_bits = min_int(dot->bits[DIM_M], TALLEST_M_BITS);
  plan->n_bits = min_int(dot->bits[DIM_N], WIDEST_N_BITS);
  if (plan->form->doubles_k && !suits_double_k(plan))
    return "the tile does not suit the form with K doubled";
  int columns = 1 << (dot->bits[DIM_M] - plan->m_bits + dot->bits[DIM_N]);
  int room = room_for_accumulator(dot);
  if (columns > room)
    return arena_format(arena, "the accumulator needs %d columns of tensor memory; tcgen05 has %d%s", columns,
                        room, dot->scale ? " beside the scales" : "");
  return NULL;
}

BitMap scales_in_tensor_memory(Value scales) {
  Shape shape = shape_of(scales);
  return tensor_memory_scales(shape.bits[shape.rank - 2], shape.bits[shape.rank - 1]);
}

// Columns belong to a slot because the manual orders a copy before later MMAs, but not after earlier ones.
int columns_for_scales(Value buffer) {
  int columns = 0;
  FOR_EACH_USE_OF_VIEWS (use, buffer) {
    Input input = input_of(use);
    if (space_of(buffer) != SPACE_SHARED || (input != IN_A_SCALE && input != IN_B_SCALE))
      continue;
    BitMap placement = scales_in_tensor_memory(get_input(user_of(use), input));
    columns = max_int(columns, tensor_memory_columns(&placement));
  }
  return columns;
}

const MmaGen mma_v5 = {.version = 5,
                       .name = "tcgen05",
                       .completion = DONE_AT_SIGNAL,
                       .home = {SPACE_SHARED, SPACE_SHARED, SPACE_TENSOR, SPACE_TENSOR, SPACE_TENSOR},
                       .computed_a = SPACE_TENSOR,
                       .takes_computed_a = takes_computed_a,
                       .takes_transposed = takes_transposed,
                       .fit = fit};
