// Comparisons of indices that have a shorter equivalent, which LLVM's code generator does not find.
#include "Emit/Values/values.h"

// Of 64 bits, the upper half is tested once for all the small constants.
static Node *compare_with_constant(Builder *b, int predicate, Node *x, int64_t number) {
  if (x->type != TY_I64 || number != (int32_t)number)
    return compare(b, predicate, x, like(b, x, number));
  Node *low = resize(b, x, TY_I32, true);
  return (predicate == CMP_EQ ? bit_and : bit_or)(b, compare(b, predicate, low, i32(b, number)),
                                                  compare(b, predicate, resize(b, low, TY_I64, true), x));
}

static bool differ_by_constant(Node *x, Node *y) {
  int64_t removed;
  return without_constant(x, &removed) == without_constant(y, &removed);
}

// The indices of a thread differ by constants, so they share the subtraction in `x - y == constant`.
static Node **compare_for_equality(Emitter *e, int predicate, int count, Node **x, Node **y) {
  Builder *b = e->b;
  if ((x[0] == x[1] && y[0] == y[1]) || !differ_by_constant(x[0], x[1]) || !differ_by_constant(y[0], y[1]))
    return NULL;
  Node **results = new_nodes(e, count);
  for (int i = 0; i < count; i++) {
    int64_t added;
    Node *difference = subtract(b, x[i], y[i]), *shared = without_constant(difference, &added);
    results[i] = shared ? compare_with_constant(b, predicate, shared, (int64_t)(0 - (uint64_t)added))
                        : compare(b, predicate, x[i], y[i]);
  }
  return results;
}

// One operand of a comparison, with sets of register bits.
typedef struct {
  Node **nodes;
  uint32_t varying;
  uint32_t steady; // Along these it moves by a small constant, and does not wrap.
} Side;

static int64_t distance(Node *from, Node *to) {
  int64_t in_from, in_to;
  without_constant(from, &in_from);
  without_constant(to, &in_to);
  uint64_t difference = (uint64_t)in_to - (uint64_t)in_from;
  return from->type == TY_I32 ? (int32_t)difference : (int64_t)difference;
}

static Side describe_side(Emitter *e, Value value, const Layout *layout, Node **nodes) {
  enum { FARTHEST = 1 << 24 };
  Side side = {nodes, .steady = unwrapped_registers(e, value, layout)};
  for (int bit = 0; bit < layout->reg.bits; bit++)
    for (int reg = 0; reg < layout_registers(layout); reg++) {
      Node *from = nodes[reg & ~(1 << bit)], *to = nodes[reg];
      if (from != to)
        side.varying |= 1U << bit;
      if (!differ_by_constant(from, to) || (uint64_t)distance(from, to) > FARTHEST)
        side.steady &= ~(1U << bit);
    }
  side.steady |= ~side.varying;
  return side;
}

static int combinations(uint32_t bits) { return 1 << __builtin_popcount(bits); }

static bool is_worth_measuring(Side x, Side y) {
  enum { STEPS_FOR_32_BITS = 5, STEPS_FOR_64_BITS = 12 };
  uint32_t varying = x.varying | y.varying;
  int groups = combinations(varying & ~(x.steady & y.steady));
  int additions = combinations(x.varying) + combinations(y.varying) - 2;
  if (groups == combinations(varying))
    return false;
  return x.nodes[0]->type == TY_I32 ? additions > STEPS_FOR_32_BITS * groups
                                    : 2 * additions + combinations(varying) > STEPS_FOR_64_BITS * groups;
}

// How far `to` lies above `from`, or 0 if it does not; as an unsigned i32, which saturates.
static Node *room_between(Builder *b, Node *from, Node *to) {
  Node *greater = pure(b, to->type, "llvm.intr.smax", NODES(to, from));
  Node *room = pure(b, to->type, "llvm.sub", NODES(greater, from));
  if (room->type == TY_I64)
    room = pure(b, TY_I64, "llvm.intr.umin", NODES(room, like(b, room, UINT32_MAX)));
  return resize(b, room, TY_I32, false);
}

// `x + p < y - q` is `p + q < y - x`, so a mask needs the least of its x and the greatest of its y alone.
static Node **compare_with_room(Emitter *e, int count, Side x, Side y, bool is_negated) {
  if (!is_worth_measuring(x, y))
    return NULL;
  uint32_t steady = x.steady & y.steady & (uint32_t)(count - 1);
  Node **results = new_nodes(e, count);
  for (uint32_t reg = 0; reg < (uint32_t)count; reg++) {
    Node *least = x.nodes[reg & ~steady], *greatest = y.nodes[reg | steady];
    Node *needed = i32(e->b, distance(least, x.nodes[reg]) + distance(y.nodes[reg], greatest));
    results[reg] = compare(e->b, is_negated ? CMP_ULE : CMP_UGT, room_between(e->b, least, greatest), needed);
  }
  return results;
}

static bool fits_32_bits(Emitter *e, Value value) {
  Range range = range_of(&e->ranges, value);
  return range.least >= INT32_MIN && range.most <= INT32_MAX;
}

static Node **compare_low_halves(Emitter *e, int predicate, int count, Node **x, Node **y) {
  Node **results = new_nodes(e, count);
  for (int i = 0; i < count; i++) {
    Node *left = resize(e->b, x[i], TY_I32, true);
    results[i] = compare(e->b, predicate, left, resize(e->b, y[i], TY_I32, true));
  }
  return results;
}

Node **compare_indices(Emitter *e, Op op, const Layout *layout, Node **const *operands) {
  int predicate = (int)int_attr(op, ATTR_PREDICATE, 0), count = layout_registers(layout);
  if (bits_of(operands[0][0]) < 32 || predicate >= CMP_ULT)
    return NULL;
  if (predicate == CMP_EQ || predicate == CMP_NE)
    return compare_for_equality(e, predicate, count, operands[0], operands[1]);
  Side left = describe_side(e, get_lhs(op), layout, operands[0]);
  Side right = describe_side(e, get_rhs(op), layout, operands[1]);
  Node **results = predicate == CMP_SLT || predicate == CMP_SGE
                       ? compare_with_room(e, count, left, right, predicate == CMP_SGE)
                       : compare_with_room(e, count, right, left, predicate == CMP_SLE);
  if (!results && bits_of(operands[0][0]) == 64 && fits_32_bits(e, get_lhs(op)) &&
      fits_32_bits(e, get_rhs(op)))
    return compare_low_halves(e, predicate, count, operands[0], operands[1]);
  return results;
}
