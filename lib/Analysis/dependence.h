// Whether two accesses to global memory can touch the same byte. Every pass that moves, overlaps or splits
// accesses asks here, so that a program behaves as if its ops ran one after another.
//
// Nothing is taken on trust. Different parameters may overlap, a loaded pointer may lead anywhere, and a
// stride may be zero. What tells accesses apart is arithmetic on their addresses (linear.h), or the caller's
// promise (distinct.h).
#ifndef DOTPTX_ANALYSIS_DEPENDENCE_H
#define DOTPTX_ANALYSIS_DEPENDENCE_H

#include "Analysis/effects.h"
#include "Analysis/linear.h"
#include "Analysis/roots.h"
#include "IR/findings.h"

// What one op may touch. It describes the op as it was when this was made.
typedef struct {
  Op op;
  bool accesses, writes, acquires, releases; // As in effects.h.
  bool by_tma;
  Roots roots;
  Linear address;    // Through pointers.
  int element_bytes; // 0 for a descriptor.
  bool has_owners;   // Each element is touched by one thread only,
  BitMap owners;     // which this gives: from a thread's number to the index of its first element.
} Footprint;

Footprint footprint_of(const Compile *c, Op op);

typedef enum {
  MEET_NEVER, // Or their order makes no difference, as for two loads or two atomic additions.
  MEET_IN_ONE_THREAD,
  MEET_IF_ROWS_OVERLAP, // At different coordinates of one descriptor, whose strides decide.
  MEET_PERHAPS,
} Meeting;

// With `loop`, which holds both, `earlier` ran on an earlier trip of that.
Meeting meeting_of(const Footprint *earlier, const Footprint *later, Op loop);

// Whether the access, on two trips of `loop`, can meet itself only at the same element of its tile. With a
// descriptor, that is so unless its rows overlap.
bool meets_itself_in_place(const Footprint *access, Op loop);

// Whether the caller has promised that the two do not meet. The launch must then check it, so ask last.
bool take_promise(Compile *c, const Footprint *a, const Footprint *b);
bool is_promise_taken(const Footprint *a, const Footprint *b); // Already, so that it costs nothing more.

// Whether `later` must not start before `earlier` has ended, whichever threads do them: because they may
// meet, or because one of them synchronises.
bool must_follow(Compile *c, const Footprint *earlier, const Footprint *later, Op loop);
Reason why_ordered(Arena *arena, const Footprint *earlier, const Footprint *load); // If it must, in a loop.
Reason why_not_passed(Arena *arena, Op op); // Of an op that synchronises, by the loads of its loop.

#endif
