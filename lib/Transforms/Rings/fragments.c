// Cuts an mma.sync dot into parts along K, and reads the next trip's first part before this trip's last is
// multiplied. The tensor cores then have work while the ring is waited for, and one barrier serves both that
// wait and the refill.
#include "Analysis/scratch.h"
#include "Transforms/Rings/rings.h"

// The view of a ring that `value` is read from, with nothing but reshaping on the way; or null.
static Op ring_view(Op loop, Value value) {
  while (class_of(definer(value)) == CLASS_VIEW && !is_null(only_user(value)))
    value = get_src(definer(value));
  Op view = defined_by(value, OP_READ) ? definer(get_view(definer(value))) : (Op){0};
  bool fits = kind_of(view) == OP_VIEW && get_slot(view).ptr && carried_index(loop, get_slot(view)) >= 0;
  return fits ? view : (Op){0};
}

static Value read_again(Cursor at, Value value, Value slot) {
  Op op = definer(value);
  Map mapping = {.arena = at.c->arena};
  if (kind_of(op) == OP_VIEW) {
    map_value(&mapping, get_slot(op), slot);
  } else {
    Value source = kind_of(op) == OP_READ ? get_view(op) : get_src(op);
    map_value(&mapping, source, read_again(at, source, slot));
  }
  return result_of(clone_op(at, op, &mapping));
}

// How many of K's highest bits select only registers, in both operands, and leave whole instructions.
static int part_bits(Compile *c, Op mma) {
  MmaPlan plan = get_plan(c, mma);
  int bits = plan.dot.bits[DIM_K] - log2_of(plan.form->k);
  for (MmaOperand which = MMA_A; which <= MMA_B; which++) {
    Layout layout = layout_of(c, mma_operand(mma, which));
    for (int bit = 0; bit < bits; bit++)
      if (bitmap_span(&layout.thread) &
          operand_basis(&plan.dot, which, DIM_K, plan.dot.bits[DIM_K] - 1 - bit))
        bits = bit;
  }
  return bits;
}

static Value part_of(Cursor at, Value factor, MmaOperand which, int bits, int part) {
  Shape shape = shape_of(factor);
  int dim = k_dim(factor, which), lowest = shape_first_bit(&shape, dim) + shape.bits[dim] - bits;
  return create_part(at, factor, low_mask(bits) << lowest, (uint32_t)part << lowest);
}

static Op only_op(Compile *c, Op loop, OpKind kind) {
  OpList ops = ops_of_kind(c->arena, loop, kind);
  return ops.count == 1 && same_op(parent_of(ops.at[0]), loop) ? ops.at[0] : (Op){0};
}

static Reason why_not_in_parts(Compile *c, Op loop) {
  Op mma = only_op(c, loop, OP_MMA);
  if (is_null(mma) || get_plan(c, mma).form->gen != &mma_v2 || has_scales(mma))
    return (Reason){"the loop needs exactly one dot, by mma.sync and without scales", NULL};
  if (is_null(only_op(c, loop, OP_WAIT_COPIES)) || is_null(only_op(c, loop, OP_COMMIT_COPIES)) ||
      ops_of_kind(c->arena, loop, OP_TMA_LOAD).count)
    return (Reason){"the loop's loads must all arrive together, by cp.async", NULL};
  if (!same_op(only_user(result_of(mma)), terminator(body_of(loop))))
    return (Reason){"each trip works on the dot's sum", NULL};
  if (ops_of_kind(c->arena, loop, OP_READ).count != 2 || is_null(ring_view(loop, get_a(mma))) ||
      is_null(ring_view(loop, get_b(mma))))
    return (Reason){"the dot must take the loop's two loads as they are, from rings of two slots or more",
                    NULL};
  if (!part_bits(c, mma))
    return (Reason){"K is too short to cut into parts", "double the tile's K"};
  return NO_REASON;
}

Op prefetch_fragments(Compile *c, Op loop) {
  Reason obstacle = why_not_in_parts(c, loop);
  if (obstacle.cause) {
    note_not_done(c, SWITCH_PREFETCH_FRAGMENTS, loc_of(loop), SLOW, obstacle);
    return loop;
  }
  Op mma = only_op(c, loop, OP_MMA), wait = only_op(c, loop, OP_WAIT_COPIES),
     commit = only_op(c, loop, OP_COMMIT_COPIES);
  note_switch(c, SWITCH_PREFETCH_FRAGMENTS, loc_of(mma), "each trip reads the first operands of the next");
  int bits = part_bits(c, mma), first = carried_count(loop);
  int counter = carried_index(loop, get_slot(ring_view(loop, get_a(mma))));
  Value factors[2] = {get_a(mma), get_b(mma)}, early[2];

  Cursor at = before(c, loop);
  copy_op(at, wait);
  for (MmaOperand which = MMA_A; which <= MMA_B; which++)
    early[which] = part_of(at, read_again(at, factors[which], carried_first(loop, counter)), which, bits, 0);
  loop = add_carried(c, loop, 2, early);

  at = before(c, mma);
  for (int part = 0; part < 1 << bits; part++) {
    if (part) {
      Op earlier = copy_op(at, mma);
      set_acc(mma, result_of(earlier));
      remove_attr(mma, ATTR_OVERWRITE);
    }
    for (MmaOperand which = MMA_A; which <= MMA_B; which++)
      set_mma_operand(mma, which,
                      part ? part_of(at, factors[which], which, bits, part)
                           : carried_argument(loop, first + (int)which));
  }
  mlirOperationMoveBefore(wait, mma);
  set_int(wait, ATTR_PENDING, int_attr(wait, ATTR_PENDING, 0) - 1);
  mlirOperationMoveAfter(mma, commit);
  at = before(c, mma);
  for (MmaOperand which = MMA_A; which <= MMA_B; which++) {
    Value next = part_of(at, read_again(at, factors[which], carried_next(loop, counter)), which, bits, 0);
    set_flag(definer(next), ATTR_NOW);
    set_carried_next(loop, first + (int)which, next);
  }
  return loop;
}
