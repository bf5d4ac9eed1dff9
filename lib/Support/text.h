// A string that grows in an arena.
#ifndef DOTPTX_SUPPORT_TEXT_H
#define DOTPTX_SUPPORT_TEXT_H

#include "Support/arena.h"

#include <stdbool.h>

typedef struct {
  Arena *arena;
  char *chars; // Ends in a NUL once anything has been added.
  size_t length, capacity;
} Text;

void text_append(Text *text, const char *chars, size_t length);
void text_printf(Text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
const char *text_chars(const Text *text); // Never NULL.

bool has_prefix(const char *string, const char *prefix);
char *copy_string(Arena *arena, const char *string); // NULL stays NULL.
// One line of somebody else's bytes, cut short and made harmless to a terminal.
const char *text_printable(Arena *arena, const char *line);

typedef VEC(const char *) Strings;
// The items between separators, without the spaces around them. Empty ones are dropped, and NULL has none.
Strings split_list(Arena *arena, const char *list, char separator);

#endif
