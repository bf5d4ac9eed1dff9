// Where a dot's operand comes from: the loads and dots from which it is computed element by element.
#ifndef DOTPTX_ANALYSIS_ORIGINS_H
#define DOTPTX_ANALYSIS_ORIGINS_H

#include "Analysis/axis.h"

typedef struct {
  Op op;
  BitMap index; // From the operand's index to that of the op's result.
  bool whole;   // No broadcast lies between them.
  bool direct;  // Only views do.
} Origin;

typedef VEC(Origin) OriginList;

OriginList find_origins(Arena *arena, Value operand);
bool is_dot(Op op);
// Whether a loaded origin lies in memory along dimension `dim` of the operand.
bool origin_runs_along(const Compile *c, const AxisTable *axes, const Origin *origin, Value operand, int dim);

#endif
