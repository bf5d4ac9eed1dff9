#include "Transforms/passes.h"

#include "IR/glue.h"

static bool import(Compile *c, MlirOperation module) {
  (void)c;
  if (!ir_verify_input(module) || !ir_inline_calls(module))
    return false;
  ir_simplify(module);
  return true;
}

const Pass passes[] = {
    {"import", "Check, inline and simplify Triton IR", import},
};
const size_t pass_count = COUNT_OF(passes);
