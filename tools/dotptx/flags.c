// The command line, as two tables that also make the help.
#include "cli.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

static const struct {
  const char *name;
  Status (*perform)(Cli *cli);
  size_t most_files; // A command that takes any needs one.
  const char *usage, *summary;
} commands[COMMAND_COUNT] = {
    [COMMAND_TARGETS] = {"targets", command_targets, 0, "[--arch ARCH[,ARCH...]] [--support] [--json]",
                         "List the GPUs, and the MMA versions of each."},
    [COMMAND_CARDS] = {"cards", command_cards, 0, "[--json]",
                       "List the products that time can be estimated for."},
    [COMMAND_EXPLAIN] = {"explain", command_explain, 1, "FILE --arch ARCH[,ARCH...] [OPTIONS]",
                         "Say what each dot, load and store gets, and why nothing better."},
    [COMMAND_COMPILE] = {"compile", command_compile, 1,
                         "FILE --arch ARCH[,ARCH...] [OPTIONS] [--emit KIND] [-o OUT]",
                         "Compile Triton IR, or assemble PTX."},
    [COMMAND_RUN] = {"run", command_run, 1, "FILE --arch ARCH [OPTIONS] --grid X[,Y[,Z]] --out DIR -- ARG...",
                     "Run Triton IR, PTX or a binary, on the emulator or on a GPU."},
    [COMMAND_ESTIMATE] = {"estimate", command_estimate, 1,
                          "FILE --gpu CARD [OPTIONS] --grid X[,Y[,Z]] [--json] [--trace OUT.json] -- ARG...",
                          "Estimate how long a launch takes on a card, and what bounds it."},
    [COMMAND_TUNE] = {"tune", command_tune, 1,
                      "FILE --gpu CARD [OPTIONS] --grid X[,Y[,Z]] [--json] -- ARG...",
                      "Rank the warps and stages for Triton IR by their estimated time."},
    [COMMAND_LINK] = {"link", command_link, SIZE_MAX, "FILE... --arch ARCH [OPTIONS] [-o OUT]",
                      "Link PTX and relocatable cubins into one cubin."},
    [COMMAND_INSPECT] = {"inspect", command_inspect, 1, "FILE [--arch ARCH[,ARCH...]] [--json]",
                         "List what a cubin or fat binary holds, and say how it runs on a GPU."},
    [COMMAND_DOCTOR] = {"doctor", command_doctor, 0, "[--json]",
                        "Show the assemblers and GPUs of this machine, and what is missing."},
};

typedef enum {
  SWITCH,   // bool
  LEVEL,    // dotptx_options: `strict`, and with the optional value `strict_all`
  STRING,   // const char *
  NAMES,    // const char *: the values of every use, with commas between
  WORDS,    // Strings: the value of each use
  CHOICE,   // uint32_t: its place among the words of `value`
  POSITIVE, // uint32_t
  COUNT,    // uint32_t
  STAGES,   // uint32_t: to Triton, 0 stages are as good as 1
  WIDE,     // uint64_t
  EXTENTS,  // uint32_t[3]
  VERSIONS, // uint32_t: a bit for each
} FlagKind;

enum {
  TARGETS = 1 << COMMAND_TARGETS,
  CARDS = 1 << COMMAND_CARDS,
  EXPLAIN = 1 << COMMAND_EXPLAIN,
  COMPILE = 1 << COMMAND_COMPILE,
  RUN = 1 << COMMAND_RUN,
  ESTIMATE = 1 << COMMAND_ESTIMATE,
  TUNE = 1 << COMMAND_TUNE,
  LINK = 1 << COMMAND_LINK,
  INSPECT = 1 << COMMAND_INSPECT,
  DOCTOR = 1 << COMMAND_DOCTOR,
  LAUNCHES = RUN | ESTIMATE | TUNE,
  ON_FILE = EXPLAIN | COMPILE | LAUNCHES,
  WRITES_CODE = COMPILE | LINK,
  EVERY_COMMAND = (1 << COMMAND_COUNT) - 1,
  NOT_TTIR = 1 << (COMMAND_COUNT + INPUT_TTIR),
  NOT_PTX = 1 << (COMMAND_COUNT + INPUT_PTX),
  NOT_BINARY = 1 << (COMMAND_COUNT + INPUT_BINARY),
  PTX_ONLY = NOT_TTIR | NOT_BINARY,
  TTIR_ONLY = NOT_PTX | NOT_BINARY,
  ASSEMBLES = COMPILE | LINK | LAUNCHES | NOT_BINARY,
};

typedef struct {
  const char *name, *value;
  FlagKind kind;
  unsigned applies;
  size_t offset;
  const char *help;
} Flag;

#define AT(field) offsetof(Cli, field)
static const Flag flags[] = {
    {"--arch", "ARCH", STRING, EVERY_COMMAND & ~(DOCTOR | CARDS), AT(arch),
     "120, 12.0, sm_120, sm_120a, sm_120f, native, portable or a card"},
    {"--gpu", "CARD", STRING, ESTIMATE | TUNE, AT(gpu), "such as H100; `dotptx cards` lists them"},
    {"--num-warps", "N", POSITIVE, ON_FILE | NOT_BINARY, AT(options.num_warps),
     "warps in a block (default 4)"},
    {"--num-stages", "N", STAGES, ON_FILE | NOT_BINARY, AT(options.num_stages),
     "depth of the pipeline (default 3, unless more clearly pay)"},
    {"--num-ctas", "N", POSITIVE, ON_FILE | NOT_BINARY, AT(options.num_ctas),
     "blocks that share a program, as a cluster (default 1)"},
    {"--max-registers", "N", POSITIVE, ON_FILE | NOT_BINARY, AT(options.max_registers),
     "registers for each thread, from 24 to 255"},
    {"--kernel", "NAME", STRING, ON_FILE, AT(options.kernel_name), "the kernel, if the file has several"},
    {"--enable", "NAME[,NAME...]", NAMES, ON_FILE | TTIR_ONLY, AT(options.enable),
     "transformations to turn on"},
    {"--disable", "NAME[,NAME...]", NAMES, ON_FILE | TTIR_ONLY, AT(options.disable),
     "transformations to turn off"},
    {"--distinct", "all|NAME[,NAME...]", NAMES, ON_FILE | TTIR_ONLY, AT(options.distinct),
     "promise that these parameters overlap no other"},
    {"--strict", "all", LEVEL, ON_FILE | TTIR_ONLY, AT(options),
     "make every fallback an error; with all, every slow path too"},
    {"--remarks", NULL, SWITCH, ON_FILE | TTIR_ONLY, AT(remarks), "print each decision on stderr"},
    {"--force-mma", "N[,N...]", VERSIONS, ON_FILE | TTIR_ONLY, AT(options.forced_mma),
     "use only these MMA versions; 0 is plain FMA"},
    {"--forbid-mma", "N[,N...]", VERSIONS, ON_FILE | TTIR_ONLY, AT(options.forbidden_mma),
     "never use this MMA version"},
    {"--no-fp-fusion", NULL, SWITCH, ON_FILE | TTIR_ONLY, AT(options.no_fp_fusion),
     "round each product before it is added"},
    {"--no-cache", NULL, SWITCH, ON_FILE | LINK, AT(options.no_cache), "neither read nor write the cache"},
    {"--no-line-info", NULL, SWITCH, COMPILE | RUN | TTIR_ONLY, AT(options.no_line_info),
     "leave source lines out of the PTX"},
    {"--support", NULL, SWITCH, TARGETS, AT(support), "show what each type of dot gets on each target"},
    {"--json", NULL, SWITCH, TARGETS | CARDS | EXPLAIN | ESTIMATE | TUNE | INSPECT | DOCTOR, AT(json),
     "print JSON"},
    {"--warm-l2", NULL, SWITCH, ESTIMATE, AT(warm_l2),
     "take the inputs to be in L2 already, as far as they fit"},
    {"--trace", "OUT.json", STRING, ESTIMATE, AT(trace_path),
     "write an estimated timeline, which Perfetto opens"},
    {"--no-assemble", NULL, SWITCH, EXPLAIN, AT(no_assemble),
     "leave out registers, spills and occupancy, which take a run of ptxas"},
    {"--require", "runs|optimal", CHOICE, INSPECT, AT(demand), "fail if the answer is worse than this"},
    {"--emit", "tile|nvvm|llvm|ptx|cubin|fatbin|c", CHOICE, COMPILE, AT(output),
     "what to write (default ptx, or as OUT ends)"},
    {"-o", "OUT", STRING, WRITES_CODE, AT(output_path), "where to write it (default -, the standard output)"},
    {"--header", "OUT.h", STRING, COMPILE, AT(header_path), "c: write the launcher's header"},
    {"--name", "NAME", STRING, COMPILE, AT(name), "c: call it NAME_launch (default the kernel's name)"},
    {"--metadata", "OUT.json", STRING, WRITES_CODE | RUN | NOT_BINARY, AT(metadata_path),
     "write what a launch needs to know"},
    {"--verbose", NULL, SWITCH, WRITES_CODE, AT(verbose),
     "print registers, spills, shared memory and occupancy"},
    {"--log", "OUT", STRING, WRITES_CODE, AT(log_path), "write what the assembler printed"},
    {"--fail-on-spill", NULL, SWITCH, WRITES_CODE, AT(assembler.fail_on_spill),
     "make spilled registers an error"},
    {"--relocatable", NULL, SWITCH, COMPILE, AT(assembler.relocatable), "make a cubin for `dotptx link`"},
    {"--line-info", NULL, SWITCH, ASSEMBLES, AT(assembler.line_info),
     "assemble with -lineinfo, for profilers"},
    {"--debug-info", NULL, SWITCH, ASSEMBLES, AT(assembler.debug_info), "assemble for a debugger"},
    {"--no-optimize", NULL, SWITCH, ASSEMBLES, AT(assembler.no_optimize), "assemble with -O0"},
    {"--ptxas-flag", "FLAG", WORDS, ASSEMBLES, AT(ptxas_flags), "one more word for ptxas; may be repeated"},
    {"--provider", "NAME[,NAME...]", NAMES, ASSEMBLES, AT(assembler.providers),
     "ptxas, nvptxcompiler, nvjitlink or driver (default all)"},
    {"--assembler-timeout", "SECONDS", POSITIVE, ASSEMBLES, AT(assembler.timeout_seconds),
     "stop a ptxas or nvlink that takes longer"},
    {"--cuda-path", "DIR[:DIR...]", STRING, WRITES_CODE | EXPLAIN | LAUNCHES | DOCTOR,
     AT(compiler_options.cuda_path), "take NVIDIA's tools from these toolkits only"},
    {"--grid", "X[,Y[,Z]]", EXTENTS, LAUNCHES, AT(launch.grid), "blocks to launch"},
    {"--cooperative", NULL, SWITCH, RUN, AT(launch.cooperative), "all blocks must be resident at once"},
    {"--out", "DIR", STRING, RUN, AT(folder), "where each .npy buffer is saved afterwards"},
    {"--device", "emulator|gpu|auto", CHOICE, RUN, AT(device), "what runs the kernel (default emulator)"},
    {"--shared-bytes", "N", COUNT, COMPILE | LAUNCHES | PTX_ONLY, AT(ptx_options.shared_bytes),
     "PTX: dynamic shared memory"},
    {"--block", "X[,Y[,Z]]", EXTENTS, LAUNCHES | PTX_ONLY, AT(ptx_options.block),
     "PTX: threads in a block (default .reqntid or .maxntid)"},
    {"--profile", NULL, SWITCH, RUN, AT(profile), "emulator: print the counters of each source line"},
    {"--profile-json", "OUT.json", STRING, RUN, AT(profile_path), "emulator: write them as JSON"},
    {"--no-checks", NULL, SWITCH, RUN, AT(launch.no_checks),
     "emulator: do not look for races or unwritten memory"},
    {"--waive", "NAME[,NAME...]|all|none", STRING, RUN, AT(launch.waive), "emulator: checks to leave out"},
    {"--schedule", "late|early|mixed", CHOICE, RUN, AT(schedule),
     "emulator: when asynchronous work completes (default late)"},
    {"--seed", "N", WIDE, RUN, AT(launch.seed), "emulator: decides the order of the warps"},
    {"--max-steps", "N", WIDE, LAUNCHES, AT(launch.max_steps),
     "emulator: warp instructions allowed to a block"},
    {"--threads", "N", POSITIVE, RUN, AT(launch.threads), "emulator: host threads (default one per core)"},
    {"--multiprocessors", "N", POSITIVE, RUN, AT(launch.multiprocessors),
     "emulator: those of its GPU (default the card's)"},
    {"--help", NULL, SWITCH, EVERY_COMMAND, AT(help), "show this"},
};

static const char run_arguments[] =
    "\nOne ARG for each parameter of the kernel:\n"
    "  150, -3, 0.125                     a scalar\n"
    "  a.npy                              a buffer, or the array behind a tensor descriptor\n"
    "  a.npy+2                            the same, 2 bytes past a 256-byte boundary\n"
    "  null, zeros:4096                   a null pointer; that many zero bytes\n"
    "  tensormap:a.npy:128x64:128         PTX: a tensor map, with its box and swizzle in bytes\n";

static const char *spelling_of(Arena *arena, const Flag *flag) {
  if (!flag->value)
    return flag->name;
  return arena_format(arena, flag->kind == LEVEL ? "%s[=%s]" : "%s %s", flag->name, flag->value);
}

static void print_help(const Cli *cli) {
  if (cli->command == COMMAND_COUNT) {
    printf("dotptx compiles Triton IR for NVIDIA GPUs, and runs it on one or on an emulator.\n\n");
    for (size_t i = 0; i < COMMAND_COUNT; i++)
      printf("  dotptx %s %s\n      %s\n", commands[i].name, commands[i].usage, commands[i].summary);
    printf(
        "\n`dotptx COMMAND --help` lists a command's options, and `dotptx --version` names the release.\n");
    return;
  }
  printf("usage: dotptx %s %s\n%s\n\n", commands[cli->command].name, commands[cli->command].usage,
         commands[cli->command].summary);
  for (const Flag *flag = flags; flag < flags + COUNT_OF(flags); flag++)
    if (flag->applies & 1U << cli->command)
      printf("  %-40s %s\n", spelling_of(cli->arena, flag), flag->help);
  if (takes_launch(cli))
    printf("%s", run_arguments);
}

// Reads up to `most` numbers with commas between. Returns how many, or 0 if there is anything else.
static size_t read_numbers(const char *text, uint64_t lowest, uint64_t highest, uint64_t *numbers,
                           size_t most) {
  for (size_t count = 0; count < most && isdigit((unsigned char)*text); count++) {
    char *end;
    errno = 0;
    numbers[count] = strtoull(text, &end, 10);
    if (errno || numbers[count] < lowest || numbers[count] > highest || (*end && *end != ','))
      return 0;
    if (!*end)
      return count + 1;
    text = end + 1;
  }
  return 0;
}

static bool read_choice(const char *choices, const char *word, uint32_t *index) {
  for (*index = 0; *choices; ++*index) {
    size_t length = strcspn(choices, "|");
    if (strlen(word) == length && strncmp(word, choices, length) == 0)
      return true;
    choices += length + (choices[length] != '\0');
  }
  return false;
}

static bool set_flag(Cli *cli, const Flag *flag, const char *value) {
  enum { LAST_VERSION = 5, NO_VERSION = 4 };
  void *field = (char *)cli + flag->offset;
  uint32_t *number = field;
  const char **text = field;
  uint64_t numbers[LAST_VERSION + 1] = {1, 1, 1};
  size_t count = 0;
  switch (flag->kind) {
  case SWITCH: return *(bool *)field = true;
  case LEVEL:
    cli->options.strict = true;
    cli->options.strict_all |= value != NULL;
    return !value || strcmp(value, flag->value) == 0;
  case STRING: return *(*text = value) != '\0';
  case NAMES: *text = *text ? arena_format(cli->arena, "%s,%s", *text, value) : value; return *value;
  case WORDS: PUSH(cli->arena, *(Strings *)field, value); return *value;
  case CHOICE: return read_choice(flag->value, value, number);
  case WIDE: return read_numbers(value, 0, UINT64_MAX, field, 1);
  case POSITIVE:
  case COUNT:
  case STAGES:
    count = read_numbers(value, flag->kind == POSITIVE, UINT32_MAX, numbers, 1);
    *number = flag->kind == STAGES && !numbers[0] ? 1 : (uint32_t)numbers[0];
    break;
  case EXTENTS:
    count = read_numbers(value, 0, UINT32_MAX, numbers, 3);
    for (size_t i = 0; i < 3; i++)
      number[i] = (uint32_t)numbers[i];
    break;
  case VERSIONS:
    count = read_numbers(value + (*value == 'v'), 0, LAST_VERSION, numbers, COUNT_OF(numbers));
    for (size_t i = 0; i < count; i++)
      *number |= 1U << numbers[i];
    return count && !(*number & 1U << NO_VERSION);
  }
  return count;
}

static Status bad_value(const Flag *flag, const char *value) {
  static const char *const expected[VERSIONS + 1] = {[POSITIVE] = "a whole number above 0",
                                                     [COUNT] = "a whole number",
                                                     [STAGES] = "a whole number",
                                                     [WIDE] = "a whole number",
                                                     [VERSIONS] = "0, 1, 2, 3 or 5"};
  return misuse("%s takes %s, not '%s'", flag->name,
                expected[flag->kind] ? expected[flag->kind] : flag->value, value);
}

static Status apply_flag(Cli *cli, const Flag *flag, const char *value) {
  if (!(flag->applies & 1U << cli->command))
    return misuse("%s is not an option of `dotptx %s`", flag->name, commands[cli->command].name);
  for (Input input = 0; input < INPUT_KINDS; input++)
    if (flag->applies & 1U << (COMMAND_COUNT + input))
      cli->unsuited_flags[input] = flag->name;
  if (!set_flag(cli, flag, value))
    return bad_value(flag, value);
  const uint32_t *extents = (const uint32_t *)((char *)cli + flag->offset);
  if (flag->kind == EXTENTS && !(extents[0] && extents[1] && extents[2]))
    return refuse("%s %s cannot be launched: every extent must be at least 1", flag->name, value);
  return STATUS_DONE;
}

static Status add_file(Cli *cli, const char *word) {
  if (cli->files.count == commands[cli->command].most_files)
    return misuse("unexpected '%s'%s", word,
                  takes_launch(cli) ? "; the kernel's arguments come after --" : "");
  PUSH(cli->arena, cli->files, word);
  return STATUS_DONE;
}

// What getopt_long returns: a word that is no option, the letter of a short option, or FIRST_FLAG and a row.
enum { NO_OPTION = 1, FIRST_FLAG = 256 };

static const Flag *flag_of(int code) {
  if (code >= FIRST_FLAG)
    return &flags[code - FIRST_FLAG];
  const char *name = code == 'h' ? "--help" : (char[]){'-', (char)code, '\0'};
  for (const Flag *flag = flags; flag < flags + COUNT_OF(flags); flag++)
    if (strcmp(flag->name, name) == 0)
      return flag;
  return NULL;
}

static Status apply_option(Cli *cli, int code, const char *word) {
  const Flag *faulty = flag_of(optopt);
  switch (code) {
  case NO_OPTION: return add_file(cli, optarg);
  case ':': return misuse("%s needs %s after it", faulty->name, faulty->value);
  case '?': return faulty ? misuse("%s takes no value", faulty->name) : misuse("unknown option '%s'", word);
  default: return apply_flag(cli, flag_of(code), optarg);
  }
}

static int argument_of(const Flag *flag) {
  if (!flag->value)
    return no_argument;
  return flag->kind == LEVEL ? optional_argument : required_argument;
}

// The first word is the command.
static Status read_options(Cli *cli, int count, char **words) {
  struct option options[COUNT_OF(flags) + 1] = {0};
  for (size_t row = 0, used = 0; row < COUNT_OF(flags); row++)
    if (has_prefix(flags[row].name, "--"))
      options[used++] = (struct option){.name = flags[row].name + strlen("--"),
                                        .has_arg = argument_of(&flags[row]),
                                        .val = (int)(FIRST_FLAG + row)};
  Status status = STATUS_DONE;
  while (!status) {
    const char *word = words[optind];
    int code =
        getopt_long(count, words, "-:ho:", options, NULL); // In their order, and without its own messages.
    if (code == -1)
      break;
    status = apply_option(cli, code, word);
  }
  for (int i = optind; i < count && !status; i++) { // After "--".
    if (takes_launch(cli))
      PUSH(cli->arena, cli->words, words[i]);
    else
      status = add_file(cli, words[i]);
  }
  return status;
}

Status parse_command_line(Cli *cli, int count, char **words) {
  if (!*words)
    return misuse(
        "a command is needed: targets, cards, explain, compile, run, estimate, link, inspect or doctor");
  cli->command = COMMAND_COUNT;
  for (Command command = 0; command < COMMAND_COUNT; command++)
    if (strcmp(*words, commands[command].name) == 0)
      cli->command = command;
  if (cli->command == COMMAND_COUNT) {
    cli->help = strcmp(*words, "--help") == 0 || strcmp(*words, "-h") == 0 || strcmp(*words, "help") == 0;
    return cli->help ? STATUS_DONE : misuse("unknown command '%s'", *words);
  }
  cli->output = OUTPUT_BY_NAME;
  cli->demand = DEMAND_NOTHING;
  cli->output_path = "-";
  Status status = read_options(cli, count, words);
  if (status)
    return status;
  cli->assembler.size = sizeof cli->assembler;
  cli->assembler.flags = cli->ptxas_flags.at;
  cli->assembler.flag_count = cli->ptxas_flags.count;
  cli->assembler.keep_log = cli->log_path != NULL;
  cli->options.size = sizeof cli->options;
  cli->options.assembler = &cli->assembler;
  return STATUS_DONE;
}

Status perform_command(Cli *cli) {
  if (cli->help) {
    print_help(cli);
    return STATUS_DONE;
  }
  if (commands[cli->command].most_files && !cli->files.count)
    return misuse("a FILE is needed");
  return commands[cli->command].perform(cli);
}
