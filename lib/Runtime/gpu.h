// A kernel on a GPU.
#ifndef DOTPTX_RUNTIME_GPU_H
#define DOTPTX_RUNTIME_GPU_H

#include "Cuda/driver.h"
#include "Runtime/launch.h"

typedef struct {
  CudaContext context;
  void *module, *function;
} GpuKernel;

// `image` is a cubin, or PTX with a NUL after it. After an error, another image may be tried.
dotptx_error *gpu_load(GpuKernel *kernel, const void *image, const dotptx_kernel_info *info);
void gpu_unload(GpuKernel *kernel);
dotptx_error *gpu_launch(const GpuKernel *kernel, Launch *launch);

#endif
