// Runs a program with its words as they are, within limits, and leaves nothing of it behind.
#ifndef DOTPTX_TOOLCHAIN_PROCESS_H
#define DOTPTX_TOOLCHAIN_PROCESS_H

#include "Support/file.h"

#include <stdatomic.h>

// How a tool's work ended, whether it is a program or a library.
typedef struct {
  enum {
    RUN_SUCCEEDED,
    RUN_REFUSED,  // The log says why.
    RUN_UNSUITED, // It could not be started, or cannot do such work. Another tool may.
    RUN_NO_ROOM,  // Its files could not be written.
    RUN_CRASHED,
    RUN_TIMED_OUT,
    RUN_CANCELLED,
  } end;
  const char *log;     // What it printed. Never NULL.
  const char *trouble; // What befell it, if it neither succeeded nor refused.
  Bytes output;
} Run;

Run run_ended(int end, Arena *arena, const char *format, ...) __attribute__((format(printf, 3, 4)));

// What lets another thread, or a signal handler, stop the programs.
typedef struct {
  atomic_int running;
  atomic_bool cancelled;
} Supervisor;

typedef struct {
  const char *name;
  Bytes bytes;
} ProcessInput;

typedef struct {
  VEC(const char *) words;  // The first is the program's absolute path.
  VEC(ProcessInput) inputs; // Files for the temporary folder in which it runs.
  const char *output;       // The file to read back, or NULL.
  uint32_t timeout_seconds; // 0 chooses one by the size of the inputs.
} Process;

#define ADD_WORDS(arena, process, ...)                                                                       \
  process_add_words(arena, process, (const char *const[]){__VA_ARGS__},                                      \
                    COUNT_OF(((const char *const[]){__VA_ARGS__})))
void process_add_words(Arena *arena, Process *process, const char *const *words, size_t count);
Run process_run(Arena *arena, Supervisor *supervisor, const Process *process);

#endif
