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

static void write_image(Json *json, const dotptx_image *image) {
  json_open(json, NULL, '{');
  json_string(json, "kind", kinds[image->kind]);
  json_string(json, "target", image->target);
  json_integer(json, "bytes", (int64_t)image->bytes);
  json_bool(json, "compressed", image->is_compressed);
  if (image->kind == DOTPTX_IMAGE_PTX)
    json_string(json, "ptx_version", ptx_version_name(json->text.arena, image->ptx_version));
  else
    json_bool(json, "relocatable", image->is_relocatable);
  json_open(json, "kernels", '[');
  const dotptx_image_kernel *kernel;
  for (size_t i = 0; (kernel = dotptx_image_kernel_at(image, i)); i++) {
    json_open(json, NULL, '{');
    json_string(json, "name", kernel->name);
    if (image->kind == DOTPTX_IMAGE_CUBIN) {
      json_integer(json, "registers", kernel->registers);
      json_integer(json, "stack_bytes", kernel->stack_bytes);
    }
    if (kernel->metadata)
      json_verbatim(json, "launch", kernel->metadata);
    json_close(json, '}');
  }
  json_close(json, ']');
  json_close(json, '}');
}

static void write_verdict(Json *json, const dotptx_contents *contents, const dotptx_verdict *verdict) {
  json_open(json, NULL, '{');
  json_string(json, "gpu", verdict->gpu);
  json_string(json, "verdict", answers[verdict->fitness].word);
  json_string(json, "reason", verdict->reason);
  const dotptx_image *image;
  for (size_t i = 0; (image = dotptx_contents_image(contents, i)); i++)
    if (image == verdict->image)
      json_integer(json, "image", (int64_t)i);
  json_close(json, '}');
}

static void print_json(Cli *cli, const dotptx_contents *contents, Verdicts verdicts) {
  Json json = {.text.arena = cli->arena};
  json_open(&json, NULL, '{');
  json_integer(&json, "format_version", 1);
  json_string(&json, "format", dotptx_contents_format(contents));
  json_open(&json, "images", '[');
  const dotptx_image *image;
  for (size_t i = 0; (image = dotptx_contents_image(contents, i)); i++)
    write_image(&json, image);
  json_close(&json, ']');
  json_open(&json, "verdicts", '[');
  FOR_EACH (verdict, verdicts)
    write_verdict(&json, contents, verdict);
  json_close(&json, ']');
  json_close(&json, '}');
  write_text(cli, "-", json.text.chars);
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
