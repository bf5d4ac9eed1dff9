// Code that only some threads run.
#include "Emit/Context/emitter.h"

Guard begin_guard(Emitter *e, Node *condition) {
  return is_true(condition) ? (Guard){0} : (Guard){true, begin_if(e->b, condition, false)};
}

void end_guard(Emitter *e, Guard guard) {
  if (guard.active)
    end_if(e->b, &guard.branch, 0, NULL);
}

Guard begin_one_lane(Emitter *e) {
  need_ptx(e, PTX_ELECT);
  return begin_guard(e, effect(e->b, TY_I1, "nvvm.elect.sync", 0, NULL));
}

Election begin_one_thread(Emitter *e, Node *condition) {
  Election election = {.warp = begin_guard(e, bit_and(e->b, is_first_warp(e), condition))};
  election.lane = begin_one_lane(e);
  return election;
}

void end_one_thread(Emitter *e, Election election) {
  end_guard(e, election.lane);
  end_guard(e, election.warp);
}
