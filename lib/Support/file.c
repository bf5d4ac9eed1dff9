#include "Support/file.h"

#include "Support/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int file_read_descriptor(Arena *arena, int descriptor, Bytes *out) {
  struct stat status;
  if (fstat(descriptor, &status) != 0)
    return errno;

  Text text = {.arena = arena, .capacity = (size_t)status.st_size + 1};
  text.chars = arena_alloc(arena, text.capacity);
  for (;;) {
    char chunk[16384];
    ssize_t count = read(descriptor, chunk, sizeof chunk);
    if (count == 0)
      break;
    if (count > 0)
      text_append(&text, chunk, (size_t)count);
    else if (errno != EINTR)
      return errno;
  }
  *out = (Bytes){text.chars, text.length};
  return 0;
}

int file_read(Arena *arena, const char *path, Bytes *out) {
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0)
    return errno;
  int error = file_read_descriptor(arena, descriptor, out);
  close(descriptor);
  return error;
}

int file_write_descriptor(int descriptor, Bytes bytes) {
  for (size_t done = 0; done < bytes.size;) {
    ssize_t count = write(descriptor, bytes.data + done, bytes.size - done);
    if (count >= 0)
      done += (size_t)count;
    else if (errno != EINTR)
      return errno;
  }
  return 0;
}

static int write_and_close(int descriptor, Bytes bytes) {
  int error = file_write_descriptor(descriptor, bytes);
  return close(descriptor) != 0 && !error ? errno : error;
}

int file_stage(Arena *arena, StagedFiles *files, const char *path, Bytes bytes) {
  struct stat status;
  bool exists = stat(path, &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    int descriptor = open(path, O_WRONLY | O_CLOEXEC);
    return descriptor < 0 ? errno : write_and_close(descriptor, bytes);
  }
  char *resolved = realpath(path, NULL); // Write through a symbolic link, rather than replace it.
  if (resolved)
    path = arena_format(arena, "%s", resolved);
  free(resolved);

  const char *slash = strrchr(path, '/');
  int folder_length = slash ? (int)(slash + 1 - path) : 0;
  for (unsigned attempt = 0;; attempt++) {
    char *temporary = arena_format(arena, "%.*s.dotptx-%d-%zu-%u", folder_length, path, (int)getpid(),
                                   files->count, attempt);
    int descriptor =
        open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? status.st_mode & 0777 : 0666);
    if (descriptor >= 0) {
      PUSH(arena, *files, (StagedFile){temporary, path});
      return write_and_close(descriptor, bytes);
    }
    if (errno != EEXIST)
      return errno;
  }
}

int file_commit(StagedFiles *files) {
  for (; files->count; files->count--) {
    const StagedFile *file = &files->at[files->count - 1];
    if (rename(file->temporary, file->path) != 0)
      return errno;
  }
  return 0;
}

void file_discard(StagedFiles *files) {
  while (files->count)
    unlink(files->at[--files->count].temporary);
}

int file_write(Arena *arena, const char *path, Bytes bytes) {
  StagedFiles files = {0};
  int error = file_stage(arena, &files, path, bytes);
  if (!error)
    error = file_commit(&files);
  file_discard(&files);
  return error;
}

int file_make_directories(Arena *arena, const char *path) {
  char *partial = arena_format(arena, "%s/", path);
  for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    if (mkdir(partial, 0777) != 0 && errno != EEXIST)
      return errno;
    *slash = '/';
  }
  struct stat status;
  if (stat(path, &status) != 0)
    return errno;
  return S_ISDIR(status.st_mode) ? 0 : ENOTDIR;
}

bool file_is_same(const char *path, const char *other) {
  struct stat a, b;
  return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static const char *folder_of(Arena *arena, const char *path, const char **name) {
  const char *slash = strrchr(path, '/');
  *name = slash ? slash + 1 : path;
  return slash ? arena_string(arena, path, (size_t)(*name - path)) : ".";
}

bool file_is_staged(Arena *arena, const StagedFiles *files, const char *path) {
  const char *name, *folder = folder_of(arena, path, &name);
  for (size_t i = 0; i < files->count; i++) {
    const char *other_name, *other_folder = folder_of(arena, files->at[i].path, &other_name);
    if (file_is_same(path, files->at[i].path) ||
        (!strcmp(name, other_name) && file_is_same(folder, other_folder)))
      return true;
  }
  return false;
}
