// Targets by name, and the GPUs of this machine.
#include "Runtime/devices.h"

#include "Cuda/driver.h"
#include "Support/object.h"
#include "Support/text.h"
#include "Target/public.h"

#include <pthread.h>
#include <strings.h>

static const Target *target_of_device(const CudaDevice *device) {
  const Target *plain = arch_target((Arch){.number = device->compute_capability});
  return plain ? target_best_variant(plain) : NULL;
}

static dotptx_gpu gpus[CUDA_MAX_DEVICES];

static void describe_gpus(void) {
  const Cuda *cuda = cuda_driver();
  for (size_t i = 0; i < cuda->device_count; i++) {
    const CudaDevice *device = &cuda->devices[i];
    gpus[i] = (dotptx_gpu){device->name, device->compute_capability, target_public(target_of_device(device)),
                           device->multiprocessors, cuda->release};
  }
}

const dotptx_gpu *dotptx_gpu_at(size_t index) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, describe_gpus);
  return index < cuda_driver()->device_count ? &gpus[index] : NULL;
}

dotptx_error *dotptx_gpu_name(const char **out) {
  if (cuda_driver()->absent)
    return error_new(DOTPTX_NO_DEVICE, "there is no GPU: %s", cuda_driver()->absent);
  *out = cuda_current_device()->name;
  return NULL;
}

dotptx_error *target_of_gpu(const Target **out) {
  const char *name = NULL;
  dotptx_error *error = dotptx_gpu_name(&name);
  if (error || (*out = target_of_device(cuda_current_device())))
    return error;
  return error_new(
      DOTPTX_UNSUPPORTED,
      "%s is an sm_%d, which is an unknown target; it may run the PTX of a target with no suffix", name,
      cuda_current_device()->compute_capability);
}

static dotptx_error *refuse_spelling(const char *spelling) {
  Arena arena = {0};
  Text known = {.arena = &arena};
  for (const Target *row = targets; row < targets + target_count; row++)
    if (!row->suffix)
      text_printf(&known, " %d", row->compute_capability);
  dotptx_error *error;
  if (spelling)
    error =
        error_new(DOTPTX_UNSUPPORTED, "unknown target '%s'; the capabilities are%s (see `dotptx targets`)",
                  spelling, known.chars);
  else
    error =
        error_new(DOTPTX_BAD_INPUT,
                  "no target was given, and there is no GPU to take it from; the choices are%s, and portable",
                  known.chars);
  arena_free(&arena);
  return error;
}

static bool is_native(const char *spelling) { return !spelling || strcasecmp(spelling, "native") == 0; }

dotptx_error *dotptx_target_find(const char *spelling, const dotptx_target **out) {
  const Target *row = NULL;
  dotptx_error *error = NULL;
  if (!spelling && cuda_driver()->absent)
    error = refuse_spelling(NULL);
  else if (is_native(spelling))
    error = target_of_gpu(&row);
  else if (!(row = strcasecmp(spelling, "portable") == 0 ? target_portable() : target_parse(spelling)))
    error = refuse_spelling(spelling);
  if (!error)
    *out = target_public(row);
  return error;
}

dotptx_error *arch_find(const char *spelling, Arch *out) {
  const dotptx_target *known = NULL;
  dotptx_error *error = dotptx_target_find(spelling, &known);
  if (known)
    *out = arch_parse(known->name);
  else
    *out = !is_native(spelling)
               ? arch_parse(spelling)
               : (Arch){.number = cuda_driver()->absent ? 0 : cuda_current_device()->compute_capability};
  // A known chip with a suffix that it lacks is a mistake, not a chip to come.
  if (!known && (!out->number || arch_target((Arch){.number = out->number})))
    return error;
  dotptx_error_free(error);
  return NULL;
}
