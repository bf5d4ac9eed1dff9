// The parts of the stage pass.
#ifndef DOTPTX_TRANSFORMS_STAGE_STAGE_H
#define DOTPTX_TRANSFORMS_STAGE_STAGE_H

#include "Analysis/axis.h"
#include "Mma/mma.h"

// How a dot's operands lie in global memory, which is known only while the loads are still there.
typedef struct {
  Op op;
  MmaPlan plan;
  bool across_k[2];  // A and B: whether M or N, rather than K, is contiguous.
  Value accumulates; // If not null: an i1 that is false on the trips that start from zero.
} StagedDot;

typedef VEC(StagedDot) StagedDots;

bool load_repeats_once(Compile *c, const AxisTable *axes, Op func); // Whether it changed anything.
void find_restarts(Compile *c, StagedDots dots);
void stage_dots(Compile *c, Op func, StagedDots dots);

#endif
