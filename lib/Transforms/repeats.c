// Packed weights are usually loaded as a whole tile in which each word repeats, once for each number in it.
// Loading every word once, and broadcasting it, takes a fraction of the copies and of the shared memory.
#include "Analysis/origins.h"
#include "IR/rewrite.h"
#include "Transforms/stage.h"

static bool is_index_tensor(Value value, int depth) {
  Op op = definer(value);
  if (!is_tensor(value))
    return true;
  bool computed = depth >= 0 && keeps_index_tensors(op);
  for (int i = 0; computed && i < operand_count(op); i++)
    computed = is_index_tensor(operand(op, i), depth - 1);
  return computed;
}

static Value repeated(Cursor at, Value distinct, uint32_t repeats, const Shape *whole) {
  Shape thin = {0}, wide = {0};
  for (int bit = shape_bits(whole), last = -1; bit--; last = (int)(repeats >> bit & 1)) {
    wide.rank = thin.rank += (int)(repeats >> bit & 1) != last;
    wide.bits[wide.rank - 1]++;
    thin.bits[thin.rank - 1] += !(repeats >> bit & 1);
  }
  Value spread = create_shaped(at, OP_BROADCAST, create_shaped(at, OP_RESHAPE, distinct, &thin), &wide);
  return create_shaped(at, OP_RESHAPE, spread, whole);
}

static bool load_once(Compile *c, const AxisTable *axes, Op load) {
  enum { SEARCH_DEPTH = 12 };
  Value value = result(load, 0);
  uint32_t repeats = axis_constant_bits(axis_of(axes, value)) & low_mask(index_bits_of(value));
  bool able = repeats && !int_attr(load, "isVolatile", 0);
  for (int i = 0; able && i < operand_count(load); i++)
    able = is_index_tensor(operand(load, i), SEARCH_DEPTH);
  if (!able)
    return false;
  Cursor at = before(c, load);
  Shape whole = shape_of(value);
  Op once = copy_op(at, load);
  for (int i = 0; i < operand_count(load); i++)
    set_operand(once, i, create_part(before(c, once), operand(load, i), repeats, 0));
  mlirValueSetType(result(once, 0), part_type(value, repeats));
  remove_attr(once, "tt.contiguity");
  remove_attr(once, "tt.constancy");
  remove_attr(once, "tt.divisibility");
  replace_uses(value, repeated(at, result(once, 0), repeats, &whole));
  return true;
}

bool load_repeats_once(Compile *c, const AxisTable *axes, Op func) {
  OpList done = {0};
  FOR_EACH_IN (op, c, func)
    for (MmaOperand which = MMA_A; is_dot(op) && which <= MMA_B; which++) {
      OriginList origins = find_origins(c->arena, operand(op, which));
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
