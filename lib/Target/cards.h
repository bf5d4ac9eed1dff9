// The products that time can be estimated for. A card is not a target: the H100 and the H200 share sm_90a.
#ifndef DOTPTX_TARGET_CARDS_H
#define DOTPTX_TARGET_CARDS_H

#include "Target/target.h"

// Products a cycle on one SM. Zero where there are no such tensor cores. An instruction with K doubled takes
// as long as the plain one, and so has twice these rates.
typedef struct {
  double f16, f16_into_f16, tf32, f64, int8, fp8, scaled_fp8, fp4;
} TensorRates;

// One design of SM. Latencies are in cycles.
typedef struct {
  TensorRates tensor;
  double warp_mma_share; // Of those rates, what mma.sync reaches.
  double f32_lanes, f64_lanes;
  double shared_bytes_a_cycle, l2_bytes_a_cycle;
  uint32_t l1_bytes; // With shared memory, which is cut from it.
  double shared_latency, mma_latency;
} Core;

typedef struct {
  const char *name, *target;
  const Core *core;
  uint32_t multiprocessors;
  // With idle tensor cores, and with busy ones on random data, where the power limit decides.
  double mhz, loaded_mhz;
  double l2_mib, l2_gb_per_s, dram_gb_per_s; // Rates that kernels reach, not nominal ones.
  double l2_latency, dram_latency;           // In cycles, of a load when nothing else runs.
  double launch_microseconds;                // What events around an empty kernel measure.
  const char *sources, *trust;
} Card;

extern const Card cards[];
extern const size_t card_count;

const Card *card_named(const char *name);         // In any letter case. NULL if there is none.
const Card *card_of_target(const Target *target); // The commonest with that chip. NULL if there is none.

#endif
