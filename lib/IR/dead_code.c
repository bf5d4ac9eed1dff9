// Liveness: an op is live if it has an effect, or if something live uses it or lies inside it. The values
// that a loop carries are judged one by one, so one that only feeds itself round the loop is dead.
#include "IR/rewrite.h"

typedef struct {
  Arena *arena;
  Map live; // Ops and values.
  ValueList work;
} Liveness;

static void keep_value(Liveness *l, Value value) {
  if (!map_get(&l->live, value.ptr)) {
    map_set(&l->live, value.ptr, l);
    PUSH(l->arena, l->work, value);
  }
}

static void keep_op(Liveness *l, Op op) {
  if (kind_of(op) == OP_FUNC || map_get(&l->live, op.ptr))
    return;
  map_set(&l->live, op.ptr, l);
  if (kind_of(op) == OP_FOR) {
    keep_value(l, get_lower_bound(op));
    keep_value(l, get_upper_bound(op));
    keep_value(l, get_step(op));
  } else {
    FOR_EACH_OPERAND (value, all_operands(op))
      keep_value(l, value);
    for (int region = 0; region < region_count(op); region++)
      if (region_of(op, region).ptr)
        keep_op(l, terminator(region_of(op, region)));
  }
  keep_op(l, parent_of(op));
}

static void keep_source(Liveness *l, Value value) {
  Op owner = owner_of(value);
  keep_op(l, owner);
  if (kind_of(owner) != OP_FOR)
    return;
  int index = carried_number(value);
  if (index >= 0) {
    keep_value(l, carried_argument(owner, index));
    keep_value(l, carried_first(owner, index));
    keep_value(l, carried_next(owner, index));
  }
}

bool has_effect(Op op) {
  OpKind kind = kind_of(op);
  if (kind == OP_LOAD)
    return int_attr(op, ATTR_IS_VOLATILE, 0);
  bool only_gives = kind == OP_READ || kind == OP_MAKE_TENSOR_DESCRIPTOR;
  return kind == OP_WHILE || (class_of(op) == CLASS_EFFECT && !only_gives && !is_terminator(op));
}

Map needed_for(Compile *c, OpList ops) {
  Liveness l = {c->arena, {.arena = c->arena}, {0}};
  FOR_EACH (op, ops)
    keep_op(&l, op);
  while (l.work.count)
    keep_source(&l, l.work.at[--l.work.count]);
  return l.live;
}

void keep_only(Compile *c, Op root, OpList needed) {
  Map live = needed_for(c, needed);
  OpList ops = ops_in(c->arena, root);

  // A dead carried value first yields itself, which frees the ops that computed it.
  FOR_EACH (op, ops)
    for (int index = 0; kind_of(op) == OP_FOR && index < carried_count(op); index++)
      if (!map_get(&live, carried_argument(op, index).ptr))
        set_carried_next(op, index, carried_argument(op, index));
  for (size_t i = ops.count; i--;) {
    Op op = ops.at[i];
    Op parent = parent_of(op);
    if (is_terminator(op) || (kind_of(parent) != OP_FUNC && !map_get(&live, parent.ptr)))
      continue;
    if (map_get(&live, op.ptr)) {
      for (int index = kind_of(op) == OP_FOR ? carried_count(op) : 0; index--;)
        if (!map_get(&live, carried_argument(op, index).ptr))
          op = remove_carried(c, op, index);
    } else {
      mlirOperationDestroy(op);
    }
  }
}

void remove_dead_code(Compile *c, Op func) {
  OpList effects = {0};
  FOR_EACH_IN (op, c, func)
    if (has_effect(op))
      PUSH(c->arena, effects, op);
  keep_only(c, func, effects);
}
