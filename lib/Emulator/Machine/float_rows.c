// No loop here branches on a lane's value, so each becomes vector code.
#include "Emulator/Machine/float_rows.h"

#include <math.h>

enum { DOUBLE_MANTISSA = 52, DOUBLE_BIAS = 1023 };

INLINED uint64_t biased(int exponent) { return (uint64_t)(exponent + DOUBLE_BIAS) << DOUBLE_MANTISSA; }

INLINED void flush_subnormals(const Type *type, uint64_t *restrict codes) {
  uint64_t sign = UINT64_C(1) << magnitude_bits(type), exponent = sign - (UINT64_C(1) << type->mantissa);
  for (unsigned lane = 0; lane < LANES; lane++)
    codes[lane] &= codes[lane] & exponent ? UINT64_MAX : sign;
}

// A subnormal number is read as if it had the least normal exponent, and then loses its leading one.
INLINED void decode_narrow(const Type *type, const uint64_t *restrict codes, double *restrict numbers) {
  uint64_t bits = magnitude_bits(type), mantissa = type->mantissa, padding = type->padding;
  uint64_t mask = nan_code(type), largest = largest_code(type), one = UINT64_C(1) << mantissa;
  uint64_t infinite = type->specials == SPECIALS_IEEE ? largest + 1 : 0;
  uint64_t rebias = biased(-exponent_bias(type)), least = biased(1 - exponent_bias(type));
  for (unsigned lane = 0; lane < LANES; lane++) {
    uint64_t code = codes[lane] >> padding & mask, sign = codes[lane] >> padding >> bits << 63;
    uint64_t fields = code << (DOUBLE_MANTISSA - mantissa);
    double finite = code < one ? as_double(fields + least) - as_double(least) : as_double(fields + rebias);
    double special = code == infinite ? INFINITY : NAN;
    numbers[lane] = as_double(double_bits(code > largest ? special : finite) | sign);
  }
}

VECTORIZED void emu_decode_row(const Type *type, const uint64_t *row, unsigned shift, bool flushes,
                               double *numbers) {
  Row codes;
  for (unsigned lane = 0; lane < LANES; lane++)
    codes[lane] = row[lane] >> (uint64_t)shift;
  if (flushes)
    flush_subnormals(type, codes);
  if (type_is_f32(type))
    for (unsigned lane = 0; lane < LANES; lane++)
      numbers[lane] = as_float(codes[lane]);
  else if (type->bits < 64 && !type->is_scale)
    decode_narrow(type, codes, numbers);
  else if (type->bits == 64)
    memcpy(numbers, codes, sizeof codes);
  else
    for (unsigned lane = 0; lane < LANES; lane++)
      numbers[lane] = emu_decode_float(type, codes[lane]);
}

// The host does the rounding, in a sum with a number whose last bit is the last that the type keeps.
INLINED void encode_nearest(const Type *type, const double *restrict numbers, bool finite,
                            uint64_t *restrict codes) {
  uint64_t bits = magnitude_bits(type), dropped = DOUBLE_MANTISSA - type->mantissa, padding = type->padding;
  uint64_t nan = nan_code(type), overflow = largest_code(type) + (!finite && type->specials == SPECIALS_IEEE);
  double least = as_double(biased(1 - exponent_bias(type))),
         huge = as_double(biased(exponent_bias(type) + 2));
  for (unsigned lane = 0; lane < LANES; lane++) {
    double value = numbers[lane], magnitude = fabs(value) < huge ? fabs(value) : huge;
    uint64_t binade = double_bits(magnitude > least ? magnitude : least) >> DOUBLE_MANTISSA
                                                                                << DOUBLE_MANTISSA;
    uint64_t carrier = binade + (dropped << DOUBLE_MANTISSA);
    uint64_t code =
        double_bits(magnitude + as_double(carrier)) - carrier + ((binade - double_bits(least)) >> dropped);
    code = (code < overflow ? code : overflow) | double_bits(value) >> 63 << bits;
    codes[lane] = (value == value ? code : nan) << padding;
  }
}

VECTORIZED void emu_encode_row(const Instr *in, double *numbers, unsigned shift, bool flushes,
                               uint64_t *row) {
  const Type *type = in->type;
  bool is_nearest = in->rounding == ROUND_NEAREST, finite = in->flags & FLAG_SATFINITE;
  if (in->flags & (FLAG_SAT | FLAG_RELU))
    for (unsigned lane = 0; lane < LANES; lane++)
      numbers[lane] = clamped_result(in, numbers[lane]);
  Row codes;
  if (type->bits == 64)
    memcpy(codes, numbers, sizeof codes);
  else if (is_nearest && type_is_f32(type))
    for (unsigned lane = 0; lane < LANES; lane++)
      codes[lane] = float_bits((float)numbers[lane]);
  else if (is_nearest && !type->is_scale)
    encode_nearest(type, numbers, finite, codes);
  else
    for (unsigned lane = 0; lane < LANES; lane++)
      codes[lane] = emu_encode_float(type, numbers[lane], in->rounding, finite);
  if (flushes)
    flush_subnormals(type, codes);
  for (unsigned lane = 0; lane < LANES; lane++)
    row[lane] |= codes[lane] << (uint64_t)shift;
}
