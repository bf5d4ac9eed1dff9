// Moving tensors between registers and shared memory.
#include "Layout/shared.h"

#include "Emit/Memory/memory.h"

Node *view_address(Emitter *e, Value view) {
  Op alloc = definer(buffer_of(view));
  Node *base = add_imm(e->b, space_of(view) == SPACE_TENSOR ? e->tensor_memory : e->shared,
                       int_attr(alloc, ATTR_OFFSET, 0));
  Value slot = get_slot(definer(view));
  if (!slot.ptr)
    return base;
  return add(e->b, base,
             multiply_imm(e->b, scalar_of(e, slot),
                          int_attr(alloc, ATTR_SLOT_SIZE, 0) / int_attr(alloc, ATTR_SLOT_UNIT, 1)));
}

Node *scratch_address(Emitter *e, Op op) { return add_imm(e->b, e->shared, int_attr(op, MARK_SCRATCH, 0)); }

// An offset is thread ^ register. Bits that no thread sets can be added instead, and become an immediate.
Node *swizzled_address(Emitter *e, Node *base, const BitMap *threads, Node *thread, uint32_t offset) {
  Builder *b = e->b;
  uint32_t mixed = bitmap_span(threads);
  return add_imm(b, add(b, base, bit_xor(b, apply_bitmap(b, threads, thread), i32(b, offset & mixed))),
                 offset & ~mixed);
}

static Node *instruction_address(Emitter *e, Node *base, const SharedAccess *access, Node *thread, int reg) {
  uint32_t offset = bitmap_apply(&access->address.reg, (uint32_t)reg >> access->unit_bits);
  return swizzled_address(e, base, &access->address.thread, thread, offset);
}

static const char *matrix_recipe(Builder *b, const char *name, const SharedAccess *access, const char *more) {
  return FORMAT(
      b,
      "%s {%slayout = #nvvm.mma_layout<%s>, shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>, eltType = #nvvm.ld_st_matrix_elt_type<b16>}",
      name, more, access->kind == ACCESS_MATRIX ? "row" : "col");
}

static Node **load_as_planned(Emitter *e, Node *base, SharedAccess access, const Layout *layout, Ty ty,
                              Node *thread) {
  Builder *b = e->b;
  bool matrix = access.kind != ACCESS_VECTOR;
  int unit = 1 << access.unit_bits;
  Words words = words_for(b, ty, unit);
  const char *recipe =
      matrix ? matrix_recipe(b, "nvvm.ldmatrix", &access, FORMAT(b, "num = %d : i32, ", words.count))
             : FORMAT(b, "llvm.load {alignment = %d : i64}", access.unit_bytes);
  Type type =
      matrix && words.count > 1 ? uniform_struct_type(b, words.count, TY_I32) : type_of_words(b, words);
  if (matrix)
    need_ptx(e, PTX_LDMATRIX);
  Node **values = new_nodes(e, layout_registers(layout));
  for (int reg = 0; reg < layout_registers(layout); reg += unit) {
    Node *address = instruction_address(e, base, &access, thread, reg);
    Node *loaded = deferred(b, type, recipe, NODES(pointer_to(b, address, SPACE_SHARED)));
    if (matrix && words.count > 1)
      for (int i = 0; i < words.count; i++)
        words.at[i] = member_of(b, loaded, i, TY_I32);
    else
      split_into_words(b, loaded, words);
    unpack(b, words, ty, unit, values + reg);
  }
  return renamed(e, values, &access.layout, layout);
}

Node **load_shared(Emitter *e, Node *base, const BitMap *placement, const Layout *layout, Ty ty,
                   Node *thread) {
  SharedAccess access = shared_access(layout, placement, ty_bytes(ty), has_feature(e, FEAT_LDMATRIX));
  return load_as_planned(e, base, access, layout, ty, thread);
}

static void store_matrices(Builder *b, const char *recipe, Node *address, Words words) {
  Node *in[1 + VECTOR_BYTES / REGISTER_BYTES] = {address};
  for (int i = 0; i < words.count; i++)
    in[1 + i] = words.at[i];
  effect(b, TY_NONE, recipe, 1 + words.count, in);
}

// Only the threads that meet `condition` store; if it is NULL, those that are first to hold their elements.
// It must be the same across a warp, unless the layout leaves some lane idle.
void store_shared(Emitter *e, Node *base, const BitMap *placement, const Layout *layout, Node **values,
                  Node *condition) {
  enum { FEW_STORE_BITS = 2 };
  Builder *b = e->b;
  bool whole_warps = !(bitmap_idle(&layout->thread) & low_mask(LANE_BITS));
  SharedAccess access = shared_access(layout, placement, ty_bytes((Ty)values[0]->type),
                                      whole_warps && has_feature(e, FEAT_STMATRIX));
  bool matrix = access.kind != ACCESS_VECTOR;
  const char *recipe = matrix ? matrix_recipe(b, "nvvm.stmatrix", &access, "")
                              : FORMAT(b, "llvm.store {alignment = %d : i64}", access.unit_bytes);
  values = renamed(e, values, layout, &access.layout);
  if (!condition)
    condition = is_first_holder(e, layout);
  // A branch would keep the work before it apart from the work after it.
  bool is_predicated =
      !matrix && !is_true(condition) && layout->reg.bits - access.unit_bits <= FEW_STORE_BITS;
  Guard once = begin_guard(e, is_predicated ? always(e) : condition);
  for (int reg = 0, unit = 1 << access.unit_bits; reg < layout_registers(layout); reg += unit) {
    Words words = pack(b, unit, values + reg);
    Node *address = instruction_address(e, base, &access, e->thread, reg);
    if (is_predicated)
      predicated_shared_store(e, condition, address, words);
    else if (matrix)
      store_matrices(b, recipe, pointer_to(b, address, SPACE_SHARED), words);
    else
      effect(b, TY_NONE, recipe, NODES(words_as_one(b, words), pointer_to(b, address, SPACE_SHARED)));
  }
  end_guard(e, once);
}

Node *load_one_shared(Emitter *e, Node *address, Ty ty) {
  Words word = words_for(e->b, ty, 1);
  word.at[0] = deferred(e->b, word.ty, "llvm.load", NODES(pointer_to(e->b, address, SPACE_SHARED)));
  Node *value;
  unpack(e->b, word, ty, 1, &value);
  return value;
}

static Node *element_address(Emitter *e, Value view, Node *index) {
  return add(e->b, view_address(e, view), multiply_imm(e->b, index, ty_bytes(ty_of(view))));
}

void emit_count(Emitter *e, Op op) {
  Builder *b = e->b;
  Layout layout = layout_of(e->c, get_positions(op));
  for (int reg = 0; reg < layout_registers(&layout); reg++) {
    Node *counts = bit_and(b, nodes_of(e, get_mask(op))[reg], is_first_holder(e, &layout));
    effect(b, TY_NONE, assembly(b, "@$0 red.shared.add.u32 [$1], 1;", "b,r", true),
           NODES(counts, element_address(e, get_view(op), nodes_of(e, get_positions(op))[reg])));
  }
}

void emit_pick(Emitter *e, Op op) {
  Value view = get_view(op), indices = get_positions(op);
  Node **values = new_nodes(e, node_count(e, indices));
  for (int reg = 0; reg < node_count(e, indices); reg++)
    values[reg] =
        load_one_shared(e, element_address(e, view, nodes_of(e, indices)[reg]), ty_of(result_of(op)));
  bind_nodes(e, result_of(op), values);
}

void read_shared(Emitter *e, Op op) {
  Value view = get_view(op), tensor = result_of(op);
  BitMap placement = placement_of(view);
  Layout layout = layout_of(e->c, tensor);
  size_t earlier = e->b->deferred.count;
  bool may_read_for_others = has_feature(e, FEAT_LDMATRIX) && !is_per_thread(view);
  SharedAccess access = shared_access(&layout, &placement, ty_bytes(ty_of(tensor)), may_read_for_others);
  bind_nodes(e, tensor, load_as_planned(e, view_address(e, view), access, &layout, ty_of(tensor), e->thread));
  if (has_attr(op, ATTR_SPARING))
    e->b->deferred.count = earlier;
}

void write_shared(Emitter *e, Op op) {
  Value view = get_view(op), tensor = get_value(op);
  BitMap placement = placement_of(view);
  Layout layout = layout_of(e->c, tensor);
  store_shared(e, view_address(e, view), &placement, &layout, nodes_of(e, tensor), NULL);
}

Node **tell_the_others(Emitter *e, Op op, const Layout *layout, Node **values) {
  Ty ty = ty_of(result_of(op));
  BitMap placement = shared_linear(index_bits_of(result_of(op)), ty_bytes(ty));
  store_shared(e, scratch_address(e, op), &placement, layout, values, NULL);
  emit_barrier(e);
  return load_shared(e, scratch_address(e, op), &placement, layout, ty, e->thread);
}
