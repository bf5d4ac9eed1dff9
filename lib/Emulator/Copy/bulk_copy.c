// Bulk copies and reductions between global and shared memory, plain or through a tensor map (TMA).
#include "Emulator/Copy/swizzle.h"
#include "Emulator/Copy/tensor_map.h"
#include "Emulator/Scalar/scalar.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { TENSOR_ALIGN = 128, GATHERED_ROWS = 4 };

typedef struct {
  bool stores, gathers, is_im2col;
  int reduction; // An AtomicOp, or -1.
  unsigned rank; // Zero without a tensor map.
} Form;

// The part of one row of the box that lies inside the tensor.
typedef struct {
  uint64_t address;
  uint8_t *global;
  uint32_t start, end; // Bytes from the start of the row, as global memory packs it.
} Span;

typedef struct {
  const Type *element;
  bool fills_nan;
  Swizzle swizzle;
  Block *owner; // Of the shared memory.
  uint32_t shared, row_bytes, row_count;
  uint32_t piece_bytes; // Those of a piece that are not padding.
  Span rows[];
} Transfer;

static void load_piece(const Transfer *transfer, uint8_t *piece, const uint8_t *global, uint32_t skip,
                       uint32_t bytes) {
  const Type *element = transfer->element;
  memset(piece + transfer->piece_bytes, UNWRITTEN_MEMORY, PIECE - transfer->piece_bytes);
  if (bytes < transfer->piece_bytes) {
    uint64_t fill = transfer->fills_nan ? emu_encode_float(element, NAN, ROUND_NEAREST, false) : 0;
    for (unsigned offset = 0; offset < transfer->piece_bytes; offset += type_bytes(element))
      memcpy(piece + offset, &fill, type_bytes(element));
  }
  if (bytes)
    memcpy(piece + skip, global, bytes);
  for (unsigned offset = 0; element->padding && offset < PIECE;
       offset += sizeof(float)) { // tf32 is rounded on its way in.
    float value;
    memcpy(&value, piece + offset, sizeof value);
    uint64_t rounded = emu_encode_float(element, value, ROUND_NEAREST, false);
    memcpy(piece + offset, &rounded, sizeof value);
  }
}

static void store_piece(const Form *form, const Type *element, const uint8_t *shared, uint8_t *global,
                        uint32_t bytes) {
  if (form->reduction < 0) {
    memcpy(global, shared, bytes);
    return;
  }
  for (uint32_t offset = 0; offset < bytes; offset += type_bytes(element)) {
    uint64_t operand = 0;
    memcpy(&operand, shared + offset, type_bytes(element));
    emu_reduce((AtomicOp)form->reduction, element, SPACE_GLOBAL, global + offset, operand);
  }
}

static void finish_transfer(Warp *warp, const Pending *pending) {
  const Transfer *transfer = pending->payload;
  const Form *form = pending->in->detail;
  if (form->reduction >= 0)
    pthread_mutex_lock(warp->block->launch->memory_lock);
  uint32_t address = transfer->shared, step = transfer->piece_bytes,
           packed_row = transfer->row_bytes / PIECE * step;
  for (const Span *row = transfer->rows; row < transfer->rows + transfer->row_count; row++) {
    for (uint32_t offset = 0; offset < packed_row; offset += step, address += PIECE) {
      uint8_t *piece = transfer->owner->shared + swizzled(transfer->swizzle, address);
      uint32_t start = row->start > offset ? row->start : offset,
               end = row->end < offset + step ? row->end : offset + step;
      uint32_t bytes = end > start ? end - start : 0;
      uint8_t *global = bytes ? row->global + (start - row->start) : NULL;
      if (!form->stores)
        load_piece(transfer, piece, global, start - offset, bytes);
      else if (bytes)
        store_piece(form, transfer->element, piece + (start - offset), global, bytes);
    }
  }
  if (form->reduction >= 0)
    pthread_mutex_unlock(warp->block->launch->memory_lock);
  if (pending->signals)
    emu_complete_transactions(warp, pending->lane, pending->signals, transfer->row_count * packed_row);
}

// Returns NULL after a fault.
static Pending *new_transfer(Warp *warp, unsigned lane, const Transfer *shape, uint64_t rows) {
  const Form *form = warp->in->detail;
  Place shared =
      emu_locate_operand(warp, lane, &warp->in->addresses[form->stores], SPACE_SHARED,
                         rows * shape->row_bytes, form->rank ? TENSOR_ALIGN : PIECE, !form->stores);
  if (!shared.bytes)
    return NULL;
  Pending *pending = emu_new_pending(warp, lane, sizeof *shape + rows * sizeof(Span), finish_transfer);
  Transfer *transfer = memcpy(pending->payload, shape, sizeof *shape);
  transfer->owner = shared.owner;
  transfer->shared = (uint32_t)shared.address;
  transfer->row_count = (uint32_t)rows;
  return pending;
}

static Span locate_span(Warp *warp, unsigned lane, uint64_t address, uint32_t start, uint32_t end) {
  const Form *form = warp->in->detail;
  emu_count_global_run(warp, address, end - start);
  return (Span){address,
                emu_locate(warp, lane, SPACE_GLOBAL, address, end - start, PIECE, form->stores).bytes, start,
                end};
}

static Pending *plan_plain(Warp *warp, const Instr *in, unsigned lane) {
  const Form *form = in->detail;
  uint32_t bytes = (uint32_t)source(warp, in, 0)[lane];
  if (bytes % PIECE) {
    emu_fault(warp, lane, "a bulk copy moves a multiple of 16 bytes, not %u", bytes);
    return NULL;
  }
  Pending *pending =
      new_transfer(warp, lane, &(Transfer){.element = in->type, .row_bytes = bytes, .piece_bytes = PIECE}, 1);
  if (pending)
    ((Transfer *)pending->payload)->rows[0] =
        locate_span(warp, lane, address_of(warp, &in->addresses[!form->stores], lane), 0, bytes);
  return pending;
}

static int64_t coordinate(const Warp *warp, unsigned lane, size_t index) {
  return sign_extend(source(warp, warp->in, index)[lane], 32);
}

static uint32_t steps_along(const TensorMap *map, unsigned dimension) {
  return (map->box[dimension] + map->element_strides[dimension] - 1) / map->element_strides[dimension];
}

// Hardware clips a store in units of 16 bytes, so it also writes what follows the end of a row. Past the end
// of a buffer that is dropped, as a GPU's allocations are padded.
static Span in_whole_pieces(Warp *warp, Span span) {
  const Region *region = emu_region_at(warp->block, span.address);
  uint64_t room = region->address + region->bytes - span.address,
           bytes = round_up(span.end - span.start, PIECE);
  span.end = span.start + (uint32_t)(bytes < room ? bytes : room);
  return span;
}

// The last position of the im2col box along a dimension between the channels and the images.
static int64_t last_pixel(const TensorMap *map, unsigned dimension) {
  return (int64_t)map->dims[dimension] - 1 + map->upper_corner[dimension - 1];
}

// Rows are the pixels of that box, from the one at the coordinates on, and then those of the next images.
static void find_pixel(const Warp *warp, unsigned lane, const TensorMap *map, uint32_t row,
                       int64_t *position) {
  const Form *form = warp->in->detail;
  int64_t steps = row;
  assert(map->last_dimension < MAX_RANK); // As emu_read_tensor_map has checked.
  for (unsigned i = 1; i < map->last_dimension; i++) {
    int64_t stride = map->element_strides[i], start = coordinate(warp, lane, i),
            lower = map->lower_corner[i - 1];
    int64_t in_first_line = (last_pixel(map, i) - start) / stride + 1,
            in_line = (last_pixel(map, i) - lower) / stride + 1;
    int64_t beyond = steps - in_first_line,
            offset = form->stores ? 0 : (uint16_t)coordinate(warp, lane, form->rank + i - 1);
    position[i] = offset + (beyond < 0 ? start + steps * stride : lower + beyond % in_line * stride);
    steps = beyond < 0 ? 0 : 1 + beyond / in_line;
  }
  unsigned images = map->last_dimension;
  position[images] = coordinate(warp, lane, images) + steps * map->element_strides[images];
}

static void find_row_of_tile(const Warp *warp, unsigned lane, const TensorMap *map, uint32_t row,
                             int64_t *position) {
  for (unsigned i = 1; i <= map->last_dimension; i++) {
    position[i] = coordinate(warp, lane, i) + (int64_t)(row % steps_along(map, i)) * map->element_strides[i];
    row /= steps_along(map, i);
  }
}

static Span plan_row(Warp *warp, unsigned lane, const TensorMap *map, unsigned element_bits, uint32_t row) {
  const Form *form = warp->in->detail;
  int64_t position[MAX_RANK] = {0};
  if (form->gathers)
    position[1] = coordinate(warp, lane, 1 + row);
  else
    (form->is_im2col ? find_pixel : find_row_of_tile)(warp, lane, map, row, position);
  uint64_t address = map->address;
  for (unsigned i = 1; i < form->rank; i++) {
    if (position[i] < 0 || position[i] >= map->dims[i])
      return (Span){0};
    address += (uint64_t)position[i] * map->strides[i - 1];
  }
  int64_t origin = coordinate(warp, lane, 0);
  int64_t first = origin > 0 ? origin : 0,
          end = origin + map->box[0] < map->dims[0] ? origin + map->box[0] : map->dims[0];
  if (first >= end)
    return (Span){0};
  Span span = locate_span(warp, lane, address + (uint64_t)(first * element_bits / 8),
                          (uint32_t)((first - origin) * element_bits / 8),
                          (uint32_t)((end - origin) * element_bits / 8));
  return form->stores && span.global ? in_whole_pieces(warp, span) : span;
}

static void check_im2col_use(Warp *warp, unsigned lane, const TensorMap *map) {
  const Form *form = warp->in->detail;
  for (unsigned i = 1; i < map->last_dimension; i++) {
    int64_t start = coordinate(warp, lane, i);
    if (start < map->lower_corner[i - 1] || start > last_pixel(map, i))
      emu_fault(warp, lane,
                "out of bounds: coordinate %u is %" PRId64 ", and the map's corners allow %d to %" PRId64, i,
                start, map->lower_corner[i - 1], last_pixel(map, i));
    if (form->stores && (map->lower_corner[i - 1] < 0 || map->upper_corner[i - 1] > 0))
      emu_fault(warp, lane, "out of bounds: a store needs the map's corners to lie inside the tensor");
    unsigned offset_bits = 16 / (form->rank - 2);
    if (!form->stores && (uint16_t)coordinate(warp, lane, form->rank + i - 1) >> offset_bits)
      emu_fault(warp, lane, "with %u dimensions, an im2col offset must fit %u bits", form->rank, offset_bits);
  }
}

static bool check_tensor_use(Warp *warp, unsigned lane, const TensorMap *map) {
  const Form *form = warp->in->detail;
  const Type *element = emu_map_element(map);
  bool is_bitwise = form->reduction >= ATOMIC_AND && element->kind != KIND_FLOAT && element->bits >= 32;
  if (map->last_dimension + 1 != form->rank)
    emu_fault(warp, lane, "the tensor map has %u dimensions, and the instruction %u", map->last_dimension + 1,
              form->rank);
  else if (map->is_im2col != form->is_im2col)
    emu_fault(warp, lane, "the tensor map is %s im2col, and the instruction is%s",
              map->is_im2col ? "for" : "not for", map->is_im2col ? " not" : "");
  else if (is_padded(element) && form->stores)
    emu_fault(warp, lane,
              element->bits == 4 ? "padded elements of 4 bits cannot be stored"
                                 : "a store of 6-bit elements is not modelled");
  else if (is_padded(element) && coordinate(warp, lane, 0) % map->box[0])
    emu_fault(warp, lane, "misaligned: a box of padded elements starts at a multiple of 128, not at %" PRId64,
              coordinate(warp, lane, 0));
  else if (coordinate(warp, lane, 0) * type_bytes(element) % PIECE)
    emu_fault(warp, lane,
              "misaligned: the box starts at element %" PRId64
              " of a row, which is not at a multiple of 16 bytes",
              coordinate(warp, lane, 0));
  else if (form->gathers && map->box[1] != 1)
    emu_fault(warp, lane, "gathering and scattering need a box of one row");
  else if (form->reduction >= 0 && !is_bitwise &&
           (!emu_can_reduce((AtomicOp)form->reduction, element) || type_is(element, "f64")))
    emu_fault(warp, lane, "there is no such reduction of .%s elements", element->name);
  for (size_t i = 0; form->stores && i < warp->in->src_count; i++)
    if (coordinate(warp, lane, i) < 0)
      emu_fault(warp, lane, "out of bounds: a store's coordinates must not be negative");
  if (form->is_im2col && !warp->cluster->fault)
    check_im2col_use(warp, lane, map);
  return !warp->cluster->fault;
}

static Pending *plan_tensor(Warp *warp, const Instr *in, unsigned lane) {
  const Form *form = in->detail;
  TensorMap map;
  if (!emu_read_tensor_map(warp, lane, &in->addresses[!form->stores], &map) ||
      !check_tensor_use(warp, lane, &map))
    return NULL;
  uint64_t rows = form->gathers ? GATHERED_ROWS : form->is_im2col ? map.pixels : 1;
  for (unsigned i = 1; i < form->rank && !form->is_im2col; i++)
    rows *= steps_along(&map, i);
  const Type *element = emu_map_element(&map);
  Transfer shape = {.element = element,
                    .fills_nan = map.fills_nan,
                    .swizzle = make_swizzle(map_swizzle_bytes(&map), PIECE << map.atomicity),
                    .row_bytes = map.box[0] * type_bytes(element),
                    .piece_bytes = is_padded(element) ? PIECE * element->bits / 8 : PIECE};
  Pending *pending = new_transfer(warp, lane, &shape, rows);
  for (uint32_t row = 0; pending && row < rows; row++)
    ((Transfer *)pending->payload)->rows[row] = plan_row(warp, lane, &map, element->bits, row);
  return pending;
}

static Place place_of(const Span *row, uint32_t offset) {
  return (Place){SPACE_GLOBAL, row->address + (offset - row->start),
                 row->global ? row->global + (offset - row->start) : NULL, NULL};
}

// Shared memory must not change until the store has read it, so what it will write is known already. A
// store's rows start at the box's edge.
static void check_stored_row(Warp *warp, Access access, const Transfer *transfer, uint32_t index) {
  const Span *row = &transfer->rows[index];
  uint8_t values[1024];
  for (uint32_t start = row->start; start < row->end && warp->block->checks; start += sizeof values) {
    uint32_t bytes = row->end - start < sizeof values ? row->end - start : sizeof values;
    uint32_t address = transfer->shared + index * transfer->row_bytes + start;
    for (uint32_t offset = 0; offset < bytes; offset += PIECE)
      memcpy(values + offset, transfer->owner->shared + swizzled(transfer->swizzle, address + offset), PIECE);
    emu_access_global(warp, access, place_of(row, start), bytes, values);
  }
}

static void access_both_sides(Warp *warp, unsigned lane, const Transfer *transfer, Moment moment) {
  const Form *form = warp->in->detail;
  Access reads = {moment, lane_bit(lane), ACCESS_READ};
  Access writes = {moment, lane_bit(lane), ACCESS_WRITE | (form->reduction >= 0 ? ACCESS_STRONG : 0)};
  uint32_t end = transfer->shared + transfer->row_count * transfer->row_bytes;
  for (uint32_t address = transfer->shared; address < end; address += PIECE)
    emu_access_piece(warp, transfer->owner, form->stores ? reads : writes,
                     swizzled(transfer->swizzle, address), PIECE);
  for (uint32_t i = 0; i < transfer->row_count; i++) {
    const Span *row = &transfer->rows[i];
    if (form->stores && form->reduction < 0)
      check_stored_row(warp, writes, transfer, i);
    else
      emu_access_global(warp, form->stores ? writes : reads, place_of(row, row->start), row->end - row->start,
                        NULL);
  }
}

// Returns NULL after a fault.
static Pending *plan(Warp *warp, const Instr *in, unsigned lane) {
  const Form *form = in->detail;
  Pending *pending = form->rank ? plan_tensor(warp, in, lane) : plan_plain(warp, in, lane);
  if (!warp->cluster->fault)
    return pending;
  free(pending);
  return NULL;
}

static void submit(Pending *pending, Moment moment) {
  const Transfer *transfer = pending->payload;
  emu_note_use(pending->warp, pending->lane, transfer->owner, moment);
  access_both_sides(pending->warp, pending->lane, transfer, moment);
  emu_submit(pending, moment);
}

static void start_store(Warp *warp, const Instr *in) {
  FOR_EACH_LANE (lane, warp->active) {
    Pending *pending = plan(warp, in, lane);
    if (pending)
      submit(pending, emu_issue(warp, STREAM_BULK_STORE));
  }
}

// The mbarrier is in the block that gets the data, or with .cta_group::2 in either block of that one's pair.
static Mbarrier *find_signalled(Warp *warp, unsigned lane, Block *destination) {
  const Instr *in = warp->in;
  Place named = emu_locate_mbarrier(warp, lane, &in->addresses[2], SPACE_SHARED);
  if (!named.bytes)
    return NULL;
  Block *owner =
      in->flags & FLAG_PAIRED ? emu_block_of_pair(warp, destination, named.owner->rank % 2) : destination;
  if (owner != named.owner && !(in->flags & FLAG_MULTICAST))
    emu_fault(warp, lane, "a copy to the block of rank %u cannot signal an mbarrier in that of rank %u",
              destination->rank, named.owner->rank);
  return warp->cluster->fault ? NULL : emu_mbarrier_at(warp, lane_bit(lane), emu_place_in(owner, named));
}

static void load_into(Warp *warp, const Pending *planned, Block *destination) {
  const Transfer *transfer = planned->payload;
  Mbarrier *mbarrier = find_signalled(warp, planned->lane, destination);
  if (!mbarrier)
    return;
  size_t bytes = sizeof *transfer + transfer->row_count * sizeof(Span);
  Pending *pending = emu_new_pending(warp, planned->lane, bytes, finish_transfer);
  ((Transfer *)memcpy(pending->payload, transfer, bytes))->owner = destination;
  pending->signals = mbarrier;
  submit(pending, emu_issue_on_mbarrier(warp, planned->lane, mbarrier));
}

static void start_load(Warp *warp, const Instr *in) {
  FOR_EACH_LANE (lane, warp->active) {
    Pending *planned = plan(warp, in, lane);
    if (!planned)
      return;
    const Block *named = ((const Transfer *)planned->payload)->owner;
    FOR_EACH_LANE (rank, in->flags & FLAG_MULTICAST ? emu_multicast_ranks(warp, lane) : lane_bit(named->rank))
      load_into(warp, planned, &warp->cluster->blocks[rank]);
    free(planned);
  }
}

// The modes are lists of the plain one and another.
static Form *decode_form(Decoder *d, const char *gathering, const char *im2col) {
  Form *form = NEW(d->loader->arena, Form, 1);
  d->in->detail = form;
  form->reduction = -1;
  ptx_cache_hint(d);
  if (!ptx_take(d, "tensor"))
    return form;
  form->rank = 1 + ptx_required_choice(d, "1d 2d 3d 4d 5d");
  bool is_other = ptx_choice(d, form->rank == 1 ? "tile" : form->rank == 2 ? gathering : im2col) > 0;
  form->gathers = is_other && form->rank == 2;
  form->is_im2col = is_other && form->rank > 2;
  if (form->gathers)
    ptx_need_sm(d, 100);
  return form;
}

static void decode_global_operand(Decoder *d, const Form *form) {
  if (form->rank)
    ptx_tensor_address(d, form->gathers ? 1 + GATHERED_ROWS : form->rank);
  else
    ptx_address(d);
}

static void decode_im2col_offsets(Decoder *d, const Form *form) {
  if (form->is_im2col)
    ptx_sources(d, emu_type("b16"), form->rank - 2);
}

static void decode_load(Decoder *d) {
  const Form *form = decode_form(d, "tile tile::gather4", "tile im2col");
  bool to_cluster = ptx_required_choice(d, "shared::cta shared::cluster");
  if (to_cluster)
    d->in->flags |= FLAG_REMOTE;
  if (form->rank &&
      (ptx_take(d, "cta_group::1") || ptx_take_flag(d, "cta_group::2", FLAG_PAIRED | FLAG_REMOTE)))
    ptx_need_feature(d, FEATURE_TCGEN05);
  if (to_cluster && form->gathers)
    ptx_need_feature(d, FEATURE_TCGEN05);
  ptx_address(d);
  decode_global_operand(d, form);
  ptx_operands(d, form->rank ? "a" : "ua");
  decode_im2col_offsets(d, form);
  if (to_cluster)
    ptx_decode_multicast(d);
}

static void decode_store(Decoder *d) {
  Form *form = decode_form(d, "tile tile::scatter4", "tile im2col_no_offs");
  form->stores = true;
  d->in->flags |= FLAG_WRITES | (form->rank ? FLAG_TENSOR_MAP : 0);
  if (form->gathers)
    ptx_need_feature(d, FEATURE_TCGEN05);
  if (ptx_take(d, "reduce")) {
    d->in->scope = SCOPE_OF_GPU;
    form->reduction = (int)ptx_required_choice(d, REDUCTIONS);
    if (!form->rank) {
      d->in->type = ptx_type(d, "f16 bf16 b32 u32 s32 b64 u64 s64 f32 f64");
      ptx_take(d, "noftz");
      if (!emu_can_reduce((AtomicOp)form->reduction, d->in->type))
        ptx_reject(d, "there is no such reduction");
    }
  }
  decode_global_operand(d, form);
  ptx_operands(d, form->rank ? "a" : "au");
}

static void decode_prefetch(Decoder *d) {
  const Form *form = decode_form(d, "tile tile::gather4", "tile im2col");
  decode_global_operand(d, form);
  ptx_operands(d, form->rank ? "" : "u");
  decode_im2col_offsets(d, form);
}

const Opcode ptx_bulk_opcodes[] = {
    {"cp.async.bulk.global.mbarrier::complete_tx::bytes", .execute = start_load, .decode = decode_load,
     .sm = 90},
    {"cp.async.bulk.global.shared::cta.bulk_group", .execute = start_store, .decode = decode_store, .sm = 90},
    {"cp.async.bulk.prefetch.L2.global", .execute = emu_do_nothing, .decode = decode_prefetch, .sm = 90},
    {0},
};
