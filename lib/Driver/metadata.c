#include "Driver/driver.h"

enum { METADATA_VERSION = 1 };

static json_t *list_json(Arena *arena, const char *names) {
  Strings list = split_list(arena, names, ',');
  return json_texts(list.at, list.count);
}

static json_t *kernel_json(Arena *arena, const dotptx_kernel *kernel) {
  json_t *notes = json_array();
  FOR_EACH (note, kernel->notes)
    json_array_append_new(
        notes, JSON_OBJECT({"location", json_text(note.location)}, {"text", json_text(note.text)}));
  return JSON_ADD(launch_data_json(&kernel->data), {"enable", list_json(arena, kernel->enable)},
                  {"disable", list_json(arena, kernel->disable)}, {"notes", notes});
}

static json_t *add_figures(json_t *json, const dotptx_usage *usage) {
  return JSON_ADD(json, {"registers", json_integer(usage->registers)},
                  {"stack_bytes", json_integer(usage->stack_bytes)},
                  {"spill_store_bytes", json_integer(usage->spill_store_bytes)},
                  {"spill_load_bytes", json_integer(usage->spill_load_bytes)});
}

static json_t *occupancy_json(const dotptx_usage *usage) {
  return JSON_OBJECT({"blocks_per_sm", json_integer(usage->blocks_per_sm)},
                     {"warps_per_sm", json_integer(usage->warps_per_sm)},
                     {"max_warps_per_sm", json_integer(usage->max_warps_per_sm)},
                     {"percent", json_integer(100 * usage->warps_per_sm / usage->max_warps_per_sm)},
                     {"limiter", json_text(usage->limiter)});
}

static void add_summary(json_t *json, const dotptx_usage *usage, uint32_t dynamic_shared_bytes) {
  uint32_t static_shared_bytes = usage->shared_bytes - (usage->limiter ? dynamic_shared_bytes : 0);
  JSON_ADD(json, {"registers", json_integer(usage->registers)},
           {"spill_bytes", json_integer((json_int_t)usage->spill_store_bytes + usage->spill_load_bytes)},
           {"static_shared_bytes", json_integer(static_shared_bytes)});
  if (usage->limiter)
    JSON_ADD(json, {"occupancy", occupancy_json(usage)});
}

static void add_cubin(Arena *arena, json_t *json, const Part *part) {
  const dotptx_usage *own = NULL;
  FOR_EACH_AT (usage, part->cubin.usages)
    if (!own || (part->kernel && strcmp(usage->kernel, part->kernel->data.info.name) == 0))
      own = usage;
  if (own)
    add_summary(json, own, part->kernel ? part->kernel->data.info.shared_bytes : 0);
  json_t *ptxas = JSON_OBJECT({"provider", json_text(part->cubin.provider.kind->name)},
                              {"path", json_text(part->cubin.provider.path)},
                              {"target", json_text(part->cubin.target->name)});
  add_figures(ptxas, own ? own : &(dotptx_usage){0});
  Strings notices = log_notices(arena, part->cubin.log);
  JSON_ADD(ptxas, {"notices", json_texts(notices.at, notices.count)});
  JSON_ADD(json, {"ptxas", ptxas});
}

static json_t *each_kernel_json(const Part *part) {
  json_t *kernels = json_array();
  FOR_EACH_AT (usage, part->cubin.usages)
    json_array_append_new(kernels, add_figures(JSON_OBJECT({"kernel", json_text(usage->kernel)}), usage));
  return kernels;
}

static json_t *part_json(Arena *arena, const Part *part) {
  json_t *json = JSON_OBJECT({"format_version", json_integer(METADATA_VERSION)});
  if (part->kernel)
    json_object_update_new(json, kernel_json(arena, part->kernel));
  else
    JSON_ADD(json, {"target", json_text(part->cubin.target->name)});
  if (part->cubin.is_deferred)
    JSON_ADD(json, {"deferred", json_true()});
  else if (part->cubin.target)
    add_cubin(arena, json, part);
  if (!part->kernel || part->cubin.usages.count > 1)
    JSON_ADD(json, {"kernels", each_kernel_json(part)});
  if (part->fallback)
    JSON_ADD(json, {"fallback_ptx", kernel_json(arena, part->fallback)});
  return json;
}

const char *metadata_json(Arena *arena, const Part *parts, size_t count) {
  json_t *list = json_array();
  for (size_t i = 0; i < count; i++)
    json_array_append_new(list, part_json(arena, &parts[i]));
  return json_finish_one_or_many(arena, list);
}
