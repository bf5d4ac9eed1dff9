// Edits that keep a text nearly well formed, so that they get past its parser. Random bytes seldom do.
#include "Support/text.h"
#include "readers.h"

#include <ctype.h>
#include <stdlib.h>

typedef VEC(Bytes) Pieces;

static size_t below(unsigned *seed, size_t limit) { return (size_t)rand_r(seed) % limit; }

static bool is_in_name(char c) { return isalnum((unsigned char)c) || c == '_' || c == ':'; }

// A number, a name, or one other character. The x of 64x32xf16 is one of the last.
static size_t word_length(Bytes text, size_t at) {
  const char *start = text.data + at;
  bool is_number = isdigit((unsigned char)*start), follows_number = at && isdigit((unsigned char)start[-1]);
  size_t length = 1;
  if (follows_number || !(is_in_name(*start) || *start == '%'))
    return length;
  while (at + length < text.size &&
         (is_number ? isdigit((unsigned char)start[length]) : is_in_name(start[length])))
    length++;
  return length - (length > 1 && start[length - 1] == ':');
}

static size_t line_length(Bytes text, size_t at) {
  const char *end = memchr(text.data + at, '\n', text.size - at);
  return end ? (size_t)(end + 1 - text.data) - at : text.size - at;
}

static Pieces cut(Arena *arena, Bytes text, size_t (*length)(Bytes, size_t)) {
  Pieces pieces = {0};
  for (size_t at = 0; at < text.size; at += pieces.at[pieces.count - 1].size)
    PUSH(arena, pieces, (Bytes){text.data + at, length(text, at)});
  return pieces;
}

static int kind_of_word(Bytes word) {
  unsigned char first = (unsigned char)*word.data;
  return isdigit(first) ? '0' : isalpha(first) && word.size > 1 ? 'a' : first == '%' ? '%' : 0;
}

// Of that kind if one is found soon, or of any kind if it is zero.
static Bytes *random_word(Pieces words, int kind, unsigned *seed) {
  enum { TRIES = 100 };
  Bytes *word = &words.at[below(seed, words.count)];
  for (int i = 0; i < TRIES && (kind ? kind_of_word(*word) != kind : !kind_of_word(*word)); i++)
    word = &words.at[below(seed, words.count)];
  return word;
}

// Replacing every occurrence keeps types and shapes in agreement.
static void replace_word(Pieces words, unsigned *seed) {
  static const char *const numbers[] = {"0",  "1",   "2",   "3",    "4",  "8",          "16",        "32",
                                        "64", "128", "256", "1024", "-1", "2147483647", "4294967296"};
  static const char *const types[] = {"i1",   "i8",  "i16", "i32",    "i64",  "f16",
                                      "bf16", "f32", "f64", "f8E5M2", "index"};
  Bytes *chosen = random_word(words, 0, seed), old = *chosen,
        replacement = *random_word(words, kind_of_word(old), seed);
  if (kind_of_word(old) == '0' && below(seed, 2))
    replacement = bytes_of(numbers[below(seed, COUNT_OF(numbers))]);
  for (size_t i = 0; i < COUNT_OF(types); i++)
    if (same_bytes(old, bytes_of(types[i])))
      replacement = bytes_of(types[below(seed, COUNT_OF(types))]);
  *chosen = replacement;
  for (size_t i = 0, count = below(seed, 2) ? words.count : 0; i < count; i++)
    if (same_bytes(words.at[i], old))
      words.at[i] = replacement;
}

static void edit_line(Pieces lines, unsigned *seed) {
  Bytes *one = &lines.at[below(seed, lines.count)], *other = &lines.at[below(seed, lines.count)], held = *one;
  size_t choice = below(seed, 3);
  *one = choice ? *other : bytes_of("");
  if (choice == 1)
    *other = held;
}

Bytes edit_words(Arena *arena, Bytes text, unsigned seed) {
  bool by_lines = !below(&seed, 4);
  Pieces pieces = cut(arena, text, by_lines ? line_length : word_length);
  if (!pieces.count)
    return text;
  (by_lines ? edit_line : replace_word)(pieces, &seed);
  Text edited = {.arena = arena};
  for (size_t i = 0; i < pieces.count; i++)
    text_append(&edited, pieces.at[i].data, pieces.at[i].size);
  return (Bytes){edited.chars, edited.length};
}
