#include "Driver/Input/input.h"

#include "Cuda/image.h"
#include "Cuda/ptx_text.h"
#include "Support/encoding.h"
#include "Support/map.h"

// A copy with spaces in comments and inside strings, where a kernel's own names may say anything.
static const char *code_of(Arena *arena, const char *text) {
  char *code = arena_string(arena, text, strlen(text));
  for (char *at = code; (at = strpbrk(at, "/\""));) {
    if (has_prefix(at, "//")) {
      while (*at && *at != '\n')
        *at++ = ' ';
    } else if (*at++ == '"') {
      for (bool is_escaped = false; *at && *at != '\n' && (is_escaped || *at != '"'); *at++ = ' ')
        is_escaped = !is_escaped && *at == '\\';
      at += *at == '"';
    }
  }
  return code;
}

// MLIR's parser has no limits of its own. It recurses into brackets, and its locations into aliases, so
// either can overflow the stack; an alias that names an earlier one twice doubles the work with each line.
enum { MAX_NESTING = 200, MAX_ALIAS_DEPTH = 1000, MAX_ALIAS_USES = 100000, MAX_RESULT_DIGITS = 5 };

typedef struct {
  size_t depth, uses; // With the aliases in it spelled out.
} Alias;

// Reads a name that begins with # or !. Returns the alias whose definition goes on after it, or NULL.
static Alias *read_alias(Map *aliases, Alias *defined, const char *name, size_t length) {
  if (name[length + strspn(name + length, " \t\n")] == '=')
    return *map_slot(aliases, name, length) = NEW(aliases->arena, Alias, 1);
  const Alias *used = defined ? map_find(aliases, name, length) : NULL;
  if (used) {
    defined->depth = used->depth >= defined->depth ? used->depth + 1 : defined->depth;
    defined->uses += used->uses + 1;
  }
  return defined;
}

// Returns why the parser would crash on the text, or NULL. The text comes from code_of.
static const char *find_parser_hazard(Arena *arena, const char *code) {
  Map aliases = {.arena = arena};
  Alias *defined = NULL;
  int nesting = 0;
  for (const char *at = code; (at = strpbrk(at, "([{<)]}>#!%@")); at++) {
    if (strchr("([{<", *at))
      nesting++;
    else if (strchr(")]}>", *at) && nesting && at[-1] != '-')
      nesting--;
    else if (strchr("%@", *at)) // An op has begun.
      defined = NULL;
    else if (strchr("#!", *at))
      defined = read_alias(&aliases, defined, at, 1 + strcspn(at + 1, " \t\n=,:()[]{}<>#!"));

    if (nesting > MAX_NESTING)
      return "its brackets are nested too deeply: the limit is 200";
    if (defined && (defined->depth > MAX_ALIAS_DEPTH || defined->uses > MAX_ALIAS_USES))
      return "an alias is made of too many others: the limits are 1000 deep and 100000 in all";
    // These two are faults of the parser.
    if (*at == '#' && strspn(at + 1, "0123456789") > MAX_RESULT_DIGITS)
      return "the number of a result, after its #, is too large";
    bool opens_array = at - code >= 5 && has_prefix(at - 5, "array<");
    if (opens_array && has_prefix(at + 1 + strspn(at + 1, " \t\n"), "index"))
      return "an array attribute cannot be of type index";
  }
  return NULL;
}

static bool is_bytecode(Bytes file) {
  static const char magic[] = "ML\xefR";
  return file.size >= strlen(magic) && memcmp(file.data, magic, strlen(magic)) == 0;
}

static const char *name_binary(Bytes file) {
  static const struct {
    const char *magic, *message;
  } formats[] = {
      {"BC\xc0\xde", "this is LLVM bitcode, not Triton IR; pass the kernel's .ttir file"},
      {"\x93NUMPY",
       "this is a NumPy array, not Triton IR; pass the kernel's .ttir file first, and its arguments after --"},
      {"\x1f\x8b", "this is compressed with gzip; pass the Triton IR inside it"},
  };
  if (is_cubin(file))
    return "this is a cubin, not Triton IR; pass the .ttir file that it was made from, or look into it with `dotptx inspect`";
  if (is_fatbin(file))
    return "this is a fat binary, not Triton IR; pass the .ttir file that it was made from, or look into it with `dotptx inspect`";
  for (size_t i = 0; i < COUNT_OF(formats); i++)
    if (file.size >= strlen(formats[i].magic) &&
        memcmp(file.data, formats[i].magic, strlen(formats[i].magic)) == 0)
      return formats[i].message;
  return NULL;
}

static bool is_ttgir(const char *text, const char *code) {
  return strstr(code, "#ttg.") || strstr(code, "#triton_gpu.") || strstr(text, "\"ttg.threads-per-warp\" =");
}

static const char dump_header[] = "// -----// IR Dump";

// A log of Triton's passes holds the kernel many times over. This keeps the last that is still Triton IR, and
// empties the lines of the rest, so that places in messages stay true.
static void keep_one_dump(Arena *arena, char *text) {
  char *start = NULL, *end = NULL;
  for (char *dump = strstr(text, dump_header), *next; dump; dump = next) {
    if ((next = strstr(dump + 1, dump_header)))
      *next = '\0';
    if (!start ||
        (strstr(dump, "tt.func") && !is_ttgir(dump, code_of(arena, dump)) && !strstr(dump, "llvm.func"))) {
      start = dump;
      end = strchr(dump, '\0');
    }
    if (next)
      *next = *dump_header;
  }
  if (!start || (start != text && strstr(code_of(arena, text), "tt.func") &&
                 strstr(text, "tt.func") < strstr(text, dump_header)))
    return;
  char *kept = text;
  for (const char *at = text; at < end; at++)
    if (at >= start || *at == '\n')
      *kept++ = *at;
  *kept = '\0';
}

const char *input_prepare(Arena *arena, Bytes given, Bytes *out) {
  const char *problem = name_binary(given);
  if (problem)
    return problem;
  if (given.size > DOTPTX_MAX_TTIR_BYTES)
    return arena_format(arena, "it is larger than the limit of %d MiB for Triton IR",
                        DOTPTX_MAX_TTIR_BYTES >> 20);
  if (is_bytecode(given)) { // The parser wants a NUL after it.
    *out = (Bytes){arena_string(arena, given.data, given.size), given.size};
    return NULL;
  }
  Bytes text;
  if ((problem = text_decode(arena, given, &text)))
    return problem;
  if (strlen(text.data) < text.size)
    return "this is a binary file, or text that is neither UTF-8 nor marked as UTF-16; pass the kernel's .ttir file";
  if (!text.data[strspn(text.data, " \t\n")])
    return "the file is empty";
  if ((problem = read_pallas_log(arena, &text)))
    return problem;
  keep_one_dump(arena, text.data);
  *out = bytes_of(text.data);
  const char *code = code_of(arena, text.data);
  if (is_ttgir(text.data, code))
    return "this is TTGIR, in which Triton has chosen the layouts already; pass the kernel's .ttir file, or its asm[\"ttir\"]";
  return find_parser_hazard(arena, code);
}

static bool has_line(const char *text, const char *start) {
  for (const char *at = text; (at = strstr(at, start)); at++)
    if (at == text || at[-1] == '\n')
      return true;
  return false;
}

const char *input_mistaken_for(Arena *arena, const char *text) {
  static const char python[] =
      "this is Python source, not Triton IR; pass the .ttir file that Triton makes of the kernel, or its asm[\"ttir\"]";
  static const char llvm[] = "this is LLVM IR, not Triton IR; pass the kernel's .ttir file";
  static const struct {
    const char *line, *message;
  } signs[] = {{"import ", python},
               {"from ", python},
               {"def ", python},
               {"@triton.", python},
               {"; ModuleID", llvm},
               {"target triple", llvm},
               {"define ", llvm},
               {"#include", "this is C or CUDA source, not Triton IR; pass a .ttir file"},
               {"{\"", "this is JSON, not Triton IR; Triton keeps the .ttir file beside its .json"}};
  if (ptx_outline(arena, text).version)
    return "this is PTX, not Triton IR; it can be loaded as PTX, to be assembled or run";
  const char *code = code_of(arena, text);
  if (strstr(code, "tt.func") || strstr(code, "func.func"))
    return NULL;
  for (size_t i = 0; i < COUNT_OF(signs); i++)
    if (has_line(text, signs[i].line))
      return signs[i].message;
  return NULL;
}

#define RELEASES_READ "dotptx reads the IR of Triton 3.6 to 3.9"

static bool has_line_with(const char *code, const char *word, const char *later) {
  for (const char *at = code; (at = strstr(at, word)); at += strcspn(at, "\n"))
    if (memmem(at, strcspn(at, "\n"), later, strlen(later)))
      return true;
  return false;
}

// What a line has only in that release and older ones; or NULL.
static const char *older_release(const char *code) {
  static const struct {
    const char *op, *later, *release;
  } signs[] = {{"tt.splat %", ": (", "2"},
               {"tt.broadcast %", ": (", "2"},
               {"tt.expand_dims %", ": (", "2"},
               {"tt.load %", "isVolatile = false}", "2"},
               {"tt.dot %", "allowTF32", "2"},
               {"tt.get_program_id", "axis =", "2"},
               {"tt.view %", ":", "2"},
               {"tt.reshape %", "allow_reorder =", "3.1 or earlier"},
               {"tt.experimental_", "descriptor", "3.3 or earlier"}};
  for (size_t i = 0; i < COUNT_OF(signs); i++)
    if (has_line_with(code, signs[i].op, signs[i].later))
      return signs[i].release;
  return NULL;
}

const char *input_release_hint(Arena *arena, Bytes input, const char *message) {
  if (is_bytecode(input))
    return "this is MLIR bytecode that is damaged, or that MLIR 22 cannot read as Triton IR; " RELEASES_READ
           ", and reads its text most surely";
  const char *code = code_of(arena, input.data), *release = older_release(code);
  if (release)
    return arena_format(arena, "this looks like IR of Triton %s, and " RELEASES_READ, release);
  // An op, a type or an attribute of tt that is spelled in another way.
  static const char *const complaints[] = {"'tt.", "dialect `tt`", "error: expected", "error: invalid kind"};
  bool is_of_spelling = !strstr(message, "' op ") || strstr(message, "attribute");
  for (size_t i = 0; i < COUNT_OF(complaints) && is_of_spelling && strstr(code, "tt."); i++)
    if (strstr(message, complaints[i]))
      return RELEASES_READ ", and other releases spell some things differently";
  return NULL;
}
