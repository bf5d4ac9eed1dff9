#include "Support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// A pipe does not tell its size, so its bytes gather outside the arena, where growing wastes nothing.
static int read_to_end(int descriptor, size_t limit, size_t capacity, Bytes *bytes) {
  for (size_t allocated = 0;;) {
    if (bytes->size == allocated) {
      allocated = allocated ? allocated + allocated / 2 : capacity;
      char *larger = realloc(bytes->data, allocated);
      if (!larger)
        return ENOMEM;
      bytes->data = larger;
    }
    ssize_t count = read(descriptor, bytes->data + bytes->size, allocated - bytes->size);
    if (count == 0 || (count < 0 && errno != EINTR))
      return count ? errno : 0;
    bytes->size += count > 0 ? (size_t)count : 0;
    if (bytes->size > limit)
      return EFBIG;
  }
}

int file_read_descriptor(Arena *arena, int descriptor, size_t limit, Bytes *out) {
  enum { SLACK = 4096 };
  struct stat status;
  if (fstat(descriptor, &status) != 0)
    return errno;
  if ((uint64_t)status.st_size > limit)
    return EFBIG;
  Bytes bytes = {0};
  int error = read_to_end(descriptor, limit, (size_t)status.st_size + SLACK, &bytes);
  if (error) {
    free(bytes.data);
    return error;
  }
  bytes.data[bytes.size] = '\0'; // The last read had room for at least a byte.
  arena_adopt(arena, bytes.data);
  *out = bytes;
  return 0;
}

int file_read(Arena *arena, const char *path, size_t limit, Bytes *out) {
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0)
    return errno;
  int error = file_read_descriptor(arena, descriptor, limit, out);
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
