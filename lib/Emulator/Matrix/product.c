// The arithmetic of an MMA. It works on strips of 8 columns of one row of D, which the compiler turns into
// vectors.
#include "Emulator/Matrix/product.h"

#include <math.h>

enum { STRIP = 8, MAX_TERMS = 32 };

// A loop over columns becomes a vector only if it is not unrolled, and the loops inside it are.
// NOLINTBEGIN(bugprone-macro-parentheses): j and k are names.
#define FOR_EACH_COLUMN(j, count) _Pragma("GCC unroll 1") for (size_t j = 0; j < (count); j++)
#define FOR_EACH_TERM(k, count) _Pragma("GCC unroll 32") for (size_t k = 0; k < (count); k++)
// NOLINTEND(bugprone-macro-parentheses)

// In a sum of exponents, that of a zero outweighs any number's, and that of an infinity or a NaN outweighs
// both.
enum { ZERO_EXPONENT = -4000, SPECIAL_EXPONENT = 10000 };

typedef struct {
  MatrixScratch *matrices;
  const TensorCore *core;
  size_t m, n, k;
  unsigned scales;
  int32_t least_c_exponent, least_exponent;
  bool gives_f16;
} Job;

// One step of one strip: the products from `first` to `end` along K.
typedef struct {
  size_t row, column, first, end;
} Step;

MatrixScratch *emu_matrices(Cluster *cluster) {
  if (!cluster->matrices)
    cluster->matrices = NEW(&cluster->arena, MatrixScratch, 1);
  return cluster->matrices;
}

INLINED int32_t larger(int32_t a, int32_t b) { return a > b ? a : b; }
INLINED int32_t smaller(int32_t a, int32_t b) { return a < b ? a : b; }
INLINED double power_of_two(int32_t exponent) { return as_double((uint64_t)(exponent + 1023) << 52); }
INLINED float float_power_of_two(int32_t exponent) {
  return (FloatBits){.bits = (uint32_t)(exponent + 127) << 23}.value;
}

// Subnormal numbers have this exponent too.
static int32_t least_exponent(const Type *type) {
  return (type->mantissa ? 2 : 1) - (1 << (type->exponent - 1));
}

INLINED int32_t exponent_of(float value, int32_t least) {
  int32_t magnitude = (int32_t)((FloatBits){.value = value}.bits & INT32_MAX), field = magnitude >> 23;
  int32_t exponent = field == 255 ? SPECIAL_EXPONENT : larger(field - 127, least);
  return magnitude ? exponent : ZERO_EXPONENT;
}

INLINED void find_exponents(const float *values, size_t count, const Type *type, int32_t *exponents) {
  int32_t least = least_exponent(type);
  for (size_t i = 0; i < count; i++)
    exponents[i] = exponent_of(values[i], least);
}

// ---- Rounding a step's sum. A result of zero is never negative.

INLINED double binade(double value) { return as_double(double_bits(value) & UINT64_C(0x7FF) << 52); }

INLINED float nearest_f16(double sum) {
  double magnitude = fabs(sum), unit = binade(sum) > 0x1p-14 ? binade(sum) : 0x1p-14;
  double carrier = unit * 0x1p42; // The last bit of this is the last that an f16 keeps.
  double rounded = magnitude >= 65520 ? INFINITY : magnitude + carrier - carrier;
  return (float)(copysign(rounded, sum) + 0.0);
}

INLINED double cut_mantissa(double sum, int kept_bits) {
  return as_double(double_bits(sum) & UINT64_MAX << (52 - kept_bits));
}

static float cut_to_f32(double sum, int kept_bits) {
  double unit = power_of_two(-126 - kept_bits);
  return (float)(fabs(sum) < 0x1p-126 ? trunc(sum / unit) * unit + 0.0 : cut_mantissa(sum, kept_bits));
}

// ---- A step on any numbers. Doubles hold every term and every sum exactly.

typedef struct {
  double values[MAX_TERMS][STRIP];
  int32_t exponents[MAX_TERMS][STRIP];
  size_t count;
} Terms;

INLINED void add_terms(const Job *job, const Terms *terms, float *sums) {
  for (size_t j = 0; j < STRIP; j++) {
    int32_t largest = larger(exponent_of(sums[j], job->least_c_exponent), job->least_exponent);
    for (size_t i = 0; i < terms->count; i++)
      largest = larger(largest, terms->exponents[i][j]);
    int32_t last_bit =
        smaller(largest, 600) - job->core->fraction_bits; // Only infinities and NaNs go higher.
    double to_units = power_of_two(-last_bit), units = trunc(sums[j] * to_units);
    for (size_t i = 0; i < terms->count; i++)
      units += trunc(terms->values[i][j] * to_units);
    double sum = units * power_of_two(last_bit);
    sums[j] = job->gives_f16 ? nearest_f16(sum) : cut_to_f32(sum, job->core->kept_bits);
  }
}

INLINED double scale_of(const Job *job, size_t index, size_t row, size_t column) {
  return job->scales ? (double)job->matrices->a_scales[index][row] * job->matrices->b_scales[index][column]
                     : 1;
}

INLINED int32_t scale_exponent(const Job *job, size_t index, size_t row, size_t column) {
  return job->matrices->a_scale_exponents[index][row] + job->matrices->b_scale_exponents[index][column];
}

VECTORIZED static void take_any_step(const Job *job, Step step) {
  MatrixScratch *matrices = job->matrices;
  Terms terms;
  terms.count = step.end - step.first;
  for (size_t i = 0; i < terms.count; i++) {
    size_t in_a = step.row * job->k + step.first + i, in_b = (step.first + i) * job->n + step.column;
    for (size_t j = 0; j < STRIP; j++) {
      terms.values[i][j] =
          (double)matrices->a[in_a] * matrices->b[in_b + j] * scale_of(job, 0, step.row, step.column + j);
      terms.exponents[i][j] = matrices->a_exponents[in_a] + matrices->b_exponents[in_b + j] +
                              scale_exponent(job, 0, step.row, step.column + j);
    }
  }
  add_terms(job, &terms, &matrices->sums[step.row * job->n + step.column]);
}

// ---- The same step in 32 bits, for numbers far from the ends of f32's range. A product that counts is then
// exact in a float, and is less than 2^27 units. It takes a patch of 8 rows through each of its phases, since
// one row alone would leave the host waiting. A patch is two strips wide where D allows, to fill the widest
// vectors.

enum {
  ORDINARY_EXPONENT = 100,
  TERMS_IN_32_BITS = 16,
  PATCH_ROWS = 8,
  WIDE = 2 * STRIP,
  MAX_PATCH = PATCH_ROWS * WIDE
};

typedef struct {
  float sums[MAX_PATCH];
  int32_t largest[MAX_PATCH], of_scales[MAX_PATCH]; // Exponents: of the products, and of their scales.
  float product_to_units[MAX_PATCH], unit[MAX_PATCH];
  int32_t units[MAX_TERMS / TERMS_IN_32_BITS][MAX_PATCH]; // Of the products.
} Patch;

INLINED void load_patch(const Job *job, Step step, size_t block, size_t width, Patch *patch) {
  const MatrixScratch *matrices = job->matrices;
  const int32_t *b = &matrices->b_exponents[step.first * job->n + step.column];
  for (size_t i = 0; i < PATCH_ROWS; i++) {
    const int32_t *a = &matrices->a_exponents[(step.row + i) * job->k + step.first];
    FOR_EACH_COLUMN (j, width) {
      int32_t largest = 2 * ZERO_EXPONENT;
      FOR_EACH_TERM (k, block)
        largest = larger(largest, a[k] + b[k * job->n + j]);
      patch->largest[i * width + j] = largest;
      patch->of_scales[i * width + j] = scale_exponent(job, 0, step.row + i, step.column + j);
      patch->sums[i * width + j] = matrices->sums[(step.row + i) * job->n + step.column + j];
    }
  }
}

// Returns false if some exponent is not ordinary.
INLINED bool choose_units(const Job *job, size_t width, Patch *patch) {
  int32_t is_unusual = 0;
  for (size_t i = 0; i < PATCH_ROWS * width; i++) {
    int32_t exponent =
        larger(patch->largest[i] + patch->of_scales[i], exponent_of(patch->sums[i], job->least_c_exponent));
    is_unusual |=
        (exponent > ORDINARY_EXPONENT) | ((exponent < -ORDINARY_EXPONENT) & (exponent > ZERO_EXPONENT / 2));
    int32_t last_bit =
        smaller(larger(exponent, larger(job->least_exponent, -ORDINARY_EXPONENT)), ORDINARY_EXPONENT) -
        job->core->fraction_bits;
    patch->product_to_units[i] =
        float_power_of_two(larger(smaller(patch->of_scales[i] - last_bit, 127), -126));
    patch->sums[i] *= float_power_of_two(-last_bit);
    patch->unit[i] = float_power_of_two(last_bit);
  }
  return !is_unusual;
}

INLINED void count_units(const Job *job, Step step, size_t terms, size_t width, const Patch *patch,
                         int32_t *units) {
  const float *b = &job->matrices->b[step.first * job->n + step.column];
  for (size_t i = 0; i < PATCH_ROWS; i++) {
    const float *a = &job->matrices->a[(step.row + i) * job->k + step.first];
    FOR_EACH_COLUMN (j, width) {
      int32_t sum = 0;
      FOR_EACH_TERM (k, terms)
        sum += (int32_t)(a[k] * b[k * job->n + j] * patch->product_to_units[i * width + j]);
      units[i * width + j] = sum;
    }
  }
}

INLINED double total_units(const Patch *patch, size_t block, size_t i) {
  double total = (double)(int32_t)patch->sums[i] + patch->units[0][i];
  return block > TERMS_IN_32_BITS ? total + patch->units[1][i] : total;
}

INLINED bool take_ordinary_step(const Job *job, Step step, size_t block, size_t width) {
  Patch patch;
  load_patch(job, step, block, width, &patch);
  if (!choose_units(job, width, &patch))
    return false;
  size_t terms = block < TERMS_IN_32_BITS ? block : TERMS_IN_32_BITS;
  for (size_t part = 0; part < block / terms; part++, step.first += terms)
    count_units(job, step, terms, width, &patch, patch.units[part]);
  if (job->gives_f16) {
    for (size_t i = 0; i < PATCH_ROWS * width; i++)
      patch.sums[i] = nearest_f16(total_units(&patch, block, i) * patch.unit[i]);
  } else {
    for (size_t i = 0; i < PATCH_ROWS * width; i++)
      patch.sums[i] =
          (float)cut_mantissa(total_units(&patch, block, i), job->core->kept_bits) * patch.unit[i];
  }
  for (size_t i = 0; i < PATCH_ROWS; i++)
    memcpy(&job->matrices->sums[(step.row + i) * job->n + step.column], &patch.sums[i * width],
           width * sizeof(float));
  return true;
}

// ---- The methods.

INLINED void take_steps_in_patches(const Job *shared_job, size_t block, size_t width) {
  const Job job = *shared_job; // No store can change a copy.
  for (size_t first = 0; first < job.k; first += block) {
    for (size_t column = 0; column < job.n; column += width) {
      for (size_t row = 0; row < job.m; row += PATCH_ROWS) {
        if (take_ordinary_step(&job, (Step){row, column, first, first + block}, block, width))
          continue;
        for (size_t i = 0; i < PATCH_ROWS; i++)
          for (size_t j = 0; j < width; j += STRIP)
            take_any_step(shared_job, (Step){row + i, column + j, first, first + block});
      }
    }
  }
}

INLINED void take_steps(const Job *job, size_t block) {
  if (job->n % WIDE)
    take_steps_in_patches(job, block, STRIP);
  else
    take_steps_in_patches(job, block, WIDE);
}

VECTORIZED static void multiply_fused(const Job *job, const Type *a, const Type *b) {
  MatrixScratch *matrices = job->matrices;
  find_exponents(matrices->a, job->m * job->k, a, matrices->a_exponents);
  find_exponents(matrices->b, job->k * job->n, b, matrices->b_exponents);
  // With a constant length, the loops along K are unrolled.
  size_t block = job->core->block < job->k ? job->core->block : job->k;
  if (block == 4)
    take_steps(job, 4);
  else if (block == 8)
    take_steps(job, 8);
  else if (block == 16)
    take_steps(job, 16);
  else
    take_steps(job, MAX_TERMS);
}

// Exact for elements of 4 bits, and for integers of 8.
INLINED void sum_products(const Job *job, Step step, float sums[STRIP]) {
  FOR_EACH_COLUMN (j, STRIP)
    sums[j] = 0;
  for (size_t k = step.first; k < step.end; k++)
    FOR_EACH_COLUMN (j, STRIP)
      sums[j] += job->matrices->a[step.row * job->k + k] * job->matrices->b[k * job->n + step.column + j];
}

VECTORIZED static void multiply_grouped(const Job *job) {
  size_t block = job->core->block;
  Terms terms;
  terms.count = job->k / block;
  for (size_t row = 0; row < job->m; row++) {
    for (size_t column = 0; column < job->n; column += STRIP) {
      for (size_t i = 0; i < terms.count; i++) {
        float sums[STRIP];
        sum_products(job, (Step){row, column, i * block, (i + 1) * block}, sums);
        size_t scale = i * job->scales / terms.count;
        FOR_EACH_COLUMN (j, STRIP) {
          terms.values[i][j] = sums[j] * scale_of(job, scale, row, column + j);
          terms.exponents[i][j] = scale_exponent(job, scale, row, column + j);
        }
      }
      add_terms(job, &terms, &job->matrices->sums[row * job->n + column]);
    }
  }
}

// The first MMA takes the lower two bytes of each register, and the second the upper two.
static void deal_pairs(float *lines, size_t count, size_t length) {
  float dealt[MAX_TERMS * STRIP];
  for (size_t pair = 0; pair < count / 2; pair++)
    memcpy(&dealt[(pair % 2 * count / 2 + pair / 2 * 2) * length], &lines[2 * pair * length],
           2 * length * sizeof *lines);
  memcpy(lines, dealt, count * length * sizeof *lines);
}

static float rounded_to(const Type *type, double value) {
  return (float)emu_decode_float(type, emu_encode_float(type, value, ROUND_NEAREST, false));
}

static void multiply_widened(Job job, const Type *result) {
  MatrixScratch *matrices = job.matrices;
  size_t cells = job.m * job.n;
  float *c = matrices->sums + cells;
  memcpy(c, matrices->sums, cells * sizeof *c);
  memset(matrices->sums, 0, cells * sizeof *c);
  for (size_t row = 0; row < job.m; row++)
    deal_pairs(&matrices->a[row * job.k], job.k, 1);
  deal_pairs(matrices->b, job.k, job.n);
  TensorCore halves = *job.core;
  halves.block = (unsigned)job.k / 2;
  job.core = &halves;
  const Type *f16 = emu_type("f16");
  multiply_fused(&job, f16, f16);
  for (size_t i = 0; i < cells; i++)
    matrices->sums[i] =
        job.gives_f16 ? rounded_to(result, (double)c[i] + matrices->sums[i]) : c[i] + matrices->sums[i];
}

// A product of two f16 is exact in f32, so it does not matter which additions are fused with one.
static void multiply_scalar(const Job *job) {
  MatrixScratch *matrices = job->matrices;
  for (size_t i = 0; i < job->m * job->n; i++) {
    float p[4], *sum = &matrices->sums[i];
    for (size_t k = 0; k < COUNT_OF(p); k++)
      p[k] = matrices->a[i / job->n * job->k + k] * matrices->b[k * job->n + i % job->n];
    *sum = job->gives_f16 ? *sum + (p[0] + p[1]) + (p[2] + p[3]) : *sum + (0 + p[0] + p[1] + p[2] + p[3]);
  }
}

VECTORIZED static void multiply_integers(const Job *job, bool saturates) {
  for (size_t row = 0; row < job->m; row++) {
    for (size_t column = 0; column < job->n; column += STRIP) {
      float sums[STRIP];
      uint32_t *d = &job->matrices->d[row * job->n + column];
      sum_products(job, (Step){row, column, 0, job->k}, sums);
      FOR_EACH_COLUMN (j, STRIP) {
        int64_t total = (int64_t)(int32_t)d[j] + (int32_t)sums[j];
        d[j] = (uint32_t)(!saturates          ? total
                          : total < INT32_MIN ? INT32_MIN
                          : total > INT32_MAX ? INT32_MAX
                                              : total);
      }
    }
  }
}

// ---- From bits and back.

VECTORIZED static void read_sums(const Launch *launch, const Job *job, const Multiplication *multiplication) {
  MatrixScratch *matrices = job->matrices;
  const float *halves = launch->values[multiplication->c - emu_types];
  float factor = float_power_of_two(-(int32_t)multiplication->c_shift);
  for (size_t i = 0, cells = job->m * job->n; i < cells; i++)
    matrices->sums[i] = factor * (halves ? halves[(uint16_t)matrices->d[i]] : as_float(matrices->d[i]));
}

VECTORIZED static void write_sums(const Job *job, const Type *type) {
  MatrixScratch *matrices = job->matrices;
  bool gives_f16 = job->gives_f16;
  for (size_t i = 0, cells = job->m * job->n; i < cells; i++)
    matrices->d[i] = gives_f16 ? (uint32_t)emu_encode_float(type, matrices->sums[i], ROUND_NEAREST, false)
                               : (uint32_t)float_bits(matrices->sums[i]);
}

static void find_scale_exponents(const Job *job, const Type *type) {
  MatrixScratch *matrices = job->matrices;
  memset(matrices->a_scale_exponents[0], 0, job->m * sizeof(int32_t));
  memset(matrices->b_scale_exponents[0], 0, job->n * sizeof(int32_t));
  for (unsigned i = 0; i < job->scales; i++) {
    find_exponents(matrices->a_scales[i], job->m, type, matrices->a_scale_exponents[i]);
    find_exponents(matrices->b_scales[i], job->n, type, matrices->b_scale_exponents[i]);
  }
}

void emu_multiply(Cluster *cluster, const Multiplication *multiplication) {
  Job job = {.matrices = emu_matrices(cluster),
             .m = multiplication->m,
             .n = multiplication->n,
             .k = multiplication->k,
             .scales = multiplication->scales,
             .gives_f16 = multiplication->d->bits == 16};
  if (multiplication->d->kind != KIND_FLOAT) {
    multiply_integers(&job, multiplication->saturates);
    return;
  }
  job.core = emu_tensor_core(cluster->launch->options.sm, multiplication);
  job.least_c_exponent = least_exponent(multiplication->d);
  job.least_exponent = job.gives_f16 ? job.core->least_for_f16 : job.core->least_for_f32;
  find_scale_exponents(&job, multiplication->scale);
  read_sums(cluster->launch, &job, multiplication);
  switch (job.core->method) {
  case METHOD_FUSED: multiply_fused(&job, multiplication->a, multiplication->b); break;
  case METHOD_GROUPED: multiply_grouped(&job); break;
  case METHOD_WIDENED: multiply_widened(job, multiplication->d); break;
  case METHOD_SCALAR: multiply_scalar(&job); break;
  }
  write_sums(&job, multiplication->d);
}
