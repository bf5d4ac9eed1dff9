// What this machine has, what it can build, and what to install for the rest.
#include "cli.h"

#include <stdio.h>

static const char *release_name(Arena *arena, uint32_t release) {
  return arena_format(arena, "%u.%u", release / 1000, release % 1000 / 10);
}

static bool knows(const dotptx_provider *provider, const dotptx_target *target) {
  for (size_t i = 0; i < provider->target_count; i++)
    if (provider->targets[i] == target)
      return true;
  return false;
}

// The first that builds for the target, be it under the chip's other name; or NULL.
static const dotptx_provider *builder_of(Cli *cli, const dotptx_target *target) {
  const dotptx_provider *provider;
  for (size_t i = 0; (provider = dotptx_provider_at(cli->compiler, i)); i++)
    if (knows(provider, target) || knows(provider, target->other_name))
      return provider;
  return NULL;
}

static const char *no_gpu_reason(Arena *arena) {
  const char *name;
  dotptx_error *error = dotptx_gpu_name(&name);
  const char *reason = error ? copy_string(arena, error_text(error)) : NULL;
  dotptx_error_free(error);
  return reason;
}

// ---- As JSON

static json_t *provider_json(Arena *arena, const dotptx_provider *provider) {
  json_t *targets = json_array();
  for (size_t i = 0; i < provider->target_count; i++)
    json_array_append_new(targets, json_text(provider->targets[i]->name));
  const char *ptx_version = provider->problem ? NULL : ptx_version_name(arena, provider->ptx_version);
  return JSON_OBJECT({"name", json_text(provider->name)}, {"path", json_text(provider->path)},
                     {"release", json_text(provider->release)}, {"problem", json_text(provider->problem)},
                     {"caution", json_text(provider->caution)},
                     {"compiles", json_boolean(!provider->problem)},
                     {"makes_relocatable", json_boolean(provider->makes_relocatable)},
                     {"links", json_boolean(provider->links)}, {"ptx_version", json_text(ptx_version)},
                     {"targets", targets});
}

static json_t *gpu_json(Arena *arena, const dotptx_gpu *gpu) {
  return JSON_OBJECT({"name", json_text(gpu->name)},
                     {"compute_capability", json_integer(gpu->compute_capability)},
                     {"target", json_text(gpu->target ? gpu->target->name : NULL)},
                     {"multiprocessors", json_integer(gpu->multiprocessors)},
                     {"driver_release", json_text(release_name(arena, gpu->driver_release))});
}

static json_t *target_json(Cli *cli, const dotptx_target *target) {
  const dotptx_provider *builder = builder_of(cli, target);
  return JSON_OBJECT({"target", json_text(target->name)},
                     {"built_by", json_text(builder ? builder->path : NULL)},
                     {"advice", json_text(builder ? NULL : dotptx_target_advice(target))});
}

static Status print_json(Cli *cli) {
  json_t *providers = json_array(), *gpus = json_array(), *targets = json_array();
  for (size_t i = 0; dotptx_provider_at(cli->compiler, i); i++)
    json_array_append_new(providers, provider_json(cli->arena, dotptx_provider_at(cli->compiler, i)));
  for (size_t i = 0; dotptx_gpu_at(i); i++)
    json_array_append_new(gpus, gpu_json(cli->arena, dotptx_gpu_at(i)));
  for (size_t i = 0; dotptx_target_at(i); i++)
    json_array_append_new(targets, target_json(cli, dotptx_target_at(i)));

  json_t *json = JSON_OBJECT({"format_version", json_integer(1)}, {"version", json_text(dotptx_version())},
                             {"providers", providers});
  const dotptx_component *component;
  for (size_t i = 0; (component = dotptx_component_at(cli->compiler, i)); i++) {
    json_t *state =
        JSON_OBJECT({"path", json_text(component->path)}, {"problem", json_text(component->problem)});
    JSON_ADD(json, {component->name, state});
  }
  JSON_ADD(json, {"gpus", gpus}, {"no_gpu", json_text(no_gpu_reason(cli->arena))}, {"targets", targets});
  return write_text(cli, "-", json_finish(cli->arena, json));
}

// ---- As text

static void print_provider(Arena *arena, const dotptx_provider *provider) {
  printf("  %s%s%s: %s\n", provider->name, provider->release ? " " : "",
         provider->release ? provider->release : "", provider->path ? provider->path : "none");
  if (provider->problem) {
    printf("    %s\n", provider->problem);
    return;
  }
  printf("    compiles PTX up to %s; %s relocatable code; %s\n    targets:",
         ptx_version_name(arena, provider->ptx_version), provider->makes_relocatable ? "makes" : "makes no",
         provider->links ? "links" : "does not link");
  for (size_t i = 0; i < provider->target_count; i++)
    if (i + 1 == provider->target_count ||
        provider->targets[i + 1]->compute_capability != provider->targets[i]->compute_capability)
      printf(" %s", provider->targets[i]->name);
  printf("\n");
  if (provider->caution)
    printf("    caution: %s\n", provider->caution);
}

static void print_gpus(Arena *arena) {
  const dotptx_gpu *gpu;
  for (size_t i = 0; (gpu = dotptx_gpu_at(i)); i++)
    printf("  %zu: %s, %s, %u multiprocessors, with a driver for CUDA %s\n", i, gpu->name,
           gpu->target ? gpu->target->name
                       : arena_format(arena, "sm_%d (unknown to this release)", gpu->compute_capability),
           gpu->multiprocessors, release_name(arena, gpu->driver_release));
  if (!dotptx_gpu_at(0))
    printf("  %s\n  Kernels run on the emulator.\n", no_gpu_reason(arena));
}

// A line for each piece of advice, with the targets that it would serve.
static void print_gaps(Cli *cli) {
  typedef struct {
    const char *advice;
    Text targets;
  } Gap;
  VEC(Gap) gaps = {0};
  const dotptx_target *target;
  for (size_t i = 0; (target = dotptx_target_at(i)); i++) {
    if (!target->is_default || builder_of(cli, target))
      continue;
    size_t row = 0;
    while (row < gaps.count && strcmp(gaps.at[row].advice, dotptx_target_advice(target)) != 0)
      row++;
    if (row == gaps.count)
      PUSH(cli->arena, gaps, (Gap){dotptx_target_advice(target), {.arena = cli->arena}});
    text_printf(&gaps.at[row].targets, " %s", target->name);
  }
  FOR_EACH (gap, gaps)
    printf("  Nothing assembles%s: %s.\n", gap.targets.chars, gap.advice);
  printf(gaps.count ? "  PTX can be written and emulated for every target.\n"
                    : "  Every target can be assembled.\n");
}

Status command_doctor(Cli *cli) {
  if (cli->json)
    return print_json(cli);
  printf("dotptx %s\n\nProviders, in the order in which they are tried\n", dotptx_version());
  for (size_t i = 0; dotptx_provider_at(cli->compiler, i); i++)
    print_provider(cli->arena, dotptx_provider_at(cli->compiler, i));
  printf("\nFiles\n");
  const dotptx_component *component;
  for (size_t i = 0; (component = dotptx_component_at(cli->compiler, i)); i++)
    printf("  %s: %s\n", component->name, component->problem ? component->problem : component->path);
  printf("\nGPUs\n");
  print_gpus(cli->arena);
  printf("\nTargets\n");
  print_gaps(cli);
  return STATUS_DONE;
}
