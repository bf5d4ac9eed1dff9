#include "Analysis/distinct.h"

#include "IR/rewrite.h"

#include <mlir-c/BuiltinAttributes.h>
#include <stdlib.h>
#include <string.h>

bool mark_distinct_parameters(Compile *c, Op func) {
  const char *list = c->options.distinct;
  if (!list || !*list)
    return true;
  int count = argument_count(body_of(func)), *promised = NEW(c->arena, int, count);
  bool all = !strcmp(list, "all");
  for (int i = 0; i < count; i++)
    promised[i] = all;
  for (const char *at = list; !all && *at;) {
    char *end;
    long number = strtol(at, &end, 10);
    if (end == at || (*end && *end != ',') || number < 0 || number >= count)
      return fail(c, FAIL_BAD_INPUT, loc_of(func),
                  "'%s' is no list of distinct parameters: expected 'all', or numbers below %d", list, count);
    promised[number] = true;
    at = *end ? end + 1 : end;
  }
  // With addresses as integers, a kernel can compute the offset from one allocation to another.
  if (!ops_of_kind(c->arena, func, OP_PTR_TO_INT).count)
    set_attr(func, MARK_DISTINCT, mlirDenseBoolArrayGet(c->context, count, promised));
  return true;
}

bool are_promised_apart(Value parameter, Value other) {
  MlirAttribute promised = get_attr(owner_of(parameter), MARK_DISTINCT);
  if (!promised.ptr || same_value(parameter, other))
    return false;
  return mlirDenseBoolArrayGetElement(promised, number_of(parameter)) ||
         mlirDenseBoolArrayGetElement(promised, number_of(other));
}

static int pair_count(MlirAttribute pairs) {
  return pairs.ptr ? (int)mlirDenseArrayGetNumElements(pairs) / 2 : 0;
}

static ParamPair pair_at(MlirAttribute pairs, intptr_t index) {
  return (ParamPair){(uint32_t)mlirDenseI32ArrayGetElement(pairs, 2 * index),
                     (uint32_t)mlirDenseI32ArrayGetElement(pairs, 2 * index + 1)};
}

static ParamPair pair_of(Value parameter, Value other) {
  return (ParamPair){(uint32_t)min_int(number_of(parameter), number_of(other)),
                     (uint32_t)max_int(number_of(parameter), number_of(other))};
}

bool are_relied_apart(Value parameter, Value other) {
  MlirAttribute pairs = get_attr(owner_of(parameter), MARK_APART);
  ParamPair wanted = pair_of(parameter, other);
  for (int i = 0; i < pair_count(pairs); i++)
    if (pair_at(pairs, i).first == wanted.first && pair_at(pairs, i).second == wanted.second)
      return true;
  return false;
}

void rely_on_promise(Compile *c, Value parameter, Value other) {
  if (are_relied_apart(parameter, other))
    return;
  Op func = owner_of(parameter);
  MlirAttribute known = get_attr(func, MARK_APART);
  int count = pair_count(known);
  ParamPair *pairs = NEW(c->arena, ParamPair, count + 1);
  for (int i = 0; i < count; i++)
    pairs[i] = pair_at(known, i);
  pairs[count] = pair_of(parameter, other);
  set_ints(func, MARK_APART, 2 * (count + 1), (const int32_t *)pairs);
}

void list_pairs_relied_on(Compile *c, Op func) {
  MlirAttribute pairs = get_attr(func, MARK_APART);
  for (int i = 0; i < pair_count(pairs); i++)
    PUSH(c->arena, c->kernel.apart, pair_at(pairs, i));
}
