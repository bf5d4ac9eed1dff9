// Tensor memory: its allocation, loads and stores, and the waits and fences of tcgen05. Loads and stores take
// effect as they are issued; the checks treat them as unfinished until the warp has waited.
#include "Emulator/Matrix/tcgen05.h"
#include "Emulator/Scalar/scalar.h"

#include <math.h>

// ---- Allocation. Columns are handed out from the top, so that code which takes its address to be zero
// fails.

enum { ALLOCATES, FREES };
enum { MOST_SHARED_COLUMNS = 512 };

// Instr.count says so. Such an allocation is the only one on its SM, and may have any number of units.
static bool is_exclusive(const Warp *warp) { return warp->in->count; }

static uint32_t column_count(Warp *warp, Reg reg) {
  uint32_t columns = (uint32_t)emu_uniform(warp, reg, 32, "the number of columns");
  uint32_t most = target_of(warp)->tmem_columns;
  if (is_exclusive(warp) && (!columns || columns > most || columns % COLUMN_UNIT))
    emu_fault(warp, 0, "exclusive tensor memory comes in multiples of 32 columns up to %u, not %u", most,
              columns);
  if (!is_exclusive(warp) &&
      (columns < COLUMN_UNIT || columns > MOST_SHARED_COLUMNS || !is_power_of_two(columns)))
    emu_fault(warp, 0, "tensor memory comes in 32, 64, 128, 256 or 512 columns, not %u", columns);
  return warp->cluster->fault ? 0 : columns;
}

static TensorMemory *peer_memory(const Warp *warp) {
  return &warp->cluster->blocks[warp->block->rank ^ 1].tensor;
}

static bool peer_has_come(Warp *warp) {
  const TensorMemory *own = &warp->block->tensor, *peer = peer_memory(warp);
  if (peer->paired_steps < own->paired_steps)
    return false;
  if (peer->paired_digests[own->paired_steps % 2] != own->paired_digests[own->paired_steps % 2])
    emu_fault(
        warp, 0,
        "divergent pair: the two blocks do not allocate and free the same tensor memory in the same order");
  return true;
}

// With .cta_group::2 a warp may wait for one in the peer, so here it does. The manual promises no order
// between their accesses, and none is given.
static void meet_peer(Warp *warp, uint32_t column, uint32_t columns, bool (*resumes)(Warp *)) {
  TensorMemory *tensor = &warp->block->tensor;
  tensor->paired_digests[++tensor->paired_steps % 2] =
      (uint64_t)warp->in->mode << 32 | column << 16 | columns;
  if (emu_block_of_pair(warp, warp->block, 1))
    emu_wait_until(warp, resumes);
}

// The manual leaves it to the warp to make sure that the peer has been launched.
static void check_peer_has_started(Warp *warp) {
  const Block *peer = emu_block_of_pair(warp, warp->block, warp->block->rank % 2 ^ 1);
  if (peer && warp->block->checks && !emu_knows_started(warp, peer))
    emu_fault(warp, 0,
              "missing barrier.cluster: this allocates tensor memory%s too, which may not have started",
              emu_of_block(warp, peer));
}

static void allocate(Warp *warp, const Instr *in) {
  TensorMemory *tensor = &warp->block->tensor;
  Place result =
      emu_locate_shared(warp, 0, &in->addresses[0], in->space, sizeof(uint32_t), sizeof(uint32_t), true);
  if (in->flags & FLAG_PAIRED)
    check_peer_has_started(warp);
  if (tensor->relinquished)
    emu_fault(warp, 0, "the block has relinquished its permit to allocate");
  uint32_t columns = column_count(warp, in->src[0]);
  uint32_t column = (is_exclusive(warp) ? target_of(warp)->tmem_columns : MOST_SHARED_COLUMNS) - columns;
  if (tensor->allocated && (tensor->is_exclusive || is_exclusive(warp)))
    emu_fault(warp, 0, "deadlock: an exclusive allocation of tensor memory must be the only one");
  if (tensor->last_size && columns > tensor->last_size)
    emu_fault(warp, 0, "an allocation of %u columns cannot follow one of %u", columns, tensor->last_size);
  if (warp->cluster->fault)
    return;
  for (; tensor->allocated & units_of(column, columns); column -= columns) {
    if (!column) {
      emu_fault(warp, 0, "deadlock: %u columns of tensor memory are not free", columns);
      return;
    }
  }
  tensor->allocated |= units_of(column, columns);
  tensor->last_size = columns;
  tensor->is_exclusive = is_exclusive(warp);
  tensor->result_address = (uint32_t)result.address;
  tensor->allocation = (Issue){warp, in, 0};
  for (size_t lane = 0; lane < TMEM_LANES; lane++) {
    memset(&tensor->cells[lane][column], UNWRITTEN_MEMORY, columns * sizeof(uint32_t));
    emu_forget(&tensor->shadow, lane * TMEM_COLUMNS + column, columns);
  }
  emu_plain_access(warp, ALL_LANES, result, sizeof column, ACCESS_WRITE, NULL);
  memcpy(result.bytes, &column, sizeof column);
  if (in->flags & FLAG_PAIRED)
    meet_peer(warp, column, columns, peer_has_come);
}

static bool free_columns(Warp *warp) {
  const Instr *in = warp->in;
  if ((in->flags & FLAG_PAIRED) && !peer_has_come(warp))
    return false;
  warp->block->tensor.allocated &=
      ~units_of((uint32_t)source(warp, in, 0)[0], (uint32_t)source(warp, in, 1)[0]);
  return true;
}

static void deallocate(Warp *warp, const Instr *in) {
  uint32_t column = (uint32_t)emu_uniform(warp, in->src[0], 32, "the address"),
           columns = column_count(warp, in->src[1]);
  if (columns && (column % COLUMN_UNIT || column >= TMEM_COLUMNS))
    emu_fault(warp, 0, "0x%x is not the address of an allocation of tensor memory", column);
  if (warp->block->tensor.allocated && warp->block->tensor.is_exclusive != is_exclusive(warp))
    emu_fault(warp, 0, "tcgen05.alloc and tcgen05.dealloc must both be .exclusive, or neither");
  bool is_paired = in->flags & FLAG_PAIRED;
  // Both blocks of a pair free the columns of both, so these two accesses do not conflict with each other.
  Access access = {emu_now(warp), ALL_LANES, ACCESS_WRITE | ACCESS_UNFENCED | ACCESS_STRONG};
  for (unsigned half = 0; half <= is_paired; half++) {
    Block *owner = is_paired ? emu_block_of_pair(warp, warp->block, half) : warp->block;
    for (uint32_t lane = 0; lane < TMEM_LANES; lane++)
      if (warp->cluster->fault || !emu_access_cells(warp, owner, access, lane, column, columns))
        return;
  }
  if (is_paired)
    meet_peer(warp, column, columns, free_columns);
  else
    free_columns(warp);
}

static void relinquish(Warp *warp, const Instr *in) {
  warp->block->tensor.relinquished = true;
  if (in->flags & FLAG_PAIRED)
    meet_peer(warp, 0, 0, peer_has_come);
}

// ---- Loads and stores. Instr.mode is the Shape, and Instr.count the distance to the second half of
// .16x32bx2.

#define SHAPES "32x32b 16x32bx2 16x64b 16x128b 16x256b"
typedef enum { SHAPE_32X32, SHAPE_16X32X2, SHAPE_16X64, SHAPE_16X128, SHAPE_16X256 } Shape;

// From CuTe's copy traits. Packing doubles every column.
static Cell cell_of(const Instr *in, uint32_t thread, uint32_t reg) {
  Cell cell = {thread, reg};
  switch ((Shape)in->mode) {
  case SHAPE_32X32: break;
  case SHAPE_16X32X2: cell.lane = thread % 16; break;
  case SHAPE_16X64: cell = (Cell){thread / 4 + thread % 2 * 8, thread / 2 % 2 + reg * 2}; break;
  case SHAPE_16X128: cell = (Cell){thread / 4 + reg % 2 * 8, thread % 4 + reg / 2 * 4}; break;
  case SHAPE_16X256:
    cell = (Cell){thread / 4 + reg / 2 % 2 * 8, thread % 4 * 2 + reg % 2 + reg / 4 * 8};
    break;
  }
  cell.column = (in->flags & FLAG_PACK ? 2 * cell.column : cell.column) + thread / 16 * in->count;
  return cell;
}

// With .red, Instr.detail is the AtomicOp, and the last destination gets its result.
static uint32_t loaded_registers(const Instr *in) { return in->dst_count - (in->detail != NULL); }

static bool access_fragment(Warp *warp, const Instr *in, bool writes, Cell *origin) {
  emu_uniform(warp, in->addresses[0].base, 32, "the address");
  *origin = cell_at(warp, 0, 0);
  uint32_t lanes = in->mode == SHAPE_32X32 ? 32 : 16;
  uint32_t own = warp->index % 4 * GROUP_LANES;
  if (origin->lane < own || origin->lane + lanes > own + GROUP_LANES || origin->lane % lanes)
    emu_fault(warp, 0,
              "out of bounds: warp %u can reach lanes %u to %u of tensor memory, and this starts at lane %u",
              warp->index, own, own + GROUP_LANES - 1, origin->lane);
  Access access = {emu_issue(warp, writes ? STREAM_TMEM_STORE : STREAM_TMEM_LOAD), ALL_LANES,
                   writes ? ACCESS_WRITE : ACCESS_READ};
  uint32_t columns = (writes ? in->src_count : loaded_registers(in)) * (in->flags & FLAG_PACK ? 2 : 1) *
                     (in->mode > SHAPE_16X32X2 ? 2 : 1);
  for (uint32_t lane = origin->lane; lane < origin->lane + lanes; lane++) {
    emu_access_cells(warp, warp->block, access, lane, origin->column, columns);
    if (in->count)
      emu_access_cells(warp, warp->block, access, lane, origin->column + in->count, columns);
  }
  return !warp->cluster->fault;
}

static void load(Warp *warp, const Instr *in) {
  Cell origin;
  if (!access_fragment(warp, in, false, &origin))
    return;
  for (uint32_t reg = 0; reg < loaded_registers(in); reg++) {
    for (uint32_t thread = 0; thread < LANES; thread++) {
      Cell cell = cell_of(in, thread, reg);
      const uint32_t *cells =
          &warp->block->tensor.cells[origin.lane + cell.lane][origin.column + cell.column];
      destination(warp, in, reg)[thread] =
          in->flags & FLAG_PACK ? low_bits(cells[0], 16) | cells[1] << 16 : cells[0];
    }
  }
}

static void load_and_reduce(Warp *warp, const Instr *in) {
  load(warp, in);
  uint32_t count = loaded_registers(in), mask = in->flags & FLAG_ABS ? INT32_MAX : UINT32_MAX;
  for (uint32_t thread = 0; thread < LANES; thread++) {
    uint64_t result = destination(warp, in, 0)[thread] & mask;
    bool gives_nan = false;
    for (uint32_t reg = 0; reg < count; reg++) {
      uint64_t value = destination(warp, in, reg)[thread] & mask;
      result = emu_combine(*(const AtomicOp *)in->detail, in->type, result, value);
      gives_nan |= (in->flags & FLAG_NAN) && isnan(as_float(value));
    }
    destination(warp, in, count)[thread] = gives_nan ? float_bits(NAN) : result;
  }
}

static void store(Warp *warp, const Instr *in) {
  Cell origin;
  if (!access_fragment(warp, in, true, &origin))
    return;
  for (uint32_t reg = 0; reg < in->src_count; reg++) {
    for (uint32_t thread = 0; thread < LANES; thread++) {
      Cell cell = cell_of(in, thread, reg);
      uint32_t *cells = &warp->block->tensor.cells[origin.lane + cell.lane][origin.column + cell.column];
      uint32_t value = (uint32_t)source(warp, in, reg)[thread];
      cells[0] = in->flags & FLAG_PACK ? value & UINT16_MAX : value;
      if (in->flags & FLAG_PACK)
        cells[1] = value >> 16;
    }
  }
}

// ---- Waits and fences.

static void wait_for_stream(Warp *warp, const Instr *in) {
  uint32_t timeline = emu_timeline(warp, (Stream)in->mode);
  warp->clock.done[timeline] = warp->cluster->timelines[timeline].own =
      warp->cluster->timelines[timeline].issued;
}

static void fence_before_sync(Warp *warp, const Instr *in) {
  (void)in;
  for (Stream stream = STREAM_TCGEN05; stream <= STREAM_TMEM_STORE; stream++) {
    uint32_t timeline = emu_timeline(warp, stream);
    warp->clock.fenced[timeline] =
        stream == STREAM_TCGEN05 ? warp->cluster->timelines[timeline].issued : warp->clock.done[timeline];
  }
}

static void fence_after_sync(Warp *warp, const Instr *in) {
  (void)in;
  emu_join(warp->cluster, &warp->tensor_view, &warp->clock);
}

static void commit(Warp *warp, const Instr *in) {
  FOR_EACH_LANE (lane, warp->active) {
    bool is_bare =
        address_of(warp, &in->addresses[0], lane) <= UINT32_MAX && waived(warp, WAIVE_COMMIT_ADDRESS);
    Place place = emu_locate_mbarrier(warp, lane, &in->addresses[0], is_bare ? SPACE_SHARED : in->space);
    if (!place.bytes)
      return;
    Moment moment = emu_issue(warp, STREAM_TCGEN05);
    FOR_EACH_LANE (rank, in->flags & FLAG_MULTICAST ? emu_multicast_ranks(warp, lane)
                                                    : lane_bit(place.owner->rank)) {
      Mbarrier *mbarrier =
          emu_mbarrier_at(warp, lane_bit(lane), emu_place_in(&warp->cluster->blocks[rank], place));
      if (mbarrier)
        emu_arrive_after(warp, lane, mbarrier, 1, moment);
    }
  }
}

// ---- Decoding.

static void decode_dealloc(Decoder *d) {
  ptx_decode_cta_group(d);
  d->in->count = ptx_take(d, "exclusive");
}

static void decode_alloc(Decoder *d) {
  decode_dealloc(d);
  ptx_space(d, "shared::cta");
}

static void decode_commit(Decoder *d) {
  ptx_decode_cta_group(d);
  ptx_space(d, "shared::cluster");
  ptx_decode_multicast(d);
}

// Returns the number of registers.
static size_t decode_shape(Decoder *d, const char *packing) {
  d->in->mode = ptx_required_choice(d, SHAPES);
  ptx_take_flag(d, packing, FLAG_PACK);
  unsigned doublings = ptx_required_choice(d, "x1 x2 x4 x8 x16 x32 x64 x128");
  size_t count = (size_t)1 << (doublings + (d->in->mode > SHAPE_16X64 ? d->in->mode - SHAPE_16X64 : 0));
  if (count > 128)
    ptx_reject(d, "this would take more than 128 registers");
  return count;
}

static void decode_location(Decoder *d) {
  ptx_address(d);
  if (d->in->mode == SHAPE_16X32X2)
    d->in->count = (uint32_t)ptx_immediate(d, 0, TMEM_COLUMNS);
}

static void decode_load(Decoder *d) {
  ptx_destinations(d, d->in->type, decode_shape(d, "pack::16b"));
  decode_location(d);
}

static void decode_reducing_load(Decoder *d) {
  static const AtomicOp reductions[] = {ATOMIC_MIN, ATOMIC_MAX};
  d->in->detail = &reductions[ptx_required_choice(d, "min max")];
  if (d->in->type->kind == KIND_FLOAT) {
    ptx_take_flag(d, "abs", FLAG_ABS);
    ptx_take_flag(d, "NaN", FLAG_NAN);
  }
  size_t count = decode_shape(d, "");
  if (count < 2 || d->in->mode > SHAPE_16X32X2)
    ptx_reject(d, "a reduction needs .32x32b or .16x32bx2, and at least .x2");
  ptx_destinations(d, d->in->type, count);
  ptx_operands(d, "T");
  decode_location(d);
}

static void decode_store(Decoder *d) {
  size_t count = decode_shape(d, "unpack::16b");
  decode_location(d);
  ptx_sources(d, d->in->type, count);
}

#define BY_THREAD(executor) .execute = (executor), .features = FEATURE_TCGEN05
#define BY_WARP(executor) BY_THREAD(executor), .convergence = CONVERGE_FULL

const Opcode ptx_tensor_memory_opcodes[] = {
    {"tcgen05.alloc.sync.aligned", "b32", "au", BY_WARP(allocate), .decode = decode_alloc},
    {"tcgen05.dealloc.sync.aligned", "b32", "uu", BY_WARP(deallocate), .mode = FREES,
     .decode = decode_dealloc},
    {"tcgen05.relinquish_alloc_permit.sync.aligned", BY_WARP(relinquish), .decode = ptx_decode_cta_group},
    {"tcgen05.ld.red.sync.aligned", "f32 u32 s32", .execute = load_and_reduce, .decode = decode_reducing_load,
     .features = FEATURE_REDUCING_LOAD, .convergence = CONVERGE_FULL},
    {"tcgen05.ld.sync.aligned", "b32", BY_WARP(load), .decode = decode_load},
    {"tcgen05.st.sync.aligned", "b32", BY_WARP(store), .decode = decode_store},
    {0},
};

const Opcode ptx_tensor_sync_opcodes[] = {
    {"tcgen05.wait::ld.sync.aligned", BY_WARP(wait_for_stream), .mode = STREAM_TMEM_LOAD},
    {"tcgen05.wait::st.sync.aligned", BY_WARP(wait_for_stream), .mode = STREAM_TMEM_STORE},
    {"tcgen05.fence::before_thread_sync", BY_THREAD(fence_before_sync)},
    {"tcgen05.fence::after_thread_sync", BY_THREAD(fence_after_sync)},
    {"tcgen05.commit.mbarrier::arrive::one", "b64", "a", BY_THREAD(commit), .decode = decode_commit},
    {0},
};
