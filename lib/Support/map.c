#include "Support/map.h"

#include <stdint.h>
#include <string.h>

// Most keys are one address, so a key that fits in a word is held there, and not pointed to.
struct MapEntry {
  union {
    uint64_t word;
    const void *bytes;
  } key;
  uint32_t key_bytes, hash; // The hash is 0 in an unused entry.
  void *value;
};

enum { WORD = sizeof(uint64_t) };

static inline uint64_t word_at(const void *key, size_t bytes) {
  uint64_t word = 0;
  if (bytes >= WORD)
    memcpy(&word, key, WORD);
  else
    for (size_t i = 0; i < bytes; i++)
      word = word << 8 | ((const unsigned char *)key)[i];
  return word;
}

static inline uint32_t hash_of(const void *key, size_t bytes) {
  uint64_t hash = bytes;
  for (size_t at = 0; at < bytes; at += WORD) {
    hash = (hash ^ word_at((const char *)key + at, bytes - at)) * 0x9e3779b97f4a7c15U;
    hash ^= hash >> 32;
  }
  return (uint32_t)hash | 1U << 31;
}

static inline MapEntry *probe(const Map *map, const void *key, size_t bytes, uint32_t hash) {
  for (size_t at = hash;; at++) {
    MapEntry *entry = &map->entries[at & (map->capacity - 1)];
    if (!entry->hash ||
        (entry->hash == hash && entry->key_bytes == bytes &&
         (bytes <= WORD ? entry->key.word == word_at(key, bytes) : !memcmp(entry->key.bytes, key, bytes))))
      return entry;
  }
}

static void grow(Map *map) {
  Map old = *map;
  map->capacity = old.capacity ? 4 * old.capacity : 16;
  map->entries = NEW(map->arena, MapEntry, map->capacity);
  for (size_t i = 0; i < old.capacity; i++) {
    if (!old.entries[i].hash)
      continue;
    size_t at = old.entries[i].hash;
    while (map->entries[at & (map->capacity - 1)].hash)
      at++;
    map->entries[at & (map->capacity - 1)] = old.entries[i];
  }
}

static inline void **slot_for(Map *map, const void *key, size_t bytes) {
  if (4 * map->count >= 3 * map->capacity)
    grow(map);
  uint32_t hash = hash_of(key, bytes);
  MapEntry *entry = probe(map, key, bytes, hash);
  if (!entry->hash) {
    *entry = (MapEntry){{word_at(key, bytes)}, (uint32_t)bytes, hash, NULL};
    if (bytes > WORD)
      entry->key.bytes = arena_copy(map->arena, key, bytes);
    map->count++;
  }
  return &entry->value;
}

static inline void *value_for(const Map *map, const void *key, size_t bytes) {
  return map->count ? probe(map, key, bytes, hash_of(key, bytes))->value : NULL;
}

void **map_slot(Map *map, const void *key, size_t key_bytes) { return slot_for(map, key, key_bytes); }
void *map_find(const Map *map, const void *key, size_t key_bytes) { return value_for(map, key, key_bytes); }
void *map_get(const Map *map, const void *key) { return value_for(map, (const void *)&key, sizeof key); }
void map_set(Map *map, const void *key, void *value) {
  *slot_for(map, (const void *)&key, sizeof key) = value;
}
