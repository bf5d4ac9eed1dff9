// The verifiers of the tile dialect, which MLIR calls through the glue. Each returns what is wrong, or NULL.
#ifndef DOTPTX_IR_VERIFY_H
#define DOTPTX_IR_VERIFY_H

#include <mlir-c/IR.h>

#ifdef __cplusplus
extern "C" {
#endif

// The op already has the operands, results and attributes that Tile.td declares.
const char *tile_op_fault(MlirOperation op);
// For a `tile.` attribute on an op of any dialect.
const char *mark_fault(MlirOperation op, const char *name, MlirAttribute value);

#ifdef __cplusplus
}
#endif

#endif
