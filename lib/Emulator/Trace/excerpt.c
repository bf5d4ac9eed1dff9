// Builds a module from some of another's instructions, for the usual scheduler to run. Registers are numbered
// afresh, since starting a warp costs time for each.
#include "Emulator/Ptx/loader.h"
#include "Emulator/Trace/listing.h"

Excerpt *excerpt_new(Arena *arena, const Listing *listing, void *user) {
  const EmuModule *whole = listing->module;
  Excerpt *excerpt = NEW(arena, Excerpt, 1);
  *excerpt = (Excerpt){.module = *whole,
                       .user = user,
                       .arena = arena,
                       .listing = listing,
                       .places = NEW(arena, uint32_t, listing->count),
                       .registers = NEW(arena, Reg, whole->register_count)};
  EmuModule *module = &excerpt->module;
  memset(&module->code, 0, sizeof module->code);
  memset(&module->constants, 0, sizeof module->constants);
  memset(&module->specials, 0, sizeof module->specials);
  module->register_count = REG_SINK + 1;
  module->uses_matrices = module->uses_wgmma = module->uses_tensor_memory = false;
  return excerpt;
}

static Reg renumber(Excerpt *excerpt, Reg old) {
  if (old && !excerpt->registers[old])
    excerpt->registers[old] = excerpt->module.register_count++;
  return excerpt->registers[old];
}

static const Reg *renumber_all(Excerpt *excerpt, const Reg *old, uint32_t count) {
  Reg *renumbered = NEW(excerpt->arena, Reg, count < MIN_OPERANDS ? MIN_OPERANDS : count);
  for (uint32_t i = 0; i < count; i++)
    renumbered[i] = renumber(excerpt, old[i]);
  return renumbered;
}

static Instr *append(Excerpt *excerpt, uint32_t pc, Execute *execute) {
  PUSH(excerpt->arena, excerpt->origins, pc);
  PUSH(excerpt->arena, excerpt->module.code, excerpt->listing->code[pc]);
  Instr *in = &excerpt->module.code.at[excerpt->module.code.count - 1];
  in->execute = execute;
  in->dst = in->src = renumber_all(excerpt, NULL, 0);
  in->dst_count = in->src_count = 0;
  in->convergence = CONVERGE_NONE;
  return in;
}

void excerpt_start_segment(Excerpt *excerpt, uint32_t pc, Execute *on_entry) {
  excerpt->places[pc] = (uint32_t)excerpt->module.code.count;
  Instr *in = append(excerpt, pc, on_entry);
  in->guard = REG_SINK;
  in->address_count = 0;
}

Instr *excerpt_stand_in(Excerpt *excerpt, uint32_t pc, Execute *execute, uint32_t sources) {
  Instr *in = append(excerpt, pc, execute);
  in->guard = renumber(excerpt, in->guard);
  in->src = renumber_all(excerpt, excerpt->listing->code[pc].src, sources);
  in->src_count = sources;
  for (uint32_t i = 0; i < in->address_count; i++)
    in->addresses[i].base = renumber(excerpt, in->addresses[i].base);
  return in;
}

void excerpt_give_results(Excerpt *excerpt, uint32_t pc, Execute *execute) {
  const Instr *old = &excerpt->listing->code[pc];
  Instr *in = excerpt_stand_in(excerpt, pc, execute, old->src_count);
  in->dst = renumber_all(excerpt, old->dst, old->dst_count);
  in->dst_count = old->dst_count;
}

void excerpt_copy(Excerpt *excerpt, uint32_t pc) {
  const Instr *old = &excerpt->listing->code[pc];
  if (excerpt->listing->ops[pc].kind == EMU_OP_BRANCH)
    PUSH(excerpt->arena, excerpt->jumps, (uint32_t)excerpt->module.code.count);
  excerpt_give_results(excerpt, pc, old->execute);
  excerpt->module.code.at[excerpt->module.code.count - 1].convergence = old->convergence;
}

static const Function *moved_function(Excerpt *excerpt, const Function *old) {
  Function *function = arena_copy(excerpt->arena, old, sizeof *old);
  function->entry = excerpt->places[old->entry];
  function->return_address = renumber(excerpt, old->return_address);
  return function;
}

static const uint32_t *moved_targets(Excerpt *excerpt, const uint32_t *old, uint32_t count) {
  uint32_t *targets = NEW(excerpt->arena, uint32_t, count);
  for (uint32_t i = 0; i < count; i++)
    targets[i] = excerpt->places[old[i]];
  return targets;
}

static void redirect(Excerpt *excerpt, Instr *in) {
  if (emu_opcode_is(in->opcode, "bra")) {
    in->detail = moved_targets(excerpt, in->detail, 1);
  } else if (emu_opcode_is(in->opcode, "brx")) {
    in->detail = moved_targets(excerpt, in->detail, in->count);
  } else if (emu_opcode_is(in->opcode, "ret")) {
    in->detail = moved_function(excerpt, in->detail);
  } else if (emu_opcode_is(in->opcode, "call")) {
    Call *call = arena_copy(excerpt->arena, in->detail, sizeof *call);
    call->callee = moved_function(excerpt, call->callee);
    in->detail = call;
  }
}

void excerpt_finish(Excerpt *excerpt, const Launch *launch) {
  const EmuModule *whole = excerpt->listing->module;
  EmuModule *module = &excerpt->module;
  FOR_EACH (jump, excerpt->jumps)
    redirect(excerpt, &module->code.at[jump]);
  excerpt->launch = *launch;
  excerpt->launch.module = module;
  excerpt->launch.kernel = moved_function(excerpt, launch->kernel);
  module->carry = renumber(excerpt, whole->carry);
  FOR_EACH (constant, whole->constants)
    if ((constant.reg = excerpt->registers[constant.reg]))
      PUSH(excerpt->arena, module->constants, constant);
  FOR_EACH (special, whole->specials)
    if ((special.reg = excerpt->registers[special.reg]))
      PUSH(excerpt->arena, module->specials, special);
}
