// How each generation of GPU adds up the products of an MMA, which the manual leaves open. docs/numerics.md
// gives the sources, and says which rows hardware has confirmed.
#include "Emulator/Matrix/product.h"

typedef enum { INPUT_VOLTA, INPUT_16_BIT, INPUT_TF32, INPUT_8_BIT, INPUT_4_BIT } Input;

enum { ANY_FAMILY = FAMILY_MMA_SYNC | FAMILY_WGMMA | FAMILY_TCGEN05 };

// The last row that fits is the one.
static const struct {
  Input input;
  unsigned first_sm, families;
  TensorCore core;
} rows[] = {
    {INPUT_VOLTA, 70, ANY_FAMILY, {METHOD_FUSED, 4, 23, 23, -131, -19}},
    {INPUT_VOLTA, 75, ANY_FAMILY, {METHOD_FUSED, 4, 24, 23, -132, -20}},
    {INPUT_VOLTA, 80, ANY_FAMILY, {.method = METHOD_SCALAR}},
    {INPUT_16_BIT, 75, ANY_FAMILY, {METHOD_FUSED, 8, 24, 23, -132, -20}},
    {INPUT_16_BIT, 90, ANY_FAMILY, {METHOD_FUSED, 16, 25, 23, -133, -21}},
    {INPUT_TF32, 80, ANY_FAMILY, {METHOD_FUSED, 4, 24, 23, -132, -20}},
    {INPUT_TF32, 90, ANY_FAMILY, {METHOD_FUSED, 8, 25, 23, -133, -21}},
    {INPUT_8_BIT, 89, FAMILY_MMA_SYNC, {METHOD_FUSED, 16, 13, 13, -132, -20}},
    {INPUT_8_BIT, 90, FAMILY_MMA_SYNC, {METHOD_WIDENED, 16, 25, 23, -133, -21}},
    {INPUT_8_BIT, 120, FAMILY_MMA_SYNC, {METHOD_FUSED, 32, 25, 23, -133, -21}},
    {INPUT_8_BIT, 90, FAMILY_WGMMA, {METHOD_FUSED, 32, 13, 13, -133, -21}},
    {INPUT_8_BIT, 100, FAMILY_TCGEN05, {METHOD_FUSED, 32, 25, 23, -133, -21}},
    {INPUT_4_BIT, 100, ANY_FAMILY, {METHOD_GROUPED, 16, 35, 23, -133, -21}},
};

// Elements of 4 and 6 bits count as 8 where each has a byte to itself.
static Input input_of(const Multiplication *multiplication) {
  if (multiplication->a->bits == 32)
    return INPUT_TF32;
  if (multiplication->a->bits == 16)
    return multiplication->k == 4 ? INPUT_VOLTA : INPUT_16_BIT;
  return multiplication->k == MAX_K ? INPUT_4_BIT : INPUT_8_BIT;
}

const TensorCore *emu_tensor_core(unsigned sm, const Multiplication *multiplication) {
  Input input = input_of(multiplication);
  size_t row = COUNT_OF(rows) - 1;
  while (row && (rows[row].input != input || rows[row].first_sm > sm ||
                 !(rows[row].families & multiplication->family)))
    row--;
  return &rows[row].core;
}
