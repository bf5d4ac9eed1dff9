// The tile dialect: what the passes add to Triton IR.
#ifndef DOTPTX_IR_DIALECTS_TILE_TD
#define DOTPTX_IR_DIALECTS_TILE_TD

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

// A buffer is a memref in space 3 (shared memory) or 6 (tensor memory), and signals have type index.
class Tile_Op<string mnemonic, dag inputs, dag outputs = (outs), list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits> {
  let arguments = inputs;
  let results = outputs;
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

//===--- Values ---===//

class Unary<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, (ins AnyRankedTensor:$src), (outs AnyRankedTensor:$result), [Pure] # traits> {
  let assemblyFormat = "$src attr-dict `:` type($src) `->` type($result)";
}
defvar SameData = [SameOperandsAndResultShape, SameOperandsAndResultElementType];

// The same tensor in another layout.
def ConvertOp : Unary<"convert", SameData>;
// An index tensor, which has no layout of its own, computed in the result's.
def MaterializeOp : Unary<"materialize", SameData>;
// The same integers, none of which is negative if `holds`.
def NaturalOp : Tile_Op<"natural", (ins AnyRankedTensor:$src, I1:$holds), (outs AnyRankedTensor:$result), [Pure]>;
// Rounds f32 to tf32's precision.
def RoundTf32Op : Unary<"round_tf32", SameData>;
// Widens the two e2m1 numbers in each byte, along a new last dimension.
def UnpackFp4Op : Unary<"unpack_fp4">;
// A part of a descriptor that TMA does not serve: its base, shape, strides and whether it pads with NaN.
def FieldOp : Tile_Op<"field", (ins AnyType:$descriptor, I32Attr:$index), (outs AnyType:$result), [Pure]>;

// The elements whose index has `value` in the bits of `mask`, all of which select registers; of an index
// tensor, any bits. With `now`, they are read here rather than when first needed.
def PartOp : Tile_Op<"part", (ins AnyRankedTensor:$src, I32Attr:$mask, I32Attr:$value, UnitAttr:$now),
                     (outs AnyRankedTensor:$result), [Pure]>;

//===--- Buffers ---===//

// A slot's size is in bytes, or in columns of tensor memory. plan-memory sets `offset`.
// Views count slots in steps of `slot_unit`, if there is one.
def AllocOp : Tile_Op<"alloc", (ins I32Attr:$slots, I32Attr:$slot_size, OptionalAttr<I32Attr>:$slot_unit,
                                    OptionalAttr<I32Attr>:$offset),
                      (outs Res<AnyStaticShapeMemRef, "", [MemAlloc]>:$buffer)>;
// One slot of a buffer. `placement` has the offset that each bit of an element's index contributes.
def ViewOp : Tile_Op<"view", (ins AnyStaticShapeMemRef:$buffer, Optional<I32>:$slot, DenseI32ArrayAttr:$placement),
                     (outs AnyStaticShapeMemRef:$view), [Pure]>;
def ReadOp : Tile_Op<"read", (ins Arg<AnyStaticShapeMemRef, "", [MemRead]>:$view), (outs AnyRankedTensor:$result)>;
def WriteOp : Tile_Op<"write", (ins AnyStaticShapeMemRef:$view, AnyRankedTensor:$value)>;
// Reads the elements with the given flat indices.
def PickOp : Tile_Op<"pick", (ins Arg<AnyStaticShapeMemRef, "", [MemRead]>:$view, AnyRankedTensor:$indices),
                     (outs AnyRankedTensor:$result)>;
// Adds one to the elements with the given flat indices.
def CountOp : Tile_Op<"count", (ins AnyStaticShapeMemRef:$view, AnyRankedTensor:$indices, AnyRankedTensor:$mask)>;

//===--- Asynchronous work; each wait lists the buffers that it finishes with ---===//

// cp.async, with zeros where the mask is off.
def CopyOp : Tile_Op<"copy", (ins AnyStaticShapeMemRef:$view, AnyRankedTensor:$ptr, Optional<AnyRankedTensor>:$mask)>;
// With signals, each thread arrives on the next when its copies are done.
def CommitCopiesOp : Tile_Op<"commit_copies", (ins Optional<Index>:$signals)>;
def WaitCopiesOp : Tile_Op<"wait_copies", (ins Variadic<AnyType>:$buffers, I32Attr:$pending)>;

// A queue of `count` mbarriers. Each TMA load or MMA that names it takes the next; each wait, the oldest.
// A queue between roles has `arrivals`. If it is `ready`, the first `count` waits pass at once. In a cluster,
// arrivals go to the block's own queue, or `everywhere`, or to the first block's: only (`in_leader`) or as well
// (`also_in_leader`), in which case that one expects those of all blocks.
def SignalsOp : Tile_Op<"signals", (ins I32Attr:$count, OptionalAttr<I32Attr>:$offset, OptionalAttr<I32Attr>:$arrivals,
                                        UnitAttr:$ready, UnitAttr:$everywhere, UnitAttr:$in_leader, UnitAttr:$also_in_leader),
                        (outs Index:$signals)>;
def CommitMmaOp : Tile_Op<"commit_mma", (ins Index:$signals)>;
// Tensors among `finished` are computed before the wait, so that they overlap with the work waited for.
// With `peek`, the signal stays in the queue. Between roles, the result is the slot that the signal stands for.
def WaitSignalOp : Tile_Op<"wait_signal", (ins Index:$signals, Variadic<AnyType>:$finished, UnitAttr:$tensor_fence,
                                               UnitAttr:$proxy_fence, UnitAttr:$peek), (outs Optional<I32>:$slot)>;
// Each warp arrives on the next signal, perhaps on a condition.
def ReleaseOp : Tile_Op<"release", (ins Index:$signals, Optional<I1>:$condition, UnitAttr:$tensor_fence,
                                        UnitAttr:$proxy_fence, UnitAttr:$warp_sync)>;

// With `more`, the next load takes the same signal. With `multicast`, one block loads for the whole cluster.
def TmaLoadOp : Tile_Op<"tma_load", (ins AnyStaticShapeMemRef:$view, AnyType:$descriptor, Index:$signals, I1:$enabled,
                                         Variadic<I32>:$indices, UnitAttr:$more, UnitAttr:$multicast)>;
// `kind` is tt.descriptor_reduce's. It ends when the buffer is read, or if it is `pending` at the next
// tile.wait_stores. A `later_panel` goes on with the block that the store before it began.
def TmaStoreOp : Tile_Op<"tma_store", (ins AnyStaticShapeMemRef:$view, AnyType:$descriptor, Variadic<I32>:$indices,
                                           OptionalAttr<I32Attr>:$kind, UnitAttr:$pending, UnitAttr:$later_panel)>;
// With `complete`, it waits until global memory is written. It then names no buffers, but perhaps a condition.
def WaitStoresOp : Tile_Op<"wait_stores", (ins Variadic<AnyType>:$buffers, UnitAttr:$complete)>;

// A, B, the accumulator and any scales, each a tensor or a view, then perhaps an i1 that says whether
// to add to the accumulator, then any signals. It has select-mma's
// attributes, and a result if the accumulator is a tensor.
def MmaOp : Tile_Op<"mma", (ins Variadic<AnyType>:$inputs, UnitAttr:$overwrite), (outs Optional<AnyRankedTensor>:$result)>;
// For wgmma. Tensors among `finished` are accumulators, and may be read only through the results.
// With no `pending`, the wait before it has done the waiting.
def WaitMmaOp : Tile_Op<"wait_mma", (ins Variadic<AnyType>:$finished, OptionalAttr<I32Attr>:$pending),
                        (outs Variadic<AnyRankedTensor>:$accumulators)>;

// With `tile.global_fence`, which tt.barrier may have too, TMA sees the stores before it.
// It is for the workers; with `roles`, for the other roles too; with `cluster`, for those of every block.
// The hardware counts every role in a cluster's barrier, so each has a copy of one even without `roles`.
def BarrierOp : Tile_Op<"barrier", (ins UnitAttr:$proxy_fence, UnitAttr:$tensor_fence, UnitAttr:$roles, UnitAttr:$cluster)> {
  let assemblyFormat = "attr-dict";
}

//===--- Roles: see lib/Transforms/Roles/roles.h ---===//

// The block has `warps` more warps, which leave here: the first `loader_warps` to run one region, and the next
// to run the other, if that is not empty. All start with `launch_registers`, and then trade them.
def SpecializeOp : Tile_Op<"specialize", (ins I32Attr:$warps, I32Attr:$loader_warps, I32Attr:$launch_registers,
                                              I32Attr:$registers, I32Attr:$worker_registers)> {
  let regions = (region SizedRegion<1>:$loader, MaxSizedRegion<1>:$issuer);
  let assemblyFormat = "attr-dict-with-keyword `loader` $loader `issuer` $issuer";
}
def ExitOp : Tile_Op<"exit", (ins), (outs), [Terminator]> {
  let assemblyFormat = "attr-dict";
}

#endif
