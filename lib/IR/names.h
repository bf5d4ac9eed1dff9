// Operands and attributes by name. make_names.py generates the names from the ops' definitions: ours in
// Dialects/, and MLIR's for arith, math and scf.
//
// An operand that is declared as `$view` has the constant IN_VIEW, and the functions get_view(op) and
// set_view(op, value). They serve every op that has an operand of that name, and assert that it has. An
// optional operand that is absent is a null value, in both directions. A list such as `$indices` has
// get_indices(op) and add_to_indices(op, value).
//
// An attribute `$pending` is ATTR_PENDING. Those of Dialects/Marks.td begin with MARK_ or HINT_.
#ifndef DOTPTX_IR_NAMES_H
#define DOTPTX_IR_NAMES_H

#include "IR/kinds.h"
#include "Support/arena.h"

#include "IR/names_enums.inc"

// Some neighbouring operands of one op.
typedef struct {
  Op op;
  int first, count;
} Operands;

static inline Value operand_at(Operands list, int index) {
  return mlirOperationGetOperand(list.op, list.first + index);
}
static inline void set_operand_at(Operands list, int index, Value value) {
  mlirOperationSetOperand(list.op, list.first + index, value);
}
static inline Operands all_operands(Op op) { return (Operands){op, 0, (int)mlirOperationGetNumOperands(op)}; }

// Takes the first operand off the list. It is null if there was none.
static inline Value take_operand(Operands *list) {
  return list->count-- > 0 ? mlirOperationGetOperand(list->op, list->first++) : (Value){0};
}

// The outer loop only holds the list, and runs once.
#define FOR_EACH_OPERAND(value, list)                                                                        \
  for (Operands value##_rest = (list); value##_rest.op.ptr; value##_rest.op.ptr = NULL)                      \
    for (Value value; ((value) = take_operand(&value##_rest)).ptr;)

bool takes_input(Op op, Input name); // Whether its kind of op has an operand of that name.
Input input_at(Op op, int number);   // The name of an operand.
static inline Input input_of(MlirOpOperand use) {
  return input_at(mlirOpOperandGetOwner(use), (int)mlirOpOperandGetOperandNumber(use));
}
Value get_input(Op op, Input name);
Value find_input(Op op, Input name); // Null also if it takes none.
Operands get_inputs(Op op, Input name);
void set_input(Op op, Input name, Value value);
void append_input(Op op, Input name, Value value);
// Tells a new op which of its operands are which, from the values that `create` was given.
void sort_new_inputs(Op op, int count, const Value *values);

#include "IR/names_accessors.inc"

// Null if it is absent, or if the op's kind has no such attribute: input may have anything under that name.
MlirAttribute get_attr(Op op, AttrName name);
static inline bool has_attr(Op op, AttrName name) { return get_attr(op, name).ptr; }
bool is_plain_integer(MlirAttribute attr); // Signless, and of at most 64 bits.
int64_t int_attr(Op op, AttrName name, int64_t absent);
const char *string_attr(Arena *arena, Op op, AttrName name);

void set_attr(Op op, AttrName name, MlirAttribute attr);
void set_int(Op op, AttrName name, int64_t value);
void set_ints(Op op, AttrName name, int count, const int32_t *values);
void set_flag(Op op, AttrName name);
void set_string(Op op, AttrName name, const char *text);
void remove_attr(Op op, AttrName name);
void copy_attr(Op from, Op to, AttrName name);
void copy_attrs(Op from, Op to);

typedef enum { HOLDS_FLAG, HOLDS_INTEGER, HOLDS_INTEGERS, HOLDS_FLAGS, HOLDS_TEXT, HOLDS_TYPES } MarkValue;

// False unless Marks.td declares a mark of that spelling for the op.
bool find_mark(Op op, const char *spelling, MarkValue *holds);

#endif
