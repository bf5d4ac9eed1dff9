// atom and red, and the operations that other reductions share with them.
#include "Emulator/Scalar/scalar.h"

#include <math.h>

#define ATOMIC_TYPES "b32 b64 b16 b128 u32 s32 u64 s64 f32 f64 f16 f16x2 bf16 bf16x2"

static uint64_t combine_floats(AtomicOp op, const Type *type, uint64_t old, uint64_t operand) {
  double a = emu_decode_float(type, old), b = emu_decode_float(type, operand);
  bool a_is_less = a < b || (a == b && signbit(a));
  double result = op == ATOMIC_ADD                                             ? a + b
                  : isnan(b) || (!isnan(a) && a_is_less == (op == ATOMIC_MIN)) ? a
                                                                               : b;
  return emu_encode_float(type, with_f64_nan(result, a, b, 0), ROUND_NEAREST, false);
}

uint64_t emu_combine(AtomicOp op, const Type *type, uint64_t old, uint64_t operand) {
  if (type->kind == KIND_FLOAT)
    return combine_floats(op, type, old, operand);
  uint64_t a = extend(type, old), b = extend(type, operand);
  bool a_is_less = is_less(type, a, b);
  switch (op) {
  case ATOMIC_ADD: return a + b;
  case ATOMIC_MIN: return a_is_less ? a : b;
  case ATOMIC_MAX: return a_is_less ? b : a;
  case ATOMIC_INC: return a_is_less ? a + 1 : 0;
  case ATOMIC_DEC: return !a || a > b ? b : a - 1;
  case ATOMIC_AND: return a & b;
  case ATOMIC_OR: return a | b;
  case ATOMIC_XOR: return a ^ b;
  default: return b;
  }
}

bool emu_reduce(AtomicOp op, const Type *type, Space space, uint8_t *memory, uint64_t operand) {
  uint64_t value = 0;
  memcpy(&value, memory, type->bits / 8);
  uint64_t old = value;
  if (type_is_f32(type) && space == SPACE_GLOBAL)
    value = emu_flush_subnormal(
        type, emu_combine(op, type, emu_flush_subnormal(type, value), emu_flush_subnormal(type, operand)));
  else
    value = emu_combine(op, type, value, operand);
  memcpy(memory, &value, type->bits / 8);
  return low_bits(value, type->bits) != old;
}

bool emu_can_reduce(AtomicOp op, const Type *type) {
  static const char *const types[] = {
      [ATOMIC_ADD] = "u32 s32 u64 f32 f64 f16 f16x2 bf16 bf16x2",
      [ATOMIC_MIN] = "u32 s32 u64 s64 f16 f16x2 bf16 bf16x2",
      [ATOMIC_MAX] = "u32 s32 u64 s64 f16 f16x2 bf16 bf16x2",
      [ATOMIC_INC] = "u32",
      [ATOMIC_DEC] = "u32",
      [ATOMIC_AND] = "b32 b64",
      [ATOMIC_OR] = "b32 b64",
      [ATOMIC_XOR] = "b32 b64",
      [ATOMIC_EXCH] = "b32 b64 b128",
      [ATOMIC_CAS] = "b16 b32 b64 b128",
  };
  return ptx_listed(type->name, types[op]);
}

// Returns whether memory has changed.
static bool update(Warp *warp, const Instr *in, unsigned lane, Place place) {
  bool compares = in->mode == ATOMIC_CAS, matches = true, changed = false;
  unsigned rows = compares ? in->src_count / 2 : in->src_count, row_bytes = in->count / rows,
           size = in->type->bits / 8;
  uint64_t old[8] = {0};
  for (unsigned row = 0; row < rows; row++) {
    memcpy(&old[row], place.bytes + (size_t)row * row_bytes, row_bytes);
    matches &= !compares || old[row] == low_bits(source(warp, in, row)[lane], row_bytes * 8);
  }
  for (unsigned offset = 0; offset < in->count && matches; offset += size) {
    uint64_t operand = source(warp, in, (compares ? rows : 0) + offset / row_bytes)[lane];
    changed |= emu_reduce((AtomicOp)in->mode, in->type, place.space, place.bytes + offset,
                          operand >> offset % row_bytes * 8);
  }
  for (unsigned row = 0; row < in->dst_count; row++)
    destination(warp, in, row)[lane] = old[row];
  return changed;
}

static void atomic(Warp *warp, const Instr *in) {
  Place places[LANES];
  if (!emu_locate_lanes(warp, in, true, places))
    return;
  const unsigned kind = ACCESS_READ | ACCESS_WRITE | ACCESS_STRONG;
  emu_begin_strong(warp);
  uint32_t unchecked = emu_check_global_lanes(warp, places, kind, NULL), changed = 0;
  FOR_EACH_LANE (lane, warp->active) {
    if (places[lane].space == SPACE_LOCAL)
      emu_fault(warp, lane, "there are no atomic operations on local memory");
    if (unchecked & lane_bit(lane))
      emu_plain_access(warp, lane_bit(lane), places[lane], in->count, kind, NULL);
    changed |= update(warp, in, lane, places[lane]) ? lane_bit(lane) : 0;
  }
  emu_end_strong(warp, places, kind, changed);
}

static void decode_update(Decoder *d, bool returns) {
  Instr *in = d->in;
  const Type *type = in->type;
  ptx_space(d, "global shared shared::cta shared::cluster");
  ptx_ordering(d, returns ? "relaxed acquire release acq_rel" : "relaxed release");
  in->flags |= FLAG_STRONG | FLAG_WRITES;
  in->mode = ptx_required_choice(d, returns ? REDUCTIONS " exch cas" : REDUCTIONS);
  size_t length = type->kind == KIND_FLOAT ? (size_t)1 << (ptx_choice(d, "v2 v4 v8") + 1) : 1;
  in->count = (uint32_t)length * type_bytes(type);
  if (type->kind == KIND_FLOAT && type->bits == 16)
    ptx_required_choice(d, "noftz");
  if (length > 1 || type_is_bf16(type) || type_bits(type) == 128)
    ptx_need_sm(d, 90);
  bool needs_vector = type->kind == KIND_FLOAT && in->mode != ATOMIC_ADD;
  if (!emu_can_reduce((AtomicOp)in->mode, type) || (needs_vector && length == 1) || in->count > 16 ||
      (length > 1 && (in->space == SPACE_SHARED || type->bits == 64)))
    ptx_reject(d, "there is no such atomic operation");
  ptx_cache_hint(d);
  if (returns)
    ptx_destinations(d, type, length);
  ptx_address(d);
  ptx_sources(d, type, length);
  if (in->mode == ATOMIC_CAS)
    ptx_source(d, type);
}

static void decode_atom(Decoder *d) { decode_update(d, true); }
static void decode_red(Decoder *d) { decode_update(d, false); }

const Opcode ptx_atomic_opcodes[] = {
    {"atom", ATOMIC_TYPES, .execute = atomic, .decode = decode_atom},
    {"red", ATOMIC_TYPES, .execute = atomic, .decode = decode_red},
    {0},
};
