#include "Analysis/origins.h"

#include "Analysis/access.h"

typedef struct {
  Arena *arena;
  Map seen;
  OriginList found;
} Search;

bool is_dot(Op op) { return kind_of(op) == OP_DOT || kind_of(op) == OP_DOT_SCALED; }

static void visit(Search *search, Value value, Origin path) {
  Op op = path.op = definer(value);
  if (!is_tensor(value) || is_null(op) || map_get(&search->seen, value.ptr))
    return;
  map_set(&search->seen, value.ptr, search);
  OpKind kind = kind_of(op);
  if (is_dot(op) || kind == OP_LOAD || kind == OP_DESCRIPTOR_LOAD) {
    PUSH(search->arena, search->found, path);
    return;
  }
  BitMap step = bitmap_identity(index_bits_of(value));
  if (class_of(op) == CLASS_VIEW || kind == OP_BROADCAST)
    step = source_index_map(op);
  else if (kind == OP_JOIN || kind == OP_UNPACK_FP4)
    step = bitmap_without(step.bits, 1);
  else if (class_of(op) != CLASS_ELEMENTWISE && kind != OP_ELEMENTWISE_INLINE_ASM)
    return;
  path.index = bitmap_compose(&step, &path.index);
  path.whole &= kind != OP_BROADCAST;
  path.direct &= class_of(op) == CLASS_VIEW;
  FOR_EACH_OPERAND (source, all_operands(op))
    visit(search, source, path);
}

OriginList find_origins(Arena *arena, Value operand) {
  Search search = {arena, {.arena = arena}, {0}};
  visit(&search, operand,
        (Origin){.index = bitmap_identity(index_bits_of(operand)), .whole = true, .direct = true});
  return search.found;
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
