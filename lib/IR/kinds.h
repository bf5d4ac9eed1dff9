// Which op an MLIR operation is. ops.def has a row for each that the passes know.
#ifndef DOTPTX_IR_KINDS_H
#define DOTPTX_IR_KINDS_H

#include <mlir-c/IR.h>

typedef MlirOperation Op;
typedef MlirValue Value;

typedef enum {
  OP_UNKNOWN,
#define OP(kind, name, class) OP_##kind,
#include "IR/ops.def"
#undef OP
  OP_KINDS
} OpKind;

typedef enum {
  CLASS_EFFECT,      // Touches memory, or ends a block.
  CLASS_CONTROL,     // Runs its regions.
  CLASS_PURE,        // No effects; nor have the two below.
  CLASS_ELEMENTWISE, // Each element depends on the same element of each operand.
  CLASS_VIEW,        // The same elements in another shape or order.
} OpClass;

OpKind kind_of(Op op); // OP_UNKNOWN also for a null op.
const char *op_name(OpKind kind);
OpClass class_of_kind(OpKind kind); // Foreign code may be purer than this: see class_of.

#endif
