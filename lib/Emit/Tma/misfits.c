// The way out for a promoted access whose tile fails its test (Transforms/Promote/tile_maps.c). The warp that
// would have issued TMA moves the tile itself, through the original pointers. That is seldom, so it is made
// small rather than quick.
#include "Analysis/effects.h"
#include "Emit/Memory/one_by_one.h"
#include "Emit/Tma/tma.h"
#include "IR/descriptors.h"

void emit_box(Emitter *e, Op op) { bind_nodes(e, result_of(op), nodes_of(e, get_descriptor(op))); }

Node *tile_fits(Emitter *e, Op access) {
  return is_promoted(access) ? scalar_of(e, get_fits(definer(get_descriptor(access)))) : always(e);
}

// The flat index in the whole tile at which the access starts: it may move only one panel.
static Node *start_in_tile(Emitter *e, Op access, Op box) {
  Builder *b = e->b;
  Operands indices = get_indices(access);
  Node *row = subtract(b, scalar_of(e, operand_at(indices, indices.count - 2)), scalar_of(e, get_top(box)));
  Node *column =
      subtract(b, scalar_of(e, operand_at(indices, indices.count - 1)), scalar_of(e, get_left(box)));
  return add(b, shift(b, row, shape_of(get_ptr(box)).bits[1]), column);
}

// `index` is the element's flat index in the view.
static void move_element(Emitter *e, Op access, Node *index) {
  Builder *b = e->b;
  Op box = definer(get_descriptor(access));
  Value view = get_view(access);
  Shape tile = shape_of(get_ptr(box)), part = shape_of(view);
  BitMap spread = {0}, placement = placement_of(view);
  bitmap_push_bits(&spread, low_mask(part.bits[1]) | low_mask(part.bits[0]) << tile.bits[1]);
  Node *in_tile = add(b, start_in_tile(e, access, box), apply_bitmap(b, &spread, index));
  Node *global = element_of_index_tensor(e, get_ptr(box), in_tile);
  Node *enabled = get_mask(box).ptr ? element_of_index_tensor(e, get_mask(box), in_tile) : always(e);
  Node *shared = add(b, view_address(e, view), apply_bitmap(b, &placement, index));
  Ty ty = ty_integer(ty_bits(ty_of(view)));
  if (writes_memory(access)) {
    predicated_access(e, FORMAT(b, "st.weak.global.b%d", ty_bits(ty)), enabled, global, (Words){0},
                      pack(b, NODES(load_one_shared(e, shared, ty))), NULL);
    return;
  }
  Words loaded = predicated_access(e, FORMAT(b, "ld.weak.global.b%d", ty_bits(ty)), enabled, global,
                                   pack(b, NODES(constant(b, ty, 0))), (Words){0}, NULL);
  effect(b, TY_NONE, "llvm.store", NODES(loaded.at[0], pointer_to(b, shared, SPACE_SHARED)));
}

void move_misfit(Emitter *e, Op access) {
  Builder *b = e->b;
  // The lane that issues TMA has waited for earlier stores, and the others must not start before that. Nor
  // may it signal before they have ended.
  effect(b, TY_NONE, "nvvm.bar.warp.sync", NODES(i32(b, -1)));
  Loop loop = begin_loop(b, NODES(quiet_effect(b, TY_I32, "nvvm.read.ptx.sreg.laneid", 0, NULL)));
  stop_hoisting(b);
  statement(b, "%s", assembly(b, ".pragma \"nounroll\";", "", true)); // It counts only here, at the head.
  move_element(e, access, loop.carried[0]);
  Node *next = add_imm(b, loop.carried[0], 1 << LANE_BITS);
  end_loop(b, &loop, compare(b, CMP_ULT, next, i32(b, 1 << index_bits_of(get_view(access)))), NODES(next));
  // The rest of the kernel takes these accesses, in both memories, to have been TMA's.
  statement(b, "nvvm.fence.proxy {kind = #nvvm.proxy_kind<async>}");
  effect(b, TY_NONE, "nvvm.bar.warp.sync", NODES(i32(b, -1)));
}
