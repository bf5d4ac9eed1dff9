// The tt dialect's ops. Names, operand order and attribute names are Triton's.
// Verifiers compare shapes and element types, never layouts.
#ifndef DOTPTX_IR_DIALECTS_TRITON_OPS_TD
#define DOTPTX_IR_DIALECTS_TRITON_OPS_TD

include "IR/Dialects/Triton.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/FunctionInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

// The syntax leaves out the type of `to`, which is `derive` of the type of `from`.
class Implied<string to, string from, string derive = "", string relation = "the type">
    : OptionalTypesMatchWith<to # " has " # relation # " of " # from, from, to, derive # "($_self)", "alike"> {
  defvar get_to = "get" # snakeCaseToCamelCase<to>.ret # "()";
  defvar get_from = "get" # snakeCaseToCamelCase<from>.ret # "()";
  string exact = "(!" # get_to # " || " # get_to # ".getType() == " # derive # "(" # get_from # ".getType()))";
}
class Pointee<string value> : Implied<value, "ptr", "pointeesOf", "the shape and pointee type">;
class MaskFor<string value, string mask = "mask"> : Implied<mask, value, "boolsLike", "the shape">;

def ValidTensors : NativeOpTrait<"ValidTensors"> { let cppNamespace = "::dotptx::tt"; }
def OneShape : PredOpTrait<"operands and results have one shape", CPred<"haveOneShape(&$_op)">>;
def OneElementType : PredOpTrait<"operands and results have one element type", CPred<"haveOneElementType(&$_op)">>;
class Required<int count>
    : PredOpTrait<"no required operand is missing",
                  CPred<"llvm::all_of(llvm::ArrayRef(getProperties().operandSegmentSizes).take_front(" # count #
                        "), [](int size) { return size == 1; })">>;
defvar Updates = MemoryEffects<[MemRead, MemWrite]>;
defvar OwnEffects = DeclareOpInterfaceMethods<MemoryEffectsOpInterface>;

class TT_Op<string mnemonic, list<Trait> traits = []> : Op<Triton_Dialect, mnemonic, traits # [ValidTensors]> {
  // Where layouts differ from what the short syntax implies, only generic syntax reads back the same.
  defvar implied = !foreach(trait, !filter(t, traits, !isa<Implied>(t)), !cast<Implied>(trait).exact);
  let extraClassDeclaration = !if(!empty(implied), "", [{
    static ::mlir::OperationName::PrintAssemblyFn getPrintAssemblyFn() { return printShortOrGeneric<ConcreteOpType>; }
    bool hasImpliedTypes() { return }] # !interleave(implied, " && ") # "; }");
}

//===--- Functions ---===//

def FuncOp : TT_Op<"func", [FunctionOpInterface, IsolatedFromAbove, HasParent<"::mlir::ModuleOp">]> {
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<FunctionType>:$function_type,
                       OptionalAttr<StrAttr>:$sym_visibility, OptionalAttr<DictArrayAttr>:$arg_attrs,
                       OptionalAttr<DictArrayAttr>:$res_attrs);
  let regions = (region AnyRegion:$body);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::Region *getCallableRegion() { return isExternal() ? nullptr : &getBody(); }
    ::llvm::ArrayRef<::mlir::Type> getArgumentTypes() { return getFunctionType().getInputs(); }
    ::llvm::ArrayRef<::mlir::Type> getResultTypes() { return getFunctionType().getResults(); }
  }];
}

def CallOp : TT_Op<"call", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<AnyType>:$args);
  let results = (outs Variadic<AnyType>);
  let assemblyFormat = "$callee `(` $args `)` attr-dict `:` functional-type($args, results)";
}

class Return<string mnemonic, string parent> : TT_Op<mnemonic, [Pure, Terminator, ReturnLike, HasParent<parent>]> {
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}
def ReturnOp : Return<"return", "FuncOp"> { let hasVerifier = 1; }

//===--- Sources ---===//

class GridQuery<string mnemonic> : TT_Op<mnemonic, [Pure]> {
  let arguments = (ins Axis:$axis);
  let results = (outs I32:$result);
  let assemblyFormat = "$axis attr-dict `:` type($result)";
}
def GetProgramIdOp : GridQuery<"get_program_id">;
def GetNumProgramsOp : GridQuery<"get_num_programs">;

def MakeRangeOp : TT_Op<"make_range", [Pure]> {
  let arguments = (ins I32Attr:$start, I32Attr:$end);
  let results = (outs 1DTensorOf<[I32]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
  let hasVerifier = 1;
}

//===--- Elementwise ---===//

class Cast<string mnemonic, Type from, Type to, list<Trait> traits = [OneShape]> : TT_Op<mnemonic, [Pure] # traits> {
  let arguments = (ins from:$src);
  let results = (outs to:$result);
  let assemblyFormat = "$src attr-dict `:` type($src) `->` type($result)";
}
def IntToPtrOp : Cast<"int_to_ptr", Addresses, Pointers>;
def PtrToIntOp : Cast<"ptr_to_int", Pointers, Addresses>;
def BitcastOp : Cast<"bitcast", Data, Data> { let hasVerifier = 1; }
def FpToFpOp : Cast<"fp_to_fp", Floats, Floats> {
  let arguments = (ins Floats:$src, OptionalAttr<Rounding>:$rounding);
  let assemblyFormat = "$src attr-dict (`,` `rounding` `=` $rounding^)? `:` type($src) `->` type($result)";
  let hasVerifier = 1;
}

class Binary<string mnemonic, Type type> : TT_Op<mnemonic, [Pure, Implied<"y", "x">, Implied<"result", "x">]> {
  let arguments = (ins type:$x, type:$y);
  let results = (outs type:$result);
  let assemblyFormat = "$x `,` $y attr-dict `:` type($x)";
}
def PreciseDivFOp : Binary<"precise_divf", Floats>;
def ApproxDivFOp : Binary<"approx_divf", ScalarOrTensorOf<[F32], "f32">>;
def MulhiUIOp : Binary<"mulhiui", ScalarOrTensorOf<[I32, I64], "i32, i64">>;

def PreciseSqrtOp : TT_Op<"precise_sqrt", [Pure, Implied<"result", "x">]> {
  let arguments = (ins Floats:$x);
  let results = (outs Floats:$result);
  let assemblyFormat = "$x attr-dict `:` type($x)";
}

def ClampFOp : TT_Op<"clampf", [Pure, Implied<"min", "x">, Implied<"max", "x">, Implied<"result", "x">]> {
  let arguments = (ins Floats:$x, Floats:$min, Floats:$max, PropagateNan:$propagateNan);
  let results = (outs Floats:$result);
  let assemblyFormat = "$x `,` $min `,` $max `,` `propagateNan` `=` $propagateNan attr-dict `:` type($x)";
}

def AddPtrOp : TT_Op<"addptr", [Pure, OneShape, Implied<"result", "ptr">]> {
  let arguments = (ins Pointers:$ptr, Ints:$offset);
  let results = (outs Pointers:$result);
  let assemblyFormat = "$ptr `,` $offset attr-dict `:` type($ptr) `,` type($offset)";
}

// Foreign code, which has effects unless its `pure` attribute says otherwise.
class Foreign<string mnemonic>
    : TT_Op<mnemonic, [OneShape, OwnEffects, DeclareOpInterfaceMethods<ConditionallySpeculatable>]> {
  let extraClassDefinition = [{
    void $cppClass::getEffects(Effects &effects) { addEffects(effects, !getPure(), !getPure()); }
    ::mlir::Speculation::Speculatability $cppClass::getSpeculatability() {
      return getPure() ? ::mlir::Speculation::Speculatable : ::mlir::Speculation::NotSpeculatable;
    }
  }];
}

def ExternElementwiseOp : Foreign<"extern_elementwise"> {
  let arguments = (ins Variadic<Data>:$srcs, StrAttr:$libname, StrAttr:$libpath, StrAttr:$symbol, BoolAttr:$pure);
  let results = (outs Data:$result);
  let assemblyFormat = "$srcs attr-dict `:` functional-type($srcs, $result)";
}

def InlineAsmOp : Foreign<"elementwise_inline_asm"> {
  let arguments = (ins StrAttr:$asm_string, StrAttr:$constraints, BoolAttr:$pure,
                       ConfinedAttr<I32Attr, [IntPositive]>:$packed_element, Variadic<Data>:$args);
  let results = (outs Variadic<Data>:$result);
  let assemblyFormat = "$asm_string attr-dict ($args^ `:` type($args))? `->` type($result)";
  let hasVerifier = 1;
}

//===--- Shapes ---===//

def SplatOp : Cast<"splat", Scalar, Tile, [OneElementType]>;

def UnsplatOp : TT_Op<"unsplat", [Pure, Implied<"result", "src", "::mlir::getElementTypeOrSelf", "the element type">]> {
  let arguments = (ins Tile:$src);
  let results = (outs Scalar:$result);
  let assemblyFormat = "$src attr-dict `:` type($src)";
  let hasVerifier = 1;
}

class View<string mnemonic, dag attributes = (ins)> : Cast<mnemonic, Tile, Tile, [OneElementType]> {
  let arguments = !con((ins Tile:$src), attributes);
  let hasVerifier = 1;
}
def BroadcastOp : View<"broadcast">;
def ExpandDimsOp : View<"expand_dims", (ins I32Attr:$axis)>;
def TransOp : View<"trans", (ins DenseI32ArrayAttr:$order)>;
def ReshapeOp : View<"reshape", (ins UnitAttr:$allow_reorder, UnitAttr:$efficient_layout)> {
  let assemblyFormat = [{
    $src (`allow_reorder` $allow_reorder^)? (`efficient_layout` $efficient_layout^)? attr-dict
    `:` type($src) `->` type($result)
  }];
}

class Pairing<string mnemonic> : TT_Op<mnemonic, [Pure, OneElementType, Implied<"rhs", "lhs">]> {
  let arguments = (ins Tile:$lhs, Tile:$rhs);
  let results = (outs Tile:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($lhs) `->` type($result)";
  let hasVerifier = 1;
}
def CatOp : Pairing<"cat">;
def JoinOp : Pairing<"join">;

def SplitOp : TT_Op<"split", [Pure, OneElementType, Implied<"rhs", "lhs">]> {
  let arguments = (ins Tile:$src);
  let results = (outs Tile:$lhs, Tile:$rhs);
  let assemblyFormat = "$src attr-dict `:` type($src) `->` type($lhs)";
  let hasVerifier = 1;
}

def GatherOp : TT_Op<"gather", [Pure]> {
  let arguments = (ins Tile:$src, IntTile:$indices, I32Attr:$axis);
  let results = (outs Tile:$result);
  let assemblyFormat = "$src `[` $indices `]` attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def HistogramOp : TT_Op<"histogram", [Pure, MaskFor<"src">]> {
  let arguments = (ins 1DTensorOf<[AnySignlessInteger]>:$src, Optional<Bools>:$mask);
  let results = (outs 1DTensorOf<[I32]>:$result);
  let assemblyFormat = "$src (`,` $mask^)? attr-dict `:` type($src) `->` type($result)";
}

//===--- Ops with a scalar function; they have generic syntax only ---===//

class WithFunction<string mnemonic, dag attributes> : TT_Op<mnemonic, [RecursiveMemoryEffects, RecursivelySpeculatable]> {
  let arguments = !con((ins Variadic<Tile>:$srcs), attributes);
  let results = (outs Variadic<Data>:$result);
  let regions = (region MinSizedRegion<1>:$body);
  let hasRegionVerifier = 1;
}
def ReduceOp : WithFunction<"reduce", (ins I32Attr:$axis)>;
def ScanOp : WithFunction<"scan", (ins I32Attr:$axis, BoolAttr:$reverse)>;
def MapElementwiseOp : WithFunction<"map_elementwise", (ins ConfinedAttr<I32Attr, [IntPositive]>:$pack)>;
def ReduceReturnOp : Return<"reduce.return", "ReduceOp">;
def ScanReturnOp : Return<"scan.return", "ScanOp">;
def MapElementwiseReturnOp : Return<"map_elementwise.return", "MapElementwiseOp">;

//===--- Dots ---===//

def DotOp : TT_Op<"dot", [Pure, Implied<"c", "d">]> {
  let arguments = (ins Tile:$a, Tile:$b, Tile:$c, DefaultValuedAttr<Precision, "Precision::K_ieee">:$inputPrecision,
                       DefaultValuedAttr<I32Attr, "0">:$maxNumImpreciseAcc);
  let results = (outs Tile:$d);
  let assemblyFormat = [{
    $a `,` $b `,` $c (`,` `inputPrecision` `=` $inputPrecision^)? attr-dict `:` type($a) `*` type($b) `->` type($d)
  }];
  let hasVerifier = 1;
}

def Scales : RankedTensorOf<[I8, F8E4M3FN]>;
def DotScaledOp : TT_Op<"dot_scaled", [Pure, AttrSizedOperandSegments, Required<3>, Implied<"c", "d">]> {
  let arguments = (ins Tile:$a, Tile:$b, Tile:$c, Optional<Scales>:$a_scale, Optional<Scales>:$b_scale,
                       Format:$a_elem_type, Format:$b_elem_type, BoolAttr:$fastMath,
                       DefaultValuedAttr<BoolAttr, "true">:$lhs_k_pack,
                       DefaultValuedAttr<BoolAttr, "true">:$rhs_k_pack);
  let results = (outs RankedTensorOf<[F32]>:$d);
  let assemblyFormat = [{
    $a (`scale` $a_scale^)? `,` $b (`scale` $b_scale^)? `,` $c `lhs` `=` $a_elem_type `rhs` `=` $b_elem_type
    attr-dict `:` type($a) (`,` type($a_scale)^)? `*` type($b) (`,` type($b_scale)^)? `->` type($d)
  }];
  let hasVerifier = 1;
}

//===--- Memory ---===//

defvar Hints = (ins DefaultValuedAttr<Cache, "Cache::K_none">:$cache,
                    DefaultValuedAttr<Evict, "Evict::K_evict_normal">:$evict);

// Through a block pointer, an access has dimensions to check in place of a mask.
def Places : AnyTypeOf<[Pointers, BlockPointer]>;
def NoMaskOnBlocks : PredOpTrait<"a block pointer has no mask", CPred<"!getMask() || !llvm::isa<BlockPointerType>(getPtr().getType())">>;
defvar Boundary = (ins OptionalAttr<DenseI32ArrayAttr>:$boundaryCheck, OptionalAttr<Padding>:$padding);

def LoadOp : TT_Op<"load", [AttrSizedOperandSegments, Required<1>, OwnEffects, NoMaskOnBlocks, Pointee<"result">,
                            MaskFor<"ptr">, Pointee<"other">,
                            PredOpTrait<"other comes with a mask", CPred<"getMask() || !getOther()">>]> {
  let arguments = !con((ins Places:$ptr, Optional<Bools>:$mask, Optional<Data>:$other), Hints, Boundary,
                       (ins DefaultValuedAttr<BoolAttr, "false">:$isVolatile));
  let results = (outs Data:$result);
  let assemblyFormat = "$ptr (`,` $mask^)? (`,` $other^)? `` custom<Hints>(attr-dict) `:` type($ptr)";
  let useCustomPropertiesEncoding = 1;
  let extraClassDefinition = [{
    void $cppClass::getEffects(Effects &effects) { addEffects(effects, true, getIsVolatile()); }
  }];
}

def StoreOp : TT_Op<"store", [MemoryEffects<[MemWrite]>, NoMaskOnBlocks, Pointee<"value">, MaskFor<"ptr">]> {
  let arguments = !con((ins Places:$ptr, Data:$value, Optional<Bools>:$mask), Hints, Boundary);
  let assemblyFormat = "$ptr `,` $value (`,` $mask^)? `` custom<Hints>(attr-dict) `:` type($ptr)";
  let useCustomPropertiesEncoding = 1;
}

defvar Atomicity = (ins Ordering:$sem, Scope:$scope);

def AtomicRMWOp : TT_Op<"atomic_rmw", [Updates, Pointee<"val">, Pointee<"result">, MaskFor<"ptr">]> {
  let arguments = !con((ins Update:$atomic_rmw_op, Pointers:$ptr, Data:$val, Optional<Bools>:$mask), Atomicity);
  let results = (outs Data:$result);
  let assemblyFormat = [{
    $atomic_rmw_op `,` $sem `,` $scope `,` $ptr `,` $val (`,` $mask^)? attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def AtomicCASOp : TT_Op<"atomic_cas", [Updates, Pointee<"cmp">, Pointee<"val">, Pointee<"result">]> {
  let arguments = !con((ins Pointers:$ptr, Data:$cmp, Data:$val), Atomicity);
  let results = (outs Data:$result);
  let assemblyFormat = "$sem `,` $scope `,` $ptr `,` $cmp `,` $val attr-dict `:` functional-type(operands, results)";
}

def AtomicLoadOp : TT_Op<"atomic_load", [Updates, Pointee<"result">, MaskFor<"ptr">]> {
  let arguments = !con((ins Pointers:$ptr, Optional<Bools>:$mask), Atomicity);
  let results = (outs Data:$result);
  let assemblyFormat = "$sem `,` $scope `,` $ptr (`,` $mask^)? attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def AtomicStoreOp : TT_Op<"atomic_store", [Updates, Pointee<"value">, MaskFor<"ptr">]> {
  let arguments = !con((ins Pointers:$ptr, Data:$value, Optional<Bools>:$mask), Atomicity);
  let assemblyFormat = "$sem `,` $scope `,` $ptr `,` $value (`,` $mask^)? attr-dict `:` type($ptr)";
  let hasVerifier = 1;
}

// Spins until memory holds `expected`, or for `timeout` nanoseconds; the result says which.
def AtomicPollOp : TT_Op<"atomic_poll", [Updates, Pointee<"expected">, MaskFor<"ptr", "result">]> {
  let arguments = !con((ins Pointers:$ptr, Ints:$expected, Optional<I64>:$timeout), Atomicity);
  let results = (outs Bools:$result);
  let assemblyFormat = [{
    $sem `,` $scope `,` $ptr `,` $expected (`timeout` $timeout^)? attr-dict
    `:` type($ptr) `,` type($expected) `->` type($result)
  }];
  let hasVerifier = 1;
}

//===--- Block pointers and tensor descriptors ---===//

def MakeTensorPtrOp : TT_Op<"make_tensor_ptr", [Pure, SameVariadicOperandSize,
                                                Implied<"base", "result", "baseOf", "the element pointer">]> {
  let arguments = (ins Pointer:$base, Variadic<I64>:$shape, Variadic<I64>:$strides, Variadic<I32>:$offsets);
  let results = (outs BlockPointer:$result);
  let assemblyFormat = "$base `,` `[` $shape `]` `,` `[` $strides `]` `,` `[` $offsets `]` attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def AdvanceOp : TT_Op<"advance", [Pure, Implied<"ptr", "result">]> {
  let arguments = (ins BlockPointer:$ptr, Variadic<I32>:$offsets);
  let results = (outs BlockPointer:$result);
  let assemblyFormat = "$ptr `,` `[` $offsets `]` attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def MakeTensorDescriptorOp : TT_Op<"make_tensor_descriptor", [Pure, SameVariadicOperandSize]> {
  let arguments = (ins Pointer:$base, Variadic<I32>:$shape, Variadic<I64>:$strides,
                       DefaultValuedAttr<Padding, "Padding::K_zero">:$padding);
  let results = (outs Descriptor:$result);
  let assemblyFormat = "$base `,` `[` $shape `]` `,` `[` $strides `]` attr-dict `:` type($base) `,` type($result)";
  let hasVerifier = 1;
}

let hasVerifier = 1 in {
  // The tensor of a load, store or reduction may lack leading dimensions of size 1 that the block has.
  def DescriptorLoadOp : TT_Op<"descriptor_load", [MemoryEffects<[MemRead]>]> {
    let arguments = !con((ins Descriptor:$desc, Variadic<I32>:$indices), Hints);
    let results = (outs Tile:$result);
    let assemblyFormat = "$desc `[` $indices `]` `` custom<Hints>(attr-dict) `:` qualified(type($desc)) `->` type($result)";
  }

  def DescriptorStoreOp : TT_Op<"descriptor_store", [Updates]> {
    let arguments = (ins Descriptor:$desc, Tile:$src, Variadic<I32>:$indices);
    let assemblyFormat = "$desc `[` $indices `]` `,` $src attr-dict `:` qualified(type($desc)) `,` type($src)";
  }

  def DescriptorReduceOp : TT_Op<"descriptor_reduce", [Updates]> {
    let arguments = (ins Reduction:$kind, Descriptor:$desc, Tile:$src, Variadic<I32>:$indices);
    let assemblyFormat = "$kind `,` $desc `[` $indices `]` `,` $src attr-dict `:` qualified(type($desc)) `,` type($src)";
  }

  def DescriptorGatherOp : TT_Op<"descriptor_gather", [MemoryEffects<[MemRead]>]> {
    let arguments = (ins Descriptor:$desc, 1DTensorOf<[I16, I32]>:$x_offsets, I32:$y_offset);
    let results = (outs Tile:$result);
    let assemblyFormat = "$desc `[` $x_offsets `,` $y_offset `]` attr-dict `:` functional-type(operands, results)";
  }

  def DescriptorScatterOp : TT_Op<"descriptor_scatter", [Updates]> {
    let arguments = (ins Descriptor:$desc, 1DTensorOf<[I16, I32]>:$x_offsets, I32:$y_offset, Tile:$src);
    let assemblyFormat = "$desc `[` $x_offsets `,` $y_offset `]` `,` $src attr-dict `:` type(operands)";
  }
}

//===--- Synchronisation and debugging ---===//

class Fence<string mnemonic> : TT_Op<mnemonic, [Updates]> { let assemblyFormat = "attr-dict"; }
// What Triton writes as gpu.barrier (3.6) or ttg.barrier (later).
def BarrierOp : Fence<"barrier">;
def GridDependencyWaitOp : Fence<"grid_dependency_wait">;
def GridDependencyLaunchDependentsOp : Fence<"grid_dependency_launch_dependents">;

def PrintOp : TT_Op<"print", [MemoryEffects<[MemWrite]>,
                              PredOpTrait<"isSigned has an entry per value", CPred<"getIsSigned().size() == getArgs().size()">>]> {
  let arguments = (ins StrAttr:$prefix, BoolAttr:$hex, Variadic<Data>:$args, DenseI32ArrayAttr:$isSigned);
  let assemblyFormat = "$prefix attr-dict (`:` $args^ `:` type($args))?";
}

def AssertOp : TT_Op<"assert", [MemoryEffects<[MemWrite]>]> {
  let arguments = (ins Bools:$condition, StrAttr:$message);
  let assemblyFormat = "$condition `,` $message attr-dict `:` type($condition)";
}

#endif
