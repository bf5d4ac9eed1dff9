// Nothing is compressed: older drivers do not know the newer method, and the runtime library would need it
// too.
#include "Toolchain/bundle.h"

#include "Cuda/image.h"
#include "Support/library.h"
#include "Support/object.h"
#include "Toolchain/log.h"
#include "Toolchain/provider.h"

typedef struct {
  Tool tool;
  const char *path;
  const BundleImage *images;
  size_t count;
  Supervisor *supervisor;
} Bundling;

static const char *label_of(const BundleImage *image) { return image->target->name + strlen("sm_"); }

static Run run_program(Arena *arena, const Bundling *bundling) {
  Process process = {.output = "fatbin"};
  ADD_WORDS(arena, &process, bundling->path, "--64", "--compress=false", "--create=fatbin");
  for (size_t i = 0; i < bundling->count; i++) {
    const BundleImage *image = &bundling->images[i];
    const char *kind = image->is_ptx ? "ptx" : "elf", *name = arena_format(arena, "%zu.%s", i, kind);
    PUSH(arena, process.inputs, (ProcessInput){name, image->bytes});
    PUSH(arena, process.words,
         arena_format(arena, "--image3=kind=%s,sm=%s,file=%s", kind, label_of(image), name));
  }
  return process_run(arena, bundling->supervisor, &process);
}

// The part of nvFatbin.h that is used here.
#define FUNCTIONS(X)                                                                                         \
  X(nvFatbinCreate, void **handle, const char *const *options, size_t count)                                 \
  X(nvFatbinDestroy, void **handle)                                                                          \
  X(nvFatbinAddPTX, void *handle, const char *code, size_t size, const char *arch, const char *name,         \
    const char *options)                                                                                     \
  X(nvFatbinAddCubin, void *handle, const void *code, size_t size, const char *arch, const char *name)       \
  X(nvFatbinSize, void *handle, size_t *size)                                                                \
  X(nvFatbinGet, void *handle, void *buffer)

typedef struct {
  FUNCTIONS(DECLARE_FUNCTION)
  const char *(*nvFatbinGetErrorString)(int error);
} Api;

static bool load(void *library, Api *api) {
  bool complete = true;
  FUNCTIONS(LOAD_FUNCTION)
  api->nvFatbinGetErrorString = (const char *(*)(int))dlsym(library, "nvFatbinGetErrorString");
  return complete && api->nvFatbinGetErrorString;
}

static Run run_library(Arena *arena, const Bundling *bundling) {
  Api api;
  void *library = library_open(bundling->path), *handle = NULL;
  if (!library || !load(library, &api))
    return run_ended(RUN_UNSUITED, arena, "cannot be loaded as nvFatbin");
  static const char *const options[] = {"-64", "-compress=false"};
  int error = api.nvFatbinCreate(&handle, options, COUNT_OF(options));
  for (const BundleImage *image = bundling->images; image < bundling->images + bundling->count && !error;
       image++)
    error =
        image->is_ptx
            ? api.nvFatbinAddPTX(handle, image->bytes.data, image->bytes.size + 1, label_of(image), "", "")
            : api.nvFatbinAddCubin(handle, image->bytes.data, image->bytes.size, label_of(image), "");
  Run run = error ? run_ended(RUN_UNSUITED, arena, "refused: %s", api.nvFatbinGetErrorString(error))
                  : (Run){.log = "", .output = fetch_sized(arena, handle, api.nvFatbinSize, api.nvFatbinGet)};
  if (handle)
    api.nvFatbinDestroy(&handle);
  return run;
}

static Run perform(Arena *arena, const void *context) {
  const Bundling *bundling = context;
  Run run = (bundling->tool == TOOL_FATBINARY ? run_program : run_library)(arena, bundling);
  if (run.end != RUN_SUCCEEDED)
    return run;
  ImageFile file;
  const char *problem =
      is_fatbin(run.output) ? images_read(arena, run.output, &file) : "it is not a fat binary";
  if (!problem && file.images.count != bundling->count)
    problem = "some images are missing";
  return problem ? run_ended(RUN_CRASHED, arena, "gave a result that cannot be used: %s", problem) : run;
}

static Run try_bundler(Arena *arena, Toolchain *toolchain, const Bundling *bundling, bool no_cache) {
  CacheKey key;
  cache_key_init(&key, "fatbin");
  cache_key_add_string(&key, toolkit_fingerprint(arena, bundling->path));
  for (size_t i = 0; i < bundling->count && !no_cache; i++) {
    cache_key_add_string(&key, bundling->images[i].target->name);
    cache_key_add(&key, bundling->images[i].bytes.data, bundling->images[i].bytes.size);
  }
  return toolchain_cached_run(toolchain, arena, no_cache ? NULL : &key, perform, bundling);
}

static const Tool bundlers[] = {TOOL_FATBINARY, TOOL_NVFATBIN};

// A user who names the file of one wants no other.
static Strings copies_of(Toolkit *toolkit, Tool tool) {
  bool any_is_chosen = toolkit_is_chosen(TOOL_FATBINARY) || toolkit_is_chosen(TOOL_NVFATBIN);
  return any_is_chosen && !toolkit_is_chosen(tool) ? (Strings){0} : toolkit_find(toolkit, tool);
}

const char *bundler_path(Arena *arena, Toolkit *toolkit, const char **problem) {
  for (size_t i = 0; i < COUNT_OF(bundlers); i++) {
    Strings copies = copies_of(toolkit, bundlers[i]);
    if (copies.count)
      return copies.at[0];
  }
  *problem =
      toolkit_missing(arena, toolkit, toolkit_is_chosen(TOOL_NVFATBIN) ? TOOL_NVFATBIN : TOOL_FATBINARY);
  return NULL;
}

dotptx_error *bundle_images(Arena *arena, Toolchain *toolchain, const BundleImage *images, size_t count,
                            bool no_cache, Bytes *out) {
  const char *problem = NULL;
  if (!bundler_path(arena, &toolchain->toolkit, &problem))
    return error_new(DOTPTX_TOOLCHAIN, "%s", problem);
  Text tried = {.arena = arena};
  for (size_t kind = 0; kind < COUNT_OF(bundlers); kind++) {
    Strings copies = copies_of(&toolchain->toolkit, bundlers[kind]);
    for (size_t i = 0; i < copies.count; i++) {
      Run run = try_bundler(arena, toolchain,
                            &(Bundling){bundlers[kind], copies.at[i], images, count, &toolchain->supervisor},
                            no_cache);
      *out = run.output;
      if (run.end == RUN_SUCCEEDED)
        return NULL;
      if (run.end == RUN_TIMED_OUT || run.end == RUN_CANCELLED)
        return error_new(run.end == RUN_TIMED_OUT ? DOTPTX_TIMED_OUT : DOTPTX_CANCELLED, "%s %s",
                         copies.at[i], run.trouble);
      text_printf(&tried, "\n  %s %s%s", copies.at[i],
                  run.trouble ? run.trouble : "refused:", log_excerpt(arena, run.log));
    }
  }
  return error_new(DOTPTX_TOOLCHAIN, "nothing here can make this fat binary. These were tried:%s",
                   text_chars(&tried));
}
