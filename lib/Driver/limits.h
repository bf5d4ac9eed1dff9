// How large a kernel may be. Compile time and memory follow these two measures.
#ifndef DOTPTX_DRIVER_LIMITS_H
#define DOTPTX_DRIVER_LIMITS_H

#include "IR/ops.h"

// Each refuses a module that is past its limit.
bool check_op_count(Compile *c, Op module, size_t *count);
bool check_thread_work(Compile *c, Op module); // Once calls are inlined.

#endif
