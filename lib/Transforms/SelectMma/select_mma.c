// Gives each dot the best instruction that can do it, and keeps the reason for each one passed over.
#include "Analysis/origins.h"
#include "Support/text.h"
#include "Transforms/SelectMma/dot_routes.h"
#include "Transforms/passes.h"

#include <stdlib.h>

typedef struct {
  const Route *route; // NULL if nothing is allowed.
  int version;
  MmaPlan plan;
  const char *refusal[MAX_MMA_VERSIONS];
  const char *detour; // Why the version's own instruction for these types was not used.
} Choice;

static const char *types_text(Arena *arena, const Dot *dot) {
  const char *pair = arena_format(arena, "%s x %s", type_info[dot->a].name, type_info[dot->b].name);
  return dot->scale ? arena_format(arena, "%s with a %s scale for each %d", pair, type_info[dot->scale].name,
                                   dot->scale_block)
                    : pair;
}

// NULL on success. Forms are listed best first, so the first that fits wins.
static const char *try_route(Compile *c, const Target *target, const MmaGen *gen, const Route *route,
                             MmaPlan *plan) {
  if (route->fma_only && gen != &mma_fma)
    return "input_precision is ieee, and tensor cores would round f32 to tf32";
  const char *refusal = NULL;
  for (const MmaForm *form = mma_forms; form < mma_forms + mma_form_count; form++) {
    if (form->gen != gen || !target_has(target, form->needs) || !form_takes(form, &route->dot))
      continue;
    *plan = (MmaPlan){.form = form, .dot = route->dot};
    refusal = gen->fit(c->arena, plan);
    if (!refusal)
      return gen->sums_fp8_short ? route->needs_full_sums : NULL;
  }
  return refusal ? refusal
                 : arena_format(c->arena, "%s on %s has no form for %s", gen->name, target->name,
                                types_text(c->arena, &route->dot));
}

// The second round is for the routes that are worse than any version's own instruction.
typedef enum { FIRST_ROUND, SECOND_ROUND } Round;

static bool is_worth_trying(const Route *route, int version, Round round, bool was_refused) {
  if (version == FMA_VERSION)
    return !route->never_fma;
  // A route for FMA is tried only for its refusal, and an earlier one says more.
  if (route->fma_only && was_refused)
    return false;
  return round == SECOND_ROUND || !route->after_all_versions;
}

static bool try_version(Compile *c, const Target *target, int version, const Routes *routes, Round round,
                        Choice *choice) {
  const char *first_refusal = NULL;
  for (const Route *route = routes->at; route < routes->at + routes->count; route++) {
    if (!is_worth_trying(route, version, round, first_refusal))
      continue;
    const char *refusal = try_route(c, target, mma_generation(version), route, &choice->plan);
    if (!refusal) {
      choice->route = route;
      choice->version = version;
      choice->detour = first_refusal;
      return true;
    }
    if (!first_refusal)
      first_refusal = refusal;
    if (round == FIRST_ROUND || !choice->refusal[version])
      choice->refusal[version] = refusal;
  }
  return false;
}

static bool is_allowed(const Options *options, int version) {
  return !(options->forbidden_mma >> version & 1) &&
         (!options->forced_mma || options->forced_mma >> version & 1);
}

static Choice choose(Compile *c, const Target *target, const Routes *routes) {
  Choice choice = {0};
  int versions[MAX_MMA_VERSIONS];
  size_t count = target_mma_versions(target, versions);
  for (Round round = FIRST_ROUND; round <= SECOND_ROUND; round++)
    for (size_t i = 0; i < count; i++)
      if (is_allowed(&c->options, versions[i]) && try_version(c, target, versions[i], routes, round, &choice))
        return choice;
  if (is_allowed(&c->options, FMA_VERSION))
    try_version(c, target, FMA_VERSION, routes, FIRST_ROUND, &choice);
  return choice;
}

static int version_of(const Choice *choice) { return choice->route ? choice->version : -1; }

static bool is_better(const Choice *a, const Routes *of_a, const Choice *b, const Routes *of_b) {
  return version_of(a) > version_of(b) ||
         (version_of(a) == version_of(b) && a->route - of_a->at < b->route - of_b->at);
}

// Doublings of M, N and K, or halvings if negative. The batch stays as it is, so its place is the warps'.
enum { DIM_WARPS = DIM_BATCH };
typedef struct {
  int by[DIM_COUNT];
} Change;

static Routes changed(const Routes *routes, Change change) {
  Routes other = *routes;
  FOR_EACH_AT (route, other) {
    route->dot.warp_bits += change.by[DIM_WARPS];
    for (int dim = DIM_M; dim < DIM_COUNT; dim++)
      route->dot.bits[dim] += change.by[dim];
  }
  return other;
}

static int size_bits(const Routes *routes, int dim) {
  switch (dim) {
  case DIM_WARPS: return routes->at[0].dot.warp_bits;
  case DIM_K: return routes->k_bits;
  default: return routes->at[0].dot.bits[dim];
  }
}

// Tries every way to spend exactly `steps` on the dimensions from `dim` on.
static bool find_change(Compile *c, const Routes *routes, const Choice *now, int dim, int steps,
                        Change *change, Choice *then) {
  // Every instruction is content with these, so each dimension only moves towards them.
  static const int ample_bits[] = {[DIM_WARPS] = 2, [DIM_M] = 7, [DIM_N] = 7, [DIM_K] = 6};
  if (dim == DIM_COUNT) {
    if (steps)
      return false;
    Routes other = changed(routes, *change);
    *then = choose(c, c->options.target, &other);
    return is_better(then, &other, now, routes);
  }
  int gap = ample_bits[dim] - size_bits(routes, dim);
  for (int spent = 0; spent <= min_int(steps, abs(gap)); spent++) {
    change->by[dim] = gap < 0 ? -spent : spent;
    if (find_change(c, routes, now, dim + 1, steps - spent, change, then))
      return true;
  }
  return false;
}

static const char *suggest(Compile *c, const Routes *routes, const Choice *now) {
  enum { MOST_STEPS = 8 };
  static const char *const names[] = {[DIM_WARPS] = "num_warps", [DIM_M] = "M", [DIM_N] = "N", [DIM_K] = "K"};
  Change change = {0};
  Choice then;
  for (int steps = 1; steps <= MOST_STEPS; steps++) {
    if (!find_change(c, routes, now, 0, steps, &change, &then))
      continue;
    Text text = {.arena = c->arena};
    for (int dim = 0; dim < DIM_COUNT; dim++)
      if (change.by[dim])
        text_printf(&text, "%s%s = %d", text.length ? " and " : "", names[dim],
                    1 << (size_bits(routes, dim) + change.by[dim]));
    text_printf(&text, " would get version %d (%s)", version_of(&then),
                plan_instruction(c->arena, &then.plan));
    return text_chars(&text);
  }
  return NULL;
}

// A plain target such as sm_90 lacks what its `a` variant has.
static const char *loss_to_suffix(Compile *c, const Routes *routes, const Choice *choice, DotReport *report) {
  const Target *target = c->options.target, *best = target_best_variant(target);
  Choice there = choose(c, best, routes);
  if (!there.route || (choice->route && there.plan.form == choice->plan.form))
    return NULL;
  const char *loss = arena_format(c->arena, "%s needs %s; the target is %s",
                                  plan_instruction(c->arena, &there.plan), best->name, target->name);
  int version = there.version;
  if (version != version_of(choice) && !choice->refusal[version])
    PUSH(c->arena, report->rejected, (Rejection){version, loss});
  else
    PUSH(c->arena, report->steps, loss);
  report->suggestion = arena_format(c->arena, "compile for %s", best->name);
  return loss;
}

// Returns the cause of a fallback, if there is one.
static const char *fill_report(Compile *c, const Routes *routes, const Choice *choice, DotReport *report) {
  const char *fallback = loss_to_suffix(c, routes, choice, report);
  int versions[MAX_MMA_VERSIONS];
  size_t count = target_mma_versions(c->options.target, versions);
  for (size_t i = 0; i < count && versions[i] > report->version; i++) {
    const char *reason = choice->refusal[versions[i]];
    if (!fallback)
      fallback = reason;
    if (!reason)
      reason = c->options.forced_mma ? arena_format(c->arena, "version %d was forced", report->version)
                                     : "it was forbidden";
    PUSH(c->arena, report->rejected, (Rejection){versions[i], reason});
  }
  const char *step = choice->route->step;
  if (step && choice->route->is_fallback && choice->detour)
    step = arena_format(c->arena, "%s: %s", step, choice->detour);
  if (step)
    PUSH(c->arena, report->steps, step);
  if (choice->plan.form->scale && !choice->route->dot.scale)
    PUSH(c->arena, report->steps,
         "scales of one select the block-scaled form, which is faster and gives the same result");
  if (!fallback && choice->route->is_fallback)
    fallback = step;
  if (fallback && !report->suggestion)
    report->suggestion = suggest(c, routes, choice);
  return fallback;
}

static void remark_on(Compile *c, Op op, const DotReport *report) {
  FOR_EACH_AT (rejection, report->rejected)
    remark(c, loc_of(op), "MMA version %d not used: %s", rejection->version, rejection->reason);
  FOR_EACH (step, report->steps)
    remark(c, loc_of(op), "%s", step);
  remark(c, loc_of(op), "MMA version %d: %s", report->version, report->instruction);
  if (report->suggestion)
    remark(c, loc_of(op), "%s", report->suggestion);
}

static bool refuse(Compile *c, Op op, const Routes *routes, const Choice *choice) {
  Options given = c->options;
  c->options.forced_mma = c->options.forbidden_mma = 0;
  Choice unforced = choose(c, given.target, routes);
  c->options = given;
  const char *instead = plan_instruction(c->arena, &unforced.plan);
  if (!given.forced_mma)
    return fail(c, FAIL_UNSUPPORTED, loc_of(op),
                "every version that can do this dot is forbidden; the best is version %d, %s",
                version_of(&unforced), instead);
  int version = log2_of(given.forced_mma);
  const MmaGen *gen = mma_generation(version);
  const char *why = !gen ? "there is no such version" : choice->refusal[version];
  if (given.forbidden_mma >> version & 1)
    why = "it is also forbidden";
  else if (!why)
    why = arena_format(c->arena, "%s has no %s%s", given.target->name,
                       gen->home[MMA_ACC] == SPACE_TENSOR ? "tensor memory and no " : "", gen->name);
  return fail(c, FAIL_UNSUPPORTED, loc_of(op), "MMA version %d cannot be forced: %s; use version %d, %s",
              version, why, version_of(&unforced), instead);
}

static bool select_for(Compile *c, const Routes *routes) {
  Op op = routes->op;
  Choice choice = choose(c, c->options.target, routes);
  if (!choice.route || !choice.plan.form)
    return refuse(c, op, routes, &choice);
  DotReport report = {.location = location_text(c->arena, loc_of(op)),
                      .origin = loc_of(op),
                      .description = routes->description,
                      .version = version_of(&choice),
                      .instruction = plan_instruction(c->arena, &choice.plan)};
  const char *fallback = fill_report(c, routes, &choice, &report);
  PUSH(c->arena, c->dots, report);
  remark_on(c, op, &report);
  if (fallback && c->options.strict)
    return fail(c, FAIL_UNSUPPORTED, loc_of(op), "strict mode refuses to fall back to %s: %s",
                report.instruction, fallback);
  choice.route->apply(c, op, choice.route, &choice.plan);
  return true;
}

bool select_mma(Compile *c, Op module) {
  VEC(Routes) all = {0};
  AxisTable axes = {0};
  // Every dot is described before any is rewritten, as the analysis knows only the values that it saw.
  FOR_EACH_IN (op, c, module) {
    if (kind_of(op) == OP_FUNC && body_of(op).ptr)
      axes = analyse_axes(c->arena, op);
    if (!is_dot(op))
      continue;
    PUSH(c->arena, all, (Routes){0});
    if (!find_routes(c, &axes, op, &all.at[all.count - 1]))
      return false;
  }
  FOR_EACH_AT (routes, all)
    if (!select_for(c, routes))
      return false;
  return true;
}
