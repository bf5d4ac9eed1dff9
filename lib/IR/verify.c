// What must be true of each tile op on its own. What must be true of the whole kernel is in Validate/.
#include "IR/verify.h"

#include "IR/descriptors.h"

#include <mlir-c/BuiltinAttributes.h>
#include <mlir-c/BuiltinTypes.h>

static bool same_shape(Value a, Value b) {
  Shape of_a = shape_of(a), of_b = shape_of(b);
  for (int dim = 0; dim < of_a.rank && dim < of_b.rank; dim++)
    if (of_a.bits[dim] != of_b.bits[dim])
      return false;
  return of_a.rank == of_b.rank;
}

// Memory holds a pointer as an integer.
static bool stored_alike(Value a, Value b) {
  return ty_of(a) == ty_of(b) || (ty_bits(ty_of(a)) == 64 && ty_bits(ty_of(b)) == 64);
}

static bool has_layout(Value value) {
  Layout layout;
  return get_layout(value, &layout);
}

static bool is_in_known_space(Value value) {
  MlirAttribute space = mlirMemRefTypeGetMemorySpace(type_of(value));
  return is_plain_integer(space) && (space_of(value) == SPACE_SHARED || space_of(value) == SPACE_TENSOR);
}

// Passes find a buffer's size, a view's placement and a queue's length on the op that made it, so none of
// those may be carried round a loop or come out of a branch.
static const char *source_fault(Value value, Input input) {
  bool is_memory = mlirTypeIsAMemRef(type_of(value));
  if (is_memory && !is_in_known_space(value))
    return "has a memref that is in neither shared memory (3) nor tensor memory (6)";
  if (input == IN_BUFFER || input == IN_BUFFERS)
    return defined_by(value, OP_ALLOC) ? NULL : "takes a buffer that is no result of tile.alloc";
  if (input == IN_SIGNALS)
    return defined_by(value, OP_SIGNALS) ? NULL : "takes signals that are no result of tile.signals";
  if (input == IN_TOKEN || input == IN_TOKENS)
    return defined_by(value, OP_TOKEN) ? NULL : "takes a token that is no result of tile.token";
  if (input == IN_DESCRIPTOR)
    return is_descriptor(value) ? NULL : "takes a descriptor that is no !tt.tensordesc";
  return is_memory && !defined_by(value, OP_VIEW) ? "accesses memory that is no result of tile.view" : NULL;
}

static const char *sources_fault(Op op) {
  for (int i = 0; i < operand_count(op); i++) {
    const char *fault = source_fault(operand(op, i), input_at(op, i));
    if (fault)
      return fault;
  }
  return NULL;
}

//===--- Values ---===//

static const char *convert_fault(Op op) {
  return has_layout(get_src(op)) && has_layout(result_of(op)) ? NULL : "needs a layout on both sides";
}

static const char *materialize_fault(Op op) {
  return !has_layout(get_src(op)) && has_layout(result_of(op)) ? NULL : "needs a layout on its result alone";
}

static const char *box_fault(Op op) {
  Value ptr = get_ptr(op), mask = get_mask(op);
  Shape block = descriptor_block(get_descriptor(op));
  if (!mlirTypeEqual(type_of(get_descriptor(op)), type_of(result_of(op))))
    return "must give the descriptor that it takes";
  if (ty_of(ptr) != TY_POINTER || shape_of(ptr).rank != 2 || index_bits_of(ptr) != shape_bits(&block) ||
      (mask.ptr && !same_shape(mask, ptr)))
    return "needs a matrix with a pointer for each element of the block, and a mask of that shape";
  FOR_EACH_USE (use, result_of(op))
    if (input_of(use) != IN_DESCRIPTOR)
      return "can be used only by an access";
  return NULL;
}

static const char *natural_fault(Op op) {
  Value src = get_src(op);
  bool is_integer = mlirTypeIsAInteger(element_type(type_of(src)));
  return is_integer && same_shape(src, result_of(op)) && ty_of(src) == ty_of(result_of(op))
             ? NULL
             : "must give the integers that it takes";
}

static const char *round_tf32_fault(Op op) { return ty_of(get_src(op)) == TY_F32 ? NULL : "takes f32"; }

static const char *unpack_fp4_fault(Op op) {
  Shape pairs = shape_of(result_of(op));
  Ty to = ty_of(result_of(op));
  if (ty_of(get_src(op)) != TY_I8 || (to != TY_E4M3 && to != TY_F16 && to != TY_BF16))
    return "takes i8, and gives e4m3, f16 or bf16";
  bool has_pairs = pairs.bits[pairs.rank - 1] == 1 && shape_bits(&pairs) == index_bits_of(get_src(op)) + 1;
  return has_pairs ? NULL : "must add a last dimension of 2";
}

static Ty field_ty(int rank, int field) {
  if (field == BASE_FIELD)
    return TY_POINTER;
  if (field < stride_field(rank, 0))
    return TY_I32;
  return field < last_field(rank) ? TY_I64 : TY_I1;
}

static const char *field_fault(Op op) {
  int rank = descriptor_rank(get_descriptor(op)), field = (int)int_attr(op, ATTR_INDEX, 0);
  if (field > last_field(rank))
    return "names a field that the descriptor does not have";
  return !shape_of(result_of(op)).rank && ty_of(result_of(op)) == field_ty(rank, field)
             ? NULL
             : "must give the field's type";
}

static const char *part_fault(Op op) {
  uint32_t mask = (uint32_t)int_attr(op, ATTR_MASK, 0), value = (uint32_t)int_attr(op, ATTR_VALUE, 0);
  Value src = get_src(op);
  if (mask & ~low_mask(index_bits_of(src)) || value & ~mask)
    return "needs a mask within the tensor's index, and a value within the mask";
  if (ty_of(src) != ty_of(result_of(op)) ||
      index_bits_of(result_of(op)) != index_bits_of(src) - __builtin_popcount(mask))
    return "must give the elements that its mask selects";
  Layout layout;
  return get_layout(src, &layout) && mask & ~bitmap_span(&layout.reg)
             ? "can select only among a thread's registers"
             : NULL;
}

//===--- Buffers ---===//

static const char *alloc_fault(Op op) {
  enum { MOST_SIZE = 1 << 30 };
  if (!is_in_known_space(result_of(op)))
    return "must be in shared memory (3) or tensor memory (6)";
  int64_t slot_size = int_attr(op, ATTR_SLOT_SIZE, 0);
  if (slot_size % int_attr(op, ATTR_SLOT_UNIT, 1))
    return "has a slot_unit that does not divide its slot_size";
  return int_attr(op, ATTR_OFFSET, 0) + slot_size * int_attr(op, ATTR_SLOTS, 0) > MOST_SIZE
             ? "is larger than any memory"
             : NULL;
}

static const char *view_fault(Op op) {
  Value view = result_of(op), buffer = get_buffer(op);
  if (!is_in_known_space(view) || space_of(view) != space_of(buffer))
    return "must be in the memory of its buffer";
  if (mlirDenseArrayGetNumElements(get_attr(op, ATTR_PLACEMENT)) != index_bits_of(view))
    return "needs a placement with an offset for each bit of the index";
  BitMap placement = placement_of(view);
  if (space_of(view) == SPACE_SHARED &&
      bitmap_span(&placement) >= int_attr(definer(buffer), ATTR_SLOT_SIZE, 0))
    return "has a placement that leaves the slot";
  return NULL;
}

static const char *transfer_fault(Value view, Value tensor) {
  return same_shape(view, tensor) && stored_alike(view, tensor)
             ? NULL
             : "needs a tensor of the view's shape and type";
}

static const char *read_fault(Op op) { return transfer_fault(get_view(op), result_of(op)); }

static const char *write_fault(Op op) { return transfer_fault(get_view(op), get_value(op)); }

static const char *shared_view_fault(Op op) {
  return space_of(get_view(op)) == SPACE_SHARED ? NULL : "works only in shared memory";
}

static const char *pick_fault(Op op) {
  if (!same_shape(get_positions(op), result_of(op)) || !stored_alike(get_view(op), result_of(op)))
    return "must give one of the view's elements for each position";
  return shared_view_fault(op);
}

static const char *count_fault(Op op) {
  if (!same_shape(get_positions(op), get_mask(op)) || ty_of(get_view(op)) != TY_I32)
    return "needs a view of i32, and a mask for each position";
  return shared_view_fault(op);
}

//===--- Asynchronous work ---===//

static const char *declaration_fault(Op op) {
  return kind_of(parent_of(op)) == OP_FUNC ? NULL : "must be outside every loop and branch";
}

static const char *signals_fault(Op op) {
  if (has_attr(op, ATTR_EVERYWHERE) + has_attr(op, ATTR_IN_LEADER) + has_attr(op, ATTR_ALSO_IN_LEADER) > 1)
    return "can have only one of everywhere, in_leader and also_in_leader";
  return int_attr(op, ATTR_COUNT, 0) > MOST_STAGES ? "has more signals than any ring needs"
                                                   : declaration_fault(op);
}

static const char *copy_fault(Op op) {
  Value view = get_view(op), ptr = get_ptr(op), mask = get_mask(op);
  if (ty_of(ptr) != TY_POINTER || !same_shape(ptr, view) || pointee_bytes(ptr) != ty_bytes(ty_of(view)))
    return "needs a pointer to each of the view's elements";
  return mask.ptr && !same_shape(mask, view) ? "needs a mask of the view's shape" : shared_view_fault(op);
}

static const char *tma_fault(Op op) {
  Shape block = descriptor_block(get_descriptor(op));
  if (get_indices(op).count != block.rank)
    return "needs an index for each of the descriptor's dimensions";
  Ty ty = ty_of_type(ir_descriptor_block(type_of(get_descriptor(op))));
  if (moves_rows(op)) {
    Shape view = shape_of(get_view(op));
    block.bits[0] = index_bits_of(get_rows(op));
    if (block.rank != 2 || view.rank != 2 || view.bits[0] != block.bits[0] || view.bits[0] < TMA_GATHER_BITS)
      return "needs a matrix of four rows or more, and a number for each";
  }
  if (index_bits_of(get_view(op)) > shape_bits(&block) || ty_of(get_view(op)) != ty)
    return "needs a view of the descriptor's block, or of a part of it";
  return shared_view_fault(op);
}

static const char *wait_stores_fault(Op op) {
  return get_condition(op).ptr && (!has_attr(op, ATTR_COMPLETE) || get_tokens(op).count)
             ? "can have a condition only if it is complete, and has no tokens"
             : NULL;
}

static const char *mma_shape_fault(Op op) {
  Shape a = shape_of(get_a(op)), b = shape_of(get_b(op)), acc = shape_of(get_acc(op));
  if ((acc.rank != 2 && acc.rank != 3) || a.rank != acc.rank || b.rank != acc.rank)
    return "needs operands that are all matrices, or all batches of them";
  int rows = acc.rank - 2, columns = acc.rank - 1;
  int n_bits = has_attr(op, ATTR_PAIRED) ? b.bits[columns] + 1 : b.bits[columns];
  bool batches_agree = acc.rank == 2 || (a.bits[0] == acc.bits[0] && b.bits[0] == acc.bits[0]);
  bool agree =
      a.bits[rows] == acc.bits[rows] && n_bits == acc.bits[columns] && a.bits[columns] == b.bits[rows];
  return batches_agree && agree ? NULL : "needs an A of M x K, a B of K x N and an accumulator of M x N";
}

static const char *mma_fault(Op op) {
  Value acc = get_acc(op);
  if (!get_a_scale(op).ptr != !get_b_scale(op).ptr)
    return "needs scales for both A and B, or for neither";
  if (is_tensor(acc) ? !result_count(op) || !mlirTypeEqual(type_of(acc), type_of(result_of(op)))
                     : result_count(op))
    return "must give its accumulator's type if that is a tensor, and otherwise nothing";
  if (!has_attr(op, MARK_FORM))
    return "needs the plan that select-mma leaves: tile.form and the marks that go with it";
  return mma_shape_fault(op);
}

static const char *wait_mma_fault(Op op) {
  Value acc = get_acc(op);
  bool matches =
      acc.ptr ? result_count(op) && mlirTypeEqual(type_of(acc), type_of(result_of(op))) : !result_count(op);
  return matches ? NULL : "must give the accumulator that it takes, and otherwise nothing";
}

//===--- Roles ---===//

static const char *specialize_fault(Op op) {
  int issuers = region_of(op, ROLE_ISSUER).ptr ? 1 : 0;
  int64_t warps = int_attr(op, ATTR_WARPS, 0);
  if (warps % WARPGROUP || warps > MOST_WARPS || int_attr(op, ATTR_LOADER_WARPS, 0) + issuers > warps)
    return "needs whole warpgroups, with room for the loader and the issuer";
  if (int_attr(op, ATTR_REGISTERS, 0) > int_attr(op, ATTR_LAUNCH_REGISTERS, 0) ||
      int_attr(op, ATTR_LAUNCH_REGISTERS, 0) > int_attr(op, ATTR_WORKER_REGISTERS, 0))
    return "can only move registers from the extra warps to the workers";
  return declaration_fault(op);
}

// An op with no row needs only its declaration, and operands from the right sources.
static const char *(*const verifiers[OP_KINDS])(Op) = {
    [OP_ALLOC] = alloc_fault,
    [OP_BOX] = box_fault,
    [OP_CONVERT] = convert_fault,
    [OP_COPY] = copy_fault,
    [OP_COUNT] = count_fault,
    [OP_FIELD] = field_fault,
    [OP_MATERIALIZE] = materialize_fault,
    [OP_MMA] = mma_fault,
    [OP_NATURAL] = natural_fault,
    [OP_PART] = part_fault,
    [OP_PICK] = pick_fault,
    [OP_READ] = read_fault,
    [OP_ROUND_TF32] = round_tf32_fault,
    [OP_SIGNALS] = signals_fault,
    [OP_SPECIALIZE] = specialize_fault,
    [OP_TMA_LOAD] = tma_fault,
    [OP_TMA_STORE] = tma_fault,
    [OP_TOKEN] = declaration_fault,
    [OP_UNPACK_FP4] = unpack_fp4_fault,
    [OP_VIEW] = view_fault,
    [OP_WAIT_MMA] = wait_mma_fault,
    [OP_WAIT_STORES] = wait_stores_fault,
    [OP_WRITE] = write_fault,
};

const char *tile_op_fault(Op op) {
  const char *fault = sources_fault(op);
  return fault || !verifiers[kind_of(op)] ? fault : verifiers[kind_of(op)](op);
}

static bool holds_types(MlirAttribute value) {
  if (!mlirAttributeIsAArray(value))
    return false;
  for (intptr_t i = 0; i < mlirArrayAttrGetNumElements(value); i++)
    if (!mlirAttributeIsAType(mlirArrayAttrGetElement(value, i)))
      return false;
  return true;
}

const char *mark_fault(Op op, const char *name, MlirAttribute value) {
  static const struct {
    bool (*is_right)(MlirAttribute);
    const char *fault;
  } kinds[] = {
      [HOLDS_FLAG] = {mlirAttributeIsAUnit, "it must have no value"},
      [HOLDS_INTEGER] = {is_plain_integer, "it must be an integer"},
      [HOLDS_INTEGERS] = {mlirAttributeIsADenseI32Array, "it must be an array<i32>"},
      [HOLDS_FLAGS] = {mlirAttributeIsADenseBoolArray, "it must be an array<i1>"},
      [HOLDS_TEXT] = {mlirAttributeIsAString, "it must be a string"},
      [HOLDS_TYPES] = {holds_types, "it must be a list of types"},
  };
  MarkValue holds;
  if (!find_mark(op, name, &holds))
    return "names that begin with 'tile.' are the compiler's own, and it has no such mark for this op";
  return kinds[holds].is_right(value) ? NULL : kinds[holds].fault;
}
