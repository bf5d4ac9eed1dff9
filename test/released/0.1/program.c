// A user's program, as the manual of this release has it. With RUNTIME_ONLY it needs no compiler.
#include <dotptx/dotptx.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))

static void fail(int line, const char *why) {
  (void)fprintf(stderr, "program.c:%d: %s\n", line, why);
  exit(1);
}

static void check(dotptx_error *error) {
  if (error)
    fail(0, dotptx_error_message(error));
}

// A copy with rubbish after it, which a library that reads past the struct's size would take for later
// fields.
static void *before_rubbish(const void *data, size_t size) {
  static uint64_t room[4096];
  static size_t used;
  void *copy = memset(room + used, 0xa5, size + 256);
  used += size / 8 + 33;
  return memcpy(copy, data, size);
}
#define EXACTLY(value) before_rubbish(&(value), sizeof(value))

static size_t read_file(const char *path, char *data, size_t room) {
  FILE *file = fopen(path, "rb");
  REQUIRE(file);
  size_t size = fread(data, 1, room, file);
  REQUIRE(fclose(file) == 0 && size < room);
  return size;
}

static void launch_scale(const void *fatbin, size_t size, const char *target, dotptx_param_kind first_kind) {
  dotptx_module_options where = {.size = sizeof where, .device = DOTPTX_DEVICE_EMULATOR, .target = target};
  dotptx_module *module = NULL;
  check(dotptx_module_load(fatbin, size, EXACTLY(where), &module));
  const dotptx_kernel_info *info = dotptx_module_get_info(module);
  REQUIRE(strcmp(info->name, "scale") == 0 && info->block[0] == 128 && info->param_count == 7);
  REQUIRE(info->num_ctas == 1 && info->scratch_params == 2 && strcmp(info->target->name, target) == 0);
  const dotptx_param *x_param = dotptx_module_param(module, 0);
  REQUIRE(x_param->kind == first_kind && x_param->rank == 2 && x_param->block[1] == 32);
  REQUIRE(dotptx_module_param(module, 5)->divisibility == 16);

  float x[32], y[32] = {0};
  for (int i = 0; i < 32; i++)
    x[i] = (float)i;
  dotptx_arg args[] = {{.kind = DOTPTX_ARG_BUFFER, .data = x, .bytes = sizeof x},
                       {.kind = DOTPTX_ARG_INTEGER, .integer = 1},
                       {.kind = DOTPTX_ARG_INTEGER, .integer = 32},
                       {.kind = DOTPTX_ARG_INTEGER, .integer = 32},
                       {.kind = DOTPTX_ARG_INTEGER, .integer = 1},
                       {.kind = DOTPTX_ARG_BUFFER, .data = y, .bytes = sizeof y, .type = "f32"},
                       {.kind = DOTPTX_ARG_REAL, .real = 3}};
  dotptx_launch launch = {.size = sizeof launch,
                          .grid = {1},
                          .args = EXACTLY(args),
                          .arg_count = 7,
                          .arg_size = sizeof args[0],
                          .profile = true};
  dotptx_result *result = NULL;
  check(dotptx_module_launch(module, EXACTLY(launch), &result));
  for (int i = 0; i < 32; i++)
    REQUIRE(y[i] == 3 * x[i]);
  REQUIRE(strstr(dotptx_result_profile_json(result), "scale.py"));
  dotptx_result_free(result);
  dotptx_module_free(module);
}

static void use_fatbin(const void *fatbin, size_t size) {
  dotptx_contents *contents = NULL;
  const dotptx_verdict *verdict = NULL;
  check(dotptx_inspect(fatbin, size, &contents));
  check(dotptx_contents_judge(contents, "80", &verdict));
  REQUIRE(verdict->fitness == DOTPTX_OPTIMAL && verdict->image->kind == DOTPTX_IMAGE_CUBIN);
  REQUIRE(dotptx_image_kernel_at(verdict->image, 0)->launch->num_warps == 4);
  dotptx_contents_free(contents);
  launch_scale(fatbin, size, "sm_80", DOTPTX_PARAM_DESCRIPTOR);
  launch_scale(fatbin, size, "sm_90", DOTPTX_PARAM_TENSOR_MAP);
}

#ifndef RUNTIME_ONLY
static void use_compiler(void) {
  static char ttir[1 << 16];
  dotptx_compiler_options settings = {.size = sizeof settings};
  dotptx_compiler *compiler = NULL;
  check(dotptx_compiler_create_with(EXACTLY(settings), &compiler));

  size_t length = read_file("matmul.ttir", ttir, sizeof ttir);
  dotptx_assembler_options assembler = {.size = sizeof assembler, .fail_on_spill = true};
  dotptx_options options = {
      .size = sizeof options, .target = "90", .num_warps = 8, .assembler = EXACTLY(assembler)};
  dotptx_kernel *kernel = NULL;
  dotptx_binary *binary = NULL;
  dotptx_report *report = NULL;
  check(dotptx_compile(compiler, ttir, length, EXACTLY(options), &kernel));
  check(dotptx_assemble(compiler, kernel, &binary));
  check(dotptx_explain(compiler, ttir, length, EXACTLY(options), &report));
  REQUIRE(strstr(dotptx_kernel_code(kernel), "wgmma") && dotptx_binary_usage(binary, 0)->registers > 0);
  REQUIRE(dotptx_report_dot(report, 0)->version == 3 && dotptx_report_kernel(report)->num_warps == 8);
  dotptx_report_free(report);
  dotptx_binary_free(binary);
  dotptx_kernel_free(kernel);

  options.num_warps = 3;
  dotptx_error *error = dotptx_compile(compiler, ttir, length, EXACTLY(options), &kernel);
  REQUIRE(error && dotptx_error_get_kind(error) == DOTPTX_BAD_INPUT);
  dotptx_error_free(error);

  length = read_file("scale.ttir", ttir, sizeof ttir);
  options = (dotptx_options){.size = sizeof options, .target = "sm_80,sm_90"};
  check(dotptx_compile_fatbin(compiler, ttir, length, EXACTLY(options), &binary));
  use_fatbin(dotptx_binary_data(binary), dotptx_binary_size(binary));
  dotptx_binary_free(binary);
  dotptx_compiler_free(compiler);
}
#endif

int main(void) {
  static char fatbin[1 << 16];
  use_fatbin(fatbin, read_file("stored/scale.fatbin", fatbin, sizeof fatbin));
#ifndef RUNTIME_ONLY
  use_compiler();
#endif
  puts("right");
  return 0;
}
