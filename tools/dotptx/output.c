// Messages, and the files that a command writes.
#include "cli.h"

#include <stdio.h>

void print_error(const char *ending, const char *format, ...) {
  (void)fflush(stdout);
  (void)fputs(NO_PLACE, stderr);
  va_list args;
  va_start(args, format);
  (void)vfprintf(stderr, format, args);
  va_end(args);
  (void)fputs(ending, stderr);
}

void print_warning(void *context, const char *message) {
  (void)context;
  (void)fprintf(stderr, "dotptx: warning: %s\n", message);
}

void print_message(void *context, const char *message) {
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

Status write_output(Cli *cli, const char *path, Bytes bytes) {
  if (strcmp(path, "-") == 0) {
    (void)fwrite(bytes.data, 1, bytes.size, stdout); // main() looks for errors.
    return STATUS_DONE;
  }
  FOR_EACH (input, cli->files)
    if (file_is_same(path, input))
      return refuse("writing '%s' would overwrite the input", path);
  if (file_is_staged(cli->arena, &cli->staged, path))
    return refuse("two outputs cannot both go to '%s'", path);
  int error = file_stage(cli->arena, &cli->staged, path, bytes);
  return error ? refuse("cannot write '%s': %s", path, strerror(error)) : STATUS_DONE;
}

Status write_text(Cli *cli, const char *path, const char *text) {
  return path ? write_output(cli, path, bytes_of(text)) : STATUS_DONE;
}
