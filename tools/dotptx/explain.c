#include "cli.h"

#include <stdio.h>

json_t *add_dot_fields(json_t *json, const dotptx_dot *dot) {
  json_t *rejected = json_array();
  for (size_t i = 0; i < dot->rejected_count; i++)
    json_array_append_new(rejected, JSON_OBJECT({"version", json_integer(dot->rejected[i].version)},
                                                {"reason", json_text(dot->rejected[i].reason)}));
  return JSON_ADD(json, {"description", json_text(dot->description)}, {"version", json_integer(dot->version)},
                  {"instruction", json_text(dot->instruction)}, {"rejected", rejected},
                  {"steps", json_texts(dot->steps, dot->step_count)},
                  {"suggestion", json_text(dot->suggestion)});
}

static json_t *accesses_json(const dotptx_report *report) {
  json_t *list = json_array();
  const dotptx_access *access;
  for (size_t i = 0; (access = dotptx_report_access(report, i)); i++)
    json_array_append_new(
        list,
        JSON_OBJECT({"location", json_text(access->location)}, {"kind", json_text(access->kind)},
                    {"parameter", json_text(access->parameter)},
                    {"description", json_text(access->description)},
                    {"transport", json_text(access->transport)}, {"bytes", json_integer(access->bytes)},
                    {"trips_ahead", json_integer(access->trips_ahead)}, {"limit", json_text(access->limit)},
                    {"is_narrow", json_boolean(access->is_narrow)}));
  return list;
}

static json_t *findings_json(const dotptx_report *report) {
  json_t *list = json_array();
  const dotptx_finding *finding;
  for (size_t i = 0; (finding = dotptx_report_finding(report, i)); i++)
    json_array_append_new(
        list, JSON_OBJECT({"location", json_text(finding->location)}, {"kind", json_text(finding->kind)},
                          {"text", json_text(finding->text)}, {"fix", json_text(finding->fix)},
                          {"is_slow", json_boolean(finding->is_slow)}));
  return list;
}

static json_t *usage_json(const dotptx_usage *usage) {
  if (!usage)
    return json_null();
  return JSON_OBJECT(
      {"registers", json_integer(usage->registers)}, {"stack_bytes", json_integer(usage->stack_bytes)},
      {"spill_store_bytes", json_integer(usage->spill_store_bytes)},
      {"spill_load_bytes", json_integer(usage->spill_load_bytes)},
      {"shared_bytes", json_integer(usage->shared_bytes)},
      {"blocks_per_sm", json_integer(usage->blocks_per_sm)},
      {"warps_per_sm", json_integer(usage->warps_per_sm)},
      {"max_warps_per_sm", json_integer(usage->max_warps_per_sm)}, {"limiter", json_text(usage->limiter)});
}

static json_t *report_json(const dotptx_report *report) {
  json_t *dots = json_array(), *notes = json_array();
  const dotptx_dot *dot;
  for (size_t i = 0; (dot = dotptx_report_dot(report, i)); i++)
    json_array_append_new(dots, add_dot_fields(JSON_OBJECT({"location", json_text(dot->location)}), dot));
  const dotptx_note *note;
  for (size_t i = 0; (note = dotptx_report_note(report, i)); i++)
    json_array_append_new(
        notes, JSON_OBJECT({"location", json_text(note->location)}, {"text", json_text(note->text)}));

  const dotptx_target *target = dotptx_report_target(report);
  json_t *json =
      JSON_OBJECT({"target", json_text(target->name)}, {"versions", versions_json(target)}, {"dots", dots},
                  {"notes", notes}, {"accesses", accesses_json(report)}, {"findings", findings_json(report)});
  const dotptx_kernel_info *kernel = dotptx_report_kernel(report);
  if (!kernel)
    return JSON_ADD(json, {"error", json_text(dotptx_error_message(dotptx_report_refusal(report)))});
  return JSON_ADD(json, {"num_warps", json_integer(kernel->num_warps)},
                  {"num_stages", json_integer(kernel->num_stages)},
                  {"shared_bytes", json_integer(kernel->shared_bytes)},
                  {"tmem_columns", json_integer(kernel->tmem_columns)},
                  {"schedule", json_text(dotptx_report_schedule(report))},
                  {"usage", usage_json(dotptx_report_usage(report))},
                  {"assembler_problem", json_text(dotptx_report_assembler_problem(report))});
}

static void print_json(Cli *cli, dotptx_report *const *reports, size_t count) {
  json_t *list = json_array();
  for (size_t i = 0; i < count; i++)
    json_array_append_new(list, report_json(reports[i]));
  write_text(cli, "-", json_finish_one_or_many(cli->arena, list));
}

// "mma.sync" for mma.sync.aligned.m16n8k16...
static const char *short_instruction(Arena *arena, const dotptx_dot *dot) {
  const char *name = dot->instruction, *first_dot = strchr(name, '.');
  if (!dot->version || !first_dot)
    return "";
  return arena_format(arena, " %.*s", (int)(first_dot + 1 + strcspn(first_dot + 1, ".") - name), name);
}

static void add_dot_row(Table *table, dotptx_report *const *reports, size_t count, size_t row,
                        const dotptx_dot *example) {
  table_add(table, "%s  %s", example->location, example->description);
  for (size_t i = 0; i < count; i++) {
    const dotptx_dot *dot = dotptx_report_dot(reports[i], row);
    if (dot)
      table_add(table, "%s%s", version_name(table->arena, dot->version),
                short_instruction(table->arena, dot));
    else
      table_add(table, "-");
  }
}

static void add_slow_paths_row(Table *table, dotptx_report *const *reports, size_t count) {
  size_t *slow = NEW(table->arena, size_t, count), total = 0;
  for (size_t i = 0; i < count; i++) {
    const dotptx_finding *finding;
    for (size_t number = 0; (finding = dotptx_report_finding(reports[i], number)); number++)
      slow[i] += finding->is_slow;
    total += slow[i];
  }
  if (!total)
    return;
  table_add(table, "slow paths");
  for (size_t i = 0; i < count; i++)
    table_add(table, "%zu", slow[i]);
}

static void print_side_by_side(Cli *cli, dotptx_report *const *reports, size_t count) {
  Table table = {.arena = cli->arena, .columns = count + 1};
  table_add(&table, "dot");
  for (size_t i = 0; i < count; i++)
    table_add(&table, "%s", dotptx_report_target(reports[i])->name);
  // A target that refuses the kernel may not have reached every dot.
  for (size_t row = 0, i = 0; i < count; i++)
    for (const dotptx_dot *dot; (dot = dotptx_report_dot(reports[i], row)); row++)
      add_dot_row(&table, reports, count, row, dot);
  add_slow_paths_row(&table, reports, count);
  table_add(&table, "stages, shared bytes");
  for (size_t i = 0; i < count; i++) {
    const dotptx_kernel_info *kernel = dotptx_report_kernel(reports[i]);
    if (kernel)
      table_add(&table, "%u, %u", kernel->num_stages, kernel->shared_bytes);
    else
      table_add(&table, "refused");
  }
  table_print(&table, false);
}

static void print_dot(Arena *arena, const dotptx_dot *dot) {
  printf("  %s: %s\n", dot->location, dot->description);
  for (size_t i = 0; i < dot->rejected_count; i++)
    printf("    not %s: %s\n", version_name(arena, dot->rejected[i].version), dot->rejected[i].reason);
  for (size_t i = 0; i < dot->step_count; i++)
    printf("    step: %s\n", dot->steps[i]);
  printf("    %s: %s\n", version_name(arena, dot->version), dot->instruction);
  if (dot->suggestion)
    printf("    try: %s\n", dot->suggestion);
}

static void print_place(const char *location) { printf("  %s%s", location, *location ? ": " : ""); }
static const char *plural(uint32_t count) { return count == 1 ? "" : "s"; }

static void print_access(const dotptx_access *access) {
  print_place(access->location);
  printf("%s %s", access->kind, access->description);
  if (access->parameter)
    printf(" through %s", access->parameter);
  printf(": %s", access->transport);
  if (access->bytes)
    printf(", %u byte%s wide", access->bytes, plural(access->bytes));
  if (access->trips_ahead)
    printf(", %u trip%s ahead", access->trips_ahead, plural(access->trips_ahead));
  if (access->limit && !access->is_narrow)
    printf(" (%s)", access->limit);
  printf("\n");
}

// Such a note has the finding's text, and then its fix.
static bool repeats_finding(const dotptx_report *report, const dotptx_note *note) {
  const dotptx_finding *finding;
  for (size_t i = 0; (finding = dotptx_report_finding(report, i)); i++)
    if (strcmp(note->location, finding->location) == 0 && has_prefix(note->text, finding->text))
      return true;
  return false;
}

static void print_notes_and_findings(const dotptx_report *report) {
  const dotptx_note *note;
  for (size_t i = 0; (note = dotptx_report_note(report, i)); i++) {
    if (repeats_finding(report, note))
      continue;
    print_place(note->location);
    printf("%s\n", note->text);
  }
  const dotptx_finding *finding;
  for (size_t i = 0; (finding = dotptx_report_finding(report, i)); i++) {
    print_place(finding->location);
    printf("%s%s\n", finding->is_slow ? "slow: " : "", finding->text);
    const dotptx_finding *next = dotptx_report_finding(report, i + 1);
    bool next_has_same_fix = finding->fix && next && next->fix && strcmp(finding->fix, next->fix) == 0;
    if (finding->fix && !next_has_same_fix)
      printf("    try: %s\n", finding->fix);
  }
}

// Its first line, without a colon that leads on to details.
static int headline_length(const char *message) {
  size_t length = strcspn(message, "\n");
  return (int)(length && message[length - 1] == ':' ? length - 1 : length);
}

static void print_usage(const dotptx_report *report) {
  const dotptx_usage *usage = dotptx_report_usage(report);
  const char *problem = dotptx_report_assembler_problem(report);
  if (problem)
    printf("  registers: not known: %.*s\n", headline_length(problem), problem);
  if (usage)
    printf("  registers: %u, spills: %u bytes, occupancy: %u of %u warps, limited by %s\n", usage->registers,
           usage->spill_store_bytes + usage->spill_load_bytes, usage->warps_per_sm, usage->max_warps_per_sm,
           usage->limiter);
}

static void print_report(Arena *arena, const dotptx_report *report) {
  const dotptx_target *target = dotptx_report_target(report);
  printf("%s (%s) has MMA %s\n", target->name, target->products, version_list(arena, target));
  const dotptx_dot *dot;
  for (size_t i = 0; (dot = dotptx_report_dot(report, i)); i++)
    print_dot(arena, dot);
  const dotptx_access *access;
  for (size_t i = 0; (access = dotptx_report_access(report, i)); i++)
    print_access(access);
  print_notes_and_findings(report);
  const dotptx_kernel_info *kernel = dotptx_report_kernel(report);
  if (!kernel)
    return;
  if (dotptx_report_schedule(report))
    printf("  schedule: %s\n", dotptx_report_schedule(report));
  printf("  warps: %u, stages: %u, shared memory: %u of %u bytes", kernel->num_warps, kernel->num_stages,
         kernel->shared_bytes, target->shared_bytes);
  if (kernel->tmem_columns)
    printf(", tensor memory: %u of %u columns", kernel->tmem_columns, target->tmem_columns);
  printf("\n");
  print_usage(report);
}

static void print_text(Cli *cli, dotptx_report *const *reports, size_t count) {
  if (count > 1)
    print_side_by_side(cli, reports, count);
  for (size_t i = 0; i < count; i++) {
    if (count > 1)
      printf("\n");
    print_report(cli->arena, reports[i]);
  }
}

// Several targets may refuse a kernel in the same words, which are then printed once.
static Status print_refusals(dotptx_report *const *reports, size_t count) {
  const char *last = NULL;
  (void)fflush(stdout);
  for (size_t i = 0; i < count; i++) {
    const dotptx_error *refusal = dotptx_report_refusal(reports[i]);
    if (refusal && (!last || strcmp(last, dotptx_error_message(refusal)) != 0)) {
      last = dotptx_error_message(refusal);
      (void)fprintf(stderr, "%s\n", last);
    }
  }
  return last ? STATUS_REFUSED : STATUS_DONE;
}

Status command_explain(Cli *cli) {
  Status status = open_input(cli);
  if (status)
    return status;
  if (cli->input == INPUT_PTX)
    return refuse("'%s' is PTX, and only Triton IR can be explained", cli->files.at[0]);
  cli->options.assemble_report = !cli->no_assemble;
  size_t count = cli->targets.count;
  dotptx_report **reports = NEW(cli->arena, dotptx_report *, count);
  for (size_t i = 0; i < count && !status; i++) {
    cli->options.target = cli->targets.at[i]->name;
    status =
        check(dotptx_explain(cli->compiler, cli->source.data, cli->source.size, &cli->options, &reports[i]));
  }
  if (!status) {
    (cli->json ? print_json : print_text)(cli, reports, count);
    status = print_refusals(reports, count);
  }
  for (size_t i = 0; i < count; i++)
    dotptx_report_free(reports[i]);
  return status;
}
