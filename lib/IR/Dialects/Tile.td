// The tile dialect: what the passes add to Triton IR. docs/tile-ir.md introduces it with an example.
//
// Every operand and attribute is declared here, or in Marks.td if ops of other dialects have it too. C reaches
// them by these names (IR/names.h). What a declaration cannot say is checked in IR/verify.c.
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
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;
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

def Token : TypeDef<Tile_Dialect, "Token"> {
  let mnemonic = "token";
  let summary = "token";
}
def Signals : TypeDef<Tile_Dialect, "Signals"> {
  let mnemonic = "signals";
  let summary = "queue of signals";
}

// A buffer, or a view of one: a memref in space 3 (shared memory) or 6 (tensor memory).
defvar Memory = AnyStaticShapeMemRef;
defvar Tile = AnyRankedTensor;
defvar TileOrView = AnyTypeOf<[Tile, Memory]>;
defvar Count = ConfinedAttr<I32Attr, [IntPositive]>;
defvar Natural = ConfinedAttr<I32Attr, [IntNonNegative]>;
// Which warps do the op, if not the workers: 0 is the loader and 1 the issuer. See tile.specialize.
defvar Role = OptionalAttr<ConfinedAttr<I32Attr, [IntNonNegative, IntMaxValue<1>]>>;

class Tile_Op<string mnemonic, dag inputs, dag outputs = (outs), list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits> {
  let arguments = inputs;
  let results = outputs;
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
  let extraClassDefinition = "::llvm::LogicalResult $cppClass::verify() { return verifyInC(*this); }";
}

// An op with more than one optional operand or list. It begins with `required` operands that it always has. In
// its syntax, `start` is followed by each of `named` that is present, as in `mask(%m)`.
class Open_Op<string mnemonic, int required, string start, list<string> named, dag inputs, dag outputs = (outs)>
    : Tile_Op<mnemonic, inputs, outputs,
              [AttrSizedOperandSegments,
               PredOpTrait<"no required operand is missing",
                           CPred<"llvm::all_of(llvm::ArrayRef(getProperties().operandSegmentSizes).take_front(" #
                                 required # "), [](int size) { return size == 1; })">>]> {
  let assemblyFormat = start # !interleave(!foreach(name, named, " (`" # name # "` `(` $" # name # "^ `)`)?"), "") #
                       " attr-dict `:` functional-type(operands, results)";
}

//===--- Values ---===//

class Unary<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, (ins Tile:$src), (outs Tile:$result), [Pure] # traits> {
  let assemblyFormat = "$src attr-dict `:` type($src) `->` type($result)";
}
defvar SameData = [SameOperandsAndResultShape, SameOperandsAndResultElementType];

// The same tensor in another layout.
def ConvertOp : Unary<"convert", SameData>;
// An index tensor, which has no layout of its own, computed in the result's.
def MaterializeOp : Unary<"materialize", SameData>;
// The same integers, none of which is negative if `holds`.
def NaturalOp : Tile_Op<"natural", (ins
  Tile:$src,
  I1:$holds,
  OptionalAttr<Count>:$multiple // Then they are all one multiple of this instead.
), (outs Tile:$result), [Pure]>;
// Rounds f32 to tf32's precision.
def RoundTf32Op : Unary<"round_tf32", SameData>;
// Widens the two e2m1 numbers in each byte, along a new last dimension.
def UnpackFp4Op : Unary<"unpack_fp4">;
// One scalar of a descriptor that TMA does not serve. IR/descriptors.h numbers them.
def FieldOp : Tile_Op<"field", (ins AnyType:$descriptor, Natural:$index), (outs AnyType:$result), [Pure]>;
// The descriptor for one promoted access, which starts at row `top` and column `left`. Unless the tile `fits`, the
// access goes through `ptr` under `mask` instead. Those stay index tensors.
def BoxOp : Tile_Op<"box", (ins
  AnyType:$descriptor,
  I1:$fits,
  I32:$top,
  I32:$left,
  Tile:$ptr,
  Optional<TensorOf<[I1]>>:$mask
), (outs AnyType:$result), [Pure]>;

// The elements whose index has `value` in the bits of `mask`. Unless `src` is an index tensor, all those bits
// select registers.
def PartOp : Tile_Op<"part", (ins
  Tile:$src,
  I32Attr:$mask,
  I32Attr:$value,
  UnitAttr:$now // They are read here, and not when first needed.
), (outs Tile:$result), [Pure]>;

//===--- Buffers ---===//

// Room for `slots` tiles. A buffer with several slots is a ring.
def AllocOp : Tile_Op<"alloc", (ins
  Count:$slots,
  Count:$slot_size,              // In bytes, or in columns of tensor memory.
  OptionalAttr<Count>:$slot_unit, // Views count slots in steps of this.
  OptionalAttr<Natural>:$offset, // From plan-memory.
  // From plan-memory, if MMAs take scales from it: the columns to which they copy them, a part for each slot.
  OptionalAttr<Natural>:$tensor_offset,
  UnitAttr:$channel,             // It passes between roles.
  UnitAttr:$per_thread           // Each thread reads only what it has copied there itself.
), (outs Res<Memory, "", [MemAlloc]>:$buffer)>;

// One slot of a buffer, seen as a tile. Only a view can be read or written.
def ViewOp : Tile_Op<"view", (ins
  Memory:$buffer,
  Optional<I32>:$slot,
  DenseI32ArrayAttr:$placement // The offset that each bit of an element's index contributes.
), (outs Memory:$view), [Pure]>;

def ReadOp : Tile_Op<"read", (ins
  Arg<Memory, "", [MemRead]>:$view,
  UnitAttr:$sparing // It reads only the elements that are used, all of which are needed before the next barrier.
), (outs Tile:$result)>;
def WriteOp : Tile_Op<"write", (ins Memory:$view, Tile:$value)>;
// Reads the elements at the given flat indices.
def PickOp : Tile_Op<"pick", (ins Arg<Memory, "", [MemRead]>:$view, TensorOf<[I32]>:$positions), (outs Tile:$result)>;
// Adds one to the elements at the given flat indices.
def CountOp : Tile_Op<"count", (ins Memory:$view, TensorOf<[I32]>:$positions, TensorOf<[I1]>:$mask)>;

//===--- Asynchronous work ---===//
//
// A copy, a TMA load or store, and a wgmma or tcgen05 MMA only start their work. The pipeline pass gives each
// a `token`, and adds the waits that list it among their `tokens`. A wait also lists the `buffers` that the work
// had in use, which keeps their memory from being given to others until then.
//
// A token is declared at the top of the kernel, and is not the result of the work. So it can tie together ops on
// different trips of a loop, and in different roles, which no value could pass between.

def TokenOp : Tile_Op<"token", (ins
  UnitAttr:$ring // Its work is issued trips ahead of its wait.
), (outs Token:$token)> {
  let assemblyFormat = "attr-dict";
}

// cp.async, with zeros where the mask is off.
def CopyOp : Open_Op<"copy", 2, "$view `,` $ptr", ["mask", "token"], (ins
  Memory:$view,
  Tile:$ptr,
  Optional<TensorOf<[I1]>>:$mask,
  Optional<Token>:$token,
  OptionalAttr<ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<7>]>>:$cache, // As for tt.load.
  UnitAttr:$hopeful, // It is wide only if some dividend is not negative.
  Role:$role
)>;

// Makes one group of the copies since the last. With `signals`, each thread arrives on the next of those when its
// copies are done.
def CommitCopiesOp : Tile_Op<"commit_copies", (ins Optional<Signals>:$signals, Role:$role)>;

def WaitCopiesOp : Open_Op<"wait_copies", 0, "", ["buffers", "tokens"], (ins
  Variadic<Memory>:$buffers,
  Variadic<Token>:$tokens,
  Natural:$pending, // So many of the newest groups may go on.
  UnitAttr:$all,    // It is for copies that belong to no ring.
  UnitAttr:$drain   // It follows a ring's loop. The ring's copies that are left are masked off.
)>;

// A queue of mbarriers. Each TMA load, MMA, commit or release that names it takes the next; each wait, the oldest.
def SignalsOp : Tile_Op<"signals", (ins
  Count:$count,
  OptionalAttr<Natural>:$offset,   // From plan-memory.
  OptionalAttr<Count>:$arrivals,   // That make one signal, if more than one.
  UnitAttr:$ready,                 // The first `count` waits pass at once.
  // In a cluster, an arrival goes to the block's own queue, or else:
  UnitAttr:$everywhere,            // to every block's;
  UnitAttr:$in_leader,             // to the first block's;
  UnitAttr:$also_in_leader         // to both its own and the first block's, which expects those of all blocks.
), (outs Signals:$signals)> {
  let assemblyFormat = "attr-dict";
}

// The next signal arrives when all tcgen05 MMAs so far are done.
def CommitMmaOp : Tile_Op<"commit_mma", (ins Signals:$signals, Role:$role)>;

// Between roles, the result is the slot that the signal stands for.
def WaitSignalOp : Open_Op<"wait_signal", 1, "$signals", ["buffers", "work", "tokens"], (ins
  Signals:$signals,
  Variadic<Memory>:$buffers,
  Variadic<Tile>:$work,  // These are computed first, so that they overlap with what is waited for.
  Variadic<Token>:$tokens,
  UnitAttr:$tensor_fence,
  UnitAttr:$proxy_fence,
  UnitAttr:$peek,        // The signal stays in the queue.
  UnitAttr:$lags,        // It is for the MMA of the trip before.
  Role:$role
), (outs Optional<I32>:$slot)>;

// Each warp arrives on the next signal, to say that it has done with a slot.
def ReleaseOp : Open_Op<"release", 1, "$signals", ["slot", "condition", "views"], (ins
  Signals:$signals,
  Optional<I32>:$slot, // Only until the pipeline pass has found the slot's last reader.
  Optional<I1>:$condition,
  Variadic<Memory>:$views, // Or to say that these are ready for the issuer.
  UnitAttr:$tensor_fence,
  UnitAttr:$proxy_fence,
  UnitAttr:$warp_sync
)>;

def TmaLoadOp : Open_Op<"tma_load", 4, "$view `,` $descriptor `[` $indices `]` `,` $signals `,` $enabled", ["rows", "token"], (ins
  Memory:$view,
  AnyType:$descriptor,
  Signals:$signals,
  I1:$enabled,
  Optional<Token>:$token,
  Optional<TensorOf<[I32]>>:$rows, // It gathers these, and its first index is unused.
  Variadic<I32>:$indices,
  UnitAttr:$unswizzled, // The tile lies in the buffer row by row.
  UnitAttr:$more,      // The next load takes the same signal.
  UnitAttr:$multicast, // One block loads for the whole cluster.
  Role:$role
)>;

// Without a token, it waits by itself until the buffer has been read.
def TmaStoreOp : Open_Op<"tma_store", 2, "$view `,` $descriptor `[` $indices `]`", ["rows", "token"], (ins
  Memory:$view,
  AnyType:$descriptor,
  Optional<Token>:$token,
  Optional<TensorOf<[I32]>>:$rows, // It scatters to these, and its first index is unused.
  Variadic<I32>:$indices,
  OptionalAttr<ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<8>]>>:$kind, // As for tt.descriptor_reduce.
  UnitAttr:$later_panel // It goes on with the block that the store before it began.
)>;

// Until all TMA stores have read their buffers.
def WaitStoresOp : Open_Op<"wait_stores", 0, "", ["condition", "buffers", "tokens"], (ins
  Optional<I1>:$condition,
  Variadic<Memory>:$buffers,
  Variadic<Token>:$tokens,
  UnitAttr:$complete // Until global memory is written, too.
)>;

// acc += a * b, by the plan in its marks. It has a result if the accumulator is a tensor. tcgen05 first copies
// scales that are in shared memory to their buffer's columns of tensor memory.
def MmaOp : Open_Op<"mma", 3, "$a `,` $b `,` $acc", ["a_scale", "b_scale", "accumulates", "signals", "token"], (ins
  TileOrView:$a,
  TileOrView:$b,
  TileOrView:$acc,
  Optional<TileOrView>:$a_scale,
  Optional<TileOrView>:$b_scale,
  Optional<I1>:$accumulates,  // Where this is false, the accumulator counts as zero.
  Optional<Signals>:$signals, // As for a tile.commit_mma after it.
  Optional<Token>:$token,
  UnitAttr:$overwrite,        // The accumulator always counts as zero.
  UnitAttr:$paired,           // Two blocks share it, and each has half of B.
  UnitAttr:$lags,             // It runs on into the next trip.
  UnitAttr:$in_turn,          // The warpgroups issue it one after another: see Emit/Sync/turns.c.
  UnitAttr:$during_softmax,   // The work between it and its wait is meant to overlap with it.
  Role:$role
), (outs Optional<Tile>:$result)>;

// For wgmma. An accumulator in flight may be read only through the result.
def WaitMmaOp : Open_Op<"wait_mma", 0, "", ["acc", "buffers", "work", "tokens"], (ins
  Optional<Tile>:$acc,
  Variadic<Memory>:$buffers,
  Variadic<Tile>:$work,           // As for tile.wait_signal.
  Variadic<Token>:$tokens,
  OptionalAttr<Natural>:$pending, // So many of the newest MMAs may go on. Without it, the wait before has done the waiting.
  UnitAttr:$lags                  // It is for the MMA of the trip before.
), (outs Optional<Tile>:$result)>;

// For the workers. The hardware counts every role in a cluster's barrier, so each role has a copy of one of those.
def BarrierOp : Tile_Op<"barrier", (ins
  UnitAttr:$proxy_fence,  // TMA and the tensor cores see what threads did to shared memory before it.
  UnitAttr:$tensor_fence, // It orders accesses to tensor memory too.
  UnitAttr:$roles,        // It is for the other roles too.
  UnitAttr:$cluster       // It is for every block of the cluster.
)> {
  let assemblyFormat = "attr-dict";
}

// Takes over a program that has not started, if one is left, and gives this block's place in it. Each role that
// goes round the loop over programs has a copy of the op.
def NextProgramOp : Tile_Op<"next_program", (ins
  I32:$done,                    // How many programs the block has run before the one that ends here.
  OptionalAttr<Natural>:$offset // From plan-memory: of the answers and their mbarriers.
), (outs I1:$found, I32:$x, I32:$y, I32:$z)>;

//===--- Roles: see Transforms/Roles/roles.h ---===//

// The block has more warps, which leave here: the first to run the loader's region, and the next to run the
// issuer's, if that is not empty.
def SpecializeOp : Tile_Op<"specialize", (ins
  Count:$warps,            // How many more.
  Count:$loader_warps,
  Count:$launch_registers, // Every thread starts with these,
  Count:$registers,        // and then the extra ones keep these,
  Count:$worker_registers  // so that the workers can have these.
)> {
  let regions = (region SizedRegion<1>:$loader, MaxSizedRegion<1>:$issuer);
  let assemblyFormat = "attr-dict-with-keyword `loader` $loader `issuer` $issuer";
}
def ExitOp : Tile_Op<"exit", (ins), (outs), [Terminator, HasParent<"SpecializeOp">]> {
  let assemblyFormat = "attr-dict";
}

#endif
