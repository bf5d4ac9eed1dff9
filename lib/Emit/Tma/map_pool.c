// The tensor maps that the compiler makes unasked, for which no launcher gives scratch memory.
//
// For each such map the module has a *berth* in global memory for every block that a GPU can hold at once,
// and a flag for each berth. A block takes its berths as it starts, and gives them back once TMA has read
// them for the last time. So launches may overlap or be replayed, and each leaves the flags as it found them.
// Taking a berth and publishing a map each wait for L2, so different warps do that for different maps.
//
// The flags are relaxed. All that one holder hands to the next is that its accesses are over: its write ended
// with the fence that published the map, and its reads with the waits for its loads and stores. The next
// holder's own fence then drops whatever its SM has cached of the old map.
#include "Emit/Tma/tma.h"
#include "IR/descriptors.h"
#include "Target/occupancy.h"

enum { FLAG_BYTES = 4 };

static int block_warps(const Emitter *e) { return (int)(e->c->options.num_warps + e->c->kernel.extra_warps); }

static int berths_for_one_sm(const Emitter *e) {
  BlockDemand demand = {(uint32_t)block_warps(e), FEWEST_REGISTERS, e->c->kernel.shared_bytes, 0};
  return max_int((int)target_occupancy(e->c->options.target, demand).blocks, 1);
}

static int berth_count(const Emitter *e) { return MOST_MULTIPROCESSORS * berths_for_one_sm(e); }

// Each map has its berths, and then their flags.
static Node *in_pool(Emitter *e, int map, int start, Node *offset) {
  Builder *b = e->b;
  int share = berth_count(e) * (TENSOR_MAP_BYTES + FLAG_BYTES);
  const char *type = FORMAT(b, "!llvm.array<%zu x i8>", e->pooled_maps.count * (size_t)share);
  add_to_module(
      e, FORMAT(b,
                "llvm.mlir.global internal @dotptx$maps() {addr_space = 1 : i32, alignment = %d : i64} : %s"
                " { %%zeros = llvm.mlir.zero : %s llvm.return %%zeros : %s }",
                TENSOR_MAP_BYTES, type, type, type));
  Node *pool =
      pure(b, named_type(b, "!llvm.ptr<1>"), "llvm.mlir.addressof {global_name = @dotptx$maps}", 0, NULL);
  return add(b, pure(b, TY_I64, "llvm.ptrtoint", NODES(pool)),
             resize(b, add_imm(b, offset, (int64_t)map * share + start), TY_I64, false));
}

static Node *berth_address(Emitter *e, int map, Node *berth) {
  return in_pool(e, map, 0, multiply_imm(e->b, berth, TENSOR_MAP_BYTES));
}

static Node *flag_address(Emitter *e, int map, Node *berth) {
  return in_pool(e, map, berth_count(e) * TENSOR_MAP_BYTES, multiply_imm(e->b, berth, FLAG_BYTES));
}

// The block keeps the numbers of its berths in shared memory.
static Node *number_address(Emitter *e, int map) {
  int64_t offset = int_attr(e->func, MARK_BERTH_NUMBERS, 0) + (int64_t)map * REGISTER_BYTES;
  return pointer_to(e->b, add_imm(e->b, e->shared, offset), SPACE_SHARED);
}

static Node *read_number(Emitter *e, int map) {
  return quiet_effect(e->b, TY_I32, "llvm.load", NODES(number_address(e, map)));
}

// The shuffle tells ptxas that the warp agrees on it.
static Node *taken_berth(Emitter *e, int map) {
  return berth_address(e, map, shuffle(e, read_number(e, map), "idx", i32(e->b, 0)));
}

static Node *wrapped(Emitter *e, Node *berth) {
  return pure(e->b, TY_I32, "llvm.urem", NODES(berth, i32(e->b, berth_count(e))));
}

// No other block is likely to have this one. It is no more than likely: a block may move to another SM.
static Node *likely_berth(Emitter *e) {
  Builder *b = e->b;
  Node *place = pure(b, TY_I32, "llvm.udiv", NODES(special_register(e, "warpid"), i32(b, block_warps(e))));
  return wrapped(e, add(b, multiply_imm(b, special_register(e, "smid"), berths_for_one_sm(e)), place));
}

// Gives the flag as it was.
static Node *raise_flag(Emitter *e, int map, Node *berth) {
  const char *swap = assembly(e->b, "atom.relaxed.gpu.global.exch.b32 $0, [$1], 1;", "=r,l,~{memory}", true);
  return effect(e->b, TY_I32, swap, NODES(flag_address(e, map, berth)));
}

static Node *search_on(Emitter *e, int map, Node *berth, Node *was_raised) {
  Builder *b = e->b;
  Loop loop = begin_loop(b, NODES(berth, was_raised));
  leave_unless(b, &loop, compare(b, CMP_NE, loop.carried[1], i32(b, 0)), NODES(loop.carried[0]));
  Node *next = wrapped(e, add_imm(b, loop.carried[0], 1));
  return end_loop(b, &loop, NULL, NODES(next, raise_flag(e, map, next)))[0];
}

// A pooled map rests on the kernel's parameters alone.
static void compute_operands(Emitter *e, Op op) {
  FOR_EACH_OPERAND (value, all_operands(op))
    if (!is_parameter(value)) {
      compute_operands(e, definer(value));
      emit_pure_value(e, definer(value));
    }
}

// No buffer is in use yet, so the draft borrows their memory.
static void build_in_berth(Emitter *e, int map) {
  Builder *b = e->b;
  Op op = e->pooled_maps.at[map];
  Node *draft = add_imm(b, e->shared, (int64_t)map * TENSOR_MAP_BYTES);
  compute_operands(e, op);
  Guard lane = begin_draft(e, draft);
  Node *berth = likely_berth(e), *was_raised = raise_flag(e, map, berth);
  fill_tensor_map(e, op, draft);
  effect(b, TY_NONE, "llvm.store", NODES(search_on(e, map, berth, was_raised), number_address(e, map)));
  end_draft(e, lane);
  publish_tensor_map(e, draft, taken_berth(e, map));
  emit_proxy_fence(e);
}

// The first warp has other things to set up, so it comes last.
void build_pooled_maps(Emitter *e) {
  for (int map = 0; map < (int)e->pooled_maps.count; map++) {
    Guard warp = begin_guard(e, compare(e->b, CMP_EQ, e->warp, i32(e->b, (map + 1) % block_warps(e))));
    build_in_berth(e, map);
    end_guard(e, warp);
  }
}

void emit_pooled_descriptor(Emitter *e, Op op) {
  int map = 0;
  while (!same_op(e->pooled_maps.at[map], op))
    map++;
  bind_made_descriptor(e, result_of(op), taken_berth(e, map));
}

void leave_berths(Emitter *e) {
  const char *lower = assembly(e->b, "st.relaxed.gpu.global.b32 [$0], 0;", "l,~{memory}", true);
  Election election = begin_one_thread(e, always(e));
  for (int map = 0; map < (int)e->pooled_maps.count; map++)
    effect(e->b, TY_NONE, lower, NODES(flag_address(e, map, read_number(e, map))));
  end_one_thread(e, election);
}
