#include "Toolchain/assemble.h"
#include "expect.h"

static const char log[] =
    "ptxas info    : (C7510) Potential Performance Loss: wgmma.mma_async instructions are serialized\n"
    "ptxas warning : Too big maxrregcount value\n"
    "ptxas info    : Function properties for k2\n"
    "    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads\n"
    "ptxas info    : Used 8 registers, used 0 barriers\n"
    "ptxas info    : Function properties for k\n"
    "    232 bytes stack frame, 228 bytes spill stores, 224 bytes spill loads\n"
    "ptxas info    : Used 24 registers, used 0 barriers, 232 bytes cumulative stack size\n";

int main(void) {
  Arena arena = {0};
  Cubin cubin = {0};
  read_ptxas_log(&arena, log, "k", &cubin);
  EXPECT(cubin.registers == 24 && cubin.stack_bytes == 232);
  EXPECT(cubin.spill_store_bytes == 228 && cubin.spill_load_bytes == 224);
  EXPECT(cubin.notices.count == 2 && contains(cubin.notices.at[0], "serialized"));
  arena_free(&arena);
  return expect_status();
}
