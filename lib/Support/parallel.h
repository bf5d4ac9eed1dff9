#ifndef DOTPTX_SUPPORT_PARALLEL_H
#define DOTPTX_SUPPORT_PARALLEL_H

#include <stddef.h>

// Calls `work` for every index below `count`, on as many threads as there are cores to use.
void parallel_for(size_t count, void (*work)(void *context, size_t index), void *context);

#endif
