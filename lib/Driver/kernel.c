// Kernels once they are made, and the options that both ways of making one share.
#include "Driver/driver.h"
#include "Target/occupancy.h"

const dotptx_kernel_info *dotptx_kernel_get_info(const dotptx_kernel *kernel) { return &kernel->data.info; }
const char *dotptx_kernel_code(const dotptx_kernel *kernel) { return kernel->code; }
const char *dotptx_kernel_metadata(const dotptx_kernel *kernel) { return kernel->metadata; }
void dotptx_kernel_free(dotptx_kernel *kernel) { object_free(kernel); }

const char *dotptx_kernel_ir(const dotptx_kernel *kernel, dotptx_emit kind) {
  return kind == kernel->emit ? kernel->code : (unsigned)kind < IR_KINDS ? kernel->ir[kind] : NULL;
}

const dotptx_param *dotptx_kernel_param(const dotptx_kernel *kernel, size_t index) {
  return index < kernel->data.params.count ? &kernel->data.params.at[index] : NULL;
}

const dotptx_note *dotptx_kernel_note(const dotptx_kernel *kernel, size_t index) {
  return index < kernel->notes.count ? &kernel->notes.at[index] : NULL;
}

dotptx_error *assembler_options_copy(Arena *arena, const dotptx_assembler_options *given,
                                     dotptx_assembler_options *out) {
  dotptx_error *error = READ_OPTIONS(dotptx_assembler_options, out, given);
  if (error)
    return error;
  const char **flags = NEW(arena, const char *, out->flag_count);
  for (size_t i = 0; i < out->flag_count; i++)
    if (!out->flags || !(flags[i] = copy_string(arena, out->flags[i])))
      return error_new(DOTPTX_BAD_INPUT, "a flag for ptxas is NULL");
  out->size = sizeof *out;
  out->flags = flags;
  out->providers = copy_string(arena, out->providers);
  out->preferred_ptxas = copy_string(arena, out->preferred_ptxas);
  return assembler_options_check(out);
}

dotptx_error *register_limit_check(uint32_t registers) {
  if (!registers || (registers >= FEWEST_REGISTERS && registers <= MOST_REGISTERS))
    return NULL;
  return error_new(
      DOTPTX_BAD_INPUT,
      "the limit on registers must be from %d to %d, not %u: ptxas gives a thread no fewer, and no GPU more",
      FEWEST_REGISTERS, MOST_REGISTERS, registers);
}
