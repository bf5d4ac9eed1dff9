// Orders straight-line code by the registers that it needs.
//
// Arithmetic is emitted only when an effect needs it, so a run of loads is issued before any of them is used.
// That hides their latency, but all that they load is in registers at once. This counts those registers, and
// where they exceed a budget it has the oldest arithmetic done first, until there is room for the next load.
// If even the program's own order needs more registers than there are, loads also wait for their users.
#include "Analysis/effects.h"
#include "Emit/Kernel/kernel.h"

#include <string.h>

enum {
  OTHER_REGISTERS = 32, // For addresses and masks, which are not counted.
  LEAST_AHEAD = 16,     // Registers that may wait to be used, however full the rest are.
};

typedef enum {
  AT_ONCE,     // It becomes instructions where it stands.
  WHEN_NEEDED, // Arithmetic on what those give.
  WITH_USERS,  // It has no registers of its own, so its inputs last until its users are done.
} Timing;

// An op of the block, or one of its arguments.
typedef struct {
  Op op;
  Timing timing;
  int registers;
  VEC(int) inputs;
  bool is_postponed;
} Item;

typedef struct {
  int users; // That are not done yet.
  bool done;
} Progress;

// What has become instructions so far.
typedef struct {
  Progress *of;
  int live; // Registers.
} Ledger;

typedef struct {
  Compile *c;
  Item *items;
  int count;
  Ledger ledger, trial;
  int most, most_at_loads; // Registers for data.
  VEC(int) backlog;        // Arithmetic that has been described, and may not be done yet.
  VEC(int) postponed;      // Loads and their conversions, of which some may have been placed since.
  Sequence sequence;
} Planner;

//===--- The block as a graph ---===//

static int registers_for(Value value) {
  Layout layout;
  if (is_in_memory(value) || ty_of(value) == TY_I1)
    return 0;
  int count = get_layout(value, &layout) ? layout_registers(&layout) : 1;
  return (count * ty_bytes(ty_of(value)) + REGISTER_BYTES - 1) / REGISTER_BYTES;
}

static bool stays_in_thread(const Compile *c, Op op) {
  Layout layout = layout_of(c, first_src(op));
  return !(bitmap_span(&layout.thread) & axis_mask(op));
}

static bool only_renames(const Compile *c, Op convert) {
  Layout from = layout_of(c, get_src(convert)), to = layout_of(c, result_of(convert));
  return layout_move_kind(&from, &to) == MOVE_RENAME;
}

// A vector access needs few of its addresses and masks, so those are never computed ahead.
static bool is_data(Value value) {
  Layout layout;
  return ty_of(value) != TY_NONE && ty_of(value) != TY_I1 && ty_of(value) != TY_POINTER &&
         (!is_tensor(value) || get_layout(value, &layout));
}

static Timing timing_of(const Compile *c, Op op, bool has_inputs) {
  OpKind kind = kind_of(op);
  if (!is_pure(op))
    return AT_ONCE;
  if (kind == OP_CONVERT)
    return only_renames(c, op) ? WITH_USERS : AT_ONCE;
  if (kind == OP_REDUCE || kind == OP_SCAN)
    return stays_in_thread(c, op) ? WHEN_NEEDED : AT_ONCE;
  if (kind == OP_PART && has_attr(op, ATTR_NOW))
    return AT_ONCE;
  bool computes = class_of(op) == CLASS_ELEMENTWISE || kind == OP_ELEMENTWISE_INLINE_ASM ||
                  kind == OP_MAP_ELEMENTWISE || kind == OP_UNPACK_FP4;
  return computes && has_inputs && is_data(result_of(op)) ? WHEN_NEEDED : WITH_USERS;
}

static void add_value(Planner *p, const Map *by_op, MlirBlock block, int number, Value value) {
  Item *item = &p->items[number];
  if (item->timing != WITH_USERS)
    item->registers += registers_for(value);
  FOR_EACH_USE (use, value) {
    Item *user = map_get(by_op, ancestor_in(block, user_of(use)).ptr);
    PUSH(p->c->arena, user->inputs, number);
    p->ledger.of[number].users++;
  }
}

static void add_items(Planner *p, MlirBlock block) {
  Arena *arena = p->c->arena;
  int arguments = kind_of(mlirBlockGetParentOperation(block)) == OP_FUNC ? 0 : argument_count(block);
  p->count = arguments;
  FOR_EACH_OP (op, block)
    p->count++;
  p->items = NEW(arena, Item, p->count);
  p->ledger.of = NEW(arena, Progress, p->count);
  p->trial.of = NEW(arena, Progress, p->count);
  Map by_op = {.arena = arena};
  Item *next = p->items + arguments;
  FOR_EACH_OP (op, block) {
    next->op = op;
    map_set(&by_op, op.ptr, next++);
  }
  for (int i = 0; i < arguments; i++)
    if (is_tensor(argument(block, i)))
      add_value(p, &by_op, block, i, argument(block, i));
  for (int i = arguments; i < p->count; i++) {
    Item *item = &p->items[i];
    item->timing = timing_of(p->c, item->op, item->inputs.count);
    // What is computed from indices and constants alone keeps nothing in registers.
    for (int j = 0; (item->timing != WITH_USERS || item->inputs.count) && j < result_count(item->op); j++)
      add_value(p, &by_op, block, i, result(item->op, j));
  }
}

//===--- Counting registers ---===//

static void lose_user(const Planner *p, Ledger *ledger, int number) {
  const Item *item = &p->items[number];
  if (--ledger->of[number].users)
    return;
  ledger->live -= item->registers;
  if (item->timing == WITH_USERS)
    FOR_EACH (input, item->inputs)
      lose_user(p, ledger, input);
}

static void finish(const Planner *p, Ledger *ledger, int number) {
  const Item *item = &p->items[number];
  if (ledger->of[number].done)
    return;
  ledger->of[number].done = true;
  FOR_EACH (input, item->inputs)
    finish(p, ledger, input);
  if (item->timing == WITH_USERS)
    return;
  FOR_EACH (input, item->inputs)
    lose_user(p, ledger, input);
  if (ledger->of[number].users)
    ledger->live += item->registers;
}

static Ledger *start_trial(Planner *p) {
  memcpy(p->trial.of, p->ledger.of, (size_t)p->count * sizeof(Progress));
  p->trial.live = p->ledger.live;
  return &p->trial;
}

static int peak_in_program_order(Planner *p) {
  Ledger *trial = start_trial(p);
  int peak = 0;
  for (int i = 0; i < p->count; i++) {
    finish(p, trial, i);
    if (kind_of(p->items[i].op) == OP_LOAD)
      peak = max_int(peak, trial->live);
  }
  return peak;
}

//===--- Making room ---===//

static void drop_finished(Planner *p) {
  size_t kept = 0;
  FOR_EACH (number, p->backlog)
    if (!p->ledger.of[number].done)
      p->backlog.at[kept++] = number;
  p->backlog.count = kept;
}

static int least_after_backlog(Planner *p) {
  Ledger *trial = start_trial(p);
  int least = trial->live;
  FOR_EACH (number, p->backlog) {
    finish(p, trial, number);
    least = min_int(least, trial->live);
  }
  return least;
}

// Does as little of the backlog as leaves only `wanted` registers live, or frees nearly all that it can.
static void make_room(Planner *p, int wanted) {
  if (p->ledger.live <= wanted)
    return;
  drop_finished(p);
  int goal = max_int(wanted, least_after_backlog(p) + LEAST_AHEAD);
  size_t count = 0;
  for (; count < p->backlog.count && p->ledger.live > goal; count++)
    finish(p, &p->ledger, p->backlog.at[count]);
  for (size_t i = 0; i < count; i++)
    if (p->ledger.of[p->backlog.at[i]].users)
      PUSH(p->c->arena, p->sequence, (Turn){.op = p->items[p->backlog.at[i]].op, .computes = true});
}

// The work around an asynchronous MMA and its wait has been placed with care already.
static bool may_make_room(const Item *item) {
  return item->registers && !is_read_from(item->op, SPACE_SHARED) && !is_wait(item->op) &&
         completion_of(item->op) == DONE_AT_ISSUE && kind_of(item->op) != OP_PART;
}

static void place(Planner *p, int number) {
  Item *item = &p->items[number];
  item->is_postponed = false;
  FOR_EACH (input, item->inputs)
    if (p->items[input].is_postponed)
      place(p, input);
  if (item->timing == WHEN_NEEDED)
    PUSH(p->c->arena, p->backlog, number);
  if (item->timing == AT_ONCE) {
    finish(p, &p->ledger, number);
    if (may_make_room(item))
      make_room(p, kind_of(item->op) == OP_LOAD ? p->most_at_loads : p->most);
  }
  PUSH(p->c->arena, p->sequence, (Turn){.op = item->op, .held = p->ledger.live - item->registers});
}

//===--- Postponing loads ---===//

static bool is_plain_load(Op op) { return kind_of(op) == OP_LOAD && !is_volatile(op); }

// A barrier inside an op may be what orders an earlier load.
static bool lets_loads_pass(Compile *c, Op op) {
  if (has_attr(op, MARK_SCRATCH) || !(is_pure(op) || is_plain_load(op)))
    return false;
  FOR_EACH_IN (inner, c, op)
    if (!is_pure(inner) && !is_terminator(inner))
      return false;
  return true;
}

static bool should_postpone(Planner *p, const Item *item) {
  if (kind_of(item->op) != OP_LOAD)
    return item->timing != AT_ONCE && item->inputs.count == 1 && p->items[item->inputs.at[0]].is_postponed;
  make_room(p, p->most_at_loads - item->registers);
  return p->ledger.live + item->registers > p->most_at_loads;
}

static void place_postponed(Planner *p) {
  FOR_EACH (number, p->postponed)
    if (p->items[number].is_postponed)
      place(p, number);
  p->postponed.count = 0;
}

static void place_or_postpone(Planner *p, int number) {
  Item *item = &p->items[number];
  if (!lets_loads_pass(p->c, item->op))
    place_postponed(p);
  else if (should_postpone(p, item))
    item->is_postponed = true;
  if (item->is_postponed)
    PUSH(p->c->arena, p->postponed, number);
  else
    place(p, number);
}

Sequence plan_sequence(Compile *c, MlirBlock block, int held) {
  Planner p = {.c = c, .ledger.live = held, .most = most_registers(c) - OTHER_REGISTERS};
  p.most_at_loads = p.most / 3; // Other blocks on the SM hide latency as well as further loads would.
  add_items(&p, block);
  bool postpones = peak_in_program_order(&p) > p.most;
  for (int i = 0; i < p.count; i++) {
    if (is_null(p.items[i].op))
      finish(&p, &p.ledger, i);
    else if (postpones)
      place_or_postpone(&p, i);
    else
      place(&p, i);
  }
  return p.sequence;
}
