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
// tcgen05.cp takes them from shared memory in *chunks* of 128 rows by 4 blocks, each of which fills 4
// columns.
enum { SCALE_CHUNK_ROW_BITS = 7, SCALE_CHUNK_BLOCK_BITS = 2 };
BitMap scales_in_chunks(int row_bits, int block_bits); // A placement in shared memory that it can read.
bool are_scales_in_chunks(const BitMap *placement, int block_bits); // Whether it can read this one.
int tensor_memory_columns(const BitMap *placement);
// The only layout in which warps can load and store a placement. Registers are in order of address.
Layout tensor_memory_layout(const BitMap *placement, int thread_bits);

#endif
