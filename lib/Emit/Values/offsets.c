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

Node **widen_offsets(Emitter *e, Value offset, const Layout *layout) {
  Node **narrow = nodes_in(e, offset, layout);
  int count = layout_registers(layout);
  if (ty_of(offset) != TY_I32 || count == 1)
    return narrow;
  uint32_t shared = unwrapped_registers(e, offset, layout);
  Node **wide = new_nodes(e, count);
  for (int reg = 0; reg < count; reg++)
    wide[reg] = widened_like(e->b, narrow[reg], narrow[(uint32_t)reg & ~shared]);
  return wide;
}
