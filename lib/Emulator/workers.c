// Spreads the blocks over host threads. A thread runs one block to its end, unless that block waits for
// another through global memory: then it takes on more blocks and runs them in turns, as a GPU would.
#include "Emulator/machine.h"

#include <fenv.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

enum { MAX_WORKERS = 256, MAX_RESIDENT = 256, WAITS_BEFORE_ANOTHER_BLOCK = 16, NAP_NANOSECONDS = 50000 };

typedef struct {
  const Launch *launch;
  Arena *arena; // This, `fault`, `done` and the callbacks are under the launch's callback lock.
  const char *fault;
  uint64_t blocks, done;
  _Atomic uint64_t next, faulted; // The next block to start, and the lowest that has faulted.
  atomic_uint busy;               // Workers that have a block which is not waiting.
} Grid;

typedef struct {
  Grid *grid;
  pthread_t thread;
  Counts *counts;
  Block *blocks[MAX_RESIDENT]; // The first `running` have started; the rest are spare.
  size_t running, allocated;
  bool is_busy;
  uint64_t waiting_rounds, wasted_steps; // Since it was last busy; the steps, since any worker was.
} Worker;

static bool start_another(Worker *worker) {
  Grid *grid = worker->grid;
  if (worker->running == MAX_RESIDENT || grid->next >= grid->blocks)
    return false;
  uint64_t index = grid->next++;
  if (index >= grid->blocks || index > grid->faulted)
    return false;
  if (worker->running == worker->allocated)
    worker->blocks[worker->allocated++] = emu_new_block(grid->launch, worker->counts);
  emu_start_block(worker->blocks[worker->running++], index);
  return true;
}

// Of several faults, that of the lowest block is kept, so that the report does not depend on the host's
// timing.
static void report(Grid *grid, const Block *block) {
  const EmuOptions *options = &grid->launch->options;
  pthread_mutex_lock(grid->launch->callback_lock);
  if (block->fault && block->index < grid->faulted) {
    grid->faulted = block->index;
    grid->fault = arena_format(grid->arena, "%s", block->fault);
  } else if (!grid->fault && options->progress) {
    options->progress(options->context, ++grid->done, grid->blocks);
  }
  pthread_mutex_unlock(grid->launch->callback_lock);
}

static void retire(Worker *worker, size_t position) {
  Block *block = worker->blocks[position];
  worker->blocks[position] = worker->blocks[--worker->running];
  worker->blocks[worker->running] = block;
  report(worker->grid, block);
}

// Returns the steps taken if every block is waiting, and zero otherwise.
static uint64_t run_round(Worker *worker) {
  uint64_t steps = 0;
  bool all_wait = true;
  for (size_t i = worker->running; i--;) {
    Block *block = worker->blocks[i];
    uint64_t before = block->steps;
    BlockState state = emu_run_round(block);
    steps += block->steps - before;
    all_wait &= state == BLOCK_WAITING;
    uint64_t faulted = worker->grid->faulted;
    if (state == BLOCK_DONE || block->index > faulted || (state == BLOCK_WAITING && faulted != UINT64_MAX))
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

// Waiting counts towards the step limit only while no block anywhere could end the wait.
static void help_waiting_blocks(Worker *worker, uint64_t steps) {
  worker->wasted_steps = worker->grid->busy ? 0 : worker->wasted_steps + steps;
  if (++worker->waiting_rounds % WAITS_BEFORE_ANOTHER_BLOCK || !worker->running || start_another(worker))
    return;
  if (worker->wasted_steps > worker->grid->launch->options.max_steps) {
    emu_stop_at_step_limit(worker->blocks[0]);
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
      help_waiting_blocks(worker, steps_waiting);
  }
  set_busy(worker, false);
  for (size_t i = 0; i < worker->allocated; i++)
    emu_free_block(worker->blocks[i]);
  fesetenv(&environment);
  return NULL;
}

static size_t count_workers(const Grid *grid) {
  long cores = sysconf(_SC_NPROCESSORS_ONLN);
  uint64_t count =
      grid->launch->options.threads ? grid->launch->options.threads : (uint64_t)(cores > 1 ? cores : 1);
  count = count < MAX_WORKERS ? count : MAX_WORKERS;
  return (size_t)(count < grid->blocks ? count : grid->blocks);
}

const char *emu_run_blocks(Arena *arena, const Launch *launch, Counts *counts) {
  Grid grid = {.launch = launch,
               .arena = arena,
               .blocks = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2],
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
