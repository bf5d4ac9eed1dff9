// Moves a load up its block, with the arithmetic of its address, past the *stalls* that it does not depend
// on: barriers, branches, MMAs, stores and the waits for other loads. ptxas moves it past none of those.
//
//     a = load(p); s = reduce(a); b = load(q)     becomes     a = load(p); b = load(q); s = reduce(a)
#include "Analysis/dependence.h"
#include "Analysis/scratch.h"
#include "Transforms/Latency/latency.h"

enum { MOST_PASSED = 256 }; // Ops, which bounds the time that this takes.

typedef struct {
  Op op;
  int held; // Registers of the loads that have passed it.
} Entry;

typedef struct {
  Compile *c;
  Spending allowed, spent;
  int most_held;
  VEC(Entry) order; // Of the block, up to the load in hand.
} Mover;

static bool floats(const Compile *c, Op op) {
  if (kind_of(op) == OP_CONVERT)
    return !scratch_of(c, op).most;
  return (is_pure(op) && !region_count(op)) || kind_of(op) == OP_ALLOC;
}

static bool is_stall(const Compile *c, Op op) {
  return !floats(c, op) && kind_of(op) != OP_LOAD && !is_load_into_buffer(op);
}

// An assertion may be what keeps the load in bounds, and a ring's waits count its groups of copies.
static bool lets_pass(Compile *c, Op op, Op load, const Footprint *footprint) {
  bool fills_buffer = is_load_into_buffer(load);
  FOR_EACH_OPERAND (value, all_operands(op))
    if (fills_buffer && is_in_memory(value) && same_value(buffer_of(value), buffer_filled_by(load)))
      return false;
  switch (kind_of(op)) {
  case OP_ALLOC:
  case OP_COPY:
  case OP_MMA:
  case OP_READ:
  case OP_TMA_LOAD:
  case OP_WAIT_MMA:
  case OP_WRITE:
  case OP_YIELD: return true;
  case OP_COMMIT_COPIES:
  case OP_WAIT_COPIES: return !fills_buffer;
  case OP_LOAD: return !is_volatile(op);
  case OP_STORE: {
    Footprint store = footprint_of(c, op);
    return !must_follow(c, &store, footprint, (Op){0});
  }
  case OP_IF:
    for (int region = 0; region < region_count(op); region++)
      FOR_EACH_OP (inner, region_of(op, region))
        if (!lets_pass(c, inner, load, footprint))
          return false;
    return true;
  default: return is_pure(op);
  }
}

static void add_inputs(Map *needed, Op op) {
  FOR_EACH_OPERAND (value, all_operands(op))
    if (!is_null(definer(value)))
      map_set(needed, definer(value).ptr, needed);
}

static bool has_room(const Mover *m, const Entry *stall, Op load) {
  if (kind_of(load) == OP_LOAD)
    return stall->held + registers_loaded(load) <= m->most_held;
  return m->allowed >= (kind_of(stall->op) == OP_MMA ? SPEND_ACROSS_MMAS : SPEND_BETWEEN_MMAS);
}

// The position of the earliest stall that the last op can pass, or else its own.
static size_t find_place(const Mover *m, Map *needed) {
  size_t own = m->order.count - 1, place = own;
  Op load = m->order.at[own].op;
  Footprint footprint = {0};
  add_inputs(needed, load);
  for (size_t passed = 1; passed <= own && passed < MOST_PASSED; passed++) {
    size_t i = own - passed;
    const Entry *entry = &m->order.at[i];
    bool is_needed = map_get(needed, entry->op.ptr);
    if (floats(m->c, entry->op)) {
      if (is_needed)
        add_inputs(needed, entry->op);
      continue;
    }
    bool stalls = is_stall(m->c, entry->op);
    if (stalls && is_null(footprint.op))
      footprint = footprint_of(m->c, load);
    if (is_needed || (stalls && !has_room(m, entry, load)) || !lets_pass(m->c, entry->op, load, &footprint))
      break;
    if (stalls)
      place = i;
  }
  return place;
}

static void move_last_up(Mover *m) {
  Arena *arena = m->c->arena;
  Map needed = {.arena = arena};
  size_t place = find_place(m, &needed), count = m->order.count;
  if (place == count - 1)
    return;
  Op load = m->order.at[count - 1].op, stall = m->order.at[place].op;
  VEC(Entry) passed = {0};
  size_t next = place;
  for (size_t i = place; i < count; i++) {
    Entry entry = m->order.at[i];
    if (same_op(entry.op, load) || map_get(&needed, entry.op.ptr)) {
      mlirOperationMoveBefore(entry.op, stall);
      m->order.at[next++] = entry;
      continue;
    }
    if (kind_of(load) == OP_LOAD)
      entry.held += registers_loaded(load);
    else if (m->spent < SPEND_ACROSS_MMAS)
      m->spent = kind_of(entry.op) == OP_MMA ? SPEND_ACROSS_MMAS : SPEND_BETWEEN_MMAS;
    PUSH(arena, passed, entry);
  }
  FOR_EACH (entry, passed)
    m->order.at[next++] = entry;
}

// What a loop carries has run ahead already, as has what has its wait.
static bool may_move(Op op) {
  if (is_load_into_buffer(op))
    return !has_wait(op) && !has_attr(op, MARK_WIDTH);
  return kind_of(op) == OP_LOAD && !is_volatile(op) && !has_attr(op, MARK_WIDTH) &&
         !(kind_of(parent_of(op)) == OP_FOR && same_op(only_user(result_of(op)), terminator(block_of(op))));
}

static void visit_block(Mover *m, MlirBlock block) {
  OpList ops = {0};
  FOR_EACH_OP (op, block)
    PUSH(m->c->arena, ops, op);
  m->order.count = 0;
  FOR_EACH (op, ops) {
    PUSH(m->c->arena, m->order, (Entry){op, 0});
    if (may_move(op))
      move_last_up(m);
  }
  FOR_EACH (op, ops)
    for (int region = 0; class_of(op) == CLASS_CONTROL && region < region_count(op); region++)
      visit_block(m, region_of(op, region));
}

Spending issue_early(Compile *c, Op func, Spending allowed, int most_registers_held) {
  Mover m = {.c = c, .allowed = allowed, .most_held = most_registers_held};
  visit_block(&m, body_of(func));
  return m.spent;
}
