#include "Analysis/access.h"

#include "Layout/shared.h"

#include <stdlib.h>

static int most_bytes(const Compile *c, Op op, int element_bytes) {
  if (!is_atomic(op))
    return VECTOR_BYTES;
  if (int_attr(op, ATTR_ATOMIC_RMW_OP, 0) != RMW_FADD || element_bytes > 4)
    return element_bytes;
  if (target_has(c->options.target, FEAT_VECTOR_ATOMICS))
    return VECTOR_BYTES;
  return ty_of(get_value(op)) == TY_F16 ? 2 * element_bytes : element_bytes;
}

void access_copies_into(Access *access, const BitMap *placement) {
  if (!placement->bits)
    return;
  access->transposing =
      bitmap_apply(placement, access_order(access).image[0]) != (uint32_t)access->element_bytes;
  for (int bit = 0; bit < placement->bits; bit++) {
    int64_t step = access->address->step[bit].size;
    if (placement->image[bit] != step)
      access->steady &= ~(1U << bit);
    if (!access->transposing && placement->image[bit] < VECTOR_BYTES && llabs(step) >= SECTOR_BYTES)
      access->interleaved |= 1U << bit;
  }
}

// L1 gathers no writes, so each line that an instruction touches is a request of its own to L2.
static int line_cost_of(Op op) {
  enum { FOR_ATOMICS = 4, FOR_STORES = 1 };
  if (is_atomic(op))
    return FOR_ATOMICS;
  return kind_of(op) == OP_STORE ? FOR_STORES : 0;
}

Access describe_access(const Compile *c, const AxisTable *axes, Op op) {
  AxisTable sure = without_hopes(axes);
  if (is_volatile(op))
    axes = &sure;
  Access access = {
      .line_cost = line_cost_of(op), .pointer = accessed_pointer(op), .mask = access_mask(op), .steady = ~0U};
  access.element_bytes = pointee_bytes(access.pointer);
  access.least_bytes = kind_of(op) == OP_COPY ? LEAST_COPY_BYTES : 1;
  access.most_bytes = most_bytes(c, op, access.element_bytes);
  access.address = axis_of(axes, access.pointer);
  if (access.mask.ptr)
    access.steady = axis_constant_bits(axis_of(axes, access.mask));
  if (kind_of(op) == OP_COPY) {
    BitMap placement = placement_of(get_view(op));
    access_copies_into(&access, &placement);
  }
  return access;
}

// The register bit, from `first` on, that moves on by exactly `bytes` under the same mask; or -1.
static int register_with_step(const Access *access, const Layout *layout, int first, int bytes) {
  for (int reg = first; reg < layout->reg.bits; reg++) {
    uint32_t basis = layout->reg.image[reg];
    if (!(basis & access->steady))
      continue;
    const Step *step = &access->address->step[log2_of(basis)];
    if (step->exact && step->size == bytes)
      return reg;
  }
  return -1;
}

int access_vector_bits(const Access *access, Layout *layout) {
  int bits = 0;
  uint32_t run = 0; // The index bits that the vector spans so far.
  for (int bytes = access->element_bytes; bytes < access->most_bytes; bytes *= 2) {
    int next = register_with_step(access, layout, bits, bytes);
    if (next < 0)
      break;
    run |= layout->reg.image[next];
    if (1 << axis_alignment(access->address, run) < 2 * bytes)
      break;
    bitmap_move(&layout->reg, next, bits++);
  }
  return bits;
}

static Layout widest_run(const Access *access, int *bits) {
  Layout all = {.reg = access_order(access)};
  *bits = access_vector_bits(access, &all);
  return all;
}

int access_widest_bytes(const Access *access) {
  int bits;
  widest_run(access, &bits);
  return access->element_bytes << bits;
}

// Bits that repeat an address should not fetch it twice. A load does that by keeping them in registers, so
// they come last; a copy by keeping them in one instruction, so they come right after a line.
static int64_t distance(const Access *access, uint32_t basis) {
  int64_t size = llabs(access->address->step[log2_of(basis)].size);
  if (basis & access->interleaved) // Lanes that differ in these write to different banks.
    return SECTOR_BYTES;
  if (size)
    return size;
  return is_copy(access) ? LINE_BYTES - 1 : STEP_FAR + 1;
}

BitMap access_order(const Access *access) {
  BitMap order = bitmap_identity(access->address->bits);
  for (int i = 1; i < order.bits; i++) {
    int place = i;
    while (place && distance(access, order.image[place - 1]) > distance(access, order.image[i]))
      place--;
    bitmap_move(&order, i, place);
  }
  return order;
}

Layout access_coalesced_layout(const Access *access, int thread_bits) {
  int widest;
  BitMap order = widest_run(access, &widest).reg;
  int least = log2_of(max_int(access->least_bytes / access->element_bytes, 1));
  int vector_bits = min_int(widest, max_int(order.bits - thread_bits, least));
  // A transposing copy takes one sector from each of several rows, so that it writes to different banks.
  int row_bytes = access->transposing ? SECTOR_BYTES : LINE_BYTES;
  int row_bits = min_int(log2_of(row_bytes / access->element_bytes) - vector_bits, LANE_BITS);
  // Registers a constant distance apart share one address computation.
  uint32_t run = 0;
  for (int i = 0; i < order.bits && distance(access, order.image[i]) == (int64_t)access->element_bytes << i;
       i++)
    run |= order.image[i];
  return layout_blocked(&order, vector_bits, row_bits, run == low_mask(order.bits) ? 0 : run, thread_bits);
}

static bool shares_sectors_between_warps(const Access *access, const Layout *layout) {
  for (int bit = LANE_BITS; bit < layout->thread.bits; bit++) {
    uint32_t basis = layout->thread.image[bit];
    if (basis && !(basis & axis_constant_bits(access->address)) && distance(access, basis) < SECTOR_BYTES)
      return true;
  }
  return false;
}

int access_cost(const Access *access, const Layout *layout) {
  enum { INSTRUCTION_COST = 4, SECTOR_COST = 2 };
  Layout reordered = *layout;
  int vector_bits = access_vector_bits(access, &reordered);
  if (access->element_bytes << vector_bits < access->least_bytes)
    return -1;
  int sectors = 1, lines = 1;
  for (int lane = 0; lane < LANE_BITS; lane++) {
    uint32_t basis = layout->thread.image[lane];
    bool moves = basis && !(basis & axis_constant_bits(access->address));
    if (moves && distance(access, basis) >= SECTOR_BYTES)
      sectors *= 2;
    if (moves && distance(access, basis) >= LINE_BYTES)
      lines *= 2;
  }
  // Each warp that has a piece of a sector moves all of it, between L2 and the SM too.
  if (shares_sectors_between_warps(access, layout))
    sectors *= 2;
  int instructions = layout_registers(layout) >> vector_bits;
  return instructions * (INSTRUCTION_COST + sectors * SECTOR_COST + lines * access->line_cost);
}

CopyObstacle copy_obstacle(const Compile *c, Op load, int widest_bytes) {
  if (!target_has(c->options.target, FEAT_CP_ASYNC))
    return COPY_NOT_ON_TARGET;
  if (widest_bytes < LEAST_COPY_BYTES)
    return COPY_TOO_NARROW;
  if (!is_plain_data(result_of(load)))
    return COPY_NOT_DATA;
  if (get_other(load).ptr && !is_zero(get_other(load)))
    return COPY_FILLS_OTHERWISE;
  if (is_volatile(load) || int_attr(load, ATTR_CACHE, CACHE_DEFAULT) == CACHE_CV)
    return COPY_UNCACHED;
  return COPY_POSSIBLE;
}

Reason why_not_copied(CopyObstacle obstacle) {
  static const Reason reasons[] = {
      [COPY_NOT_ON_TARGET] = {"this target has no cp.async", NULL},
      [COPY_TOO_NARROW] = {"it is narrower than the 4 bytes that cp.async needs",
                           "widen it, with rows that are contiguous, aligned and masked in whole runs"},
      [COPY_NOT_DATA] = {"cp.async moves no booleans or pointers", "load integers, and convert them"},
      [COPY_FILLS_OTHERWISE] = {"its `other` is not zero, and cp.async fills only with zeros",
                                "other=0, and tl.where afterwards"},
      [COPY_UNCACHED] = {"cp.async cannot bypass the caches", "drop cache_modifier=\".cv\""}};
  return reasons[obstacle];
}
