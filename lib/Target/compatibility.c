#include "Target/compatibility.h"

#include "Support/text.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

static int chip(Arch arch) {
  const Target *row = arch_target((Arch){.number = arch.number});
  return row && row->renamed_to ? row->renamed_to : arch.number;
}

static bool is_same_family(Arch one, Arch other) { return chip(one) / 10 == chip(other) / 10; }

Arch arch_parse(const char *spelling) {
  enum { LOWEST = 10, HIGHEST = 9999 };
  const char *at = spelling + (strncasecmp(spelling, "sm_", 3) == 0 ? 3 : 0);
  Arch arch = {0};
  while (isdigit((unsigned char)*at) && arch.number <= HIGHEST)
    arch.number = 10 * arch.number + (*at++ - '0');
  if (*at == '.' && isdigit((unsigned char)at[1])) {
    arch.number = 10 * arch.number + (at[1] - '0');
    at += 2;
  }
  if (*at && strchr("aAfF", *at))
    arch.suffix = (char)tolower(*at++);
  return *at || arch.number < LOWEST || arch.number > HIGHEST ? (Arch){0} : arch;
}

const char *arch_name(Arena *arena, Arch arch) {
  return arena_format(arena, "sm_%d%c", arch.number, arch.suffix);
}

const Target *arch_target(Arch arch) {
  for (const Target *target = targets; target < targets + target_count; target++)
    if (target->compute_capability == arch.number && target->suffix == arch.suffix)
      return target;
  return NULL;
}

bool arch_is_same_chip(Arch one, Arch other) { return chip(one) == chip(other); }
int arch_rank(Arch arch) { return 3 * chip(arch) + (arch.suffix == 'a' ? 2 : arch.suffix == 'f'); }

const char *ptx_refusal(Arch code, Arch gpu) {
  if (chip(gpu) < chip(code))
    return "code never runs on a GPU older than its target";
  if (code.suffix == 'a' && chip(gpu) != chip(code))
    return "code with the suffix a runs on its own chip only";
  if (code.suffix == 'f' && !is_same_family(code, gpu))
    return "code with the suffix f runs in its own family only";
  return NULL;
}

static bool has_own_cubins(Arch arch) {
  const Target *target = arch_target((Arch){.number = arch.number});
  return target && target->own_cubins_only;
}

const char *cubin_refusal(Arch code, Arch gpu) {
  const char *refusal = ptx_refusal(code, gpu);
  if (refusal || chip(code) == chip(gpu))
    return refusal;
  if (!is_same_family(code, gpu))
    return "a cubin never crosses a major version";
  return has_own_cubins(code) || has_own_cubins(gpu) ? "a system on a chip shares no cubins with other GPUs"
                                                     : NULL;
}

const char *target_losses(Arena *arena, const Target *code, const Target *gpu) {
  // The features that decide a kernel's speed.
  static const struct {
    Feature feature;
    const char *words;
  } feature_names[] = {
      {FEAT_TCGEN05, "tcgen05 (MMA v5)"},
      {FEAT_TCGEN05_I8, "int8 on tcgen05"},
      {FEAT_TCGEN05_DOUBLE_K, "fp8 and fp4 at their full rate"},
      {FEAT_WGMMA, "wgmma (MMA v3)"},
      {FEAT_MMA_SCALED, "block-scaled MMA"},
      {FEAT_MMA_FP8, "fp8 MMA"},
      {FEAT_MMA_F64_M16, "the larger fp64 MMA"},
      {FEAT_MMA_AMPERE, "bf16, tf32 and fp64 MMA"},
      {FEAT_MMA_TURING, "mma.sync with ldmatrix (MMA v2)"},
      {FEAT_TMA, "TMA"},
      {FEAT_TENSORMAP_EDIT, "tensor maps made on the device"},
      {FEAT_CP_ASYNC, "asynchronous copies"},
      {FEAT_CVT_FP8, "fp8 conversions"},
      {FEAT_BF16_MATH, "bf16 arithmetic"},
  };
  Text losses = {.arena = arena};
  for (size_t i = 0; i < COUNT_OF(feature_names); i++)
    if (target_has(gpu, feature_names[i].feature) && !target_has(code, feature_names[i].feature))
      text_printf(&losses, "%s%s", losses.length ? ", " : "", feature_names[i].words);
  if (gpu->shared_bytes > code->shared_bytes)
    text_printf(&losses, "%s%u KiB of shared memory", losses.length ? ", " : "",
                (gpu->shared_bytes - code->shared_bytes) / 1024);
  return text_chars(&losses);
}

const Target *target_renamed(const Target *target) {
  for (const Target *other = targets; other < targets + target_count; other++)
    if (other != target && arch_rank(target_arch(other)) == arch_rank(target_arch(target)))
      return other;
  return NULL;
}

const Target *target_plain_variant(const Target *target) {
  return arch_target((Arch){.number = target->compute_capability});
}

uint32_t release_ptx_version(uint32_t release) {
  uint32_t major = release / 1000, minor = release % 1000 / 10;
  // The two numbers rise together, except that 12.6 brought no new PTX.
  return 10 * (major - 4) + minor - (major == 12 && minor >= 6);
}

bool release_knows(uint32_t release, const Target *target) {
  return release_ptx_version(release) >= target->min_ptx &&
         (!target->last_cuda || release / 1000 <= target->last_cuda);
}

const char *target_toolkits(const Target *target) {
  static const struct {
    uint32_t up_to_ptx;
    const char *if_kept, *if_dropped;
  } toolkits[] = {{80, "CUDA 12 or later", "CUDA 12"},
                  {87, "CUDA 12.8 or later", "CUDA 12.8 or 12.9"},
                  {88, "CUDA 12.9 or later", "CUDA 12.9"},
                  {90, "CUDA 13 or later", "CUDA 13"},
                  {UINT32_MAX, "CUDA 13.4 or later", "CUDA 13.4"}};
  size_t row = 0;
  while (target->min_ptx > toolkits[row].up_to_ptx)
    row++;
  return target->last_cuda ? toolkits[row].if_dropped : toolkits[row].if_kept;
}

const char *target_advice(const Target *target) {
  enum { LAST_OF_CUDA_12 = 12090, FIRST_OF_CUDA_13 = 13000 };
  if (release_knows(LAST_OF_CUDA_12, target) && target->last_cuda)
    return "install CUDA 12.9, or `pip install nvidia-cuda-nvcc-cu12`";
  return release_knows(FIRST_OF_CUDA_13, target)
             ? "install CUDA 13, or `pip install nvidia-cuda-nvcc`"
             : "install the newest CUDA, or `pip install --upgrade nvidia-cuda-nvcc`";
}

// Blackwell, by NVIDIA's notes on driver 595.71.05. No note says which driver is the first without the fault.
bool spoils_small_tensor_maps(int compute_capability) {
  return compute_capability >= 100 && compute_capability <= 121;
}

// Turing has the least shared memory, and every later GPU runs its instructions on tensor cores.
const Target *target_portable(void) { return target_parse("sm_75"); }

// Each chip's best variant, and the plain one of the newest family for the GPUs that do not exist yet.
bool target_in_portable_fatbin(const Target *target) {
  if (target->renamed_to)
    return false;
  int newest_family = targets[target_count - 1].compute_capability / 10 * 10;
  return target_best_variant(target) == target ||
         (target->compute_capability == newest_family && !target->suffix);
}
