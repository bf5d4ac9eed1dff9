#include "Analysis/linear.h"

#include "IR/rewrite.h"

#include <stdlib.h>

enum { WORD_BITS = 32, MOST_STEPS = 200 };

typedef struct {
  Linear form;
  int steps_left; // An expression is a graph, and may be exponential as a tree.
} Sum;

static void add_value(Sum *sum, Value value, uint32_t factor, const BitMap *index);

static void add_term(Linear *form, Value scalar, uint32_t factor) {
  for (int i = 0; i < form->term_count; i++)
    if (same_value(form->terms[i].scalar, scalar)) {
      form->terms[i].factor += factor;
      return;
    }
  if (form->term_count == MOST_TERMS)
    form->loose |= factor;
  else
    form->terms[form->term_count++] = (Term){scalar, factor};
}

// The other operand of a product with a constant, which goes to `factor`; or null.
static Value split_product(Op op, uint32_t *factor) {
  int64_t number;
  if (kind_of(op) == OP_SHLI && constant_bits(get_rhs(op), &number) && number >= 0 && number < WORD_BITS) {
    *factor = 1U << number;
    return get_lhs(op);
  }
  if (kind_of(op) == OP_MULI && constant_bits(get_lhs(op), &number)) {
    *factor = (uint32_t)number;
    return get_rhs(op);
  }
  if (kind_of(op) == OP_MULI && constant_bits(get_rhs(op), &number)) {
    *factor = (uint32_t)number;
    return get_lhs(op);
  }
  return (Value){0};
}

static bool is_wide(Value value) { return ty_bits(ty_of(value)) >= WORD_BITS; }

// A number of which the scalar is a multiple.
static uint32_t known_factor(Value scalar) {
  int64_t number;
  uint32_t factor;
  Op op = definer(scalar);
  if (constant_bits(scalar, &number))
    return (uint32_t)number;
  if (kind_of(op) == OP_EXTSI && is_wide(get_src(op)))
    return known_factor(get_src(op));
  return split_product(op, &factor).ptr ? factor : 1;
}

// What `next` adds to the integer or the pointer `value`; or null.
static Value increment_of(Value value, Op next) {
  if (kind_of(next) == OP_ADDI && same_value(get_lhs(next), value))
    return get_rhs(next);
  if (kind_of(next) == OP_ADDPTR && same_value(get_ptr(next), value))
    return get_offset(next);
  return (Value){0};
}

// Adds a loop's counter, or a scalar that it advances, as its first value plus its progress.
static bool add_progress(Sum *sum, Value value, uint32_t factor, const BitMap *index) {
  Op loop = owner_of(value);
  if (kind_of(loop) != OP_FOR || is_tensor(value))
    return false;
  Value first = get_lower_bound(loop), step = get_step(loop);
  int carried = carried_number(value);
  if (carried >= 0) {
    first = carried_first(loop, carried);
    step = increment_of(value, definer(carried_next(loop, carried)));
    if (!step.ptr || !is_wide(step))
      return false;
  }
  uint32_t unit = ty_of(value) == TY_POINTER ? (uint32_t)pointee_bytes(value) : 1;
  add_value(sum, first, factor, index);
  add_term(&sum->form, value, factor * known_factor(step) * unit);
  return true;
}

static bool add_parts(Sum *sum, Op op, uint32_t factor, const BitMap *index) {
  Linear *form = &sum->form;
  switch (kind_of(op)) {
  case OP_MAKE_RANGE:
    form->constant += factor * (uint32_t)int_attr(op, ATTR_START, 0);
    for (int bit = 0; bit < form->bits; bit++)
      form->step[bit] = (int32_t)((uint32_t)form->step[bit] + factor * index->image[bit]);
    return true;
  case OP_ADDI:
  case OP_SUBI:
    add_value(sum, get_lhs(op), factor, index);
    add_value(sum, get_rhs(op), kind_of(op) == OP_SUBI ? -factor : factor, index);
    return true;
  case OP_ADDPTR:
    add_value(sum, get_ptr(op), factor, index);
    add_value(sum, get_offset(op), factor * (uint32_t)pointee_bytes(get_ptr(op)), index);
    return true;
  case OP_MULI:
  case OP_SHLI: {
    uint32_t constant;
    Value other = split_product(op, &constant);
    if (other.ptr)
      add_value(sum, other, factor * constant, index);
    return other.ptr;
  }
  case OP_BROADCAST:
  case OP_EXPAND_DIMS:
  case OP_RESHAPE:
  case OP_TRANS: {
    BitMap source = source_index_map(op), composed = bitmap_compose(&source, index);
    add_value(sum, get_src(op), factor, &composed);
    return true;
  }
  case OP_CONVERT:
  case OP_EXTSI:
  case OP_EXTUI:
  case OP_MATERIALIZE:
  case OP_SPLAT:
  case OP_TRUNCI:
  case OP_TT_BITCAST: add_value(sum, get_src(op), factor, index); return true;
  default: return false;
  }
}

// `index` leads from an element of the whole to the element of `value` that goes into it.
static void add_value(Sum *sum, Value value, uint32_t factor, const BitMap *index) {
  int64_t number;
  if (!is_wide(value) || sum->steps_left-- <= 0) {
    sum->form.loose |= factor; // A narrow integer wraps at another place.
    return;
  }
  if (constant_bits(value, &number)) {
    sum->form.constant += factor * (uint32_t)number;
    return;
  }
  Op op = definer(value);
  if (is_null(op) ? add_progress(sum, value, factor, index) : add_parts(sum, op, factor, index))
    return;
  if (is_tensor(value))
    sum->form.loose |= factor;
  else
    add_term(&sum->form, value, factor);
}

Linear linear_form(Value value) {
  Sum sum = {.form.bits = index_bits_of(value), .steps_left = MOST_STEPS};
  BitMap index = bitmap_identity(sum.form.bits);
  add_value(&sum, value, 1, &index);
  return sum.form;
}

static uint32_t factor_in(const Linear *form, Value scalar) {
  for (int i = 0; i < form->term_count; i++)
    if (same_value(form->terms[i].scalar, scalar))
      return form->terms[i].factor;
  return 0;
}

// The factors of those of `a`'s terms that `b` does not cancel, ORed.
static uint32_t uncancelled(const Linear *a, const Linear *b, Op loop) {
  uint32_t factors = a->loose;
  for (const Term *term = a->terms; term < a->terms + a->term_count; term++) {
    bool has_moved_on = !is_null(loop) && is_defined_in(loop, term->scalar);
    factors |= has_moved_on ? term->factor : term->factor - factor_in(b, term->scalar);
  }
  return factors;
}

Gap linear_gap(const Linear *a, const Linear *b, Op loop) {
  uint32_t factors = uncancelled(a, b, loop) | uncancelled(b, a, loop);
  return (Gap){a->constant - b->constant, factors ? log2_of(factors) : WORD_BITS};
}

// The index bits whose steps still count modulo `period`.
static uint32_t bits_seen_modulo(const Linear *form, int64_t period) {
  uint32_t bits = 0;
  for (int bit = 0; bit < form->bits; bit++)
    if (form->step[bit] % period)
      bits |= 1U << bit;
  return bits;
}

typedef struct {
  int64_t first, last;
} Span;

static Span span_modulo(const Linear *form, int size, int64_t period) {
  Span span = {0, size - 1};
  for (int bit = 0; bit < form->bits; bit++) {
    int64_t step = form->step[bit];
    if (step % period && step < 0)
      span.first += step;
    else if (step % period)
      span.last += step;
  }
  return span;
}

// Modulo a shorter period the large steps drop out, which tells apart the halves of each row, or the even
// and the odd elements.
bool linear_never_meet(const Linear *a, int a_size, const Linear *b, int b_size, Gap gap) {
  for (int64_t period = (int64_t)1 << gap.period_bits; period > 1; period /= 2) {
    Span of_a = span_modulo(a, a_size, period), of_b = span_modulo(b, b_size, period);
    int64_t least = (gap.constant + of_a.first - of_b.last) & (period - 1);
    if (least && least + (of_a.last - of_a.first) + (of_b.last - of_b.first) < period)
      return true;
  }
  return false;
}

// Whether the steps of these bits give each element a place of its own within one period. They do if each is
// larger than all the smaller ones together, like the digits of a number.
static bool are_digits(const Linear *form, uint32_t bits, int size, int64_t period) {
  int64_t reach = size;
  while (bits) {
    int least = log2_of(bits);
    for (int bit = least; bit < form->bits; bit++)
      if (bits >> bit & 1 && llabs(form->step[bit]) < llabs(form->step[least]))
        least = bit;
    if (llabs(form->step[least]) < reach)
      return false;
    reach += llabs(form->step[least]);
    bits &= ~(1U << least);
  }
  return reach <= period;
}

uint32_t linear_bits_that_agree(const Linear *a, const Linear *b, int size, Gap gap) {
  if (a->bits != b->bits)
    return 0;
  for (int bit = 0; bit < a->bits; bit++)
    if (a->step[bit] != b->step[bit])
      return 0;
  for (int64_t period = (int64_t)1 << gap.period_bits; period > 1; period /= 2) {
    uint32_t bits = bits_seen_modulo(a, period);
    if (gap.constant % period == 0 && are_digits(a, bits, size, period))
      return bits;
  }
  return 0;
}
