#include "Driver/driver.h"
#include "Mma/mma.h"
#include "Runtime/gpu.h"
#include "Support/text.h"
#include "Target/compatibility.h"

#include <pthread.h>
#include <stdio.h>
#include <strings.h>

enum { MAX_VERSIONS = 4 };

static dotptx_target *public_targets; // Parallel to `targets`, and never freed.

static void describe_targets(void) {
  static Arena arena;
  public_targets = NEW(&arena, dotptx_target, target_count);
  for (size_t i = 0; i < target_count; i++) {
    const Target *row = &targets[i];
    int *versions = NEW(&arena, int, MAX_VERSIONS);
    public_targets[i] = (dotptx_target){.name = row->name,
                                        .products = row->products,
                                        .compute_capability = row->compute_capability,
                                        .versions = versions,
                                        .version_count = mma_versions(row, versions),
                                        .shared_bytes = row->shared_bytes,
                                        .tmem_columns = row->tmem_columns,
                                        .min_ptx_version = row->min_ptx,
                                        .is_default = target_best_variant(row) == row,
                                        .in_portable_fatbin = target_in_portable_fatbin(row)};
  }
}

const dotptx_target *dotptx_target_at(size_t index) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, describe_targets);
  return index < target_count ? &public_targets[index] : NULL;
}

const Target *target_row(const dotptx_target *target) { return &targets[target - public_targets]; }
const dotptx_target *target_public(const Target *row) { return dotptx_target_at((size_t)(row - targets)); }

dotptx_error *dotptx_gpu_name(const char **out) {
  const Gpu *gpu = gpu_find();
  if (gpu->absent)
    return error_new(DOTPTX_NO_DEVICE, "there is no GPU: %s", gpu->absent);
  *out = gpu->name;
  return NULL;
}

dotptx_error *target_of_gpu(const Target **out) {
  const char *name = NULL;
  dotptx_error *error = dotptx_gpu_name(&name);
  if (error)
    return error;
  char number[16];
  (void)snprintf(number, sizeof number, "%d", gpu_find()->compute_capability);
  *out = target_parse(number);
  return *out ? NULL
              : error_new(DOTPTX_UNSUPPORTED, "%s is an sm_%s, which is an unknown target", name, number);
}

static dotptx_error *unknown_target(const char *spelling) {
  Arena arena = {0};
  Text known = {.arena = &arena};
  for (const Target *row = targets; row < targets + target_count; row++)
    if (!row->suffix)
      text_printf(&known, " %d", row->compute_capability);
  dotptx_error *error =
      error_new(DOTPTX_UNSUPPORTED, "unknown target '%s'; the capabilities are%s (see `dotptx targets`)",
                spelling, known.chars);
  arena_free(&arena);
  return error;
}

dotptx_error *dotptx_target_find(const char *spelling, const dotptx_target **out) {
  if (!spelling)
    return error_new(DOTPTX_BAD_INPUT, "no target was given");
  const Target *row = strcasecmp(spelling, "portable") == 0 ? target_portable() : target_parse(spelling);
  if (!row) {
    dotptx_error *error =
        strcasecmp(spelling, "native") == 0 ? target_of_gpu(&row) : unknown_target(spelling);
    if (error)
      return error;
  }
  *out = target_public(row);
  return NULL;
}
