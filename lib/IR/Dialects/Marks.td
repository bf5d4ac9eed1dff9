// Attributes that are no part of any one op's definition.
//
// A *mark* is what one pass leaves for a later one on an op of any dialect. The verifier refuses a `tile.`
// attribute that is not listed here, is on another op, or holds another kind of value. C calls the mark
// `tile.width` MARK_WIDTH, and the hint `tt.flatten` HINT_FLATTEN.

class Mark<string name_, string holds_, list<string> on_> {
  string name = name_;
  string holds = holds_; // flag, integer, integers, flags, text or types.
  list<string> on = on_;
}

// What Triton's front end leaves on any op. Its value may be anything, so readers check it.
class Hint<string name_> { string name = name_; }

foreach name = ["divisibility", "contiguity", "constancy", "num_stages", "flatten", "warp_specialize"] in
  def : Hint<"tt." # name>;

// dotptx-opt: the options, for the flags that follow.
foreach name = ["target", "enable", "disable"] in
  def : Mark<"tile." # name, "text", ["builtin.module"]>;
foreach name = ["num_warps", "num_stages", "num_ctas"] in
  def : Mark<"tile." # name, "integer", ["builtin.module"]>;

// import
def : Mark<"tile.tma", "types", ["tt.func"]>;      // The types of the descriptors that TMA serves.
def : Mark<"tile.tma_rows", "types", ["tt.func"]>; // Those of them through which it gathers or scatters.
def : Mark<"tile.distinct", "flags", ["tt.func"]>; // For each parameter, whether it is promised distinct.
def : Mark<"tile.of_floats", "flag", ["tt.atomic_rmw"]>; // A min or a max of floats, which TTIR has only for descriptors.
// Any pass: the pairs of parameters for which it has relied on that promise.
def : Mark<"tile.apart", "integers", ["tt.func"]>;

// split-program: the access moves one block's slice of the tile; or every block loads the same tile.
def : Mark<"tile.slice", "flag", ["tt.load", "tt.descriptor_load", "tt.descriptor_store", "tt.descriptor_reduce"]>;
def : Mark<"tile.common", "flag", ["tt.load", "tile.box", "tt.descriptor_load", "tile.tma_load"]>;

// guard-signs: the dividend is proved not to be negative.
def : Mark<"tile.natural_dividend", "flag", ["arith.divsi", "arith.remsi"]>;

// select-mma: the plan, as in Mma/mma.h.
defvar Dots = ["tt.dot", "tt.dot_scaled", "tile.mma"];
def : Mark<"tile.form", "text", Dots>;        // The name of a row of Mma/forms.c.
def : Mark<"tile.version", "integer", Dots>;  // Only for people who read the IR,
def : Mark<"tile.instruction", "text", Dots>; // as is this.
def : Mark<"tile.warps", "integers", Dots>;   // Along the batch, M and N.
def : Mark<"tile.shape", "integers", Dots>;   // M and N of one instruction.
def : Mark<"tile.k_run", "integer", Dots>;    // Neighbours along K that one thread holds.

// promote-tma: the tensor map lies in the module's pool, and is built once as the block starts.
def : Mark<"tile.pooled", "flag", ["tt.make_tensor_descriptor"]>;

// stage
def : Mark<"tile.prefetch", "integer", ["tt.load"]>;    // It may run a trip ahead; so many elements make one instruction.
def : Mark<"tile.not_copied", "integer", ["tt.load"]>;  // With that, why it is no copy: see Analysis/access.h.
def : Mark<"tile.unpacked", "flag", ["tt.load"]>;       // Its bytes or halves arrive one by one, and a loop carries each in a register.
def : Mark<"tile.spare_trips", "integer", ["scf.for"]>; // How far past the end the counter can go without wrapping.
def : Mark<"tile.width", "integer", ["tt.load", "tile.copy"]>; // A Width, as in Analysis/access.h.

// steal-work: each trip is another program.
def : Mark<"tile.programs", "flag", ["scf.while"]>;

// pipeline
def : Mark<"tile.stages", "integer", ["tt.func", "scf.for"]>; // As scheduled. A loop has it only during the pass.
def : Mark<"tile.paired", "flag", ["tt.func"]>;         // Its MMA is shared by two blocks.
def : Mark<"tile.prologue", "flag", ["scf.for"]>;       // It fills the ring of the next loop.
def : Mark<"tile.started_early", "flag", ["scf.for"]>;  // Its prologue has run on the outer loop's trip before.
// Only for `explain`: by how many trips the load runs ahead.
def : Mark<"tile.trips_ahead", "integer", ["tt.load", "tile.copy", "tile.tma_load"]>;
// The loop that is put round a pipelined one for the sake of narrow copies, and that inner loop.
def : Mark<"tile.seldom_repeats", "flag", ["scf.for"]>;
def : Mark<"tile.one_trip_unless_wide", "flag", ["scf.for"]>;
def : Mark<"tile.prefetching", "integer", ["scf.for"]>; // Its small loads are about to run ahead; if 1, those of integers too.
def : Mark<"tile.always_runs", "flag", ["scf.for"]>;    // It has at least one trip.

// plan-memory
def : Mark<"tile.shared_bytes", "integer", ["tt.func"]>;
def : Mark<"tile.tensor_columns", "integer", ["tt.func"]>;
def : Mark<"tile.berth_numbers", "integer", ["tt.func"]>; // The offset of a word for each pooled map, which says where it is.
defvar Borrowers = ["tile.convert", "tt.reduce", "tt.scan", "tt.make_tensor_descriptor", "tt.load", "tt.atomic_rmw",
                    "tt.atomic_cas", "tt.atomic_load", "tt.atomic_poll"];
def : Mark<"tile.scratch", "integer", Borrowers>; // The offset of the shared memory that the op borrows,
def : Mark<"tile.scratch_bytes", "integer", Borrowers>; // and its size.

// pipeline and place-sync: TMA sees what threads did to global memory before this barrier.
def : Mark<"tile.global_fence", "flag", ["tile.barrier", "tt.barrier"]>;
