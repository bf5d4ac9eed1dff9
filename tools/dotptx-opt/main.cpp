// dotptx-opt: mlir-opt with dotptx's dialects, and a flag for each of its passes.
#include "IR/glue.h"
#include "run_passes.h"

extern "C" {
#include "Driver/Input/input.h"
}

#include <dotptx/dotptx.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/ToolOutputFile.h>
#include <mlir/Bytecode/BytecodeReader.h>
#include <mlir/CAPI/IR.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Support/FileUtilities.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>
#include <mlir/Transforms/Passes.h>

using namespace mlir;
using llvm::cl::desc;

namespace {
struct FlagPass : OperationPass<ModuleOp> {
  PassFlag flag;
  Option<std::string> capability{*this, "compute-capability", desc("The target: 120, 12.0, sm_120a, ...")};
  Option<std::string> arch{*this, "arch", desc("Another name for compute-capability")};
  Option<unsigned> warps{*this, "num-warps", desc("Warps per block (default 4)")};
  Option<unsigned> stages{*this, "num-stages", desc("Pipeline depth (default 3)")};
  ListOption<unsigned> forced{*this, "force-mma", desc("MMA versions that dots must use; 0 is FMA")};
  ListOption<unsigned> forbidden{*this, "forbid-mma", desc("MMA versions that no dot may use")};
  Option<unsigned> ctas{*this, "num-ctas", desc("Blocks that share a program (default 1)")};
  Option<std::string> enable{*this, "enable", desc("Transformations to use wherever possible")};
  Option<std::string> disable{*this, "disable", desc("Transformations not to use")};
  Option<std::string> distinct{*this, "distinct",
                               desc("For import: parameters that overlap no other, by number, or all")};
  Option<std::string> after{*this, "after", desc("For validate: the pass that should have run last")};
  Option<bool> strict{*this, "strict", desc("Make every fallback an error")};
  Option<bool> remarks{*this, "remarks", desc("Report decisions as remarks")};

  FlagPass(PassFlag flag, TypeID id) : OperationPass(id), flag(flag) {}

  StringRef getName() const override { return flag.name; }
  StringRef getArgument() const override { return flag.name; }
  StringRef getDescription() const override { return flag.summary; }
  std::unique_ptr<Pass> clonePass() const override { return std::make_unique<FlagPass>(flag, getTypeID()); }
  void getDependentDialects(DialectRegistry &registry) const override {
    ir_register_dialects(wrap(&registry));
  }

  void runOnOperation() override {
    const std::string &target = arch.empty() ? capability.getValue() : arch.getValue();
    PassFlagOptions options = {target.c_str(),
                               warps,
                               stages,
                               (*forced).data(),
                               (*forbidden).data(),
                               forced.size(),
                               forbidden.size(),
                               strict,
                               remarks,
                               ctas,
                               enable.c_str(),
                               disable.c_str(),
                               distinct.c_str(),
                               after.c_str()};
    if (!run_passes(&flag, &options, wrap(getOperation().getOperation())))
      signalPassFailure();
  }
};

// As MlirOptMain does with a file's name, but text is first checked and cleaned as it is for dotptx.
LogicalResult runOnFile(StringRef input, StringRef output, DialectRegistry &registry,
                        const MlirOptMainConfig &config) {
  std::string error;
  auto source = openInputFile(input, &error);
  auto destination = source ? openOutputFile(output, &error) : nullptr;
  if (!destination) {
    llvm::errs() << error << "\n";
    return failure();
  }
  if (!isBytecode(*source)) {
    Arena arena = {};
    Bytes text = {};
    const char *problem =
        input_prepare(&arena, {const_cast<char *>(source->getBufferStart()), source->getBufferSize()}, &text);
    if (problem)
      llvm::errs() << source->getBufferIdentifier() << ": error: " << problem << "\n";
    else
      source = llvm::MemoryBuffer::getMemBufferCopy({text.data, text.size}, source->getBufferIdentifier());
    arena_free(&arena);
    if (problem)
      return failure();
  }
  if (failed(MlirOptMain(destination->os(), std::move(source), registry, config)))
    return failure();
  destination->keep();
  return success();
}
} // namespace

int main(int argc, char **argv) {
  TypeIDAllocator ids;
  PassFlag flag;
  for (size_t i = 0; get_pass_flag(i, &flag); i++)
    registerPass([flag, id = ids.allocate()] { return std::make_unique<FlagPass>(flag, id); });
  DialectRegistry registry;
  ir_register_dialects(wrap(&registry));
  registerCanonicalizerPass();
  registerCSEPass();
  llvm::cl::AddExtraVersionPrinter(
      [](llvm::raw_ostream &out) { out << "dotptx " << dotptx_version() << "\n"; });
  auto [input, output] = registerAndParseCLIOptions(argc, argv, "dotptx's passes, by flag\n", registry);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(MlirOptMain(argc, argv, input, output, registry));
  return asMainReturnCode(runOnFile(input, output, registry, config));
}
