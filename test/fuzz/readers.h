// Each reader takes any bytes. It must not crash, leak or hang, and what it accepts must be fit to use.
#ifndef DOTPTX_TEST_FUZZ_READERS_H
#define DOTPTX_TEST_FUZZ_READERS_H

#include "Support/file.h"

void read_ptx(Arena *arena, Bytes input);
void read_ttir(Arena *arena, Bytes input);
void read_npy(Arena *arena, Bytes input);
void read_binary(Arena *arena, Bytes input);
void read_cache_entry(Arena *arena, Bytes input);
void read_target(Arena *arena, Bytes input);
void read_log(Arena *arena, Bytes input);

Bytes edit_words(Arena *arena, Bytes text, unsigned seed);

static inline bool same_bytes(Bytes one, Bytes other) {
  return one.size == other.size && (!one.size || memcmp(one.data, other.data, one.size) == 0);
}

#endif
