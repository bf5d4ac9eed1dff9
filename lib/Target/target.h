// What each GPU can do. Nothing outside this folder compares compute capabilities.
#ifndef DOTPTX_TARGET_TARGET_H
#define DOTPTX_TARGET_TARGET_H

#include "Target/isa.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Each MMA feature means "runs on tensor cores", which is more than "ptxas accepts it".
typedef enum {
  FEAT_MMA_VOLTA = 1 << 0,        // mma.sync m8n8k4 on f16: 7.x
  FEAT_MMA_TURING = 1 << 1,       // mma.sync m16n8k8 on f16, m8n8k16 on int8: 7.5 on
  FEAT_MMA_AMPERE = 1 << 2,       // m16n8k16 and m16n8k32; bf16, tf32, fp64 m8n8k4: 8.0 on
  FEAT_MMA_FP8 = 1 << 3,          // mma.sync on e4m3 and e5m2: 8.9 and 12.x
  FEAT_MMA_F64_M16 = 1 << 4,      // fp64 m16n8k16 as one instruction: 9.0
  FEAT_MMA_SCALED = 1 << 5,       // block-scaled mma.sync: 12.x with a or f
  FEAT_WGMMA = 1 << 6,            // sm_90a
  FEAT_TCGEN05 = 1 << 7,          // 10.x and 11.0 with a or f
  FEAT_TCGEN05_I8 = 1 << 8,       // kind::i8: sm_100a, sm_101a, sm_110a
  FEAT_DEPENDENT_LAUNCH = 1 << 9, // griddepcontrol: 9.0 on
  FEAT_CP_ASYNC = 1 << 10,        // 8.0 on
  FEAT_BF16 = 1 << 11,      // conversions from f32 and fma; min.NaN, redux.sync, f16x2 conversion: 8.0 on
  FEAT_BF16_MATH = 1 << 12, // bf16 add, mul, comparisons, atomics: 9.0 on
  FEAT_CVT_FP8 = 1 << 13,   // 8.9 on
  FEAT_STMATRIX = 1 << 14,  // 9.0 on
  FEAT_TMA = 1 << 15,       // also mbarrier.try_wait, elect.sync and fence.proxy.async: 9.0 on
  FEAT_TENSORMAP_EDIT = 1 << 16,  // tensormap.replace: 9.0 on with a or f
  FEAT_TMA_LOCAL_ONLY = 1 << 17,  // TMA into .shared::cluster is emulated, so use .shared::cta: 12.x
  FEAT_VECTOR_ATOMICS = 1 << 18,  // atom.v2/v4: 9.0 on
  FEAT_CACHE_POLICY = 1 << 19,    // L2 cache hints: 8.0 on
  FEAT_TRADE_REGISTERS = 1 << 20, // setmaxnreg: 9.0 on with a or f
  FEAT_CLUSTERS = 1 << 21,        // 9.0 on
  FEAT_LDMATRIX = 1 << 22,        // 7.5 on
  FEAT_TMA_GATHER = 1 << 23,      // tile::gather4: 10.0 on
  FEAT_TMA_SCATTER = 1 << 24,     // tile::scatter4: 10.x and 11.0 with a or f
  FEAT_LAUNCH_CONTROL = 1 << 25,  // clusterlaunchcontrol: 10.0 on
  FEAT_LAUNCH_CONTROL_FOR_CLUSTER = 1 << 26, // Its answer is multicast: 10.0 on with a or f
  // These three are 10.7's, with a or f.
  FEAT_TCGEN05_DOUBLE_K = 1 << 27,    // fp8 and fp4 with 64 bytes along K.
  FEAT_TCGEN05_MORE_SCALES = 1 << 28, // ue5m3, and ue4m3 for blocks of 32.
  FEAT_TCGEN05_SPARSITY_V1 = 1 << 29, // An fp4 MMA's descriptor must say so, even if it is dense.
  FEAT_F32_PAIRS = 1 << 30, // add, mul and fma on f32x2 are one instruction: 10.x and 11.0 with a or f
} Feature;

// What the blocks on one multiprocessor share.
typedef struct {
  uint32_t warps, blocks;
  uint32_t shared_bytes; // What a block cannot have of this, the driver keeps for each block.
  uint32_t shared_unit;  // A block gets a multiple of this.
} Multiprocessor;

typedef struct {
  const char *name;       // "sm_120a"
  const char *products;   // "RTX 50"
  int compute_capability; // 120; for printing and for naming files, never for deciding.
  char suffix;            // 'a', 'f' or 0
  uint32_t features;
  uint32_t min_ptx;      // The lowest .version that knows this target, times ten.
  uint32_t shared_bytes; // Per block.
  uint32_t tmem_columns; // 0 without tensor memory.
  const Multiprocessor *sm;
  uint32_t last_cuda;   // The last major release that knows this target, or 0 while the newest does.
  int renamed_to;       // The compute capability that later releases give the same chip, or 0.
  const char *stand_in; // If LLVM or an assembler does not know the name: the nearest row that they do.
  bool own_cubins_only; // A system on a chip: it shares no machine code with the rest of its family.
} Target;

extern const Target targets[];
extern const size_t target_count;

static inline bool target_has(const Target *target, uint32_t features) {
  return (target->features & features) == features;
}

// Reads any spelling of a target but "native" and "portable". NULL if there is no such target.
const Target *target_parse(const char *spelling);
// The row of the same chip with the most features: sm_120a for sm_120.
const Target *target_best_variant(const Target *target);

// What tcgen05.alloc must ask for, to get so many columns.
uint32_t target_tmem_allocation(const Target *target, uint32_t columns);

enum { FMA_VERSION = 0, MAX_MMA_VERSIONS = 32 }; // A set of versions is the bits of a word.
// Those that use tensor cores, best first. Returns how many.
size_t target_mma_versions(const Target *target, int versions[MAX_MMA_VERSIONS]);

#endif
