// The *slice* of some loads is the part of a loop's body that they need: the ops that compute their addresses
// and masks, and the carried values that those use. It can run on a copy of the loop's state of its own, some
// trips ahead of the rest. Past the loop's end, its loads are masked off.
#ifndef DOTPTX_TRANSFORMS_RINGS_SLICE_H
#define DOTPTX_TRANSFORMS_RINGS_SLICE_H

#include "Transforms/Rings/rings.h"

typedef struct {
  Compile *c;
  Op loop;
  MlirBlock body;
  Map needed;       // The ops of the body in the slice. Each of the loads maps to itself.
  int own_carried;  // How many values the loop carried when the slice was made,
  bool *carries;    // and which of those are in it.
  int distance;     // In trips.
  Value last_start; // A trip has a successor if its counter is below this.
  Reason obstacle;
} Slice;

// Where a slice has got to.
typedef struct {
  Value counter;
  Value exists;      // Whether the loop has that trip. Past the end the counter may wrap, so it cannot say.
  ValueList carried; // Those of the slice, and then any that the caller adds.
} SliceState;

Slice slice_for(Compile *c, Op loop, OpList producers);
// The state for the loop's first trip, of a slice that will run `distance` trips ahead.
SliceState start_slice(Slice *slice, int distance);
// Runs one trip of the slice and advances `state`. Its copies fill `slot`, unless that is null. Returns the
// clone of each value.
Map issue_slice(Cursor at, const Slice *slice, SliceState *state, Value slot);

// Makes a loop carry the state, which becomes its arguments. Returns the loop that replaces it.
Op carry_state(Compile *c, Op loop, SliceState *state);
// For that loop, whose state is carried from `first` on.
void yield_state(Op loop, int first, const SliceState *state);
SliceState state_after(Compile *c, Op loop); // It must carry nothing else.

OpList hopeful_among(Compile *c, OpList producers);

#endif
