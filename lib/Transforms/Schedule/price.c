// Prices a schedule in cycles, from the card's figures.
//
// First a few trips of each loop are played through for one block alone. Each role takes its tasks in order,
// and waits for those that they need; MMAs queue for the tensor cores. That gives the time of a trip, unless
// a ring's slots cannot go round as fast. Then warpgroups that no barrier keeps in step, and blocks that
// share the SM, fill one another's gaps on the busiest unit.
#include "Analysis/pressure.h"
#include "Transforms/Schedule/schedule.h"

#include <math.h>

enum { PLAYED_TRIPS = 6, SETTLED_TRIPS = 2 }; // The last ones are timed.

// In cycles.
enum {
  BLOCK_START = 1000,
  ROLES_START = 300,
  MEETING = 60,   // A barrier, and one thread's starting a load or an MMA after it.
  HANDSHAKE = 30, // A wait for a signal that has come, and the signal back.
};

typedef struct {
  double cycles; // With the SM to itself.
  double busy[UNIT_KINDS];
} Time;

typedef struct {
  double start, end;
} Span;

typedef struct {
  const Pricer *pricer;
  const Schedule *schedule;
  const Graph *graph;
  const Feed *feed;
  Cost *costs;    // Of each task, under this schedule.
  int *sum_slots; // Of each that the issuer does; else 0.
  bool *runs_ahead;
  double share; // Of each task's work that holds the players up.
  Span *spans;  // By trip, and then by task.
  // When each is next free. The two roles' MMAs fill each other's gaps, so each has a queue of its own here.
  double workers, issuer, own_mmas, issued_mmas, special_functions;
} Play;

static Unit busiest_of(const double *busy) {
  Unit busiest = 0;
  for (Unit unit = 0; unit < UNIT_KINDS; unit++)
    if (busy[unit] > busy[busiest])
      busiest = unit;
  return busiest;
}

// The time for each of several streams of work that take turns on one unit. Alone, one needs `alone` cycles,
// of which it has the unit for `busy`. Their turns are nearer to random than to perfect.
static double time_among(int streams, double alone, double busy) {
  if (busy <= 0 || alone <= busy)
    return fmax(busy, alone / streams);
  double term = 1, sum = 1;
  for (int waiting = 0; waiting < streams; waiting++) {
    term *= (streams - waiting) * busy / (alone - busy);
    sum += term;
  }
  return (fmax(busy, alone / streams) + 3 * busy / (1 - 1 / sum)) / 4;
}

// Two limits that are close both hold up some trips.
static double both_limits(double a, double b) {
  enum { SHARPNESS = 8 };
  return pow(pow(a, SHARPNESS) + pow(b, SHARPNESS), 1.0 / SHARPNESS);
}

static Span *span_of(const Play *play, int trip, int task) {
  return &play->spans[(size_t)trip * play->graph->tasks.count + (size_t)task];
}

static double end_of_all(const Play *play, int trip, Numbers tasks) {
  double end = 0;
  FOR_EACH (task, tasks)
    if (trip >= 0)
      end = fmax(end, span_of(play, trip, task)->end);
  return end;
}

static double play_mma(const Play *play, double *queue, const Cost *cost, Span *span, double issued) {
  span->start = fmax(issued, *queue);
  *queue = span->start + fmax(cost->busy[TENSOR_CORES], cost->busy[SHARED_MEMORY]) * play->share;
  return *queue + cost->latency;
}

// It needs nothing but a slot that the workers have read.
static void play_issuer(Play *play, int trip, int number) {
  const Task *task = &play->graph->tasks.at[number];
  const Cost *cost = &play->costs[number];
  Span *span = span_of(play, trip, number);
  play->issuer =
      fmax(play->issuer, end_of_all(play, trip - play->sum_slots[number], task->readers)) + HANDSHAKE;
  if (task->inner)
    span->end = play->issuer += cost->latency;
  else
    span->end = play_mma(play, &play->issued_mmas, cost, span, play->issuer);
}

// Special functions go on beside other elementwise work.
static void play_work(Play *play, const Task *task, const Cost *cost, Span *span) {
  const double *busy = cost->busy;
  if (class_of(task->op) == CLASS_ELEMENTWISE)
    play->special_functions =
        fmax(play->special_functions, play->workers) + busy[SPECIAL_FUNCTIONS] * play->share;
  span->start = play->workers;
  double own = fmax(fmax(busy[ISSUE_SLOTS], busy[TENSOR_CORES]), fmax(busy[SHARED_MEMORY], busy[LOAD_PATH]));
  play->workers += (task->inner ? 0 : own * play->share) + cost->latency;
  span->end = play->workers;
}

static void play_task(Play *play, int trip, int number) {
  const Task *task = &play->graph->tasks.at[number];
  const Cost *cost = &play->costs[number];
  Span *span = span_of(play, trip, number);
  if (play->sum_slots[number]) {
    play_issuer(play, trip, number);
    return;
  }
  if (play->runs_ahead[number]) { // Its ring is priced apart.
    play->workers += is_listed(play->feed->producers, task->op) ? HANDSHAKE : cost->busy[ISSUE_SLOTS];
    return;
  }
  double needed =
      fmax(end_of_all(play, trip, task->needs), end_of_all(play, trip - 1, task->needs_of_last_trip));
  play->workers = fmax(play->workers, needed);
  if (class_of(task->op) == CLASS_EFFECT && kind_of(task->op) != OP_ALLOC)
    play->workers = fmax(play->workers, play->special_functions);
  if (is_load_into_buffer(task->op)) {
    span->end = play->workers + cost->busy[LOAD_PATH] + cost->latency;
  } else if (completion_of(task->op) != DONE_AT_ISSUE) {
    play->workers += completion_of(task->op) == DONE_AT_SIGNAL ? MEETING : 0;
    span->end = play_mma(play, &play->own_mmas, cost, span, play->workers);
    if (task->may_lag && trip)
      play->workers = fmax(play->workers, span_of(play, trip - 1, number)->end);
  } else {
    play_work(play, task, cost, span);
  }
}

static int number_of_task(const Graph *graph, Op op) {
  int number = 0;
  while (!same_op(graph->tasks.at[number].op, op))
    number++;
  return number;
}

// The work on a late MMA's sum goes last, so it holds up only the end of the trip.
static void play_trip(Play *play, int trip) {
  const Graph *graph = play->graph;
  int late = is_null(play->feed->late) ? -1 : number_of_task(graph, play->feed->late);
  if (play->feed->slots && play->feed->producers.count < graph->loads.count)
    play->workers += MEETING;
  for (int number = 0; number < (int)graph->tasks.count; number++) {
    if (number != late)
      play_task(play, trip, number);
    if (late >= 0 && same_op(graph->tasks.at[number].op, graph->late.after)) {
      Span *span = span_of(play, trip, late);
      span->end = play_mma(play, &play->own_mmas, &play->costs[late], span, play->workers);
    }
  }
  play->workers = fmax(play->workers, play->special_functions);
  for (int number = 0; number < (int)graph->tasks.count; number++)
    if (!play->sum_slots[number] && (!graph->tasks.at[number].may_lag || number == late))
      play->workers = fmax(play->workers, span_of(play, trip, number)->end);
}

static double end_of_play(const Play *play) {
  return fmax(fmax(play->workers, play->own_mmas), fmax(play->issuer, play->issued_mmas));
}

// A slot is on its way, and then in use; without a loader, it waits for a barrier before it is filled again.
static double time_for_rings(const Play *play, double stretch) {
  const Graph *graph = play->graph;
  double longest = 0;
  for (int number = 0; number < (int)graph->tasks.count; number++) {
    const Task *load = &graph->tasks.at[number];
    if (!play->runs_ahead[number] || !load->readers.count)
      continue;
    double in_use = end_of_all(play, PLAYED_TRIPS - 1, load->readers) -
                    span_of(play, PLAYED_TRIPS - 1, load->readers.at[0])->start;
    double handing_back = is_listed(play->feed->producers, load->op) ? HANDSHAKE : 2 * MEETING;
    const Cost *cost = &play->costs[number];
    longest = fmax(longest, cost->latency + 2 * cost->busy[LOAD_PATH] + in_use * stretch + handing_back);
  }
  return longest / max_int(play->feed->slots, 1);
}

static Time time_of(const Pricer *pricer, const Schedule *schedule, const Graph *graph);

static const Sum *sum_with(const Feed *feed, Op mma) {
  FOR_EACH_AT (sum, feed->sums)
    if (is_listed(sum->mmas, mma))
      return sum;
  return NULL;
}

// If the issuer has all of a loop's sums, and they last throughout, the workers are free meanwhile.
static int slots_of_whole_loop(const Graph *inner, const Feed *feed) {
  FOR_EACH_AT (sum, feed->sums)
    if (sum->per_trip)
      return 0;
  return feed->sums.count && feed->sums.count == inner->sums.count ? feed->sums.at[0].slots : 0;
}

static void settle_task(Play *play, int number) {
  const Task *task = &play->graph->tasks.at[number];
  const Feed *feed = play->feed;
  Cost cost = task->cost;
  if (task->inner) {
    Time time = time_of(play->pricer, play->schedule, task->inner);
    for (Unit unit = 0; unit < UNIT_KINDS; unit++)
      cost.busy[unit] = time.busy[unit];
    cost.latency = time.cycles;
    play->sum_slots[number] = slots_of_whole_loop(task->inner, &play->schedule->feeds[task->inner->number]);
  } else if (kind_of(task->op) == OP_MMA && sum_with(feed, task->op)) {
    play->sum_slots[number] = sum_with(feed, task->op)->slots;
    if (feed->paired)
      cost.busy[SHARED_MEMORY] -= shared_cycles(play->pricer->graphs->card, get_b(task->op)) / 2;
  } else if (is_load_into_buffer(task->op)) {
    play->runs_ahead[number] = feed->slots && is_listed(play->graph->loads, task->op);
    if (has_attr(task->op, MARK_COMMON) && (feed->paired || feed->multicast))
      cost.busy[LOAD_PATH] /= cluster_size(play->pricer->c);
    if (has_attr(task->op, MARK_COMMON) && feed->paired)
      cost.busy[SHARED_MEMORY] /= 2;
  }
  play->costs[number] = cost;
}

// Warpgroups fill some of one another's gaps. Turns are priced at no gain: see docs/speed.md.
static double time_for_all_warpgroups(int warpgroups, double alone, double busy) {
  const double in_step = 0.4;
  double apart = warpgroups * time_among(warpgroups, alone, busy / warpgroups);
  return apart + in_step * fmax(warpgroups * alone - apart, 0);
}

// A loader, or overlapped tiles, have a loop's first loads under way before it starts, unless it is the
// first.
static double time_to_fill(const Play *play) {
  const Graph *graph = play->graph;
  bool follows_work = loop_depth(graph->loop) || graph->number > 1;
  bool is_flattened =
      has(play->schedule, SWITCH_OVERLAP_TILES) && has_attr(parent_of(graph->loop), HINT_FLATTEN);
  if (!play->feed->slots || is_flattened || (play->feed->producers.count && follows_work))
    return 0;
  return load_latency(play->pricer->graphs->card);
}

static Time time_of(const Pricer *pricer, const Schedule *schedule, const Graph *graph) {
  Arena *arena = pricer->c->arena;
  size_t count = graph->tasks.count;
  Play play = {pricer,
               schedule,
               graph,
               &schedule->feeds[graph->number],
               .costs = NEW(arena, Cost, count),
               .sum_slots = NEW(arena, int, count),
               .runs_ahead = NEW(arena, bool, count),
               .spans = NEW(arena, Span, count * (kind_of(graph->loop) == OP_FOR ? PLAYED_TRIPS : 1))};
  Time time = {0};
  for (int number = 0; number < (int)count; number++) {
    settle_task(&play, number);
    for (Unit unit = 0; unit < UNIT_KINDS; unit++)
      time.busy[unit] += play.costs[number].busy[unit];
  }
  int warpgroups = graph->has_wgmma ? (int)pricer->c->options.num_warps / WARPGROUP : 1;
  play.share = 1.0 / warpgroups;
  play_trip(&play, 0);
  time.cycles = end_of_play(&play);
  if (kind_of(graph->loop) != OP_FOR)
    return time;

  double settled = 0;
  for (int trip = 1; trip < PLAYED_TRIPS; trip++) {
    if (trip == PLAYED_TRIPS - SETTLED_TRIPS)
      settled = end_of_play(&play);
    play_trip(&play, trip);
  }
  double alone = (end_of_play(&play) - settled) / SETTLED_TRIPS, busiest = time.busy[busiest_of(time.busy)];
  double together = time_for_all_warpgroups(warpgroups, alone, busiest);
  double trip = both_limits(together, time_for_rings(&play, warpgroups));
  time.cycles = time_to_fill(&play) + fmax(time.cycles - alone, 0) + trip * graph->trips;
  for (Unit unit = 0; unit < UNIT_KINDS; unit++)
    time.busy[unit] *= graph->trips;
  return time;
}

static bool is_program_id(Value value) {
  Op op = definer(value);
  bool is_of_cluster = kind_of(op) == OP_SHRUI || kind_of(op) == OP_DIVUI;
  return is_of_cluster ? is_program_id(get_lhs(op)) : kind_of(op) == OP_GET_PROGRAM_ID;
}

// It strides over tiles from its program's number, so its grid is likely to have one block for each SM.
static bool is_persistent(const Graphs *graphs) {
  FOR_EACH (graph, graphs->all)
    if (graph->is_outer && is_program_id(get_lower_bound(graph->loop)))
      return true;
  return false;
}

// No blocks, if the roles do not fit.
static RegisterShare share_of_sm(const Pricer *pricer, const Schedule *schedule, int needed) {
  const Compile *c = pricer->c;
  uint32_t columns = (uint32_t)schedule->tmem_columns;
  BlockDemand workers = {c->options.num_warps, (uint32_t)needed, (uint32_t)schedule->shared_bytes,
                         columns ? target_tmem_allocation(c->options.target, columns) : 0};
  if (!has(schedule, SWITCH_WARP_SPECIALIZE))
    return plan_registers(c, workers, 0, 0, 0);
  int theirs = 0;
  Feeds feeds = {schedule->feeds, pricer->graphs->all.count, 0};
  FOR_EACH_AT (feed, feeds)
    theirs = max_int(theirs, loader_registers(feed->producers));
  int others = round_up(loader_warps(feeds) + (has_issuer(pricer->graphs, schedule) ? 1 : 0), WARPGROUP);
  return plan_registers(c, workers, others, theirs, pricer->least_at_launch);
}

static int registers_for(const Pricer *pricer, const Schedule *schedule) {
  if (!has(schedule, SWITCH_WARP_SPECIALIZE))
    return pricer->registers_without_roles;
  int more = 0;
  FOR_EACH (graph, pricer->graphs->all)
    if (!is_null(schedule->feeds[graph->number].late))
      more = max_int(more, registers_of(get_a(graph->late.mma)));
  return pricer->registers + more;
}

// Outside its loops, ptxas works through a kernel's tiles piece by piece, and needs room only for the
// largest.
static int registers_without_roles(Compile *c, const Graphs *graphs, int at_most) {
  int most = largest_tensor(c, graphs->func).registers + OTHER_REGISTERS;
  FOR_EACH (graph, graphs->all)
    if (graph->loads.count)
      most = max_int(most, registers_needed(c->arena, body_of(graph->loop)));
  return min_int(most, at_most);
}

Pricer pricer_for(Compile *c, const Graphs *graphs) {
  int registers = registers_needed(c->arena, body_of(graphs->func));
  return (Pricer){c, graphs, registers, registers_without_roles(c, graphs, registers),
                  least_at_launch(c, graphs->func)};
}

Price price_of(const Pricer *pricer, const Schedule *schedule) {
  const double cost_of_spills = 0.5; // Where roles take registers that the workers need.
  int needed = registers_for(pricer, schedule);
  RegisterShare share =
      share_of_sm(pricer, schedule, min_int(needed, MOST_TRADED_REGISTERS - FEWEST_REGISTERS));
  int blocks = is_persistent(pricer->graphs) ? 1 : max_int(share.blocks, 1);
  Time time = time_of(pricer, schedule, pricer->graphs->all.at[0]);
  time.cycles += BLOCK_START + (has(schedule, SWITCH_WARP_SPECIALIZE) ? ROLES_START : 0);
  Unit busiest = busiest_of(time.busy);
  double cycles = time_among(blocks, time.cycles, time.busy[busiest]);
  if (has(schedule, SWITCH_WARP_SPECIALIZE) && needed > share.for_workers)
    cycles *= 1 + cost_of_spills;
  if (needed > MOST_REGISTERS) // Spills need the L1 that rings take.
    cycles *= 1 + (double)schedule->shared_bytes / pricer->graphs->card->core->l1_bytes;
  return (Price){cycles, blocks, busiest, time.busy[busiest] / cycles};
}
