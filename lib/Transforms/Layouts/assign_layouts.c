// Gives every data tensor a layout, once, and converts between those that differ.
#include "IR/rewrite.h"
#include "Transforms/Layouts/layout_graph.h"
#include "Transforms/Layouts/reswizzle.h"
#include "Transforms/passes.h"

// A conversion waits for what it converts, and its barrier would keep the next loads from starting meanwhile.
static Cursor place_to_convert(Compile *c, Value value) {
  Op last = definer(value);
  if (kind_of(last) != OP_LOAD)
    return after_value(c, value);
  Op user = first_user_in(block_of(last), value);
  for (Op op = last; !same_op(op, user) && (is_pure(op) || kind_of(op) == OP_LOAD); op = next_op(op))
    if (kind_of(op) == OP_LOAD)
      last = op;
  Cursor at = after(c, last);
  at.loc = loc_of(definer(value));
  return at;
}

// Each conversion stands near its source, so that it runs least often and all users can share it.
static Value converted(Compile *c, Value value, MlirType type) {
  FOR_EACH_USE (use, value)
    if (kind_of(user_of(use)) == OP_CONVERT && mlirTypeEqual(type_of(result_of(user_of(use))), type))
      return result_of(user_of(use));
  return create_value(place_to_convert(c, value), OP_CONVERT, type, VALUES(value));
}

static void rewrite(const LayoutGraph *graph, Offers chosen) {
  FOR_EACH_AT (def, graph->definitions) {
    Layout layout = layout_at_port(&def->port, &chosen[def->port.node]->layout);
    mlirValueSetType(def->value, type_with_layout(type_of(def->value), &layout));
  }
  FOR_EACH_AT (edge, graph->edges) {
    Value value = operand(edge->user, edge->operand);
    Layout layout = layout_at_port(&edge->to, &chosen[edge->to.node]->layout);
    MlirType type = type_with_layout(type_of(value), &layout);
    if (edge->from.node == NO_NODE)
      value = create_value(before(graph->c, edge->user), OP_MATERIALIZE, type, VALUES(value));
    else if (!mlirTypeEqual(type, type_of(value)))
      value = converted(graph->c, value, type);
    set_operand(edge->user, edge->operand, value);
  }
}

// Each element that a thread computes becomes an instruction or more, and LLVM's time and memory follow their
// number.
static bool check_size(Compile *c, Op func) {
  enum { MOST_ELEMENTS = 500000 };
  int64_t elements = 0;
  FOR_EACH_IN (op, c, func) {
    if (result_count(op) && is_tensor(result_of(op)) && class_of(op) != CLASS_VIEW &&
        kind_of(op) != OP_BROADCAST && kind_of(op) != OP_SPLAT && kind_of(op) != OP_CONSTANT)
      elements += (int64_t)1 << max_int(index_bits_of(result_of(op)) - thread_bits(c), 0);
    if (elements > MOST_ELEMENTS)
      return fail(
          c, FAIL_DOES_NOT_FIT, loc_of(op),
          "the kernel is too large: the limit is %d elements for each thread, summed over its ops; use "
          "smaller tiles, more warps or less unrolling",
          MOST_ELEMENTS);
  }
  return true;
}

bool assign_layouts(Compile *c, Op module) {
  if (!check_size(c, kernel_of(module)))
    return false;
  LayoutGraph graph = build_layout_graph(c, kernel_of(module));
  rewrite(&graph, solve_layouts(&graph).chosen);
  reswizzle_buffers(c, kernel_of(module));
  return true;
}
