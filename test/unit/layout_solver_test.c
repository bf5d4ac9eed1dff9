// The layout solver against trying every combination of its offers, on random kernels.
#include "Transforms/Layouts/layout_graph.h"
#include "kernel.h"
#include "random.h"

enum { KERNELS = 300, MOST_VALUES = 7 };

#define TILE "tensor<64x64xf16>"
#define POINTERS "tensor<64x64x!tt.ptr<f16>>"

// %p0 runs along rows and %p1 along columns; %p2 is too far apart for wide accesses.
static const char header[] =
    "tt.func public @k(%base: !tt.ptr<f16> {tt.divisibility = 16 : i32}) {\n"
    "%flat = tt.make_range {start = 0 : i32, end = 4096 : i32} : tensor<4096xi32>\n"
    "%o0 = tt.reshape %flat : tensor<4096xi32> -> tensor<64x64xi32>\n"
    "%o1 = tt.trans %o0 {order = array<i32: 1, 0>} : tensor<64x64xi32> -> tensor<64x64xi32>\n"
    "%o2 = arith.addi %o0, %o0 : tensor<64x64xi32>\n"
    "%p = tt.splat %base : !tt.ptr<f16> -> " POINTERS "\n"
    "%p0 = tt.addptr %p, %o0 : " POINTERS ", tensor<64x64xi32>\n"
    "%p1 = tt.addptr %p, %o1 : " POINTERS ", tensor<64x64xi32>\n"
    "%p2 = tt.addptr %p, %o2 : " POINTERS ", tensor<64x64xi32>\n";

static void write_value(Text *text, int v) {
  int x = v - 1, y = random_below(max_int(v, 1));
  switch (v ? random_below(6) : 0) {
  case 0: text_printf(text, "%%v%d = tt.load %%p%d : " POINTERS "\n", v, random_below(3)); break;
  case 1:
    text_printf(text, "%%v%d = tt.trans %%v%d {order = array<i32: 1, 0>} : " TILE " -> " TILE "\n", v, x);
    break;
  case 2:
    text_printf(text, "%%v%d = tt.dot %%v%d, %%v%d, %%v%d : " TILE " * " TILE " -> " TILE "\n", v, x, y,
                random_below(v));
    break;
  case 3:
    text_printf(
        text,
        "%%v%d = \"tt.scan\"(%%v%d) <{axis = %d : i32, reverse = false}> ({ ^bb0(%%a: f16, %%b: f16):\n"
        "%%s = arith.addf %%a, %%b : f16\ntt.scan.return %%s : f16 }) : (" TILE ") -> " TILE "\n",
        v, x, random_below(2));
    break;
  default: text_printf(text, "%%v%d = arith.addf %%v%d, %%v%d : " TILE "\n", v, x, y);
  }
}

static Text random_kernel(Arena *arena) {
  Text text = {.arena = arena};
  text_printf(&text, "%s", header);
  int values = 3 + random_below(MOST_VALUES - 2);
  for (int v = 0; v < values; v++) {
    write_value(&text, v);
    if (v == values - 1 || !random_below(4))
      text_printf(&text, "tt.store %%p%d, %%v%d : " POINTERS "\n", random_below(3), v);
  }
  text_printf(&text, "tt.return\n}\n");
  return text;
}

// What a node adds to the price of those before it.
static int64_t added_price(const LayoutGraph *graph, Offers choice, int node) {
  int64_t price = choice[node]->price;
  for (const LayoutEdge *edge = graph->edges.at; edge < graph->edges.at + graph->edges.count; edge++)
    if (edge->from.node != NO_NODE && max_int(edge->from.node, edge->to.node) == node)
      price += edge_price(edge, choice[edge->from.node], choice[edge->to.node]);
  return price;
}

// No price is negative, so a partial choice that already costs `best` can be dropped.
static int64_t cheapest(const LayoutGraph *graph, const LayoutSolution *solution, Offers choice, int node,
                        int64_t so_far, int64_t best) {
  if (so_far >= best || node == (int)graph->nodes.count)
    return so_far < best ? so_far : best;
  FOR_EACH (offer, solution->offered[node]) {
    choice[node] = offer;
    if (choice[node])
      best = cheapest(graph, solution, choice, node + 1, so_far + added_price(graph, choice, node), best);
  }
  return best;
}

static bool holds_every_element(const Layout *layout, int bits) {
  return (bitmap_span(&layout->reg) | bitmap_span(&layout->thread)) == low_mask(bits);
}

// Returns whether the solver found the cheapest choice.
static bool check_kernel(Pipeline *pipeline) {
  LayoutGraph graph = build_layout_graph(&pipeline->compile, kernel_of(pipeline->module));
  LayoutSolution solution = solve_layouts(&graph);
  int64_t price = 0;
  for (int node = 0; node < (int)graph.nodes.count; node++) {
    const Layout *layout = &solution.chosen[node]->layout;
    EXPECT(node_price(&graph, &graph.nodes.at[node], layout) < ILLEGAL);
    EXPECT(holds_every_element(layout, graph.nodes.at[node].bits));
    price += added_price(&graph, solution.chosen, node);
  }
  Offers choice = NEW(pipeline->compile.arena, const Offer *, graph.nodes.count);
  int64_t best = cheapest(&graph, &solution, choice, 0, 0, price);
  EXPECT(price <= 2 * best); // The known bound for such moves.
  return price == best;
}

int main(void) {
  static const char *const targets[] = {"sm_75", "sm_80", "sm_90a", "sm_100a"};
  int best = 0;
  for (int i = 0; i < KERNELS; i++) {
    Arena arena = {0};
    Pipeline pipeline;
    Text text = random_kernel(&arena);
    if (read_kernel(&pipeline, &arena, targets[i % COUNT_OF(targets)], &text) &&
        run_passes_before(&pipeline, assign_layouts))
      best += check_kernel(&pipeline);
    pipeline_close(&pipeline);
    arena_free(&arena);
  }
  printf("the cheapest choice for %d of %d kernels\n", best, KERNELS);
  EXPECT(best >= KERNELS * 95 / 100);
  return expect_status();
}
