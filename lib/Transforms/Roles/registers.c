// Shares an SM's registers among its blocks, and a block's between the workers and the other roles.
#include "Analysis/pressure.h"
#include "Layout/tensor_memory.h"
#include "Transforms/Roles/roles.h"

// ptxas keeps an address for each copy of a trip.
int loader_registers(OpList producers) {
  enum { COPY_BYTES = 16, ADDRESS_REGISTERS = 2 };
  int copies = 0;
  FOR_EACH (op, producers)
    if (kind_of(op) == OP_COPY)
      copies += (ty_bytes(ty_of(get_view(op))) << index_bits_of(get_view(op))) /
                (COPY_BYTES * WARPGROUP << LANE_BITS);
  return copies ? FEWEST_REGISTERS + REGISTER_STEP + round_up(ADDRESS_REGISTERS * copies, REGISTER_STEP)
                : FEWEST_REGISTERS;
}

static int registers_of_roles(Compile *c, Op fork) {
  int most = FEWEST_REGISTERS;
  FOR_EACH_OF_KIND (loop, c, fork, OP_FOR) {
    OpList trip = {0};
    FOR_EACH_OP (op, body_of(loop))
      PUSH(c->arena, trip, op);
    most = max_int(most, loader_registers(trip));
  }
  return most;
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
int least_at_launch(Compile *c, Op func) {
  int most = 0;
  FOR_EACH_OF_KIND (mma, c, func, OP_MMA)
    most = max_int(most, operand_registers(c, mma));
  return most + REGISTERS_BESIDE_OPERAND;
}

int workers_need(Compile *c, Op func) {
  return min_int(registers_needed(c->arena, body_of(func)), MOST_TRADED_REGISTERS - FEWEST_REGISTERS);
}

// As many blocks share an SM as still leave the workers what they need. There are none if the roles do not
// fit.
RegisterShare plan_registers(const Compile *c, BlockDemand workers, int others, int theirs,
                             int least_at_launch) {
  int warps = (int)workers.warps,
      cap = c->options.max_registers ? (int)c->options.max_registers : MOST_REGISTERS;
  for (int blocks = max_int((int)target_occupancy(c->options.target, workers).blocks, 1); blocks; blocks--) {
    int threads = blocks * (warps + others) << LANE_BITS;
    int at_launch = round_down(min_int(SM_REGISTERS / threads, cap), REGISTER_STEP);
    int ours = round_down(at_launch + (at_launch - theirs) * others / warps, REGISTER_STEP);
    if (at_launch >= max_int(theirs, least_at_launch) &&
        (ours >= (int)workers.registers_per_thread || blocks == 1))
      return (RegisterShare){blocks, at_launch, min_int(ours, MOST_TRADED_REGISTERS)};
  }
  return (RegisterShare){0};
}

Reason share_registers(Compile *c, Op func, int shared_bytes, int tmem_columns) {
  Op fork = ops_of_kind(c->arena, func, OP_SPECIALIZE).at[0];
  int others = (int)int_attr(fork, ATTR_WARPS, 0), theirs = registers_of_roles(c, fork);
  BlockDemand workers = {c->options.num_warps, (uint32_t)workers_need(c, func), (uint32_t)shared_bytes,
                         (uint32_t)tmem_columns};
  RegisterShare share = plan_registers(c, workers, others, theirs, least_at_launch(c, func));
  if (!share.blocks)
    return too_few_registers(c);
  set_int(fork, ATTR_LAUNCH_REGISTERS, share.at_launch);
  set_int(fork, ATTR_REGISTERS, theirs);
  set_int(fork, ATTR_WORKER_REGISTERS, share.for_workers);
  note_switch(c, SWITCH_WARP_SPECIALIZE, loc_of(fork),
              "%d more warps load%s, and keep %d registers each so that the others can have %d", others,
              region_of(fork, ROLE_ISSUER).ptr ? " and issue MMAs" : "", theirs, share.for_workers);
  return NO_REASON;
}

Reason too_few_registers(const Compile *c) {
  return (Reason){"more warps would leave too few registers",
                  c->options.max_registers ? "allow more registers" : "fewer warps, or a narrower tile"};
}
