// Plain FMA: a rolled loop over K, a few steps to a trip.
#include "Emit/Mma/generations.h"

typedef struct {
  Node **values;
  BitMap from_acc; // From an accumulator's register to this operand's, for the first step.
  int step_shift;
} Factor;

static Node **widened(Emitter *e, int count, Node **values, Ty from, Ty to) {
  if (ty_is_float(from))
    return convert_floats(e, count, values, from, to, ROUND_TO_NEAREST);
  Node **wide = new_nodes(e, count);
  for (int i = 0; i < count; i++)
    wide[i] = resize(e->b, values[i], to, true);
  return wide;
}

static Factor load_factor(Emitter *e, Op op, const MmaPlan *plan, MmaOperand which, Node *thread, Ty sum_ty) {
  Layout each = fma_factor_for_accumulators(plan, which), layout = mma_fma.layout(plan, which);
  BitMap holder = bitmap_invert(&layout.reg, MAX_BITS);
  Factor factor = {.from_acc = bitmap_compose(&holder, &each.reg),
                   .step_shift = layout.reg.bits - plan->k_run_bits};
  Value view = mma_operand(op, which);
  BitMap placement = placement_of(view);
  Node **values = load_shared(e, view_address(e, view), &placement, &layout, ty_of(view), thread);
  factor.values = widened(e, layout_registers(&layout), values, ty_of(view), sum_ty);
  return factor;
}

static Node *factor_for(const Factor *factor, int reg, int step) {
  return factor
      ->values[bitmap_apply(&factor->from_acc, (uint32_t)reg) | (uint32_t)step << factor->step_shift];
}

void emit_fma(Emitter *e, Op op, const MmaPlan *plan) {
  Builder *b = e->b;
  Ty ty = plan->dot.acc, sum_ty = ty == TY_F16 ? TY_F32 : ty;
  int count = node_count(e, result_of(op)), step_bits = plan->k_run_bits;
  Node **first = new_nodes(e, count + 1), **next = new_nodes(e, count + 1),
       **given = widened(e, count, nodes_of(e, get_acc(op)), ty, sum_ty);
  for (int reg = 0; reg < count; reg++)
    first[reg] = given[reg];
  first[count] = e->thread;
  bool rolled = step_bits < plan->dot.bits[DIM_K];
  Loop loop = rolled ? begin_loop(b, count + 1, first) : (Loop){.carried = first};
  Node *thread = loop.carried[count];
  Factor left = load_factor(e, op, plan, MMA_A, thread, sum_ty),
         right = load_factor(e, op, plan, MMA_B, thread, sum_ty);
  for (int step = 0; step <= (int)low_mask(step_bits); step++)
    for (int reg = 0; reg < count; reg++) {
      Node *x = factor_for(&left, reg, step), *y = factor_for(&right, reg, step),
           *sum = step ? next[reg] : loop.carried[reg];
      next[reg] = ty_is_float(ty) ? pure(b, sum_ty, "llvm.intr.fma", NODES(x, y, sum))
                                  : add(b, sum, multiply(b, x, y));
      force(b, next[reg]);
    }
  next[count] = add_imm(b, thread, 1 << thread_bits(e->c));
  Node *more = compare(b, CMP_ULT, next[count],
                       i32(b, (int64_t)1 << (thread_bits(e->c) + plan->dot.bits[DIM_K] - step_bits)));
  bind_nodes(e, result_of(op),
             widened(e, count, rolled ? end_loop(b, &loop, more, count + 1, next) : next, sum_ty, ty));
}
