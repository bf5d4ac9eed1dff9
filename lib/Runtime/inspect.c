#include "Cuda/verdict.h"
#include "Runtime/devices.h"
#include "Support/object.h"

#include <pthread.h>

typedef struct {
  dotptx_image shown; // First, so that the caller's pointer leads back here.
  dotptx_image_kernel *kernels;
} ShownImage;

struct dotptx_contents {
  Arena arena;
  ImageFile file;
  ShownImage *images;
  pthread_mutex_t mutex; // Verdicts go into the arena.
};

static ShownImage show_image(Arena *arena, Image *image) {
  FOR_EACH_AT (kernel, image->kernels)
    kernel->metadata = kernel->launch ? json_finish(arena, launch_data_json(launch_data_of(kernel))) : NULL;
  return (ShownImage){{image->kind, arch_name(arena, image->arch), image->full_size, image->ptx_version,
                       image->is_relocatable, image->is_compressed, image->kernels.count},
                      image->kernels.at};
}

dotptx_error *dotptx_inspect(const void *data, size_t size, dotptx_contents **out) {
  dotptx_contents *contents = object_new(sizeof *contents);
  const char *problem = images_read(&contents->arena, (Bytes){(char *)data, size}, &contents->file);
  dotptx_error *error = problem ? error_new(DOTPTX_BAD_INPUT, "%s", problem) : NULL;
  contents->images = NEW(&contents->arena, ShownImage, contents->file.images.count);
  for (size_t i = 0; i < contents->file.images.count && !error; i++)
    contents->images[i] = show_image(&contents->arena, &contents->file.images.at[i]);
  return HAND_OVER(error, contents, out, object_free);
}

const char *dotptx_contents_format(const dotptx_contents *contents) { return contents->file.format; }

const dotptx_image *dotptx_contents_image(const dotptx_contents *contents, size_t index) {
  return index < contents->file.images.count ? &contents->images[index].shown : NULL;
}

const dotptx_image_kernel *dotptx_image_kernel_at(const dotptx_image *image, size_t index) {
  return index < image->kernel_count ? &((const ShownImage *)image)->kernels[index] : NULL;
}

const dotptx_param *dotptx_image_kernel_param(const dotptx_image_kernel *kernel, size_t index) {
  const LaunchData *data = launch_data_of(kernel);
  return data && index < data->params.count ? &data->params.at[index] : NULL;
}

dotptx_error *dotptx_contents_judge(dotptx_contents *contents, const char *gpu, const dotptx_verdict **out) {
  Arch arch;
  dotptx_error *error = arch_find(gpu, &arch);
  if (error)
    return error;
  pthread_mutex_lock(&contents->mutex);
  Verdict verdict = images_judge(&contents->arena, &contents->file, arch);
  const ShownImage *image =
      verdict.image ? &contents->images[verdict.image - contents->file.images.at] : NULL;
  dotptx_verdict shown = {verdict.fitness, arch_name(&contents->arena, arch), image ? &image->shown : NULL,
                          verdict.reason};
  *out = arena_copy(&contents->arena, &shown, sizeof shown);
  pthread_mutex_unlock(&contents->mutex);
  return NULL;
}

void dotptx_contents_free(dotptx_contents *contents) { object_free(contents); }
