// Buffers start with the hardware's swizzle, which suits ldmatrix. Once layouts are known, one that only
// threads touch may do better with a swizzle of its own.
#include "Transforms/Layouts/reswizzle.h"
#include "Analysis/scratch.h"
#include "Layout/shared.h"
#include "Mma/mma.h"
#include "Transforms/Buffers/buffers.h"

typedef struct {
  Value view;
  Layout layout;   // In the view's indices,
  BitMap to_first; // and the way from those to the first view's.
  bool writes;
  bool matrix; // It may use ldmatrix or stmatrix.
} Visit;

typedef VEC(Visit) Visits;

// False if the user needs the placement as it is.
static bool describe_visit(const Compile *c, MlirOpOperand use, Visit *visit) {
  Op op = user_of(use);
  const Target *target = c->options.target;
  switch (kind_of(op)) {
  case OP_COPY:
    visit->layout = layout_of(c, get_ptr(op));
    visit->writes = true;
    visit->matrix = false;
    return true;
  case OP_WRITE:
    visit->layout = layout_of(c, get_value(op));
    visit->writes = true;
    visit->matrix = target_has(target, FEAT_STMATRIX);
    return true;
  case OP_READ: visit->layout = layout_of(c, result_of(op)); break;
  case OP_MMA: {
    MmaPlan plan = get_plan(c, op);
    if (plan.form->gen->completion != DONE_AT_ISSUE)
      return false;
    visit->layout = plan.form->gen->layout(&plan, mma_operand_of(use));
    break;
  }
  default: return false;
  }
  visit->writes = false;
  visit->matrix = target_has(target, FEAT_LDMATRIX);
  return true;
}

static BitMap index_map_between(const BitMap *placement, const BitMap *first) {
  BitMap map = {0};
  for (int bit = 0; bit < placement->bits; bit++)
    bitmap_push(&map, 1U << max_int(bitmap_find(first, placement->image[bit]), 0));
  return map;
}

static Layout in_first_view(const Visit *visit) { return layout_map(&visit->layout, &visit->to_first); }

static int total_cost(Visits visits, const BitMap *placement, int element_bytes) {
  int cost = 0;
  FOR_EACH_AT (visit, visits) {
    Layout layout = in_first_view(visit);
    SharedAccess access = shared_access(&layout, placement, element_bytes, visit->matrix);
    cost += shared_access_cost(&access);
  }
  return cost;
}

static void reswizzle(Compile *c, Value buffer) {
  Visits visits = {0};
  BitMap first = {0};
  FOR_EACH_USE (of_buffer, buffer) {
    Visit visit = {.view = result_of(user_of(of_buffer))};
    BitMap placement = placement_of(visit.view);
    if (!visits.count)
      first = placement;
    visit.to_first = index_map_between(&placement, &first);
    FOR_EACH_USE (use, visit.view) {
      if (!describe_visit(c, use, &visit))
        return;
      PUSH(c->arena, visits, visit);
    }
  }
  int bytes = ty_bytes(ty_of(buffer));
  BitMap best = first;
  FOR_EACH_AT (writer, visits)
    for (const Visit *reader = visits.at; writer->writes && reader < visits.at + visits.count; reader++) {
      Layout from = in_first_view(writer), to = in_first_view(reader);
      BitMap other = shared_respread(&first, &from, &to, bytes, writer->matrix, reader->matrix);
      if (total_cost(visits, &other, bytes) < total_cost(visits, &best, bytes))
        best = other;
    }
  FOR_EACH_AT (visit, visits) {
    BitMap placement = bitmap_compose(&best, &visit->to_first);
    set_placement(definer(visit->view), &placement);
  }
}

void reswizzle_buffers(Compile *c, Op func) {
  FOR_EACH_OF_KIND (buffer, c, func, OP_ALLOC)
    if (space_of(result_of(buffer)) == SPACE_SHARED)
      reswizzle(c, result_of(buffer));
}
