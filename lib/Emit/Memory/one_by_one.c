#include "Emit/Memory/one_by_one.h"

#include "Analysis/effects.h"

#include <string.h>

typedef struct {
  Emitter *e;
  Node *holder; // As in Element.
  Map known;
} Trip;

Node *offset_held_by(Builder *b, const Layout *layout, Node *holder) {
  BitMap both = layout->thread;
  for (int bit = 0; bit < layout->reg.bits; bit++)
    bitmap_push(&both, layout->reg.image[bit]);
  return apply_bitmap(b, &both, holder);
}

static Node *choose_register(Builder *b, Node *reg, Node **nodes, int bits) {
  if (!bits)
    return nodes[0];
  int half = 1 << (bits - 1);
  return choose(b, compare(b, CMP_NE, and_imm(b, reg, half), i32(b, 0)),
                choose_register(b, reg, nodes + half, bits - 1), choose_register(b, reg, nodes, bits - 1));
}

// Floats are data: to compute them again would keep their operands alive.
static bool is_recomputed(Value value) {
  Layout layout;
  Op op = definer(value);
  if (!get_layout(value, &layout) || kind_of(op) == OP_MATERIALIZE)
    return true;
  if (!keeps_index_tensors(op) || kind_of(op) == OP_PART)
    return false;
  Operands sources = all_operands(op);
  return sources.count && !ty_is_float(ty_of(take_operand(&sources)));
}

typedef struct {
  const void *value;
  Layout layout;
  uint32_t flipped; // Index bits, on top of what the layout says.
} Place;

static Node *element_at(Trip *trip, Value value, const Layout *layout, uint32_t flipped);

static Node *recompute(Trip *trip, Op op, const Layout *layout, uint32_t flipped) {
  Emitter *e = trip->e;
  Builder *b = e->b;
  OpKind kind = kind_of(op);
  if (kind == OP_CONSTANT || kind == OP_POISON)
    return nodes_in(e, result_of(op), layout)[0];
  if (kind == OP_SPLAT || kind == OP_MATERIALIZE)
    return element_at(trip, get_src(op), layout, flipped);
  if (kind == OP_MAKE_RANGE)
    return add_imm(b, bit_xor(b, offset_held_by(b, layout, trip->holder), i32(b, flipped)),
                   int_attr(op, ATTR_START, 0));
  if (kind == OP_PART || kind == OP_BROADCAST || class_of(op) == CLASS_VIEW) {
    BitMap map = source_index_map(op);
    Layout source = layout_map(layout, &map);
    uint32_t chosen = kind == OP_PART ? (uint32_t)int_attr(op, ATTR_VALUE, 0) : 0;
    return element_at(trip, get_src(op), &source, bitmap_apply(&map, flipped) | chosen);
  }
  Node ***operands = NEW(b->arena, Node **, operand_count(op));
  for (int i = 0; i < operand_count(op); i++)
    operands[i] = copy_nodes(e, NODES(element_at(trip, operand(op, i), layout, flipped)));
  return emit_elementwise(e, op, 1, operands)[0];
}

static Node *element_at(Trip *trip, Value value, const Layout *layout, uint32_t flipped) {
  if (!is_tensor(value))
    return scalar_of(trip->e, value);
  Place place;
  memset(&place, 0, sizeof place);
  place.value = value.ptr;
  place.layout = *layout;
  place.flipped = flipped;
  Node *node = map_find(&trip->known, &place, sizeof place);
  if (node)
    return node;
  if (is_recomputed(value))
    node = recompute(trip, definer(value), layout, flipped);
  else
    node = choose_register(trip->e->b, shift(trip->e->b, trip->holder, -layout->thread.bits),
                           nodes_in(trip->e, value, layout), layout->reg.bits);
  return *map_slot(&trip->known, &place, sizeof place) = node;
}

Node *element_of_index_tensor(Emitter *e, Value tensor, Node *flat_index) {
  Trip trip = {.e = e, .holder = flat_index, .known.arena = e->b->arena};
  return element_at(&trip, tensor, &(Layout){.thread = bitmap_identity(index_bits_of(tensor))}, 0);
}

// Registers cannot be indexed, so the elements queue: each trip takes the first, and puts its result last.
static Node **rotated(Emitter *e, Words queue, Node *last) {
  Builder *b = e->b;
  int bytes = ty_bytes((Ty)last->type);
  Node **next = new_nodes(e, queue.count), *entering = resize(b, pack(b, NODES(last)).at[0], queue.ty, false);
  Node *one_element_down = i32(b, bytes == 1 ? 0x4321 : 0x5432);
  for (int i = 0; i < queue.count; i++) {
    Node *behind = i + 1 < queue.count ? queue.at[i + 1] : entering;
    next[i] = bytes >= REGISTER_BYTES ? behind : permute_bytes(b, queue.at[i], behind, one_element_down);
  }
  return next;
}

static Node *first_in(Emitter *e, Words queue, Ty ty) {
  Node *elements[4];
  unpack(e->b, (Words){1, queue.ty, queue.at}, ty, max_int(4 / ty_bytes(ty), 1), elements);
  return elements[0];
}

// Where the warp's number is in a uniform register, the thread's need not keep one of its own through the
// kernel's loops.
static Node *holder_of(Emitter *e, const Layout *layout, Node *reg) {
  Builder *b = e->b;
  Node *thread = e->warp ? bit_or(b, shift(b, e->warp, LANE_BITS),
                                  pinned(b, TY_I32, "nvvm.read.ptx.sreg.laneid", 0, NULL))
                         : e->thread;
  return bit_or(b, shift(b, reg, layout->thread.bits), thread);
}

Node **access_one_by_one(Emitter *e, Op op, const Layout *layout, Ty ty, Node **values,
                         ElementAccess access) {
  Builder *b = e->b;
  // A queue is whole words. A shorter one has idle trips at its end.
  int count = layout_registers(layout), trips = values ? max_int(count, 4 / ty_bytes(ty)) : count;
  Node **elements = new_nodes(e, trips);
  for (int i = 0; values && i < trips; i++)
    elements[i] = values[i % count];
  Words queue = values ? pack(b, trips, elements) : (Words){0};
  Node **state = new_nodes(e, queue.count + 1);
  for (int i = 0; i < queue.count; i++)
    state[i] = queue.at[i];
  state[queue.count] = i32(b, 0);

  Loop loop = begin_loop(b, queue.count + 1, state);
  queue.at = loop.carried;
  Node *reg = loop.carried[queue.count];
  Trip trip = {.e = e, .holder = holder_of(e, layout, reg), .known.arena = b->arena};
  Element element = {
      .op = op, .layout = layout, .holder = trip.holder, .value = values ? first_in(e, queue, ty) : NULL};
  element.address = element_at(&trip, accessed_pointer(op), layout, 0);
  element.mask = access_mask(op).ptr ? element_at(&trip, access_mask(op), layout, 0) : always(e);
  if (trips > count)
    element.mask = bit_and(b, element.mask, compare(b, CMP_ULT, reg, i32(b, count)));
  Node *outcome = access(e, &element);
  Node **next = values ? rotated(e, queue, outcome) : NULL;
  for (int i = 0; i < queue.count; i++)
    state[i] = next[i];
  state[queue.count] = add_imm(b, reg, 1);
  statement(b, "%s", assembly(b, ".pragma \"nounroll\";", "", true));
  queue.at = end_loop(b, &loop, compare(b, CMP_ULT, state[queue.count], i32(b, trips)), queue.count + 1,
                      copy_nodes(e, queue.count + 1, state));
  if (values)
    unpack(b, queue, ty, trips, elements);
  return elements;
}
