// Making and destroying an MLIR context takes a third as long as compiling a small kernel, so each serves
// several compiles, one at a time.
#ifndef DOTPTX_DRIVER_CONTEXTS_H
#define DOTPTX_DRIVER_CONTEXTS_H

#include <mlir-c/Diagnostics.h>

typedef struct Context Context;

Context *context_borrow(MlirDiagnosticHandler handler, void *data);
MlirContext context_mlir(const Context *context);
// A context never frees a type, an attribute or a location. `work_bytes`, the memory that the compile took
// otherwise, stands in for what it has gathered.
void context_return(Context *context, size_t work_bytes);

#endif
