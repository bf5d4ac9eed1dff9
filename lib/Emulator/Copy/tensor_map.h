// The 128 bytes of a tensor map. NVIDIA does not publish its format, so this one is the emulator's own. The
// enumerations are those of tensormap.replace.
#ifndef DOTPTX_EMULATOR_COPY_TENSOR_MAP_H
#define DOTPTX_EMULATOR_COPY_TENSOR_MAP_H

#include "Emulator/Copy/copy.h"

enum { MAX_RANK = 5 };

typedef struct {
  uint64_t address;
  uint64_t strides[MAX_RANK]; // Entry i is that of dimension i + 1, in bytes.
  uint32_t dims[MAX_RANK], element_strides[MAX_RANK];
  union {
    uint32_t box[MAX_RANK];
    struct { // For im2col. Entry i of a corner is that of dimension i + 1.
      uint32_t channels, pixels;
      int16_t lower_corner[MAX_RANK - 2], upper_corner[MAX_RANK - 2];
    };
  };
  uint32_t last_dimension; // The rank less one.
  uint8_t element_type, interleave, swizzle, atomicity, fills_nan, is_im2col;
  uint8_t unreleased; // Changed since the last release to the tensormap proxy.
} TensorMap;

// 16 elements of 4 or 6 bits are packed in global memory, and padded to 16 bytes in shared memory.
const Type *emu_map_element(const TensorMap *map);
static inline bool is_padded(const Type *element) { return element->bits < 8; }
static inline uint32_t map_swizzle_bytes(const TensorMap *map) { return 16U << map->swizzle; }

// Reads and checks the map that an instruction's address operand points to. Returns false after a fault.
bool emu_read_tensor_map(Warp *warp, unsigned lane, const Address *operand, TensorMap *map);

#endif
