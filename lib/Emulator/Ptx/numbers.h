// PTX's types, and exact conversions between their bits and host numbers.
#ifndef DOTPTX_EMULATOR_PTX_NUMBERS_H
#define DOTPTX_EMULATOR_PTX_NUMBERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef enum { KIND_BITS, KIND_UNSIGNED, KIND_SIGNED, KIND_FLOAT, KIND_PREDICATE } TypeKind;
typedef enum { SPECIALS_IEEE, SPECIALS_NAN_ONLY, SPECIALS_NONE } Specials;

typedef struct {
  const char *name;
  TypeKind kind;
  uint8_t bits;  // Of one element, with its padding.
  uint8_t count; // Elements packed in one value.
  // Floating-point formats, from the low bits up: padding, mantissa, exponent, and a sign unless it is a
  // scale.
  uint8_t padding, mantissa, exponent;
  bool is_scale;
  Specials specials;
} Type;

enum { TYPE_COUNT = 41 };
extern const Type emu_types[TYPE_COUNT];
const Type *emu_find_type(const char *name, size_t length); // NULL if there is none.
const Type *emu_type(const char *name);

static inline unsigned type_bits(const Type *type) { return (unsigned)type->bits * type->count; }
static inline unsigned type_bytes(const Type *type) { return (type_bits(type) + 7) / 8; }
static inline bool type_is(const Type *type, const char *name) { return strcmp(type->name, name) == 0; }
static inline bool type_is_f32(const Type *type) { return type->mantissa == 23; }
static inline bool type_is_bf16(const Type *type) { return type->mantissa == 7; }

// In the order of ROUNDINGS.
typedef enum { ROUND_NEAREST, ROUND_ZERO, ROUND_DOWN, ROUND_UP, ROUND_AWAY } Rounding;
#define ROUNDINGS "rn rz rm rp"

// Both work on one element. `finite` turns what would be infinite into the largest finite number.
double emu_decode_float(const Type *type, uint64_t bits);
uint64_t emu_encode_float(const Type *type, double value, Rounding rounding, bool finite);
uint64_t emu_integer_to_float(const Type *type, bool negative, uint64_t magnitude, Rounding rounding);
uint64_t emu_flush_subnormal(const Type *type, uint64_t bits);

// Makes the host's own arithmetic on this thread round that way.
void emu_set_host_rounding(Rounding rounding);

static inline uint64_t low_bits(uint64_t value, unsigned bits) {
  return bits < 64 ? value & ((UINT64_C(1) << bits) - 1) : value;
}
static inline int64_t sign_extend(uint64_t value, unsigned bits) {
  return (int64_t)(value << (64 - bits)) >> (64 - bits);
}
static inline uint64_t extend(const Type *type, uint64_t value) {
  return type->kind == KIND_SIGNED ? (uint64_t)sign_extend(value, type->bits) : low_bits(value, type->bits);
}
static inline bool is_less(const Type *type, uint64_t a, uint64_t b) {
  a = extend(type, a), b = extend(type, b);
  return type->kind == KIND_SIGNED ? (int64_t)a < (int64_t)b : a < b;
}
static inline uint64_t bit_field(uint64_t value, unsigned first, unsigned bits) {
  return first < 64 ? low_bits(value >> first, bits) : 0;
}
static inline uint64_t round_up(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit * unit; }
static inline bool is_power_of_two(uint64_t value) { return value && !(value & (value - 1)); }

// The codes of a floating-point type, without sign and padding.
static inline unsigned magnitude_bits(const Type *type) { return (unsigned)type->exponent + type->mantissa; }
static inline int exponent_bias(const Type *type) { return (1 << (type->exponent - 1)) - 1; }
static inline uint64_t nan_code(const Type *type) { return low_bits(UINT64_MAX, magnitude_bits(type)); }
static inline uint64_t largest_code(const Type *type) {
  if (type->specials == SPECIALS_IEEE)
    return nan_code(type) - (UINT64_C(1) << type->mantissa);
  return nan_code(type) - (type->specials == SPECIALS_NAN_ONLY);
}

typedef union {
  uint32_t bits;
  float value;
} FloatBits;
typedef union {
  uint64_t bits;
  double value;
} DoubleBits;
static inline float as_float(uint64_t bits) { return (FloatBits){.bits = (uint32_t)bits}.value; }
static inline double as_double(uint64_t bits) { return (DoubleBits){.bits = bits}.value; }
static inline uint64_t double_bits(double value) { return (DoubleBits){.value = value}.bits; }
// GPUs give one NaN for every f32 result.
static inline uint64_t float_bits(float value) {
  uint32_t bits = (FloatBits){.value = value}.bits;
  return value == value ? bits : INT32_MAX;
}
// Hosts differ in which NaN an operation gives. An f64 one keeps the payload of its first NaN operand, and
// otherwise gives CUDA's own NaN.
static inline double with_f64_nan(double result, double a, double b, double c) {
  const uint64_t quiet = UINT64_C(1) << 51, cuda_nan = UINT64_C(0xFFF8) << 48;
  double first = a != a ? a : b != b ? b : c;
  return result == result ? result : as_double(first != first ? double_bits(first) | quiet : cuda_nan);
}

#endif
