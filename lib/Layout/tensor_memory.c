#include "Layout/tensor_memory.h"

enum { ROW_BITS = 7, QUARTER_BITS = 5, PANEL_BITS = 6 };

BitMap tensor_memory_matrix(int row_bits, int column_bits, int stride) {
  BitMap placement = {0};
  uint32_t row_bytes = (uint32_t)stride << column_bits;
  bitmap_push_bits(&placement, row_bytes - (uint32_t)stride);
  // 64 rows use the first half of each quarter; beyond 128, blocks of rows stand side by side.
  bitmap_push_bits(&placement, (row_bits < ROW_BITS ? 0x6fU : 0x7fU) * TMEM_LANE);
  bitmap_push_bits(&placement, low_mask(max_int(row_bits - ROW_BITS, 0)) * row_bytes);
  return placement;
}

BitMap tensor_memory_scales(int row_bits, int block_bits) {
  BitMap placement = {0};
  int column_bits = max_int(row_bits, ROW_BITS) - QUARTER_BITS;
  bitmap_push_bits(&placement, low_mask(min_int(block_bits, 2)));
  bitmap_push_bits(&placement, low_mask(max_int(block_bits - 2, 0)) * TMEM_COLUMN_BYTES << column_bits);
  bitmap_push_bits(&placement, low_mask(min_int(row_bits, QUARTER_BITS)) * TMEM_LANE);
  bitmap_push_bits(&placement, low_mask(max_int(row_bits - QUARTER_BITS, 0)) * TMEM_COLUMN_BYTES);
  return placement;
}

// A chunk is a matrix of 32 lines by 16 bytes, and a line holds the blocks of four rows that are 32 apart.
BitMap scales_in_chunks(int row_bits, int block_bits) {
  uint32_t row = 1U << block_bits;
  BitMap order = bitmap_identity(SCALE_CHUNK_BLOCK_BITS);
  bitmap_push_bits(&order, (low_mask(SCALE_CHUNK_ROW_BITS) & ~low_mask(QUARTER_BITS)) * row);
  bitmap_push_bits(&order, low_mask(QUARTER_BITS) * row);
  bitmap_push_bits(&order, low_mask(row_bits + block_bits) & ~bitmap_span(&order));
  return bitmap_invert(&order, row_bits + block_bits);
}

bool are_scales_in_chunks(const BitMap *placement, int block_bits) {
  BitMap wanted = scales_in_chunks(placement->bits - block_bits, block_bits);
  for (int bit = 0; bit < placement->bits; bit++) {
    bool is_within_chunk = wanted.image[bit] < 1U << (SCALE_CHUNK_ROW_BITS + SCALE_CHUNK_BLOCK_BITS);
    if (is_within_chunk && placement->image[bit] != wanted.image[bit])
      return false;
  }
  return true;
}

int tensor_memory_columns(const BitMap *placement) {
  return power_at_least((int)(bitmap_span(placement) % TMEM_LANE / TMEM_COLUMN_BYTES) + 1);
}

static uint32_t index_at(const BitMap *placement, uint32_t address) {
  int bit = bitmap_find(placement, address);
  return bit < 0 ? 0 : 1U << bit;
}

// Such rows are stored a panel at a time, so every warpgroup should have a part of each panel.
static bool has_long_rows(const BitMap *placement, uint32_t top) {
  bool is_column = bitmap_apply(placement, 2 * top - 1) < TMEM_LANE;
  return is_column && top >= 2U << PANEL_BITS;
}

Layout tensor_memory_layout(const BitMap *placement, int thread_bits) {
  Layout layout = {0};
  for (uint32_t byte = 1; byte < TMEM_LANE; byte *= 2)
    bitmap_push_bits(&layout.reg, index_at(placement, byte));
  for (int bit = 0; bit < ROW_BITS; bit++)
    bitmap_push(&layout.thread, index_at(placement, (uint32_t)TMEM_LANE << bit));
  layout.thread.bits = thread_bits;

  // Threads with no lane of their own share out the highest columns: further warpgroups, and the upper
  // half of each warp when there are 64 rows. Scales are small enough to be written by four warps.
  bool is_matrix = layout.thread.image[QUARTER_BITS] != 0;
  for (int bit = thread_bits - 1; is_matrix && bit >= 0; bit--) {
    int top = layout.reg.bits - 1;
    if (layout.thread.image[bit] || top < 0)
      continue;
    if (bit >= LANE_BITS && has_long_rows(placement, layout.reg.image[top]))
      top = PANEL_BITS - 1 - (thread_bits - 1 - bit);
    uint32_t least = bit < LANE_BITS ? TMEM_COLUMN_BYTES : 4 * TMEM_COLUMN_BYTES;
    if (bitmap_apply(placement, layout.reg.image[top]) >= least) {
      layout.thread.image[bit] = layout.reg.image[top];
      bitmap_remove(&layout.reg, top);
    }
  }
  return layout;
}
