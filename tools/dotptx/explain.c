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
  json_t *json = JSON_OBJECT({"target", json_text(target->name)}, {"versions", versions_json(target)},
                             {"dots", dots}, {"notes", notes});
  const dotptx_kernel_info *kernel = dotptx_report_kernel(report);
  if (!kernel)
    return JSON_ADD(json, {"error", json_text(dotptx_error_message(dotptx_report_refusal(report)))});
  return JSON_ADD(json, {"num_warps", json_integer(kernel->num_warps)},
                  {"num_stages", json_integer(kernel->num_stages)},
                  {"shared_bytes", json_integer(kernel->shared_bytes)},
                  {"tmem_columns", json_integer(kernel->tmem_columns)});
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

static void print_side_by_side(Cli *cli, dotptx_report *const *reports, size_t count) {
  Table table = {.arena = cli->arena, .columns = count + 1};
  table_add(&table, "dot");
  for (size_t i = 0; i < count; i++)
    table_add(&table, "%s", dotptx_report_target(reports[i])->name);
  // A target that refuses the kernel may not have reached every dot.
  for (size_t row = 0, i = 0; i < count; i++)
    for (const dotptx_dot *dot; (dot = dotptx_report_dot(reports[i], row)); row++)
      add_dot_row(&table, reports, count, row, dot);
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

static void print_report(Arena *arena, const dotptx_report *report) {
  const dotptx_target *target = dotptx_report_target(report);
  printf("%s (%s) has MMA %s\n", target->name, target->products, version_list(arena, target));
  const dotptx_dot *dot;
  for (size_t i = 0; (dot = dotptx_report_dot(report, i)); i++)
    print_dot(arena, dot);
  const dotptx_note *note;
  for (size_t i = 0; (note = dotptx_report_note(report, i)); i++)
    printf("  %s%s%s\n", note->location, *note->location ? ": " : "", note->text);
  const dotptx_kernel_info *kernel = dotptx_report_kernel(report);
  if (!kernel)
    return;
  printf("  warps: %u, stages: %u, shared memory: %u of %u bytes", kernel->num_warps, kernel->num_stages,
         kernel->shared_bytes, target->shared_bytes);
  if (kernel->tmem_columns)
    printf(", tensor memory: %u of %u columns", kernel->tmem_columns, target->tmem_columns);
  printf("\n");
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
