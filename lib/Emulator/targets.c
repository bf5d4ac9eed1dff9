// What each .target may use, from the manual's "Target ISA Notes". The compiler has a table of its own.
#include "Emulator/module.h"

#include <stdlib.h>

enum {
  BLACKWELL = FEATURE_SUFFIXED | FEATURE_NARROW_TYPES,
  DATACENTER = BLACKWELL | FEATURE_TCGEN05,
  SM_100_FAMILY = DATACENTER | FEATURE_SCALE_INPUT_D | FEATURE_REDUX_F32,
};

static const struct {
  unsigned sm, shared_kib;
  uint32_t family, exact; // What the suffix `f` unlocks, and what `a` unlocks besides.
} rows[] = {
    {70, 96, 0, 0},
    {72, 96, 0, 0},
    {75, 64, 0, 0},
    {80, 163, 0, 0},
    {86, 99, 0, 0},
    {87, 163, 0, 0},
    {88, 99, 0, 0},
    {89, 99, 0, 0},
    {90, 227, 0, FEATURE_SUFFIXED | FEATURE_WGMMA},
    {100, 227, SM_100_FAMILY, FEATURE_TCGEN05_I8 | FEATURE_SCALE_VEC},
    {101, 227, DATACENTER, FEATURE_TCGEN05_I8 | FEATURE_SCALE_VEC},
    {103, 227, SM_100_FAMILY, FEATURE_SCALE_VEC},
    {110, 227, DATACENTER, FEATURE_TCGEN05_I8 | FEATURE_SCALE_VEC},
    {120, 99, BLACKWELL | FEATURE_MMA_KINDS, 0},
    {121, 99, BLACKWELL | FEATURE_MMA_KINDS, 0},
};

bool ptx_find_target(const char *name, PtxTarget *target) {
  if (strncmp(name, "sm_", 3) != 0)
    return false;
  char *suffix;
  unsigned long sm = strtoul(name + 3, &suffix, 10);
  for (size_t i = 0; i < COUNT_OF(rows); i++) {
    if (rows[i].sm != sm)
      continue;
    *target = (PtxTarget){.name = name, .sm = rows[i].sm, .shared_limit_bytes = rows[i].shared_kib * 1024};
    if (strcmp(suffix, "a") == 0)
      target->features = rows[i].family | rows[i].exact;
    else if (strcmp(suffix, "f") == 0)
      target->features = rows[i].family;
    return !*suffix || target->features;
  }
  return false;
}
