// The passes trust those before them, but flags can come in any order, and the IR may be written by hand.
#include "readiness.h"

#include "Driver/passes.h"

#include <string.h>

static bool is_tile_op(Op op) { return !strncmp(op_name(kind_of(op)), "tile.", strlen("tile.")); }

static bool has_operand_with_layout(Op op) {
  Layout layout;
  FOR_EACH_OPERAND (value, all_operands(op))
    if (get_layout(value, &layout))
      return true;
  return false;
}

// The last pass that has left its mark on the op and cannot run twice, or NULL.
static const char *made_by(Op op) {
  if (has_attr(op, MARK_STAGES) || kind_of(op) == OP_TOKEN)
    return "pipeline";
  if (has_operand_with_layout(op))
    return "assign-layouts";
  if (is_tile_op(op) && class_of(op) < CLASS_PURE && kind_of(op) != OP_SYNC) // split-program adds barriers.
    return "stage";
  return has_attr(op, MARK_FORM) ? "select-mma" : NULL;
}

bool is_ready_for(Compile *c, size_t pass, Op module) {
  const char *name = passes[pass].name;
  if (!pass)
    return true;
  if (is_null(kernel_of(module)))
    return fail(c, FAIL_BAD_INPUT, loc_of(module), "--%s needs a tt.func", name);
  // The earlier passes are often tried on a file of many small kernels.
  if (pass >= pass_number("stage") && ops_of_kind(c->arena, module, OP_FUNC).count > 1)
    return fail(c, FAIL_BAD_INPUT, loc_of(module), "--%s takes one kernel, and the module has several", name);
  Breach breach = find_breach(c, module, pass - 1);
  if (breach.invariant)
    return fail(c, FAIL_BAD_INPUT, loc_of(breach.culprit), "--%s needs --%s to run first, so that %s", name,
                breach.invariant->pass, breach.invariant->statement);
  FOR_EACH_IN (op, c, module) {
    const char *done = made_by(op);
    if (done && pass_number(done) >= pass)
      return fail(c, FAIL_BAD_INPUT, loc_of(op), "--%s cannot run after --%s", name, done);
  }
  return true;
}
