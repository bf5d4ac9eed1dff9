// The problem that assign-layouts solves. A node is something that has one layout, its *frame*: an op, a
// value carried through control flow, or one operand of an MMA. An edge is a use of a tensor, and costs a
// conversion if its two ends disagree.
#ifndef DOTPTX_TRANSFORMS_LAYOUTS_LAYOUT_GRAPH_H
#define DOTPTX_TRANSFORMS_LAYOUTS_LAYOUT_GRAPH_H

#include "Analysis/access.h"

enum { NO_NODE = -1 };
#define ILLEGAL ((int64_t)1 << 48)

typedef struct {
  Op op;
  int bits;       // Of an index into the frame.
  int64_t weight; // How often it runs.
  bool fixed;     // Only `layout` will do, in some order of registers.
  bool pairs;     // Index bit 0 must select a register: a join or a split.
  Layout layout;
  VEC(int) edges;
} LayoutNode;

// Where a tensor meets a node: `map` leads from the frame's index to the tensor's.
typedef struct {
  int node;
  BitMap map;
} Port;

typedef struct {
  Port from, to; // An index tensor comes from NO_NODE.
  Op user;
  int operand;
  int64_t weight;
} LayoutEdge;

typedef struct {
  Value value;
  Port port;
} Definition;

typedef struct {
  Compile *c;
  AxisTable axes;
  VEC(LayoutNode) nodes;
  VEC(LayoutEdge) edges;
  VEC(Definition) definitions;
} LayoutGraph;

LayoutGraph build_layout_graph(Compile *c, Op func);

// In layout_prices.c. Prices are roughly a warp's issue slots.
typedef enum {
  SEED_FIXED,
  SEED_GLOBAL,
  SEED_SHARED,
  SEED_SHARED_BLOCK,
  SEED_SHARED_ROWS,
  SEED_COMBINING,
  SEED_DEFAULT
} SeedKind;
bool seed_layout(const LayoutGraph *graph, const LayoutNode *node, SeedKind kind, Layout *layout);
int64_t node_price(const LayoutGraph *graph, const LayoutNode *node, const Layout *layout);
int64_t conversion_price(const Layout *from, const Layout *to, Ty ty);

// In layout_solver.c.
typedef struct {
  Layout layout; // Of a node's frame.
  int64_t price;
} Offer;

typedef const Offer **Offers; // For each node; NULL where there is none.

typedef VEC(const Offer *) OfferList;

typedef struct {
  OfferList *offered; // For each node.
  Offers chosen;
} LayoutSolution;

LayoutSolution solve_layouts(const LayoutGraph *graph);
Layout layout_at_port(const Port *port, const Layout *frame);
int64_t edge_price(const LayoutEdge *edge, const Offer *from, const Offer *to);

#endif
