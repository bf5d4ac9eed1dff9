// usage: soak KERNEL.ttir COUNT
// Makes that many different compiles, some refused and some taken further, and prints how much of the heap is
// in use.
#include "require.h"

#include <malloc.h>

static size_t heap_bytes(void) { return mallinfo2().uordblks + mallinfo2().hblkhd; }

static void take_further(dotptx_compiler *compiler, const dotptx_kernel *kernel) {
  dotptx_binary *fatbin;
  dotptx_contents *contents;
  const dotptx_verdict *verdict;
  dotptx_module *module;
  REQUIRE_DONE(dotptx_bundle(compiler, &kernel, 1, &fatbin));
  REQUIRE_DONE(dotptx_inspect(dotptx_binary_data(fatbin), dotptx_binary_size(fatbin), &contents));
  REQUIRE_DONE(dotptx_contents_judge(contents, "89", &verdict));
  REQUIRE_DONE(dotptx_module_load(dotptx_binary_data(fatbin), dotptx_binary_size(fatbin), NULL, &module));
  dotptx_module_free(module);
  dotptx_contents_free(contents);
  dotptx_binary_free(fatbin);
}

static void soak(const char *ttir, int count) {
  static const char *const targets[] = {"80", "70", "90", "100", "120"};
  dotptx_compiler *compiler = dotptx_compiler_create();
  for (int i = 0; i < count; i++) {
    char name[32];
    (void)snprintf(name, sizeof name, "kernel %d of %d", i, count); // It is in the cache's key.
    dotptx_options options = {.size = sizeof options, .target = targets[i % 5], .source_name = name};
    dotptx_kernel *kernel;
    REQUIRE_DONE(dotptx_compile(compiler, ttir, strlen(ttir), &options, &kernel));
    if (i % 50 == 0)
      take_further(compiler, kernel);
    dotptx_kernel_free(kernel);
    if (i % 10 == 0)
      REQUIRE_ERROR(dotptx_compile(compiler, ttir, strlen(ttir) / 2, &options, &kernel), DOTPTX_BAD_INPUT,
                    name);
  }
  dotptx_compiler_free(compiler);
}

int main(int count, char **words) {
  REQUIRE(count == 3);
  char *ttir = read_text(words[1]);
  soak(ttir, 20); // LLVM and the C library set some things up once.
  size_t before = heap_bytes();
  soak(ttir, (int)strtol(words[2], NULL, 10));
  size_t after = heap_bytes();
  printf("%zu %zu\n", before, after);
  free(ttir);
}
