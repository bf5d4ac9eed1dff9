// The tt dialect, for the C++ glue only.
#ifndef DOTPTX_IR_DIALECTS_TT_DIALECT_H
#define DOTPTX_IR_DIALECTS_TT_DIALECT_H

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/Dialect.h>
#include <mlir/Interfaces/ControlFlowInterfaces.h>
#include <mlir/Interfaces/FunctionInterfaces.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "IR/TritonDialect.h.inc"
#include "IR/TritonEnums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "IR/TritonTypes.h.inc"

namespace dotptx::tt {

// Adds tt, and stand-ins for the dialects of which Triton uses only the barrier.
void registerDialect(mlir::DialectRegistry &registry);

// Empty for a scalar.
llvm::ArrayRef<int64_t> shapeOf(mlir::Type type);
// Equal but for layouts.
bool alike(mlir::Type a, mlir::Type b);
mlir::Type pointeesOf(mlir::Type pointers);
mlir::Type baseOf(mlir::Type blockPointer);
mlir::Type boolsLike(mlir::Type type);
bool haveOneShape(mlir::Operation *op);
bool haveOneElementType(mlir::Operation *op);

// Why a type is a tensor that no tile can be, or null.
const char *tensorFault(mlir::Type type);
// Why a type is no element that a kernel for an NVIDIA GPU may use, or null.
const char *elementFault(mlir::Type type);
mlir::LogicalResult verifyTensors(mlir::Operation *op);

template <typename Op> struct ValidTensors : mlir::OpTrait::TraitBase<Op, ValidTensors> {
  static mlir::LogicalResult verifyTrait(mlir::Operation *op) { return verifyTensors(op); }
};

template <typename Op>
void printShortOrGeneric(mlir::Operation *op, mlir::OpAsmPrinter &printer, llvm::StringRef /*dialect*/) {
  if (!Op(op).hasImpliedTypes())
    return printer.printGenericOp(op);
  printer << op->getName().getStringRef();
  Op(op).print(printer);
}

} // namespace dotptx::tt

#define GET_OP_CLASSES
#include "IR/TritonOps.h.inc"

#endif
