// Moves each role's ops into its region.
#include "Transforms/Roles/roles.h"

#include "IR/descriptors.h"

static bool belongs_to(Op op, Role role) {
  return int_attr(op, ATTR_ROLE, ROLE_WORKERS) == role || is_for_every_role(op);
}

static bool has_role(Compile *c, Op root, Role role) {
  FOR_EACH_IN (op, c, root)
    if (int_attr(op, ATTR_ROLE, ROLE_WORKERS) == role)
      return true;
  return false;
}

static void copy_kernel_for(Compile *c, Op fork, Role role) {
  Op exit = create_effect(start_region(c, fork, role), OP_EXIT, 0, NULL);
  Map mapping = {.arena = c->arena};
  for (Op op = next_op(fork); !is_terminator(op); op = next_op(op))
    clone_op(before(c, exit), op, &mapping);
}

static OpList ops_of_role(Compile *c, Op fork, Role role) {
  OpList ops = {0};
  FOR_EACH_IN (op, c, fork)
    if (!is_null(ancestor_in(region_of(fork, role), op)))
      PUSH(c->arena, ops, op);
  return ops;
}

// A loader is one warpgroup, so further warps' elements go to its registers.
static void fit_to_warpgroup(Value value) {
  Layout layout;
  if (!get_layout(value, &layout))
    return;
  while (layout.thread.bits > LANE_BITS + WARPGROUP_BITS) {
    uint32_t basis = layout.thread.image[--layout.thread.bits];
    if (basis)
      bitmap_push(&layout.reg, basis);
  }
  mlirValueSetType(value, type_with_layout(type_of(value), &layout));
}

static void fit_op_to_warpgroup(Op op) {
  for (int i = 0; i < result_count(op); i++)
    fit_to_warpgroup(result(op, i));
  for (int i = 0; kind_of(op) == OP_FOR && i < carried_count(op); i++)
    fit_to_warpgroup(carried_argument(op, i));
}

static Reason why_not_in_role(Arena *arena, Op op, Role role, bool whole_warpgroup) {
  OpKind kind = kind_of(op);
  if (belongs_to(op, role) || is_terminator(op))
    return NO_REASON;
  if (kind == OP_MAKE_TENSOR_DESCRIPTOR && loop_depth(op))
    return (Reason){"a loop makes a descriptor that loads in flight may still need",
                    "make it before the loop"};
  if (kind == OP_MAKE_TENSOR_DESCRIPTOR)
    return NO_REASON;
  Layout layout;
  bool simple = (is_pure(op) && !region_count(op) && kind != OP_CONVERT) || kind == OP_FOR || kind == OP_IF ||
                (kind == OP_LOAD && !is_volatile(op)) || has_attr(op, MARK_PROGRAMS) ||
                kind == OP_NEXT_PROGRAM;
  for (int i = 0; !whole_warpgroup && i < result_count(op); i++)
    simple &= !get_layout(result(op, i), &layout);
  if (simple)
    return NO_REASON;
  return (Reason){arena_format(arena, "an address or a loop's bound depends on the workers' results, at %s",
                               line_text(arena, loc_of(op))),
                  "compute it from scalars and plain loads"};
}

static Reason move_out(Compile *c, Op func, Op fork, bool copies) {
  OpList kept = {0};
  for (Role role = 0; role < ROLE_WORKERS; role++) {
    if (!has_role(c, func, role))
      continue;
    copy_kernel_for(c, fork, role);
    OpList ops = ops_of_role(c, fork, role);
    FOR_EACH (op, ops)
      if (belongs_to(op, role))
        PUSH(c->arena, kept, op);
  }
  keep_only(c, fork, kept);
  for (Role role = 0; role < ROLE_WORKERS && region_of(fork, role).ptr; role++) {
    OpList ops = ops_of_role(c, fork, role);
    FOR_EACH (op, ops) {
      Reason obstacle = why_not_in_role(c->arena, op, role, copies && role == ROLE_LOADER);
      if (obstacle.cause)
        return obstacle;
      fit_op_to_warpgroup(op);
    }
  }
  kept.count = 0;
  FOR_EACH_IN (op, c, func)
    if (has_effect(op) && (!has_attr(op, ATTR_ROLE) || is_within(op, fork)))
      PUSH(c->arena, kept, op);
  keep_only(c, func, kept);
  return NO_REASON;
}

// What has been put at the top of the kernel for the channels.
static bool is_shared_by_roles(Op op) {
  if (kind_of(op) == OP_ALLOC)
    return has_attr(op, ATTR_CHANNEL);
  return kind_of(op) == OP_SIGNALS || kind_of(op) == OP_TOKEN;
}

int loader_warps(Feeds feeds) {
  FOR_EACH_AT (feed, feeds)
    FOR_EACH (producer, feed->producers)
      if (kind_of(producer) == OP_COPY || moves_rows(producer))
        return WARPGROUP;
  return 1;
}

static void mark_turns(const Feed *feed) {
  FOR_EACH_OP (op, body_of(feed->loop))
    if (completion_of(op) == DONE_AT_GROUP_WAIT)
      set_flag(op, ATTR_IN_TURN);
}

Reason specialize(Compile *c, Op func, Feeds feeds) {
  int loaders = loader_warps(feeds);
  FOR_EACH_AT (feed, feeds)
    if (feed->takes_turns) {
      mark_turns(feed);
      note_switch(c, SWITCH_TAKE_TURNS, loc_of(feed->loop),
                  "one warpgroup multiplies while the next does its other work");
    }
  open_channels(c, feeds);
  Reason obstacle = order_roles(c, func);
  if (obstacle.cause)
    return obstacle;
  Op start = first_op(body_of(func));
  while (is_shared_by_roles(start))
    start = next_op(start);
  Op fork = create_with_regions(before(c, start), OP_SPECIALIZE, 0, NULL, 0, NULL, ROLE_WORKERS);
  mlirOperationSetLocation(fork, loc_of(feeds.at[0].loop));
  obstacle = move_out(c, func, fork, loaders == WARPGROUP);
  int warps = region_of(fork, ROLE_ISSUER).ptr ? loaders + 1 : loaders;
  set_int(fork, ATTR_LOADER_WARPS, loaders);
  set_int(fork, ATTR_WARPS, round_up(warps, WARPGROUP));
  FOR_EACH_AT (feed, feeds)
    if (!obstacle.cause && !is_null(feed->late))
      issue_late(c, feed->late);
  return obstacle;
}
