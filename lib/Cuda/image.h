// The images in a fat binary, or the one that a cubin or a PTX file is.
#ifndef DOTPTX_CUDA_IMAGE_H
#define DOTPTX_CUDA_IMAGE_H

#include "Cuda/launch_data.h"
#include "Target/compatibility.h"

typedef struct {
  const char *name;
  uint32_t registers, stack_bytes;
  const LaunchData *launch; // May be NULL.
} ImageKernel;

typedef struct {
  dotptx_image_kind kind;
  Arch arch;
  Bytes code; // A NUL follows it. Empty if it is compressed, and the library for that is not installed.
  size_t full_size;
  uint32_t ptx_version;
  bool is_relocatable, is_compressed;
  VEC(ImageKernel) kernels;
} Image;

typedef struct {
  const char *format; // "cubin", "fatbin" or "ptx"
  VEC(Image) images;
} ImageFile;

bool is_fatbin(Bytes file);
// Copies what it keeps. Returns NULL, or what is wrong with the file.
const char *images_read(Arena *arena, Bytes file, ImageFile *out);

#endif
