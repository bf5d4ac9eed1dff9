// Making tensor maps on the host and on the device, and the fences that must come before their use.
#include "Emulator/Copy/tensor_map.h"

#include "Emulator/Ptx/decoder.h"

_Static_assert(sizeof(TensorMap) <= EMU_TENSOR_MAP_BYTES, "a tensor map must fit its bytes");

enum {
  MAP_ALIGN = 64,
  MAX_BOX = 256,
  MAX_PIXELS = 1024,
  PADDED_ROW = 128,
  SWIZZLE_128B = 3,
  MAX_WRITTEN_MAPS = 16384
};

static const char *const element_types[] = {"u8",  "u16", "u32",  "s32",  "u64",  "s64", "f16",  "f32",
                                            "f32", "f64", "bf16", "tf32", "tf32", NULL,  "e2m1", "e2m3"};

const Type *emu_map_element(const TensorMap *map) { return emu_type(element_types[map->element_type]); }

static const char *check_padded(const TensorMap *map) {
  if (map->box[0] != PADDED_ROW || map->dims[0] % PADDED_ROW)
    return "with padded elements, a row of the box must have 128, and a row of the tensor a multiple of that";
  uint64_t offsets = map->address;
  for (uint32_t i = 0; i < map->last_dimension; i++)
    offsets |= map->strides[i];
  if (offsets % 32)
    return "with padded elements, the address and the strides must be multiples of 32 bytes";
  return map->fills_nan ? "padded elements cannot be filled with NaN" : NULL;
}

static const char *check_im2col(const TensorMap *map) {
  if (map->last_dimension < 2)
    return "im2col needs at least 3 dimensions";
  if (!map->channels || map->channels > MAX_BOX || !map->pixels || map->pixels > MAX_PIXELS)
    return "im2col takes from 1 to 1024 pixels, of 1 to 256 channels";
  for (uint32_t i = 1; i < map->last_dimension; i++)
    if (map->lower_corner[i - 1] >= (int64_t)map->dims[i] + map->upper_corner[i - 1])
      return "the corners leave no pixels between them";
  return NULL;
}

// The rules of cuTensorMapEncodeTiled and cuTensorMapEncodeIm2col.
static const char *check_map(const TensorMap *map) {
  if (map->last_dimension >= MAX_RANK)
    return "the rank must be from 1 to 5";
  if (map->element_type >= COUNT_OF(element_types) || !element_types[map->element_type])
    return "elements of 4 bits without padding are not modelled";
  if (map->interleave)
    return "interleaved layouts are not modelled";
  if (map->swizzle > SWIZZLE_128B || map->atomicity > (map->swizzle == SWIZZLE_128B))
    return "that swizzle is not modelled";
  if (!map->address || map->address % 16)
    return "the tensor's address must be a multiple of 16, and not null";
  for (uint32_t i = 0; i <= map->last_dimension; i++) {
    if (!map->dims[i])
      return "a dimension must have from 1 to 2^32 - 1 elements";
    if (!map->is_im2col && (!map->box[i] || map->box[i] > MAX_BOX))
      return "a side of the box must have from 1 to 256 elements";
    if (!map->element_strides[i] || map->element_strides[i] > (i ? 8 : 1))
      return "an element stride must be from 1 to 8, and the first must be 1";
    if (i && (map->strides[i - 1] % 16 || map->strides[i - 1] >> 40))
      return "a stride must be a multiple of 16 bytes, below 2^40";
  }
  const Type *element = emu_map_element(map);
  const char *problem = map->is_im2col ? check_im2col(map) : NULL;
  if (problem || (is_padded(element) && (problem = check_padded(map))))
    return problem;
  uint32_t row_bytes = map->box[0] * type_bytes(element);
  if (row_bytes % 16)
    return "a row of the box must be a multiple of 16 bytes";
  if (map->swizzle && row_bytes > map_swizzle_bytes(map))
    return "a row of the box must not be longer than the swizzle";
  if (map->swizzle && row_bytes < map_swizzle_bytes(map))
    return "a row of the box that is shorter than the swizzle is not modelled";
  if (map->fills_nan > (element->kind == KIND_FLOAT))
    return "only floating-point elements can be filled with NaN";
  return NULL;
}

// The corners share 16 bits.
static const char *encode_corners(const EmuTensorMapArgs *args, TensorMap *map) {
  for (uint32_t i = 0; args->rank <= MAX_RANK && i + 2 < args->rank; i++) {
    unsigned bits = 16 / (args->rank - 2);
    int32_t lower = args->lower_corner[i], upper = args->upper_corner[i];
    if (sign_extend((uint64_t)lower, bits) != lower || sign_extend((uint64_t)upper, bits) != upper)
      return "a corner must fit 16, 8 or 5 signed bits, with 3, 4 or 5 dimensions";
    map->lower_corner[i] = (int16_t)lower;
    map->upper_corner[i] = (int16_t)upper;
  }
  return NULL;
}

const char *emu_encode_tensor_map(const EmuTensorMapArgs *args, uint8_t bytes[EMU_TENSOR_MAP_BYTES]) {
  static const uint8_t from_driver_type[] = {0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 8, 11, 12, 13, 14, 15};
  enum { DRIVER_SWIZZLES = 7 };
  if (args->data_type >= COUNT_OF(from_driver_type) || args->swizzle >= DRIVER_SWIZZLES ||
      args->interleave > 2 || args->oob_fill > 1 || args->l2_promotion > 3)
    return "an enumerator is out of range";
  TensorMap map = {.address = args->address,
                   .last_dimension = args->rank - 1,
                   .element_type = from_driver_type[args->data_type],
                   .interleave = (uint8_t)args->interleave,
                   .swizzle = (uint8_t)(args->swizzle < SWIZZLE_128B ? args->swizzle : SWIZZLE_128B),
                   .atomicity = (uint8_t)(args->swizzle > SWIZZLE_128B ? args->swizzle - SWIZZLE_128B : 0),
                   .fills_nan = (uint8_t)args->oob_fill,
                   .is_im2col = args->is_im2col};
  for (uint32_t i = 0; i < args->rank && i < MAX_RANK; i++) {
    map.dims[i] = args->dims[i] <= UINT32_MAX ? (uint32_t)args->dims[i] : 0;
    map.box[i] = args->box[i];
    map.element_strides[i] = args->element_strides[i];
    map.strides[i] = i + 1 < args->rank && i + 1 < MAX_RANK ? args->strides[i] : 0;
  }
  const char *problem = args->is_im2col ? encode_corners(args, &map) : NULL;
  if (!problem && !(problem = check_map(&map))) {
    memset(bytes, 0, EMU_TENSOR_MAP_BYTES);
    memcpy(bytes, &map, sizeof map);
  }
  return problem;
}

// ---- Fences. A map that the block has written needs a release, and then an acquire, before a copy uses it.

static WrittenMap *find_written(Block *block, uint64_t address) {
  FOR_EACH_AT (written, block->written_maps)
    if (written->address == address)
      return written;
  return NULL;
}

static void note_written(Warp *warp, Place place, bool released) {
  WrittenMap written = {
      .address = place.address, .bytes = place.bytes, .writer = warp->in, .moment = emu_now(warp)};
  WrittenMap *known = find_written(warp->block, place.address);
  if (known)
    *known = written;
  else if (warp->block->written_maps.count == MAX_WRITTEN_MAPS)
    emu_fault(warp, first_lane(warp->active), "a block that writes more than %d tensor maps is not modelled",
              MAX_WRITTEN_MAPS);
  else
    PUSH(&warp->cluster->arena, warp->block->written_maps, written);
  place.bytes[offsetof(TensorMap, unreleased)] = !released;
}

static void release_maps(Warp *warp, const Instr *in) {
  (void)in;
  FOR_EACH_AT (written, warp->block->written_maps) {
    uint8_t *unreleased = &written->bytes[offsetof(TensorMap, unreleased)];
    if (*unreleased && emu_knows(warp, written->moment)) {
      *unreleased = false;
      written->acquirers = 0;
      written->moment = emu_now(warp);
    }
  }
}

static void acquire_map(Warp *warp, const Instr *in) {
  FOR_EACH_LANE (lane, warp->active) {
    Place place = emu_locate_operand(warp, lane, &in->addresses[0], SPACE_GENERIC, EMU_TENSOR_MAP_BYTES,
                                     MAP_ALIGN, false);
    WrittenMap *written = find_written(warp->block, place.address);
    if (written && emu_knows(warp, written->moment) && !(written->acquirers & lane_bit(warp->index))) {
      written->acquirers |= lane_bit(warp->index);
      written->acquired[warp->index] = emu_now(warp);
    }
  }
}

static bool is_acquired(const Warp *warp, const WrittenMap *written) {
  FOR_EACH_LANE (index, written->acquirers)
    if (emu_knows(warp, written->acquired[index]))
      return true;
  return false;
}

bool emu_read_tensor_map(Warp *warp, unsigned lane, const Address *operand, TensorMap *map) {
  Block *block = warp->block;
  Place place =
      emu_locate_operand(warp, lane, operand, SPACE_GENERIC, EMU_TENSOR_MAP_BYTES, MAP_ALIGN, false);
  if (!place.bytes)
    return false;
  memcpy(map, place.bytes, sizeof *map);
  const WrittenMap *written = block->checks ? find_written(block, place.address) : NULL;
  const char *problem = check_map(map);
  if (place.space == SPACE_SHARED || place.space == SPACE_LOCAL) {
    emu_fault(warp, lane, "a tensor map must lie in global, constant or parameter memory");
  } else if (problem) {
    emu_fault(warp, lane, "bad tensor map: %s", problem);
  } else if (map->unreleased && block->checks) {
    emu_fault(warp, lane,
              "missing fence.proxy.tensormap::generic.release: the tensor map has been changed since");
  } else if (written && !is_acquired(warp, written)) {
    emu_fault(
        warp, lane,
        "missing fence.proxy.tensormap::generic.acquire: none comes between the map's release and this");
    emu_note(block->cluster, written->writer, "the map is written here");
  }
  return !block->cluster->fault;
}

// ---- Changes on the device.

typedef struct {
  const char *name;
  size_t offset, bytes;
  bool per_dimension;
  int64_t most; // For the fields whose value must be a constant.
} Field;

#define FIELD(member) offsetof(TensorMap, member), sizeof(((TensorMap *)0)->member)
static const Field fields[] = {
    {"global_address", FIELD(address), false, 0},  {"rank", FIELD(last_dimension), false, 0},
    {"box_dim", FIELD(box[0]), true, 0},           {"global_dim", FIELD(dims[0]), true, 0},
    {"global_stride", FIELD(strides[0]), true, 0}, {"element_stride", FIELD(element_strides[0]), true, 0},
    {"elemtype", FIELD(element_type), false, 15},  {"interleave_layout", FIELD(interleave), false, 2},
    {"swizzle_mode", FIELD(swizzle), false, 4},    {"swizzle_atomicity", FIELD(atomicity), false, 3},
    {"fill_mode", FIELD(fills_nan), false, 1},
};

// Assemblers from before PTX 8.5 take strides in units of 16 bytes. A module that declares an older version
// may meet one, so it is read as they would read it.
static uint64_t unit_of_field(const EmuModule *module, size_t offset) {
  enum { VERSION_OF_BYTE_STRIDES = 85, OLD_STRIDE_UNIT = 16 };
  bool is_stride = offset - offsetof(TensorMap, strides) < sizeof(((TensorMap *)0)->strides);
  return is_stride && module->version < VERSION_OF_BYTE_STRIDES ? OLD_STRIDE_UNIT : 1;
}

// Instr.mode is the field's offset, and Instr.count its size.
static void replace_field(Warp *warp, const Instr *in) {
  FOR_EACH_LANE (lane, warp->active) {
    Place place =
        emu_locate_operand(warp, lane, &in->addresses[0], in->space, EMU_TENSOR_MAP_BYTES, MAP_ALIGN, true);
    if (!place.bytes)
      return;
    emu_plain_access(warp, lane_bit(lane), place, EMU_TENSOR_MAP_BYTES, ACCESS_READ | ACCESS_WRITE, NULL);
    uint64_t value = source(warp, in, 0)[lane] * unit_of_field(warp->cluster->launch->module, in->mode);
    memcpy(place.bytes + in->mode, &value, in->count);
    place.bytes[offsetof(TensorMap, unreleased)] = true;
    if (place.space == SPACE_GLOBAL)
      note_written(warp, place, false);
  }
}

static void copy_and_release(Warp *warp, const Instr *in) {
  unsigned lane = first_lane(warp->active);
  for (unsigned i = 0; i < 2; i++)
    emu_uniform(warp, in->addresses[i].base, in->addresses[i].narrow ? 32 : 64, "the address");
  Place to = emu_locate_operand(warp, lane, &in->addresses[0], SPACE_GLOBAL, EMU_TENSOR_MAP_BYTES,
                                EMU_TENSOR_MAP_BYTES, true);
  Place from = emu_locate_operand(warp, lane, &in->addresses[1], SPACE_SHARED, EMU_TENSOR_MAP_BYTES,
                                  EMU_TENSOR_MAP_BYTES, false);
  if (warp->cluster->fault)
    return;
  if (waived(warp, WAIVE_TENSOR_MAP_WARP_SYNC))
    emu_sync_lanes(warp);
  emu_plain_access(warp, warp->active, from, EMU_TENSOR_MAP_BYTES, ACCESS_READ, NULL);
  memcpy(to.bytes, from.bytes, EMU_TENSOR_MAP_BYTES);
  note_written(warp, to, true);
}

static void decode_replace(Decoder *d) {
  ptx_space(d, "global shared::cta");
  d->in->flags |= FLAG_WRITES;
  for (const Field *field = fields; field < fields + COUNT_OF(fields); field++) {
    if (!ptx_take(d, field->name))
      continue;
    const Type *type = ptx_type(d, field->bytes == 8 ? "b64" : "b32");
    size_t dimension = field->per_dimension ? (size_t)ptx_immediate(d, 0, MAX_RANK - 1) : 0;
    d->in->mode = (uint32_t)(field->offset + dimension * field->bytes);
    d->in->count = (uint32_t)field->bytes;
    if (field->most)
      ptx_constant_source(d, (uint64_t)ptx_immediate(d, 0, field->most));
    else
      ptx_source(d, type);
    return;
  }
  ptx_reject(d, "a field is needed");
}

static void decode_scope(Decoder *d) { ptx_required_choice(d, "cta cluster gpu sys"); }

static void decode_scope_and_size(Decoder *d) {
  decode_scope(d);
  ptx_immediate(d, EMU_TENSOR_MAP_BYTES, EMU_TENSOR_MAP_BYTES);
}

const Opcode ptx_tensor_map_opcodes[] = {
    {"tensormap.replace.tile.b1024", NULL, "a", .execute = replace_field, .decode = decode_replace,
     .features = FEATURE_SUFFIXED},
    {"tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.sync.aligned", NULL, "aa",
     .execute = copy_and_release, .decode = decode_scope_and_size, .sm = 90, .convergence = CONVERGE_LIVE},
    {0},
};

const Opcode ptx_tensor_map_fence_opcodes[] = {
    {"fence.proxy.tensormap::generic.release", .execute = release_maps, .decode = decode_scope, .sm = 90},
    {"fence.proxy.tensormap::generic.acquire", NULL, "a", .execute = acquire_map,
     .decode = decode_scope_and_size, .sm = 90},
    {0},
};
