// Adding an offset to a pointer. Elements a constant distance apart can share one address, with the distance
// as an immediate; but only if their 32-bit offsets do not wrap between one and the other.
#include "Emit/Values/values.h"

// The registers along which the offset is known not to wrap.
static uint32_t unwrapped_registers(Emitter *e, Value offset, const Layout *layout) {
  Range range = range_of(&e->ranges, offset);
  if (range.most - range.least <= INT32_MAX)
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

Node **advance_pointers(Emitter *e, Op op, const Layout *layout, Node **pointers, Node **offsets) {
  Value offset = get_offset(op);
  int count = layout_registers(layout);
  if (ty_of(offset) == TY_I32 && count > 1) {
    uint32_t shared = unwrapped_registers(e, offset, layout);
    Node **wide = new_nodes(e, count);
    for (int reg = 0; reg < count; reg++)
      wide[reg] = widened_like(e->b, offsets[reg], offsets[(uint32_t)reg & ~shared]);
    offsets = wide;
  }
  return emit_elementwise(e, op, count, (Node * *[]){pointers, offsets});
}
