// The ops that only rearrange or compute values. An index tensor is computed afresh in each layout that wants
// it.
#include "Emit/Values/values.h"
#include "IR/descriptors.h"

#include <string.h>

static Node **repeated(const Emitter *e, Node *node, int count) {
  Node **nodes = new_nodes(e, count);
  for (int i = 0; i < count; i++)
    nodes[i] = node;
  return nodes;
}

// For a poison.
static Node **any_descriptor(Emitter *e, Value value) {
  int rank = descriptor_rank(value);
  Node **fields = new_nodes(e, node_count(e, value));
  fields[BASE_FIELD] = constant(e->b, TY_I64, 0);
  for (int dim = 0; dim < rank; dim++) {
    fields[extent_field(dim)] = constant(e->b, TY_I32, 0);
    fields[stride_field(rank, dim)] = constant(e->b, TY_I64, 0);
  }
  fields[last_field(rank)] = constant(e->b, is_tensor_map(value) ? TY_I64 : TY_I1, 0);
  return fields;
}

static Node **select_descriptor(Emitter *e, Op op) {
  int count = node_count(e, result_of(op));
  Node **fields = new_nodes(e, count);
  for (int i = 0; i < count; i++)
    fields[i] = choose(e->b, scalar_of(e, get_condition(op)), nodes_of(e, get_true_value(op))[i],
                       nodes_of(e, get_false_value(op))[i]);
  return fields;
}

// The bits that pick the part count as further registers, of which the last are wanted.
static Node **part_of_index_tensor(Emitter *e, Op op, const Layout *layout) {
  BitMap map = source_index_map(op);
  Layout source = layout_map(layout, &map);
  bitmap_push_bits(&source.reg, (uint32_t)int_attr(op, ATTR_VALUE, 0));
  return nodes_in(e, get_src(op), &source) + layout_registers(&source) - layout_registers(layout);
}

static Node **compute(Emitter *e, Op op, const Layout *layout) {
  Builder *b = e->b;
  Value value = result_of(op);
  int count = layout_registers(layout);
  OpKind kind = kind_of(op);
  if (is_descriptor(value))
    return kind == OP_SELECT ? select_descriptor(e, op) : any_descriptor(e, value);
  int64_t bits = 0;
  switch (kind) {
  case OP_CONSTANT:
  case OP_POISON:
    constant_bits(value, &bits);
    return repeated(e, constant(b, stored_as(ty_of(value)), bits), count);
  case OP_GET_PROGRAM_ID:
  case OP_GET_NUM_PROGRAMS:
    return repeated(e,
                    special_register(e, FORMAT(b, "%sctaid.%c", kind == OP_GET_PROGRAM_ID ? "" : "n",
                                               "xyz"[int_attr(op, ATTR_AXIS, 0)])),
                    1);
  case OP_FIELD: return nodes_of(e, get_descriptor(op)) + int_attr(op, ATTR_INDEX, 0);
  case OP_UNSPLAT: return nodes_of(e, get_src(op));
  case OP_SPLAT:
  case OP_MATERIALIZE: return nodes_in(e, get_src(op), layout);
  case OP_MAKE_RANGE: {
    Node **nodes = new_nodes(e, count),
         *first = add_imm(b, thread_index(e, layout), int_attr(op, ATTR_START, 0));
    for (int reg = 0; reg < count; reg++)
      nodes[reg] = add_imm(b, first, bitmap_apply(&layout->reg, (uint32_t)reg));
    return nodes;
  }
  case OP_ADDPTR: {
    Node **pointers = nodes_in(e, get_ptr(op), layout);
    Node **offsets = nodes_in(e, get_offset(op), layout);
    return advance_pointers(e, op, count, pointers, widen_offsets(e, get_offset(op), layout, offsets));
  }
  case OP_EXTSI: {
    Node **wide = widen_offsets(e, operand(op, 0), layout, nodes_in(e, operand(op, 0), layout));
    return emit_without_repeats(e, op, layout, &wide);
  }
  case OP_PART: return part_of_index_tensor(e, op, layout);
  case OP_BROADCAST:
  case OP_EXPAND_DIMS:
  case OP_RESHAPE:
  case OP_TRANS: {
    BitMap map = source_index_map(op);
    Layout source = layout_map(layout, &map);
    return nodes_in(e, get_src(op), &source);
  }
  default: {
    Node ***operands = NEW(b->arena, Node **, operand_count(op));
    for (int i = 0; i < operand_count(op); i++)
      operands[i] = nodes_in(e, operand(op, i), layout);
    return emit_without_repeats(e, op, layout, operands);
  }
  }
}

static Node **index_tensor_in(Emitter *e, Value value, const Layout *layout) {
  struct {
    const void *value;
    Layout layout;
  } key;
  memset(&key, 0, sizeof key);
  key.value = value.ptr;
  key.layout = *layout;
  Node **nodes = (Node **)map_find(&e->index_tensors, &key, sizeof key);
  if (!nodes) {
    MlirLocation user = e->b->loc;
    e->b->loc = loc_of(definer(value));
    nodes = compute(e, definer(value), layout);
    e->b->loc = user;
    *map_slot(&e->index_tensors, &key, sizeof key) = (void *)nodes;
  }
  return nodes;
}

Node **nodes_in(Emitter *e, Value value, const Layout *layout) {
  if (!is_tensor(value))
    return repeated(e, scalar_of(e, value), layout_registers(layout));
  Layout own;
  if (get_layout(value, &own))
    return renamed(e, nodes_of(e, value), &own, layout);
  own = layout_compact(layout);
  return renamed(e, index_tensor_in(e, value, &own), &own, layout);
}

void emit_pure_value(Emitter *e, Op op) {
  Layout layout = layout_replicated(thread_bits(e->c));
  // An index tensor waits until a user says in which layout.
  if (get_layout(result_of(op), &layout) || !is_tensor(result_of(op)))
    bind_nodes(e, result_of(op), compute(e, op, &layout));
}

void emit_part(Emitter *e, Op op) {
  Layout whole;
  if (!get_layout(get_src(op), &whole))
    return; // An index tensor waits for its users.
  uint32_t mask = (uint32_t)int_attr(op, ATTR_MASK, 0), value = (uint32_t)int_attr(op, ATTR_VALUE, 0);
  Node **nodes = new_nodes(e, node_count(e, result_of(op)));
  for (int reg = 0, taken = 0; reg < layout_registers(&whole); reg++)
    if ((bitmap_apply(&whole.reg, (uint32_t)reg) & mask) == value)
      nodes[taken++] = nodes_of(e, get_src(op))[reg];
  bind_nodes(e, result_of(op), nodes);
  if (has_attr(op, ATTR_NOW))
    compute_now(e, result_of(op));
}

// A tensor whose last dimension is 2, with the two of each pair in one thread.
typedef struct {
  Layout own;
  Layout paired; // With each pair in neighbouring registers.
  Layout half;   // Of one of each pair.
  int count;     // Of pairs in a thread.
} Pairs;

static Pairs describe_pairs(const Emitter *e, Value tensor) {
  Pairs pairs = {.own = layout_of(e->c, tensor)};
  pairs.paired = pairs.own;
  bitmap_move(&pairs.paired.reg, bitmap_find(&pairs.paired.reg, 1), 0);
  BitMap drop = bitmap_without(index_bits_of(tensor), 1);
  Layout half = layout_map(&pairs.paired, &drop);
  pairs.half = layout_compact(&half);
  pairs.count = layout_registers(&pairs.half);
  return pairs;
}

void emit_join(Emitter *e, Op op) {
  Pairs pairs = describe_pairs(e, result_of(op));
  Node **left = nodes_in(e, get_lhs(op), &pairs.half);
  Node **right = nodes_in(e, get_rhs(op), &pairs.half);
  Node **both = new_nodes(e, 2 * pairs.count), **at = both;
  for (int i = 0; i < pairs.count; i++) {
    *at++ = left[i];
    *at++ = right[i];
  }
  bind_nodes(e, result_of(op), renamed(e, both, &pairs.paired, &pairs.own));
}

void emit_split(Emitter *e, Op op) {
  Pairs pairs = describe_pairs(e, get_src(op));
  Node **both = nodes_in(e, get_src(op), &pairs.paired);
  for (int side = 0; side < result_count(op); side++) {
    Node **one = new_nodes(e, pairs.count);
    for (int i = 0; i < pairs.count; i++)
      one[i] = both[2 * i + side];
    bind_nodes(e, result(op, side), one);
  }
}

void emit_unpack_fp4(Emitter *e, Op op) {
  Pairs pairs = describe_pairs(e, result_of(op));
  Node **both = unpack_fp4(e, pairs.count, nodes_in(e, get_src(op), &pairs.half), ty_of(result_of(op)));
  bind_nodes(e, result_of(op), renamed(e, both, &pairs.paired, &pairs.own));
}
