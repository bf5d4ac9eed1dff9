// The passes on tile-level IR, in the order in which they run. Each leaves its whole result in the IR.
#ifndef DOTPTX_TRANSFORMS_PASSES_H
#define DOTPTX_TRANSFORMS_PASSES_H

#include "IR/compile.h"

bool import(Compile *c, MlirOperation module);
bool split_program(Compile *c, MlirOperation module);
bool split_pointers(Compile *c, MlirOperation module);
bool guard_signs(Compile *c, MlirOperation module);
bool select_mma(Compile *c, MlirOperation module);
bool promote_tma(Compile *c, MlirOperation module);
bool stage(Compile *c, MlirOperation module);
bool assign_layouts(Compile *c, MlirOperation module);
bool steal_work(Compile *c, MlirOperation module);
bool pipeline(Compile *c, MlirOperation module);
bool plan_memory(Compile *c, MlirOperation module);
bool place_sync(Compile *c, MlirOperation module);

#endif
