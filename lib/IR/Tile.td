// The tile dialect: what the passes add to Triton IR.
#ifndef DOTPTX_IR_TILE_TD
#define DOTPTX_IR_TILE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::dotptx::tile";
  let summary = "Layouts, buffers and synchronisation for tiles";
  let useDefaultAttributePrinterParser = 1;
}

def Layout : AttrDef<Tile_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "Which element of a tensor each register, lane and warp holds";
  let description = [{
    Each list has one entry per bit of that number: the row-major flat index that the bit contributes.
    Contributions combine by exclusive or.
  }];
  let parameters = (ins ArrayRefParameter<"uint32_t">:$reg, ArrayRefParameter<"uint32_t">:$lane,
                        ArrayRefParameter<"uint32_t">:$warp);
  let assemblyFormat = [{
    `<` `reg` `=` custom<Bases>($reg) `,` `lane` `=` custom<Bases>($lane) `,` `warp` `=` custom<Bases>($warp) `>`
  }];
  let genVerifyDecl = 1;
}

class Tile_Op<string mnemonic, list<Trait> traits = []> : Op<Tile_Dialect, mnemonic, traits>;

def ConvertOp : Tile_Op<"convert", [Pure, SameOperandsAndResultShape, SameOperandsAndResultElementType]> {
  let summary = "The same tensor in another layout";
  let arguments = (ins AnyRankedTensor:$src);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$src attr-dict `:` type($src) `->` type($result)";
}

#endif
