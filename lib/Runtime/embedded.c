// What the launchers that `dotptx compile --emit c` writes call.
#include "Runtime/module.h"
#include "Support/map.h"

#include <pthread.h>

dotptx_memory dotptx_host_memory(void *data, size_t bytes) { return (dotptx_memory){data, bytes, false}; }
dotptx_memory dotptx_gpu_memory(void *address) { return (dotptx_memory){address, 0, true}; }

void dotptx_memory_arg(dotptx_memory memory, dotptx_arg *arg) {
  arg->kind = !memory.data && !memory.bytes ? DOTPTX_ARG_NULL
              : memory.on_gpu               ? DOTPTX_ARG_GPU_POINTER
                                            : DOTPTX_ARG_BUFFER;
  arg->data = memory.data;
  arg->bytes = memory.bytes;
}

typedef struct {
  const void *data;
  uint64_t device;
  unsigned long long context; // Its ID, which unlike its address is never used again; 0 without one.
} Place;

static Place current_place(const void *data, dotptx_device device) {
  Place place = {data, device, 0};
  const Cuda *cuda = device == DOTPTX_DEVICE_EMULATOR ? NULL : cuda_driver();
  void *context = NULL;
  if (cuda && !cuda->absent && cuda->cuCtxGetCurrent(&context) == 0 && context &&
      cuda->cuCtxGetId(context, &place.context) != 0)
    place.context = (uintptr_t)context;
  return place;
}

static dotptx_error *find_module(const void *data, size_t size, dotptx_device device, dotptx_module **out) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static Arena arena;
  static Map modules = {.arena = &arena};
  Place place = current_place(data, device);
  dotptx_module_options options = {.size = sizeof options, .device = device};
  pthread_mutex_lock(&mutex);
  dotptx_module **slot = (dotptx_module **)map_slot(&modules, &place, sizeof place);
  dotptx_error *error = *slot ? NULL : dotptx_module_load(data, size, &options, slot);
  *out = *slot;
  pthread_mutex_unlock(&mutex);
  return error;
}

dotptx_error *dotptx_launch_embedded(const void *data, size_t size, const dotptx_launch *given,
                                     const dotptx_arg *args, size_t arg_count, size_t arg_size) {
  dotptx_launch launch;
  dotptx_module *module = NULL;
  dotptx_error *error = READ_OPTIONS(dotptx_launch, &launch, given);
  if (error || (error = find_module(data, size, launch.device, &module)))
    return error;
  launch.size = sizeof launch;
  launch.args = args;
  launch.arg_count = arg_count;
  launch.arg_size = arg_size;
  return dotptx_module_launch(module, &launch, NULL);
}
