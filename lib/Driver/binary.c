// Cubins and fat binaries.
#include "Cuda/ptx_text.h"
#include "Driver/driver.h"
#include "Support/parallel.h"
#include "Target/occupancy.h"
#include "Toolchain/bundle.h"

#include <strings.h>

struct dotptx_binary {
  Arena arena;
  Bytes bytes;
  VEC(dotptx_usage) usages;
  const char *metadata, *log;
};

// The text that goes into an image.
static const char *image_ptx(Arena *arena, const dotptx_kernel *kernel) {
  return kernel_is_launchable(kernel) ? ptx_with_launch_data(arena, kernel->code, &kernel->data)
                                      : kernel->code;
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

static dotptx_usage usage_of(Arena *arena, const Assembled *cubin, const KernelUsage *kernel,
                             const dotptx_kernel_info *launch) {
  dotptx_usage usage = {.kernel = copy_string(arena, kernel->name),
                        .target = target_public(cubin->target),
                        .provider = cubin->provider.kind->name,
                        .registers = kernel->registers,
                        .stack_bytes = kernel->stack_bytes,
                        .spill_store_bytes = kernel->logged.spill_store_bytes,
                        .spill_load_bytes = kernel->logged.spill_load_bytes,
                        .shared_bytes = kernel->logged.static_shared_bytes};
  if (!launch || strcmp(launch->name, kernel->name) != 0)
    return usage;
  usage.shared_bytes += launch->shared_bytes;
  uint32_t warps = (launch->block[0] * launch->block[1] * launch->block[2] + 31) / 32;
  Occupancy occupancy = target_occupancy(
      cubin->target, (BlockDemand){warps, usage.registers, usage.shared_bytes, launch->tmem_columns});
  usage.blocks_per_sm = occupancy.blocks;
  usage.warps_per_sm = occupancy.blocks * warps;
  usage.max_warps_per_sm = cubin->target->sm->warps;
  usage.limiter = occupancy.limiter;
  return usage;
}

// Keeps nothing that points into the parts.
static dotptx_binary *binary_of(Bytes bytes, Part *parts, size_t count, bool keep_log) {
  dotptx_binary *binary = object_new(sizeof *binary);
  Arena *arena = &binary->arena;
  Text log = {.arena = arena};
  for (Part *part = parts; part < parts + count; part++) {
    const dotptx_kernel_info *launch =
        part->kernel && kernel_is_launchable(part->kernel) ? &part->kernel->data.info : NULL;
    for (size_t i = 0; i < part->cubin.kernels.count; i++) {
      PUSH(arena, part->usages, usage_of(arena, &part->cubin, &part->cubin.kernels.at[i], launch));
      PUSH(arena, binary->usages, part->usages.at[i]);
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

// ---- Fat binaries

// One target's share of the work, which a thread does on its own.
typedef struct {
  Arena arena;
  const Target *target;
  bool is_fallback; // It gives only PTX.
  const dotptx_kernel *kernel;
  dotptx_kernel *compiled;
  Assembled cubin;
  dotptx_error *error;
} Task;

typedef struct {
  Arena arena;
  dotptx_compiler *compiler;
  VEC(Task) tasks;
  Bytes ttir; // For tasks that come without a kernel.
  dotptx_options options;
} Build;

static void do_task(void *context, size_t index) {
  const Build *build = context;
  Task *task = &build->tasks.at[index];
  if (!task->kernel) {
    dotptx_options options = build->options;
    options.target = task->target->name;
    if (task->is_fallback) { // It is a fallback by design, and was not asked about.
      options.strict = false;
      options.remark = NULL;
    }
    task->error =
        dotptx_compile(build->compiler, build->ttir.data, build->ttir.size, &options, &task->compiled);
    task->kernel = task->compiled;
  }
  if (!task->error && task->kernel->assembler.relocatable)
    task->error = error_new(DOTPTX_BAD_INPUT, "a fat binary cannot be relocatable");
  if (!task->error && !task->is_fallback)
    task->error = kernel_assemble(&task->arena, build->compiler, task->kernel, NULL, &task->cubin);
}

// The first target's, unless only some fail: those are then named, because leaving them out is the user's
// choice.
static dotptx_error *first_failure(Build *build) {
  const dotptx_error *first = NULL;
  Text failed = {.arena = &build->arena};
  bool any_succeeded = false;
  for (const Task *task = build->tasks.at; task < build->tasks.at + build->tasks.count; task++) {
    if (task->is_fallback)
      continue;
    any_succeeded |= !task->error;
    first = first ? first : task->error;
    if (task->error)
      text_printf(&failed, "%s%s", failed.length ? ", " : "", task->target->name);
  }
  if (!first)
    return NULL;
  const char *note =
      any_succeeded ? arena_format(&build->arena, "\nnote: only these targets fail: %s", failed.chars) : "";
  return error_located(dotptx_error_get_kind(first),
                       arena_format(&build->arena, "%s%s", dotptx_error_message(first), note));
}

static dotptx_error *bundle_tasks(Build *build, dotptx_binary **out) {
  Arena *arena = &build->arena;
  Toolchain *toolchain = &build->compiler->toolchain;
  VEC(BundleImage) images = {0};
  Part *parts = NEW(arena, Part, build->tasks.count);
  size_t count = 0;
  bool no_cache = false, keep_log = false;
  for (const Task *task = build->tasks.at; task < build->tasks.at + build->tasks.count; task++) {
    if (task->error) {
      toolchain_warn(toolchain,
                     arena_format(arena,
                                  "the fat binary has no PTX for GPUs newer than %s, for this reason: %s",
                                  task->target->name, error_text(task->error)));
    } else if (task->is_fallback) {
      PUSH(arena, images,
           (BundleImage){task->target, bytes_of(ptx_as_ascii(arena, image_ptx(arena, task->kernel))), true});
      for (size_t i = 0; i < count; i++)
        if (parts[i].kernel->data.info.target->compute_capability == task->target->compute_capability)
          parts[i].fallback = task->kernel;
    } else {
      PUSH(arena, images, (BundleImage){task->cubin.target, task->cubin.bytes, false});
      const Target *written = arch_target(ptx_outline(arena, task->cubin.ptx).target);
      if (written && !written->suffix)
        PUSH(arena, images, (BundleImage){written, bytes_of(task->cubin.ptx), true});
      parts[count++] = (Part){.kernel = task->kernel, .cubin = task->cubin};
      no_cache |= task->kernel->no_cache;
      keep_log |= task->kernel->assembler.keep_log;
    }
  }
  Bytes bytes;
  dotptx_error *error = bundle_images(arena, toolchain, images.at, images.count, no_cache, &bytes);
  if (!error)
    *out = binary_of(bytes, parts, count, keep_log);
  return error;
}

static dotptx_error *finish(Build *build, dotptx_error *error, dotptx_binary **out) {
  if (!error && !build->tasks.count)
    error = error_new(DOTPTX_BAD_INPUT, "a fat binary needs at least one target");
  // Remarks would come out mixed.
  for (size_t i = 0; !error && build->options.remark && i < build->tasks.count; i++)
    do_task(build, i);
  if (!error && !build->options.remark)
    parallel_for(build->tasks.count, do_task, build);
  if (!error && !(error = first_failure(build)))
    error = bundle_tasks(build, out);
  for (Task *task = build->tasks.at; task && task < build->tasks.at + build->tasks.count; task++) {
    dotptx_error_free(task->error);
    dotptx_kernel_free(task->compiled);
    arena_free(&task->arena);
  }
  arena_free(&build->arena);
  return error;
}

dotptx_error *dotptx_bundle(dotptx_compiler *compiler, const dotptx_kernel *const *kernels, size_t count,
                            dotptx_binary **out) {
  Build build = {.compiler = compiler};
  for (size_t i = 0; i < count; i++)
    PUSH(&build.arena, build.tasks,
         (Task){.target = target_row(kernels[i]->data.info.target), .kernel = kernels[i]});
  return finish(&build, NULL, out);
}

static void add_task(Build *build, const Target *target, bool is_fallback) {
  for (size_t i = 0; i < build->tasks.count; i++)
    if (arch_rank(target_arch(build->tasks.at[i].target)) == arch_rank(target_arch(target)))
      return;
  PUSH(&build->arena, build->tasks, (Task){.target = target, .is_fallback = is_fallback});
}

static dotptx_error *add_tasks(Build *build, const char *spelling) {
  if (spelling && strcasecmp(spelling, "portable") == 0) {
    for (const Target *target = targets; target < targets + target_count; target++)
      if (target_in_portable_fatbin(target))
        add_task(build, target, false);
    return NULL;
  }
  const dotptx_target *target;
  dotptx_error *error = dotptx_target_find(spelling, &target);
  if (!error)
    add_task(build, target_row(target), false);
  return error;
}

// Unless the newest family has plain PTX among its targets already.
static void add_fallback(Build *build) {
  const Target *newest = NULL, *newest_plain = NULL;
  for (size_t i = 0; i < build->tasks.count; i++) {
    const Target *target = build->tasks.at[i].target;
    if (!newest || arch_rank(target_arch(target)) > arch_rank(target_arch(newest)))
      newest = target;
    if (!target->suffix &&
        (!newest_plain || arch_rank(target_arch(target)) > arch_rank(target_arch(newest_plain))))
      newest_plain = target;
  }
  if (newest && (!newest_plain || cubin_refusal(target_arch(newest_plain), target_arch(newest))))
    add_task(build, target_plain_variant(newest), true);
}

dotptx_error *dotptx_compile_fatbin(dotptx_compiler *compiler, const char *ttir, size_t length,
                                    const dotptx_options *options, dotptx_binary **out) {
  Build build = {.compiler = compiler, .ttir = {(char *)ttir, length}};
  dotptx_error *error = READ_OPTIONS(dotptx_options, &build.options, options);
  build.options.size = sizeof build.options;
  Strings spellings = split_list(&build.arena, build.options.target, ',');
  if (!error && !build.options.target)
    error = add_tasks(&build, NULL);
  for (size_t i = 0; i < spellings.count && !error; i++)
    error = add_tasks(&build, spellings.at[i]);
  add_fallback(&build);
  return finish(&build, error, out);
}

const void *dotptx_binary_data(const dotptx_binary *binary) { return binary->bytes.data; }
size_t dotptx_binary_size(const dotptx_binary *binary) { return binary->bytes.size; }
const char *dotptx_binary_metadata(const dotptx_binary *binary) { return binary->metadata; }
const char *dotptx_binary_log(const dotptx_binary *binary) { return binary->log; }
void dotptx_binary_free(dotptx_binary *binary) { object_free(binary); }

const dotptx_usage *dotptx_binary_usage(const dotptx_binary *binary, size_t index) {
  return index < binary->usages.count ? &binary->usages.at[index] : NULL;
}
