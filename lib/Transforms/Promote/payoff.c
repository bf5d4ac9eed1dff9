// Whether TMA is worth its maps, which hold up the start of each block for two trips to L2.
//
// What it saves is the threads' work of copying. That matters only where they have other work, or where a
// block is so large that no other on its SM fills the gaps. The limits are from estimates of matmuls and
// attention.
#include "Transforms/Promote/promote.h"

#include "Analysis/effects.h"
#include "Analysis/origins.h"
#include "Mma/mma.h"

enum { FEWEST_TRIPS = 8 };

// The least that pays. Counts of bits are logarithms.
typedef struct {
  int sum_bits, operand_bytes; // Of the accumulator's elements and a trip's factors, in a loop with one dot.
  int product_bits;            // Of a trip's multiplications, in a loop with several.
} Limits;

// By the way in which an MMA ends. Threads that feed MMAs from their registers gain nothing.
static const Limits limits[] = {
    [DONE_AT_GROUP_WAIT] = {15, 32 * 1024, 20},
    [DONE_AT_SIGNAL] = {14, 32 * 1024, 20},
};

Reason why_not_read_in_place(Compile *c, const Candidate *load) {
  FOR_EACH_IN (dot, c, parent_of(load->access)) {
    for (MmaOperand which = MMA_A; is_dot(dot) && is_factor(which); which++) {
      Value factor = mma_operand(dot, which);
      MmaPlan plan = get_plan(c, dot);
      Shape shape = shape_of(factor), tile = shape_of(result_of(load->access));
      OriginList origins = find_origins(c->arena, factor);
      FOR_EACH_AT (origin, origins) {
        if (!same_op(origin->op, load->access) || !origin->direct ||
            plan.form->gen->home[which] != SPACE_SHARED)
          continue;
        uint32_t along_k = bitmap_apply(&origin->index, shape_dim_mask(&shape, k_dim(factor, which)));
        if (along_k == shape_dim_mask(&tile, load->columns) || plan.form->gen->takes_transposed(&plan, which))
          return NO_REASON;
      }
    }
  }
  return (Reason){"threads must read a dot's operand anyway", NULL};
}

static bool has_few_trips(Op loop) {
  int64_t lower, upper, step;
  return constant_bits(get_lower_bound(loop), &lower) && constant_bits(get_upper_bound(loop), &upper) &&
         constant_bits(get_step(loop), &step) && (double)upper - (double)lower < FEWEST_TRIPS * (double)step;
}

static int bytes_of(Value tile) { return ty_bytes(ty_of(tile)) << index_bits_of(tile); }

// A persistent kernel builds its maps once for many tiles, so those may be half as large.
static bool is_large_enough(Compile *c, Op loop) {
  OpList dots = {0};
  int64_t products = 0;
  FOR_EACH_IN (op, c, loop)
    if (is_dot(op) && form_of(op)->gen->completion != DONE_AT_ISSUE) {
      PUSH(c->arena, dots, op);
      products += (int64_t)1 << (index_bits_of(result_of(op)) + get_plan(c, op).dot.bits[DIM_K]);
    }
  if (!dots.count)
    return false;
  Op dot = dots.at[0];
  const Limits *least = &limits[form_of(dot)->gen->completion];
  if (dots.count > 1)
    return products >> least->product_bits;
  return index_bits_of(result_of(dot)) + (loop_depth(loop) > 0) >= least->sum_bits &&
         bytes_of(get_a(dot)) + bytes_of(get_b(dot)) >= least->operand_bytes;
}

// Such a loop waits on something else, and its loads may not even run ahead.
static bool writes_or_waits(Compile *c, Op loop) {
  FOR_EACH_IN (op, c, loop)
    if (writes_memory(op) || synchronises(op))
      return true;
  return false;
}

static Reason why_loop_gains_nothing(Compile *c, Op loop) {
  if (kind_of(loop) != OP_FOR || int_attr(loop, HINT_NUM_STAGES, c->options.num_stages) == 1)
    return (Reason){"the loads are not pipelined", NULL};
  if (writes_or_waits(c, loop))
    return (Reason){"the loop also writes to memory, or waits", NULL};
  if (has_few_trips(loop))
    return (Reason){"the loop has too few trips to pay for tensor maps", NULL};
  return NO_REASON;
}

OpList loops_with_large_tiles(Compile *c, OpList loads) {
  OpList loops = {0};
  FOR_EACH (load, loads) {
    Op loop = parent_of(load);
    bool is_known = loops.count && same_op(loops.at[loops.count - 1], loop);
    if (!is_known && is_large_enough(c, loop))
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
