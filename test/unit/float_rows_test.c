// The emulator's conversions of whole rows give the bits of those that take one number at a time.
#include "Emulator/Machine/float_rows.h"
#include "expect.h"

#include <math.h>

static bool decodes_alike(const Type *type, uint64_t first) {
  Row codes;
  Numbers numbers;
  for (unsigned lane = 0; lane < LANES; lane++)
    codes[lane] = (UINT64_MAX << type->bits | (first + lane) << type->padding) << 3 | 7;
  emu_decode_row(type, codes, 3, false, numbers);
  for (unsigned lane = 0; lane < LANES; lane++)
    if (double_bits(numbers[lane]) != double_bits(emu_decode_float(type, codes[lane] >> 3)))
      return false;
  return true;
}

static bool encodes_alike(const Type *type, Numbers numbers, bool finite) {
  Row codes = {0};
  emu_encode_row(&(Instr){.type = type, .flags = finite ? FLAG_SATFINITE : 0}, numbers, 0, false, codes);
  for (unsigned lane = 0; lane < LANES; lane++)
    if (codes[lane] != emu_encode_float(type, numbers[lane], ROUND_NEAREST, finite))
      return false;
  return true;
}

// The code's value, the ties on both sides of it, their neighbours, and what is far out of range.
static bool rounds_alike(const Type *type, uint64_t code) {
  double value = emu_decode_float(type, code << type->padding);
  double half_step = fabs(value - emu_decode_float(type, (code ? code - 1 : 1) << type->padding)) / 2;
  Numbers numbers = {value, value * 0x1p300, value * 0x1p-300, value * 0x1p-1040, value * 2, value * 4};
  unsigned count = 6;
  for (int side = -1; side <= 1; side += 2) {
    double tie = value + side * half_step;
    numbers[count++] = tie;
    numbers[count++] = nextafter(tie, INFINITY);
    numbers[count++] = nextafter(tie, -INFINITY);
  }
  for (unsigned i = 0; i < count; i++)
    numbers[count + i] = -numbers[i];
  return encodes_alike(type, numbers, false) && encodes_alike(type, numbers, true);
}

int main(void) {
  for (const Type *type = emu_types; type < emu_types + TYPE_COUNT; type++) {
    if (type->kind != KIND_FLOAT || type->mantissa > 10 || type->is_scale)
      continue;
    bool decodes = true, rounds = true;
    for (uint64_t code = 0; code <= 2 * nan_code(type); code += LANES)
      decodes &= decodes_alike(type, code);
    for (uint64_t code = 0; code <= nan_code(type); code++)
      rounds &= rounds_alike(type, code);
    EXPECT(decodes);
    EXPECT(rounds);
  }
  return expect_status();
}
