#ifndef DOTPTX_RUNTIME_DEVICES_H
#define DOTPTX_RUNTIME_DEVICES_H

#include "Target/compatibility.h"

#include <dotptx/dotptx.h>

// The current GPU's best target.
dotptx_error *target_of_gpu(const Target **out);
// As dotptx_target_find, but a well-formed name of an unknown chip is no error.
dotptx_error *arch_find(const char *spelling, Arch *out);

#endif
