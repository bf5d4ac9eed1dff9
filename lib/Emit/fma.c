// Plain FMA: a rolled loop over K, a few steps to a trip.
#include "Emit/emitter.h"

enum { FMAS_PER_TRIP_BITS = 8, LEAST_STEP_BITS = 2, MOST_STEP_BITS = 4 };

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

// The trip's number acts as further bits of the thread's.
static Factor load_factor(Emitter *e, Op op, const MmaPlan *plan, MmaOperand which, int step_bits,
                          Node *thread, Ty sum_ty) {
  const Dot *dot = &plan->dot;
  Layout acc = layout_of(e->c, result(op, 0));
  BitMap project = {0};
  for (int dim = DIM_N; dim >= DIM_BATCH; dim--)
    for (int bit = 0; bit < dot->bits[dim]; bit++)
      bitmap_push(&project, operand_basis(dot, which, dim, bit));
  Layout each = layout_map(&acc, &project), layout = layout_compact(&each);
  BitMap holder = bitmap_invert(&layout.reg, MAX_BITS);
  Factor factor = {.from_acc = bitmap_compose(&holder, &each.reg), .step_shift = layout.reg.bits};
  for (int bit = 0; bit < dot->bits[DIM_K]; bit++)
    bitmap_push(bit < step_bits ? &layout.reg : &layout.thread, operand_basis(dot, which, DIM_K, bit));
  Value view = operand(op, which);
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
  int count = node_count(e, result(op, 0)), room = FMAS_PER_TRIP_BITS - log2_of((uint64_t)count);
  int step_bits =
      min_int(plan->dot.bits[DIM_K], room > 0 ? max_int(LEAST_STEP_BITS, min_int(room, MOST_STEP_BITS)) : 0);
  Node **first = new_nodes(e, count + 1), **next = new_nodes(e, count + 1),
       **given = widened(e, count, nodes_of(e, operand(op, MMA_ACC)), ty, sum_ty);
  for (int reg = 0; reg < count; reg++)
    first[reg] = given[reg];
  first[count] = e->thread;
  Loop loop = begin_loop(b, count + 1, first);
  Node *thread = loop.carried[count];
  Factor left = load_factor(e, op, plan, MMA_A, step_bits, thread, sum_ty),
         right = load_factor(e, op, plan, MMA_B, step_bits, thread, sum_ty);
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
  bind_nodes(e, result(op, 0), widened(e, count, end_loop(b, &loop, more, count + 1, next), sum_ty, ty));
}
