// Contexts, types and attributes for C.
#include "IR/glue.h"

#include "IR/Dialects/tile_dialect.h"
#include "IR/Dialects/tt_dialect.h"

#include <llvm/IR/Module.h>
#include <mlir-c/Dialect/Arith.h>
#include <mlir-c/Dialect/ControlFlow.h>
#include <mlir-c/Dialect/Func.h>
#include <mlir-c/Dialect/Math.h>
#include <mlir-c/Dialect/SCF.h>
#include <mlir-c/Dialect/UB.h>
#include <mlir/CAPI/IR.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>

using namespace mlir;
using namespace dotptx;

void ir_register_dialects(MlirDialectRegistry registry) {
  // Through handles, because the dialects' own headers take long to compile.
  for (MlirDialectHandle dialect :
       {mlirGetDialectHandle__arith__(), mlirGetDialectHandle__cf__(), mlirGetDialectHandle__func__(),
        mlirGetDialectHandle__math__(), mlirGetDialectHandle__scf__(), mlirGetDialectHandle__ub__()})
    mlirDialectHandleInsertDialect(dialect, registry);
  DialectRegistry &dialects = *unwrap(registry);
  tt::registerDialect(dialects);
  dialects.insert<tile::TileDialect>();
  registerBuiltinDialectTranslation(dialects);
  registerLLVMDialectTranslation(dialects);
  registerNVVMDialectTranslation(dialects);
}

MlirContext ir_create_context(void) {
  DialectRegistry registry;
  ir_register_dialects(wrap(&registry));
  auto *context = new MLIRContext(registry, MLIRContext::Threading::DISABLED);
  context->loadAllAvailableDialects();
  context->printOpOnDiagnostic(false);
  return wrap(context);
}

void ir_adopt_functions(MlirOperation module) {
  Dialect *func = unwrap(module)->getContext()->getLoadedDialect("func");
  if (!func)
    return;
  unwrap(module)->walk([&](Operation *op) {
    StringRef name = op->getName().stripDialect();
    if (op->getDialect() != func || !llvm::is_contained({"func", "call", "return"}, name))
      return;
    op->getContext()->loadDialect<tt::TritonDialect>();
    OperationState state(op->getLoc(), ("tt." + name).str(), op->getOperands(), op->getResultTypes(),
                         op->getAttrDictionary().getValue());
    for (Region &region : op->getRegions())
      state.addRegion()->takeBody(region);
    op->replaceAllUsesWith(OpBuilder(op).create(state));
    op->erase();
  });
}

static bool verifyInputTypes(Operation *op, TypeRange types) {
  for (Type type : types) {
    const char *fault = tt::tensorFault(type);
    if (auto tensor = dyn_cast<RankedTensorType>(type); !fault && tensor)
      fault = tensor.getEncoding() ? "TTIR has no encodings" : tt::elementFault(tensor.getElementType());
    else if (!fault && !isa<tt::DescriptorType, tt::BlockPointerType>(type))
      fault = tt::elementFault(type);
    if (fault) {
      op->emitOpError("cannot use ") << type << ": " << fault;
      return false;
    }
  }
  return true;
}

static bool verifyInput(Operation *op) {
  if (!op->isRegistered()) {
    // Barriers in generic syntax, which the parser cannot rename.
    if (op->getName().stripDialect() != "barrier" || op->getNumResults() || op->getNumRegions() ||
        op->getNumSuccessors() || !op->getNextNode()) {
      op->emitOpError("is not part of TTIR");
      return false;
    }
    OpBuilder builder(op);
    tt::BarrierOp::create(builder, op->getLoc());
    op->erase();
    return true;
  }
  for (Region &region : op->getRegions())
    for (Block &block : region)
      if (!verifyInputTypes(op, block.getArgumentTypes()))
        return false;
  return verifyInputTypes(op, op->getResultTypes());
}

bool ir_verify_input(MlirOperation module) {
  auto visit = [](Operation *op) { return WalkResult(success(verifyInput(op))); };
  return !unwrap(module)->walk(visit).wasInterrupted();
}

LLVMModuleRef ir_translate(MlirOperation module, LLVMContextRef context, bool verifies) {
  return llvm::wrap(
      translateModuleToLLVMIR(unwrap(module), *llvm::unwrap(context), "LLVMDialectModule", !verifies)
          .release());
}

bool ir_type_is_pointer(MlirType type) { return isa<tt::PointerType>(unwrap(type)); }

bool ir_type_is_block_pointer(MlirType type) { return isa<tt::BlockPointerType>(unwrap(type)); }

MlirType ir_pointer_pointee(MlirType pointer) { return wrap(tt::pointeesOf(unwrap(pointer))); }

MlirType ir_pointer_type(MlirType pointee) {
  return wrap(tt::PointerType::get(unwrap(pointee).getContext(), unwrap(pointee)));
}

bool ir_type_is_descriptor(MlirType type) { return isa<tt::DescriptorType>(unwrap(type)); }

MlirType ir_descriptor_block(MlirType descriptor) {
  return wrap(cast<tt::DescriptorType>(unwrap(descriptor)).getBlock());
}

bool ir_descriptor_is_unsigned(MlirType descriptor) {
  return cast<tt::DescriptorType>(unwrap(descriptor)).getIsUnsigned();
}

MlirType ir_token_type(MlirContext context) { return wrap(tile::TokenType::get(unwrap(context))); }

MlirType ir_signals_type(MlirContext context) { return wrap(tile::SignalsType::get(unwrap(context))); }

void ir_splice_operands(MlirOperation op, int first, int removed, int count, const MlirValue *values) {
  SmallVector<Value> storage;
  unwrap(op)->setOperands(first, removed, unwrapList(count, values, storage));
}

MlirAttribute ir_layout_attr(MlirContext context, const uint8_t counts[3], const uint32_t *bases) {
  ArrayRef<uint32_t> reg(bases, counts[0]), lane(reg.end(), counts[1]), warp(lane.end(), counts[2]);
  return wrap(tile::LayoutAttr::get(unwrap(context), reg, lane, warp));
}

bool ir_layout_read(MlirAttribute attribute, uint8_t counts[3], uint32_t *bases) {
  auto layout = dyn_cast_or_null<tile::LayoutAttr>(unwrap(attribute));
  if (!layout)
    return false;
  for (ArrayRef<uint32_t> list : {layout.getReg(), layout.getLane(), layout.getWarp()}) {
    *counts++ = uint8_t(list.size());
    bases = llvm::copy(list, bases);
  }
  return true;
}

void ir_emit_remark(MlirLocation loc, const char *message) { emitRemark(unwrap(loc), message); }
