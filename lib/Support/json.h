// JSON is built and written by Jansson. These spare its callers the loops, and put the text in an arena.
#ifndef DOTPTX_SUPPORT_JSON_H
#define DOTPTX_SUPPORT_JSON_H

#include "Support/text.h"

#include <jansson.h>
#include <stdint.h>

typedef struct {
  const char *key;
  json_t *value;
} JsonMember;

// Returns the object, which takes over the values.
json_t *json_add(json_t *object, const JsonMember *members, size_t count);
#define JSON_ADD(object, ...)                                                                                \
  json_add(object, (JsonMember[]){__VA_ARGS__}, sizeof((JsonMember[]){__VA_ARGS__}) / sizeof(JsonMember))
#define JSON_OBJECT(...) JSON_ADD(json_object(), __VA_ARGS__)

// NULL gives null. A file's name need not be UTF-8; such a string has U+FFFD for each byte outside ASCII.
json_t *json_text(const char *string);
json_t *json_texts(const char *const *strings, size_t count);
json_t *json_numbers(const uint32_t *numbers, size_t count);

// Frees the value, and returns it as indented text that ends in a newline.
const char *json_finish(Arena *arena, json_t *value);
// The same, but a list of one stands for its item.
const char *json_finish_one_or_many(Arena *arena, json_t *list);

#endif
