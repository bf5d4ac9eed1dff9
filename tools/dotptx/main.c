#include "cli.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void report_crash(int number) {
  (void)number;
  static const char message[] = "dotptx: error: internal error, or out of memory; please report this input\n";
  (void)!write(STDERR_FILENO, message, sizeof message - 1);
  _exit(STATUS_REFUSED);
}

// Whatever happens, the caller gets a message and an exit status rather than a signal.
static void catch_signals(void) {
  static char stack[65536]; // For when the usual one has overflowed.
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
  for (size_t i = 0; i < COUNT_OF(crashes); i++)
    sigaction(crashes[i], &(struct sigaction){.sa_handler = report_crash, .sa_flags = SA_ONSTACK}, NULL);
  (void)signal(SIGPIPE, SIG_IGN);
  (void)signal(SIGXFSZ, SIG_IGN);
}

static Status perform(Cli *cli) {
  static Status (*const commands[COMMAND_COUNT])(Cli *) = {[COMMAND_TARGETS] = command_targets,
                                                           [COMMAND_EXPLAIN] = command_explain,
                                                           [COMMAND_COMPILE] = command_compile,
                                                           [COMMAND_RUN] = command_run};
  Status status = STATUS_DONE;
  if (cli->help)
    print_help(cli);
  else
    status = commands[cli->command](cli);
  if (status)
    return status;
  if (fflush(stdout) != 0 || ferror(stdout))
    return refuse("cannot write to the standard output: %s", strerror(errno));
  int error = file_commit(&cli->staged);
  return error ? refuse("cannot write '%s': %s", cli->staged.at[cli->staged.count - 1].path, strerror(error))
               : STATUS_DONE;
}

int main(int count, char **words) {
  catch_signals();
  if (count == 2 && strcmp(words[1], "--version") == 0) {
    printf("dotptx %s\n", dotptx_version());
    return STATUS_DONE;
  }
  Arena arena = {0};
  Cli cli = {.arena = &arena, .compiler = dotptx_compiler_create()};
  Status status = parse_command_line(&cli, count - 1, words + 1);
  if (!status)
    status = perform(&cli);
  file_discard(&cli.staged);
  dotptx_compiler_free(cli.compiler);
  arena_free(&arena);
  return (int)status;
}
