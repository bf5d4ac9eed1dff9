#include "Transforms/Layouts/layout_graph.h"

#include "Analysis/scratch.h"
#include "IR/descriptors.h"
#include "Layout/tensor_memory.h"
#include "Mma/mma.h"

typedef struct {
  LayoutGraph graph;
  Map ports; // Of each data tensor's definition.
} Builder;

static int64_t weight_of(MlirBlock block) {
  enum { TRIP_BITS = 3, DEEPEST = 5 }; // A loop is taken to run eight times.
  return (int64_t)1 << TRIP_BITS * min_int(loop_depth(first_op(block)), DEEPEST);
}

static int add_node(Builder *b, Op op, Value frame) {
  PUSH(b->graph.c->arena, b->graph.nodes,
       (LayoutNode){.op = op, .bits = index_bits_of(frame), .weight = weight_of(block_of(op))});
  return (int)b->graph.nodes.count - 1;
}

static Port whole(const Builder *b, int node) {
  return (Port){node, bitmap_identity(b->graph.nodes.at[node].bits)};
}

static void define(Builder *b, Value value, Port port) {
  if (!is_tensor(value))
    return;
  PUSH(b->graph.c->arena, b->graph.definitions, (Definition){value, port});
  map_set(&b->ports, value.ptr, arena_copy(b->graph.c->arena, &port, sizeof port));
}

static void use(Builder *b, Op user, int index, Port port) {
  Value value = operand(user, index);
  if (!is_tensor(value))
    return;
  const Port *from = map_get(&b->ports, value.ptr);
  PUSH(b->graph.c->arena, b->graph.edges,
       (LayoutEdge){from ? *from : (Port){.node = NO_NODE}, port, user, index,
                    weight_of(defining_block(value))});
}

static bool makes_index_tensor(const Builder *b, Op op) {
  FOR_EACH_OPERAND (value, all_operands(op))
    if (map_get(&b->ports, value.ptr))
      return false;
  return keeps_index_tensors(op);
}

static void fix(Builder *b, int node, Layout layout) {
  b->graph.nodes.at[node].fixed = true;
  b->graph.nodes.at[node].layout = layout_compact(&layout);
}

static void add_mma(Builder *b, Op op) {
  MmaPlan plan = get_plan(b->graph.c, op);
  for (MmaOperand which = MMA_A; which <= last_mma_operand(op); which++) {
    Value value = mma_operand(op, which);
    if (!is_tensor(value))
      continue;
    int node = add_node(b, op, value);
    fix(b, node, plan.form->gen->layout(&plan, which));
    use(b, op, get_inputs(op, mma_inputs[which]).first, whole(b, node));
    if (which == MMA_ACC)
      define(b, result_of(op), whole(b, node));
  }
}

// A gather may move to a loader, which converts nothing. So other users of the same numbers had better do
// that.
static void add_rows(Builder *b, Op op) {
  enum { GATHER_WEIGHT = 16 };
  int node = add_node(b, op, get_rows(op));
  fix(b, node, layout_of_rows(index_bits_of(get_rows(op)), thread_bits(b->graph.c)));
  use(b, op, get_inputs(op, IN_ROWS).first, whole(b, node));
  if (kind_of(op) == OP_TMA_LOAD)
    b->graph.edges.at[b->graph.edges.count - 1].weight *= GATHER_WEIGHT;
}

// The frame is the largest tensor that the op has.
static Value frame_of(Op op) {
  OpKind kind = kind_of(op);
  if (result_count(op) && is_tensor(result_of(op)) && kind != OP_REDUCE && kind != OP_SPLIT)
    return result_of(op);
  FOR_EACH_OPERAND (value, all_operands(op))
    if (is_tensor(value))
      return value;
  return (Value){0};
}

static void add_op(Builder *b, Op op) {
  Value frame = frame_of(op);
  if (!frame.ptr || kind_of(op) == OP_BOX || makes_index_tensor(b, op))
    return;
  OpKind kind = kind_of(op);
  int node = add_node(b, op, frame), bits = index_bits_of(frame);
  Port in = whole(b, node), out = in;
  if (kind == OP_BROADCAST || kind == OP_TRANS)
    in.map = source_index_map(op);
  else if (kind == OP_REDUCE)
    out.map = bitmap_without(bits, axis_mask(op));
  else if (kind == OP_JOIN || kind == OP_UNPACK_FP4)
    in.map = bitmap_without(bits, 1);
  else if (kind == OP_SPLIT)
    out.map = bitmap_without(bits, 1);
  b->graph.nodes.at[node].pairs = kind == OP_JOIN || kind == OP_UNPACK_FP4 || kind == OP_SPLIT;
  if ((kind == OP_READ || kind == OP_WRITE) && space_of(get_view(op)) == SPACE_TENSOR) {
    BitMap placement = placement_of(get_view(op));
    fix(b, node, tensor_memory_layout(&placement, thread_bits(b->graph.c)));
  }
  for (int i = 0; i < operand_count(op); i++) {
    // What is printed together need not have one shape.
    bool has_own_frame = kind == OP_PRINT && i > 0 && is_tensor(operand(op, i));
    use(b, op, i, has_own_frame ? whole(b, add_node(b, op, operand(op, i))) : in);
  }
  for (int i = 0; i < result_count(op); i++)
    define(b, result(op, i), out);
}

static void add_block(Builder *b, MlirBlock block);

// A *slot* is one of the values that control flow passes on. All that go into it or come out have one layout.
static Port add_slot(Builder *b, Op op, Value value) {
  if (!is_tensor(value))
    return (Port){.node = NO_NODE};
  Port slot = whole(b, add_node(b, op, value));
  define(b, value, slot);
  return slot;
}

static void use_in_slots(Builder *b, Operands values, const Port *slots) {
  for (int i = 0; i < values.count; i++)
    use(b, values.op, values.first + i, slots[i]);
}

static void add_region(Builder *b, MlirBlock block, const Port *yields_to) {
  add_block(b, block);
  if (block.ptr)
    use_in_slots(b, get_values(terminator(block)), yields_to);
}

static void add_if(Builder *b, Op op) {
  Port *slots = NEW(b->graph.c->arena, Port, result_count(op));
  for (int i = 0; i < result_count(op); i++)
    slots[i] = add_slot(b, op, result(op, i));
  add_region(b, region_of(op, REGION_THEN), slots);
  add_region(b, region_of(op, REGION_ELSE), slots);
}

static void add_for(Builder *b, Op op) {
  Port *slots = NEW(b->graph.c->arena, Port, carried_count(op));
  for (int i = 0; i < carried_count(op); i++) {
    slots[i] = add_slot(b, op, carried_argument(op, i));
    define(b, result(op, i), slots[i]);
  }
  use_in_slots(b, get_inits(op), slots);
  add_region(b, body_of(op), slots);
}

// One set of slots leads into the test, and another out of it: to the rest of the loop, or past its end.
static void add_while(Builder *b, Op op) {
  MlirBlock test = region_of(op, REGION_TEST), repeat = region_of(op, REGION_REPEAT);
  Port *entering = NEW(b->graph.c->arena, Port, argument_count(test));
  for (int i = 0; i < argument_count(test); i++)
    entering[i] = add_slot(b, op, argument(test, i));
  use_in_slots(b, get_inits(op), entering);
  Port *leaving = NEW(b->graph.c->arena, Port, argument_count(repeat));
  for (int i = 0; i < argument_count(repeat); i++) {
    leaving[i] = add_slot(b, op, argument(repeat, i));
    define(b, result(op, i), leaving[i]);
  }
  add_region(b, test, leaving);
  add_region(b, repeat, entering);
}

static void add_block(Builder *b, MlirBlock block) {
  FOR_EACH_OP (op, block)
    switch (kind_of(op)) {
    case OP_IF: add_if(b, op); break;
    case OP_FOR: add_for(b, op); break;
    case OP_WHILE: add_while(b, op); break;
    case OP_MMA: add_mma(b, op); break;
    default:
      if (moves_rows(op))
        add_rows(b, op);
      else if (!is_terminator(op))
        add_op(b, op);
    }
}

LayoutGraph build_layout_graph(Compile *c, Op func) {
  Builder b = {{.c = c, .axes = analyse_axes(c->arena, func)}, {.arena = c->arena}};
  add_block(&b, body_of(func));
  LayoutGraph *graph = &b.graph;
  for (size_t i = 0; graph->nodes.at && i < graph->edges.count; i++) {
    const LayoutEdge *edge = &graph->edges.at[i];
    if (edge->from.node == NO_NODE)
      continue;
    PUSH(c->arena, graph->nodes.at[edge->from.node].edges, (int)i);
    PUSH(c->arena, graph->nodes.at[edge->to.node].edges, (int)i);
  }
  return *graph;
}
