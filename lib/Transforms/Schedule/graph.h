// What a schedule is made for: each loop's work as *tasks*, with what each costs and which others it needs.
// The kernel's own body is a graph too, of one trip. An inner loop is one task of the graph around it.
#ifndef DOTPTX_TRANSFORMS_SCHEDULE_GRAPH_H
#define DOTPTX_TRANSFORMS_SCHEDULE_GRAPH_H

#include "Target/cards.h"
#include "Transforms/Roles/roles.h"

// The parts of an SM that all its blocks queue for. The last is its share of the way from L2.
typedef enum { ISSUE_SLOTS, SPECIAL_FUNCTIONS, TENSOR_CORES, SHARED_MEMORY, LOAD_PATH, UNIT_KINDS } Unit;

// In cycles, for the whole block.
typedef struct {
  double busy[UNIT_KINDS];
  double latency; // Of an op that its warps wait for; or from an asynchronous one's last cycle to its signal.
} Cost;

typedef struct Graph Graph;
typedef VEC(int) Numbers;

typedef struct {
  Op op;
  Cost cost;
  Numbers needs, needs_of_last_trip; // Other tasks, through values and through buffers.
  Numbers readers;                   // Of the buffer that it loads, or of its sum.
  bool may_lag;                      // It is an MMA that can run on into the next trip.
  const Graph *inner;                // If it is a loop.
} Task;

struct Graph {
  Op loop; // Or the kernel.
  int number;
  double trips;      // Guessed, unless they are constant.
  VEC(Task) tasks;   // In program order. Those of a branch stand in line with the rest.
  OpList loads;      // Into buffers, and able to run ahead.
  OpList for_loader; // Those of them that a loader would take.
  int spared_slots;  // A ring has so many fewer than stages.
  Sums sums;
  Lateness late;
  bool has_wgmma;
  bool is_outer; // An inner loop has loads to run ahead, and this one names no stages of its own.
};

typedef struct {
  const Card *card;
  Op func;
  VEC(Graph *) all; // By their numbers. The first is the kernel's, and a loop comes before those inside it.
} Graphs;

Graphs build_graphs(Compile *c, Op func);

// In costs.c. Of one op, without what is in a loop's or a branch's regions.
Cost cost_of(const Compile *c, const Card *card, Op op);
double load_latency(const Card *card);
double shared_cycles(const Card *card, Value view); // To read or write all of it.

#endif
