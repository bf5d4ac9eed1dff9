// nvptxcompiler: ptxas as a library.
#include "Support/library.h"
#include "Toolchain/provider.h"

// The part of nvPTXCompiler.h that is used here.
#define FUNCTIONS(X)                                                                                         \
  X(nvPTXCompilerGetVersion, unsigned *major, unsigned *minor)                                               \
  X(nvPTXCompilerCreate, void **handle, size_t length, const char *ptx)                                      \
  X(nvPTXCompilerDestroy, void **handle)                                                                     \
  X(nvPTXCompilerCompile, void *handle, int count, const char *const *options)                               \
  X(nvPTXCompilerGetCompiledProgramSize, void *handle, size_t *size)                                         \
  X(nvPTXCompilerGetCompiledProgram, void *handle, void *cubin)                                              \
  X(nvPTXCompilerGetErrorLogSize, void *handle, size_t *size)                                                \
  X(nvPTXCompilerGetErrorLog, void *handle, void *log)                                                       \
  X(nvPTXCompilerGetInfoLogSize, void *handle, size_t *size)                                                 \
  X(nvPTXCompilerGetInfoLog, void *handle, void *log)

typedef struct {
  FUNCTIONS(DECLARE_FUNCTION)
} Api;

static ProviderFacts load(Arena *arena, const Provider *provider, Api *api) {
  void *library = library_open(provider->path);
  if (!library)
    return (ProviderFacts){.problem = arena_format(arena, "cannot be loaded: %s", dlerror())};
  bool complete = true;
  FUNCTIONS(LOAD_FUNCTION)
  unsigned major, minor;
  if (!complete || api->nvPTXCompilerGetVersion(&major, &minor) != 0)
    return (ProviderFacts){.problem = "is not nvptxcompiler"};
  return (ProviderFacts){.release = 1000 * major + 10 * minor};
}

static ProviderFacts ask(Arena *arena, const Provider *provider, Supervisor *supervisor) {
  (void)supervisor;
  return load(arena, provider, &(Api){0});
}

static Run assemble(Arena *arena, const Provider *provider, const Job *job) {
  Api api;
  ProviderFacts facts = load(arena, provider, &api);
  if (facts.problem)
    return run_ended(RUN_UNSUITED, arena, "%s", facts.problem);
  Strings options = ptxas_flags(arena, job->options);
  PUSH(arena, options, arena_format(arena, "-arch=%s", job->target->name));
  void *handle = NULL;
  int error = api.nvPTXCompilerCreate(&handle, job->inputs[0].bytes.size, job->inputs[0].bytes.data);
  if (!error)
    error = api.nvPTXCompilerCompile(handle, (int)options.count, options.at);
  Run run = {.end = error ? RUN_REFUSED : RUN_SUCCEEDED};
  run.log = arena_format(
      arena, "%s%s",
      fetch_sized(arena, handle, api.nvPTXCompilerGetInfoLogSize, api.nvPTXCompilerGetInfoLog).data,
      fetch_sized(arena, handle, api.nvPTXCompilerGetErrorLogSize, api.nvPTXCompilerGetErrorLog).data);
  if (!error)
    run.output = fetch_sized(arena, handle, api.nvPTXCompilerGetCompiledProgramSize,
                             api.nvPTXCompilerGetCompiledProgram);
  if (handle)
    api.nvPTXCompilerDestroy(&handle);
  return run;
}

const ProviderKind provider_nvptxcompiler = {.name = "nvptxcompiler",
                                             .tool = TOOL_NVPTXCOMPILER,
                                             .makes_relocatable = true,
                                             .runs_in_process = true,
                                             .ask = ask,
                                             .assemble = assemble};
