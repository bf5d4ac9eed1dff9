// What Pallas prints with debug=True: a jaxpr, and then a module whose locations are in MLIR's "pretty" form,
// which its parser does not read. Lines stay where they are, so that places in messages stay true.
#include "Driver/Input/input.h"
#include "Support/text.h"

#include <ctype.h>

static const char heading[] = "The Triton module for pallas_call ";

static const char *next_line(const char *at) {
  at += strcspn(at, "\n");
  return at + (*at == '\n');
}

static const char *find_line(const char *text, const char *start) {
  while (*text && !has_prefix(text, start))
    text = next_line(text);
  return *text ? text : NULL;
}

static const char *skip_string(const char *at) {
  for (at++; *at && *at != '"' && *at != '\n'; at++)
    at += *at == '\\' && at[1];
  return at + (*at == '"');
}

static size_t digits_at(const char *at) { return strspn(at, "0123456789"); }

// These readers return what follows the location, or NULL if there is none. This one reads
// "file:3:4", "file:3:4 to :9" or "file:3:4 to 5:9".
static const char *read_place(Text *out, const char *at, const char *ends_of_name) {
  for (const char *colon = at; !strchr(ends_of_name, *colon); colon++) {
    size_t line = *colon == ':' && colon > at ? digits_at(colon + 1) : 0;
    if (!line || colon[1 + line] != ':' || !digits_at(colon + 2 + line))
      continue;
    const char *end = colon + 2 + line + digits_at(colon + 2 + line);
    if (has_prefix(end, " to "))
      end += strlen(" to ") + strspn(end + strlen(" to "), "0123456789:");
    text_append(out, "\"", 1);
    for (; at < colon; at++)
      text_printf(out, *at == '\\' ? "\\%c" : "%c", *at);
    text_printf(out, "\"%.*s", (int)(end - colon), colon);
    return end;
  }
  return NULL;
}

static const char *read_alias(Text *out, const char *at) {
  if (!has_prefix(at, "#loc"))
    return NULL;
  size_t length = strlen("#loc") + digits_at(at + strlen("#loc"));
  text_append(out, at, length);
  return at + length;
}

static const char *read_frame(Text *out, const char *at, bool is_definition) {
  if (has_prefix(at, "[unknown]")) {
    text_printf(out, "unknown");
    return at + strlen("[unknown]");
  }
  if (*at == '#')
    return read_alias(out, at);
  if (*at != '"')
    return read_place(out, at, is_definition ? "\n\"" : "\n\" ");
  const char *end = skip_string(at);
  text_append(out, at, (size_t)(end - at));
  if (*end != '(')
    return end;
  text_printf(out, "(");
  end = read_alias(out, end + 1);
  text_printf(out, ")");
  return end && *end == ')' ? end + 1 : NULL;
}

static const char *read_location(Text *out, const char *at, bool is_definition) {
  Text frame = {.arena = out->arena};
  if (!(at = read_frame(&frame, at, is_definition)))
    return NULL;
  bool wraps = *at == '\n';
  if (!has_prefix(at + wraps, " at ")) {
    text_printf(out, "loc(%s)", frame.chars);
    return at;
  }
  text_printf(out, "loc(callsite(%s%s at ", frame.chars, wraps ? "\n" : "");
  at = read_frame(out, at + wraps + strlen(" at "), is_definition);
  text_printf(out, "))");
  return at;
}

// A location follows an op or an argument, and never what leads to an attribute or an operand.
static const char *respell_location(Text *out, const char *at, bool is_definition) {
  Arena scratch = {0};
  Text location = {.arena = &scratch};
  const char *end = read_location(&location, at, is_definition);
  bool is_one = end && strchr("\n,)", *end);
  if (is_one)
    text_append(out, location.chars, location.length);
  arena_free(&scratch);
  return is_one ? end : NULL;
}

static bool may_start_location(const char *line, const char *at) {
  return at - line >= 2 && at[-1] == ' ' && !strchr(" ,", at[-2]) && (at[-2] == '=') == (*line == '#') &&
         (strchr("[\"#/<", *at) || isalpha((unsigned char)*at));
}

static const char *respell_line(Text *out, const char *line) {
  const char *at = line;
  while (*at && *at != '\n') {
    const char *end = may_start_location(line, at) ? respell_location(out, at, *line == '#') : NULL;
    if (!end) {
      end = *at == '"' ? skip_string(at) : at + 1;
      text_append(out, at, (size_t)(end - at));
    }
    at = end;
  }
  text_append(out, "\n", 1);
  return next_line(at);
}

static bool has_pretty_locations(const char *text) {
  const char *alias = find_line(text, "#loc"), *equals = alias ? strchr(alias, '=') : NULL;
  return equals ? !has_prefix(equals + 1 + strspn(equals + 1, " \t\n"), "loc")
                : strstr(text, " [unknown]\n") != NULL;
}

const char *read_pallas_log(Arena *arena, Bytes *text) {
  const char *title = find_line(text->data, heading), *at = text->data;
  if (title && find_line(next_line(title), heading))
    return "this log of Pallas holds several kernels; keep the part that is about one";
  if (!title && !has_pretty_locations(at))
    return NULL;
  Text out = {.arena = arena};
  for (; title && at <= title; at = next_line(at))
    text_append(&out, "\n", 1);
  while (*at == '#')
    at = respell_line(&out, at);
  Text module = {.arena = arena};
  while (*at && *at != '#') {
    bool is_last = title && *at == '}';
    at = respell_line(&module, at);
    if (is_last)
      break;
  }
  // Within a location, an alias must be defined already. So those that follow the module join its first line.
  size_t joined = out.length;
  while (*at == '#')
    at = respell_line(&out, at);
  for (; joined < out.length; joined++)
    if (out.chars[joined] == '\n')
      out.chars[joined] = ' ';
  // The rest of a log is what the program went on to print.
  text_printf(&out, "%s%s", text_chars(&module), title ? "" : at);
  *text = (Bytes){(char *)text_chars(&out), out.length};
  return NULL;
}
