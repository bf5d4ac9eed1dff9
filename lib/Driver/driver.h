// The objects behind the public API, and what its files share.
#ifndef DOTPTX_DRIVER_DRIVER_H
#define DOTPTX_DRIVER_DRIVER_H

#include "Emulator/emulator.h"
#include "Toolchain/assemble.h"
#include "Toolchain/cache.h"

#include <dotptx/dotptx.h>

// Each object lives in an arena of its own, which is its first member.
void *object_new(size_t size);
void object_free(void *object);

struct dotptx_compiler {
  Arena arena;
  Toolkit toolkit;
};

struct dotptx_kernel {
  Arena arena;
  dotptx_kernel_info info;
  VEC(dotptx_param) params;
  VEC(dotptx_note) notes;
  dotptx_emit emit;
  const char *code, *metadata;
  const char *enable, *disable; // As the options had them.
  bool no_cache;
  const EmuModule *module; // Of loaded PTX; that of a compiled kernel is made when it runs.
};

struct dotptx_binary {
  Arena arena;
  Bytes bytes;
  const char *metadata;
};

// error.c
dotptx_error *error_new(dotptx_error_kind kind, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));
dotptx_error *error_located(dotptx_error_kind kind, const char *message); // It has its "place: error: ".
// Copies a struct from a caller who may know of fewer or more fields.
dotptx_error *read_sized(void *to, size_t size, const void *from, size_t given_size, const char *type_name);

// targets.c
const Target *target_row(const dotptx_target *target);
const dotptx_target *target_public(const Target *row);
dotptx_error *target_of_gpu(const Target **out);

// kernel.c
bool kernel_from_cache(dotptx_kernel *kernel, const CacheKey *key);
void kernel_to_cache(const dotptx_kernel *kernel, const CacheKey *key);

// metadata.c. `cubins` may be NULL.
const char *metadata_json(Arena *arena, const dotptx_kernel *const *kernels, const Cubin *cubins,
                          size_t count);

#endif
