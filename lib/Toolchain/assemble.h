// Assembling and linking through a composite of the providers: each job goes to the first that can do it.
#ifndef DOTPTX_TOOLCHAIN_ASSEMBLE_H
#define DOTPTX_TOOLCHAIN_ASSEMBLE_H

#include "Support/object.h"
#include "Toolchain/log.h"
#include "Toolchain/provider.h"
#include "Toolchain/toolchain.h"

enum { LAST_PTX_OF_CUDA_12 = 88 };
#define CAUTION_MARK "dotptx warning : " // Begins a line that is added to a tool's log, and cached with it.

typedef struct {
  Toolchain *toolchain;
  const Target *target;
  const dotptx_assembler_options *options; // Never NULL.
  bool no_cache;
  bool whole_program_only; // Leaves out the providers that only link.
} Assembly;

typedef struct {
  Bytes bytes;
  bool is_deferred; // Nothing here makes relocatable code, so the bytes are PTX, to be assembled when linked.
  const Target *target; // Under the name that its provider knows.
  const char *ptx;      // As it was assembled.
  Provider provider;
  const char *log;
  VEC(dotptx_usage) usages; // Without dynamic shared memory and occupancy.
} Assembled;

// `source_name` places an error in the PTX. It is NULL if the user has never seen that text.
dotptx_error *assemble_ptx(Arena *arena, const Assembly *assembly, const char *ptx, const char *source_name,
                           Assembled *out);
dotptx_error *assemble_link(Arena *arena, const Assembly *assembly, const dotptx_link_input *inputs,
                            size_t count, Assembled *out);

// options.c. Refuses names of providers that do not exist, and flags that would take a tool over.
dotptx_error *assembler_options_copy(Arena *arena, const dotptx_assembler_options *given,
                                     dotptx_assembler_options *out);

// usage.c. The last step of assembling and linking.
dotptx_error *read_usages(Arena *arena, const Assembly *assembly, Assembled *result);

// ptx_version.c. Raises the .version of PTX with somebody else's instructions in it to what ptxas says they
// need, and returns the PTX. With no ptxas to ask, it takes the newest that CUDA 12 knows.
const char *raise_ptx_version(Arena *arena, Toolchain *toolchain, const Target *target, const char *ptx);

#endif
