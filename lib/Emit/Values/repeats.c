// Elements of a thread that are known to get the same result from an integer op share one instruction, and
// then so does all that is computed from them.
#include "Emit/Values/values.h"

static Node **from_registers(const Emitter *e, Node **nodes, int count, const int *sources) {
  Node **picked = new_nodes(e, count);
  for (int reg = 0; reg < count; reg++)
    picked[reg] = nodes[sources[reg]];
  return picked;
}

static uint32_t constant_registers(const Emitter *e, Value value, const Layout *layout) {
  uint32_t constant = axis_constant_bits(sure_axis_of(&e->axes, value)), registers = 0;
  for (int bit = 0; bit < layout->reg.bits; bit++)
    if (layout->reg.image[bit] & constant)
      registers |= 1U << bit;
  return registers;
}

static bool differ_by(Node *x, Node *y, int64_t difference) {
  int64_t in_x, in_y;
  return without_constant(x, &in_x) == without_constant(y, &in_y) && in_y - in_x == difference;
}

// The register bit along which every dividend rises by `step` under the same divisor; or -1.
static int bit_with_step(const Layout *layout, Node **dividends, Node **divisors, int64_t step) {
  for (int bit = 0; bit < layout->reg.bits; bit++) {
    bool fits = true;
    for (int reg = 0; fits && reg < layout_registers(layout); reg++)
      fits = reg >> bit & 1 || (differ_by(dividends[reg], dividends[reg | 1 << bit], step) &&
                                divisors[reg] == divisors[reg | 1 << bit]);
    if (fits)
      return bit;
  }
  return -1;
}

// Register bits, least first, that span a run of dividends. It is aligned to its length, as the divisor is.
static BitMap find_run(const Emitter *e, Op op, const Layout *layout, Node **const *operands) {
  const Axis *dividend = sure_axis_of(&e->axes, get_lhs(op));
  BitMap run = {0};
  uint32_t index_bits = 0;
  while (run.bits < axis_alignment(sure_axis_of(&e->axes, get_rhs(op)), 0)) {
    int bit = bit_with_step(layout, operands[0], operands[1], (int64_t)1 << run.bits);
    if (bit < 0 || axis_alignment(dividend, index_bits | layout->reg.image[bit]) <= run.bits)
      break;
    index_bits |= layout->reg.image[bit];
    bitmap_push(&run, 1U << bit);
  }
  return run;
}

// Rounding towards zero, -16 / 8 is -2, while -15 / 8 to -9 / 8 are all -1. So whatever its sign, a run has
// two quotients: its first element's, and that of the rest.
static Node **divide_runs(Emitter *e, Op op, const Layout *layout, Node **const *operands) {
  int count = layout_registers(layout), *sources = NEW(e->c->arena, int, count);
  BitMap run = find_run(e, op, layout, operands), places = bitmap_invert(&run, layout->reg.bits);
  bool is_natural = has_attr(op, MARK_NATURAL_DIVIDEND);
  for (uint32_t reg = 0; reg < (uint32_t)count; reg++) {
    bool is_rest = !is_natural && bitmap_apply(&places, reg);
    sources[reg] = (int)((reg & ~bitmap_span(&run)) | (is_rest ? run.image[0] : 0));
  }
  Node **results = emit_elementwise(
      e, op, count, (Node * *[]){from_registers(e, operands[0], count, sources), operands[1]});
  for (int reg = 0; kind_of(op) == OP_REMSI && reg < count; reg++)
    results[reg] =
        add_imm(e->b, results[reg],
                bitmap_apply(&places, (uint32_t)reg) - bitmap_apply(&places, (uint32_t)sources[reg]));
  return results;
}

Node **emit_without_repeats(Emitter *e, Op op, const Layout *layout, Node ***operands) {
  int count = layout_registers(layout);
  if (count == 1 || ty_is_float(ty_of(result_of(op))))
    return emit_elementwise(e, op, count, operands);
  uint32_t constant = constant_registers(e, result_of(op), layout);
  if (constant) {
    int *sources = NEW(e->c->arena, int, count);
    for (int reg = 0; reg < count; reg++)
      sources[reg] = (int)((uint32_t)reg & ~constant);
    for (int i = 0; i < operand_count(op); i++)
      operands[i] = from_registers(e, operands[i], count, sources);
  }
  if (kind_of(op) == OP_DIVSI || kind_of(op) == OP_REMSI)
    return divide_runs(e, op, layout, operands);
  Node **compared = kind_of(op) == OP_CMPI ? compare_indices(e, op, layout, operands) : NULL;
  return compared ? compared : emit_elementwise(e, op, count, operands);
}
