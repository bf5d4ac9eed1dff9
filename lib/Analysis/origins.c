#include "Analysis/origins.h"

#include "Analysis/access.h"

typedef struct {
  Arena *arena;
  Map seen;
  OriginList *found;
} Search;

bool is_dot(Op op) { return kind_of(op) == OP_DOT || kind_of(op) == OP_DOT_SCALED; }

// Whether each element of its results stands where its operands' did.
static bool keeps_places(Op op) {
  OpKind kind = kind_of(op);
  return class_of(op) == CLASS_ELEMENTWISE || kind == OP_ELEMENTWISE_INLINE_ASM ||
         kind == OP_MAP_ELEMENTWISE || kind == OP_SCAN;
}

static BitMap first_of_each_pair(int bits) {
  BitMap map = {0};
  bitmap_push_bits(&map, low_mask(bits) << 1);
  return map;
}

static void visit(Search *search, Value value, Origin path) {
  Op op = path.op = definer(value);
  if (!is_tensor(value) || is_null(op) || map_get(&search->seen, value.ptr))
    return;
  map_set(&search->seen, value.ptr, search);
  OpKind kind = kind_of(op);
  if (is_dot(op) || kind == OP_LOAD || kind == OP_DESCRIPTOR_LOAD || kind == OP_DESCRIPTOR_GATHER) {
    PUSH(search->arena, *search->found, path);
    return;
  }
  if (kind == OP_IF) {
    path.direct = false;
    visit(search, yielded(branch_for(op, true), number_of(value)), path);
    visit(search, yielded(branch_for(op, false), number_of(value)), path);
    return;
  }
  BitMap step = bitmap_identity(index_bits_of(value));
  if (class_of(op) == CLASS_VIEW || kind == OP_BROADCAST)
    step = source_index_map(op);
  else if (kind == OP_JOIN || kind == OP_UNPACK_FP4)
    step = bitmap_without(step.bits, 1);
  else if (kind == OP_SPLIT)
    step = first_of_each_pair(step.bits);
  else if (!keeps_places(op))
    return;
  path.index = bitmap_compose(&step, &path.index);
  path.whole &= kind != OP_BROADCAST;
  path.direct &= class_of(op) == CLASS_VIEW;
  FOR_EACH_OPERAND (source, all_operands(op))
    visit(search, source, path);
}

OriginList find_origins(Arena *arena, Value operand) {
  Arena scratch = {0};
  OriginList found = {0};
  Search search = {arena, {.arena = &scratch}, &found};
  visit(&search, operand,
        (Origin){.index = bitmap_identity(index_bits_of(operand)), .whole = true, .direct = true});
  arena_free(&scratch);
  return found;
}

OpList dots_whose_a_may_come_from(Arena *arena, Op origin) {
  Arena scratch = {0};
  Map seen = {.arena = &scratch};
  OpList reached = {0}, dots = {0};
  PUSH(&scratch, reached, origin);
  for (size_t next = 0; next < reached.count; next++)
    for (int i = 0; i < result_count(reached.at[next]); i++)
      FOR_EACH_USE (use, result(reached.at[next], i)) {
        Op user = is_terminator(user_of(use)) ? parent_of(user_of(use)) : user_of(use);
        if (map_get(&seen, user.ptr) || (is_dot(user) && input_at(user, use_index(use)) != IN_A))
          continue;
        map_set(&seen, user.ptr, &seen);
        if (is_dot(user))
          PUSH(arena, dots, user);
        else if (!accesses_memory(user) && !is_loop(user))
          PUSH(&scratch, reached, user);
      }
  arena_free(&scratch);
  return dots;
}

static void add_passed_values(Arena *arena, Op control, Value value, ValueList *work) {
  int index = kind_of(control) == OP_WHILE ? -1 : carried_number(value);
  if (kind_of(control) == OP_IF) {
    PUSH(arena, *work, yielded(branch_for(control, true), index));
    PUSH(arena, *work, yielded(branch_for(control, false), index));
  } else if (index >= 0) {
    PUSH(arena, *work, carried_first(control, index));
    PUSH(arena, *work, carried_next(control, index));
  }
}

Map find_sources(Arena *arena, ValueList values) {
  Map sources = {.arena = arena};
  ValueList work = {0};
  FOR_EACH (value, values)
    PUSH(arena, work, value);
  while (work.count) {
    Value value = work.at[--work.count];
    if (!value.ptr || map_get(&sources, value.ptr))
      continue;
    map_set(&sources, value.ptr, arena);
    Op owner = owner_of(value);
    if (class_of(owner) == CLASS_CONTROL)
      add_passed_values(arena, owner, value, &work);
    else if (!accesses_memory(owner))
      FOR_EACH_OPERAND (source, all_operands(owner))
        PUSH(arena, work, source);
  }
  return sources;
}

// The index bit that leads to the next element in memory.
static uint32_t load_inner_bit(const Compile *c, const AxisTable *axes, Op load) {
  if (kind_of(load) != OP_LOAD)
    return 1;
  Access access = describe_access(c, axes, load);
  return access_order(&access).image[0];
}

bool origin_runs_along(const Compile *c, const AxisTable *axes, const Origin *origin, Value operand,
                       int dim) {
  Shape shape = shape_of(operand);
  return !is_dot(origin->op) &&
         bitmap_apply(&origin->index, shape_dim_mask(&shape, dim)) & load_inner_bit(c, axes, origin->op);
}
