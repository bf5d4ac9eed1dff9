// Chooses a schedule for the kernel's loops, and expands it.
//
// What was asked for comes first: the stages, and then the transformations. Among the schedules that give as
// much of that, the cheapest wins. Its memory is known exactly only once it is expanded, so the one in the
// lead is tried on a copy of the kernel, and priced again with what that shows. It wins if it still leads.
#include "Analysis/pressure.h"
#include "Transforms/Pipeline/expand.h"
#include "Transforms/passes.h"

#include <assert.h>

typedef enum { UNTRIED, FITS, REFUSED } Standing;

typedef struct {
  Schedule schedule;
  Standing standing;
  int shared_bytes; // Exactly, once it has been tried.
  bool is_priced;
} Candidate;

typedef struct {
  Compile *c;
  Graphs graphs;
  Pricer pricer; // Made when it is first needed.
  Outcomes asked;
  VEC(Candidate) candidates;
  Reason no_roles;
  int wanted_bytes; // With all the stages that were asked for.
} Contest;

// Negative if `a` gives less of what was asked for than `b` does.
static int compare_obedience(const Contest *contest, const Schedule *a, const Schedule *b) {
  if (a->limit != b->limit)
    return a->limit - b->limit;
  if (a->reuse != b->reuse)
    return a->reuse == REUSE_AT_ONCE ? -1 : 1;
  return __builtin_popcount(a->outcomes & contest->asked) - __builtin_popcount(b->outcomes & contest->asked);
}

static const Price *price(Contest *contest, Candidate *candidate) {
  if (!contest->pricer.c)
    contest->pricer = pricer_for(contest->c, &contest->graphs);
  if (!candidate->is_priced)
    candidate->schedule.price = price_of(&contest->pricer, &candidate->schedule);
  candidate->is_priced = true;
  return &candidate->schedule.price;
}

// Prices are rough, so whatever departs from the plainest schedule must gain enough to be sure of.
static double margin_for_stages(int stages, int usual) {
  const double for_more = 0.02, for_each = 0.003;
  return stages > usual ? for_more + for_each * (stages - usual) : 0;
}

// A loader alone saves only instructions, which are priced least exactly.
static double margin_for_roles(const Graphs *graphs, const Schedule *schedule) {
  const double for_a_loader = 0.1, for_more = 0.04;
  if (!has(schedule, SWITCH_WARP_SPECIALIZE))
    return 0;
  return has_issuer(graphs, schedule) || has(schedule, SWITCH_OVERLAP_SOFTMAX) ? for_more : for_a_loader;
}

// Nor do prices see all that is gained by hiding an epilogue, in a loop that is shorter than they guess.
static double bid_of(Contest *contest, Candidate *candidate) {
  const double for_each_loss = 0.05, for_one_accumulator = 0.003;
  const Schedule *schedule = &candidate->schedule;
  bool doubles_tiles = has(schedule, SWITCH_DOUBLE_ACCUMULATOR) && !has(schedule, SWITCH_OVERLAP_SOFTMAX);
  double margin = margin_for_stages(schedule->stages, (int)contest->c->options.num_stages);
  margin += margin_for_roles(&contest->graphs, schedule);
  margin += doubles_tiles ? 0 : for_one_accumulator;
  margin += has(schedule, SWITCH_OVERLAP_TILES) ? 0 : for_each_loss;
  margin += has(schedule, SWITCH_TILE_EPILOGUE) ? 0 : for_each_loss;
  return price(contest, candidate)->cycles * (1 + margin);
}

// One that gives up an outcome to save memory stands in only for the one before it.
static bool is_in_the_running(const Candidate *candidate) {
  return candidate->standing != REFUSED &&
         (!candidate->schedule.is_fallback || candidate[-1].standing == REFUSED);
}

// NULL if none is left but `excepted`.
static Candidate *leader_of(Contest *contest, const Candidate *excepted) {
  Candidate *leader = NULL;
  FOR_EACH_AT (candidate, contest->candidates) {
    if (!is_in_the_running(candidate) || candidate == excepted)
      continue;
    int lead = leader ? compare_obedience(contest, &candidate->schedule, &leader->schedule) : 1;
    if (lead > 0 || (lead == 0 && bid_of(contest, candidate) < bid_of(contest, leader)))
      leader = candidate;
  }
  return leader;
}

// What is learnt of one holds for those with the same outcomes: an obstacle at any depth, and the memory that
// it needs beside its rings.
static void learn(Contest *contest, const Schedule tried, Expansion made) {
  if (made.obstacle.cause)
    contest->no_roles = made.obstacle;
  if (tried.limit == MOST_STAGES && tried.stages == (int)contest->c->options.num_stages &&
      !made.obstacle.cause)
    contest->wanted_bytes = made.shared_bytes;
  FOR_EACH_AT (other, contest->candidates) {
    Schedule *schedule = &other->schedule;
    if (other->standing != UNTRIED || schedule->outcomes != tried.outcomes ||
        schedule->outer_limit != tried.outer_limit)
      continue;
    if (made.obstacle.cause) {
      other->standing = REFUSED;
    } else if (schedule->limit == tried.limit && schedule->reuse == tried.reuse) {
      bool is_deeper = schedule->stages >= tried.stages;
      schedule->shared_bytes =
          is_deeper ? max_int(schedule->shared_bytes, made.shared_bytes) : schedule->shared_bytes;
      schedule->tmem_columns = made.tmem_columns;
      other->is_priced = false;
      if (is_deeper && !made.fits)
        other->standing = REFUSED;
    }
  }
}

static bool surely_overflows(const Compile *c, const Schedule *schedule) {
  const Target *target = c->options.target;
  bool is_optional = has(schedule, SWITCH_WARP_SPECIALIZE) || schedule->stages > (int)c->options.num_stages;
  return is_optional && (schedule->shared_bytes > (int)target->shared_bytes ||
                         schedule->tmem_columns > (int)target->tmem_columns);
}

// NULL if nothing fits.
static Candidate *hold_contest(Contest *contest) {
  Schedules all = candidates_for(contest->c, &contest->graphs);
  FOR_EACH (schedule, all)
    PUSH(contest->c->arena, contest->candidates,
         (Candidate){schedule, .standing = surely_overflows(contest->c, &schedule) ? REFUSED : UNTRIED});
  Candidate *leader;
  while ((leader = leader_of(contest, NULL)) && leader->standing == UNTRIED) {
    Expansion made = expand_a_copy(contest->c, &contest->graphs, &leader->schedule);
    learn(contest, leader->schedule, made);
    leader->standing = made.fits ? FITS : REFUSED;
    leader->shared_bytes = made.shared_bytes;
  }
  return leader;
}

static uint32_t blocks_with(Contest *contest, const Schedule *schedule, int shared_bytes) {
  const Compile *c = contest->c;
  int registers = min_int(registers_needed(c->arena, body_of(contest->graphs.func)), most_registers(c));
  BlockDemand demand = {c->options.num_warps, (uint32_t)registers, (uint32_t)shared_bytes,
                        (uint32_t)schedule->tmem_columns};
  return target_occupancy(c->options.target, demand).blocks;
}

// Loads that start sooner hide more latency than one block in four does.
static bool is_affordable(Contest *contest, const Candidate *winner, Expansion made) {
  return made.fits && 4 * blocks_with(contest, &winner->schedule, made.shared_bytes) >=
                          3 * blocks_with(contest, &winner->schedule, winner->shared_bytes);
}

// Addresses that change with the slot take registers.
static Spending most_worth_spending(const Contest *contest) {
  int needed = registers_needed(contest->c->arena, body_of(contest->graphs.func));
  return needed + OTHER_REGISTERS > most_registers(contest->c) ? SPEND_ACROSS_MMAS : SPEND_ON_SLOTS;
}

static void spend_what_is_spare(Contest *contest, const Candidate *winner, Schedule *chosen) {
  if (has(chosen, SWITCH_WARP_SPECIALIZE) || !is_on(contest->c, SWITCH_HIDE_LATENCY))
    return;
  contest->c->noted_switches |= outcome(SWITCH_HIDE_LATENCY);
  chosen->hides_latency = true;
  chosen->spending = chosen->reuse == REUSE_AT_ONCE ? SPEND_NOTHING : most_worth_spending(contest);
  while (chosen->spending && could_spend(contest->c, contest->graphs.func)) {
    Expansion made = expand_a_copy(contest->c, &contest->graphs, chosen);
    if (!made.spent || is_affordable(contest, winner, made))
      return;
    chosen->spending = made.spent - 1;
  }
  chosen->spending = SPEND_NOTHING;
}

static void explain_choice(Contest *contest, Candidate *winner) {
  Candidate *second = leader_of(contest, winner);
  bool was_close = second && !compare_obedience(contest, &second->schedule, &winner->schedule);
  price(contest, winner);
  report_choice(contest->c, &contest->graphs, &winner->schedule, was_close ? &second->schedule : NULL);
}

static void note_lowered(const Contest *contest, int asked, int limit) {
  Compile *c = contest->c;
  const Target *target = c->options.target;
  note_finding(c, loc_of(contest->graphs.func), ABOUT_PIPELINING, SLOW,
               arena_format(c->arena, "num_stages lowered from %d to %d to fit", asked, limit),
               (Reason){arena_format(c->arena, "%d stages need %d bytes of shared memory and %s has %u",
                                     asked, contest->wanted_bytes, target->name, target->shared_bytes),
                        arena_format(c->arena, "num_stages=%d, or a smaller tile", limit)});
}

bool pipeline(Compile *c, Op module) {
  Op func = kernel_of(module);
  Contest contest = {.c = c, .graphs = build_graphs(c, func)};
  contest.asked = outcomes_asked_for(c, &contest.graphs);
  contest.no_roles = why_no_roles(c, &contest.graphs);
  Candidate *winner = hold_contest(&contest);
  assert(contest.candidates.count);
  // If nothing fits, the next pass says what is too large even in the smallest.
  Schedule chosen = winner ? winner->schedule : contest.candidates.at[contest.candidates.count - 1].schedule;
  int asked = deepest_asked(c, &contest.graphs);
  bool is_lowered = chosen.limit < asked;
  if (is_lowered && c->options.strict)
    return fail(c, FAIL_DOES_NOT_FIT, loc_of(func),
                "%d stages need %d bytes of shared memory and %s has %u; strict mode refuses to use fewer",
                asked, contest.wanted_bytes, c->options.target->name, c->options.target->shared_bytes);
  if (winner && is_lowered)
    note_lowered(&contest, asked, chosen.limit);
  if (winner && c->options.explains && asked > 1)
    explain_choice(&contest, winner);
  if (winner)
    note_what_is_missing(c, &contest.graphs, &chosen, contest.no_roles);
  if (winner)
    spend_what_is_spare(&contest, winner, &chosen);
  expand(c, &contest.graphs, &chosen);
  note_unused_switches(c, loc_of(func));
  set_int(func, MARK_STAGES, is_lowered ? chosen.limit : chosen.stages);
  return true;
}
