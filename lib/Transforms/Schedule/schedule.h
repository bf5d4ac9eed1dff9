// A schedule says, for each loop, how many trips its loads run ahead, which role does each of its loads and
// MMAs, and which MMA is a trip late. It is plain data: nothing is rewritten to make one or to price it.
#ifndef DOTPTX_TRANSFORMS_SCHEDULE_SCHEDULE_H
#define DOTPTX_TRANSFORMS_SCHEDULE_SCHEDULE_H

#include "Transforms/Latency/latency.h"
#include "Transforms/Schedule/graph.h"

typedef uint32_t Outcomes; // A bit for each Switch.

static inline Outcomes outcome(Switch which) { return 1U << which; }

// Of one program.
typedef struct {
  double cycles; // Of an SM, which `blocks` share.
  int blocks;
  Unit busiest;
  double busy; // That unit's share of the cycles.
} Price;

typedef struct {
  int stages;      // Of a loop that names none,
  int limit;       // the most for any,
  int outer_limit; // and the most for an outer one.
  Outcomes outcomes;
  Reuse reuse;
  bool hides_latency; // That is added to the winner, with what it has to spare.
  Spending spending;
  bool is_fallback; // For the one before it in the list, if that does not fit.
  Feed *feeds;      // By the number of each loop's graph. One has no producers unless there is a loader.

  int shared_bytes, tmem_columns; // The least that it can need, until it has been tried.
  Price price;
} Schedule;

static inline bool has(const Schedule *schedule, Switch which) { return schedule->outcomes & outcome(which); }
static inline int stages_of(const Schedule *schedule, const Graph *graph) {
  int limit = graph->is_outer ? min_int(schedule->limit, schedule->outer_limit) : schedule->limit;
  return min_int(stages_asked(graph->loop, schedule->stages), limit);
}

static inline bool has_issuer(const Graphs *graphs, const Schedule *schedule) {
  FOR_EACH (graph, graphs->all)
    if (schedule->feeds[graph->number].sums.count)
      return true;
  return false;
}

typedef VEC(Schedule) Schedules;

// In candidates.c.
Outcomes outcomes_asked_for(Compile *c, const Graphs *graphs); // By the options, or by the kernel's hints.
int deepest_asked(const Compile *c, const Graphs *graphs);     // Of loops that have loads to run ahead; or 1.
Schedules candidates_for(Compile *c, const Graphs *graphs);    // The last needs the least memory.
Reason why_no_roles(const Compile *c, const Graphs *graphs);

// In price.c.
typedef struct {
  Compile *c;
  const Graphs *graphs;
  int registers, registers_without_roles, least_at_launch; // That the workers need.
} Pricer;

Pricer pricer_for(Compile *c, const Graphs *graphs);
Price price_of(const Pricer *pricer, const Schedule *schedule);

// In report.c.
void note_what_is_missing(Compile *c, const Graphs *graphs, const Schedule *chosen, Reason no_roles);
void report_choice(Compile *c, const Graphs *graphs, const Schedule *chosen, const Schedule *runner_up);

#endif
