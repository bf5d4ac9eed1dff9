// The dotptx command. It reaches the compiler only through the public API.
#ifndef DOTPTX_TOOLS_CLI_H
#define DOTPTX_TOOLS_CLI_H

#include "Runtime/npy.h"
#include "Support/json.h"
#include "Support/object.h"

typedef enum { STATUS_DONE, STATUS_REFUSED, STATUS_USAGE } Status;

typedef enum {
  COMMAND_TARGETS,
  COMMAND_CARDS,
  COMMAND_EXPLAIN,
  COMMAND_COMPILE,
  COMMAND_RUN,
  COMMAND_ESTIMATE,
  COMMAND_TUNE,
  COMMAND_LINK,
  COMMAND_INSPECT,
  COMMAND_DOCTOR,
  COMMAND_COUNT
} Command;
typedef enum {
  OUTPUT_TILE,
  OUTPUT_NVVM,
  OUTPUT_LLVM,
  OUTPUT_PTX,
  OUTPUT_CUBIN,
  OUTPUT_FATBIN,
  OUTPUT_C,
  OUTPUT_BY_NAME
} Output;
typedef enum { DEMAND_RUNS, DEMAND_OPTIMAL, DEMAND_NOTHING } Demand;
typedef enum { INPUT_TTIR, INPUT_PTX, INPUT_BINARY, INPUT_KINDS } Input;

typedef struct {
  const char *path;
  NpyArray array;
} ArrayFile;

// One invocation: what its words asked for, and what it has opened.
typedef struct {
  Arena *arena;
  Command command;
  Strings files, ptxas_flags;
  const char *arch, *output_path, *metadata_path, *log_path, *header_path, *name, *folder, *profile_path;
  const char *gpu, *trace_path;
  bool warm_l2;
  uint32_t output, demand, device, schedule; // Output, Demand, dotptx_device and dotptx_schedule
  bool help, json, support, remarks, verbose, profile, no_assemble;
  dotptx_compiler_options compiler_options;
  dotptx_assembler_options assembler;
  dotptx_options options;
  dotptx_ptx_options ptx_options;
  dotptx_launch launch;
  const char *unsuited_flags[INPUT_KINDS]; // The last flag given that does not apply to each.
  Strings words;                           // Those after "--".

  dotptx_compiler *compiler;
  Bytes source;
  Input input;
  VEC(const dotptx_target *) targets;
  VEC(dotptx_arg) args;
  VEC(ArrayFile) arrays; // Each only once, however often it is named.
  uint64_t buffer_bytes; // Of all the arguments.
  StagedFiles staged;    // They appear if the command succeeds.
} Cli;

static inline bool wants_fatbin(const Cli *cli) {
  return cli->output == OUTPUT_FATBIN || cli->output == OUTPUT_C;
}

static inline bool takes_launch(const Cli *cli) {
  return cli->command == COMMAND_RUN || cli->command == COMMAND_ESTIMATE || cli->command == COMMAND_TUNE;
}

static inline const char *input_name(const char *path) { return strcmp(path, "-") == 0 ? "<stdin>" : path; }

// A function that returns a Status has printed any error.

// flags.c
Status parse_command_line(Cli *cli, int count, char **words); // Those after the program's name.
Status perform_command(Cli *cli);                             // Or prints its help.

// output.c
void print_error(const char *ending, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define refuse(...) (print_error("\n", __VA_ARGS__), STATUS_REFUSED)
#define misuse(...) (print_error(" (see `dotptx --help`)\n", __VA_ARGS__), STATUS_USAGE)
void print_warning(void *context, const char *message);
void print_message(void *context, const char *message);
Status check(dotptx_error *error); // Frees it.
Status write_output(Cli *cli, const char *path, Bytes bytes);
Status write_text(Cli *cli, const char *path, const char *text); // Unless the path is NULL.

// input.c
Status read_input(Cli *cli, const char *path, Bytes *out);
Status open_input(Cli *cli); // Reads the file and finds the targets.
Status make_kernel(Cli *cli, const dotptx_target *target, dotptx_kernel **out);

// arguments.c
Status read_arguments(Cli *cli); // Also checks that saving them will lose neither an input nor a result.
dotptx_launch launch_of(const Cli *cli); // With those arguments.
Status save_arrays(Cli *cli);

// table.c
typedef struct {
  Arena *arena;
  size_t columns;
  VEC(const char *) cells; // Row after row, beginning with the headings.
} Table;
Table table_new(Arena *arena, const char *const *headings, size_t count);
void table_add(Table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));
void table_print(const Table *table, bool as_markdown);

// targets.c
Status require_targets(Cli *cli); // Those of --arch, or else that of the GPU.
const char *version_name(Arena *arena, int version);
const char *version_list(Arena *arena, const dotptx_target *target);
const char *ptx_version_name(Arena *arena, uint32_t version);
json_t *versions_json(const dotptx_target *target);

// explain.c
json_t *add_dot_fields(json_t *json, const dotptx_dot *dot);

// estimate.c
Status open_for_estimate(Cli *cli); // Finds the card, and reads the file and the arguments.
Status estimate_kernel(Cli *cli, const dotptx_kernel *kernel, dotptx_estimation **out); // NULL for a binary.

// embed.c
Status write_embedded(Cli *cli, Bytes fatbin);

Status command_targets(Cli *cli);
Status command_support(Cli *cli);
Status command_explain(Cli *cli);
Status command_compile(Cli *cli);
Status command_run(Cli *cli);
Status command_cards(Cli *cli);
Status command_estimate(Cli *cli);
Status command_tune(Cli *cli);
Status command_link(Cli *cli);
Status command_inspect(Cli *cli);
Status command_doctor(Cli *cli);

#endif
