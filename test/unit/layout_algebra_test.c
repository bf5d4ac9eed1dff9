// Laws of the layout algebra, on random shapes and layouts.
#include "expect.h"
#include "random.h"

enum { MOST_BITS = 10, THREAD_BITS = 6 };

static Shape random_shape(void) {
  Shape shape = {.rank = 1 + random_below(5)};
  for (int bit = random_below(MOST_BITS + 1); bit--;)
    shape.bits[random_below(shape.rank)]++;
  return shape;
}

static uint32_t coordinate(const Shape *shape, uint32_t index, int dim) {
  for (int later = shape->rank - 1; later > dim; later--)
    index >>= shape->bits[later];
  return index % (1U << shape->bits[dim]);
}

static void test_transposing_permutes_coordinates(void) {
  Shape shape = random_shape(), transposed = {.rank = shape.rank};
  BitMap permutation = random_permutation(shape.rank);
  int order[MAX_BITS] = {0};
  for (int dim = 0; dim < shape.rank; dim++) {
    order[dim] = log2_of(permutation.image[dim]);
    transposed.bits[dim] = shape.bits[order[dim]];
  }
  BitMap map = bitmap_transpose(&shape, order);
  for (uint32_t index = 0; index < 1U << shape_bits(&shape); index++)
    for (int dim = 0; dim < shape.rank; dim++)
      EXPECT(coordinate(&transposed, index, dim) ==
             coordinate(&shape, bitmap_apply(&map, index), order[dim]));
}

static void test_reducing_keeps_the_other_coordinates(void) {
  Shape shape = random_shape(), reduced = shape;
  int axis = random_below(shape.rank);
  reduced.bits[axis] = 0;
  BitMap map = bitmap_without(shape_bits(&shape), shape_dim_mask(&shape, axis));
  EXPECT(bitmap_idle(&map) == shape_dim_mask(&shape, axis) &&
         bitmap_span(&map) == low_mask(shape_bits(&reduced)));
  for (uint32_t index = 0; index < 1U << shape_bits(&shape); index++)
    for (int dim = 0; dim < shape.rank; dim++)
      EXPECT(dim == axis ||
             coordinate(&reduced, bitmap_apply(&map, index), dim) == coordinate(&shape, index, dim));
}

static BitMap random_linear_map(int bits) {
  BitMap map = {0};
  while (map.bits < bits)
    bitmap_push(&map, (uint32_t)random_below(1 << bits));
  return map;
}

static void test_composing_is_associative_and_linear(void) {
  BitMap f = random_linear_map(MOST_BITS), g = random_linear_map(MOST_BITS), h = random_linear_map(MOST_BITS);
  BitMap fg = bitmap_compose(&f, &g), gh = bitmap_compose(&g, &h), identity = bitmap_identity(MOST_BITS);
  BitMap left = bitmap_compose(&fg, &h), right = bitmap_compose(&f, &gh),
         same = bitmap_compose(&identity, &f);
  EXPECT(bitmap_equal(&left, &right) && bitmap_equal(&same, &f));
  uint32_t x = (uint32_t)random_below(1 << MOST_BITS), y = (uint32_t)random_below(1 << MOST_BITS);
  EXPECT(bitmap_apply(&left, x ^ y) == (bitmap_apply(&left, x) ^ bitmap_apply(&left, y)));
}

static bool thread_holds(const Layout *layout, uint32_t thread, uint32_t element) {
  for (uint32_t reg = 0; reg < (uint32_t)layout_registers(layout); reg++)
    if (element_at(layout, thread, reg) == element)
      return true;
  return false;
}

// Compacting after a reduction drops duplicate registers, and nothing that a thread holds.
static void test_mapping_and_compacting(void) {
  int bits = random_below(MOST_BITS + 1);
  Layout layout = random_layout(bits, THREAD_BITS);
  BitMap map = bitmap_without(bits, (uint32_t)random_below(1 << bits));
  Layout mapped = layout_map(&layout, &map), compact = layout_compact(&mapped),
         twice = layout_compact(&compact);
  EXPECT(!bitmap_idle(&compact.reg) && layout_equal(&compact, &twice));
  EXPECT(layout_move_kind(&compact, &compact) == MOVE_RENAME);
  for (uint32_t i = 0; i < 1U << (THREAD_BITS + layout.reg.bits); i++) {
    uint32_t thread = i & low_mask(THREAD_BITS), reg = i >> THREAD_BITS;
    uint32_t element = bitmap_apply(&map, element_at(&layout, thread, reg));
    EXPECT(element_at(&mapped, thread, reg) == element && thread_holds(&compact, thread, element));
  }
}

int main(void) {
  for (int trial = 0; trial < 1000 && !expect_status(); trial++) {
    test_transposing_permutes_coordinates();
    test_reducing_keeps_the_other_coordinates();
    test_composing_is_associative_and_linear();
    test_mapping_and_compacting();
  }
  return expect_status();
}
