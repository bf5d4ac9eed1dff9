// Versions 1 and 2. NVVM's op has no fp8 and no large f64 shapes, so those use LLVM's intrinsics.
#include "Emit/Mma/generations.h"

#include <string.h>

enum { MOST_OPERANDS = 32, UNIT_SCALES = 0x7f7f7f7f };

typedef struct {
  Node **values;
  int each; // Values in a fragment.
} Fragments;

static Fragments fragments_of(Emitter *e, Op op, const MmaPlan *plan, MmaOperand which) {
  Layout layout = fragment_layout(plan, which);
  Fragments fragments = {.values = nodes_in(e, mma_operand(op, which), &layout)};
  if (is_scale(which))
    fragments.each = form_scale_count(plan->form) * (1 << plan->dot.bits[DIM_K]) / plan->form->k;
  else
    fragments.each = 1 << fragment_register_bits(plan->form, which);
  return fragments;
}

// The operands of one instruction.
typedef struct {
  Node *at[MOST_OPERANDS];
  int count;
  int sizes[MMA_ACC + 1];
} Inputs;

// As NVVM wants a word of A or B.
static Type factor_word_type(Builder *b, Type element) {
  switch (element) {
  case TY_F16: return vector_type(b, TY_F16, 2);
  case TY_F64: return TY_F64;
  default: return TY_I32;
  }
}

static Node **fragment_at(Fragments fragments, int index) {
  return fragments.values + (ptrdiff_t)index * fragments.each;
}

static void add_fragment(Builder *b, Inputs *in, MmaOperand which, Fragments fragments, int index,
                         Type word_type) {
  Words words = pack(b, fragments.each, fragment_at(fragments, index));
  for (int i = 0; i < words.count; i++)
    in->at[in->count++] = bitcast(b, words.at[i], word_type);
  in->sizes[which] = words.count;
}

// A word of scales, which of its bytes this step takes, and which lanes have it.
static void add_scales(Builder *b, Inputs *in, const MmaPlan *plan, Fragments scales, int index, int k) {
  Node *word = i32(b, UNIT_SCALES);
  int byte = 0;
  if (scales.values) {
    int first = k * form_scale_count(plan->form);
    byte = first % REGISTER_BYTES;
    Words words = pack(b, min_int(scales.each, REGISTER_BYTES), fragment_at(scales, index) + first - byte);
    word = resize(b, words.at[0], TY_I32, false);
  }
  in->at[in->count++] = word;
  in->at[in->count++] = constant(b, TY_I16, byte);
  in->at[in->count++] = constant(b, TY_I16, 0);
}

static const char *recipe_for(Builder *b, const MmaPlan *plan, const Inputs *in) {
  const MmaForm *form = plan->form;
  const Dot *dot = &plan->dot;
  const char *instruction = plan_instruction(b->arena, plan),
             *after_shape = instruction + strlen("mma.sync.aligned.");
  if (!form->scale && (ty_is_fp8(dot->a) || (dot->a == TY_F64 && form->m > 8))) {
    // Only the last type is in the name where all four are the same.
    int length = (int)strlen(after_shape) - (dot->a == TY_F64 ? 3 * (int)strlen(".f64") : 0);
    return intrinsic(b, FORMAT(b, "llvm.nvvm.mma.%.*s", length, after_shape), in->count);
  }
  int m = form->gen == &mma_v1 ? 8 : form->m, k = form->k << packing_bits(dot->a);
  const char *common = FORMAT(
      b,
      "shape = #nvvm.shape<m = %d, n = 8, k = %d>, multiplicandAPtxType = #nvvm.mma_type<%s>, multiplicandBPtxType = #nvvm.mma_type<%s>, "
      "operandSegmentSizes = array<i32: %d, %d, %d%s>",
      m, k, type_info[dot->a].name, type_info[dot->b].name, in->sizes[MMA_A], in->sizes[MMA_B],
      in->sizes[MMA_ACC], form->scale ? ", 1, 1, 1, 1, 1, 1" : "");
  if (form->scale)
    return FORMAT(
        b,
        "nvvm.mma.block_scale {%s, kind = #nvvm.block_scale_kind<%s>, scaleVecSize = #nvvm.scale_vec_size<x%d>, blockScaleFormat = #nvvm.block_scale_format<%s>}",
        common, form->kind, form_scale_count(form), type_info[form->scale].name);
  return FORMAT(b, "nvvm.mma.sync {%s, layoutA = #nvvm.mma_layout<row>, layoutB = #nvvm.mma_layout<%s>%s}",
                common, form->b_rows_contiguous ? "row" : "col",
                dot->a == TY_I8 ? ", intOverflowBehavior = #nvvm.mma_int_overflow<wrapped>" : "");
}

// One MMA, as a thread's share of instructions.
typedef struct {
  const MmaPlan *plan;
  Fragments of[MMA_OPERANDS];
  int batches, m_count, n_count, k_count;
  Type sum_word;      // As NVVM wants a word of the accumulator.
  const char *recipe; // Once the first instruction has shown the sizes of its operands.
} Steps;

// Updates one fragment of the accumulator in place.
static void emit_step(Builder *b, Steps *steps, int batch, int m, int n, int k) {
  const MmaPlan *plan = steps->plan;
  Fragments left = steps->of[MMA_A], right = steps->of[MMA_B], acc = steps->of[MMA_ACC];
  int depth = batch * steps->k_count + k, row = batch * steps->m_count + m, sum = row * steps->n_count + n;
  Inputs in = {.count = 0};
  add_fragment(b, &in, MMA_A, left, depth * steps->m_count + m, factor_word_type(b, left.values[0]->type));
  add_fragment(b, &in, MMA_B, right, depth * steps->n_count + n, factor_word_type(b, right.values[0]->type));
  add_fragment(b, &in, MMA_ACC, acc, sum, steps->sum_word);
  if (plan->form->scale) {
    add_scales(b, &in, plan, steps->of[MMA_A_SCALE], row, k);
    add_scales(b, &in, plan, steps->of[MMA_B_SCALE], batch * steps->n_count + n, k);
  }
  if (!steps->recipe)
    steps->recipe = recipe_for(b, plan, &in);
  Node *all = quiet_effect(b, uniform_struct_type(b, in.sizes[MMA_ACC], steps->sum_word), steps->recipe,
                           in.count, in.at);
  Words words = words_for(b, plan->dot.acc, acc.each);
  for (int i = 0; i < words.count; i++)
    words.at[i] = bitcast(b, member_of(b, all, i, steps->sum_word), words.ty);
  unpack(b, words, plan->dot.acc, acc.each, fragment_at(acc, sum));
}

void emit_mma_sync(Emitter *e, Op op, const MmaPlan *plan) {
  const int *bits = plan->dot.bits, *warps = plan->warp_bits;
  Steps steps = {.plan = plan,
                 .batches = 1 << (bits[DIM_BATCH] - warps[DIM_BATCH]),
                 .m_count = 1 << max_int(bits[DIM_M] - plan->m_bits - warps[DIM_M], 0),
                 .n_count = 1 << max_int(bits[DIM_N] - plan->n_bits - warps[DIM_N], 0),
                 .k_count = (1 << bits[DIM_K]) / plan->form->k,
                 .sum_word = plan->dot.acc == TY_F16 ? vector_type(e->b, TY_F16, 2) : (Type)plan->dot.acc};
  for (MmaOperand which = MMA_A; which <= last_mma_operand(op); which++)
    steps.of[which] = fragments_of(e, op, plan, which);
  Fragments *acc = &steps.of[MMA_ACC];
  acc->values = copy_nodes(e, steps.batches * steps.m_count * steps.n_count * acc->each, acc->values);
  for (int batch = 0; batch < steps.batches; batch++)
    for (int k = 0; k < steps.k_count; k++)
      for (int m = 0; m < steps.m_count; m++)
        for (int n = 0; n < steps.n_count; n++)
          emit_step(e->b, &steps, batch, m, n, k);
  Layout layout = fragment_layout(plan, MMA_ACC), own = layout_of(e->c, result_of(op));
  bind_nodes(e, result_of(op), renamed(e, acc->values, &layout, &own));
}
