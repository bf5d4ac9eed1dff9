// What is known about how a tensor's values change from element to element. Facts are kept per bit of
// the flat index, so a reshape changes nothing. Pointers count in bytes.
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

typedef struct {
  Map facts;
} AxisTable;

AxisTable analyse_axes(Arena *arena, Op func);
const Axis *axis_of(const AxisTable *table, Value value);
// Of every element in which the index bits in `zeros` are clear.
int axis_alignment(const Axis *axis, uint32_t zeros);
uint32_t axis_constant_bits(const Axis *axis); // The index bits on which the value does not depend.
// What tt.divisibility promises of a kernel's parameter, or 1.
uint32_t parameter_divisibility(Op func, int index);

#endif
