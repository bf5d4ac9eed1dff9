// A fifth of a short compile, ours or ptxas's, goes on faulting its heap in, page by page. Huge pages spare
// most of that, where the system grants them on request.
#ifndef DOTPTX_SUPPORT_HEAP_H
#define DOTPTX_SUPPORT_HEAP_H

#include "Support/arena.h"

// For a program that runs one thread at a time. A library must leave its host's allocator alone.
void heap_use_huge_pages(void);
// This process's environment, with the same request to glibc added, unless the user has tuned that.
char **heap_environment_for_child(Arena *arena);

#endif
