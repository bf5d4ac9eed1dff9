// Turns one instruction's text into an Instr. Each family of instructions has a table of Opcode rows. A
// decoder takes the modifiers and operands that it knows; any that are left over are an error.
#ifndef DOTPTX_EMULATOR_PTX_DECODER_H
#define DOTPTX_EMULATOR_PTX_DECODER_H

#include "Emulator/Ptx/loader.h"

#define L2_PRIORITIES "L2::evict_normal L2::evict_first L2::evict_last L2::evict_unchanged"

enum { MAX_MODIFIERS = 24 };

typedef struct {
  Loader *loader;
  Instr *in;
  Token opcode, modifiers[MAX_MODIFIERS];
  bool taken[MAX_MODIFIERS];
  size_t modifier_count;
  Operands operands;
  size_t next_operand;
  VEC(Reg) dst, src;
  uint32_t unused_bytes; // A mask, from a pragma just before.
  bool allows_wider;     // Registers may be wider than the type, as for ld, st and cvt.
} Decoder;

// The first row whose name and type match is used. Lists of words are separated by spaces.
typedef struct {
  const char *name;  // With the modifiers that must be present, in any order: "mul.lo".
  const char *types; // One of them must be present, and becomes Instr.type.
  // One letter an operand, capital for a destination: `t` has the instruction's type and `w` twice its width,
  // `u` 32 bits and `l` 64, `p` is a predicate, `a` an address.
  const char *operands;
  Execute *execute;
  void (*decode)(Decoder *d); // Takes whatever follows those operands.
  uint32_t mode;
  unsigned sm; // The lowest target.
  uint32_t features;
  Convergence convergence;
  const void *detail;
} Opcode;

// Takes the modifiers of the first row that matches, or returns NULL. Each table ends in a row of zeros.
const Opcode *ptx_match_row(Decoder *d, const Opcode *rows);
void ptx_refuse_unmodelled(Decoder *d);

void ptx_reject(Decoder *d, const char *format, ...) __attribute__((format(printf, 2, 3)));
void ptx_need_sm(Decoder *d, unsigned sm);
void ptx_need_feature(Decoder *d, uint32_t feature);
bool ptx_listed(const char *word, const char *list);

// ---- Modifiers.
int ptx_choice(Decoder *d, const char *list); // The position in the list of the first that is present, or -1.
unsigned ptx_required_choice(Decoder *d, const char *list);
static inline bool ptx_take(Decoder *d, const char *list) { return ptx_choice(d, list) >= 0; }
bool ptx_take_flag(Decoder *d, const char *modifier, InstrFlag flag);
const Type *ptx_type(Decoder *d, const char *list);
Space ptx_space(Decoder *d, const char *list);   // Also sets Instr.space; generic if none is present.
void ptx_ordering(Decoder *d, const char *list); // Takes a scope and one of the listed orderings.
void ptx_shape(Decoder *d, unsigned *m, unsigned *n, unsigned *k);
void ptx_cache_hint(Decoder *d); // If there is one, this takes the last operand too: the cache policy.

// ---- Operands, from left to right. Registers are appended to Instr.dst and Instr.src.
const Operand *ptx_peek(const Decoder *d); // NULL after the last.
bool ptx_next_is(const Decoder *d, OperandKind kind);
const Operand *ptx_operand(Decoder *d);
void ptx_add_source(Decoder *d, const Operand *operand, const Type *type);
void ptx_source(Decoder *d, const Type *type);
void ptx_destination(Decoder *d, const Type *type);
void ptx_sources(Decoder *d, const Type *type, size_t count); // In braces, which one register may omit.
void ptx_destinations(Decoder *d, const Type *type, size_t count);
void ptx_negatable_predicate(Decoder *d);
void ptx_second_destination(Decoder *d);              // The optional |p.
void ptx_constant_source(Decoder *d, uint64_t value); // Stands in for an operand that was left out.
int64_t ptx_immediate(Decoder *d, int64_t least, int64_t most);
void ptx_address(Decoder *d);
void ptx_tensor_address(Decoder *d, size_t coordinates); // The coordinates become sources.
void ptx_operands(Decoder *d, const char *letters);

// Appends an instruction that the text does not spell out.
void ptx_append(Loader *loader, Instr in);

#endif
