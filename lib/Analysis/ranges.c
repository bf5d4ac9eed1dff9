#include "Analysis/ranges.h"

#include "IR/rewrite.h"

enum { MOST_DEPTH = 24 };

static int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t greater(int64_t a, int64_t b) { return a > b ? a : b; }

static Range whole_type(Value value) {
  int64_t most = INT64_MAX >> (64 - max_int(ty_bits(ty_of(value)), 2));
  return (Range){-most - 1, most};
}

// The extremes of a sum, a difference or a product lie at those of its operands.
static Range at_corners(OpKind kind, Range x, Range y, Range all) {
  const int64_t xs[] = {x.least, x.least, x.most, x.most}, ys[] = {y.least, y.most, y.least, y.most};
  Range range = {all.most, all.least};
  for (size_t i = 0; i < COUNT_OF(xs); i++) {
    int64_t corner;
    bool overflows;
    if (kind == OP_ADDI)
      overflows = __builtin_add_overflow(xs[i], ys[i], &corner);
    else if (kind == OP_SUBI)
      overflows = __builtin_sub_overflow(xs[i], ys[i], &corner);
    else
      overflows = __builtin_mul_overflow(xs[i], ys[i], &corner);
    if (overflows || corner < all.least || corner > all.most)
      return all;
    range = (Range){lesser(range.least, corner), greater(range.most, corner)};
  }
  return range;
}

static Range of_binary(OpKind kind, Range x, Range y, Range all) {
  bool natural = x.least >= 0, short_shift = y.least == y.most && y.least >= 0 && y.least < 31;
  switch (kind) {
  case OP_ADDI:
  case OP_SUBI:
  case OP_MULI: return at_corners(kind, x, y, all);
  case OP_SHLI: return short_shift ? at_corners(OP_MULI, x, (Range){1 << y.least, 1 << y.least}, all) : all;
  case OP_SHRSI: return short_shift ? (Range){x.least >> y.least, x.most >> y.least} : all;
  case OP_SHRUI: return short_shift && natural ? (Range){x.least >> y.least, x.most >> y.least} : all;
  case OP_DIVSI:
    if (y.least > 0)
      return (Range){lesser(x.least / y.least, 0), greater(x.most / y.least, 0)};
    return natural && y.least == 0 ? (Range){0, x.most} : all;
  case OP_REMSI:
  case OP_REMUI:
    if (y.least > 0)
      return (Range){natural || kind == OP_REMUI ? 0 : 1 - y.most, y.most - 1};
    return natural ? (Range){0, x.most} : all;
  case OP_ANDI:
    if (y.least >= 0)
      return (Range){0, y.most};
    return natural ? (Range){0, x.most} : all;
  case OP_MINSI: return (Range){lesser(x.least, y.least), lesser(x.most, y.most)};
  case OP_MAXSI: return (Range){greater(x.least, y.least), greater(x.most, y.most)};
  default: return all;
  }
}

static Range find_range(Ranges *ranges, Value value, int depth);

static Range of_counter(Ranges *ranges, Op loop, Range all, int depth) {
  Range lower = find_range(ranges, get_lower_bound(loop), depth);
  Range upper = find_range(ranges, get_upper_bound(loop), depth);
  if (has_attr(loop, ATTR_UNSIGNED_CMP) || upper.most <= lower.least)
    return all;
  return (Range){lower.least, upper.most - 1};
}

static Range of_result(Ranges *ranges, Op op, Range all, int depth) {
  OpKind kind = kind_of(op);
  switch (kind) {
  case OP_MAKE_RANGE: return (Range){int_attr(op, ATTR_START, 0), int_attr(op, ATTR_END, 0) - 1};
  case OP_GET_PROGRAM_ID:
  case OP_GET_NUM_PROGRAMS:
    return (Range){0, int_attr(op, ATTR_AXIS, 0) == AXIS_X ? all.most : MOST_BLOCKS_ALONG_Y_OR_Z};
  case OP_BROADCAST:
  case OP_CONVERT:
  case OP_EXPAND_DIMS:
  case OP_EXTSI:
  case OP_MATERIALIZE:
  case OP_NATURAL:
  case OP_PART:
  case OP_RESHAPE:
  case OP_SPLAT:
  case OP_TRANS: return find_range(ranges, get_src(op), depth);
  case OP_EXTUI: {
    Range narrow = find_range(ranges, get_src(op), depth);
    return narrow.least >= 0 ? narrow : (Range){0, ((int64_t)1 << ty_bits(ty_of(get_src(op)))) - 1};
  }
  case OP_TRUNCI: {
    Range wide = find_range(ranges, get_src(op), depth);
    return wide.least >= all.least && wide.most <= all.most ? wide : all;
  }
  case OP_SELECT: {
    Range x = find_range(ranges, get_true_value(op), depth),
          y = find_range(ranges, get_false_value(op), depth);
    return (Range){lesser(x.least, y.least), greater(x.most, y.most)};
  }
  default: break;
  }
  if (class_of(op) != CLASS_ELEMENTWISE || !takes_input(op, IN_RHS) ||
      ty_of(get_lhs(op)) != ty_of(result_of(op)))
    return all;
  return of_binary(kind, find_range(ranges, get_lhs(op), depth), find_range(ranges, get_rhs(op), depth), all);
}

static Range find_range(Ranges *ranges, Value value, int depth) {
  const Range *known = map_get(&ranges->known, value.ptr);
  if (known)
    return *known;
  Range range = whole_type(value);
  int64_t number;
  Op owner = owner_of(value);
  if (depth > MOST_DEPTH || ty_of(value) == TY_I1)
    return range;
  if (constant_bits(value, &number))
    return (Range){number, number};
  if (!is_null(definer(value)))
    range = of_result(ranges, owner, range, depth + 1);
  else if (kind_of(owner) == OP_FOR && carried_number(value) < 0)
    range = of_counter(ranges, owner, range, depth + 1);
  // A multiple of 64 leaves room for a tile of 64 above it.
  const Axis *axis = ranges->axes ? sure_axis_of(ranges->axes, value) : NULL;
  int64_t aligned = axis ? range.most & -((int64_t)1 << axis_alignment(axis, 0)) : range.most;
  range.most = greater(aligned, range.least);
  map_set(&ranges->known, value.ptr, arena_copy(ranges->known.arena, &range, sizeof range));
  return range;
}

Range range_of(Ranges *ranges, Value integer) { return find_range(ranges, integer, 0); }

int spare_trips(Ranges *ranges, Op loop) {
  Value step = get_step(loop);
  int64_t most = whole_type(step).most, longest = range_of(ranges, step).most;
  if (has_attr(loop, ATTR_UNSIGNED_CMP) || longest <= 0)
    return 0;
  int64_t last = greater(range_of(ranges, counter_of(loop)).most, 0);
  // If the loop has no trips, its start is already one past the last.
  int64_t start = greater(range_of(ranges, get_lower_bound(loop)).most, longest);
  return (int)lesser((most - greater(last, start - longest)) / longest, MOST_STAGES);
}

bool has_room_above(Ranges *ranges, Op loop, int trips) {
  Value step = get_step(loop);
  return !has_attr(loop, ATTR_UNSIGNED_CMP) && range_of(ranges, get_lower_bound(loop)).least >= 0 &&
         range_of(ranges, step).most <= whole_type(step).most / trips;
}
