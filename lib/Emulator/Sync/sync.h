// The instructions that order warps and blocks, and what other instructions need of them.
#ifndef DOTPTX_EMULATOR_SYNC_SYNC_H
#define DOTPTX_EMULATOR_SYNC_SYNC_H

#include "Emulator/Ptx/decoder.h"
#include "Emulator/Races/races.h"

extern const Opcode ptx_barrier_opcodes[], ptx_mbarrier_opcodes[], ptx_fence_opcodes[], ptx_cluster_opcodes[],
    ptx_cluster_sync_opcodes[], ptx_warpgroup_opcodes[], ptx_launch_control_opcodes[];

// ---- barriers.c

void emu_release_barriers(Block *block); // Those that waited only for warps that have exited.

// ---- mbarrier.c

Place emu_locate_mbarrier(Warp *warp, unsigned lane, const Address *operand, Space space);
Mbarrier *emu_find_mbarrier(Warp *warp, uint32_t lanes, const Address *operand,
                            Space space);                           // NULL after a fault.
Mbarrier *emu_mbarrier_at(Warp *warp, uint32_t lanes, Place place); // Likewise.
Moment emu_issue_on_mbarrier(Warp *warp, unsigned lane,
                             Mbarrier *mbarrier); // Of a bulk copy in the current phase.
void emu_complete_transactions(Warp *warp, unsigned lane, Mbarrier *mbarrier, uint32_t bytes);
// Arrives when everything up to `moment` is complete.
void emu_arrive_after(Warp *warp, unsigned lane, Mbarrier *mbarrier, uint32_t count, Moment moment);

// ---- fences.c

// These bracket an instruction whose accesses are strong. `kind` says whether it reads, writes or both, and
// `changed` has the lanes whose write a reader could notice.
void emu_begin_strong(Warp *warp);
void emu_end_strong(Warp *warp, const Place places[LANES], unsigned kind, uint32_t changed);

// Sets FLAG_OBSERVES, Instr.poll and the module's summary of them, once all its code is there.
void emu_survey_strong_accesses(Arena *scratch, EmuModule *module);

// ---- warpgroups.c

void emu_agree_in_warpgroup(Warp *warp,
                            uint64_t value); // Its other warps must do the same, in the same order.
void emu_check_warpgroups(Block *block);

// ---- cluster_ops.c

void emu_release_cluster_barrier(Cluster *cluster); // If it waited only for warps that have exited.
// The blocks that a lane's multicast reaches, as a mask of their ranks. Zero after a fault.
uint32_t emu_multicast_ranks(Warp *warp, unsigned lane);
// The even or the odd block of the pair that `block` is in. NULL after a fault.
Block *emu_block_of_pair(Warp *warp, const Block *block, unsigned parity);
void ptx_decode_multicast(Decoder *d); // Optional. Its mask must be the next operand, and the last source.

#endif
