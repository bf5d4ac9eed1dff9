// libFuzzer's entry points. It ignores flags with two dashes, so --reader=NAME chooses what to fuzz.
#include "readers.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
  const char *flag;
  void (*read)(Arena *arena, Bytes input);
} readers[] = {
    {"--reader=ptx", read_ptx},       {"--reader=ttir", read_ttir},         {"--reader=npy", read_npy},
    {"--reader=binary", read_binary}, {"--reader=cache", read_cache_entry}, {"--reader=target", read_target},
    {"--reader=log", read_log},
};

static void (*chosen)(Arena *arena, Bytes input);

int LLVMFuzzerInitialize(const int *count, char ***words) {
  for (int word = 1; word < *count; word++)
    for (size_t i = 0; i < COUNT_OF(readers); i++)
      chosen = strcmp((*words)[word], readers[i].flag) ? chosen : readers[i].read;
  if (chosen)
    return 0;
  for (size_t i = 0; i < COUNT_OF(readers); i++)
    (void)fprintf(stderr, "%s %s\n", i ? "   or" : "needs", readers[i].flag);
  exit(2);
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
  if ((chosen != read_ptx && chosen != read_ttir) || seed % 4 == 0)
    return LLVMFuzzerMutate(data, size, capacity);
  Arena arena = {0};
  Bytes edited = edit_words(&arena, (Bytes){(char *)data, size}, seed);
  if (edited.size && edited.size <= capacity) {
    size = edited.size;
    memcpy(data, edited.data, size);
  }
  arena_free(&arena);
  return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Arena arena = {0};
  chosen(&arena, (Bytes){(char *)data, size});
  arena_free(&arena);
  return 0;
}
