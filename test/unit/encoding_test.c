#include "Support/encoding.h"
#include "expect.h"

static Arena arena;
#define BECOMES(bytes, expected)                                                                             \
  (strcmp(text_normalize(&arena, bytes, sizeof(bytes) - 1).chars, expected) == 0)

int main(void) {
  EXPECT(BECOMES("", "") && BECOMES("\xff\xfe", "") && BECOMES("\xef\xbb\xbf", ""));
  EXPECT(BECOMES("\xef\xbb\xbfx\r\ny\rz\n\x1a", "x\ny\nz\n"));
  EXPECT(BECOMES("\xff\xfex\0\xe9\0\x0d\x54\x3d\xd8\x00\xde\r\0\n\0", "xé名😀\n"));
  EXPECT(BECOMES("\xfe\xff\0x\0\xe9\x54\x0d\xd8\x3d\xde\x00", "xé名😀"));
  arena_free(&arena);
  return expect_status();
}
