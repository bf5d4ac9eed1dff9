// ldmatrix, stmatrix and movmatrix. Lane r gives the address of row r, of 16 bytes; Instr.count is the rows
// in all.
#include "Emulator/Matrix/matrix.h"

enum { ROW_BYTES = 16 };
typedef enum { HALVES, BYTES_16X16, BYTES_16X8 } Shape;

// Where byte `byte` of a lane's register `reg` is, among rows laid end to end.
static size_t byte_position(const Instr *in, size_t reg, size_t lane, size_t byte) {
  size_t group = lane / 4, thread = lane % 4;
  if (!(in->flags & FLAG_TRANSPOSE))
    return (reg * 8 + group) * ROW_BYTES + thread * 4 + byte;
  switch ((Shape)in->mode) {
  case BYTES_16X16: return (reg / 2 * 16 + thread * 4 + byte) * ROW_BYTES + reg % 2 * 8 + group;
  case BYTES_16X8: return (reg * 8 + thread * 2 + byte % 2) * ROW_BYTES + byte / 2 * 8 + group;
  default: return (reg * 8 + thread * 2 + byte / 2) * ROW_BYTES + group * 2 + byte % 2;
  }
}

// What byte_position says of the two common forms, in words and halves.
INLINED void words_to_register(const uint8_t *restrict matrix, uint64_t *restrict values) {
  uint32_t words[LANES];
  memcpy(words, matrix, sizeof words);
  for (size_t lane = 0; lane < LANES; lane++)
    values[lane] = words[lane];
}

INLINED void transposed_halves_to_register(const uint8_t *restrict matrix, uint64_t *restrict values) {
  uint16_t halves[8][8];
  memcpy(halves, matrix, sizeof halves);
  for (size_t group = 0; group < 8; group++)
    for (size_t thread = 0; thread < 4; thread++)
      values[group * 4 + thread] = halves[2 * thread][group] | (uint32_t)halves[2 * thread + 1][group] << 16;
}

static void bytes_to_register(const Instr *in, size_t reg, const uint8_t *rows, uint64_t *values) {
  for (size_t lane = 0; lane < LANES; lane++) {
    uint64_t value = 0;
    for (size_t byte = 0; byte < 4; byte++)
      value |= (uint64_t)rows[byte_position(in, reg, lane, byte)] << 8 * byte;
    values[lane] = value;
  }
}

VECTORIZED static void rows_to_registers(Warp *warp, const Instr *in, const uint8_t *rows) {
  for (size_t reg = 0; reg < in->dst_count; reg++) {
    if (!(in->flags & FLAG_TRANSPOSE))
      words_to_register(&rows[reg * 8 * ROW_BYTES], destination(warp, in, reg));
    else if (in->mode == HALVES)
      transposed_halves_to_register(&rows[reg * 8 * ROW_BYTES], destination(warp, in, reg));
    else
      bytes_to_register(in, reg, rows, destination(warp, in, reg));
  }
}

static bool locate_rows(Warp *warp, const Instr *in, bool writes, Place places[LANES]) {
  unsigned checked =
      warp->block->launch->module->target.features & FEATURE_CHECKS_UNUSED_ROWS ? LANES : in->count;
  bool is_located = in->space == SPACE_SHARED &&
                    emu_locate_together(warp, (uint32_t)low_bits(ALL_LANES, checked), &in->addresses[0],
                                        SPACE_SHARED, ROW_BYTES, writes, places);
  for (unsigned row = 0; row < checked && !is_located; row++)
    places[row] = emu_locate_shared(warp, row, &in->addresses[0], in->space, ROW_BYTES, ROW_BYTES, writes);
  if (warp->cluster->fault)
    return false;
  emu_count_accesses(warp, places, (uint32_t)low_bits(ALL_LANES, in->count), ROW_BYTES);
  return true;
}

// Instr.from is the type of the elements in memory: those of 4 or 6 bits get a byte each.
static void load_matrices(Warp *warp, const Instr *in) {
  Place places[LANES];
  if (!locate_rows(warp, in, false, places))
    return;
  uint8_t rows[LANES * ROW_BYTES] = {0};
  unsigned bits = in->from->bits < 8 ? in->from->bits : 8;
  emu_read_shared_rows(warp, (Access){emu_now(warp), ALL_LANES, ACCESS_READ}, places, in->count,
                       ROW_BYTES * bits / 8);
  for (size_t row = 0; row < in->count; row++) {
    __uint128_t packed;
    memcpy(&packed, places[row].bytes, ROW_BYTES);
    memcpy(&rows[row * ROW_BYTES], &packed, ROW_BYTES);
    for (size_t i = 0; i < ROW_BYTES && bits < 8; i++, packed >>= bits)
      rows[row * ROW_BYTES + i] = (uint8_t)low_bits((uint64_t)packed, bits);
  }
  rows_to_registers(warp, in, rows);
}

static void store_matrices(Warp *warp, const Instr *in) {
  Place places[LANES];
  if (!locate_rows(warp, in, true, places))
    return;
  uint8_t rows[LANES * ROW_BYTES] = {0};
  for (size_t reg = 0; reg < in->src_count; reg++)
    for (size_t lane = 0; lane < LANES; lane++)
      for (size_t byte = 0; byte < 4; byte++)
        rows[byte_position(in, reg, lane, byte)] = (uint8_t)(source(warp, in, reg)[lane] >> 8 * byte);
  for (size_t row = 0; row < in->count; row++) {
    emu_plain_access(warp, ALL_LANES, places[row], ROW_BYTES, ACCESS_WRITE, &rows[row * ROW_BYTES]);
    memcpy(places[row].bytes, &rows[row * ROW_BYTES], ROW_BYTES);
  }
}

static void transpose(Warp *warp, const Instr *in) {
  uint8_t rows[8 * ROW_BYTES];
  for (size_t lane = 0; lane < LANES; lane++)
    memcpy(&rows[lane * 4], &source(warp, in, 0)[lane], 4);
  rows_to_registers(warp, in, rows);
}

// Returns the number of registers.
static size_t decode_rows(Decoder *d) {
  Instr *in = d->in;
  ptx_space(d, "shared shared::cta");
  in->count = in->mode == BYTES_16X16 ? 16U << ptx_required_choice(d, "x1 x2")
                                      : 8U << ptx_required_choice(d, "x1 x2 x4");
  if (in->mode != HALVES)
    in->flags |= FLAG_TRANSPOSE;
  else if (in->type->bits == 16)
    ptx_take_flag(d, "trans", FLAG_TRANSPOSE);
  return in->count / 8;
}

static void decode_load(Decoder *d) {
  ptx_destinations(d, emu_type("b32"), decode_rows(d));
  ptx_address(d);
}

static void decode_unpacking_load(Decoder *d) {
  d->in->from = emu_type(ptx_required_choice(d, "b4x16_p64 b6x16_p32") ? "e2m3" : "e2m1");
  decode_load(d);
}

static void decode_store(Decoder *d) { ptx_sources(d, emu_type("b32"), decode_rows(d)); }

static void decode_transpose(Decoder *d) {
  d->in->flags |= FLAG_TRANSPOSE;
  d->in->counter = EMU_COUNT_WARP;
}

#define MOVES(executor, decoder, shape)                                                                      \
  .execute = (executor), .decode = (decoder), .mode = (shape), .convergence = CONVERGE_FULL

const Opcode ptx_matrix_move_opcodes[] = {
    {"ldmatrix.sync.aligned.m8n8", "b16", MOVES(load_matrices, decode_load, HALVES), .sm = 75},
    {"ldmatrix.sync.aligned.m16n16.trans", "b8", MOVES(load_matrices, decode_load, BYTES_16X16),
     .features = FEATURE_NARROW_TYPES},
    {"ldmatrix.sync.aligned.m16n16.trans.b8x16", MOVES(load_matrices, decode_unpacking_load, BYTES_16X16),
     .features = FEATURE_NARROW_TYPES},
    {"ldmatrix.sync.aligned.m8n16.b8x16", MOVES(load_matrices, decode_unpacking_load, HALVES),
     .features = FEATURE_NARROW_TYPES},
    {"stmatrix.sync.aligned.m8n8", "b16", "a", MOVES(store_matrices, decode_store, HALVES), .sm = 90},
    {"stmatrix.sync.aligned.m16n8.trans", "b8", "a", MOVES(store_matrices, decode_store, BYTES_16X8),
     .features = FEATURE_NARROW_TYPES},
    {"movmatrix.sync.aligned.m8n8.trans", "b16", "Uu", MOVES(transpose, decode_transpose, HALVES), .sm = 75},
    {0},
};
