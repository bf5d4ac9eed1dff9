// Measures what instructions ask of memory, from their addresses alone, the first few times that each acts.
#include "Emulator/Copy/tensor_map.h"
#include "Emulator/Trace/tracer.h"

#include <math.h>

enum { SECTOR_BYTES = 32, LINE_BYTES = 128, MATRIX_ROW_BYTES = 16, GATHERED_ROWS = 4, LINE_SLOT_BITS = 15 };

// The lines of global memory that the block has touched. One may push another out.
struct LineTable {
  struct Line {
    uint64_t key;
    float touched_at; // By Tracer.touched_bytes.
    uint8_t sectors, written;
    uint16_t trip;
  } slots[1 << LINE_SLOT_BITS];
};

static uint64_t mix(uint64_t seed, uint64_t value) {
  seed = (seed ^ value) * UINT64_C(0x9E3779B97F4A7C15);
  return seed ^ seed >> 29;
}

static struct Line *slot_of(LineTable *table, uint64_t key) {
  return &table->slots[mix(0, key) >> (64 - LINE_SLOT_BITS)];
}

// Counts sectors of one line, and how long ago any of them was last touched. A whole box of a bulk copy goes
// in as one sector that weighs more.
static void touch_line(const Warp *warp, Tally *tally, uint64_t key, uint32_t sectors, double sector_weight,
                       double lines) {
  Tracer *tracer = tracer_of(warp);
  uint16_t trip = (uint16_t)tracer->progress[warp->number].trips;
  if (!tracer->lines)
    tracer->lines = NEW(tracer->arena, LineTable, 1);
  struct Line *line = slot_of(tracer->lines, key);
  struct Line known = line->key == key ? *line : (struct Line){0};
  // To have read a sector does not spare writing it back.
  bool writes = tracer->listing->code[origin_of(warp)].flags & FLAG_WRITES;
  double repeated = __builtin_popcount((writes ? known.written : known.sectors) & sectors) * sector_weight;
  tally->sums.global_lines += lines;
  tally->sums.global_sectors += __builtin_popcount(sectors) * sector_weight;
  const struct Line *other = slot_of(tracer->lines, key ^ 1);
  bool is_visited = (known.sectors && known.trip == trip) || (other->key == (key ^ 1) && other->trip == trip);
  tally->sums.visits += is_visited ? 0 : lines;
  tally->repeated_sectors += repeated;
  tally->sums.reuse_distance += repeated * (tracer->touched_bytes - known.touched_at);
  *line = (struct Line){key, (float)tracer->touched_bytes, (uint8_t)(known.sectors | sectors),
                        (uint8_t)(known.written | (writes ? sectors : 0)), trip};
  tracer->touched_bytes += SECTOR_BYTES * __builtin_popcount(sectors) * sector_weight;
}

bool trace_has_touched(const Tracer *tracer, uint64_t address) {
  uint64_t key = address / LINE_BYTES;
  const struct Line *line = slot_of(tracer->lines, key);
  return line->key == key && line->sectors >> (address % LINE_BYTES / SECTOR_BYTES) & 1;
}

Place trace_place(const Warp *warp, const Address *operand, Space space, unsigned lane) {
  Place place = {.space = space == SPACE_GENERIC ? operand->variable_space : space,
                 .address = address_of(warp, operand, lane)};
  if (place.space == SPACE_GENERIC) {
    uint64_t window = place.address >> WINDOW_SHIFT;
    place.space = window && window <= SPACE_PARAM ? (Space)window : SPACE_GLOBAL;
  }
  if (place.space == SPACE_SHARED) {
    place.owner =
        &warp->cluster
             ->blocks[((uint32_t)place.address >> RANK_SHIFT) % warp->cluster->launch->cluster_blocks];
    place.address = low_bits(place.address, RANK_SHIFT);
  }
  return place;
}

static bool moves_matrices(const Instr *in) { return has_prefix(in->opcode + strlen("ld"), "matrix"); }

uint32_t trace_access_bytes(const Instr *in) { return moves_matrices(in) ? MATRIX_ROW_BYTES : in->count; }

uint32_t trace_access_lanes(const Warp *warp) {
  return moves_matrices(warp->in) ? (uint32_t)low_bits(ALL_LANES, warp->in->count) : warp->active;
}

Tally *trace_count_act(Warp *warp, unsigned lanes) {
  Tracer *tracer = tracer_of(warp);
  Tally *tally = &tracer->tallies[origin_of(warp)];
  if (!tally->acts++) {
    tally->first_thread = warp->number * LANES + first_lane(warp->active);
    tally->first_step = warp->cluster->steps;
  }
  tally->lanes += lanes;
  bool is_spare = tally->samples >= tracer->least_samples;
  if (!is_spare || (tracer->spare_samples && tally->sums.global_sectors > 0)) {
    tracer->spare_samples -= is_spare;
    tally->shared_samples += !is_spare;
    tally->sampled_lanes += lanes;
    tally->samples++;
    return tally;
  }
  tracer->touched_bytes += tally->samples ? SECTOR_BYTES * tally->sums.global_sectors / tally->samples : 0;
  return NULL;
}

static void note_buffer(Warp *warp, Tally *tally, uint64_t address) {
  const Region *region = emu_region_at(warp->block, address);
  tally->sums.buffer = region ? (size_t)(region - warp->block->launch->regions) : 0;
}

static void measure_global(Warp *warp, Tally *tally, const Place places[LANES], uint32_t lanes) {
  if (lanes)
    note_buffer(warp, tally, places[first_lane(lanes)].address);
  while (lanes) {
    uint64_t line = places[first_lane(lanes)].address / LINE_BYTES;
    uint32_t sectors = 0, in_line = 0;
    FOR_EACH_LANE (lane, lanes) {
      if (places[lane].address / LINE_BYTES == line) {
        sectors |= 1U << (places[lane].address % LINE_BYTES / SECTOR_BYTES);
        in_line |= lane_bit(lane);
      }
    }
    lanes &= ~in_line;
    touch_line(warp, tally, line, sectors, 1, 1);
  }
}

static void measure(Warp *warp, Tally *tally, const Address *operand, Space space, uint32_t lanes) {
  uint32_t bytes = trace_access_bytes(warp->in), lanes_in[SPACE_PARAM + 1] = {0};
  Place places[LANES];
  FOR_EACH_LANE (lane, lanes) {
    places[lane] = trace_place(warp, operand, space, lane);
    lanes_in[places[lane].space] |= lane_bit(lane);
  }
  if (lanes_in[SPACE_SHARED] && tally->samples == tally->shared_samples) {
    tally->sums.shared_wavefronts += emu_shared_passes(places, lanes_in[SPACE_SHARED], bytes).wavefronts;
    tally->sums.shared_bytes += bytes * __builtin_popcount(lanes_in[SPACE_SHARED]);
  }
  tally->sums.local_bytes += bytes * __builtin_popcount(lanes_in[SPACE_LOCAL]);
  measure_global(warp, tally, places, lanes_in[SPACE_GLOBAL]);
}

void trace_access(Warp *warp, const Instr *in) {
  Tally *tally = trace_count_act(warp, (unsigned)__builtin_popcount(warp->active));
  if (tally)
    measure(warp, tally, &in->addresses[0], in->space, trace_access_lanes(warp));
}

void trace_copy(Warp *warp, const Instr *in) {
  uint32_t reading = 0;
  for (unsigned lane = 0; lane < LANES; lane++)
    reading |= emu_copied_bytes(warp, in, lane) ? lane_bit(lane) : 0;
  reading &= warp->active;
  Tally *tally = trace_count_act(warp, (unsigned)__builtin_popcount(reading));
  if (!tally)
    return;
  if (tally->samples == tally->shared_samples)
    measure(warp, tally, &in->addresses[0], SPACE_SHARED, warp->active);
  measure(warp, tally, &in->addresses[1], SPACE_GLOBAL, reading);
}

bool trace_is_global_access(const Listing *listing, uint32_t pc) {
  EmuOpKind kind = listing->ops[pc].kind;
  bool is_plain = kind == EMU_OP_LOAD || kind == EMU_OP_STORE || kind == EMU_OP_ATOMIC;
  return kind == EMU_OP_COPY || (is_plain && listing->code[pc].space == SPACE_GLOBAL);
}

// ---- Bulk copies.

typedef struct {
  uint64_t address, key;
  uint32_t bytes;              // That shared memory holds.
  double rows, bytes_in_a_row; // That lie inside the tensor.
} Box;

const Address *trace_global_operand(const Instr *in, EmuOpKind kind) {
  return &in->addresses[kind == EMU_OP_COPY || kind == EMU_OP_BULK_LOAD];
}

uint64_t trace_box_key(const Warp *warp, unsigned lane, uint64_t seed) {
  uint32_t coordinates = warp->in->src_count - (warp->in->flags & FLAG_MULTICAST ? 1 : 0);
  for (uint32_t i = 0; i < coordinates; i++)
    seed = mix(seed + i, (uint32_t)source(warp, warp->in, i)[lane]);
  return seed;
}

static double extent_inside(const Warp *warp, unsigned lane, const TensorMap *map, unsigned dimension) {
  double first = (double)sign_extend(source(warp, warp->in, dimension)[lane], 32);
  return fmax(fmin(first + map->box[dimension], map->dims[dimension]) - fmax(first, 0), 0);
}

static uint64_t first_inside(const Warp *warp, unsigned lane, unsigned dimension) {
  int64_t first = sign_extend(source(warp, warp->in, dimension)[lane], 32);
  return first > 0 ? (uint64_t)first : 0;
}

static Box box_of_map(const Warp *warp, unsigned lane, const TensorMap *map) {
  unsigned bits = emu_map_element(map)->bits;
  Box box = {.address = map->address,
             .key = trace_box_key(warp, lane, map->address),
             .bytes = map->box[0] * bits / 8,
             .rows = 1,
             .bytes_in_a_row = extent_inside(warp, lane, map, 0) * bits / 8};
  bool gathers = !map->is_im2col && warp->in->src_count > map->last_dimension + GATHERED_ROWS - 1;
  if (map->is_im2col || gathers) {
    box.rows = gathers ? GATHERED_ROWS : map->pixels;
    box.bytes *= (uint32_t)box.rows;
    return box;
  }
  box.address += first_inside(warp, lane, 0) * bits / 8;
  for (unsigned i = 1; i <= map->last_dimension; i++) {
    box.address += first_inside(warp, lane, i) * map->strides[i - 1];
    box.bytes *= (map->box[i] + map->element_strides[i] - 1) / map->element_strides[i];
    box.rows *= extent_inside(warp, lane, map, i) / map->element_strides[i];
  }
  return box;
}

uint32_t trace_bulk_copy(Warp *warp, unsigned lane) {
  Tracer *tracer = tracer_of(warp);
  const Instr *in = warp->in;
  const Address *operand = trace_global_operand(in, tracer->listing->ops[origin_of(warp)].kind);
  uint64_t address = address_of(warp, operand, lane);
  uint32_t size = (uint32_t)source(warp, in, 0)[lane];
  Box box = {address, address, size, 1, size};
  TensorMap map;
  if (emu_opcode_is(in->opcode, "cp.tensor")) {
    if (!emu_read_tensor_map(warp, lane, operand, &map))
      return 0;
    box = box_of_map(warp, lane, &map);
  }
  Tally *tally = trace_count_act(warp, 1);
  if (tally) {
    double sectors = box.rows * ceil(box.bytes_in_a_row / SECTOR_BYTES);
    if (sectors > 0)
      note_buffer(warp, tally, box.address);
    touch_line(warp, tally, box.key, 1, sectors, box.rows * ceil(box.bytes_in_a_row / LINE_BYTES));
    tally->sums.shared_bytes += tally->samples == tally->shared_samples ? box.bytes : 0;
  }
  return box.bytes;
}

EmuTraffic trace_mean_traffic(const Tally *tally) {
  const EmuTraffic *sums = &tally->sums;
  if (!tally->samples)
    return (EmuTraffic){0};
  // Masks may come to cover more of the lanes than they did in the samples, as at the end of a loop.
  double per_act =
      tally->sampled_lanes ? (double)tally->lanes / (double)(tally->sampled_lanes * tally->acts) : 0;
  bool repeats = tally->repeated_sectors > 0;
  return (EmuTraffic){.shared_wavefronts = sums->shared_wavefronts / tally->shared_samples,
                      .shared_bytes = sums->shared_bytes / tally->shared_samples,
                      .global_sectors = sums->global_sectors * per_act,
                      .global_lines = sums->global_lines * per_act,
                      .visits = sums->visits * per_act,
                      .local_bytes = sums->local_bytes / tally->samples,
                      .repeated_share = repeats ? tally->repeated_sectors / sums->global_sectors : 0,
                      .reuse_distance = repeats ? sums->reuse_distance / tally->repeated_sectors : 0,
                      .buffer = sums->buffer};
}
