// Accesses to global memory: how wide they can be, which layout coalesces them, and what they cost.
//
// One instruction moves up to 16 bytes, if they are neighbours, aligned to their size and under one mask.
// axis.h gives the step in memory for each bit of an element's index. So a vector of four floats is two
// register bits whose steps are 4 and 8 bytes, and a warp is coalesced if its lanes have the bits with the
// next larger steps.
#ifndef DOTPTX_ANALYSIS_ACCESS_H
#define DOTPTX_ANALYSIS_ACCESS_H

#include "Analysis/axis.h"
#include "Analysis/effects.h"
#include "IR/findings.h"

// `tile.width`: what to emit for an access that is wide only if its hopes hold (axis.h).
typedef enum {
  WIDTH_EITHER,    // A test, and both forms.
  WIDTH_WIDE,      // It is masked off where they fail.
  WIDTH_NARROW,    // It runs only where they fail.
  WIDTH_IF_WIDE,   // A test, and one form; another op has the other.
  WIDTH_IF_NARROW, // That other op.
} Width;

static inline Width width_of(Op access) { return (Width)int_attr(access, MARK_WIDTH, WIDTH_EITHER); }

typedef struct {
  Value pointer, mask; // The mask may be null.
  int element_bytes;
  int least_bytes, most_bytes; // That one instruction can move.
  int line_cost;               // For each line that an instruction touches.
  bool transposing;            // A copy whose neighbours in memory are not neighbours in the buffer.
  uint32_t interleaved; // Of a copy: index bits that stay within 16 bytes of the buffer, but leave a sector
                        // of memory.
  const Axis *address;
  uint32_t steady; // The index bits that one instruction may span: the mask does not depend on them.
} Access;

static inline bool is_copy(const Access *access) { return access->least_bytes == LEAST_COPY_BYTES; }

Access describe_access(const Compile *c, const AxisTable *axes, Op op);
// One instruction of a copy can move only elements that are neighbours in the buffer too.
void access_copies_into(Access *access, const BitMap *placement);
// Moves the registers that one instruction can cover to the front, and returns the logarithm of their number.
int access_vector_bits(const Access *access, Layout *layout);
int access_widest_bytes(const Access *access); // In the best layout.
BitMap access_order(const Access *access);     // The index bits, nearest in memory first.
Layout access_coalesced_layout(const Access *access, int thread_bits);
// Instructions and 32-byte sectors, per warp; negative if no instruction fits.
int access_cost(const Access *access, const Layout *layout);

// `tile.not_copied`: what keeps cp.async from doing a load.
typedef enum {
  COPY_POSSIBLE,
  COPY_NOT_ON_TARGET,
  COPY_TOO_NARROW,
  COPY_NOT_DATA,
  COPY_FILLS_OTHERWISE,
  COPY_UNCACHED,
} CopyObstacle;

CopyObstacle copy_obstacle(const Compile *c, Op load, int widest_bytes);
Reason why_not_copied(CopyObstacle obstacle);
// Buffers hold neither predicates nor pointers as loads give them.
static inline bool is_plain_data(Value value) { return ty_of(value) != TY_I1 && ty_of(value) != TY_POINTER; }

#endif
