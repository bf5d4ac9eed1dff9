// Two blocks of a cluster that share each tcgen05 MMA.
#include "IR/descriptors.h"
#include "Layout/shared.h"
#include "Transforms/Roles/roles.h"

#include <assert.h>

// Null if none of them fills it.
static Op load_for(OpList producers, Value view) {
  FOR_EACH (producer, producers)
    if (same_value(buffer_filled_by(producer), buffer_of(view)))
      return producer;
  return (Op){0};
}

bool is_only_for(Op mma, Op load) {
  if (is_null(load))
    return false;
  FOR_EACH_USE_OF_VIEWS (use, buffer_filled_by(load))
    if (!same_op(user_of(use), load) && !same_op(user_of(use), mma))
      return false;
  return true;
}

// The dimension of the loaded tile along which the MMA's N runs, or -1 if TMA cannot load half of that.
static int dim_to_halve(Op load, Value b) {
  enum { LEAST_N_BITS = 5 };
  Shape loaded = shape_of(get_view(load)), shape = shape_of(b);
  BitMap stored = placement_of(get_view(load)), read = placement_of(b);
  Value descriptor = without_box(get_descriptor(load));
  if (loaded.rank != 2 || (get_indices(load).count != loaded.rank && !is_promoted(load)) ||
      shape.bits[1] < LEAST_N_BITS)
    return -1;
  FOR_EACH_USE (use, get_descriptor(load))
    if (!same_op(user_of(use), load))
      return -1;
  if (!is_parameter(descriptor) && !defined_by(descriptor, OP_MAKE_TENSOR_DESCRIPTOR))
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
  int along = indices.count - shape.rank + dim;
  set_operand_at(indices, along, create_binary(at, OP_ADDI, operand_at(indices, along), start));

  int k = 1 - dim;
  BitMap order = bitmap_transpose(&shape, (int[]){k, dim}), read = bitmap_compose(&stored, &order);
  Shape half = {2, {shape.bits[k], shape.bits[dim]}};
  set_b(mma, create_view(at, buffer_of(view), tensor_type(&half, element_type(type_of(old))), &read));
  while (is_used(old))
    mlirOperationDestroy(user_of(mlirValueGetFirstUse(old)));
  mlirOperationDestroy(definer(old));
}

static bool is_for_both_blocks(Op load) {
  bool has_box = kind_of(load) == OP_TMA_LOAD && is_promoted(load);
  return has_attr(has_box ? definer(get_descriptor(load)) : load, MARK_COMMON);
}

// Two blocks that have the two halves of A's rows can share one MMA, and then each loads only half of B.
// All of a kernel's tcgen05 instructions must agree on this.
Reason why_not_paired(Compile *c, OpList producers, const Sum *sum) {
  enum { ROW_BITS = 7, WIDEST_N_BITS = 8 };
  Op mma = sum->mmas.at[0], load_of_b = load_for(producers, get_b(mma));
  Dot dot = get_plan(c, mma).dot;
  if (cluster_size(c) != 2)
    return (Reason){"it needs a cluster of two blocks", "num_ctas=2"};
  if (ops_of_kind(c->arena, function_around(mma), OP_MMA).count != 1)
    return (Reason){"the kernel has several dots", NULL};
  if (dot.bits[DIM_M] != ROW_BITS || dot.bits[DIM_N] > WIDEST_N_BITS)
    return (Reason){"each block needs 128 rows, and at most 256 columns", "a tile of 256x256 or 256x128"};
  if (has_scales(mma) || sum->per_trip || !can_start_at_zero(sum))
    return (Reason){"it needs a dot with no scales, whose sum starts at zero and lasts the loop", NULL};
  if (producers.count != 2 || !is_only_for(mma, load_for(producers, get_a(mma))) ||
      !is_only_for(mma, load_of_b) || !is_close(producers.at[0], producers.at[1]))
    return (Reason){"the loop must load just A and B, next to each other and for the dot alone", NULL};
  if (same_op(load_of_b, load_for(producers, get_a(mma))) || !is_for_both_blocks(load_of_b))
    return (Reason){"B is not a TMA load that both blocks need", "load B through a descriptor"};
  if (dim_to_halve(load_of_b, get_b(mma)) < 0)
    return (Reason){"TMA cannot load half of B", "a wider B, with a descriptor of two dimensions to itself"};
  return NO_REASON;
}

void pair_blocks(Compile *c, OpList producers, Op mma) {
  Op load = load_for(producers, get_b(mma));
  load_half(c, load, mma, dim_to_halve(load, get_b(mma)));
  set_flag(mma, ATTR_PAIRED);
  set_flag(function_around(mma), MARK_PAIRED);
  note_switch(c, SWITCH_TWO_CTA, loc_of(mma), "both blocks share each MMA, and load half of B each");
}
