// `dotptx cards` and `dotptx estimate`.
#include "cli.h"

#include <stdio.h>

static json_t *card_json(const dotptx_card *card) {
  return JSON_OBJECT(
      {"name", json_text(card->name)}, {"target", json_text(card->target->name)},
      {"default", json_boolean(card->is_default)}, {"multiprocessors", json_integer(card->multiprocessors)},
      {"mhz", json_real(card->mhz)}, {"loaded_mhz", json_real(card->loaded_mhz)},
      {"f16_tflops", json_real(card->f16_tflops)}, {"dram_gb_per_s", json_real(card->dram_gb_per_s)},
      {"l2_gb_per_s", json_real(card->l2_gb_per_s)}, {"l2_bytes", json_integer((json_int_t)card->l2_bytes)},
      {"l2_latency", json_real(card->l2_latency)}, {"dram_latency", json_real(card->dram_latency)},
      {"launch_microseconds", json_real(card->launch_microseconds)}, {"sources", json_text(card->sources)},
      {"trust", json_text(card->trust)});
}

Status command_cards(Cli *cli) {
  const dotptx_card *card;
  if (cli->json) {
    json_t *list = json_array();
    for (size_t i = 0; (card = dotptx_card_at(i)); i++)
      json_array_append_new(list, card_json(card));
    return write_text(cli, "-", json_finish(cli->arena, list));
  }
  static const char *const headings[] = {"card", "target",      "also",      "SMs",
                                         "MHz",  "f16 TFLOP/s", "DRAM GB/s", "L2"};
  Table table = table_new(cli->arena, headings, COUNT_OF(headings));
  for (size_t i = 0; (card = dotptx_card_at(i)); i++) {
    table_add(&table, "%s", card->name);
    table_add(&table, "%s", card->target->name);
    table_add(&table, card->is_default ? "%d" : "-", card->target->compute_capability);
    table_add(&table, "%u", card->multiprocessors);
    table_add(&table, "%.0f", card->mhz);
    table_add(&table, "%.0f", card->f16_tflops);
    table_add(&table, "%.0f", card->dram_gb_per_s);
    table_add(&table, "%g MiB", (double)card->l2_bytes / (1 << 20));
  }
  table_print(&table, false);
  return STATUS_DONE;
}

// A cubin tells its stack, but not how much of that is spills, nor how often they are used.
static void read_usage(const Cli *cli, const char *kernel_name, dotptx_estimate_options *options) {
  dotptx_contents *contents = NULL;
  const dotptx_verdict *verdict = NULL;
  dotptx_error *error = dotptx_inspect(cli->source.data, cli->source.size, &contents);
  if (!error)
    error = dotptx_contents_judge(contents, cli->arch, &verdict);
  const dotptx_image_kernel *kernel;
  for (size_t i = 0; !error && verdict->image && (kernel = dotptx_image_kernel_at(verdict->image, i)); i++) {
    if (strcmp(kernel->name, kernel_name) == 0) {
      options->registers = kernel->registers;
      options->spill_store_bytes = options->spill_load_bytes = kernel->stack_bytes;
    }
  }
  dotptx_error_free(error);
  dotptx_contents_free(contents);
}

static Status estimate_binary(Cli *cli, const dotptx_launch *launch, dotptx_estimate_options *options,
                              dotptx_estimation **out) {
  dotptx_module_options loading = {
      .size = sizeof loading, .target = cli->arch, .kernel_name = cli->options.kernel_name};
  dotptx_module *module = NULL;
  Status status = check(dotptx_module_load(cli->source.data, cli->source.size, &loading, &module));
  if (!status) {
    read_usage(cli, dotptx_module_get_info(module)->name, options);
    status = options->registers
                 ? check(dotptx_module_estimate(module, launch, options, out))
                 : refuse("the binary has no cubin for %s, to tell the kernel's registers", cli->arch);
  }
  dotptx_module_free(module);
  return status;
}

Status estimate_kernel(Cli *cli, const dotptx_kernel *kernel, dotptx_estimation **out) {
  dotptx_launch launch = launch_of(cli);
  dotptx_estimate_options options = {
      .size = sizeof options, .gpu = cli->gpu, .timeline = cli->trace_path, .warm_l2 = cli->warm_l2};
  return kernel ? check(dotptx_estimate(cli->compiler, kernel, &launch, &options, out))
                : estimate_binary(cli, &launch, &options, out);
}

Status open_for_estimate(Cli *cli) {
  if (!cli->launch.grid[0])
    return misuse("--grid is needed");
  if (!cli->gpu && !cli->arch)
    return misuse("--gpu is needed; `dotptx cards` lists the choices");
  cli->gpu = cli->gpu ? cli->gpu : cli->arch;
  const dotptx_card *card;
  Status status = check(dotptx_card_find(cli->gpu, &card));
  cli->arch = cli->arch ? cli->arch : cli->gpu;
  if (status || (status = open_input(cli)))
    return status;
  return read_arguments(cli);
}

Status command_estimate(Cli *cli) {
  dotptx_kernel *kernel = NULL;
  dotptx_estimation *estimation = NULL;
  Status status = open_for_estimate(cli);
  if (!status && cli->targets.count > 1)
    status = misuse("`dotptx estimate` takes one target");
  if (!status && cli->input != INPUT_BINARY)
    status = make_kernel(cli, cli->targets.at[0], &kernel);
  if (!status && !(status = estimate_kernel(cli, kernel, &estimation)))
    status = write_text(cli, cli->trace_path, dotptx_estimation_timeline(estimation));
  if (!status)
    status = write_text(cli, "-",
                        cli->json ? dotptx_estimation_json(estimation) : dotptx_estimation_text(estimation));
  dotptx_estimation_free(estimation);
  dotptx_kernel_free(kernel);
  return status;
}
