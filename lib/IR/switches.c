#include "IR/switches.h"

#include "Support/text.h"

#include <string.h>

// One that is not on by default is for the scheduler to choose, by its price.
static const struct {
  const char *name;
  bool by_default;
  const char *candidate; // What a kernel must have for it to be considered at all.
} switches[SWITCH_COUNT] = {
    [SWITCH_OVERLAP_MMA] = {"overlap-mma", true, "a wgmma or tcgen05 dot in a loop of two stages or more"},
    [SWITCH_OVERLAP_TILES] = {"overlap-tiles", true, "a loop with flatten=True and two stages or more"},
    [SWITCH_TILE_EPILOGUE] = {"tile-epilogue", true, "a TMA store in a loop"},
    [SWITCH_WARP_SPECIALIZE] = {"warp-specialize", false, "a loop"},
    [SWITCH_OVERLAP_SOFTMAX] = {"overlap-softmax", false, "a loop with two dots and specialised warps"},
    [SWITCH_DOUBLE_ACCUMULATOR] = {"double-accumulator", false,
                                   "a tcgen05 dot in a persistent loop with specialised warps"},
    [SWITCH_MULTICAST] = {"multicast", false,
                          "specialised warps, and a TMA load that all blocks of a cluster need"},
    [SWITCH_TWO_CTA] = {"two-cta", false, "a tcgen05 dot that a specialised warp issues"},
    [SWITCH_PREFETCH_FRAGMENTS] = {"prefetch-fragments", false, "a loop with a dot whose loads run ahead"},
    [SWITCH_TAKE_TURNS] = {"take-turns", false,
                           "a loader for all of a loop's loads, and wgmma dots in 8 or 16 warps"},
    [SWITCH_PROMOTE_TMA] =
        {"promote-tma", true,
         "a target that builds tensor maps, and a dot's operand or a matrix that moves through pointers"},
    [SWITCH_STEAL_WORK] = {"steal-work", false, "the pass of that name"},
    [SWITCH_HIDE_LATENCY] = {"hide-latency", true, "a kernel whose warps are not specialised"},
};

// Moves `list` to its next name, and returns the length of that, or 0 at the end.
static size_t next_name(const char **list) {
  if (!*list)
    return 0;
  *list += strspn(*list, ", ");
  return strcspn(*list, ", ");
}

static Switch switch_named(const char *name, size_t length) {
  Switch which = 0;
  while (which < SWITCH_COUNT &&
         (strlen(switches[which].name) != length || strncmp(switches[which].name, name, length) != 0))
    which++;
  return which;
}

static bool is_named_in(const char *list, Switch which) {
  for (size_t length; (length = next_name(&list)); list += length)
    if (switch_named(list, length) == which)
      return true;
  return false;
}

static const char *list_problem(Arena *arena, const char *list) {
  for (size_t length; (length = next_name(&list)); list += length) {
    if (switch_named(list, length) < SWITCH_COUNT)
      continue;
    Text all = {.arena = arena};
    for (Switch which = 0; which < SWITCH_COUNT; which++)
      text_printf(&all, "%s%s", which ? ", " : "", switches[which].name);
    return arena_format(arena, "no transformation is named '%.*s'; the names are %s", (int)length, list,
                        text_chars(&all));
  }
  return NULL;
}

const char *options_problem(Arena *arena, const Options *options) {
  uint32_t warps = options->num_warps, stages = options->num_stages, ctas = options->num_ctas;
  if (warps > MOST_WARPS || __builtin_popcount(warps) != 1)
    return arena_format(arena, "num_warps is %u; it must be 1, 2, 4, 8, 16 or 32", warps);
  if (ctas > MOST_CTAS || __builtin_popcount(ctas) != 1)
    return arena_format(arena, "num_ctas is %u; it must be 1, 2, 4, 8 or 16", ctas);
  if (!stages || stages > MOST_STAGES)
    return arena_format(arena, "num_stages is %u; it must be at most %d, and at least 1", stages,
                        MOST_STAGES);
  for (Switch which = 0; which < SWITCH_COUNT; which++)
    if (is_named_in(options->enable, which) && is_named_in(options->disable, which))
      return arena_format(arena, "%s is both enabled and disabled", switches[which].name);
  const char *problem = list_problem(arena, options->enable);
  return problem ? problem : list_problem(arena, options->disable);
}

bool is_disabled(const Compile *c, Switch which) { return is_named_in(c->options.disable, which); }

bool is_forced(const Compile *c, Switch which) { return is_named_in(c->options.enable, which); }

bool is_on(const Compile *c, Switch which) {
  return switches[which].by_default ? !is_disabled(c, which) : is_named_in(c->options.enable, which);
}

void note_switch(Compile *c, Switch which, MlirLocation loc, const char *format, ...) {
  va_list args;
  va_start(args, format);
  const char *text = arena_vformat(c->arena, format, args);
  va_end(args);
  note(c, loc, "%s: %s", switches[which].name, text);
  c->noted_switches |= 1U << which;
}

Weight weight_of_missing(const Compile *c, Switch which) {
  return is_named_in(c->options.enable, which) ? SLOW : HARMLESS;
}

void note_not_done(Compile *c, Switch which, MlirLocation loc, Weight weight, Reason why) {
  const char *what = arena_format(c->arena, "%s: not done", switches[which].name);
  note_finding(c, loc, ABOUT_TRANSFORMATION, weight, what, why);
  c->noted_switches |= 1U << which;
}

void note_unused_switches(Compile *c, MlirLocation loc) {
  for (Switch which = 0; which < SWITCH_COUNT; which++)
    if (is_named_in(c->options.enable, which) && !(c->noted_switches >> which & 1))
      note_not_done(c, which, loc, SLOW,
                    (Reason){arena_format(c->arena, "it needs %s", switches[which].candidate), NULL});
}
