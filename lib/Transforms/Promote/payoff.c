// Whether TMA is worth its maps, which hold up the start of each block for two trips to L2.
//
// What it saves is the threads' work of copying. That matters only where they have other work, or where a
// block is so large that no other on its SM fills the gaps. The limits are from estimates of matmuls and
// attention.
#include "Transforms/Promote/promote.h"

#include "Analysis/effects.h"
#include "Analysis/origins.h"
#include "Mma/mma.h"

enum { FEWEST_TRIPS = 8, LEAST_BYTES_A_TRIP = 32 * 1024, NEVER = 62 };

// The least that pays, as logarithms.
typedef struct {
  int sum_bits;      // The accumulator's elements, in a loop with one dot;
  int byte_sum_bits; // and if its factors are bytes, which get through K in half the time.
  int product_bits;  // A trip's multiplications, in a loop with several dots.
} Limits;

// By the way in which an MMA ends. Threads that feed MMAs from their registers gain nothing, and attention
// with tcgen05 loses as often as it gains.
static const Limits limits[] = {
    [DONE_AT_GROUP_WAIT] = {15, 15, 20},
    [DONE_AT_SIGNAL] = {14, 15, NEVER},
};

static bool reads_in_place(Compile *c, const Candidate *load, Op dot, MmaOperand which) {
  Value factor = mma_operand(dot, which);
  MmaPlan plan = get_plan(c, dot);
  Shape shape = shape_of(factor), tile = shape_of(result_of(load->access));
  BitMap index = find_origins(c->arena, factor).at[0].index;
  uint32_t along_k = bitmap_apply(&index, shape_dim_mask(&shape, k_dim(factor, which)));
  return plan.form->gen->home[which] == SPACE_SHARED &&
         (along_k == shape_dim_mask(&tile, load->columns) || plan.form->gen->takes_transposed(&plan, which));
}

// `value` is the loaded tile, or a view of it.
static bool is_read_in_place(Compile *c, const Candidate *load, Value value) {
  FOR_EACH_USE (use, value) {
    Op user = user_of(use);
    if (class_of(user) == CLASS_VIEW && is_read_in_place(c, load, result_of(user)))
      return true;
    for (MmaOperand which = MMA_A; is_dot(user) && is_factor(which); which++)
      if (same_value(mma_operand(user, which), value) && reads_in_place(c, load, user, which))
        return true;
  }
  return false;
}

Reason why_not_read_in_place(Compile *c, const Candidate *load) {
  return is_read_in_place(c, load, result_of(load->access))
             ? NO_REASON
             : (Reason){"threads must read a dot's operand anyway", NULL};
}

static bool has_few_trips(Op loop) {
  int64_t lower, upper, step;
  return constant_bits(get_lower_bound(loop), &lower) && constant_bits(get_upper_bound(loop), &upper) &&
         constant_bits(get_step(loop), &step) && (double)upper - (double)lower < FEWEST_TRIPS * (double)step;
}

static int bytes_of(Value tile) { return ty_bytes(ty_of(tile)) << index_bits_of(tile); }

// A persistent kernel builds its maps once for many tiles, so those may be half as large. Scales leave the
// threads copying anyway.
static bool is_large_product(Op loop, Op dot, const Limits *least) {
  int wanted = ty_bytes(ty_of(get_a(dot))) == 1 ? least->byte_sum_bits : least->sum_bits;
  return !has_scales(dot) && index_bits_of(result_of(dot)) + (loop_depth(loop) > 0) >= wanted &&
         bytes_of(get_a(dot)) + bytes_of(get_b(dot)) >= LEAST_BYTES_A_TRIP;
}

// There, it is B that each trip loads. A block of several warpgroups gains even by smaller tiles.
static bool is_large_chain(const Compile *c, OpList dots, const Limits *least) {
  int64_t products = 0, bytes = 0;
  FOR_EACH (dot, dots) {
    products += (int64_t)1 << (index_bits_of(result_of(dot)) + get_plan(c, dot).dot.bits[DIM_K]);
    bytes += bytes_of(get_b(dot));
  }
  return products >> least->product_bits && (bytes >= LEAST_BYTES_A_TRIP || c->options.num_warps > WARPGROUP);
}

static bool is_large_enough(Compile *c, Op loop) {
  OpList dots = {0};
  FOR_EACH_IN (op, c, loop)
    if (is_dot(op) && form_of(op)->gen->completion != DONE_AT_ISSUE)
      PUSH(c->arena, dots, op);
  if (!dots.count)
    return false;
  const Limits *least = &limits[form_of(dots.at[0])->gen->completion];
  return dots.count > 1 ? is_large_chain(c, dots, least) : is_large_product(loop, dots.at[0], least);
}

// Such a loop waits on something else, and its loads may not even run ahead.
static bool writes_or_waits(Compile *c, Op loop) {
  FOR_EACH_IN (op, c, loop)
    if (writes_memory(op) || synchronises(op))
      return true;
  return false;
}

static Reason why_loop_gains_nothing(const Compile *c, Op loop) {
  if (kind_of(loop) != OP_FOR || int_attr(loop, HINT_NUM_STAGES, c->options.num_stages) == 1)
    return (Reason){"the loads are not pipelined", NULL};
  if (has_few_trips(loop))
    return (Reason){"the loop has too few trips to pay for tensor maps", NULL};
  return NO_REASON;
}

OpList loops_with_large_tiles(Compile *c, OpList loads) {
  OpList loops = {0};
  FOR_EACH (load, loads) {
    Op loop = parent_of(load);
    bool is_known = loops.count && same_op(loops.at[loops.count - 1], loop);
    if (!is_known && is_large_enough(c, loop) && !writes_or_waits(c, loop))
      PUSH(c->arena, loops, loop);
  }
  return loops;
}

Reason why_no_payoff(Compile *c, OpList loops) {
  Reason obstacle = NO_REASON;
  FOR_EACH (loop, loops)
    if (!(obstacle = why_loop_gains_nothing(c, loop)).cause)
      break;
  return obstacle;
}
