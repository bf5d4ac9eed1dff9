#include "Support/encoding.h"
#include "expect.h"

static Arena arena;

static bool decodes(Bytes given, const char *expected, const char *complaint) {
  Bytes text;
  const char *problem = text_decode(&arena, given, &text);
  return strcmp(text.data, expected) == 0 && (complaint ? problem && strstr(problem, complaint) : !problem);
}
#define STOPS(bytes, expected, complaint) decodes((Bytes){bytes, sizeof(bytes) - 1}, expected, complaint)
#define BECOMES(bytes, expected) STOPS(bytes, expected, NULL)

int main(void) {
  EXPECT(BECOMES("", "") && BECOMES("\xff\xfe", "") && BECOMES("\xef\xbb\xbf", ""));
  EXPECT(BECOMES("\xef\xbb\xbfx\r\ny\rz\n", "x\ny\nz\n") && BECOMES("caf\xe9", "caf\xe9"));
  EXPECT(BECOMES("\xff\xfex\0\xe9\0\x0d\x54\x3d\xd8\x00\xde\r\0\n\0", "xé名😀\n"));
  EXPECT(BECOMES("\xfe\xff\0x\0\xe9\x54\x0d\xd8\x3d\xde\x00", "xé名😀"));
  EXPECT(STOPS("\xff\xfex\0y", "x", "at byte 4"));
  EXPECT(STOPS("\xff\xfex\0\x00\xde\0\0", "x", "at byte 4")); // Half of a surrogate pair
  arena_free(&arena);
  return expect_status();
}
