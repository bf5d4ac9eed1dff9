#include "Runtime/gpu.h"

#include "Target/compatibility.h"

#include <stdalign.h>

// CUfunction_attribute
enum { FUNCTION_MAX_DYNAMIC_SHARED_BYTES = 8, FUNCTION_ALLOWS_LARGE_CLUSTERS = 14 };
enum { LARGEST_PORTABLE_CLUSTER = 8 };

static dotptx_error *failure(const GpuKernel *kernel, const char *action, int error) {
  return error ? error_new(DOTPTX_FAULT, "%s on %s: %s", action, kernel->context.device->name,
                           cuda_describe(error))
               : NULL;
}

static int load_in_context(GpuKernel *kernel, const void *image, const dotptx_kernel_info *info) {
  const Cuda *cuda = cuda_driver();
  void *module;
  int error = cuda->cuModuleLoadData(&module, image);
  if (error)
    return error;
  error = cuda->cuModuleGetFunction(&kernel->function, module, info->name);
  if (!error)
    error = cuda->cuFuncSetAttribute(kernel->function, FUNCTION_MAX_DYNAMIC_SHARED_BYTES,
                                     (int)info->shared_bytes);
  if (!error && info->num_ctas > LARGEST_PORTABLE_CLUSTER)
    error = cuda->cuFuncSetAttribute(kernel->function, FUNCTION_ALLOWS_LARGE_CLUSTERS, true);
  if (error)
    cuda->cuModuleUnload(module);
  else
    kernel->module = module;
  return error;
}

dotptx_error *gpu_load(GpuKernel *kernel, const void *image, const dotptx_kernel_info *info) {
  int error = kernel->context.handle ? 0 : cuda_context_open(&kernel->context);
  if (error || (error = cuda_enter(&kernel->context)))
    return failure(kernel, "cannot create a context", error);
  error = load_in_context(kernel, image, info);
  cuda_leave();
  return failure(kernel, "cannot load the kernel", error);
}

void gpu_unload(GpuKernel *kernel) {
  if (kernel->module && cuda_enter(&kernel->context) == 0) {
    cuda_driver()->cuModuleUnload(kernel->module);
    cuda_leave();
  }
  cuda_context_close(&kernel->context);
  *kernel = (GpuKernel){0};
}

// Some drivers set a bit with which TMA faults on a tensor of less than 128 KiB. NVIDIA's remedy is to clear
// it.
static void mend_tensor_map(const EmuTensorMapArgs *args, uint64_t *words) {
  enum { SMALL_BYTES = 128 * 1024, FAULTY_WORD = 1, FAULTY_BIT = 21 };
  // By CUtensorMapDataType.
  static const uint8_t element_bits[] = {8, 16, 32, 32, 64, 64, 16, 32, 64, 16, 32, 32, 32, 4, 4};
  double last_element = (double)(args->dims[0] - 1) * element_bits[args->data_type] / 8;
  for (uint32_t i = 1; i < args->rank; i++)
    last_element += (double)(args->dims[i] - 1) * (double)args->strides[i - 1];
  if (last_element < SMALL_BYTES && spoils_small_tensor_maps(cuda_current_device()->compute_capability))
    words[FAULTY_WORD] &= ~(1ULL << FAULTY_BIT);
}

static const char *encode_tensor_map(const EmuTensorMapArgs *args, uint8_t map[EMU_TENSOR_MAP_BYTES]) {
  if (args->is_im2col)
    return "im2col maps are made only for the emulator";
  alignas(128) uint64_t aligned[EMU_TENSOR_MAP_BYTES / sizeof(uint64_t)];
  int error = cuda_driver()->cuTensorMapEncodeTiled(
      aligned, (int)args->data_type, args->rank, args->address, args->dims, args->strides, args->box,
      args->element_strides, (int)args->interleave, (int)args->swizzle, (int)args->l2_promotion,
      (int)args->oob_fill);
  if (!error) {
    mend_tensor_map(args, aligned);
    memcpy(map, aligned, sizeof aligned);
    return NULL;
  }
  // The emulator's encoder knows the driver's rules, and unlike the driver says which one is broken.
  const char *problem = emu_encode_tensor_map(args, map);
  return problem ? problem : cuda_describe(error);
}

static int upload(const Cuda *cuda, Launch *launch) {
  int error = 0;
  for (size_t i = 0; i < launch->buffer_count && !error; i++) {
    Buffer *buffer = &launch->buffers[i];
    uint64_t start;
    error = cuda->cuMemAlloc_v2(&start, buffer->bytes + BUFFER_ALIGNMENT);
    if (!error) {
      buffer->address = start + buffer->misalignment;
      error = cuda->cuMemcpyHtoD_v2(buffer->address, buffer->data, buffer->bytes);
    }
  }
  // Such a copy may return before its bytes have arrived, and only the default stream waits for them.
  return error || !launch->buffer_count || !launch->request->stream ? error : cuda->cuStreamSynchronize(NULL);
}

static int download(const Cuda *cuda, const Launch *launch) {
  int error = 0;
  for (const Buffer *buffer = launch->buffers; buffer < launch->buffers + launch->buffer_count && !error;
       buffer++)
    error = cuda->cuMemcpyDtoH_v2(buffer->data, buffer->address, buffer->bytes);
  return error;
}

typedef struct {
  uint64_t address;
  bool is_stream_ordered; // It can then be freed without waiting for the kernel.
} Scratch;

static int allocate_scratch(const Cuda *cuda, Launch *launch, Scratch *scratch) {
  if (!launch->scratch_bytes)
    return 0;
  scratch->is_stream_ordered =
      cuda->cuMemAllocAsync(&scratch->address, launch->scratch_bytes, launch->request->stream) == 0;
  int error = scratch->is_stream_ordered ? 0 : cuda->cuMemAlloc_v2(&scratch->address, launch->scratch_bytes);
  launch_scratch_slot(launch)->value = scratch->address = error ? 0 : scratch->address;
  return error;
}

static dotptx_error *execute(const Cuda *cuda, const GpuKernel *kernel, const Launch *launch,
                             bool must_wait) {
  const dotptx_kernel_info *info = &launch->data->info;
  void **values, *stream = launch->request->stream;
  dotptx_error *refusal = launch_pack(launch, encode_tensor_map, &values);
  if (refusal)
    return refusal;
  const uint32_t *grid = launch->grid, *block = info->block;
  int error = launch->request->cooperative
                  ? cuda->cuLaunchCooperativeKernel(kernel->function, grid[0], grid[1], grid[2], block[0],
                                                    block[1], block[2], info->shared_bytes, stream, values)
                  : cuda->cuLaunchKernel(kernel->function, grid[0], grid[1], grid[2], block[0], block[1],
                                         block[2], info->shared_bytes, stream, values, NULL);
  if (error || !must_wait)
    return failure(kernel, "cannot launch the kernel", error);
  return failure(kernel, "the kernel faulted",
                 stream ? cuda->cuStreamSynchronize(stream) : cuda->cuCtxSynchronize());
}

static dotptx_error *launch_in_context(const GpuKernel *kernel, Launch *launch) {
  const Cuda *cuda = cuda_driver();
  Scratch scratch = {0};
  dotptx_error *error = failure(kernel, "cannot place the buffers", upload(cuda, launch));
  if (!error)
    error = failure(kernel, "cannot allocate scratch memory", allocate_scratch(cuda, launch, &scratch));
  if (!error)
    error = execute(cuda, kernel, launch,
                    launch->request->wait || launch->buffer_count ||
                        (scratch.address && !scratch.is_stream_ordered));
  if (!error)
    error = failure(kernel, "cannot read the results", download(cuda, launch));
  if (scratch.is_stream_ordered)
    cuda->cuMemFreeAsync(scratch.address, launch->request->stream);
  else if (scratch.address)
    cuda->cuMemFree_v2(scratch.address);
  for (size_t i = 0; i < launch->buffer_count && launch->buffers[i].address; i++)
    cuda->cuMemFree_v2(launch->buffers[i].address - launch->buffers[i].misalignment);
  return error;
}

dotptx_error *gpu_launch(const GpuKernel *kernel, Launch *launch) {
  dotptx_error *error = failure(kernel, "cannot enter the kernel's context", cuda_enter(&kernel->context));
  if (error)
    return error;
  error = launch_in_context(kernel, launch);
  cuda_leave();
  return error;
}
