// usage: modules relay.ttir emulator|gpu TARGET
// Loads one kernel in each way that there is, and launches it from host memory and, on a GPU, in a stream.
#include "require.h"

#include <dlfcn.h>

enum { ROWS = 200, COLUMNS = 64, PITCH = 80, SKIPPED = 16, PROGRAMS = 4, LAUNCHES = 3 };
static float from[SKIPPED + ROWS * PITCH], to[ROWS * COLUMNS];

// The source is a view into a larger array.
static dotptx_error *relay(const dotptx_module *module, dotptx_memory source, dotptx_memory result,
                           float addend, void *stream) {
  dotptx_arg args[] = {{.offset = SKIPPED * sizeof(float)},
                       {.kind = DOTPTX_ARG_INTEGER, .integer = ROWS},
                       {.kind = DOTPTX_ARG_INTEGER, .integer = COLUMNS},
                       {.kind = DOTPTX_ARG_INTEGER, .integer = PITCH},
                       {.kind = DOTPTX_ARG_INTEGER, .integer = 1},
                       {.kind = DOTPTX_ARG_NULL},
                       {.kind = DOTPTX_ARG_REAL, .real = addend}};
  dotptx_memory_arg(source, &args[0]);
  dotptx_memory_arg(result, &args[5]);
  dotptx_launch launch = {.size = sizeof launch,
                          .grid = {PROGRAMS},
                          .args = args,
                          .arg_count = 7,
                          .arg_size = sizeof *args,
                          .stream = stream};
  return dotptx_module_launch(module, &launch, NULL);
}

static void require_sums(float addend) {
  for (int i = 0; i < ROWS * COLUMNS; i++)
    REQUIRE(to[i] == from[SKIPPED + i / COLUMNS * PITCH + i % COLUMNS] + addend);
  memset(to, 0, sizeof to);
}

static void *driver;
#define CUDA(name, parameters, ...) REQUIRE(((int(*) parameters)dlsym(driver, name))(__VA_ARGS__) == 0)

static void enter_context(void) {
  void *context;
  REQUIRE(driver = dlopen("libcuda.so.1", RTLD_NOW));
  CUDA("cuInit", (unsigned), 0);
  CUDA("cuDevicePrimaryCtxRetain", (void **, int), &context, 0);
  CUDA("cuCtxPushCurrent_v2", (void *), context);
}

static void launch_in_a_stream(const dotptx_module *module) {
  enum { NON_BLOCKING = 1 };
  void *stream, *source, *result;
  CUDA("cuStreamCreate", (void **, unsigned), &stream, NON_BLOCKING);
  CUDA("cuMemAlloc_v2", (void **, size_t), &source, sizeof from);
  CUDA("cuMemAlloc_v2", (void **, size_t), &result, sizeof to);
  CUDA("cuMemcpyHtoD_v2", (void *, void *, size_t), source, from, sizeof from);
  CUDA("cuStreamSynchronize", (void *), NULL);
  for (int i = 1; i <= LAUNCHES; i++)
    REQUIRE_DONE(relay(module, dotptx_gpu_memory(source), dotptx_gpu_memory(result), (float)i, stream));
  CUDA("cuStreamSynchronize", (void *), stream);
  CUDA("cuMemcpyDtoH_v2", (void *, void *, size_t), to, result, sizeof to);
  require_sums(LAUNCHES);
  REQUIRE_DONE(relay(module, dotptx_gpu_memory(source), dotptx_host_memory(to, sizeof to), 7, stream));
  require_sums(7);
  REQUIRE_ERROR(relay(module, dotptx_gpu_memory(source), dotptx_gpu_memory((char *)result + 4), 0, stream),
                DOTPTX_BAD_INPUT, "aligned to 16");
  CUDA("cuMemFree_v2", (void *), source);
  CUDA("cuMemFree_v2", (void *), result);
}

// Frees the module.
static void exercise(dotptx_module *module, const char *origin) {
  REQUIRE(strcmp(dotptx_module_param(module, 6)->name, "addend") == 0 && !dotptx_module_param(module, 7));
  REQUIRE_DONE(
      relay(module, dotptx_host_memory(from, sizeof from), dotptx_host_memory(to, sizeof to), 0.5F, NULL));
  require_sums(0.5F);
  if (driver)
    launch_in_a_stream(module);
  else
    REQUIRE_ERROR(relay(module, dotptx_gpu_memory(from), dotptx_gpu_memory(to), 0, NULL), DOTPTX_BAD_INPUT,
                  "emulator cannot reach");
  const dotptx_kernel_info *info = dotptx_module_get_info(module);
  printf("%s: %s on %s, %s, %s\n", origin, info->target->name, dotptx_module_device(module),
         dotptx_module_param(module, 0)->kind == DOTPTX_PARAM_TENSOR_MAP ? "tensor map" : "pointer",
         info->scratch_bytes ? "scratch" : "no scratch");
  dotptx_module_free(module);
}

int main(int count, char **words) {
  REQUIRE(count == 4);
  for (size_t i = 0; i < sizeof from / sizeof *from; i++)
    from[i] = (float)i;
  char *ttir = read_text(words[1]);
  dotptx_module_options load = {.size = sizeof load,
                                .device = strcmp(words[2], "gpu") == 0 ? DOTPTX_DEVICE_GPU
                                                                       : DOTPTX_DEVICE_EMULATOR};
  if (load.device == DOTPTX_DEVICE_GPU)
    enter_context();
  dotptx_compiler *compiler = dotptx_compiler_create();
  dotptx_options options = {.size = sizeof options, .target = words[3]};
  dotptx_kernel *kernel;
  dotptx_binary *fatbin;
  dotptx_module *of_kernel, *of_fatbin, *of_nothing;
  REQUIRE_DONE(dotptx_compile(compiler, ttir, strlen(ttir), &options, &kernel));
  REQUIRE_DONE(dotptx_module_from_kernel(compiler, kernel, &load, &of_kernel));
  REQUIRE_DONE(dotptx_compile_fatbin(compiler, ttir, strlen(ttir), &options, &fatbin));
  REQUIRE_DONE(dotptx_module_load(dotptx_binary_data(fatbin), dotptx_binary_size(fatbin), &load, &of_fatbin));
  REQUIRE_ERROR(dotptx_module_load(dotptx_binary_data(fatbin), 1000, &load, &of_nothing), DOTPTX_BAD_INPUT,
                "cut short");
  dotptx_binary_free(fatbin); // Modules outlive all that they came from.
  dotptx_kernel_free(kernel);
  dotptx_compiler_free(compiler);
  free(ttir);
  exercise(of_kernel, "kernel");
  exercise(of_fatbin, "fatbin");
}
