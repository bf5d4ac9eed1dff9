// A unit test states what it expects, and its main() ends with `return expect_status()`.
#ifndef DOTPTX_TEST_EXPECT_H
#define DOTPTX_TEST_EXPECT_H

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static int expect_failures;

static inline void expect_at(bool holds, const char *file, int line, const char *what) {
  if (!holds) {
    printf("%s:%d: failed: %s\n", file, line, what ? what : "NULL");
    expect_failures++;
  }
}

static inline bool contains(const char *text, const char *part) { return text && strstr(text, part); }
static inline int expect_status(void) { return expect_failures > 0; }

#define EXPECT(condition) expect_at(condition, __FILE__, __LINE__, #condition)

#endif
