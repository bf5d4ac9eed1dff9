// Chooses the loads and stores through pointers that become accesses of descriptors.
//
// Unasked, it takes all the loads that feed dots in loops, or none: specialised warps serve only one kind of
// load, and an MMA gets its own warp only if they bring both operands. Asked by name, it takes every load
// that feeds a dot, and every store, that is a box. A store gains nothing by the estimates.
#include "Transforms/Promote/promote.h"

#include "Analysis/effects.h"
#include "Analysis/origins.h"
#include "IR/glue.h"
#include "IR/switches.h"
#include "Mma/mma.h"
#include "Transforms/passes.h"

#include <mlir-c/BuiltinAttributes.h>

// In the kernel's order. A row that is broadcast, such as one of scales, does not count.
static OpList loads_of_factors(Compile *c, Op func, bool only_in_loops) {
  Map feeds = {.arena = c->arena};
  FOR_EACH_IN (dot, c, func)
    for (MmaOperand which = MMA_A; is_dot(dot) && is_factor(which); which++) {
      OriginList origins = find_origins(c->arena, mma_operand(dot, which));
      FOR_EACH_AT (origin, origins)
        if (origin->whole &&
            (!only_in_loops || (loop_depth(dot) && loop_depth(origin->op) >= loop_depth(dot))))
          map_set(&feeds, origin->op.ptr, &feeds);
    }
  OpList loads = {0};
  FOR_EACH_OF_KIND (load, c, func, OP_LOAD)
    if (map_get(&feeds, load.ptr))
      PUSH(c->arena, loads, load);
  return loads;
}

static void turn_down(Compile *c, Op access, Reason why) {
  bool matters = !writes_memory(access) && loop_depth(access);
  note_not_done(c, SWITCH_PROMOTE_TMA, loc_of(access),
                matters ? weight_of_missing(c, SWITCH_PROMOTE_TMA) : HARMLESS, why);
}

// A block gives its maps back as it ends, and assembly might end it sooner.
static Reason why_not_this_kernel(Compile *c, Op func) {
  FOR_EACH_IN (op, c, func)
    if (is_foreign(op))
      return (Reason){arena_format(c->arena, "the kernel has impure assembly or an external call, at %s",
                                   line_text(c->arena, loc_of(op))),
                      "is_pure=True, if it touches no memory"};
  return NO_REASON;
}

static Ranges ranges_of(Compile *c, Op func) {
  AxisTable axes = analyse_axes(c->arena, func);
  return (Ranges){arena_copy(c->arena, &axes, sizeof axes), {.arena = c->arena}};
}

static Candidates choose_every_box(Compile *c, Op func) {
  OpList accesses = loads_of_factors(c, func, false);
  FOR_EACH_OF_KIND (store, c, func, OP_STORE)
    if (shape_of(get_ptr(store)).rank == BOX_RANK)
      PUSH(c->arena, accesses, store);
  Reason of_kernel = why_not_this_kernel(c, func);
  Ranges ranges = ranges_of(c, func);
  Candidates chosen = {0};
  FOR_EACH (access, accesses) {
    Candidate it = {.access = access};
    Reason obstacle = of_kernel.cause ? of_kernel : prepare_promotion(c, &ranges, &it);
    if (obstacle.cause)
      turn_down(c, access, obstacle);
    else
      PUSH(c->arena, chosen, it);
  }
  return chosen;
}

static Reason why_not_unasked(Compile *c, Ranges *ranges, Candidate *load) {
  if (kind_of(parent_of(load->access)) != OP_FOR)
    return (Reason){"it is in a branch or a while loop", NULL};
  Reason obstacle = prepare_promotion(c, ranges, load);
  if (obstacle.cause || (obstacle = why_tiles_may_misfit(load)).cause)
    return obstacle;
  return why_not_read_in_place(c, load);
}

static Candidates choose_all_or_none(Compile *c, Op func) {
  OpList loads = loads_of_factors(c, func, true), loops = loops_with_large_tiles(c, loads);
  Candidates chosen = {0};
  if (!loops.count)
    return chosen;
  Reason obstacle = why_not_this_kernel(c, func);
  if (obstacle.cause || (obstacle = why_no_payoff(c, loops)).cause) {
    turn_down(c, loops.at[0], obstacle);
    return chosen;
  }
  Ranges ranges = ranges_of(c, func);
  FOR_EACH (load, loads) {
    Candidate it = {.access = load};
    if ((obstacle = why_not_unasked(c, &ranges, &it)).cause) {
      turn_down(c, load, obstacle);
      return (Candidates){0};
    }
    PUSH(c->arena, chosen, it);
  }
  return chosen;
}

static void keep_versions(Compile *c, Op func, Candidates chosen) {
  FOR_EACH_OF_KIND (loop, c, func, OP_FOR) {
    Value is_aligned = {0};
    FOR_EACH_AT (it, chosen)
      if (it->starts_aligned.ptr && same_op(parent_of(it->access), loop))
        is_aligned = create_both(before(c, loop), is_aligned, it->starts_aligned);
    if (!is_aligned.ptr)
      continue;
    note_switch(c, SWITCH_PROMOTE_TMA, loc_of(loop),
                "this loop has a second version, for tiles that are not aligned");
    keep_unpromoted_version(c, loop, is_aligned);
  }
}

bool promote_tma(Compile *c, Op module) {
  Op func = kernel_of(module);
  if (!is_on(c, SWITCH_PROMOTE_TMA) || !target_has(c->options.target, FEAT_TENSORMAP_EDIT))
    return true;
  Candidates chosen =
      is_forced(c, SWITCH_PROMOTE_TMA) ? choose_every_box(c, func) : choose_all_or_none(c, func);
  if (!chosen.count)
    return true; // The next pass removes the scalars of those that were turned down.
  keep_versions(c, func, chosen);
  FOR_EACH_AT (it, chosen) {
    note_switch(c, SWITCH_PROMOTE_TMA, loc_of(it->access), "this %s goes by TMA",
                writes_memory(it->access) ? "store" : "load");
    promote(c, it);
  }
  // The mark tells later passes that the kernel uses TMA at all.
  if (!has_attr(func, MARK_TMA))
    set_attr(func, MARK_TMA, mlirArrayAttrGet(c->context, 0, NULL));
  ir_simplify(func); // Equal maps become one.
  return true;
}
