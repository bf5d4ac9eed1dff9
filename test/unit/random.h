// The same pseudo-random numbers and layouts on every run and machine.
#ifndef DOTPTX_TEST_RANDOM_H
#define DOTPTX_TEST_RANDOM_H

#include "Layout/layout.h"

static inline int random_below(int limit) {
  static uint64_t state = 1;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (int)(state >> 33) % limit;
}

static inline BitMap random_permutation(int bits) {
  BitMap order = bitmap_identity(bits);
  for (int bit = 1; bit < bits; bit++)
    bitmap_move(&order, bit, random_below(bit + 1));
  return order;
}

// Covers a tensor of 2^bits elements; some threads hold copies.
static inline Layout random_layout(int bits, int thread_bits) {
  BitMap order = random_permutation(bits);
  Layout layout = {0};
  int used = 0;
  while (layout.thread.bits < thread_bits)
    bitmap_push(&layout.thread, used < bits && random_below(8) ? order.image[used++] : 0);
  while (used < bits)
    bitmap_push(&layout.reg, order.image[used++]);
  return layout;
}

static inline uint32_t element_at(const Layout *layout, uint32_t thread, uint32_t reg) {
  return bitmap_apply(&layout->thread, thread) ^ bitmap_apply(&layout->reg, reg);
}

#endif
