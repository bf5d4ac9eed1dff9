// Fat binaries: each target is compiled and assembled on its own, and the images are then bundled.
#include "Cuda/ptx_text.h"
#include "Driver/driver.h"
#include "Support/parallel.h"
#include "Toolchain/bundle.h"

#include <strings.h>

// One target's share of the work, which a thread does on its own.
typedef struct {
  Arena arena;
  const Target *target;
  bool is_fallback;       // It gives only PTX.
  bool is_unnamed;        // It comes of "portable".
  const Target *replaced; // What was wanted, if `target` stands in for it.
  const dotptx_kernel *kernel;
  dotptx_kernel *compiled; // The same, if it is the task's to free.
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

static void build_image(const Build *build, Task *task) {
  if (!task->kernel) {
    dotptx_options options = build->options;
    options.target = task->target->name;
    if (task->is_fallback) { // It is a fallback by design, and was not asked about.
      options.strict = options.strict_all = false;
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

// A portable build does not fail for a chip that is newer than the assemblers, if older code runs on it.
static void do_task(void *context, size_t index) {
  const Build *build = context;
  Task *task = &build->tasks.at[index];
  build_image(build, task);
  if (!task->is_unnamed || !task->target->stand_in || !task->error ||
      dotptx_error_get_kind(task->error) != DOTPTX_ASSEMBLER_MISMATCH)
    return;
  const Target *wanted = task->target, *older = target_parse(wanted->stand_in);
  if (cubin_refusal(target_arch(older), target_arch(wanted)))
    return;
  dotptx_error_free(task->error);
  dotptx_kernel_free(task->compiled);
  *task = (Task){.arena = task->arena, .target = older, .replaced = wanted};
  build_image(build, task);
}

// The first target's, unless only some fail: those are then named, because leaving them out is the user's
// choice.
static dotptx_error *first_failure(Build *build) {
  const dotptx_error *first = NULL;
  Text failed = {.arena = &build->arena};
  bool any_succeeded = false;
  FOR_EACH_AT (task, build->tasks) {
    if (task->is_fallback)
      continue;
    any_succeeded |= !task->error;
    first = first ? first : task->error;
    if (task->error)
      text_printf(&failed, "%s%s", failed.length ? ", " : "", task->target->name);
  }
  if (!first)
    return NULL;
  if (!any_succeeded)
    return error_located(dotptx_error_get_kind(first), "%s", dotptx_error_message(first));
  return error_located(dotptx_error_get_kind(first), "%s\nnote: only these targets fail: %s",
                       dotptx_error_message(first), failed.chars);
}

static dotptx_error *bundle_tasks(Build *build, dotptx_binary **out) {
  Arena *arena = &build->arena;
  Toolchain *toolchain = &build->compiler->toolchain;
  VEC(BundleImage) images = {0};
  Part *parts = NEW(arena, Part, build->tasks.count);
  size_t count = 0;
  bool no_cache = false, keep_log = false;
  FOR_EACH_AT (task, build->tasks) {
    if (task->replaced)
      toolchain_warn(toolchain, arena_format(arena, "nothing here assembles %s, so %s gets code for %s; %s",
                                             task->replaced->name, task->replaced->products,
                                             task->target->name, target_advice(task->replaced)));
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
    parallel_for(build->tasks.count, usable_cores(), do_task, build);
  if (!error && !(error = first_failure(build)))
    error = bundle_tasks(build, out);
  FOR_EACH_AT (task, build->tasks) {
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

static int rank_of(const Target *target) { return target ? arch_rank(target_arch(target)) : 0; }

static void add_task(Build *build, Task added) {
  FOR_EACH_AT (task, build->tasks)
    if (rank_of(task->target) == rank_of(added.target)) {
      task->is_unnamed &= added.is_unnamed;
      return;
    }
  PUSH(&build->arena, build->tasks, added);
}

static dotptx_error *add_tasks(Build *build, const char *spelling) {
  if (spelling && strcasecmp(spelling, "portable") == 0) {
    for (const Target *target = targets; target < targets + target_count; target++)
      if (target_in_portable_fatbin(target))
        add_task(build, (Task){.target = target, .is_unnamed = true});
    return NULL;
  }
  const dotptx_target *target;
  dotptx_error *error = dotptx_target_find(spelling, &target);
  if (!error)
    add_task(build, (Task){.target = target_row(target)});
  return error;
}

// Unless the newest family has plain PTX among its targets already.
static void add_fallback(Build *build) {
  const Target *newest = NULL, *newest_plain = NULL;
  FOR_EACH_AT (task, build->tasks) {
    if (rank_of(task->target) > rank_of(newest))
      newest = task->target;
    if (!task->target->suffix && rank_of(task->target) > rank_of(newest_plain))
      newest_plain = task->target;
  }
  if (newest && (!newest_plain || cubin_refusal(target_arch(newest_plain), target_arch(newest))))
    add_task(build, (Task){.target = target_plain_variant(newest), .is_fallback = true});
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
