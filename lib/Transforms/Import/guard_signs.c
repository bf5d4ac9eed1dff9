// A signed division rounds towards zero. So neighbouring dividends share a quotient, and have neighbouring
// remainders, only if they are not negative; and a wide access through `(start + arange(128)) % n` needs
// that. It can seldom be proved, since even `program_id * 128` may wrap.
//
// Where it cannot, this pass computes the extremes of the dividend as scalars, and ties the verdict to it
// with tile.natural. An access that gains by it is then wide, and tests the verdict
// (Emit/Memory/one_by_one.c).
#include "Analysis/ranges.h"
#include "IR/rewrite.h"
#include "Transforms/passes.h"

enum { MOST_STEPS = 64 };

// Every element is `first` plus at most `span`, wrapping as the elements do. The span is not negative.
typedef struct {
  Value first, span;
} Extent;

typedef struct {
  Cursor at;
  Ranges *ranges;
  Value holds; // All that the extents so far take for granted.
  int steps_left;
} Prover;

static Value number_like(const Prover *p, Value value, int64_t number) {
  return create_constant(p->at, element_type(type_of(value)), number);
}

static void require_natural(Prover *p, Value scalar) {
  int64_t number;
  if (constant_bits(scalar, &number) && number >= 0)
    return;
  Value natural = create_compare(p->at, CMP_SGE, scalar, number_like(p, scalar, 0));
  p->holds = create_both(p->at, p->holds, natural);
}

static bool are_small_constants(Value x, Value y, int64_t *a, int64_t *b) {
  return constant_bits(x, a) && constant_bits(y, b) && *a == (int16_t)*a && *b == (int16_t)*b;
}

static Value plus(const Prover *p, Value x, Value y) {
  int64_t a, b;
  if (is_zero(x) || is_zero(y))
    return is_zero(x) ? y : x;
  return are_small_constants(x, y, &a, &b) ? number_like(p, x, a + b) : create_binary(p->at, OP_ADDI, x, y);
}

static Value times(const Prover *p, Value x, Value y) {
  int64_t a, b;
  if (is_zero(x) || is_zero(y))
    return is_zero(x) ? x : y;
  return are_small_constants(x, y, &a, &b) ? number_like(p, x, a * b) : create_binary(p->at, OP_MULI, x, y);
}

// Requires that no element is negative, and returns the greatest.
static Value natural_last(Prover *p, Extent x) {
  Value last = plus(p, x.first, x.span);
  require_natural(p, x.first);
  require_natural(p, last);
  return last;
}

static Extent between(const Prover *p, Value first, Value last) {
  return (Extent){first, create_binary(p->at, OP_SUBI, last, first)};
}

static Extent sum(Prover *p, Extent x, Extent y) {
  Extent extent = {plus(p, x.first, y.first), plus(p, x.span, y.span)};
  if (!is_zero(x.span) && !is_zero(y.span))
    require_natural(p, extent.span);
  return extent;
}

static Extent negated(const Prover *p, Extent x) {
  Value last = plus(p, x.first, x.span);
  return (Extent){create_binary(p->at, OP_SUBI, number_like(p, x.first, 0), last), x.span};
}

static Extent scaled(Prover *p, Extent x, Value factor) {
  int64_t number, span;
  if (constant_bits(factor, &number) && number < 0 && number > INT32_MIN) {
    Value magnitude = number_like(p, factor, -number);
    return scaled(p, negated(p, x), magnitude);
  }
  Extent extent = {times(p, x.first, factor), times(p, x.span, factor)};
  if (is_zero(x.span))
    return extent;
  require_natural(p, factor);
  require_natural(p, extent.span);
  if (!are_small_constants(x.span, factor, &span, &number)) {
    Value overflow = create_binary(p->at, OP_MULHIUI, x.span, factor);
    require_natural(p, create_binary(p->at, OP_SUBI, number_like(p, factor, 0), overflow));
  }
  return extent;
}

// For an op whose result never falls as `x` rises.
static Extent monotone(Prover *p, OpKind kind, Extent x, Value scalar) {
  Value last = create_binary(p->at, kind, natural_last(p, x), scalar);
  return between(p, create_binary(p->at, kind, x.first, scalar), last);
}

static Extent of_binary(Prover *p, OpKind kind, Extent x, Extent y) {
  int64_t shift;
  if (kind == OP_ADDI || kind == OP_SUBI)
    return sum(p, x, kind == OP_SUBI ? negated(p, y) : y);
  if (kind == OP_MULI && is_zero(x.span))
    return scaled(p, y, x.first);
  if (!is_zero(y.span))
    return (Extent){0};
  switch (kind) {
  case OP_MULI: return scaled(p, x, y.first);
  case OP_SHLI:
    if (!constant_bits(y.first, &shift) || shift < 0 || shift > 30)
      return (Extent){0};
    return scaled(p, x, number_like(p, x.first, (int64_t)1 << shift));
  case OP_REMSI:
  case OP_REMUI:
    return (Extent){number_like(p, x.first, 0), create_binary(p->at, OP_MINUI, natural_last(p, x), y.first)};
  case OP_DIVSI:
  case OP_DIVUI:
  case OP_MAXSI:
  case OP_MINSI:
  case OP_SHRSI:
  case OP_SHRUI: require_natural(p, y.first); return monotone(p, kind, x, y.first);
  default: return (Extent){0};
  }
}

static Extent resized(Prover *p, Extent x, Ty to) {
  if (to == TY_I64)
    natural_last(p, x);
  else
    require_natural(p, create_binary(p->at, OP_SUBI, number_like(p, x.span, INT32_MAX), x.span));
  return (Extent){create_int_resize(p->at, x.first, to),
                  is_zero(x.span) ? create_constant(p->at, type_of_ty(p->at.c->context, to), 0)
                                  : create_int_resize(p->at, x.span, to)};
}

static Extent extent_of(Prover *p, Value value);

static Extent chosen(Prover *p, Value condition, Value if_true, Value if_false) {
  Extent x = extent_of(p, if_true), y = extent_of(p, if_false);
  if (!x.first.ptr || !y.first.ptr)
    return (Extent){0};
  return (Extent){create_select(p->at, condition, x.first, y.first),
                  create_select(p->at, condition, x.span, y.span)};
}

static Extent of_result(Prover *p, Op op) {
  OpKind kind = kind_of(op);
  if (kind == OP_SPLAT)
    return (Extent){get_src(op), number_like(p, get_src(op), 0)};
  if (kind == OP_BROADCAST || kind == OP_NATURAL || class_of(op) == CLASS_VIEW)
    return extent_of(p, get_src(op));
  if (kind == OP_SELECT) {
    Value condition = get_condition(op);
    if (defined_by(condition, OP_SPLAT))
      condition = get_src(definer(condition));
    return is_tensor(condition) ? (Extent){0} : chosen(p, condition, get_true_value(op), get_false_value(op));
  }
  if (kind == OP_EXTSI || kind == OP_EXTUI || kind == OP_TRUNCI) {
    Extent x = extent_of(p, get_src(op));
    return x.first.ptr ? resized(p, x, ty_of(result_of(op))) : x;
  }
  if (class_of(op) != CLASS_ELEMENTWISE || !takes_input(op, IN_RHS))
    return (Extent){0};
  Extent x = extent_of(p, get_lhs(op));
  if (!x.first.ptr)
    return x;
  Extent y = extent_of(p, get_rhs(op));
  return y.first.ptr ? of_binary(p, kind, x, y) : y;
}

// Null if there is none to be had.
static Extent extent_of(Prover *p, Value value) {
  enum { TIGHT_SPAN = 1 << 24 }; // A looser range would fail the test for nothing.
  if ((ty_of(value) != TY_I32 && ty_of(value) != TY_I64) || p->steps_left-- <= 0)
    return (Extent){0};
  Range range = range_of(p->ranges, value);
  bool is_tight = (uint64_t)range.most - (uint64_t)range.least < TIGHT_SPAN;
  if (is_tight && !defined_by(value, OP_SPLAT) && (range.least >= 0 || range.least == range.most))
    return (Extent){number_like(p, value, range.least), number_like(p, value, range.most - range.least)};
  return is_null(definer(value)) ? (Extent){0} : of_result(p, definer(value));
}

static void guard_division(Compile *c, Ranges *ranges, Op division) {
  Value dividend = get_lhs(division);
  if (range_of(ranges, dividend).least >= 0) {
    // Later passes rewrite loops past recognition, so the proof is left on the division.
    set_flag(division, MARK_NATURAL_DIVIDEND);
    return;
  }
  Prover p = {.at = before(c, division), .ranges = ranges, .steps_left = MOST_STEPS};
  Extent extent = extent_of(&p, dividend);
  if (!extent.first.ptr)
    return;
  natural_last(&p, extent);
  if (p.holds.ptr)
    set_lhs(division, create_value(p.at, OP_NATURAL, type_of(dividend), VALUES(dividend, p.holds)));
}

bool guard_signs(Compile *c, Op module) {
  Op func = kernel_of(module);
  OpList divisions = {0};
  FOR_EACH_IN (op, c, func)
    if ((kind_of(op) == OP_DIVSI || kind_of(op) == OP_REMSI) && is_tensor(get_lhs(op)))
      PUSH(c->arena, divisions, op);
  if (!divisions.count)
    return true;
  AxisTable axes = analyse_axes(c->arena, func);
  Ranges ranges = {&axes, {.arena = c->arena}};
  FOR_EACH (division, divisions)
    guard_division(c, &ranges, division);
  return true;
}
