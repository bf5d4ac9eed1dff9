#include "Target/compatibility.h"

#include <string.h>

// CUDA 13 renumbered Thor.
enum { THOR_IN_CUDA_12 = 101, THOR = 110 };

static int chip(const Target *target) {
  return target->compute_capability == THOR_IN_CUDA_12 ? THOR : target->compute_capability;
}

bool target_runs_on(const Target *code, const Target *gpu) {
  switch (code->suffix) {
  case 'a': return chip(gpu) == chip(code);
  case 'f': return chip(gpu) >= chip(code) && chip(gpu) / 10 == chip(code) / 10;
  default: return chip(gpu) >= chip(code);
  }
}

const Target *target_renamed(const Target *target) {
  for (const Target *other = targets; other < targets + target_count; other++)
    if (other != target && chip(other) == chip(target) && other->suffix == target->suffix)
      return other;
  return NULL;
}

const char *target_toolkits(const Target *target) {
  static const struct {
    uint32_t up_to_ptx;
    const char *releases;
  } toolkits[] = {{61, "CUDA 12"},
                  {80, "CUDA 12 or later"},
                  {87, "CUDA 12.8 or later"},
                  {88, "CUDA 12.9 or later"},
                  {UINT32_MAX, "CUDA 13 or later"}};
  size_t row = 0;
  while (target->min_ptx > toolkits[row].up_to_ptx)
    row++;
  return toolkits[row].releases;
}

// Turing has the least shared memory, and every later GPU runs its instructions on tensor cores.
const Target *target_portable(void) { return target_parse("sm_75"); }

bool target_in_portable_fatbin(const Target *target) {
  // The PTX of sm_120 serves GPUs that do not exist yet, and that of the older ones the Jetsons.
  static const char *const names[] = {"sm_70",   "sm_75",   "sm_80",   "sm_86",  "sm_89",   "sm_90a",
                                      "sm_100a", "sm_103a", "sm_110a", "sm_120", "sm_120a", "sm_121a"};
  for (size_t i = 0; i < sizeof names / sizeof names[0]; i++)
    if (strcmp(target->name, names[i]) == 0)
      return true;
  return false;
}
