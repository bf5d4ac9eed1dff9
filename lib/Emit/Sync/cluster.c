// The barrier of a cluster.
#include "Emit/Sync/sync.h"

bool signals_other_blocks(const Emitter *e) {
  FOR_EACH (queue, e->signals)
    if (has_attr(queue, ATTR_EVERYWHERE) || has_attr(queue, ATTR_ALSO_IN_LEADER))
      return true;
  return e->thieves.count && cluster_size(e->c) > 1;
}

static void arrive_in_cluster(Emitter *e) { statement(e->b, "nvvm.cluster.arrive {aligned}"); }

static void await_cluster(Emitter *e) { statement(e->b, "nvvm.cluster.wait {aligned}"); }

static void emit_cluster_barrier(Emitter *e) {
  arrive_in_cluster(e);
  await_cluster(e);
}

// The hardware's barrier counts every warp. Where some are only for the workers, the other roles arrive and
// go on, and wait just before they next arrive. A barrier that must hold them too is then passed twice.
void meet_cluster(Emitter *e, bool with_roles) {
  int passes = e->roles_lag && with_roles ? 2 : 1;
  for (int i = 0; i < passes; i++) {
    if (e->roles_lag && e->in_role) {
      await_cluster(e);
      arrive_in_cluster(e);
    } else {
      emit_cluster_barrier(e);
    }
  }
}

// No block may use another's shared memory before that is set up, or after that block has ended.
void wait_for_cluster(Emitter *e) {
  if (signals_other_blocks(e))
    emit_cluster_barrier(e);
}

void start_lagging(Emitter *e) {
  if (!e->roles_lag)
    return;
  arrive_in_cluster(e);
  if (!e->in_role)
    await_cluster(e);
}

void stop_lagging(Emitter *e) {
  if (e->roles_lag)
    await_cluster(e);
}
