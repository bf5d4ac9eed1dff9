// The types of scalars and array elements, as the host sees them.
#ifndef DOTPTX_RUNTIME_SCALAR_H
#define DOTPTX_RUNTIME_SCALAR_H

#include <stdbool.h>
#include <stdint.h>

typedef enum {
  SCALAR_BITS, // No more than a size: PTX's b32, or NumPy's V2.
  SCALAR_INTEGER,
  SCALAR_UNSIGNED,
  SCALAR_FLOAT,
} ScalarClass;

typedef struct {
  const char *name; // As TTIR spells it.
  const char *ptx;  // As PTX does, if it differs.
  const char *npy;  // As NumPy does, if it has it.
  ScalarClass class;
  uint8_t bits, exponent_bits;
  uint8_t tensor_map_type; // CUtensorMapDataType
} ScalarType;

const ScalarType *scalar_type(const char *name);       // Either spelling; NULL if unknown.
const ScalarType *scalar_type_of_npy(const char *npy); // Such as "f2"; NULL if unknown.
static inline uint32_t scalar_bytes(const ScalarType *type) { return (type->bits + 7U) / 8; }

// Whether an array of `stored` may stand for one of `wanted`.
bool scalar_holds(const ScalarType *stored, const ScalarType *wanted);
// Rounds to nearest even.
uint64_t scalar_float_bits(const ScalarType *type, double value);

#endif
