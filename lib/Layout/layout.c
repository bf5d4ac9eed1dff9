#include "Layout/layout.h"

#include <string.h>

int shape_bits(const Shape *shape) { return shape_first_bit(shape, -1); }

int shape_first_bit(const Shape *shape, int dim) {
  int bit = 0;
  for (int later = dim + 1; later < shape->rank; later++)
    bit += shape->bits[later];
  return bit;
}

uint32_t shape_dim_mask(const Shape *shape, int dim) {
  return low_mask(shape->bits[dim]) << shape_first_bit(shape, dim);
}

uint32_t bitmap_apply(const BitMap *map, uint32_t input) {
  uint32_t output = 0;
  for (input &= low_mask(map->bits); input; input &= input - 1)
    output ^= map->image[log2_of(input)];
  return output;
}

BitMap bitmap_identity(int bits) { return bitmap_without(bits, 0); }

BitMap bitmap_compose(const BitMap *outer, const BitMap *inner) {
  BitMap map = {0};
  for (int bit = 0; bit < inner->bits; bit++)
    bitmap_push(&map, bitmap_apply(outer, inner->image[bit]));
  return map;
}

BitMap bitmap_invert(const BitMap *map, int bits) {
  BitMap inverse = {.bits = bits};
  for (int bit = 0; bit < map->bits; bit++)
    if (map->image[bit])
      inverse.image[log2_of(map->image[bit])] = 1U << bit;
  return inverse;
}

BitMap bitmap_without(int bits, uint32_t dropped) {
  BitMap map = {0};
  for (int bit = 0, kept = 0; bit < bits; bit++)
    bitmap_push(&map, dropped >> bit & 1 ? 0 : 1U << kept++);
  return map;
}

BitMap bitmap_transpose(const Shape *source, const int *order) {
  BitMap map = {0};
  for (int dim = source->rank - 1; dim >= 0; dim--)
    bitmap_push_bits(&map, shape_dim_mask(source, order[dim]));
  return map;
}

void bitmap_push(BitMap *map, uint32_t image) { map->image[map->bits++] = image; }

void bitmap_push_bits(BitMap *map, uint32_t mask) {
  for (; mask; mask &= mask - 1)
    bitmap_push(map, mask & -mask);
}

void bitmap_move(BitMap *map, int from, int to) {
  uint32_t moved = map->image[from];
  for (int step = from < to ? 1 : -1; from != to; from += step)
    map->image[from] = map->image[from + step];
  map->image[to] = moved;
}

void bitmap_remove(BitMap *map, int bit) {
  bitmap_move(map, bit, map->bits - 1);
  map->image[--map->bits] = 0;
}

int bitmap_find(const BitMap *map, uint32_t image) {
  for (int bit = 0; bit < map->bits; bit++)
    if (map->image[bit] == image)
      return bit;
  return -1;
}

uint32_t bitmap_span(const BitMap *map) {
  uint32_t span = 0;
  for (int bit = 0; bit < map->bits; bit++)
    span |= map->image[bit];
  return span;
}

uint32_t bitmap_idle(const BitMap *map) {
  uint32_t idle = 0;
  for (int bit = 0; bit < map->bits; bit++)
    idle |= (uint32_t)!map->image[bit] << bit;
  return idle;
}

bool bitmap_equal(const BitMap *a, const BitMap *b) {
  return a->bits == b->bits && !memcmp(a->image, b->image, (size_t)a->bits * sizeof a->image[0]);
}

bool layout_equal(const Layout *a, const Layout *b) {
  return bitmap_equal(&a->reg, &b->reg) && bitmap_equal(&a->thread, &b->thread);
}

Layout layout_map(const Layout *layout, const BitMap *map) {
  return (Layout){bitmap_compose(map, &layout->reg), bitmap_compose(map, &layout->thread)};
}

Layout layout_compact(const Layout *layout) {
  Layout compact = {.thread = layout->thread};
  for (int bit = 0; bit < layout->reg.bits; bit++)
    if (layout->reg.image[bit])
      bitmap_push(&compact.reg, layout->reg.image[bit]);
  return compact;
}

Layout layout_replicated(int thread_bits) { return (Layout){.thread = {.bits = thread_bits}}; }

Layout layout_blocked(const BitMap *order, int vector_bits, int row_bits, uint32_t run, int thread_bits) {
  Layout layout = {0};
  int spare = order->bits - vector_bits - thread_bits;
  // The highest bits of the run are the first to leave the threads.
  uint32_t deferred = 0;
  for (int i = order->bits - 1; i >= vector_bits + row_bits && spare > 0; i--)
    if (order->image[i] & run) {
      deferred |= order->image[i];
      spare--;
    }
  for (int i = 0; i < order->bits; i++) {
    bool in_register = i < vector_bits || order->image[i] & deferred || layout.thread.bits == thread_bits;
    bitmap_push(in_register ? &layout.reg : &layout.thread, order->image[i]);
  }
  layout.thread.bits = thread_bits;
  return layout;
}

uint32_t layout_bits_leaving_registers(const Layout *from, const Layout *to) {
  return bitmap_span(&from->reg) & bitmap_span(&to->thread);
}

MoveKind layout_move_kind(const Layout *from, const Layout *to) {
  if (bitmap_equal(&from->thread, &to->thread))
    return MOVE_RENAME;
  for (int bit = LANE_BITS; bit < from->thread.bits; bit++)
    if (from->thread.image[bit] && from->thread.image[bit] != to->thread.image[bit])
      return MOVE_SHARED;
  // Each bit that leaves the registers doubles the shuffles.
  int leaving = __builtin_popcount(layout_bits_leaving_registers(from, to));
  return leaving <= 1 || leaving + to->reg.bits <= 3 ? MOVE_SHUFFLE : MOVE_SHARED;
}
