// Compiles and runs scale.ttir from several threads at once, through the installed header and library.
#include "require.h"

#include <pthread.h>

enum { THREADS = 4, ELEMENTS = 100 };
static char ttir[1 << 16];

static dotptx_kernel *compile(const char *target) {
  dotptx_compiler *compiler = dotptx_compiler_create();
  dotptx_kernel *kernel = NULL;
  dotptx_options options = {.size = sizeof options, .target = "130", .source_name = "k", .no_cache = true};
  REQUIRE_ERROR(dotptx_compile(compiler, ttir, strlen(ttir), &options, &kernel), DOTPTX_UNSUPPORTED, "130");
  options.target = target;
  REQUIRE_ERROR(dotptx_compile(compiler, ttir, 300, &options, &kernel), DOTPTX_BAD_INPUT, "k:");
  REQUIRE(!kernel);
  // A program built for an earlier release passes a shorter struct.
  options.size = offsetof(dotptx_options, no_line_info);
  options.no_line_info = true;
  REQUIRE(!dotptx_compile(compiler, ttir, strlen(ttir), &options, &kernel));
  REQUIRE(strstr(dotptx_kernel_code(kernel), ".loc"));
  dotptx_compiler_free(compiler); // The kernel outlives it.
  return kernel;
}

static void *work(void *target) {
  dotptx_kernel *kernel = compile(target);
  REQUIRE(dotptx_kernel_param(kernel, 3)->kind == DOTPTX_PARAM_SCALAR && !dotptx_kernel_param(kernel, 4));
  float x[ELEMENTS], y[ELEMENTS] = {0};
  for (int i = 0; i < ELEMENTS; i++)
    x[i] = (float)i;
  dotptx_arg args[] = {{.kind = DOTPTX_ARG_BUFFER, .data = x, .bytes = sizeof x},
                       {.kind = DOTPTX_ARG_BUFFER, .data = y, .bytes = sizeof y, .name = "results"},
                       {.kind = DOTPTX_ARG_REAL, .real = 3},
                       {.kind = DOTPTX_ARG_INTEGER, .integer = ELEMENTS}};
  dotptx_launch launch = {
      .size = sizeof launch, .grid = {1}, .args = args, .arg_count = 4, .arg_size = sizeof args[0]};
  dotptx_compiler *compiler = dotptx_compiler_create();
  REQUIRE(!dotptx_run(compiler, kernel, &launch, NULL));
  for (int i = 0; i < ELEMENTS; i++)
    REQUIRE(y[i] == 3 * x[i]);
  args[1].bytes -= sizeof(float);
  REQUIRE_ERROR(dotptx_run(compiler, kernel, &launch, NULL), DOTPTX_FAULT, "results");
  dotptx_compiler_free(compiler);
  dotptx_kernel_free(kernel);
  return NULL;
}

int main(void) {
  REQUIRE(fread(ttir, 1, sizeof ttir - 1, stdin) > 0);
  static char *const targets[THREADS] = {"70", "80", "90", "120"};
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++)
    REQUIRE(pthread_create(&threads[i], NULL, work, targets[i]) == 0);
  for (int i = 0; i < THREADS; i++)
    pthread_join(threads[i], NULL);
  puts("right");
}
