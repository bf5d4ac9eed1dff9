// Where a dot's operand comes from: the loads and dots from which it is computed element by element,
// and all else that goes into it.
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
// Looks the other way. It gives every dot whose A has this origin, and perhaps more.
OpList dots_whose_a_may_come_from(Arena *arena, Op origin);
// The set of values from which these are computed in any way, back to what is loaded: through reductions,
// gathers, dots, branches and `for` loops too. It has `values` themselves.
Map find_sources(Arena *arena, ValueList values);
bool is_dot(Op op);
// Whether a loaded origin lies in memory along dimension `dim` of the operand.
bool origin_runs_along(const Compile *c, const AxisTable *axes, const Origin *origin, Value operand, int dim);

#endif
