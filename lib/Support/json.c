#include "Support/json.h"

#include <inttypes.h>
#include <string.h>

// The length of the well-formed UTF-8 sequence of two or more bytes at `bytes`, or 0.
static size_t sequence_length(const unsigned char *bytes) {
  static const uint32_t lowest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
  if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
    return 0;
  size_t length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
  uint32_t code = bytes[0] & (0x7fU >> length);
  for (size_t i = 1; i < length; i++) {
    if ((bytes[i] & 0xc0) != 0x80)
      return 0;
    code = code << 6 | (bytes[i] & 0x3f);
  }
  bool is_surrogate = code >= 0xd800 && code < 0xe000;
  return code < lowest[length] || code > 0x10ffff || is_surrogate ? 0 : length;
}

static void quote(Text *text, const char *string) {
  text_append(text, "\"", 1);
  for (const unsigned char *at = (const unsigned char *)string; *at;) {
    size_t length = *at < 0x80 ? 1 : sequence_length(at);
    if (length == 0)
      text_printf(text, "\\ufffd");
    else if (*at == '"' || *at == '\\')
      text_printf(text, "\\%c", *at);
    else if (*at == '\n')
      text_printf(text, "\\n");
    else if (*at < ' ')
      text_printf(text, "\\u%04x", *at);
    else
      text_append(text, (const char *)at, length);
    at += length ? length : 1;
  }
  text_append(text, "\"", 1);
}

static void begin_value(Json *json, const char *key) {
  if (json->depth)
    text_printf(&json->text, "%s\n%*s", json->has_value ? "," : "", 2 * json->depth, "");
  if (key) {
    quote(&json->text, key);
    text_printf(&json->text, ": ");
  }
  json->has_value = true;
}

void json_open(Json *json, const char *key, char bracket) {
  begin_value(json, key);
  text_append(&json->text, &bracket, 1);
  json->depth++;
  json->has_value = false;
}

void json_close(Json *json, char bracket) {
  json->depth--;
  if (json->has_value)
    text_printf(&json->text, "\n%*s", 2 * json->depth, "");
  text_printf(&json->text, "%c%s", bracket, json->depth ? "" : "\n");
  json->has_value = true;
}

void json_string(Json *json, const char *key, const char *value) {
  begin_value(json, key);
  if (value)
    quote(&json->text, value);
  else
    text_printf(&json->text, "null");
}

void json_integer(Json *json, const char *key, int64_t value) {
  begin_value(json, key);
  text_printf(&json->text, "%" PRId64, value);
}

void json_verbatim(Json *json, const char *key, const char *value) {
  begin_value(json, key);
  for (const char *end; *value; value = end + (*end != '\0')) {
    end = strchrnul(value, '\n');
    text_append(&json->text, value, (size_t)(end - value));
    if (*end && end[1])
      text_printf(&json->text, "\n%*s", 2 * json->depth, "");
  }
}

void json_bool(Json *json, const char *key, bool value) {
  begin_value(json, key);
  text_printf(&json->text, "%s", value ? "true" : "false");
}

void json_strings(Json *json, const char *key, const char *const *values, size_t count) {
  json_open(json, key, '[');
  for (size_t i = 0; i < count; i++)
    json_string(json, NULL, values[i]);
  json_close(json, ']');
}

void json_integers(Json *json, const char *key, const uint32_t *values, size_t count) {
  begin_value(json, key);
  text_printf(&json->text, "[");
  for (size_t i = 0; i < count; i++)
    text_printf(&json->text, "%s%" PRIu32, i ? ", " : "", values[i]);
  text_printf(&json->text, "]");
}
