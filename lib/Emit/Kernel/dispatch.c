// Which function emits each op.
#include "Emit/Kernel/kernel.h"

static void emit_mma(Emitter *e, Op op) {
  static void (*const by_version[])(Emitter *, Op, const MmaPlan *) = {
#define GENERATION(version, feature, tiling, emitter) [version] = (emitter),
#include "Target/generations.def"
#undef GENERATION
  };
  MmaPlan plan = get_plan(e->c, op);
  report_mma(e->c, op, &plan);
  need_ptx(e, plan.form->min_ptx);
  by_version[plan.form->gen->version](e, op, &plan);
}

static void emit_read(Emitter *e, Op op) {
  if (space_of(get_view(op)) == SPACE_TENSOR)
    read_tensor_memory(e, op);
  else
    read_shared(e, op);
}

static void emit_write(Emitter *e, Op op) {
  if (space_of(get_view(op)) == SPACE_TENSOR)
    write_tensor_memory(e, op);
  else
    write_shared(e, op);
}

static void emit_descriptor(Emitter *e, Op op) {
  if (has_attr(op, MARK_POOLED))
    emit_pooled_descriptor(e, op);
  else
    emit_make_descriptor(e, op);
}

static void emit_grid_dependency(Emitter *e, Op op) {
  statement(e->b, "nvvm.griddepcontrol {kind = #nvvm<grid_dep_action %s>}",
            kind_of(op) == OP_GRID_DEPENDENCY_WAIT ? "wait" : "launch_dependents");
}

// An op with no row is a pure value.
static void (*const emitters[OP_KINDS])(Emitter *, Op) = {
    [OP_FOR] = emit_for,
    [OP_IF] = emit_if,
    [OP_WHILE] = emit_while,
    [OP_SPECIALIZE] = emit_specialize,
    [OP_NEXT_PROGRAM] = emit_next_program,
    [OP_LOAD] = emit_load,
    [OP_STORE] = emit_store,
    [OP_COPY] = emit_copy,
    [OP_ATOMIC_CAS] = emit_atomic,
    [OP_ATOMIC_LOAD] = emit_atomic,
    [OP_ATOMIC_POLL] = emit_atomic,
    [OP_ATOMIC_RMW] = emit_atomic,
    [OP_ATOMIC_STORE] = emit_atomic,
    [OP_MAKE_TENSOR_DESCRIPTOR] = emit_descriptor,
    [OP_BOX] = emit_box,
    [OP_TMA_LOAD] = emit_tma_load,
    [OP_TMA_STORE] = emit_tma_store,
    [OP_READ] = emit_read,
    [OP_WRITE] = emit_write,
    [OP_PICK] = emit_pick,
    [OP_COUNT] = emit_count,
    [OP_CONVERT] = emit_convert,
    [OP_PART] = emit_part,
    [OP_JOIN] = emit_join,
    [OP_SPLIT] = emit_split,
    [OP_UNPACK_FP4] = emit_unpack_fp4,
    [OP_REDUCE] = emit_reduce,
    [OP_SCAN] = emit_scan,
    [OP_MMA] = emit_mma,
    [OP_COMMIT_COPIES] = emit_commit_copies,
    [OP_COMMIT_MMA] = emit_commit_mma,
    [OP_WAIT_COPIES] = emit_wait_copies,
    [OP_WAIT_MMA] = emit_wait_wgmma,
    [OP_WAIT_SIGNAL] = emit_wait_signal,
    [OP_WAIT_STORES] = emit_wait_stores,
    [OP_RELEASE] = emit_release,
    [OP_SYNC] = emit_sync,
    [OP_BARRIER] = emit_sync,
    [OP_GRID_DEPENDENCY_WAIT] = emit_grid_dependency,
    [OP_GRID_DEPENDENCY_LAUNCH_DEPENDENTS] = emit_grid_dependency,
    [OP_ELEMENTWISE_INLINE_ASM] = emit_inline_asm,
    [OP_MAP_ELEMENTWISE] = emit_map,
    [OP_PRINT] = emit_print,
    [OP_ASSERT] = emit_assert,
};

// Their users read their attributes.
static bool is_declaration(OpKind kind) {
  return kind == OP_ALLOC || kind == OP_VIEW || kind == OP_SIGNALS || kind == OP_TOKEN;
}

static void emit_op(Emitter *e, Op op) {
  OpKind kind = kind_of(op);
  e->b->loc = loc_of(op);
  if (emitters[kind])
    emitters[kind](e, op);
  else if (!is_terminator(op) && !is_declaration(kind))
    emit_pure_value(e, op);
}

static void emit_in_sequence(Emitter *e, MlirBlock block) {
  int held = e->registers_held;
  Sequence sequence = plan_sequence(e->c, block, held);
  FOR_EACH_AT (turn, sequence) {
    e->registers_held = turn->held;
    if (!turn->computes)
      emit_op(e, turn->op);
    for (int i = 0; turn->computes && i < result_count(turn->op); i++)
      compute_now(e, result(turn->op, i));
  }
  e->registers_held = held;
}

void emit_block(Emitter *e, MlirBlock block) {
  MlirLocation outer = e->b->loc;
  // A combining function has only scalars, and is emitted for every element.
  if (block.ptr && !is_in_combiner(first_op(block)))
    emit_in_sequence(e, block);
  else
    FOR_EACH_OP (op, block)
      emit_op(e, op);
  e->b->loc = outer;
}
