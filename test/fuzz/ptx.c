// PTX is loaded and then run for a while, since the executors trust whatever the decoders accept.
#include "Emulator/emulator.h"
#include "readers.h"

#include <assert.h>
#include <string.h>

enum { BUFFER_BYTES = 1 << 17, MOST_BUFFERS = 6, SHARED_BYTES = 34 * 1024, MOST_STEPS = 3000 };

static uint64_t address_of_buffer(size_t index) { return (uint64_t)(1 + index % MOST_BUFFERS) << 36; }

// Eight bytes may be a pointer, and 128 a tensor map. Anything else gets a small number.
static EmuArgument make_argument(Arena *arena, const EmuParam *param, size_t index) {
  uint8_t *bytes = arena_alloc(arena, param->bytes + sizeof(uint64_t));
  uint64_t value = param->bytes == sizeof value ? address_of_buffer(index) : 64;
  memcpy(bytes, &value, sizeof value);
  EmuTensorMapArgs map = {.data_type = 1,
                          .rank = 2,
                          .address = address_of_buffer(index),
                          .dims = {128, 100},
                          .strides = {256},
                          .box = {64, 8},
                          .element_strides = {1, 1},
                          .swizzle = 3};
  if (param->bytes == EMU_TENSOR_MAP_BYTES)
    emu_encode_tensor_map(&map, bytes);
  return (EmuArgument){bytes, param->bytes};
}

static void launch(Arena *arena, const EmuModule *module, const EmuKernel *kernel, size_t variety) {
  EmuArgument *arguments = NEW(arena, EmuArgument, kernel->param_count);
  EmuBuffer buffers[MOST_BUFFERS];
  size_t buffer_count = 0;
  for (size_t i = 0; i < kernel->param_count; i++) {
    arguments[i] = make_argument(arena, &kernel->params[i], i);
    if (i < MOST_BUFFERS)
      buffers[buffer_count++] =
          (EmuBuffer){NULL, address_of_buffer(i), arena_alloc(arena, BUFFER_BYTES), BUFFER_BYTES, NULL};
  }
  EmuLaunch request = {.kernel = kernel,
                       .grid = {1, 1, 1},
                       .block = {32, 1, 1},
                       .dynamic_shared_bytes = SHARED_BYTES,
                       .arguments = arguments,
                       .argument_count = kernel->param_count,
                       .buffers = buffers,
                       .buffer_count = buffer_count,
                       .options = {.no_checks = variety % 4 == 0,
                                   .profile = variety % 5 == 0,
                                   .schedule = (EmuSchedule)(variety % 3),
                                   .seed = variety % 2,
                                   .max_steps = MOST_STEPS,
                                   .threads = 1,
                                   .waivers = emu_default_waivers(module)}};
  if (kernel->required_block[0])
    memcpy(request.block, kernel->required_block, sizeof request.block);
  if (kernel->required_cluster[0])
    memcpy(request.grid, kernel->required_cluster, sizeof request.grid);
  EmuResult result;
  bool succeeded = emu_launch(arena, module, &request, &result);
  assert(succeeded == !result.error && (succeeded || strstr(result.error, ": error: ")));
  if (request.options.profile) {
    emu_profile_table(arena, &result);
    emu_profile_json(arena, &result);
  }
}

void read_ptx(Arena *arena, Bytes input) {
  const char *error;
  const EmuModule *module = emu_load(arena, "k.ptx", input.data, input.size, &error);
  assert(module ? !error : strstr(error, ": error: ") != NULL);
  if (module)
    launch(arena, module, emu_kernel(module, 0), input.size);
}
