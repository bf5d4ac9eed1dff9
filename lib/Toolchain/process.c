#include "Toolchain/process.h"

#include "Support/clock.h"
#include "Support/heap.h"
#include "Support/text.h"

#include <dotptx/dotptx.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_LOG_BYTES = 16 << 20, BASE_SECONDS = 45, BYTES_PER_SECOND = 5000, POLL_MILLISECONDS = 50 };

Run run_ended(int end, Arena *arena, const char *format, ...) {
  va_list args;
  va_start(args, format);
  Run run = {.end = end, .log = "", .trouble = arena_vformat(arena, format, args)};
  va_end(args);
  return run;
}

void process_add_words(Arena *arena, Process *process, const char *const *words, size_t count) {
  for (size_t i = 0; i < count; i++)
    PUSH(arena, process->words, words[i]);
}

// glibc has this from 2.29. Before that, a shell must enter the folder.
extern int spawn_in_folder(posix_spawn_file_actions_t *actions,
                           const char *folder) __asm__("posix_spawn_file_actions_addchdir_np")
    __attribute__((weak));

static char **command_line(Arena *arena, const Process *process, const char *folder) {
  Process whole = {0};
  if (!spawn_in_folder && access(process->words.at[0], X_OK) == 0)
    ADD_WORDS(arena, &whole, "/bin/sh", "-c", "cd -- \"$0\" >/dev/null && exec \"$@\"", folder);
  process_add_words(arena, &whole, process->words.at, process->words.count);
  PUSH(arena, whole.words, NULL);
  return (char **)whole.words.at;
}

// The child leads a process group, so that what it starts can be stopped with it. It inherits no ignored or
// blocked signal.
static int start(Arena *arena, const Process *process, const char *folder, int log, pid_t *child) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, log, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  if (spawn_in_folder)
    spawn_in_folder(&actions, folder);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all, none;
  sigfillset(&all);
  sigemptyset(&none);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
  char **words = command_line(arena, process, folder);
  int error = posix_spawn(child, words[0], &actions, &attributes, words, heap_environment_for_child(arena));
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

// Waits briefly for more of the log. Returns how many bytes came, or -1 at its end.
static ssize_t read_log(int descriptor, int milliseconds, Text *log) {
  if (poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, milliseconds) <= 0)
    return 0;
  char chunk[16384];
  ssize_t count = read(descriptor, chunk, sizeof chunk);
  for (ssize_t i = 0; i < count; i++)
    chunk[i] = chunk[i] ? chunk[i] : '?';
  text_append(log, chunk, count > 0 ? (size_t)count : 0);
  return count > 0 ? count : count < 0 && errno == EINTR ? 0 : -1;
}

// Where the host process ignores SIGCHLD there is no status to be had, and only the output file tells.
static bool has_ended(pid_t child, int *status) {
  pid_t found = waitpid(child, status, WNOHANG);
  return found > 0 || (found < 0 && errno != EINTR);
}

static Run verdict_of(Arena *arena, int status) {
  if (!WIFSIGNALED(status))
    return (Run){.end = status ? RUN_REFUSED : RUN_SUCCEEDED};
  if (WTERMSIG(status) == SIGXFSZ)
    return run_ended(RUN_NO_ROOM, arena, "cannot write its output: %s", strerror(EFBIG));
  return run_ended(RUN_CRASHED, arena, "was stopped by signal %d", WTERMSIG(status));
}

static Run watch(Arena *arena, const Supervisor *supervisor, pid_t child, int descriptor, uint32_t seconds,
                 Text *log) {
  double deadline = seconds_now() + seconds, log_ended = 0;
  int status = 0;
  Run stopped = {0};
  while (!stopped.end) {
    if (log_ended)
      pause_since(log_ended);
    else if (read_log(descriptor, POLL_MILLISECONDS, log) < 0)
      log_ended = seconds_now();
    if (has_ended(child, &status)) {
      while (log->length <= MAX_LOG_BYTES && read_log(descriptor, 0, log) > 0)
        ;
      return verdict_of(arena, status);
    }
    if (supervisor->cancelled)
      stopped = run_ended(RUN_CANCELLED, arena, "was cancelled");
    else if (log->length > MAX_LOG_BYTES)
      stopped =
          run_ended(RUN_CRASHED, arena, "printed more than %d MiB, and was stopped", MAX_LOG_BYTES >> 20);
    else if (seconds_now() > deadline)
      stopped =
          run_ended(RUN_TIMED_OUT, arena,
                    "timed out after %u s, and was stopped; --assembler-timeout allows it longer", seconds);
  }
  kill(-child, SIGKILL);
  while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
    ;
  return stopped;
}

static uint32_t time_allowed(const Process *process) {
  const char *variable = getenv("DOTPTX_ASSEMBLER_TIMEOUT");
  unsigned long seconds = process->timeout_seconds ? process->timeout_seconds
                          : variable               ? strtoul(variable, NULL, 10)
                                                   : 0;
  size_t bytes = 0;
  FOR_EACH (input, process->inputs)
    bytes += input.bytes.size;
  return (uint32_t)(seconds ? seconds : BASE_SECONDS + bytes / BYTES_PER_SECOND);
}

static Run run_in(Arena *arena, const Supervisor *supervisor, const Process *process, const char *folder) {
  FOR_EACH_AT (input, process->inputs) {
    int error = file_write(arena, arena_format(arena, "%s/%s", folder, input->name), input->bytes);
    if (error)
      return run_ended(RUN_NO_ROOM, arena,
                       "cannot be given its input in '%s': %s; set TMPDIR to another place", folder,
                       strerror(error));
  }
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0)
    return run_ended(RUN_UNSUITED, arena, "cannot be run: %s", strerror(errno));
  pid_t child;
  int error = start(arena, process, folder, ends[1], &child);
  close(ends[1]);
  Text log = {.arena = arena};
  Run run = error ? run_ended(RUN_UNSUITED, arena, "cannot be run: %s", strerror(error))
                  : watch(arena, supervisor, child, ends[0], time_allowed(process), &log);
  close(ends[0]);
  if (run.end == RUN_SUCCEEDED && process->output &&
      file_read(arena, arena_format(arena, "%s/%s", folder, process->output), DOTPTX_MAX_BINARY_BYTES,
                &run.output) != 0)
    run = run_ended(RUN_CRASHED, arena, "wrote no output");
  run.log = text_chars(&log);
  return run;
}

// NVIDIA's programs do not notice a full disk: they leave a short file, or give some other reason.
static int check_room(Arena *arena, const char *folder) {
  enum { PROBE_BYTES = 8192 };
  return file_write(arena, arena_format(arena, "%s/room", folder),
                    (Bytes){arena_alloc(arena, PROBE_BYTES), PROBE_BYTES});
}

static int remove_item(const char *path, const struct stat *status, int type, struct FTW *place) {
  (void)status, (void)type, (void)place;
  (void)remove(path);
  return 0;
}

static Run run_in_new_folder(Arena *arena, const Supervisor *supervisor, const Process *process) {
  enum { OPEN_FOLDERS = 8 };
  const char *temporary = getenv("TMPDIR");
  if (!temporary || access(temporary, W_OK) != 0)
    temporary = "/tmp";
  char *folder = arena_format(arena, "%s/dotptx-XXXXXX", temporary);
  if (!mkdtemp(folder))
    return run_ended(RUN_NO_ROOM, arena, "cannot be given a folder in '%s': %s; set TMPDIR to another place",
                     temporary, strerror(errno));
  Run run = run_in(arena, supervisor, process, folder);
  int error = run.end != RUN_NO_ROOM && process->output ? check_room(arena, folder) : 0;
  if (error == ENOSPC || error == EDQUOT)
    run = run_ended(RUN_NO_ROOM, arena, "cannot write in '%s': %s; set TMPDIR to another place", temporary,
                    strerror(error));
  nftw(folder, remove_item, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
  return run;
}

Run process_run(Arena *arena, Supervisor *supervisor, const Process *process) {
  supervisor->running++;
  Run run = supervisor->cancelled ? run_ended(RUN_CANCELLED, arena, "was cancelled")
                                  : run_in_new_folder(arena, supervisor, process);
  supervisor->running--;
  return run;
}
