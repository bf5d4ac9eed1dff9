// The 64-bit descriptors by which wgmma and tcgen05 find an operand in shared memory.
//
// The hardware sees a tile as groups of 8 rows, each row 16 to 128 bytes long. A descriptor has the address
// of the first group, the kind of swizzle, and two distances that the PTX manual calls the leading and the
// stride offset. One is to the next 8 rows and the other to the next panel, and all are read off the
// placement here.
#include "Emit/Mma/generations.h"
#include "Layout/shared.h"

enum {
  UNIT_BITS = 4,
  ADDRESS_MASK = 0x3fff,
  LEADING_OFFSET_SHIFT = 16
}; // Addresses and offsets count in 16 bytes.

uint32_t operand_index(const MmaPlan *plan, MmaOperand which, int dim, int position) {
  uint32_t index = 0;
  for (int bit = 0; position >> bit; bit++)
    if (position >> bit & 1)
      index |= operand_basis(&plan->dot, which, dim, bit);
  return index;
}

Node *accumulates(Emitter *e, Op mma, int k) {
  if (k > 0)
    return always(e);
  Value condition = get_accumulates(mma);
  return condition.ptr ? scalar_of(e, condition) : constant(e->b, TY_I1, !has_attr(mma, ATTR_OVERWRITE));
}

MatrixDescriptor describe_matrix(Emitter *e, const MmaPlan *plan, Op mma, MmaOperand which,
                                 const uint32_t swizzle_codes[4], const BitMap *warps) {
  Builder *b = e->b;
  Value view = mma_operand(mma, which);
  MatrixDescriptor matrix = {.placement = placement_of(view)};
  int bytes = ty_bytes(ty_of(view)), across = outer_dim(which);
  matrix.transposed =
      shared_unswizzled(&matrix.placement, operand_index(plan, which, DIM_K, 1)) != (uint32_t)bytes;
  int along_row = matrix.transposed ? across : DIM_K, down = matrix.transposed ? DIM_K : across;
  uint32_t row_bytes = shared_unswizzled(&matrix.placement, operand_index(plan, which, down, 1));
  uint32_t next_rows = SWIZZLE_ROWS * row_bytes;
  uint32_t next_panel =
      shared_unswizzled(&matrix.placement, operand_index(plan, which, along_row, (int)row_bytes / bytes));
  uint32_t leading = next_panel, stride = next_rows;
  if (row_bytes <= VECTOR_BYTES) { // With no swizzle the two fields change places.
    leading = next_rows;
    stride = next_panel;
  } else if (!matrix.transposed) { // Along K, one instruction never leaves a swizzled row.
    leading = VECTOR_BYTES;
  }
  matrix.high = swizzle_codes[log2_of(row_bytes / VECTOR_BYTES)] | stride >> UNIT_BITS;

  Op alloc = definer(buffer_of(view));
  matrix.start = add_imm(b, and_imm(b, shift(b, e->shared, -UNIT_BITS), ADDRESS_MASK),
                         (int_attr(alloc, ATTR_OFFSET, 0) >> UNIT_BITS) +
                             (leading >> UNIT_BITS << LEADING_OFFSET_SHIFT));
  if (warps) {
    BitMap offsets = *warps;
    for (int bit = 0; bit < offsets.bits; bit++)
      offsets.image[bit] = shared_unswizzled(&matrix.placement, offsets.image[bit]) >> UNIT_BITS;
    matrix.start = add(b, matrix.start, apply_bitmap(b, &offsets, e->warp));
  }
  if (get_slot(definer(view)).ptr)
    matrix.start = add(b, matrix.start,
                       multiply_imm(b, scalar_of(e, get_slot(definer(view))),
                                    int_attr(alloc, ATTR_SLOT_SIZE, 0) >> UNIT_BITS));
  return matrix;
}

// A chunk's lines are 16 bytes long, and follow one another.
MatrixDescriptor describe_scales(Emitter *e, Value view, const uint32_t swizzle_codes[4]) {
  return (MatrixDescriptor){.start =
                                and_imm(e->b, shift(e->b, view_address(e, view), -UNIT_BITS), ADDRESS_MASK),
                            .placement = placement_of(view),
                            .high = swizzle_codes[0] | SWIZZLE_ROWS * VECTOR_BYTES >> UNIT_BITS};
}

Node *matrix_descriptor_at(Emitter *e, const MatrixDescriptor *matrix, uint32_t index) {
  Builder *b = e->b;
  Node *low = add_imm(b, matrix->start, shared_unswizzled(&matrix->placement, index) >> UNIT_BITS);
  return bitcast(b, make_vector(b, NODES(low, i32(b, matrix->high))), TY_I64);
}
