// What the pipeline pass asks of plan-memory.
#ifndef DOTPTX_TRANSFORMS_MEMORY_PLAN_MEMORY_H
#define DOTPTX_TRANSFORMS_MEMORY_PLAN_MEMORY_H

#include "IR/ops.h"

bool memory_fits(Compile *c, Op func, int *shared_bytes, int *tmem_columns);

#endif
