// Queues of mbarriers. Two counters say how many signals have been promised and how many waited for; a
// counter's low bits pick the mbarrier, and the next bit is its phase.
#include "Emit/emitter.h"

enum { PROMISED, AWAITED, MBARRIER_BYTES = 8 };

static int count_of(Value signals) { return (int)int_attr(definer(signals), "count", 1); }

static Node *mbarrier(Emitter *e, Value signals, Node *counter) {
  Builder *b = e->b;
  Node *first = add_imm(b, e->shared, int_attr(definer(signals), "offset", 0));
  return add(b, first, multiply_imm(b, and_imm(b, counter, count_of(signals) - 1), MBARRIER_BYTES));
}

static Node *take(Emitter *e, Value signals, int which, Node *condition) {
  Node **counters = new_nodes(e, 2), *taken = nodes_of(e, signals)[which];
  counters[!which] = nodes_of(e, signals)[!which];
  counters[which] = add(e->b, taken, resize(e->b, condition, TY_I32, false));
  bind_nodes(e, signals, counters);
  return taken;
}

// The thread that will signal them sets them up. place-sync puts a barrier before the first wait.
void start_signals(Emitter *e) {
  Builder *b = e->b;
  Election election = begin_one_thread(e, always(e));
  for (size_t i = 0; i < e->signals.count; i++) {
    Value signals = result(e->signals.at[i], 0);
    Node **counters = new_nodes(e, 2);
    counters[PROMISED] = counters[AWAITED] = i32(b, 0);
    bind_nodes(e, signals, counters);
    for (int j = 0; j < count_of(signals); j++)
      effect(b, TY_NONE, "nvvm.mbarrier.init",
             NODES(pointer_to(b, mbarrier(e, signals, i32(b, j)), SPACE_SHARED), i32(b, 1)));
  }
  if (ops_of_kind(b->arena, e->func, OP_TMA_LOAD).count)
    emit_proxy_fence(e);
  end_one_thread(e, election);
}

Node *next_signal(Emitter *e, Value signals, Node *condition) {
  return mbarrier(e, signals, take(e, signals, PROMISED, condition));
}

void emit_wait_signal(Emitter *e, Op op) {
  Builder *b = e->b;
  Value signals = operand(op, 0);
  for (int i = 1; i < operand_count(op); i++) {
    Value value = operand(op, i);
    Words words = is_tensor(value) ? pack(b, node_count(e, value), nodes_of(e, value)) : (Words){0};
    for (int j = 0; j < words.count; j++)
      force(b, words.at[j]);
  }
  Node *counter = take(e, signals, AWAITED, constant(b, TY_I1, !has_attr(op, "peek")));
  Node *phase = and_imm(b, shift(b, counter, -log2_of((uint64_t)count_of(signals))), 1);
  Node *address = pointer_to(b, mbarrier(e, signals, counter), SPACE_SHARED);
  Loop loop = begin_loop(b, 0, NULL);
  end_loop(b, &loop, bit_xor(b, effect(b, TY_I1, "nvvm.mbarrier.try_wait", NODES(address, phase)), always(e)),
           0, NULL);
  if (has_attr(op, "tensor_fence"))
    emit_tensor_fence(e, "after");
}
