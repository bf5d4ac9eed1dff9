// Cuts an mma.sync dot into parts along K, and reads the next trip's first part before this trip's last is
// multiplied. The tensor cores then have work while the next operands are handed over:
//
//     for k: multiply all parts but the last; read the last
//            hand over; read the next trip's first part; multiply the last
//
// With cp.async, to hand over is to wait for the ring and refill the slot that has just been read, and one
// barrier serves both. Where loads go through registers, it is to write the next tiles, between two barriers.
#include "Analysis/access.h"
#include "Analysis/origins.h"
#include "Analysis/pressure.h"
#include "Analysis/scratch.h"
#include "Layout/shared.h"
#include "Target/cards.h"
#include "Target/occupancy.h"
#include "Transforms/Rings/rings.h"

#include <math.h>

// The view that `value` is read from, with nothing but reshaping on the way; or null.
static Value source_view(Value value) {
  while (class_of(definer(value)) == CLASS_VIEW && !is_null(only_user(value)))
    value = get_src(definer(value));
  return defined_by(value, OP_READ) ? get_view(definer(value)) : (Value){0};
}

// The number of the carried value that counts the slots of the factor's ring; or -1.
static int slot_counter(Op loop, Value factor) {
  Value view = source_view(factor), slot = view.ptr ? get_slot(definer(view)) : view;
  return slot.ptr ? carried_index(loop, slot) : -1;
}

// The op that fills the factor's buffer with what the trip before has loaded; or null.
static Op write_from_registers(Op loop, Value factor) {
  Value view = source_view(factor);
  if (!view.ptr || !is_defined_in(loop, buffer_of(view)))
    return (Op){0};
  FOR_EACH_USE (use, view) {
    Op write = user_of(use);
    int index = kind_of(write) == OP_WRITE ? carried_index(loop, get_value(write)) : -1;
    if (index >= 0 && defined_by(carried_next(loop, index), OP_LOAD))
      return write;
  }
  return (Op){0};
}

static Value read_again(Cursor at, Value value, Value slot) {
  Op op = definer(value);
  Map mapping = {.arena = at.c->arena};
  if (kind_of(op) == OP_VIEW)
    return result_of(view_of_slot(at, value, slot));
  Value source = kind_of(op) == OP_READ ? get_view(op) : get_src(op);
  map_value(&mapping, source, read_again(at, source, slot));
  return result_of(clone_op(at, op, &mapping));
}

static BitMap placement_behind(Value value) {
  Op op = definer(value);
  if (kind_of(op) == OP_READ)
    return placement_of(get_view(op));
  BitMap step = source_index_map(op), placement = placement_behind(get_src(op));
  return bitmap_compose(&placement, &step);
}

// The index bits of a factor that one of a warp's reads spans.
static uint32_t bits_read_together(const Compile *c, Value factor) {
  Layout layout = layout_of(c, factor);
  BitMap placement = placement_behind(factor);
  SharedAccess access = shared_access(&layout, &placement, ty_bytes(ty_of(factor)),
                                      target_has(c->options.target, FEAT_LDMATRIX));
  return bitmap_span(&layout.thread) | bitmap_apply(&access.layout.reg, low_mask(access.unit_bits));
}

// How many of K's highest bits leave whole reads of both operands, and whole instructions.
static int part_bits(Compile *c, Op mma) {
  MmaPlan plan = get_plan(c, mma);
  int bits = plan.dot.bits[DIM_K] - log2_of(plan.form->k);
  for (MmaOperand which = MMA_A; which <= MMA_B; which++) {
    uint32_t together = bits_read_together(c, mma_operand(mma, which));
    for (int bit = 0; bit < bits; bit++)
      if (together & operand_basis(&plan.dot, which, DIM_K, plan.dot.bits[DIM_K] - 1 - bit))
        bits = bit;
  }
  return bits;
}

static Value part_of(Cursor at, Value factor, MmaOperand which, int bits, int part) {
  Shape shape = shape_of(factor);
  int dim = k_dim(factor, which), lowest = shape_first_bit(&shape, dim) + shape.bits[dim] - bits;
  return create_part(at, factor, low_mask(bits) << lowest, (uint32_t)part << lowest);
}

static Op only_op(Compile *c, Op loop, OpKind kind) {
  OpList ops = ops_of_kind(c->arena, loop, kind);
  return ops.count == 1 && same_op(parent_of(ops.at[0]), loop) ? ops.at[0] : (Op){0};
}

//===--- Whether to ---===//

static bool has_any(Compile *c, Op loop, OpKind kind) { return ops_of_kind(c->arena, loop, kind).count; }

static bool arrive_by_copies(Compile *c, Op loop, Op mma) {
  return !is_null(only_op(c, loop, OP_WAIT_COPIES)) && !is_null(only_op(c, loop, OP_COMMIT_COPIES)) &&
         slot_counter(loop, get_a(mma)) >= 0 && slot_counter(loop, get_b(mma)) >= 0;
}

static bool arrive_in_registers(Compile *c, Op loop, Op mma) {
  Op of_a = write_from_registers(loop, get_a(mma)), of_b = write_from_registers(loop, get_b(mma));
  return !is_null(of_a) && !is_null(of_b) && !same_op(of_a, of_b) && !has_any(c, loop, OP_COPY);
}

static Reason why_not_in_parts(Compile *c, Op loop) {
  Op mma = only_op(c, loop, OP_MMA);
  if (is_null(mma) || get_plan(c, mma).form->gen != &mma_v2 || has_scales(mma))
    return (Reason){"the loop needs exactly one dot, by mma.sync and without scales", NULL};
  if (has_any(c, loop, OP_TMA_LOAD) || has_any(c, loop, OP_WAIT_SIGNAL))
    return (Reason){"the loop's loads must all arrive together, by cp.async or in registers", NULL};
  if (!same_op(only_user(result_of(mma)), terminator(body_of(loop))))
    return (Reason){"each trip works on the dot's sum", NULL};
  if (ops_of_kind(c->arena, loop, OP_READ).count != 2 || has_any(c, loop, OP_PICK) ||
      !(arrive_by_copies(c, loop, mma) || arrive_in_registers(c, loop, mma)))
    return (Reason){
        "the dot must take the loop's two loads as they are, both from rings of two slots or more, "
        "or both through registers",
        NULL};
  if (!part_bits(c, mma))
    return (Reason){"K is too short to cut into parts", "double the tile's K"};
  return NO_REASON;
}

static bool has_own_mma(Op loop) {
  FOR_EACH_OP (op, body_of(loop))
    if (kind_of(op) == OP_MMA)
      return true;
  return false;
}

// What one trip of such a loop takes.
typedef struct {
  int slots, bytes;   // Of both factors in one slot.
  int part_registers; // For one part of both.
  double tensor_cycles;
} Trip;

static Trip describe_trip(Compile *c, const Card *card, Op mma) {
  Trip trip = {0};
  for (MmaOperand which = MMA_A; which <= MMA_B; which++) {
    Value factor = mma_operand(mma, which), buffer = buffer_of(source_view(factor));
    Layout layout = layout_of(c, factor);
    trip.slots = slot_count(buffer);
    trip.bytes += slot_size_of(buffer);
    trip.part_registers +=
        layout_registers(&layout) * ty_bytes(ty_of(factor)) / REGISTER_BYTES >> part_bits(c, mma);
  }
  // Tensor cores take the same bytes a cycle whatever their type, or fewer.
  MmaPlan plan = get_plan(c, mma);
  double rate =
      card->core->tensor.f16 * card->core->warp_mma_share * ty_bytes(TY_F16) / ty_bytes(ty_of(get_a(mma)));
  if (plan.form->scale)
    rate = card->core->tensor.scaled_fp8 * card->core->warp_mma_share;
  trip.tensor_cycles = ldexp(1, index_bits_of(result_of(mma)) + plan.dot.bits[DIM_K]) / rate;
  return trip;
}

// Such as an expert's weights. Few other blocks read the same, so they come from DRAM.
static bool has_looked_up_copy(Compile *c, Op loop) {
  ValueList pointers = {0};
  FOR_EACH_OF_KIND (copy, c, loop, OP_COPY)
    PUSH(c->arena, pointers, get_ptr(copy));
  Map sources = find_sources(c->arena, pointers);
  FOR_EACH_OF_KIND (load, c, function_around(loop), OP_LOAD)
    if (map_get(&sources, result_of(load).ptr))
      return true;
  return false;
}

// A slot is waited for a trip sooner than before, which only the MMAs of the slots between can cover.
static bool copies_arrive_in_time(const Card *card, const Trip *trip, bool are_looked_up) {
  double bytes_a_cycle =
      (are_looked_up ? card->dram_gb_per_s : card->l2_gb_per_s) * 1000 / card->multiprocessors / card->mhz;
  return (trip->slots - 1) * trip->tensor_cycles >= card->dram_latency + trip->bytes / bytes_a_cycle;
}

// Where blocks share an SM, one multiplies while another hands over, and the registers are better kept.
bool fragment_prefetch_pays(Compile *c, Op loop) {
  enum { SPARE_REGISTERS = 16 }; // With fewer, ptxas spills.
  const Card *card = card_of_target(c->options.target);
  if (!card || !has_own_mma(loop) || why_not_in_parts(c, loop).cause)
    return false;
  Op mma = only_op(c, loop, OP_MMA);
  Trip trip = describe_trip(c, card, mma);
  int registers = registers_needed(c->arena, body_of(loop)) + trip.part_registers;
  if (registers + trip.part_registers + SPARE_REGISTERS > most_registers(c))
    return false;
  BlockDemand block = {c->options.num_warps, (uint32_t)registers, (uint32_t)(trip.slots * trip.bytes), 0};
  if (target_occupancy(c->options.target, block).blocks > 1)
    return false;
  return arrive_in_registers(c, loop, mma) || copies_arrive_in_time(card, &trip, has_looked_up_copy(c, loop));
}

//===--- Doing it ---===//

enum { FACTORS = 2 };

typedef struct {
  Compile *c;
  Op loop, mma; // Once it is cut, the last part's.
  Value factors[FACTORS];
  int bits;  // Of the number of a part.
  int first; // The loop carries the factors' first parts from here on.
} Parts;

static Value read_first_part(Cursor at, const Parts *parts, MmaOperand which, Value slot) {
  Value part = part_of(at, read_again(at, parts->factors[which], slot), which, parts->bits, 0);
  set_flag(definer(part), ATTR_NOW);
  return part;
}

static void cut_into_parts(Parts *parts, Value first_slot) {
  Compile *c = parts->c;
  Value early[FACTORS];
  FOR_EACH_OF_KIND (read, c, parts->loop, OP_READ)
    set_flag(read, ATTR_SPARING);
  for (MmaOperand which = MMA_A; which <= MMA_B; which++)
    early[which] = read_first_part(before(c, parts->loop), parts, which, first_slot);
  parts->first = carried_count(parts->loop);
  parts->loop = add_carried(c, parts->loop, FACTORS, early);

  Op mma = parts->mma;
  Cursor at = before(c, mma);
  for (int part = 0; part < 1 << parts->bits; part++) {
    if (part) {
      Op earlier = copy_op(at, mma);
      set_acc(mma, result_of(earlier));
      remove_attr(mma, ATTR_OVERWRITE);
    }
    for (MmaOperand which = MMA_A; which <= MMA_B; which++)
      set_mma_operand(mma, which,
                      part ? part_of(at, parts->factors[which], which, parts->bits, part)
                           : carried_argument(parts->loop, parts->first + (int)which));
  }
  set_flag(definer(get_a(mma)), ATTR_NOW);
  set_flag(definer(get_b(mma)), ATTR_NOW);
}

static void read_for_next_trip(const Parts *parts, Value slot) {
  for (MmaOperand which = MMA_A; which <= MMA_B; which++) {
    Value next = read_first_part(before(parts->c, parts->mma), parts, which, slot);
    set_carried_next(parts->loop, parts->first + (int)which, next);
  }
}

// Where copies are narrow, only the first slot is filled (narrow_copies.c). Now the second is read too.
static void fill_every_slot(Compile *c, Op loop) {
  FOR_EACH_OF_KIND (copy, c, parent_of(loop), OP_COPY) {
    if (width_of(copy) == WIDTH_IF_NARROW)
      mlirOperationDestroy(copy);
    else if (width_of(copy) == WIDTH_IF_WIDE)
      remove_attr(copy, MARK_WIDTH);
  }
}

static void prefetch_from_rings(Parts *parts) {
  Compile *c = parts->c;
  Op wait = only_op(c, parts->loop, OP_WAIT_COPIES), commit = only_op(c, parts->loop, OP_COMMIT_COPIES);
  int counter = slot_counter(parts->loop, parts->factors[MMA_A]);
  if (has_attr(parts->loop, MARK_ONE_TRIP_UNLESS_WIDE))
    fill_every_slot(c, parts->loop);
  copy_op(before(c, parts->loop), wait);
  cut_into_parts(parts, carried_first(parts->loop, counter));
  mlirOperationMoveBefore(wait, parts->mma);
  set_int(wait, ATTR_PENDING, int_attr(wait, ATTR_PENDING, 0) - 1);
  mlirOperationMoveAfter(parts->mma, commit);
  read_for_next_trip(parts, carried_next(parts->loop, counter));
}

static void write_again(Cursor at, Op write, Value value) {
  create_effect(at, OP_WRITE, VALUES(result_of(copy_op(at, definer(get_view(write)))), value));
}

static void prefetch_from_registers(Parts *parts) {
  Compile *c = parts->c;
  Op writes[FACTORS];
  Value next_tiles[FACTORS];
  for (MmaOperand which = MMA_A; which <= MMA_B; which++) {
    Op write = writes[which] = write_from_registers(parts->loop, parts->factors[which]);
    int index = carried_index(parts->loop, get_value(write));
    hoist_buffer(buffer_filled_by(write), parts->loop);
    write_again(before(c, parts->loop), write, carried_first(parts->loop, index));
    next_tiles[which] = carried_next(parts->loop, index);
  }
  cut_into_parts(parts, (Value){0});
  for (MmaOperand which = MMA_A; which <= MMA_B; which++) {
    write_again(before(c, parts->mma), writes[which], next_tiles[which]);
    mlirOperationDestroy(writes[which]);
  }
  read_for_next_trip(parts, (Value){0});
}

Op prefetch_fragments(Compile *c, Op loop) {
  Reason obstacle = why_not_in_parts(c, loop);
  if (obstacle.cause) {
    if (has_own_mma(loop)) // Or else it is for the loops inside.
      note_not_done(c, SWITCH_PREFETCH_FRAGMENTS, loc_of(loop), SLOW, obstacle);
    return loop;
  }
  Op mma = only_op(c, loop, OP_MMA);
  note_switch(c, SWITCH_PREFETCH_FRAGMENTS, loc_of(mma), "each trip reads the first operands of the next");
  Parts parts = {c, loop, mma, {get_a(mma), get_b(mma)}, .bits = part_bits(c, mma)};
  if (arrive_by_copies(c, loop, mma))
    prefetch_from_rings(&parts);
  else
    prefetch_from_registers(&parts);
  return parts.loop;
}
