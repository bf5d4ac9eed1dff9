// The first GPU that the CUDA driver shows. The driver is loaded on first use, so nothing else needs one.
#ifndef DOTPTX_RUNTIME_GPU_H
#define DOTPTX_RUNTIME_GPU_H

#include "Runtime/launch.h"

typedef struct {
  const char *absent; // Why there is no GPU, or NULL.
  char name[128];
  int compute_capability;
} Gpu;

const Gpu *gpu_find(void);

// Runs on that GPU, which must exist. `images` are the same kernel as a cubin or as PTX, of which the first
// that the driver accepts is used; the list ends in NULL. Returns NULL, or what went wrong.
const char *gpu_launch(Launch *launch, const void *const *images);

#endif
