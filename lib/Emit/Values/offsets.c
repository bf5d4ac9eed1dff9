// Widening offsets to 64 bits. Elements a constant distance apart can share one address, with the distance
// as an immediate; but only if their 32-bit offsets do not wrap between one and the other.
#include "Emit/Values/values.h"

uint32_t unwrapped_registers(Emitter *e, Value offset, const Layout *layout) {
  Range range = range_of(&e->ranges, offset);
  if ((uint64_t)range.most - (uint64_t)range.least <= (uint64_t)INT64_MAX >> (64 - ty_bits(ty_of(offset))))
    return low_mask(layout->reg.bits);
  uint32_t bits = axis_bits_without_wrap(sure_axis_of(&e->axes, offset)), registers = 0;
  for (int bit = 0; bit < layout->reg.bits; bit++)
    if (layout->reg.image[bit] & bits)
      registers |= 1U << bit;
  return registers;
}

static Node *widened_like(Builder *b, Node *offset, Node *neighbour) {
  int64_t own, theirs;
  if (without_constant(offset, &own) != without_constant(neighbour, &theirs))
    return resize(b, offset, TY_I64, true);
  return add_imm(b, resize(b, neighbour, TY_I64, true), (int32_t)(own - theirs));
}

Node **widen_offsets(Emitter *e, Value offset, const Layout *layout, Node **narrow) {
  int count = layout_registers(layout);
  if (ty_of(offset) != TY_I32 || count == 1)
    return narrow;
  uint32_t shared = unwrapped_registers(e, offset, layout);
  Node **wide = new_nodes(e, count);
  for (int reg = 0; reg < count; reg++)
    wide[reg] = widened_like(e->b, narrow[reg], narrow[(uint32_t)reg & ~shared]);
  return wide;
}

static int count_distinct(const Emitter *e, int count, Node **nodes) {
  Map seen = {.arena = e->c->arena};
  int distinct = 0;
  for (int i = 0; i < count; i++) {
    distinct += !map_get(&seen, nodes[i]);
    map_set(&seen, nodes[i], &seen);
  }
  return distinct;
}

// Of a sum of 64 bits, the term that more elements share goes into their pointer first.
Node **advance_pointers(Emitter *e, Op op, int count, Node **pointers, Node **offsets) {
  Node **terms[] = {new_nodes(e, count), new_nodes(e, count)}, **sums = new_nodes(e, count);
  int64_t *constants = NEW(e->c->arena, int64_t, count);
  for (int i = 0; i < count; i++) {
    sums[i] = without_constant(offsets[i], &constants[i]);
    if (!sums[i] || sums[i]->kind != NODE_ADD || sums[i]->type != TY_I64)
      return emit_elementwise(e, op, count, (Node * *[]){pointers, offsets});
    terms[0][i] = sums[i]->in[0];
    terms[1][i] = sums[i]->in[1];
  }
  int distinct[] = {count_distinct(e, count, terms[0]), count_distinct(e, count, terms[1])};
  int shared = distinct[1] < distinct[0];
  if (2 * distinct[shared] > count_distinct(e, count, sums))
    return emit_elementwise(e, op, count, (Node * *[]){pointers, offsets});
  for (int i = 0; i < count; i++)
    terms[!shared][i] = add_imm(e->b, terms[!shared][i], constants[i]);
  return advance_pointers(e, op, count, advance_pointers(e, op, count, pointers, terms[shared]),
                          terms[!shared]);
}
