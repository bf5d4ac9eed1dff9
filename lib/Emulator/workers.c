// Spreads the clusters over host threads. A thread runs one cluster to its end, unless that cluster waits for
// another through global memory: then it takes on more clusters and runs them in turns, as a GPU would.
#include "Emulator/machine.h"

#include <fenv.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

enum { MAX_WORKERS = 256, MAX_RESIDENT = 256, WAITS_BEFORE_ANOTHER_CLUSTER = 16, NAP_NANOSECONDS = 50000 };

typedef struct {
  const Launch *launch;
  Arena *arena; // This, `fault`, `done` and the callbacks are under the launch's callback lock.
  const char *fault;
  uint64_t clusters, done;
  _Atomic uint64_t next, faulted; // The next cluster to start, and the lowest that has faulted.
  atomic_uint busy;               // Workers that have a cluster which is not waiting.
} Grid;

typedef struct {
  Grid *grid;
  pthread_t thread;
  Counts *counts;
  Cluster *clusters[MAX_RESIDENT]; // The first `running` have started; the rest are spare.
  size_t running, allocated;
  bool is_busy;
  uint64_t waiting_rounds, wasted_steps; // Since it was last busy; the steps, since any worker was.
} Worker;

static bool start_another(Worker *worker) {
  Grid *grid = worker->grid;
  if (worker->running == MAX_RESIDENT || grid->next >= grid->clusters)
    return false;
  uint64_t index = grid->next++;
  if (index >= grid->clusters || index > grid->faulted)
    return false;
  if (worker->running == worker->allocated)
    worker->clusters[worker->allocated++] = emu_new_cluster(grid->launch, worker->counts);
  emu_start_cluster(worker->clusters[worker->running++], index);
  return true;
}

// Of several faults, that of the lowest cluster is kept, so that the report does not depend on the host's
// timing.
static void report(Grid *grid, const Cluster *cluster) {
  const EmuOptions *options = &grid->launch->options;
  pthread_mutex_lock(grid->launch->callback_lock);
  if (cluster->fault && cluster->index < grid->faulted) {
    grid->faulted = cluster->index;
    grid->fault = arena_format(grid->arena, "%s", cluster->fault);
  } else if (!grid->fault && options->progress) {
    uint64_t blocks = grid->launch->cluster_blocks;
    options->progress(options->context, ++grid->done * blocks, grid->clusters * blocks);
  }
  pthread_mutex_unlock(grid->launch->callback_lock);
}

static void retire(Worker *worker, size_t position) {
  Cluster *cluster = worker->clusters[position];
  worker->clusters[position] = worker->clusters[--worker->running];
  worker->clusters[worker->running] = cluster;
  report(worker->grid, cluster);
}

// Returns the steps taken if every cluster is waiting, and zero otherwise.
static uint64_t run_round(Worker *worker) {
  uint64_t steps = 0;
  bool all_wait = true;
  for (size_t i = worker->running; i--;) {
    Cluster *cluster = worker->clusters[i];
    uint64_t before = cluster->steps;
    ClusterState state = emu_run_round(cluster);
    steps += cluster->steps - before;
    all_wait &= state == CLUSTER_WAITING;
    uint64_t faulted = worker->grid->faulted;
    if (state == CLUSTER_DONE || cluster->index > faulted ||
        (state == CLUSTER_WAITING && faulted != UINT64_MAX))
      retire(worker, i);
  }
  return all_wait ? steps : 0;
}

static void set_busy(Worker *worker, bool is_busy) {
  if (is_busy && !worker->is_busy)
    worker->grid->busy++;
  else if (!is_busy && worker->is_busy)
    worker->grid->busy--;
  worker->is_busy = is_busy;
  if (is_busy)
    worker->waiting_rounds = worker->wasted_steps = 0;
}

// Waiting counts towards the step limit only while no cluster anywhere could end the wait.
static void help_waiting_clusters(Worker *worker, uint64_t steps) {
  worker->wasted_steps = worker->grid->busy ? 0 : worker->wasted_steps + steps;
  if (++worker->waiting_rounds % WAITS_BEFORE_ANOTHER_CLUSTER || !worker->running || start_another(worker))
    return;
  if (worker->wasted_steps > worker->grid->launch->options.max_steps) {
    emu_stop_at_step_limit(worker->clusters[0]);
    retire(worker, 0);
  } else if (worker->grid->busy) {
    nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
  }
}

static void *work(void *argument) {
  Worker *worker = argument;
  fenv_t environment; // The host program may have set another rounding, or flushing to zero.
  fegetenv(&environment);
  fesetenv(FE_DFL_ENV);
  set_busy(worker, true);
  while (worker->running || start_another(worker)) {
    uint64_t steps_waiting = run_round(worker);
    set_busy(worker, !steps_waiting);
    if (steps_waiting)
      help_waiting_clusters(worker, steps_waiting);
  }
  set_busy(worker, false);
  for (size_t i = 0; i < worker->allocated; i++)
    emu_free_cluster(worker->clusters[i]);
  fesetenv(&environment);
  return NULL;
}

static size_t count_workers(const Grid *grid) {
  long cores = sysconf(_SC_NPROCESSORS_ONLN);
  uint64_t count =
      grid->launch->options.threads ? grid->launch->options.threads : (uint64_t)(cores > 1 ? cores : 1);
  uint64_t fitting = MAX_THREAD_BYTES / grid->launch->thread_bytes;
  count = count < MAX_WORKERS ? count : MAX_WORKERS;
  count = count < fitting ? count : fitting;
  return (size_t)(count < grid->clusters ? count : grid->clusters);
}

const char *emu_run_blocks(Arena *arena, const Launch *launch, Counts *counts) {
  Grid grid = {.launch = launch,
               .arena = arena,
               .clusters =
                   (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2] / launch->cluster_blocks,
               .faulted = UINT64_MAX};
  Arena scratch = {0};
  size_t count = count_workers(&grid), instructions = counts ? launch->module->code.count : 0, started = 1;
  Worker *workers = NEW(&scratch, Worker, count);
  for (size_t i = 0; i < count; i++) {
    workers[i].grid = &grid;
    workers[i].counts = counts && i ? NEW(&scratch, Counts, instructions) : counts;
  }
  // If the host refuses a thread, the others do its share.
  while (started < count && pthread_create(&workers[started].thread, NULL, work, &workers[started]) == 0)
    started++;
  work(&workers[0]);
  for (size_t i = 1; i < started; i++) {
    pthread_join(workers[i].thread, NULL);
    for (size_t pc = 0; pc < instructions; pc++)
      for (size_t counter = 0; counter < EMU_COUNTERS; counter++)
        counts[pc][counter] += workers[i].counts[pc][counter];
  }
  arena_free(&scratch);
  return grid.fault;
}
