// Items that can be reached from the source once the flow is greatest say yes.
#include "Support/min_cut.h"

#include <string.h>

enum { NO_ARC = -1 };

Cut cut_create(Arena *arena, int items) {
  Cut cut = {arena, items, NEW(arena, int64_t, items), NEW(arena, int, items + 2), {0}};
  memset(cut.first_arc, NO_ARC, (size_t)(items + 2) * sizeof(int));
  return cut;
}

// Arc number n ^ 1 is the reverse of arc n.
static void add_arc(Cut *cut, int from, int to, int64_t room) {
  PUSH(cut->arena, cut->arcs, (CutArc){to, cut->first_arc[from], room});
  cut->first_arc[from] = (int)cut->arcs.count - 1;
  PUSH(cut->arena, cut->arcs, (CutArc){from, cut->first_arc[to], 0});
  cut->first_arc[to] = (int)cut->arcs.count - 1;
}

void cut_add_cost(Cut *cut, int item, int64_t if_no, int64_t if_yes) { cut->lean[item] += if_yes - if_no; }

void cut_add_pair_cost(Cut *cut, int first, int second, const int64_t cost[2][2]) {
  cut_add_cost(cut, first, cost[0][0], cost[1][0]);
  cut_add_cost(cut, second, cost[1][0], cost[1][1]);
  int64_t no_yes = cost[0][1] + cost[1][0] - cost[0][0] - cost[1][1];
  if (no_yes > 0)
    add_arc(cut, second, first, no_yes);
}

// A breadth-first search along arcs with room. `via` gets the arc by which each node was reached.
static void search(const Cut *cut, int source, int sink, bool *reached, int *via, int *queue) {
  memset(reached, 0, (size_t)cut->items + 2);
  reached[source] = true;
  queue[0] = source;
  for (int head = 0, tail = 1; head < tail && !reached[sink]; head++)
    for (int arc = cut->first_arc[queue[head]]; arc != NO_ARC; arc = cut->arcs.at[arc].next) {
      int to = cut->arcs.at[arc].to;
      if (cut->arcs.at[arc].room && !reached[to]) {
        reached[to] = true;
        via[to] = arc;
        queue[tail++] = to;
      }
    }
}

bool *cut_solve(Cut *cut) {
  int source = cut->items, sink = source + 1;
  for (int item = 0; item < cut->items; item++) {
    if (cut->lean[item] > 0)
      add_arc(cut, item, sink, cut->lean[item]);
    else if (cut->lean[item] < 0)
      add_arc(cut, source, item, -cut->lean[item]);
  }
  bool *reached = NEW(cut->arena, bool, sink + 1);
  int *via = NEW(cut->arena, int, sink + 1), *queue = NEW(cut->arena, int, sink + 1);
  for (CutArc *arcs = cut->arcs.at; search(cut, source, sink, reached, via, queue), reached[sink];) {
    int64_t flow = INT64_MAX;
    for (int node = sink; node != source; node = arcs[via[node] ^ 1].to)
      flow = arcs[via[node]].room < flow ? arcs[via[node]].room : flow;
    for (int node = sink; node != source; node = arcs[via[node] ^ 1].to) {
      arcs[via[node]].room -= flow;
      arcs[via[node] ^ 1].room += flow;
    }
  }
  return reached;
}
