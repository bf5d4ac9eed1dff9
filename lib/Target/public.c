#include "Target/public.h"

#include "Target/cards.h"
#include "Target/compatibility.h"

#include <pthread.h>

static dotptx_target *public_targets; // Parallel to `targets`, and never freed.

static void describe_targets(void) {
  static Arena arena;
  public_targets = NEW(&arena, dotptx_target, target_count);
  for (size_t i = 0; i < target_count; i++) {
    const Target *row = &targets[i];
    int *versions = NEW(&arena, int, MAX_MMA_VERSIONS);
    public_targets[i] = (dotptx_target){
        .name = row->name,
        .products = row->products,
        .compute_capability = row->compute_capability,
        .versions = versions,
        .version_count = target_mma_versions(row, versions),
        .shared_bytes = row->shared_bytes,
        .tmem_columns = row->tmem_columns,
        .min_ptx_version = row->min_ptx,
        .is_default = target_best_variant(row) == row,
        .in_portable_fatbin = target_in_portable_fatbin(row),
        .other_name = target_renamed(row) ? &public_targets[target_renamed(row) - targets] : NULL,
        .has_tma = target_has(row, FEAT_TMA),
        .reserved_shared_bytes = row->sm->shared_bytes - row->shared_bytes,
        .max_warps_per_sm = row->sm->warps};
  }
}

const dotptx_target *dotptx_target_at(size_t index) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, describe_targets);
  return index < target_count ? &public_targets[index] : NULL;
}

const dotptx_target *target_public(const Target *row) {
  return row ? dotptx_target_at((size_t)(row - targets)) : NULL;
}

static dotptx_card *public_cards; // Parallel to `cards`, and never freed.

static void describe_cards(void) {
  static Arena arena;
  public_cards = NEW(&arena, dotptx_card, card_count);
  for (size_t i = 0; i < card_count; i++) {
    const Card *row = &cards[i];
    const Target *target = target_parse(row->target);
    public_cards[i] =
        (dotptx_card){.name = row->name,
                      .target = target_public(target),
                      .is_default = card_of_target(target) == row,
                      .multiprocessors = row->multiprocessors,
                      .mhz = row->mhz,
                      .loaded_mhz = row->loaded_mhz,
                      .f16_tflops = 2 * row->core->tensor.f16 * row->multiprocessors * row->mhz / 1e6,
                      .dram_gb_per_s = row->dram_gb_per_s,
                      .l2_gb_per_s = row->l2_gb_per_s,
                      .l2_bytes = (uint64_t)(row->l2_mib * (1 << 20)),
                      .l2_latency = row->l2_latency,
                      .dram_latency = row->dram_latency,
                      .launch_microseconds = row->launch_microseconds,
                      .sources = row->sources,
                      .trust = row->trust};
  }
}

const dotptx_card *dotptx_card_at(size_t index) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, describe_cards);
  return index < card_count ? &public_cards[index] : NULL;
}

// By name, because a program may hold the runtime library as well as this one.
const Target *target_row(const dotptx_target *target) { return arch_target(arch_parse(target->name)); }

const char *dotptx_target_advice(const dotptx_target *target) { return target_advice(target_row(target)); }
