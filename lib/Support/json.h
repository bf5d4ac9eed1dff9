// Writes indented JSON. Each call adds one value: under `key` in an object, or with a NULL key anywhere else.
#ifndef DOTPTX_SUPPORT_JSON_H
#define DOTPTX_SUPPORT_JSON_H

#include "Support/text.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct {
  Text text; // Ends in a newline once the outermost value is closed.
  int depth;
  bool has_value; // In the innermost open object or list.
} Json;

void json_open(Json *json, const char *key, char bracket); // '{' or '['
void json_close(Json *json, char bracket);                 // '}' or ']'
// NULL becomes null, and bytes that are no UTF-8 become U+FFFD.
void json_string(Json *json, const char *key, const char *value);
void json_integer(Json *json, const char *key, int64_t value);
void json_verbatim(Json *json, const char *key, const char *value); // JSON already, which is indented to fit.
void json_bool(Json *json, const char *key, bool value);
void json_strings(Json *json, const char *key, const char *const *values, size_t count);
void json_integers(Json *json, const char *key, const uint32_t *values, size_t count);

#endif
