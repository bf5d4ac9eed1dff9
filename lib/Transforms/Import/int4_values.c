// Keeps each i4 in an i8, sign-extended. That preserves both the signed and the unsigned order, so most ops
// need only the new type.
#include "IR/rewrite.h"
#include "Transforms/Import/import.h"

#include <mlir-c/BuiltinTypes.h>

bool is_int4_type(MlirType type) {
  type = element_type(type);
  return mlirTypeIsAInteger(type) && mlirIntegerTypeGetWidth(type) == NIBBLE_BITS;
}

static bool is_int4(Value value) { return is_int4_type(type_of(value)); }

Value create_low_nibble(Cursor at, Value bytes) {
  return create_with(at, OP_SHRSI, create_with(at, OP_SHLI, bytes, NIBBLE_BITS), NIBBLE_BITS);
}

typedef struct {
  bool is_allowed, reads_unsigned, may_overflow;
} Rule;

static Rule rule_for(Op op) {
  switch (kind_of(op)) {
  case OP_EXTUI:
  case OP_UITOFP: return (Rule){true, .reads_unsigned = true};
  case OP_DIVUI:
  case OP_REMUI:
  case OP_CEILDIVUI:
  case OP_SHRUI: return (Rule){true, .reads_unsigned = true, .may_overflow = true};
  case OP_ADDI:
  case OP_SUBI:
  case OP_MULI:
  case OP_SHLI:
  case OP_ABSI:
  case OP_TRUNCI:
  case OP_FPTOUI: return (Rule){true, .may_overflow = true};
  case OP_LOAD:
  case OP_STORE: return (Rule){.is_allowed = true};
  case OP_EXTERN_ELEMENTWISE:
  case OP_ELEMENTWISE_INLINE_ASM:
  case OP_DOT:
  case OP_DOT_SCALED:
  case OP_HISTOGRAM: return (Rule){0};
  case OP_FOR: return (Rule){.is_allowed = !is_int4(counter_of(op))};
  default: return (Rule){.is_allowed = is_pure(op) || region_count(op) || is_terminator(op)};
  }
}

static void widen_type(Compile *c, Value value) {
  if (is_int4(value))
    mlirValueSetType(value, type_like(type_of(value), type_of_ty(c->context, TY_I8)));
}

static void widen_op(Compile *c, Op op) {
  Cursor at = before(c, op);
  Rule rule = rule_for(op);
  bool gives_int4 = result_count(op) && is_int4(result_of(op));
  int64_t number;
  if (kind_of(op) == OP_CONSTANT && constant_bits(result_of(op), &number)) {
    widen_type(c, result_of(op));
    replace_op(op, create_constant(at, type_of(result_of(op)),
                                   ((number & NIBBLE_MASK) ^ NIBBLE_SIGN) - NIBBLE_SIGN));
    return;
  }
  for (int i = 0; i < result_count(op); i++)
    widen_type(c, result(op, i));
  for (int i = 0; i < region_count(op); i++)
    for (int j = region_of(op, i).ptr ? argument_count(region_of(op, i)) : 0; j--;)
      widen_type(c, argument(region_of(op, i), j));
  for (int i = 0; rule.reads_unsigned && i < operand_count(op); i++)
    if (ty_of(operand(op, i)) == TY_I8)
      set_operand(op, i, create_with(at, OP_ANDI, operand(op, i), NIBBLE_MASK));

  bool resizes = kind_of(op) == OP_EXTSI || kind_of(op) == OP_EXTUI || kind_of(op) == OP_TRUNCI;
  bool is_needless = resizes && ty_of(get_src(op)) == ty_of(result_of(op));
  bool wraps = rule.may_overflow && gives_int4;
  if (!is_needless && !wraps)
    return;
  Value value = is_needless ? get_src(op) : result_of(copy_op(at, op));
  replace_op(op, wraps ? create_low_nibble(at, value) : value);
}

static bool touches_int4(Op op) {
  FOR_EACH_OPERAND (value, all_operands(op))
    if (is_int4(value))
      return true;
  for (int i = 0; i < result_count(op); i++)
    if (is_int4(result(op, i)))
      return true;
  return false;
}

bool widen_int4_values(Compile *c, Op func) {
  for (int i = 0; i < argument_count(body_of(func)); i++)
    if (is_int4(argument(body_of(func), i)))
      return fail(c, FAIL_UNSUPPORTED, loc_of(func), "parameter %d is an i4; pass it as an i8", i);
  OpList ops = {0};
  FOR_EACH_IN (op, c, func) {
    if (!touches_int4(op))
      continue;
    if (!rule_for(op).is_allowed)
      return fail(c, FAIL_UNSUPPORTED, loc_of(op), "'%s' does not take i4; extend it to i8 first",
                  op_name(kind_of(op)));
    PUSH(c->arena, ops, op);
  }
  FOR_EACH (op, ops)
    widen_op(c, op);
  return true;
}
