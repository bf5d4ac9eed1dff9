// Our dialects' syntax and verifiers, and every pass on whatever they let through.
#include "readers.h"

#include <assert.h>
#include <dotptx/dotptx.h>

void read_ttir(Arena *arena, Bytes input) {
  static const char *const targets[] = {"sm_70", "sm_80", "sm_90a", "sm_100a", "sm_120a"};
  (void)arena;
  dotptx_options options = {
      .size = sizeof options, .target = targets[input.size % COUNT_OF(targets)], .no_cache = true};
  options.emit = input.size % 4 ? DOTPTX_EMIT_NVVM : DOTPTX_EMIT_PTX; // LLVM takes most of the time.
  dotptx_compiler *compiler = dotptx_compiler_create();
  dotptx_kernel *kernel = NULL;
  dotptx_error *error = dotptx_compile(compiler, input.data, input.size, &options, &kernel);
  assert(error ? dotptx_error_get_kind(error) != DOTPTX_INTERNAL : *dotptx_kernel_code(kernel));
  dotptx_error_free(error);
  dotptx_kernel_free(kernel);
  dotptx_compiler_free(compiler);
}
