// Which layouts are worth trying, and what each costs. A *seed* is the layout that one op would choose if it
// were alone; layout_solver.c offers it to the ops around.
#include "Analysis/scratch.h"
#include "Layout/shared.h"
#include "Transforms/Layouts/layout_graph.h"

enum { BARRIER_PRICE = 30, SHUFFLE_PRICE = 3, SHARED_WORD_PRICE = 4 };

// For each element. Any other op takes one.
static const int slots_for[OP_KINDS] = {[OP_EXP] = 6,          [OP_EXP2] = 4,
                                        [OP_LOG] = 20,         [OP_LOG2] = 20,
                                        [OP_RSQRT] = 4,        [OP_SQRT] = 4,
                                        [OP_DIVF] = 6,         [OP_TANH] = 12,
                                        [OP_ERF] = 20,         [OP_SIN] = 20,
                                        [OP_COS] = 20,         [OP_PRECISE_DIVF] = 8,
                                        [OP_PRECISE_SQRT] = 8, [OP_EXTERN_ELEMENTWISE] = 12};

static bool is_shared_access(const LayoutNode *node) {
  return (kind_of(node->op) == OP_READ || kind_of(node->op) == OP_WRITE) && !node->fixed;
}

static BitMap order_in_buffer(const BitMap *placement) {
  BitMap order = {0};
  for (uint32_t offset = 1; order.bits < placement->bits; offset *= 2)
    for (int bit = 0; bit < placement->bits; bit++)
      if (shared_unswizzled(placement, 1U << bit) == offset)
        bitmap_push(&order, 1U << bit);
  return order;
}

// Of a matrix: the dimension that does not lie along memory.
static int outer_dim_of(const Shape *shape, const BitMap *order) {
  return order->image[0] & shape_dim_mask(shape, 0) ? 1 : 0;
}

// With `block`, a thread also takes enough rows to fill a word across them: that suits a transpose.
static bool shared_seed(const LayoutNode *node, int threads, bool block, Layout *layout) {
  Value view = get_view(node->op);
  BitMap placement = placement_of(view), order = order_in_buffer(&placement);
  int bytes = ty_bytes(ty_of(view)), own = max_int(order.bits - threads, 0);
  int vector_bits = min_int(log2_of(VECTOR_BYTES / bytes), own);
  if (block) {
    Shape shape = shape_of(view);
    if (bytes >= REGISTER_BYTES || shape.rank != 2 || own < 4)
      return false;
    int row_bits = log2_of(REGISTER_BYTES / bytes), across = outer_dim_of(&shape, &order);
    if (shape.bits[across] < row_bits)
      return false;
    vector_bits = min_int(vector_bits, own - row_bits);
    for (int i = 0; i < row_bits; i++)
      bitmap_move(&order, bitmap_find(&order, 1U << (shape_first_bit(&shape, across) + i)), vector_bits++);
  }
  *layout = layout_blocked(&order, vector_bits, 0, 0, threads);
  return true;
}

// Lanes write a vector of a row each. They can then read what lay across those rows without conflicts.
static bool rows_seed(const LayoutNode *node, int threads, Layout *layout) {
  Value view = get_view(node->op);
  Shape shape = shape_of(view);
  BitMap placement = placement_of(view), stored = order_in_buffer(&placement), order = {0};
  int vector_bits = log2_of(VECTOR_BYTES / ty_bytes(ty_of(view)));
  if (kind_of(node->op) != OP_WRITE || shape.rank != 2 || node->bits < threads + vector_bits)
    return false;
  for (; order.bits < vector_bits; order.bits++)
    order.image[order.bits] = stored.image[order.bits];
  bitmap_push_bits(&order, shape_dim_mask(&shape, outer_dim_of(&shape, &stored)) & ~bitmap_span(&order));
  bitmap_push_bits(&order, low_mask(node->bits) & ~bitmap_span(&order));
  *layout = layout_blocked(&order, vector_bits, 0, 0, threads);
  return true;
}

// Beyond one line of memory, the threads go to other rows first, so that fewer of them have to combine. In a
// scan they then take the highest bits of the axis, so that each has a long run to itself.
static Layout combining_seed(const LayoutNode *node, int threads) {
  int bytes = ty_bytes(ty_of(first_src(node->op))),
      line_bits = min_int(log2_of(BANK_ROW_BYTES / bytes), node->bits);
  uint32_t rest = low_mask(node->bits) & ~low_mask(line_bits);
  BitMap order = bitmap_identity(line_bits);
  bitmap_push_bits(&order, rest & ~axis_mask(node->op));
  int vector_bits = min_int(log2_of(VECTOR_BYTES / bytes), max_int(node->bits - threads, 0));
  uint32_t along = rest & axis_mask(node->op), highest = kind_of(node->op) == OP_SCAN ? along : 0;
  while (highest && __builtin_popcount(highest) > vector_bits + threads - order.bits)
    highest &= highest - 1;
  bitmap_push_bits(&order, highest);
  bitmap_push_bits(&order, along & ~highest);
  return layout_blocked(&order, vector_bits, 0, 0, threads);
}

static bool global_seed(const LayoutGraph *graph, const LayoutNode *node, Layout *layout) {
  if (!is_global_access(node->op) || width_of(node->op) == WIDTH_NARROW)
    return false;
  Access access = describe_access(graph->c, &graph->axes, node->op);
  *layout = access_coalesced_layout(&access, thread_bits(graph->c));
  return true;
}

// Row by row, with up to four neighbours in a thread, and at least the two of a pair.
static Layout default_seed(const LayoutNode *node, int threads) {
  BitMap order = bitmap_identity(node->bits);
  int vector_bits = max_int(node->pairs ? 1 : 0, min_int(node->bits - threads, 2));
  return layout_blocked(&order, vector_bits, 0, 0, threads);
}

bool seed_layout(const LayoutGraph *graph, const LayoutNode *node, SeedKind kind, Layout *layout) {
  int threads = thread_bits(graph->c);
  if (node->fixed) {
    *layout = node->layout;
    return kind == SEED_FIXED;
  }
  switch (kind) {
  case SEED_FIXED: return false;
  case SEED_GLOBAL: return global_seed(graph, node, layout);
  case SEED_SHARED:
  case SEED_SHARED_BLOCK:
    return is_shared_access(node) && shared_seed(node, threads, kind == SEED_SHARED_BLOCK, layout);
  case SEED_SHARED_ROWS: return is_shared_access(node) && rows_seed(node, threads, layout);
  case SEED_COMBINING:
    if (kind_of(node->op) != OP_REDUCE && kind_of(node->op) != OP_SCAN)
      return false;
    *layout = combining_seed(node, threads);
    return true;
  default: *layout = default_seed(node, threads); return true;
  }
}

static int64_t words_of(const Layout *layout, Ty ty) {
  return max_int(layout_registers(layout) * ty_bytes(ty) / REGISTER_BYTES, 1);
}

static int64_t combining_price(Op op, const Layout *layout) {
  uint32_t axis = axis_mask(op);
  int64_t partials = layout_registers(layout) >> __builtin_popcount(bitmap_span(&layout->reg) & axis);
  int64_t price = layout_registers(layout) +
                  partials * (SHUFFLE_PRICE + 1) * __builtin_popcount(bitmap_span(&layout->thread) & axis);
  if (warp_bits_in(layout, axis))
    price += BARRIER_PRICE + partials * SHARED_WORD_PRICE;
  return price * get_srcs(op).count;
}

// A scan takes the axis from its lowest bit, and only a register's bit halves what the next ones move.
static int64_t scanning_price(Op op, const Layout *layout) {
  enum { STEP_PRICE = 3 }; // Combining, and choosing by whether there is a prefix.
  int64_t count = layout_registers(layout), price = 2 * count;
  for (uint32_t axis = axis_mask(op); axis; axis &= axis - 1) {
    int thread = bitmap_find(&layout->thread, axis & -axis);
    if (thread < 0)
      count /= 2;
    else
      price += count * (STEP_PRICE + (thread < LANE_BITS ? SHUFFLE_PRICE : 2 * SHARED_WORD_PRICE));
  }
  return (price + (warp_bits_in(layout, axis_mask(op)) ? 2 * BARRIER_PRICE : 0)) * get_srcs(op).count;
}

// Negative if the node cannot have that layout.
static int64_t price_once(const LayoutGraph *graph, const LayoutNode *node, const Layout *layout) {
  Op op = node->op;
  if (node->fixed)
    return bitmap_equal(&layout->thread, &node->layout.thread) ? 0 : -1;
  if (node->pairs && bitmap_find(&layout->reg, 1) < 0)
    return -1;
  if (is_global_access(op) && width_of(op) != WIDTH_NARROW) {
    Access access = describe_access(graph->c, &graph->axes, op);
    return access_cost(&access, layout);
  }
  if (is_shared_access(node)) {
    BitMap placement = placement_of(get_view(op));
    bool matrix =
        target_has(graph->c->options.target, kind_of(op) == OP_READ ? FEAT_LDMATRIX : FEAT_STMATRIX);
    SharedAccess access = shared_access(layout, &placement, ty_bytes(ty_of(get_view(op))), matrix);
    return shared_access_cost(&access);
  }
  if (kind_of(op) == OP_REDUCE || kind_of(op) == OP_SCAN)
    return kind_of(op) == OP_SCAN ? scanning_price(op, layout) : combining_price(op, layout);
  // Views and broadcasts are free, and so is carrying a value, but for the registers it takes.
  bool moves_nothing =
      class_of(op) == CLASS_VIEW || class_of(op) == CLASS_CONTROL || kind_of(op) == OP_BROADCAST;
  if (moves_nothing)
    return layout_registers(layout) / 4;
  return (int64_t)layout_registers(layout) * max_int(slots_for[kind_of(op)], 1);
}

int64_t node_price(const LayoutGraph *graph, const LayoutNode *node, const Layout *layout) {
  int64_t price = price_once(graph, node, layout);
  return price < 0 ? ILLEGAL : price * node->weight;
}

int64_t conversion_price(const Layout *from, const Layout *to, Ty ty) {
  switch (layout_move_kind(from, to)) {
  case MOVE_RENAME: return 0;
  case MOVE_SHUFFLE: {
    int unit_bits = __builtin_popcount(bitmap_span(&from->reg) & bitmap_span(&to->reg));
    int64_t units = max_int(layout_registers(to) >> unit_bits, (int)words_of(to, ty));
    return SHUFFLE_PRICE * units << __builtin_popcount(layout_bits_leaving_registers(from, to));
  }
  default: return 2 * BARRIER_PRICE + SHARED_WORD_PRICE * (words_of(from, ty) + words_of(to, ty)) / 2;
  }
}
