// Floating-point arithmetic. Every type is computed in double and then rounded once more, which changes no
// result: a double has over twice the precision of the others. Approximate instructions give the nearest
// result.
#include "Emulator/Machine/float_rows.h"
#include "Emulator/Scalar/scalar.h"

#include <math.h>

#define HALVES "f16 f16x2 bf16 bf16x2"
#define SCALARS "f32 f64 " HALVES
#define FLOATS "f32x2 " SCALARS

typedef enum {
  ADD,
  SUBTRACT,
  MULTIPLY,
  FUSED,
  DIVIDE,
  DIVIDE_FAST,
  RECIPROCAL,
  SQRT,
  RSQRT,
  SIN,
  COS,
  LG2,
  EX2,
  TANH,
  MIN,
  MAX
} Operation;

// The product of two narrow numbers is exact. An inexact sum is made odd, so that it cannot look like a tie.
INLINED double fused_to_odd(double a, double b, double c) {
  double product = a * b, sum = product + c, part = sum - product;
  double error = (product - (sum - part)) + (c - part); // A NaN if the sum is not finite.
  uint64_t towards_zero = double_bits(sum) - ((double_bits(sum) ^ double_bits(error)) >> 63);
  return fabs(error) > 0 ? as_double(towards_zero | 1) : sum;
}

static double extreme(const Instr *in, double a, double b) {
  if (isnan(a) || isnan(b))
    return in->flags & FLAG_NAN ? NAN : isnan(a) ? b : a;
  bool negative = !signbit(a) != !signbit(b);
  if (in->flags & FLAG_ABS)
    a = fabs(a), b = fabs(b);
  bool a_is_less = a < b || (a == b && signbit(a));
  double chosen = a_is_less == (in->mode == MIN) ? a : b;
  return (in->flags & FLAG_XORSIGN) && negative ? -chosen : chosen;
}

static double min_or_max(const Instr *in, double a, double b, double c) {
  double result = in->src_count == 3 ? extreme(in, extreme(in, a, b), c) : extreme(in, a, b);
  if (!(in->flags & FLAG_ABS) || !(isnan(a) || isnan(b)))
    return result;
  return (in->flags & FLAG_XORSIGN) && !signbit(a) != !signbit(b) ? -fabs(result) : fabs(result);
}

// The first is for what becomes vector code, and the second for what is worth sparing the inactive lanes.
#define IN_ALL_LANES(expression)                                                                             \
  for (unsigned i = 0; i < LANES; i++)                                                                       \
  results[i] = (expression)
#define IN_ACTIVE_LANES(expression)                                                                          \
  FOR_EACH_LANE (i, warp->active)                                                                            \
  results[i] = (expression)

VECTORIZED static void evaluate(const Warp *warp, const Instr *in, const double *a, const double *b,
                                const double *c, double *restrict results) {
  switch ((Operation)in->mode) {
  case ADD: IN_ALL_LANES(a[i] + b[i]); break;
  case SUBTRACT: IN_ALL_LANES(a[i] - b[i]); break;
  case MULTIPLY: IN_ALL_LANES(a[i] * b[i]); break;
  case FUSED:
    if (in->type->bits < 64 && in->rounding == ROUND_NEAREST)
      IN_ALL_LANES(fused_to_odd(a[i], b[i], c[i]));
    else
      IN_ALL_LANES(fma(a[i], b[i], c[i]));
    break;
  case DIVIDE: IN_ALL_LANES(a[i] / b[i]); break;
  case DIVIDE_FAST: // The reciprocal is flushed.
    IN_ALL_LANES(fabs(b[i]) > 0x1p126 ? a[i] * copysign(0, b[i]) : a[i] / b[i]);
    break;
  case RECIPROCAL: IN_ALL_LANES(1 / a[i]); break;
  case SQRT: IN_ALL_LANES(sqrt(a[i])); break;
  case RSQRT: IN_ALL_LANES(1 / sqrt(a[i])); break;
  case SIN: IN_ACTIVE_LANES(sin(a[i])); break;
  case COS: IN_ACTIVE_LANES(cos(a[i])); break;
  case LG2: IN_ACTIVE_LANES(log2(a[i])); break;
  case EX2: IN_ACTIVE_LANES(exp2(a[i])); break;
  case TANH: IN_ACTIVE_LANES(tanh(a[i])); break;
  case MIN:
  case MAX: IN_ACTIVE_LANES(min_or_max(in, a[i], b[i], c[i])); break;
  }
}

// Never inlined, so that no arithmetic can move across a change of the host's rounding.
__attribute__((noinline)) static void evaluate_apart(const Warp *warp, const Instr *in, Numbers x[3],
                                                     double *results) {
  evaluate(warp, in, x[0], x[1], x[2], results);
}

static uint64_t flushed(const Instr *in, uint64_t bits) {
  return in->flags & FLAG_FTZ ? emu_flush_subnormal(in->type, bits) : bits;
}

VECTORIZED static void compute(Warp *warp, const Instr *in) {
  bool flushes = in->flags & FLAG_FTZ;
  Row results = {0};
  for (unsigned shift = 0; shift < type_bits(in->type); shift += in->type->bits) {
    Numbers x[3] = {0}, numbers = {0};
    // With mixed precision, only the last source has the type of the result.
    for (unsigned i = 0; i < in->src_count && i < COUNT_OF(x); i++)
      emu_decode_row(i + 1 < in->src_count ? in->from : in->type, source(warp, in, i), shift, flushes, x[i]);
    if (in->rounding != ROUND_NEAREST)
      emu_set_host_rounding(in->rounding);
    evaluate_apart(warp, in, x, numbers);
    if (in->rounding != ROUND_NEAREST)
      emu_set_host_rounding(ROUND_NEAREST);
    if (in->type->bits == 64)
      for (unsigned lane = 0; lane < LANES; lane++)
        numbers[lane] = with_f64_nan(numbers[lane], x[0][lane], x[1][lane], x[2][lane]);
    emu_encode_row(in, numbers, shift, flushes, results);
  }
  emu_write(warp, in->dst[0], results);
}

// Plain f32 and f32x2 arithmetic is most of what kernels do outside their MMAs.
VECTORIZED static void compute_plain_f32(Warp *warp, const Instr *in) {
  const uint64_t *a = source(warp, in, 0), *b = source(warp, in, 1), *c = source(warp, in, 2);
  Row results = {0};
  for (unsigned shift = 0; shift < type_bits(in->type); shift += 32) {
    float x[LANES], y[LANES];
    for (unsigned lane = 0; lane < LANES; lane++)
      x[lane] = as_float(a[lane] >> shift), y[lane] = as_float(b[lane] >> shift);
    if (in->mode == FUSED)
      for (unsigned lane = 0; lane < LANES; lane++)
        x[lane] = fmaf(x[lane], y[lane], as_float(c[lane] >> shift));
    else if (in->mode == MULTIPLY)
      for (unsigned lane = 0; lane < LANES; lane++)
        x[lane] *= y[lane];
    else
      for (unsigned lane = 0; lane < LANES; lane++)
        x[lane] += in->mode == ADD ? y[lane] : -y[lane];
    for (unsigned lane = 0; lane < LANES; lane++)
      results[lane] |= float_bits(x[lane]) << shift;
  }
  emu_write(warp, in->dst[0], results);
}

static uint64_t with_sign(const Instr *in, uint64_t packed, bool keeps, bool flips) {
  uint64_t result = 0, sign = UINT64_C(1) << (in->type->bits - 1);
  for (unsigned shift = 0; shift < type_bits(in->type) && shift < 64; shift += in->type->bits) {
    uint64_t bits = flushed(in, bit_field(packed, shift, in->type->bits));
    result |= ((keeps ? bits : bits & ~sign) ^ (flips ? sign : 0)) << shift;
  }
  return result;
}

#define CLASSES "finite infinite number notanumber normal subnormal"

static bool is_of_class(const Instr *in, uint64_t bits) {
  double value = emu_decode_float(in->type, bits);
  bool subnormal = value != 0 && !bit_field(bits, in->type->mantissa, in->type->exponent);
  const bool answers[] = {
      isfinite(value), isinf(value), !isnan(value), isnan(value), isfinite(value) && !subnormal, subnormal};
  return answers[in->mode];
}

LANEWISE(absolute, with_sign(in, a, false, false))
LANEWISE(negate, with_sign(in, a, true, true))
LANEWISE(copy_sign, with_sign(in, b, false, a >> (bits - 1) & 1))
LANEWISE(test_class, is_of_class(in, a))

static void decode_ftz(Decoder *d) {
  const Type *type = d->in->type;
  if (type_is_bf16(type))
    ptx_need_sm(d, 80);
  else if (type->bits < 64)
    ptx_take_flag(d, "ftz", FLAG_FTZ);
}

static void decode_rounding(Decoder *d, bool is_required) {
  const char *list = d->in->type->bits == 16 ? "rn" : ROUNDINGS;
  int choice = is_required ? (int)ptx_required_choice(d, list) : ptx_choice(d, list);
  d->in->rounding = choice < 0 ? ROUND_NEAREST : (Rounding)choice;
}

static void decode_arithmetic(Decoder *d) {
  Instr *in = d->in;
  const Type *type = in->type;
  int narrow = type_is(type, "f32") && in->mode != MULTIPLY ? ptx_choice(d, "f16 bf16") : -1;
  if (narrow >= 0)
    in->from = emu_type(narrow ? "bf16" : "f16");
  else
    decode_ftz(d);
  if (narrow >= 0 || type_is(type, "f32x2"))
    ptx_need_sm(d, 100);
  if (type_is_bf16(type) && in->mode != FUSED)
    ptx_need_sm(d, 90);
  decode_rounding(d, in->mode == FUSED);
  if (ptx_listed(type->name, "f32 f16 f16x2"))
    ptx_take_flag(d, "sat", FLAG_SAT);
  if (type->bits == 16 && in->mode == FUSED)
    ptx_take_flag(d, "relu", FLAG_RELU);
  ptx_destination(d, type);
  for (int i = in->mode == FUSED ? 2 : 1; i > 0; i--)
    ptx_source(d, in->from);
  ptx_source(d, type);
  if (type_is_f32(type) && narrow < 0 && !in->flags && in->rounding == ROUND_NEAREST)
    in->execute = compute_plain_f32;
}

static void decode_rounded(Decoder *d) {
  decode_rounding(d, true);
  decode_ftz(d);
}

static void decode_flushing(Decoder *d) { ptx_take_flag(d, "ftz", FLAG_FTZ); }

static void decode_min_max(Decoder *d) {
  Instr *in = d->in;
  decode_ftz(d);
  if (in->type->bits == 64)
    return;
  if (ptx_take_flag(d, "NaN", FLAG_NAN) || in->type->bits == 16)
    ptx_need_sm(d, 80);
  if (type_is_f32(in->type) && ptx_peek(d)) {
    ptx_need_sm(d, 100);
    ptx_source(d, in->type);
    ptx_take_flag(d, "abs", FLAG_ABS);
  } else if (ptx_take_flag(d, "xorsign", FLAG_XORSIGN)) {
    ptx_need_sm(d, 86);
    ptx_required_choice(d, "abs");
    in->flags |= FLAG_ABS;
  }
}

static void decode_testp(Decoder *d) { d->in->mode = ptx_required_choice(d, CLASSES); }

#define COMPUTES(operation, decoder) .execute = compute, .mode = (operation), .decode = (decoder)

const Opcode ptx_float_opcodes[] = {
    {"add", FLOATS, COMPUTES(ADD, decode_arithmetic)},
    {"sub", FLOATS, COMPUTES(SUBTRACT, decode_arithmetic)},
    {"mul", FLOATS, COMPUTES(MULTIPLY, decode_arithmetic)},
    {"fma", FLOATS, COMPUTES(FUSED, decode_arithmetic)},
    {"mad", "f32 f64", COMPUTES(FUSED, decode_arithmetic)},
    {"div.approx", "f32", "Ttt", COMPUTES(DIVIDE_FAST, decode_ftz)},
    {"div.full", "f32", "Ttt", COMPUTES(DIVIDE, decode_ftz)},
    {"div", "f32 f64", "Ttt", COMPUTES(DIVIDE, decode_rounded)},
    {"rcp.approx", "f32 f64", "Tt", COMPUTES(RECIPROCAL, decode_flushing)},
    {"rcp", "f32 f64", "Tt", COMPUTES(RECIPROCAL, decode_rounded)},
    {"sqrt.approx", "f32", "Tt", COMPUTES(SQRT, decode_ftz)},
    {"sqrt", "f32 f64", "Tt", COMPUTES(SQRT, decode_rounded)},
    {"rsqrt.approx", "f32 f64", "Tt", COMPUTES(RSQRT, decode_flushing)},
    {"sin.approx", "f32", "Tt", COMPUTES(SIN, decode_ftz)},
    {"cos.approx", "f32", "Tt", COMPUTES(COS, decode_ftz)},
    {"lg2.approx", "f32", "Tt", COMPUTES(LG2, decode_ftz)},
    {"ex2.approx", "f32", "Tt", COMPUTES(EX2, decode_ftz)},
    {"ex2.approx", "f16 f16x2", "Tt", COMPUTES(EX2, NULL), .sm = 75},
    {"ex2.approx", "bf16 bf16x2", "Tt", COMPUTES(EX2, decode_flushing), .sm = 90},
    {"tanh.approx", "f32 f16 f16x2", "Tt", COMPUTES(TANH, NULL), .sm = 75},
    {"tanh.approx", "bf16 bf16x2", "Tt", COMPUTES(TANH, NULL), .sm = 90},
    {"min", SCALARS, "Ttt", COMPUTES(MIN, decode_min_max)},
    {"max", SCALARS, "Ttt", COMPUTES(MAX, decode_min_max)},
    {"abs", SCALARS, "Tt", .execute = absolute, .decode = decode_ftz},
    {"neg", SCALARS, "Tt", .execute = negate, .decode = decode_ftz},
    {"copysign", "f32 f64", "Ttt", .execute = copy_sign},
    {"testp", "f32 f64", "Pt", .execute = test_class, .decode = decode_testp},
    {0},
};
