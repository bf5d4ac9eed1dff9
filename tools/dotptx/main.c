#include "cli.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static Cli *current;
static volatile sig_atomic_t interruption;

static void report_crash(int number) {
  (void)number;
  file_discard(&current->staged);
  static const char message[] = "dotptx: error: internal error, or out of memory; please report this input\n";
  (void)!write(STDERR_FILENO, message, sizeof message - 1);
  _exit(STATUS_REFUSED);
}

static void end_by(int number) {
  file_discard(&current->staged);
  (void)signal(number, SIG_DFL);
  (void)raise(number);
}

// A running assembler is stopped and cleared away first, which the compiler does outside this handler.
static void interrupt(int number) {
  interruption = number;
  if (!current->compiler || !dotptx_compiler_cancel(current->compiler))
    end_by(number);
}

// Whatever goes wrong, the caller gets a message and an exit status rather than a signal.
static void catch_signals(void) {
  static char stack[65536]; // For when the usual one has overflowed.
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
  for (size_t i = 0; i < COUNT_OF(crashes); i++)
    sigaction(crashes[i], &(struct sigaction){.sa_handler = report_crash, .sa_flags = SA_ONSTACK}, NULL);
  static const int requests[] = {SIGINT, SIGTERM, SIGHUP};
  for (size_t i = 0; i < COUNT_OF(requests); i++) {
    struct sigaction inherited;
    if (sigaction(requests[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
      sigaction(requests[i], &(struct sigaction){.sa_handler = interrupt, .sa_flags = SA_RESTART}, NULL);
  }
  (void)signal(SIGPIPE, SIG_IGN);
  (void)signal(SIGXFSZ, SIG_IGN);
}

static Status perform(Cli *cli) {
  cli->compiler_options.size = sizeof cli->compiler_options;
  cli->compiler_options.warn = print_warning;
  Status status = check(dotptx_compiler_create_with(&cli->compiler_options, &cli->compiler));
  if (!status)
    status = perform_command(cli);
  if (interruption)
    end_by(interruption);
  if (status)
    return status;
  if (fflush(stdout) != 0 || ferror(stdout))
    return refuse("cannot write to the standard output: %s", strerror(errno));
  int error = file_commit(&cli->staged);
  return error ? refuse("cannot write '%s': %s", cli->staged.at[cli->staged.count - 1].path, strerror(error))
               : STATUS_DONE;
}

int main(int count, char **words) {
  if (count == 2 && strcmp(words[1], "--version") == 0) {
    printf("dotptx %s\n", dotptx_version());
    return STATUS_DONE;
  }
  static Arena arena;
  static Cli cli = {.arena = &arena};
  current = &cli;
  catch_signals();
  Status status = parse_command_line(&cli, count - 1, words + 1);
  if (!status)
    status = perform(&cli);
  file_discard(&cli.staged);
  return (int)status; // Freeing the compiler would only take time.
}
