#include "Support/encoding.h"

#include <stdint.h>
#include <string.h>

static void append_utf8(Text *text, uint32_t code) {
  int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  char bytes[4] = {(char)(trailing ? 0xff80U >> trailing | code >> 6 * trailing : code)};
  for (int i = 1; i <= trailing; i++)
    bytes[i] = (char)(0x80 | (code >> 6 * (trailing - i) & 0x3f));
  text_append(text, bytes, (size_t)trailing + 1);
}

// The text begins with a byte order mark, which becomes UTF-8's.
static Text decode_utf16(Text text) {
  const unsigned char *bytes = (const unsigned char *)text.chars;
  size_t low = bytes[0] == 0xfe;
  Text decoded = {.arena = text.arena, .chars = arena_alloc(text.arena, 1), .capacity = 1};
  uint32_t surrogate = 0;
  for (size_t i = 0; i + 1 < text.length; i += 2) {
    uint32_t unit = bytes[i + low] | (uint32_t)bytes[i + 1 - low] << 8;
    if ((unit & 0xfc00) == 0xd800)
      surrogate = unit & 0x3ff;
    else
      append_utf8(&decoded, (unit & 0xfc00) == 0xdc00 ? 0x10000 + (surrogate << 10) + (unit & 0x3ff) : unit);
  }
  return decoded;
}

Text text_normalize(Arena *arena, const char *bytes, size_t length) {
  Text text = {.arena = arena, .chars = arena_string(arena, bytes, length), .length = length};
  if (strncmp(text.chars, "\xff\xfe", 2) == 0 || strncmp(text.chars, "\xfe\xff", 2) == 0)
    text = decode_utf16(text);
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
