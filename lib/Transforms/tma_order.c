// TMA reaches global memory through the asynchronous proxy, and for one thread only. So nothing orders it
// with the block's other accesses unless it is told to, which costs time and is done only where they can
// meet.
#include "Analysis/effects.h"
#include "IR/rewrite.h"
#include "Transforms/stage.h"

static bool is_tma(Op op) { return kind_of(op) == OP_TMA_LOAD || kind_of(op) == OP_TMA_STORE; }

static bool reaches(Op op, Roots roots) {
  return roots_meet(roots_read(op), roots) || roots_meet(roots_written(op), roots);
}

// Whether a store's descriptor or indices can differ from one trip to the next.
static bool moves_with(Compile *c, Op store, Op loop) {
  Map seen = {.arena = c->arena};
  ValueList work = {0};
  for (int i = 1; i < operand_count(store); i++)
    PUSH(c->arena, work, operand(store, i));
  while (work.count) {
    Value value = work.at[--work.count], either[2];
    Op op = owner_of(value);
    if (!is_defined_in(loop, value) || map_get(&seen, value.ptr))
      continue;
    if (same_op(op, loop) || is_atomic(op))
      return true;
    map_set(&seen, value.ptr, &seen);
    bool chooses = find_alternatives(value, either);
    int count = chooses ? 2 : kind_of(op) == OP_FOR ? FOR_LOWER + 1 : operand_count(op);
    for (int i = 0; i < count; i++)
      PUSH(c->arena, work, chooses ? either[i] : operand(op, i));
  }
  return false;
}

// Two stores of one kind are taken to be of different tiles, as in an epilogue, unless they plainly are not.
static bool is_another_tile(Compile *c, Op other, Op store) {
  if (kind_of(other) != OP_TMA_STORE || int_attr(other, "kind", 0) != int_attr(store, "kind", 0))
    return false;
  if (has_attr(store, "kind")) // Reductions commute.
    return true;
  if (!same_op(other, store))
    return !have_same_operands(other, store, 0);
  for (Op loop = parent_of(store); !is_null(loop); loop = parent_of(loop))
    if ((kind_of(loop) == OP_FOR || kind_of(loop) == OP_WHILE) && !moves_with(c, store, loop))
      return false;
  return true;
}

// Whether anything could see or overwrite what it stores, or tell another block about it.
static bool is_observed(Compile *c, Op store, Op func) {
  Roots written = roots_written(store);
  FOR_EACH_IN (op, c, func)
    if (kind_of(op) == OP_BARRIER || is_atomic(op) ||
        (reaches(op, written) && !is_another_tile(c, op, store)))
      return true;
  return false;
}

// Whether TMA may later need what `write` stores, or what other blocks have released to it.
static bool is_followed_by_tma(Compile *c, Op write, Op func) {
  Roots written = roots_written(write);
  Op loop = outermost_loop(write);
  bool passed = false;
  FOR_EACH_IN (op, c, func) {
    passed |= same_op(op, write) || same_op(op, loop);
    if (passed && is_tma(op) && (synchronises(write) || reaches(op, written)))
      return true;
  }
  return false;
}

void order_around_tma(Compile *c, Op func) {
  if (!has_attr(func, "tile.tma"))
    return;
  FOR_EACH_IN (op, c, func) {
    if (kind_of(op) == OP_BARRIER) {
      set_flag(op, "tile.global_fence"); // It may be there for parameters that overlap.
    } else if (kind_of(op) == OP_TMA_STORE && is_observed(c, op, func)) {
      set_flag(op, "complete");
      create_effect(after(c, op), OP_SYNC, 0, NULL); // Only the thread that issues it sees it end.
    } else if (is_global_access(op) && roots_written(op).count && is_followed_by_tma(c, op, func)) {
      set_flag(create_effect(after(c, op), OP_SYNC, 0, NULL), "tile.global_fence");
    }
  }
}
