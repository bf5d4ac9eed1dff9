// What the programs in this folder share. Each stops at its first failure, and names the line.
#ifndef DOTPTX_TEST_REQUIRE_H
#define DOTPTX_TEST_REQUIRE_H

#include <dotptx/dotptx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((noreturn)) static inline void fail_at(int line, const char *what) {
  printf("line %d: %s\n", line, what);
  exit(1);
}

static inline void require_done_at(int line, const dotptx_error *error) {
  if (error)
    fail_at(line, dotptx_error_message(error));
}

// A kind of 0 asks for no error.
static inline void require_error_at(int line, dotptx_error *error, dotptx_error_kind kind,
                                    const char *words) {
  if (error ? dotptx_error_get_kind(error) != kind || !strstr(dotptx_error_message(error), words) : kind)
    fail_at(line, error ? dotptx_error_message(error) : "there was no error");
  dotptx_error_free(error);
}

#define REQUIRE(condition) ((condition) ? (void)0 : fail_at(__LINE__, #condition))
#define REQUIRE_ERROR(call, kind, words) require_error_at(__LINE__, call, kind, words)
#define REQUIRE_DONE(call) require_done_at(__LINE__, call)

// A text file of up to a megabyte. The caller frees it.
static inline char *read_text(const char *path) {
  enum { MOST_BYTES = 1 << 20 };
  char *text = calloc(MOST_BYTES + 1, 1);
  FILE *file = fopen(path, "rb");
  REQUIRE(text && file && fread(text, 1, MOST_BYTES, file) > 0 && fclose(file) == 0);
  return text;
}

#endif
