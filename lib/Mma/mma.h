// Matrix instructions: the table of forms, and how each generation spreads a dot over the warps.
#ifndef DOTPTX_MMA_MMA_H
#define DOTPTX_MMA_MMA_H

#include "IR/ops.h"

typedef enum { MMA_A, MMA_B, MMA_ACC, MMA_A_SCALE, MMA_B_SCALE, MMA_OPERANDS } MmaOperand;
enum { DIM_BATCH, DIM_M, DIM_N, DIM_K, DIM_COUNT };

// A dot as an instruction would see it. K counts stored elements, so a byte of two e2m1 counts once.
typedef struct {
  int bits[DIM_COUNT];                        // The logarithm of each dimension.
  int warp_bits, tmem_columns, max_registers; // That the block has. The last is 0 for no limit.
  Ty a, b, acc;
  Ty scale;               // TY_NONE for a plain dot.
  int scale_block;        // Elements to a scale.
  bool b_rows_contiguous; // B lies in memory with N fastest.
  bool a_from_dot, feeds_dot;
  bool decoded[2];    // Whether A and B are computed from what was loaded.
  int narrowest_bits; // Of the loaded values from which A and B are computed.
} Dot;

typedef struct MmaForm MmaForm;

typedef struct {
  const MmaForm *form;
  Dot dot;
  int warp_bits[DIM_K]; // Along each dimension of the result.
  int m_bits, n_bits;   // Of one instruction.
  int k_run_bits;       // Neighbours along K that one thread holds.
  bool paired;          // Two blocks share each instruction.
} MmaPlan;

typedef enum { DONE_AT_ISSUE, DONE_AT_GROUP_WAIT, DONE_AT_SIGNAL } Completion;

typedef struct {
  int version;
  const char *name;
  Completion completion;
  bool sums_fp8_short; // In fewer bits than f32 has, whatever the accumulator.

  // Where each operand must be. A may also be in `computed_a`, which serves a value that was not loaded.
  Space home[MMA_OPERANDS], computed_a;
  // Whether a shared operand may have M or N, rather than K, along its rows.
  bool (*takes_transposed)(const MmaPlan *plan, MmaOperand operand);
  // Completes a plan that has its form and dot, or says why the form cannot do it.
  const char *(*fit)(Arena *arena, MmaPlan *plan);
  // Of an operand in registers, which are in the order that the emitter expects. Some may be duplicates.
  Layout (*layout)(const MmaPlan *plan, MmaOperand operand);
} MmaGen;

extern const MmaGen mma_fma, mma_v1, mma_v2, mma_v3, mma_v5;

// Each entry says how far one bit of the element or lane number moves in the matrix.
typedef struct {
  uint8_t row, column;
} FragmentStep;

typedef struct {
  FragmentStep reg[4], lane[LANE_BITS];
} Fragment;

#define TYPES(ty) (1U << (ty))

struct MmaForm {
  // %A, %B and %D stand for the types of A, B and the result, %N for the plan's N, and %G for its blocks.
  const char *instruction;
  const MmaGen *gen;
  uint32_t needs;
  int min_ptx;
  uint32_t inputs, accumulators; // Sets of types. A and B may differ.
  int m, n, k;                   // m and n are 0 if the plan chooses them.
  Ty scale;
  int scale_block;
  bool serves_unscaled;      // With scales of one, it beats the plain form.
  bool b_rows_contiguous;    // It is only for dots of which that is true.
  const Fragment *fragments; // Of A, B and the accumulator.
  const char *kind;          // tcgen05's, or that of a block-scaled mma.sync.
};

extern const MmaForm mma_forms[]; // Best first. The last is plain FMA.
extern const size_t mma_form_count;

bool form_takes(const MmaForm *form, const Dot *dot);
const char *plan_instruction(Arena *arena, const MmaPlan *plan);
// Scales that one instruction takes for each row.
static inline int form_scale_count(const MmaForm *form) {
  return (form->inputs == TYPES(TY_E2M1) ? 2 * form->k : form->k) / form->scale_block;
}

// A plan lives in attributes of its tt.dot, and then of its tile.mma.
void set_plan(Compile *c, Op op, const MmaPlan *plan);
MmaPlan get_plan(const Compile *c, Op op);
Completion completion_of(Op op);          // DONE_AT_ISSUE for what is not a tile.mma.
Dot measure_dot(const Compile *c, Op op); // The dimensions, the accumulator's type, and what the block has.

// ptxas refuses an instruction whose operand does not fit a thread's registers with this many to spare.
enum { REGISTERS_BESIDE_OPERAND = 32 };
int widest_operand_bits(int warp_bits, int max_registers); // The logarithm of its registers.

// For the generations. The step of bit `bit` of dimension `dim` in an operand's flat index; 0 past its end.
uint32_t operand_basis(const Dot *dot, MmaOperand operand, int dim, int bit);
// mma.sync's layouts, from which wgmma's follow.
Layout fragment_layout(const MmaPlan *plan, MmaOperand operand);
// FMA: for each register of the accumulator, the element of A or B that it starts from.
Layout fma_factor_for_accumulators(const MmaPlan *plan, MmaOperand operand);
// Whether warps beyond those that the rows can occupy should repeat the work, rather than share the columns.
bool repeats_rows(const Dot *dot, int warp_row_bits);
// Refuses what no instruction of four warps can do.
const char *refuse_for_warpgroups(Arena *arena, const MmaPlan *plan, int least_m, int least_n);
const char *refuse_short_k(Arena *arena, const MmaPlan *plan);

#endif
