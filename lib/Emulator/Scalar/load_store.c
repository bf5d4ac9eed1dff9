// ld and st, and the hints that go with them. Instr.count is the bytes that each thread moves.
#include "Emulator/Scalar/scalar.h"

#define STORABLE "b32 b64 b16 b8 u32 u64 u16 u8 s32 s64 s16 s8 f32 f64 b128"
#define WRITABLE_SPACES "global shared shared::cta shared::cluster local param param::func"

enum { MAX_ACCESS_BYTES = 32, LINE_BYTES = 128 };

bool emu_locate_lanes(Warp *warp, const Instr *in, bool writes, Place places[LANES]) {
  bool is_located =
      emu_locate_together(warp, warp->active, &in->addresses[0], in->space, in->count, writes, places);
  FOR_EACH_LANE (lane, is_located ? 0 : warp->active) {
    places[lane] = emu_locate_operand(warp, lane, &in->addresses[0], in->space, in->count, in->count, writes);
    if (!places[lane].bytes)
      return false;
  }
  emu_count_accesses(warp, places, warp->active, in->count);
  return true;
}

uint32_t emu_check_global_lanes(Warp *warp, const Place places[LANES], unsigned kind, const uint8_t *stored) {
  const Instr *in = warp->in;
  uint32_t lanes = in->space == SPACE_GLOBAL ? warp->active : 0;
  FOR_EACH_LANE (lane, in->space == SPACE_GENERIC ? warp->active : 0)
    lanes |= places[lane].space == SPACE_GLOBAL ? lane_bit(lane) : 0;
  if (lanes)
    emu_access_global_lanes(warp, (Access){emu_now(warp), lanes, kind}, places, in->count, stored);
  return warp->active & ~lanes;
}

static unsigned strength(const Instr *in) { return in->flags & FLAG_STRONG ? ACCESS_STRONG : 0; }

static void check_reads(Warp *warp, const Instr *in, const Place places[LANES]) {
  unsigned kind = ACCESS_READ | strength(in);
  uint32_t rest = warp->block->checks ? emu_check_global_lanes(warp, places, kind, NULL) : 0;
  if (rest && in->space != SPACE_PARAM)
    emu_read_shared_lanes(warp, (Access){emu_now(warp), rest, kind}, places, in->count);
}

INLINED uint64_t read_element(const uint8_t *bytes, unsigned size) {
  uint64_t value = 0;
  switch (size) { // A constant size makes each copy one instruction.
  case 1: return *bytes;
  case 2: memcpy(&value, bytes, 2); return value;
  case 4: memcpy(&value, bytes, 4); return value;
  default: memcpy(&value, bytes, 8); return value;
  }
}

INLINED void read_elements(Warp *warp, const Instr *in, const Place places[LANES], unsigned size) {
  uint64_t sign = in->type->kind == KIND_SIGNED ? UINT64_C(1) << (8 * size - 1) : 0;
  for (size_t i = 0; i < in->dst_count; i++) {
    uint64_t *row = destination(warp, in, i);
    FOR_EACH_LANE (lane, warp->active)
      row[lane] = (read_element(places[lane].bytes + i * size, size) ^ sign) - sign;
  }
}

VECTORIZED static void load(Warp *warp, const Instr *in) {
  Place places[LANES];
  if (!emu_locate_lanes(warp, in, false, places))
    return;
  if (in->flags & FLAG_STRONG)
    emu_begin_strong(warp);
  check_reads(warp, in, places);
  switch (in->type->bits) {
  case 8: read_elements(warp, in, places, 1); break;
  case 16: read_elements(warp, in, places, 2); break;
  case 32: read_elements(warp, in, places, 4); break;
  default: read_elements(warp, in, places, 8);
  }
  if (in->flags & FLAG_STRONG)
    emu_end_strong(warp, places, ACCESS_READ, 0);
}

// Instr.mode is a mask of the bytes that nothing uses. They may be unwritten, racing or out of bounds.
static void load_used_bytes(Warp *warp, const Instr *in) {
  Place places[LANES];
  Space space = in->space == SPACE_GENERIC ? in->addresses[0].variable_space : in->space;
  unsigned size = in->type->bits / 8;
  FOR_EACH_LANE (lane, warp->active) {
    uint64_t address = address_of(warp, &in->addresses[0], lane);
    uint8_t bytes[MAX_ACCESS_BYTES];
    memset(bytes, UNWRITTEN_REGISTER, sizeof bytes);
    if (address % in->count)
      emu_locate(warp, lane, space, address, in->count, in->count, false);
    for (uint64_t used = low_bits(~in->mode, in->count), length; used; used &= used + (used & -used)) {
      unsigned first = (unsigned)__builtin_ctzll(used);
      length = (unsigned)__builtin_ctzll(~(used >> first));
      Place place = emu_locate(warp, lane, space, address + first, length, 1, false);
      if (warp->cluster->fault)
        return;
      emu_plain_access(warp, lane_bit(lane), place, length, ACCESS_READ, NULL);
      memcpy(bytes + first, place.bytes, length);
      places[lane] = (Place){place.space, place.address - first, NULL, place.owner};
    }
    for (unsigned i = 0; i < in->dst_count; i++)
      destination(warp, in, i)[lane] = extend(in->type, read_element(bytes + (size_t)i * size, size));
  }
  emu_count_accesses(warp, places, warp->active, in->count);
}

static void store(Warp *warp, const Instr *in) {
  Place places[LANES];
  if (!emu_locate_lanes(warp, in, true, places))
    return;
  if (in->flags & FLAG_STRONG)
    emu_begin_strong(warp);
  unsigned size = in->type->bits / 8, kind = ACCESS_WRITE | strength(in);
  uint8_t values[LANES * MAX_ACCESS_BYTES + sizeof(uint64_t)];
  FOR_EACH_LANE (lane, warp->active)
    for (unsigned i = 0; i < in->src_count; i++)
      memcpy(&values[lane * in->count + i * size], &source(warp, in, i)[lane], sizeof(uint64_t));
  uint32_t unchecked = emu_check_global_lanes(warp, places, kind, values), changed = 0;
  // A store that races must not happen: other host threads would see a value that no record explains.
  FOR_EACH_LANE (lane, warp->cluster->fault ? 0 : warp->active) {
    const uint8_t *value = &values[(size_t)lane * in->count];
    if (unchecked & lane_bit(lane))
      emu_plain_access(warp, lane_bit(lane), places[lane], in->count, kind, value);
    if ((in->flags & FLAG_STRONG) && memcmp(places[lane].bytes, value, in->count) != 0)
      changed |= lane_bit(lane);
    emu_copy_bytes(places[lane].bytes, value, in->count);
  }
  if (in->flags & FLAG_STRONG)
    emu_end_strong(warp, places, ACCESS_WRITE, changed);
}

static void fill(Warp *warp, unsigned lane, Place place, size_t bytes, uint8_t byte) {
  if (!place.bytes)
    return;
  emu_plain_access(warp, lane_bit(lane), place, bytes, ACCESS_WRITE, NULL);
  memset(place.bytes, byte, bytes);
}

static void store_zeros(Warp *warp, const Instr *in) {
  FOR_EACH_LANE (lane, warp->active) {
    uint64_t bytes = low_bits(source(warp, in, 0)[lane], in->type->bits);
    if (bytes % 8)
      emu_fault(warp, lane, "misaligned: st.bulk clears a multiple of 8 bytes");
    fill(warp, lane, emu_locate_shared(warp, lane, &in->addresses[0], in->space, bytes, 8, true), bytes, 0);
  }
}

static void discard(Warp *warp, const Instr *in) {
  FOR_EACH_LANE (lane, warp->active)
    fill(warp, lane,
         emu_locate_operand(warp, lane, &in->addresses[0], SPACE_GLOBAL, LINE_BYTES, LINE_BYTES, true),
         LINE_BYTES, UNWRITTEN_MEMORY);
}

// Returns the length of the vector.
static size_t decode_access(Decoder *d) {
  Instr *in = d->in;
  size_t length = (size_t)1 << (ptx_choice(d, "v2 v4 v8") + 1);
  in->count = (uint32_t)length * type_bytes(in->type);
  if (in->count > MAX_ACCESS_BYTES ||
      (in->count == MAX_ACCESS_BYTES && in->space != SPACE_GLOBAL && in->space != SPACE_GENERIC))
    ptx_reject(d, "the vector is too long");
  if (in->count == MAX_ACCESS_BYTES) {
    ptx_need_sm(d, 100);
    ptx_take(d, L2_PRIORITIES);
  }
  ptx_take(d, "mmio");
  ptx_take(d, "L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate");
  ptx_cache_hint(d);
  d->allows_wider = true;
  return length;
}

// Follows a kernel's parameter into its register, to learn what it is used as.
static void trace_param(const Decoder *d) {
  const Operand *operands = d->operands.at;
  if (!d->loader->error && operands[0].kind == OPERAND_REGISTER &&
      operands[1].items[0].kind == OPERAND_SYMBOL)
    operands[0].symbol->param = operands[1].items[0].symbol->param;
}

static void decode_ld(Decoder *d) {
  Space space = ptx_space(d, WRITABLE_SPACES " const param::entry");
  ptx_ordering(d, "weak volatile relaxed acquire");
  if (space == SPACE_GLOBAL)
    ptx_take(d, "nc");
  ptx_take(d, "ca cg cs lu cv");
  ptx_take(d, "L2::64B L2::128B L2::256B");
  ptx_destinations(d, d->in->type, decode_access(d));
  ptx_address(d);
  trace_param(d);
  d->in->mode = (uint32_t)low_bits(d->unused_bytes, d->in->count);
  if (d->in->mode && low_bits(~d->in->mode, d->in->count) && !(d->in->flags & FLAG_STRONG))
    d->in->execute = load_used_bytes;
}

static void decode_st(Decoder *d) {
  d->in->flags |= FLAG_WRITES;
  ptx_space(d, WRITABLE_SPACES);
  ptx_ordering(d, "weak volatile relaxed release");
  ptx_take(d, "wb cg cs wt");
  ptx_sources(d, d->in->type, decode_access(d));
}

static void decode_st_bulk(Decoder *d) {
  ptx_take(d, "weak");
  ptx_space(d, "shared::cta");
  bool is_narrow = ptx_next_is(d, OPERAND_REGISTER) && ptx_peek(d)->symbol->type->bits == 32;
  d->in->type = emu_type(is_narrow ? "b32" : "b64");
  ptx_operands(d, "t");
  ptx_immediate(d, 0, 0);
}

static void decode_line(Decoder *d) {
  ptx_take(d, "global");
  ptx_immediate(d, LINE_BYTES, LINE_BYTES);
}

static void decode_discard(Decoder *d) {
  d->in->flags |= FLAG_WRITES;
  decode_line(d);
}

LANEWISE(make_policy, 0)

static void decode_createpolicy(Decoder *d) {
  ptx_required_choice(d, L2_PRIORITIES);
  ptx_take(d, "L2::evict_first L2::evict_unchanged");
  if (ptx_choice(d, "fractional range") == 1) {
    ptx_take(d, "global");
    ptx_operands(d, "auu");
  } else if (ptx_peek(d)) {
    ptx_source(d, emu_type("f32"));
  }
}

static void decode_prefetch(Decoder *d) {
  ptx_space(d, "global local const param");
  ptx_required_choice(d, "L1 L2 L2::evict_last L2::evict_normal tensormap");
}

const Opcode ptx_memory_opcodes[] = {
    {"ld", STORABLE, .execute = load, .decode = decode_ld},
    {"ldu", STORABLE, .execute = load, .decode = decode_ld},
    {"st.bulk", NULL, "a", .execute = store_zeros, .decode = decode_st_bulk, .sm = 100},
    {"st", STORABLE, "a", .execute = store, .decode = decode_st},
    {"discard.L2", NULL, "a", .execute = discard, .decode = decode_discard, .sm = 80},
    {"applypriority.L2::evict_normal", NULL, "a", .execute = emu_do_nothing, .decode = decode_line, .sm = 80},
    {"createpolicy.cvt.L2", "b64", "Tt", .execute = make_policy, .sm = 80},
    {"createpolicy", "b64", "T", .execute = make_policy, .decode = decode_createpolicy, .sm = 80},
    {"prefetch", NULL, "a", .execute = emu_do_nothing, .decode = decode_prefetch},
    {"prefetchu.L1", NULL, "a", .execute = emu_do_nothing},
    {0},
};
