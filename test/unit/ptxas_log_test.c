#include "Toolchain/log.h"
#include "Toolchain/provider.h"
#include "expect.h"

static const char log[] =
    "ptxas info    : (C7510) Potential Performance Loss: wgmma.mma_async instructions are serialized\n"
    "ptxas warning : Too big maxrregcount value\n"
    "ptxas info    : Function properties for k2\n"
    "    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads\n"
    "ptxas info    : Used 8 registers, used 0 barriers\n"
    "ptxas info    : Function properties for k\n"
    "    232 bytes stack frame, 228 bytes spill stores, 224 bytes spill loads\n"
    "ptxas info    : Used 24 registers, used 0 barriers, 232 bytes cumulative stack size, 400 bytes smem\n";

static const char *defect(uint32_t release, uint32_t build) {
  return release_defect((ProviderFacts){NULL, release, build});
}

static const char *caution(uint32_t release, uint32_t build, const char *target) {
  return release_caution((ProviderFacts){NULL, release, build}, target_parse(target));
}

int main(void) {
  Arena arena = {0};
  LoggedUsage usage;
  EXPECT(log_read_usage(&arena, log, "k", &usage) && usage.static_shared_bytes == 400);
  EXPECT(usage.spill_store_bytes == 228 && usage.spill_load_bytes == 224);
  EXPECT(log_read_usage(&arena, log, "k2", &usage) && !usage.static_shared_bytes && !usage.spill_store_bytes);
  EXPECT(!log_read_usage(&arena, log, "k3", &usage) && strcmp(log_first_spill(&arena, log), "k") == 0);
  Strings notices = log_notices(&arena, log);
  EXPECT(notices.count == 2 && contains(notices.at[0], "serialized"));
  EXPECT(strcmp(log_excerpt(&arena, log), "\n  ptxas warning : Too big maxrregcount value") == 0);

  Diagnosis diagnosis =
      log_classify("ptxas k.ptx, line 7; error   : Not a name of any known instruction: 'x'\n");
  EXPECT(diagnosis.kind == DOTPTX_BAD_PTX && diagnosis.line == 7);
  EXPECT(log_classify("ptxas fatal   : Value 'sm_70' is not defined for option 'gpu-name'").kind ==
         DOTPTX_ASSEMBLER_MISMATCH);
  EXPECT(log_classify("ptxas fatal   : Register allocation failed with register count of '24'").kind ==
         DOTPTX_OUT_OF_REGISTERS);
  EXPECT(log_classify("\x01\xff").kind == DOTPTX_ASSEMBLER_CRASHED);

  EXPECT(defect(11070, 99) && defect(12030, 103) && !defect(12030, 107) && !defect(11080, 89));
  EXPECT(caution(12060, 77, "90") && !caution(12060, 85, "90") && !caution(12040, 131, "89"));
  arena_free(&arena);
  return expect_status();
}
