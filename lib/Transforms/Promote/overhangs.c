// A kernel that loads row `index % limit` seldom wants the rows that wrap round. It only wants them in
// bounds, and drops their results with a mask of `index < limit` on its store. Then zeros serve as well.
//
// This follows a tile's lines forwards, through all ops that keep one line apart from another.
#include "Transforms/Promote/boxes.h"

#include "Analysis/effects.h"
#include "Analysis/origins.h"

typedef struct {
  Value index, limit;
  int line_bits;
  Map seen; // From a value to the lowest index bit that numbers its lines.
} Search;

// Looks through what only rearranges a tensor. `map` goes on leading to the same elements.
static Value source_of(Value value, BitMap *map) {
  for (Op op; kind_of(op = definer(value)) == OP_BROADCAST || kind_of(op) == OP_NATURAL ||
              class_of(op) == CLASS_VIEW;) {
    if (kind_of(op) != OP_NATURAL) {
      BitMap source = source_index_map(op);
      *map = bitmap_compose(&source, map);
    }
    value = get_src(op);
  }
  return value;
}

static Value source_without_map(Value value) { return source_of(value, &(BitMap){0}); }

static bool is_everywhere(Value tensor, Value scalar) {
  int64_t a, b;
  tensor = source_without_map(tensor);
  if (constant_bits(tensor, &a) && constant_bits(scalar, &b))
    return a == b;
  return defined_by(tensor, OP_SPLAT) && same_value(get_src(definer(tensor)), scalar);
}

// From an index of a tensor to the number of its line.
static BitMap line_numbers(const Search *s, Value tensor, int first_bit) {
  return bitmap_without(index_bits_of(tensor),
                        ~(low_mask(s->line_bits) << first_bit) & low_mask(index_bits_of(tensor)));
}

static bool masks_off(const Search *s, Value mask, BitMap map, const BitMap *lines) {
  Op op = definer(source_of(mask, &map));
  if (kind_of(op) == OP_ANDI)
    return masks_off(s, get_lhs(op), map, lines) || masks_off(s, get_rhs(op), map, lines);
  return kind_of(op) == OP_CMPI && int_attr(op, ATTR_PREDICATE, 0) == CMP_SLT &&
         same_value(source_of(get_lhs(op), &map), s->index) && bitmap_equal(&map, lines) &&
         is_everywhere(get_rhs(op), s->limit);
}

static bool is_unseen(Search *s, Value value, int first_bit);

static bool is_unseen_in_view(Search *s, Op view, int first_bit) {
  BitMap source = source_index_map(view);
  int first = bitmap_find(&source, 1U << first_bit);
  for (int bit = 0; bit < s->line_bits; bit++)
    if (first < 0 || bitmap_find(&source, 1U << (first_bit + bit)) != first + bit)
      return false;
  return is_unseen(s, result_of(view), first);
}

static bool are_along(const Search *s, Value matrix, int dim, int first_bit) {
  Shape shape = shape_of(matrix);
  return shape.rank == BOX_RANK && shape_dim_mask(&shape, dim) == low_mask(s->line_bits) << first_bit;
}

// A's rows and B's columns stay apart.
static bool is_unseen_in_dot(Search *s, Op dot, MlirOpOperand use, int first_bit) {
  Value product = result_of(dot);
  Shape shape = shape_of(product);
  Input input = input_of(use);
  if (input != IN_A && input != IN_B)
    return input == IN_ACC && is_unseen(s, product, first_bit);
  int dim = input == IN_A ? 0 : 1;
  return are_along(s, operand(dot, use_index(use)), dim, first_bit) &&
         are_along(s, product, dim, shape_first_bit(&shape, dim)) &&
         is_unseen(s, product, shape_first_bit(&shape, dim));
}

// On another trip of the loop that computes them, the index and the limit are other numbers.
static bool is_unseen_in_loop(Search *s, Op loop, int carried, int first_bit) {
  int64_t number;
  return !is_defined_in(loop, s->index) &&
         (constant_bits(s->limit, &number) || !is_defined_in(loop, s->limit)) &&
         is_unseen(s, carried_argument(loop, carried), first_bit) &&
         is_unseen(s, result(loop, carried), first_bit);
}

static bool is_unseen_by(Search *s, MlirOpOperand use, int first_bit) {
  Op op = user_of(use);
  if (class_of(op) == CLASS_ELEMENTWISE)
    return is_unseen(s, result_of(op), first_bit);
  if (class_of(op) == CLASS_VIEW || kind_of(op) == OP_BROADCAST)
    return is_unseen_in_view(s, op, first_bit);
  if (is_dot(op))
    return is_unseen_in_dot(s, op, use, first_bit);
  switch (kind_of(op)) {
  case OP_FOR: return is_unseen_in_loop(s, op, use_index(use) - get_inits(op).first, first_bit);
  case OP_YIELD:
    if (kind_of(parent_of(op)) == OP_IF)
      return is_unseen(s, result(parent_of(op), use_index(use)), first_bit);
    return kind_of(parent_of(op)) == OP_FOR && is_unseen_in_loop(s, parent_of(op), use_index(use), first_bit);
  case OP_STORE:
  case OP_ATOMIC_RMW: {
    Value mask = access_mask(op);
    if (!mask.ptr || input_of(use) != IN_VALUE || (result_count(op) && is_used(result_of(op))))
      return false;
    BitMap lines = line_numbers(s, mask, first_bit);
    return masks_off(s, mask, bitmap_identity(index_bits_of(mask)), &lines);
  }
  default: return false;
  }
}

static bool is_unseen(Search *s, Value value, int first_bit) {
  const int *known = map_get(&s->seen, value.ptr);
  if (known)
    return *known == first_bit;
  map_set(&s->seen, value.ptr, arena_copy(s->seen.arena, &first_bit, sizeof first_bit));
  FOR_EACH_USE (use, value)
    if (!is_unseen_by(s, use, first_bit))
      return false;
  return true;
}

bool is_overhang_unseen(Compile *c, Value tile, const Overhang *overhang) {
  Shape shape = shape_of(tile);
  BitMap map = overhang->elements;
  Search s = {
      source_of(overhang->index, &map), overhang->limit, shape.bits[overhang->dim], {.arena = c->arena}};
  int first_bit = shape_first_bit(&shape, overhang->dim);
  BitMap lines = line_numbers(&s, tile, first_bit);
  return bitmap_equal(&map, &lines) && is_unseen(&s, tile, first_bit);
}
