// The tt dialect's types and enumerations. The numbers are Triton's, because generic syntax spells them out.
#ifndef DOTPTX_IR_DIALECTS_TRITON_TD
#define DOTPTX_IR_DIALECTS_TRITON_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Triton_Dialect : Dialect {
  let name = "tt";
  let cppNamespace = "::dotptx::tt";
  let summary = "Triton IR as releases 3.6 to 3.9 write it, read into one form";
  let useDefaultTypePrinterParser = 1;
  let extraClassDeclaration = [{
    ::mlir::Attribute parseAttribute(::mlir::DialectAsmParser &parser, ::mlir::Type type) const override;
  }];
}

def Pointer : TypeDef<Triton_Dialect, "Pointer"> {
  let mnemonic = "ptr";
  let summary = "pointer to global memory";
  let parameters = (ins "::mlir::Type":$pointee);
  let hasCustomAssemblyFormat = 1;
}

// Triton writes it as !tt.ptr<tensor<...>>, and only before 3.8.
def BlockPointer : TypeDef<Triton_Dialect, "BlockPointer"> {
  let mnemonic = "block_ptr";
  let summary = "block pointer";
  let parameters = (ins "::mlir::RankedTensorType":$block);
  let assemblyFormat = "`<` $block `>`";
  let genVerifyDecl = 1;
}

def Descriptor : TypeDef<Triton_Dialect, "Descriptor"> {
  let mnemonic = "tensordesc";
  let summary = "tensor descriptor";
  let parameters = (ins "::mlir::RankedTensorType":$block, "bool":$isUnsigned);
  let hasCustomAssemblyFormat = 1;
}

class ScalarOrTensorOf<list<Type> elements, string what>
    : AnyTypeOf<!listconcat(elements, [RankedTensorOf<elements>]), what # " or tensor of them">;

def Bools : ScalarOrTensorOf<[I1], "i1">;
def Ints : ScalarOrTensorOf<[AnySignlessInteger], "integer">;
def Addresses : ScalarOrTensorOf<[I64], "i64">;
def Floats : ScalarOrTensorOf<[AnyFloat], "float">;
def Pointers : ScalarOrTensorOf<[Pointer], "pointer">;
def Data : ScalarOrTensorOf<[AnySignlessInteger, AnyFloat, Pointer], "number, pointer">;
def Scalar : AnyTypeOf<[AnySignlessInteger, AnyFloat, Pointer], "number or pointer">;
def Tile : RankedTensorOf<[Scalar], [], "tensor">;
def IntTile : RankedTensorOf<[AnySignlessInteger]>;

// An i32 attribute that is written as a keyword. The keywords are numbered in order, from `first`.
class Keywords<string name, int first, list<string> words>
    : I32EnumAttr<name, !interleave(words, ", "),
                  !foreach(i, !range(words), I32EnumAttrCase<"K_" # words[i], !add(first, i), words[i]>)> {
  let cppNamespace = "::dotptx::tt";
}

def Axis : Keywords<"Axis", 0, ["x", "y", "z"]>;
def Cache : Keywords<"Cache", 1, ["none", "ca", "cg", "wb", "cs", "wt", "cv"]>;
def Evict : Keywords<"Evict", 1, ["evict_normal", "evict_first", "evict_last"]>;
def Format : Keywords<"Format", 0, ["e4m3", "e5m2", "e2m3", "e3m2", "e2m1", "bf16", "fp16"]>;
def Ordering : Keywords<"Ordering", 1, ["relaxed", "acquire", "release", "acq_rel"]>;
def Padding : Keywords<"Padding", 1, ["zero", "nan"]>;
def Precision : Keywords<"Precision", 0, ["tf32", "tf32x3", "ieee", "bf16x3", "bf16x6"]>;
def Reduction : Keywords<"Reduction", 1, ["add", "min", "max", "inc", "dec", "and", "or", "xor"]>;
def Rounding : Keywords<"Rounding", 0, ["rtz", "rtne"]>;
def Scope : Keywords<"Scope", 1, ["gpu", "cta", "sys"]>;
def Update : Keywords<"Update", 1, ["and", "or", "xor", "add", "fadd", "max", "min", "umax", "umin", "exch"]>;
def PropagateNan : I32EnumAttr<"PropagateNan", "none, all",
                               [I32EnumAttrCase<"K_none", 0, "none">, I32EnumAttrCase<"K_all", 0xFFFF, "all">]> {
  let cppNamespace = "::dotptx::tt";
}

#endif
