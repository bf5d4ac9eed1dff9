// Tensors in shared memory. A *placement* is a BitMap from an element's index to its byte offset.
#ifndef DOTPTX_LAYOUT_SHARED_H
#define DOTPTX_LAYOUT_SHARED_H

#include "Layout/layout.h"

enum { VECTOR_BYTES = 16, BANK_ROW_BYTES = 128, SWIZZLE_ROWS = 8 };

BitMap shared_linear(int bits, int element_bytes);
// The placement that TMA, wgmma and tcgen05 share: panels of rows up to 128 bytes long, in which the
// 16-byte chunks of a row are permuted by the row number. `inner` is the dimension along a row.
BitMap shared_swizzled(const Shape *shape, int inner, int element_bytes);
int shared_row_bytes(const Shape *shape, int inner, int element_bytes);
int shared_swizzle_bytes(const Shape *shape, int inner, int element_bytes); // 0 for one row, or short ones.
// An element's offset before the swizzle, which is what the hardware's descriptors are given.
uint32_t shared_unswizzled(const BitMap *placement, uint32_t index);

typedef enum { ACCESS_VECTOR, ACCESS_MATRIX, ACCESS_MATRIX_TRANSPOSED } AccessKind;

// How a thread moves its registers to or from a placement.
typedef struct {
  AccessKind kind;
  Layout layout; // The given one, reordered so that each instruction moves consecutive registers.
  int unit_bits; // One instruction moves 1 << unit_bits of them.
  int unit_bytes;
  Layout address; // Byte offsets: `reg` maps an instruction's number, and `thread` the thread's.
} SharedAccess;

SharedAccess shared_access(const Layout *layout, const BitMap *placement, int element_bytes,
                           bool matrix_allowed);
// Instructions plus passes through the banks, per warp.
int shared_access_cost(const SharedAccess *access);

// A placement through which a tensor changes layout, with wide accesses and no bank conflicts if possible.
// Index bits that neither layout has get no offset, so a part of a tensor takes only its own size.
BitMap shared_scratch(const Layout *from, const Layout *to, int element_bytes, bool matrix_store,
                      bool matrix_load);

// The same, but each 16 bytes hold what they hold in `placement`, so that copies stay as wide.
BitMap shared_respread(const BitMap *placement, const Layout *from, const Layout *to, int element_bytes,
                       bool matrix_store, bool matrix_load);

#endif
