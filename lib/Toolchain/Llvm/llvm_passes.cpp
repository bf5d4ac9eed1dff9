#include "Toolchain/Llvm/llvm_passes.h"

#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/CodeGen/MachineFunctionPass.h>
#include <llvm/CodeGen/MachineRegisterInfo.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/PassInfo.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/IPO.h>
#include <llvm/Transforms/IPO/AlwaysInliner.h>
#include <llvm/Transforms/IPO/GlobalDCE.h>
#include <llvm/Transforms/Scalar.h>

namespace llvm {
ModulePass *createNVVMReflectPass(unsigned smVersion); // NVPTX installs no header.
} // namespace llvm

using namespace llvm;

void llvm_inline_libraries(LLVMModuleRef module, LLVMTargetMachineRef machine, unsigned compute_capability,
                           bool flush_subnormals) {
  Module &code = *unwrap(module);
  code.setModuleFlag(Module::Override, "nvvm-reflect-ftz", static_cast<uint32_t>(flush_subnormals));
  TargetIRAnalysis costs = reinterpret_cast<TargetMachine *>(machine)->getTargetIRAnalysis();
  legacy::PassManager reflect, inliner;
  reflect.add(createNVVMReflectPass(compute_capability));
  reflect.run(code);

  // Tidy each function once, before it is copied for every element of a tile.
  legacy::FunctionPassManager tidy(&code);
  tidy.add(createTargetTransformInfoWrapperPass(costs));
  tidy.add(createSROAPass(/*PreserveCFG=*/false));
  tidy.add(createInstSimplifyLegacyPass());
  tidy.add(createCFGSimplificationPass());
  tidy.doInitialization();
  for (Function &function : code) {
    if (function.hasLinkOnceODRLinkage()) {
      function.setLinkage(GlobalValue::InternalLinkage);
      tidy.run(function);
    }
  }
  tidy.doFinalization();

  inliner.add(createTargetTransformInfoWrapperPass(costs));
  inliner.add(createAlwaysInlinerLegacyPass());
  inliner.add(createGlobalDCEPass());
  inliner.run(code);
}

namespace {
// Instruction selection takes more than linear time in a block's length.
struct CutLongBlocks : FunctionPass {
  static inline char id;
  CutLongBlocks() : FunctionPass(id) {}

  // Selection folds these into their users, and sees one block at a time.
  static bool isPartOfNext(const Instruction &done) {
    return isa<PHINode, AllocaInst, CastInst, CmpInst, GetElementPtrInst, InsertElementInst,
               ExtractElementInst, ExtractValueInst>(done) ||
           done.getType()->isAggregateType() || done.getType()->isVectorTy() ||
           done.getOpcode() == Instruction::FMul;
  }

  bool runOnFunction(Function &function) override {
    constexpr unsigned longest = 4000;
    SmallVector<Instruction *> cuts;
    for (BasicBlock &block : function) {
      unsigned length = 0;
      for (Instruction &instruction : block) {
        if (++length <= longest || instruction.isTerminator() || isPartOfNext(instruction))
          continue;
        cuts.push_back(instruction.getNextNode());
        length = 0;
      }
    }
    for (Instruction *first : reverse(cuts)) // So that each instruction moves once.
      first->getParent()->splitBasicBlock(first);
    return !cuts.empty();
  }
};

// Each input of inline assembly is a copy, and the coalescer visits all uses of a register for each of its
// copies. Those of a register with many uses are therefore removed before it runs.
struct ForwardCopies : MachineFunctionPass {
  static inline char id;
  ForwardCopies() : MachineFunctionPass(id) {}

  static bool forward(MachineRegisterInfo &registers, MachineInstr &copy) {
    constexpr unsigned fewUses = 256;
    Register to = copy.getOperand(0).getReg(), from = copy.getOperand(1).getReg();
    if (!to.isVirtual() || !from.isVirtual() || registers.getRegClass(to) != registers.getRegClass(from) ||
        !registers.hasOneUse(to))
      return false;
    MachineOperand &use = *registers.use_begin(to);
    if (!use.getParent()->isInlineAsm() || use.isTied() || registers.hasAtMostUserInstrs(from, fewUses))
      return false;
    use.setReg(from);
    use.setIsKill(false);
    copy.eraseFromParent();
    return true;
  }

  bool runOnMachineFunction(MachineFunction &function) override {
    bool changed = false;
    for (MachineBasicBlock &block : function)
      for (MachineInstr &instruction : make_early_inc_range(block))
        changed |= instruction.isFullCopy() && forward(function.getRegInfo(), instruction);
    return changed;
  }
};

// A pass that is never added does not ask for its analyses either.
struct Sieve : legacy::PassManager {
  bool (*isIdle)(const char *);

  explicit Sieve(bool (*isIdle)(const char *)) : isIdle(isIdle) {}

  void add(Pass *pass) override {
    const PassInfo *info = Pass::lookupPassInfo(pass->getPassID());
    std::string name = info ? info->getPassArgument().str() : "";
    if (name == "lowerinvoke") // The first after CodeGenPrepare, which would join the blocks again.
      PassManager::add(new CutLongBlocks);
    if (name == "opt-phis") // Soon after instruction selection.
      PassManager::add(new ForwardCopies);
    if (isIdle(name.c_str()))
      delete pass;
    else
      PassManager::add(pass);
  }
};
} // namespace

LLVMMemoryBufferRef llvm_generate_code(LLVMModuleRef module, LLVMTargetMachineRef machine,
                                       bool (*is_idle)(const char *pass)) {
  SmallString<0> text;
  raw_svector_ostream stream(text);
  {
    Sieve passes(is_idle);
    if (reinterpret_cast<TargetMachine *>(machine)->addPassesToEmitFile(passes, stream, nullptr,
                                                                        CodeGenFileType::AssemblyFile))
      return nullptr;
    passes.run(*unwrap(module));
  }
  return wrap(MemoryBuffer::getMemBufferCopy(text).release());
}
