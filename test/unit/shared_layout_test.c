// Placements in shared memory against the PTX manual's swizzles, ldmatrix and banks, simulated byte by byte.
#include "Layout/shared.h"
#include "expect.h"
#include "random.h"

enum { BITS = 11, THREAD_BITS = 7, LANES = 1 << LANE_BITS, BANKS = 32 };

// With rows of 32, 64 or 128 bytes, address bits 4 and up are flipped by one, two or three bits from 7 up.
static void test_swizzle(int element_bytes, int column_bits) {
  const Shape shape = {2, {5, column_bits}};
  BitMap placement = shared_swizzled(&shape, 1, element_bytes);
  uint32_t columns = 1U << column_bits, row_bytes = (uint32_t)min_int(element_bytes << column_bits, 128);
  for (uint32_t index = 0; index < 32 * columns; index++) {
    uint32_t byte = index % columns * (uint32_t)element_bytes;
    uint32_t plain = (byte / row_bytes * 32 + index / columns) * row_bytes + byte % row_bytes;
    EXPECT(shared_unswizzled(&placement, index) == plain);
    EXPECT(bitmap_apply(&placement, index) ==
           (row_bytes < 32 ? plain : plain ^ (plain >> 7 & (row_bytes / 16 - 1)) << 4));
  }
}

// The byte that the hardware gives to a thread's register.
static uint32_t byte_moved(const SharedAccess *access, int element_bytes, uint32_t thread, uint32_t reg) {
  uint32_t instruction = reg >> access->unit_bits,
           byte = (reg & low_mask(access->unit_bits)) * (uint32_t)element_bytes;
  if (access->kind == ACCESS_VECTOR)
    return element_at(&access->address, thread, instruction) + byte;
  uint32_t lane = thread % LANES, rows = thread - lane + byte / 4 * 8;
  if (access->kind == ACCESS_MATRIX)
    return element_at(&access->address, rows + lane / 4, instruction) + lane % 4 * 4 + byte % 4;
  return element_at(&access->address, rows + lane % 4 * 2 + byte % 4 / 2, instruction) + lane / 4 * 2;
}

// The most words that one bank must serve in one pass of the first instruction.
static int worst_bank(const SharedAccess *access) {
  uint32_t words = access->kind == ACCESS_VECTOR ? (uint32_t)max_int(access->unit_bytes / 4, 1) : 4;
  int load[BANKS] = {0}, worst = 0;
  bool seen[1 << (BITS + 3)] = {false};
  for (uint32_t i = 0; i < BANKS; i++) {
    uint32_t word = element_at(&access->address, i / words, 0) / 4 + i % words;
    worst = max_int(worst, load[word % BANKS] += !seen[word]);
    seen[word] = true;
  }
  return worst;
}

static SharedAccess checked_access(const Layout *layout, const BitMap *placement, int element_bytes) {
  SharedAccess access = shared_access(layout, placement, element_bytes, true);
  bool right = bitmap_equal(&access.layout.thread, &layout->thread) &&
               bitmap_span(&access.layout.reg) == bitmap_span(&layout->reg);
  uint32_t alignment = access.kind == ACCESS_VECTOR ? (uint32_t)access.unit_bytes : VECTOR_BYTES;
  for (uint32_t thread = 0; thread < 1U << layout->thread.bits; thread++)
    for (uint32_t reg = 0; reg < 1U << layout->reg.bits; reg++) {
      right &= byte_moved(&access, element_bytes, thread, reg) ==
               bitmap_apply(placement, element_at(&access.layout, thread, reg));
      right &= element_at(&access.address, thread, reg >> access.unit_bits) % alignment == 0;
    }
  EXPECT(right);
  int passes = max_int(access.unit_bytes / 4, 1) * worst_bank(&access);
  EXPECT(shared_access_cost(&access) == (1 + passes) << access.address.reg.bits);
  return access;
}

// The A fragments of mma.m16n8k16, over a 64x32 tile of halves stored either way.
static void test_fragments(void) {
  const Shape shape = {2, {6, 5}};
  const Layout fragments = {.reg = {4, {1, 8 * 32, 8, 16}},
                            .thread = {7, {2, 4, 32, 2 * 32, 4 * 32, 16 * 32, 32 * 32}}};
  for (int inner = 0; inner < 2; inner++) {
    BitMap placement = shared_swizzled(&shape, inner, 2);
    SharedAccess access = checked_access(&fragments, &placement, 2);
    EXPECT(access.kind == (inner ? ACCESS_MATRIX : ACCESS_MATRIX_TRANSPOSED));
    EXPECT(access.unit_bytes == VECTOR_BYTES && worst_bank(&access) == 1);
    EXPECT(shared_access(&fragments, &placement, 2, false).kind == ACCESS_VECTOR);
  }
}

// Whether both sides are free of bank conflicts.
static bool check_scratch(const Layout *from, const Layout *to, int element_bytes) {
  BitMap placement = shared_scratch(from, to, element_bytes, true, true);
  bool taken[1 << BITS] = {false}, fits = true;
  for (uint32_t index = 0; fits && index < 1U << BITS; index++) {
    uint32_t offset = bitmap_apply(&placement, index), slot = offset / (uint32_t)element_bytes;
    fits = offset % (uint32_t)element_bytes == 0 && slot < 1U << BITS && !taken[slot];
    taken[slot % (1U << BITS)] = true;
  }
  EXPECT(fits);
  SharedAccess write = checked_access(from, &placement, element_bytes),
               read = checked_access(to, &placement, element_bytes);
  return worst_bank(&write) == 1 && worst_bank(&read) == 1;
}

static void test_transposing_scratch(int element_bytes) {
  const Shape shape = {2, {6, 5}};
  BitMap by_rows = bitmap_identity(BITS), by_columns = bitmap_transpose(&shape, (int[]){1, 0});
  int vector_bits = log2_of((uint64_t)(VECTOR_BYTES / element_bytes));
  Layout from = layout_blocked(&by_rows, vector_bits, 0, 0, THREAD_BITS),
         to = layout_blocked(&by_columns, vector_bits, 0, 0, THREAD_BITS);
  EXPECT(check_scratch(&from, &to, element_bytes));
}

int main(void) {
  test_fragments();
  for (int element_bytes = 1; element_bytes <= 8; element_bytes *= 2) {
    for (int column_bits = 0; column_bits < 9; column_bits++)
      test_swizzle(element_bytes, column_bits);
    test_transposing_scratch(element_bytes);
    int clean = 0;
    for (int trial = 0; trial < 200; trial++) {
      Layout from = random_layout(BITS, THREAD_BITS), to = random_layout(BITS, THREAD_BITS);
      clean += check_scratch(&from, &to, element_bytes);
    }
    EXPECT(clean >= 180); // The search tries a few orders, so a rare pair of layouts keeps a conflict.
  }
  return expect_status();
}
