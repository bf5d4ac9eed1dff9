// Conversions between floating-point formats, in software where the target has no instruction.
#include "Emit/Values/values.h"

#include <math.h>

enum {
  F32_MANTISSA_BITS = 23,
  F32_BIAS = 127,
  F32_INFINITY = 0x7f800000,
  F16_256 = 0x5c00,
  BOTH_HALVES = 0x10001
};

static Node *scale_halves(Builder *b, Node *word, int64_t f16_bits) {
  Type pair = vector_type(b, TY_F16, 2);
  return bitcast(b,
                 pure(b, pair, "llvm.fmul",
                      NODES(bitcast(b, word, pair), bitcast(b, i32(b, f16_bits * BOTH_HALVES), pair))),
                 TY_I32);
}

// An e4m3 is 2^8 times the f16 that has its bits one place lower, once the top two are put right: from 0 and
// the sign, to the sign and whether it is a NaN. One subtraction says which of them to flip, since only a
// NaN's magnitude borrows from them. Each half of `spread` has a byte.
static Node *two_e4m3_to_f16(Builder *b, Node *spread) {
  enum { PLACE = 1 << 7, BELOW_NAN = 0x3f7f, TOP_TWO = 0xc000 };
  Node *flips = add_imm(b, multiply_imm(b, spread, -PLACE), BELOW_NAN * BOTH_HALVES);
  Node *bits = bit_xor(b, multiply_imm(b, spread, PLACE), and_imm(b, flips, (int64_t)TOP_TWO * BOTH_HALVES));
  return scale_halves(b, bits, F16_256);
}

// An e5m2 is the top byte of an f16.
static void four_fp8_to_f16(Emitter *e, Node *const bytes[4], Ty from, Node *pairs[2]) {
  Builder *b = e->b;
  if (from == TY_E4M3 && has_feature(e, FEAT_CVT_FP8)) {
    need_ptx(e, PTX_FP8_CONVERSIONS);
    for (int i = 0; i < 2; i++) {
      Node *two = bitcast(b, pack(b, 2, bytes + (ptrdiff_t)2 * i).at[0], vector_type(b, TY_I8, 2));
      pairs[i] = bitcast(
          b,
          pure(b, vector_type(b, TY_F16, 2), "nvvm.convert.f8x2.to.f16x2 {srcType = f8E4M3FN}", NODES(two)),
          TY_I32);
    }
    return;
  }
  Node *zero = constant(b, TY_I8, 0);
  if (from == TY_E5M2) {
    pairs[0] = pack(b, NODES(zero, bytes[0], zero, bytes[1])).at[0];
    pairs[1] = pack(b, NODES(zero, bytes[2], zero, bytes[3])).at[0];
    return;
  }
  for (int i = 0; i < 2; i++)
    pairs[i] = two_e4m3_to_f16(b, pack(b, NODES(bytes[2 * i], zero, bytes[2 * i + 1], zero)).at[0]);
}

// Bytes are widened four at a time. This maps a position in that order to a register, so that bytes which
// were loaded as one word stay together.
static BitMap order_by_word(int count, Node **bytes) {
  BitMap order = bitmap_identity(log2_of(count));
  for (int bit = 0, found = 0; bit < order.bits && bytes[0]->word; bit++)
    if (bytes[1 << bit]->word == bytes[0]->word && bytes[1 << bit] != bytes[0])
      bitmap_move(&order, bit, found++);
  return order;
}

static Node **fp8_to_f16(Emitter *e, int count, Node **bytes, Ty from) {
  Node **halves = new_nodes(e, count);
  BitMap order = order_by_word(count, bytes);
  for (uint32_t i = 0; i < (uint32_t)count; i += 4) {
    Node *four[4], *pairs[2];
    for (uint32_t j = 0; j < 4; j++)
      four[j] = bytes[bitmap_apply(&order, i + j)];
    four_fp8_to_f16(e, four, from, pairs);
    unpack(e->b, (Words){2, TY_I32, pairs}, TY_F16, 4, four);
    for (uint32_t j = 0; j < (uint32_t)min_int(count, 4); j++)
      halves[bitmap_apply(&order, i + j)] = four[j];
  }
  return halves;
}

// Saturates at the largest finite value, as the instruction does.
static Node *f32_to_fp8_in_software(Builder *b, Node *value, Ty to, int rounding) {
  int mantissa = type_info[to].mantissa_bits, dropped = F32_MANTISSA_BITS - mantissa,
      bias = to == TY_E4M3 ? 7 : 15;
  Node *bits = bitcast(b, value, TY_I32), *magnitude = and_imm(b, bits, INT32_MAX);
  Node *finite = pure(b, TY_I32, "llvm.intr.umin",
                      NODES(magnitude, bitcast(b, f32(b, to == TY_E4M3 ? 448 : 57344), TY_I32)));
  Node *normal = finite,
       *steps = pure(b, TY_F32, "llvm.fmul",
                     NODES(bitcast(b, finite, TY_F32), f32(b, ldexpf(1, mantissa + bias - 1))));
  if (rounding == ROUND_TO_NEAREST) {
    normal = add(b, add_imm(b, finite, (1 << (dropped - 1)) - 1), and_imm(b, shift(b, finite, -dropped), 1));
    steps = pure(b, TY_F32, "llvm.intr.roundeven", NODES(steps));
  }
  normal = add_imm(b, shift(b, normal, -dropped), -((F32_BIAS - bias) << mantissa));
  Node *tiny = compare(b, CMP_ULT, finite, i32(b, (F32_BIAS + 1 - bias) << F32_MANTISSA_BITS));
  Node *code = choose(b, tiny, pure(b, TY_I32, "llvm.fptoui", NODES(steps)), normal);
  // Only rounding to nearest saturates an infinity, as in Triton.
  if (to == TY_E5M2 && rounding == ROUND_TO_ZERO)
    code = choose(b, compare(b, CMP_EQ, magnitude, i32(b, F32_INFINITY)), i32(b, 0x7c), code);
  code = bit_or(b, code, and_imm(b, shift(b, bits, -24), 0x80));
  return resize(b, choose(b, compare(b, CMP_UGT, magnitude, i32(b, F32_INFINITY)), i32(b, 0x7f), code), TY_I8,
                false);
}

static Node **f32_to_fp8(Emitter *e, int count, Node **values, Ty to, int rounding) {
  Builder *b = e->b;
  Node **bytes = new_nodes(e, count + 1); // A single value is converted as a pair too.
  if (!has_feature(e, FEAT_CVT_FP8) || rounding != ROUND_TO_NEAREST) {
    for (int i = 0; i < count; i++)
      bytes[i] = f32_to_fp8_in_software(b, values[i], to, rounding);
    return bytes;
  }
  need_ptx(e, PTX_FP8_CONVERSIONS);
  const char *recipe = FORMAT(
      b,
      "nvvm.convert.f32x2.to.f8x2 {dstTy = %s, rnd = #nvvm.fp_rnd_mode<rn>, sat = #nvvm.sat_mode<satfinite>}",
      type_info[to].ir_name);
  for (int i = 0; i < count; i += 2) {
    Node *pair = pure(b, TY_I16, recipe, NODES(values[min_int(i + 1, count - 1)], values[i]));
    unpack(b, (Words){1, TY_I16, &pair}, to, 2, bytes + i);
  }
  return bytes;
}

static Node *bf16_to_f32(Builder *b, Node *x) {
  Node *word = x->word ? x->word : resize(b, bitcast(b, x, TY_I16), TY_I32, false);
  return bitcast(b, x->word && x->first_byte ? and_imm(b, word, 0xffff0000) : shift(b, word, 16), TY_F32);
}

static Node *f32_to_bf16_in_software(Builder *b, Node *x, int rounding) {
  Node *bits = bitcast(b, x, TY_I32), *halves[2];
  if (rounding == ROUND_TO_NEAREST)
    bits = add(b, add_imm(b, bits, 0x7fff), and_imm(b, shift(b, bits, -16), 1));
  bits = choose(b, compare(b, CMP_UNO, x, x), i32(b, INT32_MAX), bits);
  unpack(b, (Words){1, TY_I32, &bits}, TY_BF16, 2, halves);
  return halves[1];
}

// Rounds to odd, after which rounding to a narrower type gives what one rounding would have.
static Node *f64_to_odd_f32(Builder *b, Node *x) {
  Node *cut = pure(b, TY_F32, intrinsic(b, "llvm.nvvm.d2f.rz", 1), NODES(x));
  Node *inexact = compare(b, CMP_ONE, pure(b, TY_F64, "llvm.fpext", NODES(cut)), x);
  return bitcast(b, bit_or(b, bitcast(b, cut, TY_I32), resize(b, inexact, TY_I32, false)), TY_F32);
}

// The same. Of the two f32 around an integer that is neither, just one is odd.
static Node *integer_to_odd_f32(Builder *b, Node *x, bool is_signed) {
  const char *name = FORMAT(b, "llvm.nvvm.%s%s2f", is_signed ? "" : "u", x->type == TY_I64 ? "ll" : "i");
  Node *below = pure(b, TY_F32, intrinsic(b, FORMAT(b, "%s.rm", name), 1), NODES(x));
  Node *above = pure(b, TY_F32, intrinsic(b, FORMAT(b, "%s.rp", name), 1), NODES(x));
  return choose(b, compare(b, CMP_NE, and_imm(b, bitcast(b, below, TY_I32), 1), i32(b, 0)), below, above);
}

static Node *convert_one(Emitter *e, Node *x, Ty to, int rounding) {
  Builder *b = e->b;
  Ty from = (Ty)x->type;
  if (from == to)
    return x;
  if (from == TY_BF16)
    return convert_one(e, bf16_to_f32(b, x), to, rounding);
  if (ty_bits(to) > ty_bits(from))
    return pure(b, to, "llvm.fpext", NODES(x));
  if (from == TY_F16)
    return convert_one(e, convert_one(e, x, TY_F32, rounding), to, rounding);
  if (from == TY_F64 && to != TY_F32 && (to == TY_BF16 || rounding == ROUND_TO_ZERO))
    return convert_one(e, f64_to_odd_f32(b, x), to, rounding);
  if (to == TY_BF16 && (rounding == ROUND_TO_ZERO || !has_feature(e, FEAT_BF16)))
    return f32_to_bf16_in_software(b, x, rounding);
  if (rounding == ROUND_TO_NEAREST)
    return pure(b, to, "llvm.fptrunc", NODES(x));
  if (to == TY_F32)
    return pure(b, to, intrinsic(b, "llvm.nvvm.d2f.rz", 1), NODES(x));
  return bitcast(b, pure(b, TY_I16, assembly(b, "cvt.rz.f16.f32 $0, $1;", "=h,f", false), NODES(x)), to);
}

Node *convert_float(Emitter *e, Node *value, Ty to) { return convert_one(e, value, to, ROUND_TO_NEAREST); }

Node **wide_integers_to_bf16(Emitter *e, int count, Node **integers, bool is_signed) {
  Node **values = new_nodes(e, count);
  for (int i = 0; i < count; i++)
    values[i] = has_feature(e, FEAT_BF16_MATH)
                    ? pure(e->b, TY_BF16, is_signed ? "llvm.sitofp" : "llvm.uitofp", NODES(integers[i]))
                    : convert_float(e, integer_to_odd_f32(e->b, integers[i], is_signed), TY_BF16);
  return values;
}

Node **convert_floats(Emitter *e, int count, Node **values, Ty from, Ty to, int rounding) {
  if (from == to)
    return values;
  if (ty_is_fp8(from))
    return convert_floats(e, count, fp8_to_f16(e, count, values, from), TY_F16, to, rounding);
  Node **converted = new_nodes(e, count);
  if (!ty_is_fp8(to)) {
    for (int i = 0; i < count; i++)
      converted[i] = convert_one(e, values[i], to, rounding);
    return converted;
  }
  for (int i = 0; i < count; i++)
    converted[i] =
        from == TY_F64 ? f64_to_odd_f32(e->b, values[i]) : convert_one(e, values[i], TY_F32, rounding);
  return f32_to_fp8(e, count, converted, to, rounding);
}

// Eight e2m1 in a word. prmt looks up four magnitudes at a time, since its selector is four nibbles.
static void widen_fp4_word(Builder *b, Node *word, Ty to, Node *values[8]) {
  // The bytes of 0, 0.5, 1, 1.5, 2, 3, 4 and 6: the top ones, then any lower ones.
  static const uint64_t magnitudes[TY_COUNT][2] = {[TY_E4M3] = {0x4c4844403c383000},
                                                   [TY_F16] = {0x464442403e3c3800},
                                                   [TY_BF16] = {0x404040403f3f3f00, 0xc0804000c0800000}};
  Node *indices = and_imm(b, word, 0x77777777), *low_signs = shift(b, word, 4);
  for (int half = 0; half < 2; half++) {
    Node *planes[2], *selector = shift(b, indices, -16 * half);
    for (int plane = 0; plane < 2; plane++) {
      uint64_t table = magnitudes[to][plane];
      planes[plane] = table
                          ? permute_bytes(b, i32(b, (int64_t)table), i32(b, (int64_t)(table >> 32)), selector)
                          : i32(b, 0);
    }
    Node *signs = and_imm(b, permute_bytes(b, low_signs, word, i32(b, half ? 0x7362 : 0x5140)), 0x80808080);
    Node *top = bit_or(b, planes[0], signs);
    Node *words[] = {permute_bytes(b, planes[1], top, i32(b, 0x5140)),
                     permute_bytes(b, planes[1], top, i32(b, 0x7362))};
    unpack(b, to == TY_E4M3 ? (Words){1, TY_I32, &top} : (Words){2, TY_I32, words}, to, 4,
           half ? values + 4 : values);
  }
}

Node **unpack_fp4(Emitter *e, int count, Node **bytes, Ty to) {
  Node **values = new_nodes(e, 2 * count);
  BitMap order = order_by_word(count, bytes);
  for (uint32_t i = 0; i < (uint32_t)count; i += 4) {
    Node *four[4], *eight[8];
    for (uint32_t j = 0; j < 4; j++)
      four[j] = bytes[bitmap_apply(&order, i + j)];
    widen_fp4_word(e->b, pack(e->b, 4, four).at[0], to, eight);
    for (uint32_t j = 0; j < 2 * (uint32_t)min_int(count, 4); j++)
      values[2 * bitmap_apply(&order, i + j / 2) + j % 2] = eight[j];
  }
  return values;
}
