#include "Emit/Memory/rows.h"

#include "Layout/shared.h"

Rows rows_like(const Rows *rows, const Layout *layout) {
  return (Rows){rows->e, rows->op, rows->width, *layout,
                new_nodes(rows->e, rows->width * layout_registers(layout))};
}

Node **column(const Rows *rows, int index) {
  Node **nodes = new_nodes(rows->e, layout_registers(&rows->layout));
  for (int reg = 0; reg < layout_registers(&rows->layout); reg++)
    nodes[reg] = row(rows, reg)[index];
  return nodes;
}

void set_column(const Rows *rows, int index, Node *const *nodes) {
  for (int reg = 0; reg < layout_registers(&rows->layout); reg++)
    row(rows, reg)[index] = nodes[reg];
}

Rows operand_rows(Emitter *e, Op op) {
  Layout layout = layout_of(e->c, first_src(op));
  Rows rows = rows_like(&(Rows){.e = e, .op = op, .width = get_srcs(op).count}, &layout);
  for (int i = 0; i < rows.width; i++)
    set_column(&rows, i, nodes_of(e, operand_at(get_srcs(op), i)));
  return rows;
}

void combine(const Rows *rows, Node **earlier, Node **later, Node **out) {
  Node **arguments = new_nodes(rows->e, 2 * rows->width);
  for (int i = 0; i < rows->width; i++) {
    arguments[i] = earlier[i];
    arguments[rows->width + i] = later[i];
  }
  call_region(rows->e, rows->op, arguments, out);
}

static int with_bit_inserted(int number, int bit, bool value) {
  int low = (int)low_mask(bit);
  return (number & low) | (value ? low + 1 : 0) | (number & ~low) << 1;
}

Rows fold_register_bit(const Rows *rows, int bit, bool reverse) {
  Layout layout = rows->layout;
  bitmap_remove(&layout.reg, bit);
  Rows folded = rows_like(rows, &layout);
  for (int reg = 0; reg < layout_registers(&layout); reg++)
    combine(rows, row(rows, with_bit_inserted(reg, bit, reverse)),
            row(rows, with_bit_inserted(reg, bit, !reverse)), row(&folded, reg));
  return folded;
}

Rows from_lane(const Rows *rows, const char *kind, Node *lane) {
  Rows other = rows_like(rows, &rows->layout);
  for (int i = 0; i < rows->width * layout_registers(&rows->layout); i++)
    other.nodes[i] = shuffle(rows->e, rows->nodes[i], kind, lane);
  return other;
}

static int round_trip_cost(const Emitter *e, const BitMap *placement, const Layout *from, const Layout *to,
                           int bytes) {
  bool whole_warps = !(bitmap_idle(&from->thread) & low_mask(LANE_BITS));
  SharedAccess write = shared_access(from, placement, bytes, whole_warps && has_feature(e, FEAT_STMATRIX));
  SharedAccess read = shared_access(to, placement, bytes, has_feature(e, FEAT_LDMATRIX));
  return shared_access_cost(&write) + shared_access_cost(&read);
}

static BitMap place_rows(const Rows *rows, const Layout *to, const BitMap *order, int bytes) {
  BitMap spread = shared_scratch(&rows->layout, to, bytes, false, false);
  if (!order)
    return spread;
  BitMap linear = shared_linear(__builtin_popcount(bitmap_span(order)), bytes),
         in_order = bitmap_compose(&linear, order);
  bool collides = round_trip_cost(rows->e, &spread, &rows->layout, to, bytes) <
                  round_trip_cost(rows->e, &in_order, &rows->layout, to, bytes);
  return collides ? spread : in_order;
}

Rows exchange_rows(const Rows *rows, const Layout *to, const BitMap *order) {
  Emitter *e = rows->e;
  BitMap *placements = NEW(e->c->arena, BitMap, rows->width);
  Node **bases = new_nodes(e, rows->width + 1);
  bases[0] = scratch_address(e, rows->op);
  for (int i = 0; i < rows->width; i++) {
    Value src = operand_at(get_srcs(rows->op), i);
    placements[i] = place_rows(rows, to, order, ty_bytes(ty_of(src)));
    store_shared(e, bases[i], &placements[i], &rows->layout, column(rows, i), NULL);
    bases[i + 1] = add_imm(e->b, bases[i], exchanged_bytes(&rows->layout, src));
  }
  emit_barrier(e);
  Rows all = rows_like(rows, to);
  for (int i = 0; i < rows->width; i++)
    set_column(
        &all, i,
        load_shared(e, bases[i], &placements[i], to, ty_of(operand_at(get_srcs(rows->op), i)), e->thread));
  return all;
}
