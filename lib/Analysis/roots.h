// The kernel parameters from which a pointer or a descriptor may derive.
#ifndef DOTPTX_ANALYSIS_ROOTS_H
#define DOTPTX_ANALYSIS_ROOTS_H

#include "IR/ops.h"

enum { MOST_ROOTS = 8 };

typedef struct {
  bool anywhere; // It was loaded, made from an integer, or has too many sources to list.
  int count;
  Value at[MOST_ROOTS];
} Roots;

Roots pointer_roots(Value pointer);
const char *root_names(Arena *arena, Value pointer); // "a", or "a or b". NULL if it may lead anywhere.
// The two values that a choice or a carried value may come from. False for anything else.
bool find_alternatives(Value value, Value *one, Value *other);

#endif
