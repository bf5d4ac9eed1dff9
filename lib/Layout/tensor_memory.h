// Tensors in Blackwell's tensor memory: 128 lanes of 32-bit columns, of which warp w reaches only the
// lanes from 32 (w % 4). A placement maps an element's index to lane * TMEM_LANE + its byte in the lane.
#ifndef DOTPTX_LAYOUT_TENSOR_MEMORY_H
#define DOTPTX_LAYOUT_TENSOR_MEMORY_H

#include "Layout/layout.h"

enum { TMEM_LANE = 1 << 16, TMEM_COLUMN_BYTES = 4 };
enum { TMEM_MOST_COLUMNS_AT_ONCE = 64 }; // That we move with one tcgen05.ld or tcgen05.st.

// An accumulator or an A operand, with `stride` bytes from one element of a row to the next.
BitMap tensor_memory_matrix(int row_bits, int column_bits, int stride);
// Block scales: `rows` by the blocks along K. Every warp's quarter of the lanes holds a copy.
BitMap tensor_memory_scales(int row_bits, int block_bits);
int tensor_memory_columns(const BitMap *placement);
// The only layout in which warps can load and store a placement. Registers are in order of address.
Layout tensor_memory_layout(const BitMap *placement, int thread_bits);

#endif
