// Which dividends are never negative. A signed division rounds towards zero, so only then do neighbouring
// dividends share a quotient and have neighbouring remainders, as wide accesses need.
#ifndef DOTPTX_ANALYSIS_SIGNS_H
#define DOTPTX_ANALYSIS_SIGNS_H

#include "IR/ops.h"

// The verdict is left on each tensor division, because later passes rewrite loops past recognition.
void mark_natural_dividends(Arena *arena, Op func);
bool has_natural_dividend(Op division);

#endif
