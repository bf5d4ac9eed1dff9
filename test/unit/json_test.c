#include "Support/json.h"
#include "expect.h"

static bool is_quoted_as(const char *value, const char *expected) {
  Arena arena = {0};
  Json json = {.text.arena = &arena};
  json_string(&json, NULL, value);
  bool same = strcmp(json.text.chars, expected) == 0;
  arena_free(&arena);
  return same;
}

int main(void) {
  EXPECT(is_quoted_as("a\"b\\c\n\t", "\"a\\\"b\\\\c\\n\\u0009\""));
  EXPECT(is_quoted_as("é名😀", "\"é名😀\""));
  EXPECT(is_quoted_as("caf\xe9", "\"caf\\ufffd\""));                 // Latin-1
  EXPECT(is_quoted_as("\xc0\x80", "\"\\ufffd\\ufffd\""));            // Overlong
  EXPECT(is_quoted_as("\xed\xa0\x80", "\"\\ufffd\\ufffd\\ufffd\"")); // A surrogate
  EXPECT(is_quoted_as(NULL, "null"));
  return expect_status();
}
