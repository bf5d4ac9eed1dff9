// Spreads the clusters over host threads. A thread runs one cluster to its end, unless that cluster waits for
// another through global memory: then it takes on more clusters and runs them in turns, as a GPU would.
//
// Where clusters may cancel others, each multiprocessor has every nth cluster of the grid, and starts those
// that are left in order. So who does which work does not depend on the host's threads.
#include "Emulator/Run/run.h"
#include "Support/parallel.h"

#include <fenv.h>
#include <stdatomic.h>
#include <time.h>

enum { MAX_RESIDENT = 256, WAITS_BEFORE_ANOTHER_CLUSTER = 16, NAP_NANOSECONDS = 50000 };

#define IDLE UINT64_MAX

typedef struct Worker Worker;

typedef struct {
  const Launch *launch;
  Arena *arena; // This, `fault`, `done` and the callbacks are under the launch's callback lock.
  const char *fault;
  uint64_t clusters, done;
  _Atomic uint64_t next, faulted; // The next cluster to start, and the lowest that has faulted.
  _Atomic uint64_t progress;      // Counts the rounds, of any worker, in which a cluster did more than wait.
  atomic_size_t allocated;        // Clusters, of all workers.
  atomic_bool is_cut_short;
  Worker *workers;
  size_t worker_count;
} Grid;

struct Worker {
  Grid *grid;
  Counts *counts;
  Cluster *clusters[MAX_RESIDENT]; // The first `running` have started; the rest are spare.
  size_t running, allocated;
  _Atomic uint64_t waited_after;         // Grid.progress before its last round of only waiting, or IDLE.
  uint64_t waiting_rounds, wasted_steps; // Since it made progress; the steps, since the grid got stuck.
};

static bool can_start_another(const Worker *worker) {
  const Grid *grid = worker->grid;
  if (worker->running == MAX_RESIDENT || grid->next >= grid->clusters)
    return false;
  return !worker->allocated || worker->running < worker->allocated ||
         (grid->allocated + 1) * emu_cluster_bytes(worker->clusters[0]) <= MAX_THREAD_BYTES;
}

static bool start_another(Worker *worker) {
  Grid *grid = worker->grid;
  if (!can_start_another(worker))
    return false;
  uint64_t index = grid->next++;
  if (index >= grid->clusters || index > grid->faulted)
    return false;
  if (worker->running == worker->allocated) {
    grid->allocated++;
    worker->clusters[worker->allocated++] = emu_new_cluster(grid->launch, worker->counts);
  }
  emu_start_cluster(worker->clusters[worker->running++], index);
  return true;
}

// Whether every cluster has seen all that the others have done, and still waits. Only then does waiting count
// towards the step limit, so a host thread that is kept off its core causes no fault.
static bool is_stuck(const Worker *worker) {
  const Grid *grid = worker->grid;
  for (size_t i = 0; i < grid->worker_count; i++)
    if (grid->workers[i].waited_after < grid->progress)
      return false;
  return !can_start_another(worker);
}

// Of several faults, that of the lowest cluster is kept, so that the report does not depend on the host's
// timing.
static void report(Grid *grid, const Cluster *cluster) {
  const EmuOptions *options = &grid->launch->options;
  pthread_mutex_lock(grid->launch->callback_lock);
  if (cluster->fault && cluster->index < grid->faulted) {
    grid->faulted = cluster->index;
    grid->fault = copy_string(grid->arena, cluster->fault);
  } else if (!grid->fault && options->progress) {
    uint64_t blocks = grid->launch->cluster_blocks;
    grid->done += (cluster->successor - cluster->index) / grid->launch->first_wave;
    options->progress(options->context, grid->done * blocks, grid->launch->clusters * blocks);
  }
  pthread_mutex_unlock(grid->launch->callback_lock);
}

static void retire(Worker *worker, size_t position) {
  Cluster *cluster = worker->clusters[position];
  Grid *grid = worker->grid;
  report(grid, cluster);
  if (cluster->successor < grid->launch->clusters && cluster->successor < grid->faulted) {
    emu_start_cluster(cluster, cluster->successor);
    return;
  }
  worker->clusters[position] = worker->clusters[--worker->running];
  worker->clusters[worker->running] = cluster;
}

// Returns the steps taken if every cluster is waiting, and zero otherwise.
static uint64_t run_round(Worker *worker, bool stuck) {
  uint64_t steps = 0;
  size_t bytes = 0;
  for (size_t i = 0; i < worker->allocated; i++)
    bytes += emu_cluster_bytes(worker->clusters[i]);
  bool all_wait = true;
  for (size_t i = worker->running; i--;) {
    Cluster *cluster = worker->clusters[i];
    uint64_t before = cluster->steps;
    size_t others = bytes - emu_cluster_bytes(cluster);
    cluster->room = others < MAX_WORKER_BYTES ? MAX_WORKER_BYTES - others : 0;
    ClusterState state = emu_run_round(cluster);
    bytes = others + emu_cluster_bytes(cluster);
    steps += cluster->steps - before;
    if (state == CLUSTER_WAITING && !stuck)
      cluster->excused_steps += cluster->steps - before;
    all_wait &= state == CLUSTER_WAITING;
    uint64_t faulted = worker->grid->faulted;
    if (state == CLUSTER_DONE || cluster->index > faulted ||
        (state == CLUSTER_WAITING && faulted != UINT64_MAX))
      retire(worker, i);
  }
  return all_wait ? steps : 0;
}

static void give_up(Worker *worker) {
  Cluster *cluster = worker->clusters[0];
  emu_stop_at_step_limit(cluster);
  if (worker->grid->next < worker->grid->clusters)
    emu_note(cluster, cluster->warps->in,
             "later blocks have not started, as only %d MiB of blocks, and %d to a host thread, run at once",
             MAX_THREAD_BYTES >> 20, MAX_RESIDENT);
  retire(worker, 0);
}

static void help_waiting_clusters(Worker *worker, uint64_t steps, bool stuck) {
  worker->wasted_steps = stuck ? worker->wasted_steps + steps : 0;
  if (++worker->waiting_rounds % WAITS_BEFORE_ANOTHER_CLUSTER || !worker->running || start_another(worker))
    return;
  if (worker->wasted_steps > worker->grid->launch->options.max_steps)
    give_up(worker);
  else if (!stuck)
    nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
}

static bool is_told_to_stop(const Launch *launch) {
  return launch->options.stop && __atomic_load_n(launch->options.stop, __ATOMIC_RELAXED);
}

static void work(void *workers, size_t index) {
  Worker *worker = (Worker *)workers + index;
  fenv_t environment; // The host program may have set another rounding, or flushing to zero.
  fegetenv(&environment);
  fesetenv(FE_DFL_ENV);
  worker->waited_after = 0;
  while (worker->running || start_another(worker)) {
    if (is_told_to_stop(worker->grid->launch)) {
      worker->grid->is_cut_short = true;
      break;
    }
    uint64_t progress = worker->grid->progress;
    bool stuck = is_stuck(worker);
    uint64_t steps_waiting = run_round(worker, stuck);
    if (steps_waiting) {
      worker->waited_after = progress;
      help_waiting_clusters(worker, steps_waiting, stuck);
    } else {
      worker->grid->progress++;
      worker->waiting_rounds = worker->wasted_steps = 0;
    }
  }
  worker->waited_after = IDLE;
  for (size_t i = 0; i < worker->allocated; i++)
    emu_free_cluster(worker->clusters[i]);
  fesetenv(&environment);
}

static size_t count_workers(const Grid *grid) {
  uint64_t count = grid->launch->options.threads ? grid->launch->options.threads : usable_cores();
  uint64_t fitting = MAX_THREAD_BYTES / grid->launch->thread_bytes;
  count = count < MOST_THREADS ? count : MOST_THREADS;
  count = count < fitting ? count : fitting;
  return (size_t)(count < grid->clusters ? count : grid->clusters);
}

const char *emu_run_blocks(Arena *arena, const Launch *launch, Counts *counts) {
  Grid grid = {
      .launch = launch, .arena = arena, .clusters = launch->first_wave, .faulted = UINT64_MAX, .progress = 1};
  Arena scratch = {0};
  size_t count = count_workers(&grid), instructions = counts ? launch->module->code.count : 0;
  Worker *workers = grid.workers = NEW(&scratch, Worker, count);
  grid.worker_count = count;
  for (size_t i = 0; i < count; i++) {
    workers[i].grid = &grid;
    workers[i].waited_after = IDLE;
    workers[i].counts = counts && i ? NEW(&scratch, Counts, instructions) : counts;
  }
  parallel_for(count, count, work, workers);
  for (size_t i = 1; i < count; i++) {
    for (size_t pc = 0; pc < instructions; pc++)
      for (size_t counter = 0; counter < EMU_COUNTERS; counter++)
        counts[pc][counter] += workers[i].counts[pc][counter];
  }
  arena_free(&scratch);
  if (!grid.fault && grid.is_cut_short)
    return arena_format(arena, "%s: error: the launch of '%s' was stopped", launch->module->file,
                        launch->kernel->kernel.name);
  return grid.fault;
}
