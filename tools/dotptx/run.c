#include "cli.h"

#include "Runtime/arguments.h"
#include "Support/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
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
static Status launch(Cli *cli, const dotptx_kernel *kernel, const Arguments *arguments,
                     dotptx_result **result) {
  Progress progress = {.next_time = seconds_now() + 1}; // A short run shows none.
  dotptx_launch request = cli->launch;
  request.size = sizeof request;
  request.args = arguments->args.at;
  request.arg_count = arguments->args.count;
  request.arg_size = sizeof(dotptx_arg);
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

static Status read_arguments(const Cli *cli, Arguments *arguments) {
  for (size_t i = 0; i < cli->word_count; i++) {
    const char *problem = arguments_add(arguments, cli->words[i]);
    if (problem)
      return refuse("argument %zu: %s", i + 1, problem);
  }
  const char *const reports[] = {cli->profile_path, cli->metadata_path};
  for (size_t i = 0; i < COUNT_OF(reports); i++)
    for (size_t j = 0; reports[i] && j < arguments->files.count; j++)
      if (file_is_same(reports[i], arguments->files.at[j].path))
        return refuse("writing '%s' would overwrite an input", reports[i]);
  if (cli->folder && strcmp(cli->folder, "-") == 0)
    return misuse("--out needs a folder; write ./- for one of that name");
  if (!cli->folder)
    return arguments->files.count ? misuse("--out is needed, to say where the buffers are saved")
                                  : STATUS_DONE;
  const char *problem = arguments_check_folder(arguments, cli->folder);
  return problem ? refuse("%s", problem) : STATUS_DONE;
}

static Status save_results(Cli *cli, const dotptx_kernel *kernel, const Arguments *arguments,
                           const dotptx_result *result) {
  const char *problem = cli->folder ? arguments_stage_results(arguments, cli->folder, &cli->staged) : NULL;
  Status status = problem ? refuse("%s", problem) : STATUS_DONE;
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
  Arguments arguments = {.arena = cli->arena};
  dotptx_kernel *kernel = NULL;
  dotptx_result *result = NULL;
  status = read_arguments(cli, &arguments);
  if (!status && cli->input != INPUT_BINARY)
    status = make_kernel(cli, cli->targets.at[0], &kernel);
  if (!status)
    status = launch(cli, kernel, &arguments, &result);
  if (!status)
    status = save_results(cli, kernel, &arguments, result);
  dotptx_result_free(result);
  dotptx_kernel_free(kernel);
  return status;
}
