#include "Driver/pipeline.h"
#include "Support/text.h"
#include "Toolchain/nvptx.h"

#include <string.h>

_Static_assert(MAX_RANK == DOTPTX_MAX_RANK, "descriptors are copied field by field");

const char *dotptx_version(void) { return DOTPTX_VERSION; }

dotptx_compiler *dotptx_compiler_create(void) {
  dotptx_compiler *compiler = object_new(sizeof *compiler);
  compiler->toolkit.arena = &compiler->arena;
  return compiler;
}

void dotptx_compiler_free(dotptx_compiler *compiler) { object_free(compiler); }

static const char *find_libdevice(dotptx_compiler *compiler) {
  Paths copies = toolkit_find(&compiler->toolkit, TOOL_LIBDEVICE);
  return copies.count ? copies.at[0] : NULL;
}

static void make_key(dotptx_compiler *compiler, const Pipeline *pipeline, const char *ttir, size_t length,
                     CacheKey *key) {
  const Options *options = &pipeline->compile.options;
  const uint32_t numbers[] = {options->num_warps,
                              options->num_stages,
                              options->forced_mma,
                              options->forbidden_mma,
                              options->strict,
                              pipeline->options.emit,
                              pipeline->options.no_line_info,
                              options->num_ctas,
                              options->max_registers};
  const char *libdevice = find_libdevice(compiler);
  cache_key_init(key, "kernel");
  cache_key_add(key, numbers, sizeof numbers);
  cache_key_add_string(key, options->target->name);
  cache_key_add_string(key, pipeline->options.source_name);
  cache_key_add_string(key, options->enable);
  cache_key_add_string(key, options->disable);
  cache_key_add_string(key, options->kernel_name);
  cache_key_add_string(key, nvptx_extra_options());
  cache_key_add_string(key, libdevice ? toolkit_fingerprint(pipeline->compile.arena, libdevice) : NULL);
  cache_key_add(key, ttir, length);
}

static void append_string(MlirStringRef string, void *text) { text_append(text, string.data, string.length); }

static dotptx_error *print_nvvm(const Pipeline *pipeline, dotptx_kernel *kernel) {
  if (!mlirOperationVerify(pipeline->module))
    return pipeline_error(pipeline, DOTPTX_INTERNAL);
  Text text = {.arena = &kernel->arena};
  mlirOperationPrint(pipeline->module, append_string, &text);
  kernel->code = text.chars;
  return NULL;
}

static dotptx_error *generate_code(dotptx_compiler *compiler, Pipeline *pipeline, dotptx_kernel *kernel) {
  if (kernel->emit == DOTPTX_EMIT_NVVM)
    return print_nvvm(pipeline, kernel);
  const Compile *c = &pipeline->compile;
  NvptxJob job = {.target = c->options.target,
                  .ptx_version = c->kernel.ptx_version,
                  .libdevice = c->kernel.needs_libdevice ? find_libdevice(compiler) : NULL,
                  .stop_at_llvm = kernel->emit == DOTPTX_EMIT_LLVM,
                  .translate = pipeline_translate,
                  .source = pipeline};
  if (c->kernel.needs_libdevice && !job.libdevice)
    return error_new(DOTPTX_TOOLCHAIN, "%s", toolkit_missing(c->arena, TOOL_LIBDEVICE));
  const char *problem;
  kernel->code = nvptx_generate(&kernel->arena, &job, &problem);
  if (kernel->code && c->kernel.has_foreign_ptx && !job.stop_at_llvm)
    kernel->code = raise_ptx_version(&kernel->arena, &compiler->toolkit, job.target, kernel->code);
  if (kernel->code)
    return NULL;
  return pipeline->first_error ? pipeline_error(pipeline, DOTPTX_INTERNAL)
                               : error_located(DOTPTX_TOOLCHAIN, problem);
}

static void copy_launch_data(const Pipeline *pipeline, dotptx_kernel *kernel) {
  static const dotptx_param_kind kinds[] = {[PARAM_SCALAR] = DOTPTX_PARAM_SCALAR,
                                            [PARAM_POINTER] = DOTPTX_PARAM_POINTER,
                                            [PARAM_DESCRIPTOR] = DOTPTX_PARAM_DESCRIPTOR,
                                            [PARAM_TENSOR_MAP] = DOTPTX_PARAM_TENSOR_MAP};
  const Compile *c = &pipeline->compile;
  Arena *arena = &kernel->arena;
  kernel->info = pipeline_kernel_info(pipeline, arena);
  for (size_t i = 0; i < c->kernel.params.count; i++) {
    const Param *from = &c->kernel.params.at[i];
    dotptx_param param = {.name = arena_format(arena, "%s", from->name),
                          .kind = kinds[from->kind],
                          .type = arena_format(arena, "%s", from->type),
                          .type_bits = from->type_bits,
                          .divisibility = from->divisibility,
                          .rank = from->rank,
                          .swizzle_bytes = from->swizzle_bytes};
    memcpy(param.block, from->block, sizeof param.block);
    memcpy(param.box, from->box, sizeof param.box);
    PUSH(arena, kernel->params, param);
  }
  for (size_t i = 0; i < c->notes.count; i++)
    PUSH(arena, kernel->notes,
         (dotptx_note){arena_format(arena, "%s", c->notes.at[i].location),
                       arena_format(arena, "%s", c->notes.at[i].text)});
}

static dotptx_error *build_kernel(dotptx_compiler *compiler, Pipeline *pipeline, const char *ttir,
                                  size_t length, dotptx_kernel *kernel) {
  kernel->info.target = pipeline->target;
  kernel->emit = pipeline->options.emit;
  kernel->no_cache = pipeline->options.no_cache;
  kernel->enable =
      arena_format(&kernel->arena, "%s", pipeline->options.enable ? pipeline->options.enable : "");
  kernel->disable =
      arena_format(&kernel->arena, "%s", pipeline->options.disable ? pipeline->options.disable : "");
  CacheKey key;
  if (!kernel->no_cache) {
    make_key(compiler, pipeline, ttir, length, &key);
    if (!pipeline->options.remark && kernel_from_cache(kernel, &key))
      return NULL;
  }
  dotptx_error *error = pipeline_parse(pipeline, ttir, length);
  if (!error)
    error = pipeline_run_passes(pipeline);
  if (!error)
    error = generate_code(compiler, pipeline, kernel);
  if (error)
    return error;
  copy_launch_data(pipeline, kernel);
  if (!kernel->no_cache)
    kernel_to_cache(kernel, &key);
  return NULL;
}

dotptx_error *dotptx_compile(dotptx_compiler *compiler, const char *ttir, size_t length,
                             const dotptx_options *options, dotptx_kernel **out) {
  Arena arena = {0};
  Pipeline pipeline;
  dotptx_kernel *kernel = object_new(sizeof *kernel);
  dotptx_error *error = pipeline_init(&pipeline, &arena, options);
  if (!error)
    error = build_kernel(compiler, &pipeline, ttir, length, kernel);
  pipeline_close(&pipeline);
  arena_free(&arena);
  if (error) {
    object_free(kernel);
    return error;
  }
  kernel->metadata = metadata_json(&kernel->arena, &(const dotptx_kernel *){kernel}, NULL, 1);
  *out = kernel;
  return NULL;
}
