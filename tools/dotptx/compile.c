#include "cli.h"

#include <string.h>
#include <unistd.h>

static Status write_binary(Cli *cli, const dotptx_kernel *const *kernels) {
  dotptx_binary *binary;
  if (check(cli->output == OUTPUT_FATBIN ? dotptx_bundle(cli->compiler, kernels, cli->targets.count, &binary)
                                         : dotptx_assemble(cli->compiler, kernels[0], &binary)))
    return STATUS_REFUSED;
  Status status = write_text(cli, cli->metadata_path, dotptx_binary_metadata(binary));
  if (!status)
    status = write_output(cli, cli->output_path, dotptx_binary_data(binary), dotptx_binary_size(binary));
  dotptx_binary_free(binary);
  return status;
}

static Status write_code(Cli *cli, const dotptx_kernel *kernel) {
  Status status = write_text(cli, cli->metadata_path, dotptx_kernel_metadata(kernel));
  return status ? status : write_text(cli, cli->output_path, dotptx_kernel_code(kernel));
}

Status command_compile(Cli *cli) {
  static const dotptx_emit emits[OUTPUT_FATBIN + 1] = {[OUTPUT_NVVM] = DOTPTX_EMIT_NVVM,
                                                       [OUTPUT_LLVM] = DOTPTX_EMIT_LLVM};
  cli->options.emit = emits[cli->output];
  bool is_binary = cli->output == OUTPUT_CUBIN || cli->output == OUTPUT_FATBIN;
  if (is_binary && strcmp(cli->output_path, "-") == 0 && isatty(STDOUT_FILENO))
    return misuse("a binary is not for a terminal; name a file with -o");
  if (cli->metadata_path && strcmp(cli->metadata_path, cli->output_path) == 0)
    return misuse("the code and the metadata cannot both go to '%s'", cli->output_path);
  Status status = open_input(cli);
  if (status)
    return status;
  size_t count = cli->targets.count;
  if (count > 1 && cli->output != OUTPUT_FATBIN)
    return misuse("several targets need --emit fatbin");
  if (cli->is_ptx && cli->options.emit != DOTPTX_EMIT_PTX)
    return misuse("PTX can only become a cubin or a fat binary");

  dotptx_kernel **kernels = NEW(cli->arena, dotptx_kernel *, count);
  for (size_t i = 0; i < count && !status; i++)
    status = make_kernel(cli, cli->targets.at[i], &kernels[i]);
  if (!status)
    status =
        is_binary ? write_binary(cli, (const dotptx_kernel *const *)kernels) : write_code(cli, kernels[0]);
  for (size_t i = 0; i < count; i++)
    dotptx_kernel_free(kernels[i]);
  return status;
}
