#ifndef DOTPTX_SUPPORT_PARALLEL_H
#define DOTPTX_SUPPORT_PARALLEL_H

#include <stdbool.h>
#include <stddef.h>

// Calls `work` for every index below `count`, on as many threads as there are cores to use.
void parallel_for(size_t count, void (*work)(void *context, size_t index), void *context);
// Calls `work` on a thread with that much stack, and waits for it. If none can be made, it is called on this
// one.
bool call_with_stack(size_t bytes, bool (*work)(void *context), void *context);

#endif
