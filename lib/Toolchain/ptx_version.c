// Asks ptxas which version of PTX a text needs.
#include "Cuda/ptx_text.h"
#include "Toolchain/assemble.h"

// The highest X.Y after any ".version " in a log, times ten; or 0.
static uint32_t highest_version(const char *log) {
  uint32_t highest = 0;
  while ((log = strstr(log, ".version "))) {
    uint32_t version = ptx_read_version(log += strlen(".version "));
    highest = version > highest ? version : highest;
  }
  return highest;
}

const char *raise_ptx_version(Arena *arena, Toolchain *toolchain, const Target *target, const char *ptx) {
  Strings copies = toolkit_find(&toolchain->toolkit, TOOL_PTXAS);
  uint32_t needed = 0;
  size_t answers = 0;
  FOR_EACH (ptxas, copies) {
    // Asking for an entry that does not exist stops ptxas once it has read the text.
    Process process = {0};
    ADD_WORDS(arena, &process, ptxas, "-arch", target->name, "-e", "$none", "kernel.ptx");
    PUSH(arena, process.inputs, (ProcessInput){"kernel.ptx", bytes_of(ptx_as_ascii(arena, ptx))});
    Run run = process_run(arena, &toolchain->supervisor, &process);
    if (run.trouble || log_classify(run.log).kind == DOTPTX_ASSEMBLER_MISMATCH)
      continue;
    answers++;
    needed = highest_version(run.log);
    if (needed || strstr(run.log, "Unknown function"))
      break; // Otherwise a newer one may know the instruction.
  }
  if (!answers)
    needed = LAST_PTX_OF_CUDA_12;
  return needed > ptx_outline(arena, ptx).version ? ptx_with_version(arena, ptx, needed) : ptx;
}
