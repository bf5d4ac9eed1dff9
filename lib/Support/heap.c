#include "Support/heap.h"

#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// The heap grows by this much at a time. What is not touched costs nothing.
enum { STEP_BYTES = 32 << 20 };

void heap_use_huge_pages(void) {
  enum { HUGE_PAGE_BYTES = 2 << 20 };
  mallopt(M_TOP_PAD, STEP_BYTES);
  mallopt(M_MMAP_THRESHOLD, STEP_BYTES / 2);
  // A huge page must be aligned, so the heap's start is passed over.
  char *start = sbrk(0);
  start += -(uintptr_t)start % HUGE_PAGE_BYTES;
  static char *volatile passed_over;
  char *next = malloc(HUGE_PAGE_BYTES); // Larger than any gap, so it comes from the top.
  size_t gap = next && next < start ? (size_t)(start - next) : 1;
  free(next);
  passed_over = malloc(gap);
  char *end = sbrk(0);
  if (passed_over && end > start)
    (void)madvise(start, (size_t)(end - start), MADV_HUGEPAGE);
}

char **heap_environment_for_child(Arena *arena) {
  if (!environ || getenv("GLIBC_TUNABLES"))
    return environ;
  size_t count = 0;
  while (environ[count])
    count++;
  char **variables = NEW(arena, char *, count + 2);
  memcpy((void *)variables, (const void *)environ, count * sizeof *variables);
  variables[count] =
      arena_format(arena, "GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=%d", STEP_BYTES);
  return variables;
}
