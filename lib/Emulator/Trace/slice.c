// Finds what must be computed for some registers to be right, by following each back to all that write it.
//
// The chain stops at tensor cores, whose results are taken to be zeros, and at global memory, which is read
// as the launch found it. What passes through shared memory is found while running: see shared_writers.c.
#include "Emulator/Trace/listing.h"

static void need(Slice *slice, Reg reg) {
  if (reg && !slice->needs[reg]) {
    slice->needs[reg] = true;
    PUSH(slice->arena, slice->unexplained, reg);
  }
}

static void run(Slice *slice, uint32_t pc) {
  const Instr *in = &slice->listing->code[pc];
  EmuOpKind kind = slice->listing->ops[pc].kind;
  if (slice->runs[pc])
    return;
  slice->runs[pc] = true;
  need(slice, in->guard);
  if (is_taken_as_zeros(kind))
    return;
  for (uint32_t i = 0; i < in->src_count; i++)
    need(slice, in->src[i]);
  for (uint32_t i = 0; i < in->address_count; i++)
    need(slice, in->addresses[i].base);
  if (in->flags & FLAG_CARRY_IN)
    need(slice, slice->listing->module->carry);
}

// The parameters of calls lie in local memory too.
static bool is_local(const Listing *listing, const Instr *in) {
  const Constant *base = listing->constants[in->addresses[0].base];
  return in->space == SPACE_LOCAL || (in->space == SPACE_PARAM && base && base->value < LOCAL_LIMIT);
}

// Locks, flags and counters hold integers.
static bool is_strong_integer(const Listing *listing, const Instr *in) {
  (void)listing;
  return (in->flags & FLAG_STRONG) && in->space != SPACE_SHARED && in->type->kind != KIND_FLOAT;
}

static void run_all_writes(Slice *slice, bool (*is_of_sort)(const Listing *, const Instr *)) {
  const Listing *listing = slice->listing;
  for (uint32_t pc = 0; pc < listing->count; pc++) {
    EmuOpKind kind = listing->ops[pc].kind;
    if ((kind == EMU_OP_STORE || kind == EMU_OP_ATOMIC) && is_of_sort(listing, &listing->code[pc]))
      run(slice, pc);
  }
}

// A read of local memory, or a strong one, may get its value from any write of its sort.
static void explain(Slice *slice, uint32_t pc) {
  const Instr *in = &slice->listing->code[pc];
  EmuOpKind kind = slice->listing->ops[pc].kind;
  run(slice, pc);
  if (kind != EMU_OP_LOAD && kind != EMU_OP_ATOMIC)
    return;
  if (!slice->has_local_stores && (slice->has_local_stores = is_local(slice->listing, in)))
    run_all_writes(slice, is_local);
  if (!slice->has_strong_writes && (slice->has_strong_writes = is_strong_integer(slice->listing, in)))
    run_all_writes(slice, is_strong_integer);
}

static void complete(Slice *slice) {
  while (slice->unexplained.count) {
    Places writers = slice->listing->writers[slice->unexplained.at[--slice->unexplained.count]];
    FOR_EACH (writer, writers)
      explain(slice, writer);
  }
}

void slice_add(Slice *slice, uint32_t pc) {
  run(slice, pc);
  complete(slice);
}

void slice_add_register(Slice *slice, Reg reg) {
  need(slice, reg);
  complete(slice);
}

Slice slice_of_branches(Arena *arena, const Listing *listing, StrongWrites writes) {
  Slice slice = {.arena = arena,
                 .listing = listing,
                 .runs = NEW(arena, bool, listing->count),
                 .needs = NEW(arena, bool, listing->module->register_count),
                 .has_strong_writes = writes == WITHOUT_STRONG_WRITES};
  for (uint32_t pc = 0; pc < listing->count; pc++)
    if (listing->ops[pc].kind == EMU_OP_BRANCH)
      run(&slice, pc);
  complete(&slice);
  return slice;
}

void give_zeros(Warp *warp, const Instr *in) {
  for (uint32_t i = 0; i < in->dst_count; i++)
    emu_write(warp, in->dst[i], (Row){0});
}

bool may_read_shared(const Listing *listing, uint32_t pc) {
  Space space = listing->code[pc].space;
  switch (listing->ops[pc].kind) {
  case EMU_OP_LOAD:
  case EMU_OP_ATOMIC:
  case EMU_OP_MAP_EDIT: return space == SPACE_SHARED || space == SPACE_GENERIC;
  default: return false;
  }
}
