// Scans, one index bit of the axis at a time, from the lowest.
//
// Take the elements in pairs that differ in that bit. If the pairs' totals have been scanned, the first of a
// pair has the pair's prefix, and the second has that combined with the first. So each bit halves the
// problem, wherever it lives: the two of a pair are two registers, or two lanes, or are first fetched from
// two warps. A combining function has no identity, so each prefix comes with a predicate that says whether
// there is one.
//
// A long run of bits that select neighbouring lanes is done as a whole, by doubling the distance. The warps'
// totals are handed to such a run if one is idle, so that no thread scans them all.
#include "Emit/Memory/rows.h"

typedef struct {
  bool reverse;
  bool scratch_in_use;
} Scan;

// The rows of all the threads that differ from this one in the bits of `warps`, as further registers. Each
// thread has a slot in each line of the scratch.
static Rows gather_from_warps(const Rows *rows, uint32_t warps, Scan *scan) {
  Emitter *e = rows->e;
  Builder *b = e->b;
  int line_bytes = SCAN_SLOT_BYTES << thread_bits(e->c),
      at_once = (int)int_attr(rows->op, MARK_SCRATCH_BYTES, 0) / line_bytes;
  int count = rows->width * layout_registers(&rows->layout);
  Layout layout = rows->layout;
  BitMap peers = {0};
  bitmap_push_bits(&peers, warps);
  for (int i = 0; i < peers.bits; i++) {
    bitmap_push(&layout.reg, bitmap_apply(&rows->layout.thread, peers.image[i]));
    layout.thread.image[log2_of(peers.image[i])] = 0;
  }
  Node *mine = add(b, scratch_address(e, rows->op), multiply_imm(b, e->thread, SCAN_SLOT_BYTES));
  Node *first_peer =
      add(b, scratch_address(e, rows->op), multiply_imm(b, and_imm(b, e->thread, ~warps), SCAN_SLOT_BYTES));
  Rows all = rows_like(rows, &layout);
  for (int first = 0; first < count; first += at_once) {
    int end = min_int(first + at_once, count);
    if (scan->scratch_in_use)
      emit_barrier(e);
    scan->scratch_in_use = true;
    for (int i = first; i < end; i++)
      effect(b, TY_NONE, "llvm.store",
             NODES(pack(b, 1, rows->nodes + i).at[0],
                   pointer_to(b, add_imm(b, mine, (i - first) * line_bytes), SPACE_SHARED)));
    emit_barrier(e);
    for (uint32_t peer = 0; peer <= low_mask(peers.bits); peer++)
      for (int i = first; i < end; i++) {
        Node *slot =
            add_imm(b, first_peer, (i - first) * line_bytes + SCAN_SLOT_BYTES * bitmap_apply(&peers, peer));
        all.nodes[peer * (uint32_t)count + (uint32_t)i] = load_one_shared(e, slot, (Ty)rows->nodes[i]->type);
      }
  }
  return all;
}

// The combination of all that comes before each element, where anything does.
typedef struct {
  Rows rows;
  Node **exists;
} Prefix;

static void choose_row(const Rows *rows, Node *condition, Node **yes, Node **no, Node **out) {
  for (int i = 0; i < rows->width; i++)
    out[i] = choose(rows->e->b, condition, yes[i], no[i]);
}

static bool only_computes(Op op) {
  FOR_EACH_OP (inner, body_of(op))
    if (!is_pure(inner) && !is_terminator(inner))
      return false;
  return true;
}

// A combiner that may assert or loop runs only in the threads that want its result.
static void extend(const Prefix *prefix, int reg, Node *wanted, Node **by, Node **out) {
  const Rows *rows = &prefix->rows;
  Builder *b = rows->e->b;
  Node **longer = new_nodes(rows->e, rows->width), *runs = bit_and(b, prefix->exists[reg], wanted);
  if (!is_constant(runs) && !only_computes(rows->op)) {
    Branch branch = begin_if(b, runs, true);
    combine(rows, row(rows, reg), by, longer);
    begin_else(b, &branch, rows->width, longer);
    longer = end_if(b, &branch, rows->width, by);
  } else if (!equals(runs, 0)) {
    combine(rows, row(rows, reg), by, longer);
  }
  choose_row(rows, prefix->exists[reg], longer, by, out);
}

static Prefix exclusive_scan(const Rows *rows, uint32_t axis, Scan *scan);

// Each thread scans the totals of a few warps for itself, and keeps the prefix of its own.
static Prefix scan_across_warps(const Rows *rows, uint32_t axis, Scan *scan) {
  enum { MOST_WARP_BITS = 3 };
  BitMap holder = bitmap_invert(&rows->layout.thread, MAX_BITS), bits = {0};
  bitmap_push_bits(&bits, warp_bits_in(&rows->layout, axis));
  uint32_t warps = bitmap_apply(&holder, bitmap_apply(&bits, low_mask(MOST_WARP_BITS)));
  Rows all = gather_from_warps(rows, warps, scan);
  Prefix each = exclusive_scan(&all, axis, scan), own = {rows_like(&all, &all.layout), each.exists};
  own.rows.layout = rows->layout;
  for (int half = layout_registers(&all.layout) / 2; warps; half /= 2) {
    uint32_t highest = highest_bit(warps);
    Node *lower = thread_bits_are(rows->e, highest, 0);
    for (int reg = 0; reg < half; reg++) {
      choose_row(rows, lower, row(&each.rows, reg), row(&each.rows, reg + half), row(&own.rows, reg));
      own.exists[reg] = choose(rows->e->b, lower, own.exists[reg], own.exists[reg + half]);
    }
    each.rows = own.rows;
    warps ^= highest;
  }
  return own;
}

static Prefix empty_prefix(const Rows *rows) {
  return (Prefix){rows_like(rows, &rows->layout), new_nodes(rows->e, layout_registers(&rows->layout))};
}

// The prefix of one element of a pair, from that of the pair. `partner` is the pair's other element.
static void hand_down(const Prefix *of_pair, int pair, Node *is_later, Node **partner, const Prefix *prefix,
                      int reg) {
  Node **out = row(&prefix->rows, reg);
  if (!equals(is_later, 0))
    extend(of_pair, pair, is_later, partner, out);
  choose_row(&prefix->rows, is_later, out, row(&of_pair->rows, pair), out);
  prefix->exists[reg] =
      is_true(is_later) ? is_later : bit_or(prefix->rows.e->b, is_later, of_pair->exists[pair]);
}

// `rest` is the axis without the bit.
static Prefix scan_across_registers(const Rows *rows, int bit, uint32_t rest, Scan *scan) {
  Rows totals = fold_register_bit(rows, bit, scan->reverse);
  Prefix of_pair = exclusive_scan(&totals, rest, scan), prefix = empty_prefix(rows);
  int low = (int)low_mask(bit), flip = low + 1;
  for (int reg = 0; reg < layout_registers(&rows->layout); reg++) {
    bool is_upper = reg & flip;
    int pair = (reg & low) | (reg >> 1 & ~low);
    hand_down(&of_pair, pair, constant(rows->e->b, TY_I1, is_upper != scan->reverse), row(rows, reg ^ flip),
              &prefix, reg);
  }
  return prefix;
}

static Prefix scan_across_lanes(const Rows *rows, int bit, uint32_t rest, Scan *scan) {
  Emitter *e = rows->e;
  int count = layout_registers(&rows->layout);
  Rows other = from_lane(rows, "bfly", i32(e->b, 1 << bit)), totals = rows_like(rows, &rows->layout);
  Node *is_later = thread_bits_are(e, 1U << bit, scan->reverse ? 0 : 1U << bit);
  for (int reg = 0; reg < count; reg++) {
    Node **earlier = new_nodes(e, rows->width), **later = new_nodes(e, rows->width);
    choose_row(rows, is_later, row(&other, reg), row(rows, reg), earlier);
    choose_row(rows, is_later, row(rows, reg), row(&other, reg), later);
    combine(rows, earlier, later, row(&totals, reg));
  }
  Prefix of_pair = exclusive_scan(&totals, rest, scan), prefix = empty_prefix(rows);
  for (int reg = 0; reg < count; reg++)
    hand_down(&of_pair, reg, is_later, row(&other, reg), &prefix, reg);
  return prefix;
}

// Whether a lane has so many before it, among those that differ in the bits of `lanes`.
static Node *has_lanes_before(Emitter *e, uint32_t lanes, uint32_t distance, bool reverse) {
  Node *place = and_imm(e->b, e->thread, lanes);
  return reverse ? compare(e->b, CMP_ULE, place, i32(e->b, lanes - distance))
                 : compare(e->b, CMP_UGE, place, i32(e->b, distance));
}

// `lanes` are neighbouring bits of the lane's number, and `rest` is the axis without what they select.
static Prefix scan_along_lanes(const Rows *rows, uint32_t lanes, uint32_t rest, Scan *scan) {
  Emitter *e = rows->e;
  const char *earlier = scan->reverse ? "down" : "up";
  int count = layout_registers(&rows->layout);
  uint32_t nearest = lanes & -lanes;
  Rows sums = *rows;
  for (uint32_t distance = nearest; distance & lanes; distance *= 2) {
    Prefix before = {from_lane(&sums, earlier, i32(e->b, distance)), new_nodes(e, count)};
    Rows longer = rows_like(rows, &rows->layout);
    for (int reg = 0; reg < count; reg++) {
      before.exists[reg] = has_lanes_before(e, lanes, distance, scan->reverse);
      extend(&before, reg, always(e), row(&sums, reg), row(&longer, reg));
    }
    sums = longer;
  }
  Node *last =
      add_imm(e->b, and_imm(e->b, e->thread, low_mask(LANE_BITS) & ~lanes), scan->reverse ? 0 : lanes);
  Rows within = from_lane(&sums, earlier, i32(e->b, nearest)),
       totals = rest ? from_lane(&sums, "idx", last) : sums;
  Prefix of_run = exclusive_scan(&totals, rest, scan), prefix = empty_prefix(rows);
  for (int reg = 0; reg < count; reg++)
    hand_down(&of_run, reg, has_lanes_before(e, lanes, nearest, scan->reverse), row(&within, reg), &prefix,
              reg);
  return prefix;
}

// The lowest bits of the axis go from warps and registers to the idle lanes.
static Layout spread_over_lanes(const Layout *totals, uint32_t axis) {
  Layout spread = *totals;
  uint32_t left = axis & (bitmap_span(&totals->reg) | warp_bits_in(totals, axis));
  for (int lane = 0; lane < LANE_BITS && left; lane++) {
    if (spread.thread.image[lane])
      continue;
    uint32_t basis = left & -left;
    if (basis & bitmap_span(&spread.reg))
      bitmap_remove(&spread.reg, bitmap_find(&spread.reg, basis));
    else
      spread.thread.image[bitmap_find(&spread.thread, basis)] = 0;
    spread.thread.image[lane] = basis;
    left ^= basis;
  }
  return spread;
}

// Each warp scans all the totals with its lanes, and each thread then fetches the prefixes of its own.
static Prefix scan_totals_in_lanes(const Rows *rows, const Layout *totals, uint32_t axis, Scan *scan) {
  Emitter *e = rows->e;
  Layout spread = spread_over_lanes(totals, axis);
  Rows held = *rows;
  held.layout = *totals;
  Rows all = exchange_rows(&held, &spread, NULL);
  Prefix each = exclusive_scan(&all, axis, scan), own = empty_prefix(rows);

  BitMap lanes = spread.thread;
  lanes.bits = LANE_BITS;
  BitMap lane_of = bitmap_invert(&lanes, MAX_BITS), register_of = bitmap_invert(&spread.reg, MAX_BITS);
  BitMap source_lane = bitmap_compose(&lane_of, &totals->thread),
         holder = bitmap_invert(&totals->thread, MAX_BITS);
  uint32_t threads = bitmap_apply(&holder, axis), first = scan->reverse ? axis : 0;
  Node *is_later_thread = bit_not(e->b, thread_bits_are(e, threads, bitmap_apply(&holder, first)));
  for (int reg = 0; reg < layout_registers(totals); reg++) {
    uint32_t index = bitmap_apply(&totals->reg, (uint32_t)reg);
    Node *lane = add_imm(e->b, apply_bitmap(e->b, &source_lane, e->thread), bitmap_apply(&lane_of, index));
    for (int i = 0; i < rows->width; i++)
      row(&own.rows, reg)[i] =
          shuffle(e, row(&each.rows, (int)bitmap_apply(&register_of, index))[i], "idx", lane);
    bool is_later_register = (index ^ first) & axis & bitmap_span(&totals->reg);
    own.exists[reg] = is_later_register ? always(e) : is_later_thread;
  }
  return own;
}

// The bits of the lane's number, from `first` on, that select the next bits of the axis in turn.
static uint32_t run_of_lanes(const Layout *layout, int first, uint32_t axis) {
  uint32_t lanes = 0;
  for (int bit = first; bit < LANE_BITS && axis && layout->thread.image[bit] == (axis & -axis); bit++) {
    lanes |= 1U << bit;
    axis &= axis - 1;
  }
  return lanes;
}

static Prefix exclusive_scan(const Rows *rows, uint32_t axis, Scan *scan) {
  enum { LONG_RUN_BITS = 3 }; // A whole run takes two shuffles more, and far less arithmetic.
  if (!axis) {
    Prefix none = {*rows, new_nodes(rows->e, layout_registers(&rows->layout))};
    for (int reg = 0; reg < layout_registers(&rows->layout); reg++)
      none.exists[reg] = constant(rows->e->b, TY_I1, false);
    return none;
  }
  uint32_t lowest = axis & -axis;
  int reg_bit = bitmap_find(&rows->layout.reg, lowest),
      thread_bit = bitmap_find(&rows->layout.thread, lowest);
  if (reg_bit >= 0)
    return scan_across_registers(rows, reg_bit, axis ^ lowest, scan);
  uint32_t lanes = run_of_lanes(&rows->layout, thread_bit, axis);
  if (__builtin_popcount(lanes) >= LONG_RUN_BITS)
    return scan_along_lanes(rows, lanes, axis ^ bitmap_apply(&rows->layout.thread, lanes), scan);
  if (thread_bit < LANE_BITS)
    return scan_across_lanes(rows, thread_bit, axis ^ lowest, scan);
  Layout totals = scan_totals(rows->e->c, rows->op);
  if (totals_fit_in_lanes(&totals, rows->op))
    return scan_totals_in_lanes(rows, &totals, axis, scan);
  return scan_across_warps(rows, axis, scan);
}

void emit_scan(Emitter *e, Op op) {
  Rows rows = operand_rows(e, op), scanned = rows_like(&rows, &rows.layout);
  Prefix prefix = exclusive_scan(&rows, axis_mask(op), &(Scan){.reverse = int_attr(op, ATTR_REVERSE, 0)});
  for (int reg = 0; reg < layout_registers(&rows.layout); reg++)
    extend(&prefix, reg, always(e), row(&rows, reg), row(&scanned, reg));
  for (int i = 0; i < rows.width; i++)
    bind_nodes(e, result(op, i), column(&scanned, i));
}
