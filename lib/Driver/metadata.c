#include "Driver/driver.h"
#include "Support/json.h"

#include <string.h>

enum { METADATA_VERSION = 1 };

static void write_param(Json *json, const dotptx_param *param) {
  static const char *const kinds[] = {[DOTPTX_PARAM_SCALAR] = "scalar",
                                      [DOTPTX_PARAM_POINTER] = "pointer",
                                      [DOTPTX_PARAM_DESCRIPTOR] = "descriptor",
                                      [DOTPTX_PARAM_TENSOR_MAP] = "tensor_map"};
  json_open(json, NULL, '{');
  json_string(json, "name", param->name);
  json_string(json, "kind", kinds[param->kind]);
  json_string(json, "type", param->type);
  json_integer(json, "divisibility", param->divisibility);
  if (param->rank)
    json_integers(json, "block", param->block, param->rank);
  if (param->rank && param->kind == DOTPTX_PARAM_TENSOR_MAP) {
    json_integers(json, "box", param->box, param->rank);
    json_integer(json, "swizzle_bytes", param->swizzle_bytes);
  }
  json_close(json, '}');
}

static void write_cubin(Json *json, const Cubin *cubin) {
  json_open(json, "ptxas", '{');
  json_string(json, "path", cubin->ptxas);
  json_string(json, "target", cubin->target->name);
  json_integer(json, "registers", cubin->registers);
  json_integer(json, "stack_bytes", cubin->stack_bytes);
  json_integer(json, "spill_store_bytes", cubin->spill_store_bytes);
  json_integer(json, "spill_load_bytes", cubin->spill_load_bytes);
  json_open(json, "notices", '[');
  for (size_t i = 0; i < cubin->notices.count; i++)
    json_string(json, NULL, cubin->notices.at[i]);
  json_close(json, ']');
  json_close(json, '}');
}

static void write_names(Json *json, const char *key, const char *names) {
  char *rest = names && *names ? arena_format(json->text.arena, "%s", names) : NULL;
  json_open(json, key, '[');
  for (const char *name; (name = strsep(&rest, ","));)
    json_string(json, NULL, name);
  json_close(json, ']');
}

static void write_kernel(Json *json, const dotptx_kernel *kernel, const Cubin *cubin) {
  const dotptx_kernel_info *info = &kernel->info;
  json_open(json, NULL, '{');
  json_integer(json, "format_version", METADATA_VERSION);
  json_string(json, "kernel", info->name);
  json_string(json, "target", info->target->name);
  json_integer(json, "num_warps", info->num_warps);
  json_integer(json, "num_stages", info->num_stages);
  json_integer(json, "num_ctas", info->num_ctas);
  json_integer(json, "max_registers", info->max_registers);
  write_names(json, "enable", kernel->enable);
  write_names(json, "disable", kernel->disable);
  json_integers(json, "block", info->block, COUNT_OF(info->block));
  json_integer(json, "shared_bytes", info->shared_bytes);
  json_integer(json, "tmem_columns", info->tmem_columns);
  json_integer(json, "scratch_bytes", info->scratch_bytes);
  json_open(json, "params", '[');
  for (size_t i = 0; i < kernel->params.count; i++)
    write_param(json, &kernel->params.at[i]);
  json_close(json, ']');
  json_open(json, "notes", '[');
  for (size_t i = 0; i < kernel->notes.count; i++) {
    json_open(json, NULL, '{');
    json_string(json, "location", kernel->notes.at[i].location);
    json_string(json, "text", kernel->notes.at[i].text);
    json_close(json, '}');
  }
  json_close(json, ']');
  if (cubin)
    write_cubin(json, cubin);
  json_close(json, '}');
}

const char *metadata_json(Arena *arena, const dotptx_kernel *const *kernels, const Cubin *cubins,
                          size_t count) {
  Json json = {.text.arena = arena};
  if (count > 1)
    json_open(&json, NULL, '[');
  for (size_t i = 0; i < count; i++)
    write_kernel(&json, kernels[i], cubins ? &cubins[i] : NULL);
  if (count > 1)
    json_close(&json, ']');
  return json.text.chars;
}
