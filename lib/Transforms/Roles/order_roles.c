// Channels let a loader run as far ahead of the workers as its rings allow. Where that would take one of its
// loads past a store that may meet it, or past a wait, all roles meet at a barrier first.
#include "Transforms/Order/ordering.h"
#include "Transforms/Roles/roles.h"

typedef struct {
  Map moved; // The ops that other roles do, or have a copy of.
  Reason obstacle;
} Roles;

bool is_for_every_role(Op op) { return kind_of(op) == OP_GRID_DEPENDENCY_WAIT || reaches_beyond_workers(op); }

static bool is_moved_load(const Hazard *hazard, const Footprint *access) {
  const Roles *roles = hazard->context;
  return access->accesses && map_get(&roles->moved, access->op.ptr);
}

static bool roles_meet_at(Op op, const Footprint *later) {
  (void)later;
  return kind_of(op) == OP_SYNC && has_attr(op, ATTR_ROLES);
}

// The workers wait for each copy and TMA load, so a later store can overtake only a role's ordinary loads.
static bool crosses_roles(const Hazard *hazard) {
  const Footprint *earlier = hazard->earlier, *later = hazard->later;
  bool may_run_ahead = is_moved_load(hazard, later) && !is_for_every_role(earlier->op);
  bool may_lag = is_moved_load(hazard, earlier) && kind_of(earlier->op) == OP_LOAD;
  return (may_run_ahead || may_lag) && must_follow(hazard->c, earlier, later, hazard->loop);
}

static void add_meeting(const Hazard *hazard) {
  Op barrier = create_effect(before(hazard->c, hazard->place), OP_SYNC, 0, NULL);
  set_flag(barrier, ATTR_ROLES);
  // place-sync will not see a role's own loads, which a TMA store may follow.
  if (is_moved_load(hazard, hazard->earlier) && has_attr(function_around(barrier), MARK_TMA))
    set_flag(barrier, MARK_GLOBAL_FENCE);
  if (!loop_depth(hazard->place) || !is_moved_load(hazard, hazard->later))
    return;
  note_finding(hazard->c, loc_of(hazard->later->op), ABOUT_PIPELINING, SLOW,
               "the loader waits here for the other warps on each trip",
               why_ordered(hazard->c->arena, hazard->earlier, hazard->later));
}

static bool never(Op op, const Footprint *later) {
  (void)op, (void)later;
  return false;
}

// Such code may hold a barrier for the whole block, which the other roles would never come to.
static bool follows_foreign_code(const Hazard *hazard) {
  return is_foreign(hazard->earlier->op) && is_moved_load(hazard, hazard->later);
}

static void give_up(const Hazard *hazard) {
  Roles *roles = hazard->context;
  roles->obstacle = (Reason){"impure assembly or an external call comes before the loads",
                             "is_pure=True, if it touches no memory"};
}

Reason order_roles(Compile *c, Op func) {
  static const Ordering orderings[] = {
      {.orders = never, .conflict = follows_foreign_code, .resolve = give_up},
      {.orders = roles_meet_at, .conflict = crosses_roles, .resolve = add_meeting, .outside_branches = true},
  };
  OpList assigned = {0};
  FOR_EACH_IN (op, c, func)
    if (has_attr(op, ATTR_ROLE) || is_for_every_role(op))
      PUSH(c->arena, assigned, op);
  Roles roles = {needed_for(c, assigned), NO_REASON};
  keep_order(c, func, COUNT_OF(orderings), orderings, &roles);
  return roles.obstacle;
}
