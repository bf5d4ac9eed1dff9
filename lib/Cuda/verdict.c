#include "Cuda/verdict.h"

#include <stdlib.h>

static const char *image_name(Arena *arena, const Image *image) {
  static const char *const kinds[] = {
      [DOTPTX_IMAGE_CUBIN] = "cubin", [DOTPTX_IMAGE_PTX] = "PTX", [DOTPTX_IMAGE_OTHER] = "image"};
  return arena_format(arena, "the %s for %s", kinds[image->kind], arch_name(arena, image->arch));
}

// NULL if the image runs there.
static const char *refusal(Arena *arena, const Image *image, Arch gpu) {
  if (image->kind == DOTPTX_IMAGE_OTHER)
    return "it is neither machine code nor PTX";
  const char *rule = (image->kind == DOTPTX_IMAGE_CUBIN ? cubin_refusal : ptx_refusal)(image->arch, gpu);
  const Target *known = arch_target(gpu);
  for (size_t i = 0; !rule && known && i < image->kernels.count; i++) {
    const dotptx_kernel_info *launch = image->kernels.at[i].launch;
    if (launch && launch->shared_bytes > known->shared_bytes)
      rule = arena_format(arena, "%s needs %u bytes of shared memory, and this GPU has %u", launch->name,
                          launch->shared_bytes, known->shared_bytes);
  }
  return rule;
}

static int by_preference(const void *one, const void *other) {
  const Image *a = *(const Image *const *)one, *b = *(const Image *const *)other;
  if (a->kind != b->kind)
    return a->kind == DOTPTX_IMAGE_CUBIN ? -1 : 1;
  int order = arch_rank(b->arch) - arch_rank(a->arch);
  return order ? order : (a > b) - (a < b);
}

ImageList images_for(Arena *arena, const ImageFile *file, Arch gpu) {
  ImageList list = {0};
  FOR_EACH_AT (image, file->images)
    if (!refusal(arena, image, gpu))
      PUSH(arena, list, image);
  if (list.count)
    qsort(list.at, list.count, sizeof *list.at, by_preference);
  return list;
}

// Neighbours that are refused for one reason share it.
static const char *explain_refusals(Arena *arena, const ImageFile *file, Arch gpu) {
  Text text = {.arena = arena};
  if (!file->images.count)
    return "the file holds no image";
  const Image *end = file->images.at + file->images.count;
  for (const Image *image = file->images.at; image < end; image++) {
    const char *rule = refusal(arena, image, gpu);
    bool is_shared = image + 1 < end && strcmp(rule, refusal(arena, image + 1, gpu)) == 0;
    text_printf(&text, "%s%s", image_name(arena, image), is_shared ? ", " : "");
    if (!is_shared)
      text_printf(&text, " cannot run: %s%s", rule, image + 1 < end ? "; " : "");
  }
  return text.chars;
}

// The target that the kernel was written for, which may be older than the one that it was assembled for.
static Arch written_for(const Image *image) {
  const dotptx_kernel_info *launch = image->kernels.count ? image->kernels.at[0].launch : NULL;
  Arch described = launch ? arch_parse(launch->target->name) : image->arch;
  return ptx_refusal(described, image->arch) ? image->arch : described;
}

Verdict images_judge(Arena *arena, const ImageFile *file, Arch gpu) {
  ImageList usable = images_for(arena, file, gpu);
  if (!usable.count)
    return (Verdict){DOTPTX_WILL_NOT_RUN, NULL, explain_refusals(arena, file, gpu)};
  const Image *image = usable.at[0];
  Arch code = written_for(image);
  const char *losses =
      arch_target(code) && arch_target(gpu) ? target_losses(arena, arch_target(code), arch_target(gpu)) : "";
  bool is_own = arch_is_same_chip(code, gpu), is_ptx = image->kind == DOTPTX_IMAGE_PTX;
  bool is_optimal = is_own && !is_ptx && !*losses;
  Text reason = {.arena = arena};
  text_printf(&reason, "%s %s", image_name(arena, image), is_optimal ? "was made for this GPU" : "runs");
  if (is_ptx)
    text_printf(&reason, "; the driver must compile it when it is first loaded");
  if (!is_own)
    text_printf(&reason, "; it was tuned for %s, an older chip", arch_name(arena, code));
  if (*losses)
    text_printf(&reason, "; it cannot use %s", losses);
  if (image->is_relocatable)
    text_printf(&reason, "; it must be linked before it is loaded");
  return (Verdict){is_optimal ? DOTPTX_OPTIMAL : DOTPTX_BETTER_RECOMPILED, image, reason.chars};
}
