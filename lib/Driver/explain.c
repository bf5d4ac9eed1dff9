#include "Driver/pipeline.h"

// The passes work in the report's arena, so their strings need no copying.
struct dotptx_report {
  Arena arena;
  const dotptx_target *target;
  VEC(dotptx_dot) dots;
  const dotptx_note *notes;
  size_t note_count;
  const dotptx_access *accesses;
  size_t access_count;
  const dotptx_finding *findings;
  size_t finding_count;
  const dotptx_usage *usage;
  const char *schedule, *assembler_problem;
  dotptx_kernel_info kernel;
  dotptx_error *refusal;
};

static const dotptx_operand *describe_operand(Arena *arena, const OperandReport *from) {
  if (!from->memory)
    return NULL;
  dotptx_operand *operand = NEW(arena, dotptx_operand, 1);
  *operand = (dotptx_operand){.memory = from->memory,
                              .rank = (uint32_t)from->shape.rank,
                              .register_bits = (uint32_t)from->layout.reg.bits,
                              .thread_bits = (uint32_t)from->layout.thread.bits};
  for (int dim = 0; dim < from->shape.rank; dim++)
    operand->shape[dim] = 1U << from->shape.bits[dim];
  for (int bit = 0; bit < MAX_BITS; bit++) {
    operand->register_bases[bit] = from->layout.reg.image[bit];
    operand->thread_bases[bit] = from->layout.thread.image[bit];
  }
  return operand;
}

static dotptx_dot describe_dot(Arena *arena, const DotReport *dot) {
  return (dotptx_dot){.location = dot->location,
                      .description = dot->description,
                      .version = dot->version,
                      .instruction = dot->instruction,
                      .rejected = dot->rejected.at,
                      .rejected_count = dot->rejected.count,
                      .steps = dot->steps.at,
                      .step_count = dot->steps.count,
                      .suggestion = dot->suggestion,
                      .a = describe_operand(arena, &dot->operands[0]),
                      .b = describe_operand(arena, &dot->operands[1]),
                      .accumulator = describe_operand(arena, &dot->operands[2])};
}

// It is compiled again, as any caller would, so that the two share what is in the cache.
static dotptx_error *measure(dotptx_report *report, Pipeline *pipeline, dotptx_compiler *compiler,
                             Bytes ttir) {
  dotptx_options options = pipeline->options;
  options.target = pipeline->target->name;
  options.emit = DOTPTX_EMIT_PTX;
  options.strict_all = options.keep_ir = false;
  options.remark = NULL;
  dotptx_kernel *kernel = NULL;
  dotptx_error *error = dotptx_compile(compiler, ttir.data, ttir.size, &options, &kernel);
  if (!error)
    error = pipeline_assemble(pipeline, compiler, kernel, &report->usage);
  dotptx_kernel_free(kernel);
  return error;
}

static void fill_report(dotptx_report *report, Pipeline *pipeline, dotptx_compiler *compiler, Bytes ttir) {
  Compile *c = &pipeline->compile;
  c->options.explains = true;
  report->target = pipeline->target;
  report->refusal = pipeline_run_passes(pipeline);
  if (!report->refusal && pipeline->options.assemble_report) {
    dotptx_error *problem = measure(report, pipeline, compiler, ttir);
    report->assembler_problem = problem ? copy_string(&report->arena, error_text(problem)) : NULL;
    dotptx_error_free(problem);
  }
  if (!report->refusal && pipeline->options.strict_all)
    report->refusal = pipeline_refuse_slow_paths(pipeline);
  if (!report->refusal)
    report->kernel = pipeline_kernel_info(pipeline);
  FOR_EACH_AT (dot, c->dots)
    PUSH(&report->arena, report->dots, describe_dot(&report->arena, dot));
  report->schedule = c->schedule;
  report->notes = c->notes.at;
  report->note_count = c->notes.count;
  report->accesses = c->accesses.at;
  report->access_count = c->accesses.count;
  report->findings = c->findings.at;
  report->finding_count = c->findings.count;
}

dotptx_error *dotptx_explain(dotptx_compiler *compiler, const char *ttir, size_t length,
                             const dotptx_options *options, dotptx_report **out) {
  Pipeline pipeline;
  dotptx_report *report = object_new(sizeof *report);
  dotptx_error *error = pipeline_init(&pipeline, &report->arena, options);
  if (!error)
    error = pipeline_parse(&pipeline, ttir, length);
  if (!error)
    fill_report(report, &pipeline, compiler, (Bytes){(char *)ttir, length});
  pipeline_close(&pipeline);
  return HAND_OVER(error, report, out, object_free);
}

const dotptx_target *dotptx_report_target(const dotptx_report *report) { return report->target; }
const dotptx_error *dotptx_report_refusal(const dotptx_report *report) { return report->refusal; }

const dotptx_kernel_info *dotptx_report_kernel(const dotptx_report *report) {
  return report->refusal ? NULL : &report->kernel;
}

const dotptx_dot *dotptx_report_dot(const dotptx_report *report, size_t index) {
  return index < report->dots.count ? &report->dots.at[index] : NULL;
}

const dotptx_note *dotptx_report_note(const dotptx_report *report, size_t index) {
  return index < report->note_count ? &report->notes[index] : NULL;
}

const dotptx_access *dotptx_report_access(const dotptx_report *report, size_t index) {
  return index < report->access_count ? &report->accesses[index] : NULL;
}

const dotptx_finding *dotptx_report_finding(const dotptx_report *report, size_t index) {
  return index < report->finding_count ? &report->findings[index] : NULL;
}

const char *dotptx_report_schedule(const dotptx_report *report) {
  return report->refusal ? NULL : report->schedule;
}

const dotptx_usage *dotptx_report_usage(const dotptx_report *report) {
  return report->refusal ? NULL : report->usage;
}
const char *dotptx_report_assembler_problem(const dotptx_report *report) { return report->assembler_problem; }

void dotptx_report_free(dotptx_report *report) {
  if (report)
    dotptx_error_free(report->refusal);
  object_free(report);
}
