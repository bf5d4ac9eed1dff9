#include "cli.h"

#include "Support/encoding.h"

#include <errno.h>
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

void print_warning(void *context, const char *message) {
  (void)context;
  (void)fprintf(stderr, "dotptx: warning: %s\n", message);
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

const char *bare_message(const dotptx_error *error) {
  static const char unlocated[] = "dotptx: error: ";
  const char *message = dotptx_error_message(error);
  return message + (has_prefix(message, unlocated) ? strlen(unlocated) : 0);
}

Status check_about(const char *path, dotptx_error *error) {
  if (!error || bare_message(error) == dotptx_error_message(error))
    return check(error);
  (void)fprintf(stderr, "%s: error: %s\n", strcmp(path, "-") == 0 ? "<stdin>" : path, bare_message(error));
  dotptx_error_free(error);
  return STATUS_REFUSED;
}

// By its first bytes, its name, or its first directive.
static Input kind_of_input(const Cli *cli) {
  enum { HEAD_BYTES = 1 << 16 };
  if (has_prefix(cli->source.data, "\177ELF") || has_prefix(cli->source.data, "\x50\xed\x55\xba"))
    return INPUT_BINARY;
  const char *extension = strrchr(cli->files.at[0], '.');
  if (extension && strcasecmp(extension, ".ptx") == 0)
    return INPUT_PTX;
  const char *at = text_normalize(cli->arena, cli->source.data,
                                  cli->source.size < HEAD_BYTES ? cli->source.size : HEAD_BYTES)
                       .chars;
  while (at && (at += strspn(at, " \t\n"), has_prefix(at, "//") || has_prefix(at, "/*")))
    at = at[1] == '/' ? strchr(at, '\n') : strstr(at, "*/") ? strstr(at, "*/") + 2 : NULL;
  return at && has_prefix(at, ".version") ? INPUT_PTX : INPUT_TTIR;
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
    spelling += strspn(spelling, " ");
    if (wants_fatbin(cli) && strcasecmp(spelling, "portable") == 0) {
      for (size_t i = 0; (target = dotptx_target_at(i)); i++)
        if (target->in_portable_fatbin)
          add_target(cli, target);
    } else if (check(dotptx_target_find(spelling, &target))) {
      return STATUS_REFUSED;
    } else {
      add_target(cli, target);
    }
  }
  return STATUS_DONE;
}

Status require_targets(Cli *cli) {
  if (cli->arch || dotptx_gpu_at(0)) {
    cli->arch = cli->arch ? cli->arch : "native";
    return find_targets(cli);
  }
  Text choices = {.arena = cli->arena};
  const dotptx_target *target;
  for (size_t i = 0; (target = dotptx_target_at(i)); i++)
    if (target->is_default)
      text_printf(&choices, "%d, ", target->compute_capability);
  return misuse(
      "--arch is needed, because there is no GPU to take it from; the choices are %sa name such as sm_90a, or portable",
      choices.chars);
}

Status read_input(Cli *cli, const char *path, Bytes *out) {
  int error = strcmp(path, "-") == 0
                  ? file_read_descriptor(cli->arena, STDIN_FILENO, DOTPTX_MAX_BINARY_BYTES, out)
                  : file_read(cli->arena, path, DOTPTX_MAX_BINARY_BYTES, out);
  if (error == EFBIG)
    return refuse(
        "'%s' is larger than the limits: %d MiB for Triton IR, %d MiB for PTX and %d MiB for a binary", path,
        DOTPTX_MAX_TTIR_BYTES >> 20, DOTPTX_MAX_PTX_BYTES >> 20, DOTPTX_MAX_BINARY_BYTES >> 20);
  return error ? refuse("cannot read '%s': %s", path, strerror(error)) : STATUS_DONE;
}

Status open_input(Cli *cli) {
  if (!cli->files.count)
    return misuse("a FILE is needed");
  const char *path = cli->files.at[0];
  Status status = read_input(cli, path, &cli->source);
  if (status)
    return status;
  cli->input = kind_of_input(cli);
  if (cli->input == INPUT_BINARY && cli->command != COMMAND_RUN)
    cli->input = INPUT_TTIR; // The compiler says what it is, and what to pass instead.
  const char *const unsuited[] = {cli->input != INPUT_TTIR ? cli->ttir_flag : NULL,
                                  cli->input != INPUT_PTX ? cli->ptx_flag : NULL,
                                  cli->input == INPUT_BINARY ? cli->source_flag : NULL};
  for (size_t i = 0; i < COUNT_OF(unsuited); i++)
    if (unsuited[i])
      return misuse("%s does not apply to %s", unsuited[i],
                    cli->input == INPUT_TTIR  ? "Triton IR"
                    : cli->input == INPUT_PTX ? "PTX"
                                              : "a binary");
  cli->options.source_name = strcmp(path, "-") == 0 ? "<stdin>" : path;
  cli->options.remark = cli->remarks ? print_message : NULL;
  if (cli->input == INPUT_TTIR || cli->arch)
    return require_targets(cli);
  add_target(cli, NULL); // The file names its own.
  return STATUS_DONE;
}

static dotptx_error *load_ptx(const Cli *cli, bool assemble_only, dotptx_kernel **out) {
  dotptx_ptx_options options = cli->ptx_options;
  options.size = sizeof options;
  options.target = cli->options.target;
  options.source_name = cli->options.source_name;
  options.kernel_name = cli->options.kernel_name;
  options.num_warps = cli->options.num_warps;
  options.num_ctas = cli->options.num_ctas;
  options.max_registers = cli->options.max_registers;
  options.no_cache = cli->options.no_cache;
  options.assembler = &cli->assembler;
  options.assemble_only = assemble_only;
  return dotptx_load_ptx(cli->source.data, cli->source.size, &options, out);
}

Status make_kernel(Cli *cli, const dotptx_target *target, dotptx_kernel **out) {
  cli->options.target = target ? target->name : NULL;
  if (cli->input == INPUT_TTIR)
    return check(dotptx_compile(cli->compiler, cli->source.data, cli->source.size, &cli->options, out));
  dotptx_error *error = load_ptx(cli, false, out);
  // What the emulator cannot read may still be good PTX. The assembler decides, and there is no launch data.
  if (error && cli->command == COMMAND_COMPILE && cli->output != OUTPUT_PTX) {
    dotptx_error_free(error);
    error = load_ptx(cli, true, out);
  }
  return check(error);
}

Status write_output(Cli *cli, const char *path, const void *data, size_t size) {
  if (strcmp(path, "-") == 0) {
    (void)fwrite(data, 1, size, stdout); // main() looks for errors.
    return STATUS_DONE;
  }
  for (size_t i = 0; i < cli->files.count; i++)
    if (file_is_same(path, cli->files.at[i]))
      return refuse("writing '%s' would overwrite the input", path);
  if (file_is_staged(cli->arena, &cli->staged, path))
    return refuse("two outputs cannot both go to '%s'", path);
  int error = file_stage(cli->arena, &cli->staged, path, (Bytes){(char *)data, size});
  return error ? refuse("cannot write '%s': %s", path, strerror(error)) : STATUS_DONE;
}

Status write_text(Cli *cli, const char *path, const char *text) {
  return path ? write_output(cli, path, text, strlen(text)) : STATUS_DONE;
}
