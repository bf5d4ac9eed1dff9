// The `find_break` of each invariant. validate.c says what they look for.
#ifndef DOTPTX_VALIDATE_CHECKS_H
#define DOTPTX_VALIDATE_CHECKS_H

#include "Validate/validate.h"

// ops.c
Op find_stranger_in_module(Compile *c, Op module);
Op find_unknown_op(Compile *c, Op module);
Op find_irregular_tensor(Compile *c, Op module);
Op find_unserved_descriptor(Compile *c, Op module);
Op find_dot_without_plan(Compile *c, Op module);
Op find_late_pooled_map(Compile *c, Op module);
Op find_unstaged_op(Compile *c, Op module);
Op find_misplaced_operand(Compile *c, Op module);
Op find_unlowered_op(Compile *c, Op module);

// layouts.c
Op find_missing_layout(Compile *c, Op module);
Op find_incomplete_layout(Compile *c, Op module);
Op find_disagreeing_layouts(Compile *c, Op module);

// waits.c
Op find_unawaited_work(Compile *c, Op module);
Op find_access_before_wait(Compile *c, Op module);
Op find_accumulator_used_in_flight(Compile *c, Op module);
Op find_op_outside_its_role(Compile *c, Op module);

// memory.c
Op find_unplaced_memory(Compile *c, Op module);
Op find_overlapping_memory(Compile *c, Op module);
Op find_missing_barrier(Compile *c, Op module);

#endif
