// The structure of a PTX file: its header, functions, scopes and labels.
#include "Emulator/Run/run.h"
#include "Emulator/Scalar/scalar.h"

#include <stdlib.h>

enum { MAX_SCOPE_DEPTH = 200 };

static void open_scope(Loader *loader) {
  Scope *scope = NEW(loader->scratch, Scope, 1);
  *scope =
      (Scope){.parent = loader->scope, .symbols.arena = loader->scratch, .ranges.arena = loader->scratch};
  loader->scope = scope;
}

static void close_scope(Loader *loader) { loader->scope = loader->scope->parent; }

static void skip_line(Loader *loader, uint32_t line) {
  while (loader->token.kind != TOKEN_END && loader->token.line == line)
    ptx_next(loader);
}

static void parse_loc(Loader *loader) {
  uint32_t line = loader->token.line;
  loader->source_file = ptx_expect_count(loader, "a file's number");
  loader->source_line = ptx_expect_count(loader, "a line");
  loader->source_column = ptx_expect_count(loader, "a column");
  if (ptx_at(loader, ",")) // Where it was inlined.
    skip_line(loader, line);
}

static void parse_file(Loader *loader) {
  uint32_t line = loader->token.line;
  SourceFile file = {.index = ptx_expect_count(loader, "a file's number")};
  file.name = copy_string(loader->arena, ptx_expect_kind(loader, TOKEN_STRING, "a file's name").text);
  if (loader->token.kind == TOKEN_STRING) // The first string was its directory.
    file.name = arena_format(loader->arena, "%s/%s", file.name, ptx_next(loader).text);
  PUSH(loader->arena, loader->module->files, file);
  if (ptx_at(loader, ",")) // Its time and size.
    skip_line(loader, line);
}

// Only one pragma changes what a program means.
static void parse_pragma(Loader *loader) {
  static const char used_bytes[] = "used_bytes_mask ";
  do {
    const char *text = ptx_expect_kind(loader, TOKEN_STRING, "a string").text;
    if (has_prefix(text, used_bytes))
      loader->unused_bytes = ~(uint32_t)strtoul(text + strlen(used_bytes), NULL, 0);
  } while (ptx_accept(loader, ","));
  ptx_expect(loader, ";");
}

static void skip_debug_section(Loader *loader) {
  ptx_expect_kind(loader, TOKEN_DOTTED, "a section's name");
  ptx_expect(loader, "{");
  while (loader->token.kind != TOKEN_END && !ptx_at(loader, "}"))
    ptx_next(loader);
  ptx_expect(loader, "}");
}

static void parse_branch_targets(Loader *loader, Token name) {
  VEC(Token) labels = {0};
  do
    PUSH(loader->scratch, labels, ptx_expect_kind(loader, TOKEN_NAME, "a label"));
  while (ptx_accept(loader, ","));
  ptx_expect(loader, ";");
  uint32_t *targets = NEW(loader->arena, uint32_t, labels.count);
  for (size_t i = 0; i < labels.count; i++)
    ptx_use_label(loader, labels.at[i], &targets[i]);
  ptx_declare(loader, name, (Symbol){.kind = SYMBOL_TABLE, .targets = targets, .size = labels.count});
}

static void parse_label_or_instruction(Loader *loader) {
  if (ptx_accept(loader, "@")) {
    Operand guard = ptx_parse_operand(loader);
    ptx_parse_instruction(loader, ptx_expect_kind(loader, TOKEN_NAME, "an instruction"), &guard);
    return;
  }
  Token name = ptx_expect_kind(loader, TOKEN_NAME, "an instruction or '}'");
  if (!ptx_accept(loader, ":"))
    ptx_parse_instruction(loader, name, NULL);
  else if (ptx_accept(loader, ".branchtargets"))
    parse_branch_targets(loader, name);
  else
    ptx_declare(loader, name, (Symbol){.kind = SYMBOL_LABEL, .address = loader->module->code.count});
}

static bool accept_variables(Loader *loader, bool is_extern) {
  static const char *const directives[] = {[SPACE_GLOBAL] = ".global",
                                           [SPACE_SHARED] = ".shared",
                                           [SPACE_LOCAL] = ".local",
                                           [SPACE_CONST] = ".const",
                                           [SPACE_PARAM] = ".param"};
  for (Space space = SPACE_GLOBAL; space < COUNT_OF(directives); space++) {
    if (ptx_accept(loader, directives[space])) {
      ptx_parse_variables(loader, space, is_extern);
      return true;
    }
  }
  return false;
}

// Returns the closing brace.
static Token parse_body(Loader *loader, unsigned depth) {
  if (depth > MAX_SCOPE_DEPTH)
    ptx_error(loader, loader->token, "scopes are nested more than %d deep", MAX_SCOPE_DEPTH);
  ptx_expect(loader, "{");
  open_scope(loader);
  while (!loader->error && !ptx_at(loader, "}")) {
    if (ptx_at(loader, "{"))
      parse_body(loader, depth + 1);
    else if (ptx_accept(loader, ".loc"))
      parse_loc(loader);
    else if (ptx_accept(loader, ".reg"))
      ptx_parse_registers(loader);
    else if (ptx_accept(loader, ".pragma"))
      parse_pragma(loader);
    else if (!ptx_accept(loader, ";") && !accept_variables(loader, false))
      parse_label_or_instruction(loader);
  }
  close_scope(loader);
  return ptx_next(loader);
}

static void resolve_labels(Loader *loader) {
  FOR_EACH_AT (use, loader->label_uses) {
    const Symbol *label = ptx_lookup(loader, use->scope, use->name.text);
    if (label && label->kind == SYMBOL_LABEL)
      *use->target = (uint32_t)label->address;
    else
      ptx_error(loader, use->name, "there is no label '%s'", use->name.text);
  }
  loader->label_uses.count = 0;
}

static void parse_extents(Loader *loader, uint32_t extents[3]) {
  extents[0] = ptx_expect_count(loader, "a size");
  for (int axis = 1; axis < 3; axis++)
    extents[axis] = ptx_accept(loader, ",") ? ptx_expect_count(loader, "a size") : 1;
}

static bool accept_cluster_directive(Loader *loader, Function *function) {
  Token directive = loader->token;
  if (ptx_accept(loader, ".reqnctapercluster"))
    parse_extents(loader, function->kernel.required_cluster);
  else if (ptx_accept(loader, ".maxclusterrank"))
    function->max_cluster_blocks = ptx_expect_count(loader, "a number");
  else if (ptx_accept(loader, ".explicitcluster"))
    function->needs_cluster = true;
  else
    return false;
  if (loader->module->target.sm < SM_CLUSTERS)
    ptx_error(loader, directive, "clusters need sm_%d or later, and the target is %s", SM_CLUSTERS,
              loader->module->target.name);
  return true;
}

static void parse_function_directives(Loader *loader, Function *function) {
  for (;;) {
    if (ptx_accept(loader, ".reqntid"))
      parse_extents(loader, function->kernel.required_block);
    else if (ptx_accept(loader, ".maxntid"))
      parse_extents(loader, function->kernel.max_block);
    else if (ptx_accept(loader, ".maxnreg"))
      function->max_registers = ptx_expect_count(loader, "a number");
    else if (ptx_accept(loader, ".minnctapersm") || ptx_accept(loader, ".maxnctapersm"))
      function->min_resident_blocks = ptx_expect_count(loader, "a number");
    else if (ptx_accept(loader, ".pragma"))
      parse_pragma(loader);
    else if (!ptx_accept(loader, ".noreturn") && !accept_cluster_directive(loader, function))
      return;
  }
}

static void parse_params(Loader *loader, Slots *slots) {
  if (!ptx_accept(loader, "(") || ptx_accept(loader, ")"))
    return;
  do
    PUSH(loader->arena, *slots, ptx_parse_param(loader));
  while (ptx_accept(loader, ","));
  ptx_expect(loader, ")");
}

// The function that a prototype has declared under this name, or a new one.
static Function *find_function(Loader *loader, Token name) {
  const Symbol *symbol = ptx_lookup(loader, loader->scope, name.text);
  if (symbol && symbol->kind == SYMBOL_FUNCTION && !symbol->function->defined)
    return symbol->function;
  Function *function = NEW(loader->arena, Function, 1);
  ptx_declare(loader, name, (Symbol){.kind = SYMBOL_FUNCTION, .function = function});
  return function;
}

static void parse_function(Loader *loader, bool is_kernel) {
  EmuModule *module = loader->module;
  Function header = {.is_kernel = is_kernel, .entry = (uint32_t)module->code.count};
  loader->function = &header;
  open_scope(loader);
  if (!is_kernel)
    parse_params(loader, &header.results);
  Token name = ptx_expect_kind(loader, TOKEN_NAME, "a function's name");
  header.name = copy_string(loader->arena, name.text);
  parse_params(loader, &header.params);
  parse_function_directives(loader, &header);
  Scope *params = loader->scope;
  close_scope(loader);
  Function *function = loader->function = find_function(loader, name);
  *function = header;
  if (ptx_accept(loader, ";"))
    return;

  function->defined = true;
  function->return_address = ptx_new_register(loader);
  PUSH(loader->arena, module->constants, (Constant){.reg = function->return_address});
  loader->source_file = loader->source_line = loader->source_column = 0;
  loader->scope = params;
  ptx_end_function(loader, parse_body(loader, 0));
  close_scope(loader);
  resolve_labels(loader);
  if (is_kernel)
    PUSH(loader->arena, module->kernels, function);
}

static unsigned read_version(Token token) {
  enum { LATEST = 1000 };
  double number;
  memcpy(&number, &token.value, sizeof number);
  return number >= 0 && number < LATEST ? (unsigned)(number * 10 + 0.5) : LATEST * 10;
}

static void parse_header(Loader *loader) {
  ptx_expect(loader, ".version");
  loader->module->version = read_version(ptx_expect_kind(loader, TOKEN_DOUBLE, "a version such as 8.0"));
  ptx_expect(loader, ".target");
  Token name = ptx_expect_kind(loader, TOKEN_NAME, "a target such as sm_80");
  if (!ptx_find_target(copy_string(loader->arena, name.text), &loader->module->target))
    ptx_error(loader, name, "unknown target '%s'", name.text);
  while (ptx_accept(loader, ",")) {
    Token option = ptx_expect_kind(loader, TOKEN_NAME, "a target option");
    if (strcmp(option.text, "debug") != 0 && strncmp(option.text, "texmode_", 8) != 0)
      ptx_error(loader, option, "unknown target option '%s'", option.text);
  }
  ptx_expect(loader, ".address_size");
  Token size = loader->token;
  if (ptx_expect_count(loader, "an address size") != 64)
    ptx_error(loader, size, "only 64-bit addresses are modelled");
}

static void parse_top_level(Loader *loader) {
  bool is_extern = ptx_accept(loader, ".extern");
  (void)(ptx_accept(loader, ".visible") || ptx_accept(loader, ".weak") || ptx_accept(loader, ".common"));
  if (ptx_accept(loader, ".entry"))
    parse_function(loader, true);
  else if (ptx_accept(loader, ".func"))
    parse_function(loader, false);
  else if (ptx_accept(loader, ".file"))
    parse_file(loader);
  else if (ptx_accept(loader, ".section"))
    skip_debug_section(loader);
  else if (ptx_accept(loader, ".pragma"))
    parse_pragma(loader);
  else if (!accept_variables(loader, is_extern))
    ptx_expected(loader, "a function or a variable");
}

static void finish_module(Loader *loader) {
  EmuModule *module = loader->module;
  for (size_t i = 0; i < loader->calls.count && !loader->error; i++)
    ptx_link_call(loader, loader->calls.at[i]);
  if (!module->kernels.count)
    ptx_expected(loader, "a kernel (.entry)");
  if (!loader->error) {
    emu_survey_strong_accesses(loader->scratch, module);
    emu_survey_writes(loader->scratch, module);
  }
  module->dynamic_shared_start = (uint32_t)round_up(module->static_shared_end, loader->dynamic_shared_align);
  FOR_EACH (index, loader->dynamic_shared_uses)
    module->constants.at[index].value += module->dynamic_shared_start;
  FOR_EACH (function, module->kernels) {
    function->kernel.name = function->name;
    function->kernel.params = function->described.at;
    function->kernel.param_count = function->described.count;
    function->kernel.static_shared_bytes = module->static_shared_end - SHARED_START;
  }
}

static bool starts_with(const char *text, const char *end, const char *prefix) {
  return (size_t)(end - text) >= strlen(prefix) && memcmp(text, prefix, strlen(prefix)) == 0;
}

static bool contains(const char *text, const char *end, const char *part) {
  return memmem(text, (size_t)(end - text), part, strlen(part));
}

// Triton does not sign its PTX, but has its own name for dynamic shared memory and its own way to space an
// address. A user's inline assembly could bring either into dotptx's PTX, which is signed.
static bool is_from_triton(const char *ptx, const char *end) {
  return !starts_with(ptx, end, "// Generated by dotptx") &&
         (contains(ptx, end, ".b8 global_smem[]") || contains(ptx, end, " + 0 ]"));
}

const EmuModule *emu_load(Arena *arena, const char *file, const char *ptx, size_t length,
                          const char **error) {
  static const char byte_order_mark[] = "\xEF\xBB\xBF";
  const char *end = ptx + length;
  if (starts_with(ptx, end, byte_order_mark))
    ptx += strlen(byte_order_mark);
  EmuModule *module = NEW(arena, EmuModule, 1);
  *module = (EmuModule){.file = copy_string(arena, file),
                        .from_triton = is_from_triton(ptx, end),
                        .register_count = REG_SINK + 2, // A .b128 may be thrown away too.
                        .static_shared_end = SHARED_START,
                        .local_end = LOCAL_START};
  Arena scratch = {0};
  Loader loader = {.arena = arena,
                   .scratch = &scratch,
                   .bytes_before = arena_bytes(arena),
                   .at = ptx,
                   .end = end,
                   .line_start = ptx,
                   .line = 1,
                   .module = module,
                   .constants = {.arena = &scratch},
                   .specials = {.arena = &scratch},
                   .dynamic_shared_align = 1,
                   .variables_end = VARIABLES_START};
  module->carry = ptx_new_register(&loader);
  open_scope(&loader);
  ptx_next(&loader);
  parse_header(&loader);
  while (loader.token.kind != TOKEN_END)
    parse_top_level(&loader);
  finish_module(&loader);
  arena_free(&scratch);
  *error = loader.error;
  return loader.error ? NULL : module;
}
