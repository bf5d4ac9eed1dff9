// Branches and loops. What crosses an edge does so as separate registers, with narrow values packed.
#include "Emit/emitter.h"

typedef VEC(Node *) NodeList;
enum { COUNTERS = 2 }; // For each queue of signals: see signals.c.

static bool is_packed(const Emitter *e, Value value) {
  int bits = ty_bits(ty_of(value));
  return (bits == 8 || bits == 16) && node_count(e, value) * bits >= 32;
}

static bool is_used_in(Op op, Op signals) {
  FOR_EACH_USE (use, result(signals, 0))
    if (same_op(ancestor_in(block_of(op), user_of(use)), op))
      return true;
  return false;
}

// The operands of `source` from `first` on, and the counters of the signals that `control` uses.
static NodeList gather(Emitter *e, Op control, Op source, int first) {
  NodeList list = {0};
  for (int i = first; !is_null(source) && i < operand_count(source); i++) {
    Value value = operand(source, i);
    Words words = {node_count(e, value), TY_NONE, nodes_of(e, value)};
    if (is_packed(e, value))
      words = pack(e->b, words.count, words.at);
    for (int j = 0; j < words.count; j++)
      PUSH(e->c->arena, list, words.at[j]);
  }
  for (size_t i = 0; i < e->signals.count; i++)
    for (int j = 0; j < COUNTERS && is_used_in(control, e->signals.at[i]); j++)
      PUSH(e->c->arena, list, nodes_of(e, result(e->signals.at[i], 0))[j]);
  return list;
}

// The reverse: binds the block's arguments from `first` on, or else the results of `control`.
static void scatter(Emitter *e, Op control, MlirBlock block, int first, Node **nodes) {
  for (int i = first; i < (block.ptr ? argument_count(block) : result_count(control)); i++) {
    Value value = block.ptr ? argument(block, i) : result(control, i);
    int count = node_count(e, value), used = count;
    Node **values = nodes;
    if (is_packed(e, value)) {
      used = count * ty_bytes(ty_of(value)) / 4;
      unpack(e->b, (Words){used, TY_I32, nodes}, ty_of(value), count, values = new_nodes(e, count));
    }
    bind_nodes(e, value, values);
    nodes += used;
  }
  for (size_t i = 0; i < e->signals.count; i++)
    if (is_used_in(control, e->signals.at[i])) {
      bind_nodes(e, result(e->signals.at[i], 0), nodes);
      nodes += COUNTERS;
    }
}

static NodeList run_region(Emitter *e, Op op, int region, int first_yielded) {
  MlirBlock block = body_of(op, region);
  emit_block(e, block);
  return gather(e, op, block.ptr ? terminator(block) : (Op){0}, first_yielded);
}

static void emit_if(Emitter *e, Op op) {
  Node ***counters = NEW(e->c->arena, Node **, e->signals.count);
  for (size_t i = 0; i < e->signals.count; i++)
    counters[i] = nodes_of(e, result(e->signals.at[i], 0));
  Branch branch = begin_if(e->b, scalar_of(e, operand(op, 0)), true);
  NodeList yielded = run_region(e, op, 0, 0);
  begin_else(e->b, &branch, (int)yielded.count, yielded.at);
  for (size_t i = 0; i < e->signals.count; i++)
    bind_nodes(e, result(e->signals.at[i], 0), counters[i]);
  yielded = run_region(e, op, 1, 0);
  scatter(e, op, (MlirBlock){0}, 0, end_if(e->b, &branch, (int)yielded.count, yielded.at));
}

// One test before the loop, and one at its end.
static void emit_for(Emitter *e, Op op) {
  Builder *b = e->b;
  Node *lower = scalar_of(e, operand(op, FOR_LOWER)), *upper = scalar_of(e, operand(op, FOR_UPPER));
  int less = has_attr(op, "unsignedCmp") ? CMP_ULT : CMP_SLT;
  NodeList first = gather(e, op, op, FOR_INITS);
  int count = (int)first.count;
  PUSH(b->arena, first, lower);
  Node *runs = compare(b, less, lower, upper);
  Branch guard = equals(runs, -1) ? (Branch){0} : begin_if(b, runs, true);
  Loop loop = begin_loop(b, count + 1, first.at);
  bind_scalar(e, argument(body_of(op, 0), 0), loop.carried[count]);
  scatter(e, op, body_of(op, 0), 1, loop.carried);
  NodeList next = run_region(e, op, 0, 0);
  PUSH(b->arena, next, add(b, loop.carried[count], scalar_of(e, operand(op, FOR_STEP))));
  Node **results = end_loop(b, &loop, compare(b, less, next.at[count], upper), count + 1, next.at);
  if (guard.join.ptr) {
    begin_else(b, &guard, count, results);
    results = end_if(b, &guard, count, first.at);
  }
  scatter(e, op, (MlirBlock){0}, 0, results);
}

static void emit_while(Emitter *e, Op op) {
  NodeList first = gather(e, op, op, 0);
  Loop loop = begin_loop(e->b, (int)first.count, first.at);
  scatter(e, op, body_of(op, 0), 0, loop.carried);
  NodeList passed = run_region(e, op, 0, 1);
  leave_unless(e->b, &loop, scalar_of(e, operand(terminator(body_of(op, 0)), 0)), (int)passed.count,
               passed.at);
  scatter(e, op, body_of(op, 1), 0, passed.at);
  NodeList next = run_region(e, op, 1, 0);
  scatter(e, op, (MlirBlock){0}, 0, end_loop(e->b, &loop, NULL, (int)next.count, next.at));
}

void emit_control(Emitter *e, Op op) {
  (kind_of(op) == OP_FOR ? emit_for : kind_of(op) == OP_IF ? emit_if : emit_while)(e, op);
}

Guard begin_guard(Emitter *e, Node *condition) {
  return equals(condition, -1) ? (Guard){0} : (Guard){true, begin_if(e->b, condition, false)};
}

void end_guard(Emitter *e, Guard guard) {
  if (guard.active)
    end_if(e->b, &guard.branch, 0, NULL);
}

Election begin_one_thread(Emitter *e, Node *condition) {
  need_ptx(e, 80);
  Election election = {
      .warp = begin_guard(e, bit_and(e->b, compare(e->b, CMP_EQ, e->warp, i32(e->b, 0)), condition))};
  election.lane = begin_guard(e, effect(e->b, TY_I1, "nvvm.elect.sync", 0, NULL));
  return election;
}

void end_one_thread(Emitter *e, Election election) {
  end_guard(e, election.lane);
  end_guard(e, election.warp);
}
