#ifndef DOTPTX_SUPPORT_PARALLEL_H
#define DOTPTX_SUPPORT_PARALLEL_H

#include <stdbool.h>
#include <stddef.h>

enum { MOST_THREADS = 256 };

size_t usable_cores(void); // Those that this thread's CPU affinity allows.
// Calls `work` for every index below `count`, on up to `threads` threads, of which this is one. If the host
// refuses a thread, the others do its share.
void parallel_for(size_t count, size_t threads, void (*work)(void *context, size_t index), void *context);
// Calls `work` on a thread with that much stack, and waits for it. If none can be made, it is called on this
// one.
bool call_with_stack(size_t bytes, bool (*work)(void *context), void *context);

#endif
