#include "Driver/pipeline.h"
#include "Toolchain/Llvm/nvptx.h"

// The bitcode that calls are resolved in. It may be none.
static Strings find_libraries(dotptx_compiler *compiler, const Pipeline *pipeline) {
  Strings libraries = {(const char **)pipeline->options.libraries, 0, 0};
  while (libraries.at && libraries.at[libraries.count])
    libraries.count++;
  if (libraries.count)
    return libraries;
  const char *libdevice = toolkit_at(&compiler->toolchain.toolkit, TOOL_LIBDEVICE, 0);
  if (libdevice)
    PUSH(pipeline->compile.arena, libraries, libdevice);
  return libraries;
}

static void add_fingerprints(Arena *arena, CacheKey *key, Strings paths) {
  cache_key_add(key, &paths.count, sizeof paths.count);
  FOR_EACH (path, paths)
    cache_key_add_string(key, toolkit_fingerprint(arena, path));
}

static void make_key(dotptx_compiler *compiler, const Pipeline *pipeline, Bytes ttir, CacheKey *key) {
  const Options *options = &pipeline->compile.options;
  const dotptx_options *given = &pipeline->options;
  const uint32_t numbers[] = {options->num_warps,     options->num_stages,
                              options->num_ctas,      options->max_registers,
                              options->forced_mma,    options->forbidden_mma,
                              options->strict,        options->no_fp_fusion,
                              given->keep_subnormals, given->emit,
                              given->keep_ir,         given->no_line_info};
  const char *const strings[] = {options->target->name, options->enable,    options->disable,
                                 options->kernel_name,  given->source_name, nvptx_extra_options(),
                                 options->distinct};
  cache_key_init(key, "kernel");
  cache_key_add(key, numbers, sizeof numbers);
  cache_key_add_strings(key, strings, COUNT_OF(strings));
  add_fingerprints(pipeline->compile.arena, key, find_libraries(compiler, pipeline));
  if (memmem(ttir.data, ttir.size, "inline_asm", strlen("inline_asm"))) // ptxas decides its .version.
    add_fingerprints(pipeline->compile.arena, key, toolkit_find(&compiler->toolchain.toolkit, TOOL_PTXAS));
  cache_key_add(key, ttir.data, ttir.size);
}

// ---- A compile's result is a cache entry, whether or not it is kept

// Each note adds its location and its text. A refusal has only two fields: its kind, and its message.
enum { FIELD_LAUNCH_DATA, FIELD_TEXTS, FIELD_NOTES = FIELD_TEXTS + IR_KINDS, REFUSAL_FIELDS = 2 };

static CacheEntry entry_of_refusal(Arena *arena, const dotptx_error *error) {
  CacheEntry entry = {0};
  PUSH(arena, entry, bytes_copy(arena, (Bytes){&(char){(char)dotptx_error_get_kind(error)}, 1}));
  PUSH(arena, entry, bytes_of(dotptx_error_message(error)));
  return entry;
}

static dotptx_error *read_entry(CacheEntry entry, dotptx_kernel *kernel) {
  Arena *arena = &kernel->arena;
  if (entry.count == REFUSAL_FIELDS)
    return error_located((dotptx_error_kind)*entry.at[0].data, "%s", entry.at[1].data);
  if (entry.count < FIELD_NOTES || !launch_data_read(arena, entry.at[FIELD_LAUNCH_DATA], &kernel->data))
    return error_new(DOTPTX_INTERNAL, "internal error: the kernel's launch data is not consistent");
  for (size_t i = 0; i < IR_KINDS; i++)
    kernel->ir[i] = entry.at[FIELD_TEXTS + i].size ? bytes_copy(arena, entry.at[FIELD_TEXTS + i]).data : NULL;
  for (size_t i = FIELD_NOTES; i + 1 < entry.count; i += 2)
    PUSH(arena, kernel->notes,
         (dotptx_note){bytes_copy(arena, entry.at[i]).data, bytes_copy(arena, entry.at[i + 1]).data});
  return NULL;
}

// ---- Compiling

static dotptx_error *run_llvm(dotptx_compiler *compiler, Pipeline *pipeline, const char *texts[IR_KINDS]) {
  const Compile *c = &pipeline->compile;
  Strings libraries = c->kernel.needs_libdevice ? find_libraries(compiler, pipeline) : (Strings){0};
  if (c->kernel.needs_libdevice && !libraries.count)
    return error_new(DOTPTX_TOOLCHAIN, "%s",
                     toolkit_missing(c->arena, &compiler->toolchain.toolkit, TOOL_LIBDEVICE));
  NvptxJob job = {.target = c->options.target,
                  .ptx_version = c->kernel.ptx_version,
                  .libraries = libraries.at,
                  .library_count = libraries.count,
                  .keep_subnormals = pipeline->options.keep_subnormals,
                  .wants_llvm = pipeline->options.emit == DOTPTX_EMIT_LLVM || pipeline->options.keep_ir,
                  .wants_ptx = pipeline->options.emit == DOTPTX_EMIT_PTX,
                  .translate = pipeline_translate,
                  .source = pipeline};
  NvptxResult made = nvptx_generate(c->arena, &job);
  texts[DOTPTX_EMIT_LLVM] = made.llvm;
  texts[DOTPTX_EMIT_PTX] = made.ptx;
  if (!made.error)
    return NULL;
  return pipeline->first_error ? pipeline_error(pipeline, DOTPTX_INTERNAL)
                               : error_located(DOTPTX_TOOLCHAIN, "%s", made.error);
}

static dotptx_error *generate_texts(dotptx_compiler *compiler, Pipeline *pipeline,
                                    const char *texts[IR_KINDS]) {
  const Compile *c = &pipeline->compile;
  dotptx_emit emit = pipeline->options.emit;
  texts[DOTPTX_EMIT_TILE] = pipeline->tile_ir;
  if (emit == DOTPTX_EMIT_NVVM) {
    if (!mlirOperationVerify(pipeline->module))
      return pipeline_error(pipeline, DOTPTX_INTERNAL);
    texts[DOTPTX_EMIT_NVVM] = pipeline_print(pipeline);
  }
  if (emit != DOTPTX_EMIT_LLVM && emit != DOTPTX_EMIT_PTX && !pipeline->options.keep_ir)
    return NULL;
  dotptx_error *error = run_llvm(compiler, pipeline, texts);
  if (error || emit != DOTPTX_EMIT_PTX)
    return error;
  if (c->kernel.has_foreign_ptx)
    texts[DOTPTX_EMIT_PTX] =
        raise_ptx_version(c->arena, &compiler->toolchain, c->options.target, texts[DOTPTX_EMIT_PTX]);
  return compiler->toolchain.supervisor.cancelled ? error_new(DOTPTX_CANCELLED, "the compile was cancelled")
                                                  : NULL;
}

static dotptx_error *compile_afresh(dotptx_compiler *compiler, Pipeline *pipeline, Bytes ttir,
                                    CacheEntry *entry) {
  const Compile *c = &pipeline->compile;
  const char *texts[IR_KINDS] = {0};
  pipeline->spares = &compiler->spares;
  dotptx_error *error = pipeline_parse(pipeline, ttir.data, ttir.size);
  if (error || (error = pipeline_run_passes(pipeline)) || (error = generate_texts(compiler, pipeline, texts)))
    return error;
  LaunchData data = {pipeline_kernel_info(pipeline), {c->kernel.params.at, c->kernel.params.count, 0}};
  PUSH(c->arena, *entry, bytes_of(launch_data_write(c->arena, &data)));
  for (size_t i = 0; i < IR_KINDS; i++)
    PUSH(c->arena, *entry, bytes_of(texts[i] ? texts[i] : ""));
  FOR_EACH (note, c->notes) {
    PUSH(c->arena, *entry, bytes_of(note.location));
    PUSH(c->arena, *entry, bytes_of(note.text));
  }
  return NULL;
}

static Keep worth_of(const dotptx_error *error) {
  if (!error)
    return KEEP_ON_DISK;
  dotptx_error_kind kind = dotptx_error_get_kind(error);
  return kind == DOTPTX_BAD_INPUT || kind == DOTPTX_UNSUPPORTED || kind == DOTPTX_DOES_NOT_FIT
             ? KEEP_IN_MEMORY
             : KEEP_NOTHING;
}

static dotptx_error *find_or_compile(dotptx_compiler *compiler, Pipeline *pipeline, Bytes ttir,
                                     dotptx_kernel *kernel) {
  Cache *cache = &compiler->toolchain.cache;
  Arena *arena = pipeline->compile.arena;
  CacheEntry entry = {0};
  CacheClaim claim = {0};
  bool must_run_passes = pipeline->options.remark || pipeline->options.strict_all;
  if (!pipeline->options.no_cache && !must_run_passes && ttir.size) {
    CacheKey key;
    make_key(compiler, pipeline, ttir, &key);
    if (cache_find(cache, arena, &key, &entry, &claim))
      return read_entry(entry, kernel);
    entry = (CacheEntry){0};
  }
  dotptx_error *error = compile_afresh(compiler, pipeline, ttir, &entry);
  cache_settle(cache, arena, &claim, error ? entry_of_refusal(arena, error) : entry, worth_of(error));
  return error ? error : read_entry(entry, kernel);
}

// What decides how the kernel is assembled later, or only shows in its metadata.
static dotptx_error *remember_options(const dotptx_options *options, dotptx_kernel *kernel) {
  Arena *arena = &kernel->arena;
  kernel->emit = options->emit;
  kernel->no_cache = options->no_cache;
  kernel->enable = copy_string(arena, options->enable);
  kernel->disable = copy_string(arena, options->disable);
  dotptx_assembler_options *assembler = &kernel->assembler;
  dotptx_error *error = assembler_options_copy(arena, options->assembler, assembler);
  if (!error && options->no_fp_fusion) {
    Strings flags = {(const char **)assembler->flags, assembler->flag_count, assembler->flag_count};
    PUSH(arena, flags, "--fmad=false");
    assembler->flags = flags.at;
    assembler->flag_count = flags.count;
  }
  return error;
}

static dotptx_error *refuse_if_slow(dotptx_compiler *compiler, Pipeline *pipeline,
                                    const dotptx_kernel *kernel) {
  dotptx_error *error = pipeline_refuse_slow_paths(pipeline);
  if (error || kernel->emit != DOTPTX_EMIT_PTX)
    return error;
  const dotptx_usage *usage;
  error = pipeline_assemble(pipeline, compiler, kernel, &usage);
  return error ? error : pipeline_refuse_slow_paths(pipeline);
}

dotptx_error *dotptx_compile(dotptx_compiler *compiler, const char *ttir, size_t length,
                             const dotptx_options *options, dotptx_kernel **out) {
  Arena arena = {0};
  Pipeline pipeline;
  dotptx_kernel *kernel = object_new(sizeof *kernel);
  dotptx_error *error = pipeline_init(&pipeline, &arena, options);
  if (!error && !(error = remember_options(&pipeline.options, kernel)))
    error = find_or_compile(compiler, &pipeline, (Bytes){(char *)ttir, length}, kernel);
  if (!error && pipeline.options.strict_all)
    error = refuse_if_slow(compiler, &pipeline, kernel);
  pipeline_close(&pipeline);
  arena_free(&arena);
  if (!error)
    kernel->metadata = metadata_json(&kernel->arena, &(Part){.kernel = kernel}, 1);
  return HAND_OVER(error, kernel, out, object_free);
}
