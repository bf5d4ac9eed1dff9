// A sweep through each block: a tensor's registers are added where it is made, and taken off after its last
// use.
#include "Analysis/pressure.h"

#include "IR/findings.h"
#include "Support/map.h"

// Indices and addresses are computed where they are used, from tensors that are much smaller.
static bool is_spread_out(Value value, int depth) {
  Op op = definer(value);
  if (kind_of(op) == OP_MATERIALIZE || kind_of(op) == OP_BROADCAST || kind_of(op) == OP_SPLAT)
    return true;
  if (!depth || class_of(op) != CLASS_ELEMENTWISE || ty_is_float(ty_of(value)))
    return false;
  FOR_EACH_OPERAND (source, all_operands(op))
    if (!is_spread_out(source, depth - 1))
      return false;
  return true;
}

// Shared memory is read a piece at a time.
int registers_of(Value value) {
  enum { ADDRESS_STEPS = 5 };
  Layout layout;
  bool lazy = ty_of(value) == TY_I1 || is_read_from(definer(value), SPACE_SHARED) ||
              is_spread_out(value, ADDRESS_STEPS);
  if (lazy || !get_layout(value, &layout))
    return 0;
  return (layout_registers(&layout) * ty_bytes(ty_of(value)) + REGISTER_BYTES - 1) / REGISTER_BYTES;
}

typedef struct {
  Map ends; // From an op to the registers that its inputs no longer need after it.
  int live;
} Sweep;

static void define(Sweep *sweep, MlirBlock block, Value value) {
  Op last = {0};
  FOR_EACH_USE (use, value) {
    Op user = ancestor_in(block, user_of(use));
    // What is used inside a loop lasts through it.
    if (!same_op(user, user_of(use)))
      user = next_op(user);
    if (is_null(last) || comes_before(last, user))
      last = user;
  }
  if (is_null(last))
    return;
  int *freed = map_get(&sweep->ends, last.ptr);
  if (!freed) {
    freed = NEW(sweep->ends.arena, int, 1);
    map_set(&sweep->ends, last.ptr, freed);
  }
  *freed += registers_of(value);
  sweep->live += registers_of(value);
}

static int peak_in(Arena *arena, MlirBlock block) {
  Sweep sweep = {.ends = {.arena = arena}};
  for (int i = 0; block.ptr && i < argument_count(block); i++)
    define(&sweep, block, argument(block, i));
  int peak = sweep.live;
  FOR_EACH_OP (op, block) {
    const int *freed = map_get(&sweep.ends, op.ptr);
    sweep.live -= freed ? *freed : 0;
    for (int region = 0; class_of(op) == CLASS_CONTROL && region < region_count(op); region++)
      peak = max_int(peak, sweep.live + peak_in(arena, region_of(op, region)));
    for (int i = 0; i < result_count(op); i++)
      define(&sweep, block, result(op, i));
    // Elementwise work is done element by element, so it shows only where something else needs it.
    if (class_of(op) != CLASS_ELEMENTWISE && class_of(next_op(op)) != CLASS_ELEMENTWISE)
      peak = max_int(peak, sweep.live);
  }
  return peak;
}

int registers_needed(Arena *arena, MlirBlock block) { return peak_in(arena, block) + OTHER_REGISTERS; }

TensorReport largest_tensor(Compile *c, Op func) {
  TensorReport largest = {0};
  FOR_EACH_IN (op, c, func) {
    if (result_count(op) != 1 || class_of(op) == CLASS_CONTROL)
      continue;
    Value value = result_of(op);
    // Of tensors of one size, an accumulator is the one that its author will know.
    int registers = registers_of(value);
    if (registers > largest.registers ||
        (registers && registers == largest.registers && kind_of(op) == OP_MMA))
      largest = (TensorReport){location_text(c->arena, loc_of(op)),
                               tile_text(c->arena, shape_of(value), ty_of(value)), registers};
  }
  return largest;
}
