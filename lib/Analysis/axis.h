// What is known about how a tensor's values change from element to element. Facts are kept per bit of
// the flat index, so a reshape changes nothing. Pointers count in bytes. For a 2x4 tile of
// `p + row * stride + column` on floats, where `p` and `stride` are multiples of 16:
//
//     bit 0 (column 1)   exactly 4
//     bit 1 (column 2)   exactly 8
//     bit 2 (row 1)      not known, but a multiple of 64
//
// and the first element is a multiple of 16. So each row is one aligned vector.
//
// Arithmetic may wrap, so a step is exact modulo 2^32. An aligned run of elements never crosses a point of
// wrapping, and that is all that a wide access needs.
#ifndef DOTPTX_ANALYSIS_AXIS_H
#define DOTPTX_ANALYSIS_AXIS_H

#include "IR/ops.h"
#include "Support/map.h"

enum { STEP_FAR = 1 << 28 }; // The guess for a step of which nothing is known.

// What setting one index bit adds to the value.
typedef struct {
  int64_t size;  // Only a guess unless `exact`.
  int alignment; // The true step is a multiple of 1 << alignment.
  bool exact;
} Step;

typedef struct {
  int bits;
  int origin_alignment; // Of the value at index 0.
  Step step[MAX_BITS];
} Axis;

// Something that is not known of a value, but would be if its author said so.
typedef struct {
  Value value;
  int alignment;
  bool is_one; // As a factor.
} Assumption;

typedef VEC(Assumption) Assumptions;

typedef struct {
  Map facts;
  Map hopes; // Better ones, which hold if the test of every tile.natural on the way passes.
  Assumptions assumed;
} AxisTable;

AxisTable analyse_axes(Arena *arena, Op func);
AxisTable analyse_axes_assuming(Arena *arena, Op func, Assumptions assumed); // Only to give advice.
const Axis *axis_of(const AxisTable *table, Value value);                    // Hopes included.
const Axis *sure_axis_of(const AxisTable *table, Value value);
static inline AxisTable without_hopes(const AxisTable *table) { return (AxisTable){.facts = table->facts}; }
bool has_hopes(const AxisTable *table, Value value);
void find_hopes(Arena *arena, Value value, OpList *naturals); // Adds those that it rests on.

// Of every element in which the index bits in `zeros` are clear.
int axis_alignment(const Axis *axis, uint32_t zeros);
uint32_t axis_constant_bits(const Axis *axis);     // The index bits on which the value does not depend.
uint32_t axis_bits_without_wrap(const Axis *axis); // Those along which it stays in one aligned block.
// What tt.divisibility promises of a kernel's parameter, or 1.
uint32_t parameter_divisibility(Op func, int index);

#endif
