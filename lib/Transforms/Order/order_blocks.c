// The blocks that share a program each go at their own pace. Where one's access may meet another's, the
// cluster has a barrier between the two. This runs before the tiles are sliced.
#include "Transforms/Order/order.h"
#include "Transforms/Order/ordering.h"

static bool joins_blocks(Op op, const Footprint *later) {
  (void)later;
  return kind_of(op) == OP_SYNC && has_attr(op, ATTR_CLUSTER);
}

// An element of a tile is stored by the same block on every trip.
static Meeting meeting_across_blocks(const Hazard *hazard) {
  const Footprint *earlier = hazard->earlier, *later = hazard->later;
  Meeting meeting = meeting_of(earlier, later, hazard->loop);
  if (meeting == MEET_NEVER || meeting == MEET_IN_ONE_THREAD)
    return MEET_NEVER;
  if (earlier == later && meets_itself_in_place(later, hazard->loop))
    return is_descriptor_access(later->op) ? MEET_IF_ROWS_OVERLAP : MEET_NEVER;
  return take_promise(hazard->c, earlier, later) ? MEET_NEVER : meeting;
}

static bool are_both_stores(const Hazard *hazard) { return hazard->earlier->writes && hazard->later->writes; }

static bool load_may_meet(const Hazard *hazard) {
  return !are_both_stores(hazard) && meeting_across_blocks(hazard) != MEET_NEVER;
}

static bool stores_may_meet(const Hazard *hazard) { return meeting_across_blocks(hazard) == MEET_PERHAPS; }

static bool meets_if_rows_overlap(const Hazard *hazard) {
  return meeting_across_blocks(hazard) == MEET_IF_ROWS_OVERLAP;
}

static Op create_cluster_barrier(Cursor at) {
  Op barrier = create_effect(at, OP_SYNC, 0, NULL);
  set_flag(barrier, ATTR_CLUSTER);
  return barrier;
}

static void add_barrier(const Hazard *hazard) { create_cluster_barrier(before(hazard->c, hazard->place)); }

// The load may become a loader's.
static void add_barrier_for_every_role(const Hazard *hazard) {
  set_flag(create_cluster_barrier(before(hazard->c, hazard->place)), ATTR_ROLES);
}

static void add_barrier_if_rows_overlap(const Hazard *hazard) {
  Cursor at = before(hazard->c, hazard->place);
  Op branch = create_if(at, create_rows_may_overlap(at, accessed_pointer(hazard->later->op)), 0, NULL);
  Cursor inside = start_region(hazard->c, branch, REGION_THEN);
  create_cluster_barrier(inside);
  create_effect(inside, OP_YIELD, 0, NULL);
}

void order_blocks(Compile *c, Op func) {
  static const Ordering orderings[] = {
      {.orders = joins_blocks, .conflict = load_may_meet, .resolve = add_barrier_for_every_role},
      {.orders = joins_blocks, .conflict = stores_may_meet, .resolve = add_barrier},
      {.orders = joins_blocks, .conflict = meets_if_rows_overlap, .resolve = add_barrier_if_rows_overlap},
  };
  keep_order(c, func, COUNT_OF(orderings), orderings, NULL);
}
