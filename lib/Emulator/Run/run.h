// From a module's text to the end of a launch.
#ifndef DOTPTX_EMULATOR_RUN_RUN_H
#define DOTPTX_EMULATOR_RUN_RUN_H

#include "Emulator/Machine/machine.h"
#include "Emulator/Ptx/loader.h"

// ---- opcodes.c

void ptx_parse_instruction(Loader *loader, Token opcode, const Operand *guard);

// ---- launch.c

// Completes a launch that has its module, options and locks. Returns NULL, or an error.
const char *emu_prepare_launch(Arena *arena, const EmuLaunch *request, Launch *launch);

// ---- cluster.c

Cluster *emu_new_cluster(const Launch *launch, Counts *counts);
void emu_start_cluster(Cluster *cluster, uint64_t index);
void emu_free_cluster(Cluster *cluster);
size_t emu_cluster_bytes(const Cluster *cluster);
void emu_check_cluster_end(Cluster *cluster);

// ---- scheduler.c

typedef enum {
  CLUSTER_BUSY,
  CLUSTER_WAITING,
  CLUSTER_DONE
} ClusterState; // A waiting one polls global memory.

ClusterState emu_run_round(Cluster *cluster); // Gives every warp one turn.
void emu_stop_at_step_limit(Cluster *cluster);

// ---- workers.c

// Returns NULL, or the fault of the lowest cluster that had one.
const char *emu_run_blocks(Arena *arena, const Launch *launch, Counts *counts);

#endif
