// Asynchronous work and its waits, as their tokens tie them together.
//
// This follows every path through the kernel, with the set of tokens whose work may be in flight. It does not
// count groups, phases or slots: whether a ring's wait is for the right slot is for the emulator to see.
#include "Analysis/effects.h"
#include "Mma/mma.h"
#include "Validate/checks.h"

static bool is_asynchronous(Op op) { return is_load_into_buffer(op) || completion_of(op) != DONE_AT_ISSUE; }

static bool has_wait(Value token) {
  FOR_EACH_USE (use, token)
    if (input_of(use) == IN_TOKENS)
      return true;
  return false;
}

Op find_unawaited_work(Compile *c, Op module) {
  FOR_EACH_IN (op, c, module) {
    Value token = find_input(op, IN_TOKEN);
    if (token.ptr ? !has_wait(token) : is_asynchronous(op))
      return op;
  }
  return (Op){0};
}

// Null if it writes none.
static Value buffer_written_by(Op work) {
  if (is_load_into_buffer(work))
    return buffer_of(get_view(work));
  return completion_of(work) == DONE_AT_SIGNAL ? buffer_of(get_acc(work)) : (Value){0};
}

// One buffer that the work of one token writes.
typedef struct {
  Value token, buffer;
  // Other trips' work is always in flight, in other slots or another role. So it must be waited for before
  // its first use, but starting it makes no difference.
  bool is_ahead;
} Writing;

typedef struct {
  Arena *arena;
  VEC(Writing) writings;
  Op culprit;
} Flow;

// For each writing: when the work that may be in flight was started.
enum { ON_THIS_TRIP = 1, EARLIER = 2 };
typedef uint8_t *InFlight;

static InFlight copy_of(const Flow *flow, const uint8_t *state) {
  return arena_copy(flow->arena, state, flow->writings.count);
}

// True if that adds anything.
static bool join_into(const Flow *flow, InFlight into, const uint8_t *from) {
  bool grew = false;
  for (size_t i = 0; i < flow->writings.count; i++) {
    grew |= (from[i] & ~into[i]) != 0;
    into[i] |= from[i];
  }
  return grew;
}

// More work of the same kind may follow without a wait: a further copy, or an MMA that adds to the
// accumulator.
static bool needs_finished(Op op, Value buffer) {
  if (same_value(buffer_written_by(op), buffer))
    return false;
  FOR_EACH_OPERAND (value, all_operands(op))
    if (defined_by(value, OP_VIEW) && same_value(buffer_of(value), buffer))
      return true;
  return false;
}

static bool names_token(Op op, Value token) {
  if (!takes_input(op, IN_TOKENS))
    return false;
  FOR_EACH_OPERAND (named, get_tokens(op))
    if (same_value(named, token))
      return true;
  return false;
}

static void visit_effect(Flow *flow, InFlight state, Op op) {
  for (size_t i = 0; i < flow->writings.count; i++) {
    const Writing *writing = &flow->writings.at[i];
    bool gives_first_value = writing->is_ahead && (kind_of(op) == OP_WRITE || kind_of(op) == OP_RELEASE);
    if (state[i] && !gives_first_value && needs_finished(op, writing->buffer))
      flow->culprit = op;
    if (names_token(op, writing->token))
      state[i] &= has_attr(op, ATTR_LAGS) ? ON_THIS_TRIP : 0;
    else if (!writing->is_ahead && same_value(find_input(op, IN_TOKEN), writing->token) &&
             same_value(buffer_written_by(op), writing->buffer))
      state[i] |= ON_THIS_TRIP;
  }
}

static void visit_block(Flow *flow, InFlight state, MlirBlock block);

static void visit_branch(Flow *flow, InFlight state, Op op) {
  InFlight otherwise = copy_of(flow, state);
  visit_block(flow, state, region_of(op, REGION_THEN));
  visit_block(flow, otherwise, region_of(op, REGION_ELSE));
  join_into(flow, state, otherwise);
}

// It may end after any of its regions, or not start at all.
static void visit_loop(Flow *flow, InFlight state, Op loop) {
  InFlight head = copy_of(flow, state);
  for (bool again = true; again;) {
    InFlight inside = copy_of(flow, head);
    for (int region = 0; region < region_count(loop); region++) {
      visit_block(flow, inside, region_of(loop, region));
      join_into(flow, state, inside);
    }
    for (size_t i = 0; i < flow->writings.count; i++)
      inside[i] = inside[i] ? EARLIER : 0;
    again = join_into(flow, head, inside);
  }
}

static void visit_roles(Flow *flow, InFlight state, Op fork) {
  for (int region = 0; region < region_count(fork); region++)
    visit_block(flow, copy_of(flow, state), region_of(fork, region));
}

static void visit_block(Flow *flow, InFlight state, MlirBlock block) {
  FOR_EACH_OP (op, block) {
    if (kind_of(op) == OP_IF)
      visit_branch(flow, state, op);
    else if (is_loop(op))
      visit_loop(flow, state, op);
    else if (kind_of(op) == OP_SPECIALIZE)
      visit_roles(flow, state, op);
    else if (class_of(op) == CLASS_EFFECT)
      visit_effect(flow, state, op);
  }
}

Op find_access_before_wait(Compile *c, Op module) {
  Flow flow = {.arena = c->arena};
  FOR_EACH_IN (op, c, module) {
    Value buffer = buffer_written_by(op);
    if (buffer.ptr)
      PUSH(c->arena, flow.writings,
           (Writing){get_token(op), buffer, slot_count(buffer) > 1 || has_attr(op, ATTR_ROLE)});
  }
  if (!flow.writings.count)
    return (Op){0};
  InFlight state = NEW(c->arena, uint8_t, flow.writings.count);
  for (size_t i = 0; i < flow.writings.count; i++)
    state[i] = flow.writings.at[i].is_ahead ? EARLIER : 0;
  visit_block(&flow, state, body_of(kernel_of(module)));
  return flow.culprit;
}

static bool may_take_in_flight(MlirOpOperand use, Op mma) {
  Op user = user_of(use);
  if (kind_of(user) == OP_YIELD)
    return has_attr(mma, ATTR_LAGS) && same_op(parent_of(user), parent_of(mma));
  if (input_of(use) != IN_ACC)
    return false;
  return kind_of(user) == OP_MMA ? form_of(user) == form_of(mma) : names_token(user, get_token(mma));
}

Op find_accumulator_used_in_flight(Compile *c, Op module) {
  FOR_EACH_OF_KIND (mma, c, module, OP_MMA)
    if (completion_of(mma) == DONE_AT_GROUP_WAIT)
      FOR_EACH_USE (use, result_of(mma))
        if (!may_take_in_flight(use, mma))
          return user_of(use);
  return (Op){0};
}

Op find_op_outside_its_role(Compile *c, Op module) {
  Op kernel = kernel_of(module);
  FOR_EACH_IN (op, c, kernel) {
    if (!has_attr(op, ATTR_ROLE))
      continue;
    Op fork = ancestor_in(body_of(kernel), op);
    if (kind_of(fork) != OP_SPECIALIZE ||
        is_null(ancestor_in(region_of(fork, (int)int_attr(op, ATTR_ROLE, 0)), op)))
      return op;
  }
  return (Op){0};
}
