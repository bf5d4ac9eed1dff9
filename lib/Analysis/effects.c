#include "Analysis/effects.h"

static const struct {
  enum { NO_ACCESS, READS, WRITES } effect;
  enum { BY_POINTERS = 1, BY_DESCRIPTOR, BY_TMA } route;
  bool atomic;
} accesses[OP_KINDS] = {
    [OP_LOAD] = {.effect = READS, .route = BY_POINTERS},
    [OP_COPY] = {.effect = READS, .route = BY_POINTERS},
    [OP_STORE] = {.effect = WRITES, .route = BY_POINTERS},
    [OP_ATOMIC_CAS] = {.effect = WRITES, .route = BY_POINTERS, .atomic = true},
    [OP_ATOMIC_LOAD] = {.effect = READS, .route = BY_POINTERS, .atomic = true},
    [OP_ATOMIC_POLL] = {.effect = READS, .route = BY_POINTERS, .atomic = true},
    [OP_ATOMIC_RMW] = {.effect = WRITES, .route = BY_POINTERS, .atomic = true},
    [OP_ATOMIC_STORE] = {.effect = WRITES, .route = BY_POINTERS, .atomic = true},
    [OP_DESCRIPTOR_LOAD] = {.effect = READS, .route = BY_DESCRIPTOR},
    [OP_DESCRIPTOR_GATHER] = {.effect = READS, .route = BY_DESCRIPTOR},
    [OP_DESCRIPTOR_STORE] = {.effect = WRITES, .route = BY_DESCRIPTOR},
    [OP_DESCRIPTOR_SCATTER] = {.effect = WRITES, .route = BY_DESCRIPTOR},
    [OP_DESCRIPTOR_REDUCE] = {.effect = WRITES, .route = BY_DESCRIPTOR},
    [OP_TMA_LOAD] = {.effect = READS, .route = BY_TMA},
    [OP_TMA_STORE] = {.effect = WRITES, .route = BY_TMA},
};

bool is_global_access(Op op) { return accesses[kind_of(op)].route == BY_POINTERS; }
bool is_descriptor_access(Op op) { return accesses[kind_of(op)].route == BY_DESCRIPTOR; }
bool is_tma_access(Op op) { return accesses[kind_of(op)].route == BY_TMA; }
bool is_atomic(Op op) { return accesses[kind_of(op)].atomic; }
bool is_volatile(Op op) { return kind_of(op) == OP_LOAD && int_attr(op, ATTR_IS_VOLATILE, 0); }

bool is_load_into_buffer(Op op) { return kind_of(op) == OP_COPY || kind_of(op) == OP_TMA_LOAD; }

bool is_foreign(Op op) {
  OpKind kind = kind_of(op);
  return (kind == OP_ELEMENTWISE_INLINE_ASM || kind == OP_EXTERN_ELEMENTWISE) && !is_pure(op);
}

bool accesses_memory(Op op) { return accesses[kind_of(op)].effect != NO_ACCESS; }
bool writes_memory(Op op) { return accesses[kind_of(op)].effect == WRITES; }

Value accessed_pointer(Op op) { return is_global_access(op) ? get_ptr(op) : get_descriptor(op); }

Value access_mask(Op op) { return find_input(op, IN_MASK); }

static bool is_in_while(Op op) {
  while (!is_null(op) && kind_of(op) != OP_WHILE)
    op = parent_of(op);
  return !is_null(op);
}

static bool atomic_acquires(Op op) {
  int64_t order = int_attr(op, ATTR_SEM, ORDER_ACQ_REL);
  if (kind_of(op) == OP_ATOMIC_POLL || order == ORDER_ACQUIRE)
    return true;
  // acq_rel is Triton's default. A program that drops the result cannot know what it has acquired.
  if (!result_count(op) || !is_used(result_of(op)))
    return false;
  return order == ORDER_ACQ_REL || is_in_while(op);
}

bool acquires(Op op) {
  if (is_atomic(op))
    return atomic_acquires(op);
  return kind_of(op) == OP_BARRIER || kind_of(op) == OP_GRID_DEPENDENCY_WAIT || is_volatile(op) ||
         is_foreign(op);
}

bool releases(Op op) {
  if (!is_atomic(op))
    return kind_of(op) == OP_BARRIER || is_foreign(op);
  int64_t order = int_attr(op, ATTR_SEM, ORDER_ACQ_REL);
  return writes_memory(op) && (order == ORDER_RELEASE || order == ORDER_ACQ_REL);
}
