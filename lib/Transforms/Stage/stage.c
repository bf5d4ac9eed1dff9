// Moves into shared memory the loads that feed dots, and the data of ops that work there. Every transfer is
// still in program order and has no wait: the pipeline pass adds those.
//
// First each dot traces its operands back to their loads, and leaves a *wish* on each: whether it could read
// the tile in shared memory as it is, and along which dimension. Then each load becomes what serves its
// wishes best: a copy into a buffer, a load and a write, or just what it was. Last, stage_dots.c turns the
// dots into tile.mma.
#include "Transforms/Stage/stage.h"

#include "Analysis/access.h"
#include "Analysis/divergence.h"
#include "Analysis/origins.h"
#include "Analysis/ranges.h"
#include "IR/descriptors.h"
#include "IR/switches.h"
#include "Layout/shared.h"
#include "Transforms/Buffers/buffers.h"
#include "Transforms/passes.h"

// What the dots would like of one load.
typedef struct {
  bool is_whole;        // All of it goes into a factor, element by element.
  bool read_in_place;   // An MMA can read it from shared memory as it is.
  bool read_by_threads; // All of it goes to the registers of an MMA.
  uint32_t k_bit;       // If not 0, it must lie along this index bit.
} Wish;

typedef struct {
  Op op;
  Wish wish;
  CopyObstacle obstacle; // To cp.async.
  bool hopeful;          // It is that wide only if some dividend is not negative.
  int vector;            // The most elements that one instruction can load.
  uint32_t inner_bit;
  bool steers; // Another load of its loop takes its address or mask from it.
  bool is_staged;
} Load;

static void add_wishes(Compile *c, const AxisTable *axes, StagedDot *dot, MmaOperand which, Map *wishes) {
  Value value = mma_operand(dot->op, which);
  const MmaGen *gen = dot->plan.form->gen;
  OriginList origins = find_origins(c->arena, value);
  FOR_EACH_AT (origin, origins) {
    if (is_dot(origin->op))
      continue;
    Wish *wish = map_get(wishes, origin->op.ptr);
    if (!wish) {
      wish = NEW(c->arena, Wish, 1);
      map_set(wishes, origin->op.ptr, wish);
    }
    if (is_scale(which) || !origin->whole)
      continue;
    wish->is_whole = true;
    dot->across_k[which] |= origin_runs_along(c, axes, origin, value, across_dim(value, which));
    wish->read_by_threads |= gen->home[which] == SPACE_REGISTERS;
    if (gen->home[which] != SPACE_SHARED || !origin->direct)
      continue;
    Shape shape = shape_of(value);
    bool as_it_lies = !dot->across_k[which] || gen->takes_transposed(&dot->plan, which);
    // cp.async can scatter four bytes at a time, and so transpose wide elements on the way.
    if (!as_it_lies && ty_bytes(ty_of(value)) >= 4)
      wish->k_bit = bitmap_apply(&origin->index, 1U << shape_first_bit(&shape, k_dim(value, which)));
    wish->read_in_place |= as_it_lies || wish->k_bit;
  }
}

static BitMap swizzled_along(Value like, uint32_t inner_bit) {
  Shape shape = shape_of(like);
  int inner = shape.rank - 1;
  while (inner && inner_bit > shape_dim_mask(&shape, inner))
    inner--;
  return shared_swizzled(&shape, inner, ty_bytes(ty_of(like)));
}

static Load describe_load(const Compile *c, const AxisTable *axes, Op op, const Wish *wish) {
  Access access = describe_access(c, axes, op);
  AxisTable sure_axes = without_hopes(axes);
  Access sure = describe_access(c, &sure_axes, op);
  Load load = {.op = op,
               .wish = wish ? *wish : (Wish){0},
               .hopeful = access_widest_bytes(&sure) < access_widest_bytes(&access),
               .vector = access_widest_bytes(&access) / access.element_bytes,
               .inner_bit = access_order(&access).image[0]};
  BitMap placement = swizzled_along(result_of(op), load.inner_bit);
  access_copies_into(&access, &placement);
  load.obstacle = copy_obstacle(c, op, access_widest_bytes(&access));
  return load;
}

static Value swizzled_buffer(Cursor at, Value like, uint32_t inner_bit) {
  BitMap placement = swizzled_along(like, inner_bit);
  return create_buffer(at, type_of(like), SPACE_SHARED, &placement);
}

static void create_copy(Cursor at, const Load *load, Value view) {
  Op copy = create_effect(at, OP_COPY, VALUES(view, get_ptr(load->op), get_mask(load->op)));
  copy_attr(load->op, copy, ATTR_CACHE);
  if (load->hopeful)
    set_flag(copy, ATTR_HOPEFUL);
}

static void replace_by_copy(Compile *c, const Load *load) {
  Op op = load->op;
  Cursor at = after(c, op);
  Value view = swizzled_buffer(at, result_of(op), load->wish.k_bit ? load->wish.k_bit : load->inner_bit);
  create_copy(at, load, view);
  read_at_each_use(c, result_of(op), view);
  mlirOperationDestroy(op);
}

static void pass_through_buffer(Compile *c, const Load *load) {
  Cursor at = after(c, load->op);
  Value value = result_of(load->op), view = swizzled_buffer(at, value, load->inner_bit);
  // The write names the value only once its other uses have been replaced.
  Op write = create_effect(at, OP_WRITE, VALUES(view, view));
  read_at_each_use(c, value, view);
  set_value(write, value);
}

// A larger one is converted in rounds, since it might not fit beside the dot's other operand.
static bool is_modest(const Compile *c, Value tile) {
  enum { MOST_BYTES = 16 * 1024 };
  int bytes = ty_bytes(ty_of(tile)) << index_bits_of(tile);
  return bytes <= MOST_BYTES && bytes >= VECTOR_BYTES << thread_bits(c);
}

static void stage_load(Compile *c, const Load *load) {
  Op op = load->op;
  bool may_run_ahead = kind_of(parent_of(op)) == OP_FOR;
  bool gives_fragments_in_loop = loop_depth(op) > 0 && load->wish.read_by_threads;
  // That other load runs ahead with a repeat of this one, and no buffer can be read so early.
  bool stays_in_registers = may_run_ahead && load->steers;
  bool gives_few_fragments = load->wish.read_by_threads && !load->hopeful && is_modest(c, result_of(op));
  if (!load->obstacle && !stays_in_registers &&
      (may_run_ahead || load->wish.read_in_place || gives_fragments_in_loop || gives_few_fragments)) {
    replace_by_copy(c, load);
    return;
  }
  if (may_run_ahead && !is_volatile(op)) {
    set_int(op, MARK_PREFETCH, load->vector);
    set_int(op, MARK_NOT_COPIED, load->obstacle);
  }
  if (gives_fragments_in_loop && !stays_in_registers && is_plain_data(result_of(op)))
    pass_through_buffer(c, load);
}

// The number of the result that the load gives to its branch, if it does nothing else; or -1.
static int result_given_by(const Load *load) {
  Value value = result_of(load->op);
  bool gives =
      kind_of(parent_of(load->op)) == OP_IF && same_op(only_user(value), terminator(block_of(load->op)));
  return gives && load->wish.is_whole && is_plain_data(value) ? use_index(mlirValueGetFirstUse(value)) : -1;
}

static bool are_alternatives(Compile *c, const Load *a, const Load *b) {
  return result_given_by(a) >= 0 && result_given_by(a) == result_given_by(b) &&
         same_op(parent_of(a->op), parent_of(b->op)) && a->inner_bit == b->inner_bit &&
         a->vector != b->vector && !may_diverge(c->arena, parent_of(a->op));
}

// Repeats the last steps towards a tensor, back to the broadcasts, so that they can take another layout.
static Value computed_again(Cursor at, Value value, int depth) {
  Op op = definer(value);
  if (!depth || !is_tensor(value) || (class_of(op) != CLASS_ELEMENTWISE && kind_of(op) != OP_BROADCAST))
    return value;
  Op again = copy_op(at, op);
  for (int i = 0; kind_of(op) != OP_BROADCAST && i < operand_count(op); i++)
    set_operand(again, i, computed_again(before(at.c, again), operand(op, i), depth - 1));
  return result_of(again);
}

// A branch that chooses between a wide load and a narrow one would give both one layout. Each fills the same
// buffer instead, in its own way.
static void stage_alternatives(Compile *c, const Load *const sides[2]) {
  enum { ADDRESS_STEPS = 6 };
  Op branch = parent_of(sides[0]->op);
  int index = result_given_by(sides[0]);
  Value chosen = result(branch, index),
        view = swizzled_buffer(before(c, branch), chosen, sides[0]->inner_bit);
  Value zeros = create_constant(before(c, branch), type_of(chosen), 0);
  read_at_each_use(c, chosen, view);
  for (int i = 0; i < 2; i++) {
    Op op = sides[i]->op;
    set_yielded(block_of(op), index, zeros);
    set_ptr(op, computed_again(before(c, op), get_ptr(op), ADDRESS_STEPS));
    if (sides[i]->obstacle)
      create_effect(after(c, op), OP_WRITE, VALUES(view, result_of(op)));
    else
      create_copy(after(c, op), sides[i], view);
  }
}

static void copy_indices(Compile *c, Op from, Op to) {
  if (!moves_rows(from)) {
    FOR_EACH_OPERAND (index, get_indices(from))
      add_to_indices(to, index);
    return;
  }
  Cursor at = before(c, to);
  set_rows(to, create_int_resize(at, get_x_offsets(from), TY_I32));
  add_to_indices(to, create_i32(at, 0));
  add_to_indices(to, get_y_offset(from));
}

static void stage_tma_load(Compile *c, Op op) {
  Cursor at = before(c, op);
  Value view = swizzled_buffer(at, result_of(op), 0);
  Value always = create_bool(at, true);
  Op load =
      create_effect(at, OP_TMA_LOAD, VALUES(view, get_descriptor(op), create_signals(c, op, 1), always));
  copy_indices(c, op, load);
  copy_attr(op, load, MARK_COMMON);
  read_at_each_use(c, result_of(op), view);
  mlirOperationDestroy(op);
}

static void stage_tma_store(Compile *c, Op op) {
  Cursor at = before(c, op);
  Value view = swizzled_buffer(at, get_value(op), 0);
  create_effect(at, OP_WRITE, VALUES(view, get_value(op)));
  Op store = create_effect(at, OP_TMA_STORE, VALUES(view, get_descriptor(op)));
  copy_indices(c, op, store);
  copy_attr(op, store, ATTR_KIND);
  mlirOperationDestroy(op);
}

static bool has_dot(Op outer) {
  for (int region = 0; region < region_count(outer); region++)
    FOR_EACH_OP (op, region_of(outer, region))
      if (is_dot(op) || has_dot(op))
        return true;
  return false;
}

// It gets more than the one trip ahead that was asked for, and needs no barriers: see Latency/streams.c.
static bool is_left_to_stream(Compile *c, Op load) {
  Value value = result_of(load);
  return int_attr(parent_of(load), HINT_NUM_STAGES, 0) == 2 && is_on(c, SWITCH_HIDE_LATENCY) &&
         ty_bytes(ty_of(value)) << index_bits_of(value) <= VECTOR_BYTES << thread_bits(c) &&
         !ops_of_kind(c->arena, parent_of(load), OP_FOR).count && !has_dot(function_around(load));
}

// A loop that names its own number of stages asks for its data to be pipelined, dot or no dot.
static bool is_asked_to_run_ahead(Op load) {
  Value value = result_of(load);
  return is_tensor(value) && ty_is_float(ty_of(value)) && int_attr(parent_of(load), HINT_NUM_STAGES, 0) > 1;
}

// Of a load in a loop that the pipeline pass will not even consider. Small ones matter little.
static void report_if_left_out(Compile *c, Op load, bool feeds_dot) {
  static const char what[] = "this load is not pipelined";
  Value value = result_of(load);
  if (!loop_depth(load) || ty_bytes(ty_of(value)) << index_bits_of(value) < VECTOR_BYTES << thread_bits(c))
    return;
  Op parent = parent_of(load);
  Weight weight = feeds_dot && c->options.num_stages > 1 && has_dot(parent) ? SLOW : HARMLESS;
  if (feeds_dot && kind_of(parent) == OP_WHILE)
    note_finding(c, loc_of(load), ABOUT_PIPELINING, weight, what,
                 (Reason){"it is in a while loop", "a for loop"});
  else if (feeds_dot && kind_of(parent) != OP_FOR)
    note_finding(c, loc_of(load), ABOUT_PIPELINING, weight, what, why_in_branch(c, load));
  else if (feeds_dot && is_volatile(load))
    note_finding(c, loc_of(load), ABOUT_PIPELINING, weight, what,
                 (Reason){"it is volatile", "drop volatile=True"});
  else if (c->options.explains && !feeds_dot && kind_of(load) == OP_LOAD && kind_of(parent) == OP_FOR &&
           ty_is_float(ty_of(value)) && !is_asked_to_run_ahead(load) && has_dot(parent))
    add_finding(c, loc_of(load), ABOUT_PIPELINING, HARMLESS, what,
                (Reason){"it feeds no dot", "name the stages in its loop: tl.range(..., num_stages=3)"});
}

static Map sources_of_factors(Compile *c, Op func) {
  ValueList factors = {0};
  FOR_EACH_IN (op, c, func)
    for (MmaOperand which = MMA_A; is_dot(op) && which <= last_mma_operand(op); which++)
      if (which != MMA_ACC)
        PUSH(c->arena, factors, mma_operand(op, which));
  return find_sources(c->arena, factors);
}

static Map sources_of_addresses(Compile *c, OpList loads) {
  ValueList inputs = {0};
  FOR_EACH (load, loads)
    FOR_EACH_OPERAND (value, all_operands(load))
      PUSH(c->arena, inputs, value);
  return find_sources(c->arena, inputs);
}

static bool feeds_a_dot(const Map *factor_sources, Op load) {
  return is_tensor(result_of(load)) && map_get(factor_sources, result_of(load).ptr);
}

static void stage_loads(Compile *c, const AxisTable *axes, Op func, const Map *wishes,
                        const Map *factor_sources) {
  OpList wanted = {0};
  FOR_EACH_IN (op, c, func) {
    if (kind_of(op) != OP_LOAD && !reads_descriptor(op))
      continue;
    report_if_left_out(c, op, feeds_a_dot(factor_sources, op));
    if (reads_descriptor(op) || feeds_a_dot(factor_sources, op) ||
        (is_asked_to_run_ahead(op) && !is_left_to_stream(c, op)))
      PUSH(c->arena, wanted, op);
  }
  Map address_sources = sources_of_addresses(c, wanted);
  VEC(Load) loads = {0};
  FOR_EACH (op, wanted) {
    if (kind_of(op) != OP_LOAD)
      continue;
    Load load = describe_load(c, axes, op, map_get(wishes, op.ptr));
    load.steers = map_get(&address_sources, result_of(op).ptr);
    PUSH(c->arena, loads, load);
  }
  FOR_EACH_AT (load, loads)
    for (Load *other = load + 1; other < loads.at + loads.count && !load->is_staged; other++)
      if (are_alternatives(c, load, other)) {
        stage_alternatives(c, (const Load *[]){load, other});
        load->is_staged = other->is_staged = true;
      }
  FOR_EACH_AT (load, loads)
    if (!load->is_staged)
      stage_load(c, load);
}

typedef struct {
  AxisTable axes;
  Map factor_sources;
} Facts;

static Facts find_facts(Compile *c, Op func) {
  return (Facts){analyse_axes(c->arena, func), sources_of_factors(c, func)};
}

static Facts tidy_up(Compile *c, Op func) {
  remove_dead_code(c, func);
  ir_simplify(func);
  return find_facts(c, func);
}

// Gives loads the form in which they are best staged.
static Facts rewrite_loads(Compile *c, Op func) {
  ir_simplify(func);
  Facts facts = find_facts(c, func);
  while (merge_alternative_loads(c, &facts.axes, func, &facts.factor_sources))
    facts = tidy_up(c, func);
  if (take_loads_out_of_branches(c, &facts.axes, func, &facts.factor_sources))
    facts = tidy_up(c, func);
  return load_repeats_once(c, &facts.axes, func) ? find_facts(c, func) : facts;
}

bool stage(Compile *c, Op module) {
  Op func = kernel_of(module);
  Facts facts = rewrite_loads(c, func);
  AxisTable axes = facts.axes;

  Ranges ranges = {&axes, {.arena = c->arena}};
  FOR_EACH_OF_KIND (loop, c, func, OP_FOR) // For the pipeline pass, which has no facts about alignment.
    set_int(loop, MARK_SPARE_TRIPS, spare_trips(&ranges, loop));

  Map wishes = {.arena = c->arena};
  StagedDots dots = {0};
  FOR_EACH_IN (op, c, func) {
    if (!is_dot(op))
      continue;

    StagedDot dot = {.op = op, .plan = get_plan(c, op)};
    for (MmaOperand which = MMA_A; which <= last_mma_operand(op); which++)
      if (which != MMA_ACC)
        add_wishes(c, &axes, &dot, which, &wishes);
    PUSH(c->arena, dots, dot);
  }

  stage_loads(c, &axes, func, &wishes, &facts.factor_sources);
  FOR_EACH_IN (op, c, func)
    switch (kind_of(op)) {
    case OP_DESCRIPTOR_LOAD:
    case OP_DESCRIPTOR_GATHER: stage_tma_load(c, op); break;
    case OP_DESCRIPTOR_STORE:
    case OP_DESCRIPTOR_SCATTER:
    case OP_DESCRIPTOR_REDUCE: stage_tma_store(c, op); break;
    case OP_GATHER: stage_gather(c, op); break;
    case OP_HISTOGRAM: stage_histogram(c, op); break;
    default: break;
    }
  find_restarts(c, dots);
  stage_dots(c, func, dots);
  leave_scales_to_mmas(c, &axes, func);
  delay_releases(c, func);
  return true;
}
