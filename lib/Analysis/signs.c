// Doubt starts at parameters, loads, subtractions and negative constants, and spreads through their uses. It
// takes for granted that index arithmetic does not wrap, and that no scalar is divided by a negative one:
// without that, a tile's place in a grouped order would have no known sign.
#include "Analysis/signs.h"

#include "IR/rewrite.h"
#include "Support/map.h"

static const char natural_mark[] = "tile.natural_dividend";

typedef enum { ALWAYS, NEVER, IF_ANY, IF_ALL, IF_FIRST, IF_CHOSEN } Rule; // When a result may be negative.

static const struct {
  OpKind kind;
  Rule rule;
} rules[] = {
    {OP_GET_PROGRAM_ID, NEVER}, {OP_GET_NUM_PROGRAMS, NEVER},
    {OP_EXTUI, NEVER},          {OP_ABSI, NEVER},
    {OP_POISON, NEVER},         {OP_ADDI, IF_ANY},
    {OP_MULI, IF_ANY},          {OP_DIVSI, IF_ANY},
    {OP_CEILDIVSI, IF_ANY},     {OP_FLOORDIVSI, IF_ANY},
    {OP_MINSI, IF_ANY},         {OP_MAXUI, IF_ANY},
    {OP_ORI, IF_ANY},           {OP_XORI, IF_ANY},
    {OP_ANDI, IF_ALL},          {OP_MAXSI, IF_ALL},
    {OP_MINUI, IF_ALL},         {OP_REMUI, IF_ALL},
    {OP_REMSI, IF_FIRST},       {OP_DIVUI, IF_FIRST},
    {OP_SHLI, IF_FIRST},        {OP_SHRSI, IF_FIRST},
    {OP_SHRUI, IF_FIRST},       {OP_EXTSI, IF_FIRST},
    {OP_TRUNCI, IF_FIRST},      {OP_SPLAT, IF_FIRST},
    {OP_UNSPLAT, IF_FIRST},     {OP_BROADCAST, IF_FIRST},
    {OP_EXPAND_DIMS, IF_FIRST}, {OP_RESHAPE, IF_FIRST},
    {OP_TRANS, IF_FIRST},       {OP_SELECT, IF_CHOSEN},
};

typedef struct {
  Map doubted;
  VEC(Value) unspread;
} Signs;

static Rule rule_for(Op op) {
  for (size_t i = 0; i < COUNT_OF(rules); i++)
    if (rules[i].kind == kind_of(op))
      return rules[i].rule;
  return ALWAYS;
}

static bool is_doubted(const Signs *signs, Value value) { return map_get(&signs->doubted, value.ptr); }

static bool is_constant_from(Value value, int64_t least) {
  int64_t number;
  return constant_bits(value, &number) && number >= least;
}

// As in tl.assume(x >= 0), unless that stands in a branch or a loop that x is outside of.
static bool is_assumed_natural(Value value, Op compare) {
  int64_t predicate = int_attr(compare, "predicate", 0);
  if ((predicate != CMP_SGT && predicate != CMP_SGE) || !is_constant_from(operand(compare, 1), 0))
    return false;
  FOR_EACH_USE (use, result(compare, 0))
    if (kind_of(user_of(use)) == OP_ASSUME && same_block(block_of(user_of(use)), defining_block(value)))
      return true;
  return false;
}

static bool is_promised_natural(Value scalar) {
  FOR_EACH_USE (use, scalar)
    if (kind_of(user_of(use)) == OP_CMPI && use_index(use) == 0 && is_assumed_natural(scalar, user_of(use)))
      return true;
  return false;
}

static void doubt(Signs *signs, Value value) {
  if (is_doubted(signs, value) || (!is_tensor(value) && is_promised_natural(value)))
    return;
  map_set(&signs->doubted, value.ptr, signs);
  PUSH(signs->doubted.arena, signs->unspread, value);
}

static bool may_be_negative(const Signs *signs, Op op, Value value) {
  if (kind_of(op) == OP_CONSTANT)
    return ty_of(value) == TY_I1 || !is_constant_from(value, 0);
  if (kind_of(op) == OP_MAKE_RANGE)
    return int_attr(op, "start", 0) < 0;
  if (ty_bits(ty_of(value)) < 32) // Narrow integers wrap as a matter of course.
    return true;
  Rule rule = kind_of(op) == OP_DIVSI && !is_tensor(value) ? IF_FIRST : rule_for(op);
  switch (rule) {
  case ALWAYS:
  case NEVER: return rule == ALWAYS;
  case IF_ANY: return is_doubted(signs, operand(op, 0)) || is_doubted(signs, operand(op, 1));
  case IF_ALL: return is_doubted(signs, operand(op, 0)) && is_doubted(signs, operand(op, 1));
  case IF_FIRST: return is_doubted(signs, operand(op, 0));
  case IF_CHOSEN: return is_doubted(signs, operand(op, 1)) || is_doubted(signs, operand(op, 2));
  }
  return true;
}

static void judge_results(Signs *signs, Op op) {
  for (int i = 0; class_of(op) != CLASS_CONTROL && i < result_count(op); i++)
    if (may_be_negative(signs, op, result(op, i)))
      doubt(signs, result(op, i));
}

static void doubt_carried(Signs *signs, Op control, int index) {
  OpKind kind = kind_of(control);
  if (kind == OP_FOR || kind == OP_WHILE)
    doubt(signs, argument(body_of(control, 0), index + (kind == OP_FOR)));
  if (kind != OP_WHILE)
    doubt(signs, result(control, index));
}

static void spread_to(Signs *signs, Op user, int index) {
  OpKind kind = kind_of(user);
  if (kind == OP_FOR && index == FOR_LOWER) {
    doubt(signs, argument(body_of(user, 0), 0));
  } else if (kind == OP_FOR && index >= FOR_INITS) {
    doubt_carried(signs, user, index - FOR_INITS);
  } else if (kind == OP_WHILE || kind == OP_YIELD) {
    doubt_carried(signs, kind == OP_WHILE ? user : parent_of(user), index);
  } else if (kind == OP_CONDITION && index) {
    doubt(signs, argument(body_of(parent_of(user), 1), index - 1));
    doubt(signs, result(parent_of(user), index - 1));
  } else {
    judge_results(signs, user);
  }
}

static void doubt_arguments(Signs *signs, MlirBlock block) {
  for (int i = 0; block.ptr && i < argument_count(block); i++)
    doubt(signs, argument(block, i));
}

void mark_natural_dividends(Arena *arena, Op func) {
  Signs signs = {.doubted.arena = arena};
  OpList ops = ops_in(arena, func);
  doubt_arguments(&signs, body_of(func, 0));
  FOR_EACH (op, ops) {
    judge_results(&signs, op);
    if (class_of(op) != CLASS_CONTROL && region_count(op))
      doubt_arguments(&signs, body_of(op, 0));
  }
  for (size_t i = 0; i < signs.unspread.count; i++)
    FOR_EACH_USE (use, signs.unspread.at[i])
      spread_to(&signs, user_of(use), use_index(use));
  FOR_EACH (op, ops) {
    bool divides = kind_of(op) == OP_DIVSI || kind_of(op) == OP_REMSI;
    if (divides && is_tensor(operand(op, 0)) && !is_doubted(&signs, operand(op, 0)))
      set_int(op, natural_mark, 1);
  }
}

bool has_natural_dividend(Op division) { return has_attr(division, natural_mark); }
