// Runs the compiler's passes on behalf of dotptx-opt's flags.
#ifndef DOTPTX_OPT_RUN_PASSES_H
#define DOTPTX_OPT_RUN_PASSES_H

#include <mlir-c/IR.h>

#ifdef __cplusplus
extern "C" {
#endif

// A flag stands for `count` of the compiler's passes, from `first` on. One that stands for none only
// validates.
typedef struct {
  const char *name, *summary;
  size_t first, count;
} PassFlag;

// Empty and 0 mean "as an earlier flag left it on the module".
typedef struct {
  const char *arch;
  uint32_t num_warps, num_stages;
  const unsigned *forced_mma, *forbidden_mma;
  size_t forced_count, forbidden_count;
  bool strict, remarks;
  uint32_t num_ctas;
  const char *enable, *disable, *distinct, *after;
} PassFlagOptions;

// False past the last flag.
bool get_pass_flag(size_t index, PassFlag *flag);
// False after a located error.
bool run_passes(const PassFlag *flag, const PassFlagOptions *options, MlirOperation module);

#ifdef __cplusplus
}
#endif

#endif
