// `dotptx tune`: ranks the numbers of warps and stages for a kernel by their estimated time.
#include "cli.h"

#include "Support/parallel.h"

#include <stdio.h>
#include <stdlib.h>

enum { TUNE_VERSION = 1 };
static const uint32_t usual_warps[] = {1, 2, 4, 8, 16}, usual_stages[] = {1, 2, 3, 4, 5, 6};

typedef struct {
  uint32_t warps, stages;
  dotptx_kernel *kernel;
  bool is_repeat; // Fewer stages gave the same code.
  dotptx_estimation *estimation;
  dotptx_error *error;
} Candidate;

typedef struct {
  const Cli *cli;
  VEC(Candidate) candidates; // By warps and then stages, until they are ranked.
} Tuning;

// A number that the command line gives is the only one tried.
static void list_candidates(Tuning *tuning) {
  const dotptx_options *given = &tuning->cli->options;
  for (size_t i = 0; i < (given->num_warps ? 1 : COUNT_OF(usual_warps)); i++)
    for (size_t j = 0; j < (given->num_stages ? 1 : COUNT_OF(usual_stages)); j++)
      PUSH(tuning->cli->arena, tuning->candidates,
           (Candidate){.warps = given->num_warps ? given->num_warps : usual_warps[i],
                       .stages = given->num_stages ? given->num_stages : usual_stages[j]});
}

static void compile_candidate(void *context, size_t index) {
  const Tuning *tuning = context;
  const Cli *cli = tuning->cli;
  Candidate *candidate = &tuning->candidates.at[index];
  dotptx_options options = cli->options;
  options.target = cli->targets.at[0]->name;
  options.num_warps = candidate->warps;
  options.num_stages = candidate->stages;
  candidate->error =
      dotptx_compile(cli->compiler, cli->source.data, cli->source.size, &options, &candidate->kernel);
}

static void mark_repeats(Tuning *tuning) {
  for (size_t i = 1; i < tuning->candidates.count; i++) {
    Candidate *candidate = &tuning->candidates.at[i];
    const Candidate *before = candidate - 1;
    candidate->is_repeat =
        candidate->kernel && before->kernel && candidate->warps == before->warps &&
        strcmp(dotptx_kernel_code(candidate->kernel), dotptx_kernel_code(before->kernel)) == 0;
  }
}

static void estimate_candidate(void *context, size_t index) {
  const Tuning *tuning = context;
  Candidate *candidate = &tuning->candidates.at[index];
  if (candidate->error || candidate->is_repeat)
    return;
  dotptx_launch launch = launch_of(tuning->cli);
  dotptx_estimate_options options = {.size = sizeof options, .gpu = tuning->cli->gpu};
  candidate->error =
      dotptx_estimate(tuning->cli->compiler, candidate->kernel, &launch, &options, &candidate->estimation);
}

static const dotptx_timing *timing_of(const Candidate *candidate) {
  return dotptx_estimation_timing(candidate->estimation);
}

// Those without an estimate go last, and of equals the smaller goes first.
static int by_time(const void *left, const void *right) {
  const Candidate *a = left, *b = right;
  if (!a->estimation != !b->estimation)
    return a->estimation ? -1 : 1;
  if (a->estimation && timing_of(a)->microseconds != timing_of(b)->microseconds)
    return timing_of(a)->microseconds < timing_of(b)->microseconds ? -1 : 1;
  return a->warps != b->warps ? (int)a->warps - (int)b->warps : (int)a->stages - (int)b->stages;
}

static const char *as_json(const Tuning *tuning) {
  json_t *ranking = json_array(), *refused = json_array();
  FOR_EACH (candidate, tuning->candidates) {
    if (candidate.is_repeat)
      continue;
    json_t *row = JSON_OBJECT({"num_warps", json_integer(candidate.warps)},
                              {"num_stages", json_integer(candidate.stages)});
    if (candidate.error) {
      JSON_ADD(row, {"error", json_text(dotptx_error_message(candidate.error))});
    } else {
      const dotptx_timing *timing = timing_of(&candidate);
      JSON_ADD(row, {"microseconds", json_real(timing->microseconds)}, {"bound", json_text(timing->bound)},
               {"tflops", json_real(timing->tflops)}, {"gb_per_s", json_real(timing->gb_per_s)});
    }
    json_array_append_new(candidate.error ? refused : ranking, row);
  }
  const dotptx_timing *best = timing_of(tuning->candidates.at);
  return json_finish(tuning->cli->arena,
                     JSON_OBJECT({"version", json_integer(TUNE_VERSION)}, {"estimated", json_true()},
                                 {"gpu", json_text(best->gpu)}, {"trust", json_text(best->trust)},
                                 {"ranking", ranking}, {"refused", refused}));
}

static void print_ranking(const Tuning *tuning) {
  static const char *const headings[] = {"warps", "stages", "estimated us", "TFLOP/s", "GB/s", "bound"};
  const Candidate *best = tuning->candidates.at;
  printf("%s on %s: by estimate, the best is --num-warps %u --num-stages %u\n",
         dotptx_kernel_get_info(best->kernel)->name, timing_of(best)->gpu, best->warps, best->stages);
  Table table = table_new(tuning->cli->arena, headings, COUNT_OF(headings));
  FOR_EACH (candidate, tuning->candidates) {
    if (!candidate.estimation)
      continue;
    const dotptx_timing *timing = timing_of(&candidate);
    table_add(&table, "%u", candidate.warps);
    table_add(&table, "%u", candidate.stages);
    table_add(&table, "%.1f", timing->microseconds);
    table_add(&table, "%.1f", timing->tflops);
    table_add(&table, "%.0f", timing->gb_per_s);
    table_add(&table, "%s", timing->bound);
  }
  table_print(&table, false);
  FOR_EACH (candidate, tuning->candidates) {
    const char *message = candidate.error ? dotptx_error_message(candidate.error) : NULL;
    if (message)
      printf("left out --num-warps %u --num-stages %u: %.*s\n", candidate.warps, candidate.stages,
             (int)strcspn(message, "\n"), message);
  }
  puts(timing_of(best)->trust);
}

static Status report(Cli *cli, Tuning *tuning) {
  Candidate *best = tuning->candidates.at;
  if (!best->estimation) {
    dotptx_error *error = best->error;
    best->error = NULL;
    return check(error);
  }
  if (cli->json)
    return write_text(cli, "-", as_json(tuning));
  print_ranking(tuning);
  return STATUS_DONE;
}

Status command_tune(Cli *cli) {
  Status status = open_for_estimate(cli);
  if (status)
    return status;
  if (cli->input != INPUT_TTIR)
    return misuse("`dotptx tune` takes Triton IR; compiled code has its warps and stages already");
  if (cli->targets.count > 1)
    return misuse("`dotptx tune` takes one target");
  Tuning tuning = {.cli = cli};
  list_candidates(&tuning);
  parallel_for(tuning.candidates.count, usable_cores(), compile_candidate, &tuning);
  mark_repeats(&tuning);
  parallel_for(tuning.candidates.count, usable_cores(), estimate_candidate, &tuning);
  qsort(tuning.candidates.at, tuning.candidates.count, sizeof(Candidate), by_time);
  status = report(cli, &tuning);
  FOR_EACH (candidate, tuning.candidates) {
    dotptx_estimation_free(candidate.estimation);
    dotptx_kernel_free(candidate.kernel);
    dotptx_error_free(candidate.error);
  }
  return status;
}
