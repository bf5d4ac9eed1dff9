// `dotptx targets --support`: what each type of dot gets on each target, found by explaining a small kernel.
#include "cli.h"

#include <stdio.h>

typedef struct {
  const char *name;
  const char *a, *b, *acc;
  const char *precision;                   // Of a tt.dot on f32.
  const char *format_a, *format_b, *scale; // Of a tt.dot_scaled.
  unsigned k, scale_block;
} DotType;

static const DotType dot_types[] = {
    {"fp16", "f16", "f16", "f32", .k = 32},
    {"fp16 into fp16", "f16", "f16", "f16", .k = 32},
    {"bf16", "bf16", "bf16", "f32", .k = 32},
    {"tf32", "f32", "f32", "f32", "tf32", .k = 32},
    {"tf32x3", "f32", "f32", "f32", "tf32x3", .k = 16},
    {"bf16x3", "f32", "f32", "f32", "bf16x3", .k = 16},
    {"fp32 (IEEE)", "f32", "f32", "f32", "ieee", .k = 16},
    {"fp64", "f64", "f64", "f64", .k = 16},
    {"int8", "i8", "i8", "i32", .k = 64},
    {"e4m3", "f8E4M3FN", "f8E4M3FN", "f32", .k = 64},
    {"e5m2", "f8E5M2", "f8E5M2", "f32", .k = 64},
    {"e4m3 x e5m2", "f8E4M3FN", "f8E5M2", "f32", .k = 64},
    {"mxfp8", "f8E4M3FN", "f8E4M3FN", "f32", NULL, "e4m3", "e4m3", "i8", .k = 128, .scale_block = 32},
    {"mxfp4", "i8", "i8", "f32", NULL, "e2m1", "e2m1", "i8", .k = 128, .scale_block = 32},
    {"nvfp4", "i8", "i8", "f32", NULL, "e2m1", "e2m1", "f8E4M3FN", .k = 128, .scale_block = 16},
    {"mxfp8 x mxfp4", "f8E4M3FN", "i8", "f32", NULL, "e4m3", "e2m1", "i8", .k = 128, .scale_block = 32},
};

enum { TILE_M = 128, TILE_N = 128 };

// Loads %<name> from the dense array at %<name>_base, and returns its type. Triton would keep B with K
// contiguous where that matters, so with `by_columns` it does.
static const char *load_tile(Text *ir, char name, const char *element, unsigned rows, unsigned columns,
                             bool by_columns) {
  const char *shape =
      arena_format(ir->arena, "%ux%u", by_columns ? columns : rows, by_columns ? rows : columns);
  const char *loaded = arena_format(ir->arena, "tensor<%sx%s>", shape, element);
  const char *pointers = arena_format(ir->arena, "tensor<%sx!tt.ptr<%s>>", shape, element);
  unsigned count = rows * columns;
  text_printf(ir, "%%%c0 = tt.make_range {start = 0 : i32, end = %u : i32} : tensor<%uxi32>\n", name, count,
              count);
  text_printf(ir, "%%%c1 = tt.reshape %%%c0 : tensor<%uxi32> -> tensor<%sxi32>\n", name, name, count, shape);
  text_printf(ir, "%%%c2 = tt.splat %%%c_base : !tt.ptr<%s> -> %s\n", name, name, element, pointers);
  text_printf(ir, "%%%c3 = tt.addptr %%%c2, %%%c1 : %s, tensor<%sxi32>\n", name, name, name, pointers, shape);
  text_printf(ir, "%%%c%s = tt.load %%%c3 : %s\n", name, by_columns ? "4" : "", name, pointers);
  const char *type = arena_format(ir->arena, "tensor<%ux%ux%s>", rows, columns, element);
  if (by_columns)
    text_printf(ir, "%%%c = tt.trans %%%c4 {order = array<i32: 1, 0>} : %s -> %s\n", name, name, loaded,
                type);
  return type;
}

static unsigned stored_k(const DotType *dot, const char *format) {
  return format && strcmp(format, "e2m1") == 0 ? dot->k / 2 : dot->k;
}

static const char *kernel_for(Arena *arena, const DotType *dot) {
  Text ir = {.arena = arena};
  const char *const elements[] = {dot->a, dot->b, dot->acc, dot->scale, dot->scale};
  text_printf(&ir, "tt.func public @dot(");
  for (size_t i = 0; i < COUNT_OF(elements) && elements[i]; i++)
    text_printf(&ir, "%s%%%c_base: !tt.ptr<%s> {tt.divisibility = 16 : i32}", i ? ", " : "", "abcst"[i],
                elements[i]);
  text_printf(&ir, ") {\n");
  const char *a = load_tile(&ir, 'a', dot->a, TILE_M, stored_k(dot, dot->format_a), false);
  const char *b = load_tile(&ir, 'b', dot->b, stored_k(dot, dot->format_b), TILE_N, true);
  const char *c = load_tile(&ir, 'c', dot->acc, TILE_M, TILE_N, false);
  if (dot->scale) {
    const char *s = load_tile(&ir, 's', dot->scale, TILE_M, dot->k / dot->scale_block, false);
    const char *t = load_tile(&ir, 't', dot->scale, TILE_N, dot->k / dot->scale_block, false);
    text_printf(&ir,
                "%%d = tt.dot_scaled %%a scale %%s, %%b scale %%t, %%c lhs = %s rhs = %s {fastMath = false} "
                ": %s, %s * %s, %s -> %s\n",
                dot->format_a, dot->format_b, a, s, b, t, c);
  } else {
    text_printf(&ir,
                "%%d = tt.dot %%a, %%b, %%c, inputPrecision = %s {maxNumImpreciseAcc = 1073741824 : i32} "
                ": %s * %s -> %s\n",
                dot->precision ? dot->precision : "tf32", a, b, c);
  }
  text_printf(&ir, "tt.store %%c3, %%d : tensor<%dx%dx!tt.ptr<%s>>\ntt.return\n}\n", TILE_M, TILE_N,
              dot->acc);
  return ir.chars;
}

static Status add_cell(Cli *cli, const DotType *type, const dotptx_target *target, Table *table,
                       json_t *cells) {
  const char *ir = kernel_for(cli->arena, type);
  dotptx_options options = {.size = sizeof options, .target = target->name, .num_warps = 8};
  dotptx_report *report;
  if (check(dotptx_explain(cli->compiler, ir, strlen(ir), &options, &report)))
    return STATUS_REFUSED;
  const dotptx_error *refusal = dotptx_report_refusal(report);
  const dotptx_dot *dot = refusal ? NULL : dotptx_report_dot(report, 0);
  json_t *json = JSON_OBJECT({"type", json_text(type->name)}, {"target", json_text(target->name)});
  if (dot) {
    table_add(table, "%s%s", version_name(cli->arena, dot->version), dot->step_count ? "+" : "");
    add_dot_fields(json, dot);
  } else {
    table_add(table, "no");
    JSON_ADD(json, {"error", json_text(refusal ? dotptx_error_message(refusal) : NULL)});
  }
  json_array_append_new(cells, json);
  dotptx_report_free(report);
  return STATUS_DONE;
}

Status command_support(Cli *cli) {
  Table table = {.arena = cli->arena};
  table_add(&table, "dot");
  FOR_EACH (target, cli->targets)
    table_add(&table, "%s", target->name + strlen("sm_"));
  table.columns = table.cells.count;
  json_t *cells = json_array();
  Status status = STATUS_DONE;
  for (const DotType *type = dot_types; type < dot_types + COUNT_OF(dot_types); type++) {
    table_add(&table, "%s", type->name);
    for (size_t i = 0; i < cli->targets.count && !status; i++)
      status = add_cell(cli, type, cli->targets.at[i], &table, cells);
  }
  const char *json = json_finish(cli->arena, cells);
  if (status)
    return status;
  if (cli->json)
    return write_text(cli, "-", json);
  table_print(&table, true);
  printf("\n+ after a widening or another step, which `dotptx targets --support --json` names.\n");
  return STATUS_DONE;
}
