// What the validator asks of place-sync.
#ifndef DOTPTX_TRANSFORMS_MEMORY_PLACE_SYNC_H
#define DOTPTX_TRANSFORMS_MEMORY_PLACE_SYNC_H

#include "IR/ops.h"

// An access to shared or tensor memory before which place-sync would add a barrier or a fence; or null.
Op op_that_lacks_barrier(Compile *c, Op func);

#endif
