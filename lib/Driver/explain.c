#include "Driver/pipeline.h"

// The passes work in the report's arena, so their strings need no copying.
struct dotptx_report {
  Arena arena;
  const dotptx_target *target;
  VEC(dotptx_dot) dots;
  const dotptx_note *notes;
  size_t note_count;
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

static void fill_report(dotptx_report *report, Pipeline *pipeline) {
  const Compile *c = &pipeline->compile;
  report->target = pipeline->target;
  report->refusal = pipeline_run_passes(pipeline);
  if (!report->refusal)
    report->kernel = pipeline_kernel_info(pipeline);
  FOR_EACH_AT (dot, c->dots)
    PUSH(&report->arena, report->dots, describe_dot(&report->arena, dot));
  report->notes = c->notes.at;
  report->note_count = c->notes.count;
}

dotptx_error *dotptx_explain(dotptx_compiler *compiler, const char *ttir, size_t length,
                             const dotptx_options *options, dotptx_report **out) {
  (void)compiler;
  Pipeline pipeline;
  dotptx_report *report = object_new(sizeof *report);
  dotptx_error *error = pipeline_init(&pipeline, &report->arena, options);
  if (!error)
    error = pipeline_parse(&pipeline, ttir, length);
  if (!error)
    fill_report(report, &pipeline);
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

void dotptx_report_free(dotptx_report *report) {
  if (report)
    dotptx_error_free(report->refusal);
  object_free(report);
}
