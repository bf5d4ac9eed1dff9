// Makes a fat binary, with fatbinary or else with nvFatbin.
#ifndef DOTPTX_TOOLCHAIN_BUNDLE_H
#define DOTPTX_TOOLCHAIN_BUNDLE_H

#include "Target/target.h"
#include "Toolchain/toolchain.h"

#include <dotptx/dotptx.h>

typedef struct {
  const Target *target;
  Bytes bytes; // A NUL follows PTX.
  bool is_ptx;
} BundleImage;

dotptx_error *bundle_images(Arena *arena, Toolchain *toolchain, const BundleImage *images, size_t count,
                            bool no_cache, Bytes *out);

// The one that would be tried first; or NULL, with what to do about it in *problem.
const char *bundler_path(Arena *arena, Toolkit *toolkit, const char **problem);

#endif
