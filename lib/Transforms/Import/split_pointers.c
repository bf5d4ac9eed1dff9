// A tensor that a loop advances by the same amount in every element is its first value plus a scalar.
// Carrying only the scalar leaves an index tensor, which needs neither a layout nor registers across trips.
#include "IR/glue.h"
#include "IR/rewrite.h"
#include "Transforms/passes.h"

static bool is_uniform(Value value) {
  int64_t bits;
  return defined_by(value, OP_SPLAT) || constant_bits(value, &bits);
}

static Value scalar_of(Cursor at, Value uniform) {
  int64_t bits;
  return constant_bits(uniform, &bits) ? create_constant(at, element_type(type_of(uniform)), bits)
                                       : get_src(definer(uniform));
}

// Collects the uniform amounts by which `next` exceeds `start`; false if it is anything else.
static bool find_increments(Compile *c, Value next, Value start, ValueList *increments) {
  while (!same_value(next, start)) {
    Op op = definer(next);
    Value amount;
    if (kind_of(op) == OP_ADDPTR) {
      amount = get_offset(op);
      next = get_ptr(op);
    } else if (kind_of(op) == OP_ADDI) {
      bool is_on_the_right = is_uniform(get_rhs(op));
      amount = is_on_the_right ? get_rhs(op) : get_lhs(op);
      next = is_on_the_right ? get_lhs(op) : get_rhs(op);
    } else {
      return false;
    }
    if (!is_uniform(amount))
      return false;
    PUSH(c->arena, *increments, amount);
  }
  return true;
}

static Value advanced(Cursor at, Value first, Value distance) {
  Shape shape = shape_of(first);
  return create_binary(at, ty_of(first) == TY_POINTER ? OP_ADDPTR : OP_ADDI, first,
                       create_splat(at, distance, &shape));
}

static Op split_carried(Compile *c, Op loop, int index) {
  Value first = carried_first(loop, index);
  ValueList increments = {0};
  if (!is_tensor(first) || ty_is_float(ty_of(first)) || ty_of(first) == TY_I1 ||
      !find_increments(c, carried_next(loop, index), carried_argument(loop, index), &increments))
    return loop;
  Ty ty = ty_of(first) == TY_POINTER ? TY_I64 : ty_of(first);
  loop = add_carried(c, loop, VALUES(create_constant(before(c, loop), type_of_ty(c->context, ty), 0)));
  int added = carried_count(loop) - 1;
  Value distance = carried_argument(loop, added), next = distance;
  Cursor end = before(c, terminator(body_of(loop)));
  FOR_EACH (increment, increments)
    next = create_binary(end, OP_ADDI, next, create_int_resize(end, scalar_of(end, increment), ty));
  set_carried_next(loop, added, next);
  replace_uses(carried_argument(loop, index), advanced(after_value(c, distance), first, distance));
  replace_uses(result(loop, index), advanced(after(c, loop), first, result(loop, added)));
  return remove_carried(c, loop, index);
}

// What a loop adds to a carried value on each trip, or null.
static Value step_of(Op loop, int index) {
  Op next = definer(carried_next(loop, index));
  bool counts = kind_of(next) == OP_ADDI && same_value(get_lhs(next), carried_argument(loop, index));
  return counts ? get_rhs(next) : (Value){0};
}

// Operands often advance alike, and one distance then serves both.
static void merge_twins(Op loop) {
  for (int i = 0; i < carried_count(loop); i++)
    for (int j = 0; j < i && step_of(loop, i).ptr; j++)
      if (same_value(step_of(loop, i), step_of(loop, j)) &&
          same_value(carried_first(loop, i), carried_first(loop, j)))
        replace_uses(carried_argument(loop, i), carried_argument(loop, j));
}

bool split_pointers(Compile *c, Op module) {
  // Inner loops first: each then looks like one uniform increment to the loop around it.
  OpList loops = ops_of_kind(c->arena, module, OP_FOR);
  for (size_t i = loops.count; i--;)
    for (int index = carried_count(loops.at[i]); index--;)
      loops.at[i] = split_carried(c, loops.at[i], index);
  ir_simplify(module);
  FOR_EACH_OF_KIND (loop, c, module, OP_FOR)
    merge_twins(loop);
  return true;
}
