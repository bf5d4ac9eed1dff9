// Whole files. Each function returns 0 or an errno value.
#ifndef DOTPTX_SUPPORT_FILE_H
#define DOTPTX_SUPPORT_FILE_H

#include "Support/arena.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct {
  char *data;
  size_t size;
} Bytes;

static inline Bytes bytes_of(const char *string) { return (Bytes){(char *)string, strlen(string)}; }
static inline bool bytes_hold(Bytes bytes, uint64_t offset, uint64_t size) {
  return offset <= bytes.size && size <= bytes.size - offset;
}
// A NUL follows the last byte, here and in what is read from a file.
static inline Bytes bytes_copy(Arena *arena, Bytes bytes) {
  return (Bytes){arena_string(arena, bytes.data, bytes.size), bytes.size};
}

// More bytes than the limit give EFBIG, and more than there is memory for ENOMEM.
int file_read(Arena *arena, const char *path, size_t limit, Bytes *out);
int file_read_descriptor(Arena *arena, int descriptor, size_t limit, Bytes *out);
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
