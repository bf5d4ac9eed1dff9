// Warps with roles of their own.
#include "Emit/Kernel/kernel.h"

static bool has_barrier_for_workers_of_cluster(const Emitter *e) {
  FOR_EACH_OF_KIND (barrier, e->c, e->func, OP_SYNC)
    if (has_attr(barrier, ATTR_CLUSTER) && !has_attr(barrier, ATTR_ROLES))
      return true;
  return false;
}

static void set_registers(Emitter *e, Op fork, AttrName name, const char *action) {
  int count = (int)int_attr(fork, name, 0);
  need_ptx(e, PTX_SETMAXNREG);
  statement(e->b, "nvvm.setmaxregister {regCount = %d : i32, action = #nvvm<action %s>}", count, action);
}

// In a role, threads and warps are numbered from its first.
static void emit_role(Emitter *e, MlirBlock block, int first, int warps, Node *wanted) {
  Builder *b = e->b;
  Node *thread = e->thread, *warp = e->warp, ***counters = save_counters(e);
  Node *place = add_imm(b, warp, -first);
  Guard guard = begin_guard(e, bit_and(b, wanted, compare(b, CMP_ULT, place, i32(b, warps))));
  e->thread = and_imm(b, thread, (warps << LANE_BITS) - 1);
  e->warp = warps > 1 ? place : i32(b, 0);
  e->in_role = true;
  start_lagging(e);
  e->emit_block(e, block);
  stop_lagging(e);
  e->in_role = false;
  end_guard(e, guard);
  e->thread = thread;
  e->warp = warp;
  restore_counters(e, counters);
}

void emit_specialize(Emitter *e, Op op) {
  Builder *b = e->b;
  int workers = (int)e->c->options.num_warps, loaders = (int)int_attr(op, ATTR_LOADER_WARPS, 0);
  bool trade = int_attr(op, ATTR_WORKER_REGISTERS, 0) > int_attr(op, ATTR_LAUNCH_REGISTERS, 0);
  if (!e->c->kernel.tmem_columns) // Allocating that has had the barrier.
    emit_barrier_for_all(e);
  e->roles_lag = has_barrier_for_workers_of_cluster(e);
  Guard others = begin_guard(e, compare(b, CMP_UGE, e->warp, i32(b, workers)));
  if (trade)
    set_registers(e, op, ATTR_REGISTERS, "decrease");
  emit_role(e, region_of(op, ROLE_LOADER), workers, loaders, always(e));
  if (region_of(op, ROLE_ISSUER).ptr)
    emit_role(e, region_of(op, ROLE_ISSUER), workers + loaders, 1, e->paired ? leads_cluster(e) : always(e));
  statement(b, "nvvm.exit");
  end_guard(e, others);
  if (trade)
    set_registers(e, op, ATTR_WORKER_REGISTERS, "increase");
  start_lagging(e);
  open_turns(e);
  e->forked = true;
}
