#include "IR/Dialects/tile_dialect.h"

#include "IR/Dialects/tt_dialect.h"
#include "IR/verify.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/CAPI/IR.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/DialectImplementation.h>
#include <mlir/Interfaces/ControlFlowInterfaces.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

using namespace mlir;
using namespace dotptx::tile;

static ParseResult parseBases(AsmParser &parser, SmallVector<uint32_t> &bases) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                        [&] { return parser.parseInteger(bases.emplace_back()); });
}

static void printBases(AsmPrinter &printer, ArrayRef<uint32_t> bases) { printer << '[' << bases << ']'; }

static LogicalResult verifyInC(Operation *op) {
  for (Type type :
       llvm::concat<Type>(SmallVector<Type>(op->getOperandTypes()), SmallVector<Type>(op->getResultTypes())))
    if (auto shaped = dyn_cast<ShapedType>(type)) {
      const char *fault = dotptx::tt::elementFault(shaped.getElementType());
      if (!fault && !isa<RankedTensorType, MemRefType>(type))
        fault = "it has no rank";
      if (!fault && isa<MemRefType>(type))
        type = RankedTensorType::get(shaped.getShape(), shaped.getElementType());
      if (fault || (fault = dotptx::tt::tensorFault(type)))
        return op->emitOpError("cannot use ") << shaped << ": " << fault;
    }
  const char *fault = tile_op_fault(wrap(op));
  return fault ? op->emitOpError(fault) : success();
}

#define GET_OP_CLASSES
#include "IR/TileOps.h.inc"

#include "IR/TileDialect.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "IR/TileAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "IR/TileTypes.cpp.inc"
#define GET_OP_CLASSES
#include "IR/TileOps.cpp.inc"

LogicalResult LayoutAttr::verify(function_ref<InFlightDiagnostic()> emitError, ArrayRef<uint32_t> reg,
                                 ArrayRef<uint32_t> lane, ArrayRef<uint32_t> warp) {
  if (reg.size() + lane.size() + warp.size() > 32)
    return emitError() << "a layout has at most 32 bases";
  return success();
}

LogicalResult TileDialect::verifyOperationAttribute(Operation *op, NamedAttribute mark) {
  const char *fault = mark_fault(wrap(op), mark.getName().data(), wrap(mark.getValue()));
  return fault ? op->emitOpError("cannot have the attribute ") << mark.getName() << ": " << fault : success();
}

namespace {
// Prints each layout once, at the top of the file.
struct Aliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;
  AliasResult getAlias(Attribute attribute, raw_ostream &name) const override {
    if (!isa<LayoutAttr>(attribute))
      return AliasResult::NoAlias;
    name << "layout";
    return AliasResult::FinalAlias;
  }
};
} // namespace

void TileDialect::initialize() {
  addInterfaces<Aliases>();
  addAttributes<LayoutAttr>();
  addTypes<TokenType, SignalsType>();
  addOperations<
#define GET_OP_LIST
#include "IR/TileOps.cpp.inc"
      >();
}
