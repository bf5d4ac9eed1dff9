#include "Driver/passes.h"

#include "Emit/Kernel/emit.h"
#include "Transforms/passes.h"

#include <string.h>

const Pass passes[] = {
    {"import", "Check, inline and simplify Triton IR", import},
    {"split-program", "Share each program among the blocks of a cluster", split_program},
    {"split-pointers", "Carry a scalar round a loop in place of a tensor that advances uniformly",
     split_pointers},
    {"guard-signs", "Prove, or test at run time, that dividends are not negative", guard_signs},
    {"select-mma", "Choose an instruction for each dot", select_mma},
    {"promote-tma", "Give descriptors to loads and stores whose pointers form a box", promote_tma},
    {"stage", "Put the operands of dots in shared and tensor memory", stage},
    {"assign-layouts", "Give each data tensor a layout", assign_layouts},
    {"steal-work", "Let a block go on to programs that have not started", steal_work},
    {"pipeline", "Run loads ahead and wait for MMAs late, as deep as memory allows", pipeline},
    {"plan-memory", "Give each buffer an offset", plan_memory},
    {"place-sync", "Add the barriers and fences that are needed", place_sync},
    {"emit", "Replace the kernel with one in the llvm and nvvm dialects", emit},
};
const size_t pass_count = COUNT_OF(passes);

size_t pass_number(const char *name) {
  size_t number = 0;
  while (number < pass_count && strcmp(passes[number].name, name) != 0)
    number++;
  return number;
}

Breach find_breach(Compile *c, Op module, size_t last) {
  bool is_emitted = last + 1 == pass_count; // Then there is no tile IR left to check.
  for (const Invariant *invariant = invariants; invariant < invariants + invariant_count; invariant++) {
    size_t source = pass_number(invariant->pass);
    if (source > last || (is_emitted && source < last))
      continue;
    Op culprit = invariant->find_break(c, module);
    if (!is_null(culprit))
      return (Breach){invariant, culprit};
  }
  return (Breach){0};
}

bool validate_after(Compile *c, Op module, size_t last, FailKind kind) {
  if (!mlirOperationVerify(module)) {
    c->failure = kind;
    return false;
  }
  Breach breach = find_breach(c, module, last);
  return !breach.invariant || fail(c, kind, loc_of(breach.culprit), "after %s, it must hold that %s",
                                   passes[last].name, breach.invariant->statement);
}
