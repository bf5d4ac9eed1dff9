// Waits for the asynchronous work that no ring or channel has taken over. A load is waited for at its
// *deadline*: the first op that touches its buffer, or that may change the global memory that it reads.
#include "Analysis/dependence.h"
#include "Transforms/Order/ordering.h"
#include "Transforms/Rings/rings.h"

// Whether `op`, or an op inside it, may change what `load` reads, or let another block do so.
static bool endangers(Compile *c, Op op, const Footprint *load) {
  if (reaches_beyond_workers(op))
    return true;
  if (writes_memory(op) || releases(op)) {
    Footprint other = footprint_of(c, op);
    return must_follow(c, load, &other, (Op){0});
  }
  for (int region = 0; region < region_count(op); region++)
    FOR_EACH_OP (inner, region_of(op, region))
      if (endangers(c, inner, load))
        return true;
  return false;
}

// The op before which a load must have finished.
static Op deadline_of(Compile *c, Op load) {
  Footprint footprint = footprint_of(c, load);
  Op reader = next_to_touch(next_op(load), buffer_filled_by(load)), op = next_op(load);
  while (!same_op(op, reader) && !endangers(c, op, &footprint))
    op = next_op(op);
  return op;
}

static void serve(Op wait, Op load) {
  add_to_buffers(wait, buffer_filled_by(load));
  add_to_tokens(wait, get_token(load));
}

// The first wait for copies from `start` up to `end`, among those that are for all copies or among the rest;
// or null.
static Op find_wait(Op start, Op end, bool for_all) {
  for (Op op = start; !same_op(op, end); op = next_op(op))
    if (kind_of(op) == OP_WAIT_COPIES && has_attr(op, ATTR_ALL) == for_all)
      return op;
  return (Op){0};
}

static Op ring_wait_from(Op start, Value buffer) {
  return find_wait(start, next_to_touch(start, buffer), false);
}

// A copy from before a ring's prologue is part of the first group, so the ring's own waits serve it.
static bool await_with_ring(Compile *c, Op loop, Op copy) {
  Footprint footprint = footprint_of(c, copy);
  if (endangers(c, loop, &footprint) || kind_of(loop) != OP_FOR || has_attr(loop, MARK_STARTED_EARLY))
    return false;
  Value buffer = buffer_filled_by(copy);
  Op wait = ring_wait_from(first_op(body_of(loop)), buffer), drain = ring_wait_from(next_op(loop), buffer);
  if (is_null(wait) || is_null(drain))
    return false;
  serve(wait, copy);
  serve(drain, copy);
  return true;
}

// A later wait has nothing left to wait for, unless a copy starts between the two.
static void absorb_next_wait(Compile *c, Op wait) {
  Op commit = next_op(wait);
  for (; !is_terminator(commit) && kind_of(commit) != OP_COMMIT_COPIES; commit = next_op(commit))
    if (kind_of(commit) == OP_COPY || class_of(commit) == CLASS_CONTROL)
      return;
  Op later = is_terminator(commit) ? commit : next_op(commit);
  if (kind_of(later) != OP_WAIT_COPIES || !has_attr(later, ATTR_ALL))
    return;
  ValueList buffers = list_operands(c, get_buffers(later)), tokens = list_operands(c, get_tokens(later));
  FOR_EACH (buffer, buffers)
    add_to_buffers(wait, buffer);
  FOR_EACH (token, tokens)
    add_to_tokens(wait, token);
  mlirOperationDestroy(later);
  mlirOperationDestroy(commit);
}

static void await_copy(Compile *c, Op copy) {
  set_token(copy, create_token(c, copy));
  Op deadline = deadline_of(c, copy);
  Op wait = find_wait(next_op(copy), deadline, true); // One that comes in time serves this copy too.
  if (is_null(wait)) {
    if (await_with_ring(c, deadline, copy))
      return;
    create_effect(before(c, deadline), OP_COMMIT_COPIES, 0, NULL);
    wait = wait_for_copies(before(c, deadline), 0);
    set_flag(wait, ATTR_ALL);
    absorb_next_wait(c, wait);
  }
  serve(wait, copy);
}

static void await_tma_load(Compile *c, Op load) {
  set_token(load, create_token(c, load));
  serve(create_effect(before(c, deadline_of(c, load)), OP_WAIT_SIGNAL, VALUES(get_signals(load))), load);
}

// Moves a load past the MMAs that do not need it, so that its buffer takes no memory meanwhile.
static void delay_load(Compile *c, Op load) {
  Op view = definer(get_view(load)), alloc = definer(get_buffer(view));
  Op deadline = deadline_of(c, load), place = {0};
  if (!same_block(block_of(alloc), block_of(load)) || has_attr(alloc, ATTR_CHANNEL))
    return;
  for (Op op = next_op(load); !same_op(op, deadline); op = next_op(op)) {
    if (kind_of(op) == OP_VIEW && same_value(get_buffer(op), result_of(alloc)))
      break;
    if (kind_of(op) == OP_MMA)
      place = next_op(op);
  }
  if (is_null(place))
    return;
  mlirOperationMoveBefore(alloc, place);
  mlirOperationMoveBefore(view, place);
  mlirOperationMoveBefore(load, place);
}

void await_the_rest(Compile *c, Op func, Reuse reuse) {
  if (reuse == REUSE_AT_ONCE)
    FOR_EACH_IN (op, c, func)
      if (is_load_into_buffer(op) && !has_wait(op))
        delay_load(c, op);
  FOR_EACH_IN (op, c, func) {
    if (kind_of(op) == OP_COPY && !has_wait(op))
      await_copy(c, op);
    else if (kind_of(op) == OP_TMA_LOAD && !has_wait(op))
      await_tma_load(c, op);
    else if (completion_of(op) != DONE_AT_ISSUE && !has_wait(op))
      await_mma(c, op, reuse);
  }
  join_waits(c, func);
}
