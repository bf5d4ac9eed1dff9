// Converts quantised weights to f16 or bf16 two at a time, and without the slow conversion unit. Adding a
// small integer to the bits of a float whose last place is 1 adds it to the value too.
#include "Emit/Values/values.h"

enum { UNKNOWN = 1 << 20, SEARCH_DEPTH = 4 };

static int64_t bound_of_type(int bits, bool is_signed) {
  if (bits > 8)
    return UNKNOWN;
  return is_signed ? 1 << (bits - 1) : (1 << bits) - 1;
}

static int64_t bound_of(Value value, bool is_signed, int depth);

static int64_t bound_of_result(Op op, bool is_signed, int depth) {
  int bits = ty_bits(ty_of(result_of(op)));
  int64_t number;
  switch (kind_of(op)) {
  case OP_ANDI: return constant_bits(get_rhs(op), &number) && number >= 0 ? number : UNKNOWN;
  case OP_SHRUI:
    if (!constant_bits(get_rhs(op), &number) || number <= 0 || number >= bits || bits - number >= 16)
      return UNKNOWN;
    return (1 << (bits - number)) - 1;
  case OP_SHRSI:
    if (!is_signed || !constant_bits(get_rhs(op), &number) || number <= 0 || number >= bits ||
        bits - number >= 16)
      return UNKNOWN;
    return 1 << (bits - number - 1);
  case OP_JOIN:
    return max_int((int)bound_of(get_lhs(op), is_signed, depth - 1),
                   (int)bound_of(get_rhs(op), is_signed, depth - 1));
  case OP_EXTUI: return bound_of(get_src(op), false, depth - 1);
  case OP_EXTSI: return is_signed ? bound_of(get_src(op), true, depth - 1) : UNKNOWN;
  case OP_ADDI:
  case OP_SUBI:
    return is_signed ? bound_of(get_lhs(op), true, depth - 1) + bound_of(get_rhs(op), true, depth - 1)
                     : UNKNOWN;
  case OP_BROADCAST:
  case OP_CONVERT: return bound_of(get_src(op), is_signed, depth);
  default: return class_of(op) == CLASS_VIEW ? bound_of(get_src(op), is_signed, depth) : UNKNOWN;
  }
}

// No element is larger than this in magnitude.
static int64_t bound_of(Value value, bool is_signed, int depth) {
  int64_t by_type = bound_of_type(ty_bits(ty_of(value)), is_signed), number;
  if (constant_bits(value, &number))
    return number >= 0 && number < UNKNOWN ? number : by_type;
  if (!depth || is_null(definer(value)))
    return by_type;
  int64_t bound = bound_of_result(definer(value), is_signed, depth);
  return bound < by_type ? bound : by_type;
}

bool is_exact_in_f32(Op conversion) {
  Value integers = get_src(conversion);
  return ty_bits(ty_of(integers)) <= 16 ||
         bound_of(integers, kind_of(conversion) == OP_SITOFP, SEARCH_DEPTH) < UNKNOWN;
}

// What makes every byte natural.
static uint32_t byte_bias(bool is_signed) { return is_signed ? 0x80 : 0; }

// Two halves, each the bits of `zero` plus an integer. Bytes of a loaded word need only be picked out.
static Node *biased_pair(Builder *b, Node *low, Node *high, bool is_signed, uint32_t zero) {
  if (low->type == TY_I8 && low->word && low->word == high->word && (zero & 0xff) == byte_bias(is_signed))
    return permute_bytes(b, bit_xor(b, low->word, i32(b, (zero & 0xff) * 0x01010101)), i32(b, zero >> 8),
                         i32(b, 0x4040 | high->first_byte << 8 | low->first_byte));
  Node *both =
      add(b, resize(b, low, TY_I32, is_signed), multiply_imm(b, resize(b, high, TY_I32, is_signed), 1 << 16));
  return add_imm(b, both, zero * 0x10001);
}

Node **convert_small_integers(Emitter *e, Op op, int count, Node **integers) {
  Builder *b = e->b;
  Ty to = ty_of(result_of(op));
  bool is_signed = kind_of(op) == OP_SITOFP;
  if (count < 2 || ty_of(get_src(op)) == TY_I1 ||
      (to != TY_F16 && !(to == TY_BF16 && has_feature(e, FEAT_BF16))))
    return NULL;
  // From `base` up, each of this many steps of the bits adds one.
  uint32_t base = to == TY_F16 ? 0x6400 : 0x4300, steps = to == TY_F16 ? 1024 : 128;
  if (bound_of(get_src(op), is_signed, SEARCH_DEPTH) >= steps / 2)
    return NULL;
  bool bytes = to == TY_F16 && integers[0]->type == TY_I8;
  uint32_t zero = base + (bytes ? byte_bias(is_signed) : steps / 2);
  Type pair = vector_type(b, to, 2);
  Words words = words_for(b, to, count);
  for (int i = 0; i < words.count; i++) {
    Node *biased = biased_pair(b, integers[2 * (ptrdiff_t)i], integers[2 * i + 1], is_signed, zero);
    words.at[i] = bitcast(
        b,
        pure(b, pair, "llvm.fsub", NODES(bitcast(b, biased, pair), bitcast(b, i32(b, zero * 0x10001), pair))),
        TY_I32);
  }
  Node **values = new_nodes(e, count);
  unpack(b, words, to, count, values);
  return values;
}
