#include "Cuda/ptx_text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char spaces[] = " \t\r\n";

// A copy with spaces in place of the comments and strings, so that an offset means the same in both.
static const char *code_of(Arena *arena, const char *ptx) {
  char *code = copy_string(arena, ptx);
  for (char *at = code; (at = strpbrk(at, "/\""));) {
    char *end = at + 1;
    if (*at == '"') {
      end += strcspn(end, "\"\n");
      end += *end == '"';
    } else if (*end == '/') {
      end = strchrnul(end, '\n');
    } else if (*end == '*') {
      end = strstr(end + 1, "*/");
      end = end ? end + 2 : strchr(at, '\0');
    }
    memset(at, ' ', (size_t)(end - at));
    at = end;
  }
  return code;
}

typedef struct {
  const char *start; // NULL if there is none.
  size_t length;
} Word;

// The word after the first use of a directive between `from` and `end`.
static Word operand_of(const char *directive, const char *from, const char *end) {
  size_t length = strlen(directive);
  for (const char *at = from; (at = memmem(at, (size_t)(end - at), directive, length)); at += length) {
    if (isspace((unsigned char)at[length])) {
      at += length + strspn(at + length, spaces);
      return (Word){at, strcspn(at, " \t\r\n,;({")};
    }
  }
  return (Word){0};
}

uint32_t ptx_read_version(const char *digits) {
  char *dot;
  unsigned long major = isdigit((unsigned char)*digits) ? strtoul(digits, &dot, 10) : 0;
  return major && major < 1000 && *dot == '.' && isdigit((unsigned char)dot[1])
             ? (uint32_t)(10 * major + (dot[1] - '0'))
             : 0;
}

static bool begins_with_version(const char *code) {
  return has_prefix(code + strspn(code, spaces), ".version");
}

bool is_ptx(Arena *arena, const char *text) { return begins_with_version(code_of(arena, text)); }

PtxOutline ptx_outline(Arena *arena, const char *ptx) {
  const char *code = code_of(arena, ptx), *end = strchr(code, '\0');
  PtxOutline outline = {0};
  Word version = operand_of(".version", code, end), target = operand_of(".target", code, end);
  if (!version.start || !begins_with_version(code))
    return outline;
  outline.version = ptx_read_version(version.start);
  if (target.start)
    outline.target = arch_parse(arena_string(arena, target.start, target.length));
  for (Word name = {code, 0}; (name = operand_of(".entry", name.start + name.length, end)).start;)
    PUSH(arena, outline.kernels, arena_string(arena, name.start, name.length));
  return outline;
}

static const char *with_operand(Arena *arena, const char *ptx, const char *directive, const char *operand) {
  const char *code = code_of(arena, ptx);
  Word old = operand_of(directive, code, strchr(code, '\0'));
  if (!old.start)
    return ptx;
  return arena_format(arena, "%.*s%s%s", (int)(old.start - code), ptx, operand,
                      ptx + (old.start - code) + old.length);
}

const char *ptx_with_version(Arena *arena, const char *ptx, uint32_t version) {
  return with_operand(arena, ptx, ".version", arena_format(arena, "%u.%u", version / 10, version % 10));
}

const char *ptx_with_target(Arena *arena, const char *ptx, const Target *target) {
  return with_operand(arena, ptx, ".target", target->name);
}

const char *ptx_with_register_limit(Arena *arena, const char *ptx, uint32_t registers) {
  const char *code = code_of(arena, ptx), *end = strchr(code, '\0'), *copied = code, *body = code;
  Text limited = {.arena = arena};
  for (Word name; (name = operand_of(".entry", body, end)).start && (body = strchr(name.start, '{'));) {
    Word old = operand_of(".maxnreg", name.start, body);
    if (old.start && strtoul(old.start, NULL, 0) <= registers)
      continue;
    const char *cut = old.start ? old.start : body;
    text_append(&limited, ptx + (copied - code), (size_t)(cut - copied));
    text_printf(&limited, "%s%u ", old.start ? "" : " .maxnreg ", registers);
    copied = cut + old.length;
  }
  text_printf(&limited, "%s", ptx + (copied - code));
  return limited.chars;
}

const char *ptx_as_ascii(Arena *arena, const char *ptx) {
  char *copy = copy_string(arena, ptx);
  for (char *at = copy; *at; at++)
    if (!isascii(*at))
      *at = '?';
  return copy;
}
