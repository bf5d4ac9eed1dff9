// D = A * B + D, with the bits that a GPU gives.
#ifndef DOTPTX_EMULATOR_MATRIX_PRODUCT_H
#define DOTPTX_EMULATOR_MATRIX_PRODUCT_H

#include "Emulator/Machine/machine.h"

enum { MAX_M = 128, MAX_N = 256, MAX_K = 64, MAX_SCALES = 4 };

// Matrices are row-major, with no gaps between their rows. A float holds any element of A or B exactly.
typedef struct MatrixScratch {
  float a[MAX_M * MAX_K], b[MAX_K * MAX_N];
  float a_scales[MAX_SCALES][MAX_N], b_scales[MAX_SCALES][MAX_N]; // By row of A, and by column of B.
  uint32_t d[MAX_M * MAX_N];                                      // The bits of each element.
  // The rest is for the product's own use.
  int32_t a_exponents[MAX_M * MAX_K], b_exponents[MAX_K * MAX_N];
  int32_t a_scale_exponents[MAX_SCALES][MAX_N], b_scale_exponents[MAX_SCALES][MAX_N];
  float sums[MAX_M * MAX_N];
} MatrixScratch;

typedef enum { FAMILY_MMA_SYNC = 1 << 0, FAMILY_WGMMA = 1 << 1, FAMILY_TCGEN05 = 1 << 2 } MatrixFamily;

typedef struct {
  MatrixFamily family;
  size_t m, n, k;            // m and n are multiples of 8.
  const Type *a, *b, *c, *d; // c is the type of D as it comes in. None is f64.
  const Type *scale;
  unsigned scales;  // Along K, or zero.
  unsigned c_shift; // D is first divided by 2 to this power.
  bool saturates;
} Multiplication;

// ---- tensor_cores.c

typedef enum {
  METHOD_FUSED,   // Blocks of products, each added to the accumulator in one step.
  METHOD_GROUPED, // One such step, whose terms are the exact sums of the blocks, times their scales.
  METHOD_WIDENED, // ptxas makes two f16 MMAs and an addition of it.
  METHOD_SCALAR,  // ptxas makes f32 arithmetic of it.
} Method;

// A step cuts each term towards zero at `fraction_bits` below the largest exponent, and adds them exactly. A
// product's exponent is the sum of its factors', and zeros have none. The sum is cut towards zero to f32, or
// rounded to the nearest f16.
typedef struct {
  Method method;
  unsigned block; // Products in a step, if the instruction has that many.
  int fraction_bits;
  int kept_bits;                    // Of the mantissa of an f32 result.
  int least_for_f32, least_for_f16; // The largest exponent is taken to be at least this.
} TensorCore;

const TensorCore *emu_tensor_core(unsigned sm, const Multiplication *multiplication);

// ---- product.c

MatrixScratch *emu_matrices(Cluster *cluster);
void emu_multiply(Cluster *cluster, const Multiplication *multiplication);

#endif
