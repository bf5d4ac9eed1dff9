// Memory that is released all at once, and growable arrays on top of it.
#ifndef DOTPTX_SUPPORT_ARENA_H
#define DOTPTX_SUPPORT_ARENA_H

#include <stdarg.h>
#include <stddef.h>

typedef struct ArenaChunk ArenaChunk;
typedef struct {
  ArenaChunk *chunks; // All zeros is an empty arena.
} Arena;

// Returns zeroed memory, aligned for any type. Running out of memory aborts.
void *arena_alloc(Arena *arena, size_t bytes);
void *arena_copy(Arena *arena, const void *data, size_t bytes);
char *arena_string(Arena *arena, const char *text, size_t length);
char *arena_format(Arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));
char *arena_vformat(Arena *arena, const char *format, va_list args) __attribute__((format(printf, 2, 0)));
void arena_adopt(Arena *arena, void *memory); // It came from malloc, and is now freed with the arena.
size_t arena_bytes(const Arena *arena);       // That it has taken from malloc, without what it has adopted.
void arena_free(Arena *arena);

#define NEW(arena, type, count) ((type *)arena_alloc(arena, sizeof(type) * (size_t)(count)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

// A growable array; all zeros is empty. Pushing may move the elements.
#define VEC(type)                                                                                            \
  struct {                                                                                                   \
    type *at;                                                                                                \
    size_t count, capacity;                                                                                  \
  }
#define PUSH(arena, vec, ...)                                                                                \
  ((vec).at = (__typeof__((vec).at))arena_grow(arena, (void *)(vec).at, (vec).count, &(vec).capacity,        \
                                               sizeof *(vec).at),                                            \
   (vec).at[(vec).count] = (__VA_ARGS__), (void)(vec).count++)

// Over a VEC that does not grow meanwhile: copies of its items, or pointers to them.
#define FOR_EACH(item, vec)                                                                                  \
  for (__typeof__(*(vec).at) *item##_at = (vec).at, item;                                                    \
       item##_at && item##_at < (vec).at + (vec).count && ((item) = *item##_at, 1); item##_at++)
#define FOR_EACH_AT(item, vec)                                                                               \
  for (__typeof__(*(vec).at) *item = (vec).at; (item) && (item) < (vec).at + (vec).count; (item)++)

void *arena_grow(Arena *arena, void *items, size_t count, size_t *capacity, size_t item_bytes);

#endif
