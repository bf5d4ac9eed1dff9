#include "Driver/pipeline.h"

#include "Driver/Input/input.h"
#include "Driver/passes.h"
#include "IR/glue.h"
#include "IR/ops.h"
#include "IR/switches.h"
#include "Support/parallel.h"

#include <mlir-c/Diagnostics.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_WARPS = 4, DEFAULT_STAGES = 3, SCRATCH_PARAMS = 2 };

dotptx_error *pipeline_init(Pipeline *pipeline, Arena *arena, const dotptx_options *given) {
  *pipeline = (Pipeline){.compile.arena = arena};
  dotptx_options *options = &pipeline->options;
  dotptx_error *error = READ_OPTIONS(dotptx_options, options, given);
  if (error || (error = dotptx_target_find(options->target, &pipeline->target)))
    return error;
  if (!options->source_name)
    options->source_name = "<ttir>";
  if ((unsigned)options->emit >= IR_KINDS)
    return error_new(DOTPTX_BAD_INPUT, "the kind of output is unknown");
  if ((error = register_limit_check(options->max_registers)))
    return error;
  pipeline->compile.options =
      (Options){.target = target_row(pipeline->target),
                .num_warps = options->num_warps ? options->num_warps : DEFAULT_WARPS,
                .num_stages = options->num_stages ? options->num_stages : DEFAULT_STAGES,
                .chooses_stages = !options->num_stages,
                .forced_mma = options->forced_mma,
                .forbidden_mma = options->forbidden_mma,
                .strict = options->strict || options->strict_all,
                .explains = options->strict_all,
                .no_fp_fusion = options->no_fp_fusion,
                .keep_subnormals = options->keep_subnormals,
                .remarks = options->remark != NULL,
                .num_ctas = options->num_ctas ? options->num_ctas : 1,
                .max_registers = options->max_registers,
                .enable = options->enable,
                .disable = options->disable,
                .kernel_name = options->kernel_name,
                .distinct = options->distinct};
  const char *problem = options_problem(arena, &pipeline->compile.options);
  return problem ? error_new(DOTPTX_BAD_INPUT, "%s", problem) : NULL;
}

static void append_string(MlirStringRef string, void *text) { text_append(text, string.data, string.length); }

// A place has a line number. Without one, the best that can be named is the text itself.
static const char *place_of(Pipeline *pipeline, MlirLocation loc) {
  const char *place = location_text(pipeline->compile.arena, loc);
  return strchr(place, ':') ? place : pipeline->options.source_name;
}

static MlirLogicalResult handle_diagnostic(MlirDiagnostic diagnostic, void *data) {
  Pipeline *pipeline = data;
  bool is_error = mlirDiagnosticGetSeverity(diagnostic) == MlirDiagnosticError;
  if (is_error ? pipeline->first_error != NULL : !pipeline->options.remark)
    return mlirLogicalResultSuccess();
  Text text = {.arena = pipeline->compile.arena};
  text_printf(&text, "%s: %s: ", place_of(pipeline, mlirDiagnosticGetLocation(diagnostic)),
              is_error ? "error" : "remark");
  mlirDiagnosticPrint(diagnostic, append_string, &text);
  if (is_error)
    pipeline->first_error = text.chars;
  else
    pipeline->options.remark(pipeline->options.remark_context, text.chars);
  return mlirLogicalResultSuccess();
}

dotptx_error *pipeline_error(const Pipeline *pipeline, dotptx_error_kind kind) {
  return pipeline->first_error
             ? error_located(kind, "%s", pipeline->first_error)
             : error_new(DOTPTX_INTERNAL, "internal error: a step failed without saying why");
}

static dotptx_error *refuse_text(const Pipeline *pipeline, const char *why) {
  return error_located(DOTPTX_BAD_INPUT, "%s: error: %s", pipeline->options.source_name, why);
}

static dotptx_error *refuse_unparsed(Pipeline *pipeline, Bytes text) {
  Arena *arena = pipeline->compile.arena;
  const char *problem = input_mistaken_for(arena, text.data), *message = pipeline->first_error;
  if (problem)
    return refuse_text(pipeline, problem);
  const char *hint = message ? input_release_hint(arena, text, message) : NULL;
  return hint ? error_located(DOTPTX_BAD_INPUT, "%s (%s)", message, hint)
              : pipeline_error(pipeline, DOTPTX_BAD_INPUT);
}

dotptx_error *pipeline_parse(Pipeline *pipeline, const char *ttir, size_t length) {
  Bytes text;
  const char *problem = input_prepare(pipeline->compile.arena, (Bytes){(char *)ttir, length}, &text);
  if (problem)
    return refuse_text(pipeline, problem);

  pipeline->context = context_borrow(pipeline->spares, handle_diagnostic, pipeline);
  MlirContext context = pipeline->compile.context = context_mlir(pipeline->context);
  MlirOperation op = mlirOperationCreateParse(context, mlirStringRefCreate(text.data, text.size),
                                              mlirStringRefCreateFromCString(pipeline->options.source_name));
  if (mlirOperationIsNull(op))
    return refuse_unparsed(pipeline, text);
  MlirModule module = mlirModuleFromOperation(op);
  if (mlirModuleIsNull(module)) {
    module = mlirModuleCreateEmpty(mlirOperationGetLocation(op));
    mlirBlockAppendOwnedOperation(mlirModuleGetBody(module), op);
  }
  pipeline->module = mlirModuleGetOperation(module);
  ir_adopt_functions(pipeline->module);
  return pipeline_number_distinct(pipeline);
}

const char *pipeline_print(const Pipeline *pipeline) {
  Text text = {.arena = pipeline->compile.arena};
  mlirOperationPrint(pipeline->module, append_string, &text);
  return text_chars(&text);
}

bool pipeline_validates(void) {
  const char *setting = getenv("DOTPTX_VALIDATE");
  return setting && strcmp(setting, "1") == 0;
}

static bool run_pass(Pipeline *pipeline, size_t number) {
  Compile *c = &pipeline->compile;
  if (!passes[number].run(c, pipeline->module))
    return false;
  return !pipeline_validates() || validate_after(c, pipeline->module, number, FAIL_INTERNAL);
}

// Those after the first, which inlines.
static bool run_later_passes(void *data) {
  Pipeline *pipeline = data;
  for (size_t i = 1; i < pass_count; i++) {
    if (i + 1 == pass_count && (pipeline->options.keep_ir || pipeline->options.emit == DOTPTX_EMIT_TILE))
      pipeline->tile_ir = pipeline_print(pipeline);
    if (!run_pass(pipeline, i))
      return false;
  }
  return true;
}

// Analyses and the emitter recurse along chains of values, so a long kernel needs more stack than a caller
// has.
static bool run_passes(Pipeline *pipeline) {
  enum { OPS_FOR_ANY_STACK = 1000, BASE_STACK_BYTES = 8 << 20, STACK_BYTES_PER_OP = 2048 };
  Compile *c = &pipeline->compile;
  if (!run_pass(pipeline, 0))
    return false;
  size_t ops = ops_in(c->arena, pipeline->module).count;
  return ops <= OPS_FOR_ANY_STACK
             ? run_later_passes(pipeline)
             : call_with_stack(BASE_STACK_BYTES + STACK_BYTES_PER_OP * ops, run_later_passes, pipeline);
}

dotptx_error *pipeline_run_passes(Pipeline *pipeline) {
  static const dotptx_error_kind kinds[] = {[0] = DOTPTX_BAD_INPUT, // Reported by MLIR, not through fail().
                                            [FAIL_BAD_INPUT] = DOTPTX_BAD_INPUT,
                                            [FAIL_UNSUPPORTED] = DOTPTX_UNSUPPORTED,
                                            [FAIL_DOES_NOT_FIT] = DOTPTX_DOES_NOT_FIT,
                                            [FAIL_TOOLCHAIN] = DOTPTX_TOOLCHAIN,
                                            [FAIL_INTERNAL] = DOTPTX_INTERNAL};
  return run_passes(pipeline) ? NULL : pipeline_error(pipeline, kinds[pipeline->compile.failure]);
}

dotptx_kernel_info pipeline_kernel_info(const Pipeline *pipeline) {
  const KernelInfo *kernel = &pipeline->compile.kernel;
  const Options *options = &pipeline->compile.options;
  uint32_t warps = options->num_warps + kernel->extra_warps;
  dotptx_param_pair *apart = NEW(pipeline->compile.arena, dotptx_param_pair, kernel->apart.count);
  for (size_t i = 0; i < kernel->apart.count; i++)
    apart[i] = (dotptx_param_pair){kernel->apart.at[i].first, kernel->apart.at[i].second};
  return (dotptx_kernel_info){.name = kernel->name,
                              .target = pipeline->target,
                              .num_warps = warps,
                              .num_stages = kernel->num_stages,
                              .block = {32 * warps, 1, 1},
                              .shared_bytes = kernel->shared_bytes,
                              .tmem_columns = kernel->tmem_columns,
                              .scratch_bytes = kernel->scratch_bytes,
                              .param_count = kernel->params.count,
                              .num_ctas = options->num_ctas,
                              .max_registers = options->max_registers,
                              .scratch_params = SCRATCH_PARAMS,
                              .apart = apart,
                              .apart_count = kernel->apart.count};
}

void pipeline_close(Pipeline *pipeline) {
  if (!mlirOperationIsNull(pipeline->module))
    mlirOperationDestroy(pipeline->module);
  if (pipeline->context)
    context_return(pipeline->context, arena_bytes(pipeline->compile.arena));
}
