// Refuses a launch that a GPU would refuse, and lays out the memory of any other.
#include "Emulator/Matrix/matrix.h"
#include "Emulator/Run/run.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_THREADS = MAX_WARPS * LANES, MAX_THREAD_REGISTERS = 256, REGISTER_UNIT = 8 };

static uint64_t volume(const uint32_t size[3]) { return (uint64_t)size[0] * size[1] * size[2]; }

static const char *check_sizes(Arena *arena, const char *what, const uint32_t size[3],
                               const uint32_t limit[3]) {
  for (int axis = 0; axis < 3; axis++)
    if (!size[axis] || size[axis] > limit[axis])
      return arena_format(arena, "the %s's %c size is %u; it must be from 1 to %u", what, "xyz"[axis],
                          size[axis], limit[axis]);
  return NULL;
}

static const char *check_shape(Arena *arena, const EmuLaunch *request) {
  const EmuKernel *kernel = request->kernel;
  const uint32_t *block = request->block, *required = kernel->required_block;
  const char *problem =
      check_sizes(arena, "grid", request->grid, (uint32_t[]){INT32_MAX, UINT16_MAX, UINT16_MAX});
  if (problem || (problem = check_sizes(arena, "block", block, (uint32_t[]){MAX_THREADS, MAX_THREADS, 64})))
    return problem;
  uint64_t most = kernel->max_block[0] && volume(kernel->max_block) < MAX_THREADS ? volume(kernel->max_block)
                                                                                  : MAX_THREADS;
  if (volume(block) > most)
    return arena_format(arena, "a block has %" PRIu64 " threads, and the limit is %" PRIu64, volume(block),
                        most);
  if (required[0] && memcmp(required, block, sizeof request->block) != 0)
    return arena_format(arena, "it needs blocks of %u x %u x %u threads, not %u x %u x %u", required[0],
                        required[1], required[2], block[0], block[1], block[2]);
  return NULL;
}

static const char *place_clusters(Arena *arena, const EmuLaunch *request, Launch *launch) {
  const uint32_t *required = request->kernel->required_cluster;
  const uint32_t *size = request->cluster[0] ? request->cluster : required;
  launch->is_explicit_cluster = size[0];
  if (!size[0] && launch->kernel->needs_cluster)
    return "it has .explicitcluster, and nothing gives the size of a cluster";
  if (size[0] && launch->module->target.sm < SM_CLUSTERS)
    return arena_format(arena, "clusters need sm_%d or later", SM_CLUSTERS);
  if (required[0] && memcmp(required, size, sizeof launch->cluster) != 0)
    return arena_format(arena, "it needs clusters of %u x %u x %u blocks", required[0], required[1],
                        required[2]);
  for (int axis = 0; axis < 3; axis++) {
    launch->cluster[axis] = size[0] ? size[axis] : 1;
    if (!launch->cluster[axis] || request->grid[axis] % launch->cluster[axis])
      return arena_format(arena, "the grid's %c size is %u; it must be a multiple of the cluster's, %u",
                          "xyz"[axis], request->grid[axis], launch->cluster[axis]);
  }
  uint32_t most = launch->kernel->max_cluster_blocks;
  most = most && most < MAX_CLUSTER_BLOCKS ? most : MAX_CLUSTER_BLOCKS;
  if (volume(launch->cluster) > most)
    return arena_format(arena, "a cluster has %" PRIu64 " blocks, and the limit is %u",
                        volume(launch->cluster), most);
  launch->cluster_blocks = (uint32_t)volume(launch->cluster);
  return NULL;
}

// What ptxas gives each thread of a kernel that uses setmaxnreg: all that its directives allow.
static uint32_t registers_at_entry(const Function *function) {
  const EmuKernel *kernel = &function->kernel;
  uint64_t threads = volume(kernel->required_block[0] ? kernel->required_block : kernel->max_block);
  uint64_t count = round_up(function->max_registers, REGISTER_UNIT);
  if (!count && threads && threads <= MAX_THREADS && function->min_resident_blocks) {
    uint64_t resident_threads = round_up(threads, LANES) * function->min_resident_blocks;
    count =
        REGISTER_FILE / round_up(resident_threads, (size_t)WARPGROUP * LANES) / REGISTER_UNIT * REGISTER_UNIT;
  }
  return (uint32_t)(count < MAX_THREAD_REGISTERS ? count : MAX_THREAD_REGISTERS);
}

static const char *place_shared(Arena *arena, const EmuLaunch *request, Launch *launch) {
  const EmuModule *module = launch->module;
  uint32_t limit = request->options.shared_limit_bytes ? request->options.shared_limit_bytes
                                                       : module->target.shared_limit_bytes;
  uint64_t end = (uint64_t)module->dynamic_shared_start + request->dynamic_shared_bytes;
  if (end - SHARED_START > limit)
    return arena_format(arena, "it asks for %" PRIu64 " bytes of shared memory, and the limit is %u",
                        end - SHARED_START, limit);
  launch->shared_end = (uint32_t)end;
  return NULL;
}

static const char *size_threads(Arena *arena, const EmuLaunch *request, Launch *launch) {
  const EmuModule *module = launch->module;
  uint64_t each = module->register_count * sizeof(uint64_t) + module->local_end - LOCAL_START;
  launch->thread_bytes = round_up(volume(request->block), LANES) * launch->cluster_blocks * each;
  if (launch->thread_bytes <= MAX_THREAD_BYTES)
    return NULL;
  return arena_format(
      arena,
      "emulating the registers and local memory of one %s takes %" PRIu64 " MiB, and the limit is %d MiB",
      launch->cluster_blocks > 1 ? "cluster" : "block", launch->thread_bytes >> 20, MAX_THREAD_BYTES >> 20);
}

static const char *place_arguments(Arena *arena, const EmuLaunch *request, Launch *launch) {
  const EmuKernel *kernel = request->kernel;
  if (request->argument_count != kernel->param_count)
    return arena_format(arena, "it takes %zu arguments, not %zu", kernel->param_count,
                        request->argument_count);
  launch->params = arena_alloc(arena, launch->kernel->param_bytes);
  for (size_t i = 0; i < kernel->param_count; i++) {
    const EmuArgument *argument = &request->arguments[i];
    if (argument->bytes != kernel->params[i].bytes)
      return arena_format(arena, "argument %zu has %zu bytes, and '%s' is a .%s", i + 1, argument->bytes,
                          kernel->params[i].name, kernel->params[i].type);
    memcpy(launch->params + (launch->kernel->params.at[i].address - PARAM_START), argument->data,
           argument->bytes);
  }
  return NULL;
}

static int compare_regions(const void *left, const void *right) {
  uint64_t a = ((const Region *)left)->address, b = ((const Region *)right)->address;
  return (a > b) - (a < b);
}

static const char *place_regions(Arena *arena, const EmuLaunch *request, Launch *launch) {
  const EmuModule *module = launch->module;
  Region *regions = launch->regions = NEW(arena, Region, request->buffer_count + module->variables.count);
  for (const EmuBuffer *buffer = request->buffers; launch->region_count < request->buffer_count; buffer++) {
    if (buffer->address < EMU_LOWEST_ADDRESS || buffer->address > EMU_HIGHEST_ADDRESS ||
        buffer->bytes > EMU_HIGHEST_ADDRESS - buffer->address)
      return arena_format(arena, "no buffer can lie at 0x%" PRIx64, buffer->address);
    regions[launch->region_count++] = (Region){buffer->name ? buffer->name : "a buffer",
                                               buffer->address,
                                               buffer->data,
                                               buffer->bytes,
                                               false,
                                               buffer->in_slice};
    launch->checks_contents |= buffer->in_slice || request->options.unwritten_word;
  }
  FOR_EACH_AT (variable, module->variables) {
    uint8_t *data = variable->initial ? arena_copy(arena, variable->initial, variable->bytes)
                                      : arena_alloc(arena, variable->bytes);
    regions[launch->region_count++] =
        (Region){variable->name, variable->address, data, variable->bytes, variable->is_const, NULL};
  }
  qsort(regions, launch->region_count, sizeof *regions, compare_regions);
  for (size_t i = 1; i < launch->region_count; i++)
    if (regions[i - 1].address + regions[i - 1].bytes > regions[i].address)
      return arena_format(arena, "%s and %s overlap", regions[i - 1].name, regions[i].name);
  return NULL;
}

static const char *prepare(Arena *arena, const EmuLaunch *request, Launch *launch) {
  const EmuModule *module = launch->module;
  FOR_EACH (function, module->kernels)
    if (request->kernel == &function->kernel)
      launch->kernel = function;
  if (!launch->kernel)
    return "it is not in this module";
  const char *problem = check_shape(arena, request);
  if (problem || (problem = place_clusters(arena, request, launch)) ||
      (problem = place_shared(arena, request, launch)) || (problem = size_threads(arena, request, launch)) ||
      (problem = place_arguments(arena, request, launch)) ||
      (problem = place_regions(arena, request, launch)))
    return problem;
  memcpy(launch->grid, request->grid, sizeof launch->grid);
  memcpy(launch->block, request->block, sizeof launch->block);
  launch->threads = (uint32_t)volume(request->block);
  launch->registers = registers_at_entry(launch->kernel);
  if (!launch->options.max_steps)
    launch->options.max_steps = EMU_DEFAULT_MAX_STEPS;
  if (!launch->options.multiprocessors)
    launch->options.multiprocessors = EMU_DEFAULT_MULTIPROCESSORS;
  uint64_t resident =
      round_up(launch->options.multiprocessors, launch->cluster_blocks) / launch->cluster_blocks;
  launch->clusters = volume(request->grid) / launch->cluster_blocks;
  launch->first_wave = module->cancels_clusters && resident < launch->clusters ? resident : launch->clusters;
  if (launch->options.sm < module->target.sm)
    launch->options.sm = module->target.sm;
  return NULL;
}

const char *emu_prepare_launch(Arena *arena, const EmuLaunch *request, Launch *launch) {
  const char *problem = prepare(arena, request, launch);
  return problem ? arena_format(arena, "%s: error: cannot launch '%s': %s", launch->module->file,
                                request->kernel->name, problem)
                 : NULL;
}

bool emu_launch(Arena *arena, const EmuModule *module, const EmuLaunch *launch, EmuResult *result) {
  pthread_mutex_t memory_lock = PTHREAD_MUTEX_INITIALIZER, callback_lock = PTHREAD_MUTEX_INITIALIZER;
  Launch prepared = {.module = module,
                     .options = launch->options,
                     .memory_lock = &memory_lock,
                     .callback_lock = &callback_lock};
  Arena scratch = {0};
  *result = (EmuResult){0};
  result->error = copy_string(arena, emu_prepare_launch(&scratch, launch, &prepared));
  if (!result->error) {
    if (module->uses_matrices)
      emu_tabulate_elements(&scratch, &prepared);
    Counts *counts = launch->options.profile ? NEW(&scratch, Counts, module->code.count) : NULL;
    if (!launch->options.no_checks)
      prepared.global = emu_new_global_memory(&scratch, &prepared, prepared.clusters);
    result->error = emu_run_blocks(arena, &prepared, counts);
    if (prepared.global)
      emu_free_global_memory(prepared.global);
    if (counts)
      emu_collect_lines(arena, module, counts, result);
  }
  arena_free(&scratch);
  return !result->error;
}
