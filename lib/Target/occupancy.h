// How many blocks of a kernel one multiprocessor holds at once.
#ifndef DOTPTX_TARGET_OCCUPANCY_H
#define DOTPTX_TARGET_OCCUPANCY_H

#include "Target/target.h"

typedef struct {
  uint32_t warps, registers_per_thread, shared_bytes, tmem_columns;
} BlockDemand;

typedef struct {
  uint32_t blocks;
  const char *limiter; // The resource that runs out first.
} Occupancy;

Occupancy target_occupancy(const Target *target, BlockDemand block);

#endif
