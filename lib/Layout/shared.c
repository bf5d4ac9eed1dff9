#include "Layout/shared.h"

#include "Support/arena.h"

#include <limits.h>

enum { WORD_BYTES = 4 };

BitMap shared_linear(int bits, int element_bytes) {
  BitMap placement = {0};
  bitmap_push_bits(&placement, low_mask(bits) * (uint32_t)element_bytes);
  return placement;
}

int shared_row_bytes(const Shape *shape, int inner, int element_bytes) {
  return min_int(element_bytes << shape->bits[inner], BANK_ROW_BYTES);
}

int shared_swizzle_bytes(const Shape *shape, int inner, int element_bytes) {
  int row_bytes = shared_row_bytes(shape, inner, element_bytes);
  return row_bytes > VECTOR_BYTES && shape_bits(shape) > shape->bits[inner] ? row_bytes : 0;
}

BitMap shared_swizzled(const Shape *shape, int inner, int element_bytes) {
  int bits = shape_bits(shape), row_bytes = shared_row_bytes(shape, inner, element_bytes);
  uint32_t along = shape_dim_mask(shape, inner);
  uint32_t in_row = (uint32_t)(row_bytes / element_bytes - 1) << shape_first_bit(shape, inner);
  BitMap order = {0};
  bitmap_push_bits(&order, in_row);
  bitmap_push_bits(&order, low_mask(bits) & ~along);
  bitmap_push_bits(&order, along & ~in_row);

  BitMap placement = bitmap_invert(&order, bits);
  uint32_t chunks =
      (uint32_t)max_int(shared_swizzle_bytes(shape, inner, element_bytes) / VECTOR_BYTES, 1) - 1;
  for (int bit = 0; bit < bits; bit++) {
    uint32_t offset = placement.image[bit] * (uint32_t)element_bytes;
    placement.image[bit] = offset ^ (offset / BANK_ROW_BYTES & chunks) * VECTOR_BYTES;
  }
  return placement;
}

uint32_t shared_unswizzled(const BitMap *placement, uint32_t index) {
  uint32_t offset = 0;
  for (int bit = 0; bit < placement->bits; bit++)
    if (index >> bit & 1)
      offset |= highest_bit(placement->image[bit]);
  return offset;
}

// True if no image from `first` on disturbs an aligned run of `bytes`.
static bool keeps_alignment(const BitMap *offsets, int first, int bytes) {
  for (int bit = first; bit < offsets->bits; bit++)
    if (offsets->image[bit] % (uint32_t)bytes)
      return false;
  return true;
}

static void drop_first(BitMap *map, int count) {
  while (count--)
    bitmap_remove(map, 0);
}

static SharedAccess vector_access(const Layout *layout, const BitMap *placement, int element_bytes,
                                  int most_bytes) {
  SharedAccess access = {ACCESS_VECTOR, *layout, 0, element_bytes, layout_map(layout, placement)};
  for (BitMap *offsets = &access.address.reg; access.unit_bytes < most_bytes; access.unit_bytes *= 2) {
    int next = bitmap_find(offsets, (uint32_t)access.unit_bytes);
    if (next < 0)
      break;
    BitMap rest = *offsets;
    bitmap_remove(&rest, next);
    if (!keeps_alignment(&rest, 0, 2 * access.unit_bytes) ||
        !keeps_alignment(&access.address.thread, 0, 2 * access.unit_bytes))
      break;
    *offsets = rest;
    bitmap_move(&access.layout.reg, access.unit_bits + next, access.unit_bits);
    access.unit_bits++;
  }
  return access;
}

// Completes an access of 8x8 matrices, whose rows are at `rows`. Lanes 0-7 give the first matrix's row
// addresses, lanes 8-15 the second's, and so on.
static bool gather_matrices(SharedAccess *access, const uint32_t rows[3]) {
  BitMap *instructions = &access->address.reg, *thread = &access->address.thread;
  int matrix_bits = min_int(instructions->bits, 2);
  for (int bit = 0; bit < LANE_BITS; bit++)
    thread->image[bit] = bit < 3 ? rows[bit] : bit - 3 < matrix_bits ? instructions->image[bit - 3] : 0;
  drop_first(instructions, matrix_bits);
  access->unit_bits += matrix_bits;
  access->unit_bytes = WORD_BYTES << matrix_bits;
  return keeps_alignment(instructions, 0, VECTOR_BYTES) && keeps_alignment(thread, 0, VECTOR_BYTES);
}

static bool matrix_access(const Layout *layout, const BitMap *placement, int element_bytes,
                          SharedAccess *access) {
  *access = vector_access(layout, placement, element_bytes, WORD_BYTES);
  const uint32_t *lane = access->address.thread.image;
  if (access->unit_bytes == WORD_BYTES && lane[0] == 4 && lane[1] == 8) {
    access->kind = ACCESS_MATRIX;
    return gather_matrices(access, (uint32_t[]){lane[2], lane[3], lane[4]});
  }
  if (element_bytes != 2 || !layout->reg.bits || lane[2] != 2 || lane[3] != 4 || lane[4] != 8)
    return false;
  uint32_t rows[] = {access->address.reg.image[0], lane[0], lane[1]};
  drop_first(&access->address.reg, 1);
  access->kind = ACCESS_MATRIX_TRANSPOSED;
  access->unit_bits = 1;
  return gather_matrices(access, rows);
}

SharedAccess shared_access(const Layout *layout, const BitMap *placement, int element_bytes,
                           bool matrix_allowed) {
  SharedAccess vector = vector_access(layout, placement, element_bytes, VECTOR_BYTES), matrix;
  if (matrix_allowed && matrix_access(layout, placement, element_bytes, &matrix) &&
      matrix.unit_bytes > vector.unit_bytes)
    return matrix;
  return vector;
}

// The dimension of the space that the first `count` offsets span, looking only at the bits in `mask`.
static int rank_of(const uint32_t *offsets, int count, uint32_t mask) {
  uint32_t pivots[LANE_BITS];
  int rank = 0;
  for (int i = 0; i < count; i++) {
    uint32_t vector = offsets[i] & mask;
    for (int p = 0; p < rank; p++)
      if (vector & pivots[p] & -pivots[p])
        vector ^= pivots[p];
    if (vector)
      pivots[rank++] = vector;
  }
  return rank;
}

// The banks serve 128 bytes at a time, so wider accesses go a part of the warp at a time.
static int lane_bits_per_pass(const SharedAccess *access) {
  int bytes = access->kind == ACCESS_VECTOR ? max_int(access->unit_bytes, WORD_BYTES) : VECTOR_BYTES;
  return log2_of(BANK_ROW_BYTES / bytes);
}

int shared_access_cost(const SharedAccess *access) {
  const uint32_t *lanes = access->address.thread.image, words = ~(uint32_t)(WORD_BYTES - 1);
  int together = lane_bits_per_pass(access);
  int conflict_bits =
      rank_of(lanes, together, words) - rank_of(lanes, together, words & (BANK_ROW_BYTES - 1));
  int passes = max_int(access->unit_bytes / WORD_BYTES, 1) << max_int(conflict_bits, 0);
  return (1 + passes) << access->address.reg.bits;
}

static void push_new(BitMap *order, const uint32_t *bases, int count, uint32_t allowed, int limit) {
  for (int i = 0; i < count && order->bits < limit; i++)
    if (bases[i] & allowed && bitmap_find(order, bases[i]) < 0)
      bitmap_push(order, bases[i]);
}

// The index bits that differ between the rows or lanes that share one pass through the banks.
static uint32_t bits_in_one_pass(const Layout *layout, const BitMap *placement, int element_bytes,
                                 bool matrix) {
  SharedAccess access = shared_access(layout, placement, element_bytes, matrix);
  uint32_t offsets = 0, bits = 0;
  for (int lane = 0; lane < lane_bits_per_pass(&access); lane++)
    offsets |= access.address.thread.image[lane];
  for (int bit = 0; bit < placement->bits; bit++)
    bits |= (uint32_t)((placement->image[bit] & offsets) != 0) << bit;
  return bits;
}

typedef struct {
  const Layout *layout[2]; // The writer's and the reader's.
  bool matrix[2];
  int bits, element_bytes;
  uint32_t placed; // The index bits that get an offset.
} Transfer;

static BitMap place_in_order(const Transfer *t, BitMap order) {
  bitmap_push_bits(&order, t->placed & ~bitmap_span(&order));
  BitMap position = bitmap_invert(&order, t->bits), linear = shared_linear(order.bits, t->element_bytes);
  return bitmap_compose(&linear, &position);
}

// `order` starts the placement. The writer's lanes come next, so that they fall in different banks. Each
// of the reader's lane bits that lands beyond the banks then also flips a bank bit that it has to itself.
static BitMap spread_over_banks(const Transfer *t, BitMap order) {
  BitMap placement = place_in_order(t, order);
  uint32_t unit = bitmap_span(&order), writer, reader;
  writer = bits_in_one_pass(t->layout[0], &placement, t->element_bytes, t->matrix[0]) & ~unit;
  reader = bits_in_one_pass(t->layout[1], &placement, t->element_bytes, t->matrix[1]) & ~unit;
  uint32_t free_banks = (BANK_ROW_BYTES - 1) & -(uint32_t)max_int(t->element_bytes << order.bits, WORD_BYTES);
  bitmap_push_bits(&order, writer);
  placement = place_in_order(t, order);
  free_banks &= ~bitmap_apply(&placement, reader);
  for (int bit = 0; bit < t->bits && free_banks; bit++)
    if (reader >> bit & 1 && placement.image[bit] >= BANK_ROW_BYTES) {
      placement.image[bit] ^= free_banks & -free_banks;
      free_banks &= free_banks - 1;
    }
  return placement;
}

// Narrow elements lie in words by their first registers, so an access that pairs them otherwise rebuilds each
// word.
static int repacking_cost(const SharedAccess *access, const Layout *layout, int element_bytes) {
  if (element_bytes >= WORD_BYTES || !layout->reg.bits || access->layout.reg.image[0] == layout->reg.image[0])
    return 0;
  return layout_registers(layout) * element_bytes / WORD_BYTES;
}

BitMap shared_scratch(const Layout *from, const Layout *to, int element_bytes, bool matrix_store,
                      bool matrix_load) {
  uint32_t all = bitmap_span(&to->reg) | bitmap_span(&to->thread);
  Transfer t = {
      {from, to}, {matrix_store, matrix_load}, all ? log2_of(highest_bit(all)) + 1 : 0, element_bytes, all};
  int vector_bits = log2_of(VECTOR_BYTES / element_bytes), word_bits = vector_bits - 2;
  uint32_t common = bitmap_span(&from->reg) & bitmap_span(&to->reg) & t.placed;

  // Candidates for the bits within 16 bytes: shared registers, and what each side could move at once.
  BitMap starts[7] = {0};
  push_new(&starts[0], from->reg.image, from->reg.bits, common, vector_bits);
  for (int side = 0; side < 2; side++) {
    const Layout *layout = t.layout[side];
    BitMap *vector = &starts[1 + 3 * side], *matrix = vector + 1, *transposed = vector + 2;
    *vector = starts[0];
    push_new(vector, layout->reg.image, layout->reg.bits, t.placed, vector_bits);
    push_new(matrix, layout->reg.image, layout->reg.bits, t.placed, word_bits);
    push_new(matrix, layout->thread.image, 2, t.placed, vector_bits);
    push_new(transposed, layout->thread.image + 2, 3, t.placed, vector_bits);
  }
  BitMap best = {0};
  int lowest = INT_MAX;
  for (size_t i = 0; i < COUNT_OF(starts); i++) {
    BitMap placement = spread_over_banks(&t, starts[i]);
    int cost = 0;
    for (int side = 0; side < 2; side++) {
      SharedAccess access = shared_access(t.layout[side], &placement, element_bytes, t.matrix[side]);
      cost += shared_access_cost(&access) + repacking_cost(&access, t.layout[side], element_bytes);
    }
    if (cost < lowest) {
      best = placement;
      lowest = cost;
    }
  }
  return best;
}

BitMap shared_respread(const BitMap *placement, const Layout *from, const Layout *to, int element_bytes,
                       bool matrix_store, bool matrix_load) {
  Transfer t = {
      {from, to}, {matrix_store, matrix_load}, placement->bits, element_bytes, low_mask(placement->bits)};
  BitMap start = {0};
  for (int offset = element_bytes, bit;
       offset < VECTOR_BYTES && (bit = bitmap_find(placement, (uint32_t)offset)) >= 0; offset *= 2)
    bitmap_push(&start, 1U << bit);
  return spread_over_banks(&t, start);
}
