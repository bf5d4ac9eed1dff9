// Turns each dot into a tile.mma whose operands are where its generation wants them.
//
// Each dot is first staged alone: its accumulator is written to tensor memory before it, and read after it.
// Then neighbours cancel out. A dot that adds to what another's read gave takes that buffer itself, and an
// accumulator that is read at the end of a trip and written at the start of the next stays where it is.
#include "Analysis/origins.h"
#include "IR/findings.h"
#include "Layout/shared.h"
#include "Layout/tensor_memory.h"
#include "Transforms/Buffers/buffers.h"
#include "Transforms/Stage/stage.h"

// What would fit in tensor memory, if it were all there at once.
typedef struct {
  bool for_a;           // The accumulators and the A operands of the dots nearby.
  bool across_the_loop; // Their accumulators.
} Room;

typedef struct {
  Compile *c;
  Map written;      // From a Factor to the tile.write that has put it in memory.
  Map shared_reads; // Reads of an accumulator that others read too, so that no dot may add to it.
  Map resident;     // The views of accumulators that may stay in tensor memory through a loop.
} Stager;

typedef struct {
  const void *value, *block;
  intptr_t which, version;
} Factor;

static BitMap tensor_placement(Value value, MmaOperand which) {
  Shape shape = shape_of(value);
  int rows = shape.bits[shape.rank - 2], columns = shape.bits[shape.rank - 1];
  if (is_scale(which))
    return tensor_memory_scales(rows, columns);
  return tensor_memory_matrix(rows, columns, which == MMA_ACC ? TMEM_COLUMN_BYTES : ty_bytes(ty_of(value)));
}

// Such a dot adds to the other's accumulator where that lies.
static bool continues_a_dot(Compile *c, Op dot) {
  Value acc = get_acc(dot);
  Op earlier = definer(acc);
  return is_dot(earlier) && same_block(block_of(earlier), block_of(dot)) && !is_null(only_user(acc)) &&
         get_plan(c, earlier).form->gen->home[MMA_ACC] == SPACE_TENSOR;
}

static int columns_of(Op dot, MmaOperand which) {
  BitMap placement = tensor_placement(mma_operand(dot, which), which);
  return tensor_memory_columns(&placement);
}

// The columns of tensor memory that a block's dots would take, if all were there at once.
static int columns_wanted(Compile *c, StagedDots dots, MlirBlock block, bool with_a) {
  int columns = 0;
  FOR_EACH_AT (dot, dots) {
    if (dot->plan.form->gen->home[MMA_ACC] != SPACE_TENSOR || is_null(ancestor_in(block, dot->op)))
      continue;
    if (with_a)
      columns += columns_of(dot->op, MMA_A);
    if (!continues_a_dot(c, dot->op))
      columns += columns_of(dot->op, MMA_ACC);
    if (has_scales(dot->op))
      columns += columns_of(dot->op, MMA_A_SCALE) + columns_of(dot->op, MMA_B_SCALE);
  }
  return columns;
}

// A value from outside the loop is written once, before it. Dots that follow on from one another, as the
// passes of tf32x3 do, have theirs written together, behind one barrier.
static Cursor place_to_write(Compile *c, Value value, Op dot) {
  Op place = ancestor_in(defining_block(value), dot), earlier = definer(get_acc(dot));
  bool chained = same_op(place, dot) && kind_of(earlier) == OP_MMA &&
                 same_block(block_of(earlier), block_of(dot)) &&
                 mlirLocationEqual(loc_of(earlier), loc_of(dot)) && !is_null(definer(value)) &&
                 comes_before(definer(value), earlier);
  return before(c, chained ? earlier : place);
}

// A view of the buffer that `value` was read from, if the MMA can read that itself.
static Value view_in_place(Cursor at, const StagedDot *dot, MmaOperand which) {
  Value value = mma_operand(dot->op, which);
  BitMap index = bitmap_identity(index_bits_of(value));
  Op op = definer(value);
  for (; class_of(op) == CLASS_VIEW; op = definer(get_src(op))) {
    BitMap step = source_index_map(op);
    index = bitmap_compose(&step, &index);
  }
  if (!is_read_from(op, SPACE_SHARED))
    return (Value){0};
  Shape shape = shape_of(value);
  BitMap stored = placement_of(get_view(op)), placement = bitmap_compose(&stored, &index);
  BitMap along_k = shared_swizzled(&shape, k_dim(value, which), ty_bytes(ty_of(value)));
  BitMap across = shared_swizzled(&shape, across_dim(value, which), ty_bytes(ty_of(value)));
  bool transposed_is_fine = dot->plan.form->gen->takes_transposed(&dot->plan, which);
  if (!bitmap_equal(&placement, &along_k) && !(transposed_is_fine && bitmap_equal(&placement, &across)))
    return (Value){0};
  return create_view(at, buffer_of(get_view(op)), type_of(value), &placement);
}

static bool comes_from_a_dot(Value value, int depth) {
  Op op = definer(value);
  if (kind_of(op) == OP_READ)
    return space_of(get_view(op)) == SPACE_TENSOR;
  if (kind_of(op) == OP_MMA)
    return true;
  for (int i = 0; depth && class_of(op) == CLASS_ELEMENTWISE && i < operand_count(op); i++)
    if (comes_from_a_dot(operand(op, i), depth - 1))
      return true;
  return false;
}

// A tile that a loop loads, and that threads then handle only to turn it.
static void note_if_only_turned(Compile *c, const StagedDot *dot, MmaOperand which) {
  Op source = definer(view_source(mma_operand(dot->op, which)));
  if ((kind_of(source) != OP_LOAD && !is_read_from(source, SPACE_SHARED)) || !loop_depth(source))
    return;
  char name = which == MMA_A ? 'A' : 'B';
  note_finding(c, loc_of(dot->op), ABOUT_WIDTH, SLOW,
               arena_format(c->arena, "%c is transposed through registers on each trip", name),
               (Reason){"this MMA reads operands of that type only with K contiguous",
                        arena_format(c->arena, "keep %c in memory with K contiguous", name)});
}

static int registers_taken(const MmaPlan *plan, MmaOperand which, Value value) {
  Layout layout = plan->form->gen->layout(plan, which);
  layout = layout_compact(&layout);
  return layout_registers(&layout) * ty_bytes(ty_of(value)) / REGISTER_BYTES;
}

static int registers_for_sums(Compile *c, Op loop) {
  int registers = 0;
  FOR_EACH_IN (op, c, loop) {
    if (!is_dot(op) && kind_of(op) != OP_MMA)
      continue;
    MmaPlan plan = get_plan(c, op);
    if (plan.form->gen->home[MMA_ACC] == SPACE_REGISTERS && !defined_by(get_acc(op), kind_of(op)))
      registers += registers_taken(&plan, MMA_ACC, get_acc(op));
  }
  return registers;
}

static int shared_bytes_taken(Compile *c, Op func) {
  int bytes = 0;
  FOR_EACH_OF_KIND (alloc, c, func, OP_ALLOC)
    bytes += space_of(result_of(alloc)) == SPACE_SHARED ? slot_size_of(result_of(alloc)) : 0;
  return bytes;
}

// Of the loops around `user` that do not define the value; or null.
static Op outermost_loop_without(Value value, Op user) {
  Op loop = {0};
  for (Op op = user; !same_block(block_of(op), defining_block(value)); op = parent_of(op))
    if (is_loop(parent_of(op)))
      loop = parent_of(op);
  return loop;
}

// A factor that no trip changes stays in registers, unless it would crowd the sums out of them. Then it is
// kept in shared memory, if there is room, and each trip reads it a piece at a time.
static Value keep_for_every_trip(Compile *c, const StagedDot *dot, MmaOperand which) {
  enum { WIDE_REGISTERS = 64, WORKING_REGISTERS = 64, SCRATCH_BYTES = 16 * 1024 };
  Value value = mma_operand(dot->op, which);
  Op loop = outermost_loop_without(value, dot->op);
  int64_t bits;
  if (is_null(loop) || constant_bits(value, &bits))
    return value;
  int registers = registers_taken(&dot->plan, which, value), bytes = ty_bytes(ty_of(value));
  if (registers < WIDE_REGISTERS ||
      registers + registers_for_sums(c, loop) + WORKING_REGISTERS <= most_registers(c))
    return value;
  int wanted = shared_bytes_taken(c, function_around(loop)) + (bytes << index_bits_of(value)) + SCRATCH_BYTES;
  if (wanted > (int)c->options.target->shared_bytes)
    return value;
  Shape shape = shape_of(value);
  BitMap placement =
      shared_swizzled(&shape, dot->across_k[which] ? across_dim(value, which) : k_dim(value, which), bytes);
  return create_read(before(c, dot->op), written_to(before(c, loop), value, SPACE_SHARED, &placement));
}

// Its threads hold it the other way round, so it must pass through shared memory in any case. There the MMA
// can read it as they write it.
static bool is_turned_result(Value value) {
  enum { SEARCH_DEPTH = 12 };
  return defined_by(value, OP_TRANS) && comes_from_a_dot(get_src(definer(value)), SEARCH_DEPTH);
}

static Value stage_factor(Compile *c, const StagedDot *dot, MmaOperand which, bool tensor_memory_to_spare) {
  enum { SEARCH_DEPTH = 12 };
  const MmaGen *gen = dot->plan.form->gen;
  Value value = mma_operand(dot->op, which);
  if (gen->home[which] == SPACE_REGISTERS)
    return keep_for_every_trip(c, dot, which);
  Value view = view_in_place(before(c, dot->op), dot, which);
  if (view.ptr)
    return view;
  bool across = dot->across_k[which] && gen->takes_transposed(&dot->plan, which);
  bool loaded = defined_by(view_source(value), OP_LOAD) && across == dot->across_k[which];
  if (is_turned_result(value) && gen->takes_transposed(&dot->plan, which))
    across = across_dim(value, which) == 0;
  else if (which == MMA_A && !loaded && same_block(defining_block(value), block_of(dot->op))) {
    if (gen->computed_a == SPACE_REGISTERS)
      return value;
    if (gen->computed_a == SPACE_TENSOR && tensor_memory_to_spare && gen->takes_computed_a(&dot->plan) &&
        comes_from_a_dot(value, SEARCH_DEPTH)) {
      BitMap placement = tensor_placement(value, which);
      return written_to(before(c, dot->op), value, SPACE_TENSOR, &placement);
    }
  }
  if (dot->across_k[which] && !across)
    note_if_only_turned(c, dot, which);
  Shape shape = shape_of(value);
  BitMap placement = shared_swizzled(&shape, across ? across_dim(value, which) : k_dim(value, which),
                                     ty_bytes(ty_of(value)));
  return written_to(place_to_write(c, value, dot->op), value, SPACE_SHARED, &placement);
}

// The view that `acc` has just been read from, if a dot may add to it there; or null.
static Value accumulator_in_place(const Stager *s, Value acc, MlirBlock block) {
  Op read = definer(acc);
  bool is_ours =
      is_read_from(read, SPACE_TENSOR) && !map_get(&s->shared_reads, read.ptr) && !is_null(only_user(acc));
  return is_ours && same_block(block_of(read), block) ? get_view(read) : (Value){0};
}

static Value stage_accumulator(const Stager *s, Cursor at, Value acc) {
  Value view = accumulator_in_place(s, acc, at.block);
  if (view.ptr)
    return view;
  BitMap placement = tensor_placement(acc, MMA_ACC);
  if (is_zero(acc)) // The MMA will overwrite it.
    return create_buffer(at, type_of(acc), SPACE_TENSOR, &placement);
  return written_to(at, acc, SPACE_TENSOR, &placement);
}

static Value stage_scales(Cursor at, const StagedDot *dot, MmaOperand which) {
  Value scales = mma_operand(dot->op, which);
  if (!scales.ptr || dot->plan.form->gen->home[which] != SPACE_TENSOR)
    return scales;
  BitMap placement = tensor_placement(scales, which);
  return written_to(at, scales, SPACE_TENSOR, &placement);
}

// The read comes as late as it can, so that the MMA runs meanwhile; but not after `latest`, unless that is
// null.
static void read_when_needed(Compile *c, Value value, Value view, Op latest) {
  Op place = first_user_in(defining_block(value), value);
  if (is_null(place))
    return;
  if (!is_null(latest) && comes_before(latest, place))
    place = latest;
  replace_uses(value, create_read(before(c, place), view));
}

// Each branch that uses the value reads it for itself, so that the trips that skip those need not read it at
// all.
static void read_in_branches(Stager *s, Value value, Value view) {
  MlirBlock block = defining_block(value);
  for (MlirOpOperand use = mlirValueGetFirstUse(value); use.ptr;) {
    MlirBlock branch = branch_around(block, user_of(use));
    if (!branch.ptr) {
      use = mlirOpOperandGetNextUse(use);
      continue;
    }
    Value read = create_read(before(s->c, first_user_in(branch, value)), view);
    map_set(&s->shared_reads, definer(read).ptr, s);
    replace_uses_in(branch, value, read);
    use = mlirValueGetFirstUse(value);
  }
}

// A tensor that several dots take in the same form is written once.
static Value stage_factor_once(Stager *s, const StagedDot *dot, MmaOperand which,
                               bool tensor_memory_to_spare) {
  Value value = mma_operand(dot->op, which);
  Factor factor = {value.ptr, block_of(dot->op).ptr, which, dot->plan.form->gen->version};
  Op write = {map_find(&s->written, &factor, sizeof factor)};
  if (!is_null(write))
    return get_view(write);
  Value staged = stage_factor(s->c, dot, which, tensor_memory_to_spare);
  FOR_EACH_USE (use, value)
    if (kind_of(user_of(use)) == OP_WRITE && same_value(get_view(user_of(use)), staged)) {
      factor.block = block_of(user_of(use)).ptr;
      *map_slot(&s->written, &factor, sizeof factor) = user_of(use).ptr;
    }
  return staged;
}

static void read_accumulator(Stager *s, Op dot, Value view, Room room) {
  Value sum = result_of(dot);
  if (room.across_the_loop && is_used_only_in_branches(sum))
    read_in_branches(s, sum, view);
  read_when_needed(s->c, sum, view, room.across_the_loop ? (Op){0} : next_op(dot));
  map_set(&s->resident, view.ptr, room.across_the_loop ? s : NULL);
}

static void stage_dot(Stager *s, const StagedDot *dot, Room room) {
  Op op = dot->op;
  Cursor at = before(s->c, op);
  bool in_registers = dot->plan.form->gen->home[MMA_ACC] == SPACE_REGISTERS;
  Value a = stage_factor_once(s, dot, MMA_A, room.for_a);
  Value b = stage_factor_once(s, dot, MMA_B, room.for_a);
  Value acc = in_registers ? get_acc(op) : stage_accumulator(s, at, get_acc(op));
  Value a_scale = stage_scales(at, dot, MMA_A_SCALE);
  Value b_scale = stage_scales(at, dot, MMA_B_SCALE);
  MlirType type = type_of(result_of(op));
  Op mma =
      create(at, OP_MMA, in_registers ? 1 : 0, &type, VALUES(a, b, acc, a_scale, b_scale, dot->accumulates));
  set_plan(s->c, mma, &dot->plan);
  if (is_zero(get_acc(op)))
    set_flag(mma, ATTR_OVERWRITE);
  if (in_registers)
    replace_uses(result_of(op), result_of(mma));
  else
    read_accumulator(s, op, acc, room);
  mlirOperationDestroy(op);
}

// An accumulator that a loop carries stays in tensor memory: it is written before the loop and read after.
// If that memory is `crowded`, the read comes at once.
static Op keep_resident(Compile *c, Op loop, int index, const Map *resident, bool crowded) {
  Op last_read = definer(carried_next(loop, index));
  if (kind_of(last_read) != OP_READ || !map_get(resident, get_view(last_read).ptr))
    return loop;
  Value view = get_view(last_read), buffer = buffer_of(view), carried = carried_argument(loop, index);
  if (!same_block(defining_block(buffer), body_of(loop)))
    return loop;
  hoist_buffer(buffer, loop);
  mlirOperationMoveBefore(definer(view), loop);
  create_effect(before(c, loop), OP_WRITE, VALUES(view, carried_first(loop, index)));
  Op first = next_to_touch(first_op(body_of(loop)), buffer);
  if (kind_of(first) == OP_WRITE && same_op(first, only_user(carried)))
    mlirOperationDestroy(first);
  else
    read_when_needed(c, carried, view, first);
  read_when_needed(c, result(loop, index), view, crowded ? next_op(loop) : (Op){0});
  return remove_carried(c, loop, index);
}

static bool is_read_in_loop(Value buffer, Op start) {
  FOR_EACH_USE_OF_VIEWS (use, buffer)
    if (kind_of(user_of(use)) == OP_READ && kind_of(ancestor_in(block_of(start), user_of(use))) == OP_FOR)
      return true;
  return false;
}

// A sum that goes on from one loop into the next stays in its columns, which may leave room for another
// block. One that its loop never reads keeps a buffer of its own, so that an issuer can take it.
static bool stay_in_place(Op write) {
  Op read = definer(get_value(write));
  if (!is_read_from(read, SPACE_TENSOR) || !same_op(only_user(result_of(read)), write) ||
      !same_block(block_of(read), block_of(write)))
    return false;
  Value from = buffer_of(get_view(read)), to = buffer_of(get_view(write));
  MlirBlock block = block_of(write);
  if (same_value(from, to) || !mlirTypeEqual(type_of(from), type_of(to)) ||
      !same_block(defining_block(from), block) || !same_block(defining_block(to), block) ||
      !is_read_in_loop(to, write) || !same_op(next_to_touch(definer(to), to), write) ||
      touches(next_to_touch(next_op(read), from), from))
    return false;
  mlirOperationDestroy(write);
  replace_op(definer(to), from);
  return true;
}

static Room room_for(Compile *c, StagedDots dots, Op op) {
  int columns = (int)c->options.target->tmem_columns;
  MlirBlock block = block_of(op);
  bool in_loop = loop_depth(op) > 0;
  StagedDots near = {0};
  FOR_EACH_AT (dot, dots)
    if (in_loop ? !is_null(ancestor_in(block, dot->op)) : same_block(block_of(dot->op), block))
      PUSH(c->arena, near, *dot);
  return (Room){.for_a = columns_wanted(c, near, block, true) <= columns,
                .across_the_loop = columns_wanted(c, near, block, false) <= columns};
}

void stage_dots(Compile *c, Op func, StagedDots dots) {
  bool crowded = columns_wanted(c, dots, body_of(func), false) > (int)c->options.target->tmem_columns;
  Room *rooms = NEW(c->arena, Room, dots.count);
  Map room_of_block = {.arena = c->arena};
  for (size_t i = 0; i < dots.count; i++) {
    MlirBlock block = block_of(dots.at[i].op);
    const Room *known = map_get(&room_of_block, block.ptr);
    rooms[i] = known ? *known : room_for(c, dots, dots.at[i].op);
    map_set(&room_of_block, block.ptr, &rooms[i]);
  }
  Stager s = {.c = c, .written.arena = c->arena, .shared_reads.arena = c->arena, .resident.arena = c->arena};
  for (size_t i = 0; i < dots.count; i++)
    stage_dot(&s, &dots.at[i], rooms[i]);
  OpList loops = ops_of_kind(c->arena, func, OP_FOR);
  for (size_t i = loops.count; i--;)
    for (int index = carried_count(loops.at[i]); index--;)
      loops.at[i] = keep_resident(c, loops.at[i], index, &s.resident, crowded);
  remove_dead_code(c, func);
  bool has_moved = false;
  FOR_EACH_OF_KIND (write, c, func, OP_WRITE)
    has_moved |= stay_in_place(write);
  if (has_moved)
    remove_dead_code(c, func);
}
