#include "cli.h"

#include "Support/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

typedef struct {
  double next_time;
  bool is_shown;
} Progress;

static void show_progress(void *context, uint64_t done, uint64_t blocks) {
  Progress *progress = context;
  if (seconds_now() < progress->next_time)
    return;
  *progress = (Progress){.next_time = seconds_now() + 0.1, .is_shown = true};
  (void)fprintf(stderr, "\remulating: %" PRIu64 " of %" PRIu64 " blocks", done, blocks);
}

static void hide_progress(Progress *progress) {
  if (progress->is_shown)
    (void)fputs("\r\033[K", stderr);
  progress->is_shown = false;
}

static void print_from_kernel(void *progress, const char *text, size_t length) {
  hide_progress(progress);
  (void)fwrite(text, 1, length, stdout);
}

static dotptx_error *run_binary(const Cli *cli, dotptx_launch *request, dotptx_result **result) {
  dotptx_module_options options = {.size = sizeof options,
                                   .target = cli->arch,
                                   .kernel_name = cli->options.kernel_name,
                                   .device = request->profile && request->device == DOTPTX_DEVICE_AUTO
                                                 ? DOTPTX_DEVICE_EMULATOR
                                                 : request->device};
  dotptx_module *module = NULL;
  request->wait = true;
  dotptx_error *error = dotptx_module_load(cli->source.data, cli->source.size, &options, &module);
  if (!error)
    error = dotptx_module_launch(module, request, result);
  dotptx_module_free(module);
  return error;
}

// Without a kernel, the input is a binary.
static Status launch(Cli *cli, const dotptx_kernel *kernel, dotptx_result **result) {
  Progress progress = {.next_time = seconds_now() + 1}; // A short run shows none.
  dotptx_launch request = launch_of(cli);
  request.device = (dotptx_device)cli->device;
  request.schedule = (dotptx_schedule)cli->schedule;
  request.profile = cli->profile || cli->profile_path;
  request.progress = isatty(STDERR_FILENO) ? show_progress : NULL;
  request.print = print_from_kernel;
  request.context = &progress;

  dotptx_error *error =
      kernel ? dotptx_run(cli->compiler, kernel, &request, result) : run_binary(cli, &request, result);
  hide_progress(&progress);
  return check(error);
}

static Status save_results(Cli *cli, const dotptx_kernel *kernel, const dotptx_result *result) {
  Status status = save_arrays(cli);
  if (!status && kernel)
    status = write_text(cli, cli->metadata_path, dotptx_kernel_metadata(kernel));
  if (!status)
    status = write_text(cli, cli->profile_path, dotptx_result_profile_json(result));
  return status ? status : write_text(cli, cli->profile ? "-" : NULL, dotptx_result_profile_table(result));
}

Status command_run(Cli *cli) {
  if (!cli->launch.grid[0])
    return misuse("--grid is needed");
  Status status = open_input(cli);
  if (status)
    return status;
  if (cli->targets.count > 1)
    return misuse("`dotptx run` takes one target");
  dotptx_kernel *kernel = NULL;
  dotptx_result *result = NULL;
  status = read_arguments(cli);
  if (!status && cli->input != INPUT_BINARY)
    status = make_kernel(cli, cli->targets.at[0], &kernel);
  if (!status)
    status = launch(cli, kernel, &result);
  if (!status)
    status = save_results(cli, kernel, result);
  dotptx_result_free(result);
  dotptx_kernel_free(kernel);
  return status;
}
