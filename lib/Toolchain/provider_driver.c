// The assembler and linker inside the CUDA driver. They need a GPU, though not one of the target's kind.
#include "Cuda/driver.h"
#include "Toolchain/provider.h"

// CUjit_option, CUjitInputType and CUjit_target.
enum {
  JIT_INFO_LOG = 3,
  JIT_INFO_LOG_BYTES = 4,
  JIT_ERROR_LOG = 5,
  JIT_ERROR_LOG_BYTES = 6,
  JIT_OPTIMIZATION_LEVEL = 7,
  JIT_TARGET = 9,
  JIT_DEBUG_INFO = 11,
  JIT_VERBOSE = 12,
  JIT_LINE_INFO = 13,
};
enum { INPUT_CUBIN = 0, INPUT_PTX = 1 };
enum { TARGET_SUFFIX_A = 0x10000, TARGET_SUFFIX_F = 0x20000 };
enum { LOG_BYTES = 1 << 18, BEST_OPTIMIZATION = 4 };

static ProviderFacts ask(Arena *arena, const char *path, Supervisor *supervisor) {
  (void)arena, (void)path, (void)supervisor;
  const Cuda *cuda = cuda_driver();
  return (ProviderFacts){.problem = cuda->release ? NULL : "does not name its release",
                         .release = cuda->release};
}

static Run link_in_context(Arena *arena, const Cuda *cuda, const Job *job) {
  const dotptx_assembler_options *options = job->options;
  char *info = arena_alloc(arena, LOG_BYTES + 1), *errors = arena_alloc(arena, LOG_BYTES + 1),
       suffix = job->target->suffix;
  const struct {
    int name;
    uintptr_t value;
  } settings[] = {
      {JIT_INFO_LOG, (uintptr_t)info},
      {JIT_INFO_LOG_BYTES, LOG_BYTES},
      {JIT_ERROR_LOG, (uintptr_t)errors},
      {JIT_ERROR_LOG_BYTES, LOG_BYTES},
      {JIT_VERBOSE, true},
      {JIT_TARGET, (uintptr_t)job->target->compute_capability + (suffix == 'a'   ? TARGET_SUFFIX_A
                                                                 : suffix == 'f' ? TARGET_SUFFIX_F
                                                                                 : 0)},
      {JIT_OPTIMIZATION_LEVEL, options->no_optimize || options->debug_info ? 0 : BEST_OPTIMIZATION},
      {JIT_DEBUG_INFO, options->debug_info},
      {JIT_LINE_INFO, options->line_info && !options->debug_info},
  };
  // The driver writes to these for as long as the link lasts.
  int names[COUNT_OF(settings)];
  void *values[COUNT_OF(settings)], *state = NULL, *cubin = NULL;
  for (size_t i = 0; i < COUNT_OF(settings); i++) {
    names[i] = settings[i].name;
    values[i] = (void *)settings[i].value;
  }
  int error = cuda->cuLinkCreate_v2(COUNT_OF(settings), names, values, &state);
  if (error)
    return run_ended(RUN_UNSUITED, arena, "cannot begin: %s", cuda_describe(error));
  for (size_t i = 0; i < job->input_count && !error; i++) {
    const JobInput *input = &job->inputs[i];
    error = cuda->cuLinkAddData_v2(state, input->is_ptx ? INPUT_PTX : INPUT_CUBIN, input->bytes.data,
                                   input->bytes.size + input->is_ptx, arena_format(arena, "input%zu", i + 1),
                                   0, NULL, NULL);
  }
  size_t size = 0;
  if (!error)
    error = cuda->cuLinkComplete(state, &cubin, &size);
  Run run = {.end = error ? RUN_REFUSED : RUN_SUCCEEDED,
             .log = arena_format(arena, "%s\n%s\n%s", info, errors, error ? cuda_describe(error) : ""),
             .output = bytes_copy(arena, (Bytes){cubin, error ? 0 : size})};
  cuda->cuLinkDestroy(state);
  return run;
}

static Run link_inputs(Arena *arena, const Job *job) {
  if (job->options->flag_count)
    return run_ended(RUN_UNSUITED, arena, "takes no flags for ptxas");
  CudaContext context;
  int error = cuda_context_open(&context);
  if (!error)
    error = cuda_enter(&context);
  Run run = error ? run_ended(RUN_UNSUITED, arena, "cannot create a context: %s", cuda_describe(error))
                  : link_in_context(arena, cuda_driver(), job);
  if (!error)
    cuda_leave();
  cuda_context_close(&context);
  return run;
}

const ProviderKind provider_driver = {
    "driver",   TOOL_COUNT,        .links = true, .only_links = true, .runs_in_process = true,
    .ask = ask, .run = link_inputs};
