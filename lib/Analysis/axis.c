#include "Analysis/axis.h"

#include "IR/rewrite.h"

#include <mlir-c/BuiltinAttributes.h>
#include <mlir-c/BuiltinTypes.h>
#include <stdlib.h>

enum { ALIGNED = 30 }; // The alignment of zero.

static int alignment_of(int64_t number) { return number ? min_int(log2_of(number), ALIGNED) : ALIGNED; }
static Step vague(int64_t guess, int alignment) {
  return (Step){llabs(guess) < STEP_FAR ? guess : STEP_FAR, min_int(alignment, ALIGNED), false};
}
static Step exact(int64_t size) {
  return llabs(size) < STEP_FAR ? (Step){size, alignment_of(size), true} : vague(size, alignment_of(size));
}
static bool is_flat(Step step) { return step.exact && !step.size; }

static Axis uniform(int bits, int alignment) {
  Axis axis = {.bits = bits, .origin_alignment = min_int(alignment, ALIGNED)};
  for (int bit = 0; bit < bits; bit++)
    axis.step[bit] = exact(0);
  return axis;
}

static Axis unknown(int bits) {
  Axis axis = {.bits = bits};
  for (int bit = 0; bit < bits; bit++)
    axis.step[bit] = vague(STEP_FAR, 0);
  return axis;
}

const Axis *sure_axis_of(const AxisTable *table, Value value) { return map_get(&table->facts, value.ptr); }

const Axis *axis_of(const AxisTable *table, Value value) {
  const Axis *hope = map_get(&table->hopes, value.ptr);
  return hope ? hope : sure_axis_of(table, value);
}

bool has_hopes(const AxisTable *table, Value value) { return map_get(&table->hopes, value.ptr); }

static bool has_natural_dividend(const AxisTable *table, Op division) {
  Value dividend = get_lhs(division);
  if (defined_by(dividend, OP_MATERIALIZE) || defined_by(dividend, OP_CONVERT))
    dividend = get_src(definer(dividend));
  return has_attr(division, MARK_NATURAL_DIVIDEND) ||
         (defined_by(dividend, OP_NATURAL) && has_hopes(table, dividend));
}

static void record(AxisTable *table, Value value, Axis axis) {
  void **slot = map_slot(&table->facts, (const void *)&value.ptr, sizeof value.ptr);
  if (!*slot)
    *slot = NEW(table->facts.arena, Axis, 1);
  *(Axis *)*slot = axis;
}

int axis_alignment(const Axis *axis, uint32_t zeros) {
  int alignment = axis->origin_alignment;
  for (int bit = 0; bit < axis->bits; bit++)
    if (!(zeros >> bit & 1))
      alignment = min_int(alignment, axis->step[bit].alignment);
  return alignment;
}

uint32_t axis_constant_bits(const Axis *axis) {
  uint32_t bits = 0;
  for (int bit = 0; bit < axis->bits; bit++)
    if (is_flat(axis->step[bit]))
      bits |= 1U << bit;
  return bits;
}

static Axis scaled(const Axis *x, int64_t factor) {
  Axis axis = uniform(x->bits, x->origin_alignment + alignment_of(factor));
  bool small = factor > -STEP_FAR && factor < STEP_FAR;
  for (int bit = 0; bit < x->bits && factor; bit++) {
    Step step = x->step[bit];
    int64_t size = small ? step.size * factor : STEP_FAR;
    if (!is_flat(step))
      axis.step[bit] = step.exact && small ? exact(size) : vague(size, step.alignment + alignment_of(factor));
  }
  return axis;
}

static Axis sum(const Axis *x, const Axis *y) {
  Axis axis = {.bits = x->bits, .origin_alignment = min_int(x->origin_alignment, y->origin_alignment)};
  for (int bit = 0; bit < x->bits; bit++) {
    Step a = x->step[bit], b = y->step[bit];
    // As in i / n * stride + i % n, a far term may well stay the same while the near one moves.
    int64_t near = a.size % STEP_FAR + b.size % STEP_FAR;
    int64_t size = near || (a.size != STEP_FAR && b.size != STEP_FAR) ? near : STEP_FAR;
    axis.step[bit] = a.exact && b.exact ? exact(size) : vague(size, min_int(a.alignment, b.alignment));
  }
  return axis;
}

static Axis product(const Axis *x, const Axis *y) {
  Axis axis = uniform(x->bits, x->origin_alignment + y->origin_alignment);
  int all_x = axis_alignment(x, 0), all_y = axis_alignment(y, 0);
  for (int bit = 0; bit < x->bits; bit++)
    if (!is_flat(x->step[bit]) || !is_flat(y->step[bit]))
      axis.step[bit] =
          vague(STEP_FAR, min_int(x->step[bit].alignment + all_y, y->step[bit].alignment + all_x));
  return axis;
}

static int64_t likeliest_size(Step a, Step b) {
  if (a.size)
    return a.size;
  return b.size ? b.size : STEP_FAR;
}

// Either value, chosen the same way along the index bits in `steady`.
static Axis either(const Axis *x, const Axis *y, uint32_t steady) {
  Axis axis = {.bits = x->bits, .origin_alignment = min_int(x->origin_alignment, y->origin_alignment)};
  uint32_t agreed = 0;
  for (int bit = 0; bit < x->bits; bit++)
    if (x->step[bit].exact && y->step[bit].exact && x->step[bit].size == y->step[bit].size)
      agreed |= 1U << bit & steady;
  // A change of choice moves by the difference between the two, in which the agreed steps cancel.
  int difference = min_int(axis_alignment(x, agreed), axis_alignment(y, agreed));
  for (int bit = 0; bit < x->bits; bit++) {
    Step a = x->step[bit], b = y->step[bit];
    if (agreed >> bit & 1)
      axis.step[bit] = a;
    else if (steady >> bit & 1)
      axis.step[bit] = vague(likeliest_size(a, b), min_int(a.alignment, b.alignment));
    else
      axis.step[bit] = vague(likeliest_size(a, b), difference);
  }
  return axis;
}

// The index bits along which `x` stays between two neighbouring multiples of `y`, on which `y` is constant.
// `block` is the logarithm of the aligned block that they stay in.
static uint32_t bits_within_block(const Axis *x, const Axis *y, int *block) {
  for (*block = min_int(axis_alignment(y, 0), x->origin_alignment); *block > 0; --*block) {
    uint32_t inside = 0;
    int64_t reach = 0;
    for (int bit = 0; bit < x->bits; bit++) {
      Step step = x->step[bit];
      if (step.alignment < *block) {
        inside |= 1U << bit;
        reach += step.exact && step.size > 0 ? step.size : (int64_t)1 << ALIGNED;
      }
    }
    if (reach < (int64_t)1 << *block)
      return inside & axis_constant_bits(y);
  }
  return 0;
}

uint32_t axis_bits_without_wrap(const Axis *axis) {
  Axis whole_type = uniform(axis->bits, ALIGNED);
  int block;
  return bits_within_block(axis, &whole_type, &block);
}

// For an op of which nothing is known but that equal operands give equal results.
static Axis opaque(const AxisTable *table, Op op, int bits, uint32_t also_constant) {
  uint32_t constant = ~0U;
  FOR_EACH_OPERAND (value, all_operands(op))
    if (is_tensor(value))
      constant &= axis_constant_bits(axis_of(table, value));
  Axis axis = unknown(bits);
  for (int bit = 0; bit < bits; bit++)
    if ((constant | also_constant) >> bit & 1)
      axis.step[bit] = exact(0);
  return axis;
}

static Axis aligned_to(Axis axis, int alignment, uint32_t except) {
  axis.origin_alignment = max_int(axis.origin_alignment, min_int(alignment, ALIGNED));
  for (int bit = 0; bit < axis.bits; bit++)
    if (!axis.step[bit].exact && !(except >> bit & 1))
      axis.step[bit].alignment = max_int(axis.step[bit].alignment, min_int(alignment, ALIGNED));
  return axis;
}

// Where nothing is known of a step, it is likely to be that of `x`.
static Axis guessing_like(Axis axis, const Axis *x) {
  for (int bit = 0; bit < x->bits; bit++)
    if (!axis.step[bit].exact && x->step[bit].size)
      axis.step[bit].size = x->step[bit].size;
  return axis;
}

static Axis remainder_of(const Axis *x, const Axis *y, Axis axis) {
  int block;
  uint32_t inside = bits_within_block(x, y, &block), low = 0;
  axis = guessing_like(axis, x);
  for (int bit = 0; bit < x->bits; bit++) {
    if (x->step[bit].alignment < block)
      low |= 1U << bit;
    if (inside >> bit & 1)
      axis.step[bit] = x->step[bit];
  }
  int alignment = low == inside ? axis_alignment(x, inside) : axis_alignment(x, 0);
  return aligned_to(axis, min_int(alignment, axis_alignment(y, 0)), inside);
}

static Axis quotient_of(const Axis *x, const Axis *y, int64_t divisor, Axis axis) {
  int block;
  uint32_t inside = bits_within_block(x, y, &block), unwrapped = axis_bits_without_wrap(x);
  bool whole = divisor > 0 && block == alignment_of(divisor) && divisor == (int64_t)1 << block;
  for (int bit = 0; bit < x->bits; bit++) {
    Step step = x->step[bit];
    if (inside >> bit & 1)
      axis.step[bit] = exact(0);
    else if (whole && (is_flat(step) || unwrapped >> bit & 1))
      axis.step[bit] = exact(step.size >> block);
    else if (whole)
      axis.step[bit] = vague(step.exact ? step.size >> block : STEP_FAR, step.alignment - block);
  }
  axis.origin_alignment = whole ? x->origin_alignment - block : 0;
  return axis;
}

static uint32_t bits_with_one_answer(Op compare, const Axis *x, const Axis *y) {
  int block;
  switch (int_attr(compare, ATTR_PREDICATE, 0)) {
  case CMP_SLT:
  case CMP_SGE:
  case CMP_ULT:
  case CMP_UGE: return bits_within_block(x, y, &block);
  case CMP_SGT:
  case CMP_SLE:
  case CMP_UGT:
  case CMP_ULE: return bits_within_block(y, x, &block);
  default: return 0;
  }
}

// In 64 bits, the jump where a 32-bit part wraps shows. Rising parts make an aligned run only if each is
// aligned too, and so does not wrap in it; a falling part could cancel the steps of another and leave its
// jump.
static Axis only_rising(Op op, Axis axis) {
  for (int bit = 0; bit < axis.bits && ty_bits(ty_of(result_of(op))) > 32; bit++)
    axis.step[bit].exact &= axis.step[bit].size >= 0;
  return axis;
}

static bool is_assumed_one(const AxisTable *table, Value factor) {
  if (!table->assumed.count)
    return false;
  while (defined_by(factor, OP_SPLAT) || defined_by(factor, OP_EXTSI) || defined_by(factor, OP_MATERIALIZE))
    factor = get_src(definer(factor));
  FOR_EACH (assumption, table->assumed)
    if (assumption.is_one && same_value(assumption.value, factor))
      return true;
  return false;
}

static Axis product_of(const AxisTable *table, Op op) {
  const Axis *x = axis_of(table, get_lhs(op)), *y = axis_of(table, get_rhs(op));
  if (is_assumed_one(table, get_rhs(op)))
    return *x;
  if (is_assumed_one(table, get_lhs(op)))
    return *y;
  int64_t factor;
  if (constant_bits(get_rhs(op), &factor))
    return scaled(x, factor);
  if (constant_bits(get_lhs(op), &factor))
    return scaled(y, factor);
  return product(x, y);
}

static Axis plus_multiple(Op op, const Axis *x, const Axis *y, int64_t factor) {
  Axis term = only_rising(op, scaled(y, factor));
  return sum(x, &term);
}

static Axis arithmetic(const AxisTable *table, Op op, int bits) {
  const Axis *x = axis_of(table, get_lhs(op)), *y = axis_of(table, get_rhs(op));
  Axis plain = opaque(table, op, bits, 0);
  int64_t k = 0; // The right operand, if it is a constant.
  bool is_short_shift = constant_bits(get_rhs(op), &k) && k >= 0 && k < ALIGNED;
  switch (kind_of(op)) {
  case OP_ADDI: return sum(x, y);
  case OP_SUBI: return plus_multiple(op, x, y, -1);
  case OP_MULI: return product_of(table, op);
  case OP_SHLI:
    return is_short_shift ? scaled(x, (int64_t)1 << k) : aligned_to(plain, axis_alignment(x, 0), 0);
  case OP_REMSI:
    return bits && !has_natural_dividend(table, op) ? guessing_like(plain, x) : remainder_of(x, y, plain);
  case OP_DIVSI: return bits && !has_natural_dividend(table, op) ? plain : quotient_of(x, y, k, plain);
  case OP_REMUI: return remainder_of(x, y, plain);
  case OP_DIVUI: return quotient_of(x, y, k, plain);
  case OP_SHRSI:
  case OP_SHRUI: {
    if (!is_short_shift)
      return plain;
    Axis divisor = uniform(bits, (int)k);
    return quotient_of(x, &divisor, (int64_t)1 << k, plain);
  }
  case OP_ANDI: {
    bool keeps_low_bits = k > 0 && k < STEP_FAR && !(k & (k + 1));
    if (!keeps_low_bits)
      return aligned_to(plain, max_int(axis_alignment(x, 0), axis_alignment(y, 0)), 0);
    Axis divisor = uniform(bits, alignment_of(k + 1));
    return remainder_of(x, &divisor, plain);
  }
  case OP_MINSI:
  case OP_MAXSI:
  case OP_MINUI:
  case OP_MAXUI: return either(x, y, axis_constant_bits(&plain));
  case OP_ORI:
  case OP_XORI: return aligned_to(plain, min_int(axis_alignment(x, 0), axis_alignment(y, 0)), 0);
  case OP_CMPI: return opaque(table, op, bits, bits_with_one_answer(op, x, y));
  default: return plain;
  }
}

static Axis rearranged(const AxisTable *table, Op op, int bits) {
  const Axis *source = axis_of(table, get_src(op));
  BitMap map = source_index_map(op);
  Axis axis = uniform(bits, source->origin_alignment);
  for (int bit = 0; bit < bits; bit++)
    if (map.image[bit])
      axis.step[bit] = source->step[log2_of(map.image[bit])];
  return axis;
}

static Axis resized(const AxisTable *table, Op op, int bits) {
  enum { BYTE_ALIGNMENT = 7 }; // The most that any integer type can keep.
  const Axis *source = axis_of(table, get_src(op));
  if (min_int(ty_bits(ty_of(result_of(op))), ty_bits(ty_of(get_src(op)))) >= 32)
    return only_rising(op, *source);
  // Narrow integers wrap as a matter of course, so their steps are only guesses.
  Axis guess = guessing_like(opaque(table, op, bits, 0), source);
  return aligned_to(guess, min_int(axis_alignment(source, 0), BYTE_ALIGNMENT), 0);
}

static Axis of_range(Op op, int bits) {
  Axis axis = uniform(bits, alignment_of(int_attr(op, ATTR_START, 0)));
  for (int bit = 0; bit < bits; bit++)
    axis.step[bit] = exact((int64_t)1 << bit);
  return axis;
}

static Axis of_select(const AxisTable *table, Op op, int bits) {
  Value condition = get_condition(op);
  uint32_t steady = is_tensor(condition) ? axis_constant_bits(axis_of(table, condition)) : low_mask(bits);
  return either(axis_of(table, get_true_value(op)), axis_of(table, get_false_value(op)), steady);
}

static Axis of_result(const AxisTable *table, Op op, Value value) {
  int bits = index_bits_of(value);
  Ty ty = ty_of(value);
  int64_t number;
  switch (kind_of(op)) {
  case OP_CONSTANT:
    return constant_bits(value, &number) ? uniform(bits, alignment_of(number)) : unknown(bits);
  case OP_POISON: return uniform(bits, ALIGNED);
  case OP_SPLAT:
  case OP_UNSPLAT: return uniform(bits, axis_of(table, get_src(op))->origin_alignment);
  case OP_MAKE_RANGE: return of_range(op, bits);
  case OP_PART: return int_attr(op, ATTR_VALUE, 0) ? unknown(bits) : rearranged(table, op, bits);
  case OP_BROADCAST:
  case OP_EXPAND_DIMS:
  case OP_RESHAPE:
  case OP_TRANS: return rearranged(table, op, bits);
  case OP_CONVERT:
  case OP_MATERIALIZE:
  case OP_NATURAL:
  case OP_INT_TO_PTR:
  case OP_PTR_TO_INT: return *axis_of(table, get_src(op));
  case OP_TT_BITCAST: return ty == TY_POINTER ? *axis_of(table, get_src(op)) : opaque(table, op, bits, 0);
  case OP_EXTSI:
  case OP_EXTUI:
  case OP_TRUNCI: return resized(table, op, bits);
  case OP_SELECT: return of_select(table, op, bits);
  case OP_ADDPTR:
    return only_rising(op, plus_multiple(op, axis_of(table, get_ptr(op)), axis_of(table, get_offset(op)),
                                         pointee_bytes(value)));
  case OP_LOAD: return opaque(table, op, bits, 0);
  default: break;
  }
  if (class_of(op) != CLASS_ELEMENTWISE || kind_of(op) == OP_EXTERN_ELEMENTWISE)
    return unknown(bits);
  if (takes_input(op, IN_RHS) && !ty_is_float(ty))
    return only_rising(op, arithmetic(table, op, bits));
  return opaque(table, op, bits, 0);
}

// A hint's entry for one dimension; 0 if there is none. It is one integer for all, or a tensor of them.
static int64_t hint_entry(MlirAttribute hint, int dim) {
  bool is_dense = hint.ptr && mlirAttributeIsADenseIntElements(hint);
  if (!is_dense && !is_plain_integer(hint))
    return 0;
  MlirType type = element_type(mlirAttributeGetType(hint));
  Ty ty = ty_of_type(type);
  if ((ty != TY_I32 && ty != TY_I64) || !mlirIntegerTypeIsSignless(type))
    return 0;
  if (!is_dense)
    return mlirIntegerAttrGetValueInt(hint);
  if (dim >= mlirElementsAttrGetNumElements(hint))
    return 0;
  return ty == TY_I32 ? mlirDenseElementsAttrGetInt32Value(hint, dim)
                      : mlirDenseElementsAttrGetInt64Value(hint, dim);
}

// Its logarithm.
static int hint_for(MlirAttribute hint, int dim) {
  int64_t number = hint_entry(hint, dim);
  return number > 0 ? alignment_of(number) : 0;
}

// tt.divisibility speaks of the first element of each contiguous run. Triton may see a run where we only
// guess one. An op with several results does not say which one its hints are for.
static Axis with_hints(Op op, Value value, Axis axis) {
  if (!mlirOperationGetNumDiscardableAttributes(op))
    return axis;
  MlirAttribute divisibility = get_attr(op, HINT_DIVISIBILITY), contiguity = get_attr(op, HINT_CONTIGUITY),
                constancy = get_attr(op, HINT_CONSTANCY);
  Shape shape = shape_of(value);
  int64_t unit = ty_of(value) == TY_POINTER ? pointee_bytes(value) : 1;
  if (result_count(op) > 1)
    return axis;
  if (!shape.rank)
    return aligned_to(axis, hint_for(divisibility, 0), 0);
  for (int dim = 0; dim < shape.rank; dim++) {
    int first = shape_first_bit(&shape, dim), run = 0;
    for (int i = 0; i < shape.bits[dim]; i++) {
      Step *step = &axis.step[first + i];
      if (i < hint_for(contiguity, dim))
        *step = exact(unit << i);
      else if (i < hint_for(constancy, dim))
        *step = exact(0);
      if (run == i && step->size == unit << i)
        run++;
    }
    axis = aligned_to(axis, hint_for(divisibility, dim), low_mask(run) << first);
  }
  return axis;
}

static void add_assumptions(const AxisTable *table, Value value, Axis *axis) {
  FOR_EACH (assumption, table->assumed)
    if (same_value(assumption.value, value))
      *axis = aligned_to(*axis, assumption.alignment, 0);
}

static void analyse_block(AxisTable *table, MlirBlock block);

// Weakens the facts of `into` so that they cover `from`. True if that changed them.
static bool merge(AxisTable *table, Value into, Value from) {
  Axis old = *axis_of(table, into), axis = either(&old, axis_of(table, from), low_mask(old.bits));
  bool changed = axis.origin_alignment != old.origin_alignment;
  for (int bit = 0; bit < old.bits; bit++)
    changed |=
        axis.step[bit].exact != old.step[bit].exact || axis.step[bit].alignment != old.step[bit].alignment;
  record(table, into, axis);
  return changed;
}

static void inherit(AxisTable *table, Value into, Value from) { record(table, into, *axis_of(table, from)); }

// An inner loop goes on from what it found on the outer one's last pass, or the passes would multiply.
static void enter(AxisTable *table, Value carried, Value first) {
  if (axis_of(table, carried))
    merge(table, carried, first);
  else
    inherit(table, carried, first);
}

static void analyse_for(AxisTable *table, Op loop) {
  record(table, counter_of(loop), sum(axis_of(table, get_lower_bound(loop)), axis_of(table, get_step(loop))));
  for (int i = 0; i < carried_count(loop); i++)
    enter(table, carried_argument(loop, i), carried_first(loop, i));
  for (bool changed = true; changed;) {
    analyse_block(table, body_of(loop));
    changed = false;
    for (int i = 0; i < carried_count(loop); i++)
      changed |= merge(table, carried_argument(loop, i), carried_next(loop, i));
  }
  for (int i = 0; i < carried_count(loop); i++)
    inherit(table, result(loop, i), carried_argument(loop, i));
}

static void analyse_while(AxisTable *table, Op loop) {
  MlirBlock test = region_of(loop, REGION_TEST), repeat = region_of(loop, REGION_REPEAT);
  for (int i = 0; i < argument_count(test); i++)
    enter(table, argument(test, i), operand_at(get_inits(loop), i));
  for (bool changed = true; changed;) {
    analyse_block(table, test);
    for (int i = 0; i < argument_count(repeat); i++)
      inherit(table, argument(repeat, i), yielded(test, i));
    analyse_block(table, repeat);
    changed = false;
    for (int i = 0; i < argument_count(test); i++)
      changed |= merge(table, argument(test, i), yielded(repeat, i));
  }
  for (int i = 0; i < result_count(loop); i++)
    inherit(table, result(loop, i), argument(repeat, i));
}

static void analyse_op(AxisTable *table, Op op) {
  OpKind kind = kind_of(op);
  if (kind == OP_FOR) {
    analyse_for(table, op);
    return;
  }
  if (kind == OP_WHILE) {
    analyse_while(table, op);
    return;
  }
  for (int region = 0; region < region_count(op); region++) {
    MlirBlock body = region_of(op, region);
    for (int i = 0; body.ptr && i < argument_count(body); i++)
      record(table, argument(body, i), unknown(0));
    analyse_block(table, body);
  }
  for (int i = 0; i < result_count(op); i++) {
    Value value = result(op, i);
    if (kind == OP_IF) {
      inherit(table, value, yielded(region_of(op, REGION_THEN), i));
      merge(table, value, yielded(region_of(op, REGION_ELSE), i));
    }
    Axis axis = with_hints(op, value, kind == OP_IF ? *axis_of(table, value) : of_result(table, op, value));
    add_assumptions(table, value, &axis);
    record(table, value, axis);
  }
}

static void analyse_block(AxisTable *table, MlirBlock block) {
  FOR_EACH_OP (op, block)
    analyse_op(table, op);
}

uint32_t parameter_divisibility(Op func, int index) {
  MlirAttribute all = get_attr(func, ATTR_ARG_ATTRS);
  if (!all.ptr)
    return 1;
  MlirStringRef name = mlirStringRefCreateFromCString("tt.divisibility");
  return 1U << hint_for(mlirDictionaryAttrGetElementByName(mlirArrayAttrGetElement(all, index), name), 0);
}

// Not round loops or out of branches, where the test that they rest on would be out of reach.
static bool passes_hopes(Op op) {
  OpKind kind = kind_of(op);
  return keeps_index_tensors(op) || kind == OP_MATERIALIZE || kind == OP_CONVERT || kind == OP_LOAD;
}

static bool inherits_hopes(const AxisTable *table, Op op) {
  if (kind_of(op) == OP_NATURAL)
    return true;
  if (!table->hopes.count || !passes_hopes(op))
    return false;
  FOR_EACH_OPERAND (value, all_operands(op))
    if (has_hopes(table, value))
      return true;
  return false;
}

static void add_hopes(AxisTable *table, Op func) {
  Arena *arena = table->facts.arena;
  OpList ops = ops_in(arena, func);
  FOR_EACH (op, ops) {
    if (!inherits_hopes(table, op))
      continue;
    Value value = result_of(op);
    Axis axis = with_hints(op, value, of_result(table, op, value));
    axis = aligned_to(axis, log2_of(int_attr(op, ATTR_MULTIPLE, 1)), 0);
    add_assumptions(table, value, &axis);
    map_set(&table->hopes, value.ptr, arena_copy(arena, &axis, sizeof axis));
  }
}

void find_hopes(Arena *arena, Value value, OpList *naturals) {
  Map seen = {.arena = arena};
  ValueList work = {0};
  PUSH(arena, work, value);
  while (work.count) {
    value = work.at[--work.count];
    Op op = definer(value);
    if (!is_tensor(value) || !passes_hopes(op) || map_get(&seen, value.ptr))
      continue;
    map_set(&seen, value.ptr, &seen);
    if (kind_of(op) == OP_NATURAL)
      PUSH(arena, *naturals, op);
    FOR_EACH_OPERAND (source, all_operands(op))
      PUSH(arena, work, source);
  }
}

AxisTable analyse_axes_assuming(Arena *arena, Op func, Assumptions assumed) {
  AxisTable table = {{.arena = arena}, {.arena = arena}, assumed};
  MlirBlock body = body_of(func);
  for (int i = 0; i < argument_count(body); i++) {
    Axis axis = uniform(0, alignment_of(parameter_divisibility(func, i)));
    add_assumptions(&table, argument(body, i), &axis);
    record(&table, argument(body, i), axis);
  }
  analyse_block(&table, body);
  add_hopes(&table, func);
  return table;
}

AxisTable analyse_axes(Arena *arena, Op func) { return analyse_axes_assuming(arena, func, (Assumptions){0}); }
