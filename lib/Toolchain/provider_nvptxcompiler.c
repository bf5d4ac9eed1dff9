// nvptxcompiler: ptxas as a library.
#include "Support/library.h"
#include "Toolchain/provider.h"

// The part of nvPTXCompiler.h that is used here.
#define FUNCTIONS(X)                                                                                         \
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

static bool load(void *library, Api *api) {
  bool complete = true;
  FUNCTIONS(LOAD_FUNCTION)
  return complete;
}

static ProviderFacts ask(Arena *arena, const Provider *provider, Supervisor *supervisor) {
  (void)supervisor;
  return library_facts(arena, provider->path, "nvPTXCompilerGetVersion");
}

static Run assemble(Arena *arena, const Provider *provider, const Job *job) {
  Api api;
  void *library = library_open(provider->path);
  if (!library || !load(library, &api))
    return run_ended(RUN_UNSUITED, arena, "lacks some of its functions");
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
