// Version 5. One thread issues an instruction for each step along K of each tile, and then commits them to a
// signal. The instruction's types and shape are not in its name, but in a 32-bit operand.
#include "Emit/Mma/generations.h"
#include "Layout/tensor_memory.h"

// Bit 46 is always set.
static const uint32_t swizzle_codes[] = {1U << 14, 1U << 14 | 6U << 29, 1U << 14 | 4U << 29,
                                         1U << 14 | 2U << 29};

// The first bit of each field of the PTX manual's "instruction descriptor".
enum {
  FIELD_FP4_DOUBLE_K = 3,
  FIELD_ACCUMULATOR_TYPE = 4,
  FIELD_B_SCALE_BYTE = 4, // A block-scaled instruction has this instead.
  FIELD_A_TYPE = 7,
  FIELD_B_TYPE = 10,
  FIELD_FP4_SPARSITY_VERSION = 12,
  FIELD_A_TRANSPOSED = 15,
  FIELD_B_TRANSPOSED = 16,
  FIELD_N_BY_8 = 17,
  FIELD_SCALE_TYPE = 23,
  FIELD_M_BY_16 = 24,
  FIELD_DOUBLE_K = 29,
  FIELD_A_SCALE_BYTE = 29, // A block-scaled instruction has this instead.
  FIELD_SCALED_DOUBLE_K = 31,
};

static int double_k_field(const Dot *dot) {
  if (dot->a == TY_E2M1)
    return FIELD_FP4_DOUBLE_K;
  return dot->scale ? FIELD_SCALED_DOUBLE_K : FIELD_DOUBLE_K;
}

// Less the bytes of the scales, which change from step to step.
static uint32_t instruction_descriptor(Emitter *e, const MmaPlan *plan, bool a_transposed,
                                       bool b_transposed) {
  static const uint32_t inputs[TY_COUNT] = {
      [TY_BF16] = 1, [TY_TF32] = 2, [TY_E5M2] = 1, [TY_I8] = 1, [TY_E2M1] = 1};
  static const uint32_t accumulators[TY_COUNT] = {[TY_F32] = 1, [TY_I32] = 2};
  static const uint32_t scales[TY_COUNT] = {[TY_UE8M0] = 1, [TY_UE5M3] = 2};
  const Dot *dot = &plan->dot;
  uint32_t m = (uint32_t)plan_blocks(plan) << plan->m_bits, n = 1U << plan->n_bits;
  uint32_t bits = inputs[dot->a] << FIELD_A_TYPE | inputs[dot->b] << FIELD_B_TYPE | n / 8 << FIELD_N_BY_8 |
                  m / 16 << FIELD_M_BY_16 | scales[dot->scale] << FIELD_SCALE_TYPE;
  if (a_transposed)
    bits |= 1U << FIELD_A_TRANSPOSED;
  if (b_transposed)
    bits |= 1U << FIELD_B_TRANSPOSED;
  if (plan->form->doubles_k)
    bits |= 1U << double_k_field(dot);
  if (dot->a == TY_E2M1 && has_feature(e, FEAT_TCGEN05_SPARSITY_V1))
    bits |= 1U << FIELD_FP4_SPARSITY_VERSION;
  if (!dot->scale)
    bits |= accumulators[dot->acc] << FIELD_ACCUMULATOR_TYPE;
  return bits;
}

// A view of shared memory is one of scales, and stands for their copy in tensor memory.
static Node *first_column(Emitter *e, Value view) {
  if (space_of(view) == SPACE_TENSOR)
    return view_address(e, view);
  Builder *b = e->b;
  Op alloc = definer(buffer_of(view));
  Node *first = add_imm(b, e->tensor_memory, int_attr(alloc, ATTR_TENSOR_OFFSET, 0));
  Value slot = get_slot(definer(view));
  if (!slot.ptr)
    return first;
  Node *number = shift(b, scalar_of(e, slot), -log2_of(int_attr(alloc, ATTR_SLOT_UNIT, 1)));
  return add(b, first, multiply_imm(b, number, columns_for_scales(result_of(alloc))));
}

static uint32_t byte_in_lane(Value view, uint32_t index) {
  BitMap placement = space_of(view) == SPACE_TENSOR ? placement_of(view) : scales_in_tensor_memory(view);
  return bitmap_apply(&placement, index) % TMEM_LANE;
}

static Node *column_of(Emitter *e, Value view, uint32_t index) {
  return pointer_to(e->b, add_imm(e->b, first_column(e, view), byte_in_lane(view, index) / TMEM_COLUMN_BYTES),
                    SPACE_TENSOR);
}

static const char *recipe_for(Emitter *e, const MmaForm *form) {
  Builder *b = e->b;
  if (form->scale)
    return FORMAT(
        b,
        "nvvm.tcgen05.mma.block_scale {kind = #nvvm.block_scale_kind<%s>, ctaGroup = %s, blockScale = #nvvm.tcgen05_mma_block_scale<block%d>}",
        form->kind, block_group(e), form->scale_block);
  return FORMAT(
      b,
      "nvvm.tcgen05.mma {kind = #nvvm.tcgen05_mma_kind<%s>, ctaGroup = %s, operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 0, 0>}",
      form->kind, block_group(e));
}

// What all the instructions of one MMA share.
typedef struct {
  Op op;
  const MmaPlan *plan;
  MmaPlan for_b; // In a pair, a block has half of B.
  MatrixDescriptor a, b;
  const char *recipe;
} Issue;

static uint32_t scale_index(const MmaPlan *plan, MmaOperand which, int row, int k) {
  int block = k / plan->form->k * form_scale_count(plan->form);
  return operand_index(plan, which, outer_dim(which), row) | operand_index(plan, which, DIM_K, block);
}

static void issue_one(Emitter *e, const Issue *issue, int m, int n, int k) {
  Builder *b = e->b;
  const MmaPlan *plan = issue->plan;
  Op op = issue->op;
  uint32_t a_index = operand_index(plan, MMA_A, DIM_M, m) | operand_index(plan, MMA_A, DIM_K, k);
  uint32_t b_index =
      operand_index(&issue->for_b, MMA_B, DIM_N, n) | operand_index(&issue->for_b, MMA_B, DIM_K, k);
  Node *acc = column_of(e, get_acc(op),
                        operand_index(plan, MMA_ACC, DIM_M, m) | operand_index(plan, MMA_ACC, DIM_N, n));
  Node *left = space_of(get_a(op)) == SPACE_SHARED ? matrix_descriptor_at(e, &issue->a, a_index)
                                                   : column_of(e, get_a(op), a_index);
  Node *right = matrix_descriptor_at(e, &issue->b, b_index), *adds = accumulates(e, op, k);
  uint32_t descriptor = instruction_descriptor(e, plan, issue->a.transposed, issue->b.transposed);
  if (!has_scales(op)) {
    effect(b, TY_NONE, issue->recipe, NODES(acc, left, right, i32(b, descriptor), adds));
    return;
  }
  Value a_scale = get_a_scale(op), b_scale = get_b_scale(op);
  uint32_t of_a = scale_index(plan, MMA_A_SCALE, m, k), of_b = scale_index(plan, MMA_B_SCALE, n, k);
  descriptor |= byte_in_lane(a_scale, of_a) % TMEM_COLUMN_BYTES << FIELD_A_SCALE_BYTE;
  descriptor |= byte_in_lane(b_scale, of_b) % TMEM_COLUMN_BYTES << FIELD_B_SCALE_BYTE;
  effect(b, TY_NONE, issue->recipe,
         NODES(acc, left, right, i32(b, descriptor), adds, column_of(e, a_scale, of_a),
               column_of(e, b_scale, of_b)));
}

// Every quarter of the lanes gets each chunk.
static void copy_scales(Emitter *e, Value view) {
  Builder *b = e->b;
  Shape shape = shape_of(view);
  int block_bits = shape.bits[shape.rank - 1];
  MatrixDescriptor chunks = describe_scales(e, view, swizzle_codes);
  const char *recipe = FORMAT(
      b,
      "nvvm.tcgen05.cp {shape = #nvvm.tcgen05_cp_shape<shape_32x128b>, multicast = #nvvm.tcgen05_cp_multicast<warpx4>, group = %s}",
      block_group(e));
  for (uint32_t row = 0; row < 1U << shape.bits[shape.rank - 2]; row += 1U << SCALE_CHUNK_ROW_BITS)
    for (uint32_t block = 0; block < 1U << block_bits; block += 1U << SCALE_CHUNK_BLOCK_BITS) {
      uint32_t index = row << block_bits | block;
      effect(b, TY_NONE, recipe, NODES(column_of(e, view, index), matrix_descriptor_at(e, &chunks, index)));
    }
}

static bool follows_tensor_fence(Op mma) {
  bool is_fenced = false;
  for (Op op = first_op(block_of(mma)); !same_op(op, mma); op = next_op(op))
    if (!is_pure(op))
      is_fenced = kind_of(op) == OP_SYNC && has_attr(op, ATTR_TENSOR_FENCE);
  return is_fenced;
}

// The fence puts the copies after the last MMA that read their columns, which is known to have ended.
static void copy_all_scales(Emitter *e, Op op) {
  bool is_fenced = last_mma_operand(op) >= MMA_A_SCALE && follows_tensor_fence(op);
  for (MmaOperand which = MMA_A_SCALE; which <= last_mma_operand(op); which++) {
    if (space_of(mma_operand(op, which)) != SPACE_SHARED)
      continue;
    if (!is_fenced)
      emit_tensor_fence(e, "after");
    is_fenced = true;
    copy_scales(e, mma_operand(op, which));
  }
}

static void issue_all(Emitter *e, Op op, const MmaPlan *plan) {
  copy_all_scales(e, op);
  Issue issue = {.op = op, .plan = plan, .for_b = *plan, .recipe = recipe_for(e, plan->form)};
  if (plan->paired)
    issue.for_b.dot.bits[DIM_N]--;
  if (space_of(get_a(op)) == SPACE_SHARED)
    issue.a = describe_matrix(e, plan, op, MMA_A, swizzle_codes, NULL);
  issue.b = describe_matrix(e, &issue.for_b, op, MMA_B, swizzle_codes, NULL);
  const int *bits = plan->dot.bits;
  for (int m = 0; m < 1 << bits[DIM_M]; m += 1 << plan->m_bits)
    for (int n = 0; n < 1 << bits[DIM_N]; n += 1 << plan->n_bits)
      for (int k = 0; k < 1 << bits[DIM_K]; k += plan->form->k)
        issue_one(e, &issue, m, n, k);
}

// A bit for each block that gets the signal; or NULL if only this one does.
static Node *blocks_to_tell(Emitter *e, Op queue) {
  Builder *b = e->b;
  if (has_attr(queue, ATTR_EVERYWHERE))
    return constant(b, TY_I16, low_mask((int)cluster_size(e->c)));
  if (!has_attr(queue, ATTR_ALSO_IN_LEADER))
    return NULL;
  Node *own = pure(b, TY_I32, "llvm.shl", NODES(i32(b, 1), cluster_rank(e)));
  return resize(b, bit_or(b, own, i32(b, 1)), TY_I16, false);
}

static void commit(Emitter *e, Op queue, Node *signal) {
  Builder *b = e->b;
  Node *address = pointer_to(b, signal, SPACE_SHARED), *blocks = blocks_to_tell(e, queue);
  effect(b, TY_NONE, FORMAT(b, "nvvm.tcgen05.commit {group = %s}", block_group(e)), blocks ? 2 : 1,
         (Node *[]){address, blocks});
}

// The signal, if the op has one, arrives when all the MMAs issued so far are done.
static void issue_and_commit(Emitter *e, Op op, const MmaPlan *plan) {
  Value signals = get_signals(op);
  Node *signal = signals.ptr ? next_signal(e, signals, always(e)) : NULL;
  Election election = begin_one_thread(e, always(e));
  if (plan)
    issue_all(e, op, plan);
  if (signal)
    commit(e, definer(signals), signal);
  end_one_thread(e, election);
}

void emit_tcgen05(Emitter *e, Op op, const MmaPlan *plan) { issue_and_commit(e, op, plan); }
void emit_commit_mma(Emitter *e, Op op) { issue_and_commit(e, op, NULL); }
