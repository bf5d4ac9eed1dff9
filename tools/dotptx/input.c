// The file that a command works on, and the kernel in it.
#include "cli.h"

#include "Cuda/image.h"
#include "Cuda/ptx_text.h"
#include "Support/encoding.h"

#include <errno.h>
#include <strings.h>
#include <unistd.h>

// By its first bytes, its name, or its first directive.
static Input kind_of_input(const Cli *cli) {
  enum { HEAD_BYTES = 1 << 16 };
  if (is_elf(cli->source) || is_fatbin(cli->source))
    return INPUT_BINARY;
  const char *extension = strrchr(cli->files.at[0], '.');
  if (extension && strcasecmp(extension, ".ptx") == 0)
    return INPUT_PTX;
  Bytes head = {cli->source.data, cli->source.size < HEAD_BYTES ? cli->source.size : HEAD_BYTES};
  text_decode(cli->arena, head, &head); // Whoever reads the whole file reports any problem.
  return is_ptx(cli->arena, head.data) ? INPUT_PTX : INPUT_TTIR;
}

Status read_input(Cli *cli, const char *path, Bytes *out) {
  int error = strcmp(path, "-") == 0
                  ? file_read_descriptor(cli->arena, STDIN_FILENO, DOTPTX_MAX_BINARY_BYTES, out)
                  : file_read(cli->arena, path, DOTPTX_MAX_BINARY_BYTES, out);
  if (error == EFBIG)
    return refuse(
        "'%s' is larger than the limits: %d MiB for Triton IR, %d MiB for PTX and %d MiB for a binary", path,
        DOTPTX_MAX_TTIR_BYTES >> 20, DOTPTX_MAX_PTX_BYTES >> 20, DOTPTX_MAX_BINARY_BYTES >> 20);
  return error ? refuse("cannot read '%s': %s", path, strerror(error)) : STATUS_DONE;
}

Status open_input(Cli *cli) {
  static const char *const names[] = {
      [INPUT_TTIR] = "Triton IR", [INPUT_PTX] = "PTX", [INPUT_BINARY] = "a binary"};
  const char *path = cli->files.at[0];
  Status status = read_input(cli, path, &cli->source);
  if (status)
    return status;
  cli->input = kind_of_input(cli);
  if (cli->input == INPUT_BINARY && !takes_launch(cli))
    cli->input = INPUT_TTIR; // The compiler says what it is, and what to pass instead.
  if (cli->unsuited_flags[cli->input])
    return misuse("%s does not apply to %s", cli->unsuited_flags[cli->input], names[cli->input]);
  cli->options.source_name = input_name(path);
  cli->options.remark = cli->remarks ? print_message : NULL;
  if (cli->input == INPUT_TTIR || cli->arch)
    return require_targets(cli);
  PUSH(cli->arena, cli->targets, NULL); // The file names its own.
  return STATUS_DONE;
}

static dotptx_error *load_ptx(const Cli *cli, bool assemble_only, dotptx_kernel **out) {
  dotptx_ptx_options options = cli->ptx_options;
  options.size = sizeof options;
  options.target = cli->options.target;
  options.source_name = cli->options.source_name;
  options.kernel_name = cli->options.kernel_name;
  options.num_warps = cli->options.num_warps;
  options.num_ctas = cli->options.num_ctas;
  options.max_registers = cli->options.max_registers;
  options.no_cache = cli->options.no_cache;
  options.assembler = &cli->assembler;
  options.assemble_only = assemble_only;
  return dotptx_load_ptx(cli->source.data, cli->source.size, &options, out);
}

Status make_kernel(Cli *cli, const dotptx_target *target, dotptx_kernel **out) {
  cli->options.target = target ? target->name : NULL;
  if (cli->input == INPUT_TTIR)
    return check(dotptx_compile(cli->compiler, cli->source.data, cli->source.size, &cli->options, out));
  dotptx_error *error = load_ptx(cli, false, out);
  // What the emulator cannot read may still be good PTX. The assembler decides, and there is no launch data.
  if (error && cli->command == COMMAND_COMPILE && cli->output != OUTPUT_PTX) {
    dotptx_error_free(error);
    error = load_ptx(cli, true, out);
  }
  return check(error);
}
