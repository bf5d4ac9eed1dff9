// Branches and loops. What crosses an edge does so as one flat list of nodes: each value's registers, with
// narrow elements packed into words, and then the counters of every queue of signals that the branch or the
// loop uses. `gather` makes such a list, and `scatter` takes one apart.
#include "Emit/Kernel/kernel.h"

#include <assert.h>

// To pack what a load has just been asked for would be to wait for it.
static bool stays_unpacked(Op control, int index) {
  Value next = kind_of(control) == OP_FOR ? carried_next(control, index) : (Value){0};
  return next.ptr && defined_by(next, OP_LOAD) && has_attr(definer(next), MARK_UNPACKED);
}

// `value` is the one with that index among those that cross an edge of `control`.
static int words_of(const Emitter *e, Op control, int index, Value value) {
  int bits = ty_bits(ty_of(value)), count = node_count(e, value);
  bool is_packed = (bits == 8 || bits == 16) && count * bits >= 32 && !stays_unpacked(control, index);
  return is_packed ? count * bits / 32 : count;
}

static OpList queues_used_in(const Emitter *e, Op control) {
  OpList queues = {0};
  if (!e->signals.count)
    return queues;
  Map used = {.arena = e->c->arena};
  FOR_EACH_IN (op, e->c, control)
    FOR_EACH_OPERAND (value, all_operands(op))
      if (defined_by(value, OP_SIGNALS))
        map_set(&used, definer(value).ptr, &used);
  FOR_EACH (queue, e->signals)
    if (map_get(&used, queue.ptr))
      PUSH(e->c->arena, queues, queue);
  return queues;
}

static NodeList gather(Emitter *e, Op control, Operands values) {
  NodeList list = {0};
  for (int i = 0; i < values.count; i++) {
    Value value = operand_at(values, i);
    bool enters_for = kind_of(values.op) == OP_FOR;
    Words words = {node_count(e, value), TY_NONE,
                   enters_for ? nodes_entering_loop(e, value, carried_argument(control, i))
                              : nodes_of(e, value)};
    if (words_of(e, control, i, value) < words.count)
      words = pack(e->b, words.count, words.at);
    for (int j = 0; j < words.count; j++)
      PUSH(e->c->arena, list, stays_unpacked(control, i) ? in_low_part(e->b, words.at[j]) : words.at[j]);
  }
  OpList queues = queues_used_in(e, control);
  FOR_EACH (queue, queues)
    for (int i = 0; i < SIGNAL_COUNTERS; i++)
      PUSH(e->c->arena, list, nodes_of(e, result_of(queue))[i]);
  return list;
}

// Returns the nodes that are left.
static Node **scatter_value(Emitter *e, Op control, int index, Value value, Node **nodes) {
  int count = node_count(e, value), used = words_of(e, control, index, value);
  assert(nodes || (!used && !count));
  Node **values = nodes;
  if (used < count) {
    values = new_nodes(e, count);
    unpack(e->b, (Words){used, TY_I32, nodes}, ty_of(value), count, values);
  } else if (stays_unpacked(control, index)) {
    values = new_nodes(e, count);
    for (int i = 0; i < count; i++)
      values[i] = from_low_part(e->b, nodes[i], stored_as(ty_of(value)));
  }
  bind_nodes(e, value, values);
  return used ? nodes + used : nodes;
}

static void scatter_counters(Emitter *e, Op control, Node **nodes) {
  OpList queues = queues_used_in(e, control);
  FOR_EACH (queue, queues) {
    bind_nodes(e, result_of(queue), nodes);
    nodes += SIGNAL_COUNTERS;
  }
}

static void scatter_to_results(Emitter *e, Op control, Node **nodes) {
  for (int i = 0; i < result_count(control); i++)
    nodes = scatter_value(e, control, i, result(control, i), nodes);
  scatter_counters(e, control, nodes);
}

// An scf.for's counter is not among them.
static void scatter_to_arguments(Emitter *e, Op control, MlirBlock block, Node **nodes) {
  int first = kind_of(control) == OP_FOR ? 1 : 0;
  for (int i = first; i < argument_count(block); i++)
    nodes = scatter_value(e, control, i - first, argument(block, i), nodes);
  scatter_counters(e, control, nodes);
}

static NodeList run_region(Emitter *e, Op op, MlirBlock block) {
  e->emit_block(e, block);
  return gather(e, op, block.ptr ? get_values(terminator(block)) : (Operands){0});
}

void emit_if(Emitter *e, Op op) {
  Node ***counters = save_counters(e);
  Branch branch = begin_if(e->b, scalar_of(e, get_condition(op)), true);
  NodeList if_true = run_region(e, op, region_of(op, REGION_THEN));
  begin_else(e->b, &branch, (int)if_true.count, if_true.at);
  restore_counters(e, counters);
  NodeList if_false = run_region(e, op, region_of(op, REGION_ELSE));
  scatter_to_results(e, op, end_if(e->b, &branch, (int)if_false.count, if_false.at));
}

static bool only_advances_pointers(Value offset, int *bytes) {
  FOR_EACH_USE (use, offset) {
    Op user = user_of(use);
    if (kind_of(user) == OP_SPLAT || kind_of(user) == OP_MATERIALIZE) {
      if (!only_advances_pointers(result_of(user), bytes))
        return false;
    } else if (kind_of(user) != OP_ADDPTR || (*bytes && *bytes != pointee_bytes(get_ptr(user)))) {
      return false;
    } else {
      *bytes = pointee_bytes(get_ptr(user));
    }
  }
  return true;
}

// A distance that split-pointers made is carried in bytes, which saves multiplying it on each trip. Returns
// the size of an element, or else 1.
static int carried_scale(Op loop, int index) {
  Value value = carried_argument(loop, index);
  Op next = definer(carried_next(loop, index));
  int bytes = 0;
  if (is_tensor(value) || ty_of(value) != TY_I64 || is_used(result(loop, index)) ||
      kind_of(next) != OP_ADDI || is_null(only_user(result_of(next))))
    return 1;
  FOR_EACH_USE (use, value)
    if (!same_op(user_of(use), next) &&
        (kind_of(user_of(use)) != OP_SPLAT || !only_advances_pointers(result_of(user_of(use)), &bytes)))
      return 1;
  return max_int(bytes, 1);
}

// `convert` is multiply_imm, for bytes, or exact_quotient, for elements again.
static Node **rescale(Emitter *e, Op loop, Node **nodes, int count,
                      Node *(*convert)(Builder *, Node *, int64_t)) {
  Node **scaled = copy_nodes(e, count, nodes), **at = scaled;
  for (int i = 0; i < carried_count(loop); i++) {
    if (carried_scale(loop, i) > 1)
      *at = convert(e->b, *at, carried_scale(loop, i));
    at += words_of(e, loop, i, result(loop, i));
  }
  return scaled;
}

// The counter after the last trip may wrap. These are ways to tell in spite of that, the cheapest first.
static Node *has_next_trip(Emitter *e, Op loop, Node *counter) {
  Builder *b = e->b;
  Node *lower = scalar_of(e, get_lower_bound(loop)), *upper = scalar_of(e, get_upper_bound(loop));
  Node *step = scalar_of(e, get_step(loop)), *next = add(b, counter, step);
  int less = has_attr(loop, ATTR_UNSIGNED_CMP) ? CMP_ULT : CMP_SLT;
  if (equals(step, 1) || spare_trips(&e->ranges, loop))
    return compare(b, less, next, upper);
  if (has_room_above(&e->ranges, loop, 1))
    return compare(b, CMP_ULT, next, upper);
  if (is_constant(step) && step->bits > 0 && !(step->bits & (step->bits - 1))) {
    Node *length = and_imm(b, add_imm(b, subtract(b, upper, lower), step->bits - 1), -step->bits);
    return compare(b, CMP_NE, next, add(b, lower, length));
  }
  Node *has_second_trip = compare(b, CMP_UGT, subtract(b, upper, lower), step);
  return compare(b, less, counter, choose(b, has_second_trip, subtract(b, upper, step), lower));
}

// One test before the loop, and one at its end.
void emit_for(Emitter *e, Op op) {
  Builder *b = e->b;
  Node *lower = scalar_of(e, get_lower_bound(op)), *upper = scalar_of(e, get_upper_bound(op));
  int less = has_attr(op, ATTR_UNSIGNED_CMP) ? CMP_ULT : CMP_SLT;
  NodeList first = gather(e, op, get_inits(op));
  int count = (int)first.count;
  PUSH(b->arena, first, lower);
  Node *runs = has_attr(op, MARK_ALWAYS_RUNS) ? always(e) : compare(b, less, lower, upper);
  Branch guard = is_true(runs) ? (Branch){0} : begin_if(b, runs, true);
  Loop loop = begin_loop(b, count + 1, rescale(e, op, first.at, count + 1, multiply_imm));
  if (has_attr(op, MARK_SELDOM_REPEATS)) // Hoisting would gain nothing, and hold registers for longer.
    stop_hoisting(b);
  bind_scalar(e, counter_of(op), loop.carried[count]);
  scatter_to_arguments(e, op, body_of(op), rescale(e, op, loop.carried, count, exact_quotient));
  NodeList next = run_region(e, op, body_of(op));
  PUSH(b->arena, next, add(b, loop.carried[count], scalar_of(e, get_step(op))));
  Node **results = end_loop(b, &loop, has_next_trip(e, op, loop.carried[count]), count + 1,
                            rescale(e, op, next.at, count + 1, multiply_imm));
  if (guard.join.ptr) {
    begin_else(b, &guard, count, results);
    results = end_if(b, &guard, count, first.at);
  }
  scatter_to_results(e, op, results);
}

void emit_while(Emitter *e, Op op) {
  MlirBlock test = region_of(op, REGION_TEST), repeat = region_of(op, REGION_REPEAT);
  NodeList first = gather(e, op, get_inits(op));
  Loop loop = begin_loop(e->b, (int)first.count, first.at);
  if (has_attr(op, MARK_PROGRAMS)) // A program needs no more registers than it did by itself.
    stop_hoisting(e->b);
  scatter_to_arguments(e, op, test, loop.carried);
  NodeList passed = run_region(e, op, test);
  leave_unless(e->b, &loop, scalar_of(e, get_condition(terminator(test))), (int)passed.count, passed.at);
  scatter_to_arguments(e, op, repeat, passed.at);
  NodeList next = run_region(e, op, repeat);
  scatter_to_results(e, op, end_loop(e->b, &loop, NULL, (int)next.count, next.at));
}
