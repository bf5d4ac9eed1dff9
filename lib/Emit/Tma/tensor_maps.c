// Building tensor maps. A block goes in boxes whose rows are at most 128 bytes, each of which is one panel of
// the swizzled placement. A block of one dimension has no swizzle and so no panels; launchers that encode
// their own maps, as AOTInductor's, take it for one box.
#include "Analysis/effects.h"
#include "Emit/Tma/tma.h"
#include "IR/descriptors.h"
#include "Layout/shared.h"

#include <limits.h>

// The format of a tensor map is not published, but ptxas shows this much in what it makes of
// tensormap.replace: the tensor's address comes first.
Node *base_in_tensor_map(Emitter *e, Node *map) {
  return pure(e->b, TY_I64, "llvm.load", NODES(pointer_to(e->b, map, SPACE_GENERIC)));
}

// What a load or a store moves: the descriptor's block, or one panel or one block's slice of that.
Shape moved_by(Op op) {
  Shape block = descriptor_block(get_descriptor(op)), view = shape_of(get_view(op));
  if (moves_rows(op) || shape_bits(&view) < shape_bits(&block))
    for (int i = 1; i <= min_int(view.rank, block.rank); i++)
      block.bits[block.rank - i] = view.bits[view.rank - i];
  return block;
}

// If one of its loads is, all are.
static bool is_unswizzled(Value descriptor) {
  return is_used(descriptor) && has_attr(user_of(mlirValueGetFirstUse(descriptor)), ATTR_UNSWIZZLED);
}

static int fewest_bits_moved(Value descriptor, int dim) {
  int bits = descriptor_block(descriptor).bits[dim];
  FOR_EACH_USE (use, descriptor) {
    Op user = user_of(use);
    if (kind_of(user) == OP_BOX)
      bits = min_int(bits, fewest_bits_moved(result_of(user), dim));
    else if (is_tma_access(user))
      bits = min_int(bits, moved_by(user).bits[dim]);
  }
  return bits;
}

void describe_tensor_map(Value descriptor, Param *param) {
  descriptor = without_box(descriptor);
  MlirType block = ir_descriptor_block(type_of(descriptor));
  Shape shape = shape_of_type(block), tile = shape;
  if (is_tensor_map_for_rows(descriptor))
    tile.bits[0] = TMA_GATHER_BITS;
  int last = shape.rank - 1, bytes = ty_bytes(ty_of_type(block));
  bool unswizzled = is_unswizzled(descriptor), is_cut = false;
  param->rank = (uint32_t)shape.rank;
  param->swizzle_bytes = unswizzled ? 0 : (uint32_t)shared_swizzle_bytes(&tile, last, bytes);
  for (int dim = last; dim >= 0; dim--) {
    param->block[dim] = 1U << shape.bits[dim];
    int length = 1 << fewest_bits_moved(descriptor, dim);
    int most = is_cut ? 1 : 1 << TMA_BOX_BITS;
    if (last && dim == last && !unswizzled)
      most = shared_row_bytes(&shape, last, bytes) / bytes;
    param->box[dim] = (uint32_t)min_int(length, most);
    is_cut |= unswizzled && length > most; // A box is contiguous in the buffer.
  }
}

void describe_unused_tensor_map(Param *param) {
  param->swizzle_bytes = 0;
  for (uint32_t dim = 0; dim < param->rank; dim++)
    param->box[dim] = dim + 1 < param->rank ? 1 : VECTOR_BYTES * CHAR_BIT / param->type_bits;
}

// tensormap.replace's numbers for element types. Those of 8 bits are all 0.
static int element_code(MlirType descriptor) {
  static const int codes[TY_COUNT] = {[TY_I16] = 1, [TY_I32] = 3, [TY_I64] = 5,  [TY_F16] = 6,
                                      [TY_F32] = 7, [TY_F64] = 9, [TY_BF16] = 10};
  static const int unsigned_codes[TY_COUNT] = {[TY_I16] = 1, [TY_I32] = 2, [TY_I64] = 4};
  Ty ty = ty_of_type(ir_descriptor_block(descriptor));
  return ir_descriptor_is_unsigned(descriptor) ? unsigned_codes[ty] : codes[ty];
}

enum { NO_ORDINAL = -1 }; // Ordinals number the dimensions from the innermost.

static void set_field(Emitter *e, Node *map, const char *field, int ordinal, Node *value) {
  Builder *b = e->b;
  const char *place = ordinal == NO_ORDINAL ? "" : FORMAT(b, "%d, ", ordinal);
  const char *text =
      FORMAT(b, "tensormap.replace.tile.%s.shared::cta.b1024.b%d [$0], %s$1;", field, bits_of(value), place);
  const char *constraints = value->type == TY_I64 ? "r,l" : "r,r";
  effect(b, TY_NONE, assembly(b, text, is_constant(value) ? "r,n" : constraints, true), NODES(map, value));
}

void fill_tensor_map(Emitter *e, Op op, Node *map) {
  Builder *b = e->b;
  MlirType type = type_of(result_of(op));
  Param layout = {0};
  describe_tensor_map(result_of(op), &layout);
  int rank = (int)layout.rank;
  set_field(e, map, "global_address", NO_ORDINAL, scalar_of(e, get_base(op)));
  set_field(e, map, "rank", NO_ORDINAL, i32(b, rank - 1));
  for (int ordinal = 0; ordinal < rank; ordinal++) {
    int dim = rank - 1 - ordinal;
    set_field(e, map, "box_dim", ordinal, i32(b, layout.box[dim]));
    set_field(e, map, "global_dim", ordinal, scalar_of(e, operand_at(get_extents(op), dim)));
    set_field(e, map, "element_stride", ordinal, i32(b, 1));
    if (ordinal)
      set_field(e, map, "global_stride", ordinal - 1,
                multiply_imm(b, scalar_of(e, operand_at(get_strides(op), dim)), pointee_bytes(get_base(op))));
  }
  set_field(e, map, "elemtype", NO_ORDINAL, i32(b, element_code(type)));
  set_field(e, map, "interleave_layout", NO_ORDINAL, i32(b, 0));
  set_field(e, map, "swizzle_mode", -1,
            i32(b, layout.swizzle_bytes ? log2_of(layout.swizzle_bytes / VECTOR_BYTES) : 0));
  set_field(e, map, "fill_mode", NO_ORDINAL, i32(b, int_attr(op, ATTR_PADDING, PAD_ZERO) == PAD_NAN));
}

static Node *next_global_slot(Emitter *e) {
  Builder *b = e->b;
  Node *block = constant(b, TY_I64, 0);
  for (const char *axis = "zyx"; *axis; axis++)
    block = add(
        b, multiply(b, block, resize(b, special_register(e, FORMAT(b, "nctaid.%c", *axis)), TY_I64, false)),
        resize(b, special_register(e, FORMAT(b, "ctaid.%c", *axis)), TY_I64, false));
  return add_imm(b, add(b, e->global_scratch, multiply_imm(b, block, e->c->kernel.scratch_bytes)),
                 (int64_t)TENSOR_MAP_BYTES * e->tensor_maps++);
}

void wait_for_stores(Emitter *e, bool complete) {
  statement(e->b, "nvvm.cp.async.bulk.wait_group {group = 0 : i32%s}", complete ? "" : ", read");
}

Guard begin_draft(Emitter *e, Node *draft) {
  Builder *b = e->b;
  need_ptx(e, PTX_TENSOR_MAP_STRIDES_IN_BYTES);
  Node *lane = and_imm(b, e->thread, low_mask(LANE_BITS));
  effect(b, TY_NONE, "llvm.store",
         NODES(i32(b, 0), pointer_to(b, add(b, draft, multiply_imm(b, lane, 4)), SPACE_SHARED)));
  effect(b, TY_NONE, "nvvm.bar.warp.sync", NODES(i32(b, -1)));
  return begin_guard(e, compare(b, CMP_EQ, lane, i32(b, 0)));
}

void end_draft(Emitter *e, Guard lane) {
  end_guard(e, lane);
  effect(e->b, TY_NONE, "nvvm.bar.warp.sync", NODES(i32(e->b, -1)));
}

void publish_tensor_map(Emitter *e, Node *draft, Node *map) {
  Builder *b = e->b;
  const char *publish =
      "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [$0], [$1], 128;";
  effect(b, TY_NONE, assembly(b, publish, "l,r", true), NODES(map, draft));
  effect(b, TY_NONE, "nvvm.fence.proxy.acquire {scope = #nvvm.mem_scope<gpu>}",
         NODES(pointer_to(b, map, SPACE_GENERIC), i32(b, TENSOR_MAP_BYTES)));
  // Triton follows the fence with an empty bulk group, and only that sequence is known to work on hardware.
  statement(b, "nvvm.cp.async.bulk.commit.group");
  wait_for_stores(e, false);
}

// The first warp builds the map in shared memory and publishes it. No other warp issues TMA.
static Node *build_tensor_map(Emitter *e, Op op) {
  Node *draft = scratch_address(e, op), *map = next_global_slot(e);
  Guard warp = begin_guard(e, is_first_warp(e)), lane = begin_draft(e, draft);
  fill_tensor_map(e, op, draft);
  end_draft(e, lane);
  publish_tensor_map(e, draft, map);
  end_guard(e, warp);
  return map;
}

void bind_made_descriptor(Emitter *e, Value descriptor, Node *last_node) {
  int last = last_field(descriptor_rank(descriptor));
  Node **fields = new_nodes(e, last + 1);
  for (int field = 0; field < last; field++)
    fields[field] = scalar_of(e, descriptor_field(descriptor, field));
  fields[last] = last_node;
  bind_nodes(e, descriptor, fields);
}

void emit_make_descriptor(Emitter *e, Op op) {
  bool pads_with_nan = int_attr(op, ATTR_PADDING, PAD_ZERO) == PAD_NAN;
  bind_made_descriptor(e, result_of(op),
                       is_tensor_map(result_of(op)) ? build_tensor_map(e, op)
                                                    : constant(e->b, TY_I1, pads_with_nan));
}
