// Reductions, one index bit of the axis at a time. A bit that selects registers is folded in the thread, and
// one that selects lanes by a shuffle. The bits that select warps go through shared memory, and come back as
// the other kinds.
#include "Emit/Memory/rows.h"

static Rows reduce_within_warps(Rows rows, uint32_t axis) {
  for (int bit = 0; bit < rows.layout.reg.bits;) {
    if (rows.layout.reg.image[bit] & axis)
      rows = fold_register_bit(&rows, bit, false);
    else
      bit++;
  }
  for (int bit = LANE_BITS; bit--;) {
    if (!(rows.layout.thread.image[bit] & axis))
      continue;
    Rows other = from_lane(&rows, "bfly", i32(rows.e->b, 1 << bit));
    for (int reg = 0; reg < layout_registers(&rows.layout); reg++)
      combine(&rows, row(&rows, reg), row(&other, reg), row(&other, reg));
    rows = other;
    rows.layout.thread.image[bit] = 0;
  }
  return rows;
}

// Every warp reads all the warps' partial results: a few into each thread, and the rest across idle lanes.
static Rows gather_partials(const Rows *rows, uint32_t axis) {
  enum { REGISTER_BITS = 2 };
  Layout gathered = rows->layout;
  BitMap order = {0};
  for (int bit = LANE_BITS; bit < gathered.thread.bits; bit++) {
    uint32_t basis = gathered.thread.image[bit], idle = bitmap_idle(&gathered.thread) & low_mask(LANE_BITS);
    if (!(basis & axis))
      continue;
    if (order.bits >= REGISTER_BITS && idle)
      gathered.thread.image[log2_of(idle)] = basis;
    else
      bitmap_push(&gathered.reg, basis);
    gathered.thread.image[bit] = 0;
    bitmap_push(&order, basis);
  }
  int bits = index_bits_of(first_src(rows->op));
  bitmap_push_bits(&order, low_mask(bits) & ~axis);
  BitMap side_by_side = bitmap_invert(&order, bits);
  return exchange_rows(rows, &gathered, &side_by_side);
}

void emit_reduce(Emitter *e, Op op) {
  uint32_t axis = axis_mask(op);
  Rows rows = reduce_within_warps(operand_rows(e, op), axis);
  if (warp_bits_in(&rows.layout, axis))
    rows = reduce_within_warps(gather_partials(&rows, axis), axis);
  for (int i = 0; i < rows.width; i++)
    bind_nodes(e, result(op, i), column(&rows, i));
}
