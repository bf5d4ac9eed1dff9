// Checks each access against the earlier ones that it may race with.
#ifndef DOTPTX_EMULATOR_RACES_RACES_H
#define DOTPTX_EMULATOR_RACES_RACES_H

#include "Emulator/Machine/memory.h"

// ---- shadow.c

typedef enum {
  ACCESS_READ = 1 << 0,
  ACCESS_WRITE = 1 << 1,
  ACCESS_STRONG = 1 << 2,   // Does not conflict with other strong accesses.
  ACCESS_MBARRIER = 1 << 3, // May touch a live mbarrier.
  ACCESS_MAKES_MBARRIER = 1 << 4,
  ACCESS_FOLLOWS_PIPE = 1 << 5,  // tcgen05.mma, which runs after earlier tcgen05 writes.
  ACCESS_UNFENCED = 1 << 6,      // tcgen05.dealloc, which is synchronous.
  ACCESS_SAME_BYTES = 1 << 7,    // A store of what is there already.
  ACCESS_GENERIC_PROXY = 1 << 8, // st.async, although it completes as a bulk copy does.
} AccessKind;

typedef struct {
  Moment moment;
  uint32_t lanes;
  unsigned kind;
} Access;

Shadow emu_new_shadow(Block *owner, size_t units, bool is_tensor_memory);
void emu_forget(Shadow *shadow, size_t first, size_t units); // Whole chunks, which become unwritten.
void emu_access(Warp *warp, Shadow *shadow, Access access, size_t first, size_t units);
// The same where each lane has a place and aligned `bytes` of its own. Places outside shared memory are
// passed over. Neighbours that read one address count as one reader.
void emu_read_shared_lanes(Warp *warp, Access access, const Place places[LANES], unsigned bytes);
void emu_write_shared_lanes(Warp *warp, Access access, const Place places[LANES], unsigned bytes);
// Here all 32 lanes read each of the places.
void emu_read_shared_rows(Warp *warp, Access access, const Place *places, unsigned count, unsigned bytes);

// The same as emu_access, for each of many runs of units that lie within one chunk.
void emu_access_each(Warp *warp, Shadow *shadow, Access access, const uint32_t *firsts, size_t count,
                     unsigned units);

// ---- access.c

// Checks an ordinary access against earlier ones. `stored` is what a plain store will write.
void emu_plain_access(Warp *warp, uint32_t lanes, Place place, size_t bytes, unsigned kind,
                      const void *stored);

// ---- contents.c

// Only where Launch.checks_contents is set. The place is in global memory.
void emu_check_contents(Warp *warp, unsigned lane, unsigned kind, Place place, size_t bytes);

// ---- global_races.c

// Checks an access to global memory against earlier ones. `stored` is what a store will write, or NULL if it
// is not known.
void emu_access_global(Warp *warp, Access access, Place place, size_t bytes, const uint8_t *stored);
// The same where each of the lanes has a place and `bytes` of its own, and its own part of `stored`.
void emu_access_global_lanes(Warp *warp, Access access, const Place places[LANES], unsigned bytes,
                             const uint8_t *stored);

// ---- global_shadow.c

GlobalMemory *emu_new_global_memory(Arena *arena, const Launch *launch, uint64_t clusters);
void emu_free_global_memory(GlobalMemory *global);
void emu_note_cluster_end(const Cluster *cluster);
void emu_keep_for_launch(Cluster *cluster); // Hands over Cluster.lasting.

// ---- written_buffers.c

// Sets EmuModule.written_origins, once all the module's code is there.
void emu_survey_writes(Arena *scratch, EmuModule *module);

#endif
