// Reading the IR: short names for the C API's accessors, and questions about ops and values.
#ifndef DOTPTX_IR_OPS_H
#define DOTPTX_IR_OPS_H

#include "IR/compile.h"
#include "IR/names.h"
#include "IR/types.h"

typedef VEC(Op) OpList;
typedef VEC(Value) ValueList;

// The numbering of tt's keyword attributes.
enum { PRECISION_TF32, PRECISION_TF32X3, PRECISION_IEEE, PRECISION_BF16X3, PRECISION_BF16X6 };
enum { ORDER_RELAXED = 1, ORDER_ACQUIRE, ORDER_RELEASE, ORDER_ACQ_REL };
enum { SCOPE_GPU = 1, SCOPE_BLOCK, SCOPE_SYSTEM };
enum { RMW_AND = 1, RMW_OR, RMW_XOR, RMW_ADD, RMW_FADD, RMW_MAX, RMW_MIN, RMW_UMAX, RMW_UMIN, RMW_EXCH };
enum { REDUCE_ADD = 1, REDUCE_MIN, REDUCE_MAX, REDUCE_INC, REDUCE_DEC, REDUCE_AND, REDUCE_OR, REDUCE_XOR };
enum { CACHE_DEFAULT = 1, CACHE_CA, CACHE_CG, CACHE_WB, CACHE_CS, CACHE_WT, CACHE_CV };
enum { EVICT_NORMAL = 1, EVICT_FIRST, EVICT_LAST };
enum { FORMAT_E4M3, FORMAT_E5M2, FORMAT_E2M3, FORMAT_E3M2, FORMAT_E2M1, FORMAT_BF16, FORMAT_F16 };
enum { AXIS_X, AXIS_Y, AXIS_Z };
enum { PAD_ZERO = 1, PAD_NAN };
enum { ROUND_TO_ZERO, ROUND_TO_NEAREST };
// arith's predicates.
enum { CMP_EQ, CMP_NE, CMP_SLT, CMP_SLE, CMP_SGT, CMP_SGE, CMP_ULT, CMP_ULE, CMP_UGT, CMP_UGE };
enum { CMP_OGT = 2, CMP_OLT = 4, CMP_ONE = 6, CMP_UNE = 13, CMP_UNO = 14 }; // Of floats.

// The regions of scf.if, of scf.while and of tile.specialize.
enum { REGION_THEN, REGION_ELSE };
enum { REGION_TEST, REGION_REPEAT };
typedef enum { ROLE_LOADER, ROLE_ISSUER, ROLE_WORKERS } Role; // The workers have no region.

OpClass class_of(Op op);
bool is_pure(Op op);
// Whether an op's result is an index tensor if its operands are. Those are cheaper to recompute than to move.
bool keeps_index_tensors(Op op);

static inline bool is_null(Op op) { return !op.ptr; }
static inline bool same_op(Op a, Op b) { return a.ptr == b.ptr; }
static inline bool is_listed(OpList ops, Op op) {
  FOR_EACH (other, ops)
    if (same_op(other, op))
      return true;
  return false;
}
static inline bool same_value(Value a, Value b) { return a.ptr == b.ptr; }
static inline bool same_block(MlirBlock a, MlirBlock b) { return a.ptr == b.ptr; }
static inline MlirLocation loc_of(Op op) { return mlirOperationGetLocation(op); }
static inline int operand_count(Op op) { return (int)mlirOperationGetNumOperands(op); }
static inline int result_count(Op op) { return (int)mlirOperationGetNumResults(op); }
static inline int region_count(Op op) { return (int)mlirOperationGetNumRegions(op); }
static inline int argument_count(MlirBlock block) { return (int)mlirBlockGetNumArguments(block); }
// For code that treats all operands alike. Any other reaches them by name.
static inline Value operand(Op op, int index) { return mlirOperationGetOperand(op, index); }
static inline Value result(Op op, int index) { return mlirOperationGetResult(op, index); }
static inline Value result_of(Op op) { return mlirOperationGetResult(op, 0); } // Its only one, or its first.
static inline Value argument(MlirBlock block, int index) { return mlirBlockGetArgument(block, index); }
static inline MlirBlock block_of(Op op) { return mlirOperationGetBlock(op); }
static inline Op parent_of(Op op) { return mlirOperationGetParentOperation(op); }
static inline Op next_op(Op op) { return mlirOperationGetNextInBlock(op); }
static inline Op terminator(MlirBlock block) { return mlirBlockGetTerminator(block); }
static inline bool comes_before(Op a, Op b) { return mlirOperationIsBeforeInBlock(a, b); }
static inline bool is_terminator(Op op) { return is_null(next_op(op)); }
// The region's one block, which is null for an absent `else`.
static inline MlirBlock region_of(Op op, int region) {
  return mlirRegionGetFirstBlock(mlirOperationGetRegion(op, region));
}
static inline MlirBlock body_of(Op op) { return region_of(op, 0); } // Of an op with one region.
static inline MlirBlock branch_for(Op branch, bool truth) {
  return region_of(branch, truth ? REGION_THEN : REGION_ELSE);
}
// What a block passes on at its end.
static inline Value yielded(MlirBlock block, int index) {
  return operand_at(get_values(terminator(block)), index);
}
static inline Op first_op(MlirBlock block) { return block.ptr ? mlirBlockGetFirstOperation(block) : (Op){0}; }

#define FOR_EACH_OP(op, block) for (Op op = first_op(block); !is_null(op); (op) = next_op(op))
#define FOR_EACH_USE(use, value)                                                                             \
  for (MlirOpOperand use = mlirValueGetFirstUse(value); (use).ptr; (use) = mlirOpOperandGetNextUse(use))

static inline Op user_of(MlirOpOperand use) { return mlirOpOperandGetOwner(use); }
static inline int use_index(MlirOpOperand use) { return (int)mlirOpOperandGetOperandNumber(use); }
static inline bool is_used(Value value) { return mlirValueGetFirstUse(value).ptr; }

// Every use of every view of a buffer.
MlirOpOperand first_use_of_view(MlirOpOperand use_of_buffer); // Null unless that use makes a view.
#define FOR_EACH_USE_OF_VIEWS(use, buffer)                                                                   \
  FOR_EACH_USE (use##_of_buffer, buffer)                                                                     \
    for (MlirOpOperand use = first_use_of_view(use##_of_buffer); (use).ptr;                                  \
         (use) = mlirOpOperandGetNextUse(use))

Op definer(Value value); // Null for a block argument.
static inline bool defined_by(Value value, OpKind kind) { return kind_of(definer(value)) == kind; }
MlirBlock defining_block(Value value);
Op owner_of(Value value);   // Its definer, or the op whose region has it as an argument.
int number_of(Value value); // Among its owner's results, or its block's arguments.
static inline bool is_parameter(Value value) { return kind_of(owner_of(value)) == OP_FUNC; } // Of the kernel.
Op only_user(Value value);                      // Null unless there is exactly one use.
Op ancestor_in(MlirBlock block, Op op);         // `op` or the op around it that is in `block`; else null.
Op first_user_in(MlirBlock block, Value value); // The first op there that is or contains a user; else null.
// The branch of an scf.if in `block` that holds `op`, or else null.
MlirBlock branch_around(MlirBlock block, Op op);
bool is_within(Op op, Op outer);            // Or is that op itself.
bool is_defined_in(Op op, Value value);     // Anywhere in its regions.
bool is_used_only_in_branches(Value value); // But for being yielded once.
bool is_in_role(Op op);                     // In a region of tile.specialize.
bool is_in_combiner(Op op);                 // In the scalar function of a reduction, a scan or a map.
static inline bool is_loop(Op op) { return kind_of(op) == OP_FOR || kind_of(op) == OP_WHILE; }
int loop_depth(Op op);
Op outermost_loop(Op op); // Null if it is in none.
Op function_around(Op op);
bool is_public_function(Arena *arena, Op op);
Op kernel_of(Op module); // The first function; after import, the only one.
// Snapshots, outer ops before the ops in them, so rewriting cannot disturb a loop over the list.
OpList ops_in(Arena *arena, Op root);
OpList ops_of_kind(Arena *arena, Op root, OpKind kind);

// A snapshot has a null op after its last.
#define FOR_EACH_IN(op, c, root)                                                                             \
  for (Op *op##_at = ops_in((c)->arena, root).at, op; !is_null((op) = *op##_at); op##_at++)
#define FOR_EACH_OF_KIND(op, c, root, kind)                                                                  \
  for (Op *op##_at = ops_of_kind((c)->arena, root, kind).at, op; !is_null((op) = *op##_at); op##_at++)

// The counter of an scf.for, and the values that it carries from one trip to the next.
static inline Value counter_of(Op loop) { return argument(body_of(loop), 0); }
static inline int carried_count(Op loop) { return result_count(loop); }
static inline Value carried_first(Op loop, int index) { return operand_at(get_inits(loop), index); }
static inline Value carried_argument(Op loop, int index) { return argument(body_of(loop), index + 1); }
static inline Value carried_next(Op loop, int index) { return yielded(body_of(loop), index); }
int carried_index(Op loop, Value value); // -1 unless `value` is one of the loop's carried arguments.
// Of a result of a loop or a branch, or of a loop's carried argument; -1 for the counter.
static inline int carried_number(Value value) {
  return is_null(definer(value)) ? number_of(value) - 1 : number_of(value);
}

// The bits of a constant that is the same in every element; integers are sign-extended.
bool constant_bits(Value value, int64_t *bits);
bool is_zero(Value value);
// From the index of an element of `op`'s result to that in its operand, for views and broadcasts.
BitMap source_index_map(Op op);
Value view_source(Value value); // Looks through views.
bool is_channel_wait(Op op);    // For a signal from another role.
bool is_wait(Op op);            // For copies, a signal or wgmma.
// As the kernel's metadata gives it.
const char *parameter_name(Arena *arena, Value parameter);
BitMap placement_of(Value view);
static inline Value buffer_of(Value view) {
  return defined_by(view, OP_VIEW) ? get_buffer(definer(view)) : view;
}
static inline bool is_in_memory(Value value) {
  return space_of(value) != SPACE_REGISTERS;
} // A view or a buffer.
static inline int slot_count(Value buffer) { return (int)int_attr(definer(buffer), ATTR_SLOTS, 1); }
static inline bool is_per_thread(Value view) { return has_attr(definer(buffer_of(view)), ATTR_PER_THREAD); }
// Whether `op` reads a view in that space into registers.
static inline bool is_read_from(Op op, Space space) {
  return kind_of(op) == OP_READ && space_of(get_view(op)) == space;
}

static inline uint32_t cluster_size(const Compile *c) {
  return c->options.num_ctas ? c->options.num_ctas : 1;
}
static inline int thread_bits(const Compile *c) { return LANE_BITS + log2_of(c->options.num_warps); }
// That each thread may have, unless roles trade them.
static inline int most_registers(const Compile *c) {
  int most = min_int(MOST_REGISTERS, SM_REGISTERS >> thread_bits(c));
  return c->options.max_registers ? min_int(most, (int)c->options.max_registers) : most;
}

#endif
