#include "IR/switches.h"

#include "Support/text.h"

#include <string.h>

// What only a GPU can show to be a gain stays off until one has.
static const struct {
  const char *name;
  bool by_default;
} switches[SWITCH_COUNT] = {
    [SWITCH_OVERLAP_MMA] = {"overlap-mma", true},
    [SWITCH_OVERLAP_TILES] = {"overlap-tiles", true},
    [SWITCH_TILE_EPILOGUE] = {"tile-epilogue", true},
    [SWITCH_WARP_SPECIALIZE] = {"warp-specialize", false},
    [SWITCH_OVERLAP_SOFTMAX] = {"overlap-softmax", false},
    [SWITCH_DOUBLE_ACCUMULATOR] = {"double-accumulator", true},
    [SWITCH_MULTICAST] = {"multicast", false},
    [SWITCH_TWO_CTA] = {"two-cta", false},
    [SWITCH_PREFETCH_FRAGMENTS] = {"prefetch-fragments", false},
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

static bool is_listed(const char *list, Switch which) {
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
    if (is_listed(options->enable, which) && is_listed(options->disable, which))
      return arena_format(arena, "%s is both enabled and disabled", switches[which].name);
  const char *problem = list_problem(arena, options->enable);
  return problem ? problem : list_problem(arena, options->disable);
}

bool check_options(Compile *c, MlirLocation loc) {
  const char *problem = options_problem(c->arena, &c->options);
  return !problem || fail(c, FAIL_BAD_INPUT, loc, "%s", problem);
}

bool is_disabled(const Compile *c, Switch which) { return is_listed(c->options.disable, which); }

bool is_on(const Compile *c, Switch which) {
  return switches[which].by_default ? !is_disabled(c, which) : is_listed(c->options.enable, which);
}

void note_switch(Compile *c, Switch which, MlirLocation loc, const char *format, ...) {
  va_list args;
  va_start(args, format);
  const char *text = arena_vformat(c->arena, format, args);
  va_end(args);
  note(c, loc, "%s: %s", switches[which].name, text);
}
