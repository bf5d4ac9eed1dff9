// Gathering and scattering rows with TMA. One instruction moves four rows of one panel, and is issued by the
// thread that has their numbers.
#include "Emit/Tma/tma.h"
#include "IR/descriptors.h"
#include "Layout/shared.h"

enum { GROUP = 1 << TMA_GATHER_BITS };

// Four rows of one panel.
typedef struct {
  Node **rows;
  Node *index; // Of its first element, in the tile.
  Node *map, *column, *address;
  uint32_t width;
} Box;

static Layout in_groups(const Emitter *e, Value rows) {
  Layout layout = layout_of(e->c, rows);
  for (int bit = 0; bit < TMA_GATHER_BITS; bit++)
    bitmap_move(&layout.reg, bitmap_find(&layout.reg, 1U << bit), bit);
  return layout;
}

static void for_each_box(Emitter *e, Op op, Node *signal,
                         void (*move)(Emitter *, Op, const Box *, Node *signal)) {
  Builder *b = e->b;
  Value view = get_view(op), descriptor = get_descriptor(op);
  Layout layout = in_groups(e, get_rows(op));
  Node **rows = nodes_in(e, get_rows(op), &layout);
  Shape tile = shape_of(view);
  BitMap placement = placement_of(view);
  int bytes = ty_bytes(ty_of(view)), row_bytes = shared_row_bytes(&tile, 1, bytes);
  Box box = {.map = nodes_of(e, descriptor)[last_field(tile.rank)], .width = (uint32_t)(row_bytes / bytes)};
  Guard holders = begin_guard(e, is_first_holder(e, &layout));
  for (int reg = 0; reg < layout_registers(&layout); reg += GROUP) {
    Node *row = add_imm(b, thread_index(e, &layout), bitmap_apply(&layout.reg, (uint32_t)reg));
    Node *in_first_panel = add(b, view_address(e, view), multiply_imm(b, row, row_bytes));
    for (uint32_t column = 0; column < 1U << tile.bits[1]; column += box.width) {
      box.rows = rows + reg;
      box.index = add_imm(b, shift(b, row, tile.bits[1]), column);
      box.column = add_imm(b, scalar_of(e, operand_at(get_indices(op), 1)), column);
      box.address = add_imm(b, in_first_panel, shared_unswizzled(&placement, column));
      move(e, op, &box, signal);
    }
  }
  end_guard(e, holders);
}

static void gather_box(Emitter *e, Op load, const Box *box, Node *signal) {
  (void)load;
  const char *text = "cp.async.bulk.tensor.2d.tile::gather4.shared::cta.global.mbarrier::complete_tx::bytes "
                     "[$0], [$1, {$2, $3, $4, $5, $6}], [$7];";
  effect(e->b, TY_NONE, assembly(e->b, text, "r,l,r,r,r,r,r,r,~{memory}", true),
         NODES(box->address, box->map, box->column, box->rows[0], box->rows[1], box->rows[2], box->rows[3],
               signal));
}

void gather_rows(Emitter *e, Op load, Node *signal) { for_each_box(e, load, signal, gather_box); }

// A store's coordinates must not be negative. Such a row is as far outside the tensor as the last possible
// one.
static void scatter_box(Emitter *e, Op store, const Box *box, Node *signal) {
  (void)signal;
  Builder *b = e->b;
  Node *rows[GROUP];
  for (int i = 0; i < GROUP; i++)
    rows[i] = pure(b, TY_I32, "llvm.intr.umin", NODES(box->rows[i], i32(b, INT32_MAX)));
  Node *is_ragged = crosses_ragged_edge(e, store, box->column, box->width);
  Node *is_at_edge = bit_or(b, is_ragged, compare(b, CMP_SLT, box->column, i32(b, 0)));
  Guard inside = begin_guard(e, bit_not(b, is_at_edge));
  const char *text =
      "cp.async.bulk.tensor.2d.tile::scatter4.global.shared::cta.bulk_group [$0, {$1, $2, $3, $4, $5}], [$6];";
  effect(b, TY_NONE, assembly(b, text, "l,r,r,r,r,r,r,~{memory}", true),
         NODES(box->map, box->column, rows[0], rows[1], rows[2], rows[3], box->address));
  end_guard(e, inside);
  if (equals(is_at_edge, 0))
    return;
  Guard edge = begin_guard(e, is_at_edge);
  scatter_ragged_edge(e, store, rows, box->index, box->width);
  end_guard(e, edge);
}

// The barrier keeps the first warp from replacing the map while another has yet to use it.
void scatter_rows(Emitter *e, Op store) {
  for_each_box(e, store, NULL, scatter_box);
  statement(e->b, "nvvm.cp.async.bulk.commit.group");
  if (get_token(store).ptr)
    return;
  wait_for_stores(e, false);
  if (!is_parameter(get_descriptor(store)))
    emit_barrier(e);
}
