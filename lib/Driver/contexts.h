// Making and destroying an MLIR context takes a third as long as compiling a small kernel, so each serves
// several compiles, one at a time.
#ifndef DOTPTX_DRIVER_CONTEXTS_H
#define DOTPTX_DRIVER_CONTEXTS_H

#include <mlir-c/Diagnostics.h>

typedef struct Context Context;

// Threads share it without a lock, which a fork could leave held. It starts as zeros.
typedef struct {
  _Atomic(Context *) at[4];
} SpareContexts;

// With no `spares`, a context is made and destroyed.
Context *context_borrow(SpareContexts *spares, MlirDiagnosticHandler handler, void *data);
MlirContext context_mlir(const Context *context);
// A context never frees a type, an attribute or a location. `work_bytes`, the memory that the compile took
// otherwise, stands in for what it has gathered.
void context_return(Context *context, size_t work_bytes);
void spare_contexts_free(SpareContexts *spares);

#endif
