#include "Emit/Memory/rows.h"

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

Rows from_other_lane(const Rows *rows, int bit) {
  Rows other = rows_like(rows, &rows->layout);
  for (int i = 0; i < rows->width * layout_registers(&rows->layout); i++)
    other.nodes[i] = shuffle(rows->e, rows->nodes[i], "bfly", i32(rows->e->b, 1 << bit));
  return other;
}
