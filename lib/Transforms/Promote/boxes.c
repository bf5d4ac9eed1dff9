#include "Transforms/Promote/boxes.h"

#include "Analysis/effects.h"

enum { MOST_STEPS = 200, NO_DIM = -1 };

// The element in row i and column j is `first + i * step[0] + j * step[1]`, modulo the range of its type. A
// null step is zero, and a null `first` says that the tensor is no such sum. Pointers step by i64 elements.
typedef struct {
  Value first, step[BOX_RANK];
} Plane;

typedef struct {
  Cursor at;
  Ranges *ranges;
  Shape shape;
  Box *box;
  int steps_left; // An expression is a graph, and may be exponential as a tree.
} Survey;

//===--- Scalars ---===//

static Value number_of_type(const Survey *s, Ty ty, uint64_t bits) {
  return create_constant(s->at, type_of_ty(s->at.c->context, ty),
                         ty == TY_I32 ? (int32_t)bits : (int64_t)bits);
}

static Value number_like(const Survey *s, Value value, uint64_t bits) {
  return number_of_type(s, ty_of(value), bits);
}

static bool is_one(Value value) {
  int64_t number;
  return value.ptr && constant_bits(value, &number) && number == 1;
}

static Value plus(const Survey *s, Value x, Value y) {
  int64_t a, b;
  if (!x.ptr || !y.ptr)
    return x.ptr ? x : y;
  if (constant_bits(x, &a) && constant_bits(y, &b))
    return number_like(s, x, (uint64_t)a + (uint64_t)b);
  if (is_zero(x) || is_zero(y))
    return is_zero(x) ? y : x;
  return create_binary(s->at, OP_ADDI, x, y);
}

static Value times(const Survey *s, Value x, Value y) {
  int64_t a, b;
  if (!x.ptr || is_zero(x) || is_one(y))
    return x;
  if (constant_bits(x, &a) && constant_bits(y, &b))
    return number_like(s, x, (uint64_t)a * (uint64_t)b);
  return is_one(x) ? y : create_binary(s->at, OP_MULI, x, y);
}

static Value resized(const Survey *s, Value x, Ty to) {
  int64_t number;
  if (!x.ptr)
    return x;
  return constant_bits(x, &number) ? number_of_type(s, to, (uint64_t)number)
                                   : create_int_resize(s->at, x, to);
}

static void require_at_most(const Survey *s, Value x, Value y) {
  int64_t a, b;
  if (!constant_bits(x, &a) || !constant_bits(y, &b) || a > b)
    PUSH(s->at.c->arena, s->box->conditions, create_compare(s->at, CMP_SLE, x, y));
}

static void require_natural(const Survey *s, Value x) { require_at_most(s, number_like(s, x, 0), x); }

bool may_divide_by_zero(Op op) {
  OpKind kind = kind_of(op);
  bool divides = kind == OP_DIVSI || kind == OP_DIVUI || kind == OP_REMSI || kind == OP_REMUI ||
                 kind == OP_CEILDIVSI || kind == OP_CEILDIVUI || kind == OP_FLOORDIVSI;
  return divides && (!defined_by(get_rhs(op), OP_CONSTANT) || is_zero(get_rhs(op)));
}

//===--- Planes ---===//

static bool is_level(Plane x) { return x.first.ptr && !x.step[0].ptr && !x.step[1].ptr; }

// The one dimension along which it changes, if it counts up by ones there.
static int counted_dim(Plane x) {
  for (int dim = 0; dim < BOX_RANK; dim++)
    if (x.first.ptr && is_one(x.step[dim]) && !x.step[1 - dim].ptr)
      return dim;
  return NO_DIM;
}

static Plane sum(const Survey *s, Plane x, Plane y) {
  return (Plane){plus(s, x.first, y.first), {plus(s, x.step[0], y.step[0]), plus(s, x.step[1], y.step[1])}};
}

static Plane scaled(const Survey *s, Plane x, Value factor) {
  return (Plane){times(s, x.first, factor), {times(s, x.step[0], factor), times(s, x.step[1], factor)}};
}

static Plane plane_resized(const Survey *s, Plane x, Ty to) {
  return (Plane){resized(s, x.first, to), {resized(s, x.step[0], to), resized(s, x.step[1], to)}};
}

static bool is_multiple_of_tile(const Survey *s, Value value, int dim) {
  return sure_axis_of(s->ranges->axes, value)->origin_alignment >= s->shape.bits[dim];
}

// Requires that the elements of `value` rise from the first without wrapping. If they are i64, they must be
// counted.
static void require_no_wrap(const Survey *s, Value value, Plane x) {
  int counted = counted_dim(x);
  if (is_level(x) || (counted != NO_DIM && is_multiple_of_tile(s, value, counted)))
    return;
  Value room = number_of_type(s, TY_I64, ty_of(value) == TY_I32 ? INT32_MAX : INT64_MAX);
  for (int dim = 0; dim < BOX_RANK; dim++) {
    if (!x.step[dim].ptr)
      continue;
    require_natural(s, x.step[dim]);
    Value back = number_of_type(s, TY_I64, -(uint64_t)low_mask(s->shape.bits[dim]));
    room = plus(s, room, times(s, resized(s, x.step[dim], TY_I64), back));
  }
  require_natural(s, room);
  require_at_most(s, x.first, resized(s, room, ty_of(value)));
}

static Plane widened(const Survey *s, Value value, Plane x) {
  if (!x.first.ptr || ty_of(value) == TY_I64)
    return x;
  require_no_wrap(s, value, x);
  return plane_resized(s, x, TY_I64);
}

//===--- Bounds ---===//

// How many of the tile's lines along `dim` lie below `limit`, if they count up from `first`.
static Value lines_below(const Survey *s, Value first, Value limit, int dim) {
  PUSH(s->at.c->arena, s->box->distances[dim], create_binary(s->at, OP_SUBI, limit, first));
  Value count = create_binary(s->at, OP_SUBI, create_binary(s->at, OP_MAXSI, limit, first), first);
  return resized(s, create_with(s->at, OP_MINUI, count, 1 << s->shape.bits[dim]), TY_I32);
}

static void tighten(const Survey *s, Value *bound, OpKind choice, Value lines) {
  *bound = bound->ptr ? create_binary(s->at, choice, *bound, lines) : lines;
}

static void end_at(const Survey *s, Plane x, Value limit, int dim) {
  tighten(s, &s->box->end[dim], OP_MINUI, lines_below(s, x.first, limit, dim));
}

static void start_at_zero(const Survey *s, Value value, Plane x, int dim) {
  if (range_of(s->ranges, value).least < 0)
    tighten(s, &s->box->first[dim], OP_MAXUI, lines_below(s, x.first, number_like(s, x.first, 0), dim));
}

static Plane with_overhang(const Survey *s, Value value, Plane x, int dim, Value limit, const BitMap *index) {
  require_no_wrap(s, value, x);
  end_at(s, x, limit, dim);
  PUSH(s->at.c->arena, s->box->overhangs, (Overhang){value, limit, dim, *index});
  return x;
}

//===--- Addresses ---===//

// In all of these, `index` leads from an element of the tile to the element of the value that goes into it.
static Plane plane_of(Survey *s, Value value, const BitMap *index);

static Plane of_range(const Survey *s, Op range, const BitMap *index) {
  Plane plane = {.first = number_of_type(s, TY_I32, (uint64_t)int_attr(range, ATTR_START, 0))};
  for (int dim = 0; dim < BOX_RANK; dim++) {
    const uint32_t *images = index->image + shape_first_bit(&s->shape, dim);
    for (int bit = 0; bit < s->shape.bits[dim]; bit++)
      if (images[bit] != images[0] << bit)
        return (Plane){0};
    if (images[0])
      plane.step[dim] = number_of_type(s, TY_I32, images[0]);
  }
  return plane;
}

static Plane of_remainder(const Survey *s, Op op, Plane x, Plane divisor, const BitMap *index) {
  int dim = counted_dim(x);
  if (dim == NO_DIM || !is_level(divisor))
    return (Plane){0};
  require_natural(s, x.first);
  require_at_most(s, number_like(s, x.first, 1), divisor.first);
  if (!is_multiple_of_tile(s, get_lhs(op), dim) || !is_multiple_of_tile(s, get_rhs(op), dim))
    return with_overhang(s, get_lhs(op), x, dim, divisor.first, index);
  x.first = create_binary(s->at, OP_REMUI, x.first, create_with(s->at, OP_MAXSI, divisor.first, 1));
  return x;
}

// Of `where(x < limit, x, other)`.
static Plane of_choice(Survey *s, Op op, const BitMap *index) {
  Op test = definer(get_condition(op));
  Value kept = get_true_value(op);
  if (kind_of(test) != OP_CMPI || int_attr(test, ATTR_PREDICATE, 0) != CMP_SLT ||
      !same_value(get_lhs(test), kept))
    return (Plane){0};
  Plane x = plane_of(s, kept, index), limit = plane_of(s, get_rhs(test), index);
  int dim = counted_dim(x);
  if (dim == NO_DIM || !is_level(limit) || !is_level(plane_of(s, get_false_value(op), index)))
    return (Plane){0};
  return with_overhang(s, kept, x, dim, limit.first, index);
}

static Plane of_binary(Survey *s, Op op, const BitMap *index) {
  Plane x = plane_of(s, get_lhs(op), index), y = plane_of(s, get_rhs(op), index);
  int64_t shift;
  if (!x.first.ptr || !y.first.ptr)
    return (Plane){0};
  if (is_level(x) && is_level(y))
    return (Plane){.first = create_binary(s->at, kind_of(op), x.first, y.first)};
  switch (kind_of(op)) {
  case OP_ADDI: return sum(s, x, y);
  case OP_SUBI: return sum(s, x, scaled(s, y, number_like(s, y.first, UINT64_MAX)));
  case OP_MULI:
    if (is_level(x))
      return scaled(s, y, x.first);
    return is_level(y) ? scaled(s, x, y.first) : (Plane){0};
  case OP_SHLI:
    if (!constant_bits(get_rhs(op), &shift) || shift < 0 || shift >= ty_bits(ty_of(x.first)))
      return (Plane){0};
    return scaled(s, x, number_like(s, x.first, UINT64_C(1) << shift));
  default: return of_remainder(s, op, x, y, index);
  }
}

static Plane of_addptr(Survey *s, Op op, const BitMap *index) {
  Plane start = plane_of(s, get_ptr(op), index);
  Plane offset = widened(s, get_offset(op), plane_of(s, get_offset(op), index));
  if (!start.first.ptr || !offset.first.ptr)
    return (Plane){0};
  return (Plane){is_zero(offset.first) ? start.first
                                       : create_binary(s->at, OP_ADDPTR, start.first, offset.first),
                 {plus(s, start.step[0], offset.step[0]), plus(s, start.step[1], offset.step[1])}};
}

static bool rearranges(Op op) { return kind_of(op) == OP_BROADCAST || class_of(op) == CLASS_VIEW; }

static BitMap through(Op view, const BitMap *index) {
  BitMap source = source_index_map(view);
  return bitmap_compose(&source, index);
}

static Plane plane_of(Survey *s, Value value, const BitMap *index) {
  Ty ty = ty_of(value);
  Op op = definer(value);
  int64_t number;
  if ((ty != TY_I32 && ty != TY_I64 && ty != TY_POINTER) || s->steps_left-- <= 0)
    return (Plane){0};
  if (constant_bits(value, &number))
    return (Plane){.first = number_of_type(s, ty, (uint64_t)number)};
  if (rearranges(op)) {
    BitMap source = through(op, index);
    return plane_of(s, get_src(op), &source);
  }
  switch (kind_of(op)) {
  case OP_SPLAT: return (Plane){.first = get_src(op)};
  case OP_MAKE_RANGE: return of_range(s, op, index);
  case OP_NATURAL: return plane_of(s, get_src(op), index);
  case OP_ADDPTR: return of_addptr(s, op, index);
  case OP_SELECT: return of_choice(s, op, index);
  case OP_TRUNCI: return plane_resized(s, plane_of(s, get_src(op), index), ty);
  case OP_EXTSI: return widened(s, get_src(op), plane_of(s, get_src(op), index));
  case OP_ADDI:
  case OP_SUBI:
  case OP_MULI:
  case OP_SHLI:
  case OP_REMSI:
  case OP_REMUI: return of_binary(s, op, index);
  default: return (Plane){0};
  }
}

//===--- Masks ---===//

// Of `value < limit`, and so on. The only lower bound is zero: a box cannot be cut at both ends, as the
// tiles of a sliding window would often be.
static bool add_bound(Survey *s, Value value, int64_t predicate, Value limit, const BitMap *index) {
  Plane x = plane_of(s, value, index), y = plane_of(s, limit, index);
  int dim = counted_dim(x);
  if (dim == NO_DIM || !is_level(y))
    return false;
  require_no_wrap(s, value, x);
  switch (predicate) {
  case CMP_SLT: end_at(s, x, y.first, dim); return true;
  case CMP_SLE:
    y.first = plus(s, y.first, number_like(s, y.first, 1));
    require_at_most(s, number_like(s, y.first, (UINT64_C(1) << (ty_bits(ty_of(limit)) - 1)) + 1), y.first);
    end_at(s, x, y.first, dim);
    return true;
  case CMP_SGE: start_at_zero(s, value, x, dim); return is_zero(limit);
  case CMP_ULT:
    require_natural(s, y.first);
    start_at_zero(s, value, x, dim);
    end_at(s, x, y.first, dim);
    return true;
  default: return false;
  }
}

static bool add_comparison(Survey *s, Op op, const BitMap *index) {
  static const int mirrored[CMP_UGE + 1] = {
      [CMP_SGT] = CMP_SLT, [CMP_SGE] = CMP_SLE, [CMP_SLE] = CMP_SGE, [CMP_UGT] = CMP_ULT};
  int64_t predicate = int_attr(op, ATTR_PREDICATE, 0);
  if (is_level(plane_of(s, get_lhs(op), index)))
    return add_bound(s, get_rhs(op), mirrored[predicate], get_lhs(op), index);
  return add_bound(s, get_lhs(op), predicate, get_rhs(op), index);
}

static bool add_mask(Survey *s, Value mask, const BitMap *index) {
  Op op = definer(mask);
  int64_t truth;
  if (s->steps_left-- <= 0)
    return false;
  if (constant_bits(mask, &truth))
    return truth;
  if (rearranges(op)) {
    BitMap source = through(op, index);
    return add_mask(s, get_src(op), &source);
  }
  switch (kind_of(op)) {
  case OP_ANDI: return add_mask(s, get_lhs(op), index) && add_mask(s, get_rhs(op), index);
  case OP_CMPI: return add_comparison(s, op, index);
  case OP_SPLAT: {
    Value none = create_i32(s->at, 0), all = create_i32(s->at, 1 << s->shape.bits[0]);
    tighten(s, &s->box->end[0], OP_MINUI, create_select(s->at, get_src(op), all, none));
    return true;
  }
  default: return false;
  }
}

Reason create_box(Compile *c, Ranges *ranges, Op access, Box *box) {
  Value pointers = get_ptr(access), mask = access_mask(access);
  Survey s = {before(c, access), ranges, shape_of(pointers), box, MOST_STEPS};
  BitMap index = bitmap_identity(index_bits_of(pointers));
  Plane plane = plane_of(&s, pointers, &index);
  if (!plane.first.ptr)
    return (Reason){"its addresses are not a corner plus a stride for each dimension", NULL};
  if (mask.ptr && !add_mask(&s, mask, &index))
    return (Reason){"its mask is more than upper bounds on its rows and columns", NULL};
  box->corner = plane.first;
  for (int dim = 0; dim < BOX_RANK; dim++)
    box->strides[dim] = plane.step[dim].ptr ? plane.step[dim] : number_of_type(&s, TY_I64, 0);
  return NO_REASON;
}
