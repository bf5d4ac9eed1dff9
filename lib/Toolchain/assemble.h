// PTX to cubins, and cubins to fat binaries. Each function returns NULL, or why it failed.
#ifndef DOTPTX_TOOLCHAIN_ASSEMBLE_H
#define DOTPTX_TOOLCHAIN_ASSEMBLE_H

#include "Target/target.h"
#include "Toolchain/toolkit.h"

typedef struct {
  Bytes bytes;
  const Target *target; // Under the name that its ptxas knows.
  const char *ptx;      // As it was assembled.
  const char *ptxas;    // The path of the one that was used.
  uint32_t registers, stack_bytes, spill_store_bytes, spill_load_bytes;
  VEC(const char *) notices; // Warnings, and repairs such as serialised wgmma.
} Cubin;

// Uses the first ptxas that knows the target and the text's .version.
const char *assemble_cubin(Arena *arena, Toolkit *toolkit, const Target *target, const char *ptx,
                           const char *kernel, bool use_cache, Cubin *out);
const char *assemble_fatbin(Arena *arena, Toolkit *toolkit, const Cubin *cubins, size_t count, Bytes *out);

// Raises the .version of PTX with somebody else's instructions in it to what ptxas says they need, and
// returns the PTX. With no ptxas to ask, it takes the newest that CUDA 12 knows.
const char *raise_ptx_version(Arena *arena, Toolkit *toolkit, const Target *target, const char *ptx);

// Fills in a kernel's figures and the notices from what `ptxas -v` printed.
void read_ptxas_log(Arena *arena, const char *log, const char *kernel, Cubin *cubin);

#endif
