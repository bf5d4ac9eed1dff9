// How executors reach memory: addresses, their bounds, and what accesses cost.
#ifndef DOTPTX_EMULATOR_MACHINE_MEMORY_H
#define DOTPTX_EMULATOR_MACHINE_MEMORY_H

#include "Emulator/Machine/machine.h"

// ---- memory.c

typedef struct {
  Space space; // Never generic.
  uint64_t address;
  uint8_t *bytes; // NULL after a fault.
  Block *owner;   // Of shared memory, whose address then leaves out the rank.
} Place;

const Region *emu_region_at(Block *block, uint64_t address); // Or else the nearest; NULL if there is none.
// Checks bounds and alignment.
Place emu_locate(Warp *warp, unsigned lane, Space space, uint64_t address, size_t bytes, size_t align,
                 bool writes);
// The same for an address operand.
Place emu_locate_operand(Warp *warp, unsigned lane, const Address *operand, Space space, size_t bytes,
                         size_t align, bool writes);
// The same where it must lie in shared memory, though `space` may be generic.
Place emu_locate_shared(Warp *warp, unsigned lane, const Address *operand, Space space, size_t bytes,
                        size_t align, bool writes);
// Locates the aligned `bytes` of all the lanes at once, if they lie in one buffer, in the block's own shared
// memory or among the kernel's parameters. Otherwise it returns false and reports nothing.
bool emu_locate_together(Warp *warp, uint32_t lanes, const Address *operand, Space space, unsigned bytes,
                         bool writes, Place places[LANES]);
// The same offset in the shared memory of another block.
Place emu_place_in(Block *owner, Place place);
// Those of the lanes that have the same address as the first of them.
uint32_t emu_same_address(const Warp *warp, const Address *operand, uint32_t lanes);

// For the sizes that a lane moves. A constant size makes each copy one instruction.
INLINED void emu_copy_bytes(void *to, const void *from, unsigned bytes) {
  switch (bytes) {
  case 2: memcpy(to, from, 2); break;
  case 4: memcpy(to, from, 4); break;
  case 8: memcpy(to, from, 8); break;
  case 16: memcpy(to, from, 16); break;
  default: memcpy(to, from, bytes);
  }
}

// ---- profile.c

typedef struct {
  unsigned wavefronts, conflicts;
} SharedPasses;

SharedPasses emu_shared_passes(const Place places[LANES], uint32_t lanes, unsigned bytes);
// Counts one instruction's accesses of `bytes` each to shared or global memory.
void emu_count_accesses(Warp *warp, const Place places[LANES], uint32_t lanes, unsigned bytes);
void emu_count_global_run(Warp *warp, uint64_t address, uint64_t bytes);

#endif
