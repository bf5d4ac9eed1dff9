// The targets that --arch names, and `dotptx targets`.
#include "cli.h"

#include <strings.h>

const char *version_name(Arena *arena, int version) {
  return version ? arena_format(arena, "v%d", version) : "FMA";
}

const char *version_list(Arena *arena, const dotptx_target *target) {
  Text text = {.arena = arena};
  for (size_t i = 0; i < target->version_count; i++)
    text_printf(&text, "%s%s", i ? ", " : "", version_name(arena, target->versions[i]));
  return text_chars(&text);
}

json_t *versions_json(const dotptx_target *target) {
  return json_numbers((const uint32_t *)target->versions, target->version_count);
}

const char *ptx_version_name(Arena *arena, uint32_t version) {
  return arena_format(arena, "%u.%u", version / 10, version % 10);
}

static void add_target(Cli *cli, const dotptx_target *target) {
  FOR_EACH (added, cli->targets)
    if (added == target)
      return;
  PUSH(cli->arena, cli->targets, target);
}

static Status find_targets(Cli *cli) {
  char *rest = copy_string(cli->arena, cli->arch);
  for (const char *spelling; (spelling = strsep(&rest, ","));) {
    const dotptx_target *target;
    spelling += strspn(spelling, " ");
    if (wants_fatbin(cli) && strcasecmp(spelling, "portable") == 0) {
      for (size_t i = 0; (target = dotptx_target_at(i)); i++)
        if (target->in_portable_fatbin)
          add_target(cli, target);
    } else if (check(dotptx_target_find(spelling, &target))) {
      return STATUS_REFUSED;
    } else {
      add_target(cli, target);
    }
  }
  return STATUS_DONE;
}

Status require_targets(Cli *cli) {
  if (cli->arch || dotptx_gpu_at(0)) {
    cli->arch = cli->arch ? cli->arch : "native";
    return find_targets(cli);
  }
  Text choices = {.arena = cli->arena};
  const dotptx_target *target;
  for (size_t i = 0; (target = dotptx_target_at(i)); i++)
    if (target->is_default)
      text_printf(&choices, "%d, ", target->compute_capability);
  return misuse(
      "--arch is needed, because there is no GPU to take it from; the choices are %sa name such as sm_90a, or portable",
      choices.chars);
}

static json_t *target_json(Arena *arena, const dotptx_target *target) {
  return JSON_OBJECT({"target", json_text(target->name)},
                     {"compute_capability", json_integer(target->compute_capability)},
                     {"versions", versions_json(target)}, {"default", json_boolean(target->is_default)},
                     {"shared_bytes", json_integer(target->shared_bytes)},
                     {"tmem_columns", json_integer(target->tmem_columns)},
                     {"reserved_shared_bytes", json_integer(target->reserved_shared_bytes)},
                     {"max_warps_per_sm", json_integer(target->max_warps_per_sm)},
                     {"has_tma", json_boolean(target->has_tma)},
                     {"min_ptx_version", json_text(ptx_version_name(arena, target->min_ptx_version))},
                     {"products", json_text(target->products)});
}

static Status print_json(Cli *cli) {
  json_t *list = json_array();
  FOR_EACH (target, cli->targets) {
    json_t *json = target_json(cli->arena, target);
    const char *gpu;
    if (cli->arch && strcasecmp(cli->arch, "native") == 0 && !check(dotptx_gpu_name(&gpu)))
      JSON_ADD(json, {"gpu", json_text(gpu)});
    json_array_append_new(list, json);
  }
  return write_text(cli, "-", json_finish(cli->arena, list));
}

Status command_targets(Cli *cli) {
  if (find_targets(cli))
    return STATUS_REFUSED;
  const dotptx_target *known;
  for (size_t i = 0; !cli->arch && (known = dotptx_target_at(i)); i++)
    if (known->is_default || !cli->support)
      PUSH(cli->arena, cli->targets, known);
  if (cli->support)
    return command_support(cli);
  if (cli->json)
    return print_json(cli);
  static const char *const headings[] = {"target",        "also",       "MMA",     "shared memory",
                                         "tensor memory", "lowest PTX", "products"};
  Table table = table_new(cli->arena, headings, COUNT_OF(headings));
  FOR_EACH (target, cli->targets) {
    int number = target->compute_capability;
    table_add(&table, "%s", target->name);
    table_add(&table, target->is_default ? "%d, %d.%d" : "-", number, number / 10, number % 10);
    table_add(&table, "%s", version_list(cli->arena, target));
    table_add(&table, "%u KiB", target->shared_bytes / 1024);
    table_add(&table, target->tmem_columns ? "%u columns" : "-", target->tmem_columns);
    table_add(&table, "%s", ptx_version_name(cli->arena, target->min_ptx_version));
    table_add(&table, "%s", target->products);
  }
  table_print(&table, false);
  return STATUS_DONE;
}
