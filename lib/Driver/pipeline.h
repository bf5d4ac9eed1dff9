// One trip from TTIR text through the passes, which compiling and explaining share.
#ifndef DOTPTX_DRIVER_PIPELINE_H
#define DOTPTX_DRIVER_PIPELINE_H

#include "Driver/driver.h"
#include "IR/compile.h"

#include <llvm-c/Types.h>

typedef struct {
  Compile compile;
  dotptx_options options; // With the defaults filled in.
  const dotptx_target *target;
  SpareContexts *spares; // May be set before parsing.
  Context *context;
  MlirOperation module;
  const char *first_error;
  const char *tile_ir; // Before the last pass, if the options ask for it.
} Pipeline;

// Checks the options. What the passes report will live in the arena.
dotptx_error *pipeline_init(Pipeline *pipeline, Arena *arena, const dotptx_options *options);
dotptx_error *pipeline_parse(Pipeline *pipeline, const char *ttir, size_t length);
dotptx_error *pipeline_number_distinct(Pipeline *pipeline); // A part of parsing: from names to numbers.
dotptx_error *pipeline_run_passes(Pipeline *pipeline);
bool pipeline_validates(void); // Whether the environment asks for each step to be checked.
const char *pipeline_print(const Pipeline *pipeline); // The module as it is now.
// The first error that MLIR has reported.
dotptx_error *pipeline_error(const Pipeline *pipeline, dotptx_error_kind kind);
// What a launch needs, after the passes. The name is the PTX entry's.
dotptx_kernel_info pipeline_kernel_info(const Pipeline *pipeline);
void pipeline_close(Pipeline *pipeline);

// slow_paths.c. After the passes, with `explains`.
// Assembles the kernel, and adds the findings that only the assembler can give. The usage is in the arena.
dotptx_error *pipeline_assemble(Pipeline *pipeline, dotptx_compiler *compiler, const dotptx_kernel *kernel,
                                const dotptx_usage **out);
dotptx_error *pipeline_refuse_slow_paths(const Pipeline *pipeline); // NULL if there are none.

// The `translate` of an NvptxJob, whose source is a Pipeline.
LLVMModuleRef pipeline_translate(void *pipeline, LLVMContextRef context, const char *data_layout);

#endif
