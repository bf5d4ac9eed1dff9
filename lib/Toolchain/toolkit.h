// Finds NVIDIA's programs, libraries and files. Any thread may ask.
#ifndef DOTPTX_TOOLCHAIN_TOOLKIT_H
#define DOTPTX_TOOLCHAIN_TOOLKIT_H

#include "Support/text.h"

#include <pthread.h>

typedef enum {
  TOOL_PTXAS,
  TOOL_NVLINK,
  TOOL_FATBINARY,
  TOOL_LIBDEVICE,
  TOOL_NVJITLINK,
  TOOL_NVPTXCOMPILER,
  TOOL_NVFATBIN,
  TOOL_COUNT
} Tool;

// All zeros is a toolkit that has not looked for anything yet.
typedef struct {
  const char *cuda_path; // Roots that replace the search, with colons between; or NULL.
  pthread_mutex_t mutex;
  Arena arena;
  Strings copies[TOOL_COUNT];
  size_t steps_taken[TOOL_COUNT];
} Toolkit;

void toolkit_free(Toolkit *toolkit);

// The copies of a tool, the preferred one first; NULL past the last. The search goes only as far as it must.
const char *toolkit_at(Toolkit *toolkit, Tool tool, size_t index);
Strings toolkit_find(Toolkit *toolkit, Tool tool); // All of them.
// Whether the user has named the very file, through its variable.
bool toolkit_is_chosen(Tool tool);
// Says that there is none, and what to do about it.
const char *toolkit_missing(Arena *arena, const Toolkit *toolkit, Tool tool);
// Changes when the file is replaced, and costs less than asking it for its version.
const char *toolkit_fingerprint(Arena *arena, const char *path);

#endif
