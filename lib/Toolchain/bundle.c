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
  X(Create, void **handle, const char *const *options, size_t count)                                         \
  X(Destroy, void **handle)                                                                                  \
  X(AddPTX, void *handle, const char *code, size_t size, const char *arch, const char *name,                 \
    const char *options)                                                                                     \
  X(AddCubin, void *handle, const void *code, size_t size, const char *arch, const char *name)               \
  X(Size, void *handle, size_t *size)                                                                        \
  X(Get, void *handle, void *buffer)

static Run run_library(Arena *arena, const Bundling *bundling) {
  Library library = library_open(bundling->path, "nvFatbin");
  struct {
    FUNCTIONS(DECLARE_FUNCTION)
  } api = {FUNCTIONS(LOAD_FUNCTION)};
  const char *(*describe)(int error) = (const char *(*)(int))library_find(&library, "GetErrorString");
  if (!library.is_complete)
    return run_ended(RUN_UNSUITED, arena, "cannot be loaded as nvFatbin");
  void *handle = NULL;
  static const char *const options[] = {"-64", "-compress=false"};
  int error = api.Create(&handle, options, COUNT_OF(options));
  for (size_t i = 0; i < bundling->count && !error; i++) {
    const BundleImage *image = &bundling->images[i];
    error = image->is_ptx
                ? api.AddPTX(handle, image->bytes.data, image->bytes.size + 1, label_of(image), "", "")
                : api.AddCubin(handle, image->bytes.data, image->bytes.size, label_of(image), "");
  }
  Run run = error ? run_ended(RUN_UNSUITED, arena, "refused: %s", describe(error))
                  : (Run){.log = "", .output = fetch_sized(arena, handle, api.Size, api.Get)};
  if (handle)
    api.Destroy(&handle);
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

static Run perform_cached(Arena *arena, Toolchain *toolchain, const Bundling *bundling) {
  CacheKey key;
  cache_key_init(&key, "fatbin");
  cache_key_add_string(&key, toolkit_fingerprint(arena, bundling->path));
  for (size_t i = 0; i < bundling->count; i++) {
    cache_key_add_string(&key, bundling->images[i].target->name);
    cache_key_add(&key, bundling->images[i].bytes.data, bundling->images[i].bytes.size);
  }
  return toolchain_cached_run(toolchain, arena, &key, perform, bundling);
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
    FOR_EACH (path, copies) {
      Bundling bundling = {bundlers[kind], path, images, count, &toolchain->supervisor};
      Run run = no_cache ? perform(arena, &bundling) : perform_cached(arena, toolchain, &bundling);
      *out = run.output;
      if (run.end == RUN_SUCCEEDED)
        return NULL;
      if (run.end == RUN_TIMED_OUT || run.end == RUN_CANCELLED)
        return error_new(run.end == RUN_TIMED_OUT ? DOTPTX_TIMED_OUT : DOTPTX_CANCELLED, "%s %s", path,
                         run.trouble);
      text_printf(&tried, "\n  %s %s%s", path,
                  run.trouble ? run.trouble : "refused:", log_excerpt(arena, run.log));
    }
  }
  return error_new(DOTPTX_TOOLCHAIN, "nothing here can make this fat binary. These were tried:%s",
                   text_chars(&tried));
}
