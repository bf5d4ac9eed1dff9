#include "Transforms/Latency/latency.h"

#include "Analysis/access.h"
#include "Analysis/divergence.h"
#include "Analysis/pressure.h"
#include "Analysis/scratch.h"

enum { FEWEST_TRIPS = 3 };
// Of a stream. Rings take their room from L1, where a second pass over a row hopes to find it.
enum { MOST_SLOTS = 4, SLOTS_FOR_SEVERAL_PASSES = 2 };
// Such passes are often of one trip, which a ring only slows. Registers serve them, unless they are seen to
// be long.
enum { TRIPS_OF_A_LONG_PASS = 4 };
// In registers. Tensor cores leave few to spare, and have rings for their large loads.
enum { MOST_BESIDE_MMAS = 8, MOST_HELD = 24, SAFETY = 24 };
// The links of a chain of loads, such as a page's number and then its keys, that each run a trip further
// ahead.
enum { LONGEST_CHAIN = 2 };

static bool has_plain_load(Op loop) {
  FOR_EACH_OP (op, body_of(loop))
    if (kind_of(op) == OP_LOAD && !is_volatile(op))
      return true;
  return false;
}

static bool is_worth_a_look(Compile *c, Op loop) {
  if (!has_plain_load(loop) || has_attr(loop, MARK_PROLOGUE) || stages_asked(loop, 2) == 1 ||
      known_trips(loop, FEWEST_TRIPS) < FEWEST_TRIPS || may_diverge(c->arena, loop))
    return false;
  FOR_EACH_IN (op, c, loop)
    if (is_loop(op))
      return false;
  return true;
}

// Hopes do not pass round a loop, so an access that is wide by them would become narrow if its indices ran
// ahead.
static bool rests_on_hopes(Compile *c, const AxisTable *axes, Op loop) {
  AxisTable sure_axes = without_hopes(axes);
  FOR_EACH_IN (op, c, loop) {
    if (!is_global_access(op) || !has_hopes(axes, get_ptr(op)))
      continue;
    Access hoped = describe_access(c, axes, op), sure = describe_access(c, &sure_axes, op);
    if (access_widest_bytes(&sure) < access_widest_bytes(&hoped))
      return true;
  }
  return false;
}

// To pack bytes or halves into words, or to take a pair of bytes apart, would be to wait for them at once.
static void mark_narrow_loads(Compile *c, const AxisTable *axes, Op loop) {
  FOR_EACH_OP (op, body_of(loop)) {
    if (kind_of(op) != OP_LOAD || !is_tensor(result_of(op)))
      continue;
    Access access = describe_access(c, axes, op);
    Layout layout = layout_of(c, result_of(op));
    int vector_bits = access_vector_bits(&access, &layout);
    if (access.element_bytes << vector_bits >= REGISTER_BYTES || vector_bits == layout.reg.bits)
      continue;
    if (vector_bits || ty_of(result_of(op)) == TY_I1)
      set_int(op, MARK_NOT_COPIED, COPY_TOO_NARROW);
    else
      set_flag(op, MARK_UNPACKED);
  }
}

static bool has_mma(Compile *c, Op root) { return ops_of_kind(c->arena, root, OP_MMA).count; }

// What may wait in registers. Half of what is spare, since a value that runs ahead is held twice.
static int registers_to_hold(const Compile *c, int in_use, int most) {
  return min_int(most, (most_registers(c) - in_use + OTHER_REGISTERS - SAFETY) / 2);
}

// A loop that is rebuilt takes its marks with it.
static void prefetch_in_marked_loops(Compile *c, Op func, int in_use) {
  for (int link = 0; link < LONGEST_CHAIN; link++) {
    bool changed = false;
    FOR_EACH_OF_KIND (loop, c, func, OP_FOR) {
      if (!has_attr(loop, MARK_PREFETCHING))
        continue;
      int carried = carried_count(loop), most = has_mma(c, loop) ? MOST_BESIDE_MMAS : MOST_HELD;
      bool indices_too = int_attr(loop, MARK_PREFETCHING, 0);
      remove_attr(loop, MARK_PREFETCHING);
      Op rebuilt = prefetch_small_loads(c, loop, registers_to_hold(c, in_use, most), indices_too);
      changed |= carried_count(rebuilt) > carried;
      if (carried_count(rebuilt) > carried && link + 1 < LONGEST_CHAIN)
        set_int(rebuilt, MARK_PREFETCHING, indices_too);
    }
    if (changed)
      remove_dead_code(c, func);
  }
}

static Spending run_loops_ahead(Compile *c, Op func, Spending allowed, int in_use) {
  OpList loops = {0};
  FOR_EACH_OF_KIND (loop, c, func, OP_FOR)
    if (is_worth_a_look(c, loop))
      PUSH(c->arena, loops, loop);
  if (!loops.count)
    return SPEND_NOTHING;
  AxisTable axes = analyse_axes(c->arena, func);
  Spending spent = SPEND_NOTHING;
  bool may_stream = allowed > SPEND_NOTHING && !has_mma(c, func);
  int most_slots = loops.count > 1 ? SLOTS_FOR_SEVERAL_PASSES : MOST_SLOTS;
  // A loop that is rebuilt has results that the analysis has not seen, so the later ones go first.
  for (size_t i = loops.count; i--;) {
    Op loop = loops.at[i];
    int carried = carried_count(loop);
    mark_narrow_loads(c, &axes, loop);
    set_int(loop, MARK_PREFETCHING, !rests_on_hopes(c, &axes, loop));
    bool may_be_short = loops.count > 1 && known_trips(loop, 0) < TRIPS_OF_A_LONG_PASS;
    if (may_stream && !may_be_short &&
        carried_count(stream_loads(c, &axes, loop, in_use, most_slots)) > carried)
      spent = SPEND_BETWEEN_MMAS;
  }
  if (spent)
    remove_dead_code(c, func);
  prefetch_in_marked_loops(c, func, in_use);
  return spent;
}

bool could_spend(Compile *c, Op func) {
  bool has_mmas = has_mma(c, func);
  FOR_EACH_IN (op, c, func) {
    Op parent = parent_of(op);
    bool in_loop = kind_of(parent) == OP_FOR;
    if (kind_of(op) == OP_LOAD && in_loop && !has_mmas)
      return true;
    if (is_load_into_buffer(op) && (!in_loop || stages_asked(parent, (int)c->options.num_stages) <= 2 ||
                                    why_not_ahead(c, parent, op).cause))
      return true;
  }
  return false;
}

Spending hide_latency(Compile *c, Op func, Spending allowed) {
  int in_use = registers_needed(c->arena, body_of(func));
  Spending on_streams = run_loops_ahead(c, func, allowed, in_use);
  Spending on_copies = issue_early(c, func, allowed, registers_to_hold(c, in_use, MOST_HELD));
  return on_streams > on_copies ? on_streams : on_copies;
}
