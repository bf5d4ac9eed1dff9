// MLIR's own transformations, which its C API offers only as whole passes, or not at all.
#include "IR/Dialects/tt_dialect.h"
#include "IR/glue.h"

#include <mlir/CAPI/IR.h>
#include <mlir/Conversion/ControlFlowToSCF/ControlFlowToSCF.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/IRMapping.h>
#include <mlir/IR/Iterators.h>
#include <mlir/Transforms/CSE.h>
#include <mlir/Transforms/LoopInvariantCodeMotionUtils.h>
#include <mlir/Transforms/RegionUtils.h>

using namespace mlir;
using namespace dotptx;

// Lifting leaves a switch where several paths meet. It becomes a chain of ifs on the integer flag.
static void expandSwitch(scf::IndexSwitchOp op) {
  auto toIndex = op.getArg().getDefiningOp<arith::IndexCastUIOp>();
  Value flag = toIndex.getIn();
  OpBuilder builder(op);
  for (auto [value, body] : llvm::zip(op.getCases(), op.getCaseRegions())) {
    Value constant = arith::ConstantIntOp::create(builder, op.getLoc(), flag.getType(), value);
    Value matches = arith::CmpIOp::create(builder, op.getLoc(), arith::CmpIPredicate::eq, flag, constant);
    auto branch = scf::IfOp::create(builder, op.getLoc(), op.getResultTypes(), matches);
    branch.getThenRegion().takeBody(body);
    if (branch->getBlock() == op->getBlock())
      op.replaceAllUsesWith(branch);
    else
      scf::YieldOp::create(builder, op.getLoc(), branch.getResults());
    builder.createBlock(&branch.getElseRegion());
  }
  builder.getBlock()->getParent()->takeBody(op.getDefaultRegion());
  op.erase();
  toIndex.erase();
}

namespace {
struct Lifting : ControlFlowToSCFTransformation {
  SmallVector<scf::IndexSwitchOp> switches;

  FailureOr<Operation *> createStructuredBranchRegionOp(OpBuilder &builder, Operation *branch,
                                                        TypeRange results,
                                                        MutableArrayRef<Region> regions) override {
    auto lifted =
        ControlFlowToSCFTransformation::createStructuredBranchRegionOp(builder, branch, results, regions);
    if (auto op = dyn_cast_or_null<scf::IndexSwitchOp>(lifted.value_or(nullptr)))
      switches.push_back(op);
    return lifted;
  }
  FailureOr<Operation *> createUnreachableTerminator(Location loc, OpBuilder & /*builder*/,
                                                     Region & /*region*/) override {
    return emitError(loc, "this loop has no way out");
  }
};
} // namespace

static bool structure(Region &region) {
  IRRewriter rewriter(region.getContext());
  (void)eraseUnreachableBlocks(rewriter, region);
  DominanceInfo dominance;
  Lifting lifting;
  if (failed(transformCFGToSCF(region, lifting, dominance)))
    return false;
  llvm::for_each(lifting.switches, expandSwitch);
  if (!region.hasOneBlock())
    region.getParentOp()->emitOpError("has control flow that cannot be structured");
  return region.hasOneBlock();
}

static bool structureAll(Operation *func) {
  SmallVector<Region *> regions;
  func->walk<WalkOrder::PostOrder>([&](Region *region) {
    if (!region->empty() && (!region->hasOneBlock() || region->front().getNumSuccessors()))
      regions.push_back(region);
  });
  return llvm::all_of(regions, [](Region *region) { return structure(*region); });
}

namespace {
// Callees are finished first, so that each call copies one block with no calls in it.
struct Inliner {
  SymbolTable symbols;
  DenseMap<Operation *, bool> finished; // False while a function's own calls are being inlined.
  int64_t ops = 0;                      // Read or copied; nested calls can grow exponentially.

  explicit Inliner(Operation *module) : symbols(module) {
    module->walk([&](Operation *) { ops++; });
  }

  LogicalResult checkSize(Operation *op) const {
    constexpr int64_t mostOps = 200000;
    if (ops <= mostOps)
      return success();
    return emitError(op->getLoc(), "the kernel is too large: the limit is ")
           << mostOps << " ops, with those of every call";
  }

  bool finish(tt::FuncOp func) {
    if (!finished.try_emplace(func, false).second)
      return true;
    SmallVector<tt::CallOp> calls;
    if (failed(checkSize(func)) || !structureAll(func))
      return false;
    func.walk([&](tt::CallOp call) { calls.push_back(call); });
    bool done = llvm::all_of(calls, [&](tt::CallOp call) { return succeeded(expand(call)); });
    return finished[func] = done;
  }

  LogicalResult expand(tt::CallOp call) {
    auto callee = symbols.lookup<tt::FuncOp>(call.getCallee());
    if (!callee || callee.isExternal())
      return call.emitError("the function ") << call.getCalleeAttr() << " has no body";
    if (!finish(callee))
      return failure();
    if (!finished[callee])
      return call.emitError("the call of ")
             << call.getCalleeAttr() << " is recursive; every call must be inlined";
    OpBuilder builder(call);
    IRMapping copies;
    copies.map(callee.getArguments(), call.getArgs());
    for (Operation &op : callee.front().without_terminator())
      builder.clone(op, copies)->walk([&](Operation *copy) {
        copy->setLoc(CallSiteLoc::get(copy->getLoc(), call.getLoc()));
        ops++;
      });
    if (failed(checkSize(call)))
      return failure();
    for (auto [result, value] : llvm::zip(call.getResults(), callee.front().back().getOperands()))
      result.replaceAllUsesWith(copies.lookup(value));
    call.erase();
    return success();
  }
};
} // namespace

bool ir_inline_calls(MlirOperation module) {
  Inliner inliner(unwrap(module));
  auto funcs = llvm::to_vector(cast<ModuleOp>(unwrap(module)).getOps<tt::FuncOp>());
  if (!llvm::all_of(funcs, [&](tt::FuncOp func) { return !func.isPublic() || inliner.finish(func); }))
    return false;
  for (tt::FuncOp func : funcs)
    if (!func.isPublic())
      func.erase();
  return true;
}

void ir_simplify(MlirOperation op) {
  Operation *root = unwrap(op);
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *nested) {
    if (nested != root && isOpTriviallyDead(nested))
      nested->erase();
  });
  root->walk([](LoopLikeOpInterface loop) {
    if (!loop->hasAttr("llvm.loop_annotation")) // How Triton writes disable_licm.
      moveLoopInvariantCode(loop);
  });
  IRRewriter rewriter(root->getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, root);
}
