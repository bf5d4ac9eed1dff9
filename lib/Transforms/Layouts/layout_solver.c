// Each seed (an MMA's fragments, a coalesced access) spreads through the graph and offers one layout to every
// node that it reaches. Nodes start with their first legal offer; then a minimum cut for each seed finds the
// set of nodes that gains most by switching to it.
#include "Support/min_cut.h"
#include "Transforms/Layouts/layout_graph.h"

typedef struct {
  const LayoutGraph *graph;
  Arena *arena;
  LayoutSolution found;
} Solver;

Layout layout_at_port(const Port *port, const Layout *frame) {
  Layout layout = layout_map(frame, &port->map);
  return layout_compact(&layout);
}

// The frame that gives a tensor this layout. A broadcast or a reduction leaves that open, so it stops a seed.
static bool frame_for(const LayoutNode *node, const Port *port, const Layout *layout, Layout *frame) {
  uint32_t lost = bitmap_idle(&port->map);
  if (lost && !node->pairs)
    return false;
  BitMap inverse = bitmap_invert(&port->map, node->bits);
  *frame = layout_map(layout, &inverse);
  if (lost) {
    bitmap_push(&frame->reg, lost);
    bitmap_move(&frame->reg, frame->reg.bits - 1, 0);
  }
  return true;
}

static bool make_offer(Solver *s, Offers offers, int node, const Layout *layout) {
  Offer offer = {*layout, node_price(s->graph, &s->graph->nodes.at[node], layout)};
  if (offer.price >= ILLEGAL)
    return false;
  offers[node] = arena_copy(s->arena, &offer, sizeof offer);
  if (!s->found.chosen[node])
    s->found.chosen[node] = offers[node];
  return true;
}

static void spread(Solver *s, int start, const Layout *seed) {
  const LayoutGraph *graph = s->graph;
  for (size_t i = 0; i < s->found.seeds.count; i++)
    if (s->found.seeds.at[i][start] &&
        bitmap_equal(&s->found.seeds.at[i][start]->layout.thread, &seed->thread))
      return;
  Offers offers = NEW(s->arena, const Offer *, graph->nodes.count);
  if (!make_offer(s, offers, start, seed))
    return;
  PUSH(s->arena, s->found.seeds, offers);
  VEC(int) queue = {0};
  PUSH(s->arena, queue, start);
  for (size_t head = 0; head < queue.count; head++) {
    int here = queue.at[head];
    const LayoutNode *node = &graph->nodes.at[here];
    for (size_t i = 0; i < node->edges.count; i++) {
      const LayoutEdge *edge = &graph->edges.at[node->edges.at[i]];
      bool forwards = edge->from.node == here;
      const Port *near = forwards ? &edge->from : &edge->to;
      const Port *far = forwards ? &edge->to : &edge->from;
      if (offers[far->node])
        continue;
      Layout layout = layout_at_port(near, &offers[here]->layout), frame;
      if (frame_for(&graph->nodes.at[far->node], far, &layout, &frame) &&
          make_offer(s, offers, far->node, &frame))
        PUSH(s->arena, queue, far->node);
    }
  }
}

static void sow_seeds(Solver *s) {
  const LayoutGraph *graph = s->graph;
  Layout seed;
  for (SeedKind kind = 0; kind < SEED_DEFAULT; kind++)
    for (size_t node = 0; node < graph->nodes.count; node++)
      if (seed_layout(graph, &graph->nodes.at[node], kind, &seed))
        spread(s, (int)node, &seed);
  // Large frames first: a seed can pass from those to the small ones, but not back.
  for (int bits = MAX_BITS; bits >= 0; bits--)
    for (size_t node = 0; node < graph->nodes.count; node++)
      if (!s->found.chosen[node] && graph->nodes.at[node].bits == bits &&
          seed_layout(graph, &graph->nodes.at[node], SEED_DEFAULT, &seed))
        spread(s, (int)node, &seed);
}

int64_t edge_price(const LayoutEdge *edge, const Offer *from, const Offer *to) {
  Layout have = layout_at_port(&edge->from, &from->layout), want = layout_at_port(&edge->to, &to->layout);
  return conversion_price(&have, &want, ty_of(operand(edge->user, edge->operand))) * edge->weight;
}

// Each node either keeps its offer or switches to the seed's. These are also the sides of the cut.
enum { KEEP, SWITCH, CHOICES };

typedef struct {
  const Offer *of[CHOICES];
} NodeOptions;

typedef struct {
  int64_t of[CHOICES][CHOICES]; // By the choice at the edge's start, and that at its end.
} EdgePrices;

static bool has_choice(const NodeOptions *options) { return options->of[KEEP] != options->of[SWITCH]; }

static EdgePrices price_choices(const LayoutEdge *edge, const NodeOptions *from, const NodeOptions *to) {
  EdgePrices prices;
  for (int at_start = KEEP; at_start < CHOICES; at_start++)
    for (int at_end = KEEP; at_end < CHOICES; at_end++)
      prices.of[at_start][at_end] = edge_price(edge, from->of[at_start], to->of[at_end]);
  return prices;
}

static int choice_at(const bool *switched, int node) { return switched[node] ? SWITCH : KEEP; }

static int64_t gain_of(const LayoutGraph *graph, const NodeOptions *options, const EdgePrices *prices,
                       const bool *switched) {
  int64_t gain = 0;
  for (size_t node = 0; node < graph->nodes.count; node++)
    if (switched[node])
      gain += options[node].of[KEEP]->price - options[node].of[SWITCH]->price;
  for (size_t i = 0; i < graph->edges.count; i++) {
    const LayoutEdge *edge = &graph->edges.at[i];
    if (edge->from.node != NO_NODE)
      gain += prices[i].of[KEEP][KEEP] -
              prices[i].of[choice_at(switched, edge->from.node)][choice_at(switched, edge->to.node)];
  }
  return gain;
}

// True if switching some nodes to these offers lowered the total price.
static bool try_switching(Solver *s, Offers offers) {
  const LayoutGraph *graph = s->graph;
  Arena scratch = {0};
  Cut cut = cut_create(&scratch, (int)graph->nodes.count);
  NodeOptions *options = NEW(&scratch, NodeOptions, graph->nodes.count);
  for (size_t node = 0; node < graph->nodes.count; node++) {
    const Offer *kept = s->found.chosen[node], *offered = offers[node] ? offers[node] : kept;
    options[node] = (NodeOptions){{[KEEP] = kept, [SWITCH] = offered}};
    cut_add_cost(&cut, (int)node, kept->price, offered->price);
  }
  EdgePrices *prices = NEW(&scratch, EdgePrices, graph->edges.count);
  for (size_t i = 0; i < graph->edges.count; i++) {
    const LayoutEdge *edge = &graph->edges.at[i];
    if (edge->from.node == NO_NODE)
      continue;
    const NodeOptions *from = &options[edge->from.node], *to = &options[edge->to.node];
    if (!has_choice(from) && !has_choice(to))
      continue;
    prices[i] = price_choices(edge, from, to);
    cut_add_pair_cost(&cut, edge->from.node, edge->to.node, (const int64_t (*)[CHOICES])prices[i].of);
  }
  // Prices need not obey the triangle inequality, so the cut is only a proposal.
  const bool *switched = cut_solve(&cut);
  bool gains = gain_of(graph, options, prices, switched) > 0;
  for (size_t node = 0; gains && node < graph->nodes.count; node++)
    if (switched[node])
      s->found.chosen[node] = options[node].of[SWITCH];
  arena_free(&scratch);
  return gains;
}

LayoutSolution solve_layouts(const LayoutGraph *graph) {
  enum { MOST_ROUNDS = 3 };
  Solver s = {.graph = graph, .arena = graph->c->arena};
  s.found.chosen = NEW(s.arena, const Offer *, graph->nodes.count);
  sow_seeds(&s);
  bool improved = true;
  for (int round = 0; improved && round < MOST_ROUNDS; round++) {
    improved = false;
    for (size_t seed = s.found.seeds.count; seed--;)
      improved |= try_switching(&s, s.found.seeds.at[seed]);
  }
  return s.found;
}
