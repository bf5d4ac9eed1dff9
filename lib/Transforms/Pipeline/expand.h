// Turns a schedule into rings, waits and roles.
#ifndef DOTPTX_TRANSFORMS_PIPELINE_EXPAND_H
#define DOTPTX_TRANSFORMS_PIPELINE_EXPAND_H

#include "Transforms/Schedule/schedule.h"

typedef struct {
  bool fits;
  Reason obstacle; // To its roles. The kernel is then ruined.
  int shared_bytes, tmem_columns;
  Spending spent;
} Expansion;

Expansion expand(Compile *c, const Graphs *graphs, const Schedule *schedule);
Expansion expand_a_copy(const Compile *c, const Graphs *graphs,
                        const Schedule *schedule); // It makes no notes.

#endif
