// cvt.
#include "Emulator/Machine/float_rows.h"
#include "Emulator/Scalar/scalar.h"

#include <math.h>

#define INTEGERS "u32 s32 u64 s64 u16 s16 u8 s8"
#define SCALARS INTEGERS " f32 f64 f16 bf16"
#define NARROW_PAIRS "e4m3x2 e5m2x2 e2m1x2 e2m3x2 e3m2x2"
#define CONVERTIBLE SCALARS " f16x2 bf16x2 tf32 ue8m0x2 " NARROW_PAIRS

static uint64_t largest(const Type *type) {
  return low_bits(UINT64_MAX, type->bits - (type->kind == KIND_SIGNED));
}
static uint64_t smallest(const Type *type) { return type->kind == KIND_SIGNED ? ~largest(type) : 0; }
static bool is_negative(const Type *type, uint64_t extended) {
  return type->kind == KIND_SIGNED && extended >> 63;
}

static uint64_t clamped(const Type *to, const Type *from, uint64_t value) {
  value = extend(from, value);
  if (is_negative(from, value))
    return (int64_t)value < (int64_t)smallest(to) ? smallest(to) : value;
  return value > largest(to) ? largest(to) : value;
}

INLINED double to_integral(double value, Rounding rounding) {
  switch (rounding) {
  case ROUND_ZERO: return trunc(value);
  case ROUND_DOWN: return floor(value);
  case ROUND_UP: return ceil(value);
  default: return nearbyint(value);
  }
}

INLINED void read_floats(const Instr *in, const uint64_t *row, unsigned shift, double *numbers) {
  emu_decode_row(in->from, row, shift, (in->flags & FLAG_FTZ) && type_is_f32(in->from), numbers);
  if (in->flags & FLAG_TO_INTEGRAL)
    for (unsigned lane = 0; lane < LANES; lane++)
      numbers[lane] = to_integral(numbers[lane], in->rounding);
}

INLINED uint64_t integer_from_float(const Instr *in, double value) {
  const Type *to = in->type;
  if (isnan(value))
    return in->from->bits == 64 || to->bits == 64 ? extend(to, UINT64_C(1) << (to->bits - 1)) : 0;
  if (value >= (double)largest(to))
    return largest(to);
  if (value <= (double)(int64_t)smallest(to))
    return smallest(to);
  return value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
}

static uint64_t float_from_integer(const Instr *in, uint64_t value) {
  value = extend(in->from, value);
  bool negative = is_negative(in->from, value);
  if (in->flags & FLAG_SAT)
    return emu_integer_to_float(in->type, false, value && !negative, in->rounding);
  return emu_integer_to_float(in->type, negative, negative ? -value : value, in->rounding);
}

VECTORIZED static void to_integer(Warp *warp, const Instr *in) {
  Numbers numbers;
  Row results;
  read_floats(in, source(warp, in, 0), 0, numbers);
  for (unsigned lane = 0; lane < LANES; lane++)
    results[lane] = integer_from_float(in, numbers[lane]);
  emu_write(warp, in->dst[0], results);
}

// A double holds these exactly.
VECTORIZED static void from_short_integer(Warp *warp, const Instr *in) {
  const uint64_t *values = source(warp, in, 0);
  Numbers numbers;
  Row results = {0};
  for (unsigned lane = 0; lane < LANES; lane++)
    numbers[lane] = (double)(int64_t)extend(in->from, values[lane]);
  emu_encode_row(in, numbers, 0, false, results);
  emu_write(warp, in->dst[0], results);
}

// A pair comes from a pair, or from two sources of which the first gives the upper half.
VECTORIZED static void between_floats(Warp *warp, const Instr *in) {
  Row results = {0};
  for (unsigned i = 0; i < in->type->count; i++) {
    Numbers numbers;
    if (in->from->count == 2)
      read_floats(in, source(warp, in, 0), i * in->from->bits, numbers);
    else
      read_floats(in, source(warp, in, in->type->count - 1 - i), 0, numbers);
    emu_encode_row(in, numbers, i * in->type->bits, (in->flags & FLAG_FTZ) && type_is_f32(in->type), results);
  }
  emu_write(warp, in->dst[0], results);
}

static uint64_t packed_integers(const Instr *in, uint64_t high, uint64_t low, uint64_t rest) {
  unsigned bits = in->type->bits;
  return rest << 2 * bits | low_bits(clamped(in->type, in->from, high), bits) << bits |
         low_bits(clamped(in->type, in->from, low), bits);
}

LANEWISE(resize, extend(in->type, extend(in->from, a)))
LANEWISE(resize_saturated, clamped(in->type, in->from, a))
LANEWISE(from_long_integer, float_from_integer(in, a))
LANEWISE(pack_integers, packed_integers(in, a, b, c))

static void decode_scalar_rounding(Decoder *d) {
  Instr *in = d->in;
  const Type *to = in->type, *from = in->from;
  static const char integral[] = "rni rzi rmi rpi";
  int choice = -1;
  if (from->kind == KIND_FLOAT && (to->kind != KIND_FLOAT || to == from)) {
    choice = to == from ? ptx_choice(d, integral) : (int)ptx_required_choice(d, integral);
    in->flags |= choice >= 0 ? FLAG_TO_INTEGRAL : 0;
  } else if (to->kind == KIND_FLOAT && (from->kind != KIND_FLOAT || to->bits < from->bits)) {
    choice = (int)ptx_required_choice(d, ROUNDINGS);
  } else if (to->kind == KIND_FLOAT && (type_is_bf16(to) || type_is_bf16(from))) {
    choice = ptx_choice(d, ROUNDINGS);
  }
  in->rounding = choice < 0 ? ROUND_NEAREST : (Rounding)choice;
}

static void decode_limits(Decoder *d) {
  ptx_take_flag(d, "relu", FLAG_RELU);
  ptx_take_flag(d, "satfinite", FLAG_SATFINITE);
}

static void decode_scalar(Decoder *d) {
  Instr *in = d->in;
  const Type *to = in->type, *from = in->from;
  bool has_f32 = type_is_f32(to) || type_is_f32(from), saturates = ptx_take_flag(d, "sat", FLAG_SAT);
  decode_scalar_rounding(d);
  if (has_f32)
    ptx_take_flag(d, "ftz", FLAG_FTZ);
  if (type_is_bf16(to) || type_is_bf16(from))
    ptx_need_sm(d, has_f32 ? 80 : 90);
  if (to->kind == KIND_FLOAT && to->bits == 16 && type_is_f32(from))
    decode_limits(d);
  if (from->kind == KIND_FLOAT)
    in->execute = to->kind == KIND_FLOAT ? between_floats : to_integer;
  else if (to->kind == KIND_FLOAT)
    in->execute = from->bits == 64 ? from_long_integer : from_short_integer;
  else
    in->execute = saturates ? resize_saturated : resize;
}

static void decode_tf32(Decoder *d) {
  Instr *in = d->in;
  static const Rounding roundings[] = {ROUND_AWAY, ROUND_NEAREST, ROUND_ZERO};
  in->rounding = roundings[ptx_required_choice(d, "rna rn rz")];
  bool is_finite = ptx_take_flag(d, "satfinite", FLAG_SATFINITE);
  if (in->rounding != ROUND_AWAY) {
    ptx_need_sm(d, is_finite ? 100 : 90);
    ptx_take_flag(d, "relu", FLAG_RELU);
  }
  ptx_need_sm(d, 80);
  in->execute = between_floats;
}

typedef struct {
  const char *to, *from, *roundings;
  unsigned sm;
  uint32_t features;
} PairForm;

static const PairForm pair_forms[] = {
    {"f16x2 bf16x2", "f32", "rn rz", 80, 0},
    {"e4m3x2 e5m2x2", "f32 f16x2", "rn", 89, 0},
    {"f16x2", "e4m3x2 e5m2x2", "rn", 89, 0},
    {NARROW_PAIRS, "f32 f16x2 bf16x2", "rn", 0, FEATURE_NARROW_TYPES},
    {"f16x2 bf16x2", NARROW_PAIRS, "rn", 0, FEATURE_NARROW_TYPES},
    {"ue8m0x2", "f32 bf16x2", "rz rp", 0, FEATURE_NARROW_TYPES},
    {"bf16x2", "ue8m0x2", "rn", 0, FEATURE_NARROW_TYPES},
};

static void decode_pair(Decoder *d) {
  Instr *in = d->in;
  for (const PairForm *form = pair_forms; form < pair_forms + COUNT_OF(pair_forms); form++) {
    if (!ptx_listed(in->type->name, form->to) || !ptx_listed(in->from->name, form->from))
      continue;
    ptx_need_sm(d, form->sm);
    ptx_need_feature(d, form->features);
    unsigned choice = ptx_required_choice(d, form->roundings);
    in->rounding = !in->type->is_scale ? (Rounding)choice : choice ? ROUND_UP : ROUND_ZERO;
    decode_limits(d);
    if (ptx_listed(in->type->name, NARROW_PAIRS) && !(in->flags & FLAG_SATFINITE))
      ptx_reject(d, "this needs .satfinite");
    in->execute = between_floats;
    if (in->from->count == 1)
      ptx_source(d, in->from);
    return;
  }
  ptx_reject(d, "there is no conversion from .%s to .%s", in->from->name, in->type->name);
}

static void decode_cvt(Decoder *d) {
  Instr *in = d->in;
  in->from = ptx_type(d, CONVERTIBLE);
  d->allows_wider = true;
  ptx_destination(d, in->type);
  ptx_source(d, in->from);
  if (ptx_listed(in->type->name, SCALARS) && ptx_listed(in->from->name, SCALARS))
    decode_scalar(d);
  else if (type_is(in->type, "tf32") && type_is(in->from, "f32"))
    decode_tf32(d);
  else
    decode_pair(d);
}

static void decode_pack(Decoder *d) {
  d->in->from = ptx_type(d, "s32");
  if (d->in->type->bits < 16)
    ptx_source(d, ptx_type(d, "b32"));
}

const Opcode ptx_convert_opcodes[] = {
    {"cvt.pack.sat", "u16 s16 u8 s8 u4 s4", "Uuu", .execute = pack_integers, .decode = decode_pack, .sm = 72},
    {"cvt", CONVERTIBLE, .decode = decode_cvt},
    {0},
};
