#include "Runtime/module.h"

#include "Cuda/verdict.h"
#include "Runtime/devices.h"
#include "Support/object.h"

struct dotptx_result {
  Arena arena;
  const char *device, *profile_table, *profile_json;
};

dotptx_error *device_check(dotptx_device device) {
  return (unsigned)device <= DOTPTX_DEVICE_AUTO ? NULL : error_new(DOTPTX_BAD_INPUT, "the device is unknown");
}

// ---- Loading

dotptx_error *module_emulate(dotptx_module *module, const char *ptx, const char *source_name) {
  const char *problem;
  source_name = source_name ? copy_string(&module->arena, source_name)
                            : arena_format(&module->arena, "%s.ptx", module->data.info.name);
  module->emulated =
      emu_load(&module->arena, source_name, copy_string(&module->arena, ptx), strlen(ptx), &problem);
  return module->emulated ? NULL : error_located(DOTPTX_UNSUPPORTED, "%s", problem);
}

static dotptx_error *take_launch_data(dotptx_module *module, const Image *image, const char *name) {
  const LaunchData *found = NULL;
  for (size_t i = 0; i < image->kernels.count; i++) {
    const ImageKernel *kernel = &image->kernels.at[i];
    if (!kernel->launch || (name && strcmp(name, kernel->name) != 0))
      continue;
    if (found)
      return error_new(DOTPTX_BAD_INPUT, "the binary has several kernels, so name one, such as %s",
                       kernel->name);
    found = kernel->launch;
  }
  if (!found && name)
    return error_new(DOTPTX_BAD_INPUT, "the binary has no launch data for a kernel named '%s'", name);
  if (!found)
    return error_new(
        DOTPTX_BAD_INPUT,
        "the binary has no launch data that this release can read; pass its Triton IR or its PTX instead");
  module->data = launch_data_copy(&module->arena, found);
  return NULL;
}

// A driver may be too old for a cubin and still take the PTX behind it.
static dotptx_error *load_on_gpu(Arena *scratch, dotptx_module *module, const ImageFile *file,
                                 const char *kernel_name) {
  const char *name = NULL;
  dotptx_error *error = dotptx_gpu_name(&name);
  if (error)
    return error;
  Arch gpu = {.number = cuda_current_device()->compute_capability};
  ImageList images = images_for(scratch, file, gpu);
  if (!images.count)
    return error_new(DOTPTX_NO_DEVICE, "the binary does not run on %s, which is an %s: %s", name,
                     arch_name(scratch, gpu), images_judge(scratch, file, gpu).reason);
  for (size_t i = 0; i < images.count; i++) {
    const Image *image = images.at[i];
    dotptx_error_free(error);
    error = image->is_relocatable
                ? error_new(DOTPTX_BAD_INPUT, "the cubin is relocatable, and must be linked first")
                : take_launch_data(module, image, kernel_name);
    // The driver may read the image again later, when it loads code lazily.
    if (!error &&
        !(error = gpu_load(&module->gpu, bytes_copy(&module->arena, image->code).data, &module->data.info)))
      return NULL;
  }
  return error;
}

static dotptx_error *load_on_emulator(Arena *scratch, dotptx_module *module, const ImageFile *file,
                                      const dotptx_module_options *options) {
  ImageFile ptx = {0};
  Arch gpu = {0};
  for (size_t i = 0; i < file->images.count; i++) {
    const Image *image = &file->images.at[i];
    if (image->kind != DOTPTX_IMAGE_PTX)
      continue;
    PUSH(scratch, ptx.images, *image);
    gpu = arch_rank(image->arch) > arch_rank(gpu) ? image->arch : gpu;
  }
  if (!ptx.images.count)
    return error_new(
        DOTPTX_UNSUPPORTED,
        "this %s holds only machine code, which needs a GPU; the emulator takes Triton IR, PTX, or a fat binary with PTX in it",
        strcmp(file->format, "cubin") == 0 ? "cubin" : "fat binary");
  dotptx_error *error = options->target ? arch_find(options->target, &gpu) : NULL;
  if (error)
    return error;
  Verdict verdict = images_judge(scratch, &ptx, gpu);
  if (!verdict.image)
    return error_new(DOTPTX_UNSUPPORTED, "the emulator needs PTX that runs on %s, and %s",
                     arch_name(scratch, gpu), verdict.reason);
  error = take_launch_data(module, verdict.image, options->kernel_name);
  return error ? error : module_emulate(module, verdict.image->code.data, NULL);
}

static dotptx_error *load(Arena *scratch, dotptx_module *module, Bytes bytes,
                          const dotptx_module_options *options) {
  ImageFile file;
  const char *problem = images_read(scratch, bytes, &file);
  if (problem)
    return error_new(DOTPTX_BAD_INPUT, "cannot load the binary: %s", problem);
  if (options->device != DOTPTX_DEVICE_EMULATOR) {
    dotptx_error *error = load_on_gpu(scratch, module, &file, options->kernel_name);
    if (!error || options->device == DOTPTX_DEVICE_GPU || dotptx_error_get_kind(error) != DOTPTX_NO_DEVICE)
      return error;
    dotptx_error_free(error);
  }
  return load_on_emulator(scratch, module, &file, options);
}

dotptx_error *dotptx_module_load(const void *data, size_t size, const dotptx_module_options *given,
                                 dotptx_module **out) {
  dotptx_module_options options;
  dotptx_error *error = READ_OPTIONS(dotptx_module_options, &options, given);
  if (error || (error = device_check(options.device)))
    return error;
  Arena scratch = {0};
  dotptx_module *module = object_new(sizeof *module);
  error = load(&scratch, module, (Bytes){(char *)data, size}, &options);
  arena_free(&scratch);
  return HAND_OVER(error, module, out, dotptx_module_free);
}

const dotptx_kernel_info *dotptx_module_get_info(const dotptx_module *module) { return &module->data.info; }

const dotptx_param *dotptx_module_param(const dotptx_module *module, size_t index) {
  return index < module->data.params.count ? &module->data.params.at[index] : NULL;
}

const char *dotptx_module_device(const dotptx_module *module) {
  return module->emulated ? "emulator" : module->gpu.context.device->name;
}

void dotptx_module_free(dotptx_module *module) {
  if (module)
    gpu_unload(&module->gpu);
  object_free(module);
}

// ---- Launching

static dotptx_error *read_args(Arena *arena, const dotptx_arg **args, size_t count, size_t size) {
  enum { MAX_ARGS = 1 << 16 };
  if (count > MAX_ARGS || (count && !*args))
    return error_new(DOTPTX_BAD_INPUT, "a launch has a list of at most %d arguments", MAX_ARGS);
  dotptx_arg *copies = NEW(arena, dotptx_arg, count);
  dotptx_error *error = NULL;
  for (size_t i = 0; i < count && !error; i++)
    error = read_sized(&copies[i], sizeof copies[i], (const char *)*args + i * size, size, "dotptx_arg");
  *args = copies;
  return error;
}

static dotptx_error *emulate(const dotptx_module *module, Launch *launch, dotptx_result *result) {
  EmuResult outcome = {0};
  const char *problem = launch_emulate(launch, module->emulated, &outcome);
  if (problem)
    return error_new(DOTPTX_BAD_INPUT, "%s", problem);
  if (outcome.error)
    return error_located(DOTPTX_FAULT, "%s", outcome.error);
  if (launch->request->profile && result) {
    result->profile_table = emu_profile_table(&result->arena, &outcome);
    result->profile_json = emu_profile_json(&result->arena, &outcome);
  }
  return NULL;
}

static dotptx_error *launch_in(Arena *arena, const dotptx_module *module, const dotptx_launch *given,
                               dotptx_result *result) {
  dotptx_launch request;
  dotptx_error *error = READ_OPTIONS(dotptx_launch, &request, given);
  if (error || (error = read_args(arena, &request.args, request.arg_count, request.arg_size)) ||
      (error = read_args(arena, &request.extra_buffers, request.extra_buffer_count, request.arg_size)))
    return error;
  if (!module->emulated && (request.profile || request.host_addresses))
    return error_new(DOTPTX_UNSUPPORTED, "only the emulator can %s",
                     request.profile ? "make a profile" : "use host addresses");
  Launch launch = {.arena = arena,
                   .data = &module->data,
                   .unread_params = module->unread_params,
                   .is_on_gpu = !module->emulated,
                   .request = &request};
  const char *problem = launch_bind(&launch);
  if (problem)
    return error_new(DOTPTX_BAD_INPUT, "%s", problem);
  return module->emulated ? emulate(module, &launch, result) : gpu_launch(&module->gpu, &launch);
}

dotptx_error *dotptx_module_launch(const dotptx_module *module, const dotptx_launch *launch,
                                   dotptx_result **out) {
  Arena arena = {0};
  dotptx_result *result = out ? object_new(sizeof *result) : NULL;
  dotptx_error *error = launch_in(&arena, module, launch, result);
  arena_free(&arena);
  if (!result)
    return error;
  result->device = dotptx_module_device(module);
  return HAND_OVER(error, result, out, object_free);
}

const char *dotptx_result_device(const dotptx_result *result) { return result->device; }
const char *dotptx_result_profile_table(const dotptx_result *result) { return result->profile_table; }
const char *dotptx_result_profile_json(const dotptx_result *result) { return result->profile_json; }
void dotptx_result_free(dotptx_result *result) { object_free(result); }
