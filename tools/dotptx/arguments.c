// The words after "--" as the arguments of a launch, and the arrays that they name.
#include "cli.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

// Of the argument that is being read.
#define REFUSE(cli, format, ...) refuse("argument %zu: " format, (cli)->args.count + 1, __VA_ARGS__)

static const uint64_t max_buffer_bytes = UINT64_C(16) << 30;
static const char over_limit[] = "with it the buffers pass the limit of 16 GiB for one run";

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

static Status open_array(Cli *cli, const char *path, NpyArray *out) {
  FOR_EACH_AT (file, cli->arrays) {
    if (file_is_same(path, file->path)) {
      *out = file->array;
      return STATUS_DONE;
    }
  }
  Bytes contents = {0};
  int error = file_read(cli->arena, path, max_buffer_bytes - cli->buffer_bytes, &contents);
  if (error)
    return REFUSE(cli, "cannot read '%s': %s", path, error == EFBIG ? over_limit : strerror(error));
  const char *problem = npy_parse(cli->arena, contents, out);
  if (problem)
    return REFUSE(cli, "cannot read '%s': %s", path, problem);
  cli->buffer_bytes += contents.size;
  PUSH(cli->arena, cli->arrays, (ArrayFile){path, *out});
  return STATUS_DONE;
}

// FILE or FILE+OFFSET
static Status read_buffer(Cli *cli, const char *word, dotptx_arg *arg, NpyArray *array) {
  const char *plus = strrchr(word, '+');
  uint64_t offset;
  bool has_offset = plus && read_count(plus + 1, UINT32_MAX, &offset);
  const char *path = has_offset ? arena_string(cli->arena, word, (size_t)(plus - word)) : word;
  if (open_array(cli, path, array))
    return STATUS_REFUSED;
  *arg = (dotptx_arg){.kind = DOTPTX_ARG_BUFFER,
                      .data = array->elements.data,
                      .bytes = array->elements.size,
                      .misalignment = has_offset ? (uint32_t)offset : 0,
                      .name = path,
                      .type = array->type->name};
  return STATUS_DONE;
}

static Status refuse_tensor_map(const Cli *cli, const char *word) {
  return REFUSE(cli, "'%s' is not like tensormap:a.npy:128x64:128 (file, box, swizzle bytes)", word);
}

// tensormap:FILE:BOX:SWIZZLE, where BOX is such as 128x64
static Status read_tensor_map(Cli *cli, const char *word, dotptx_arg *arg) {
  char *path = copy_string(cli->arena, word + strlen("tensormap:")), *fields[2];
  for (size_t i = COUNT_OF(fields); i-- > 0;) {
    fields[i] = strrchr(path, ':');
    if (!fields[i])
      return refuse_tensor_map(cli, word);
    *fields[i]++ = '\0';
  }
  NpyArray array;
  if (read_buffer(cli, path, arg, &array))
    return STATUS_REFUSED;
  arg->kind = DOTPTX_ARG_TENSOR_MAP;
  uint64_t value;
  for (const char *extent; (extent = strsep(&fields[0], "x"));) {
    if (arg->rank == DOTPTX_MAX_TENSOR_MAP_RANK || !read_count(extent, UINT32_MAX, &value))
      return refuse_tensor_map(cli, word);
    arg->shape[arg->rank] = array.shape[arg->rank];
    arg->box[arg->rank++] = (uint32_t)value;
  }
  if (!read_count(fields[1], UINT32_MAX, &value))
    return refuse_tensor_map(cli, word);
  arg->swizzle_bytes = (uint32_t)value;
  if (arg->rank != array.rank)
    return REFUSE(cli, "a box with %u dimensions needs '%s' to have as many", arg->rank, arg->name);
  return STATUS_DONE;
}

static Status read_zeros(Cli *cli, const char *word, dotptx_arg *arg) {
  uint64_t bytes;
  if (!read_count(word + strlen("zeros:"), UINT64_MAX, &bytes))
    return REFUSE(cli, "'%s' is not like zeros:4096", word);
  if (bytes > max_buffer_bytes - cli->buffer_bytes)
    return REFUSE(cli, "cannot make '%s': %s", word, over_limit);
  cli->buffer_bytes += bytes;
  *arg = (dotptx_arg){.kind = DOTPTX_ARG_BUFFER, .data = calloc(bytes + 1, 1), .bytes = bytes, .name = word};
  arena_adopt(cli->arena, arg->data);
  return arg->data ? STATUS_DONE : REFUSE(cli, "there is not enough memory for '%s'", word);
}

static Status read_word(Cli *cli, const char *word, dotptx_arg *arg) {
  if (strcmp(word, "null") == 0 || read_number(word, arg))
    return STATUS_DONE;
  if (has_prefix(word, "zeros:"))
    return read_zeros(cli, word, arg);
  if (has_prefix(word, "tensormap:"))
    return read_tensor_map(cli, word, arg);
  if (!strcasestr(word, ".npy"))
    return REFUSE(cli, "'%s' is not a number, a .npy file, null or zeros:BYTES", word);
  return read_buffer(cli, word, arg, &(NpyArray){0});
}

static const char *result_path(const Cli *cli, const ArrayFile *file) {
  return arena_format(cli->arena, "%s/%s", cli->folder, basename(file->path));
}

static Status check_destinations(const Cli *cli) {
  const char *const reports[] = {cli->profile_path, cli->metadata_path, cli->trace_path};
  for (size_t i = 0; i < COUNT_OF(reports); i++)
    FOR_EACH_AT (input, cli->arrays)
      if (reports[i] && file_is_same(reports[i], input->path))
        return refuse("writing '%s' would overwrite an input", reports[i]);
  if (cli->command != COMMAND_RUN)
    return STATUS_DONE;
  if (cli->folder && strcmp(cli->folder, "-") == 0)
    return misuse("--out needs a folder; write ./- for one of that name");
  if (!cli->folder && cli->arrays.count)
    return misuse("--out is needed, to say where the buffers are saved");
  FOR_EACH_AT (file, cli->arrays) {
    const char *result = result_path(cli, file);
    FOR_EACH_AT (input, cli->arrays) {
      if (file_is_same(result, input->path))
        return refuse("the result would overwrite the input '%s'; choose another --out", input->path);
      if (input < file && strcmp(result, result_path(cli, input)) == 0)
        return refuse("'%s' and '%s' would both be saved as '%s'; rename one", input->path, file->path,
                      result);
    }
  }
  return STATUS_DONE;
}

Status read_arguments(Cli *cli) {
  FOR_EACH (word, cli->words) {
    dotptx_arg arg = {.kind = DOTPTX_ARG_NULL};
    if (read_word(cli, word, &arg))
      return STATUS_REFUSED;
    PUSH(cli->arena, cli->args, arg);
  }
  return check_destinations(cli);
}

dotptx_launch launch_of(const Cli *cli) {
  dotptx_launch launch = cli->launch;
  launch.size = sizeof launch;
  launch.args = cli->args.at;
  launch.arg_count = cli->args.count;
  launch.arg_size = sizeof(dotptx_arg);
  const dotptx_card *card = NULL;
  if (cli->arch && !launch.multiprocessors)
    dotptx_error_free(dotptx_card_find(cli->arch, &card));
  launch.multiprocessors = card ? card->multiprocessors : launch.multiprocessors;
  return launch;
}

Status save_arrays(Cli *cli) {
  int error = cli->folder ? file_make_directories(cli->arena, cli->folder) : 0;
  if (error)
    return refuse("cannot write '%s': %s", cli->folder, strerror(error));
  FOR_EACH_AT (file, cli->arrays)
    if (write_output(cli, result_path(cli, file), file->array.file))
      return STATUS_REFUSED;
  return STATUS_DONE;
}
