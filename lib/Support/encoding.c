#include "Support/encoding.h"

#include "Support/text.h"

#include <errno.h>
#include <iconv.h>

// iconv takes the order of the bytes from the mark, and drops that.
static const char *from_utf16(Arena *arena, Bytes given, Bytes *text) {
  size_t room = given.size / 2 * 3;
  *text = (Bytes){arena_alloc(arena, room + 1), 0};
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if ((intptr_t)converter == -1)
    return arena_format(arena, "it is UTF-16, which this system cannot convert: %s", strerror(errno));
  Bytes unread = given;
  char *end = text->data;
  iconv(converter, &unread.data, &unread.size, &end, &room);
  iconv_close(converter);
  text->size = (size_t)(end - text->data);
  return unread.size ? arena_format(arena, "it is marked as UTF-16, but has no whole character at byte %zu",
                                    given.size - unread.size)
                     : NULL;
}

// The parsers, and ptxas, count lines by LF.
static Bytes with_plain_line_ends(Bytes text) {
  size_t kept = 0;
  for (size_t i = 0; i < text.size; i++) {
    if (text.data[i] != '\r')
      text.data[kept++] = text.data[i];
    else if (text.data[i + 1] != '\n')
      text.data[kept++] = '\n';
  }
  text.data[kept] = '\0';
  return (Bytes){text.data, kept};
}

const char *text_decode(Arena *arena, Bytes given, Bytes *text) {
  static const char utf8_mark[] = "\xef\xbb\xbf";
  const char *problem = NULL;
  Bytes copy = bytes_copy(arena, given);
  if (has_prefix(copy.data, "\xff\xfe") || has_prefix(copy.data, "\xfe\xff"))
    problem = from_utf16(arena, given, &copy);
  else if (has_prefix(copy.data, utf8_mark))
    copy = (Bytes){copy.data + strlen(utf8_mark), copy.size - strlen(utf8_mark)};
  *text = with_plain_line_ends(copy);
  return problem;
}
