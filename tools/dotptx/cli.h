// The dotptx command. It reaches the compiler only through the public API.
#ifndef DOTPTX_TOOLS_CLI_H
#define DOTPTX_TOOLS_CLI_H

#include "Support/file.h"
#include "Support/json.h"

#include <dotptx/dotptx.h>

typedef enum { STATUS_DONE, STATUS_REFUSED, STATUS_USAGE } Status;

typedef enum { COMMAND_TARGETS, COMMAND_EXPLAIN, COMMAND_COMPILE, COMMAND_RUN, COMMAND_COUNT } Command;
typedef enum { OUTPUT_NVVM, OUTPUT_LLVM, OUTPUT_PTX, OUTPUT_CUBIN, OUTPUT_FATBIN } Output;

// One invocation: what its words asked for, and what it has opened.
typedef struct {
  Arena *arena;
  Command command;
  const char *file, *arch, *output_path, *metadata_path, *folder, *profile_path;
  uint32_t output, device, schedule; // Output, dotptx_device and dotptx_schedule
  bool help, json, support, remarks, profile;
  dotptx_options options;
  dotptx_ptx_options ptx_options;
  dotptx_launch launch;
  const char *ptx_flag, *ttir_flag; // The last flag given that suits only that kind of file.
  char **words;                     // Those after "--".
  size_t word_count;

  dotptx_compiler *compiler;
  Bytes source;
  bool is_ptx;
  VEC(const dotptx_target *) targets;
  StagedFiles staged; // They appear if the command succeeds.
} Cli;

// flags.c
Status parse_command_line(Cli *cli, int count, char **words);
void print_help(const Cli *cli);

// common.c. Those that return a Status have printed any error.
Status refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));
Status misuse(const char *format, ...) __attribute__((format(printf, 1, 2)));
Status check(dotptx_error *error); // Frees it.
Status find_targets(Cli *cli);     // Those of --arch.
Status open_input(Cli *cli);       // Reads the file and finds the targets.
Status make_kernel(Cli *cli, const dotptx_target *target, dotptx_kernel **out);
Status write_output(Cli *cli, const char *path, const void *data, size_t size);
Status write_text(Cli *cli, const char *path, const char *text);

// table.c
typedef struct {
  Arena *arena;
  size_t columns;
  VEC(const char *) cells; // Row after row, beginning with the headings.
} Table;
void table_add(Table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));
void table_print(const Table *table, bool as_markdown);

// targets.c
const char *version_name(Arena *arena, int version);
const char *version_list(Arena *arena, const dotptx_target *target);
void write_versions(Json *json, const dotptx_target *target);

// explain.c
void write_dot_fields(Json *json, const dotptx_dot *dot);

Status command_targets(Cli *cli);
Status command_support(Cli *cli);
Status command_explain(Cli *cli);
Status command_compile(Cli *cli);
Status command_run(Cli *cli);

#endif
