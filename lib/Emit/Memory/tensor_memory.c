// Allocating tensor memory, and moving tensors between it and registers. A thread has one lane of it, and one
// instruction moves a run of that lane's 32-bit columns. Layout/tensor_memory.h has the layout that follows.
#include "Layout/tensor_memory.h"

#include "Emit/Memory/memory.h"

enum { HALF_WARP_BIT = 4 };

static Node *address_slot(Emitter *e) {
  return add_imm(e->b, e->shared, e->c->kernel.shared_bytes - TMEM_ADDRESS_BYTES);
}

static bool is_exclusive(const Emitter *e) { return e->c->kernel.tmem_columns > TMEM_MOST_SHARED_COLUMNS; }

// LLVM has no op for these.
static void emit_exclusive(Emitter *e, const char *verb, const char *rest, Node *address) {
  const char *text = FORMAT(e->b, "tcgen05.%s.exclusive.cta_group::%d.sync.aligned.%s, %u;", verb,
                            e->paired ? 2 : 1, rest, e->c->kernel.tmem_columns);
  effect(e->b, TY_NONE, assembly(e->b, text, "r,~{memory}", true), NODES(address));
}

void allocate_tensor_memory(Emitter *e) {
  Builder *b = e->b;
  Guard first = begin_guard(e, is_first_warp(e));
  if (is_exclusive(e))
    emit_exclusive(e, "alloc", "shared::cta.b32 [$0]", address_slot(e));
  else
    effect(b, TY_NONE, FORMAT(b, "nvvm.tcgen05.alloc {group = %s}", block_group(e)),
           NODES(pointer_to(b, address_slot(e), SPACE_SHARED), i32(b, e->c->kernel.tmem_columns)));
  statement(b, "nvvm.tcgen05.relinquish_alloc_permit {group = %s}", block_group(e));
  end_guard(e, first);
}

void find_tensor_memory(Emitter *e) {
  e->tensor_memory = shuffle(e, load_one_shared(e, address_slot(e), TY_I32), "idx", i32(e->b, 0));
}

void free_tensor_memory(Emitter *e) {
  Guard first = begin_guard(e, is_first_warp(e));
  if (is_exclusive(e))
    emit_exclusive(e, "dealloc", "b32 $0", e->tensor_memory);
  else
    effect(e->b, TY_NONE, FORMAT(e->b, "nvvm.tcgen05.dealloc {group = %s}", block_group(e)),
           NODES(pointer_to(e->b, e->tensor_memory, SPACE_TENSOR), i32(e->b, e->c->kernel.tmem_columns)));
  end_guard(e, first);
}

typedef struct {
  Layout layout;
  BitMap bytes;     // From a register to its byte in the lane.
  int per_column;   // Values.
  int run;          // Columns that one instruction moves.
  Node *base;       // This warp's.
  Node *half_split; // With 64 rows: the columns from the lower half of a warp to the upper.
  const char *shape;
} Transfer;

static Transfer plan_transfer(Emitter *e, Value view) {
  Builder *b = e->b;
  BitMap placement = placement_of(view), warps = {0};
  Transfer t = {.layout = tensor_memory_layout(&placement, thread_bits(e->c)), .per_column = 1, .run = 1};
  Layout addresses = layout_map(&t.layout, &placement);
  t.bytes = addresses.reg;
  while (t.per_column < layout_registers(&t.layout) &&
         bitmap_apply(&t.bytes, (uint32_t)t.per_column) < TMEM_COLUMN_BYTES)
    t.per_column *= 2;
  int widest = 1 << widest_operand_bits(thread_bits(e->c) - LANE_BITS, (int)e->c->options.max_registers);
  while (t.run < min_int(widest, TMEM_MOST_COLUMNS_AT_ONCE) &&
         bitmap_apply(&t.bytes, (uint32_t)(t.run * t.per_column)) == (uint32_t)t.run * TMEM_COLUMN_BYTES)
    t.run *= 2;
  for (int bit = LANE_BITS; bit < addresses.thread.bits; bit++)
    bitmap_push(&warps, bit < LANE_BITS + WARPGROUP_BITS ? (uint32_t)TMEM_LANE << bit
                                                         : addresses.thread.image[bit] / TMEM_COLUMN_BYTES);
  t.base = add(b, view_address(e, view), apply_bitmap(b, &warps, e->warp));
  if (addresses.thread.image[LANE_BITS] && addresses.thread.image[HALF_WARP_BIT] < TMEM_LANE)
    t.half_split = constant(b, TY_I64, addresses.thread.image[HALF_WARP_BIT] / TMEM_COLUMN_BYTES);
  t.shape = FORMAT(b, " {shape = #nvvm.tcgen05_ldst_shape<shape_%s>}", t.half_split ? "16x32bx2" : "32x32b");
  return t;
}

static Node *address_of(Emitter *e, const Transfer *t, int reg) {
  return pointer_to(e->b, add_imm(e->b, t->base, bitmap_apply(&t->bytes, (uint32_t)reg) / TMEM_COLUMN_BYTES),
                    SPACE_TENSOR);
}

void read_tensor_memory(Emitter *e, Op op) {
  Builder *b = e->b;
  Value tensor = result_of(op);
  Transfer transfer = plan_transfer(e, get_view(op)), *t = &transfer;
  Ty ty = ty_of(tensor);
  int count = layout_registers(&t->layout);
  Node **values = new_nodes(e, count);
  for (int reg = 0; reg < count; reg += t->run) {
    Words words = words_for(b, TY_I32, t->run);
    Node *in[] = {address_of(e, t, reg), t->half_split};
    split_into_words(b,
                     effect(b, type_of_words(b, words), FORMAT(b, "nvvm.tcgen05.ld%s", t->shape),
                            t->half_split ? 2 : 1, in),
                     words);
    for (int i = 0; i < t->run; i++)
      values[reg + i] = bitcast(b, resize(b, words.at[i], ty_integer(ty_bits(ty)), false), ty);
  }
  statement(b, "nvvm.tcgen05.wait {kind = #nvvm.tcgen05_wait<load>}");
  Layout own = layout_of(e->c, tensor);
  bind_nodes(e, tensor, renamed(e, values, &t->layout, &own));
}

static void write_columns(Emitter *e, Value tensor, const Transfer *t) {
  Builder *b = e->b;
  Node **values = nodes_in(e, tensor, &t->layout);
  uint32_t spare_warps = bitmap_idle(&t->layout.thread) >> LANE_BITS & ~low_mask(WARPGROUP_BITS);
  Guard once = begin_guard(e, compare(b, CMP_EQ, and_imm(b, e->warp, spare_warps), i32(b, 0)));
  for (int reg = 0; reg < layout_registers(&t->layout); reg += t->run * t->per_column) {
    Words words = words_for(b, TY_I32, t->run);
    for (int i = 0; i < t->run; i++)
      words.at[i] =
          resize(b, pack(b, t->per_column, values + reg + (ptrdiff_t)i * t->per_column).at[0], TY_I32, false);
    Node *in[] = {address_of(e, t, reg), words_as_one(b, words), t->half_split};
    effect(b, TY_NONE, FORMAT(b, "nvvm.tcgen05.st%s", t->shape), t->half_split ? 3 : 2, in);
  }
  end_guard(e, once);
}

// Whether a write to another buffer comes next, whose wait can then serve both.
static bool another_write_follows(Op write) {
  Op op = next_op(write);
  while (is_pure(op) || kind_of(op) == OP_ALLOC || is_read_from(op, SPACE_SHARED)) {
    if (has_attr(op, MARK_SCRATCH))
      return false;
    op = next_op(op);
  }
  return kind_of(op) == OP_WRITE && space_of(get_view(op)) == SPACE_TENSOR &&
         !same_value(buffer_of(get_view(op)), buffer_of(get_view(write)));
}

void write_tensor_memory(Emitter *e, Op op) {
  Transfer transfer = plan_transfer(e, get_view(op));

  write_columns(e, get_value(op), &transfer);
  if (!another_write_follows(op))
    statement(e->b, "nvvm.tcgen05.wait {kind = #nvvm.tcgen05_wait<store>}");
}
