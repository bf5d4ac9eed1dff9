// From a kernel to a module on either device.
#include "Cuda/ptx_text.h"
#include "Driver/driver.h"
#include "Runtime/devices.h"
#include "Runtime/module.h"

// An unknown chip is left to its driver, which can assemble plain PTX for it.
static dotptx_error *check_gpu(const dotptx_kernel *kernel) {
  const char *name = NULL;
  dotptx_error *error = dotptx_gpu_name(&name);
  if (error)
    return error;
  const dotptx_kernel_info *info = &kernel->data.info;
  Arch gpu = {.number = cuda_current_device()->compute_capability};
  const char *refusal = ptx_refusal(arch_parse(info->target->name), gpu);
  if (!refusal && arch_target(gpu) && info->shared_bytes > arch_target(gpu)->shared_bytes)
    refusal = "it needs more shared memory than that has";
  return refusal ? error_new(DOTPTX_NO_DEVICE, "code for %s does not run on %s, which is an sm_%d: %s",
                             info->target->name, name, gpu.number, refusal)
                 : NULL;
}

// Where nothing here can assemble the kernel, or the driver is too old for the cubin, the driver gets the
// PTX.
static dotptx_error *load_on_gpu(dotptx_compiler *compiler, const dotptx_kernel *kernel,
                                 dotptx_module *module) {
  const Target *gpu = NULL;
  Assembled cubin = {0};
  dotptx_error *error = target_of_gpu(&gpu);
  if (!error)
    error = kernel_assemble(&module->arena, compiler, kernel, gpu, &cubin);
  if (!error && !(error = gpu_load(&module->gpu, cubin.bytes.data, &module->data.info)))
    return NULL;
  dotptx_error_kind kind = dotptx_error_get_kind(error);
  bool is_another_way_allowed =
      cubin.bytes.data || !(kernel->assembler.providers || kernel->assembler.fail_on_spill);
  if (!is_another_way_allowed || (kind != DOTPTX_FAULT && kind != DOTPTX_TOOLCHAIN &&
                                  kind != DOTPTX_ASSEMBLER_MISMATCH && kind != DOTPTX_UNSUPPORTED))
    return error;
  dotptx_error_free(error);
  return gpu_load(&module->gpu, ptx_as_ascii(&module->arena, kernel_ptx(kernel)), &module->data.info);
}

// A module that does not outlive the kernel may borrow what the emulator has read of it already.
static dotptx_error *fill_module(dotptx_compiler *compiler, const dotptx_kernel *kernel, dotptx_device device,
                                 bool may_borrow, dotptx_module *module) {
  if (kernel->emit != DOTPTX_EMIT_PTX)
    return error_new(DOTPTX_BAD_INPUT, "only PTX can be run");
  if (!kernel_is_launchable(kernel) || kernel->assembler.relocatable)
    return error_new(DOTPTX_BAD_INPUT, "the kernel was made only to be assembled or linked");
  dotptx_error *error = device_check(device);
  if (error)
    return error;
  module->data = launch_data_copy(&module->arena, &kernel->data);
  module->unread_params = kernel->unread_params;
  if (device != DOTPTX_DEVICE_EMULATOR) {
    if (!(error = check_gpu(kernel)))
      return load_on_gpu(compiler, kernel, module);
    if (device == DOTPTX_DEVICE_GPU)
      return error;
    dotptx_error_free(error);
  }
  module->emulated = may_borrow ? kernel->module : NULL;
  return module->emulated ? NULL : module_emulate(module, kernel_ptx(kernel), kernel->source_name);
}

dotptx_error *dotptx_module_from_kernel(dotptx_compiler *compiler, const dotptx_kernel *kernel,
                                        const dotptx_module_options *given, dotptx_module **out) {
  dotptx_module_options options;
  dotptx_module *module = object_new(sizeof *module);
  dotptx_error *error = READ_OPTIONS(dotptx_module_options, &options, given);
  if (!error)
    error = fill_module(compiler, kernel, options.device, false, module);
  return HAND_OVER(error, module, out, dotptx_module_free);
}

dotptx_error *dotptx_run(dotptx_compiler *compiler, const dotptx_kernel *kernel, const dotptx_launch *given,
                         dotptx_result **out) {
  dotptx_launch launch;
  dotptx_error *error = READ_OPTIONS(dotptx_launch, &launch, given);
  if (error)
    return error;
  launch.size = sizeof launch;
  launch.wait = true;
  bool needs_emulator = launch.device == DOTPTX_DEVICE_AUTO && (launch.profile || launch.host_addresses);
  dotptx_module *module = object_new(sizeof *module);
  error =
      fill_module(compiler, kernel, needs_emulator ? DOTPTX_DEVICE_EMULATOR : launch.device, true, module);
  if (!error)
    error = dotptx_module_launch(module, &launch, out);
  dotptx_module_free(module);
  return error;
}

static dotptx_error *read_usage(dotptx_compiler *compiler, const dotptx_kernel *kernel,
                                dotptx_estimate_options *options) {
  Arena arena = {0};
  Assembled cubin = {0};
  dotptx_error *error = kernel_assemble(&arena, compiler, kernel, NULL, &cubin);
  FOR_EACH (usage, cubin.usages) {
    if (strcmp(usage.kernel, kernel->data.info.name) == 0) {
      options->registers = usage.registers;
      options->spill_store_bytes = usage.spill_store_bytes;
      options->spill_load_bytes = usage.spill_load_bytes;
    }
  }
  arena_free(&arena);
  return error;
}

dotptx_error *dotptx_estimate(dotptx_compiler *compiler, const dotptx_kernel *kernel,
                              const dotptx_launch *launch, const dotptx_estimate_options *given,
                              dotptx_estimation **out) {
  dotptx_estimate_options options;
  dotptx_error *error = READ_OPTIONS(dotptx_estimate_options, &options, given);
  if (error)
    return error;
  options.size = sizeof options;
  dotptx_module *module = object_new(sizeof *module);
  error = fill_module(compiler, kernel, DOTPTX_DEVICE_EMULATOR, true, module);
  if (!error && !options.registers)
    error = read_usage(compiler, kernel, &options);
  if (!error)
    error = dotptx_module_estimate(module, launch, &options, out);
  dotptx_module_free(module);
  return error;
}
