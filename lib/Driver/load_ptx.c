// Anybody's PTX as a kernel.
#include "Cuda/ptx_text.h"
#include "Driver/driver.h"
#include "Support/encoding.h"

static dotptx_error *choose_entry(dotptx_kernel *kernel, const char *name, const EmuKernel **out) {
  size_t count = emu_kernel_count(kernel->module);
  Text names = {.arena = &kernel->arena};
  for (size_t i = 0; i < count; i++) {
    *out = emu_kernel(kernel->module, i);
    if (name ? strcmp(name, (*out)->name) == 0 : count == 1)
      return NULL;
    text_printf(&names, " %s", (*out)->name);
  }
  if (!count)
    return error_new(DOTPTX_BAD_INPUT, "the PTX has no kernel");
  if (name)
    return error_new(DOTPTX_BAD_INPUT, "the PTX has no kernel named '%s', only:%s", name, names.chars);
  return error_new(DOTPTX_BAD_INPUT, "the PTX has several kernels, so name one of:%s", names.chars);
}

static dotptx_error *choose_target(dotptx_kernel *kernel, const char *written, const char *spelling) {
  dotptx_error *error = dotptx_target_find(spelling ? spelling : written, &kernel->data.info.target);
  const char *refusal =
      error ? NULL : ptx_refusal(arch_parse(written), arch_parse(kernel->data.info.target->name));
  return refusal ? error_new(DOTPTX_BAD_INPUT, "PTX for %s does not run on %s: %s", written,
                             kernel->data.info.target->name, refusal)
                 : error;
}

static dotptx_param describe_ptx_param(Arena *arena, const EmuParam *from) {
  dotptx_param param = {
      .name = from->name, .type = from->type, .type_bits = 8 * from->bytes, .divisibility = 1};
  if (from->is_pointer)
    param = (dotptx_param){.name = from->name, .kind = DOTPTX_PARAM_POINTER, .type = "", .divisibility = 1};
  else if (from->kind == EMU_PARAM_ARRAY && from->bytes == EMU_TENSOR_MAP_BYTES)
    param.kind = DOTPTX_PARAM_TENSOR_MAP;
  else if (from->read_as_float)
    param.type = arena_format(arena, "f%u", param.type_bits);
  else if (from->kind == EMU_PARAM_ARRAY && from->bytes == 2)
    param.type = "b16"; // As LLVM declares a 16-bit float.
  return param;
}

// Triton's two scratch pointers are parameters like any other here, but most kernels never read them.
static size_t count_unread_params(const dotptx_kernel *kernel) {
  size_t count = 0;
  for (; count < 2 && count < kernel->data.params.count; count++) {
    const dotptx_param *param = &kernel->data.params.at[kernel->data.params.count - 1 - count];
    const char *declared = strstr(kernel_ptx(kernel), param->name);
    if (param->kind != DOTPTX_PARAM_POINTER || !declared || strstr(declared + 1, param->name))
      break;
  }
  return count;
}

static dotptx_error *describe_launch(dotptx_kernel *kernel, const EmuKernel *entry,
                                     const dotptx_ptx_options *options) {
  dotptx_kernel_info *info = &kernel->data.info;
  if (options->num_ctas > 1 && options->num_ctas != entry->required_cluster[0])
    return error_new(DOTPTX_BAD_INPUT, "%s has no .reqnctapercluster of %u", entry->name, options->num_ctas);
  const uint32_t warps[3] = {32 * (options->num_warps ? options->num_warps : 4)};
  const uint32_t *const blocks[] = {options->block, entry->required_block, entry->max_block, warps};
  const uint32_t *const *block = blocks;
  while (!(*block)[0] && *block != warps)
    block++;
  for (int axis = 0; axis < 3; axis++)
    info->block[axis] = (*block)[axis] ? (*block)[axis] : 1;
  info->num_warps = (info->block[0] * info->block[1] * info->block[2] + 31) / 32;
  info->name = entry->name;
  info->param_count = entry->param_count;
  for (size_t i = 0; i < entry->param_count; i++)
    PUSH(&kernel->arena, kernel->data.params, describe_ptx_param(&kernel->arena, &entry->params[i]));
  kernel->unread_params = count_unread_params(kernel);
  return NULL;
}

static dotptx_error *read_to_launch(dotptx_kernel *kernel, size_t length, const dotptx_ptx_options *options) {
  const char *problem;
  kernel->module = emu_load(&kernel->arena, kernel->source_name, kernel_ptx(kernel), length, &problem);
  if (!kernel->module)
    return error_located(DOTPTX_BAD_INPUT, "%s", problem);
  const EmuKernel *entry = NULL;
  dotptx_error *error = choose_entry(kernel, options->kernel_name, &entry);
  if (error || (error = choose_target(kernel, emu_target(kernel->module), options->target)))
    return error;
  return describe_launch(kernel, entry, options);
}

static dotptx_error *read_to_assemble(dotptx_kernel *kernel, size_t length,
                                      const dotptx_ptx_options *options) {
  PtxOutline outline = ptx_outline(&kernel->arena, kernel_ptx(kernel));
  if (!outline.version || !outline.target.number || strlen(kernel_ptx(kernel)) < length)
    return error_located(DOTPTX_BAD_INPUT,
                         "%s: error: this is not PTX, which is text that begins with .version and .target",
                         kernel->source_name);
  const char *name = NULL;
  FOR_EACH (entry, outline.kernels)
    if (!name && (!options->kernel_name || strcmp(options->kernel_name, entry) == 0))
      name = entry;
  if (!name && options->kernel_name)
    return error_new(DOTPTX_BAD_INPUT, "the PTX has no kernel named '%s'", options->kernel_name);
  kernel->data.info.name = name ? name : "";
  return choose_target(kernel, arch_name(&kernel->arena, outline.target), options->target);
}

static dotptx_error *load_ptx(dotptx_kernel *kernel, Bytes given, const dotptx_ptx_options *options) {
  Arena *arena = &kernel->arena;
  kernel->source_name = copy_string(arena, options->source_name ? options->source_name : "<ptx>");
  if (given.size > DOTPTX_MAX_PTX_BYTES)
    return error_located(DOTPTX_BAD_INPUT, "%s: error: it is larger than the limit of %d MiB for PTX",
                         kernel->source_name, DOTPTX_MAX_PTX_BYTES >> 20);
  dotptx_error *error = assembler_options_copy(arena, options->assembler, &kernel->assembler);
  if (error || (error = register_limit_check(options->max_registers)))
    return error;
  Bytes ptx;
  const char *problem = text_decode(arena, given, &ptx);
  if (problem)
    return error_located(DOTPTX_BAD_INPUT, "%s: error: %s", kernel->source_name, problem);
  kernel->ir[DOTPTX_EMIT_PTX] = ptx.data;
  kernel->no_cache = options->no_cache;
  kernel->data.info = (dotptx_kernel_info){.shared_bytes = options->shared_bytes,
                                           .num_ctas = options->num_ctas ? options->num_ctas : 1,
                                           .max_registers = options->max_registers};
  if ((error = (options->assemble_only ? read_to_assemble : read_to_launch)(kernel, ptx.size, options)))
    return error;
  if (options->max_registers)
    kernel->ir[DOTPTX_EMIT_PTX] = ptx_with_register_limit(arena, ptx.data, options->max_registers);
  kernel->metadata = metadata_json(arena, &(Part){.kernel = kernel}, 1);
  return NULL;
}

dotptx_error *dotptx_load_ptx(const char *ptx, size_t length, const dotptx_ptx_options *given,
                              dotptx_kernel **out) {
  dotptx_ptx_options options;
  dotptx_kernel *kernel = object_new(sizeof *kernel);
  dotptx_error *error = READ_OPTIONS(dotptx_ptx_options, &options, given);
  if (!error)
    error = load_ptx(kernel, (Bytes){(char *)ptx, length}, &options);
  return HAND_OVER(error, kernel, out, object_free);
}
