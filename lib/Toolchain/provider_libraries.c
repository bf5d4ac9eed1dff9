// nvptxcompiler, which is ptxas as a library, and nvJitLink, which assembles only as a part of linking.
#include "Support/library.h"
#include "Toolchain/provider.h"

// The parts of nvPTXCompiler.h and nvJitLink.h that are used here, without the prefix of each.
#define COMMON_FUNCTIONS(X)                                                                                  \
  X(GetErrorLogSize, void *handle, size_t *size)                                                             \
  X(GetErrorLog, void *handle, void *log)                                                                    \
  X(GetInfoLogSize, void *handle, size_t *size)                                                              \
  X(GetInfoLog, void *handle, void *log)                                                                     \
  X(Destroy, void **handle)
#define COMPILER_FUNCTIONS(X)                                                                                \
  X(Create, void **handle, size_t length, const char *ptx)                                                   \
  X(Compile, void *handle, int count, const char *const *options)                                            \
  X(GetCompiledProgramSize, void *handle, size_t *size)                                                      \
  X(GetCompiledProgram, void *handle, void *cubin)
#define LINKER_FUNCTIONS(X)                                                                                  \
  X(Create, void **handle, uint32_t count, const char *const *options)                                       \
  X(AddData, void *handle, int type, const void *data, size_t size, const char *name)                        \
  X(Complete, void *handle)                                                                                  \
  X(GetLinkedCubinSize, void *handle, size_t *size)                                                          \
  X(GetLinkedCubin, void *handle, void *cubin)
enum { INPUT_CUBIN = 1, INPUT_PTX = 2, FIRST_WITH_NO_CACHE = 12080 };

typedef struct {
  COMMON_FUNCTIONS(DECLARE_FUNCTION)
} Common;

// Calls the function that gives the library's major and minor release.
static ProviderFacts ask(Arena *arena, const char *path, const char *function) {
  Library library = library_open(path, "");
  if (!library.handle)
    return (ProviderFacts){.problem = arena_format(arena, "cannot be loaded: %s", dlerror())};
  int (*get_release)(unsigned *, unsigned *) =
      (int (*)(unsigned *, unsigned *))library_find(&library, function);
  unsigned major, minor;
  if (!get_release || get_release(&major, &minor) != 0)
    return (ProviderFacts){
        .problem = arena_format(arena, "has no %s, so it is too old or another library", function)};
  return (ProviderFacts){.release = 1000 * major + 10 * minor};
}

// Collects what a job has left in its handle. Even a failed create may leave one, for its log.
static Run finish(Arena *arena, const Common *api, void *handle, int error, int (*get_size)(void *, size_t *),
                  int (*get_cubin)(void *, void *)) {
  Bytes info = fetch_sized(arena, handle, api->GetInfoLogSize, api->GetInfoLog),
        errors = fetch_sized(arena, handle, api->GetErrorLogSize, api->GetErrorLog);
  Run run = {.end = error ? RUN_REFUSED : RUN_SUCCEEDED,
             .log = arena_format(arena, "%s%s", info.data, errors.data),
             .output = error ? (Bytes){0} : fetch_sized(arena, handle, get_size, get_cubin)};
  if (handle)
    api->Destroy(&handle);
  return run;
}

// ---- nvptxcompiler

static ProviderFacts ask_compiler(Arena *arena, const char *path, Supervisor *supervisor) {
  (void)supervisor;
  return ask(arena, path, "nvPTXCompilerGetVersion");
}

static Run run_compiler(Arena *arena, const Job *job) {
  Library library = library_open(job->provider.path, "nvPTXCompiler");
  struct {
    Common common;
    COMPILER_FUNCTIONS(DECLARE_FUNCTION)
  } api = {{COMMON_FUNCTIONS(LOAD_FUNCTION)}, COMPILER_FUNCTIONS(LOAD_FUNCTION)};
  if (!library.is_complete)
    return run_ended(RUN_UNSUITED, arena, "lacks some of its functions");
  Strings options = ptxas_flags(arena, job->options);
  PUSH(arena, options, arena_format(arena, "-arch=%s", job->target->name));
  void *handle = NULL;
  int error = api.Create(&handle, job->inputs[0].bytes.size, job->inputs[0].bytes.data);
  if (!error)
    error = api.Compile(handle, (int)options.count, options.at);
  return finish(arena, &api.common, handle, error, api.GetCompiledProgramSize, api.GetCompiledProgram);
}

const ProviderKind provider_nvptxcompiler = {"nvptxcompiler",           TOOL_NVPTXCOMPILER,
                                             .makes_relocatable = true, .runs_in_process = true,
                                             .ask = ask_compiler,       .run = run_compiler};

// ---- nvJitLink

static ProviderFacts ask_linker(Arena *arena, const char *path, Supervisor *supervisor) {
  (void)supervisor;
  return ask(arena, path, "nvJitLinkVersion");
}

static Strings linker_options(Arena *arena, const Job *job) {
  Strings options = {0}, flags = ptxas_flags(arena, job->options);
  PUSH(arena, options, arena_format(arena, "-arch=%s", job->target->name));
  if (ask_linker(arena, job->provider.path, NULL).release >= FIRST_WITH_NO_CACHE)
    PUSH(arena, options, "-no-cache"); // A hit in its own cache would leave no figures in the log.
  // The linker must hear of these too, or it drops the sections.
  FOR_EACH (flag, flags) {
    bool is_own = strcmp(flag, "-g") == 0 || strcmp(flag, "-lineinfo") == 0;
    PUSH(arena, options, arena_format(arena, "%s%s", is_own ? "" : "-Xptxas=", flag));
  }
  return options;
}

static Run run_linker(Arena *arena, const Job *job) {
  Library library = library_open(job->provider.path, "nvJitLink");
  struct {
    Common common;
    LINKER_FUNCTIONS(DECLARE_FUNCTION)
  } api = {{COMMON_FUNCTIONS(LOAD_FUNCTION)}, LINKER_FUNCTIONS(LOAD_FUNCTION)};
  if (!library.is_complete)
    return run_ended(RUN_UNSUITED, arena, "lacks some of its functions");
  Strings options = linker_options(arena, job);
  void *handle = NULL;
  int error = api.Create(&handle, (uint32_t)options.count, options.at);
  for (size_t i = 0; i < job->input_count && !error; i++) {
    const JobInput *input = &job->inputs[i];
    error = api.AddData(handle, input->is_ptx ? INPUT_PTX : INPUT_CUBIN, input->bytes.data,
                        input->bytes.size + input->is_ptx, arena_format(arena, "input%zu", i + 1));
  }
  if (!error)
    error = api.Complete(handle);
  return finish(arena, &api.common, handle, error, api.GetLinkedCubinSize, api.GetLinkedCubin);
}

const ProviderKind provider_nvjitlink = {"nvjitlink",        TOOL_NVJITLINK,          .links = true,
                                         .only_links = true, .runs_in_process = true, .ask = ask_linker,
                                         .run = run_linker};
