#include "Target/cards.h"

#include "Target/compatibility.h"

#include <strings.h>

enum { KIB = 1024 };

// Rates are from NVIDIA's architecture white papers and the table of throughputs in its CUDA guide. GeForce
// chips add into f32 at half their rate. docs/estimate.md names the microbenchmarks behind the latencies.
// clang-format off
static const Core
    volta     = {{.f16 = 512, .f16_into_f16 = 512},
                 .warp_mma_share = 0.9, .f32_lanes = 64, .f64_lanes = 32,
                 .shared_bytes_a_cycle = 128, .l2_bytes_a_cycle = 64,
                 .l1_bytes = 128 * KIB, .shared_latency = 23, .mma_latency = 32},
    turing    = {{.f16 = 512, .f16_into_f16 = 512, .int8 = 1024},
                 .warp_mma_share = 1, .f32_lanes = 64, .f64_lanes = 2,
                 .shared_bytes_a_cycle = 64, .l2_bytes_a_cycle = 64,
                 .l1_bytes = 96 * KIB, .shared_latency = 23, .mma_latency = 18},
    a100      = {{.f16 = 1024, .f16_into_f16 = 1024, .tf32 = 512, .f64 = 64, .int8 = 2048},
                 .warp_mma_share = 0.96, .f32_lanes = 64, .f64_lanes = 32,
                 .shared_bytes_a_cycle = 128, .l2_bytes_a_cycle = 64,
                 .l1_bytes = 192 * KIB, .shared_latency = 29, .mma_latency = 25},
    ada       = {{.f16 = 512, .f16_into_f16 = 512, .tf32 = 256, .f64 = 2, .int8 = 1024, .fp8 = 1024,
                  .scaled_fp8 = 1024, .fp4 = 2048},
                 .warp_mma_share = 1, .f32_lanes = 128, .f64_lanes = 2,
                 .shared_bytes_a_cycle = 128, .l2_bytes_a_cycle = 64,
                 .l1_bytes = 128 * KIB, .shared_latency = 30, .mma_latency = 25},
    geforce   = {{.f16 = 256, .f16_into_f16 = 512, .tf32 = 128, .f64 = 2, .int8 = 1024, .fp8 = 512,
                  .scaled_fp8 = 1024, .fp4 = 2048},
                 .warp_mma_share = 1, .f32_lanes = 128, .f64_lanes = 2,
                 .shared_bytes_a_cycle = 128, .l2_bytes_a_cycle = 64,
                 .l1_bytes = 128 * KIB, .shared_latency = 30, .mma_latency = 33},
    orin      = {{.f16 = 1024, .f16_into_f16 = 1024, .tf32 = 512, .f64 = 2, .int8 = 2048},
                 .warp_mma_share = 0.96, .f32_lanes = 128, .f64_lanes = 2,
                 .shared_bytes_a_cycle = 128, .l2_bytes_a_cycle = 64,
                 .l1_bytes = 192 * KIB, .shared_latency = 29, .mma_latency = 25},
    hopper    = {{.f16 = 2048, .f16_into_f16 = 2048, .tf32 = 1024, .f64 = 128, .int8 = 4096, .fp8 = 4096},
                 .warp_mma_share = 0.65, .f32_lanes = 128, .f64_lanes = 64,
                 .shared_bytes_a_cycle = 128, .l2_bytes_a_cycle = 64,
                 .l1_bytes = 256 * KIB, .shared_latency = 29, .mma_latency = 22},
    blackwell = {{.f16 = 4096, .f16_into_f16 = 4096, .tf32 = 2048, .f64 = 64, .int8 = 8192, .fp8 = 8192,
                  .scaled_fp8 = 8192, .fp4 = 16384},
                 .warp_mma_share = 0.25, .f32_lanes = 128, .f64_lanes = 64,
                 .shared_bytes_a_cycle = 128, .l2_bytes_a_cycle = 82,
                 .l1_bytes = 256 * KIB, .shared_latency = 29, .mma_latency = 22};

#define SHEET "SMs, clock and L2 size from NVIDIA's data sheet; "
#define NOMINAL_DRAM "DRAM at 90% of its nominal rate; "
#define GUESSED_LOAD "; the loaded clock and the launch's cost are assumed"
#define RANKED_ONLY "On this card its choice among configurations has been checked, with 91 to 99% of the best measured speed, but its times have not."
#define UNCHECKED "Never compared with measurements on this card: use it to rank and to find the bound, not for absolute time."

// The first card of each chip is its commonest. Where L2 has a near and a far half, its latency is their mean.
const Card cards[] = {
    {"V100", "70", &volta, 80, .mhz = 1530, .loaded_mhz = 1400, .launch_microseconds = 4,
     .l2_mib = 6, .l2_gb_per_s = 2150, .dram_gb_per_s = 810, .l2_latency = 193, .dram_latency = 440,
     .sources = SHEET NOMINAL_DRAM "L2 and latencies after Jia et al., arXiv 1804.06826" GUESSED_LOAD, .trust = UNCHECKED},
    {"Xavier", "72", &volta, 8, .mhz = 1377, .loaded_mhz = 1377, .launch_microseconds = 8,
     .l2_mib = 0.5, .l2_gb_per_s = 300, .dram_gb_per_s = 123, .l2_latency = 193, .dram_latency = 800,
     .sources = SHEET NOMINAL_DRAM "L2 and latencies are assumed" GUESSED_LOAD, .trust = UNCHECKED},
    {"T4", "75", &turing, 40, .mhz = 1590, .loaded_mhz = 900, .launch_microseconds = 4,
     .l2_mib = 4, .l2_gb_per_s = 1270, .dram_gb_per_s = 288, .l2_latency = 236, .dram_latency = 480,
     .sources = SHEET NOMINAL_DRAM "L2's rate from TileSight, its latency from an RTX 2070 in gpu-arch-microbenchmark; "
                "DRAM's latency is assumed" GUESSED_LOAD, .trust = UNCHECKED},
    {"A100", "80", &a100, 108, .mhz = 1410, .loaded_mhz = 1200, .launch_microseconds = 4,
     .l2_mib = 40, .l2_gb_per_s = 5400, .dram_gb_per_s = 1700, .l2_latency = 300, .dram_latency = 552,
     .sources = SHEET "DRAM's rate from TileSight; L2's rate and the latencies from RRZE-HPC/gpu-benches; the loaded clock "
                "is fitted to PyTorch's AutoHeuristic timings; the launch's cost is assumed",
     .trust = RANKED_ONLY},
    {"A10", "86", &ada, 72, .mhz = 1695, .loaded_mhz = 1150, .launch_microseconds = 4,
     .l2_mib = 6, .l2_gb_per_s = 2000, .dram_gb_per_s = 540, .l2_latency = 220, .dram_latency = 500,
     .sources = SHEET NOMINAL_DRAM "L2 and latencies are assumed" GUESSED_LOAD, .trust = UNCHECKED},
    {"RTX3090", "86", &geforce, 82, .mhz = 1695, .loaded_mhz = 1695, .launch_microseconds = 4,
     .l2_mib = 6, .l2_gb_per_s = 2300, .dram_gb_per_s = 842, .l2_latency = 220, .dram_latency = 500,
     .sources = SHEET NOMINAL_DRAM "L2 and latencies are assumed" GUESSED_LOAD, .trust = UNCHECKED},
    {"Orin", "87", &orin, 16, .mhz = 1300, .loaded_mhz = 1300, .launch_microseconds = 8,
     .l2_mib = 4, .l2_gb_per_s = 600, .dram_gb_per_s = 184, .l2_latency = 220, .dram_latency = 800,
     .sources = SHEET NOMINAL_DRAM "L2 and latencies are assumed" GUESSED_LOAD, .trust = UNCHECKED},
    {"RTX4090", "89", &geforce, 128, .mhz = 2520, .loaded_mhz = 2520, .launch_microseconds = 3,
     .l2_mib = 72, .l2_gb_per_s = 5200, .dram_gb_per_s = 907, .l2_latency = 285, .dram_latency = 571,
     .sources = SHEET NOMINAL_DRAM "L2's rate is an L40's in RRZE-HPC/gpu-benches; latencies from "
                "HPMLL/NVIDIA-Hopper-Benchmark" GUESSED_LOAD, .trust = UNCHECKED},
    {"L4", "89", &ada, 58, .mhz = 2040, .loaded_mhz = 1000, .launch_microseconds = 4,
     .l2_mib = 48, .l2_gb_per_s = 2100, .dram_gb_per_s = 270, .l2_latency = 285, .dram_latency = 571,
     .sources = SHEET NOMINAL_DRAM "L2's rate is scaled from the L40's; latencies are the RTX 4090's" GUESSED_LOAD,
     .trust = UNCHECKED},
    {"L40S", "89", &ada, 142, .mhz = 2520, .loaded_mhz = 1700, .launch_microseconds = 4,
     .l2_mib = 96, .l2_gb_per_s = 5200, .dram_gb_per_s = 778, .l2_latency = 285, .dram_latency = 571,
     .sources = SHEET NOMINAL_DRAM "L2's rate is an L40's in RRZE-HPC/gpu-benches; latencies are the RTX 4090's"
                GUESSED_LOAD, .trust = UNCHECKED},
    {"H100", "90", &hopper, 132, .mhz = 1980, .loaded_mhz = 1400, .launch_microseconds = 3.2,
     .l2_mib = 50, .l2_gb_per_s = 9200, .dram_gb_per_s = 3000, .l2_latency = 340, .dram_latency = 655,
     .sources = SHEET NOMINAL_DRAM "latencies from RRZE-HPC/gpu-benches and HPMLL/NVIDIA-Hopper-Benchmark; "
                "L2's rate, the loaded clock and the launch's cost are the H200's",
     .trust = RANKED_ONLY},
    {"H200", "90", &hopper, 132, .mhz = 1980, .loaded_mhz = 1400, .launch_microseconds = 3.2,
     .l2_mib = 50, .l2_gb_per_s = 9200, .dram_gb_per_s = 4200, .l2_latency = 340, .dram_latency = 655,
     .sources = SHEET "rates from TileSight; the latencies are the H100's; the loaded clock and the "
                "launch's cost are fitted to dotptx's own timings",
     .trust = "Compared with measured matmuls and attention on this card, times were off by 6% on average, and by 17% at worst."},
    {"B200", "100", &blackwell, 148, .mhz = 1965, .loaded_mhz = 1350, .launch_microseconds = 4,
     .l2_mib = 126, .l2_gb_per_s = 20200, .dram_gb_per_s = 7200, .l2_latency = 400, .dram_latency = 795,
     .sources = SHEET "L2's rate from TileSight; DRAM's rate and latency from SemiAnalysis's "
                "microbench-blackwell; L2's latency is assumed" GUESSED_LOAD,
     .trust = "Compared only with single blocks of a matmul on this card, where times were off by 8 to 15%. Whole grids are unchecked."},
    {"B300", "103", &blackwell, 148, .mhz = 1965, .loaded_mhz = 1350, .launch_microseconds = 4,
     .l2_mib = 126, .l2_gb_per_s = 20200, .dram_gb_per_s = 7200, .l2_latency = 400, .dram_latency = 795,
     .sources = "The B200's figures, so its faster fp4 and exponentials and its slower f64 are not seen",
     .trust = UNCHECKED},
    {"Rubin", "107", &blackwell, 224, .mhz = 2380, .loaded_mhz = 1800, .launch_microseconds = 4,
     .l2_mib = 126, .l2_gb_per_s = 37000, .dram_gb_per_s = 19800, .l2_latency = 480, .dram_latency = 960,
     .sources = "SMs from NVIDIA's announcement, and the clock from its rate for fp4; " NOMINAL_DRAM
                "the SM, L2 and latencies are scaled from the B200's" GUESSED_LOAD, .trust = UNCHECKED},
    {"Thor", "110", &blackwell, 20, .mhz = 1575, .loaded_mhz = 1300, .launch_microseconds = 6,
     .l2_mib = 32, .l2_gb_per_s = 1500, .dram_gb_per_s = 246, .l2_latency = 400, .dram_latency = 900,
     .sources = SHEET NOMINAL_DRAM "L2 and latencies are assumed" GUESSED_LOAD, .trust = UNCHECKED},
    {"RTX5090", "120", &geforce, 170, .mhz = 2407, .loaded_mhz = 2407, .launch_microseconds = 3,
     .l2_mib = 96, .l2_gb_per_s = 7300, .dram_gb_per_s = 1600, .l2_latency = 350, .dram_latency = 740,
     .sources = SHEET "rates from TileSight; DRAM's latency from FlashGPU-Sim; L2's is assumed" GUESSED_LOAD,
     .trust = UNCHECKED},
    {"GB10", "121", &ada, 48, .mhz = 2400, .loaded_mhz = 2100, .launch_microseconds = 4,
     .l2_mib = 24, .l2_gb_per_s = 2000, .dram_gb_per_s = 246, .l2_latency = 350, .dram_latency = 900,
     .sources = SHEET NOMINAL_DRAM "L2 and latencies are assumed" GUESSED_LOAD, .trust = UNCHECKED},
};
// clang-format on
const size_t card_count = sizeof cards / sizeof cards[0];

const Card *card_named(const char *name) {
  for (const Card *card = cards; card < cards + card_count; card++)
    if (strcasecmp(name, card->name) == 0)
      return card;
  return NULL;
}

const Card *card_of_target(const Target *target) {
  for (const Card *card = cards; card < cards + card_count; card++)
    if (arch_is_same_chip(arch_parse(card->target), arch_parse(target->name)))
      return card;
  return NULL;
}
