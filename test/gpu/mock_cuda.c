// A libcuda.so.1 whose GPU is the emulator. Like the real one it wants a current context, keeps device memory
// apart from the host's, and gives a kernel more than 48 KiB of shared memory only on request.
//
// MOCK_CUDA_CC is its compute capability, and without one it has no device. With MOCK_CUDA_MISCOMPUTE set it
// spoils the first value that a kernel changes in each buffer. MOCK_CUDA_LOG names a file for its notes.
// Work in a stream other than the default one is put off until something waits for it. Its linker is the
// nvJitLink that MOCK_CUDA_LINKER names.
#include "Emulator/emulator.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
  SUCCESS,
  INVALID_VALUE,
  NO_DEVICE = 100,
  INVALID_CONTEXT = 201,
  NO_BINARY_FOR_GPU = 209,
  INVALID_PTX = 218,
  NOT_FOUND = 500,
  LAUNCH_FAILED = 719,
  COOPERATIVE_LAUNCH_TOO_LARGE = 720,
  NOT_SUPPORTED = 801,
};

static Arena arena;
static VEC(EmuBuffer) memory;
static _Thread_local int current_contexts;
static _Atomic int modules, allocations;
static int pending_error;

typedef struct {
  const EmuModule *module;
  const EmuKernel *kernel;
  unsigned shared_limit;
} Function;

typedef struct {
  const EmuModule *module;
  EmuLaunch launch;
} Work;
static VEC(Work) queued;

static void log_line(const char *line) {
  const char *path = getenv("MOCK_CUDA_LOG");
  FILE *file = path ? fopen(path, "a") : NULL;
  if (file) {
    (void)fprintf(file, "%s\n", line);
    (void)fclose(file);
  }
}

static int capability(void) {
  const char *value = getenv("MOCK_CUDA_CC");
  return value ? (int)strtol(value, NULL, 10) : 0;
}

static char *host_address(uint64_t address, size_t bytes) {
  for (size_t i = 0; i < memory.count; i++)
    if (address >= memory.at[i].address && address + bytes <= memory.at[i].address + memory.at[i].bytes)
      return (char *)memory.at[i].data + (address - memory.at[i].address);
  return NULL;
}

int cuInit(unsigned flags) { return flags ? INVALID_VALUE : capability() ? SUCCESS : NO_DEVICE; }

int cuGetErrorString(int error, const char **text) {
  *text = error == NO_DEVICE ? "no CUDA-capable device is detected" : arena_format(&arena, "error %d", error);
  return SUCCESS;
}

int cuDriverGetVersion(int *version) {
  *version = 13000;
  return SUCCESS;
}

int cuDeviceGetCount(int *count) {
  *count = 1;
  return SUCCESS;
}

int cuDeviceGet(int *device, int ordinal) {
  *device = ordinal;
  return SUCCESS;
}

int cuDeviceGetName(char *name, int length, int device) {
  (void)snprintf(name, (size_t)length, "Mock GPU %d", device);
  return SUCCESS;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  enum { MULTIPROCESSORS = 16, L2_BYTES = 38, MAJOR = 75, MINOR = 76 };
  switch (attribute) {
  case MULTIPROCESSORS: *value = 4; break;
  case L2_BYTES: *value = 1 << 20; break;
  case MAJOR: *value = capability() / 10; break;
  case MINOR: *value = capability() % 10; break;
  default: return INVALID_VALUE;
  }
  return device ? INVALID_VALUE : SUCCESS;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
  *context = &arena;
  return device ? INVALID_VALUE : SUCCESS;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
  log_line(allocations || current_contexts || modules ? "released with leaks" : "released");
  return device ? INVALID_VALUE : SUCCESS;
}

int cuCtxPushCurrent_v2(void *context) {
  current_contexts += context == &arena;
  return SUCCESS;
}

int cuCtxPopCurrent_v2(void **context) {
  *context = &arena;
  current_contexts--;
  return SUCCESS;
}

int cuCtxGetCurrent(void **context) {
  *context = current_contexts ? &arena : NULL;
  return SUCCESS;
}

int cuCtxGetDevice(int *device) {
  *device = 0;
  return current_contexts ? SUCCESS : INVALID_CONTEXT;
}

int cuCtxSynchronize(void) {
  for (size_t i = 0; i < queued.count; i++) {
    EmuResult result;
    if (!emu_launch(&arena, queued.at[i].module, &queued.at[i].launch, &result))
      pending_error = LAUNCH_FAILED;
    log_line("launched");
  }
  queued.count = 0;
  return pending_error;
}

int cuStreamSynchronize(const void *stream) { return stream ? cuCtxSynchronize() : pending_error; }

int cuStreamCreate(void **stream, unsigned flags) {
  (void)flags;
  *stream = &queued;
  return SUCCESS;
}

int cuModuleLoadData(const void **module, const char *image) {
  if (!current_contexts)
    return INVALID_CONTEXT;
  bool is_cubin = strncmp(image, "\177ELF", 4) == 0;
  log_line(is_cubin ? "offered a cubin" : "offered PTX");
  if (is_cubin)
    return NO_BINARY_FOR_GPU;
  const char *error;
  *module = emu_load(&arena, "image", image, strlen(image), &error);
  modules += *module != NULL;
  return *module ? SUCCESS : INVALID_PTX;
}

int cuModuleUnload(const void *module) {
  modules -= module != NULL;
  return SUCCESS;
}

int cuModuleGetFunction(Function **function, const EmuModule *module, const char *name) {
  *function = arena_copy(&arena, &(Function){module, NULL, 48 * 1024}, sizeof(Function));
  for (size_t i = 0; i < emu_kernel_count(module); i++)
    if (strcmp(((*function)->kernel = emu_kernel(module, i))->name, name) == 0)
      return SUCCESS;
  return NOT_FOUND;
}

int cuFuncSetAttribute(Function *function, int attribute, int value) {
  if (attribute == 8)
    function->shared_limit = (unsigned)value;
  return attribute == 8 || attribute == 14 ? SUCCESS : INVALID_VALUE;
}

int cuMemAlloc_v2(uint64_t *address, size_t bytes) {
  if (!current_contexts || !bytes)
    return bytes ? INVALID_CONTEXT : INVALID_VALUE;
  *address = (UINT64_C(0x70) + memory.count) << 40;
  PUSH(&arena, memory,
       (EmuBuffer){NULL, *address, memset(arena_alloc(&arena, bytes), 0xab, bytes), bytes, NULL});
  allocations++;
  return SUCCESS;
}

int cuMemFree_v2(uint64_t address) {
  allocations -= address << 24 == 0 && host_address(address, 1);
  return SUCCESS;
}

int cuMemGetAddressRange_v2(uint64_t *start, size_t *bytes, uint64_t address) {
  if (!current_contexts)
    return INVALID_CONTEXT;
  FOR_EACH (buffer, memory) {
    *start = buffer.address;
    *bytes = buffer.bytes;
    if (address >= *start && address - *start < *bytes)
      return SUCCESS;
  }
  return NOT_FOUND;
}

int cuMemAllocAsync(uint64_t *address, size_t bytes, void *stream) {
  (void)stream;
  return cuMemAlloc_v2(address, bytes);
}

int cuMemFreeAsync(uint64_t address, void *stream) {
  (void)stream;
  return cuMemFree_v2(address);
}

int cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t bytes) {
  char *host = host_address(to, bytes);
  if (host)
    memcpy(host, from, bytes);
  return host ? SUCCESS : INVALID_VALUE;
}

int cuMemcpyDtoH_v2(char *to, uint64_t from, size_t bytes) {
  const char *host = host_address(from, bytes);
  if (!host)
    return INVALID_VALUE;
  size_t same = 0;
  while (same < bytes && to[same] == host[same])
    same++;
  memcpy(to, host, bytes);
  if (getenv("MOCK_CUDA_MISCOMPUTE") && same < bytes)
    for (size_t i = same & ~(size_t)7; i <= (same | 7) && i < bytes; i++)
      to[i] ^= 0x40;
  return SUCCESS;
}

// One side is the device's, and the other the host's.
int cuMemcpy(void *to, const void *from, size_t bytes) {
  if (host_address((uintptr_t)to, bytes))
    return cuMemcpyHtoD_v2((uintptr_t)to, from, bytes);
  return cuMemcpyDtoH_v2(to, (uintptr_t)from, bytes);
}

int cuMemsetD8_v2(uint64_t to, unsigned char byte, size_t bytes) {
  char *host = host_address(to, bytes);
  if (host)
    memset(host, byte, bytes);
  return host ? SUCCESS : INVALID_VALUE;
}

// An event holds the host's time, so it tells only how long the emulator took.
int cuEventCreate(struct timespec **event, unsigned flags) {
  *event = NEW(&arena, struct timespec, 1);
  return !current_contexts ? INVALID_CONTEXT : flags ? INVALID_VALUE : SUCCESS;
}

int cuEventRecord(struct timespec *event, const void *stream) {
  return stream || clock_gettime(CLOCK_MONOTONIC, event) ? NOT_SUPPORTED : SUCCESS;
}

int cuEventElapsedTime(float *milliseconds, const struct timespec *start, const struct timespec *end) {
  *milliseconds = (float)(end->tv_sec - start->tv_sec) * 1e3F + (float)(end->tv_nsec - start->tv_nsec) / 1e6F;
  return SUCCESS;
}

int cuEventDestroy_v2(const struct timespec *event) { return event ? SUCCESS : INVALID_VALUE; }

int cuLaunchKernel(const Function *handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream,
                   void **params, void **extra) {
  if (!current_contexts || extra || shared_bytes > handle->shared_limit)
    return current_contexts ? INVALID_VALUE : INVALID_CONTEXT;
  const EmuKernel *function = handle->kernel;
  EmuArgument *arguments = NEW(&arena, EmuArgument, function->param_count);
  for (size_t i = 0; i < function->param_count; i++)
    arguments[i] =
        (EmuArgument){arena_copy(&arena, params[i], function->params[i].bytes), function->params[i].bytes};
  EmuLaunch launch = {.kernel = function,
                      .grid = {grid_x, grid_y, grid_z},
                      .block = {block_x, block_y, block_z},
                      .dynamic_shared_bytes = shared_bytes,
                      .arguments = arguments,
                      .argument_count = function->param_count,
                      .buffers = memory.at,
                      .buffer_count = memory.count,
                      .options = {.no_checks = true,
                                  .waivers = emu_default_waivers(handle->module),
                                  .sm = (uint32_t)capability()}};
  PUSH(&arena, queued, (Work){handle->module, launch});
  if (!stream)
    cuCtxSynchronize();
  return SUCCESS;
}

int cuLaunchCooperativeKernel(const Function *handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                              unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                              void *stream, void **params) {
  enum { RESIDENT_BLOCKS = 8 };
  if ((uint64_t)grid_x * grid_y * grid_z > RESIDENT_BLOCKS)
    return COOPERATIVE_LAUNCH_TOO_LARGE;
  log_line("cooperative");
  return cuLaunchKernel(handle, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream,
                        params, NULL);
}

int cuTensorMapEncodeTiled(uint8_t *map, uint32_t type, uint32_t rank, uint64_t address, const uint64_t *dims,
                           const uint64_t *strides, const uint32_t *box, const uint32_t *element_strides,
                           uint32_t interleave, uint32_t swizzle, uint32_t l2_promotion, uint32_t oob_fill) {
  if ((uintptr_t)map % 64 || rank < 1 || rank > 5)
    return INVALID_VALUE;
  EmuTensorMapArgs args = {.data_type = type,
                           .rank = rank,
                           .address = address,
                           .interleave = interleave,
                           .swizzle = swizzle,
                           .l2_promotion = l2_promotion,
                           .oob_fill = oob_fill};
  memcpy(args.dims, dims, rank * sizeof *dims);
  memcpy(args.strides, strides, (rank - 1) * sizeof *strides);
  memcpy(args.box, box, rank * sizeof *box);
  memcpy(args.element_strides, element_strides, rank * sizeof *element_strides);
  log_line("encoded a tensor map");
  if (emu_encode_tensor_map(&args, map))
    return INVALID_VALUE;
  // Like some real drivers for Blackwell, it sets bit 85 for a small tensor. Here that adds 2 MiB to a
  // stride.
  if (capability() >= 100 && rank > 1 && dims[rank - 1] * strides[rank - 2] < 128 * 1024UL)
    map[85 / 8] |= 1 << 85 % 8;
  return SUCCESS;
}

typedef struct {
  Arena arena;
  void *library, *handle;
  char *logs[2]; // For information, and for errors.
} Link;

#define NVJITLINK(link, name, ...) ((int (*)(__VA_ARGS__))dlsym((link)->library, "nvJitLink" name))

int cuLinkCreate_v2(unsigned count, const int *options, void **values, Link **state) {
  const char *path = getenv("MOCK_CUDA_LINKER");
  void *library = path ? dlopen(path, RTLD_NOW) : NULL;
  if (!library || !current_contexts)
    return library ? INVALID_CONTEXT : NOT_SUPPORTED;
  Link *link = *state = calloc(1, sizeof *link);
  link->library = library;
  VEC(const char *) words = {0};
  PUSH(&link->arena, words, "-no-cache");
  for (unsigned i = 0; i < count; i++) {
    unsigned value = (unsigned)(uintptr_t)values[i];
    if (options[i] == 3 || options[i] == 5)
      link->logs[options[i] == 5] = values[i];
    else if (options[i] == 9)
      PUSH(&link->arena, words,
           arena_format(&link->arena, "-arch=sm_%u%c", value & 0xffff, "\0af"[value >> 16]));
    else if (options[i] == 7)
      PUSH(&link->arena, words, value ? "-O3" : "-Xptxas=-O0");
    else if (options[i] >= 11 && options[i] <= 13 && value)
      PUSH(&link->arena, words, (const char *[]){"-g", "-Xptxas=-v", "-lineinfo"}[options[i] - 11]);
  }
  return NVJITLINK(link, "Create", void **, size_t, const char **)(&link->handle, words.count, words.at);
}

static int with_logs(Link *link, int error) {
  NVJITLINK(link, "GetInfoLog", void *, char *)(link->handle, link->logs[0]);
  NVJITLINK(link, "GetErrorLog", void *, char *)(link->handle, link->logs[1]);
  return error ? INVALID_PTX : SUCCESS;
}

int cuLinkAddData_v2(Link *link, int type, const void *data, size_t size, const char *name, unsigned count,
                     const int *options, void **values) {
  if (count || options || values)
    return INVALID_VALUE;
  return with_logs(link, NVJITLINK(link, "AddData", void *, int, const void *, size_t,
                                   const char *)(link->handle, type + 1, data, size, name));
}

int cuLinkComplete(Link *link, void **cubin, size_t *size) {
  int error = with_logs(link, NVJITLINK(link, "Complete", void *)(link->handle));
  if (!error) {
    NVJITLINK(link, "GetLinkedCubinSize", void *, size_t *)(link->handle, size);
    NVJITLINK(link, "GetLinkedCubin", void *, void *)(link->handle,
                                                      *cubin = arena_alloc(&link->arena, *size));
  }
  return error;
}

int cuLinkDestroy(Link *link) {
  NVJITLINK(link, "Destroy", void **)(&link->handle);
  arena_free(&link->arena);
  free(link);
  return SUCCESS;
}
