// The layout algebra against plain index arithmetic.
#include "Layout/tensor_memory.h"
#include "expect.h"
#include "random.h"

enum { BITS = 9, THREAD_BITS = 7, LANES = 1 << LANE_BITS };

static void test_the_example_in_the_header(void) {
  const Layout layout = {.reg = {2, {1, 8}}, .thread = {2, {2, 4}}};
  EXPECT(element_at(&layout, 1, 1) == 3 && element_at(&layout, 2, 0) == 4 && element_at(&layout, 3, 2) == 14);
}

static void test_composing_and_inverting(void) {
  BitMap outer = random_permutation(BITS), inner = random_permutation(BITS);
  BitMap both = bitmap_compose(&outer, &inner), back = bitmap_invert(&both, BITS);
  for (uint32_t x = 0; x < 1U << BITS; x++) {
    EXPECT(bitmap_apply(&both, x) == bitmap_apply(&outer, bitmap_apply(&inner, x)));
    EXPECT(bitmap_apply(&back, bitmap_apply(&both, x)) == x);
  }
}

// A 4x8x2 tensor, transposed to 2x4x8, and reduced along its middle.
static void test_shapes(void) {
  const Shape shape = {3, {2, 3, 1}};
  BitMap transpose = bitmap_transpose(&shape, (int[]){2, 0, 1});
  BitMap reduce = bitmap_without(shape_bits(&shape), shape_dim_mask(&shape, 1));
  for (uint32_t index = 0; index < 64; index++) {
    uint32_t i = index / 16, j = index / 2 % 8, k = index % 2;
    EXPECT(bitmap_apply(&transpose, (k * 4 + i) * 8 + j) == index);
    EXPECT(bitmap_apply(&reduce, index) == i * 2 + k);
  }
}

static bool covers_once(const Layout *layout, int bits) {
  uint32_t reg = bitmap_span(&layout->reg), thread = bitmap_span(&layout->thread);
  int bases = layout->reg.bits + layout->thread.bits - __builtin_popcount(bitmap_idle(&layout->thread));
  return (reg | thread) == low_mask(bits) && bases == bits;
}

static void test_blocked(void) {
  int bits = 2 + random_below(12), vector_bits = random_below(3);
  BitMap order = random_permutation(bits);
  Layout layout = layout_blocked(&order, vector_bits, random_below(LANE_BITS),
                                 (uint32_t)random_below(1 << bits), THREAD_BITS);
  EXPECT(layout.thread.bits == THREAD_BITS && covers_once(&layout, bits));
  for (int bit = 0; bit < vector_bits; bit++)
    EXPECT(layout.reg.image[bit] == order.image[bit]);
}

// Whether each group of `size` threads already holds every element that it is to hold.
static bool stays_within(const Layout *from, const Layout *to, uint32_t size) {
  for (uint32_t first = 0; first < 1U << THREAD_BITS; first += size) {
    bool held[1 << BITS] = {false};
    for (uint32_t i = 0; i < size << from->reg.bits; i++)
      held[element_at(from, first + i % size, i / size)] = true;
    for (uint32_t i = 0; i < size << to->reg.bits; i++)
      if (!held[element_at(to, first + i % size, i / size)])
        return false;
  }
  return true;
}

// Two bases trade places, so that all three kinds occur.
static MoveKind test_move_kind(void) {
  Layout from = random_layout(BITS, THREAD_BITS), to = from;
  uint32_t *first = &to.reg.image[random_below(to.reg.bits)], held = *first;
  uint32_t *second = random_below(4) ? &to.thread.image[random_below(THREAD_BITS)] : &to.reg.image[0];
  *first = *second;
  *second = held;
  to = layout_compact(&to);
  MoveKind kind = layout_move_kind(&from, &to);
  EXPECT(kind != MOVE_RENAME || stays_within(&from, &to, 1));
  EXPECT((kind != MOVE_SHARED) == stays_within(&from, &to, LANES));
  return kind;
}

// Warp w may touch only the 32 lanes of tensor memory from 32 (w % 4).
static void test_tensor_memory(int row_bits, int column_bits, int thread_bits) {
  BitMap placement = tensor_memory_matrix(row_bits, column_bits, TMEM_COLUMN_BYTES);
  Layout layout = tensor_memory_layout(&placement, thread_bits), addresses = layout_map(&layout, &placement);
  EXPECT(covers_once(&layout, row_bits + column_bits));
  EXPECT(tensor_memory_columns(&placement) == 1 << (column_bits + max_int(row_bits - 7, 0)));
  for (uint32_t thread = 0; thread < 1U << thread_bits; thread++)
    EXPECT(element_at(&addresses, thread, ~0U) / TMEM_LANE / LANES == thread / LANES % 4);
}

int main(void) {
  test_the_example_in_the_header();
  test_shapes();
  unsigned kinds_seen = 0;
  for (int trial = 0; trial < 300; trial++) {
    test_composing_and_inverting();
    test_blocked();
    kinds_seen |= 1U << test_move_kind();
    test_tensor_memory(6 + random_below(3), 3 + random_below(6), 7 + random_below(3));
  }
  EXPECT(kinds_seen == (1U << MOVE_RENAME | 1U << MOVE_SHUFFLE | 1U << MOVE_SHARED));
  return expect_status();
}
