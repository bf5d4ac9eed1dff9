// Gives a loop's tcgen05 MMA to a warp of its own. The accumulator becomes a channel to the workers, so with
// two slots one tile is multiplied while the last is stored.
#include "Layout/shared.h"
#include "Transforms/Roles/roles.h"

#include <assert.h>

static bool is_fed(const Feed *feed, Value view) {
  FOR_EACH (producer, feed->producers)
    if (same_value(buffer_filled_by(producer), buffer_of(view)))
      return true;
  return false;
}

// The write that clears the accumulator before the loop, if the rest of its uses are `mma` and later reads.
static Op only_clearing(Op loop, Op mma) {
  Value buffer = buffer_of(get_acc(mma));
  Op clearing = {0};
  if (!same_block(defining_block(buffer), block_of(loop)))
    return clearing;
  FOR_EACH_USE (of_buffer, buffer)
    FOR_EACH_USE (use, result_of(user_of(of_buffer))) {
      Op user = user_of(use), place = ancestor_in(block_of(loop), user);
      if (kind_of(place) == OP_WRITE && is_null(clearing) && comes_before(place, loop) &&
          is_zero(get_value(place)))
        clearing = place;
      else if (!same_op(user, mma) && !(kind_of(user) == OP_READ && comes_before(loop, place)))
        return (Op){0};
    }
  return clearing;
}

static Reason why_not_issued(Compile *c, const Feed *feed, OpList mmas) {
  Op mma = mmas.at[0];
  if (mmas.count != 1)
    return (Reason){"the loop has several dots", NULL};
  if (has_scales(mma))
    return (Reason){"the dot has scales", NULL};
  if (!same_op(parent_of(mma), feed->loop))
    return (Reason){"the dot is not done once on each trip", NULL};
  if (!is_fed(feed, get_a(mma)) || !is_fed(feed, get_b(mma)) ||
      same_value(buffer_of(get_a(mma)), buffer_of(get_b(mma))))
    return (Reason){"its operands are not two loads as they arrive", NULL};
  if (feed->producers.count != 2 || !is_close(feed->producers.at[0], feed->producers.at[1]))
    return (Reason){"the loop needs exactly two loads, next to each other", NULL};
  if (ops_of_kind(c->arena, feed->loop, OP_READ).count || get_accumulates(mma).ptr ||
      has_attr(mma, ATTR_OVERWRITE))
    return (Reason){"the loop itself reads an operand, or reads or restarts the sum", NULL};
  if (is_null(only_clearing(feed->loop, mma)))
    return (Reason){"the sum does not start at zero, or goes on in another dot",
                    "start at zero, and add the rest after the loop"};
  return NO_REASON;
}

Op mma_for_issuer(Compile *c, const Feed *feed) {
  OpList mmas = ops_of_kind(c->arena, feed->loop, OP_MMA);
  if (!mmas.count || completion_of(mmas.at[0]) != DONE_AT_SIGNAL)
    return (Op){0};
  Op mma = mmas.at[0];
  Reason obstacle = why_not_issued(c, feed, mmas);
  if (!obstacle.cause)
    return mma;
  if (loop_depth(feed->loop) && is_on(c, SWITCH_DOUBLE_ACCUMULATOR))
    note_not_done(c, SWITCH_DOUBLE_ACCUMULATOR, loc_of(mma), weight_of_missing(c, SWITCH_DOUBLE_ACCUMULATOR),
                  obstacle);
  else
    note_finding(c, loc_of(mma), ABOUT_TRANSFORMATION, HARMLESS, "this dot gets no warp of its own",
                 obstacle);
  return (Op){0};
}

// The dimension of the loaded tile along which the MMA's N runs, or -1 if TMA cannot load half of that.
static int dim_to_halve(Op load, Value b) {
  enum { LEAST_N_BITS = 5 };
  Shape loaded = shape_of(get_view(load)), shape = shape_of(b);
  BitMap stored = placement_of(get_view(load)), read = placement_of(b);
  if (loaded.rank != 2 || get_indices(load).count != loaded.rank || shape.bits[1] < LEAST_N_BITS)
    return -1;
  FOR_EACH_USE (use, get_descriptor(load))
    if (!same_op(user_of(use), load))
      return -1;
  if (!is_parameter(get_descriptor(load)) && !defined_by(get_descriptor(load), OP_MAKE_TENSOR_DESCRIPTOR))
    return -1;
  bool as_loaded = bitmap_equal(&stored, &read) && loaded.bits[1] == shape.bits[1];
  if (as_loaded)
    return ty_bytes(ty_of(b)) << loaded.bits[1] > BANK_ROW_BYTES ? 1 : -1;
  BitMap transpose = bitmap_transpose(&loaded, (int[]){1, 0}),
         transposed = bitmap_compose(&stored, &transpose);
  return bitmap_equal(&transposed, &read) && loaded.bits[0] == shape.bits[1] ? 0 : -1;
}

static void load_half(Compile *c, Op load, Op mma, int dim) {
  assert(dim >= 0);
  Value old = buffer_of(get_view(load));
  Shape shape = shape_of(old);
  shape.bits[dim]--;
  Cursor at = before(c, load);
  BitMap stored = shared_swizzled(&shape, 1, ty_bytes(ty_of(old)));
  Value view = create_buffer(at, tensor_type(&shape, element_type(type_of(old))), SPACE_SHARED, &stored);
  set_view(load, view);

  Value start =
      create_with(at, OP_SHLI, create_with(at, OP_ANDI, create_block_number(at), 1), shape.bits[dim]);
  Operands indices = get_indices(load);
  set_operand_at(indices, dim, create_binary(at, OP_ADDI, operand_at(indices, dim), start));

  int k = 1 - dim;
  BitMap order = bitmap_transpose(&shape, (int[]){k, dim}), read = bitmap_compose(&stored, &order);
  Shape half = {2, {shape.bits[k], shape.bits[dim]}};
  set_b(mma, create_view(at, buffer_of(view), tensor_type(&half, element_type(type_of(old))), &read));
  while (is_used(old))
    mlirOperationDestroy(user_of(mlirValueGetFirstUse(old)));
  mlirOperationDestroy(definer(old));
}

// Two blocks that have the two halves of A's rows can share one MMA, and then each loads only half of B.
// All of a kernel's tcgen05 instructions must agree on this.
static Reason why_not_paired(Compile *c, Op mma, Op load_of_b) {
  enum { ROW_BITS = 7, WIDEST_N_BITS = 8 };
  Dot dot = get_plan(c, mma).dot;
  if (cluster_size(c) != 2)
    return (Reason){"it needs a cluster of two blocks", "num_ctas=2"};
  if (ops_of_kind(c->arena, function_around(mma), OP_MMA).count != 1)
    return (Reason){"the kernel has several dots", NULL};
  if (dot.bits[DIM_M] != ROW_BITS || dot.bits[DIM_N] > WIDEST_N_BITS)
    return (Reason){"each block needs 128 rows, and at most 256 columns", "a tile of 256x256 or 256x128"};
  if (!has_attr(load_of_b, MARK_COMMON))
    return (Reason){"B is not a TMA load that both blocks need", "load B through a descriptor"};
  if (dim_to_halve(load_of_b, get_b(mma)) < 0)
    return (Reason){"TMA cannot load half of B", "a wider B, with a descriptor of two dimensions to itself"};
  return NO_REASON;
}

bool pair_blocks(Compile *c, const Feed *feed, Op mma) {
  if (!is_on(c, SWITCH_TWO_CTA))
    return false;
  Op func = function_around(mma), load = feed->producers.at[1];
  if (!same_value(buffer_filled_by(load), buffer_of(get_b(mma))))
    load = feed->producers.at[0];
  Reason obstacle = why_not_paired(c, mma, load);
  if (obstacle.cause) {
    note_not_done(c, SWITCH_TWO_CTA, loc_of(mma), SLOW, obstacle);
    return false;
  }
  load_half(c, load, mma, dim_to_halve(load, get_b(mma)));
  set_flag(mma, ATTR_PAIRED);
  set_flag(func, MARK_PAIRED);
  note_switch(c, SWITCH_TWO_CTA, loc_of(mma), "both blocks share each MMA, and load half of B each");
  return true;
}

static Queues open_accumulator(Compile *c, Op loop, Op mma) {
  Op alloc = definer(buffer_of(get_acc(mma)));
  bool wanted = loop_depth(loop) > 0 && is_on(c, SWITCH_DOUBLE_ACCUMULATOR);
  bool doubled = wanted && 2 * int_attr(alloc, ATTR_SLOT_SIZE, 0) <= c->options.target->tmem_columns;
  if (doubled)
    note_switch(c, SWITCH_DOUBLE_ACCUMULATOR, loc_of(mma),
                "each tile is stored while the next is multiplied");
  else if (wanted)
    note_not_done(c, SWITCH_DOUBLE_ACCUMULATOR, loc_of(mma), weight_of_missing(c, SWITCH_DOUBLE_ACCUMULATOR),
                  (Reason){"tensor memory has no room for two such tiles", "halve the tile"});
  bool paired = has_attr(mma, ATTR_PAIRED);
  int slots = doubled ? 2 : 1, takers = (int)c->options.num_warps * (paired ? 2 : 1);
  Queues queues = create_queues(c, loop, slots, 1, takers);
  if (paired) {
    set_flag(definer(queues.full), ATTR_EVERYWHERE);
    set_flag(definer(queues.vacant), ATTR_IN_LEADER);
  }
  mlirOperationMoveAfter(alloc, definer(queues.full));
  set_int(alloc, ATTR_SLOTS, slots);
  set_flag(alloc, ATTR_CHANNEL);
  return queues;
}

void hand_to_issuer(Compile *c, const Feed *feed, Op mma) {
  Op loop = feed->loop;
  Value buffer = buffer_of(get_acc(mma));
  set_accumulates(mma, create_is_later_trip(before(c, mma), loop));
  Op clearing = only_clearing(loop, assign_role(mma, ROLE_ISSUER));
  Queues queues = open_accumulator(c, loop, mma);

  set_token(mma, queues.token);

  Value slot = wait_for_vacant_slot(before(c, loop), queues);
  set_flag(assign_role(definer(slot), ROLE_ISSUER), ATTR_TENSOR_FENCE);
  set_acc(mma, result_of(view_of_slot(before(c, loop), get_acc(mma), slot)));
  Cursor at = after(c, loop);
  assign_role(create_effect(at, OP_COMMIT_MMA, VALUES(queues.full)), ROLE_ISSUER);

  // Naming the rings here keeps their memory from being reused while the issuer has it.
  Value finished[] = {buffer, buffer_of(get_a(mma)), buffer_of(get_b(mma))};
  slot = wait_for_full_slot(at, queues, (ValueList){finished, COUNT_OF(finished), 0});
  set_flag(definer(slot), ATTR_TENSOR_FENCE);
  give_slot(buffer, parent_of(loop), slot);
  set_flag(create_effect(at, OP_RELEASE, VALUES(queues.vacant, slot)), ATTR_TENSOR_FENCE);
  // Only the first trip's MMA overwrites the accumulator, so a loop of no trips leaves that to the workers.
  Op unless_run = create_if(at, create_not(at, create_runs(at, loop)), 0, NULL);
  mlirOperationMoveBefore(clearing,
                          create_effect(start_region(c, unless_run, REGION_THEN), OP_YIELD, 0, NULL));
}
