// Loading anybody's PTX, and running a kernel on either device.
#include "Driver/driver.h"
#include "Runtime/gpu.h"
#include "Support/encoding.h"
#include "Target/compatibility.h"

#include <string.h>

struct dotptx_result {
  Arena arena;
  const char *device, *profile_table, *profile_json;
};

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

static dotptx_error *choose_target(dotptx_kernel *kernel, const char *spelling) {
  const char *written = emu_target(kernel->module);
  dotptx_error *error = dotptx_target_find(spelling ? spelling : written, &kernel->info.target);
  const Target *code = target_parse(written);
  if (!error && code && !target_runs_on(code, target_row(kernel->info.target)))
    return error_new(DOTPTX_BAD_INPUT, "PTX for %s does not run on %s", written, kernel->info.target->name);
  return error;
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
  return param;
}

static dotptx_error *load_ptx(dotptx_kernel *kernel, Text ptx, const dotptx_ptx_options *options) {
  const char *problem;
  kernel->module = emu_load(&kernel->arena, options->source_name ? options->source_name : "<ptx>", ptx.chars,
                            ptx.length, &problem);
  if (!kernel->module)
    return error_located(DOTPTX_BAD_INPUT, problem);
  const EmuKernel *entry = NULL;
  dotptx_error *error = choose_entry(kernel, options->kernel_name, &entry);
  if (error || (error = choose_target(kernel, options->target)))
    return error;

  const uint32_t warps[3] = {32 * (options->num_warps ? options->num_warps : 4)};
  const uint32_t *const blocks[] = {options->block, entry->required_block, entry->max_block, warps};
  const uint32_t *const *block = blocks;
  while (!(*block)[0] && *block != warps)
    block++;
  dotptx_kernel_info *info = &kernel->info;
  for (int axis = 0; axis < 3; axis++)
    info->block[axis] = (*block)[axis] ? (*block)[axis] : 1;
  info->num_warps = (info->block[0] * info->block[1] * info->block[2] + 31) / 32;
  info->num_ctas = 1;
  info->name = entry->name;
  info->shared_bytes = options->shared_bytes;
  info->param_count = entry->param_count;
  for (size_t i = 0; i < entry->param_count; i++)
    PUSH(&kernel->arena, kernel->params, describe_ptx_param(&kernel->arena, &entry->params[i]));
  kernel->code = ptx.chars;
  kernel->no_cache = options->no_cache;
  kernel->metadata = metadata_json(&kernel->arena, &(const dotptx_kernel *){kernel}, NULL, 1);
  return NULL;
}

dotptx_error *dotptx_load_ptx(const char *ptx, size_t length, const dotptx_ptx_options *given,
                              dotptx_kernel **out) {
  dotptx_ptx_options options;
  dotptx_error *error = read_sized(&options, sizeof options, given, given->size, "dotptx_ptx_options");
  if (error)
    return error;
  dotptx_kernel *kernel = object_new(sizeof *kernel);
  if (options.source_name)
    options.source_name = arena_format(&kernel->arena, "%s", options.source_name);
  error = load_ptx(kernel, text_normalize(&kernel->arena, ptx, length), &options);
  if (error)
    object_free(kernel);
  else
    *out = kernel;
  return error;
}

static dotptx_error *emulate(const dotptx_kernel *kernel, Launch *launch, dotptx_result *result) {
  const char *problem;
  const EmuModule *module = kernel->module;
  if (!module) {
    const char *name = arena_format(launch->arena, "%s.ptx", kernel->info.name);
    module = emu_load(launch->arena, name, kernel->code, strlen(kernel->code), &problem);
    if (!module)
      return error_located(DOTPTX_UNSUPPORTED, problem);
  }
  EmuResult outcome = {0};
  problem = launch_emulate(launch, module, &outcome);
  if (problem)
    return error_new(DOTPTX_BAD_INPUT, "%s", problem);
  if (outcome.error)
    return error_located(DOTPTX_FAULT, outcome.error);
  result->device = "emulator";
  if (launch->request->profile) {
    result->profile_table = emu_profile_table(&result->arena, &outcome);
    result->profile_json = emu_profile_json(&result->arena, &outcome);
  }
  return NULL;
}

static dotptx_error *check_gpu(const dotptx_kernel *kernel, const dotptx_launch *request,
                               const Target **gpu) {
  if (request->profile)
    return error_new(DOTPTX_UNSUPPORTED, "only the emulator can make a profile");
  dotptx_error *error = target_of_gpu(gpu);
  const Target *code = target_row(kernel->info.target);
  if (!error && !target_runs_on(code, *gpu))
    return error_new(DOTPTX_NO_DEVICE, "code for %s does not run on %s, which is an %s", code->name,
                     gpu_find()->name, (*gpu)->name);
  return error;
}

// Where no ptxas serves, or the driver is too old for its cubin, the driver assembles the PTX itself.
static dotptx_error *run_on_gpu(dotptx_compiler *compiler, const dotptx_kernel *kernel, const Target *gpu,
                                Launch *launch, dotptx_result *result) {
  Cubin cubin = {0};
  bool assembled = !assemble_cubin(launch->arena, &compiler->toolkit, gpu, kernel->code, kernel->info.name,
                                   !kernel->no_cache, &cubin);
  const void *images[] = {cubin.bytes.data, kernel->code, NULL};
  const char *problem = gpu_launch(launch, assembled ? images : images + 1);
  result->device = gpu_find()->name;
  return problem ? error_new(DOTPTX_FAULT, "%s", problem) : NULL;
}

static dotptx_error *run(dotptx_compiler *compiler, const dotptx_kernel *kernel, Launch *launch,
                         dotptx_result *result) {
  if (kernel->emit != DOTPTX_EMIT_PTX)
    return error_new(DOTPTX_BAD_INPUT, "only PTX can be run");
  const char *problem = launch_bind(launch, kernel->params.at);
  if (problem)
    return error_new(DOTPTX_BAD_INPUT, "%s", problem);
  if (launch->request->device != DOTPTX_DEVICE_EMULATOR) {
    const Target *gpu = NULL;
    dotptx_error *unusable = check_gpu(kernel, launch->request, &gpu);
    if (!unusable)
      return run_on_gpu(compiler, kernel, gpu, launch, result);
    if (launch->request->device == DOTPTX_DEVICE_GPU)
      return unusable;
    dotptx_error_free(unusable);
  }
  return emulate(kernel, launch, result);
}

static dotptx_error *read_request(Arena *arena, const dotptx_launch *given, dotptx_launch *request) {
  dotptx_error *error = read_sized(request, sizeof *request, given, given->size, "dotptx_launch");
  if (error)
    return error;
  dotptx_arg *args = NEW(arena, dotptx_arg, request->arg_count);
  for (size_t i = 0; i < request->arg_count && !error; i++)
    error = read_sized(&args[i], sizeof args[i], (const char *)request->args + i * request->arg_size,
                       request->arg_size, "dotptx_arg");
  request->args = args;
  return error;
}

// The scratch pointers are parameters like any other to loaded PTX, but most kernels never read them.
static size_t count_unread_params(const dotptx_kernel *kernel) {
  size_t count = 0;
  for (; kernel->module && count < SCRATCH_PARAMS && count < kernel->params.count; count++) {
    const dotptx_param *param = &kernel->params.at[kernel->params.count - 1 - count];
    const char *declared = strstr(kernel->code, param->name);
    if (param->kind != DOTPTX_PARAM_POINTER || !declared || strstr(declared + 1, param->name))
      break;
  }
  return count;
}

dotptx_error *dotptx_run(dotptx_compiler *compiler, const dotptx_kernel *kernel, const dotptx_launch *given,
                         dotptx_result **out) {
  Arena arena = {0};
  dotptx_launch request;
  Launch launch = {.arena = &arena,
                   .kernel = &kernel->info,
                   .hidden_params = kernel->module ? 0 : SCRATCH_PARAMS,
                   .unread_params = count_unread_params(kernel),
                   .request = &request};
  dotptx_result *result = object_new(sizeof *result);
  dotptx_error *error = read_request(&arena, given, &request);
  if (!error)
    error = run(compiler, kernel, &launch, result);
  launch_free(&launch);
  arena_free(&arena);
  if (error || !out)
    object_free(result);
  else
    *out = result;
  return error;
}

const char *dotptx_result_device(const dotptx_result *result) { return result->device; }
const char *dotptx_result_profile_table(const dotptx_result *result) { return result->profile_table; }
const char *dotptx_result_profile_json(const dotptx_result *result) { return result->profile_json; }
void dotptx_result_free(dotptx_result *result) { object_free(result); }
