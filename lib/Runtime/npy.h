// NumPy's .npy format, versions 1 to 3.
#ifndef DOTPTX_RUNTIME_NPY_H
#define DOTPTX_RUNTIME_NPY_H

#include "Runtime/scalar.h"
#include "Support/file.h"

enum { NPY_MAX_RANK = 64 };

typedef struct {
  const ScalarType *type;
  uint32_t rank;
  uint64_t shape[NPY_MAX_RANK];
  Bytes file;     // As numpy.save would write the array on this machine: little-endian, and in C order.
  Bytes elements; // Inside that, so writing it out saves them.
} NpyArray;

// Returns NULL, or what is wrong with the file.
const char *npy_parse(Arena *arena, Bytes file, NpyArray *out);

#endif
