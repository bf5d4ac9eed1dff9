// Gives each buffer an offset, and then each op's scratch what room is left.
//
// Ops are numbered in the order in which they are written. A buffer lives from its tile.alloc to its last
// use, the waits that name it included. The largest is placed first, each at the lowest offset that no buffer
// living at the same time has taken. Scratch lives for one op, and most can make do with less, in more
// rounds; so it shrinks rather than cost the SM a block. mbarriers come last.
#include "Transforms/Memory/plan_memory.h"

#include "Analysis/pressure.h"
#include "Analysis/scratch.h"
#include "IR/descriptors.h"
#include "IR/rewrite.h"
#include "Mma/mma.h"
#include "Support/text.h"
#include "Target/occupancy.h"
#include "Transforms/passes.h"

enum {
  SCRATCH_ALIGNMENT = 128,
  MODEST_SCRATCH = 16 * 1024, // Scratch may add this much to what the buffers need in any case.
  UNPLACED = -1,
};

typedef struct {
  Op op;
  Space space;
  int first, last; // Positions in the kernel.
  int size, alignment, offset;
  Scratch scratch;
} Block;

typedef struct {
  Compile *c;
  MlirBlock body;
  VEC(Block) buffers, scratch;
  OpList signals;
  OpList thieves; // Each role's tile.next_program. They share a mailbox.
  Map ends;       // The position of the last op in each op.
  int position;
  int shared_top, tensor_top,
      fixed_bytes; // The last is for mbarriers, and the places of tensor memory and maps.
} Plan;

static void add_buffer(Plan *plan, Op alloc, Space space, int slot) {
  PUSH(plan->c->arena, plan->buffers,
       (Block){.op = alloc,
               .space = space,
               .first = plan->position,
               .last = plan->position,
               .size = slot * slot_count(result_of(alloc)),
               .alignment = min_int(slot, space == SPACE_TENSOR ? TMEM_LEAST_COLUMNS : SWIZZLE_PERIOD),
               .offset = UNPLACED});
}

static void add_scratch(Plan *plan, Op op, Scratch scratch) {
  Block block = {.op = op,
                 .space = SPACE_SHARED,
                 .first = plan->position,
                 .last = plan->position,
                 .alignment = SCRATCH_ALIGNMENT,
                 .offset = UNPLACED,
                 .scratch = scratch};
  if (!is_in_role(op)) {
    PUSH(plan->c->arena, plan->scratch, block);
    return;
  }
  // Another role may be at any point of its work meanwhile, so this is a buffer that lasts throughout.
  block.first = 0;
  block.last = INT32_MAX;
  block.size = scratch.most;
  PUSH(plan->c->arena, plan->buffers, block);
}

static void number_ops(Plan *plan, MlirBlock block) {
  FOR_EACH_OP (op, block) {
    plan->position++;
    Scratch scratch = scratch_of(plan->c, op);
    if (kind_of(op) == OP_ALLOC) {
      add_buffer(plan, op, space_of(result_of(op)), (int)int_attr(op, ATTR_SLOT_SIZE, 0));
      if (columns_for_scales(result_of(op)))
        add_buffer(plan, op, SPACE_TENSOR, columns_for_scales(result_of(op)));
    } else if (kind_of(op) == OP_NEXT_PROGRAM) {
      plan->fixed_bytes += plan->thieves.count ? 0 : MAILBOX_BYTES;
      PUSH(plan->c->arena, plan->thieves, op);
    } else if (kind_of(op) == OP_SIGNALS) {
      PUSH(plan->c->arena, plan->signals, op);
      plan->fixed_bytes += MBARRIER_BYTES * (int)int_attr(op, ATTR_COUNT, 1);
    } else if (scratch.most) {
      add_scratch(plan, op, scratch);
    }
    for (int region = 0; region < region_count(op); region++)
      number_ops(plan, region_of(op, region));
    map_set(&plan->ends, op.ptr, arena_copy(plan->c->arena, &plan->position, sizeof(int)));
  }
}

// A use inside a loop or a branch keeps the buffer to the end of that.
static void extend_to_uses(const Plan *plan, Block *buffer, Value value) {
  FOR_EACH_USE (use, value) {
    Op user = user_of(use);
    buffer->last =
        max_int(buffer->last, *(int *)map_get(&plan->ends, ancestor_in(block_of(buffer->op), user).ptr));
    if (kind_of(user) == OP_VIEW)
      extend_to_uses(plan, buffer, result_of(user));
  }
}

static bool live_together(const Block *a, const Block *b) {
  return a->space == b->space && a->first <= b->last && b->first <= a->last;
}

// The first buffer that is in the way of `block` at that offset, or NULL.
static const Block *obstacle_at(const Plan *plan, const Block *block, int offset) {
  FOR_EACH_AT (other, plan->buffers)
    if (other->offset != UNPLACED && live_together(block, other) && offset < other->offset + other->size &&
        other->offset < offset + block->size)
      return other;
  return NULL;
}

static int first_fit_from(const Plan *plan, const Block *block, int offset) {
  for (const Block *other; (other = obstacle_at(plan, block, offset));)
    offset = round_up(other->offset + other->size, block->alignment);
  return offset;
}

static int first_fit(const Plan *plan, const Block *block) { return first_fit_from(plan, block, 0); }

static void place_buffers(Plan *plan) {
  for (size_t placed = 0; placed < plan->buffers.count; placed++) {
    Block *largest = NULL;
    FOR_EACH_AT (buffer, plan->buffers)
      if (buffer->offset == UNPLACED && (!largest || buffer->size > largest->size))
        largest = buffer;
    if (!largest)
      return;
    largest->offset = first_fit(plan, largest);
    int *top = largest->space == SPACE_TENSOR ? &plan->tensor_top : &plan->shared_top;
    *top = max_int(*top, largest->offset + largest->size);
  }
}

// The most that a block can have without pushing another off its SM.
static int harmless_bytes(const Plan *plan) {
  const Compile *c = plan->c;
  BlockDemand demand = {c->options.num_warps,
                        (uint32_t)min_int(registers_needed(c->arena, plan->body), MOST_REGISTERS),
                        (uint32_t)(plan->shared_top + plan->fixed_bytes), (uint32_t)plan->tensor_top};
  const Multiprocessor *sm = c->options.target->sm;
  uint32_t share =
      sm->shared_bytes / (uint32_t)max_int((int)target_occupancy(c->options.target, demand).blocks, 1);
  return (int)(share / sm->shared_unit * sm->shared_unit -
               (sm->shared_bytes - c->options.target->shared_bytes));
}

// Small scratch that lies beside the last op's needs no barrier before it is written. False if there is no
// room there.
static bool place_beside(const Plan *plan, Block *block, const Block *last, int harmless) {
  enum { SMALL_SCRATCH = 2048, SMALL_BESIDE_BUFFERS = 8192 };
  int small = plan->buffers.count ? SMALL_BESIDE_BUFFERS : SMALL_SCRATCH;
  block->size = block->scratch.most;
  if (block->size > small || last->size > small)
    return false;
  block->offset = first_fit_from(plan, block, round_up(last->offset + last->size, block->alignment));
  int end = block->offset + block->size;
  return end <= harmless && end <= first_fit(plan, block) + 2 * small;
}

// Less scratch means more rounds, and so more barriers.
static void place_scratch(Plan *plan) {
  int limit = (int)plan->c->options.target->shared_bytes - plan->fixed_bytes, buffers_top = plan->shared_top;
  int spare = plan->scratch.count ? min_int(harmless_bytes(plan) - plan->fixed_bytes, limit) : 0;
  int harmless = buffers_top ? spare : 0;
  FOR_EACH_AT (block, plan->scratch) {
    if (block > plan->scratch.at && place_beside(plan, block, block - 1, spare)) {
      plan->shared_top = max_int(plan->shared_top, block->offset + block->size);
      continue;
    }
    int modest = max_int(MODEST_SCRATCH, block->scratch.ample);
    for (block->size = block->scratch.most;; block->size = max_int(block->size / 2, block->scratch.least)) {
      block->offset = first_fit(plan, block);
      int end = block->offset + block->size;
      bool is_free = end <= max_int(buffers_top, harmless),
           is_affordable = block->size <= modest && end <= limit;
      if (is_free || is_affordable || block->size == block->scratch.least)
        break;
    }
    plan->shared_top = max_int(plan->shared_top, block->offset + block->size);
  }
}

static Plan make_plan(Compile *c, Op func) {
  Plan plan = {.c = c, .body = body_of(func), .ends = {.arena = c->arena}};
  number_ops(&plan, body_of(func));
  FOR_EACH_AT (buffer, plan.buffers)
    extend_to_uses(&plan, buffer, result_of(buffer->op));
  place_buffers(&plan);
  if (plan.tensor_top)
    plan.fixed_bytes += TMEM_ADDRESS_BYTES;
  int maps = (int)pooled_maps(c->arena, func).count; // Their drafts come before any buffer's life.
  plan.shared_top = max_int(plan.shared_top, maps * TENSOR_MAP_BYTES);
  plan.fixed_bytes += maps * REGISTER_BYTES;
  place_scratch(&plan);
  if (plan.fixed_bytes)
    plan.shared_top = round_up(plan.shared_top, plan.thieves.count ? LAUNCH_ANSWER_BYTES : MBARRIER_BYTES);
  return plan;
}

static bool overflows(const Plan *plan, Space space) {
  const Target *target = plan->c->options.target;
  return space == SPACE_TENSOR ? plan->tensor_top > (int)target->tmem_columns
                               : plan->shared_top + plan->fixed_bytes > (int)target->shared_bytes;
}

bool memory_fits(Compile *c, Op func, int *shared_bytes, int *tmem_columns) {
  Plan plan = make_plan(c, func);
  *shared_bytes = plan.shared_top + plan.fixed_bytes;
  *tmem_columns =
      plan.tensor_top ? (int)target_tmem_allocation(c->options.target, (uint32_t)plan.tensor_top) : 0;
  return !overflows(&plan, SPACE_SHARED) && !overflows(&plan, SPACE_TENSOR);
}

static Op largest_mma(Compile *c, Op func, Dot *dot) {
  Op largest = {0};
  FOR_EACH_OF_KIND (mma, c, func, OP_MMA)
    if (is_null(largest) || index_bits_of(get_b(mma)) + index_bits_of(get_a(mma)) >
                                index_bits_of(get_b(largest)) + index_bits_of(get_a(largest)))
      largest = mma;
  if (!is_null(largest))
    *dot = get_plan(c, largest).dot;
  dot->bits[DIM_K] += packing_bits(dot->a);
  return largest;
}

static bool has_different_dots(Compile *c, Op func, Op mma) {
  FOR_EACH_OF_KIND (other, c, func, OP_MMA)
    if (!mlirLocationEqual(loc_of(other), loc_of(mma)))
      return true;
  return false;
}

// Halving K halves a dot's operands; halving M and N halves those and its accumulator too. Where dots are
// chained, as in attention, K is likely to be the model's to choose.
static void suggest_tile(Text *text, Dot dot, bool k_helps, int needed, int available) {
  enum { SHORTEST_K_BITS = 5 };
  text_printf(text, "; the dot's tile is %dx%dx%d, and ", 1 << dot.bits[DIM_M], 1 << dot.bits[DIM_N],
              1 << dot.bits[DIM_K]);
  for (; needed > available; needed /= 2) {
    if (k_helps && dot.bits[DIM_K] > SHORTEST_K_BITS) {
      dot.bits[DIM_K]--;
    } else {
      dot.bits[DIM_M] = max_int(dot.bits[DIM_M] - 1, 0);
      dot.bits[DIM_N] = max_int(dot.bits[DIM_N] - 1, 0);
    }
  }
  text_printf(text, "%dx%dx%d would fit", 1 << dot.bits[DIM_M], 1 << dot.bits[DIM_N], 1 << dot.bits[DIM_K]);
}

static void list_block(Compile *c, Text *text, const Block *block, const char *unit) {
  text_printf(text, "\n  %d %s: ", block->size, unit);
  if (kind_of(block->op) == OP_ALLOC) {
    Shape shape = shape_of(result_of(block->op));
    for (int dim = 0; dim < shape.rank; dim++)
      text_printf(text, "%dx", 1 << shape.bits[dim]);
    text_printf(text, "%s buffer", type_info[ty_of(result_of(block->op))].ir_name);
  } else {
    text_printf(text, "scratch");
  }
  text_printf(text, " for %s", location_text(c->arena, loc_of(block->op)));
}

static bool refuse(const Plan *plan, Op func, Space space) {
  Compile *c = plan->c;
  const Target *target = c->options.target;
  bool shared = space == SPACE_SHARED;
  int needed = shared ? plan->shared_top + plan->fixed_bytes : plan->tensor_top;
  int available = (int)(shared ? target->shared_bytes : target->tmem_columns);
  const char *unit = shared ? "bytes" : "columns";
  Text text = {.arena = c->arena};
  text_printf(&text,
              "the kernel does not fit: it needs %d %s of %s memory even with one stage, and %s has %d",
              needed, unit, shared ? "shared" : "tensor", target->name, available);
  Dot dot = {0};
  Op mma = largest_mma(c, func, &dot);
  if (!is_null(mma))
    suggest_tile(&text, dot, shared && !has_different_dots(c, func, mma), needed, available);
  FOR_EACH_AT (buffer, plan->buffers)
    if (buffer->space == space)
      list_block(c, &text, buffer, unit);
  for (size_t i = 0; shared && i < plan->scratch.count; i++)
    if (plan->scratch.at[i].offset + plan->scratch.at[i].size > available)
      list_block(c, &text, &plan->scratch.at[i], unit);
  return fail(c, FAIL_DOES_NOT_FIT, loc_of(is_null(mma) ? func : mma), "%s", text_chars(&text));
}

static void record_place(const Block *block) {
  if (kind_of(block->op) == OP_ALLOC) {
    bool is_for_scales = block->space != space_of(result_of(block->op));
    set_int(block->op, is_for_scales ? ATTR_TENSOR_OFFSET : ATTR_OFFSET, block->offset);
  } else {
    set_int(block->op, MARK_SCRATCH, block->offset);
    set_int(block->op, MARK_SCRATCH_BYTES, block->size);
  }
}

bool plan_memory(Compile *c, Op module) {
  Op func = kernel_of(module);
  Plan plan = make_plan(c, func);
  if (overflows(&plan, SPACE_SHARED) || overflows(&plan, SPACE_TENSOR))
    return refuse(&plan, func, overflows(&plan, SPACE_SHARED) ? SPACE_SHARED : SPACE_TENSOR);
  FOR_EACH_AT (buffer, plan.buffers)
    record_place(buffer);
  FOR_EACH_AT (block, plan.scratch)
    record_place(block);
  FOR_EACH (thief, plan.thieves)
    set_int(thief, ATTR_OFFSET, plan.shared_top);
  int top = plan.shared_top + (plan.thieves.count ? MAILBOX_BYTES : 0);
  FOR_EACH (queue, plan.signals) {
    set_int(queue, ATTR_OFFSET, top);
    top += MBARRIER_BYTES * (int)int_attr(queue, ATTR_COUNT, 1);
  }
  if (pooled_maps(c->arena, func).count)
    set_int(func, MARK_BERTH_NUMBERS, top);
  // tcgen05.alloc writes its result to the last four bytes.
  set_int(func, MARK_SHARED_BYTES, plan.shared_top + plan.fixed_bytes);
  set_int(func, MARK_TENSOR_COLUMNS,
          plan.tensor_top ? target_tmem_allocation(c->options.target, (uint32_t)plan.tensor_top) : 0);
  return true;
}
