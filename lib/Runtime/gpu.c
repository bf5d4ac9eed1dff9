#include "Runtime/gpu.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdalign.h>
#include <string.h>

// The part of cuda.h that is used here. Every function returns a CUresult, which is 0 on success.
enum { ATTRIBUTE_MAJOR = 75, ATTRIBUTE_MINOR = 76, FUNCTION_MAX_DYNAMIC_SHARED_BYTES = 8 };
#define DRIVER_FUNCTIONS(X)                                                                                  \
  X(cuInit, unsigned flags)                                                                                  \
  X(cuGetErrorString, int error, const char **text)                                                          \
  X(cuDeviceGet, int *device, int ordinal)                                                                   \
  X(cuDeviceGetName, char *name, int length, int device)                                                     \
  X(cuDeviceGetAttribute, int *value, int attribute, int device)                                             \
  X(cuDevicePrimaryCtxRetain, void **context, int device)                                                    \
  X(cuDevicePrimaryCtxRelease_v2, int device)                                                                \
  X(cuCtxPushCurrent_v2, void *context)                                                                      \
  X(cuCtxPopCurrent_v2, void **context)                                                                      \
  X(cuCtxSynchronize, void)                                                                                  \
  X(cuModuleLoadData, void **module, const void *image)                                                      \
  X(cuModuleUnload, void *module)                                                                            \
  X(cuModuleGetFunction, void **function, void *module, const char *name)                                    \
  X(cuFuncSetAttribute, void *function, int attribute, int value)                                            \
  X(cuMemAlloc_v2, uint64_t *address, size_t bytes)                                                          \
  X(cuMemFree_v2, uint64_t address)                                                                          \
  X(cuMemcpyHtoD_v2, uint64_t to, const void *from, size_t bytes)                                            \
  X(cuMemcpyDtoH_v2, void *to, uint64_t from, size_t bytes)                                                  \
  X(cuLaunchKernel, void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,     \
    unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **params, void **extra)    \
  X(cuTensorMapEncodeTiled, void *map, int type, uint32_t rank, uint64_t address, const uint64_t *dims,      \
    const uint64_t *strides, const uint32_t *box, const uint32_t *element_strides, int interleave,           \
    int swizzle, int l2_promotion, int oob_fill)

static struct {
#define DECLARE(name, ...) int (*(name))(__VA_ARGS__);
  DRIVER_FUNCTIONS(DECLARE)
#undef DECLARE
} driver;
static Gpu gpu;
static int device;

static const char *describe(int error) {
  const char *text = NULL;
  driver.cuGetErrorString(error, &text);
  return text ? text : "unknown error";
}

static const char *open_device(void) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return "the CUDA driver (libcuda.so.1) is not installed";
  bool complete = true;
#define LOAD(name, ...) complete &= (driver.name = (int (*)(__VA_ARGS__))dlsym(library, #name)) != NULL;
  DRIVER_FUNCTIONS(LOAD)
#undef LOAD
  if (!complete)
    return "the CUDA driver is older than CUDA 12";
  int major = 0, minor = 0, error = driver.cuInit(0);
  if (!error)
    error = driver.cuDeviceGet(&device, 0);
  if (error)
    return describe(error);
  driver.cuDeviceGetName(gpu.name, sizeof gpu.name, device);
  driver.cuDeviceGetAttribute(&major, ATTRIBUTE_MAJOR, device);
  driver.cuDeviceGetAttribute(&minor, ATTRIBUTE_MINOR, device);
  gpu.compute_capability = 10 * major + minor;
  return NULL;
}

static void find_once(void) { gpu.absent = open_device(); }

const Gpu *gpu_find(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, find_once);
  return &gpu;
}

static const char *encode_tensor_map(const EmuTensorMapArgs *args, uint8_t map[EMU_TENSOR_MAP_BYTES]) {
  // The emulator's encoder knows the driver's rules, and unlike the driver says which one is broken.
  const char *problem = emu_encode_tensor_map(args, map);
  alignas(128) uint8_t aligned[EMU_TENSOR_MAP_BYTES];
  int error =
      driver.cuTensorMapEncodeTiled(aligned, (int)args->data_type, args->rank, args->address, args->dims,
                                    args->strides, args->box, args->element_strides, (int)args->interleave,
                                    (int)args->swizzle, (int)args->l2_promotion, (int)args->oob_fill);
  if (error)
    return problem ? problem : describe(error);
  memcpy(map, aligned, sizeof aligned);
  return NULL;
}

static const char *failure(const Launch *launch, const char *action, int error) {
  return error ? arena_format(launch->arena, "%s on %s: %s", action, gpu.name, describe(error)) : NULL;
}

static const char *upload(Launch *launch) {
  int error = 0;
  for (size_t i = 0; i < launch->buffer_count && !error; i++) {
    Buffer *buffer = &launch->buffers[i];
    uint64_t start;
    error = driver.cuMemAlloc_v2(&start, buffer->bytes + BUFFER_ALIGNMENT);
    if (!error) {
      buffer->address = start + buffer->misalignment;
      error = driver.cuMemcpyHtoD_v2(buffer->address, buffer->data, buffer->bytes);
    }
  }
  return failure(launch, "cannot place the buffers", error);
}

static const char *download(const Launch *launch) {
  int error = 0;
  for (size_t i = 0; i < launch->buffer_count && !error; i++)
    error =
        driver.cuMemcpyDtoH_v2(launch->buffers[i].data, launch->buffers[i].address, launch->buffers[i].bytes);
  return failure(launch, "cannot read the results", error);
}

static const char *execute(const Launch *launch, void *module) {
  const dotptx_kernel_info *kernel = launch->kernel;
  void **values, *function;
  const char *problem = launch_pack(launch, encode_tensor_map, &values);
  if (problem)
    return problem;
  int error = driver.cuModuleGetFunction(&function, module, kernel->name);
  if (!error)
    error = driver.cuFuncSetAttribute(function, FUNCTION_MAX_DYNAMIC_SHARED_BYTES, (int)kernel->shared_bytes);
  if (!error)
    error =
        driver.cuLaunchKernel(function, launch->grid[0], launch->grid[1], launch->grid[2], kernel->block[0],
                              kernel->block[1], kernel->block[2], kernel->shared_bytes, NULL, values, NULL);
  if (error)
    return failure(launch, "cannot launch the kernel", error);
  return failure(launch, "the kernel faulted", driver.cuCtxSynchronize());
}

static const char *run_in_context(Launch *launch, const void *const *images) {
  void *module;
  int error = driver.cuModuleLoadData(&module, *images);
  while (error && *++images)
    error = driver.cuModuleLoadData(&module, *images);
  if (error)
    return failure(launch, "cannot load the kernel", error);
  const char *problem = upload(launch);
  if (!problem)
    problem = execute(launch, module);
  if (!problem)
    problem = download(launch);
  for (size_t i = 0; i < launch->buffer_count && launch->buffers[i].address; i++)
    driver.cuMemFree_v2(launch->buffers[i].address - launch->buffers[i].misalignment);
  driver.cuModuleUnload(module);
  return problem;
}

const char *gpu_launch(Launch *launch, const void *const *images) {
  void *context;
  int error = driver.cuDevicePrimaryCtxRetain(&context, device);
  if (error)
    return failure(launch, "cannot create a context", error);
  driver.cuCtxPushCurrent_v2(context);
  const char *problem = run_in_context(launch, images);
  driver.cuCtxPopCurrent_v2(&context);
  driver.cuDevicePrimaryCtxRelease_v2(device);
  return problem;
}
