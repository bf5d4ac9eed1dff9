// The images in a fat binary, or the one that a cubin or a PTX file is.
#ifndef DOTPTX_CUDA_IMAGE_H
#define DOTPTX_CUDA_IMAGE_H

#include "Cuda/cubin.h"
#include "Cuda/launch_data.h"

typedef struct {
  dotptx_image_kind kind;
  Arch arch;
  Bytes code; // A NUL follows it. Empty if it is compressed, and the library for that is not installed.
  size_t full_size;
  uint32_t ptx_version;
  bool is_relocatable, is_compressed;
  ImageKernels kernels; // Without their metadata.
} Image;

typedef struct {
  const char *format; // "cubin", "fatbin" or "ptx"
  VEC(Image) images;
} ImageFile;

// NULL if the kernel has none.
static inline const LaunchData *launch_data_of(const dotptx_image_kernel *kernel) {
  return (const LaunchData *)kernel->launch; // The info is its first member.
}

bool is_fatbin(Bytes file);
// Copies what it keeps. Returns NULL, or what is wrong with the file.
const char *images_read(Arena *arena, Bytes file, ImageFile *out);

#endif
