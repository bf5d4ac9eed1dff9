#include "Validate/checks.h"

// clang-format off
const Invariant invariants[] = {
  {"import", "the module holds nothing but kernels", find_stranger_in_module},
  {"import", "every op is one that the later passes know", find_unknown_op},
  {"import", "every dimension of a tensor is a power of two", find_irregular_tensor},
  {"import", "TMA serves every descriptor that is still accessed", find_unserved_descriptor},
  {"select-mma", "every dot has a plan that the target can carry out", find_dot_without_plan},
  {"promote-tma", "a pooled tensor map is computed from the parameters alone", find_late_pooled_map},
  {"stage", "no dot, descriptor access, gather or histogram is left", find_unstaged_op},
  {"stage", "every operand of an MMA is where its instruction reads it", find_misplaced_operand},
  {"assign-layouts", "every tensor has a layout, unless it is an index tensor", find_missing_layout},
  {"assign-layouts", "every layout holds each element, in the threads that there are", find_incomplete_layout},
  {"assign-layouts", "each thread has the operands of the elements that it computes", find_disagreeing_layouts},
  {"pipeline", "all asynchronous work has a token that a wait names", find_unawaited_work},
  {"pipeline", "a wait comes between asynchronous work and each access to the buffer that it writes", find_access_before_wait},
  {"pipeline", "an accumulator in flight goes only to its wait, the next MMA or the next trip", find_accumulator_used_in_flight},
  {"pipeline", "an op with a role is in the region of that role", find_op_outside_its_role},
  {"plan-memory", "every buffer, queue and scratch area lies within the memory of the kernel", find_unplaced_memory},
  {"plan-memory", "no two of those share bytes while both are in use", find_overlapping_memory},
  {"place-sync", "no access to shared or tensor memory lacks a barrier or a fence", find_missing_barrier},
  {"emit", "only the llvm and nvvm dialects are left", find_unlowered_op},
};
// clang-format on

const size_t invariant_count = COUNT_OF(invariants);
