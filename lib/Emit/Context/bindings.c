// The nodes that stand for each value.
#include "Emit/Context/emitter.h"
#include "IR/descriptors.h"

void bind_nodes(Emitter *e, Value value, Node **nodes) { map_set(&e->values, value.ptr, (void *)nodes); }

void bind_scalar(Emitter *e, Value value, Node *node) { bind_nodes(e, value, copy_nodes(e, 1, &node)); }

Node **nodes_of(const Emitter *e, Value value) { return (Node **)map_get(&e->values, value.ptr); }

// A descriptor has a node for each of its fields.
int node_count(const Emitter *e, Value value) {
  if (is_descriptor(value))
    return last_field(descriptor_rank(value)) + 1;
  Layout layout = layout_of(e->c, value);
  return layout_registers(&layout);
}

Node **renamed(const Emitter *e, Node **nodes, const Layout *from, const Layout *to) {
  if (bitmap_equal(&from->reg, &to->reg))
    return nodes;
  BitMap holder = bitmap_invert(&from->reg, MAX_BITS), source = bitmap_compose(&holder, &to->reg);
  Node **moved = new_nodes(e, layout_registers(to));
  for (int reg = 0; reg < layout_registers(to); reg++)
    moved[reg] = nodes[bitmap_apply(&source, (uint32_t)reg)];
  return moved;
}

Node *thread_index(Emitter *e, const Layout *layout) {
  return apply_bitmap(e->b, &layout->thread, e->thread);
}

Node *thread_bits_are(Emitter *e, uint32_t mask, uint32_t value) {
  return compare(e->b, CMP_EQ, and_imm(e->b, e->thread, mask), i32(e->b, value));
}

Node *is_first_holder(Emitter *e, const Layout *layout) {
  return thread_bits_are(e, bitmap_idle(&layout->thread), 0);
}

void compute_now(Emitter *e, Value value) {
  Words words = pack(e->b, node_count(e, value), nodes_of(e, value));
  for (int i = 0; i < words.count; i++)
    force(e->b, words.at[i]);
}

void call_region(Emitter *e, Op op, Node *const *arguments, Node **results) {
  MlirBlock body = body_of(op);
  for (int i = 0; i < argument_count(body); i++)
    bind_scalar(e, argument(body, i), arguments[i]);
  e->emit_block(e, body);
  FOR_EACH_OPERAND (value, get_values(terminator(body)))
    *results++ = scalar_of(e, value);
}
