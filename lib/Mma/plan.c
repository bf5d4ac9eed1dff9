// Naming a plan's instruction, and keeping the plan in the IR.
#include "IR/rewrite.h"
#include "Mma/mma.h"
#include "Support/text.h"

#include <mlir-c/BuiltinAttributes.h>

static void write_field(Text *text, const MmaPlan *plan, char field) {
  switch (field) {
  case 'N': text_printf(text, "%d", 1 << plan->n_bits); break;
  case 'G': text_printf(text, "%d", plan_blocks(plan)); break;
  case 'A': text_printf(text, "%s", type_info[plan->dot.a].name); break;
  case 'B': text_printf(text, "%s", type_info[plan->dot.b].name); break;
  default: text_printf(text, "%s", type_info[plan->dot.acc].name); break;
  }
}

const char *plan_instruction(Arena *arena, const MmaPlan *plan) {
  Text text = {.arena = arena};
  for (const char *at = plan->form->instruction; *at; at++) {
    if (*at == '%')
      write_field(&text, plan, *++at);
    else
      text_append(&text, at, 1);
  }
  return text_chars(&text);
}

const Input mma_inputs[MMA_OPERANDS] = {[MMA_A] = IN_A,
                                        [MMA_B] = IN_B,
                                        [MMA_ACC] = IN_ACC,
                                        [MMA_A_SCALE] = IN_A_SCALE,
                                        [MMA_B_SCALE] = IN_B_SCALE};

Value mma_operand(Op op, MmaOperand which) { return find_input(op, mma_inputs[which]); }

void set_mma_operand(Op op, MmaOperand which, Value value) { set_input(op, mma_inputs[which], value); }

MmaOperand mma_operand_of(MlirOpOperand use) {
  MmaOperand which = MMA_A;
  while (which < MMA_OPERANDS && mma_inputs[which] != input_of(use))
    which++;
  return which;
}

Dot measure_dot(const Compile *c, Op op) {
  Shape left = shape_of(get_a(op)), out = shape_of(get_acc(op));
  return (Dot){.bits = {[DIM_BATCH] = out.rank > 2 ? out.bits[0] : 0,
                        [DIM_M] = out.bits[out.rank - 2],
                        [DIM_N] = out.bits[out.rank - 1],
                        [DIM_K] = left.bits[left.rank - 1]},
               .warp_bits = thread_bits(c) - LANE_BITS,
               // A target without any is never asked, but its `a` variant may be, for a suggestion.
               .tmem_columns = (int)target_best_variant(c->options.target)->tmem_columns,
               .max_registers = (int)c->options.max_registers,
               .acc = ty_of(get_acc(op))};
}

static void set_powers(Op op, AttrName name, int count, const int *bits) {
  int32_t powers[DIM_COUNT];
  for (int i = 0; i < count; i++)
    powers[i] = 1 << bits[i];
  set_ints(op, name, count, powers);
}

static int get_power(Op op, AttrName name, int index) {
  return log2_of(mlirDenseI32ArrayGetElement(get_attr(op, name), index));
}

void set_plan(Compile *c, Op op, const MmaPlan *plan) {
  set_int(op, MARK_VERSION, plan->form->gen->version);
  set_string(op, MARK_INSTRUCTION, plan_instruction(c->arena, plan));
  set_string(op, MARK_FORM, plan->form->name);
  set_powers(op, MARK_WARPS, DIM_K, plan->warp_bits);
  set_powers(op, MARK_SHAPE, 2, (int[]){plan->m_bits, plan->n_bits});
  set_int(op, MARK_K_RUN, 1 << plan->k_run_bits);
}

const MmaForm *form_of(Op op) {
  MlirAttribute name = get_attr(op, MARK_FORM);
  for (const MmaForm *form = mma_forms; name.ptr && form < mma_forms + mma_form_count; form++)
    if (mlirStringRefEqual(mlirStringAttrGetValue(name), mlirStringRefCreateFromCString(form->name)))
      return form;
  return NULL;
}

// tf32 is held as f32, and e2m1 as bytes. A form for either of those takes nothing else.
static Ty format_of(const MmaForm *form, Value value) {
  return form->inputs & TYPES(ty_of(value)) ? ty_of(value) : (Ty)log2_of(form->inputs);
}

MmaPlan get_plan(const Compile *c, Op op) {
  MmaPlan plan = {.form = form_of(op),
                  .dot = measure_dot(c, op),
                  .paired = has_attr(op, ATTR_PAIRED),
                  .m_bits = get_power(op, MARK_SHAPE, 0),
                  .n_bits = get_power(op, MARK_SHAPE, 1),
                  .k_run_bits = log2_of(int_attr(op, MARK_K_RUN, 1))};
  for (int dim = 0; dim < DIM_K; dim++)
    plan.warp_bits[dim] = get_power(op, MARK_WARPS, dim);
  Dot *dot = &plan.dot;
  dot->a = format_of(plan.form, get_a(op));
  dot->b = format_of(plan.form, get_b(op));
  if (has_scales(op)) {
    dot->scale = plan.form->scale;
    dot->scale_block = plan.form->scale_block;
  }
  return plan;
}

Completion completion_of(Op op) {
  return kind_of(op) == OP_MMA ? form_of(op)->gen->completion : DONE_AT_ISSUE;
}
