// A launch's arguments as words of a command line, and the files that they name. Each function returns NULL,
// or what is wrong.
#ifndef DOTPTX_RUNTIME_ARGUMENTS_H
#define DOTPTX_RUNTIME_ARGUMENTS_H

#include "Runtime/npy.h"

#include <dotptx/dotptx.h>

typedef struct {
  const char *path;
  NpyArray array;
} ArgumentFile;

typedef struct {
  Arena *arena;
  VEC(dotptx_arg) args;
  VEC(ArgumentFile) files; // Each only once, however often it is named.
  uint64_t bytes;          // Of all the buffers.
} Arguments;

const char *arguments_add(Arguments *arguments, const char *word);

// Checks, before anything runs, that saving to the folder would lose neither an input nor a result.
const char *arguments_check_folder(const Arguments *arguments, const char *folder);
const char *arguments_stage_results(const Arguments *arguments, const char *folder, StagedFiles *staged);

#endif
