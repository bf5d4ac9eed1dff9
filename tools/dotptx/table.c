#include "cli.h"

#include <stdio.h>

Table table_new(Arena *arena, const char *const *headings, size_t count) {
  Table table = {.arena = arena, .columns = count};
  for (size_t i = 0; i < count; i++)
    PUSH(arena, table.cells, headings[i]);
  return table;
}

void table_add(Table *table, const char *format, ...) {
  va_list args;
  va_start(args, format);
  const char *cell = arena_vformat(table->arena, format, args);
  va_end(args);
  PUSH(table->arena, table->cells, cell);
}

// In characters of UTF-8.
static int width_of(const char *cell) {
  int width = 0;
  for (; *cell; cell++)
    width += (*cell & 0xc0) != 0x80;
  return width;
}

static void print_rule(const Table *table, const int *widths) {
  for (size_t column = 0; column < table->columns; column++) {
    putchar('|');
    for (int i = 0; i < widths[column] + 2; i++)
      putchar('-');
  }
  puts("|");
}

void table_print(const Table *table, bool as_markdown) {
  int *widths = NEW(table->arena, int, table->columns);
  for (size_t i = 0; i < table->cells.count; i++)
    if (widths[i % table->columns] < width_of(table->cells.at[i]))
      widths[i % table->columns] = width_of(table->cells.at[i]);
  for (size_t i = 0; i < table->cells.count; i++) {
    const char *cell = table->cells.at[i];
    bool ends_row = (i + 1) % table->columns == 0;
    int padding = widths[i % table->columns] - width_of(cell);
    if (as_markdown)
      printf("| %s%*s %s", cell, padding, "", ends_row ? "|\n" : "");
    else
      printf("%s%*s", cell, ends_row ? 0 : padding + 2, ends_row ? "\n" : "");
    if (as_markdown && i + 1 == table->columns)
      print_rule(table, widths);
  }
}
