// Scales reach tensor memory through registers, unless they were loaded into a buffer in which they can lie
// as tcgen05.cp reads them. Then the MMA takes that buffer, as it takes A and B, and no thread touches them.
//
// cp.async can put them so from any layout that has four blocks of a row side by side. TMA keeps the order of
// memory.
#include "Analysis/access.h"
#include "IR/findings.h"
#include "Layout/shared.h"
#include "Layout/tensor_memory.h"
#include "Transforms/Buffers/buffers.h"
#include "Transforms/Stage/stage.h"

// The way of one MMA's scales, from their load.
typedef struct {
  Op mma, load, write;
  MmaOperand which;
  BitMap index;  // From the scales' index to the loaded tile's.
  BitMap stored; // The placement that the load would need.
} Route;

typedef VEC(Route) Routes;

// The op other than `known` that uses the view, if there is just one.
static Op other_user(Value view, Op known) {
  Op found = {0};
  FOR_EACH_USE_OF_VIEWS (use, buffer_of(view)) {
    if (same_op(user_of(use), known))
      continue;
    if (!is_null(found))
      return (Op){0};
    found = user_of(use);
  }
  return found;
}

// A slot of the buffer has its own columns, which only a new load frees. So each load must serve one MMA,
// once.
static bool find_load(Route *route) {
  route->write = other_user(mma_operand(route->mma, route->which), route->mma);
  if (kind_of(route->write) != OP_WRITE)
    return false;
  Value value = get_value(route->write);
  route->index = bitmap_identity(index_bits_of(value));
  while (!is_null(only_user(value)) && class_of(definer(value)) == CLASS_VIEW) {
    BitMap step = source_index_map(definer(value));
    route->index = bitmap_compose(&step, &route->index);
    value = get_src(definer(value));
  }
  if (is_null(only_user(value)) || !is_read_from(definer(value), SPACE_SHARED))
    return false;
  route->load = other_user(get_view(definer(value)), definer(value));
  return is_load_into_buffer(route->load) && same_block(block_of(route->load), block_of(route->mma));
}

static bool can_copy_into(const Compile *c, const AxisTable *axes, Op copy, const BitMap *placement) {
  Op view = definer(get_view(copy));
  BitMap old = placement_of(result_of(view));
  set_placement(view, placement);
  Access access = describe_access(c, axes, copy);
  set_placement(view, &old);
  return !has_attr(copy, ATTR_HOPEFUL) && access_widest_bytes(&access) >= LEAST_COPY_BYTES;
}

static Reason why_through_registers(const Compile *c, const AxisTable *axes, Route *route) {
  Shape shape = shape_of(mma_operand(route->mma, route->which));
  int rows = shape.bits[shape.rank - 2], blocks = shape.bits[shape.rank - 1];
  if (rows < SCALE_CHUNK_ROW_BITS || blocks < SCALE_CHUNK_BLOCK_BITS)
    return (Reason){"tcgen05.cp copies 128 rows by 4 scales at a time", "a larger tile"};
  if (!find_load(route))
    return (Reason){"they are not loaded for this dot alone, by TMA or in a loop by cp.async", NULL};
  if (kind_of(route->load) == OP_COPY) {
    BitMap chunks = scales_in_chunks(rows, blocks), back = bitmap_invert(&route->index, route->index.bits);
    route->stored = bitmap_compose(&chunks, &back);
    if (can_copy_into(c, axes, route->load, &route->stored))
      return NO_REASON;
    return (Reason){"four scales of a row are not known to be neighbours in memory",
                    "keep them with K contiguous"};
  }
  route->stored = shared_linear(route->index.bits, 1);
  BitMap placement = bitmap_compose(&route->stored, &route->index);
  if (!find_input(route->load, IN_ROWS).ptr && are_scales_in_chunks(&placement, blocks))
    return NO_REASON;
  return (Reason){"TMA cannot put them in the order that tcgen05.cp reads",
                  "keep them in chunks of 32x4x4, or load them through pointers"};
}

// A tensor map has one swizzle.
static bool has_descriptor_for_scales(Routes routes, Op load) {
  Value descriptor = get_descriptor(load);
  FOR_EACH_USE (use, descriptor) {
    bool loads_scales = false;
    FOR_EACH_AT (route, routes)
      loads_scales |= same_op(route->load, user_of(use));
    if (!loads_scales)
      return false;
  }
  return is_parameter(descriptor) || defined_by(descriptor, OP_MAKE_TENSOR_DESCRIPTOR);
}

static void take_from_buffer(Compile *c, const Route *route) {
  Value view = get_view(route->load), columns = mma_operand(route->mma, route->which);
  set_placement(definer(view), &route->stored);
  if (kind_of(route->load) == OP_TMA_LOAD)
    set_flag(route->load, ATTR_UNSWIZZLED);
  BitMap placement = bitmap_compose(&route->stored, &route->index);
  set_mma_operand(
      route->mma, route->which,
      create_view(before(c, route->mma), buffer_of(view), type_of(get_value(route->write)), &placement));
  Op replaced[] = {route->write, definer(columns), definer(buffer_of(columns))};
  for (size_t i = 0; i < COUNT_OF(replaced); i++)
    mlirOperationDestroy(replaced[i]);
}

static void report(Compile *c, const Route *route, Reason why) {
  const char *what =
      route->which == MMA_A_SCALE ? "A's scales go through registers" : "B's scales go through registers";
  if (c->options.explains && loop_depth(route->mma))
    add_finding(c, loc_of(route->mma), ABOUT_PIPELINING, HARMLESS, what, why);
}

void leave_scales_to_mmas(Compile *c, const AxisTable *axes, Op func) {
  Routes routes = {0};
  FOR_EACH_OF_KIND (mma, c, func, OP_MMA)
    for (MmaOperand which = MMA_A_SCALE; which <= last_mma_operand(mma); which++) {
      if (space_of(mma_operand(mma, which)) != SPACE_TENSOR)
        continue;
      Route route = {.mma = mma, .which = which};
      Reason why = why_through_registers(c, axes, &route);
      if (why.cause)
        report(c, &route, why);
      else
        PUSH(c->arena, routes, route);
    }
  FOR_EACH_AT (route, routes) {
    if (kind_of(route->load) == OP_COPY || has_descriptor_for_scales(routes, route->load))
      take_from_buffer(c, route);
    else
      report(c, route, (Reason){"their descriptor has other uses too", "a descriptor for the scales alone"});
  }
  if (routes.count)
    remove_dead_code(c, func);
}
