// The objects behind the compiler's half of the public API, and what its files share.
#ifndef DOTPTX_DRIVER_DRIVER_H
#define DOTPTX_DRIVER_DRIVER_H

#include "Cuda/launch_data.h"
#include "Driver/contexts.h"
#include "Emulator/emulator.h"
#include "Support/object.h"
#include "Target/public.h"
#include "Toolchain/assemble.h"

// What `doctor` shows. It is found on demand, and then kept.
typedef struct {
  pthread_mutex_t mutex;
  Arena arena;
  VEC(dotptx_provider) providers;
  VEC(dotptx_component) components;
} Survey;

struct dotptx_compiler {
  Arena arena;
  Toolchain toolchain;
  Survey survey;
  SpareContexts spares;
};

enum { IR_KINDS = DOTPTX_EMIT_TILE + 1 };

struct dotptx_kernel {
  Arena arena;
  LaunchData data;
  VEC(dotptx_note) notes;
  dotptx_emit emit;
  const char *ir[IR_KINDS]; // That of `emit`, and those that `keep_ir` asks for.
  const char *metadata;
  const char *enable, *disable; // As the options had them.
  dotptx_assembler_options assembler;
  bool no_cache;
  // Of loaded PTX only.
  const char *source_name;
  const EmuModule *module; // NULL if it is only to be assembled.
  size_t unread_params;
};

static inline const char *kernel_ptx(const dotptx_kernel *kernel) { return kernel->ir[DOTPTX_EMIT_PTX]; }
static inline bool kernel_is_launchable(const dotptx_kernel *kernel) {
  return kernel->module || !kernel->source_name;
}

// kernel.c
dotptx_error *register_limit_check(uint32_t registers);

// What a binary holds of one kernel, or the result of a link.
typedef struct {
  const dotptx_kernel *kernel;   // NULL for a link.
  Assembled cubin;               // Without a target if there is none.
  const dotptx_kernel *fallback; // Plain PTX that goes with it, for GPUs that are newer; or NULL.
} Part;

// binary.c. For a launch, `gpu` is the target of the device; otherwise it is NULL.
dotptx_error *kernel_assemble(Arena *arena, dotptx_compiler *compiler, const dotptx_kernel *kernel,
                              const Target *gpu, Assembled *out);
const char *image_ptx(Arena *arena, const dotptx_kernel *kernel); // The text that goes into an image.
void usage_add_occupancy(dotptx_usage *usage, const dotptx_kernel_info *launch);
// Completes the usages of the parts, and keeps nothing that points into them.
dotptx_binary *binary_of(Bytes bytes, Part *parts, size_t count, bool keep_log);

// metadata.c
const char *metadata_json(Arena *arena, const Part *parts, size_t count);

#endif
