#include "Support/json.h"

#include <ctype.h>

json_t *json_add(json_t *object, const JsonMember *members, size_t count) {
  for (size_t i = 0; i < count; i++)
    json_object_set_new(object, members[i].key, members[i].value);
  return object;
}

static json_t *ascii_part(const char *bytes) {
  Arena arena = {0};
  Text text = {.arena = &arena};
  for (const char *at = bytes; *at; at++)
    text_printf(&text, isascii(*at) ? "%c" : "\uFFFD", *at);
  json_t *value = json_string(text_chars(&text));
  arena_free(&arena);
  return value;
}

json_t *json_text(const char *string) {
  if (!string)
    return json_null();
  json_t *value = json_string(string);
  return value ? value : ascii_part(string);
}

json_t *json_texts(const char *const *strings, size_t count) {
  json_t *list = json_array();
  for (size_t i = 0; i < count; i++)
    json_array_append_new(list, json_text(strings[i]));
  return list;
}

json_t *json_numbers(const uint32_t *numbers, size_t count) {
  json_t *list = json_array();
  for (size_t i = 0; i < count; i++)
    json_array_append_new(list, json_integer(numbers[i]));
  return list;
}

static int append(const char *chars, size_t length, void *text) {
  text_append(text, chars, length);
  return 0;
}

const char *json_finish(Arena *arena, json_t *value) {
  Text text = {.arena = arena};
  json_dump_callback(value, append, &text, JSON_INDENT(2) | JSON_REAL_PRECISION(10));
  json_decref(value);
  text_append(&text, "\n", 1);
  return text.chars;
}

const char *json_finish_one_or_many(Arena *arena, json_t *list) {
  json_t *value = json_incref(json_array_size(list) == 1 ? json_array_get(list, 0) : list);
  json_decref(list);
  return json_finish(arena, value);
}
