// Turns a TTIR file into cubins for three GPUs and prints how to launch each, with no Python and no GPU.
//   cc make_cubins.c $(pkg-config --cflags --libs dotptx) -o make_cubins && ./make_cubins matmul.ttir
#include <dotptx/dotptx.h>
#include <stdio.h>
#include <stdlib.h>

static void require(bool condition, const char *message) {
  if (!condition) {
    (void)fprintf(stderr, "%s\n", message);
    exit(1);
  }
}

static void check(dotptx_error *error) { require(!error, error ? dotptx_error_message(error) : ""); }

int main(int argc, char **argv) {
  static char ttir[1 << 22];
  FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
  require(file, "usage: make_cubins FILE.ttir");
  size_t length = fread(ttir, 1, sizeof ttir, file);
  require(feof(file) && fclose(file) == 0, "cannot read the whole file");

  dotptx_compiler *compiler = dotptx_compiler_create();
  const char *const jobs[][2] = {{"75", "sm_75.cubin"}, {"90", "sm_90a.cubin"}, {"120", "sm_120a.cubin"}};
  for (int i = 0; i < 3; i++) {
    dotptx_options options = {.size = sizeof options, .target = jobs[i][0], .source_name = argv[1]};
    dotptx_kernel *kernel;
    dotptx_binary *cubin;
    check(dotptx_compile(compiler, ttir, length, &options, &kernel));
    check(dotptx_assemble(compiler, kernel, &cubin));
    file = fopen(jobs[i][1], "wb");
    require(file && fwrite(dotptx_binary_data(cubin), dotptx_binary_size(cubin), 1, file) && !fclose(file),
            "cannot write the cubin");
    const dotptx_kernel_info *info = dotptx_kernel_get_info(kernel);
    printf("%s: launch %s with %u threads, %u bytes of shared memory and %zu arguments\n", jobs[i][1],
           info->name, info->block[0], info->shared_bytes, info->param_count);
    dotptx_binary_free(cubin);
    dotptx_kernel_free(kernel);
  }
  dotptx_compiler_free(compiler);
}
