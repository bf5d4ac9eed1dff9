#include "Runtime/arguments.h"

#include "Support/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const uint64_t max_buffer_bytes = UINT64_C(16) << 30;
static const char over_limit[] = "with it the buffers pass the limit of 16 GiB for one run";

static const char *after_prefix(const char *word, const char *prefix) {
  return has_prefix(word, prefix) ? word + strlen(prefix) : NULL;
}

static bool read_count(const char *digits, uint64_t limit, uint64_t *out) {
  char *end;
  errno = 0;
  *out = strtoull(digits, &end, 10);
  return isdigit((unsigned char)*digits) && !*end && !errno && *out <= limit;
}

static bool read_number(const char *word, dotptx_arg *arg) {
  arg->kind = DOTPTX_ARG_INTEGER;
  if (strcasecmp(word, "true") == 0 || strcasecmp(word, "false") == 0) {
    arg->integer = strcasecmp(word, "true") == 0;
    return true;
  }
  char *end;
  int base = strpbrk(word, "xX") ? 16 : 10;
  errno = 0;
  arg->integer = *word == '-' ? strtoll(word, &end, base) : (int64_t)strtoull(word, &end, base);
  if (*word != '-' && arg->integer < 0)
    arg->kind = DOTPTX_ARG_UNSIGNED;
  if (*word && !*end && !errno)
    return true;
  arg->kind = DOTPTX_ARG_REAL;
  arg->real = strtod(word, &end);
  return *word && !*end;
}

static const char *open_file(Arguments *arguments, const char *path, ArgumentFile *out) {
  for (size_t i = 0; i < arguments->files.count; i++) {
    if (file_is_same(path, arguments->files.at[i].path)) {
      *out = arguments->files.at[i];
      return NULL;
    }
  }
  out->path = path;
  Bytes contents = {0};
  int error = file_read(arguments->arena, path, max_buffer_bytes - arguments->bytes, &contents);
  if (error)
    return arena_format(arguments->arena, "cannot read '%s': %s", path,
                        error == EFBIG ? over_limit : strerror(error));
  const char *problem = npy_parse(arguments->arena, contents, &out->array);
  arguments->bytes += contents.size;
  if (problem)
    return arena_format(arguments->arena, "cannot read '%s': %s", path, problem);
  PUSH(arguments->arena, arguments->files, *out);
  return NULL;
}

// FILE or FILE+OFFSET
static const char *read_buffer(Arguments *arguments, const char *word, dotptx_arg *arg, ArgumentFile *file) {
  const char *plus = strrchr(word, '+'), *path = word;
  uint64_t offset = 0;
  if (plus && read_count(plus + 1, UINT32_MAX, &offset))
    path = arena_string(arguments->arena, word, (size_t)(plus - word));
  else
    offset = 0;
  const char *problem = open_file(arguments, path, file);
  if (!problem)
    *arg = (dotptx_arg){.kind = DOTPTX_ARG_BUFFER,
                        .data = file->array.elements.data,
                        .bytes = file->array.elements.size,
                        .misalignment = (uint32_t)offset,
                        .name = path,
                        .type = file->array.type->name};
  return problem;
}

// FILE:BOX:SWIZZLE, where BOX is such as 128x64
static const char *read_tensor_map(Arguments *arguments, const char *word, dotptx_arg *arg) {
  const char *usage =
      arena_format(arguments->arena,
                   "'tensormap:%s' is not like tensormap:a.npy:128x64:128 (file, box, swizzle bytes)", word);
  char *path = arena_format(arguments->arena, "%s", word), *fields[2];
  for (size_t i = COUNT_OF(fields); i-- > 0;) {
    fields[i] = strrchr(path, ':');
    if (!fields[i])
      return usage;
    *fields[i]++ = '\0';
  }
  ArgumentFile file;
  const char *problem = read_buffer(arguments, path, arg, &file);
  if (problem)
    return problem;
  arg->kind = DOTPTX_ARG_TENSOR_MAP;
  uint64_t value;
  for (const char *extent; (extent = strsep(&fields[0], "x"));) {
    if (arg->rank == DOTPTX_MAX_TENSOR_MAP_RANK || !read_count(extent, UINT32_MAX, &value))
      return usage;
    arg->shape[arg->rank] = file.array.shape[arg->rank];
    arg->box[arg->rank++] = (uint32_t)value;
  }
  if (!read_count(fields[1], UINT32_MAX, &value))
    return usage;
  arg->swizzle_bytes = (uint32_t)value;
  if (arg->rank != file.array.rank)
    return arena_format(arguments->arena, "a box with %u dimensions needs '%s' to have as many", arg->rank,
                        arg->name);
  return NULL;
}

static const char *read_zeros(Arguments *arguments, const char *word, const char *digits, dotptx_arg *arg) {
  uint64_t bytes;
  if (!read_count(digits, UINT64_MAX, &bytes))
    return arena_format(arguments->arena, "'%s' is not like zeros:4096", word);
  if (bytes > max_buffer_bytes - arguments->bytes)
    return arena_format(arguments->arena, "cannot make '%s': %s", word, over_limit);
  arguments->bytes += bytes;
  *arg = (dotptx_arg){.kind = DOTPTX_ARG_BUFFER, .data = calloc(bytes + 1, 1), .bytes = bytes, .name = word};
  arena_adopt(arguments->arena, arg->data);
  return arg->data ? NULL : arena_format(arguments->arena, "there is not enough memory for '%s'", word);
}

static const char *read_word(Arguments *arguments, const char *word, dotptx_arg *arg) {
  if (strcmp(word, "null") == 0 || read_number(word, arg))
    return NULL;
  const char *rest = after_prefix(word, "zeros:");
  if (rest)
    return read_zeros(arguments, word, rest, arg);
  rest = after_prefix(word, "tensormap:");
  if (rest)
    return read_tensor_map(arguments, rest, arg);
  if (!strcasestr(word, ".npy"))
    return arena_format(arguments->arena, "'%s' is not a number, a .npy file, null or zeros:BYTES", word);
  ArgumentFile file;
  return read_buffer(arguments, word, arg, &file);
}

const char *arguments_add(Arguments *arguments, const char *word) {
  dotptx_arg arg = {.kind = DOTPTX_ARG_NULL};
  const char *problem = read_word(arguments, word, &arg);
  PUSH(arguments->arena, arguments->args, arg);
  return problem;
}

static const char *result_path(const Arguments *arguments, const char *folder, size_t index) {
  const char *path = arguments->files.at[index].path, *slash = strrchr(path, '/');
  return arena_format(arguments->arena, "%s/%s", folder, slash ? slash + 1 : path);
}

const char *arguments_check_folder(const Arguments *arguments, const char *folder) {
  for (size_t i = 0; i < arguments->files.count; i++) {
    const char *result = result_path(arguments, folder, i);
    for (size_t j = 0; j < arguments->files.count; j++) {
      const char *input = arguments->files.at[j].path;
      if (file_is_same(result, input))
        return arena_format(arguments->arena,
                            "the result would overwrite the input '%s'; choose another --out", input);
      if (j < i && strcmp(result, result_path(arguments, folder, j)) == 0)
        return arena_format(arguments->arena, "'%s' and '%s' would both be saved as '%s'; rename one", input,
                            arguments->files.at[i].path, result);
    }
  }
  return NULL;
}

const char *arguments_stage_results(const Arguments *arguments, const char *folder, StagedFiles *staged) {
  const char *path = folder;
  int error = file_make_directories(arguments->arena, folder);
  for (size_t i = 0; i < arguments->files.count && !error; i++) {
    path = result_path(arguments, folder, i);
    error = file_stage(arguments->arena, staged, path, arguments->files.at[i].array.file);
  }
  return error ? arena_format(arguments->arena, "cannot write '%s': %s", path, strerror(error)) : NULL;
}
