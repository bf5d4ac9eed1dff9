// Packed weights are usually loaded as a whole tile in which each word repeats, once for each number in it:
// the address is `k // 8`. Loading every word once, and broadcasting it, takes a fraction of the copies and
// of the shared memory. The index bits along which a load repeats are those on which none of its operands
// depends.
#include "Analysis/access.h"
#include "Analysis/origins.h"
#include "IR/rewrite.h"
#include "Transforms/Stage/stage.h"

static bool is_index_tensor(Value value, int depth) {
  if (!is_tensor(value))
    return true;
  if (depth < 0 || !keeps_index_tensors(definer(value)))
    return false;
  FOR_EACH_OPERAND (source, all_operands(definer(value)))
    if (!is_index_tensor(source, depth - 1))
      return false;
  return true;
}

// Broadcasts `distinct` along the index bits in `repeats`. Each run of bits that repeat, or that do not, is
// one dimension meanwhile.
static Value repeated(Cursor at, Value distinct, uint32_t repeats, const Shape *whole) {
  Shape thin = {0}, wide = {0};
  bool last_repeated = false;
  for (int bit = shape_bits(whole); bit--;) {
    bool is_repeated = repeats >> bit & 1;
    if (!wide.rank || is_repeated != last_repeated)
      wide.rank = ++thin.rank;
    wide.bits[wide.rank - 1]++;
    if (!is_repeated)
      thin.bits[thin.rank - 1]++;
    last_repeated = is_repeated;
  }
  Value spread = create_shaped(at, OP_BROADCAST, create_shaped(at, OP_RESHAPE, distinct, &thin), &wide);
  return create_shaped(at, OP_RESHAPE, spread, whole);
}

// Loads one element of each group that the bits of `repeats` span: the one whose index has `which` in those
// bits.
static Value load_part(Cursor at, Op load, uint32_t repeats, uint32_t which) {
  Op part = copy_op(at, load);
  for (int i = 0; i < operand_count(load); i++)
    set_operand(part, i, create_part(before(at.c, part), operand(load, i), repeats, which));
  mlirValueSetType(result_of(part), part_type(result_of(load), repeats));
  remove_attr(part, HINT_CONTIGUITY);
  remove_attr(part, HINT_CONSTANCY);
  remove_attr(part, HINT_DIVISIBILITY);
  return result_of(part);
}

// Whether all hopes for `value` come from quotients that `bits` are hoped to leave alone, and of dividends
// that each of them changes. `index` leads from the load's index to that of `value`.
static bool repeats_by_quotients(const AxisTable *axes, Value value, const BitMap *index, uint32_t bits) {
  if (!has_hopes(axes, value))
    return true;
  Op op = definer(value);
  if (kind_of(op) == OP_BROADCAST || class_of(op) == CLASS_VIEW) {
    BitMap step = source_index_map(op), composed = bitmap_compose(&step, index);
    return repeats_by_quotients(axes, get_src(op), &composed, bits);
  }
  if (kind_of(op) == OP_DIVSI && defined_by(get_lhs(op), OP_NATURAL)) {
    Value dividend = get_src(definer(get_lhs(op)));
    uint32_t own = bitmap_apply(index, bits);
    return !has_hopes(axes, dividend) && !has_hopes(axes, get_rhs(op)) &&
           __builtin_popcount(own) == __builtin_popcount(bits) &&
           !(own & ~axis_constant_bits(axis_of(axes, value))) &&
           !(own & axis_constant_bits(axis_of(axes, dividend)));
  }
  if (class_of(op) != CLASS_ELEMENTWISE || kind_of(op) == OP_NATURAL)
    return false;
  FOR_EACH_OPERAND (source, all_operands(op))
    if (!repeats_by_quotients(axes, source, index, bits))
      return false;
  return true;
}

// The index bits along which the load repeats only if its dividends are not negative.
static uint32_t hoped_repeats(const AxisTable *axes, Op load, uint32_t sure) {
  BitMap index = bitmap_identity(index_bits_of(result_of(load)));
  uint32_t bits = low_mask(index.bits) & ~sure;
  for (int i = 0; i < operand_count(load); i++)
    bits &= axis_constant_bits(axis_of(axes, operand(load, i)));
  for (int i = 0; bits && i < operand_count(load); i++)
    if (!repeats_by_quotients(axes, operand(load, i), &index, bits))
      return 0;
  return bits;
}

// True where none of `bits` is set. Made bit by bit, it is a constant in most registers.
static Value create_is_first(Cursor at, uint32_t bits, const Shape *whole) {
  Shape two = {1, {1}};
  Value number = create_iota(at, &two, 0), first = {0};
  Value is_clear = create_compare(at, CMP_EQ, number, create_constant(at, type_of(number), 0));
  for (uint32_t bit = 1; bit <= bits; bit *= 2) {
    if (!(bits & bit))
      continue;
    Value along = repeated(at, is_clear, low_mask(shape_bits(whole)) & ~bit, whole);
    first = create_both(at, first, along);
  }
  return first;
}

// Rounding towards zero, -16 / 8 is -2, while -15 / 8 to -9 / 8 are all -1. So a group of negative dividends
// has two words: its first element's, which `firsts` has, and that of the rest.
static Value mend_negative_groups(Cursor at, Op load, Value firsts, uint32_t repeats, uint32_t hoped) {
  Compile *c = at.c;
  OpList naturals = {0};
  for (int i = 0; i < operand_count(load); i++)
    find_hopes(c->arena, operand(load, i), &naturals);
  Value holds = create_bool(at, true);
  FOR_EACH (natural, naturals)
    holds = create_binary(at, OP_ANDI, holds, get_holds(natural));
  Value zeros = create_constant(at, part_type(firsts, repeats), 0);
  Op branch = create_if(at, holds, 1, &zeros);
  create_effect(start_region(c, branch, REGION_THEN), OP_YIELD, VALUES(zeros));
  Cursor otherwise = start_region(c, branch, REGION_ELSE);
  Value rests = load_part(otherwise, load, repeats, hoped);
  set_int(definer(rests), MARK_WIDTH, WIDTH_NARROW);
  create_effect(otherwise, OP_YIELD, VALUES(rests));

  Shape whole = shape_of(firsts);
  Value is_rest = create_not(at, create_is_first(at, hoped, &whole));
  Value differs = create_binary(at, OP_ANDI, is_rest, create_splat(at, create_not(at, holds), &whole));
  return create_select(at, differs, repeated(at, result_of(branch), repeats, &whole), firsts);
}

static bool load_once(Compile *c, const AxisTable *axes, Op load) {
  enum { SEARCH_DEPTH = 13 };
  if (is_volatile(load))
    return false;
  for (int i = 0; i < operand_count(load); i++)
    if (!is_index_tensor(operand(load, i), SEARCH_DEPTH))
      return false;
  Value value = result_of(load);
  uint32_t sure = axis_constant_bits(sure_axis_of(axes, value)) & low_mask(index_bits_of(value));
  uint32_t hoped = hoped_repeats(axes, load, sure), repeats = sure | hoped;
  if (!repeats)
    return false;
  Cursor at = before(c, load);
  Shape whole = shape_of(value);
  Value all = repeated(at, load_part(at, load, repeats, 0), repeats, &whole);
  replace_uses(value, hoped ? mend_negative_groups(at, load, all, repeats, hoped) : all);
  return true;
}

bool load_repeats_once(Compile *c, const AxisTable *axes, Op func) {
  OpList done = {0};
  FOR_EACH_IN (op, c, func)
    for (MmaOperand which = MMA_A; is_dot(op) && which <= MMA_B; which++) {
      OriginList origins = find_origins(c->arena, mma_operand(op, which));
      FOR_EACH_AT (origin, origins) {
        if (kind_of(origin->op) == OP_LOAD && origin->whole && !origin->direct &&
            load_once(c, axes, origin->op))
          PUSH(c->arena, done, origin->op);
      }
    }
  FOR_EACH (load, done)
    mlirOperationDestroy(load);
  return done.count;
}
