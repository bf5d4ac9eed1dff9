// Keeps a block's accesses to global memory in program order. It runs once shared memory has its barriers,
// which mostly leave nothing to add. Three things can be missing between two accesses:
//
// - A TMA store may still be writing. Only the thread that issued it can wait for that.
// - TMA works through another proxy, and is ordered after threads' accesses only by a fence.
// - The two may be in different threads, which takes a barrier.
#include "Transforms/Order/order.h"
#include "Transforms/Order/ordering.h"

// The panels of one store do not meet, so the first speaks for the whole block.
static bool is_later_panel(const Footprint *access) {
  return access->by_tma && has_attr(access->op, ATTR_LATER_PANEL);
}

// Beyond these, other roles, blocks or programs go on, and may touch anything by any route.
static bool hands_over(const Footprint *later) { return later->releases || kind_of(later->op) == OP_SYNC; }

static bool is_barrier(Op op) { return kind_of(op) == OP_SYNC || kind_of(op) == OP_BARRIER; }

// A barrier or two outside the loops cost less than a check at every launch.
static bool is_spared_by_promise(const Hazard *hazard) {
  enum { CHEAP_BARRIERS = 2 };
  const int *added = hazard->context;
  if (loop_depth(hazard->place) || *added >= CHEAP_BARRIERS)
    return take_promise(hazard->c, hazard->earlier, hazard->later);
  return is_promise_taken(hazard->earlier, hazard->later);
}

static Op create_barrier(const Hazard *hazard) {
  int *added = hazard->context;
  ++*added;
  return create_effect(before(hazard->c, hazard->place), OP_SYNC, 0, NULL);
}

//===--- TMA stores in flight ---===//

static bool completes_stores(Op op, const Footprint *later) {
  if (kind_of(op) != OP_WAIT_STORES || !has_attr(op, ATTR_COMPLETE) || get_condition(op).ptr)
    return false;
  return later->by_tma || is_barrier(next_op(op));
}

static Meeting meeting_with_tma_store(const Hazard *hazard) {
  const Footprint *store = hazard->earlier, *later = hazard->later;
  if (!store->by_tma || !store->writes || is_later_panel(store) || is_later_panel(later))
    return MEET_NEVER;
  if (hands_over(later))
    return MEET_PERHAPS;
  Meeting meeting = meeting_of(store, later, hazard->loop);
  return meeting == MEET_NEVER || take_promise(hazard->c, store, later) ? MEET_NEVER : meeting;
}

static bool may_meet_tma_store(const Hazard *hazard) {
  return meeting_with_tma_store(hazard) == MEET_PERHAPS;
}

static void wait_for_tma_stores(const Hazard *hazard) {
  Cursor at = before(hazard->c, hazard->place);
  set_flag(create_effect(at, OP_WAIT_STORES, 0, NULL), ATTR_COMPLETE);
  if (!hazard->later->by_tma && !is_barrier(hazard->place))
    create_effect(at, OP_SYNC, 0, NULL);
}

static bool meets_if_rows_overlap(const Hazard *hazard) {
  return meeting_with_tma_store(hazard) == MEET_IF_ROWS_OVERLAP;
}

static void wait_if_rows_overlap(const Hazard *hazard) {
  Cursor at = before(hazard->c, hazard->place);
  Value overlap = create_rows_may_overlap(at, accessed_pointer(hazard->later->op));
  set_flag(create_effect(at, OP_WAIT_STORES, VALUES(overlap)), ATTR_COMPLETE);
}

//===--- The proxy ---===//

static bool has_global_fence(Op op, const Footprint *later) {
  (void)later;
  return has_attr(op, MARK_GLOBAL_FENCE);
}

static bool is_hidden_from_tma(const Hazard *hazard) {
  const Footprint *earlier = hazard->earlier, *later = hazard->later;
  bool leads_to_tma = later->by_tma ? !is_later_panel(later) : is_barrier(later->op);
  if (!leads_to_tma || earlier->by_tma)
    return false;
  // What the program has acquired, others may have stored. The kernel before it has ended, proxies and all.
  if (earlier->acquires)
    return kind_of(earlier->op) != OP_GRID_DEPENDENCY_WAIT && kind_of(earlier->op) != OP_BARRIER;
  if (!later->by_tma)
    return earlier->accesses;
  return meeting_of(earlier, later, hazard->loop) != MEET_NEVER && !is_spared_by_promise(hazard);
}

static void fence_for_tma(const Hazard *hazard) {
  Op barrier = is_barrier(hazard->place) ? hazard->place : hazard->barrier;
  if (is_null(barrier))
    barrier = create_barrier(hazard);
  set_flag(barrier, MARK_GLOBAL_FENCE);
}

//===--- Threads ---===//

static bool joins_threads(Op op, const Footprint *later) {
  (void)later;
  return has_barrier(op);
}

static bool is_by_first_thread(const Footprint *access) {
  return access->has_owners && !bitmap_span(&access->owners);
}

// A release speaks for what the whole block has done, and an acquire for what it will do.
static bool synchronises_for_others(const Footprint *earlier, const Footprint *later) {
  if (is_by_first_thread(earlier) && is_by_first_thread(later))
    return false;
  if (is_foreign(earlier->op) || is_foreign(later->op))
    return true;
  if (later->releases && earlier->accesses && earlier != later)
    return true;
  return earlier->acquires && earlier->has_owners && later->accesses;
}

static bool may_be_in_two_threads(const Hazard *hazard) {
  const Footprint *earlier = hazard->earlier, *later = hazard->later;
  // Every thread waits for a TMA load or a loader's copy, and so knows that all of it is over.
  if (earlier->by_tma || has_attr(earlier->op, ATTR_ROLE) || is_barrier(later->op))
    return false;
  if (synchronises_for_others(earlier, later))
    return true;
  return meeting_of(earlier, later, hazard->loop) == MEET_PERHAPS && !is_spared_by_promise(hazard);
}

static void add_barrier(const Hazard *hazard) { create_barrier(hazard); }

void order_global_memory(Compile *c, Op func) {
  static const Ordering with_tma[] = {
      {.orders = completes_stores, .conflict = may_meet_tma_store, .resolve = wait_for_tma_stores},
      {.orders = completes_stores, .conflict = meets_if_rows_overlap, .resolve = wait_if_rows_overlap},
      {.orders = has_global_fence, .conflict = is_hidden_from_tma, .resolve = fence_for_tma},
  };
  static const Ordering between_threads = {
      .orders = joins_threads, .conflict = may_be_in_two_threads, .resolve = add_barrier};
  int added = 0;
  if (has_attr(func, MARK_TMA))
    keep_order(c, func, COUNT_OF(with_tma), with_tma, &added);
  keep_order(c, func, 1, &between_threads, &added);
}
