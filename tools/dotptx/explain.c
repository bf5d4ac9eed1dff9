#include "cli.h"

#include <stdio.h>

void write_dot_fields(Json *json, const dotptx_dot *dot) {
  json_string(json, "description", dot->description);
  json_integer(json, "version", dot->version);
  json_string(json, "instruction", dot->instruction);
  json_open(json, "rejected", '[');
  for (size_t i = 0; i < dot->rejected_count; i++) {
    json_open(json, NULL, '{');
    json_integer(json, "version", dot->rejected[i].version);
    json_string(json, "reason", dot->rejected[i].reason);
    json_close(json, '}');
  }
  json_close(json, ']');
  json_strings(json, "steps", dot->steps, dot->step_count);
  json_string(json, "suggestion", dot->suggestion);
}

static void write_report(Json *json, const dotptx_report *report) {
  json_open(json, NULL, '{');
  json_string(json, "target", dotptx_report_target(report)->name);
  write_versions(json, dotptx_report_target(report));
  json_open(json, "dots", '[');
  const dotptx_dot *dot;
  for (size_t i = 0; (dot = dotptx_report_dot(report, i)); i++) {
    json_open(json, NULL, '{');
    json_string(json, "location", dot->location);
    write_dot_fields(json, dot);
    json_close(json, '}');
  }
  json_close(json, ']');
  json_open(json, "notes", '[');
  const dotptx_note *note;
  for (size_t i = 0; (note = dotptx_report_note(report, i)); i++) {
    json_open(json, NULL, '{');
    json_string(json, "location", note->location);
    json_string(json, "text", note->text);
    json_close(json, '}');
  }
  json_close(json, ']');
  const dotptx_kernel_info *kernel = dotptx_report_kernel(report);
  if (kernel) {
    json_integer(json, "num_warps", kernel->num_warps);
    json_integer(json, "num_stages", kernel->num_stages);
    json_integer(json, "shared_bytes", kernel->shared_bytes);
    json_integer(json, "tmem_columns", kernel->tmem_columns);
  } else {
    json_string(json, "error", dotptx_error_message(dotptx_report_refusal(report)));
  }
  json_close(json, '}');
}

static void print_json(Cli *cli, dotptx_report *const *reports, size_t count) {
  Json json = {.text.arena = cli->arena};
  if (count > 1)
    json_open(&json, NULL, '[');
  for (size_t i = 0; i < count; i++)
    write_report(&json, reports[i]);
  if (count > 1)
    json_close(&json, ']');
  write_text(cli, "-", json.text.chars);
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
