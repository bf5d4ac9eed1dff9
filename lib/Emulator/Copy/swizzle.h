// Shared memory as tensor copies and matrix instructions see it: in swizzled pieces of 16 bytes.
#ifndef DOTPTX_EMULATOR_COPY_SWIZZLE_H
#define DOTPTX_EMULATOR_COPY_SWIZZLE_H

#include "Emulator/Races/races.h"

enum { PIECE = 16 }; // The bytes that no swizzle separates.

// Within each line of 128 bytes, atoms change places by the number of the line.
typedef struct {
  uint32_t atom_bytes, patterns, first_line;
} Swizzle;

static inline Swizzle make_swizzle(uint32_t width_bytes, uint32_t atom_bytes) {
  return (Swizzle){.atom_bytes = atom_bytes, .patterns = width_bytes / atom_bytes};
}

static inline uint32_t swizzled(Swizzle swizzle, uint32_t address) {
  return swizzle.patterns > 1
             ? address ^ ((address / 128 - swizzle.first_line) & (swizzle.patterns - 1)) * swizzle.atom_bytes
             : address;
}

static inline bool emu_is_piece_in_bounds(const Warp *warp, uint32_t address) {
  return address >= SHARED_START && address + PIECE <= warp->block->launch->shared_end;
}

// Checks bounds and order.
static inline void emu_access_piece(Warp *warp, Block *owner, Access access, uint32_t address,
                                    uint32_t bytes) {
  if (!emu_is_piece_in_bounds(warp, address))
    emu_locate(warp, first_lane(access.lanes), SPACE_SHARED, address + (warp->block->rank << RANK_SHIFT),
               PIECE, PIECE, access.kind & ACCESS_WRITE);
  emu_access(warp, &owner->shadow, access, address, bytes);
}

#endif
