#include "cli.h"

#include "Support/encoding.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

__attribute__((format(printf, 1, 0))) static void print_error(const char *format, va_list args,
                                                              const char *end) {
  (void)fflush(stdout);
  (void)fputs("dotptx: error: ", stderr);
  (void)vfprintf(stderr, format, args);
  (void)fputs(end, stderr);
}

Status refuse(const char *format, ...) {
  va_list args;
  va_start(args, format);
  print_error(format, args, "\n");
  va_end(args);
  return STATUS_REFUSED;
}

Status misuse(const char *format, ...) {
  va_list args;
  va_start(args, format);
  print_error(format, args, " (see `dotptx --help`)\n");
  va_end(args);
  return STATUS_USAGE;
}

static void print_message(void *context, const char *message) {
  (void)context;
  size_t length = strlen(message);
  (void)fflush(stdout);
  (void)fprintf(stderr, "%s%s", message, length && message[length - 1] == '\n' ? "" : "\n");
}

Status check(dotptx_error *error) {
  if (!error)
    return STATUS_DONE;
  print_message(NULL, dotptx_error_message(error));
  dotptx_error_free(error);
  return STATUS_REFUSED;
}

// By its name, or else by its first directive.
static bool is_ptx(const Cli *cli) {
  const char *extension = strrchr(cli->file, '.');
  if (extension && strcasecmp(extension, ".ptx") == 0)
    return true;
  const char *at = text_normalize(cli->arena, cli->source.data, cli->source.size).chars;
  while (at += strspn(at, " \t\n"), strncmp(at, "//", 2) == 0)
    at += strcspn(at, "\n");
  return strncmp(at, ".version", strlen(".version")) == 0;
}

static void add_target(Cli *cli, const dotptx_target *target) {
  for (size_t i = 0; i < cli->targets.count; i++)
    if (cli->targets.at[i] == target)
      return;
  PUSH(cli->arena, cli->targets, target);
}

Status find_targets(Cli *cli) {
  char *rest = cli->arch ? arena_format(cli->arena, "%s", cli->arch) : NULL;
  for (const char *spelling; (spelling = strsep(&rest, ","));) {
    const dotptx_target *target;
    if (cli->output == OUTPUT_FATBIN && strcasecmp(spelling, "portable") == 0) {
      for (size_t i = 0; (target = dotptx_target_at(i)); i++)
        if (target->in_portable_fatbin)
          add_target(cli, target);
    } else if (check(dotptx_target_find(spelling + strspn(spelling, " "), &target))) {
      return STATUS_REFUSED;
    } else {
      add_target(cli, target);
    }
  }
  return STATUS_DONE;
}

Status open_input(Cli *cli) {
  if (!cli->file)
    return misuse("a FILE is needed");
  bool is_stdin = strcmp(cli->file, "-") == 0;
  int error = is_stdin ? file_read_descriptor(cli->arena, STDIN_FILENO, &cli->source)
                       : file_read(cli->arena, cli->file, &cli->source);
  if (error)
    return refuse("cannot read '%s': %s", cli->file, strerror(error));
  cli->is_ptx = is_ptx(cli);
  if (!cli->is_ptx && !cli->arch)
    return misuse("--arch is needed");
  const char *unsuited = cli->is_ptx ? cli->ttir_flag : cli->ptx_flag;
  if (unsuited)
    return misuse("%s does not apply to %s", unsuited, cli->is_ptx ? "PTX" : "Triton IR");

  cli->options.size = sizeof cli->options;
  cli->options.source_name = is_stdin ? "<stdin>" : cli->file;
  cli->options.remark = cli->remarks ? print_message : NULL;
  if (!cli->arch)
    add_target(cli, NULL); // PTX names its own.
  return find_targets(cli);
}

Status make_kernel(Cli *cli, const dotptx_target *target, dotptx_kernel **out) {
  cli->options.target = target ? target->name : NULL;
  if (!cli->is_ptx)
    return check(dotptx_compile(cli->compiler, cli->source.data, cli->source.size, &cli->options, out));
  dotptx_ptx_options options = cli->ptx_options;
  options.size = sizeof options;
  options.target = cli->options.target;
  options.source_name = cli->options.source_name;
  options.kernel_name = cli->options.kernel_name;
  options.num_warps = cli->options.num_warps;
  options.no_cache = cli->options.no_cache;
  return check(dotptx_load_ptx(cli->source.data, cli->source.size, &options, out));
}

Status write_output(Cli *cli, const char *path, const void *data, size_t size) {
  if (strcmp(path, "-") == 0) {
    (void)fwrite(data, 1, size, stdout); // main() looks for errors.
    return STATUS_DONE;
  }
  if (file_is_same(path, cli->file))
    return refuse("writing '%s' would overwrite the input", path);
  if (file_is_staged(cli->arena, &cli->staged, path))
    return refuse("two outputs cannot both go to '%s'", path);
  int error = file_stage(cli->arena, &cli->staged, path, (Bytes){(char *)data, size});
  return error ? refuse("cannot write '%s': %s", path, strerror(error)) : STATUS_DONE;
}

Status write_text(Cli *cli, const char *path, const char *text) {
  return path ? write_output(cli, path, text, strlen(text)) : STATUS_DONE;
}
