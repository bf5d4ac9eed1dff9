// The state of emu_load: tokens, scopes and operands. The first error sticks, and from then on every token
// reads as the end of the text, so callers need not check each step.
#ifndef DOTPTX_EMULATOR_PTX_LOADER_H
#define DOTPTX_EMULATOR_PTX_LOADER_H

#include "Emulator/Ptx/module.h"
#include "Support/map.h"
#include "Support/text.h"

typedef enum {
  TOKEN_END,
  TOKEN_NAME,
  TOKEN_DOTTED, // A directive or modifier; the text leaves out the dot.
  TOKEN_INTEGER,
  TOKEN_FLOAT,  // 0f3F800000
  TOKEN_DOUBLE, // 0d3FF0000000000000 or 1.0
  TOKEN_STRING,
  TOKEN_MARK,
} TokenKind;

typedef struct {
  TokenKind kind;
  const char *text;
  uint64_t value;
  uint32_t line, column;
} Token;

typedef enum {
  SYMBOL_REGISTER,
  SYMBOL_RANGE,
  SYMBOL_VARIABLE,
  SYMBOL_FUNCTION,
  SYMBOL_LABEL,
  SYMBOL_TABLE
} SymbolKind;

typedef struct {
  SymbolKind kind;
  const Type *type;
  Reg reg; // A register gets its row when it is first used.
  Space space;
  uint64_t address; // Of a variable or a label.
  uint64_t size;    // A variable's bytes; the length of a range or a table.
  bool is_dynamic_shared, is_read_only;
  Function *function;
  const uint32_t *targets;
  size_t param; // One more than the index of the kernel parameter that this is, or was loaded from.
} Symbol;

typedef struct Scope {
  struct Scope *parent;
  Map symbols, ranges; // A range such as %r<9> is kept under its prefix, which may be a register too.
} Scope;

typedef enum {
  OPERAND_NUMBER,
  OPERAND_REGISTER,
  OPERAND_SYMBOL,  // A variable, function or table, plus `offset`.
  OPERAND_NAME,    // Not declared so far, as a label ahead is.
  OPERAND_SINK,    // _
  OPERAND_VECTOR,  // {items}
  OPERAND_LIST,    // (items)
  OPERAND_ADDRESS, // [items[0] + offset], or [items[0], items[1]] for a tensor
} OperandKind;

typedef struct Operand {
  OperandKind kind;
  Token token;
  Symbol *symbol;
  int64_t offset;
  bool negated, follows_bar; // !p and d|p
  struct Operand *items;
  size_t count;
} Operand;
typedef VEC(Operand) Operands;

typedef struct {
  Token name;
  Scope *scope;
  uint32_t *target;
} LabelUse;

typedef struct {
  Token name;
  const Function *callee;
  const Slot *params, *results;
  size_t param_count, result_count;
  uint32_t pc;
} Call;

typedef struct {
  Arena *arena, *scratch; // What the module keeps, and what it does not.
  size_t bytes_before;    // What the caller already had in the first.
  const char *error;
  const char *at, *end, *line_start;
  uint32_t line;
  Token token; // The next one.

  EmuModule *module;
  Scope *scope;
  Function *function;
  Map constants, specials;
  VEC(size_t) dynamic_shared_uses; // Indices of constants.
  uint32_t dynamic_shared_align;
  uint64_t variables_end, variable_bytes;
  Operands operands; // Empty. Its room serves one instruction after another.
  VEC(LabelUse) label_uses;
  VEC(const Call *) calls;
  uint32_t source_file, source_line, source_column;
  uint32_t unused_bytes; // Of the next instruction, if it is a load.
} Loader;

// ---- lexer.c
void ptx_error(Loader *loader, Token where, const char *format, ...) __attribute__((format(printf, 3, 4)));
void ptx_require_sm(Loader *loader, Token where, const char *subject, unsigned sm);
void ptx_expected(Loader *loader, const char *what);
Token ptx_next(Loader *loader);
bool ptx_at(const Loader *loader, const char *text); // A mark such as "{", or a directive such as ".reg".
bool ptx_accept(Loader *loader, const char *text);
void ptx_expect(Loader *loader, const char *text);
Token ptx_expect_kind(Loader *loader, TokenKind kind, const char *what);
uint32_t ptx_expect_count(Loader *loader, const char *what); // An integer below 2^31.

// ---- operands.c
void ptx_declare(Loader *loader, Token name, Symbol symbol);
Symbol *ptx_lookup(Loader *loader, Scope *scope, const char *name);
Reg ptx_new_register(Loader *loader);
Reg ptx_constant(Loader *loader, uint64_t value);
Reg ptx_symbol_address(Loader *loader, const Symbol *symbol, int64_t offset);
uint64_t ptx_number_as(Loader *loader, Token number, const Type *type);
Operand ptx_parse_operand(Loader *loader);
void ptx_use_label(Loader *loader, Token name, uint32_t *target);

// ---- variables.c
void ptx_parse_registers(Loader *loader);
void ptx_parse_variables(Loader *loader, Space space, bool is_extern);
Slot ptx_parse_param(Loader *loader);

#endif
