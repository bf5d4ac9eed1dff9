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
  size_t length = (size_t)vsnprintf(NULL, 0, format, args);
  va_end(args);
  va_start(args, format);
  (void)vsnprintf(extend(text, length), length + 1, format, args);
  va_end(args);
}

const char *text_chars(const Text *text) { return text->chars ? text->chars : ""; }
