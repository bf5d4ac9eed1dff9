// The commands that write code: compile and link.
#include "Support/heap.h"
#include "cli.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

static void print_usage(const dotptx_usage *usage) {
  (void)fprintf(stderr,
                "%s on %s: %u registers, %u bytes of spill stores and %u of loads, %u bytes of shared memory",
                usage->kernel, usage->target->name, usage->registers, usage->spill_store_bytes,
                usage->spill_load_bytes, usage->shared_bytes);
  if (usage->limiter)
    (void)fprintf(stderr, ", occupancy %u of %u warps (limited by %s)", usage->warps_per_sm,
                  usage->max_warps_per_sm, usage->limiter);
  (void)fputc('\n', stderr);
}

static Status write_reports(Cli *cli, const dotptx_binary *binary) {
  const dotptx_usage *usage;
  for (size_t i = 0; cli->verbose && (usage = dotptx_binary_usage(binary, i)); i++)
    print_usage(usage);
  Status status = write_text(cli, cli->metadata_path, dotptx_binary_metadata(binary));
  return status ? status : write_text(cli, cli->log_path, dotptx_binary_log(binary));
}

// Frees the binary.
static Status write_binary(Cli *cli, dotptx_binary *binary) {
  Status status = write_reports(cli, binary);
  Bytes bytes = {(char *)dotptx_binary_data(binary), dotptx_binary_size(binary)};
  if (!status)
    status =
        cli->output == OUTPUT_C ? write_embedded(cli, bytes) : write_output(cli, cli->output_path, bytes);
  dotptx_binary_free(binary);
  return status;
}

static Status write_kernel(Cli *cli, const dotptx_kernel *kernel) {
  dotptx_binary *cubin = NULL;
  // PTX is assembled too if there is a question that only the assembler can answer.
  bool assembles =
      cli->output == OUTPUT_CUBIN || cli->assembler.fail_on_spill || cli->log_path || cli->verbose;
  if (assembles && check(dotptx_assemble(cli->compiler, kernel, &cubin)))
    return STATUS_REFUSED;
  if (cli->output == OUTPUT_CUBIN)
    return write_binary(cli, cubin);
  Status status =
      cubin ? write_reports(cli, cubin) : write_text(cli, cli->metadata_path, dotptx_kernel_metadata(kernel));
  dotptx_binary_free(cubin);
  return status ? status : write_text(cli, cli->output_path, dotptx_kernel_code(kernel));
}

static Status compile_one(Cli *cli) {
  dotptx_kernel *kernel = NULL;
  Status status = make_kernel(cli, cli->targets.at[0], &kernel);
  if (!status)
    status = write_kernel(cli, kernel);
  dotptx_kernel_free(kernel);
  return status;
}

static Status bundle_ptx(Cli *cli, dotptx_binary **out) {
  size_t count = cli->targets.count;
  dotptx_kernel **kernels = NEW(cli->arena, dotptx_kernel *, count);
  Status status = STATUS_DONE;
  for (size_t i = 0; i < count && !status; i++)
    status = make_kernel(cli, cli->targets.at[i], &kernels[i]);
  if (!status)
    status = check(dotptx_bundle(cli->compiler, (const dotptx_kernel *const *)kernels, count, out));
  for (size_t i = 0; i < count; i++)
    dotptx_kernel_free(kernels[i]);
  return status;
}

static Status compile_fatbin(Cli *cli) {
  dotptx_binary *binary = NULL;
  cli->options.target = cli->arch;
  Status status = cli->input == INPUT_PTX
                      ? bundle_ptx(cli, &binary)
                      : check(dotptx_compile_fatbin(cli->compiler, cli->source.data, cli->source.size,
                                                    &cli->options, &binary));
  return status ? status : write_binary(cli, binary);
}

static bool has_extension(const char *path, const char *extension) {
  const char *dot = strrchr(path, '.');
  return dot && strcasecmp(dot, extension) == 0;
}

static Output output_by_name(const char *path) {
  static const struct {
    const char *extension;
    Output output;
  } kinds[] = {{".cubin", OUTPUT_CUBIN}, {".fatbin", OUTPUT_FATBIN}, {".c", OUTPUT_C},
               {".ll", OUTPUT_LLVM},     {".nvvm", OUTPUT_NVVM},     {".tile", OUTPUT_TILE},
               {".mlir", OUTPUT_TILE}};
  for (size_t i = 0; i < COUNT_OF(kinds); i++)
    if (has_extension(path, kinds[i].extension))
      return kinds[i].output;
  return OUTPUT_PTX;
}

// PTX under such a name would only fail later, in some other tool.
static bool names_another_format(const char *path) {
  static const char *const extensions[] = {".h", ".hpp", ".cc", ".cpp",  ".cu",   ".o",
                                           ".a", ".so",  ".bc", ".sass", ".json", ".py"};
  for (size_t i = 0; i < COUNT_OF(extensions); i++)
    if (has_extension(path, extensions[i]))
      return true;
  return false;
}

static Status check_outputs(Cli *cli) {
  if ((cli->output == OUTPUT_CUBIN || cli->output == OUTPUT_FATBIN) && strcmp(cli->output_path, "-") == 0 &&
      isatty(STDOUT_FILENO))
    return misuse("a binary is not for a terminal; name a file with -o");
  const char *const paths[] = {cli->output_path, cli->metadata_path, cli->log_path, cli->header_path};
  static const char *const contents[] = {"code", "metadata", "log", "header"};
  for (size_t i = 0; i < COUNT_OF(paths); i++)
    for (size_t j = 0; j < i; j++)
      if (paths[i] && paths[j] && strcmp(paths[i], paths[j]) == 0)
        return misuse("the %s and the %s cannot both go to '%s'", contents[j], contents[i], paths[i]);
  return (cli->header_path || cli->name) && cli->output != OUTPUT_C
             ? misuse("--header and --name need --emit c")
             : STATUS_DONE;
}

Status command_compile(Cli *cli) {
  static const dotptx_emit emits[OUTPUT_BY_NAME] = {
      [OUTPUT_TILE] = DOTPTX_EMIT_TILE, [OUTPUT_NVVM] = DOTPTX_EMIT_NVVM, [OUTPUT_LLVM] = DOTPTX_EMIT_LLVM};
  if (cli->output == OUTPUT_BY_NAME && names_another_format(cli->output_path))
    return misuse(
        "dotptx writes no file of the kind that '%s' names; end it in .ptx, .cubin, .fatbin or .c, or choose with --emit",
        cli->output_path);
  if (cli->output == OUTPUT_BY_NAME)
    cli->output = output_by_name(cli->output_path);
  cli->options.emit = emits[cli->output];
  Status status = check_outputs(cli);
  if (status || (status = open_input(cli)))
    return status;
  if (cli->targets.count > 1 && !wants_fatbin(cli))
    return misuse("several targets need --emit fatbin");
  if (cli->input == INPUT_PTX && (cli->options.emit != DOTPTX_EMIT_PTX || cli->output == OUTPUT_C))
    return misuse("PTX can only become a cubin or a fat binary");
  if (cli->assembler.relocatable && cli->output != OUTPUT_CUBIN)
    return misuse("--relocatable needs --emit cubin");
  if (cli->output == OUTPUT_CUBIN && cli->arch && strcasecmp(cli->arch, "portable") == 0)
    print_warning(NULL, "a cubin is never portable, and this one runs on Turing alone; use --emit fatbin");
  if (wants_fatbin(cli))
    return compile_fatbin(cli);
  heap_use_huge_pages();
  return compile_one(cli);
}

Status command_link(Cli *cli) {
  cli->output = OUTPUT_CUBIN;
  Status status = check_outputs(cli);
  if (status || (status = require_targets(cli)))
    return status;
  if (cli->targets.count > 1)
    return misuse("`dotptx link` takes one target");
  dotptx_link_input *inputs = NEW(cli->arena, dotptx_link_input, cli->files.count);
  for (size_t i = 0; i < cli->files.count; i++) {
    Bytes bytes;
    if ((status = read_input(cli, cli->files.at[i], &bytes)))
      return status;
    inputs[i] = (dotptx_link_input){bytes.data, bytes.size, cli->files.at[i]};
  }
  dotptx_link_options options = {sizeof options, cli->targets.at[0]->name, &cli->assembler,
                                 cli->options.no_cache};
  dotptx_binary *binary;
  status = check(dotptx_link(cli->compiler, inputs, cli->files.count, &options, &binary));
  return status ? status : write_binary(cli, binary);
}
