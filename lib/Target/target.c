#include "Target/target.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
  KIB = 1024,
  TURING = FEAT_MMA_VOLTA | FEAT_MMA_TURING,
  AMPERE = FEAT_MMA_TURING | FEAT_MMA_AMPERE | FEAT_CP_ASYNC | FEAT_BF16 | FEAT_CACHE_POLICY,
  ADA = AMPERE | FEAT_MMA_FP8 | FEAT_CVT_FP8,
  // What Hopper brought and every later chip kept.
  SINCE_HOPPER = AMPERE | FEAT_BF16_MATH | FEAT_CVT_FP8 | FEAT_STMATRIX | FEAT_TMA | FEAT_VECTOR_ATOMICS |
                 FEAT_DEPENDENT_LAUNCH,
  HOPPER = SINCE_HOPPER | FEAT_MMA_F64_M16,
  HOPPER_A = HOPPER | FEAT_WGMMA | FEAT_TENSORMAP_EDIT,
  BLACKWELL = SINCE_HOPPER,
  BLACKWELL_F = BLACKWELL | FEAT_TCGEN05 | FEAT_TENSORMAP_EDIT,
  RTX_BLACKWELL = SINCE_HOPPER | FEAT_MMA_FP8 | FEAT_TMA_LOCAL_ONLY,
  RTX_BLACKWELL_F = RTX_BLACKWELL | FEAT_MMA_SCALED | FEAT_TENSORMAP_EDIT,
};

// The variants of a chip are listed in order of growing features.
// clang-format off
const Target targets[] = {
    {.name = "sm_70", .products = "V100, Titan V", .compute_capability = 70,
     .features = FEAT_MMA_VOLTA, .min_ptx = 60, .shared_bytes = 96 * KIB},
    {.name = "sm_72", .products = "Jetson Xavier", .compute_capability = 72,
     .features = FEAT_MMA_VOLTA, .min_ptx = 61, .shared_bytes = 96 * KIB},
    {.name = "sm_75", .products = "T4, RTX 20", .compute_capability = 75,
     .features = TURING, .min_ptx = 63, .shared_bytes = 64 * KIB},
    {.name = "sm_80", .products = "A100", .compute_capability = 80,
     .features = AMPERE, .min_ptx = 70, .shared_bytes = 163 * KIB},
    {.name = "sm_86", .products = "A10, RTX 30", .compute_capability = 86,
     .features = AMPERE, .min_ptx = 71, .shared_bytes = 99 * KIB},
    {.name = "sm_87", .products = "Jetson Orin", .compute_capability = 87,
     .features = AMPERE, .min_ptx = 74, .shared_bytes = 163 * KIB},
    {.name = "sm_88", .products = "no known product", .compute_capability = 88,
     .features = AMPERE, .min_ptx = 90, .shared_bytes = 99 * KIB},
    {.name = "sm_89", .products = "L40, RTX 40", .compute_capability = 89,
     .features = ADA, .min_ptx = 78, .shared_bytes = 99 * KIB},
    {.name = "sm_90", .products = "H100, H200", .compute_capability = 90,
     .features = HOPPER, .min_ptx = 78, .shared_bytes = 227 * KIB},
    {.name = "sm_90a", .products = "H100, H200", .compute_capability = 90, .suffix = 'a',
     .features = HOPPER_A, .min_ptx = 80, .shared_bytes = 227 * KIB},
    {.name = "sm_100", .products = "B200", .compute_capability = 100,
     .features = BLACKWELL, .min_ptx = 86, .shared_bytes = 227 * KIB},
    {.name = "sm_100f", .products = "B200", .compute_capability = 100, .suffix = 'f',
     .features = BLACKWELL_F, .min_ptx = 88, .shared_bytes = 227 * KIB, .tmem_columns = 512},
    {.name = "sm_100a", .products = "B200", .compute_capability = 100, .suffix = 'a',
     .features = BLACKWELL_F | FEAT_TCGEN05_I8, .min_ptx = 86, .shared_bytes = 227 * KIB, .tmem_columns = 512},
    {.name = "sm_101", .products = "Jetson Thor (CUDA 12)", .compute_capability = 101,
     .features = BLACKWELL, .min_ptx = 86, .shared_bytes = 227 * KIB},
    {.name = "sm_101f", .products = "Jetson Thor (CUDA 12)", .compute_capability = 101, .suffix = 'f',
     .features = BLACKWELL_F, .min_ptx = 88, .shared_bytes = 227 * KIB, .tmem_columns = 512},
    {.name = "sm_101a", .products = "Jetson Thor (CUDA 12)", .compute_capability = 101, .suffix = 'a',
     .features = BLACKWELL_F | FEAT_TCGEN05_I8, .min_ptx = 86, .shared_bytes = 227 * KIB, .tmem_columns = 512},
    {.name = "sm_103", .products = "B300", .compute_capability = 103,
     .features = BLACKWELL, .min_ptx = 88, .shared_bytes = 227 * KIB},
    {.name = "sm_103f", .products = "B300", .compute_capability = 103, .suffix = 'f',
     .features = BLACKWELL_F, .min_ptx = 88, .shared_bytes = 227 * KIB, .tmem_columns = 512},
    {.name = "sm_103a", .products = "B300", .compute_capability = 103, .suffix = 'a',
     .features = BLACKWELL_F, .min_ptx = 88, .shared_bytes = 227 * KIB, .tmem_columns = 512},
    {.name = "sm_110", .products = "Jetson Thor", .compute_capability = 110,
     .features = BLACKWELL, .min_ptx = 90, .shared_bytes = 227 * KIB},
    {.name = "sm_110f", .products = "Jetson Thor", .compute_capability = 110, .suffix = 'f',
     .features = BLACKWELL_F, .min_ptx = 90, .shared_bytes = 227 * KIB, .tmem_columns = 512},
    {.name = "sm_110a", .products = "Jetson Thor", .compute_capability = 110, .suffix = 'a',
     .features = BLACKWELL_F | FEAT_TCGEN05_I8, .min_ptx = 90, .shared_bytes = 227 * KIB, .tmem_columns = 512},
    {.name = "sm_120", .products = "RTX 50", .compute_capability = 120,
     .features = RTX_BLACKWELL, .min_ptx = 87, .shared_bytes = 99 * KIB},
    {.name = "sm_120f", .products = "RTX 50", .compute_capability = 120, .suffix = 'f',
     .features = RTX_BLACKWELL_F, .min_ptx = 88, .shared_bytes = 99 * KIB},
    {.name = "sm_120a", .products = "RTX 50", .compute_capability = 120, .suffix = 'a',
     .features = RTX_BLACKWELL_F, .min_ptx = 87, .shared_bytes = 99 * KIB},
    {.name = "sm_121", .products = "DGX Spark", .compute_capability = 121,
     .features = RTX_BLACKWELL, .min_ptx = 88, .shared_bytes = 99 * KIB},
    {.name = "sm_121f", .products = "DGX Spark", .compute_capability = 121, .suffix = 'f',
     .features = RTX_BLACKWELL_F, .min_ptx = 88, .shared_bytes = 99 * KIB},
    {.name = "sm_121a", .products = "DGX Spark", .compute_capability = 121, .suffix = 'a',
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
