#ifndef DOTPTX_DRIVER_PASSES_H
#define DOTPTX_DRIVER_PASSES_H

#include "Validate/validate.h"

extern const Pass passes[]; // In order. The last is `emit`, whose result is in the llvm and nvvm dialects.
extern const size_t pass_count;

size_t pass_number(const char *name); // pass_count if there is no such pass.

typedef struct {
  const Invariant *invariant; // NULL if all hold.
  Op culprit;
} Breach;

// The first invariant that should hold after passes[last], and does not.
Breach find_breach(Compile *c, Op module, size_t last);
// Runs every op's verifier, and then looks for a breach. False after a located error of that kind.
bool validate_after(Compile *c, Op module, size_t last, FailKind kind);

#endif
