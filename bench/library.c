// usage: library KERNEL.ttir [COMPILES]
// Times cache hits in process, and follows the memory of a process through different compiles, 1,000 by
// default.
#include "../test/api/require.h"
#include "Support/clock.h"

#include <unistd.h>

enum { HITS = 201, COMPILES = 1000 };

static void compile(dotptx_compiler *compiler, const char *ttir, const char *name, bool to_cubin) {
  dotptx_options options = {.size = sizeof options, .target = "90", .source_name = name};
  dotptx_kernel *kernel;
  dotptx_binary *cubin = NULL;
  REQUIRE_DONE(dotptx_compile(compiler, ttir, strlen(ttir), &options, &kernel));
  if (to_cubin)
    REQUIRE_DONE(dotptx_assemble(compiler, kernel, &cubin));
  dotptx_binary_free(cubin);
  dotptx_kernel_free(kernel);
}

static int by_size(const void *one, const void *other) {
  return (*(const double *)one > *(const double *)other) - (*(const double *)one < *(const double *)other);
}

// A new compiler has nothing in memory, and must search for the tools as well.
static double median_hit(const char *ttir, bool to_cubin, bool from_disk, int hits) {
  double milliseconds[HITS];
  dotptx_compiler *warm = dotptx_compiler_create();
  compile(warm, ttir, "hit", to_cubin);
  for (int i = 0; i < hits; i++) {
    double start = seconds_now();
    dotptx_compiler *fresh = from_disk ? dotptx_compiler_create() : NULL;
    compile(fresh ? fresh : warm, ttir, "hit", to_cubin);
    dotptx_compiler_free(fresh);
    milliseconds[i] = 1e3 * (seconds_now() - start);
  }
  dotptx_compiler_free(warm);
  qsort(milliseconds, (size_t)hits, sizeof *milliseconds, by_size);
  return milliseconds[hits / 2];
}

static double resident_megabytes(void) {
  char *status = read_text("/proc/self/status");
  const char *line = strstr(status, "VmRSS:");
  double kibibytes = line ? strtod(line + strlen("VmRSS:"), NULL) : 0;
  free(status);
  return kibibytes * 1024 / 1e6;
}

int main(int count, char **words) {
  int compiles = count == 3 ? (int)strtol(words[2], NULL, 10) : COMPILES,
      hits = compiles < HITS ? compiles : HITS;
  REQUIRE((count == 2 || count == 3) && compiles >= 4);
  char *ttir = read_text(words[1]);
  printf("| Cache hit, median ms | To PTX | To a cubin |\n|---|---|---|\n");
  for (int from_disk = 0; from_disk < 2; from_disk++)
    printf("| %s | %.2f | %.2f |\n", from_disk ? "On disk, with a new compiler" : "In memory",
           median_hit(ttir, false, from_disk, hits), median_hit(ttir, true, from_disk, hits));
  printf("\n| Compiles | Resident MB |\n|---|---|\n");
  dotptx_compiler *compiler = dotptx_compiler_create();
  for (int i = 1; i <= compiles; i++) {
    char name[32];
    (void)snprintf(name, sizeof name, "%d of %d", i, (int)getpid());
    compile(compiler, ttir, name, false);
    if (i % (compiles / 4) == 0)
      printf("| %d | %.1f |\n", i, resident_megabytes());
  }
  dotptx_compiler_free(compiler);
  free(ttir);
}
