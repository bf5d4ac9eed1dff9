#include "Analysis/scratch.h"

#include "Analysis/divergence.h"
#include "IR/descriptors.h"
#include "Layout/shared.h"

Layout layout_of(const Compile *c, Value value) {
  Layout layout;
  return get_layout(value, &layout) ? layout : layout_replicated(thread_bits(c));
}

uint32_t axis_mask(Op op) {
  Shape shape = shape_of(first_src(op));
  return shape_dim_mask(&shape, (int)int_attr(op, ATTR_AXIS, 0));
}

uint32_t warp_bits_in(const Layout *layout, uint32_t index_bits) {
  return bitmap_apply(&layout->thread, ~low_mask(LANE_BITS)) & index_bits;
}

// Index bits of a reduction's results, one set for each warp.
static int partial_bits(const Compile *c, Op reduce) {
  Layout layout = layout_of(c, first_src(reduce));
  return index_bits_of(result_of(reduce)) + __builtin_popcount(warp_bits_in(&layout, axis_mask(reduce)));
}

static Scratch fixed(int bytes) { return (Scratch){bytes, bytes, bytes}; }

static Scratch for_conversion(const Compile *c, Op op) {
  Layout from = layout_of(c, get_src(op)), to = layout_of(c, result_of(op));
  if (layout_move_kind(&from, &to) != MOVE_SHARED)
    return fixed(0);
  int bytes = ty_bytes(ty_of(result_of(op))) << index_bits_of(result_of(op));
  // Rounds over registers that both layouts have cost only barriers; any others also leave threads idle.
  uint32_t common = bitmap_span(&from.reg) & bitmap_apply(&to.reg, ~low_mask(SPARED_REGISTER_BITS));
  return (Scratch){bytes >> to.reg.bits, bytes >> __builtin_popcount(common), bytes};
}

static bool crosses_warps(const Compile *c, Op op) {
  Layout layout = layout_of(c, first_src(op));
  return warp_bits_in(&layout, axis_mask(op));
}

static Scratch for_reduction(const Compile *c, Op op) {
  int bytes = 0;
  FOR_EACH_OPERAND (src, get_srcs(op))
    bytes += max_int(ty_bytes(ty_of(src)) << partial_bits(c, op), VECTOR_BYTES);
  return fixed(bytes);
}

Layout scan_totals(const Compile *c, Op op) {
  Layout layout = layout_of(c, first_src(op));
  uint32_t warps = warp_bits_in(&layout, axis_mask(op)), summed = axis_mask(op) & ((warps & -warps) - 1);
  BitMap rest = bitmap_identity(index_bits_of(first_src(op)));
  for (int bit = 0; bit < rest.bits; bit++)
    rest.image[bit] &= ~summed;
  layout = layout_map(&layout, &rest);
  return layout_compact(&layout);
}

int exchanged_bytes(const Layout *layout, Value src) {
  int bits = __builtin_popcount(bitmap_span(&layout->reg) | bitmap_span(&layout->thread));
  return max_int(ty_bytes(ty_of(src)) << bits, VECTOR_BYTES);
}

static int exchanged_by(Op op, const Layout *layout) {
  int bytes = 0;
  FOR_EACH_OPERAND (src, get_srcs(op))
    bytes += exchanged_bytes(layout, src);
  return bytes;
}

bool totals_fit_in_lanes(const Layout *totals, Op op) {
  enum { MOST_BYTES = 4096 }; // More might need rounds.
  uint32_t left = axis_mask(op) & (bitmap_span(&totals->reg) | warp_bits_in(totals, ~0U));
  uint32_t up_to_warps = left & (2 * highest_bit(warp_bits_in(totals, axis_mask(op))) - 1);
  return exchanged_by(op, totals) <= MOST_BYTES &&
         __builtin_popcount(up_to_warps) <=
             __builtin_popcount(bitmap_idle(&totals->thread) & low_mask(LANE_BITS));
}

// Unless its totals fit in lanes, a scan takes a line of slots for each that a thread has.
static Scratch for_scan(const Compile *c, Op op) {
  enum { MOST_TOTAL_BITS = 8 };
  Layout totals = scan_totals(c, op);
  if (totals_fit_in_lanes(&totals, op))
    return fixed(exchanged_by(op, &totals));
  int line = SCAN_SLOT_BYTES << totals.thread.bits;
  return (Scratch){line, line, line * get_srcs(op).count << min_int(totals.reg.bits, MOST_TOTAL_BITS)};
}

Scratch scratch_of(const Compile *c, Op op) {
  switch (kind_of(op)) {
  case OP_CONVERT: return for_conversion(c, op);
  case OP_REDUCE: return crosses_warps(c, op) ? for_reduction(c, op) : fixed(0);
  case OP_SCAN: return crosses_warps(c, op) ? for_scan(c, op) : fixed(0);
  case OP_MAKE_TENSOR_DESCRIPTOR:
    return fixed(is_tensor_map(result_of(op)) && !has_attr(op, MARK_POOLED) ? TENSOR_MAP_BYTES : 0);
  case OP_LOAD: return fixed(is_polled_for_all(c->arena, op) ? ty_bytes(ty_of(result_of(op))) : 0);
  case OP_ATOMIC_RMW:
  case OP_ATOMIC_CAS:
  case OP_ATOMIC_LOAD:
  case OP_ATOMIC_POLL: {
    // One thread of those that hold an element does the work, and tells the others.
    Value old = result_of(op);
    Layout layout = layout_of(c, old);
    bool told = is_used(old) || int_attr(op, ATTR_SEM, 0) == ORDER_ACQUIRE || kind_of(op) == OP_ATOMIC_POLL;
    return fixed(told && bitmap_idle(&layout.thread) ? ty_bytes(ty_of(old)) << index_bits_of(old) : 0);
  }
  default: return fixed(0);
  }
}
