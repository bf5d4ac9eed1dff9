#include "Support/text.h"

#include <stdio.h>
#include <string.h>

static char *extend(Text *text, size_t length) {
  if (text->length + length >= text->capacity) {
    text->capacity = 2 * (text->length + length) + 64;
    char *larger = arena_alloc(text->arena, text->capacity);
    text->chars = text->length ? memcpy(larger, text->chars, text->length) : larger;
  }
  text->length += length;
  text->chars[text->length] = '\0';
  return text->chars + text->length - length;
}

void text_append(Text *text, const char *chars, size_t length) {
  if (length)
    memcpy(extend(text, length), chars, length);
}

void text_printf(Text *text, const char *format, ...) {
  va_list args;
  va_start(args, format);
  size_t room = text->capacity - text->length;
  size_t length = (size_t)vsnprintf(room ? text->chars + text->length : NULL, room, format, args);
  va_end(args);
  if (length < room) {
    text->length += length;
    return;
  }
  va_start(args, format);
  (void)vsnprintf(extend(text, length), length + 1, format, args);
  va_end(args);
}

const char *text_chars(const Text *text) { return text->chars ? text->chars : ""; }

bool has_prefix(const char *string, const char *prefix) {
  return strncmp(string, prefix, strlen(prefix)) == 0;
}

char *copy_string(Arena *arena, const char *string) {
  return string ? arena_string(arena, string, strlen(string)) : NULL;
}

Strings split_list(Arena *arena, const char *list, char separator) {
  Strings items = {0};
  while (list && *list) {
    const char *start = list + strspn(list, " "), *end = strchrnul(start, separator);
    list = *end ? end + 1 : end;
    while (end > start && end[-1] == ' ')
      end--;
    if (end > start)
      PUSH(arena, items, arena_string(arena, start, (size_t)(end - start)));
  }
  return items;
}

const char *text_printable(Arena *arena, const char *line) {
  enum { MAX_COLUMNS = 300 };
  char *copy = arena_format(arena, "%.*s%s", MAX_COLUMNS, line, strlen(line) > MAX_COLUMNS ? "..." : "");
  for (char *at = copy; *at; at++)
    if (*at < ' ' || *at > '~')
      *at = '?';
  return copy;
}
