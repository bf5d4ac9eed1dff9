#include "Support/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { MAX_HELPERS = 31, STACK_BYTES = 8 << 20 };

typedef struct {
  size_t count;
  atomic_size_t next;
  void (*work)(void *context, size_t index);
  void *context;
} Loop;

static void *take_turns(void *data) {
  Loop *loop = data;
  for (size_t index; (index = atomic_fetch_add(&loop->next, 1)) < loop->count;)
    loop->work(loop->context, index);
  return NULL;
}

void parallel_for(size_t count, void (*work)(void *context, size_t index), void *context) {
  cpu_set_t allowed;
  size_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (size_t)CPU_COUNT(&allowed) : 1;
  Loop loop = {.count = count, .work = work, .context = context};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  pthread_t helpers[MAX_HELPERS];
  size_t started = 0;
  while (started + 1 < count && started + 1 < cores && started < MAX_HELPERS &&
         pthread_create(&helpers[started], &attributes, take_turns, &loop) == 0)
    started++;
  pthread_attr_destroy(&attributes);
  take_turns(&loop);
  while (started)
    pthread_join(helpers[--started], NULL);
}
