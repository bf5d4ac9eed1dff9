// Runs LLVM's passes. The C API runs them only by name, which would link every pass that LLVM has (a third of
// the library), and can leave none out of the code generator.
#ifndef DOTPTX_TOOLCHAIN_LLVM_LLVM_PASSES_H
#define DOTPTX_TOOLCHAIN_LLVM_LLVM_PASSES_H

#include <llvm-c/TargetMachine.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

// Settles the questions that the libraries' functions ask about the target, inlines them, and drops the
// unused. They are those with linkonce_odr linkage.
void llvm_inline_libraries(LLVMModuleRef module, LLVMTargetMachineRef machine, unsigned compute_capability,
                           bool flush_subnormals);

// LLVM's code generator, without the passes that `is_idle` names. NULL if it cannot be set up.
LLVMMemoryBufferRef llvm_generate_code(LLVMModuleRef module, LLVMTargetMachineRef machine,
                                       bool (*is_idle)(const char *pass));

#ifdef __cplusplus
}
#endif

#endif
