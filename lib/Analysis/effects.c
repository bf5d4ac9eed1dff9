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

typedef struct {
  Roots roots;
  int choice_count;
  Value choices[4 * MOST_ROOTS]; // Followed already; loops lead back to them.
} Search;

static bool is_among(const Value *values, int count, Value value) {
  while (count && !same_value(values[count - 1], value))
    count--;
  return count;
}

bool find_alternatives(Value value, Value either[2]) {
  Op op = owner_of(value);
  either[0] = either[1] = (Value){0};
  OpKind kind = kind_of(op);
  int number = number_of(value);
  if (kind == OP_SELECT || kind == OP_JOIN || kind == OP_ADDI) {
    for (int i = 0; i < 2; i++)
      either[i] = operand(op, i + (kind == OP_SELECT));
  } else if (kind == OP_IF) {
    for (int i = 0; i < 2; i++)
      either[i] = operand(terminator(body_of(op, i)), number);
  } else if (kind == OP_FOR && carried_number(value) >= 0) {
    either[0] = operand(op, FOR_INITS + carried_number(value));
    either[1] = carried_next(op, carried_number(value));
  } else if (kind == OP_WHILE && same_block(defining_block(value), body_of(op, 0))) {
    either[0] = operand(op, number);
    either[1] = operand(terminator(body_of(op, 1)), number);
  } else if (kind == OP_WHILE) {
    either[0] = either[1] = operand(terminator(body_of(op, 0)), 1 + number);
  }
  return either[0].ptr;
}

static void follow(Search *s, Value pointer) {
  Value either[2];
  while (!find_alternatives(pointer, either)) {
    Op op = definer(pointer);
    if ((!is_pure(op) && kind_of(op) != OP_MAKE_TENSOR_DESCRIPTOR) || !operand_count(op)) {
      if (s->roots.count < MOST_ROOTS && !is_among(s->roots.at, s->roots.count, pointer))
        s->roots.at[s->roots.count++] = pointer;
      return;
    }
    pointer = operand(op, 0);
  }
  if (is_among(s->choices, s->choice_count, pointer))
    return;
  if (s->choice_count == COUNT_OF(s->choices)) {
    s->roots.count = MOST_ROOTS;
    return;
  }
  s->choices[s->choice_count++] = pointer;
  follow(s, either[0]);
  follow(s, either[1]);
}

Roots pointer_roots(Value pointer) {
  Search search = {0};
  follow(&search, pointer);
  return search.roots;
}

bool roots_meet(Roots a, Roots b) {
  for (int i = 0; i < a.count && b.count; i++)
    if (a.count == MOST_ROOTS || b.count == MOST_ROOTS || is_among(b.at, b.count, a.at[i]))
      return true;
  return false;
}

Roots roots_read(Op op) {
  return accesses[kind_of(op)].effect == READS ? pointer_roots(accessed_pointer(op)) : (Roots){0};
}

Roots roots_written(Op op) {
  return accesses[kind_of(op)].effect >= WRITES ? pointer_roots(accessed_pointer(op)) : (Roots){0};
}
