// The compiler object, and what it can tell of this machine.
#include "Driver/driver.h"
#include "Toolchain/bundle.h"

dotptx_compiler *dotptx_compiler_create(void) { return object_new(sizeof(dotptx_compiler)); }

dotptx_error *dotptx_compiler_create_with(const dotptx_compiler_options *given, dotptx_compiler **out) {
  dotptx_compiler_options options;
  dotptx_error *error = READ_OPTIONS(dotptx_compiler_options, &options, given);
  if (error)
    return error;
  if (options.cache_path && !*options.cache_path)
    return error_new(DOTPTX_BAD_INPUT, "the path of the cache is empty");
  dotptx_compiler *compiler = *out = dotptx_compiler_create();
  compiler->toolchain.toolkit.cuda_path = copy_string(&compiler->arena, options.cuda_path);
  DiskCache *disk = &compiler->toolchain.cache.disk;
  disk->folder = copy_string(&compiler->arena, options.cache_path);
  disk->limit = options.cache_bytes;
  disk->warn = options.warn;
  disk->warn_context = options.warn_context;
  return NULL;
}

bool dotptx_compiler_cancel(dotptx_compiler *compiler) {
  compiler->toolchain.supervisor.cancelled = true;
  return compiler->toolchain.supervisor.running > 0;
}

void dotptx_compiler_free(dotptx_compiler *compiler) {
  if (!compiler)
    return;
  spare_contexts_free(&compiler->spares);
  toolchain_free(&compiler->toolchain);
  arena_free(&compiler->survey.arena);
  object_free(compiler);
}

static dotptx_provider describe_provider(Arena *arena, Toolchain *toolchain, const Provider *provider) {
  ProviderFacts facts = provider->kind->ask(arena, provider->path, &toolchain->supervisor);
  dotptx_provider shown = {.name = provider->kind->name,
                           .path = provider->path,
                           .release = facts.problem ? NULL : release_name(arena, facts),
                           .problem = facts.problem ? facts.problem : release_defect(facts)};
  if (shown.problem)
    return shown;
  shown.makes_relocatable = provider->kind->makes_relocatable;
  shown.links = provider_links(provider);
  shown.ptx_version = release_ptx_version(facts.release);
  const dotptx_target **known = NEW(arena, const dotptx_target *, target_count);
  for (const Target *target = targets; target < targets + target_count; target++) {
    if (!release_knows(facts.release, target))
      continue;
    known[shown.target_count++] = target_public(target);
    if (facts.build && !shown.caution)
      shown.caution = release_caution(facts, target);
  }
  shown.targets = known;
  return shown;
}

static void find_providers(Survey *survey, Toolchain *toolchain) {
  Arena *arena = &survey->arena;
  for (size_t i = 0; i < PROVIDER_KINDS; i++) {
    const ProviderKind *kind = provider_kinds[i];
    size_t count = 0;
    for (Provider found; provider_at(arena, &toolchain->toolkit, kind, count, &found); count++)
      PUSH(arena, survey->providers, describe_provider(arena, toolchain, &found));
    if (!count)
      PUSH(arena, survey->providers,
           (dotptx_provider){kind->name, .problem = provider_missing(arena, &toolchain->toolkit, kind)});
  }
}

static void find_components(Survey *survey, Toolchain *toolchain) {
  Arena *arena = &survey->arena;
  const char *libdevice = toolkit_at(&toolchain->toolkit, TOOL_LIBDEVICE, 0);
  const char *lack = libdevice ? NULL : toolkit_missing(arena, &toolchain->toolkit, TOOL_LIBDEVICE);
  PUSH(arena, survey->components, (dotptx_component){"libdevice", libdevice, lack});
  const char *problem = NULL, *bundler = bundler_path(arena, &toolchain->toolkit, &problem);
  PUSH(arena, survey->components, (dotptx_component){"fatbinary", bundler, problem});
  const DiskCache *disk = &toolchain->cache.disk;
  PUSH(arena, survey->components,
       (dotptx_component){"cache", disk_folder(disk, arena), disk_check(disk, arena)});
}

static const Survey *surveyed(dotptx_compiler *compiler) {
  Survey *survey = &compiler->survey;
  pthread_mutex_lock(&survey->mutex);
  if (!survey->providers.count) {
    find_providers(survey, &compiler->toolchain);
    find_components(survey, &compiler->toolchain);
  }
  pthread_mutex_unlock(&survey->mutex);
  return survey;
}

const dotptx_provider *dotptx_provider_at(dotptx_compiler *compiler, size_t index) {
  const Survey *survey = surveyed(compiler);
  return index < survey->providers.count ? &survey->providers.at[index] : NULL;
}

const dotptx_component *dotptx_component_at(dotptx_compiler *compiler, size_t index) {
  const Survey *survey = surveyed(compiler);
  return index < survey->components.count ? &survey->components.at[index] : NULL;
}
