#include "Driver/driver.h"

enum { METADATA_VERSION = 1 };

static void write_kernel(Json *json, const dotptx_kernel *kernel) {
  launch_data_json(json, &kernel->data);
  Strings enabled = split_list(json->text.arena, kernel->enable, ','),
          disabled = split_list(json->text.arena, kernel->disable, ',');
  json_strings(json, "enable", enabled.at, enabled.count);
  json_strings(json, "disable", disabled.at, disabled.count);
  json_open(json, "notes", '[');
  FOR_EACH (note, kernel->notes) {
    json_open(json, NULL, '{');
    json_string(json, "location", note.location);
    json_string(json, "text", note.text);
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
  const dotptx_usage *own = NULL;
  FOR_EACH_AT (usage, part->cubin.usages)
    if (!own || (part->kernel && strcmp(usage->kernel, part->kernel->data.info.name) == 0))
      own = usage;
  if (own)
    write_summary(json, own, part->kernel ? part->kernel->data.info.shared_bytes : 0);
  json_open(json, "ptxas", '{');
  json_string(json, "provider", part->cubin.provider.kind->name);
  json_string(json, "path", part->cubin.provider.path);
  json_string(json, "target", part->cubin.target->name);
  write_figures(json, own ? own : &(dotptx_usage){0});
  Strings notices = log_notices(json->text.arena, part->cubin.log);
  json_strings(json, "notices", notices.at, notices.count);
  json_close(json, '}');
}

static void write_each_kernel(Json *json, const Part *part) {
  json_open(json, "kernels", '[');
  FOR_EACH_AT (usage, part->cubin.usages) {
    json_open(json, NULL, '{');
    json_string(json, "kernel", usage->kernel);
    write_figures(json, usage);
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
  if (!part->kernel || part->cubin.usages.count > 1)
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
