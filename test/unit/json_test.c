#include "Support/json.h"
#include "expect.h"

static bool is_quoted_as(const char *value, const char *expected) {
  Arena arena = {0};
  const char *written = json_finish(&arena, JSON_OBJECT({"key", json_text(value)}));
  bool same = strcmp(written, arena_format(&arena, "{\n  \"key\": %s\n}\n", expected)) == 0;
  arena_free(&arena);
  return same;
}

int main(void) {
  EXPECT(is_quoted_as("a\"b\\c\n\t", "\"a\\\"b\\\\c\\n\\t\""));
  EXPECT(is_quoted_as("é名😀", "\"é名😀\""));
  EXPECT(is_quoted_as("caf\xe9", "\"caf\uFFFD\""));               // Latin-1
  EXPECT(is_quoted_as("\xed\xa0\x80", "\"\uFFFD\uFFFD\uFFFD\"")); // A surrogate
  EXPECT(is_quoted_as(NULL, "null"));
  return expect_status();
}
