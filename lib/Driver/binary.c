// Cubins, and the object that holds one or a fat binary.
#include "Driver/driver.h"
#include "Target/occupancy.h"

struct dotptx_binary {
  Arena arena;
  Bytes bytes;
  VEC(dotptx_usage) usages;
  const char *metadata, *log;
};

const char *image_ptx(Arena *arena, const dotptx_kernel *kernel) {
  const char *ptx = kernel_ptx(kernel);
  return kernel_is_launchable(kernel) ? ptx_with_launch_data(arena, ptx, &kernel->data) : ptx;
}

dotptx_error *kernel_assemble(Arena *arena, dotptx_compiler *compiler, const dotptx_kernel *kernel,
                              const Target *gpu, Assembled *out) {
  if (kernel->emit != DOTPTX_EMIT_PTX)
    return error_new(DOTPTX_BAD_INPUT, "only PTX can be assembled");
  // A driver that is handed the PTX itself makes better code than its linker does.
  Assembly assembly = {&compiler->toolchain, gpu ? gpu : target_row(kernel->data.info.target),
                       &kernel->assembler, kernel->no_cache,
                       .whole_program_only = gpu && !kernel->assembler.providers};
  return assemble_ptx(arena, &assembly, image_ptx(arena, kernel), kernel->source_name, out);
}

void usage_add_occupancy(dotptx_usage *usage, const dotptx_kernel_info *launch) {
  const Target *target = target_row(usage->target);
  usage->shared_bytes += launch->shared_bytes;
  Occupancy occupancy = target_occupancy(
      target, (BlockDemand){launch->num_warps, usage->registers, usage->shared_bytes, launch->tmem_columns});
  usage->blocks_per_sm = occupancy.blocks;
  usage->warps_per_sm = occupancy.blocks * launch->num_warps;
  usage->max_warps_per_sm = target->sm->warps;
  usage->limiter = occupancy.limiter;
}

dotptx_binary *binary_of(Bytes bytes, Part *parts, size_t count, bool keep_log) {
  dotptx_binary *binary = object_new(sizeof *binary);
  Arena *arena = &binary->arena;
  Text log = {.arena = arena};
  for (Part *part = parts; part < parts + count; part++) {
    const dotptx_kernel *kernel = part->kernel;
    FOR_EACH_AT (usage, part->cubin.usages) {
      if (kernel && kernel_is_launchable(kernel) && strcmp(kernel->data.info.name, usage->kernel) == 0)
        usage_add_occupancy(usage, &kernel->data.info);
      usage->kernel = copy_string(arena, usage->kernel);
      PUSH(arena, binary->usages, *usage);
    }
    if (keep_log)
      text_printf(&log, "%s", part->cubin.log);
  }
  binary->bytes = bytes_copy(arena, bytes);
  binary->metadata = metadata_json(arena, parts, count);
  binary->log = keep_log ? text_chars(&log) : NULL;
  return binary;
}

dotptx_error *dotptx_assemble(dotptx_compiler *compiler, const dotptx_kernel *kernel, dotptx_binary **out) {
  Arena arena = {0};
  Part part = {.kernel = kernel};
  dotptx_error *error = kernel_assemble(&arena, compiler, kernel, NULL, &part.cubin);
  if (!error)
    *out = binary_of(part.cubin.bytes, &part, 1, kernel->assembler.keep_log);
  arena_free(&arena);
  return error;
}

dotptx_error *dotptx_link(dotptx_compiler *compiler, const dotptx_link_input *inputs, size_t count,
                          const dotptx_link_options *given, dotptx_binary **out) {
  Arena arena = {0};
  dotptx_link_options options;
  dotptx_assembler_options assembler;
  const dotptx_target *target = NULL;
  Part part = {0};
  dotptx_error *error = READ_OPTIONS(dotptx_link_options, &options, given);
  if (!error && !(error = assembler_options_copy(&arena, options.assembler, &assembler)) &&
      !(error = dotptx_target_find(options.target, &target)))
    error = assemble_link(
        &arena, &(Assembly){&compiler->toolchain, target_row(target), &assembler, options.no_cache, false},
        inputs, count, &part.cubin);
  if (!error)
    *out = binary_of(part.cubin.bytes, &part, 1, assembler.keep_log);
  arena_free(&arena);
  return error;
}

const void *dotptx_binary_data(const dotptx_binary *binary) { return binary->bytes.data; }
size_t dotptx_binary_size(const dotptx_binary *binary) { return binary->bytes.size; }
const char *dotptx_binary_metadata(const dotptx_binary *binary) { return binary->metadata; }
const char *dotptx_binary_log(const dotptx_binary *binary) { return binary->log; }
void dotptx_binary_free(dotptx_binary *binary) { object_free(binary); }

const dotptx_usage *dotptx_binary_usage(const dotptx_binary *binary, size_t index) {
  return index < binary->usages.count ? &binary->usages.at[index] : NULL;
}
