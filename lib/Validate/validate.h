// What holds of a kernel after each pass, and so what the passes after it may rely on. docs/tile-ir.md lists
// it. Each op's own rules are its verifier's (IR/verify.c), which must have accepted the module.
#ifndef DOTPTX_VALIDATE_VALIDATE_H
#define DOTPTX_VALIDATE_VALIDATE_H

#include "IR/ops.h"

typedef struct {
  const char *pass; // That makes it true. It then stays true up to `emit`.
  const char *statement;
  Op (*find_break)(Compile *c,
                   Op module); // An op that breaks it, or null. It may rely on the rows before its own.
} Invariant;

extern const Invariant invariants[]; // In the order of the passes.
extern const size_t invariant_count;

#endif
