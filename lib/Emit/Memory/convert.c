// Changing a tensor's layout: by renaming registers if each thread keeps its elements, by shuffles if each
// warp does, or else through shared memory. With less scratch than the whole tensor, that last way goes in
// *rounds*, each for the elements that have one value in some index bits.
#include "Emit/Memory/memory.h"
#include "Layout/shared.h"

#include <string.h>

Node *shuffle(Emitter *e, Node *value, const char *kind, Node *lane) {
  Builder *b = e->b;
  Ty ty = (Ty)value->type, integer = ty_integer(ty_bits(ty));
  if (is_constant(value))
    return value;
  if (ty_bits(ty) == 64) {
    Node *halves = bitcast(b, value, vector_type(b, TY_I32, 2)), *moved[2];
    for (int i = 0; i < 2; i++)
      moved[i] = shuffle(e, element_of(b, halves, i, TY_I32), kind, lane);
    return bitcast(b, make_vector(b, 2, moved), ty);
  }
  int bound = strcmp(kind, "up") == 0 ? 0 : (int)low_mask(LANE_BITS); // The farthest lane that may be read.
  Node *word = resize(b, bitcast(b, value, integer), TY_I32, false);
  word = quiet_effect(b, TY_I32, FORMAT(b, "nvvm.shfl.sync {kind = #nvvm<shfl_kind %s>}", kind),
                      NODES(i32(b, -1), word, lane, i32(b, bound)));
  return bitcast(b, resize(b, word, integer, false), ty);
}

// Each word is fetched from every register that it might be in, and the thread keeps the right one.
static Node **through_shuffles(Emitter *e, Node **values, const Layout *from, const Layout *to, Ty ty) {
  Builder *b = e->b;
  Layout order = *to;
  int unit_bits = 0;
  for (int bit = 0; bit < order.reg.bits && ty_bytes(ty) << unit_bits < 4; bit++)
    if (bitmap_find(&from->reg, order.reg.image[bit]) >= 0)
      bitmap_move(&order.reg, bit, unit_bits++);
  BitMap lanes = from->thread, leaving = {0};
  lanes.bits = LANE_BITS;
  BitMap lane_of = bitmap_invert(&lanes, MAX_BITS), register_of = bitmap_invert(&from->reg, MAX_BITS);
  BitMap source_lane = bitmap_compose(&lane_of, &to->thread);
  bitmap_push_bits(&leaving, layout_bits_leaving_registers(from, to));
  bool same_lane = true;
  for (int bit = 0; bit < LANE_BITS; bit++)
    same_lane &= !lanes.image[bit] || lanes.image[bit] == to->thread.image[bit];

  int unit = 1 << unit_bits;
  Node **moved = new_nodes(e, layout_registers(to)), **candidates = new_nodes(e, 1 << leaving.bits),
       *group[4];
  for (int reg = 0; reg < layout_registers(to); reg += unit) {
    Node *lane = add_imm(b, apply_bitmap(b, &source_lane, e->thread),
                         bitmap_apply(&lane_of, bitmap_apply(&order.reg, (uint32_t)reg)));
    for (uint32_t which = 0; which < 1U << leaving.bits; which++) {
      for (int i = 0; i < unit; i++)
        group[i] = values[bitmap_apply(&register_of, bitmap_apply(&order.reg, (uint32_t)(reg + i)) |
                                                         bitmap_apply(&leaving, which))];
      Node *word = pack(b, unit, group).at[0];
      candidates[which] = same_lane ? word : shuffle(e, word, "idx", lane);
    }
    for (int bit = leaving.bits; bit--;) {
      Node *clear = thread_bits_are(e, 1U << bitmap_find(&to->thread, leaving.image[bit]), 0);
      for (int i = 0; i < 1 << bit; i++)
        candidates[i] = choose(b, clear, candidates[i], candidates[i + (1 << bit)]);
    }
    unpack(b, (Words){1, (Ty)candidates[0]->type, candidates}, ty, unit, moved + reg);
  }
  return renamed(e, moved, &order, to);
}

// Rounds divide the reader's registers. Best are those that also divide the writer's, and then its warps.
static BitMap choose_rounds(const Layout *from, const Layout *to, int count) {
  uint32_t preferred[] = {bitmap_span(&from->reg), warp_bits_in(from, ~0U), ~0U};
  BitMap rounds = {0};
  for (int spared = SPARED_REGISTER_BITS; spared >= 0; spared -= SPARED_REGISTER_BITS)
    for (size_t i = 0; i < COUNT_OF(preferred); i++)
      for (int bit = to->reg.bits - 1; bit >= spared && rounds.bits < count; bit--)
        if (to->reg.image[bit] & preferred[i] & ~bitmap_span(&rounds))
          bitmap_push(&rounds, to->reg.image[bit]);
  return rounds;
}

static Layout within_round(const Layout *layout, uint32_t round_bits) {
  Layout part = *layout;
  for (int bit = 0; bit < part.reg.bits; bit++)
    part.reg.image[bit] &= ~round_bits;
  for (int bit = 0; bit < part.thread.bits; bit++)
    part.thread.image[bit] &= ~round_bits;
  return layout_compact(&part);
}

static Node **through_shared(Emitter *e, Op op, const Layout *from, const Layout *to) {
  Value source = get_src(op);
  Ty ty = ty_of(source);
  int bytes = ty_bytes(ty);
  BitMap rounds =
      choose_rounds(from, to, index_bits_of(source) - log2_of(int_attr(op, MARK_SCRATCH_BYTES, 0) / bytes));
  Layout writer = within_round(from, bitmap_span(&rounds)), reader = within_round(to, bitmap_span(&rounds));
  bool matrix_store = has_feature(e, FEAT_STMATRIX) && !(bitmap_idle(&writer.thread) & low_mask(LANE_BITS));
  BitMap placement = shared_scratch(&writer, &reader, bytes, matrix_store, has_feature(e, FEAT_LDMATRIX));
  BitMap from_register = bitmap_invert(&from->reg, MAX_BITS), to_register = bitmap_invert(&to->reg, MAX_BITS);
  BitMap from_thread = bitmap_invert(&from->thread, MAX_BITS);
  Node **moved = new_nodes(e, layout_registers(to));
  for (uint32_t round = 0; round < 1U << rounds.bits; round++) {
    uint32_t index = bitmap_apply(&rounds, round);
    Node **part = new_nodes(e, layout_registers(&writer));
    for (int reg = 0; reg < layout_registers(&writer); reg++)
      part[reg] =
          nodes_of(e, source)[bitmap_apply(&from_register, bitmap_apply(&writer.reg, (uint32_t)reg) | index)];
    if (round)
      emit_barrier(e);
    store_shared(e, scratch_address(e, op), &placement, &writer, part,
                 thread_bits_are(e, bitmap_idle(&writer.thread), bitmap_apply(&from_thread, index)));
    emit_barrier(e);
    part = load_shared(e, scratch_address(e, op), &placement, &reader, ty, e->thread);
    for (int reg = 0; reg < layout_registers(&reader); reg++)
      moved[bitmap_apply(&to_register, bitmap_apply(&reader.reg, (uint32_t)reg) | index)] = part[reg];
  }
  return moved;
}

void emit_convert(Emitter *e, Op op) {
  Value source = get_src(op);
  Layout from = layout_of(e->c, source), to = layout_of(e->c, result_of(op));
  switch (layout_move_kind(&from, &to)) {
  case MOVE_RENAME: bind_nodes(e, result_of(op), nodes_in(e, source, &to)); break;
  case MOVE_SHUFFLE:
    bind_nodes(e, result_of(op), through_shuffles(e, nodes_of(e, source), &from, &to, ty_of(source)));
    break;
  case MOVE_SHARED: bind_nodes(e, result_of(op), through_shared(e, op, &from, &to)); break;
  }
}
