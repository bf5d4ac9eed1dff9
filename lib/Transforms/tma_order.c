// TMA reaches global memory through the asynchronous proxy, and for one thread only. So nothing orders it
// with the block's other accesses unless it is told to, which costs time and is done only where they can
// meet.
#include "Analysis/effects.h"
#include "IR/rewrite.h"
#include "Transforms/stage.h"

static bool is_tma(Op op) { return kind_of(op) == OP_TMA_LOAD || kind_of(op) == OP_TMA_STORE; }

static bool reaches(Op op, Value root) {
  return same_value(parameter_read(op), root) || same_value(parameter_written(op), root);
}

// Whether anything could see or overwrite what it stores, or tell another block about it. Two stores of one
// kind are taken to be of different tiles, as in an epilogue.
static bool is_observed(Compile *c, Op store, Op func) {
  FOR_EACH_IN (op, c, func) {
    bool alike = kind_of(op) == OP_TMA_STORE && int_attr(op, "kind", 0) == int_attr(store, "kind", 0);
    if (kind_of(op) == OP_BARRIER || is_atomic(op) || (!alike && reaches(op, parameter_written(store))))
      return true;
  }
  return false;
}

static bool is_followed_by_tma(Compile *c, Op store, Op func) {
  bool passed = false;
  FOR_EACH_IN (op, c, func) {
    passed |= same_op(op, store) || same_op(op, outermost_loop(store));
    if (passed && is_tma(op) && reaches(op, parameter_written(store)))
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
    } else if (is_global_access(op) && parameter_written(op).ptr && is_followed_by_tma(c, op, func)) {
      set_flag(create_effect(after(c, op), OP_SYNC, 0, NULL), "tile.global_fence");
    }
  }
}
