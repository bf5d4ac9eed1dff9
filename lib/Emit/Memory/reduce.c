// Reductions, one index bit of the axis at a time. A bit that selects registers is folded in the thread, and
// one that selects lanes by a shuffle. The bits that select warps go through shared memory, and come back as
// the other kinds.
#include "Emit/Memory/rows.h"

// The combining function's one op, if it only applies that to its two arguments; or else null.
static Op only_combining_op(Op reduce) {
  MlirBlock body = body_of(reduce);
  Op op = first_op(body);
  bool is_plain = argument_count(body) == 2 && class_of(op) == CLASS_ELEMENTWISE && operand_count(op) == 2 &&
                  is_terminator(next_op(op)) && same_value(yielded(body, 0), result_of(op)) &&
                  same_value(operand(op, 0), argument(body, 0)) &&
                  same_value(operand(op, 1), argument(body, 1));
  return is_plain ? op : (Op){0};
}

// Elements that are masked together are combined first, and masked once: m ? a : z with m ? b : z is
// m ? a + b : z + z.
static Rows fold_with_op(const Rows *rows, int bit, Op op) {
  Layout layout = rows->layout;
  bitmap_remove(&layout.reg, bit);
  Rows folded = rows_like(rows, &layout);
  int count = layout_registers(&layout), low = (int)low_mask(bit);
  Node **sides[] = {new_nodes(rows->e, count), new_nodes(rows->e, count)},
       **masked = new_nodes(rows->e, count);
  for (int reg = 0; reg < count; reg++) {
    int first = (reg & low) | (reg & ~low) << 1;
    Node *x = rows->nodes[first], *y = rows->nodes[first + low + 1];
    if (x->kind == NODE_CHOICE && y->kind == NODE_CHOICE && x->in[0] == y->in[0] && x->in[2] == y->in[2])
      masked[reg] = x;
    sides[0][reg] = masked[reg] ? x->in[1] : x;
    sides[1][reg] = masked[reg] ? y->in[1] : y;
  }
  Node **results = emit_elementwise(rows->e, op, count, sides);
  for (int reg = 0; reg < count; reg++) {
    folded.nodes[reg] = results[reg];
    if (!masked[reg])
      continue;
    Node **filler = &masked[reg]->in[2],
         *both = emit_elementwise(rows->e, op, 1, (Node * *[]){filler, filler})[0];
    folded.nodes[reg] = choose(rows->e->b, masked[reg]->in[0], results[reg], both);
  }
  return folded;
}

// Where an instruction does two neighbours, the bit that tells those apart goes last.
static Rows reduce_within_threads(Rows rows, uint32_t axis, Op op) {
  for (int first = !is_null(op) && is_done_in_pairs(rows.e, op) ? 1 : 0; first >= 0; first--)
    for (int bit = first; bit < rows.layout.reg.bits;) {
      if (!(rows.layout.reg.image[bit] & axis))
        bit++;
      else
        rows = is_null(op) ? fold_register_bit(&rows, bit, false) : fold_with_op(&rows, bit, op);
    }
  return rows;
}

// One instruction combines a whole warp's integers. False if it cannot.
static bool reduce_whole_warps(Rows *rows, uint32_t axis, Op op) {
  static const char *const kinds[OP_KINDS] = {[OP_ADDI] = "add",   [OP_ANDI] = "and",  [OP_ORI] = "or",
                                              [OP_XORI] = "xor",   [OP_MAXSI] = "max", [OP_MINSI] = "min",
                                              [OP_MAXUI] = "umax", [OP_MINUI] = "umin"};
  Builder *b = rows->e->b;
  if (is_null(op) || !kinds[kind_of(op)] || ty_of(result_of(op)) != TY_I32 ||
      !has_feature(rows->e, FEAT_BF16))
    return false;
  for (int bit = 0; bit < LANE_BITS; bit++)
    if (!(rows->layout.thread.image[bit] & axis))
      return false;
  const char *recipe = FORMAT(b, "nvvm.redux.sync {kind = #nvvm<redux_kind %s>}", kinds[kind_of(op)]);
  Rows reduced = rows_like(rows, &rows->layout);
  for (int reg = 0; reg < layout_registers(&rows->layout); reg++)
    reduced.nodes[reg] = quiet_effect(b, TY_I32, recipe, NODES(rows->nodes[reg], i32(b, -1)));
  for (int bit = 0; bit < LANE_BITS; bit++)
    reduced.layout.thread.image[bit] = 0;
  *rows = reduced;
  return true;
}

static Rows reduce_within_warps(Rows rows, uint32_t axis) {
  Op op = only_combining_op(rows.op);
  rows = reduce_within_threads(rows, axis, op);
  if (reduce_whole_warps(&rows, axis, op))
    return rows;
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
