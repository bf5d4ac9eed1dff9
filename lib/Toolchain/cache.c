// An entry's file is a checksum, then each field as a 64-bit size, its bytes and a NUL.
#include "Toolchain/cache.h"

#include "Support/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// Entries are spread over 256 folders by their first byte.
enum { FORMAT_VERSION = 1, ENTRIES_PER_FOLDER = 8, HASH_BYTES = 20 };

void cache_key_add(CacheKey *key, const void *data, size_t size) {
  llvm_blake3_hasher_update(&key->hasher, &size, sizeof size);
  llvm_blake3_hasher_update(&key->hasher, data, size);
}

void cache_key_add_string(CacheKey *key, const char *string) {
  cache_key_add(key, string, string ? strlen(string) : 0);
}

// The linker's build ID is among the notes of the program or library that holds this code.
static int add_own_notes(struct dl_phdr_info *object, size_t size, void *key) {
  (void)size;
  const ElfW(Phdr) *end = object->dlpi_phdr + object->dlpi_phnum;
  bool is_own = false;
  for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < end; segment++)
    is_own |= segment->p_type == PT_LOAD &&
              (uintptr_t)add_own_notes - (object->dlpi_addr + segment->p_vaddr) < segment->p_memsz;
  for (const ElfW(Phdr) *segment = object->dlpi_phdr; is_own && segment < end; segment++)
    if (segment->p_type == PT_NOTE)
      cache_key_add(key, (const void *)(object->dlpi_addr + segment->p_vaddr), segment->p_memsz);
  return is_own;
}

void cache_key_init(CacheKey *key, const char *kind) {
  llvm_blake3_hasher_init(&key->hasher);
  cache_key_add_string(key, kind);
  dl_iterate_phdr(add_own_notes, key);
}

static const char *cache_root(Arena *arena) {
  static const char *const places[][2] = {
      {"DOTPTX_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "/dotptx"}, {"HOME", "/.cache/dotptx"}};
  for (size_t i = 0; i < COUNT_OF(places); i++) {
    const char *base = getenv(places[i][0]);
    if (base && *base)
      return arena_format(arena, "%s%s", base, places[i][1]);
  }
  return NULL;
}

static char *entry_path(Arena *arena, const CacheKey *key) {
  const char *root = cache_root(arena);
  if (!root)
    return NULL;
  uint8_t hash[HASH_BYTES];
  llvm_blake3_hasher_finalize(&key->hasher, hash, sizeof hash);
  Text path = {.arena = arena};
  text_printf(&path, "%s/v%d/%02x/", root, FORMAT_VERSION, hash[0]);
  for (size_t i = 1; i < sizeof hash; i++)
    text_printf(&path, "%02x", hash[i]);
  return path.chars;
}

static void checksum(const CacheKey *key, Bytes file, uint8_t sum[HASH_BYTES]) {
  CacheKey summed = *key;
  cache_key_add(&summed, file.data + HASH_BYTES, file.size - HASH_BYTES);
  llvm_blake3_hasher_finalize(&summed.hasher, sum, HASH_BYTES);
}

bool cache_load(Arena *arena, const CacheKey *key, CacheEntry *out) {
  const char *path = entry_path(arena, key);
  Bytes file;
  if (!path || file_read(arena, path, &file) != 0 || file.size < HASH_BYTES)
    return false;
  uint8_t sum[HASH_BYTES];
  checksum(key, file, sum);
  if (memcmp(sum, file.data, HASH_BYTES) != 0)
    return false;
  *out = (CacheEntry){0};
  for (size_t at = HASH_BYTES; at < file.size;) {
    uint64_t size;
    memcpy(&size, file.data + at, sizeof size);
    PUSH(arena, *out, (Bytes){file.data + at + sizeof size, size});
    at += sizeof size + size + 1;
  }
  utimensat(AT_FDCWD, path, NULL, 0); // Marks it as recently used.
  return true;
}

// Removes the least recently used entry of a full folder.
static void make_room(Arena *arena, const char *path) {
  DIR *folder = opendir(path);
  if (!folder)
    return;
  const char *oldest = NULL;
  time_t oldest_time = 0;
  size_t count = 0;
  for (const struct dirent *item; (item = readdir(folder));) {
    const char *entry = arena_format(arena, "%s/%s", path, item->d_name);
    struct stat status;
    if (item->d_name[0] == '.' || stat(entry, &status) != 0)
      continue;
    if (count++ == 0 || status.st_mtime < oldest_time) {
      oldest = entry;
      oldest_time = status.st_mtime;
    }
  }
  closedir(folder);
  if (count >= ENTRIES_PER_FOLDER)
    unlink(oldest);
}

void cache_store(Arena *arena, const CacheKey *key, CacheEntry entry) {
  const char *path = entry_path(arena, key);
  if (!path)
    return;
  Text file = {.arena = arena};
  text_append(&file, (const char[HASH_BYTES]){0}, HASH_BYTES);
  for (size_t i = 0; i < entry.count; i++) {
    uint64_t size = entry.at[i].size;
    text_append(&file, (const char *)&size, sizeof size);
    text_append(&file, entry.at[i].data, size);
    text_append(&file, "", 1);
  }
  Bytes bytes = {file.chars, file.length};
  checksum(key, bytes, (uint8_t *)file.chars);

  const char *folder = arena_string(arena, path, (size_t)(strrchr(path, '/') - path));
  if (file_make_directories(arena, folder) != 0)
    return;
  make_room(arena, folder);
  file_write(arena, path, bytes);
}
