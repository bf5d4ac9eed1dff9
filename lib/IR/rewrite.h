// Changing tile-level IR.
#ifndef DOTPTX_IR_REWRITE_H
#define DOTPTX_IR_REWRITE_H

#include "IR/ops.h"
#include "Support/map.h"

// A place at which ops are created, each after the one before.
typedef struct {
  Compile *c;
  MlirBlock block;
  Op next; // Null at the end of the block.
  MlirLocation loc;
} Cursor;

Cursor before(Compile *c, Op op);
Cursor after(Compile *c, Op op);
Cursor after_value(Compile *c, Value value);

// A count and an array, as two arguments.
#define VALUES(...)                                                                                          \
  (int)COUNT_OF(((Value[]){__VA_ARGS__})), (Value[]) { __VA_ARGS__ }

// The operands are in the order of their declaration. A null value is an absent one, and a list takes all the
// rest.
Op create(Cursor at, OpKind kind, int results, const MlirType *types, int operands, const Value *values);
Value create_value(Cursor at, OpKind kind, MlirType type, int operands, const Value *values);
Op create_effect(Cursor at, OpKind kind, int operands, const Value *values);
Value create_binary(Cursor at, OpKind kind, Value x, Value y); // The result has the type of `x`.
Value create_with(Cursor at, OpKind kind, Value x, int64_t y); // `y` is a constant of that type.
Value create_compare(Cursor at, int predicate, Value x, Value y);
Value create_not(Cursor at, Value x);           // Of i1.
Value create_both(Cursor at, Value x, Value y); // The same. If `x` is null, it is `y`.
Value create_select(Cursor at, Value condition, Value x, Value y);
Value create_cast(Cursor at, OpKind kind, Value x, Ty to);
Value create_int_resize(Cursor at, Value x, Ty to); // Signed.
Value create_float_cast(Cursor at, Value x, Ty to);
Value create_constant(Cursor at, MlirType type, int64_t integer);
Value create_bool(Cursor at, bool truth);
Value create_i32(Cursor at, int64_t integer);
Value create_float(Cursor at, MlirType type, double number);
Value create_splat(Cursor at, Value scalar, const Shape *shape);
Value create_shaped(Cursor at, OpKind kind, Value x, const Shape *shape); // A reshape or a broadcast.
Value create_transpose(Cursor at, Value x, int dim, int other_dim);
// Repeats it along all other dimensions.
Value create_along(Cursor at, Value vector, const Shape *shape, int dim);
Value create_iota(Cursor at, const Shape *shape, int dim);
// It carries nothing yet, and its body has only a terminator.
Op create_for(Cursor at, Value lower, Value upper, Value step);
// Their regions are empty until started.
Op create_with_regions(Cursor at, OpKind kind, int results, const MlirType *types, int operands,
                       const Value *values, int regions);
Op create_if(Cursor at, Value condition, int results, const Value *like);
Cursor start_region(Compile *c, Op op, int region);
Value create_block_number(Cursor at);                                  // Along x.
Value create_is_below(Cursor at, Op loop, Value counter, Value bound); // Signed or not, as the loop is.
// A counter is below this if the loop still runs `distance` further on. The sum of the two might wrap.
Value create_bound_short_of_end(Cursor at, Op loop, Value distance);
Value create_runs(Cursor at, Op loop);           // Whether it has any trip.
Value create_is_later_trip(Cursor at, Op loop);  // Than the first.
MlirType part_type(Value tensor, uint32_t mask); // As for tile.part.
Value create_part(Cursor at, Value tensor, uint32_t mask, uint32_t value);

static inline void set_operand(Op op, int index, Value value) { mlirOperationSetOperand(op, index, value); }
static inline void replace_uses(Value value, Value replacement) {
  mlirValueReplaceAllUsesOfWith(value, replacement);
}
ValueList list_operands(Compile *c, Operands operands); // A snapshot.
void replace_uses_in(MlirBlock block, Value value, Value replacement);
void replace_op(Op op, Value value);
// Pure ops and reads whose results go nowhere, or only round a loop.
void remove_dead_code(Compile *c, Op func);
bool has_effect(Op op);
Map needed_for(Compile *c, OpList ops);             // Has those ops, and all that they need.
void keep_only(Compile *c, Op root, OpList needed); // And what those need, of the ops in `root`.
// Clones `op`, with operands replaced as `mapping` says, and adds the results to the mapping.
Op clone_op(Cursor at, Op op, Map *mapping);
Op copy_op(Cursor at, Op op); // With the same operands.
Value mapped(const Map *mapping, Value value);
static inline void map_value(Map *mapping, Value from, Value to) {
  map_set(mapping, from.ptr, (void *)to.ptr);
}

// Both return the loop that replaces `loop`. A new carried value yields itself until told otherwise.
Op add_carried(Compile *c, Op loop, int count, const Value *inits);
Op remove_carried(Compile *c, Op loop, int index);
// Replaces a loop or a branch with one that also has results for what has been appended to its terminator.
Op with_yielded_results(Compile *c, Op op);
static inline void set_yielded(MlirBlock block, int index, Value value) {
  set_operand_at(get_values(terminator(block)), index, value);
}
static inline void set_carried_first(Op loop, int index, Value first) {
  set_operand_at(get_inits(loop), index, first);
}
static inline void set_carried_next(Op loop, int index, Value next) {
  set_yielded(body_of(loop), index, next);
}

#endif
