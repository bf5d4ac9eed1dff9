// The syntax of the tt dialect. Where Triton's releases differ, all are read and the parser makes one form.
#include "IR/Dialects/tt_dialect.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Bytecode/BytecodeImplementation.h>
#include <mlir/IR/DialectImplementation.h>
#include <mlir/Interfaces/FunctionImplementation.h>

using namespace mlir;
using namespace dotptx::tt;

// Spellings: <f32>, <f32, 1> and, from 3.9, <f32, "constant">. Every address space is global memory.
Type PointerType::parse(AsmParser &parser) {
  Type pointee;
  Attribute space;
  SMLoc start = parser.getCurrentLocation();
  if (parser.parseLess() || parser.parseType(pointee) ||
      (succeeded(parser.parseOptionalComma()) && parser.parseAttribute(space)) || parser.parseGreater())
    return {};
  if (auto block = dyn_cast<RankedTensorType>(pointee))
    return parser.getChecked<BlockPointerType>(start, parser.getContext(), block);
  if (const char *fault = elementFault(pointee)) {
    parser.emitError(start, "cannot point to ") << pointee << ": " << fault;
    return {};
  }
  return get(parser.getContext(), pointee);
}

void PointerType::print(AsmPrinter &printer) const { printer << '<' << getPointee() << '>'; }

// Spellings: <tensor<64x64xsi8>> and, from 3.8, <64x64xsi8>.
Type DescriptorType::parse(AsmParser &parser) {
  SmallVector<int64_t> shape;
  Type element;
  SMLoc start = parser.getCurrentLocation();
  if (parser.parseLess())
    return {};
  bool wrapped = succeeded(parser.parseOptionalKeyword("tensor"));
  if ((wrapped && parser.parseLess()) || parser.parseDimensionList(shape, /*allowDynamic=*/false) ||
      parser.parseType(element) || (wrapped && parser.parseGreater()) || parser.parseGreater())
    return {};
  bool isUnsigned = element.isUnsignedInteger();
  if (isa<IntegerType>(element))
    element = parser.getBuilder().getIntegerType(element.getIntOrFloatBitWidth());
  const char *fault = elementFault(element);
  if (!fault && (!element.isIntOrFloat() || element.getIntOrFloatBitWidth() < 8))
    fault = "elements must be numbers of at least 8 bits";
  if (!fault)
    fault = shape.size() > 5 ? "there are at most 5 dimensions"
                             : tensorFault(RankedTensorType::get(shape, element));
  if (fault) {
    parser.emitError(start, "invalid tensor descriptor: ") << fault;
    return {};
  }
  return get(parser.getContext(), RankedTensorType::get(shape, element), isUnsigned);
}

void DescriptorType::print(AsmPrinter &printer) const {
  printer << '<';
  printer.printDimensionList(getBlock().getShape());
  printer << (getIsUnsigned() ? "xu" : "x") << getBlock().getElementType() << '>';
}

// Reads any of `<cacheKey> = cg` and `<evictKey> = evict_last` into the attributes cache and evict.
static ParseResult parseHintList(AsmParser &parser, StringRef cacheKey, StringRef evictKey, bool commas,
                                 NamedAttrList &hints) {
  StringRef key, word;
  while (succeeded(parser.parseOptionalKeyword(&key, {cacheKey, evictKey}))) {
    SMLoc start = parser.getCurrentLocation();
    if (parser.parseEqual() || parser.parseKeyword(&word))
      return failure();
    if (auto cache = symbolizeCache(word); cache && key == cacheKey)
      hints.set("cache", CacheAttr::get(parser.getContext(), *cache));
    else if (auto evict = symbolizeEvict(word); evict && key == evictKey)
      hints.set("evict", EvictAttr::get(parser.getContext(), *evict));
    else
      return parser.emitError(start, "unknown ") << key << " '" << word << "'";
    if (commas && failed(parser.parseOptionalComma()))
      break;
  }
  return success();
}

// Triton 3.9's #tt.cache_policy<...> becomes a dictionary, which parseHints unpacks.
Attribute TritonDialect::parseAttribute(DialectAsmParser &parser, Type /*type*/) const {
  NamedAttrList hints;
  if (parser.parseKeyword("cache_policy") || parser.parseLess() ||
      parseHintList(parser, "cache_modifier", "eviction_policy", /*commas=*/true, hints) ||
      parser.parseGreater())
    return {};
  return hints.getDictionary(getContext());
}

static ParseResult parseHints(OpAsmParser &parser, NamedAttrList &attributes) {
  SMLoc start = parser.getCurrentLocation();
  if (parseHintList(parser, "cacheModifier", "evictionPolicy", /*commas=*/false, attributes) ||
      parser.parseOptionalAttrDict(attributes))
    return failure();
  if (auto policy = dyn_cast_or_null<DictionaryAttr>(attributes.erase("cachePolicy")))
    for (NamedAttribute hint : policy)
      attributes.set(hint.getName(), hint.getValue());
  // MLIR would drop an attribute of the wrong kind. A load has those of all the ops that take hints.
  return OperationName(LoadOp::getOperationName(), parser.getContext()).verifyInherentAttrs(attributes, [&] {
    return parser.emitError(start);
  });
}

template <typename Op> static void printHints(OpAsmPrinter &printer, Op op, DictionaryAttr attributes) {
  if (op.getCache() != Cache::K_none)
    printer << " cacheModifier = " << stringifyCache(op.getCache());
  if (op.getEvict() != Evict::K_evict_normal)
    printer << " evictionPolicy = " << stringifyEvict(op.getEvict());
  SmallVector<StringRef> elided = {"cache", "evict", "operandSegmentSizes"};
  if (attributes.get("boundaryCheck") == DenseI32ArrayAttr::get(op.getContext(), {}))
    elided.push_back("boundaryCheck");
  if (attributes.get("isVolatile") == BoolAttr::get(op.getContext(), false))
    elided.push_back("isVolatile");
  printer.printOptionalAttrDict(attributes.getValue(), elided);
}

// Bytecode has an op's attributes in order of name, without the names. Releases differ in the first of an
// access's: the dimensions to check (to 3.7), the cache modifier (3.8), or both hints in one (3.9).
template <typename Properties>
static LogicalResult readHints(DialectBytecodeReader &reader, Properties &properties) {
  Attribute first;
  if (failed(reader.readOptionalAttribute(first)))
    return failure();
  if (!first)
    return success();
  if (auto policy = dyn_cast<DictionaryAttr>(first)) {
    properties.cache = policy.getAs<CacheAttr>("cache");
    properties.evict = policy.getAs<EvictAttr>("evict");
    return success();
  }
  properties.boundaryCheck = dyn_cast<DenseI32ArrayAttr>(first);
  properties.cache = dyn_cast<CacheAttr>(first);
  if (!properties.boundaryCheck && !properties.cache)
    return reader.emitError("unexpected attribute of a load or a store: ") << first;
  if (properties.boundaryCheck && failed(reader.readOptionalAttribute(properties.cache)))
    return failure();
  return reader.readOptionalAttribute(properties.evict);
}

// As Triton 3.6 does.
template <typename Op> static void writeHints(DialectBytecodeWriter &writer, Op op) {
  writer.writeOptionalAttribute(
      DenseI32ArrayAttr::get(op.getContext(), op.getBoundaryCheck().value_or(ArrayRef<int32_t>())));
  writer.writeOptionalAttribute(op.getCacheAttr());
  writer.writeOptionalAttribute(op.getEvictAttr());
}

LogicalResult LoadOp::readProperties(DialectBytecodeReader &reader, OperationState &state) {
  constexpr uint64_t firstWithSparseSegments = 6;
  if (reader.getBytecodeVersion() < firstWithSparseSegments)
    return reader.emitError("this bytecode is of a Triton older than 3.0");
  auto &properties = state.getOrAddProperties<Properties>();
  if (failed(readHints(reader, properties)) || failed(reader.readOptionalAttribute(properties.isVolatile)) ||
      (properties.boundaryCheck && failed(reader.readOptionalAttribute(properties.padding))))
    return failure();
  return reader.readSparseArray(MutableArrayRef(properties.operandSegmentSizes));
}

void LoadOp::writeProperties(DialectBytecodeWriter &writer) {
  writeHints(writer, *this);
  writer.writeOptionalAttribute(getIsVolatileAttr());
  writer.writeOptionalAttribute(getPaddingAttr());
  writer.writeSparseArray(ArrayRef(getProperties().operandSegmentSizes));
}

LogicalResult StoreOp::readProperties(DialectBytecodeReader &reader, OperationState &state) {
  return readHints(reader, state.getOrAddProperties<Properties>());
}

void StoreOp::writeProperties(DialectBytecodeWriter &writer) { writeHints(writer, *this); }

ParseResult FuncOp::parse(OpAsmParser &parser, OperationState &result) {
  auto makeType = [](Builder &builder, ArrayRef<Type> inputs, ArrayRef<Type> results, auto &&...) {
    return builder.getFunctionType(inputs, results);
  };
  return function_interface_impl::parseFunctionOp(
      parser, result, /*allowVariadic=*/false, getFunctionTypeAttrName(result.name), makeType,
      getArgAttrsAttrName(result.name), getResAttrsAttrName(result.name));
}

void FuncOp::print(OpAsmPrinter &printer) {
  function_interface_impl::printFunctionOp(printer, *this, /*isVariadic=*/false, getFunctionTypeAttrName(),
                                           getArgAttrsAttrName(), getResAttrsAttrName());
}

using Effects = SmallVectorImpl<MemoryEffects::EffectInstance>;

static void addEffects(Effects &effects, bool reads, bool writes) {
  if (reads)
    effects.emplace_back(MemoryEffects::Read::get());
  if (writes)
    effects.emplace_back(MemoryEffects::Write::get());
}

#include "IR/TritonDialect.cpp.inc"
#include "IR/TritonEnums.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "IR/TritonTypes.cpp.inc"
#define GET_OP_CLASSES
#include "IR/TritonOps.cpp.inc"

void TritonDialect::initialize() {
  addTypes<PointerType, BlockPointerType, DescriptorType>();
  addOperations<
#define GET_OP_LIST
#include "IR/TritonOps.cpp.inc"
      >();
}

// Reads `gpu.barrier` or `ttg.barrier local|global_read` as tt.barrier, which orders all memory.
static ParseResult parseBarrier(OpAsmParser &parser, OperationState &state) {
  StringRef spaces;
  if (state.name.getDialectNamespace() == "ttg")
    do {
      if (parser.parseKeyword(&spaces))
        return failure();
    } while (succeeded(parser.parseOptionalVerticalBar()));
  state.name = OperationName(BarrierOp::getOperationName(), parser.getContext());
  return parser.parseOptionalAttrDict(state.attributes);
}

namespace {
template <const char *prefix> struct BarrierDialect : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(BarrierDialect)
  static StringRef getDialectNamespace() { return prefix; }

  explicit BarrierDialect(MLIRContext *context) : Dialect(prefix, context, TypeID::get<BarrierDialect>()) {
    context->loadDialect<TritonDialect>();
    allowUnknownOperations(); // For generic syntax; ir_verify_input deals with what that lets in.
  }
  std::optional<ParseOpHook> getParseOperationHook(StringRef op) const override {
    return op.split('.').second == "barrier" ? std::optional<ParseOpHook>(parseBarrier) : std::nullopt;
  }
  Attribute parseAttribute(DialectAsmParser &parser, Type /*type*/) const override {
    parser.emitError(parser.getNameLoc(), "#") << prefix << " attributes belong to TTGIR; dotptx reads TTIR";
    return {};
  }
};
constexpr char gpuName[] = "gpu", ttgName[] = "ttg";
} // namespace

void dotptx::tt::registerDialect(DialectRegistry &registry) {
  registry.insert<TritonDialect, BarrierDialect<gpuName>, BarrierDialect<ttgName>>();
}
