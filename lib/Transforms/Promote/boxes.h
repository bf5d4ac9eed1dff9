// A tile of pointers and its mask as a *box*: a corner, a stride along each of its two dimensions, and along
// each the run of lines that the mask leaves on. For the tile `a + (top + i) * stride + j` under the mask
// `top + i < m`, that is
//
//     corner   a + top * stride
//     strides  stride and 1
//     lines    from 0 to m - top, at most all of them; and all columns
//
// These are scalars of the IR, computed as the elements are, wrapping included. Whatever else they take for
// granted is a list of conditions for run time, such as that no 32-bit offset wraps inside the tile.
#ifndef DOTPTX_TRANSFORMS_PROMOTE_BOXES_H
#define DOTPTX_TRANSFORMS_PROMOTE_BOXES_H

#include "Analysis/ranges.h"
#include "IR/findings.h"
#include "IR/rewrite.h"

enum { BOX_RANK = 2 };

// The address follows `index` along `dim` only while that is below `limit`, as in `index % limit`. The box
// ends there, so it is right only if nothing sees what the tile holds beyond.
typedef struct {
  Value index, limit;
  int dim;
  BitMap elements; // From an index of the tile to one of `index`.
} Overhang;

typedef struct {
  Value corner;            // A pointer.
  Value strides[BOX_RANK]; // In elements, as i64.
  // As i32, each from 0 to the size of the tile. A null `first` is the tile's start, and a null `end` its
  // end.
  Value first[BOX_RANK], end[BOX_RANK];
  ValueList distances[BOX_RANK]; // From its start to each bound, however far.
  ValueList conditions;
  VEC(Overhang) overhangs;
} Box;

// For a tt.load or tt.store of a matrix. The scalars go before it, and are dead code if it is no box.
Reason create_box(Compile *c, Ranges *ranges, Op access, Box *box);

static inline Value create_is_multiple(Cursor at, Value x, int power_of_two) {
  Value zero = create_constant(at, type_of(x), 0);
  return create_compare(at, CMP_EQ, create_with(at, OP_ANDI, x, power_of_two - 1), zero);
}
bool may_divide_by_zero(Op op);

// In overhangs.c. Whether all that is computed from the lines beyond the limit is masked off in the end.
bool is_overhang_unseen(Compile *c, Value tile, const Overhang *overhang);

#endif
