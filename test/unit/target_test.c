#include "Target/target.h"

#include <stdio.h>
#include <string.h>

static int failures;

static void expect_target(const char *spelling, const char *name) {
  const Target *target = target_parse(spelling);
  const char *got = target ? target->name : "none";
  if (strcmp(got, name) != 0) {
    printf("'%s' is read as %s, not %s\n", spelling, got, name);
    failures++;
  }
}

int main(void) {
  static const char *const cases[][2] = {
      {"120", "sm_120a"},     {"12.0", "sm_120a"},  {"12.0a", "sm_120a"}, {"12.0F", "sm_120f"},
      {"sm_120", "sm_120"},   {"SM_90A", "sm_90a"}, {"90", "sm_90a"},     {"8.6", "sm_86"},
      {"sm_120f", "sm_120f"}, {"130", "none"},      {"80a", "none"},      {"90f", "none"},
      {"", "none"},           {"sm_", "none"},      {"12", "none"},       {"120ab", "none"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
    expect_target(cases[i][0], cases[i][1]);
  for (size_t i = 0; i < target_count; i++) {
    const Target *target = &targets[i];
    expect_target(target->name, target->name);
    if (!target_has(target_best_variant(target), target->features) ||
        target_has(target, FEAT_TCGEN05) != (target->tmem_columns > 0)) {
      printf("the row of %s is inconsistent\n", target->name);
      failures++;
    }
  }
  return failures > 0;
}
