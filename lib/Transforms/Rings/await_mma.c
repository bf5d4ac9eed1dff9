// Waits for asynchronous MMAs, each as late as it can be.
//
// A wgmma or a tcgen05 MMA goes on reading its operands, and writing its accumulator, until it is waited for.
// MMAs end in the order in which they began, which makes three things possible:
//
// - A *chain* of MMAs that add to one accumulator needs no wait between its links.
// - One wait covers all the MMAs before the one that it is for. For wgmma it says how many later ones may go
// on; for
//   tcgen05 it takes a signal that the last one gives.
// - In a loop, an MMA can *lag*: the wait on each trip is for the trip before, and only frees that one's
// operands.
//   The accumulator is waited for after the loop, and in any branch that needs it meanwhile.
//
// Otherwise the wait goes just before the first op that uses the result, overwrites an operand, or wants the
// operands' memory.

#include "Analysis/scratch.h"

#include "Transforms/Rings/rings.h"

// Of a chain of wgmmas. LLVM keeps only about 100 in the same registers, and would then copy the accumulator
// while it is in flight.
enum { MOST_LINKS = 64 };

Op last_wait_after(Op op) {
  while (is_wait(next_op(op)) && !is_channel_wait(next_op(op)))
    op = next_op(op);
  return op;
}

// Some MMAs in flight, as their waits name them.
typedef struct {
  Value token;
  Value signals; // Null for wgmma.
  ValueList buffers;
  ValueList work; // Tensors to compute while they run.
} Flight;

static void add_to_flight(Compile *c, Flight *flight, Op mma) {
  set_token(mma, flight->token);
  FOR_EACH_OPERAND (value, all_operands(mma))
    if (is_in_memory(value))
      PUSH(c->arena, flight->buffers, buffer_of(value));
}

// Whether `op` is an MMA that goes on adding to `mma`'s accumulator, which needs no wait between them.
static bool continues(Op op, Op mma) {
  if (kind_of(op) != OP_MMA || form_of(op) != form_of(mma))
    return false;
  if (!result_count(mma))
    return same_value(buffer_of(get_acc(op)), buffer_of(get_acc(mma)));
  return same_op(only_user(result_of(mma)), op) && same_value(get_acc(op), result_of(mma));
}

static bool share_a_buffer(Op op, Op mma) {
  FOR_EACH_OPERAND (value, all_operands(op)) {
    if (!defined_by(value, OP_VIEW))
      continue;
    Value buffer = buffer_of(value);
    FOR_EACH_OPERAND (other, all_operands(mma))
      if (same_value(buffer_of(other), buffer))
        return true;
  }
  return false;
}

// Whether `op` touches the MMA's accumulator in memory, or overwrites another of its operands. A ring does
// not count: it is refilled in a slot that the MMA is not reading.
static bool touches_buffers_of(Op op, Op mma) {
  if (!region_count(op) && !share_a_buffer(op, mma))
    return false;
  for (MmaOperand which = MMA_A; which <= last_mma_operand(mma); which++) {
    Value buffer = buffer_of(mma_operand(mma, which));
    if (!is_in_memory(buffer))
      continue;
    if (which == MMA_ACC && touches(op, buffer))
      return true;
    if (slot_count(buffer) == 1 && overwrites(op, buffer))
      return true;
  }
  return false;
}

// Whether `op` must not run before `mma` is done.
static bool depends_on(Op op, Op mma) {
  if (continues(op, mma))
    return false;
  return touches_buffers_of(op, mma) ||
         (result_count(mma) && same_op(op, first_user_in(block_of(mma), result_of(mma))));
}

static int groups_between(Op from, Op to) {
  int groups = 0;
  for (Op op = from; !same_op(op, to); op = next_op(op))
    if (completion_of(op) == DONE_AT_GROUP_WAIT)
      groups++;
  return groups;
}

// Whether `op` is a wait that leaves only later wgmmas in flight.
static bool waits_past(Op op, Op mma) {
  return kind_of(op) == OP_WAIT_MMA &&
         int_attr(op, ATTR_PENDING, INT32_MAX) <= groups_between(next_op(mma), op);
}

// Whether `op` is an MMA whose signal `wait` takes on the same trip.
static bool gives_signal_to(Op op, Op wait) {
  return kind_of(op) == OP_MMA && kind_of(wait) == OP_WAIT_SIGNAL && !has_attr(wait, ATTR_LAGS) &&
         same_value(get_signals(op), get_signals(wait));
}

bool is_done_after(Op mma, Op wait) {
  for (Op op = mma; !same_op(op, next_op(wait)); op = next_op(op))
    if (completion_of(mma) == DONE_AT_SIGNAL ? gives_signal_to(op, wait) : waits_past(op, mma))
      return true;
  return false;
}

static void name_flight(Op wait, const Flight *flight) {
  FOR_EACH (buffer, flight->buffers)
    add_to_buffers(wait, buffer);
  FOR_EACH (tensor, flight->work)
    add_to_work(wait, tensor);
  add_to_tokens(wait, flight->token);
}

// `accumulator` may be null: then the wait only frees the buffers.
static Op wait_for_groups(Cursor at, const Flight *flight, Value accumulator, int pending) {
  Op wait;
  if (accumulator.ptr) {
    wait = definer(create_value(at, OP_WAIT_MMA, type_of(accumulator), 0, NULL));
    replace_uses_in(at.block, accumulator, result_of(wait));
    set_acc(wait, accumulator);
  } else {
    wait = create_effect(at, OP_WAIT_MMA, 0, NULL);
  }
  set_int(wait, ATTR_PENDING, pending);
  name_flight(wait, flight);
  return wait;
}

// What is about to be written is computed while the MMA still runs.
static Op wait_for_signal(Cursor at, const Flight *flight, bool fence) {
  Op wait = create_effect(at, OP_WAIT_SIGNAL, VALUES(flight->signals));
  name_flight(wait, flight);
  if (kind_of(at.next) == OP_WRITE)
    add_to_work(wait, get_value(at.next));
  if (fence)
    set_flag(wait, ATTR_TENSOR_FENCE);
  return wait;
}

//===--- MMAs that lag ---===//

enum { NOT_CARRIED = -1, A_IN_REGISTERS = -2, TOO_LONG = -3 };

// The index of the carried value that passes through `mma`'s chain of wgmmas, and nothing else; or why there
// is none.
static int carried_accumulator(Op loop, Op mma) {
  Op first = mma;
  for (int links = 1; defined_by(get_acc(first), OP_MMA) && continues(first, definer(get_acc(first)));
       links++) {
    if (links == MOST_LINKS)
      return TOO_LONG;
    first = definer(get_acc(first));
  }
  int index = carried_index(loop, get_acc(first));
  if (index < 0 || is_null(only_user(get_acc(first))))
    return NOT_CARRIED;
  Op link = first;
  for (int links = 0; links < MOST_LINKS; links++, link = only_user(result_of(link))) {
    if (is_tensor(get_a(link))) // The next trip would overwrite its registers.
      return A_IN_REGISTERS;
    Value sum = result_of(link);
    if (!continues(only_user(sum), link))
      return is_used_only_in_branches(sum) && same_value(carried_next(loop, index), sum) ? index
                                                                                         : NOT_CARRIED;
  }
  return TOO_LONG;
}

Reason why_not_overlapped(Op loop, Op mma) {
  static const Reason used = {"each trip works on this dot's sum", NULL};
  if (completion_of(mma) == DONE_AT_GROUP_WAIT) {
    FOR_EACH_OPERAND (value, all_operands(mma))
      if (is_in_memory(value) && slot_count(buffer_of(value)) == 1 &&
          is_overwritten_after(mma, buffer_of(value)))
        return (Reason){"the trip goes on to overwrite an operand", NULL};
    switch (carried_accumulator(loop, mma)) {
    case NOT_CARRIED: return used;
    case TOO_LONG: return (Reason){"too many dots add to its sum on each trip", "unroll less"};
    case A_IN_REGISTERS:
      return (Reason){"A is computed in registers, which the next trip would overwrite", NULL};
    default: return NO_REASON;
    }
  }
  if (is_defined_in(loop, buffer_of(get_acc(mma))))
    return used;
  for (Op op = next_op(mma); !is_null(op); op = next_op(op))
    if (depends_on(op, mma) && kind_of(op) != OP_IF)
      return used;
  return NO_REASON;
}

static bool moves_tensor_memory(Op op, ValueList buffers) {
  FOR_EACH (buffer, buffers)
    if (space_of(buffer) == SPACE_TENSOR && kind_of(op) != OP_MMA && touches(op, buffer))
      return true;
  return false;
}

static bool needs_result(MlirBlock branch, Op mma) {
  FOR_EACH_OP (op, branch)
    if (touches_buffers_of(op, mma))
      return true;
  return branch.ptr && result_count(mma) && !is_null(first_user_in(branch, result_of(mma)));
}

// A branch that needs this trip's result waits for it there. A signal stays in its queue, for the next trip's
// wait.
static void await_in_branches(Compile *c, Op mma, const Flight *flight) {
  for (Op op = next_op(mma); !is_null(op); op = next_op(op))
    for (int region = 0; kind_of(op) == OP_IF && region < region_count(op); region++) {
      if (!needs_result(region_of(op, region), mma))
        continue;
      Cursor at = before(c, first_op(region_of(op, region)));
      if (flight->signals.ptr)
        set_flag(wait_for_signal(at, flight, true), ATTR_PEEK);
      else
        wait_for_groups(at, flight, result_of(mma), 0);
    }
}

// Before the first op of the next trip that needs the MMA done; or else just after that trip's own has
// started.
static Op place_on_next_trip(Op mma) {
  for (Op op = first_op(block_of(mma)); !same_op(op, mma); op = next_op(op))
    if (depends_on(op, mma))
      return op;
  return next_op(mma);
}

static void lag_by_groups(Compile *c, Op loop, Op mma, const Flight *flight) {
  MlirBlock body = body_of(loop);
  Op place = place_on_next_trip(mma);
  int newer = groups_between(next_op(mma), terminator(body)) + groups_between(first_op(body), place);
  set_flag(wait_for_groups(before(c, place), flight, (Value){0}, newer), ATTR_LAGS);
  wait_for_groups(after(c, loop), flight, result(loop, carried_accumulator(loop, mma)), 0);
}

static void lag_by_signal(Compile *c, Op loop, Op mma, Flight *flight) {
  Op place = place_on_next_trip(mma);
  bool fence = false;
  for (Op op = first_op(body_of(loop)); !same_op(op, mma); op = next_op(op))
    fence |= moves_tensor_memory(op, flight->buffers);
  flight->signals = create_signals(c, loop, 2);
  set_signals(mma, flight->signals);
  // A commit with no MMA before it gives the first trip something to wait for.
  create_effect(before(c, loop), OP_COMMIT_MMA, VALUES(flight->signals));
  set_flag(wait_for_signal(before(c, place), flight, fence), ATTR_LAGS);
  wait_for_signal(after(c, loop), flight, true);
}

void await_on_next_trip(Compile *c, Op loop, Op mma) {
  Flight flight = {.token = create_token(c, loop)};
  add_to_flight(c, &flight, mma);
  FOR_EACH (buffer, flight.buffers)
    hoist_buffer(buffer, loop);
  set_flag(mma, ATTR_LAGS);
  if (completion_of(mma) == DONE_AT_GROUP_WAIT)
    lag_by_groups(c, loop, mma, &flight);
  else
    lag_by_signal(c, loop, mma, &flight);
  await_in_branches(c, mma, &flight);
}

//===--- All other MMAs ---===//

typedef struct {
  OpList links;
  Map buffers; // Those of one slot that any of them uses.
} Chain;

static void add_link(Compile *c, Chain *chain, Op mma) {
  PUSH(c->arena, chain->links, mma);
  FOR_EACH_OPERAND (value, all_operands(mma))
    if (is_in_memory(value) && slot_count(buffer_of(value)) == 1)
      map_set(&chain->buffers, buffer_of(value).ptr, chain);
}

// Another MMA may follow an earlier link without a wait, since the two end in order.
static bool depends_on_chain(Op op, const Chain *chain) {
  FOR_EACH_OPERAND (value, all_operands(op))
    if (map_get(&chain->buffers, buffer_of(value).ptr) && overwrites(op, buffer_of(value)))
      return true;
  return depends_on(op, chain->links.at[chain->links.count - 1]);
}

// The tensors made between the two that are needed later. A last cast is left until then: its registers
// are those that the MMA is reading.
static ValueList work_between(Compile *c, Op mma, Op place) {
  ValueList work = {0};
  for (Op op = next_op(mma); !same_op(op, place); op = next_op(op)) {
    Layout layout;
    if (result_count(op) != 1 || !get_layout(result_of(op), &layout) || kind_of(op) == OP_BROADCAST)
      continue;
    bool needed = false;
    FOR_EACH_USE (use, result_of(op))
      needed |= !comes_before(ancestor_in(block_of(op), user_of(use)), place);
    Op source = op;
    while (kind_of(source) == OP_CONVERT || kind_of(source) == OP_TRUNCF || kind_of(source) == OP_FP_TO_FP)
      source = definer(get_src(source));
    if (needed && class_of(source) == CLASS_ELEMENTWISE)
      PUSH(c->arena, work, result_of(source));
  }
  return work;
}

// Whether nothing but the MMAs in flight keeps this buffer from giving its bytes to `place`.
static bool is_spent(Value buffer, Op place) {
  if (!same_block(defining_block(buffer), block_of(place)) || slot_count(buffer) > 1)
    return false;
  FOR_EACH_USE_OF_VIEWS (use, buffer)
    if (!comes_before(ancestor_in(block_of(place), user_of(use)), place))
      return false;
  return true;
}

static bool holds_spent_buffer(OpList mmas, Op place) {
  FOR_EACH (mma, mmas)
    for (MmaOperand which = MMA_A; which <= last_mma_operand(mma); which++) {
      Value value = mma_operand(mma, which);
      if (which != MMA_ACC && is_in_memory(value) && is_spent(buffer_of(value), place))
        return true;
    }
  return false;
}

// One wait for all of `links`. If the chain goes on after them, that leaves the accumulator in flight.
static void await_links(Compile *c, OpList links, Op place, bool ends_chain) {
  Op mma = links.at[links.count - 1];
  Flight flight = {.token = create_token(c, mma)};
  FOR_EACH (link, links)
    add_to_flight(c, &flight, link);
  // The wait for a later MMA would take this one's place, before that work.
  if (ends_chain && has_attr(mma, ATTR_DURING_SOFTMAX) && !groups_between(next_op(mma), place))
    flight.work = work_between(c, mma, place);
  if (completion_of(mma) == DONE_AT_GROUP_WAIT) {
    wait_for_groups(before(c, place), &flight, ends_chain ? result_of(mma) : (Value){0},
                    groups_between(next_op(mma), place));
    return;
  }
  flight.signals = create_signals(c, mma, 1);
  set_signals(mma, flight.signals);
  wait_for_signal(before(c, place), &flight, true);
}

static bool takes_memory(const Compile *c, Op op, Reuse reuse) {
  return kind_of(op) == OP_ALLOC || (reuse == REUSE_AT_ONCE && scratch_of(c, op).most);
}

// Follows the MMAs that add to one accumulator, up to the op that needs it. Unrolled code goes in rounds of
// filling buffers and multiplying them, and a round takes over the memory of an earlier one; so the links
// that still read that are waited for on the way.
void await_mma(Compile *c, Op mma, Reuse reuse) {
  Chain chain = {.buffers.arena = c->arena};
  add_link(c, &chain, mma);
  size_t awaited = 0, before_last_round = 0; // Numbers of links.
  bool multiplied = true;                    // Since the last round began.
  Op place = next_op(mma);
  for (; !is_terminator(place) && class_of(place) != CLASS_CONTROL && !depends_on_chain(place, &chain);
       place = next_op(place)) {
    if (takes_memory(c, place, reuse) && (multiplied || reuse == REUSE_AT_ONCE)) {
      size_t due = reuse == REUSE_AT_ONCE ? chain.links.count : before_last_round;
      OpList old = {chain.links.at + awaited, due - awaited, 0};
      if (holds_spent_buffer(old, place)) {
        if (due == chain.links.count)
          break;
        await_links(c, old, place, false);
        awaited = due;
      }
      before_last_round = chain.links.count;
      multiplied = false;
    }
    multiplied |= completion_of(place) != DONE_AT_ISSUE;
    if (continues(place, mma)) {
      if (has_wait(place) || (result_count(mma) && chain.links.count == MOST_LINKS))
        break;
      mma = place;
      add_link(c, &chain, mma);
    }
  }
  await_links(c, (OpList){chain.links.at + awaited, chain.links.count - awaited, 0}, place, true);
}

// Groups finish in order, so a wait for a later one may already have covered this one. ptxas sees only the
// first wait that does, and would add one of its own.
static void join_earlier_wait(Op wait) {
  Op mma = get_acc(wait).ptr ? definer(get_acc(wait)) : (Op){0};
  if (kind_of(mma) != OP_MMA || !same_block(block_of(mma), block_of(wait)))
    return;
  for (Op op = next_op(mma); !same_op(op, wait); op = next_op(op))
    if (waits_past(op, mma)) {
      mlirOperationMoveAfter(wait, op);
      remove_attr(wait, ATTR_PENDING);
      return;
    }
}

void join_waits(Compile *c, Op func) {
  FOR_EACH_OF_KIND (wait, c, func, OP_WAIT_MMA)
    join_earlier_wait(wait);
}
