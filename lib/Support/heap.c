#include "Support/heap.h"

#include <limits.h>
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

// The heap grows by this much at a time. What is not touched costs nothing.
enum { STEP_BYTES = 32 << 20 };

void heap_use_huge_pages(void) {
  enum {
    FIRST_STEP_BYTES = 1 << 30,
    HUGE_PAGE_BYTES = 2 << 20,
    MORE_THAN_IS_FREE = 256 << 10,
    MARGIN = 4096
  };
  static char *volatile passed_over[2];
  struct rlimit space, data;
  if (getrlimit(RLIMIT_AS, &space) != 0 || getrlimit(RLIMIT_DATA, &data) != 0 ||
      space.rlim_cur != RLIM_INFINITY || data.rlim_cur != RLIM_INFINITY)
    return; // Untouched memory counts against these.
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, STEP_BYTES / 2);
  mallopt(M_TRIM_THRESHOLD, INT_MAX);
  mallopt(M_TOP_PAD, FIRST_STEP_BYTES);
  passed_over[0] = malloc(MORE_THAN_IS_FREE);
  mallopt(M_TOP_PAD, STEP_BYTES);
  // A huge page must be aligned and untouched, so all before the first such place is passed over.
  uintptr_t top = (uintptr_t)passed_over[0] + MORE_THAN_IS_FREE, end = (uintptr_t)sbrk(0);
  size_t gap = MARGIN + -(top + MARGIN) % HUGE_PAGE_BYTES;
  if (!passed_over[0] || top + gap >= end || end - top > 2 * (size_t)FIRST_STEP_BYTES)
    return; // The step was refused, or another allocator is in use.
  if (madvise(passed_over[0] + MORE_THAN_IS_FREE + gap, end - top - gap, MADV_HUGEPAGE) == 0)
    passed_over[1] = malloc(gap);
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
