// Comparisons and selections.
#include "Emulator/Machine/float_rows.h"
#include "Emulator/Scalar/scalar.h"

#define SELECTABLE "b32 b64 b16 s32 s64 s16 u32 u64 u16 f32 f64"
#define COMPARABLE SELECTABLE " f16 f16x2 bf16 bf16x2"

// A comparison is the set of outcomes for which it holds, in Instr.mode. Instr.count is the Combination.
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };
typedef enum { ALONE, WITH_AND, WITH_OR, WITH_XOR } Combination;

#define COMPARISONS "eq ne lt le gt ge"
static const uint8_t outcomes[] = {EQUAL, LESS | GREATER, LESS, LESS | EQUAL, GREATER, GREATER | EQUAL};

// Whether the comparison holds, as 0 or 1, for the elements at bit `shift`.
INLINED void compare(const Instr *in, const uint64_t *a, const uint64_t *b, unsigned shift,
                     uint64_t *restrict holds) {
  uint64_t if_less = !!(in->mode & LESS), if_equal = !!(in->mode & EQUAL),
           if_greater = !!(in->mode & GREATER), if_unordered = !!(in->mode & UNORDERED);
  if (in->from->kind == KIND_FLOAT) {
    Numbers x, y;
    emu_decode_row(in->from, a, shift, in->flags & FLAG_FTZ, x);
    emu_decode_row(in->from, b, shift, in->flags & FLAG_FTZ, y);
    for (unsigned i = 0; i < LANES; i++)
      holds[i] = x[i] < y[i] ? if_less : x[i] == y[i] ? if_equal : x[i] > y[i] ? if_greater : if_unordered;
    return;
  }
  // At the top of 64 bits, and with an unsigned number's first bit flipped, all compare as signed ones do.
  uint64_t unused = 64 - in->from->bits, flip = (uint64_t)(in->from->kind != KIND_SIGNED) << 63;
  for (unsigned i = 0; i < LANES; i++) {
    int64_t x = (int64_t)(a[i] << unused ^ flip), y = (int64_t)(b[i] << unused ^ flip);
    holds[i] = x < y ? if_less : x == y ? if_equal : if_greater;
  }
}

INLINED void combine(const Warp *warp, const Instr *in, uint64_t *restrict results) {
  if (in->count == ALONE)
    return;
  const uint64_t *predicates = source(warp, in, 2);
  uint64_t negated = !!(in->flags & FLAG_NEGATED);
  for (unsigned i = 0; i < LANES; i++) {
    uint64_t other = (predicates[i] & 1) ^ negated;
    results[i] = in->count == WITH_AND  ? results[i] & other
                 : in->count == WITH_OR ? results[i] | other
                                        : results[i] ^ other;
  }
}

// The second result is the opposite of the first, or for packed types that of the upper halves.
INLINED void compare_sources(const Warp *warp, const Instr *in, uint64_t *restrict first,
                             uint64_t *restrict second) {
  compare(in, source(warp, in, 0), source(warp, in, 1), 0, first);
  if (in->from->count == 2)
    compare(in, source(warp, in, 0), source(warp, in, 1), 16, second);
  else
    for (unsigned i = 0; i < LANES; i++)
      second[i] = first[i] ^ 1;
  combine(warp, in, first);
  combine(warp, in, second);
}

VECTORIZED static void set_predicates(Warp *warp, const Instr *in) {
  Row first, second;
  compare_sources(warp, in, first, second);
  emu_write(warp, in->dst[0], first);
  emu_write(warp, in->dst[1], second);
}

static void set_value(Warp *warp, const Instr *in) {
  uint64_t truth =
      in->type->kind == KIND_FLOAT ? emu_encode_float(in->type, 1, ROUND_NEAREST, false) : UINT64_MAX;
  Row low, high, results;
  compare_sources(warp, in, low, high);
  for (unsigned i = 0; i < LANES; i++)
    results[i] = in->from->count == 1 ? low[i] * truth : low_bits(low[i] * truth, 16) | high[i] * truth << 16;
  emu_write(warp, in->dst[0], results);
}

static void select_by_sign(Warp *warp, const Instr *in) {
  static const Row zeros;
  Row holds, results;
  compare(in, source(warp, in, 2), zeros, 0, holds);
  for (unsigned i = 0; i < LANES; i++)
    results[i] = source(warp, in, holds[i] ? 0 : 1)[i];
  emu_write(warp, in->dst[0], results);
}

LANEWISE(select_by_predicate, (c & 1) ? a : b)

static uint32_t take_comparison(Decoder *d, TypeKind kind) {
  int choice;
  if (kind == KIND_FLOAT && (choice = ptx_choice(d, "equ neu ltu leu gtu geu")) >= 0)
    return outcomes[choice] | UNORDERED;
  if (kind == KIND_FLOAT && (choice = ptx_choice(d, "num nan")) >= 0)
    return choice ? UNORDERED : LESS | EQUAL | GREATER;
  if (kind == KIND_UNSIGNED && (choice = ptx_choice(d, "lo ls hi hs")) >= 0)
    return outcomes[choice + 2];
  return outcomes[ptx_required_choice(d, kind == KIND_BITS ? "eq ne" : COMPARISONS)];
}

static void decode_comparison(Decoder *d) {
  Instr *in = d->in;
  in->mode = take_comparison(d, in->from->kind);
  if (type_is_bf16(in->from) || type_is_bf16(in->type))
    ptx_need_sm(d, 90);
  else if (in->from->kind == KIND_FLOAT && in->from->bits < 64)
    ptx_take_flag(d, "ftz", FLAG_FTZ);
  if (in->from->kind == KIND_FLOAT)
    in->counter = EMU_COUNT_FLOAT;
  ptx_source(d, in->from);
  ptx_source(d, in->from);
  in->count = (uint32_t)(ptx_choice(d, "and or xor") + 1);
  if (in->count != ALONE)
    ptx_negatable_predicate(d);
}

static void decode_setp(Decoder *d) {
  ptx_second_destination(d);
  decode_comparison(d);
}

static void decode_set(Decoder *d) {
  d->in->from = ptx_type(d, COMPARABLE);
  decode_comparison(d);
}

static void decode_slct(Decoder *d) {
  d->in->from = ptx_type(d, "s32 f32");
  if (d->in->from->kind == KIND_FLOAT)
    ptx_take_flag(d, "ftz", FLAG_FTZ);
  ptx_source(d, d->in->from);
}

const Opcode ptx_compare_opcodes[] = {
    {"setp", COMPARABLE, "P", .execute = set_predicates, .decode = decode_setp},
    {"set", "u32 s32 f32 u16 s16 f16 f16x2 bf16 bf16x2", "T", .execute = set_value, .decode = decode_set},
    {"selp", SELECTABLE, "Tttp", .execute = select_by_predicate},
    {"slct", SELECTABLE, "Ttt", .execute = select_by_sign, .decode = decode_slct, .mode = GREATER | EQUAL},
    {0},
};
