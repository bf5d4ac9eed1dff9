// Finds and runs NVIDIA's programs.
#ifndef DOTPTX_TOOLCHAIN_TOOLKIT_H
#define DOTPTX_TOOLCHAIN_TOOLKIT_H

#include "Support/file.h"

typedef enum { TOOL_PTXAS, TOOL_FATBINARY, TOOL_LIBDEVICE, TOOL_COUNT } Tool;

typedef VEC(const char *) Paths;

// All zeros but the arena is a toolkit that has not looked for anything yet.
typedef struct {
  Arena *arena;
  Paths copies[TOOL_COUNT];
} Toolkit;

// Every copy of a tool, the preferred one first.
Paths toolkit_find(Toolkit *toolkit, Tool tool);
// Says that there is none, and what to do about it.
const char *toolkit_missing(Arena *arena, Tool tool);
// Changes when the file is replaced, and costs less than asking it for its version.
const char *toolkit_fingerprint(Arena *arena, const char *path);

typedef struct {
  const char *name;
  Bytes bytes;
} ToolInput;

typedef struct {
  bool succeeded;
  const char *log; // What it printed, or why it could not be started.
  Bytes output;
} ToolRun;

// Runs a program in a temporary folder that holds the inputs, and reads the file `output` back unless that is
// NULL. `words` begins with the program's absolute path, and ends with NULL.
ToolRun toolkit_run(Arena *arena, const char *const *words, const ToolInput *inputs, size_t input_count,
                    const char *output);

#endif
