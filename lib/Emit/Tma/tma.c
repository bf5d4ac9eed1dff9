// Moving the blocks of tensor descriptors with TMA, in the boxes that tensor_maps.c describes.
#include "Emit/Tma/tma.h"
#include "IR/descriptors.h"
#include "Layout/shared.h"

#include <assert.h>

static Node *map_address(Emitter *e, Value descriptor) {
  return pointer_to(e->b, nodes_of(e, descriptor)[last_field(descriptor_rank(descriptor))], SPACE_GENERIC);
}

typedef struct {
  Param map;
  Shape shape;
  BitMap starts; // From a box's number to the index of its first element.
} Boxes;

static Boxes boxes_of(Op op) {
  Boxes boxes = {.shape = moved_by(op)};
  describe_tensor_map(get_descriptor(op), &boxes.map);
  for (int dim = 0; dim < boxes.shape.rank; dim++)
    bitmap_push_bits(&boxes.starts, ((1U << boxes.shape.bits[dim]) - boxes.map.box[dim])
                                        << shape_first_bit(&boxes.shape, dim));
  return boxes;
}

// Writes the box's coordinates, innermost first, and returns its address.
static Node *locate_box(Emitter *e, Op op, const Boxes *boxes, uint32_t number, Node **coordinates) {
  uint32_t index = bitmap_apply(&boxes->starts, number);
  for (int ordinal = 0; ordinal < boxes->shape.rank; ordinal++) {
    int dim = boxes->shape.rank - 1 - ordinal;
    uint32_t offset = (index & shape_dim_mask(&boxes->shape, dim)) >> shape_first_bit(&boxes->shape, dim);
    coordinates[ordinal] = add_imm(e->b, scalar_of(e, operand_at(get_indices(op), dim)), offset);
  }
  BitMap placement = placement_of(get_view(op));
  return add_imm(e->b, view_address(e, get_view(op)), shared_unswizzled(&placement, index));
}

static void load_boxes(Emitter *e, Op op, const Boxes *boxes, Node *signal) {
  Builder *b = e->b;
  int rank = boxes->shape.rank,
      masks = has_attr(op, ATTR_MULTICAST) ? 1 : 0; // Of the blocks that get the tile.
  bool local = has_feature(e, FEAT_TMA_LOCAL_ONLY);
  Node *in[MAX_RANK + 4] = {[1] = map_address(e, get_descriptor(op))};
  in[2 + rank] = pointer_to(b, signal, SPACE_SHARED);
  in[3 + rank] = constant(b, TY_I16, low_mask((int)cluster_size(e->c)));
  const char *recipe = FORMAT(
      b,
      "nvvm.cp.async.bulk.tensor.shared.cluster.global {isCTAOnly = %s, %soperandSegmentSizes = array<i32: 1, 1, %d, 1, 0, %d, 0, 0>}",
      local ? "true" : "false",
      has_attr(definer(get_signals(op)), ATTR_IN_LEADER) ? "group = #nvvm.cta_group<cta_2>, " : "", rank,
      masks);
  for (uint32_t box = 0; box < 1U << boxes->starts.bits; box++) {
    in[0] = pointer_to(b, locate_box(e, op, boxes, box, in + 2), local ? SPACE_SHARED : SPACE_CLUSTER);
    effect(b, TY_NONE, recipe, 3 + rank + masks, in);
  }
}

static bool signals_leader(Op load) { return has_attr(definer(get_signals(load)), ATTR_IN_LEADER); }

static int bytes_moved(Op load) {
  Shape shape = moved_by(load);
  return ty_bytes(ty_of(get_view(load))) << shape_bits(&shape);
}

// In a pair, the first block usually expects the bytes of both.
static void expect_bytes(Emitter *e, Op op, Node *signal) {
  Builder *b = e->b;
  if (each_block_arrives(get_signals(op))) {
    const char *remote = "mbarrier.arrive.expect_tx.shared::cluster.b64 _, [$0], $1;";
    effect(b, TY_NONE, assembly(b, remote, "r,n,~{memory}", true),
           NODES(in_block(e, signal, i32(b, 0)), i32(b, bytes_moved(op))));
    return;
  }
  Guard expects = begin_guard(e, signals_leader(op) ? leads_cluster(e) : always(e));
  effect(b, TY_I64, "nvvm.mbarrier.arrive.expect_tx",
         NODES(pointer_to(b, signal, SPACE_SHARED),
               i32(b, signals_leader(op) ? 2 * bytes_moved(op) : bytes_moved(op))));
  end_guard(e, expects);
}

// Every block expects the bytes of a multicast, which the first one issues. In a pair, each issues its own.
static void start_load(Emitter *e, Op op, Node *signal) {
  Boxes boxes = boxes_of(op);
  expect_bytes(e, op, signal);
  if (moves_rows(op))
    return;
  Guard issues = begin_guard(e, has_attr(op, ATTR_MULTICAST) ? leads_cluster(e) : always(e));
  load_boxes(e, op, &boxes, signals_leader(op) ? in_block(e, signal, i32(e->b, 0)) : signal);
  end_guard(e, issues);
}

static bool has_gather(OpList group) {
  FOR_EACH (load, group)
    if (moves_rows(load))
      return true;
  return false;
}

// Other warps gather rows once the first has said how many bytes to expect.
static void join_in_gathering(Emitter *e, OpList group, Node *enabled, Node *signal) {
  Guard guard = begin_guard(e, enabled);
  emit_barrier(e);
  FOR_EACH (load, group)
    if (moves_rows(load))
      gather_rows(e, load, signal);
  end_guard(e, guard);
}

static void start_loads(Emitter *e, OpList group, Node *signal) {
  Guard lane = begin_one_lane(e);
  FOR_EACH (load, group)
    start_load(e, load, signal);
  end_guard(e, lane);
}

static void signal_misfit(Emitter *e, Op op, Node *signal) {
  Builder *b = e->b;
  const char *remote = "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [$0];";
  if (signals_leader(op))
    effect(b, TY_NONE, assembly(b, remote, "r,~{memory}", true), NODES(in_block(e, signal, i32(b, 0))));
  else
    effect(b, TY_I64, "nvvm.mbarrier.arrive", NODES(pointer_to(b, signal, SPACE_SHARED)));
}

// One test serves the whole group, so all its promoted loads go the slow way if one does.
static void load_misfits(Emitter *e, OpList group, Node *signal) {
  FOR_EACH (load, group)
    if (is_promoted(load))
      move_misfit(e, load);
  Guard lane = begin_one_lane(e);
  FOR_EACH (load, group)
    if (is_promoted(load))
      signal_misfit(e, load, signal);
    else
      start_load(e, load, signal);
  end_guard(e, lane);
}

static void load_group(Emitter *e, OpList group, Node *signal) {
  Node *fits = always(e);
  FOR_EACH (load, group)
    fits = bit_and(e->b, fits, tile_fits(e, load));
  if (is_true(fits)) {
    start_loads(e, group, signal);
    return;
  }
  Branch branch = begin_likely_if(e->b, fits);
  start_loads(e, group, signal);
  begin_else(e->b, &branch, 0, NULL);
  load_misfits(e, group, signal);
  end_if(e->b, &branch, 0, NULL);
}

// Loads that share a signal go out together with the last of them, so that one election serves.
void emit_tma_load(Emitter *e, Op op) {
  report_access(e, op, 0);
  if (has_attr(op, ATTR_MORE))
    return;
  Node *enabled = scalar_of(e, get_enabled(op)), *signal = next_signal(e, get_signals(op), enabled);
  OpList group = {0};
  for (Op load = first_op(block_of(op)); !same_op(load, op); load = next_op(load))
    if (kind_of(load) == OP_TMA_LOAD && same_value(get_signals(load), get_signals(op))) {
      PUSH(e->c->arena, group, load);
      if (!has_attr(load, ATTR_MORE)) // It ended an earlier group.
        group.count = 0;
    }
  PUSH(e->c->arena, group, op);
  // All of a loader's warps must have seen the slot vacant before it can be full. A gather's barrier sees to
  // that.
  if (e->in_role && int_attr(e->fork, ATTR_LOADER_WARPS, 1) > 1 && !has_gather(group))
    emit_barrier(e);
  Guard warp = begin_guard(e, bit_and(e->b, is_first_warp(e), enabled));
  load_group(e, group, signal);
  end_guard(e, warp);
  if (has_gather(group))
    join_in_gathering(e, group, enabled, signal);
}

static bool scatters(const Emitter *e) {
  FOR_EACH_OF_KIND (store, e->c, e->func, OP_TMA_STORE)
    if (moves_rows(store))
      return true;
  return false;
}

// A thread can wait only for its own stores, and many take part in a scatter.
void emit_wait_stores(Emitter *e, Op op) {
  Node *condition = get_condition(op).ptr ? scalar_of(e, get_condition(op)) : always(e);
  if (scatters(e)) {
    Guard guard = begin_guard(e, condition);
    wait_for_stores(e, has_attr(op, ATTR_COMPLETE));
    if (has_attr(op, ATTR_COMPLETE))
      emit_barrier(e);
    end_guard(e, guard);
    return;
  }
  Election election = begin_one_thread(e, condition);
  wait_for_stores(e, has_attr(op, ATTR_COMPLETE));
  end_one_thread(e, election);
}

static const char *store_recipe(Builder *b, Op op, int rank) {
  static const char *const reductions[] = {[REDUCE_ADD] = "add", [REDUCE_MIN] = "min", [REDUCE_MAX] = "max",
                                           [REDUCE_INC] = "inc", [REDUCE_DEC] = "dec", [REDUCE_AND] = "and",
                                           [REDUCE_OR] = "or",   [REDUCE_XOR] = "xor"};
  if (!has_attr(op, ATTR_KIND))
    return FORMAT(
        b, "nvvm.cp.async.bulk.tensor.global.shared.cta {operandSegmentSizes = array<i32: 1, 1, %d, 0, 0>}",
        rank);
  return FORMAT(
      b,
      "nvvm.cp.async.bulk.tensor.reduce {redKind = #nvvm.tma_redux_kind<%s>, operandSegmentSizes = array<i32: 1, 1, %d, 0>}",
      reductions[int_attr(op, ATTR_KIND, 0)], rank);
}

void emit_tma_store(Emitter *e, Op op) {
  report_access(e, op, 0);
  if (moves_rows(op)) {
    scatter_rows(e, op);
    return;
  }
  Builder *b = e->b;
  Boxes boxes = boxes_of(op);
  int rank = boxes.shape.rank;
  const char *recipe = store_recipe(b, op, rank);
  assert(rank >= 1);
  uint32_t box_width = boxes.map.box[rank - 1];
  store_ragged_edge(e, op, &boxes.shape, box_width);
  if (is_promoted(op)) {
    Guard misfit = begin_guard(e, bit_and(b, is_first_warp(e), bit_not(b, tile_fits(e, op))));
    move_misfit(e, op);
    end_guard(e, misfit);
  }
  Election election = begin_one_thread(e, tile_fits(e, op));
  Node *in[MAX_RANK + 2] = {map_address(e, get_descriptor(op))};
  for (uint32_t box = 0; box < 1U << boxes.starts.bits; box++) {
    in[1] = pointer_to(b, locate_box(e, op, &boxes, box, in + 2), SPACE_SHARED);
    Guard exact = begin_guard(e, bit_not(b, crosses_ragged_edge(e, op, in[2], box_width)));
    effect(b, TY_NONE, recipe, 2 + rank, in);
    end_guard(e, exact);
  }
  statement(b, "nvvm.cp.async.bulk.commit.group");
  if (!get_token(op).ptr)
    wait_for_stores(e, false);
  end_one_thread(e, election);
}
