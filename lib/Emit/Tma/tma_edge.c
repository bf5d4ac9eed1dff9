// TMA clips a store in units of 16 bytes, so where a row ends within one it also writes what lies after the
// row. The box that holds such an end is therefore left to the warp that issues TMA, which stores it element
// by element. A tensor whose rows are whole units pays for one test, and not even that if it is known.
#include "Emit/Tma/tma.h"
#include "IR/descriptors.h"
#include "Layout/shared.h"

static Node *row_length(const Emitter *e, Value descriptor) {
  return nodes_of(e, descriptor)[extent_field(descriptor_rank(descriptor) - 1)];
}

Node *crosses_ragged_edge(Emitter *e, Op store, Node *column, uint32_t width) {
  Builder *b = e->b;
  Value descriptor = get_descriptor(store);
  int unit = VECTOR_BYTES / ty_bytes(ty_of(get_view(store)));
  Value known = descriptor_field(descriptor, extent_field(descriptor_rank(descriptor) - 1));
  if (known.ptr && axis_of(&e->axes, known)->origin_alignment >= log2_of(unit))
    return constant(b, TY_I1, false);
  Node *length = row_length(e, descriptor);
  Node *is_ragged = compare(b, CMP_NE, and_imm(b, length, unit - 1), i32(b, 0));
  return bit_and(b, is_ragged, compare(b, CMP_ULT, subtract(b, length, column), i32(b, width)));
}

// `index` is the element's flat index in the tile. `row` is NULL but in a scatter.
static void store_element(Emitter *e, Op store, const Shape *tile, Node *index, Node *row, Node *enabled) {
  Builder *b = e->b;
  Value view = get_view(store), descriptor = get_descriptor(store);
  Node **fields = nodes_of(e, descriptor), *offset = constant(b, TY_I64, 0);
  for (int dim = 0; dim < tile->rank; dim++) {
    Node *start = scalar_of(e, operand_at(get_indices(store), dim));
    Node *within = shift(b, and_imm(b, index, shape_dim_mask(tile, dim)), -shape_first_bit(tile, dim));
    Node *coordinate = row && dim == 0 ? row : add(b, start, within);
    Node *wide = resize(b, coordinate, TY_I64, false);
    enabled = bit_and(b, enabled, compare(b, CMP_ULT, coordinate, fields[extent_field(dim)]));
    offset = add(b, offset,
                 dim == tile->rank - 1 ? wide : multiply(b, wide, fields[stride_field(tile->rank, dim)]));
  }
  Ty ty = ty_of(view);
  BitMap placement = placement_of(view);
  Node *value = load_one_shared(e, add(b, view_address(e, view), apply_bitmap(b, &placement, index)), ty);
  Node *address = add(b, fields[BASE_FIELD], multiply_imm(b, offset, ty_bytes(ty)));
  if (has_attr(store, ATTR_KIND))
    reduce_into_global(e, (int)int_attr(store, ATTR_KIND, 0), ir_descriptor_is_unsigned(type_of(descriptor)),
                       enabled, address, value);
  else
    predicated_access(e, FORMAT(b, "st.global.b%d", ty_bits(ty)), enabled, address, (Words){0},
                      pack(b, NODES(value)), NULL);
}

void store_ragged_edge(Emitter *e, Op store, const Shape *tile, uint32_t box_width) {
  Builder *b = e->b;
  Node *column = scalar_of(e, operand_at(get_indices(store), tile->rank - 1));
  uint32_t columns = shape_dim_mask(tile, tile->rank - 1);
  Node *crosses = crosses_ragged_edge(e, store, column, columns + 1);
  if (equals(crosses, 0))
    return;
  // From an element's number, among those of the boxes at the edge, to its index.
  BitMap spread = {0};
  bitmap_push_bits(&spread, box_width - 1);
  bitmap_push_bits(&spread, low_mask(shape_bits(tile)) & ~columns);
  Node *count = i32(b, 1 << spread.bits);

  Guard warp = begin_guard(e, bit_and(b, is_first_warp(e), crosses));
  Node *edge = and_imm(b, subtract(b, row_length(e, get_descriptor(store)), column), columns & -box_width);
  // The lane that issues TMA has waited for earlier stores, and the others must not start before that. Nor
  // may it go on before they have ended.
  effect(b, TY_NONE, "nvvm.bar.warp.sync", NODES(i32(b, -1)));
  Loop loop = begin_loop(b, NODES(i32(b, 0)));
  Node *number = add(b, loop.carried[0], and_imm(b, e->thread, low_mask(LANE_BITS)));
  store_element(e, store, tile, bit_or(b, apply_bitmap(b, &spread, number), edge), NULL,
                compare(b, CMP_ULT, number, count));
  Node *next = add_imm(b, loop.carried[0], 1 << LANE_BITS);
  end_loop(b, &loop, compare(b, CMP_ULT, next, count), NODES(next));
  // The rest of the kernel takes these accesses, in both memories, to have been TMA's.
  statement(b, "nvvm.fence.proxy {kind = #nvvm.proxy_kind<async>}");
  effect(b, TY_NONE, "nvvm.bar.warp.sync", NODES(i32(b, -1)));
  end_guard(e, warp);
}

void scatter_ragged_edge(Emitter *e, Op store, Node *const *rows, Node *index, uint32_t box_width) {
  Builder *b = e->b;
  Shape tile = shape_of(get_view(store));
  Loop loop = begin_loop(b, NODES(i32(b, 0)));
  stop_hoisting(b);
  for (int row = 0; row < 1 << TMA_GATHER_BITS; row++)
    store_element(e, store, &tile, add_imm(b, add(b, index, loop.carried[0]), row << tile.bits[1]), rows[row],
                  always(e));
  Node *next = add_imm(b, loop.carried[0], 1);
  statement(b, "%s", assembly(b, ".pragma \"nounroll\";", "", true));
  end_loop(b, &loop, compare(b, CMP_ULT, next, i32(b, box_width)), NODES(next));
  statement(b, "nvvm.fence.proxy {kind = #nvvm.proxy_kind<async>}");
}
