// Kernels and binaries once they are made.
#include "Driver/driver.h"

#include <string.h>

const dotptx_kernel_info *dotptx_kernel_get_info(const dotptx_kernel *kernel) { return &kernel->info; }
const char *dotptx_kernel_code(const dotptx_kernel *kernel) { return kernel->code; }
const char *dotptx_kernel_metadata(const dotptx_kernel *kernel) { return kernel->metadata; }
void dotptx_kernel_free(dotptx_kernel *kernel) { object_free(kernel); }

const dotptx_param *dotptx_kernel_param(const dotptx_kernel *kernel, size_t index) {
  return index < kernel->params.count ? &kernel->params.at[index] : NULL;
}

const dotptx_note *dotptx_kernel_note(const dotptx_kernel *kernel, size_t index) {
  return index < kernel->notes.count ? &kernel->notes.at[index] : NULL;
}

// A cache entry holds the structs as they lie in memory, then every string that they point to.
enum { FIELD_INFO, FIELD_PARAMS, FIELD_NOTES, FIELD_STRINGS };
typedef VEC(const char **) StringFields;

static StringFields string_fields(Arena *arena, dotptx_kernel *kernel) {
  StringFields fields = {0};
  PUSH(arena, fields, &kernel->code);
  PUSH(arena, fields, &kernel->info.name);
  for (size_t i = 0; i < kernel->params.count; i++) {
    PUSH(arena, fields, &kernel->params.at[i].name);
    PUSH(arena, fields, &kernel->params.at[i].type);
  }
  for (size_t i = 0; i < kernel->notes.count; i++) {
    PUSH(arena, fields, &kernel->notes.at[i].location);
    PUSH(arena, fields, &kernel->notes.at[i].text);
  }
  return fields;
}

void kernel_to_cache(const dotptx_kernel *kernel, const CacheKey *key) {
  Arena arena = {0};
  CacheEntry entry = {0};
  dotptx_kernel copy = *kernel;
  PUSH(&arena, entry, (Bytes){(char *)&copy.info, sizeof copy.info});
  PUSH(&arena, entry, (Bytes){(char *)copy.params.at, copy.params.count * sizeof(dotptx_param)});
  PUSH(&arena, entry, (Bytes){(char *)copy.notes.at, copy.notes.count * sizeof(dotptx_note)});
  StringFields strings = string_fields(&arena, &copy);
  for (size_t i = 0; i < strings.count; i++)
    PUSH(&arena, entry, (Bytes){(char *)*strings.at[i], strlen(*strings.at[i])});
  cache_store(&arena, key, entry);
  arena_free(&arena);
}

bool kernel_from_cache(dotptx_kernel *kernel, const CacheKey *key) {
  CacheEntry entry;
  if (!cache_load(&kernel->arena, key, &entry))
    return false;
  const dotptx_target *target = kernel->info.target;
  memcpy(&kernel->info, entry.at[FIELD_INFO].data, sizeof kernel->info);
  kernel->info.target = target;
  Bytes params = entry.at[FIELD_PARAMS], notes = entry.at[FIELD_NOTES];
  kernel->params.at = arena_copy(&kernel->arena, params.data, params.size);
  kernel->params.count = params.size / sizeof(dotptx_param);
  kernel->notes.at = arena_copy(&kernel->arena, notes.data, notes.size);
  kernel->notes.count = notes.size / sizeof(dotptx_note);
  StringFields strings = string_fields(&kernel->arena, kernel);
  for (size_t i = 0; i < strings.count; i++)
    *strings.at[i] = entry.at[FIELD_STRINGS + i].data;
  return true;
}

static dotptx_error *assemble_kernel(Arena *arena, dotptx_compiler *compiler, const dotptx_kernel *kernel,
                                     Cubin *out) {
  if (kernel->emit != DOTPTX_EMIT_PTX)
    return error_new(DOTPTX_BAD_INPUT, "only PTX can be assembled");
  const char *problem = assemble_cubin(arena, &compiler->toolkit, target_row(kernel->info.target),
                                       kernel->code, kernel->info.name, !kernel->no_cache, out);
  return problem ? error_new(DOTPTX_TOOLCHAIN, "%s", problem) : NULL;
}

static dotptx_error *make_binary(dotptx_compiler *compiler, const dotptx_kernel *const *kernels, size_t count,
                                 bool is_fat, dotptx_binary **out) {
  dotptx_binary *binary = object_new(sizeof *binary);
  Arena *arena = &binary->arena;
  Cubin *cubins = NEW(arena, Cubin, count);
  dotptx_error *error = NULL;
  for (size_t i = 0; i < count && !error; i++)
    error = assemble_kernel(arena, compiler, kernels[i], &cubins[i]);
  binary->bytes = cubins[0].bytes;
  if (!error && is_fat) {
    const char *problem = assemble_fatbin(arena, &compiler->toolkit, cubins, count, &binary->bytes);
    if (problem)
      error = error_new(DOTPTX_TOOLCHAIN, "%s", problem);
  }
  if (error) {
    object_free(binary);
    return error;
  }
  binary->metadata = metadata_json(arena, kernels, cubins, count);
  *out = binary;
  return NULL;
}

dotptx_error *dotptx_assemble(dotptx_compiler *compiler, const dotptx_kernel *kernel, dotptx_binary **out) {
  return make_binary(compiler, &kernel, 1, false, out);
}

dotptx_error *dotptx_bundle(dotptx_compiler *compiler, const dotptx_kernel *const *kernels, size_t count,
                            dotptx_binary **out) {
  if (!count)
    return error_new(DOTPTX_BAD_INPUT, "a fat binary needs at least one kernel");
  return make_binary(compiler, kernels, count, true, out);
}

const void *dotptx_binary_data(const dotptx_binary *binary) { return binary->bytes.data; }
size_t dotptx_binary_size(const dotptx_binary *binary) { return binary->bytes.size; }
const char *dotptx_binary_metadata(const dotptx_binary *binary) { return binary->metadata; }
void dotptx_binary_free(dotptx_binary *binary) { object_free(binary); }
