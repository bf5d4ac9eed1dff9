#include "Runtime/scalar.h"

#include "Support/arena.h"

#include <math.h>
#include <string.h>

static const ScalarType types[] = {
    {.name = "i1", .npy = "b1", .class = SCALAR_UNSIGNED, .bits = 1},
    {.name = "i8", .ptx = "s8", .npy = "i1", .class = SCALAR_INTEGER, .bits = 8},
    {.name = "i16", .ptx = "s16", .npy = "i2", .class = SCALAR_INTEGER, .bits = 16, .tensor_map_type = 1},
    {.name = "i32", .ptx = "s32", .npy = "i4", .class = SCALAR_INTEGER, .bits = 32, .tensor_map_type = 3},
    {.name = "i64", .ptx = "s64", .npy = "i8", .class = SCALAR_INTEGER, .bits = 64, .tensor_map_type = 5},
    {.name = "ui8", .ptx = "u8", .npy = "u1", .class = SCALAR_UNSIGNED, .bits = 8},
    {.name = "ui16", .ptx = "u16", .npy = "u2", .class = SCALAR_UNSIGNED, .bits = 16, .tensor_map_type = 1},
    {.name = "ui32", .ptx = "u32", .npy = "u4", .class = SCALAR_UNSIGNED, .bits = 32, .tensor_map_type = 2},
    {.name = "ui64", .ptx = "u64", .npy = "u8", .class = SCALAR_UNSIGNED, .bits = 64, .tensor_map_type = 4},
    {.name = "b8", .npy = "V1", .class = SCALAR_BITS, .bits = 8},
    {.name = "b16", .npy = "V2", .class = SCALAR_BITS, .bits = 16, .tensor_map_type = 1},
    {.name = "b32", .npy = "V4", .class = SCALAR_BITS, .bits = 32, .tensor_map_type = 2},
    {.name = "b64", .npy = "V8", .class = SCALAR_BITS, .bits = 64, .tensor_map_type = 4},
    {.name = "f8E4M3FN", .class = SCALAR_FLOAT, .bits = 8, .exponent_bits = 4},
    {.name = "f8E5M2", .npy = "f1", .class = SCALAR_FLOAT, .bits = 8, .exponent_bits = 5},
    {.name = "f16", .npy = "f2", .class = SCALAR_FLOAT, .bits = 16, .exponent_bits = 5, .tensor_map_type = 6},
    {.name = "bf16", .class = SCALAR_FLOAT, .bits = 16, .exponent_bits = 8, .tensor_map_type = 9},
    {.name = "f32", .npy = "f4", .class = SCALAR_FLOAT, .bits = 32, .exponent_bits = 8, .tensor_map_type = 7},
    // An f32 that a tensor map rounds as it loads.
    {.name = "tf32", .class = SCALAR_FLOAT, .bits = 32, .exponent_bits = 8, .tensor_map_type = 11},
    {.name = "f64",
     .npy = "f8",
     .class = SCALAR_FLOAT,
     .bits = 64,
     .exponent_bits = 11,
     .tensor_map_type = 8},
};

const ScalarType *scalar_type(const char *name) {
  for (const ScalarType *type = types; name && type < types + COUNT_OF(types); type++)
    if (strcmp(name, type->name) == 0 || (type->ptx && strcmp(name, type->ptx) == 0))
      return type;
  return NULL;
}

const ScalarType *scalar_type_of_npy(const char *npy) {
  for (const ScalarType *type = types; type < types + COUNT_OF(types); type++)
    if (type->npy && strcmp(npy, type->npy) == 0)
      return type;
  return NULL;
}

bool scalar_holds(const ScalarType *stored, const ScalarType *wanted) {
  if (scalar_bytes(stored) != scalar_bytes(wanted))
    return false;
  if (stored->class == SCALAR_FLOAT)
    return stored == wanted;
  // NumPy lacks bf16 and fp8, so integers of their size stand in.
  bool is_native_float = wanted->class == SCALAR_FLOAT && wanted->npy && wanted->bits > 8;
  return stored->class == SCALAR_BITS || !is_native_float;
}

uint64_t scalar_float_bits(const ScalarType *type, double value) {
  int fraction_bits = type->bits - 1 - type->exponent_bits, bias = (1 << (type->exponent_bits - 1)) - 1;
  uint64_t sign = (uint64_t)(signbit(value) != 0) << (type->bits - 1);
  uint64_t all_ones = (UINT64_C(1) << (type->bits - 1)) - 1;
  // e4m3 has no infinity: its last exponent holds numbers, and NaN takes the place of overflow.
  uint64_t overflow = type->exponent_bits == 4 ? all_ones : all_ones >> fraction_bits << fraction_bits;
  if (!isfinite(value))
    return isnan(value) ? all_ones : sign | overflow;
  int exponent = ilogb(value) < 1 - bias ? 1 - bias : ilogb(value);
  // The significand's leading one, or its carry, goes into the exponent field.
  uint64_t magnitude = ((uint64_t)(exponent + bias - 1) << fraction_bits) +
                       (uint64_t)nearbyint(ldexp(fabs(value), fraction_bits - exponent));
  return sign | (magnitude < overflow ? magnitude : overflow);
}
