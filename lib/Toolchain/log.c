#include "Toolchain/log.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

// The first row whose text is in the log decides.
static const struct {
  const char *text;
  dotptx_error_kind kind;
} causes[] = {
    {"not defined for option 'gpu-name'", DOTPTX_ASSEMBLER_MISMATCH},
    {"not defined for option 'arch'", DOTPTX_ASSEMBLER_MISMATCH},
    {"Unsupported .version", DOTPTX_ASSEMBLER_MISMATCH},
    {"newer than toolkit", DOTPTX_ASSEMBLER_MISMATCH},
    {"may only be linked by", DOTPTX_ASSEMBLER_MISMATCH},
    {"ERROR_UNSUPPORTED_ARCH", DOTPTX_ASSEMBLER_MISMATCH},
    {"ERROR_UNRECOGNIZED_ARCH", DOTPTX_ASSEMBLER_MISMATCH},
    {"ERROR_OUTDATED_LIBRARY", DOTPTX_ASSEMBLER_MISMATCH},
    {"Insufficient registers", DOTPTX_OUT_OF_REGISTERS},
    {"Register allocation failed", DOTPTX_OUT_OF_REGISTERS},
    {"error   : Registers are spilled", DOTPTX_SPILLED},
    {"uses too much", DOTPTX_DOES_NOT_FIT},
    {"Unresolved extern", DOTPTX_UNRESOLVED_SYMBOL},
    {"Undefined reference", DOTPTX_UNRESOLVED_SYMBOL},
    {"Unknown option", DOTPTX_BAD_FLAG},
    {"for option '", DOTPTX_BAD_FLAG},
    {"': expected a number", DOTPTX_BAD_FLAG},
    {"argument expected after", DOTPTX_BAD_FLAG},
    {"ERROR_UNRECOGNIZED_OPTION", DOTPTX_BAD_FLAG},
    {"Multiple definition", DOTPTX_BAD_INPUT},
    {"Could not open", DOTPTX_TOOLCHAIN},
    {"Memory allocation failure", DOTPTX_ASSEMBLER_CRASHED},
    {"Internal error", DOTPTX_ASSEMBLER_CRASHED},
    {"Internal compiler error", DOTPTX_ASSEMBLER_CRASHED},
    {"error   : ", DOTPTX_BAD_PTX},
    {"fatal   : ", DOTPTX_BAD_PTX},
};

static const char *const summaries[] = {
    [DOTPTX_BAD_INPUT] = "cannot link these inputs",
    [DOTPTX_DOES_NOT_FIT] = "found that the kernel does not fit",
    [DOTPTX_TOOLCHAIN] = "cannot open a file",
    [DOTPTX_ASSEMBLER_MISMATCH] = "is of the wrong release",
    [DOTPTX_BAD_PTX] = "refused the PTX",
    [DOTPTX_BAD_FLAG] = "refused a flag",
    [DOTPTX_UNRESOLVED_SYMBOL] = "found an unresolved symbol",
    [DOTPTX_OUT_OF_REGISTERS] = "ran out of registers, and no spilling would make it fit",
    [DOTPTX_SPILLED] = "spilled registers",
    [DOTPTX_ASSEMBLER_CRASHED] = "failed for a reason of its own",
};

// The number that ends where `phrase` first stands between `text` and `end`; or 0.
static uint32_t number_before(const char *text, const char *end, const char *phrase) {
  const char *digits = memmem(text, (size_t)(end - text), phrase, strlen(phrase));
  if (!digits)
    return 0;
  while (digits > text && isdigit((unsigned char)digits[-1]))
    digits--;
  return isdigit((unsigned char)*digits) ? (uint32_t)strtoul(digits, NULL, 10) : 0;
}

Diagnosis log_classify(const char *log) {
  size_t row = 0;
  while (row < COUNT_OF(causes) && !strstr(log, causes[row].text))
    row++;
  dotptx_error_kind kind = row < COUNT_OF(causes) ? causes[row].kind : DOTPTX_ASSEMBLER_CRASHED;
  const char *end = strchr(log, '\0');
  uint32_t line = number_before(log, end, "; error ");
  return (Diagnosis){kind, summaries[kind], line ? line : number_before(log, end, "; fatal ")};
}

static const char heading[] = "Function properties for ";

static LoggedUsage usage_under(const char *section) {
  const char *end = strstr(section + 1, heading);
  end = end ? end : strchr(section, '\0');
  return (LoggedUsage){number_before(section, end, " bytes spill stores"),
                       number_before(section, end, " bytes spill loads"),
                       number_before(section, end, " bytes smem")};
}

bool log_read_usage(Arena *arena, const char *log, const char *function, LoggedUsage *out) {
  const char *section = strstr(log, arena_format(arena, "%s%s\n", heading, function));
  *out = section ? usage_under(section) : (LoggedUsage){0};
  return section;
}

const char *log_first_spill(Arena *arena, const char *log) {
  for (const char *section = log; (section = strstr(section, heading));) {
    section += strlen(heading);
    if (usage_under(section - 1).spill_store_bytes)
      return arena_string(arena, section, strcspn(section, "\n"));
  }
  return NULL;
}

Strings log_notices(Arena *arena, const char *log) {
  Strings notices = {0}, lines = split_list(arena, log, '\n');
  FOR_EACH (line, lines) {
    const char *colon = strstr(line, ": ");
    if (colon && (strstr(line, " warning ") || strstr(line, " (C75")))
      PUSH(arena, notices, text_printable(arena, colon + 2));
  }
  return notices;
}

const char *log_excerpt(Arena *arena, const char *log) {
  enum { MAX_LINES = 12 };
  Text excerpt = {.arena = arena};
  for (size_t shown = 0; *(log += strspn(log, "\n"));) {
    size_t length = strcspn(log, "\n");
    bool is_routine = memmem(log, length, " info    : ", strlen(" info    : ")) ||
                      memmem(log, length, " bytes stack frame", strlen(" bytes stack frame"));
    if (!is_routine && shown++ == MAX_LINES) {
      text_printf(&excerpt, "\n  ...");
      break;
    }
    if (!is_routine)
      text_printf(&excerpt, "\n  %s", text_printable(arena, arena_string(arena, log, length)));
    log += length;
  }
  return text_chars(&excerpt);
}
