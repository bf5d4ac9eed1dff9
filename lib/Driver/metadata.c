#include "Driver/driver.h"

enum { METADATA_VERSION = 1 };

static void write_strings(Json *json, const char *key, Strings strings) {
  json_open(json, key, '[');
  for (size_t i = 0; i < strings.count; i++)
    json_string(json, NULL, strings.at[i]);
  json_close(json, ']');
}

static void write_kernel(Json *json, const dotptx_kernel *kernel) {
  launch_data_json(json, &kernel->data);
  write_strings(json, "enable", split_list(json->text.arena, kernel->enable, ','));
  write_strings(json, "disable", split_list(json->text.arena, kernel->disable, ','));
  json_open(json, "notes", '[');
  for (size_t i = 0; i < kernel->notes.count; i++) {
    json_open(json, NULL, '{');
    json_string(json, "location", kernel->notes.at[i].location);
    json_string(json, "text", kernel->notes.at[i].text);
    json_close(json, '}');
  }
  json_close(json, ']');
}

static void write_figures(Json *json, const dotptx_usage *usage) {
  json_integer(json, "registers", usage->registers);
  json_integer(json, "stack_bytes", usage->stack_bytes);
  json_integer(json, "spill_store_bytes", usage->spill_store_bytes);
  json_integer(json, "spill_load_bytes", usage->spill_load_bytes);
}

static void write_summary(Json *json, const dotptx_usage *usage, uint32_t dynamic_shared_bytes) {
  json_integer(json, "registers", usage->registers);
  json_integer(json, "spill_bytes", (int64_t)usage->spill_store_bytes + usage->spill_load_bytes);
  json_integer(json, "static_shared_bytes",
               usage->shared_bytes - (usage->limiter ? dynamic_shared_bytes : 0));
  if (!usage->limiter)
    return;
  json_open(json, "occupancy", '{');
  json_integer(json, "blocks_per_sm", usage->blocks_per_sm);
  json_integer(json, "warps_per_sm", usage->warps_per_sm);
  json_integer(json, "max_warps_per_sm", usage->max_warps_per_sm);
  json_integer(json, "percent", 100 * usage->warps_per_sm / usage->max_warps_per_sm);
  json_string(json, "limiter", usage->limiter);
  json_close(json, '}');
}

static void write_cubin(Json *json, const Part *part) {
  const dotptx_usage *own = part->usages.count ? part->usages.at : NULL;
  for (size_t i = 1; part->kernel && i < part->usages.count; i++)
    if (strcmp(part->usages.at[i].kernel, part->kernel->data.info.name) == 0)
      own = &part->usages.at[i];
  if (own)
    write_summary(json, own, part->kernel ? part->kernel->data.info.shared_bytes : 0);
  json_open(json, "ptxas", '{');
  json_string(json, "provider", part->cubin.provider.kind->name);
  json_string(json, "path", part->cubin.provider.path);
  json_string(json, "target", part->cubin.target->name);
  write_figures(json, own ? own : &(dotptx_usage){0});
  write_strings(json, "notices", part->cubin.notices);
  json_close(json, '}');
}

static void write_each_kernel(Json *json, const Part *part) {
  json_open(json, "kernels", '[');
  for (size_t i = 0; i < part->usages.count; i++) {
    json_open(json, NULL, '{');
    json_string(json, "kernel", part->usages.at[i].kernel);
    write_figures(json, &part->usages.at[i]);
    json_close(json, '}');
  }
  json_close(json, ']');
}

static void write_part(Json *json, const Part *part) {
  json_open(json, NULL, '{');
  json_integer(json, "format_version", METADATA_VERSION);
  if (part->kernel)
    write_kernel(json, part->kernel);
  else
    json_string(json, "target", part->cubin.target->name);
  if (part->cubin.is_deferred)
    json_bool(json, "deferred", true);
  else if (part->cubin.target)
    write_cubin(json, part);
  if (!part->kernel || part->usages.count > 1)
    write_each_kernel(json, part);
  if (part->fallback) {
    json_open(json, "fallback_ptx", '{');
    write_kernel(json, part->fallback);
    json_close(json, '}');
  }
  json_close(json, '}');
}

const char *metadata_json(Arena *arena, const Part *parts, size_t count) {
  Json json = {.text.arena = arena};
  if (count > 1)
    json_open(&json, NULL, '[');
  for (size_t i = 0; i < count; i++)
    write_part(&json, &parts[i]);
  if (count > 1)
    json_close(&json, ']');
  return json.text.chars;
}
