// The plan of shared and tensor memory, checked from the offsets that it has left in the IR.
#include "Analysis/scratch.h"
#include "Mma/mma.h"
#include "Transforms/Memory/place_sync.h"
#include "Validate/checks.h"

typedef struct {
  Op op;
  Space space;
  int64_t start, size; // `start` is negative if it has no place.
  bool is_too_small;
} Area;

// The size is 0 if the op needs none.
static Area area_of(const Compile *c, Op op) {
  Area area = {.op = op, .space = SPACE_SHARED, .start = int_attr(op, ATTR_OFFSET, -1)};
  if (kind_of(op) == OP_ALLOC) {
    area.space = space_of(result_of(op));
    area.size = int_attr(op, ATTR_SLOTS, 0) * int_attr(op, ATTR_SLOT_SIZE, 0);
  } else if (kind_of(op) == OP_SIGNALS) {
    area.size = int_attr(op, ATTR_COUNT, 0) * MBARRIER_BYTES;
  } else if (kind_of(op) == OP_NEXT_PROGRAM) {
    area.size = is_in_role(op) ? 0 : MAILBOX_BYTES; // The roles share the workers'.
  } else {
    int least = scratch_of(c, op).least;
    area.start = int_attr(op, MARK_SCRATCH, -1);
    area.size = int_attr(op, MARK_SCRATCH_BYTES, least);
    area.is_too_small = area.size < least;
  }
  return area;
}

typedef VEC(Area) Areas;

static Areas areas_in(Compile *c, Op kernel) {
  Areas areas = {0};
  FOR_EACH_IN (op, c, kernel) {
    Area area = area_of(c, op);
    if (area.size || area.is_too_small)
      PUSH(c->arena, areas, area);
    int columns = kind_of(op) == OP_ALLOC ? columns_for_scales(result_of(op)) * slot_count(result_of(op)) : 0;
    if (columns)
      PUSH(c->arena, areas, (Area){op, SPACE_TENSOR, int_attr(op, ATTR_TENSOR_OFFSET, -1), columns, false});
  }
  return areas;
}

Op find_unplaced_memory(Compile *c, Op module) {
  Op kernel = kernel_of(module);
  const Target *target = c->options.target;
  int64_t bytes = int_attr(kernel, MARK_SHARED_BYTES, -1),
          columns = int_attr(kernel, MARK_TENSOR_COLUMNS, -1);
  if (bytes < 0 || bytes > target->shared_bytes || columns < 0 || columns > target->tmem_columns)
    return kernel;
  if (columns)
    bytes -= TMEM_ADDRESS_BYTES;
  Areas areas = areas_in(c, kernel);
  FOR_EACH (area, areas) {
    int64_t room = area.space == SPACE_TENSOR ? columns : bytes;
    if (area.is_too_small || area.start < 0 || area.size > room - area.start)
      return area.op;
  }
  return (Op){0};
}

// Whether the buffer is used at `op`, after it, or on a later trip of a loop that holds `op` but not its
// tile.alloc.
static bool is_needed_at(Value buffer_or_view, MlirBlock home, Op op) {
  Op place = ancestor_in(home, op);
  FOR_EACH_USE (use, buffer_or_view) {
    Op user = user_of(use);
    if (!comes_before(ancestor_in(home, user), place))
      return true;
    if (kind_of(user) == OP_VIEW && is_needed_at(result_of(user), home, op))
      return true;
  }
  return false;
}

// mbarriers last throughout, and another role may be at any point of its work.
static bool lasts_throughout(Op op) {
  return kind_of(op) == OP_SIGNALS || kind_of(op) == OP_NEXT_PROGRAM || is_in_role(op);
}

static bool is_in_use_at(Op earlier, Op later) {
  if (lasts_throughout(earlier) || lasts_throughout(later))
    return true;
  if (kind_of(earlier) != OP_ALLOC || is_null(ancestor_in(block_of(earlier), later)))
    return false;
  return is_needed_at(result_of(earlier), block_of(earlier), later);
}

Op find_overlapping_memory(Compile *c, Op module) {
  Areas areas = areas_in(c, kernel_of(module));
  FOR_EACH_AT (area, areas)
    for (const Area *other = areas.at; other < area; other++) {
      bool overlap = other->space == area->space && other->start < area->start + area->size &&
                     area->start < other->start + other->size;
      if (overlap && is_in_use_at(other->op, area->op))
        return area->op;
    }
  return (Op){0};
}

Op find_missing_barrier(Compile *c, Op module) { return op_that_lacks_barrier(c, kernel_of(module)); }
