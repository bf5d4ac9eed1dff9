#include "Runtime/module.h"

#include "Cuda/verdict.h"
#include "Runtime/devices.h"

dotptx_error *device_check(dotptx_device device) {
  return (unsigned)device <= DOTPTX_DEVICE_AUTO ? NULL : error_new(DOTPTX_BAD_INPUT, "the device is unknown");
}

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
  FOR_EACH_AT (kernel, image->kernels) {
    if (!kernel->launch || (name && strcmp(name, kernel->name) != 0))
      continue;
    if (found)
      return error_new(DOTPTX_BAD_INPUT, "the binary has several kernels, so name one, such as %s",
                       kernel->name);
    found = launch_data_of(kernel);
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
  FOR_EACH (image, images) {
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
  FOR_EACH_AT (image, file->images) {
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
