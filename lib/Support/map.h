// A hash map from short byte strings to pointers, in an arena. It cannot be iterated, so the
// addresses that serve as keys never affect any output.
#ifndef DOTPTX_SUPPORT_MAP_H
#define DOTPTX_SUPPORT_MAP_H

#include "Support/arena.h"

typedef struct MapEntry MapEntry;
typedef struct {
  Arena *arena;
  MapEntry *entries;
  size_t count, capacity;
} Map;

// The value's place, holding NULL for a new key. It is valid until the next key is added.
void **map_slot(Map *map, const void *key, size_t key_bytes);
void *map_find(const Map *map, const void *key, size_t key_bytes); // NULL if absent.

// The same, for maps whose keys are addresses.
void *map_get(const Map *map, const void *key);
void map_set(Map *map, const void *key, void *value);

#endif
