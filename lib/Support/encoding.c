#include "Support/encoding.h"

#include <iconv.h>
#include <stdint.h>
#include <string.h>

// Leaves text that cannot be converted as it is, for the parser to refuse.
static void decode_utf16(Text *text) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if ((intptr_t)converter == -1)
    return;
  size_t unread = text->length, room = 2 * text->length;
  char *from = text->chars, *decoded = arena_alloc(text->arena, room + 1), *to = decoded;
  if (iconv(converter, &from, &unread, &to, &room) != (size_t)-1) {
    text->chars = decoded;
    text->length = (size_t)(to - decoded);
  }
  iconv_close(converter);
}

Text text_normalize(Arena *arena, const char *bytes, size_t length) {
  Text text = {.arena = arena, .chars = arena_string(arena, bytes, length), .length = length};
  if (strncmp(text.chars, "\xff\xfe", 2) == 0 || strncmp(text.chars, "\xfe\xff", 2) == 0)
    decode_utf16(&text);
  size_t kept = 0;
  for (size_t i = strncmp(text.chars, "\xef\xbb\xbf", 3) == 0 ? 3 : 0; i < text.length; i++) {
    if (text.chars[i] != '\r')
      text.chars[kept++] = text.chars[i];
    else if (text.chars[i + 1] != '\n')
      text.chars[kept++] = '\n';
  }
  if (kept && text.chars[kept - 1] == '\x1a')
    kept--;
  text.chars[kept] = '\0';
  text.length = kept;
  text.capacity = kept + 1;
  return text;
}
