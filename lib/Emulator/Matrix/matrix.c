#include "Emulator/Matrix/matrix.h"

#include "Emulator/Ptx/decoder.h"

void emu_tabulate_elements(Arena *arena, Launch *launch) {
  for (const Type *type = emu_types; type < emu_types + TYPE_COUNT; type++) {
    if (!ptx_listed(type->name, "f16 bf16 e4m3 e5m2 e3m2 e2m3 e2m1 s8 u8 s4 u4 ue8m0 ue4m3 ue5m3"))
      continue;
    float *values = NEW(arena, float, 1 << type->bits);
    for (uint64_t code = 0; code < 1U << type->bits; code++)
      values[code] =
          type->kind == KIND_FLOAT ? (float)emu_decode_float(type, code) : (float)(int64_t)extend(type, code);
    launch->values[type - emu_types] = values;
  }
}

Elements emu_elements(const Warp *warp, const Type *type) {
  // The low bits of a tf32 are cut off, not rounded.
  return (Elements){warp->block->launch->values[type - emu_types],
                    low_bits(UINT64_MAX << type->padding, type->bits)};
}

// Unlike a look-up in the table, this becomes vector code.
static inline float half_value(uint32_t bits, bool is_bf16) {
  if (is_bf16)
    return as_float(bits << 16);
  uint32_t magnitude = bits & 0x7FFF, sign = (bits & 0x8000) << 16;
  uint32_t subnormal = (FloatBits){.value = (float)(int32_t)magnitude * 0x1p-24F}.bits;
  uint32_t rebiased = (magnitude << 13) + (magnitude < 0x7C00 ? 112U << 23 : 224U << 23);
  return as_float(sign | (magnitude < 0x400 ? subnormal : rebiased));
}

VECTORIZED static void convert_halves(const uint16_t *halves, size_t count, const Type *type, float sign,
                                      float *values) {
  bool is_bf16 = type_is_bf16(type);
  for (size_t i = 0; i < count; i++)
    // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): it cannot see that callers fill them all.
    values[i] = sign * half_value(halves[i], is_bf16);
}

// In a register of A or B, groupID = lane / 4 picks the row or the column, and threadID_in_group = lane % 4
// picks a register's worth along K.
INLINED void unpack_slots(const Elements *elements, const uint64_t *reg, unsigned slot_bits, unsigned shift,
                          float *corner, size_t line_step, size_t k_step) {
  size_t per_register = 32 / slot_bits;
  for (size_t line = 0; line < LANES / 4; line++)
    for (size_t thread = 0; thread < 4; thread++)
      for (size_t i = 0; i < per_register; i++)
        corner[line * line_step + (thread * per_register + i) * k_step] =
            element_value(elements, reg[line * 4 + thread] >> shift >> i * slot_bits);
}

INLINED void unpack_register(const Warp *warp, Reg reg, const Type *type, unsigned slot_bits, float *corner,
                             size_t line_step, size_t k_step) {
  Elements elements = emu_elements(warp, type);
  if (slot_bits == 8) // With a constant size, the loops are unrolled.
    unpack_slots(&elements, warp->regs[reg], 8, shift_in_byte(type), corner, line_step, k_step);
  else
    unpack_slots(&elements, warp->regs[reg], slot_bits, 0, corner, line_step, k_step);
}

// The manual gives these formulas shape by shape. In all of them every second register is 8 rows down, and
// further registers go on along K.
VECTORIZED void emu_read_fragment_a(const Warp *warp, const Reg *regs, const Type *type, unsigned slot_bits,
                                    size_t m, size_t k, float *a) {
  if (slot_bits == 16) {
    uint16_t halves[16 * 16];
    for (size_t first = 0; first < k; first += 8)
      for (size_t row = 0; row < m; row += 8, regs++)
        for (size_t group = 0; group < 8; group++)
          for (size_t thread = 0; thread < 4; thread++)
            memcpy(&halves[(row + group) * k + first + 2 * thread], &warp->regs[*regs][group * 4 + thread],
                   4);
    convert_halves(halves, m * k, type, 1, a);
    return;
  }
  for (size_t first = 0, step = 4 * 32 / slot_bits; first < k; first += step)
    for (size_t row = 0; row < m; row += 8)
      unpack_register(warp, *regs++, type, slot_bits, &a[row * k + first], k, 1);
}

VECTORIZED void emu_read_fragment_b(const Warp *warp, const Reg *regs, const Type *type, unsigned slot_bits,
                                    size_t k, float *b) {
  if (slot_bits == 16) {
    uint16_t halves[16 * 8];
    for (size_t first = 0; first < k; first += 8, regs++)
      for (size_t group = 0; group < 8; group++)
        for (size_t i = 0; i < 8; i++)
          halves[(first + i) * 8 + group] = (uint16_t)(warp->regs[*regs][group * 4 + i / 2] >> i % 2 * 16);
    convert_halves(halves, k * 8, type, 1, b);
    return;
  }
  for (size_t first = 0, step = 4 * 32 / slot_bits; first < k; first += step)
    unpack_register(warp, *regs++, type, slot_bits, &b[first * 8], 1, 8);
}

// Each lane has pairs of neighbours: in row groupID, then groupID + 8, and then the same 8 columns on. A pair
// of f16 shares a register.
VECTORIZED void emu_read_accumulator(const Warp *warp, const Reg *regs, const Type *type, size_t m, size_t n,
                                     uint32_t *d) {
  bool is_packed = type->bits == 16;
  for (size_t column = 0; column < n; column += 8) {
    for (size_t row = 0; row < m; row += 8) {
      const uint64_t *left = warp->regs[*regs++], *right = is_packed ? left : warp->regs[*regs++];
      uint32_t square[2 * LANES];
      for (size_t lane = 0; lane < LANES; lane++) {
        square[2 * lane] = (uint32_t)left[lane];
        square[2 * lane + 1] = (uint32_t)right[lane] >> (is_packed ? 16 : 0);
      }
      for (size_t group = 0; group < 8; group++)
        memcpy(&d[(row + group) * n + column], &square[8 * group], 8 * sizeof *d);
    }
  }
}

VECTORIZED void emu_write_accumulator(Warp *warp, const Reg *regs, const Type *type, size_t m, size_t n,
                                      const uint32_t *d) {
  bool is_packed = type->bits == 16;
  for (size_t column = 0; column < n; column += 8) {
    for (size_t row = 0; row < m; row += 8) {
      uint32_t square[2 * LANES];
      for (size_t group = 0; group < 8; group++)
        memcpy(&square[8 * group], &d[(row + group) * n + column], 8 * sizeof *d);
      uint64_t *left = warp->regs[*regs++], *right = is_packed ? NULL : warp->regs[*regs++];
      for (size_t lane = 0; lane < LANES; lane++)
        left[lane] = square[2 * lane] | (is_packed ? square[2 * lane + 1] << 16 : 0);
      for (size_t lane = 0; lane < LANES && !is_packed; lane++)
        right[lane] = square[2 * lane + 1];
    }
  }
}

void emu_refuse_descriptor(Warp *warp, unsigned lane, uint64_t descriptor, const char *problem) {
  emu_fault(warp, lane, "bad matrix descriptor 0x%016llx: %s", (unsigned long long)descriptor, problem);
}

bool emu_read_descriptor(Warp *warp, unsigned lane, uint64_t descriptor, uint32_t width_bytes,
                         uint32_t atom_bytes, SharedMatrix *matrix) {
  matrix->owner = warp->block;
  unsigned bits = target_of(warp)->features & FEATURE_LONG_ADDRESSES ? 15 : 14;
  matrix->start = (uint32_t)bit_field(descriptor, 0, bits) * PIECE;
  matrix->leading_offset = (uint32_t)bit_field(descriptor, 16, bits) * PIECE;
  matrix->stride_offset = (uint32_t)bit_field(descriptor, 32, 14) * PIECE;
  matrix->width_bytes = width_bytes;
  matrix->swizzle = make_swizzle(width_bytes, atom_bytes);
  matrix->swizzle.first_line = (uint32_t)bit_field(descriptor, 49, 3);
  if (bit_field(descriptor, bits, 16 - bits) || bit_field(descriptor, 16 + bits, 16 - bits) ||
      bit_field(descriptor, 52, 9))
    emu_refuse_descriptor(warp, lane, descriptor, "reserved bits are set");
  return !warp->cluster->fault;
}

// The manual's canonical layouts. An atom has 8 lines of `width_bytes`, or 4 where 32 bytes are swizzled
// together.
INLINED uint32_t piece_address(const SharedMatrix *matrix, uint32_t line, uint32_t piece) {
  uint32_t width = matrix->width_bytes, line_bits = matrix->swizzle.atom_bytes == PIECE ? 3 : 2;
  uint32_t atom = line >> line_bits, offset = (line - (atom << line_bits)) * width, byte = piece * PIECE;
  uint32_t leading = matrix->leading_offset, stride = matrix->stride_offset;
  if (!matrix->is_mn_major)
    offset += atom * stride + piece * (width == PIECE ? leading : PIECE);
  else if (width == PIECE)
    offset += atom * leading + piece * stride;
  else
    offset += atom * stride + (byte >> __builtin_ctz(width)) * leading + (byte & (width - 1));
  return swizzled(matrix->swizzle, matrix->start + offset);
}

uint32_t emu_piece_address(const SharedMatrix *matrix, uint32_t line, uint32_t piece) {
  return piece_address(matrix, line, piece);
}

typedef struct {
  uint32_t first_line, lines, first_piece, pieces;
} Extent;

static Extent extent_of(const SharedMatrix *matrix) {
  if (matrix->is_mn_major)
    return (Extent){matrix->first_k, matrix->depth, matrix->first_row / matrix->per_piece,
                    matrix->rows / matrix->per_piece};
  return (Extent){matrix->first_row, matrix->rows, matrix->first_k / matrix->per_piece,
                  matrix->depth / matrix->per_piece};
}

void emu_access_matrix(Warp *warp, const SharedMatrix *matrix, Access access) {
  const SharedMatrix layout = *matrix; // No store can change a copy.
  Extent extent = extent_of(&layout);
  uint32_t addresses[64], count = 0, bytes = layout.per_piece * layout.type->bits / 8;
  for (uint32_t line = 0; line < extent.lines; line++) {
    for (uint32_t piece = 0; piece < extent.pieces; piece++) {
      uint32_t address = piece_address(&layout, extent.first_line + line, extent.first_piece + piece);
      bool is_in_bounds = emu_is_piece_in_bounds(warp, address);
      if (count == COUNT_OF(addresses) || !is_in_bounds) {
        emu_access_each(warp, &layout.owner->shadow, access, addresses, count, bytes);
        count = 0;
      }
      if (is_in_bounds)
        addresses[count++] = address;
      else
        emu_access_piece(warp, layout.owner, access, address, bytes);
    }
  }
  emu_access_each(warp, &layout.owner->shadow, access, addresses, count, bytes);
}

static void read_halves(const SharedMatrix *matrix, Extent extent, uint16_t *restrict halves,
                        size_t line_step, size_t element_step) {
  enum { PER_PIECE = PIECE / 2 };
  for (uint32_t line = 0; line < extent.lines; line++) {
    for (uint32_t piece = 0; piece < extent.pieces; piece++) {
      const uint8_t *from =
          matrix->owner->shared + piece_address(matrix, extent.first_line + line, extent.first_piece + piece);
      uint16_t *to = &halves[line * line_step + (size_t)piece * PER_PIECE * element_step];
      if (element_step == 1)
        memcpy(to, from, PIECE);
      else
        for (size_t i = 0; i < PER_PIECE; i++)
          memcpy(&to[i * element_step], &from[2 * i], 2);
    }
  }
}

void emu_read_matrix(const Warp *warp, const SharedMatrix *matrix, float sign, float *out, size_t row_step,
                     size_t k_step) {
  Elements elements = emu_elements(warp, matrix->type);
  Extent extent = extent_of(matrix);
  size_t line_step = matrix->is_mn_major ? k_step : row_step,
         element_step = matrix->is_mn_major ? row_step : k_step;
  unsigned bits = matrix->type->bits;
  if (bits == 16) {
    uint16_t halves[MAX_N * 16];
    read_halves(matrix, extent, halves, line_step, element_step);
    convert_halves(halves, (size_t)matrix->rows * matrix->depth, matrix->type, sign, out);
    return;
  }
  for (uint32_t line = 0; line < extent.lines; line++) {
    float *next = out + line * line_step;
    for (uint32_t piece = 0; piece < extent.pieces; piece++) {
      __uint128_t packed;
      memcpy(&packed,
             matrix->owner->shared +
                 piece_address(matrix, extent.first_line + line, extent.first_piece + piece),
             PIECE);
      for (uint32_t i = 0; i < matrix->per_piece; i++, packed >>= bits, next += element_step)
        *next = sign * element_value(&elements, (uint64_t)packed);
    }
  }
}
