// Asking the hardware for programs that have not started.
//
// The answers arrive in a ring, the mailbox. Every warp of every role reads each answer for itself, and then
// says that it has. The role that runs furthest ahead asks for the next as soon as one is a success, so that
// it is there a whole program before it is needed. In a cluster the first block asks, and all get the answer.
#include "Emit/Sync/sync.h"

enum {
  FULL_OFFSET = MAILBOX_SLOTS * LAUNCH_ANSWER_BYTES,
  VACANT_OFFSET = FULL_OFFSET + MAILBOX_SLOTS * MBARRIER_BYTES,
  AXES = 3,
};

typedef struct {
  Node *answer, *full, *vacant; // Addresses.
  Node *phase;
} Slot;

static Slot slot_for(Emitter *e, Node *number) {
  Builder *b = e->b;
  Node *start = add_imm(b, e->shared, int_attr(e->thieves.at[0], ATTR_OFFSET, 0));
  Node *slot = and_imm(b, number, MAILBOX_SLOTS - 1),
       *mbarriers = add(b, start, multiply_imm(b, slot, MBARRIER_BYTES));
  return (Slot){.answer = add(b, start, multiply_imm(b, slot, LAUNCH_ANSWER_BYTES)),
                .full = add_imm(b, mbarriers, FULL_OFFSET),
                .vacant = add_imm(b, mbarriers, VACANT_OFFSET),
                .phase = and_imm(b, shift(b, number, -log2_of(MAILBOX_SLOTS)), 1)};
}

static void await_phase(Builder *b, Node *mbarrier, Node *phase) {
  Loop loop = begin_loop(b, 0, NULL);
  Node *is_over =
      effect(b, TY_I1, "nvvm.mbarrier.try_wait", NODES(pointer_to(b, mbarrier, SPACE_SHARED), phase));
  end_loop(b, &loop, bit_not(b, is_over), 0, NULL);
}

static void ask(Emitter *e, Node *number, Node *condition) {
  Builder *b = e->b;
  Slot slot = slot_for(e, number);
  Election election = begin_one_thread(e, condition);
  effect(b, TY_I64, "nvvm.mbarrier.arrive.expect_tx",
         NODES(pointer_to(b, slot.full, SPACE_SHARED), i32(b, LAUNCH_ANSWER_BYTES)));
  Guard leader = begin_guard(e, leads_cluster(e));
  await_phase(b, slot.vacant, bit_xor(b, slot.phase, i32(b, 1))); // The first round passes at once.
  const char *text = FORMAT(
      b, "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes%s.b128 [$0], [$1];",
      cluster_size(e->c) > 1 ? ".multicast::cluster::all" : "");
  effect(b, TY_NONE, assembly(b, text, "r,r,~{memory}", true), NODES(slot.answer, slot.full));
  end_guard(e, leader);
  end_one_thread(e, election);
}

// In the whole cluster.
static int warps_that_run(const Emitter *e, Op op) {
  int blocks = (int)cluster_size(e->c);
  if (!is_in_role(op))
    return blocks * (int)e->c->options.num_warps;
  if (!is_null(ancestor_in(region_of(e->fork, ROLE_LOADER), op)))
    return blocks * (int)int_attr(e->fork, ATTR_LOADER_WARPS, 1);
  return e->paired ? 1 : blocks;
}

void open_mailbox(Emitter *e) {
  Builder *b = e->b;
  int readers = 0;
  FOR_EACH (thief, e->thieves)
    readers += warps_that_run(e, thief);
  Election election = begin_one_thread(e, always(e));
  for (int number = 0; number < MAILBOX_SLOTS; number++) {
    Slot slot = slot_for(e, i32(b, number));
    effect(b, TY_NONE, "nvvm.mbarrier.init", NODES(pointer_to(b, slot.full, SPACE_SHARED), i32(b, 1)));
    effect(b, TY_NONE, "nvvm.mbarrier.init",
           NODES(pointer_to(b, slot.vacant, SPACE_SHARED), i32(b, readers)));
  }
  emit_proxy_fence(e);
  end_one_thread(e, election);
  emit_barrier_for_all(e);
  ask(e, i32(b, 0), always(e));
}

// Whether it is a success, and then the first block's number. To ask a failure for that is undefined.
static Node *read_answer(Builder *b, Node *address) {
  const char *text = "{\n.reg .b64 low, high;\n.reg .b128 answer;\n"
                     "ld.shared.v2.b64 {low, high}, [$4];\n"
                     "mov.b128 answer, {low, high};\n"
                     "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 $0, answer;\n"
                     "@$0 clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 $1, answer;\n"
                     "@$0 clusterlaunchcontrol.query_cancel.get_first_ctaid::y.b32.b128 $2, answer;\n"
                     "@$0 clusterlaunchcontrol.query_cancel.get_first_ctaid::z.b32.b128 $3, answer;\n}";
  Type type = struct_type(b, 1 + AXES, (Type[]){TY_I1, TY_I32, TY_I32, TY_I32});
  return effect(b, type, assembly(b, text, "=b,=r,=r,=r,r,~{memory}", true), NODES(address));
}

static void vacate(Emitter *e, Slot slot) {
  Builder *b = e->b;
  bool in_cluster = cluster_size(e->c) > 1;
  emit_proxy_fence(e);
  effect(b, TY_NONE, "nvvm.bar.warp.sync", NODES(i32(b, -1)));
  const char *text = FORMAT(b, "@$0 mbarrier.arrive.shared::%s.b64 _, [$1];", in_cluster ? "cluster" : "cta");
  effect(b, TY_NONE, assembly(b, text, "b,r,~{memory}", true),
         NODES(thread_bits_are(e, low_mask(LANE_BITS), 0),
               in_cluster ? in_block(e, slot.vacant, i32(b, 0)) : slot.vacant));
}

// The first block must not end while another's roles have yet to arrive on its mbarriers.
static void outlast_readers(Emitter *e, Slot slot, Node *is_last) {
  if (cluster_size(e->c) == 1 || !e->in_role)
    return;
  Guard guard = begin_guard(e, bit_and(e->b, is_last, leads_cluster(e)));
  await_phase(e->b, slot.vacant, slot.phase);
  end_guard(e, guard);
}

void emit_next_program(Emitter *e, Op op) {
  Builder *b = e->b;
  Node *number = scalar_of(e, get_done(op));
  Slot slot = slot_for(e, number);
  await_phase(b, slot.full, slot.phase);
  Node *answer = read_answer(b, slot.answer), *found = member_of(b, answer, 0, TY_I1);
  vacate(e, slot);
  if (same_op(op, e->thieves.at[0])) {
    ask(e, add_imm(b, number, 1), found);
    outlast_readers(e, slot, bit_not(b, found));
  }
  bind_scalar(e, result_of(op), found);
  for (int axis = 0; axis < AXES; axis++) {
    Node *first = member_of(b, answer, 1 + axis, TY_I32);
    bind_scalar(e, result(op, 1 + axis), axis == AXIS_X ? add(b, first, cluster_rank(e)) : first);
  }
}
