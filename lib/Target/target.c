#include "Target/target.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
  KIB = 1024,
  TURING = FEAT_MMA_VOLTA | FEAT_MMA_TURING | FEAT_LDMATRIX,
  AMPERE = FEAT_MMA_TURING | FEAT_MMA_AMPERE | FEAT_LDMATRIX | FEAT_CP_ASYNC | FEAT_BF16 | FEAT_CACHE_POLICY,
  ADA = AMPERE | FEAT_MMA_FP8 | FEAT_CVT_FP8,
  // What Hopper brought and every later chip kept.
  SINCE_HOPPER = AMPERE | FEAT_BF16_MATH | FEAT_CVT_FP8 | FEAT_STMATRIX | FEAT_TMA | FEAT_VECTOR_ATOMICS |
                 FEAT_DEPENDENT_LAUNCH | FEAT_CLUSTERS,
  HOPPER = SINCE_HOPPER | FEAT_MMA_F64_M16,
  HOPPER_A = HOPPER | FEAT_WGMMA | FEAT_TENSORMAP_EDIT | FEAT_TRADE_REGISTERS,
  BLACKWELL = SINCE_HOPPER | FEAT_TMA_GATHER | FEAT_LAUNCH_CONTROL,
  BLACKWELL_F = BLACKWELL | FEAT_TCGEN05 | FEAT_TENSORMAP_EDIT | FEAT_TRADE_REGISTERS | FEAT_TMA_SCATTER |
                FEAT_LAUNCH_CONTROL_FOR_CLUSTER | FEAT_F32_PAIRS,
  RUBIN_F = BLACKWELL_F | FEAT_TCGEN05_DOUBLE_K | FEAT_TCGEN05_MORE_SCALES | FEAT_TCGEN05_SPARSITY_V1,
  RTX_BLACKWELL = BLACKWELL | FEAT_MMA_FP8 | FEAT_TMA_LOCAL_ONLY,
  RTX_BLACKWELL_F = RTX_BLACKWELL | FEAT_MMA_SCALED | FEAT_TENSORMAP_EDIT | FEAT_TRADE_REGISTERS |
                    FEAT_LAUNCH_CONTROL_FOR_CLUSTER,
};

// Each is named after the first chip that had it.
// clang-format off
static const Multiprocessor
    volta  = {.warps = 64, .blocks = 32, .shared_bytes = 96 * KIB,  .shared_unit = 256},
    turing = {.warps = 32, .blocks = 16, .shared_bytes = 64 * KIB,  .shared_unit = 256},
    a100   = {.warps = 64, .blocks = 32, .shared_bytes = 164 * KIB, .shared_unit = 128},
    ampere = {.warps = 48, .blocks = 16, .shared_bytes = 100 * KIB, .shared_unit = 128},
    orin   = {.warps = 48, .blocks = 16, .shared_bytes = 164 * KIB, .shared_unit = 128},
    ada    = {.warps = 48, .blocks = 24, .shared_bytes = 100 * KIB, .shared_unit = 128},
    hopper = {.warps = 64, .blocks = 32, .shared_bytes = 228 * KIB, .shared_unit = 128},
    thor   = {.warps = 48, .blocks = 24, .shared_bytes = 228 * KIB, .shared_unit = 128},
    // It has 100 KiB more for a launch that asks for "oversized" shared memory, which ours do not.
    rubin  = {.warps = 32, .blocks = 16, .shared_bytes = 228 * KIB, .shared_unit = 128};

// The variants of a chip are listed in order of growing features.
const Target targets[] = {
    {.name = "sm_70", .products = "V100, Titan V", .compute_capability = 70, .sm = &volta, .last_cuda = 12,
     .features = FEAT_MMA_VOLTA, .min_ptx = 60, .shared_bytes = 96 * KIB},
    {.name = "sm_72", .products = "Jetson Xavier", .compute_capability = 72, .sm = &volta, .last_cuda = 12,
     .own_cubins_only = true, .features = FEAT_MMA_VOLTA, .min_ptx = 61, .shared_bytes = 96 * KIB},
    {.name = "sm_75", .products = "T4, RTX 20", .compute_capability = 75, .sm = &turing,
     .features = TURING, .min_ptx = 63, .shared_bytes = 64 * KIB},
    {.name = "sm_80", .products = "A100", .compute_capability = 80, .sm = &a100,
     .features = AMPERE, .min_ptx = 70, .shared_bytes = 163 * KIB},
    {.name = "sm_86", .products = "A10, RTX 30", .compute_capability = 86, .sm = &ampere,
     .features = AMPERE, .min_ptx = 71, .shared_bytes = 99 * KIB},
    {.name = "sm_87", .products = "Jetson Orin", .compute_capability = 87, .sm = &orin, .own_cubins_only = true,
     .features = AMPERE, .min_ptx = 74, .shared_bytes = 163 * KIB},
    {.name = "sm_88", .products = "no known product", .compute_capability = 88, .sm = &ampere, .own_cubins_only = true,
     .features = AMPERE, .min_ptx = 90, .shared_bytes = 99 * KIB},
    {.name = "sm_89", .products = "L40, RTX 40", .compute_capability = 89, .sm = &ada,
     .features = ADA, .min_ptx = 78, .shared_bytes = 99 * KIB},
    {.name = "sm_90", .products = "H100, H200", .compute_capability = 90, .sm = &hopper,
     .features = HOPPER, .min_ptx = 78, .shared_bytes = 227 * KIB},
    {.name = "sm_90a", .products = "H100, H200", .compute_capability = 90, .suffix = 'a', .sm = &hopper,
     .features = HOPPER_A, .min_ptx = 80, .shared_bytes = 227 * KIB},
    {.name = "sm_100", .products = "B200", .compute_capability = 100, .sm = &hopper,
     .features = BLACKWELL, .min_ptx = 86, .shared_bytes = 227 * KIB},
    {.name = "sm_100f", .products = "B200", .compute_capability = 100, .suffix = 'f', .sm = &hopper,
     .features = BLACKWELL_F, .min_ptx = 88, .shared_bytes = 227 * KIB, .tmem_columns = 512},
    {.name = "sm_100a", .products = "B200", .compute_capability = 100, .suffix = 'a', .sm = &hopper,
     .features = BLACKWELL_F | FEAT_TCGEN05_I8, .min_ptx = 86, .shared_bytes = 227 * KIB, .tmem_columns = 512},
    {.name = "sm_101", .products = "Jetson Thor (CUDA 12)", .compute_capability = 101,
     .sm = &thor, .last_cuda = 12, .renamed_to = 110,
     .features = BLACKWELL, .min_ptx = 86, .shared_bytes = 227 * KIB},
    {.name = "sm_101f", .products = "Jetson Thor (CUDA 12)", .compute_capability = 101, .suffix = 'f',
     .sm = &thor, .last_cuda = 12, .renamed_to = 110,
     .features = BLACKWELL_F, .min_ptx = 88, .shared_bytes = 227 * KIB, .tmem_columns = 512},
    {.name = "sm_101a", .products = "Jetson Thor (CUDA 12)", .compute_capability = 101, .suffix = 'a',
     .sm = &thor, .last_cuda = 12, .renamed_to = 110,
     .features = BLACKWELL_F | FEAT_TCGEN05_I8, .min_ptx = 86, .shared_bytes = 227 * KIB, .tmem_columns = 512},
    {.name = "sm_103", .products = "B300", .compute_capability = 103, .sm = &hopper,
     .features = BLACKWELL, .min_ptx = 88, .shared_bytes = 227 * KIB},
    {.name = "sm_103f", .products = "B300", .compute_capability = 103, .suffix = 'f', .sm = &hopper,
     .features = BLACKWELL_F, .min_ptx = 88, .shared_bytes = 227 * KIB, .tmem_columns = 512},
    {.name = "sm_103a", .products = "B300", .compute_capability = 103, .suffix = 'a', .sm = &hopper,
     .features = BLACKWELL_F, .min_ptx = 88, .shared_bytes = 227 * KIB, .tmem_columns = 512},
    {.name = "sm_107", .products = "Rubin", .compute_capability = 107, .sm = &rubin, .stand_in = "sm_100",
     .features = BLACKWELL, .min_ptx = 94, .shared_bytes = 227 * KIB},
    {.name = "sm_107f", .products = "Rubin", .compute_capability = 107, .suffix = 'f', .sm = &rubin, .stand_in = "sm_100f",
     .features = RUBIN_F, .min_ptx = 94, .shared_bytes = 227 * KIB, .tmem_columns = 576},
    {.name = "sm_107a", .products = "Rubin", .compute_capability = 107, .suffix = 'a', .sm = &rubin, .stand_in = "sm_100f",
     .features = RUBIN_F, .min_ptx = 94, .shared_bytes = 227 * KIB, .tmem_columns = 576},
    {.name = "sm_110", .products = "Jetson Thor", .compute_capability = 110, .sm = &thor,
     .features = BLACKWELL, .min_ptx = 90, .shared_bytes = 227 * KIB},
    {.name = "sm_110f", .products = "Jetson Thor", .compute_capability = 110, .suffix = 'f', .sm = &thor,
     .features = BLACKWELL_F, .min_ptx = 90, .shared_bytes = 227 * KIB, .tmem_columns = 512},
    {.name = "sm_110a", .products = "Jetson Thor", .compute_capability = 110, .suffix = 'a', .sm = &thor,
     .features = BLACKWELL_F | FEAT_TCGEN05_I8, .min_ptx = 90, .shared_bytes = 227 * KIB, .tmem_columns = 512},
    {.name = "sm_120", .products = "RTX 50", .compute_capability = 120, .sm = &ada,
     .features = RTX_BLACKWELL, .min_ptx = 87, .shared_bytes = 99 * KIB},
    {.name = "sm_120f", .products = "RTX 50", .compute_capability = 120, .suffix = 'f', .sm = &ada,
     .features = RTX_BLACKWELL_F, .min_ptx = 88, .shared_bytes = 99 * KIB},
    {.name = "sm_120a", .products = "RTX 50", .compute_capability = 120, .suffix = 'a', .sm = &ada,
     .features = RTX_BLACKWELL_F, .min_ptx = 87, .shared_bytes = 99 * KIB},
    {.name = "sm_121", .products = "DGX Spark", .compute_capability = 121, .sm = &ada,
     .features = RTX_BLACKWELL, .min_ptx = 88, .shared_bytes = 99 * KIB},
    {.name = "sm_121f", .products = "DGX Spark", .compute_capability = 121, .suffix = 'f', .sm = &ada,
     .features = RTX_BLACKWELL_F, .min_ptx = 88, .shared_bytes = 99 * KIB},
    {.name = "sm_121a", .products = "DGX Spark", .compute_capability = 121, .suffix = 'a', .sm = &ada,
     .features = RTX_BLACKWELL_F, .min_ptx = 88, .shared_bytes = 99 * KIB},
};
// clang-format on
const size_t target_count = sizeof targets / sizeof targets[0];

const Target *target_best_variant(const Target *target) {
  while (target + 1 < targets + target_count && target[1].compute_capability == target->compute_capability)
    target++;
  return target;
}

const Target *target_parse(const char *spelling) {
  for (const Target *target = targets; target < targets + target_count; target++) {
    if (strcasecmp(spelling, target->name) == 0)
      return target;
    const char *number = target->name + strlen("sm_");
    char dotted[16];
    (void)snprintf(dotted, sizeof dotted, "%d.%d%c", target->compute_capability / 10,
                   target->compute_capability % 10, target->suffix);
    if (strcasecmp(spelling, number) == 0 || strcasecmp(spelling, dotted) == 0)
      return target->suffix ? target : target_best_variant(target);
  }
  return NULL;
}

uint32_t target_tmem_allocation(const Target *target, uint32_t columns) {
  uint32_t power = TMEM_LEAST_COLUMNS;
  while (power < columns)
    power *= 2;
  return power < target->tmem_columns ? power : target->tmem_columns;
}

size_t target_mma_versions(const Target *target, int versions[MAX_MMA_VERSIONS]) {
  static const struct {
    int version;
    uint32_t feature;
  } generations[] = {
#define GENERATION(version, feature, tiling, emitter) {version, feature},
#include "Target/generations.def"
#undef GENERATION
  };
  size_t count = 0;
  for (size_t i = 0; i < sizeof generations / sizeof generations[0]; i++)
    if (generations[i].version != FMA_VERSION && target_has(target, generations[i].feature))
      versions[count++] = generations[i].version;
  return count;
}
