// The minimum cut against trying every answer.
#include "Support/min_cut.h"
#include "expect.h"
#include "random.h"

enum { MOST_ITEMS = 9, MOST_PAIRS = 20 };

typedef struct {
  int items, pairs;
  int64_t own[MOST_ITEMS][2];
  struct {
    int first, second;
    int64_t cost[2][2];
  } pair[MOST_PAIRS];
} Problem;

static Problem random_problem(void) {
  Problem p = {.items = 2 + random_below(MOST_ITEMS - 1), .pairs = random_below(MOST_PAIRS + 1)};
  for (int i = 0; i < 2 * p.items; i++)
    p.own[i / 2][i % 2] = random_below(12);
  for (int i = 0; i < p.pairs; i++) {
    p.pair[i].first = random_below(p.items);
    p.pair[i].second = (p.pair[i].first + 1 + random_below(p.items - 1)) % p.items;
    int64_t (*cost)[2] = p.pair[i].cost;
    do
      for (int j = 0; j < 4; j++)
        cost[j / 2][j % 2] = random_below(8);
    while (cost[0][0] + cost[1][1] > cost[0][1] + cost[1][0]);
  }
  return p;
}

// Bit i of `yeses` is the answer for item i.
static int64_t total_cost(const Problem *p, unsigned yeses) {
  int64_t total = 0;
  for (int i = 0; i < p->items; i++)
    total += p->own[i][yeses >> i & 1];
  for (int i = 0; i < p->pairs; i++)
    total += p->pair[i].cost[yeses >> p->pair[i].first & 1][yeses >> p->pair[i].second & 1];
  return total;
}

static unsigned by_brute_force(const Problem *p) {
  unsigned best = 0;
  for (unsigned yeses = 1; yeses < 1U << p->items; yeses++) {
    int64_t more = total_cost(p, yeses) - total_cost(p, best);
    if (more < 0 || (!more && __builtin_popcount(yeses) < __builtin_popcount(best)))
      best = yeses;
  }
  return best;
}

static unsigned by_cut(const Problem *p) {
  Arena arena = {0};
  Cut cut = cut_create(&arena, p->items);
  for (int i = 0; i < p->items; i++)
    cut_add_cost(&cut, i, p->own[i][0], p->own[i][1]);
  for (int i = 0; i < p->pairs; i++)
    cut_add_pair_cost(&cut, p->pair[i].first, p->pair[i].second, p->pair[i].cost);
  const bool *answers = cut_solve(&cut);
  unsigned yeses = 0;
  for (int i = 0; i < p->items; i++)
    yeses |= (unsigned)answers[i] << i;
  arena_free(&arena);
  return yeses;
}

int main(void) {
  for (int trial = 0; trial < 2000; trial++) {
    Problem p = random_problem();
    EXPECT(by_cut(&p) == by_brute_force(&p));
  }
  return expect_status();
}
