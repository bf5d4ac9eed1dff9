#ifndef DOTPTX_OPT_READINESS_H
#define DOTPTX_OPT_READINESS_H

#include "IR/compile.h"

// Whether the module is at the stage that passes[pass] expects. False after a located error.
bool is_ready_for(Compile *c, size_t pass, MlirOperation module);

#endif
