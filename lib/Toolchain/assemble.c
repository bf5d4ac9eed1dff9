#include "Toolchain/assemble.h"

#include "Support/text.h"
#include "Target/compatibility.h"
#include "Toolchain/cache.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { LAST_PTX_OF_CUDA_12 = 88 };

// The number that stands before `phrase`, or 0.
static uint32_t number_before(const char *log, const char *phrase) {
  const char *digits = strstr(log, phrase);
  if (!digits)
    return 0;
  while (digits > log && isdigit((unsigned char)digits[-1]))
    digits--;
  return (uint32_t)strtoul(digits, NULL, 10);
}

void read_ptxas_log(Arena *arena, const char *log, const char *kernel, Cubin *cubin) {
  const char *figures = strstr(log, arena_format(arena, "Function properties for %s\n", kernel));
  if (figures) {
    cubin->registers = number_before(figures, " registers");
    cubin->stack_bytes = number_before(figures, " bytes stack frame");
    cubin->spill_store_bytes = number_before(figures, " bytes spill stores");
    cubin->spill_load_bytes = number_before(figures, " bytes spill loads");
  }
  char *rest = arena_format(arena, "%s", log);
  for (const char *line; (line = strsep(&rest, "\n"));) {
    const char *colon = strstr(line, ": ");
    if (colon && (strstr(line, " warning ") || strstr(line, " (C75")))
      PUSH(arena, cubin->notices, colon + 2);
  }
}

static Bytes bytes_of(const char *string) { return (Bytes){(char *)string, strlen(string)}; }

static const char *trimmed(Arena *arena, const char *log) {
  size_t length = strlen(log);
  while (length && isspace((unsigned char)log[length - 1]))
    length--;
  return arena_string(arena, log, length);
}

static ToolRun run_ptxas(Arena *arena, const Cubin *cubin, bool use_cache) {
  CacheKey key;
  CacheEntry entry = {0};
  if (use_cache) {
    cache_key_init(&key, "cubin");
    cache_key_add_string(&key, toolkit_fingerprint(arena, cubin->ptxas));
    cache_key_add_string(&key, cubin->target->name);
    cache_key_add_string(&key, cubin->ptx);
    if (cache_load(arena, &key, &entry))
      return (ToolRun){.succeeded = true, .log = entry.at[0].data, .output = entry.at[1]};
  }
  const char *words[] = {cubin->ptxas, "-v", "-arch", cubin->target->name, "kernel.ptx", "-o", "cubin", NULL};
  ToolRun run = toolkit_run(arena, words, &(ToolInput){"kernel.ptx", bytes_of(cubin->ptx)}, 1, "cubin");
  if (use_cache && run.succeeded) {
    PUSH(arena, entry, bytes_of(run.log));
    PUSH(arena, entry, run.output);
    cache_store(arena, &key, entry);
  }
  return run;
}

// Whether another ptxas might succeed where this one failed.
static bool is_wrong_ptxas(const char *log) {
  return strstr(log, "not defined for option 'gpu-name'") || strstr(log, "Unsupported .version") ||
         strncmp(log, "cannot run ", strlen("cannot run ")) == 0;
}

// Replaces the word after a directive that begins a line.
static const char *replace_directive(Arena *arena, const char *ptx, const char *directive, const char *word) {
  const char *start = strstr(ptx, arena_format(arena, "\n%s ", directive));
  if (!start)
    return ptx;
  start += strlen(directive) + 2;
  return arena_format(arena, "%.*s%s%s", (int)(start - ptx), ptx, word, start + strcspn(start, ", \n"));
}

static const char *set_version(Arena *arena, const char *ptx, uint32_t version) {
  return replace_directive(arena, ptx, ".version", arena_format(arena, "%u.%u", version / 10, version % 10));
}

// The highest X.Y after any ".version " in the text, times ten; or 0.
static uint32_t highest_version(const char *text) {
  uint32_t highest = 0;
  while ((text = strstr(text, ".version "))) {
    char *dot;
    text += strlen(".version ");
    unsigned long major = strtoul(text, &dot, 10);
    if (*dot == '.' && isdigit((unsigned char)dot[1]) && 10 * major + (dot[1] - '0') > highest)
      highest = (uint32_t)(10 * major + (dot[1] - '0'));
  }
  return highest;
}

const char *raise_ptx_version(Arena *arena, Toolkit *toolkit, const Target *target, const char *ptx) {
  Paths copies = toolkit_find(toolkit, TOOL_PTXAS);
  uint32_t needed = 0;
  size_t answers = 0;
  for (size_t i = 0; i < copies.count; i++) {
    // Asking for an entry that does not exist stops ptxas once it has read the text.
    const char *words[] = {copies.at[i], "-arch", target->name, "-e", "$none", "kernel.ptx", NULL};
    const char *log = toolkit_run(arena, words, &(ToolInput){"kernel.ptx", bytes_of(ptx)}, 1, NULL).log;
    if (is_wrong_ptxas(log))
      continue;
    answers++;
    needed = highest_version(log);
    if (needed || strstr(log, "Unknown function"))
      break; // Otherwise a newer one may know the instruction.
  }
  if (!answers)
    needed = LAST_PTX_OF_CUDA_12;
  return needed > highest_version(ptx) ? set_version(arena, ptx, needed) : ptx;
}

static const char *rename_target(Arena *arena, const char *ptx, const Target *renamed) {
  ptx = set_version(arena, ptx,
                    renamed->min_ptx > LAST_PTX_OF_CUDA_12 ? renamed->min_ptx : LAST_PTX_OF_CUDA_12);
  return replace_directive(arena, ptx, ".target", renamed->name);
}

const char *assemble_cubin(Arena *arena, Toolkit *toolkit, const Target *target, const char *ptx,
                           const char *kernel, bool use_cache, Cubin *out) {
  Paths copies = toolkit_find(toolkit, TOOL_PTXAS);
  if (!copies.count)
    return toolkit_missing(arena, TOOL_PTXAS);
  Text tried = {.arena = arena};
  const Target *names[] = {target, target_renamed(target)};
  for (size_t n = 0; n < (names[1] ? 2 : 1); n++) {
    for (size_t i = 0; i < copies.count; i++) {
      Cubin cubin = {.target = names[n], .ptxas = copies.at[i]};
      cubin.ptx = n == 0 ? ptx : rename_target(arena, ptx, names[n]);
      ToolRun run = run_ptxas(arena, &cubin, use_cache);
      if (run.succeeded) {
        cubin.bytes = run.output;
        read_ptxas_log(arena, run.log, kernel, &cubin);
        *out = cubin;
        return NULL;
      }
      const char *log = trimmed(arena, run.log);
      if (!is_wrong_ptxas(log))
        return arena_format(arena, "%s refused the PTX for %s:\n%s", cubin.ptxas, target->name, log);
      text_printf(&tried, "\n  %s: %.*s", cubin.ptxas, (int)strcspn(log, "\n"), log);
    }
  }
  return arena_format(arena, "no ptxas can assemble this kernel for %s, which needs %s. These were tried:%s",
                      target->name, target_toolkits(target), tried.chars);
}

typedef struct {
  VEC(const char *) words;
  VEC(ToolInput) inputs;
} FatbinCommand;

static void add_image(Arena *arena, FatbinCommand *command, const char *kind, const Target *target,
                      Bytes bytes) {
  const char *name = arena_format(arena, "%zu.%s", command->inputs.count, kind);
  PUSH(arena, command->inputs, (ToolInput){name, bytes});
  PUSH(arena, command->words,
       arena_format(arena, "--image3=kind=%s,sm=%s,file=%s", kind, target->name + strlen("sm_"), name));
}

const char *assemble_fatbin(Arena *arena, Toolkit *toolkit, const Cubin *cubins, size_t count, Bytes *out) {
  Paths copies = toolkit_find(toolkit, TOOL_FATBINARY);
  if (!copies.count)
    return toolkit_missing(arena, TOOL_FATBINARY);
  FatbinCommand command = {0};
  PUSH(arena, command.words, copies.at[0]);
  PUSH(arena, command.words, "--64");
  PUSH(arena, command.words, "--create=fatbin");
  for (const Cubin *cubin = cubins; cubin < cubins + count; cubin++) {
    add_image(arena, &command, "elf", cubin->target, cubin->bytes);
    if (!cubin->target->suffix)
      add_image(arena, &command, "ptx", cubin->target, bytes_of(cubin->ptx));
  }
  PUSH(arena, command.words, NULL);

  Text tried = {.arena = arena};
  for (size_t i = 0; i < copies.count; i++) {
    command.words.at[0] = copies.at[i];
    ToolRun run = toolkit_run(arena, command.words.at, command.inputs.at, command.inputs.count, "fatbin");
    if (run.succeeded) {
      *out = run.output;
      return NULL;
    }
    text_printf(&tried, "\n  %s: %s", copies.at[i], trimmed(arena, run.log));
  }
  return arena_format(arena, "no fatbinary can bundle these targets. These were tried:%s", tried.chars);
}
