// Chooses yes or no for each of a set of items so that a sum of costs is least, by a minimum cut.
#ifndef DOTPTX_SUPPORT_MIN_CUT_H
#define DOTPTX_SUPPORT_MIN_CUT_H

#include "Support/arena.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct {
  int to, next;
  int64_t room;
} CutArc;

typedef struct {
  Arena *arena;
  int items;
  int64_t *lean; // What yes costs more than no.
  int *first_arc;
  VEC(CutArc) arcs;
} Cut;

Cut cut_create(Arena *arena, int items);
void cut_add_cost(Cut *cut, int item, int64_t if_no, int64_t if_yes);
// cost[a][b] is for the answers of the first and second item. The result is exact if agreeing costs no
// more in all than disagreeing.
void cut_add_pair_cost(Cut *cut, int first, int second, const int64_t cost[2][2]);
// Of equally good answers, the one with the fewest yeses.
bool *cut_solve(Cut *cut);

#endif
