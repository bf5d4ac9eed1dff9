// Moves each role's ops into its region, and shares out the registers.
#include "Transforms/Roles/roles.h"

#include "Analysis/pressure.h"
#include "IR/descriptors.h"
#include "Layout/tensor_memory.h"
#include "Target/occupancy.h"

enum { MOST_WORKERS = 16 }; // The next power of two would leave a block no room for more warps.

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
    return slot_count(result_of(op)) > 1 || has_attr(op, ATTR_CHANNEL);
  return kind_of(op) == OP_SIGNALS || kind_of(op) == OP_TOKEN;
}

Reason specialize(Compile *c, Op func, Feeds feeds) {
  if (c->options.num_warps < WARPGROUP || c->options.num_warps > MOST_WORKERS)
    return (Reason){"it needs 4, 8 or 16 warps",
                    c->options.num_warps < WARPGROUP ? "num_warps=4" : "num_warps=16"};
  bool copies = false; // Or gathers, which take a warpgroup too.
  FOR_EACH_AT (feed, feeds)
    FOR_EACH (producer, feed->producers)
      copies |= kind_of(producer) == OP_COPY || moves_rows(producer);
  open_channels(c, feeds);
  Reason obstacle = order_roles(c, func);
  if (obstacle.cause)
    return obstacle;
  Op start = first_op(body_of(func));
  while (is_shared_by_roles(start))
    start = next_op(start);
  Op fork = create_with_regions(before(c, start), OP_SPECIALIZE, 0, NULL, 0, NULL, ROLE_WORKERS);
  mlirOperationSetLocation(fork, loc_of(feeds.at[0].loop));
  obstacle = move_out(c, func, fork, copies);
  int loaders = copies ? WARPGROUP : 1, warps = region_of(fork, ROLE_ISSUER).ptr ? loaders + 1 : loaders;
  set_int(fork, ATTR_LOADER_WARPS, loaders);
  set_int(fork, ATTR_WARPS, round_up(warps, WARPGROUP));
  return obstacle;
}

// ptxas keeps an address for each copy of a trip.
static int loader_registers(Compile *c, Op fork) {
  enum { COPY_BYTES = 16, ADDRESS_REGISTERS = 2 };
  int most = 0;
  FOR_EACH_OF_KIND (loop, c, fork, OP_FOR) {
    int copies = 0;
    FOR_EACH_OP (op, body_of(loop))
      if (kind_of(op) == OP_COPY)
        copies += (ty_bytes(ty_of(get_view(op))) << index_bits_of(get_view(op))) /
                  (COPY_BYTES * WARPGROUP << LANE_BITS);
    most = max_int(most, copies);
  }
  return most ? FEWEST_REGISTERS + REGISTER_STEP + round_up(ADDRESS_REGISTERS * most, REGISTER_STEP)
              : FEWEST_REGISTERS;
}

// Of the widest instruction that an MMA brings with it.
static int operand_registers(Compile *c, Op mma) {
  enum { FRAGMENTS = 32 };
  switch (completion_of(mma)) {
  case DONE_AT_GROUP_WAIT: return (1 << get_plan(c, mma).n_bits) / 2;
  case DONE_AT_SIGNAL: return TMEM_MOST_COLUMNS_AT_ONCE;
  default: return FRAGMENTS;
  }
}

// ptxas refuses an instruction that would not fit in the registers that the kernel starts with.
static int least_at_launch(Compile *c, Op func) {
  int most = 0;
  FOR_EACH_OF_KIND (mma, c, func, OP_MMA)
    most = max_int(most, operand_registers(c, mma));
  return most + REGISTERS_BESIDE_OPERAND;
}

static int workers_need(Compile *c, Op func) {
  return min_int(registers_needed(c->arena, body_of(func)), MOST_TRADED_REGISTERS - FEWEST_REGISTERS);
}

int blocks_without_roles(Compile *c, Op func, int shared_bytes) {
  BlockDemand plain = {c->options.num_warps, (uint32_t)workers_need(c, func), (uint32_t)shared_bytes, 0};
  return max_int((int)target_occupancy(c->options.target, plain).blocks, 1);
}

// As many blocks share an SM as still leave the workers what they need.
Reason share_registers(Compile *c, Op func, int shared_bytes) {
  Op fork = ops_of_kind(c->arena, func, OP_SPECIALIZE).at[0];
  int workers = (int)c->options.num_warps, others = (int)int_attr(fork, ATTR_WARPS, 0);
  int needed = workers_need(c, func);
  int theirs = loader_registers(c, fork),
      cap = c->options.max_registers ? (int)c->options.max_registers : MOST_REGISTERS;
  for (int blocks = blocks_without_roles(c, func, shared_bytes); blocks; blocks--) {
    int threads = blocks * (workers + others) << LANE_BITS;
    int at_launch = round_down(min_int(SM_REGISTERS / threads, cap), REGISTER_STEP);
    int ours = round_down(at_launch + (at_launch - theirs) * others / workers, REGISTER_STEP);
    if (at_launch < max_int(theirs, least_at_launch(c, func)) || (ours < needed && blocks > 1))
      continue;
    set_int(fork, ATTR_LAUNCH_REGISTERS, at_launch);
    set_int(fork, ATTR_REGISTERS, theirs);
    set_int(fork, ATTR_WORKER_REGISTERS, min_int(ours, MOST_TRADED_REGISTERS));
    note_switch(c, SWITCH_WARP_SPECIALIZE, loc_of(fork),
                "%d more warps load%s, and keep %d registers each so that the others can have %d", others,
                region_of(fork, ROLE_ISSUER).ptr ? " and issue MMAs" : "", theirs,
                min_int(ours, MOST_TRADED_REGISTERS));
    return NO_REASON;
  }
  return (Reason){"more warps would leave too few registers",
                  c->options.max_registers ? "allow more registers" : "fewer warps, or a narrower tile"};
}
