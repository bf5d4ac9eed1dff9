// The parts of the promote-tma pass.
#ifndef DOTPTX_TRANSFORMS_PROMOTE_PROMOTE_H
#define DOTPTX_TRANSFORMS_PROMOTE_PROMOTE_H

#include "Layout/shared.h"
#include "Transforms/Promote/boxes.h"

enum { FAR, NEAR, ROWS, COLUMNS, MAP_RANK }; // The dimensions of a map: see tile_maps.c.

// What is known before the run of a box's corner and stride, and of its bounds along a row.
typedef enum { ALIGNED_PERHAPS, ALIGNED_AS_HOPED, ALIGNED_SURELY } Alignment;

// A load or a store that TMA could do.
typedef struct {
  Op access;
  Box box;
  int rows, columns; // The tile's dimensions: its columns are neighbours in memory.
  Alignment alignment;
  Value origin; // The parameter from which addresses are taken.
  Value coordinates[MAP_RANK], fits;
  Value starts_aligned; // Computed before its loop. Null if that is known, or cannot be told there.
} Candidate;

typedef VEC(Candidate) Candidates;

// In tile_maps.c.
Reason prepare_promotion(Compile *c, Ranges *ranges,
                         Candidate *it); // Given its access. It adds only scalars.
void promote(Compile *c, const Candidate *it);

// In payoff.c.
OpList loops_with_large_tiles(Compile *c, OpList loads);         // Of those that the loads are in.
Reason why_no_payoff(Compile *c, OpList loops);                  // In any of them.
Reason why_not_read_in_place(Compile *c, const Candidate *load); // By an MMA, from the buffer that TMA fills.

// In drift.c.
Reason why_tiles_may_misfit(const Candidate *load);

// In versions.c.
Value create_starts_aligned(Compile *c, const Candidate *it);
void keep_unpromoted_version(Compile *c, Op loop, Value is_aligned);

#endif
