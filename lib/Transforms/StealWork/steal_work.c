// Cluster launch control: a block that has run its program goes on to one that has not started.
//
//     x, y, z = program_id;  done = 0
//     do:  the kernel;  found, x, y, z = next_program(done++)  while found
//
// So a plain kernel becomes a persistent one. It keeps its mbarriers, tensor memory and tensor maps, and
// specialised warps run on into the next program. The earlier passes have decided as they would have without
// the loop.
#include "Analysis/effects.h"
#include "IR/rewrite.h"
#include "IR/switches.h"
#include "Transforms/passes.h"

#include <string.h>

enum { AXES = 3, DONE = AXES, CARRIED }; // The values that go round the loop.

static bool reads_block_number(Compile *c, Op op) {
  if (kind_of(op) != OP_ELEMENTWISE_INLINE_ASM)
    return kind_of(op) == OP_PRINT;
  const char *text = string_attr(c->arena, op, ATTR_ASM_STRING);
  return strstr(text, "%ctaid") || strstr(text, "%clusterid");
}

static bool may_wait_for_others(Compile *c, Op op) {
  if (kind_of(op) != OP_WHILE)
    return kind_of(op) == OP_ATOMIC_POLL;
  FOR_EACH_IN (inner, c, op)
    if (acquires(inner) && kind_of(inner) != OP_BARRIER)
      return true;
  return false;
}

// A block claims its next program as it begins one, so a program that waited for that one would wait for
// ever.
static Reason why_not_stolen(Compile *c, Op func) {
  if (!target_has(c->options.target, FEAT_LAUNCH_CONTROL))
    return (Reason){"this target has no cluster launch control, which came with sm_100", NULL};
  if (cluster_size(c) > 1 && !target_has(c->options.target, FEAT_LAUNCH_CONTROL_FOR_CLUSTER))
    return (Reason){"a cluster needs an a or f target for it", "compile for one"};
  FOR_EACH_IN (op, c, func) {
    bool waits = may_wait_for_others(c, op);
    if (waits || reads_block_number(c, op))
      return (Reason){arena_format(c->arena,
                                   waits ? "the kernel may wait for another program, at %s"
                                         : "the kernel prints or reads the hardware's block number, at %s",
                                   line_text(c->arena, loc_of(op))),
                      NULL};
  }
  return NO_REASON;
}

// A declaration, or a scalar or a descriptor that all programs share.
static bool stays_outside(Op op, Op loop) {
  OpKind kind = kind_of(op);
  if (kind == OP_SIGNALS || kind == OP_TOKEN)
    return true;
  bool is_scalar = is_pure(op) && !region_count(op) && !is_tensor(result_of(op)) && kind != OP_GET_PROGRAM_ID;
  if (!is_scalar && kind != OP_MAKE_TENSOR_DESCRIPTOR)
    return false;
  FOR_EACH_OPERAND (value, all_operands(op))
    if (is_defined_in(loop, value))
      return false;
  return true;
}

static Cursor start_with_arguments(Compile *c, Op loop, int region, Value *arguments) {
  Cursor at = start_region(c, loop, region);
  for (int i = 0; i < CARRIED; i++)
    arguments[i] = mlirBlockAddArgument(at.block, type_of(result(loop, i)), at.loc);
  return at;
}

// Its first region has only what ends a trip.
static Op create_loop_over_programs(Cursor at) {
  Compile *c = at.c;
  MlirType i32 = type_of_ty(c->context, TY_I32), types[CARRIED] = {i32, i32, i32, i32};
  Value values[CARRIED];
  for (int axis = 0; axis < AXES; axis++) {
    values[axis] = create_block_number(at);
    set_int(definer(values[axis]), ATTR_AXIS, axis);
  }
  values[DONE] = create_i32(at, 0);
  Op loop = create_with_regions(at, OP_WHILE, CARRIED, types, CARRIED, values, 2);
  set_flag(loop, MARK_PROGRAMS);

  at = start_with_arguments(c, loop, REGION_TEST, values);
  types[0] = type_of_ty(c->context, TY_I1);
  Op next = create(at, OP_NEXT_PROGRAM, 1 + AXES, types, VALUES(values[DONE]));
  Value done = create_with(at, OP_ADDI, values[DONE], 1);
  create_effect(at, OP_CONDITION,
                VALUES(result(next, 0), result(next, 1), result(next, 2), result(next, 3), done));

  at = start_with_arguments(c, loop, REGION_REPEAT, values);
  create_effect(at, OP_YIELD, CARRIED, values);
  return loop;
}

// The mask changes nothing, but keeps what is known of the number's range.
static void use_current_program(Compile *c, Op id, MlirBlock trip) {
  int axis = (int)int_attr(id, ATTR_AXIS, 0);
  Value current = create_with(before(c, id), OP_ANDI, argument(trip, axis),
                              axis == AXIS_X ? INT32_MAX : MOST_BLOCKS_ALONG_Y_OR_Z);
  copy_attr(id, definer(current), HINT_DIVISIBILITY);
  replace_op(id, current);
}

bool steal_work(Compile *c, Op module) {
  Op func = kernel_of(module);
  if (!is_on(c, SWITCH_STEAL_WORK))
    return true;
  Reason obstacle = why_not_stolen(c, func);
  if (obstacle.cause) {
    Weight weight = target_has(c->options.target, FEAT_LAUNCH_CONTROL) ? SLOW : HARMLESS;
    note_not_done(c, SWITCH_STEAL_WORK, loc_of(func), weight, obstacle);
    return true;
  }
  OpList kernel = {0};
  FOR_EACH_OP (op, body_of(func))
    if (!is_terminator(op))
      PUSH(c->arena, kernel, op);
  Op loop = create_loop_over_programs(before(c, terminator(body_of(func))));
  MlirBlock trip = region_of(loop, REGION_TEST);
  Op next = first_op(trip);
  FOR_EACH (op, kernel)
    if (!stays_outside(op, loop))
      mlirOperationMoveBefore(op, next);
  FOR_EACH_OF_KIND (id, c, loop, OP_GET_PROGRAM_ID)
    use_current_program(c, id, trip);
  note_switch(c, SWITCH_STEAL_WORK, loc_of(func), "a block goes on to programs that have not started");
  return true;
}
