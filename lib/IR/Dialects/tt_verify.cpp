// The tt dialect's verifiers. The passes trust all that is checked here.
#include "IR/Dialects/tile_dialect.h"
#include "IR/Dialects/tt_dialect.h"

#include <llvm/ADT/StringExtras.h>

using namespace mlir;
using namespace dotptx::tt;

using Shape = SmallVector<int64_t>;

// tl.sort gives each bit of an index a dimension, so the rank must reach the number of bits.
constexpr int maxElementBits = 20, maxRank = 24;

ArrayRef<int64_t> dotptx::tt::shapeOf(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? tensor.getShape() : ArrayRef<int64_t>();
}

bool dotptx::tt::alike(Type a, Type b) {
  return shapeOf(a) == shapeOf(b) && getElementTypeOrSelf(a) == getElementTypeOrSelf(b);
}

static Type withElement(Type type, Type element) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? RankedTensorType::get(tensor.getShape(), element, tensor.getEncoding()) : element;
}

Type dotptx::tt::baseOf(Type blockPointer) {
  return PointerType::get(blockPointer.getContext(), getElementTypeOrSelf(pointeesOf(blockPointer)));
}

Type dotptx::tt::pointeesOf(Type pointers) {
  if (auto blockPointer = dyn_cast<BlockPointerType>(pointers))
    return blockPointer.getBlock();
  auto pointer = dyn_cast<PointerType>(getElementTypeOrSelf(pointers));
  return pointer ? withElement(pointers, pointer.getPointee()) : pointers;
}

Type dotptx::tt::boolsLike(Type type) { return withElement(type, IntegerType::get(type.getContext(), 1)); }

static SmallVector<Type> typesOf(Operation *op) {
  SmallVector<Type> types(op->getOperandTypes());
  llvm::append_range(types, op->getResultTypes());
  return types;
}

bool dotptx::tt::haveOneShape(Operation *op) {
  return llvm::all_equal(llvm::map_range(typesOf(op), shapeOf));
}

bool dotptx::tt::haveOneElementType(Operation *op) {
  return llvm::all_equal(llvm::map_range(typesOf(op), [](Type type) { return getElementTypeOrSelf(type); }));
}

const char *dotptx::tt::elementFault(Type type) {
  if (isa<PointerType, Float8E4M3FNType, Float8E5M2Type, Float16Type, BFloat16Type, Float32Type, Float64Type>(
          type) ||
      (type.isSignlessInteger() &&
       llvm::is_contained({1U, 4U, 8U, 16U, 32U, 64U}, type.getIntOrFloatBitWidth())))
    return nullptr;
  return "the types are i1, i4, i8, i16, i32, i64, f8E4M3FN, f8E5M2, f16, bf16, f32, f64 and pointers";
}

const char *dotptx::tt::tensorFault(Type type) {
  if (!isa<TensorType>(type))
    return nullptr;
  ArrayRef<int64_t> shape = shapeOf(type);
  if (shape.empty() || shape.size() > maxRank)
    return "a tensor has 1 to 24 dimensions";
  unsigned bits = 0;
  for (int64_t size : shape) {
    if (size < 1 || !llvm::isPowerOf2_64(size))
      return "each dimension must be a power of two";
    bits += llvm::Log2_64(size);
  }
  if (bits > maxElementBits)
    return "a tensor has at most 1048576 elements";
  Attribute encoding = cast<RankedTensorType>(type).getEncoding();
  return encoding && !isa<dotptx::tile::LayoutAttr>(encoding) ? "the encoding is unknown" : nullptr;
}

LogicalResult dotptx::tt::verifyTensors(Operation *op) {
  for (Type type : typesOf(op))
    if (const char *fault = tensorFault(type))
      return op->emitOpError("cannot use ") << type << ": " << fault;
  return success();
}

static ArrayRef<int64_t> shape(Value value) { return shapeOf(value.getType()); }
static Type element(Value value) { return getElementTypeOrSelf(value); }
static unsigned bitsOf(Value value) {
  return isa<PointerType>(element(value)) ? 64 : element(value).getIntOrFloatBitWidth();
}

static LogicalResult require(Operation *op, bool holds, const Twine &message) {
  return holds ? success() : op->emitOpError(message);
}

static LogicalResult requireShape(Operation *op, StringRef name, Value value, ArrayRef<int64_t> expected) {
  if (shape(value) == expected)
    return success();
  return op->emitOpError() << name << " must have shape [" << expected << "], but is " << value.getType();
}

static LogicalResult requireAxis(Operation *op, uint32_t axis, size_t rank) {
  return require(op, axis < rank,
                 "axis " + Twine(int32_t(axis)) + " is out of range for rank " + Twine(rank));
}

static LogicalResult requireTypes(Operation *op, StringRef name, TypeRange actual, TypeRange expected) {
  if (llvm::equal(actual, expected, alike))
    return success();
  return op->emitOpError() << name << " must be (" << expected << "), but are (" << actual << ")";
}

//===--- Functions ---===//

// In `"op"() <{...}> {...}`, MLIR stores an attribute of the wrong kind as null. The getter of one that has a
// default would crash on that, so the function looks before the verifiers of its ops run.
LogicalResult FuncOp::verify() {
  DenseMap<OperationName, OwningOpRef<Operation *>> blanks;
  auto keepsDefaults = [&](Operation *op) -> WalkResult {
    auto &blank = blanks[op->getName()];
    if (!blank)
      blank = Operation::create(OperationState(op->getLoc(), op->getName()));
    for (StringAttr name : op->getName().getAttributeNames())
      if (op->getInherentAttr(name) == Attribute() && blank.get()->getInherentAttr(name) != Attribute())
        return op->emitOpError("attribute '") << name.getValue() << "' has a value of the wrong kind";
    return success();
  };
  return failure(getBody().walk(keepsDefaults).wasInterrupted());
}

LogicalResult CallOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  auto callee = symbolTable.lookupNearestSymbolFrom<FuncOp>(*this, getCalleeAttr());
  if (!callee)
    return emitOpError("names no function: ") << getCalleeAttr();
  FunctionType type = FunctionType::get(getContext(), getOperandTypes(), getResultTypes());
  if (type != callee.getFunctionType())
    return emitOpError("has type ") << type << ", but the callee has " << callee.getFunctionType();
  return success();
}

LogicalResult ReturnOp::verify() {
  return requireTypes(*this, "values", getOperandTypes(), getParentOp().getResultTypes());
}

//===--- Elementwise ---===//

LogicalResult MakeRangeOp::verify() {
  return requireShape(*this, "result", getResult(), {getEndAttr().getInt() - getStartAttr().getInt()});
}

LogicalResult BitcastOp::verify() {
  bool pointers = isa<PointerType>(element(getSrc())) == isa<PointerType>(element(getResult()));
  return require(*this, pointers && bitsOf(getSrc()) == bitsOf(getResult()),
                 "casts between pointers, or between numbers of one width");
}

LogicalResult FpToFpOp::verify() {
  return require(*this, getRounding() || bitsOf(getResult()) >= bitsOf(getSrc()),
                 "needs a rounding mode to narrow");
}

// Bytes and halves share a register.
static size_t registersFor(ValueRange values, size_t pack) {
  size_t count = 0;
  for (Value value : values)
    count += llvm::divideCeil(pack, bitsOf(value) == 8 || bitsOf(value) == 16 ? 32 / bitsOf(value) : 1);
  return count;
}

// LLVM ends the process on a constraint or an operand number that it cannot match.
LogicalResult InlineAsmOp::verify() {
  if (getNumResults() == 0 || !llvm::isPowerOf2_32(getPackedElement()))
    return emitOpError("needs a result, and a power of two as packed_element");
  size_t outputs = 0, inputs = 0, number = 0;
  for (StringRef constraint : llvm::split(getConstraints(), ',')) {
    StringRef letter = constraint.trim();
    if (letter.starts_with("~{") && letter.ends_with("}"))
      continue;
    bool output = letter.consume_front("=");
    letter.consume_front("&");
    bool tied = !output && !letter.getAsInteger(10, number) && number < outputs;
    if ((output && inputs) || !(tied || (letter.size() == 1 && StringRef("bchrlfdn").contains(letter))))
      return emitOpError("has an unknown or misplaced constraint '") << constraint << "'";
    (output ? outputs : inputs)++;
  }
  size_t results = registersFor(getResults(), getPackedElement()),
         args = registersFor(getArgs(), getPackedElement());
  if (outputs != results || inputs != args)
    return emitOpError("needs ") << results << " output and " << args << " input constraints, but has "
                                 << outputs << " and " << inputs;
  for (StringRef text = getAsmString(); text.contains('$');) {
    text = text.split('$').second;
    if (text.consume_front("$") || text.starts_with("{:uid}"))
      continue;
    bool braced = text.consume_front("{");
    if (text.consumeInteger(10, number) || number >= outputs + inputs || (braced && !text.starts_with("}")))
      return emitOpError("has a '$' that names none of its ") << outputs + inputs << " registers";
  }
  return success();
}

//===--- Shapes ---===//

LogicalResult UnsplatOp::verify() {
  return require(*this, getSrc().getType().getNumElements() == 1, "needs a tensor of one element");
}

LogicalResult BroadcastOp::verify() {
  auto reaches = [](int64_t from, int64_t to) { return from == 1 || from == to; };
  return require(*this, llvm::equal(shape(getSrc()), shape(getResult()), reaches),
                 "can only grow dimensions of size 1");
}

LogicalResult ExpandDimsOp::verify() {
  Shape expected(shape(getSrc()));
  if (failed(requireAxis(*this, getAxis(), expected.size() + 1)))
    return failure();
  expected.insert(expected.begin() + getAxis(), 1);
  return requireShape(*this, "result", getResult(), expected);
}

LogicalResult TransOp::verify() {
  auto dimensions = llvm::seq<int32_t>(0, int32_t(shape(getSrc()).size()));
  if (!std::is_permutation(getOrder().begin(), getOrder().end(), dimensions.begin(), dimensions.end()))
    return emitOpError("order must be a permutation of the dimensions");
  return requireShape(*this, "result", getResult(),
                      llvm::map_to_vector(getOrder(), [&](int32_t from) { return shape(getSrc())[from]; }));
}

LogicalResult ReshapeOp::verify() {
  return require(*this, getSrc().getType().getNumElements() == getType().getNumElements(),
                 "must keep the number of elements");
}

LogicalResult CatOp::verify() {
  Shape expected(shape(getLhs()));
  expected[0] *= 2;
  return requireShape(*this, "result", getResult(), expected);
}

static Shape paired(Value half) {
  Shape whole(shape(half));
  whole.push_back(2);
  return whole;
}

LogicalResult JoinOp::verify() { return requireShape(*this, "result", getResult(), paired(getLhs())); }
LogicalResult SplitOp::verify() { return requireShape(*this, "source", getSrc(), paired(getLhs())); }

LogicalResult GatherOp::verify() {
  Shape expected(shape(getSrc()));
  if (failed(requireAxis(*this, getAxis(), expected.size())))
    return failure();
  if (shape(getIndices()).size() == expected.size())
    expected[getAxis()] = shape(getIndices())[getAxis()];
  if (failed(requireShape(*this, "indices", getIndices(), expected)))
    return failure();
  return requireTypes(*this, "results", getType(), withElement(getIndices().getType(), element(getSrc())));
}

//===--- Ops with a scalar function ---===//

// The element type of each value, `each` times in a row.
static SmallVector<Type> elementsOf(ValueRange values, size_t each = 1) {
  SmallVector<Type> types;
  for (Value value : values)
    types.append(each, element(value));
  return types;
}

// Checks the operands' shapes, and the region's arguments and returned values.
template <typename Return>
static LogicalResult verifyFunction(Operation *op, TypeRange inputs, TypeRange outputs) {
  if (op->getNumOperands() == 0 || !llvm::all_equal(llvm::map_range(op->getOperands(), shape)))
    return op->emitOpError("needs operands, all of one shape");
  for (Block &block : op->getRegion(0)) {
    Operation *end = block.getTerminator();
    if (!end->hasSuccessors() && !isa<Return>(end))
      return op->emitOpError("region must end with ") << Return::getOperationName();
    if (!end->hasSuccessors() && failed(requireTypes(end, "values", end->getOperandTypes(), outputs)))
      return failure();
  }
  return requireTypes(op, "region arguments", op->getRegion(0).getArgumentTypes(), inputs);
}

template <typename Return, typename Op> static LogicalResult verifyCombining(Op op, bool dropsAxis) {
  SmallVector<Type> elements = elementsOf(op.getSrcs()), twice = elements, results;
  twice.append(elements);
  if (failed(verifyFunction<Return>(op, twice, elements)))
    return failure();
  Shape kept(shape(op.getOperand(0)));
  if (failed(requireAxis(op, op.getAxis(), kept.size())))
    return failure();
  if (dropsAxis)
    kept.erase(kept.begin() + op.getAxis());
  for (Type type : elements)
    results.push_back(kept.empty() ? type : RankedTensorType::get(kept, type));
  return requireTypes(op, "results", op.getResultTypes(), results);
}

LogicalResult ReduceOp::verifyRegions() { return verifyCombining<ReduceReturnOp>(*this, /*dropsAxis=*/true); }
LogicalResult ScanOp::verifyRegions() { return verifyCombining<ScanReturnOp>(*this, /*dropsAxis=*/false); }

LogicalResult MapElementwiseOp::verifyRegions() {
  if (!llvm::isPowerOf2_32(getPack()) || getPack() > getBody().getNumArguments() || !haveOneShape(*this))
    return emitOpError("needs one shape throughout, and pack, a power of two, arguments for each operand");
  return verifyFunction<MapElementwiseReturnOp>(*this, elementsOf(getSrcs(), getPack()),
                                                elementsOf(getResults(), getPack()));
}

//===--- Dots ---===//

// `a` and `b` count elements, not the bytes that they may be packed in.
static LogicalResult verifyProduct(Operation *op, ArrayRef<int64_t> a, ArrayRef<int64_t> b) {
  if ((a.size() != 2 && a.size() != 3) || a.size() != b.size() || a.drop_back(2) != b.drop_back(2) ||
      a.back() != b[b.size() - 2])
    return op->emitOpError("cannot multiply shapes [") << a << "] and [" << b << "]";
  Shape product(a);
  product.back() = b.back();
  return requireShape(op, "result", op->getResult(0), product);
}

static bool isFloat8(Type type) { return isa<Float8E4M3FNType, Float8E5M2Type>(type); }

static bool canAccumulate(Type a, Type b, Type sum) {
  if ((isFloat8(a) && isFloat8(b)) || (a.isF16() && b.isF16()))
    return sum.isF16() || sum.isF32();
  return a == b && (((a.isBF16() || a.isF32()) && sum.isF32()) || (a.isF64() && sum.isF64()) ||
                    (a.isInteger(8) && sum.isInteger(32)));
}

LogicalResult DotOp::verify() {
  if (!canAccumulate(element(getA()), element(getB()), element(getD())))
    return emitOpError("cannot multiply ")
           << element(getA()) << " by " << element(getB()) << " into " << element(getD());
  return verifyProduct(*this, shape(getA()), shape(getB()));
}

static bool holds(Type type, Format format) {
  switch (format) {
  case Format::K_e4m3: return isa<Float8E4M3FNType>(type);
  case Format::K_e5m2: return isa<Float8E5M2Type>(type);
  case Format::K_bf16: return type.isBF16();
  case Format::K_fp16: return type.isF16();
  default: return type.isInteger(8);
  }
}

// The shape in elements: e2m1 has two in a byte, along the last dimension or the one before it.
static Shape unpacked(Value operand, Format format, bool alongLast) {
  Shape elements(shape(operand));
  if (format == Format::K_e2m1 && elements.size() >= 2)
    elements[elements.size() - (alongLast ? 1 : 2)] *= 2;
  return elements;
}

// Both operands' scales have K last, and one for every 16 or 32 elements.
static LogicalResult verifyScales(Operation *op, StringRef name, Value scales, Shape expected) {
  if (!scales)
    return success();
  expected.back() /= shape(scales).back() * 16 == expected.back() ? 16 : 32;
  return requireShape(op, name, scales, expected);
}

LogicalResult DotScaledOp::verify() {
  if (!holds(element(getA()), getAElemType()) || !holds(element(getB()), getBElemType()))
    return emitOpError("has an operand whose element type does not hold its format");
  Shape a = unpacked(getA(), getAElemType(), getLhsKPack()),
        b = unpacked(getB(), getBElemType(), !getRhsKPack());
  if (failed(verifyProduct(*this, a, b)) || failed(verifyScales(*this, "lhs scale", getAScale(), a)))
    return failure();
  std::swap(b.back(), b[b.size() - 2]);
  return verifyScales(*this, "rhs scale", getBScale(), b);
}

//===--- Atomics ---===//

LogicalResult AtomicRMWOp::verify() {
  Update update = getAtomicRmwOp();
  Type type = element(getVal());
  bool takes_floats = update == Update::K_fadd || (*this)->hasAttr("tile.of_floats");
  if (update == Update::K_exch || (takes_floats ? isa<FloatType>(type) : isa<IntegerType>(type)))
    return success();
  return emitOpError("cannot apply ") << stringifyUpdate(update) << " to " << type;
}

static LogicalResult requireOrdering(Operation *op, Ordering ordering, Ordering strongest) {
  return require(op, ordering == Ordering::K_relaxed || ordering == strongest,
                 "must be relaxed or " + stringifyOrdering(strongest));
}

LogicalResult AtomicLoadOp::verify() { return requireOrdering(*this, getSem(), Ordering::K_acquire); }
LogicalResult AtomicPollOp::verify() { return requireOrdering(*this, getSem(), Ordering::K_acquire); }
LogicalResult AtomicStoreOp::verify() { return requireOrdering(*this, getSem(), Ordering::K_release); }

//===--- Block pointers and tensor descriptors ---===//

LogicalResult BlockPointerType::verify(function_ref<InFlightDiagnostic()> emitError, RankedTensorType block) {
  const char *fault = block.getEncoding() ? "it has an encoding" : tensorFault(block);
  if (!fault)
    fault = block.getElementType().isIntOrFloat() ? elementFault(block.getElementType())
                                                  : "elements must be numbers";
  return fault ? emitError() << "cannot point to " << block << ": " << fault : success();
}

LogicalResult MakeTensorPtrOp::verify() {
  return require(*this, getNumOperands() == 1 + 3 * getType().getBlock().getRank(),
                 "needs a size, a stride and an offset for each dimension");
}

LogicalResult AdvanceOp::verify() {
  return require(*this, getNumOperands() == 1 + getType().getBlock().getRank(),
                 "needs an offset for each dimension");
}

LogicalResult MakeTensorDescriptorOp::verify() {
  RankedTensorType block = getType().getBlock();
  if (getNumOperands() != 1 + 2 * block.getRank())
    return emitOpError("needs a size and a stride for each of ") << block.getRank() << " dimensions";
  return require(*this, getBase().getType().getPointee() == block.getElementType(),
                 "base must point to the block's element type");
}

template <typename Op> static LogicalResult verifyBlockAccess(Op op, Value tensor) {
  RankedTensorType block = op.getDesc().getType().getBlock();
  ArrayRef<int64_t> expected = block.getShape();
  if (op.getIndices().size() != expected.size())
    return op.emitOpError("needs an index for each of ") << expected.size() << " dimensions";
  while (expected.size() > shape(tensor).size() && expected[0] == 1)
    expected = expected.drop_front();
  if (op->hasAttr("tile.slice") &&
      shape(tensor).size() == expected.size()) // One block's share, in a cluster.
    expected = shape(tensor);
  return requireTypes(op, "values", tensor.getType(), block.clone(expected));
}

template <typename Op> static LogicalResult verifyRowAccess(Op op, Value tensor) {
  RankedTensorType block = op.getDesc().getType().getBlock();
  if (block.getRank() != 2 || block.getDimSize(0) != 1)
    return op.emitOpError("needs a descriptor whose block is one row");
  return requireTypes(op, "values", tensor.getType(),
                      block.clone({shape(op.getXOffsets())[0], block.getDimSize(1)}));
}

LogicalResult DescriptorLoadOp::verify() { return verifyBlockAccess(*this, getResult()); }
LogicalResult DescriptorStoreOp::verify() { return verifyBlockAccess(*this, getSrc()); }
LogicalResult DescriptorGatherOp::verify() { return verifyRowAccess(*this, getResult()); }
LogicalResult DescriptorScatterOp::verify() { return verifyRowAccess(*this, getSrc()); }

LogicalResult DescriptorReduceOp::verify() {
  if (getKind() > Reduction::K_max && !isa<IntegerType>(element(getSrc())))
    return emitOpError("cannot apply ") << stringifyReduction(getKind()) << " to " << element(getSrc());
  return verifyBlockAccess(*this, getSrc());
}
