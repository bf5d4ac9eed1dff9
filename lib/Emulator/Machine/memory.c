// From an address in any state space to host memory.
#include "Emulator/Machine/memory.h"

#include <inttypes.h>

static const char *const space_names[] = {[SPACE_GENERIC] = "generic", [SPACE_GLOBAL] = "global",
                                          [SPACE_SHARED] = "shared",   [SPACE_LOCAL] = "local",
                                          [SPACE_CONST] = "constant",  [SPACE_PARAM] = "parameter"};

static bool lies_within(uint64_t address, size_t bytes, uint64_t start, uint64_t size) {
  return address - start <= size && bytes <= size - (address - start);
}

// The region that holds the address, or else the nearest.
static const Region *nearest_region(const Launch *launch, uint64_t address) {
  if (!launch->region_count)
    return NULL;
  const Region *regions = launch->regions;
  size_t low = 0, high = launch->region_count;
  while (high - low > 1) {
    size_t middle = (low + high) / 2;
    *(regions[middle].address <= address ? &low : &high) = middle;
  }
  uint64_t end = regions[low].address + regions[low].bytes;
  bool next_is_nearer =
      high < launch->region_count && address >= end && regions[high].address - address < address - end;
  return &regions[next_is_nearer ? high : low];
}

const Region *emu_region_at(Block *block, uint64_t address) {
  const Region *last = block->last_region;
  if (!last || !lies_within(address, 1, last->address, last->bytes))
    block->last_region = nearest_region(block->launch, address);
  return block->last_region;
}

static uint8_t *locate_global(Warp *warp, unsigned lane, Place place, size_t bytes, bool writes) {
  const Region *region = emu_region_at(warp->block, place.address);
  int64_t offset = region ? (int64_t)(place.address - region->address) : INT64_MAX;
  if (region && lies_within(place.address, bytes, region->address, region->bytes)) {
    if (region->is_const ? !writes : place.space != SPACE_CONST)
      return region->data + offset;
    emu_fault(warp, lane, "'%s' is %s", region->name,
              region->is_const ? "constant" : "not in constant memory");
  } else if (region && place.address >= region->address / 2 && offset > INT32_MIN &&
             offset < (int64_t)UINT32_MAX * 2) {
    emu_fault(warp, lane, "out of bounds: this %s %zu bytes at offset %" PRId64 " of %s, which has %zu",
              emu_verb(writes), bytes, offset, region->name, region->bytes);
  } else {
    emu_fault(warp, lane,
              "out of bounds: this %s %zu bytes at %s address 0x%" PRIx64 ", which is in no buffer",
              emu_verb(writes), bytes, space_names[place.space], place.address);
  }
  return NULL;
}

static uint8_t *locate_in(Warp *warp, unsigned lane, Place place, size_t bytes, bool writes, uint8_t *data,
                          uint32_t start, uint32_t size) {
  if (lies_within(place.address, bytes, start, size))
    return data + (place.address - start);
  emu_fault(warp, lane, "out of bounds: this %s %zu bytes at offset %" PRId64 " of %s memory, which has %u",
            emu_verb(writes), bytes, (int64_t)(place.address - start), space_names[place.space], size);
  return NULL;
}

static void locate_shared(Warp *warp, unsigned lane, Place *place, size_t bytes, bool writes) {
  const Launch *launch = warp->block->launch;
  // To the nearest window, so that an address just below one is reported as such.
  uint64_t rank = (uint32_t)(place->address + (1U << (RANK_SHIFT - 1))) >> RANK_SHIFT;
  if (rank >= launch->cluster_blocks)
    rank = warp->block->rank;
  place->owner = &warp->cluster->blocks[rank];
  place->address -= rank << RANK_SHIFT;
  if (place->owner != warp->block && !(warp->in->flags & FLAG_REMOTE))
    emu_fault(warp, lane, "out of bounds: the address is in the shared memory%s, which this cannot reach",
              emu_of_block(warp, place->owner));
  else
    place->bytes = locate_in(warp, lane, *place, bytes, writes, place->owner->shared + SHARED_START,
                             SHARED_START, launch->shared_end - SHARED_START);
}

Place emu_place_in(Block *owner, Place place) {
  return (Place){SPACE_SHARED, place.address, owner->shared + place.address, owner};
}

static __attribute__((noinline)) Place locate_anywhere(Warp *warp, unsigned lane, Space space,
                                                       uint64_t address, size_t bytes, size_t align,
                                                       bool writes) {
  const Launch *launch = warp->block->launch;
  if (space == SPACE_GENERIC) {
    uint64_t window = address >> WINDOW_SHIFT;
    bool is_window = window == SPACE_SHARED || window == SPACE_LOCAL || window == SPACE_PARAM;
    space = is_window ? (Space)window : SPACE_GLOBAL;
    address = is_window ? low_bits(address, WINDOW_SHIFT) : address;
  } else if (space == SPACE_SHARED) {
    address = (uint32_t)address; // GPUs look at no more.
  }
  if (space == SPACE_PARAM && address < LOCAL_LIMIT)
    space = SPACE_LOCAL;
  Place place = {.space = space, .address = address};
  uint32_t local_bytes = launch->module->local_end - LOCAL_START;
  if (address & (align - 1))
    emu_fault(warp, lane, "misaligned: %s address 0x%" PRIx64 " is not a multiple of %zu", space_names[space],
              address, align);
  else if (space == SPACE_SHARED)
    locate_shared(warp, lane, &place, bytes, writes);
  else if (space == SPACE_LOCAL)
    place.bytes = locate_in(warp, lane, place, bytes, writes, warp->local + (size_t)lane * local_bytes,
                            LOCAL_START, local_bytes);
  else if (space == SPACE_PARAM && writes)
    emu_fault(warp, lane, "a kernel's parameters cannot be written");
  else if (space == SPACE_PARAM)
    place.bytes =
        locate_in(warp, lane, place, bytes, writes, launch->params, PARAM_START, launch->kernel->param_bytes);
  else
    place.bytes = locate_global(warp, lane, place, bytes, writes);
  return place;
}

// Nearly every access is a sound one, to the block's own shared memory or to the buffer that it used last.
Place emu_locate(Warp *warp, unsigned lane, Space space, uint64_t address, size_t bytes, size_t align,
                 bool writes) {
  Block *block = warp->block;
  const Region *region = block->last_region;
  uint32_t offset = (uint32_t)address - (block->rank << RANK_SHIFT);
  bool is_aligned = !(address & (align - 1));
  if (is_aligned && space == SPACE_SHARED &&
      lies_within(offset, bytes, SHARED_START, block->launch->shared_end - SHARED_START))
    return (Place){space, offset, block->shared + offset, block};
  if (is_aligned && space == SPACE_GLOBAL && region && !region->is_const && bytes &&
      lies_within(address, bytes, region->address, region->bytes))
    return (Place){space, address, region->data + (address - region->address), NULL};
  return locate_anywhere(warp, lane, space, address, bytes, align, writes);
}

Place emu_locate_operand(Warp *warp, unsigned lane, const Address *operand, Space space, size_t bytes,
                         size_t align, bool writes) {
  return emu_locate(warp, lane, space == SPACE_GENERIC ? operand->variable_space : space,
                    address_of(warp, operand, lane), bytes, align, writes);
}

Place emu_locate_shared(Warp *warp, unsigned lane, const Address *operand, Space space, size_t bytes,
                        size_t align, bool writes) {
  uint64_t address = address_of(warp, operand, lane);
  if (space == SPACE_SHARED || operand->variable_space == SPACE_SHARED ||
      address >> WINDOW_SHIFT == SPACE_SHARED)
    return emu_locate_operand(warp, lane, operand, space, bytes, align, writes);
  emu_fault(warp, lane, "the generic address 0x%" PRIx64 " is not in shared memory", address);
  return (Place){0};
}

// Memory in which any aligned access is sound.
typedef struct {
  uint64_t start, size; // As instructions address it.
  uint64_t address_mask;
  Place place; // Of its start.
} Window;

static Window window_around(Block *block, Space space, uint64_t address, bool writes) {
  const Launch *launch = block->launch;
  if (space == SPACE_SHARED)
    return (Window){SHARED_START + (block->rank << RANK_SHIFT),
                    launch->shared_end - SHARED_START,
                    UINT32_MAX,
                    {space, SHARED_START, block->shared + SHARED_START, block}};
  if (space == SPACE_PARAM && !writes)
    return (Window){
        PARAM_START, launch->kernel->param_bytes, UINT64_MAX, {space, PARAM_START, launch->params, NULL}};
  const Region *region = space == SPACE_GLOBAL ? emu_region_at(block, address) : NULL;
  if (!region || region->is_const)
    return (Window){0};
  return (Window){region->address, region->bytes, UINT64_MAX, {space, region->address, region->data, NULL}};
}

VECTORIZED bool emu_locate_together(Warp *warp, uint32_t lanes, const Address *operand, Space space,
                                    unsigned bytes, bool writes, Place places[LANES]) {
  Window window = window_around(warp->block, space, address_of(warp, operand, first_lane(lanes)), writes);
  if (window.size < bytes)
    return false;
  const uint64_t *bases = warp->regs[operand->base];
  uint64_t mask = operand->narrow ? UINT32_MAX : window.address_mask, strays = 0;
  Row offsets;
  for (uint64_t lane = 0; lane < LANES; lane++) {
    uint64_t address = (bases[lane] + (uint64_t)operand->offset) & mask;
    offsets[lane] = address - window.start;
    strays |= (uint64_t)((offsets[lane] > window.size - bytes) | ((address & (bytes - 1)) != 0)) << lane;
  }
  if (strays & lanes)
    return false;
  FOR_EACH_LANE (lane, lanes)
    places[lane] = (Place){space, window.place.address + offsets[lane], window.place.bytes + offsets[lane],
                           window.place.owner};
  return true;
}

uint32_t emu_same_address(const Warp *warp, const Address *operand, uint32_t lanes) {
  uint64_t address = address_of(warp, operand, first_lane(lanes));
  uint32_t same = 0;
  for (unsigned lane = 0; lane < LANES; lane++)
    same |= (uint32_t)(address_of(warp, operand, lane) == address) << lane;
  return same & lanes;
}
