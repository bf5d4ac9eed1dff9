#include "Emulator/Ptx/numbers.h"

#include <fenv.h>
#include <math.h>

#define INTEGER(name_, kind_, bits_, count_)                                                                 \
  {.name = (name_), .kind = (kind_), .bits = (bits_), .count = (count_)}
#define FLOAT(name_, bits_, count_, ...)                                                                     \
  {.name = (name_), .kind = KIND_FLOAT, .bits = (bits_), .count = (count_), __VA_ARGS__}
#define E8M0 .exponent = 8, .specials = SPECIALS_NAN_ONLY, .is_scale = true
#define E4M3 .exponent = 4, .mantissa = 3, .specials = SPECIALS_NAN_ONLY
#define E3M2 .exponent = 3, .mantissa = 2, .specials = SPECIALS_NONE
#define E2M3 .exponent = 2, .mantissa = 3, .specials = SPECIALS_NONE
#define E2M1 .exponent = 2, .mantissa = 1, .specials = SPECIALS_NONE

const Type emu_types[] = {
    INTEGER("b32", KIND_BITS, 32, 1),
    INTEGER("b64", KIND_BITS, 64, 1),
    INTEGER("b16", KIND_BITS, 16, 1),
    INTEGER("b8", KIND_BITS, 8, 1),
    INTEGER("b1", KIND_BITS, 1, 1),
    INTEGER("b128", KIND_BITS, 64, 2),
    INTEGER("pred", KIND_PREDICATE, 1, 1),
    INTEGER("s32", KIND_SIGNED, 32, 1),
    INTEGER("s64", KIND_SIGNED, 64, 1),
    INTEGER("s16", KIND_SIGNED, 16, 1),
    INTEGER("s8", KIND_SIGNED, 8, 1),
    INTEGER("s4", KIND_SIGNED, 4, 1),
    INTEGER("s16x2", KIND_SIGNED, 16, 2),
    INTEGER("u32", KIND_UNSIGNED, 32, 1),
    INTEGER("u64", KIND_UNSIGNED, 64, 1),
    INTEGER("u16", KIND_UNSIGNED, 16, 1),
    INTEGER("u8", KIND_UNSIGNED, 8, 1),
    INTEGER("u4", KIND_UNSIGNED, 4, 1),
    INTEGER("u16x2", KIND_UNSIGNED, 16, 2),
    FLOAT("f32", 32, 1, .exponent = 8, .mantissa = 23),
    FLOAT("f32x2", 32, 2, .exponent = 8, .mantissa = 23),
    FLOAT("f64", 64, 1, .exponent = 11, .mantissa = 52),
    FLOAT("tf32", 32, 1, .exponent = 8, .mantissa = 10, .padding = 13),
    FLOAT("f16", 16, 1, .exponent = 5, .mantissa = 10),
    FLOAT("f16x2", 16, 2, .exponent = 5, .mantissa = 10),
    FLOAT("bf16", 16, 1, .exponent = 8, .mantissa = 7),
    FLOAT("bf16x2", 16, 2, .exponent = 8, .mantissa = 7),
    FLOAT("e5m2", 8, 1, .exponent = 5, .mantissa = 2),
    FLOAT("e5m2x2", 8, 2, .exponent = 5, .mantissa = 2),
    FLOAT("e4m3", 8, 1, E4M3),
    FLOAT("e4m3x2", 8, 2, E4M3),
    FLOAT("e3m2", 6, 1, E3M2),
    FLOAT("e3m2x2", 8, 2, E3M2),
    FLOAT("e2m3", 6, 1, E2M3),
    FLOAT("e2m3x2", 8, 2, E2M3),
    FLOAT("e2m1", 4, 1, E2M1),
    FLOAT("e2m1x2", 4, 2, E2M1),
    FLOAT("ue8m0", 8, 1, E8M0),
    FLOAT("ue8m0x2", 8, 2, E8M0),
    FLOAT("ue4m3", 8, 1, E4M3, .is_scale = true),
    FLOAT("ue5m3", 8, 1, .exponent = 5, .mantissa = 3, .specials = SPECIALS_NAN_ONLY, .is_scale = true),
};

const Type *emu_find_type(const char *name, size_t length) {
  for (const Type *type = emu_types; type < emu_types + TYPE_COUNT; type++)
    if (strncmp(type->name, name, length) == 0 && !type->name[length])
      return type;
  return NULL;
}

const Type *emu_type(const char *name) { return emu_find_type(name, strlen(name)); }

static double power_of_two(int exponent) { return as_double((uint64_t)(exponent + 1023) << 52); }

double emu_decode_float(const Type *type, uint64_t bits) {
  if (type->bits == 64)
    return as_double(bits);
  if (type_is_f32(type))
    return as_float(bits);
  uint64_t code = bit_field(bits, type->padding, magnitude_bits(type));
  int exponent = (int)(code >> type->mantissa);
  uint64_t one = UINT64_C(1) << type->mantissa, fraction = code & (one - 1);
  double value;
  if (code > largest_code(type))
    value = type->specials == SPECIALS_IEEE && !fraction ? INFINITY : NAN;
  else if (exponent || !type->mantissa)
    value = (double)(one + fraction) * power_of_two(exponent - exponent_bias(type) - type->mantissa);
  else
    value = (double)fraction * power_of_two(1 - exponent_bias(type) - type->mantissa);
  return !type->is_scale && bit_field(bits, type->padding + magnitude_bits(type), 1) ? -value : value;
}

static bool rounds_outwards(Rounding rounding, bool negative) {
  return rounding == (negative ? ROUND_DOWN : ROUND_UP);
}

// The code of significand * 2^exponent, without a sign. It may lie beyond the largest code.
static uint64_t round_to_code(const Type *type, bool negative, uint64_t significand, int exponent,
                              Rounding rounding) {
  if (!significand)
    return 0;
  int zeros = __builtin_clzll(significand), leading = exponent + 63 - zeros, least = 1 - exponent_bias(type);
  significand <<= zeros;
  int dropped = 63 - type->mantissa + (leading < least ? least - leading : 0);
  uint64_t kept = dropped < 64 ? significand >> dropped : 0;
  uint64_t rest = dropped <= 64 ? significand << (64 - dropped) : 1, half = UINT64_C(1) << 63;
  if (rounding == ROUND_NEAREST)
    kept += rest > half || (rest == half && kept % 2);
  else if (rounding == ROUND_AWAY)
    kept += rest >= half;
  else
    kept += rest && rounds_outwards(rounding, negative);
  return ((uint64_t)(leading < least ? 0 : leading - least) << type->mantissa) + kept;
}

static uint64_t finish_code(const Type *type, bool negative, uint64_t code, bool may_be_infinite) {
  if (code > largest_code(type))
    code = largest_code(type) + (may_be_infinite && type->specials == SPECIALS_IEEE);
  return (code | (uint64_t)negative << magnitude_bits(type)) << type->padding;
}

static bool overflows_to_infinity(Rounding rounding, bool negative) {
  return rounding == ROUND_NEAREST || rounding == ROUND_AWAY || rounds_outwards(rounding, negative);
}

// ue8m0 has neither sign nor zero: code c is 2^(c - 127).
static uint64_t encode_power_of_two(double magnitude, Rounding rounding, bool finite) {
  if (magnitude <= 0x1p-127)
    return 0;
  if (isinf(magnitude))
    return finite ? 254 : 255;
  int exponent;
  bool inexact = frexp(magnitude, &exponent) != 0.5;
  int code = exponent + 126 + (inexact && rounding == ROUND_UP);
  return (uint64_t)(code > 254 && finite ? 254 : code);
}

uint64_t emu_encode_float(const Type *type, double value, Rounding rounding, bool finite) {
  if (type->bits == 64)
    return double_bits(value);
  if (type_is_f32(type) && rounding == ROUND_NEAREST)
    return float_bits((float)value);
  if (isnan(value))
    return nan_code(type) << type->padding;
  if (!type->mantissa)
    return encode_power_of_two(fabs(value), rounding, finite);
  bool negative = signbit(value);
  if (isinf(value))
    return finish_code(type, negative, UINT64_MAX, !finite);
  int exponent = (int)bit_field(double_bits(value), 52, 11);
  uint64_t significand = low_bits(double_bits(value), 52) | (uint64_t)(exponent != 0) << 52;
  uint64_t code = round_to_code(type, negative, significand, (exponent ? exponent : 1) - 1075, rounding);
  return finish_code(type, negative, code, !finite && overflows_to_infinity(rounding, negative));
}

uint64_t emu_integer_to_float(const Type *type, bool negative, uint64_t magnitude, Rounding rounding) {
  return finish_code(type, negative, round_to_code(type, negative, magnitude, 0, rounding),
                     overflows_to_infinity(rounding, negative));
}

uint64_t emu_flush_subnormal(const Type *type, uint64_t bits) {
  return bit_field(bits, type->mantissa, type->exponent) ? bits : bits & UINT64_C(1) << magnitude_bits(type);
}

void emu_set_host_rounding(Rounding rounding) {
  static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD, FE_TONEAREST};
  fesetround(modes[rounding]);
}
