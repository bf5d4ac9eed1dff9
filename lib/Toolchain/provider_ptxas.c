// ptxas and nvlink, as programs.
#include "Toolchain/provider.h"

#include <stdlib.h>

static ProviderFacts ask(Arena *arena, const char *path, Supervisor *supervisor) {
  enum { SECONDS = 10 };
  Process process = {.timeout_seconds = SECONDS};
  ADD_WORDS(arena, &process, path, "--version");
  Run run = process_run(arena, supervisor, &process);
  char *at = strstr(run.log, ", V"); // "release 12.9, V12.9.86"
  uint32_t parts[3] = {0};
  for (size_t i = 0; at && i < COUNT_OF(parts) && (!i || *at == '.'); i++)
    parts[i] = (uint32_t)strtoul(at + (i ? 1 : strlen(", V")), &at, 10);
  if (run.trouble || !parts[0])
    return (ProviderFacts){.problem = run.trouble ? run.trouble : "does not name its release as ptxas does"};
  return (ProviderFacts){.release = 1000 * parts[0] + 10 * parts[1], .build = parts[2]};
}

static Run assemble(Arena *arena, const Job *job) {
  Process process = {.output = "cubin", .timeout_seconds = job->options->timeout_seconds};
  Strings flags = ptxas_flags(arena, job->options);
  ADD_WORDS(arena, &process, job->provider.path, "-arch", job->target->name, "kernel.ptx", "-o",
            process.output);
  process_add_words(arena, &process, flags.at, flags.count);
  PUSH(arena, process.inputs, (ProcessInput){"kernel.ptx", job->inputs[0].bytes});
  return process_run(arena, job->supervisor, &process);
}

static Run link_cubins(Arena *arena, const Job *job) {
  Process process = {.output = "linked.cubin", .timeout_seconds = job->options->timeout_seconds};
  ADD_WORDS(arena, &process, job->provider.linker, "-arch", job->target->name, "-o", process.output);
  if (job->options->debug_info)
    ADD_WORDS(arena, &process, "-g");
  for (size_t i = 0; i < job->input_count; i++) {
    if (job->inputs[i].is_ptx)
      return run_ended(RUN_UNSUITED, arena, "links only cubins, and nothing could make one of the PTX");
    const char *name = arena_format(arena, "input%zu.cubin", i + 1);
    ADD_WORDS(arena, &process, name);
    PUSH(arena, process.inputs, (ProcessInput){name, job->inputs[i].bytes});
  }
  return process_run(arena, job->supervisor, &process);
}

static Run run(Arena *arena, const Job *job) { return (job->is_link ? link_cubins : assemble)(arena, job); }

const ProviderKind provider_ptxas = {"ptxas",       TOOL_PTXAS, .makes_relocatable = true,
                                     .links = true, .ask = ask, .run = run};
