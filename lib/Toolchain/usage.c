// What a cubin and its log say that each kernel takes, and whether that will do.
#include "Cuda/cubin.h"
#include "Target/public.h"
#include "Toolchain/assemble.h"

static void pass_on_warnings(Arena *arena, const Toolchain *toolchain, const Assembled *result) {
  const char *caution = strstr(result->log, CAUTION_MARK);
  if (caution)
    toolchain_warn(toolchain,
                   arena_format(arena, "%s: %s", result->provider.path, log_notices(arena, caution).at[0]));
  if (strstr(result->log, "'setmaxnreg' ignored to maintain compatibility across"))
    toolchain_warn(
        toolchain,
        "this kernel moves registers between its warps, which relocatable code cannot, so it will be slower; "
        "assemble it whole with ptxas or nvptxcompiler, or disable warp-specialize");
}

static dotptx_error *refuse_spills(Arena *arena, const Target *target, const Assembled *result) {
  const char *spiller = log_first_spill(arena, result->log);
  LoggedUsage logged;
  if (spiller && log_read_usage(arena, result->log, spiller, &logged))
    return error_new(
        DOTPTX_SPILLED,
        "%s spills registers on %s: %u bytes of stores and %u of loads; allow it more registers, or use more warps or a smaller tile",
        spiller, target->name, logged.spill_store_bytes, logged.spill_load_bytes);
  FOR_EACH (usage, result->usages)
    if (usage.stack_bytes && !log_read_usage(arena, result->log, usage.kernel, &logged))
      return error_new(DOTPTX_SPILLED,
                       "%s may spill registers on %s: it has %u bytes of stack, and %s does not say what for",
                       usage.kernel, target->name, usage.stack_bytes, result->provider.path);
  return NULL;
}

dotptx_error *read_usages(Arena *arena, const Assembly *assembly, Assembled *result) {
  Cubin cubin;
  const char *problem = cubin_read(arena, result->bytes, &cubin);
  if (problem)
    return error_new(DOTPTX_ASSEMBLER_CRASHED, "the result of %s cannot be used: %s", result->provider.path,
                     problem);
  FOR_EACH (kernel, cubin.kernels) {
    LoggedUsage logged;
    log_read_usage(arena, result->log, kernel.name, &logged);
    // Where assembling is a part of linking, nothing else checks this.
    if (logged.static_shared_bytes > result->target->shared_bytes)
      return error_new(DOTPTX_DOES_NOT_FIT, "%s declares %u bytes of shared memory, and %s has %u",
                       kernel.name, logged.static_shared_bytes, result->target->name,
                       result->target->shared_bytes);
    PUSH(arena, result->usages,
         (dotptx_usage){.kernel = kernel.name,
                        .target = target_public(result->target),
                        .provider = result->provider.kind->name,
                        .registers = kernel.registers,
                        .stack_bytes = kernel.stack_bytes,
                        .spill_store_bytes = logged.spill_store_bytes,
                        .spill_load_bytes = logged.spill_load_bytes,
                        .shared_bytes = logged.static_shared_bytes});
  }
  pass_on_warnings(arena, assembly->toolchain, result);
  return assembly->options->fail_on_spill ? refuse_spills(arena, assembly->target, result) : NULL;
}
