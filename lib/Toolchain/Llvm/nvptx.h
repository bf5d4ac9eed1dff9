// LLVM IR to PTX. The IR arrives clean, so LLVM is asked for code generation and nothing else.
#ifndef DOTPTX_TOOLCHAIN_LLVM_NVPTX_H
#define DOTPTX_TOOLCHAIN_LLVM_NVPTX_H

#include "Support/arena.h"
#include "Target/target.h"

#include <llvm-c/Types.h>

typedef struct {
  const Target *target;
  uint32_t ptx_version;         // The lowest that the instructions need, times ten.
  const char *const *libraries; // Paths of libdevice and the like, if the kernel needs them.
  size_t library_count;
  bool keep_subnormals; // In their functions.
  bool wants_llvm, wants_ptx;
  // Makes the module. NULL means that it failed, and has told the user why.
  LLVMModuleRef (*translate)(void *source, LLVMContextRef context, const char *data_layout);
  void *source;
} NvptxJob;

typedef struct {
  const char *llvm, *ptx;
  const char *error; // "place: error: ...", or NULL.
} NvptxResult;

// Not even LLVM's fatal errors end the process.
NvptxResult nvptx_generate(Arena *arena, const NvptxJob *job);

// Settings from the environment that change the generated code, or NULL.
const char *nvptx_extra_options(void);

#endif
