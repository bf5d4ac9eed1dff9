// Matrix instructions: the table of forms, and how each generation spreads a dot over the warps.
//
// A *form* is one instruction with its types and shape, as the PTX manual gives it. A *generation* is a
// family of forms that keep their operands in the same places and end in the same way. A *plan* is a form
// together with all that had to be chosen to cover one dot with it. Sizes here are logarithms: a dot of 128
// rows has 7 bits of M.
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

static inline int plan_blocks(const MmaPlan *plan) { return plan->paired ? 2 : 1; }

typedef enum { DONE_AT_ISSUE, DONE_AT_GROUP_WAIT, DONE_AT_SIGNAL } Completion;

typedef struct {
  int version;
  const char *name;
  Completion completion;
  bool sums_fp8_short; // In fewer bits than f32 has, whatever the accumulator.

  // Where each operand must be. A may also be in `computed_a`, which serves a value that was not loaded.
  Space home[MMA_OPERANDS], computed_a;
  bool (*takes_computed_a)(const MmaPlan *plan); // If that is tensor memory, which not every plan allows.
  // Whether a shared operand may have M or N, rather than K, along its rows.
  bool (*takes_transposed)(const MmaPlan *plan, MmaOperand operand);
  // Completes a plan that has its form and dot, or says why the form cannot do it.
  const char *(*fit)(Arena *arena, MmaPlan *plan);
  // Of an operand in registers, which are in the order that the emitter expects. Some may be duplicates.
  Layout (*layout)(const MmaPlan *plan, MmaOperand operand);
} MmaGen;

#define GENERATION(version, feature, tiling, emitter) extern const MmaGen tiling;
#include "Target/generations.def"
#undef GENERATION

const MmaGen *mma_generation(int version); // NULL if there is none.

// Each entry says how far one bit of the element or lane number moves in the matrix.
typedef struct {
  uint8_t row, column;
} FragmentStep;

typedef struct {
  FragmentStep reg[4], lane[LANE_BITS];
} Fragment;

#define TYPES(ty) (1U << (ty))

struct MmaForm {
  const char *name; // By which the IR refers to it.
  // %A, %B and %D stand for the types of A, B and the result, %N for the plan's N, and %G for its blocks.
  const char *instruction;
  const MmaGen *gen;
  uint32_t needs;
  int min_ptx;
  uint32_t inputs, accumulators; // Sets of types. A and B may differ.
  int m, n, k;                   // m and n are 0 if the plan chooses them.
  Ty scale;
  int scale_block;
  bool doubles_k;            // It takes no longer than the form with half its K.
  bool serves_unscaled;      // With scales of one, it beats the plain form.
  bool b_rows_contiguous;    // It is only for dots of which that is true.
  const Fragment *fragments; // Of A, B and the accumulator.
  const char *kind;          // tcgen05's, or that of a block-scaled mma.sync.
};

extern const MmaForm mma_forms[]; // Best first. The last is plain FMA.
extern const size_t mma_form_count;

bool form_takes(const MmaForm *form, const Dot *dot);
const char *plan_instruction(Arena *arena, const MmaPlan *plan);
// The logarithm of the numbers in one stored element.
static inline int packing_bits(Ty format) { return format == TY_E2M1 ? 1 : 0; }
// Scales that one instruction takes for each row.
static inline int form_scale_count(const MmaForm *form) {
  return (form->inputs == TYPES(TY_E2M1) ? 2 * form->k : form->k) / form->scale_block;
}

extern const Input mma_inputs[MMA_OPERANDS];
// Of a tt.dot, a tt.dot_scaled or a tile.mma. Scales may be null.
Value mma_operand(Op op, MmaOperand which);
void set_mma_operand(Op op, MmaOperand which, Value value);
MmaOperand mma_operand_of(MlirOpOperand use); // MMA_OPERANDS if it is none of them.
static inline bool has_scales(Op op) { return mma_operand(op, MMA_A_SCALE).ptr; }
// Once select-mma has run, a dot has both scales or neither.
static inline MmaOperand last_mma_operand(Op op) { return has_scales(op) ? MMA_B_SCALE : MMA_ACC; }
static inline bool is_factor(MmaOperand which) { return which == MMA_A || which == MMA_B; }
static inline bool is_scale(MmaOperand which) { return which == MMA_A_SCALE || which == MMA_B_SCALE; }
static inline MmaOperand scale_of(MmaOperand factor) { return factor == MMA_A ? MMA_A_SCALE : MMA_B_SCALE; }
// The dimension of the result to which a factor or a scale contributes.
static inline int outer_dim(MmaOperand which) {
  return which == MMA_A || which == MMA_A_SCALE ? DIM_M : DIM_N;
}

// In a factor's own shape: the dimension that is summed over, and the other.
static inline int k_dim(Value factor, MmaOperand which) {
  return shape_of(factor).rank - (which == MMA_A ? 1 : 2);
}
static inline int across_dim(Value factor, MmaOperand which) {
  return shape_of(factor).rank - (which == MMA_A ? 2 : 1);
}

// A plan lives in marks of its tt.dot, and then of its tile.mma.
void set_plan(Compile *c, Op op, const MmaPlan *plan);
const MmaForm *form_of(Op op); // NULL if its mark names none.
MmaPlan get_plan(const Compile *c, Op op);
Completion completion_of(Op op);          // DONE_AT_ISSUE for what is not a tile.mma.
Dot measure_dot(const Compile *c, Op op); // The dimensions, the accumulator's type, and what the block has.

BitMap scales_in_tensor_memory(Value scales); // Their placement there.
// The columns of tensor memory to which MMAs copy scales from one slot of a shared buffer; usually 0.
int columns_for_scales(Value buffer);

int widest_operand_bits(int warp_bits, int max_registers); // The logarithm of its registers.

// For the generations. The step of bit `bit` of dimension `dim` in an operand's flat index; 0 past its end.
uint32_t operand_basis(const Dot *dot, MmaOperand operand, int dim, int bit);
int fragment_register_bits(const MmaForm *form,
                           MmaOperand operand); // Of one instruction's A, B or accumulator.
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
