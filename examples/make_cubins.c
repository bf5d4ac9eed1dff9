// Turns matmul.ttir into cubins for three GPUs, and runs the last on a Hopper GPU or else on the emulator.
//   cc make_cubins.c $(pkg-config --cflags --libs dotptx) -o make_cubins && ./make_cubins matmul.ttir
#include <dotptx/dotptx.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(holds, message) ((holds) ? (void)0 : ((void)fprintf(stderr, "%s\n", message), exit(1)))
static void check(dotptx_error *error) { REQUIRE(!error, dotptx_error_message(error)); }

int main(int argc, char **argv) {
  static char ttir[1 << 20], *cubins[] = {"sm_75.cubin", "sm_120a.cubin", "sm_90a.cubin"};
  FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
  size_t length = file ? fread(ttir, 1, sizeof ttir, file) : 0;
  REQUIRE(file && fclose(file) == 0 && length < sizeof ttir, "usage: make_cubins matmul.ttir");
  dotptx_compiler *compiler = dotptx_compiler_create();
  dotptx_kernel *kernel = NULL;
  for (int i = 0; i < 3; i++) {
    dotptx_options options = {.size = sizeof options, .target = (const char *[]){"75", "120", "90"}[i]};
    dotptx_binary *cubin;
    dotptx_kernel_free(kernel);
    check(dotptx_compile(compiler, ttir, length, &options, &kernel));
    check(dotptx_assemble(compiler, kernel, &cubin));
    REQUIRE(file = fopen(cubins[i], "wb"), "cannot create a cubin");
    REQUIRE(fwrite(dotptx_binary_data(cubin), dotptx_binary_size(cubin), 1, file) && !fclose(file), "full");
    const dotptx_kernel_info *info = dotptx_kernel_get_info(kernel);
    printf("%s: launch %s with %u threads and %u bytes of shared memory\n", cubins[i], info->name,
           info->block[0], info->shared_bytes);
    dotptx_binary_free(cubin);
  }
  static uint16_t ab[16 * 16] = {0x4200}, c[16 * 16]; // In f16, 3 times 3 is 0x4880.
  dotptx_arg in = {.kind = DOTPTX_ARG_BUFFER, .data = ab, .bytes = sizeof ab},
             n = {.kind = DOTPTX_ARG_INTEGER, .integer = 16};
  dotptx_arg args[] = {in, in, {.kind = DOTPTX_ARG_BUFFER, .data = c, .bytes = sizeof c}, n, n, n};
  dotptx_launch launch = {.size = sizeof launch, .grid = {1}, .device = DOTPTX_DEVICE_AUTO};
  launch.args = args, launch.arg_count = 6, launch.arg_size = sizeof *args;
  check(dotptx_run(compiler, kernel, &launch, NULL));
  puts(c[0] == 0x4880 ? "the product is right" : "the product is wrong");
  dotptx_kernel_free(kernel);
  dotptx_compiler_free(compiler);
}
