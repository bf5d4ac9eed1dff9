// The tile dialect, for the C++ glue only.
#ifndef DOTPTX_IR_DIALECTS_TILE_DIALECT_H
#define DOTPTX_IR_DIALECTS_TILE_DIALECT_H

#include <mlir/IR/Dialect.h>

#include "IR/TileDialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "IR/TileAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "IR/TileTypes.h.inc"

#endif
