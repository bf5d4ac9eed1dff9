// Tells `explain` where the operands of each dot have ended up.
#include "Emit/emitter.h"

static OperandReport describe(Value value) {
  static const char *const memories[] = {
      [SPACE_REGISTERS] = "registers", [SPACE_SHARED] = "shared", [SPACE_TENSOR] = "tensor"};
  OperandReport report = {.memory = memories[space_of(value)], .shape = shape_of(value)};
  if (space_of(value) == SPACE_REGISTERS)
    get_layout(value, &report.layout);
  return report;
}

// A dot may have become several MMAs, which keep its location. The first speaks for them.
void report_operands(Compile *c, Op mma) {
  for (DotReport *dot = c->dots.at; dot < c->dots.at + c->dots.count; dot++)
    if (!dot->operands[0].memory && mlirLocationEqual(dot->origin, loc_of(mma)))
      for (int i = MMA_A; i <= MMA_ACC; i++)
        dot->operands[i] = describe(operand(mma, i));
}
