#include "Analysis/roots.h"

#include "IR/rewrite.h"
#include "Support/text.h"

typedef struct {
  Roots roots;
  int choice_count;
  Value choices[4 * MOST_ROOTS]; // Followed already; loops lead back to them.
} Search;

static bool is_among(const Value *values, int count, Value value) {
  for (int i = 0; i < count; i++)
    if (same_value(values[i], value))
      return true;
  return false;
}

bool find_alternatives(Value value, Value *one, Value *other) {
  Op op = owner_of(value);
  int number = number_of(value);
  switch (kind_of(op)) {
  case OP_SELECT:
    *one = get_true_value(op);
    *other = get_false_value(op);
    return true;
  case OP_JOIN:
    *one = get_lhs(op);
    *other = get_rhs(op);
    return true;
  case OP_IF:
    *one = yielded(region_of(op, REGION_THEN), number);
    *other = yielded(region_of(op, REGION_ELSE), number);
    return true;
  case OP_FOR:
    *one = carried_first(op, carried_number(value));
    *other = carried_next(op, carried_number(value));
    return true;
  case OP_WHILE:
    if (same_block(defining_block(value), region_of(op, REGION_TEST))) {
      *one = operand_at(get_inits(op), number);
      *other = yielded(region_of(op, REGION_REPEAT), number);
    } else {
      *one = *other = yielded(region_of(op, REGION_TEST), number);
    }
    return true;
  default: return false;
  }
}

// The operand in whose allocations the op's pointers lie; or null.
static Value same_allocation(Op op) {
  switch (kind_of(op)) {
  case OP_ADDPTR:
  case OP_BOX: return get_ptr(op);
  case OP_FIELD: return get_descriptor(op);
  case OP_MAKE_TENSOR_DESCRIPTOR: return get_base(op);
  case OP_BROADCAST:
  case OP_CONVERT:
  case OP_MATERIALIZE:
  case OP_PART:
  case OP_SPLAT:
  case OP_SPLIT:
  case OP_UNSPLAT: return get_src(op);
  case OP_TT_BITCAST: return ty_of(get_src(op)) == TY_POINTER ? get_src(op) : (Value){0};
  default: return class_of(op) == CLASS_VIEW ? get_src(op) : (Value){0};
  }
}

static void add_root(Roots *roots, Value parameter) {
  if (is_among(roots->at, roots->count, parameter))
    return;
  if (roots->count == MOST_ROOTS)
    roots->anywhere = true;
  else
    roots->at[roots->count++] = parameter;
}

static void follow(Search *search, Value pointer) {
  while (same_allocation(definer(pointer)).ptr)
    pointer = same_allocation(definer(pointer));
  if (is_parameter(pointer)) {
    add_root(&search->roots, pointer);
    return;
  }
  if (is_among(search->choices, search->choice_count, pointer))
    return;
  Value one, other;
  if (search->choice_count == COUNT_OF(search->choices) || !find_alternatives(pointer, &one, &other)) {
    search->roots.anywhere = true;
    return;
  }
  search->choices[search->choice_count++] = pointer;
  follow(search, one);
  follow(search, other);
}

Roots pointer_roots(Value pointer) {
  Search search = {0};
  follow(&search, pointer);
  return search.roots;
}

const char *root_names(Arena *arena, Value pointer) {
  Roots roots = pointer_roots(pointer);
  Text names = {.arena = arena};
  for (int i = 0; i < roots.count; i++)
    text_printf(&names, "%s%s", i ? " or " : "", parameter_name(arena, roots.at[i]));
  return roots.anywhere ? NULL : names.chars;
}
