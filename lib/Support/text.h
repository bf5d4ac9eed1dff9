// A string that grows in an arena.
#ifndef DOTPTX_SUPPORT_TEXT_H
#define DOTPTX_SUPPORT_TEXT_H

#include "Support/arena.h"

typedef struct {
  Arena *arena;
  char *chars; // Ends in a NUL once anything has been added.
  size_t length, capacity;
} Text;

void text_append(Text *text, const char *chars, size_t length);
void text_printf(Text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
const char *text_chars(const Text *text); // Never NULL.

#endif
