#ifndef DOTPTX_SUPPORT_CLOCK_H
#define DOTPTX_SUPPORT_CLOCK_H

#include <time.h>

static inline double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

// Sleeps between two looks at something that has been awaited since `start`: briefly at first, then longer.
static inline void pause_since(double start) {
  double seconds = 1e-4 + (seconds_now() - start) / 10;
  nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * (seconds < 0.05 ? seconds : 0.05))}, NULL);
}

#endif
