// Tells `explain` what became of each dot after select-mma: where its operands are, and whether blocks pair
// up.
#include "Emit/Mma/generations.h"

static OperandReport describe(Value value) {
  static const char *const memories[] = {
      [SPACE_REGISTERS] = "registers", [SPACE_SHARED] = "shared", [SPACE_TENSOR] = "tensor"};
  OperandReport report = {.memory = memories[space_of(value)], .shape = shape_of(value)};
  if (space_of(value) == SPACE_REGISTERS)
    get_layout(value, &report.layout);
  return report;
}

// A dot may have become several MMAs, which keep its location. The first speaks for them.
void report_mma(Compile *c, Op mma, const MmaPlan *plan) {
  FOR_EACH_AT (dot, c->dots) {
    if (dot->operands[0].memory || !mlirLocationEqual(dot->origin, loc_of(mma)))
      continue;
    for (MmaOperand which = MMA_A; which <= MMA_ACC; which++)
      dot->operands[which] = describe(mma_operand(mma, which));
    if (plan->paired)
      dot->instruction = plan_instruction(c->arena, plan);
  }
}
