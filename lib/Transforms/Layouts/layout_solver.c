// Each seed (an MMA's fragments, a coalesced access) spreads through the graph and offers one layout to every
// node that it reaches. Nodes start with their first legal offer; then a minimum cut for each seed finds the
// set of nodes that gains most by switching to it.
#include "Support/min_cut.h"
#include "Transforms/Layouts/layout_graph.h"

typedef struct {
  int node;
  const Offer *offer;
} Reach;

typedef VEC(Reach) Seed;

typedef struct {
  const LayoutGraph *graph;
  Arena *arena;
  VEC(Seed) seeds;
  int *place; // For each node that the seed at hand reaches, its number there. See place_in.
  LayoutSolution found;
} Solver;

// -1 if the seed does not reach the node. What other seeds have left in `place` fails this test.
static int place_in(const Solver *s, const Seed *seed, int node) {
  size_t place = (size_t)s->place[node];
  return place < seed->count && seed->at[place].node == node ? (int)place : -1;
}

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

static bool make_offer(Solver *s, Seed *seed, int node, const Layout *layout) {
  Offer offer = {*layout, node_price(s->graph, &s->graph->nodes.at[node], layout)};
  if (offer.price >= ILLEGAL)
    return false;
  const Offer *made = arena_copy(s->arena, &offer, sizeof offer);
  s->place[node] = (int)seed->count;
  PUSH(s->arena, *seed, (Reach){node, made});
  PUSH(s->arena, s->found.offered[node], made);
  if (!s->found.chosen[node])
    s->found.chosen[node] = made;
  return true;
}

static void spread(Solver *s, int start, const Layout *first) {
  const LayoutGraph *graph = s->graph;
  FOR_EACH (offer, s->found.offered[start])
    if (bitmap_equal(&offer->layout.thread, &first->thread))
      return;
  Seed seed = {0};
  if (!make_offer(s, &seed, start, first))
    return;
  for (size_t head = 0; head < seed.count; head++) {
    Reach here = seed.at[head];
    const LayoutNode *node = &graph->nodes.at[here.node];
    for (size_t i = 0; i < node->edges.count; i++) {
      const LayoutEdge *edge = &graph->edges.at[node->edges.at[i]];
      bool forwards = edge->from.node == here.node;
      const Port *near = forwards ? &edge->from : &edge->to;
      const Port *far = forwards ? &edge->to : &edge->from;
      if (place_in(s, &seed, far->node) >= 0)
        continue;
      Layout layout = layout_at_port(near, &here.offer->layout), frame;
      if (frame_for(&graph->nodes.at[far->node], far, &layout, &frame))
        make_offer(s, &seed, far->node, &frame);
    }
  }
  PUSH(s->arena, s->seeds, seed);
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
  int item; // In the cut; or -1 if the node has no choice.
  const Offer *of[CHOICES];
} NodeOptions;

typedef struct {
  int from, to;                 // Items.
  int64_t of[CHOICES][CHOICES]; // By the choice at the edge's start, and that at its end.
} EdgePrices;

typedef VEC(EdgePrices) EdgePriceList;

static NodeOptions options_of(const Solver *s, const Seed *seed, int node) {
  int place = place_in(s, seed, node);
  const Offer *kept = s->found.chosen[node], *offered = place < 0 ? kept : seed->at[place].offer;
  return (NodeOptions){offered == kept ? -1 : place, {[KEEP] = kept, [SWITCH] = offered}};
}

static EdgePrices price_choices(const LayoutEdge *edge, const NodeOptions *from, const NodeOptions *to) {
  EdgePrices prices = {.from = from->item, .to = to->item};
  for (int at_start = KEEP; at_start < (from->item < 0 ? SWITCH : CHOICES); at_start++)
    for (int at_end = KEEP; at_end < (to->item < 0 ? SWITCH : CHOICES); at_end++)
      prices.of[at_start][at_end] = edge_price(edge, from->of[at_start], to->of[at_end]);
  return prices;
}

// Of the edges with a choice at either end.
static EdgePriceList price_edges(const Solver *s, const Seed *seed, Arena *arena) {
  EdgePriceList list = {0};
  Map seen = {.arena = arena};
  FOR_EACH (reach, *seed) {
    const LayoutNode *node = &s->graph->nodes.at[reach.node];
    for (size_t i = 0; reach.offer != s->found.chosen[reach.node] && i < node->edges.count; i++) {
      const LayoutEdge *edge = &s->graph->edges.at[node->edges.at[i]];
      if (map_get(&seen, edge))
        continue;
      map_set(&seen, edge, arena);
      NodeOptions from = options_of(s, seed, edge->from.node), to = options_of(s, seed, edge->to.node);
      PUSH(arena, list, price_choices(edge, &from, &to));
    }
  }
  return list;
}

static void add_edge_to_cut(Cut *cut, const EdgePrices *edge) {
  if (edge->from < 0)
    cut_add_cost(cut, edge->to, edge->of[KEEP][KEEP], edge->of[KEEP][SWITCH]);
  else if (edge->to < 0)
    cut_add_cost(cut, edge->from, edge->of[KEEP][KEEP], edge->of[SWITCH][KEEP]);
  else
    cut_add_pair_cost(cut, edge->from, edge->to, edge->of);
}

static int choice_at(const bool *switched, int item) { return item >= 0 && switched[item] ? SWITCH : KEEP; }

static int64_t gain_of(const Solver *s, const Seed *seed, EdgePriceList edges, const bool *switched) {
  int64_t gain = 0;
  for (size_t item = 0; item < seed->count; item++)
    if (switched[item])
      gain += s->found.chosen[seed->at[item].node]->price - seed->at[item].offer->price;
  FOR_EACH_AT (edge, edges)
    gain += edge->of[KEEP][KEEP] - edge->of[choice_at(switched, edge->from)][choice_at(switched, edge->to)];
  return gain;
}

// True if switching some nodes to the seed's offers lowered the total price.
static bool try_switching(Solver *s, const Seed *seed) {
  Arena scratch = {0};
  Cut cut = cut_create(&scratch, (int)seed->count);
  for (int item = 0; item < (int)seed->count; item++) {
    Reach reach = seed->at[item];
    s->place[reach.node] = item;
    cut_add_cost(&cut, item, s->found.chosen[reach.node]->price, reach.offer->price);
  }
  EdgePriceList edges = price_edges(s, seed, &scratch);
  FOR_EACH_AT (edge, edges)
    add_edge_to_cut(&cut, edge);
  // Prices need not obey the triangle inequality, so the cut is only a proposal.
  const bool *switched = cut_solve(&cut);
  bool gains = gain_of(s, seed, edges, switched) > 0;
  for (size_t item = 0; gains && item < seed->count; item++)
    if (switched[item])
      s->found.chosen[seed->at[item].node] = seed->at[item].offer;
  arena_free(&scratch);
  return gains;
}

LayoutSolution solve_layouts(const LayoutGraph *graph) {
  enum { MOST_ROUNDS = 3 };
  Solver s = {.graph = graph, .arena = graph->c->arena};
  s.found.chosen = NEW(s.arena, const Offer *, graph->nodes.count);
  s.found.offered = NEW(s.arena, OfferList, graph->nodes.count);
  s.place = NEW(s.arena, int, graph->nodes.count);
  sow_seeds(&s);
  bool improved = true;
  for (int round = 0; improved && round < MOST_ROUNDS; round++) {
    improved = false;
    for (size_t seed = s.seeds.count; seed--;)
      improved |= try_switching(&s, &s.seeds.at[seed]);
  }
  return s.found;
}
