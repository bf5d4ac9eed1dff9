// With num_ctas, a cluster of blocks runs each program. Each block stores its own slice of every tile, and
// computes what that needs: the slice of each value where there is one, and otherwise all of it. So blocks
// never exchange results, and a load that all need whole can be multicast.
//
// Slicing works backwards from each store. To have half the rows of `a @ b` takes half the rows of `a`, and
// all of `b`; to have half of a sum along rows takes half of what is summed. can_slice follows those demands
// to their sources without changing anything, and slice follows them again to make the narrower copy of each
// op.
#include "Analysis/effects.h"
#include "IR/descriptors.h"
#include "IR/findings.h"
#include "IR/rewrite.h"
#include "Layout/shared.h"
#include "Mma/mma.h"
#include "Transforms/Order/order.h"
#include "Transforms/passes.h"

#include <mlir-c/BuiltinAttributes.h>

enum { WHOLE = -1, IMPOSSIBLE = -2 }; // In place of the dimension to slice.

// A result that a loop or a branch has yet to be given, and the ops that stand in for it.
typedef struct {
  Op op, outside, inside;
} Pending;

typedef struct {
  Compile *c;
  int bits; // Of the number of blocks.
  Value rank;
  Map slices, checked; // By Key.

  VEC(Pending) pending;
} Splitter;

typedef struct {
  const void *value;
  intptr_t dim;
} Key;

static void record_slice(Splitter *s, Value value, int dim, Value part) {
  *map_slot(&s->slices, &(Key){value.ptr, dim}, sizeof(Key)) = (void *)part.ptr;
}

static int dim_with_top_bit(const Splitter *s, const Shape *shape, uint32_t bit) {
  for (int dim = 0; dim < shape->rank; dim++)
    if (shape->bits[dim] >= s->bits && bit == 1U << (shape_first_bit(shape, dim) + shape->bits[dim] - 1))
      return dim;
  return bit ? IMPOSSIBLE : WHOLE;
}

static int dot_operand_dim(Op op, Input input, int dim) {
  int rows = shape_of(result_of(op)).rank - 2;
  if (dim < rows || input == IN_ACC)
    return dim;
  if (kind_of(op) == OP_DOT_SCALED &&
      (!int_attr(op, ATTR_LHS_K_PACK, 1) || !int_attr(op, ATTR_RHS_K_PACK, 1)))
    return IMPOSSIBLE;
  if (input == IN_A || input == IN_A_SCALE)
    return dim == rows ? rows : WHOLE;
  if (dim == rows)
    return WHOLE;
  // B's scales have its columns along their rows.
  return input == IN_B_SCALE ? rows : dim;
}

// The dimension of an operand that must be sliced, for `dim` of the results to be.
static int operand_dim(const Splitter *s, Op op, int index, int dim) {
  OpKind kind = kind_of(op);
  int axis = (int)int_attr(op, ATTR_AXIS, 0);
  if (!is_tensor(operand(op, index)))
    return WHOLE;
  if (class_of(op) == CLASS_VIEW || kind == OP_BROADCAST) {
    Shape from = shape_of(get_src(op)), to = shape_of(result_of(op));
    BitMap source = source_index_map(op);
    return dim_with_top_bit(s, &from, source.image[shape_first_bit(&to, dim) + to.bits[dim] - 1]);
  }
  switch (kind) {
  case OP_DOT:
  case OP_DOT_SCALED: return dot_operand_dim(op, input_at(op, index), dim);
  case OP_REDUCE: return dim < axis ? dim : dim + 1;
  case OP_SCAN: return dim == axis ? IMPOSSIBLE : dim;
  case OP_JOIN: return dim < shape_of(get_lhs(op)).rank ? dim : IMPOSSIBLE;
  case OP_SPLIT:
  case OP_LOAD:
  case OP_MAP_ELEMENTWISE: return int_attr(op, ATTR_PACK, 1) == 1 ? dim : IMPOSSIBLE;
  default: return class_of(op) == CLASS_ELEMENTWISE || class_of(op) == CLASS_EFFECT ? dim : IMPOSSIBLE;
  }
}

// The slice must still be whole boxes of one tensor map, whose rows are as long as before.
static bool can_slice_block(const Splitter *s, Op access, Value tile, int dim) {
  Shape shape = shape_of(tile);
  Value descriptor = get_descriptor(access);
  if (shape.rank > 2 || descriptor_rank(descriptor) != shape.rank ||
      !(defined_by(descriptor, OP_MAKE_TENSOR_DESCRIPTOR) || is_parameter(descriptor)))
    return false;
  FOR_EACH_USE (use, descriptor)
    if (!is_descriptor_access(user_of(use)))
      return false;
  int left = shape.bits[dim] - s->bits;
  if (dim == shape.rank - 1)
    return ty_bytes(ty_of(tile)) << left >= BANK_ROW_BYTES;
  return 1 << left >= SWIZZLE_ROWS;
}

static bool can_slice(Splitter *s, Value value, int dim);

static bool can_slice_operands(Splitter *s, Op op, int dim) {
  for (int i = 0; i < operand_count(op); i++)
    if (!can_slice(s, operand(op, i), operand_dim(s, op, i, dim)))
      return false;
  return true;
}

static bool can_slice(Splitter *s, Value value, int dim) {
  if (dim < 0)
    return dim == WHOLE;
  void **seen = map_slot(&s->checked, &(Key){value.ptr, dim}, sizeof(Key));
  if (*seen)
    return true;
  *seen = s;
  Op op = owner_of(value);
  switch (kind_of(op)) {
  case OP_FOR:
    return can_slice(s, carried_first(op, carried_number(value)), dim) &&
           can_slice(s, carried_next(op, carried_number(value)), dim);
  case OP_IF:
    return can_slice(s, yielded(region_of(op, REGION_THEN), carried_number(value)), dim) &&
           can_slice(s, yielded(region_of(op, REGION_ELSE), carried_number(value)), dim);
  case OP_DESCRIPTOR_LOAD: return can_slice_block(s, op, value, dim);
  default: return (is_pure(op) || kind_of(op) == OP_LOAD) && can_slice_operands(s, op, dim);
  }
}

static MlirType sliced_type(const Splitter *s, Value value, int dim) {
  Shape shape = shape_of(value);
  shape.bits[dim] -= s->bits;
  return tensor_type(&shape, element_type(type_of(value)));
}

static Value slice_start(const Splitter *s, Cursor at, Value tile, int dim) {
  return create_with(at, OP_MULI, s->rank, 1 << (shape_of(tile).bits[dim] - s->bits));
}

// The hints on an op speak of runs along each dimension, which a slice may cut short.
static void shorten_promises(Op op, int dim, int length) {
  static const AttrName hints[] = {HINT_CONTIGUITY, HINT_CONSTANCY, HINT_DIVISIBILITY};
  for (size_t i = 0; i < COUNT_OF(hints); i++) {
    MlirAttribute hint = get_attr(op, hints[i]);
    int count =
        hint.ptr && mlirAttributeIsADenseIntElements(hint) ? (int)mlirElementsAttrGetNumElements(hint) : 0;
    int32_t values[MAX_BITS];
    if (count <= dim || count > MAX_BITS || ty_of_type(mlirAttributeGetType(hint)) != TY_I32) {
      remove_attr(op, hints[i]);
      continue;
    }
    for (int j = 0; j < count; j++)
      values[j] = min_int(mlirDenseElementsAttrGetInt32Value(hint, j), j == dim ? length : INT32_MAX);
    set_attr(op, hints[i], mlirDenseElementsAttrInt32Get(mlirAttributeGetType(hint), count, values));
  }
}

static Value slice(Splitter *s, Value value, int dim);

// The copy is on record before its operands are sliced, so that a cycle through a loop ends there.
static Op slice_op(Splitter *s, Op op, int dim) {
  Op copy = copy_op(after(s->c, op), op);
  if (result_count(op))
    shorten_promises(copy, dim, 1 << (shape_of(result_of(op)).bits[dim] - s->bits));
  for (int i = 0; i < result_count(op); i++) {
    mlirValueSetType(result(copy, i), sliced_type(s, result(op, i), dim));
    record_slice(s, result(op, i), dim, result(copy, i));
  }
  for (int i = 0; i < operand_count(op); i++)
    set_operand(copy, i, slice(s, operand(op, i), operand_dim(s, op, i, dim)));
  if (is_descriptor_access(op)) {
    Value tile = writes_memory(op) ? get_value(op) : result_of(op), start = operand_at(get_indices(op), dim);
    Cursor at = before(s->c, copy);
    set_operand_at(get_indices(copy), dim, create_binary(at, OP_ADDI, start, slice_start(s, at, tile, dim)));
  }
  if (is_descriptor_access(op) || kind_of(op) == OP_LOAD)
    set_flag(copy, MARK_SLICE);
  return copy;
}

// Adding a result replaces the loop or branch, so that waits until the end.
static Value slice_control(Splitter *s, Value value, int dim) {
  Op op = owner_of(value);
  int number = carried_number(value);
  MlirType type = sliced_type(s, value, dim);
  Pending pending = {.op = op, .outside = create(after(s->c, op), OP_POISON, 1, &type, 0, NULL)};
  record_slice(s, result(op, number), dim, result_of(pending.outside));
  if (kind_of(op) == OP_FOR) {
    pending.inside = create(before(s->c, first_op(body_of(op))), OP_POISON, 1, &type, 0, NULL);
    record_slice(s, carried_argument(op, number), dim, result_of(pending.inside));
    Value next = slice(s, carried_next(op, number), dim);
    Value first = slice(s, carried_first(op, number), dim);
    add_to_values(terminator(body_of(op)), next);
    add_to_inits(op, first);
  } else {
    MlirBlock then = region_of(op, REGION_THEN), otherwise = region_of(op, REGION_ELSE);
    Value if_true = slice(s, yielded(then, number), dim);
    Value if_false = slice(s, yielded(otherwise, number), dim);
    add_to_values(terminator(then), if_true);
    add_to_values(terminator(otherwise), if_false);
  }
  PUSH(s->c->arena, s->pending, pending);
  return result_of(is_null(definer(value)) ? pending.inside : pending.outside);
}

static Value slice(Splitter *s, Value value, int dim) {
  if (dim < 0)
    return value;
  Value known = {map_find(&s->slices, &(Key){value.ptr, dim}, sizeof(Key))};
  if (known.ptr)
    return known;
  Op op = owner_of(value);
  if (class_of(op) == CLASS_CONTROL)
    return slice_control(s, value, dim);
  Cursor at = after(s->c, op);
  Op copy = slice_op(s, op, dim);
  Value part = result(copy, carried_number(value));
  if (kind_of(op) == OP_CONSTANT)
    set_attr(copy, ATTR_VALUE,
             mlirDenseElementsAttrSplatGet(type_of(part),
                                           mlirDenseElementsAttrGetSplatValue(get_attr(op, ATTR_VALUE))));
  if (kind_of(op) != OP_MAKE_RANGE)
    return part;
  Shape shape = shape_of(part);
  set_int(copy, ATTR_END, int_attr(op, ATTR_START, 0) + (1 << shape.bits[0]));
  part = create_binary(at, OP_ADDI, part, create_splat(at, slice_start(s, at, value, 0), &shape));
  record_slice(s, value, dim, part);
  return part;
}

// Gives each loop and branch the results that its terminators already yield.
static void add_results(Splitter *s) {
  Compile *c = s->c;
  for (size_t first = 0; first < s->pending.count; first++) {
    Op old = s->pending.at[first].op;
    if (is_null(old))
      continue;
    int number = result_count(old);
    Op op = with_yielded_results(c, old);
    for (Pending *it = s->pending.at + first; it < s->pending.at + s->pending.count; it++) {
      if (!same_op(it->op, old))
        continue;
      if (!is_null(it->inside))
        replace_op(it->inside, mlirBlockAddArgument(body_of(op), type_of(result(op, number)), loc_of(op)));
      replace_op(it->outside, result(op, number++));
      it->op = (Op){0};
    }
  }
}

static bool is_store(Op op) {
  OpKind kind = kind_of(op);
  return kind == OP_STORE || kind == OP_ATOMIC_RMW || kind == OP_DESCRIPTOR_STORE ||
         kind == OP_DESCRIPTOR_REDUCE;
}

// The first dimension that leaves each block a good share, or else the longest.
static int dim_for_store(Splitter *s, Op store) {
  enum { AMPLE_BITS = 6 };
  Value tile = get_value(store);
  Shape shape = shape_of(tile);
  int best = IMPOSSIBLE;
  for (int dim = 0; dim < shape.rank; dim++) {
    bool is_better =
        best == IMPOSSIBLE || (shape.bits[best] - s->bits < AMPLE_BITS && shape.bits[dim] > shape.bits[best]);
    if (!is_better || shape.bits[dim] < s->bits)
      continue;
    s->checked = (Map){.arena = s->c->arena};
    if (can_slice_operands(s, store, dim) &&
        (!is_descriptor_access(store) || can_slice_block(s, store, tile, dim)))
      best = dim;
  }
  return best;
}

// Moves the ops from `first` to `last` into a branch that only the first block takes.
static void only_in_first_block(const Splitter *s, Op first, Op last) {
  Cursor at = before(s->c, first);
  Op branch =
      create_if(at, create_compare(at, CMP_EQ, s->rank, create_constant(at, type_of(s->rank), 0)), 0, NULL);
  Op yield = create_effect(start_region(s->c, branch, REGION_THEN), OP_YIELD, 0, NULL), end = next_op(last);
  while (!same_op(next_op(branch), end))
    mlirOperationMoveBefore(next_op(branch), yield);
}

static bool must_happen_once(Op op) {
  return has_effect(op) && kind_of(op) != OP_WHILE && kind_of(op) != OP_DESCRIPTOR_LOAD &&
         kind_of(op) != OP_GRID_DEPENDENCY_WAIT && kind_of(op) != OP_GRID_DEPENDENCY_LAUNCH_DEPENDENTS;
}

static int dim_for_effect(Splitter *s, Op op) {
  if (!must_happen_once(op))
    return WHOLE;
  return is_store(op) ? dim_for_store(s, op) : IMPOSSIBLE;
}

static const char *why_not_split(Arena *arena, OpList ops) {
  FOR_EACH (op, ops) {
    if (!must_happen_once(op))
      continue;
    if (synchronises(op))
      return arena_format(arena, "the kernel synchronises with other threads, at %s",
                          line_text(arena, loc_of(op)));
    for (int j = 0; j < result_count(op); j++)
      if (is_used(result(op, j)))
        return arena_format(arena, "the kernel uses the result of an op that must happen only once, at %s",
                            line_text(arena, loc_of(op)));
  }
  return NULL;
}

// The grid counts blocks, with those of one program next to each other along x.
static Value count_programs(Splitter *s, Op func, OpList ops) {
  FOR_EACH (op, ops) {
    if ((kind_of(op) != OP_GET_PROGRAM_ID && kind_of(op) != OP_GET_NUM_PROGRAMS) ||
        int_attr(op, ATTR_AXIS, 0) != AXIS_X)
      continue;
    Cursor at = after(s->c, op);
    Value blocks = result_of(copy_op(at, op));
    replace_uses(result_of(op), create_with(at, OP_SHRUI, blocks, s->bits));
  }
  Cursor at = before(s->c, first_op(body_of(func)));
  return create_with(at, OP_ANDI, create_block_number(at), low_mask(s->bits));
}

static void split_effects(Splitter *s, Op func, OpList ops) {
  int *dims = NEW(s->c->arena, int, ops.count);
  for (size_t i = 0; i < ops.count; i++)
    dims[i] = dim_for_effect(s, ops.at[i]);
  for (size_t i = 0; i < ops.count; i++) {
    if (dims[i] >= 0) {
      note(s->c, loc_of(ops.at[i]), "each of the %u blocks stores a slice along dimension %d",
           cluster_size(s->c), dims[i]);
      slice_op(s, ops.at[i], dims[i]);
      mlirOperationDestroy(ops.at[i]);
    } else if (dims[i] == IMPOSSIBLE) {
      if (is_store(ops.at[i]) && is_tensor(get_value(ops.at[i])))
        note_finding(s->c, loc_of(ops.at[i]), ABOUT_CLUSTER, SLOW,
                     "the first of the blocks stores all of this tile",
                     (Reason){"it cannot be sliced", "num_ctas=1"});
      only_in_first_block(s, ops.at[i], ops.at[i]);
    }
  }
  add_results(s);
  remove_dead_code(s->c, func);
  FOR_EACH_IN (load, s->c, func)
    if ((kind_of(load) == OP_DESCRIPTOR_LOAD || kind_of(load) == OP_LOAD) && !has_attr(load, MARK_SLICE))
      set_flag(load, MARK_COMMON);
}

bool split_program(Compile *c, Op module) {
  Op func = kernel_of(module);
  if (cluster_size(c) == 1)
    return true;
  if (!target_has(c->options.target, FEAT_CLUSTERS))
    return fail(c, FAIL_UNSUPPORTED, loc_of(func),
                "num_ctas is %u, and %s has no clusters; they came with sm_90", cluster_size(c),
                c->options.target->name);
  Splitter s = {.c = c, .bits = log2_of(cluster_size(c)), .slices.arena = c->arena};
  OpList ops = ops_in(c->arena, func);
  s.rank = count_programs(&s, func, ops);
  const char *obstacle = why_not_split(c->arena, ops);
  if (!obstacle) {
    order_blocks(c, func);
    split_effects(&s, func, ops);
    return true;
  }
  note_finding(c, loc_of(func), ABOUT_CLUSTER, SLOW,
               arena_format(c->arena, "the first of the %u blocks does all the work", cluster_size(c)),
               (Reason){obstacle, "num_ctas=1; or sem=\"relaxed\", for an atomic whose result is unused"});
  Op last = next_op(definer(s.rank));
  while (!same_op(next_op(last), terminator(body_of(func))))
    last = next_op(last);
  only_in_first_block(&s, next_op(definer(s.rank)), last);
  return true;
}
