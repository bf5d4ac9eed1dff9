// The parts of the stage pass.
#ifndef DOTPTX_TRANSFORMS_STAGE_STAGE_H
#define DOTPTX_TRANSFORMS_STAGE_STAGE_H

#include "Analysis/axis.h"
#include "IR/findings.h"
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
// These two say whether they changed anything, and leave dead code.
bool merge_alternative_loads(Compile *c, const AxisTable *axes, Op func, const Map *factor_sources);
bool take_loads_out_of_branches(Compile *c, const AxisTable *axes, Op func, const Map *factor_sources);
Reason why_in_branch(Compile *c, Op load); // Of one that this has left there.
void delay_releases(Compile *c, Op func);
void stage_gather(Compile *c, Op op);
void stage_histogram(Compile *c, Op op);
void find_restarts(Compile *c, StagedDots dots);
void stage_dots(Compile *c, Op func, StagedDots dots);
void leave_scales_to_mmas(Compile *c, const AxisTable *axes, Op func);

#endif
