#include "run_passes.h"

#include "Driver/passes.h"
#include "IR/rewrite.h"
#include "IR/switches.h"
#include "Mma/mma.h"
#include "readiness.h"

#include <mlir-c/Diagnostics.h>

bool get_pass_flag(size_t index, PassFlag *flag) {
  if (index < pass_count)
    *flag = (PassFlag){passes[index].name, passes[index].summary, index, 1};
  else if (index == pass_count)
    *flag = (PassFlag){"lower-to-nvvm", "Run all of dotptx's passes in order", 0, pass_count};
  else
    *flag = (PassFlag){"validate", "Check all that must hold after the pass that `after` names", 0, 0};
  return index <= pass_count + 1;
}

static bool refuse(MlirOperation module, const char *message) {
  mlirEmitError(mlirOperationGetLocation(module), message);
  return false;
}

// The option if it was given, else what the module remembers, else the default. The module remembers it.
static uint32_t settle_count(MlirOperation module, AttrName key, uint32_t given, uint32_t fallback) {
  uint32_t count = given ? given : (uint32_t)int_attr(module, key, fallback);
  set_int(module, key, (int32_t)count);
  return count;
}

static bool settle_target(Compile *c, MlirOperation module, const char *arch) {
  arch = *arch ? arch : string_attr(c->arena, module, MARK_TARGET);
  if (!*arch)
    return refuse(module, "no target: give the first pass an option such as compute-capability=90");
  c->options.target = target_parse(arch);
  if (!c->options.target)
    return refuse(module,
                  arena_format(c->arena, "unknown target '%s'; `dotptx targets` lists the known ones", arch));
  set_string(module, MARK_TARGET, c->options.target->name);
  return true;
}

static bool read_versions(MlirOperation module, const unsigned *versions, size_t count, uint32_t *bits) {
  for (size_t i = 0; i < count; i++) {
    if (!mma_generation((int)versions[i]))
      return refuse(module, "the MMA versions are 1, 2, 3, 5, and 0 for FMA");
    *bits |= 1U << versions[i];
  }
  return true;
}

static const char *settle_names(Compile *c, MlirOperation module, AttrName name, const char *given) {
  if (*given)
    set_string(module, name, given);
  return string_attr(c->arena, module, name);
}

static bool check_options(Compile *c, MlirOperation module) {
  const char *problem = options_problem(c->arena, &c->options);
  return !problem || refuse(module, problem);
}

static bool settle_options(Compile *c, const PassFlagOptions *given, MlirOperation module) {
  Options *options = &c->options;
  options->strict = given->strict;
  options->remarks = given->remarks;
  options->num_warps = settle_count(module, MARK_NUM_WARPS, given->num_warps, 4);
  options->num_stages = settle_count(module, MARK_NUM_STAGES, given->num_stages, 3);
  options->num_ctas = settle_count(module, MARK_NUM_CTAS, given->num_ctas, 1);
  options->enable = settle_names(c, module, MARK_ENABLE, given->enable);
  options->disable = settle_names(c, module, MARK_DISABLE, given->disable);
  options->distinct = given->distinct; // Only import reads it, and leaves it on the kernel.
  return settle_target(c, module, given->arch) && check_options(c, module) &&
         read_versions(module, given->forced_mma, given->forced_count, &options->forced_mma) &&
         read_versions(module, given->forbidden_mma, given->forbidden_count, &options->forbidden_mma);
}

static bool validate(Compile *c, const char *after, MlirOperation module) {
  size_t last = pass_number(after);
  if (last == pass_count)
    return refuse(module, "--validate needs the name of a pass, as in --validate=after=stage");
  return validate_after(c, module, last, FAIL_BAD_INPUT);
}

static bool run_flag(Compile *c, const PassFlag *flag, MlirOperation module) {
  if (!is_ready_for(c, flag->first, module))
    return false;
  for (size_t pass = flag->first; pass < flag->first + flag->count; pass++)
    if (!passes[pass].run(c, module) || !validate_after(c, module, pass, FAIL_INTERNAL))
      return false;
  return true;
}

bool run_passes(const PassFlag *flag, const PassFlagOptions *options, MlirOperation module) {
  Arena arena = {0};
  Compile c = {.arena = &arena, .context = mlirOperationGetContext(module)};
  bool ok = settle_options(&c, options, module) &&
            (flag->count ? run_flag(&c, flag, module) : validate(&c, options->after, module));
  arena_free(&arena);
  return ok;
}
