#include "Support/parallel.h"

#include "Support/arena.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { STACK_BYTES = 8 << 20 };

typedef struct {
  size_t count;
  atomic_size_t next;
  void (*work)(void *context, size_t index);
  void *context;
} Loop;

static bool start_thread(pthread_t *thread, size_t stack_bytes, void *(*run)(void *), void *data) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  int error = pthread_create(thread, &attributes, run, data);
  pthread_attr_destroy(&attributes);
  return !error;
}

static void *take_turns(void *data) {
  Loop *loop = data;
  for (size_t index; (index = atomic_fetch_add(&loop->next, 1)) < loop->count;)
    loop->work(loop->context, index);
  return NULL;
}

size_t usable_cores(void) {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (size_t)CPU_COUNT(&allowed) : 1;
}

void parallel_for(size_t count, size_t threads, void (*work)(void *context, size_t index), void *context) {
  Loop loop = {.count = count, .work = work, .context = context};
  pthread_t helpers[MOST_THREADS - 1];
  size_t started = 0;
  while (started + 1 < count && started + 1 < threads && started < COUNT_OF(helpers) &&
         start_thread(&helpers[started], STACK_BYTES, take_turns, &loop))
    started++;
  take_turns(&loop);
  while (started)
    pthread_join(helpers[--started], NULL);
}

typedef struct {
  bool (*work)(void *context);
  void *context;
  bool result;
} Call;

static void *make_call(void *data) {
  Call *call = data;
  call->result = call->work(call->context);
  return NULL;
}

bool call_with_stack(size_t bytes, bool (*work)(void *context), void *context) {
  Call call = {work, context, false};
  pthread_t thread;
  if (!start_thread(&thread, bytes, make_call, &call))
    return work(context);
  pthread_join(thread, NULL);
  return call.result;
}
