// Kernels once they are made, and a check that both ways of making one share.
#include "Driver/driver.h"
#include "Target/occupancy.h"

const dotptx_kernel_info *dotptx_kernel_get_info(const dotptx_kernel *kernel) { return &kernel->data.info; }
const char *dotptx_kernel_code(const dotptx_kernel *kernel) { return kernel->ir[kernel->emit]; }
const char *dotptx_kernel_metadata(const dotptx_kernel *kernel) { return kernel->metadata; }
void dotptx_kernel_free(dotptx_kernel *kernel) { object_free(kernel); }

const char *dotptx_kernel_ir(const dotptx_kernel *kernel, dotptx_emit kind) {
  return (unsigned)kind < IR_KINDS ? kernel->ir[kind] : NULL;
}

const dotptx_param *dotptx_kernel_param(const dotptx_kernel *kernel, size_t index) {
  return index < kernel->data.params.count ? &kernel->data.params.at[index] : NULL;
}

const dotptx_note *dotptx_kernel_note(const dotptx_kernel *kernel, size_t index) {
  return index < kernel->notes.count ? &kernel->notes.at[index] : NULL;
}

dotptx_error *register_limit_check(uint32_t registers) {
  if (!registers || (registers >= FEWEST_REGISTERS && registers <= MOST_REGISTERS))
    return NULL;
  return error_new(
      DOTPTX_BAD_INPUT,
      "the limit on registers must be from %d to %d, not %u: ptxas gives a thread no fewer, and no GPU more",
      FEWEST_REGISTERS, MOST_REGISTERS, registers);
}
