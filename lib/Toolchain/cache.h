// A bounded cache on disk, shared between processes. Whatever goes wrong with it is only a miss.
#ifndef DOTPTX_TOOLCHAIN_CACHE_H
#define DOTPTX_TOOLCHAIN_CACHE_H

#include "Support/file.h"

#include <llvm-c/blake3.h>

typedef struct {
  llvm_blake3_hasher hasher;
} CacheKey;

// Begins a key that covers this very build of dotptx, so entries may hold structs as they lie in memory.
void cache_key_init(CacheKey *key, const char *kind);
void cache_key_add(CacheKey *key, const void *data, size_t size);
void cache_key_add_string(CacheKey *key, const char *string); // NULL counts as empty.

// An entry is a list of fields. Each has a NUL after it when it is read.
typedef VEC(Bytes) CacheEntry;

bool cache_load(Arena *arena, const CacheKey *key, CacheEntry *out);
void cache_store(Arena *arena, const CacheKey *key, CacheEntry entry);

#endif
