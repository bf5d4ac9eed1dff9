// Whole files. Each function returns 0 or an errno value.
#ifndef DOTPTX_SUPPORT_FILE_H
#define DOTPTX_SUPPORT_FILE_H

#include "Support/arena.h"

#include <stdbool.h>

typedef struct {
  char *data;
  size_t size;
} Bytes;

// A NUL follows the last byte.
int file_read(Arena *arena, const char *path, Bytes *out);
int file_read_descriptor(Arena *arena, int descriptor, Bytes *out);
int file_write_descriptor(int descriptor, Bytes bytes);

// Files that appear together or not at all: each is written under a temporary name, then all are renamed.
typedef struct {
  const char *temporary, *path;
} StagedFile;
typedef VEC(StagedFile) StagedFiles;

// A device or a pipe cannot be renamed over, so it is written at once.
int file_stage(Arena *arena, StagedFiles *files, const char *path, Bytes bytes);
int file_commit(StagedFiles *files);
void file_discard(StagedFiles *files);
int file_write(Arena *arena, const char *path, Bytes bytes); // Stages and commits one file.

int file_make_directories(Arena *arena, const char *path);
bool file_is_staged(Arena *arena, const StagedFiles *files, const char *path); // Under any spelling.
bool file_is_same(const char *path, const char *other);                        // False if either is missing.

#endif
