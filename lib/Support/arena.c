#include "Support/arena.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __SANITIZE_ADDRESS__ // A block of its own for each allocation lets the sanitizer see where it ends.
enum { CHUNK_BYTES = 0, GRAIN = 1 };
#else
enum { CHUNK_BYTES = 256 * 1024, GRAIN = alignof(max_align_t) };
#endif

typedef struct Adopted {
  struct Adopted *next;
  void *memory;
} Adopted;

struct ArenaChunk {
  ArenaChunk *next;
  size_t used, size;
  size_t total; // The sizes of this chunk and all after it.
  Adopted *adopted;
  alignas(max_align_t) char bytes[];
};

size_t arena_bytes(const Arena *arena) { return arena->chunks ? arena->chunks->total : 0; }

void *arena_alloc(Arena *arena, size_t bytes) {
  bytes = (bytes + GRAIN - 1) / GRAIN * GRAIN;
  ArenaChunk *chunk = arena->chunks;
  if (!chunk || chunk->size - chunk->used < bytes) {
    size_t size = bytes > CHUNK_BYTES ? bytes : CHUNK_BYTES;
    chunk = malloc(sizeof *chunk + size);
    if (!chunk)
      abort();
    *chunk = (ArenaChunk){.next = arena->chunks, .size = size, .total = arena_bytes(arena) + size};
    arena->chunks = chunk;
  }
  chunk->used += bytes;
  return memset(chunk->bytes + chunk->used - bytes, 0, bytes);
}

void *arena_copy(Arena *arena, const void *data, size_t bytes) {
  void *copy = arena_alloc(arena, bytes);
  return bytes ? memcpy(copy, data, bytes) : copy;
}

char *arena_string(Arena *arena, const char *text, size_t length) {
  char *copy = arena_alloc(arena, length + 1);
  return length ? memcpy(copy, text, length) : copy;
}

char *arena_vformat(Arena *arena, const char *format, va_list args) {
  char brief[512]; // Formatting is slow, and most texts need it only once.
  va_list again;
  va_copy(again, args);
  size_t size = (size_t)vsnprintf(brief, sizeof brief, format, again) + 1;
  va_end(again);
  if (size <= sizeof brief)
    return arena_copy(arena, brief, size);
  char *text = arena_alloc(arena, size);
  (void)vsnprintf(text, size, format, args);
  return text;
}

char *arena_format(Arena *arena, const char *format, ...) {
  va_list args;
  va_start(args, format);
  char *text = arena_vformat(arena, format, args);
  va_end(args);
  return text;
}

void *arena_grow(Arena *arena, void *items, size_t count, size_t *capacity, size_t item_bytes) {
  if (count < *capacity)
    return items;
  *capacity = count ? 2 * count : 8;
  void *larger = arena_alloc(arena, *capacity * item_bytes);
  return count ? memcpy(larger, items, count * item_bytes) : larger;
}

void arena_adopt(Arena *arena, void *memory) {
  Adopted *adopted = NEW(arena, Adopted, 1);
  *adopted = (Adopted){arena->chunks->adopted, memory};
  arena->chunks->adopted = adopted;
}

void arena_free(Arena *arena) {
  while (arena->chunks) {
    ArenaChunk *next = arena->chunks->next;
    for (const Adopted *adopted = arena->chunks->adopted; adopted; adopted = adopted->next)
      free(adopted->memory);
    free(arena->chunks);
    arena->chunks = next;
  }
}
