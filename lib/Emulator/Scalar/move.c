// mov, and conversions between state spaces.
#include "Emulator/Scalar/scalar.h"

#define SPACES "global shared shared::cta shared::cluster local const param param::entry"

// The sources are laid end to end and cut into the destinations. Instr.mode is the bits in all.
VECTORIZED static void repack(Warp *warp, const Instr *in) {
  uint64_t from = in->mode / in->src_count, to = in->mode / in->dst_count,
           mask = low_bits(UINT64_MAX, (unsigned)from);
  Row whole[2];
  for (uint64_t i = 0; i < in->src_count; i++) {
    const uint64_t *values = source(warp, in, i);
    uint64_t *half = whole[i * from / 64], shift = i * from % 64;
    for (unsigned lane = 0; lane < LANES; lane++)
      half[lane] = (shift ? half[lane] : 0) | (values[lane] & mask) << shift;
  }
  for (uint64_t i = 0; i < in->dst_count; i++) {
    Row piece;
    for (unsigned lane = 0; lane < LANES; lane++)
      piece[lane] = whole[i * to / 64][lane] >> i * to % 64;
    emu_write(warp, in->dst[i], piece);
  }
}

// Constants share the addresses of global memory.
static uint64_t window(Space space) {
  return space == SPACE_GLOBAL || space == SPACE_CONST ? 0 : (uint64_t)space << WINDOW_SHIFT;
}

static bool is_in_space(Warp *warp, const Instr *in, uint64_t address) {
  uint64_t space = address >> WINDOW_SHIFT;
  if (!space) {
    const Region *region = emu_region_at(warp->block, address);
    space =
        region && region->is_const && address - region->address < region->bytes ? SPACE_CONST : SPACE_GLOBAL;
  }
  if (space == SPACE_SHARED && !(in->flags & FLAG_REMOTE) &&
      (uint32_t)address >> RANK_SHIFT != warp->block->rank)
    return false;
  return space == in->space || (space == SPACE_PARAM && in->space == SPACE_GLOBAL);
}

LANEWISE(move, a)
LANEWISE(to_generic, window(in->space) + (in->space == SPACE_SHARED ? (uint32_t)a : a))
LANEWISE(from_generic, a - window(in->space))
LANEWISE(test_space, is_in_space(warp, in, a))

static void decode_side(Decoder *d, void (*add)(Decoder *, const Type *, size_t)) {
  const Type *type = d->in->type;
  size_t count = ptx_next_is(d, OPERAND_VECTOR) ? ptx_peek(d)->count : 1;
  if (count > 1) {
    const Type *piece = emu_type(arena_format(d->loader->scratch, "b%zu", type_bits(type) / count));
    if (type->kind != KIND_BITS || (count != 2 && count != 4) || !piece)
      ptx_reject(d, "a .%s cannot be cut into %zu pieces", type->name, count);
    else
      type = piece;
  }
  add(d, type, count);
}

static void decode_mov(Decoder *d) {
  Instr *in = d->in;
  in->mode = type_bits(in->type);
  in->flags |= FLAG_RENAMES;
  decode_side(d, ptx_destinations);
  decode_side(d, ptx_sources);
  in->execute = d->dst.count == 1 && d->src.count == 1 ? move : repack;
}

static void decode_space(Decoder *d) {
  if (ptx_space(d, SPACES) == SPACE_GENERIC)
    ptx_reject(d, "a state space is needed");
}

const Opcode ptx_move_opcodes[] = {
    {"mov", "b32 b64 b16 pred u32 u64 u16 s32 s64 s16 f32 f64 b128", .decode = decode_mov},
    {"cvta.to", "u64", "Tt", .execute = from_generic, .decode = decode_space},
    {"cvta", "u64", "Tt", .execute = to_generic, .decode = decode_space},
    {"isspacep", NULL, "Pl", .execute = test_space, .decode = decode_space},
    {0},
};
