#include "Mma/mma.h"
#include "Target/compatibility.h"
#include "Target/occupancy.h"
#include "expect.h"

static bool means(const char *spelling, const char *name) {
  return target_parse(spelling) && strcmp(target_parse(spelling)->name, name) == 0;
}

static bool runs_on(const char *code, const char *gpu) {
  return !ptx_refusal(target_arch(target_parse(code)), target_arch(target_parse(gpu)));
}

static unsigned versions_by_features(const Target *target) {
  int versions[MAX_MMA_VERSIONS];
  unsigned bits = 1; // FMA.
  for (size_t i = target_mma_versions(target, versions); i--;)
    bits |= 1U << versions[i];
  return bits;
}

static unsigned versions_by_forms(const Target *target) {
  unsigned bits = 0;
  for (size_t i = 0; i < mma_form_count; i++)
    bits |= (unsigned)target_has(target, mma_forms[i].needs) << mma_forms[i].gen->version;
  return bits;
}

int main(void) {
  EXPECT(means("120", "sm_120a") && means("12.0", "sm_120a") && means("8.6", "sm_86"));
  EXPECT(means("12.0a", "sm_120a") && means("12.0F", "sm_120f") && means("120f", "sm_120f"));
  EXPECT(means("sm_120", "sm_120") && means("SM_90A", "sm_90a") && means("sm_120f", "sm_120f"));
  static const char *const unknown[] = {"130", "80a", "90f", "", "sm_", "12", "120ab"};
  for (size_t i = 0; i < sizeof unknown / sizeof unknown[0]; i++)
    EXPECT(!target_parse(unknown[i]));

  for (const Target *target = targets; target < targets + target_count; target++) {
    EXPECT(target_parse(target->name) == target);
    EXPECT(target_has(target_best_variant(target), target->features));
    EXPECT(target_has(target, FEAT_TCGEN05) == (target->tmem_columns > 0));
    // The runtime library has no table of instructions to derive these from.
    EXPECT(versions_by_features(target) == versions_by_forms(target));
    EXPECT(!target->stand_in ||
           versions_by_features(target_parse(target->stand_in)) == versions_by_features(target));
    EXPECT(target_occupancy(target, (BlockDemand){4, 255, target->shared_bytes, 0}).blocks == 1);
    EXPECT(target_occupancy(target, (BlockDemand){32, 65, 0, 0}).blocks == 0);
  }

  EXPECT(runs_on("sm_80", "120") && !runs_on("sm_80", "75"));
  EXPECT(runs_on("sm_90a", "90") && !runs_on("sm_90a", "100") && !runs_on("sm_120a", "121"));
  EXPECT(runs_on("sm_100f", "103") && !runs_on("sm_103f", "100") && !runs_on("sm_100f", "101"));
  EXPECT(runs_on("sm_101a", "110") && runs_on("sm_110f", "101"));
  EXPECT(target_renamed(target_parse("110")) == target_parse("101") && !target_renamed(target_parse("100")));
  EXPECT(release_ptx_version(12000) == 80 && release_ptx_version(12040) == 84 &&
         release_ptx_version(12060) == 85);
  EXPECT(release_ptx_version(12090) == 88 && release_ptx_version(13020) == 92);
  EXPECT(target_occupancy(target_parse("100"), (BlockDemand){4, 32, 0, 256}).blocks == 2);
  return expect_status();
}
