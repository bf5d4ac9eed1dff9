// nvJitLink, which assembles only as a part of linking.
#include "Support/library.h"
#include "Toolchain/provider.h"

// The part of nvJitLink.h that is used here.
#define FUNCTIONS(X)                                                                                         \
  X(nvJitLinkCreate, void **handle, uint32_t count, const char *const *options)                              \
  X(nvJitLinkDestroy, void **handle)                                                                         \
  X(nvJitLinkAddData, void *handle, int type, const void *data, size_t size, const char *name)               \
  X(nvJitLinkComplete, void *handle)                                                                         \
  X(nvJitLinkGetLinkedCubinSize, void *handle, size_t *size)                                                 \
  X(nvJitLinkGetLinkedCubin, void *handle, void *cubin)                                                      \
  X(nvJitLinkGetErrorLogSize, void *handle, size_t *size)                                                    \
  X(nvJitLinkGetErrorLog, void *handle, void *log)                                                           \
  X(nvJitLinkGetInfoLogSize, void *handle, size_t *size)                                                     \
  X(nvJitLinkGetInfoLog, void *handle, void *log)
enum { INPUT_CUBIN = 1, INPUT_PTX = 2, FIRST_WITH_NO_CACHE = 12080 };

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
  return library_facts(arena, provider->path, "nvJitLinkVersion");
}

static Strings options_for(Arena *arena, const Job *job, uint32_t release) {
  Strings options = {0}, flags = ptxas_flags(arena, job->options);
  PUSH(arena, options, arena_format(arena, "-arch=%s", job->target->name));
  if (release >= FIRST_WITH_NO_CACHE) // A hit in its own cache would leave no figures in the log.
    PUSH(arena, options, "-no-cache");
  // The linker must hear of these too, or it drops the sections.
  for (size_t i = 0; i < flags.count; i++) {
    bool is_own = strcmp(flags.at[i], "-g") == 0 || strcmp(flags.at[i], "-lineinfo") == 0;
    PUSH(arena, options, arena_format(arena, "%s%s", is_own ? "" : "-Xptxas=", flags.at[i]));
  }
  return options;
}

static Run link_inputs(Arena *arena, const Provider *provider, const Job *job) {
  Api api;
  void *library = library_open(provider->path);
  if (!library || !load(library, &api))
    return run_ended(RUN_UNSUITED, arena, "lacks some of its functions");
  Strings options = options_for(arena, job, ask(arena, provider, NULL).release);
  void *handle = NULL;
  int error = api.nvJitLinkCreate(&handle, (uint32_t)options.count, options.at);
  for (size_t i = 0; i < job->input_count && !error; i++) {
    const JobInput *input = &job->inputs[i];
    error = api.nvJitLinkAddData(handle, input->is_ptx ? INPUT_PTX : INPUT_CUBIN, input->bytes.data,
                                 input->bytes.size + input->is_ptx, arena_format(arena, "input%zu", i + 1));
  }
  if (!error)
    error = api.nvJitLinkComplete(handle);
  Run run = {.end = error ? RUN_REFUSED : RUN_SUCCEEDED};
  run.log = arena_format(
      arena, "%s%s", fetch_sized(arena, handle, api.nvJitLinkGetInfoLogSize, api.nvJitLinkGetInfoLog).data,
      fetch_sized(arena, handle, api.nvJitLinkGetErrorLogSize, api.nvJitLinkGetErrorLog).data);
  if (!error)
    run.output = fetch_sized(arena, handle, api.nvJitLinkGetLinkedCubinSize, api.nvJitLinkGetLinkedCubin);
  if (handle) // A failed create leaves one too, for its log.
    api.nvJitLinkDestroy(&handle);
  return run;
}

const ProviderKind provider_nvjitlink = {.name = "nvjitlink",
                                         .tool = TOOL_NVJITLINK,
                                         .only_links = true,
                                         .runs_in_process = true,
                                         .ask = ask,
                                         .assemble = link_inputs,
                                         .link = link_inputs};
