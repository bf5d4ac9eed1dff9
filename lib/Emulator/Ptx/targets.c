// What each .target may use, from the manual's "Target ISA Notes". The compiler has a table of its own.
#include "Emulator/Ptx/module.h"
#include "Support/text.h"

#include <stdlib.h>

enum {
  BLACKWELL = FEATURE_SUFFIXED | FEATURE_NARROW_TYPES,
  DATACENTER = BLACKWELL | FEATURE_TCGEN05,
  SM_100_FAMILY = DATACENTER | FEATURE_SCALE_INPUT_D | FEATURE_REDUX_F32,
  SM_107_FAMILY = SM_100_FAMILY | FEATURE_REDUCING_LOAD | FEATURE_DOUBLE_K | FEATURE_MORE_SCALES |
                  FEATURE_SPARSITY_V1 | FEATURE_COLLECTOR_B | FEATURE_LONG_ADDRESSES,
};

static const struct {
  unsigned sm, shared_kib, tmem_columns;
  uint32_t plain, family, exact; // What it has with no suffix, what `f` adds, and what `a` adds to that.
} rows[] = {
    {70, 96, 0, 0, 0, 0},
    {72, 96, 0, 0, 0, 0},
    {75, 64, 0, FEATURE_CHECKS_UNUSED_ROWS, 0, 0},
    {80, 163, 0, 0, 0, 0},
    {86, 99, 0, 0, 0, 0},
    {87, 163, 0, 0, 0, 0},
    {88, 99, 0, 0, 0, 0},
    {89, 99, 0, 0, 0, 0},
    {90, 227, 0, 0, 0, FEATURE_SUFFIXED | FEATURE_WGMMA},
    {100, 227, 512, 0, SM_100_FAMILY, FEATURE_TCGEN05_I8 | FEATURE_SCALE_VEC},
    {101, 227, 512, 0, DATACENTER | FEATURE_REDUCING_LOAD, FEATURE_TCGEN05_I8 | FEATURE_SCALE_VEC},
    {103, 227, 512, 0, SM_100_FAMILY | FEATURE_REDUCING_LOAD, FEATURE_SCALE_VEC},
    {107, 327, 576, 0, SM_107_FAMILY, FEATURE_SCALE_VEC}, // More than 227 KiB are "oversized".
    {110, 227, 512, 0, DATACENTER | FEATURE_REDUCING_LOAD, FEATURE_TCGEN05_I8 | FEATURE_SCALE_VEC},
    {120, 99, 0, 0, BLACKWELL | FEATURE_MMA_KINDS, 0},
    {121, 99, 0, 0, BLACKWELL | FEATURE_MMA_KINDS, 0},
};

bool ptx_find_target(const char *name, PtxTarget *target) {
  if (!has_prefix(name, "sm_") || name[3] == '0')
    return false;
  char *suffix;
  unsigned long sm = strtoul(name + 3, &suffix, 10);
  for (size_t i = 0; i < COUNT_OF(rows); i++) {
    if (rows[i].sm != sm)
      continue;
    uint32_t added = strcmp(suffix, "a") == 0   ? rows[i].family | rows[i].exact
                     : strcmp(suffix, "f") == 0 ? rows[i].family
                                                : 0;
    *target =
        (PtxTarget){name, rows[i].sm, rows[i].plain | added, rows[i].shared_kib * 1024, rows[i].tmem_columns};
    return !*suffix || added;
  }
  return false;
}
