// A TMA store in a loop goes out a panel at a time, through two small buffers in turn, and is not waited for
// until its buffer is needed again. So it leaves room for more stages, and drains during the next tile.
#include "Analysis/scratch.h"
#include "Layout/shared.h"
#include "Transforms/Rings/rings.h"

typedef struct {
  Op loop;
  Value token;
  Value views[2]; // The second is null if its stores go out whole.
} Staging;

typedef VEC(Staging) Stagings;

static Op write_for(Op store) {
  FOR_EACH_USE (use, get_view(store))
    if (kind_of(user_of(use)) == OP_WRITE)
      return user_of(use);
  return (Op){0};
}

// The shape of one panel. It is the whole tile if that has one dimension, or if different threads hold
// different panels, so that each would leave some idle.
static Shape panel_shape(Compile *c, Value tile) {
  Shape shape = shape_of(tile), panel = shape;
  if (shape.rank == 1)
    return shape;
  int last = shape.rank - 1, bytes = ty_bytes(ty_of(tile));
  panel.bits[last] = log2_of(shared_row_bytes(&shape, last, bytes) / bytes);
  Layout layout = layout_of(c, tile);
  uint32_t panel_number = shape_dim_mask(&shape, last) & ~low_mask(panel.bits[last]);
  return bitmap_span(&layout.thread) & panel_number ? shape : panel;
}

// Stores in several parts share their buffers: each leaves the first one free.
static Staging staging_for(Compile *c, Stagings *shared, Op store, MlirType part, bool in_parts) {
  Staging staging = {.loop = outermost_loop(store)};
  Shape shape = shape_of_type(part);
  for (size_t i = 0; in_parts && i < shared->count; i++)
    if (same_op(shared->at[i].loop, staging.loop) &&
        mlirTypeEqual(type_of(shared->at[i].views[0]), buffer_type(&shape, element_type(part), SPACE_SHARED)))
      return shared->at[i];
  BitMap placement = shared_swizzled(&shape, shape.rank - 1, ty_bytes(ty_of_type(part)));
  staging.token = create_token(c, store);
  Op drain = create_effect(after(c, staging.loop), OP_WAIT_STORES, 0, NULL);
  add_to_tokens(drain, staging.token);
  for (int i = 0; i < (in_parts ? 2 : 1); i++) {
    staging.views[i] = create_buffer(before(c, staging.loop), part, SPACE_SHARED, &placement);
    add_to_buffers(drain, buffer_of(staging.views[i]));
  }
  if (in_parts)
    PUSH(c->arena, *shared, staging);
  return staging;
}

static void wait_until_free(Cursor at, const Staging *staging, Value view) {
  Op wait = create_effect(at, OP_WAIT_STORES, 0, NULL);
  add_to_buffers(wait, buffer_of(view));
  add_to_tokens(wait, staging->token);
}

static void tile_store(Compile *c, Stagings *shared, Op store) {
  Op write = write_for(store), view = definer(get_view(store)), alloc = definer(get_buffer(view));
  Value tile = get_value(write);
  Shape shape = shape_of(tile), panel = panel_shape(c, tile);
  int last = shape.rank - 1, parts = 1 << (shape.bits[last] - panel.bits[last]);
  uint32_t part_bits = (uint32_t)(parts - 1) << panel.bits[last];
  Staging staging = staging_for(c, shared, store, part_type(tile, part_bits), parts > 1);
  Operands indices = get_indices(store);
  int column = indices.count - 1;
  Cursor at = before(c, store);
  for (int part = 0; part < parts; part++) {
    Value into = staging.views[part % 2],
          data = create_part(at, tile, part_bits, (uint32_t)part << panel.bits[last]);
    if (parts == 1)
      wait_until_free(at, &staging, into);
    create_effect(at, OP_WRITE, VALUES(into, data));
    // The barrier before each store also tells all threads that the other buffer is free.
    if (parts > 1)
      wait_until_free(at, &staging, staging.views[(part + 1) % 2]);
    Value start = create_with(at, OP_ADDI, operand_at(indices, column), part << panel.bits[last]);
    Op copy = copy_op(at, store);
    set_view(copy, into);
    set_operand_at(get_indices(copy), column, start);
    set_token(copy, staging.token);
    if (part)
      set_flag(copy, ATTR_LATER_PANEL);
  }
  note_switch(c, SWITCH_TILE_EPILOGUE, loc_of(store),
              "this store goes out in %d part%s, while the loop goes on", parts, parts > 1 ? "s" : "");
  Op replaced[] = {store, write, view, alloc};
  for (size_t i = 0; i < COUNT_OF(replaced); i++)
    mlirOperationDestroy(replaced[i]);
}

static bool makes_descriptor_in_loop(Compile *c, Op func) {
  FOR_EACH_OF_KIND (maker, c, func, OP_MAKE_TENSOR_DESCRIPTOR)
    if (loop_depth(maker))
      return true;
  return false;
}

void tile_epilogues(Compile *c, Op func) {
  bool replaces_maps = makes_descriptor_in_loop(c, func);
  Stagings shared = {0};
  FOR_EACH_OF_KIND (store, c, func, OP_TMA_STORE) {
    if (!loop_depth(store))
      continue;
    if (replaces_maps)
      note_not_done(c, SWITCH_TILE_EPILOGUE, loc_of(store), weight_of_missing(c, SWITCH_TILE_EPILOGUE),
                    (Reason){"a loop makes a descriptor, which a store in flight may still need",
                             "make the descriptors before the loop"});
    else
      tile_store(c, &shared, store);
  }
}
