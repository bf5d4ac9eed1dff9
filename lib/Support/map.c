#include "Support/map.h"

#include <stdint.h>
#include <string.h>

struct MapEntry {
  const void *key; // NULL in an unused entry.
  uint32_t key_bytes, hash;
  void *value;
};

static uint32_t hash_of(const void *key, size_t bytes) {
  uint64_t hash = bytes;
  for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
    uint64_t word = 0;
    memcpy(&word, (const char *)key + at, bytes - at < sizeof word ? bytes - at : sizeof word);
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    hash ^= hash >> 32;
  }
  return (uint32_t)hash;
}

static MapEntry *probe(const Map *map, const void *key, size_t bytes, uint32_t hash) {
  for (size_t at = hash;; at++) {
    MapEntry *entry = &map->entries[at & (map->capacity - 1)];
    if (!entry->key || (entry->hash == hash && entry->key_bytes == bytes && !memcmp(entry->key, key, bytes)))
      return entry;
  }
}

static void grow(Map *map) {
  Map old = *map;
  map->capacity = old.capacity ? 4 * old.capacity : 64;
  map->entries = NEW(map->arena, MapEntry, map->capacity);
  for (size_t i = 0; i < old.capacity; i++)
    if (old.entries[i].key)
      *probe(map, old.entries[i].key, old.entries[i].key_bytes, old.entries[i].hash) = old.entries[i];
}

void **map_slot(Map *map, const void *key, size_t key_bytes) {
  if (2 * map->count >= map->capacity)
    grow(map);
  uint32_t hash = hash_of(key, key_bytes);
  MapEntry *entry = probe(map, key, key_bytes, hash);
  if (!entry->key) {
    *entry = (MapEntry){arena_copy(map->arena, key, key_bytes), (uint32_t)key_bytes, hash, NULL};
    map->count++;
  }
  return &entry->value;
}

void *map_find(const Map *map, const void *key, size_t key_bytes) {
  return map->count ? probe(map, key, key_bytes, hash_of(key, key_bytes))->value : NULL;
}
