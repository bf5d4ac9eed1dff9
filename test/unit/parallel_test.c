#include "Support/parallel.h"
#include "expect.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { COUNT = 1000, MEETING = 3 };
static atomic_int calls[COUNT];

static void count_call(void *context, size_t index) {
  (void)context;
  calls[index]++;
}

static void meet(void *barrier, size_t index) {
  (void)index;
  pthread_barrier_wait(barrier);
}

int main(void) {
  parallel_for(COUNT, (size_t)2 * MOST_THREADS, count_call, NULL);
  for (size_t i = 0; i < COUNT; i++)
    EXPECT(calls[i] == 1);

  cpu_set_t one_core;
  CPU_ZERO(&one_core);
  CPU_SET(sched_getcpu(), &one_core);
  EXPECT(sched_setaffinity(0, sizeof one_core, &one_core) == 0 && usable_cores() == 1);

  // Whoever asks for more threads than cores gets them. Otherwise this would never end.
  pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, NULL, MEETING);
  parallel_for(MEETING, MEETING, meet, &barrier);
  pthread_barrier_destroy(&barrier);
  return expect_status();
}
