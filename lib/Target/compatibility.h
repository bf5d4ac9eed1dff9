// Which GPUs run the code of which target.
#ifndef DOTPTX_TARGET_COMPATIBILITY_H
#define DOTPTX_TARGET_COMPATIBILITY_H

#include "Target/target.h"

// Whether PTX for `code` can be assembled for the chip of `gpu`.
bool target_runs_on(const Target *code, const Target *gpu);
// The same chip and variant under the number that another CUDA release gives it, or NULL.
const Target *target_renamed(const Target *target);
// The CUDA releases that know the target, as a phrase: "CUDA 12.9 or later".
const char *target_toolkits(const Target *target);

// The one target whose PTX runs on the most GPUs.
const Target *target_portable(void);
// Whether a fat binary for every GPU needs this target.
bool target_in_portable_fatbin(const Target *target);

#endif
