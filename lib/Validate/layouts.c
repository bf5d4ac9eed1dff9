// What the emitter takes for granted about layouts.
#include "Analysis/scratch.h"
#include "Layout/tensor_memory.h"
#include "Mma/mma.h"
#include "Validate/checks.h"

static bool lacks_layout(Value value) {
  Layout layout;
  return is_tensor(value) && !get_layout(value, &layout);
}

static bool makes_index_tensor(Op op) { return keeps_index_tensors(op) && lacks_layout(result_of(op)); }

// An op has layouts on all its tensors, or else makes an index tensor and has none. Only tile.materialize has
// both. A tile.box takes index tensors as they are.
Op find_missing_layout(Compile *c, Op module) {
  FOR_EACH_IN (op, c, kernel_of(module)) {
    if (kind_of(op) == OP_MATERIALIZE)
      continue;
    bool is_index = makes_index_tensor(op) || kind_of(op) == OP_BOX;
    FOR_EACH_OPERAND (value, all_operands(op))
      if (is_tensor(value) && lacks_layout(value) != is_index)
        return op;
    for (int i = 0; !is_index && i < result_count(op); i++)
      if (lacks_layout(result(op, i)))
        return op;
  }
  return (Op){0};
}

static bool add_bases(const BitMap *map, uint32_t *seen) {
  for (int bit = 0; bit < map->bits; bit++) {
    uint32_t basis = map->image[bit];
    if (basis & (basis - 1) || basis & *seen)
      return false;
    *seen |= basis;
  }
  return true;
}

// A role has at most one warpgroup.
static int thread_bits_at(const Compile *c, Op op) {
  return is_in_role(op) ? LANE_BITS + WARPGROUP_BITS : thread_bits(c);
}

Op find_incomplete_layout(Compile *c, Op module) {
  FOR_EACH_IN (op, c, kernel_of(module))
    for (int i = 0; i < result_count(op); i++) {
      Layout layout;
      if (!get_layout(result(op, i), &layout))
        continue;
      uint32_t seen = 0;
      if (!add_bases(&layout.reg, &seen) || !add_bases(&layout.thread, &seen) || bitmap_idle(&layout.reg) ||
          seen != low_mask(index_bits_of(result(op, i))) || layout.thread.bits != thread_bits_at(c, op))
        return op;
    }
  return (Op){0};
}

// The order of registers is free, since renaming them costs nothing.
static bool has_threads(const Compile *c, Value value, const Layout *wanted) {
  Layout layout = layout_of(c, value);
  return !is_tensor(value) || bitmap_equal(&layout.thread, &wanted->thread);
}

static bool mma_agrees(const Compile *c, Op mma) {
  MmaPlan plan = get_plan(c, mma);
  for (MmaOperand which = MMA_A; which <= last_mma_operand(mma); which++) {
    if (!is_tensor(mma_operand(mma, which)))
      continue;
    Layout wanted = plan.form->gen->layout(&plan, which);
    if (!has_threads(c, mma_operand(mma, which), &wanted))
      return false;
  }
  return true;
}

static bool transfer_agrees(const Compile *c, Value view, Value tensor) {
  if (space_of(view) != SPACE_TENSOR)
    return true;
  BitMap placement = placement_of(view);
  Layout wanted = tensor_memory_layout(&placement, thread_bits(c));
  return has_threads(c, tensor, &wanted);
}

// `map` leads from an index of `whole` to one of `part`.
static bool projects_to(const Compile *c, Value whole, BitMap map, Value part) {
  Layout layout = layout_of(c, whole), wanted = layout_map(&layout, &map);
  return has_threads(c, part, &wanted);
}

static bool has_pairs_of(const Compile *c, Value pairs, Value half) {
  Layout layout = layout_of(c, pairs);
  return bitmap_find(&layout.reg, 1) >= 0 &&
         projects_to(c, pairs, bitmap_without(index_bits_of(pairs), 1), half);
}

static bool all_agree(Compile *c, Op op) {
  ValueList tensors = {0};
  FOR_EACH_OPERAND (value, all_operands(op))
    if (is_tensor(value))
      PUSH(c->arena, tensors, value);
  for (int i = 0; i < result_count(op); i++)
    if (is_tensor(result(op, i)))
      PUSH(c->arena, tensors, result(op, i));
  FOR_EACH (tensor, tensors) {
    Layout first = layout_of(c, tensors.at[0]);
    if (!has_threads(c, tensor, &first))
      return false;
  }
  return true;
}

static bool layouts_agree(Compile *c, Op op) {
  if (makes_index_tensor(op) || class_of(op) == CLASS_CONTROL || is_terminator(op) || is_wait(op))
    return true;
  if (class_of(op) == CLASS_VIEW || kind_of(op) == OP_BROADCAST)
    return projects_to(c, result_of(op), source_index_map(op), get_src(op));
  switch (kind_of(op)) {
  case OP_CONVERT:
  case OP_MATERIALIZE:
  case OP_PART:
  case OP_PRINT: return true;
  case OP_MMA: return mma_agrees(c, op);
  case OP_READ: return transfer_agrees(c, get_view(op), result_of(op));
  case OP_WRITE: return transfer_agrees(c, get_view(op), get_value(op));
  case OP_JOIN:
    return has_pairs_of(c, result_of(op), get_lhs(op)) && has_pairs_of(c, result_of(op), get_rhs(op));
  case OP_UNPACK_FP4: return has_pairs_of(c, result_of(op), get_src(op));
  case OP_SPLIT: return has_pairs_of(c, get_src(op), result_of(op));
  case OP_REDUCE:
    return projects_to(c, first_src(op), bitmap_without(index_bits_of(first_src(op)), axis_mask(op)),
                       result_of(op));
  default: return all_agree(c, op);
  }
}

Op find_disagreeing_layouts(Compile *c, Op module) {
  FOR_EACH_IN (op, c, kernel_of(module))
    if (!layouts_agree(c, op))
      return op;
  return (Op){0};
}
