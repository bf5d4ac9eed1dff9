#include "Runtime/scalar.h"
#include "expect.h"

#include <math.h>

static uint64_t bits(const char *type, double value) { return scalar_float_bits(scalar_type(type), value); }
static bool holds(const char *npy, const char *type) {
  return scalar_holds(scalar_type_of_npy(npy), scalar_type(type));
}

static void test_against_the_host(void) {
  static const double values[] = {0, -0.0, 1, -1.5, 0.1, 1e-40, 1e-46, 3.4028235e38, 1e39, 1e-310, 1.7e308};
  for (size_t i = 0; i < sizeof values / sizeof values[0]; i++) {
    union {
      float real;
      uint32_t bits;
    } single = {(float)values[i]};
    union {
      double real;
      uint64_t bits;
    } wide = {values[i]};
    EXPECT(bits("f32", values[i]) == single.bits);
    EXPECT(bits("f64", values[i]) == wide.bits);
  }
}

int main(void) {
  test_against_the_host();
  EXPECT(bits("f16", 1) == 0x3c00);
  EXPECT(bits("f16", 2049) == 0x6800 && bits("f16", 2051) == 0x6802); // Ties go to even.
  EXPECT(bits("f16", 65519) == 0x7bff && bits("f16", 65520) == 0x7c00);
  EXPECT(bits("f16", 0x1p-24) == 1 && bits("f16", 0x1p-25) == 0);
  EXPECT(bits("bf16", -INFINITY) == 0xff80 && bits("bf16", NAN) == 0x7fff);
  EXPECT(bits("f8E4M3FN", 448) == 0x7e && bits("f8E4M3FN", 500) == 0x7f);
  EXPECT(bits("f8E5M2", 57344) == 0x7b);

  EXPECT(holds("u2", "bf16") && holds("V2", "bf16") && holds("u1", "f8E4M3FN") && holds("u4", "i32"));
  EXPECT(holds("b1", "i8") && holds("u1", "i1"));
  EXPECT(!holds("f2", "bf16") && !holds("f8", "f32") && !holds("i4", "f32") && !holds("f4", "i32"));
  return expect_status();
}
