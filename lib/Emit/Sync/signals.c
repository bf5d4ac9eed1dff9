// Barriers, waits, and queues of mbarriers.
//
// For a queue, two counters say how many signals have been promised and how many waited for. A counter's low
// bits pick the mbarrier, and the next bit is its phase. Numbers past the last mbarrier are skipped, so with
// three of them a counter goes 0, 1, 2, 4, 5, 6, 8.
#include "Emit/Sync/sync.h"
#include "IR/descriptors.h"

void emit_named_barrier(Builder *b, Node *name, int warps) {
  effect(b, TY_NONE, "nvvm.barrier {operandSegmentSizes = array<i32: 1, 1, 0>}",
         NODES(name, i32(b, warps << LANE_BITS)));
}

void emit_barrier(Emitter *e) {
  if (e->in_role)
    emit_named_barrier(e->b, i32(e->b, LOADER_BARRIER), (int)int_attr(e->fork, ATTR_LOADER_WARPS, 1));
  else if (e->forked)
    emit_named_barrier(e->b, i32(e->b, WORKERS_BARRIER), (int)e->c->options.num_warps);
  else
    statement(e->b, "nvvm.barrier0");
}

void emit_barrier_for_all(Emitter *e) {
  if (signals_other_blocks(e))
    wait_for_cluster(e);
  else
    emit_barrier(e);
}

// Extra warps that have no role have left.
static void emit_barrier_for_roles(Emitter *e) {
  int warps = (int)e->c->options.num_warps + (int)int_attr(e->fork, ATTR_LOADER_WARPS, 0);
  bool has_issuer = region_of(e->fork, ROLE_ISSUER).ptr;
  emit_named_barrier(e->b, i32(e->b, ROLES_BARRIER), has_issuer ? warps + 1 : warps);
}

void emit_proxy_fence(Emitter *e) {
  need_ptx(e, PTX_PROXY_FENCE);
  statement(e->b,
            "nvvm.fence.proxy {kind = #nvvm.proxy_kind<async.shared>, space = #nvvm.shared_space<cta>}");
}

void emit_sync(Emitter *e, Op op) {
  if (has_attr(op, MARK_GLOBAL_FENCE)) {
    need_ptx(e, PTX_PROXY_FENCE);
    statement(e->b, "nvvm.fence.proxy {kind = #nvvm.proxy_kind<async%s>}",
              has_attr(op, ATTR_PROXY_FENCE) ? "" : ".global");
  } else if (has_attr(op, ATTR_PROXY_FENCE)) {
    emit_proxy_fence(e);
  }
  if (has_attr(op, ATTR_TENSOR_FENCE))
    emit_tensor_fence(e, "before");
  if (has_attr(op, ATTR_CLUSTER) || (has_attr(op, ATTR_ROLES) && e->paired))
    meet_cluster(e, has_attr(op, ATTR_ROLES));
  else if (has_attr(op, ATTR_ROLES))
    emit_barrier_for_roles(e);
  else
    emit_barrier(e);
  if (has_attr(op, ATTR_TENSOR_FENCE))
    emit_tensor_fence(e, "after");
}

static int count_of(Value signals) { return (int)int_attr(definer(signals), ATTR_COUNT, 1); }

static int period_of(Value signals) { return power_at_least(count_of(signals)); }

static Node *slot_of(Emitter *e, Value signals, Node *counter) {
  return and_imm(e->b, counter, period_of(signals) - 1);
}

static Node *mbarrier(Emitter *e, Value signals, Node *counter) {
  Builder *b = e->b;
  Node *first = add_imm(b, e->shared, int_attr(definer(signals), ATTR_OFFSET, 0));
  return add(b, first, multiply_imm(b, slot_of(e, signals, counter), MBARRIER_BYTES));
}

// What a counter gains with one signal, if `condition` holds.
static Node *step_from(Emitter *e, Value signals, Node *counter, Node *condition) {
  Builder *b = e->b;
  int skipped = period_of(signals) - count_of(signals);
  if (!skipped)
    return resize(b, condition, TY_I32, false);
  Node *is_last = compare(b, CMP_EQ, slot_of(e, signals, counter), i32(b, count_of(signals) - 1));
  return choose(b, condition, choose(b, is_last, i32(b, 1 + skipped), i32(b, 1)), i32(b, 0));
}

// Returns the counter as it was.
static Node *take(Emitter *e, Value signals, int which, Node *condition) {
  Node **counters = copy_nodes(e, SIGNAL_COUNTERS, nodes_of(e, signals)), *taken = counters[which];
  counters[which] = add(e->b, taken, step_from(e, signals, taken, condition));
  bind_nodes(e, signals, counters);
  return taken;
}

bool each_block_arrives(Value signals) {
  FOR_EACH_USE (use, signals)
    if (kind_of(user_of(use)) == OP_TMA_LOAD && is_promoted(user_of(use)))
      return has_attr(definer(signals), ATTR_IN_LEADER);
  return false;
}

static Node *arrivals(Emitter *e, Op queue) {
  Node *own = i32(e->b, int_attr(queue, ATTR_ARRIVALS, 1));
  if (each_block_arrives(result_of(queue)))
    return multiply_imm(e->b, own, cluster_size(e->c));
  return has_attr(queue, ATTR_ALSO_IN_LEADER)
             ? choose(e->b, leads_cluster(e), multiply_imm(e->b, own, cluster_size(e->c)), own)
             : own;
}

// The thread that will signal them sets them up. place-sync puts a barrier before the first wait.
void start_signals(Emitter *e) {
  Builder *b = e->b;
  Election election = begin_one_thread(e, always(e));
  FOR_EACH (queue, e->signals) {
    Value signals = result_of(queue);
    Node **counters = new_nodes(e, SIGNAL_COUNTERS);
    counters[SIGNALS_PROMISED] = i32(b, 0);
    // A new mbarrier answers as if the phase before its first had just ended.
    counters[SIGNALS_AWAITED] = i32(b, has_attr(queue, ATTR_READY) ? period_of(signals) : 0);
    bind_nodes(e, signals, counters);
    for (int j = 0; j < count_of(signals); j++)
      effect(b, TY_NONE, "nvvm.mbarrier.init",
             NODES(pointer_to(b, mbarrier(e, signals, i32(b, j)), SPACE_SHARED), arrivals(e, queue)));
  }
  if (ops_of_kind(b->arena, e->func, OP_TMA_LOAD).count)
    emit_proxy_fence(e);
  end_one_thread(e, election);
}

Node ***save_counters(const Emitter *e) {
  Node ***saved = NEW(e->c->arena, Node **, e->signals.count);
  for (size_t i = 0; i < e->signals.count; i++)
    saved[i] = nodes_of(e, result_of(e->signals.at[i]));
  return saved;
}

void restore_counters(Emitter *e, Node **const *saved) {
  for (size_t i = 0; i < e->signals.count; i++)
    bind_nodes(e, result_of(e->signals.at[i]), saved[i]);
}

Node *next_signal(Emitter *e, Value signals, Node *condition) {
  return mbarrier(e, signals, take(e, signals, SIGNALS_PROMISED, condition));
}

void emit_wait_signal(Emitter *e, Op op) {
  Builder *b = e->b;
  Value signals = get_signals(op);
  FOR_EACH_OPERAND (tensor, get_work(op))
    compute_now(e, tensor);
  Node *counter = take(e, signals, SIGNALS_AWAITED, constant(b, TY_I1, !has_attr(op, ATTR_PEEK)));
  Node *phase = and_imm(b, shift(b, counter, -log2_of(period_of(signals))), 1);
  Node *address = pointer_to(b, mbarrier(e, signals, counter), SPACE_SHARED);
  Loop loop = begin_loop(b, 0, NULL);
  end_loop(b, &loop, bit_not(b, effect(b, TY_I1, "nvvm.mbarrier.try_wait", NODES(address, phase))), 0, NULL);
  if (has_attr(op, ATTR_PROXY_FENCE))
    emit_proxy_fence(e);
  if (has_attr(op, ATTR_TENSOR_FENCE))
    emit_tensor_fence(e, "after");
  if (result_count(op))
    bind_scalar(e, result_of(op), slot_of(e, signals, counter));
}

Node *in_block(Emitter *e, Node *address, Node *rank) {
  return pure(e->b, TY_I32, assembly(e->b, "mapa.shared::cluster.u32 $0, $1, $2;", "=r,r,r", false),
              NODES(address, rank));
}

// The first lane of each warp arrives. If the signal goes both to this block and to the leader, the first
// lane tells the leader and the second this block.
void emit_release(Emitter *e, Op op) {
  Builder *b = e->b;
  Op queue = definer(get_signals(op));
  Node *condition = get_condition(op).ptr ? scalar_of(e, get_condition(op)) : always(e);
  Node *address = next_signal(e, get_signals(op), condition);
  Node *lane = and_imm(b, e->thread, low_mask(LANE_BITS)), *lanes = i32(b, 1), *leader = i32(b, 0);
  if (has_attr(op, ATTR_PROXY_FENCE))
    emit_proxy_fence(e);
  if (has_attr(op, ATTR_TENSOR_FENCE))
    emit_tensor_fence(e, "before");
  if (has_attr(op, ATTR_PROXY_FENCE) || has_attr(op, ATTR_TENSOR_FENCE) || has_attr(op, ATTR_WARP_SYNC))
    effect(b, TY_NONE, "nvvm.bar.warp.sync", NODES(i32(b, -1)));
  const char *space = "cluster";
  if (has_attr(queue, ATTR_ALSO_IN_LEADER)) {
    address = in_block(e, address, choose(b, compare(b, CMP_EQ, lane, i32(b, 1)), cluster_rank(e), leader));
    lanes = choose(b, leads_cluster(e), i32(b, 1), i32(b, 2));
  } else if (has_attr(queue, ATTR_IN_LEADER)) {
    address = in_block(e, address, leader);
  } else {
    space = "cta";
  }
  Node *arrives = bit_and(b, condition, compare(b, CMP_ULT, lane, lanes));
  effect(b, TY_NONE,
         assembly(b, FORMAT(b, "@$0 mbarrier.arrive.shared::%s.b64 _, [$1];", space), "b,r,~{memory}", true),
         NODES(arrives, address));
}

void emit_commit_copies(Emitter *e, Op op) {
  if (get_signals(op).ptr)
    effect(e->b, TY_NONE, "nvvm.cp.async.mbarrier.arrive {noinc = true}",
           NODES(pointer_to(e->b, next_signal(e, get_signals(op), always(e)), SPACE_SHARED)));
  else
    statement(e->b, "nvvm.cp.async.commit.group");
}

void emit_wait_copies(Emitter *e, Op op) {
  statement(e->b, "nvvm.cp.async.wait.group {n = %d : i32}", (int)int_attr(op, ATTR_PENDING, 0));
}
