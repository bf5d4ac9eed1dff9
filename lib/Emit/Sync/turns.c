// Warpgroups that issue their wgmmas at the same moment share the tensor cores, finish together, and then
// leave them idle together. In turns, one multiplies while the others do the rest of their trips.
//
// Each warpgroup has a named barrier. It waits there for its turn, and ends the turn by arriving at the next
// one's. The last warpgroup opens the first turn, and the first closes the last.
#include "Emit/Sync/sync.h"

static int warpgroup_count(const Emitter *e) { return (int)e->c->options.num_warps / WARPGROUP; }
static Node *own_warpgroup(Emitter *e) { return shift(e->b, e->warp, -WARPGROUP_BITS); }

static void wait_for_turn(Emitter *e) {
  emit_named_barrier(e->b, add_imm(e->b, own_warpgroup(e), FIRST_TURN_BARRIER), 2 * WARPGROUP);
}

static void pass_turn(Emitter *e) {
  Builder *b = e->b;
  Node *next = and_imm(b, add_imm(b, own_warpgroup(e), 1), warpgroup_count(e) - 1);
  effect(b, TY_NONE, assembly(b, "bar.arrive $0, $1;", "r,n", true),
         NODES(add_imm(b, next, FIRST_TURN_BARRIER), i32(b, 2 * WARPGROUP << LANE_BITS)));
}

static void in_one_warpgroup(Emitter *e, int number, void (*step)(Emitter *e)) {
  FOR_EACH_OF_KIND (mma, e->c, e->func, OP_MMA)
    if (has_attr(mma, ATTR_IN_TURN)) {
      Guard guard = begin_guard(e, compare(e->b, CMP_EQ, own_warpgroup(e), i32(e->b, number)));
      step(e);
      end_guard(e, guard);
      return;
    }
}

void open_turns(Emitter *e) { in_one_warpgroup(e, warpgroup_count(e) - 1, pass_turn); }
void close_turns(Emitter *e) { in_one_warpgroup(e, 0, wait_for_turn); }

void begin_turn(Emitter *e, Op mma) {
  if (!has_attr(mma, ATTR_IN_TURN) || e->has_turn)
    return;
  wait_for_turn(e);
  e->has_turn = true;
}

// A turn goes on to the next MMA only past what needs nothing more of the other warpgroups. They have
// released every slot that they release before it, so a wait for the loader is safe.
static bool turn_goes_on(Op mma) {
  Op op = next_op(mma);
  while (is_channel_wait(op) || (is_pure(op) && !has_attr(op, MARK_SCRATCH) && !region_count(op)))
    op = next_op(op);
  return kind_of(op) == OP_MMA && has_attr(op, ATTR_IN_TURN);
}

void end_turn(Emitter *e, Op mma) {
  if (!e->has_turn || turn_goes_on(mma))
    return;
  pass_turn(e);
  e->has_turn = false;
}
