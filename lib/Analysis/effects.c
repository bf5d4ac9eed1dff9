#include "Analysis/effects.h"

#include "IR/rewrite.h"

static const struct {
  enum { NO_ACCESS, READS, WRITES, ATOMIC } effect;
  enum { BY_POINTERS = 1, BY_DESCRIPTOR, BY_TMA } route;
  int pointer, mask; // Operand numbers.
} accesses[OP_KINDS] = {
    [OP_LOAD] = {READS, BY_POINTERS, 0, 1},
    [OP_COPY] = {READS, BY_POINTERS, 1, 2},
    [OP_STORE] = {WRITES, BY_POINTERS, 0, 2},
    [OP_ATOMIC_CAS] = {ATOMIC, BY_POINTERS, 0, 3},
    [OP_ATOMIC_LOAD] = {ATOMIC, BY_POINTERS, 0, 1},
    [OP_ATOMIC_POLL] = {ATOMIC, BY_POINTERS, 0, 3},
    [OP_ATOMIC_RMW] = {ATOMIC, BY_POINTERS, 0, 2},
    [OP_ATOMIC_STORE] = {ATOMIC, BY_POINTERS, 0, 2},
    [OP_DESCRIPTOR_LOAD] = {READS, BY_DESCRIPTOR, .pointer = 0},
    [OP_DESCRIPTOR_GATHER] = {READS, BY_DESCRIPTOR, .pointer = 0},
    [OP_DESCRIPTOR_STORE] = {WRITES, BY_DESCRIPTOR, .pointer = 0},
    [OP_DESCRIPTOR_SCATTER] = {WRITES, BY_DESCRIPTOR, .pointer = 0},
    [OP_DESCRIPTOR_REDUCE] = {WRITES, BY_DESCRIPTOR, .pointer = 0},
    [OP_TMA_LOAD] = {READS, BY_TMA, .pointer = 1},
    [OP_TMA_STORE] = {WRITES, BY_TMA, .pointer = 1},
};

bool is_global_access(Op op) { return accesses[kind_of(op)].route == BY_POINTERS; }
bool is_descriptor_access(Op op) { return accesses[kind_of(op)].route == BY_DESCRIPTOR; }
bool is_atomic(Op op) { return accesses[kind_of(op)].effect == ATOMIC; }

bool synchronises(Op op) {
  return kind_of(op) == OP_BARRIER || kind_of(op) == OP_GRID_DEPENDENCY_WAIT ||
         (is_atomic(op) && int_attr(op, "sem", 0) != ORDER_RELAXED);
}

Value accessed_pointer(Op op) { return operand(op, accesses[kind_of(op)].pointer); }

Value access_mask(Op op) {
  int mask = accesses[kind_of(op)].mask;
  return mask < operand_count(op) ? operand(op, mask) : (Value){0};
}

Value pointer_root(Value pointer) {
  for (;;) {
    Op op = owner_of(pointer);
    if (kind_of(op) == OP_FOR && carried_number(pointer) >= 0)
      pointer = operand(op, FOR_INITS + carried_number(pointer));
    else if ((is_pure(definer(pointer)) || kind_of(op) == OP_MAKE_TENSOR_DESCRIPTOR) && operand_count(op) &&
             kind_of(op) != OP_SELECT)
      pointer = operand(op, 0);
    else
      return pointer;
  }
}

Value parameter_read(Op op) {
  return accesses[kind_of(op)].effect == READS ? pointer_root(accessed_pointer(op)) : (Value){0};
}

Value parameter_written(Op op) {
  return accesses[kind_of(op)].effect >= WRITES ? pointer_root(accessed_pointer(op)) : (Value){0};
}
