#include "cli.h"

#include <stdio.h>

static const char *const kinds[] = {
    [DOTPTX_IMAGE_CUBIN] = "cubin", [DOTPTX_IMAGE_PTX] = "ptx", [DOTPTX_IMAGE_OTHER] = "other"};

static const struct {
  const char *word, *phrase;
} answers[] = {[DOTPTX_OPTIMAL] = {"optimal", "optimal"},
               [DOTPTX_BETTER_RECOMPILED] = {"recompile", "runs, but better recompiled"},
               [DOTPTX_WILL_NOT_RUN] = {"unsupported", "unsupported"}};

typedef VEC(const dotptx_verdict *) Verdicts;

static json_t *kernel_json(const dotptx_image *image, const dotptx_image_kernel *kernel) {
  json_t *json = JSON_OBJECT({"name", json_text(kernel->name)});
  if (image->kind == DOTPTX_IMAGE_CUBIN)
    JSON_ADD(json, {"registers", json_integer(kernel->registers)},
             {"stack_bytes", json_integer(kernel->stack_bytes)});
  if (kernel->metadata)
    JSON_ADD(json, {"launch", json_loads(kernel->metadata, 0, NULL)});
  return json;
}

static json_t *image_json(Arena *arena, const dotptx_image *image) {
  json_t *json = JSON_OBJECT({"kind", json_text(kinds[image->kind])}, {"target", json_text(image->target)},
                             {"bytes", json_integer((json_int_t)image->bytes)},
                             {"compressed", json_boolean(image->is_compressed)});
  if (image->kind == DOTPTX_IMAGE_PTX)
    JSON_ADD(json, {"ptx_version", json_text(ptx_version_name(arena, image->ptx_version))});
  else
    JSON_ADD(json, {"relocatable", json_boolean(image->is_relocatable)});
  json_t *kernels = json_array();
  for (size_t i = 0; i < image->kernel_count; i++)
    json_array_append_new(kernels, kernel_json(image, dotptx_image_kernel_at(image, i)));
  return JSON_ADD(json, {"kernels", kernels});
}

static json_t *verdict_json(const dotptx_contents *contents, const dotptx_verdict *verdict) {
  json_t *json =
      JSON_OBJECT({"gpu", json_text(verdict->gpu)}, {"verdict", json_text(answers[verdict->fitness].word)},
                  {"reason", json_text(verdict->reason)});
  const dotptx_image *image;
  for (size_t i = 0; (image = dotptx_contents_image(contents, i)); i++)
    if (image == verdict->image)
      JSON_ADD(json, {"image", json_integer((json_int_t)i)});
  return json;
}

static void print_json(Cli *cli, const dotptx_contents *contents, Verdicts verdicts) {
  json_t *images = json_array(), *judged = json_array();
  const dotptx_image *image;
  for (size_t i = 0; (image = dotptx_contents_image(contents, i)); i++)
    json_array_append_new(images, image_json(cli->arena, image));
  FOR_EACH (verdict, verdicts)
    json_array_append_new(judged, verdict_json(contents, verdict));
  json_t *json = JSON_OBJECT({"format_version", json_integer(1)},
                             {"format", json_text(dotptx_contents_format(contents))}, {"images", images},
                             {"verdicts", judged});
  write_text(cli, "-", json_finish(cli->arena, json));
}

// `kernel` may be NULL.
static void add_row(Table *table, const dotptx_image *image, const dotptx_image_kernel *kernel) {
  const dotptx_kernel_info *launch = kernel ? kernel->launch : NULL;
  if (image->kind == DOTPTX_IMAGE_PTX)
    table_add(table, "PTX %s", ptx_version_name(table->arena, image->ptx_version));
  else
    table_add(table, "%s%s", image->is_relocatable ? "relocatable " : "", kinds[image->kind]);
  table_add(table, "%s", image->target);
  table_add(table, "%zu", image->bytes);
  table_add(table, "%s", kernel ? text_printable(table->arena, kernel->name) : "-");
  table_add(table, kernel && kernel->registers ? "%u" : "-", kernel ? kernel->registers : 0);
  table_add(table, launch ? "%u" : "-", launch ? launch->block[0] * launch->block[1] * launch->block[2] : 0);
  table_add(table, launch ? "%u" : "-", launch ? launch->shared_bytes : 0);
}

static void print_text(Cli *cli, const dotptx_contents *contents, Verdicts verdicts) {
  static const char *const headings[] = {"image",     "target",  "bytes",       "kernel",
                                         "registers", "threads", "shared bytes"};
  Table table = table_new(cli->arena, headings, COUNT_OF(headings));
  const dotptx_image *image;
  for (size_t i = 0; (image = dotptx_contents_image(contents, i)); i++)
    for (size_t j = 0; j == 0 || j < image->kernel_count; j++)
      add_row(&table, image, dotptx_image_kernel_at(image, j));
  table_print(&table, false);
  for (size_t i = 0; i < verdicts.count; i++)
    printf("%s%s: %s: %s\n", i ? "" : "\n", verdicts.at[i]->gpu, answers[verdicts.at[i]->fitness].phrase,
           verdicts.at[i]->reason);
}

static Status judge(Cli *cli, dotptx_contents *contents, Verdicts *verdicts) {
  Strings gpus = split_list(cli->arena, cli->arch ? cli->arch : dotptx_gpu_at(0) ? "native" : NULL, ',');
  if (!gpus.count && (cli->arch || cli->demand != DEMAND_NOTHING))
    return misuse("--arch must name a GPU to judge the file for");
  FOR_EACH (gpu, gpus) {
    const dotptx_verdict *verdict;
    if (check(dotptx_contents_judge(contents, gpu, &verdict)))
      return STATUS_REFUSED;
    PUSH(cli->arena, *verdicts, verdict);
  }
  return STATUS_DONE;
}

static Status check_demand(const Cli *cli, Verdicts verdicts) {
  static const struct {
    dotptx_fitness worst;
    const char *complaint;
  } demands[] = {[DEMAND_RUNS] = {DOTPTX_BETTER_RECOMPILED, "does not run on"},
                 [DEMAND_OPTIMAL] = {DOTPTX_OPTIMAL, "is not optimal for"}};
  FOR_EACH (verdict, verdicts)
    if (cli->demand != DEMAND_NOTHING && verdict->fitness > demands[cli->demand].worst)
      return refuse("'%s' %s %s", cli->files.at[0], demands[cli->demand].complaint, verdict->gpu);
  return STATUS_DONE;
}

Status command_inspect(Cli *cli) {
  Status status = read_input(cli, cli->files.at[0], &cli->source);
  if (status)
    return status;
  dotptx_contents *contents;
  dotptx_error *error = dotptx_inspect(cli->source.data, cli->source.size, &contents);
  if (error) {
    (void)fprintf(stderr, "%s: error: %s\n", input_name(cli->files.at[0]), error_text(error));
    dotptx_error_free(error);
    return STATUS_REFUSED;
  }
  Verdicts verdicts = {0};
  status = judge(cli, contents, &verdicts);
  if (!status) {
    (cli->json ? print_json : print_text)(cli, contents, verdicts);
    status = check_demand(cli, verdicts);
  }
  dotptx_contents_free(contents);
  return status;
}
