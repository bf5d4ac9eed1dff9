// Counts what memory accesses cost, and sums all counters by source line.
#include "Emulator/Machine/memory.h"
#include "Support/json.h"

#include <inttypes.h>
#include <stdlib.h>

enum { BANKS = 32, BANK_BYTES = 4, SECTOR_BYTES = 32, PROFILE_VERSION = 1 };

static const struct {
  const char *name, *heading;
} counters[EMU_COUNTERS] = {
    {"integer", "int"},
    {"float", "float"},
    {"convert", "cvt"},
    {"move", "mov"},
    {"control", "control"},
    {"warp", "warp"},
    {"memory", "memory"},
    {"copy", "copy"},
    {"mma", "mma"},
    {"sync", "sync"},
    {"barriers", "barriers"},
    {"shared_wavefronts", "wavefronts"},
    {"bank_conflicts", "conflicts"},
    {"global_sectors", "sectors"},
    {"global_bytes", "bytes"},
    {"copy_waits", "waits"},
    {"copies_in_flight", "in-flight"},
};

// The lanes that are first to use each unit of memory.
static uint32_t distinct_lanes(const Place places[LANES], uint32_t lanes, unsigned unit) {
  uint32_t distinct = 0;
  FOR_EACH_LANE (lane, lanes) {
    bool is_new = true;
    FOR_EACH_LANE (other, distinct)
      is_new &= places[other].address / unit != places[lane].address / unit;
    distinct |= is_new ? lane_bit(lane) : 0;
  }
  return distinct;
}

// Shared memory serves 128 bytes at a time: a whole warp of words, half a warp of 8 bytes, or a quarter
// of 16. Within such a group, each further address in one bank takes another wavefront.
SharedPasses emu_shared_passes(const Place places[LANES], uint32_t lanes, unsigned bytes) {
  SharedPasses passes = {0};
  unsigned unit = bytes < BANK_BYTES ? BANK_BYTES : bytes, group = BANKS * BANK_BYTES / unit;
  for (unsigned first = 0; first < LANES; first += group) {
    unsigned depths[BANKS] = {0}, wavefronts = 0;
    FOR_EACH_LANE (lane,
                   distinct_lanes(places, lanes & (uint32_t)low_bits(ALL_LANES, group) << first, unit)) {
      unsigned depth = ++depths[places[lane].address / unit % group];
      wavefronts = depth > wavefronts ? depth : wavefronts;
    }
    passes.wavefronts += wavefronts;
    passes.conflicts += wavefronts ? wavefronts - 1 : 0;
  }
  return passes;
}

// Where a global address would be if the buffers were laid out as the options ask.
static uint64_t counted_address(Warp *warp, uint64_t address) {
  const Launch *launch = warp->block->launch;
  if (!launch->options.count_from_buffer_starts)
    return address;
  const Region *region = emu_region_at(warp->block, address);
  return (uint64_t)(region - launch->regions) * EMU_HIGHEST_ADDRESS + (address - region->address);
}

static uint64_t sectors_of(Warp *warp, const Place places[LANES], uint32_t lanes) {
  Place counted[LANES];
  FOR_EACH_LANE (lane, lanes)
    counted[lane].address = counted_address(warp, places[lane].address);
  return (uint64_t)__builtin_popcount(distinct_lanes(counted, lanes, SECTOR_BYTES));
}

void emu_count_accesses(Warp *warp, const Place places[LANES], uint32_t lanes, unsigned bytes) {
  if (!warp->block->counts)
    return;
  uint32_t shared = 0, global = 0;
  FOR_EACH_LANE (lane, lanes) {
    shared |= places[lane].space == SPACE_SHARED ? lane_bit(lane) : 0;
    global |= places[lane].space == SPACE_GLOBAL ? lane_bit(lane) : 0;
  }
  SharedPasses passes = shared ? emu_shared_passes(places, shared, bytes) : (SharedPasses){0};
  emu_count(warp, EMU_COUNT_SHARED_WAVEFRONTS, passes.wavefronts);
  emu_count(warp, EMU_COUNT_BANK_CONFLICTS, passes.conflicts);
  emu_count(warp, EMU_COUNT_GLOBAL_SECTORS, sectors_of(warp, places, global));
  emu_count(warp, EMU_COUNT_GLOBAL_BYTES,
            (uint64_t)__builtin_popcount(distinct_lanes(places, global, bytes)) * bytes);
}

void emu_count_global_run(Warp *warp, uint64_t address, uint64_t bytes) {
  if (!warp->block->counts || !bytes)
    return;
  emu_count(warp, EMU_COUNT_GLOBAL_SECTORS,
            round_up(counted_address(warp, address) % SECTOR_BYTES + bytes, SECTOR_BYTES) / SECTOR_BYTES);
  emu_count(warp, EMU_COUNT_GLOBAL_BYTES, bytes);
}

static int compare_lines(const void *left, const void *right) {
  const EmuLine *a = left, *b = right;
  int by_file = strcmp(a->file, b->file);
  return by_file ? by_file : (a->line > b->line) - (a->line < b->line);
}

static void add_counts(uint64_t *sums, const uint64_t *counts) {
  for (size_t i = 0; i < EMU_COUNTERS; i++)
    sums[i] += counts[i];
}

void emu_collect_lines(Arena *arena, const EmuModule *module, Counts *counts, EmuResult *result) {
  EmuLine *lines = NEW(arena, EmuLine, module->code.count);
  size_t count = 0;
  for (size_t pc = 0; pc < module->code.count; pc++) {
    const Instr *in = &module->code.at[pc];
    if (counts[pc][in->counter]) {
      const char *file = emu_source_file(module, in);
      lines[count] = (EmuLine){.file = file ? file : module->file, .line = file ? in->source_line : in->line};
      add_counts(lines[count++].counts, counts[pc]);
    }
  }
  qsort(lines, count, sizeof *lines, compare_lines);
  for (size_t i = 0; i < count; i++) {
    if (result->line_count && compare_lines(&lines[result->line_count - 1], &lines[i]) == 0)
      add_counts(lines[result->line_count - 1].counts, lines[i].counts);
    else
      lines[result->line_count++] = lines[i];
  }
  result->lines = lines;
}

static EmuLine total_of(const EmuResult *result) {
  EmuLine total = {0};
  for (size_t i = 0; i < result->line_count; i++)
    add_counts(total.counts, result->lines[i].counts);
  return total;
}

// A column is as wide as its total, and is left out if that is zero. Without `counts`, this adds the
// headings.
static void add_row(Text *text, const EmuLine *total, const uint64_t *counts, const char *label) {
  for (size_t i = 0; i < EMU_COUNTERS; i++) {
    if (!total->counts[i])
      continue;
    size_t digits = strlen(arena_format(text->arena, "%" PRIu64, total->counts[i])),
           letters = strlen(counters[i].heading);
    const char *cell = !counts     ? counters[i].heading
                       : counts[i] ? arena_format(text->arena, "%" PRIu64, counts[i])
                                   : ".";
    text_printf(text, "%*s  ", (int)(digits > letters ? digits : letters), cell);
  }
  text_printf(text, "%s\n", label);
}

const char *emu_profile_table(Arena *arena, const EmuResult *result) {
  Text text = {.arena = arena};
  EmuLine total = total_of(result);
  add_row(&text, &total, NULL, "line");
  for (const EmuLine *line = result->lines; line < result->lines + result->line_count; line++)
    add_row(&text, &total, line->counts, arena_format(arena, "%s:%u", line->file, line->line));
  add_row(&text, &total, total.counts, "total");
  return text_chars(&text);
}

static json_t *add_counters(json_t *json, const uint64_t *counts) {
  for (size_t i = 0; i < EMU_COUNTERS; i++)
    JSON_ADD(json, {counters[i].name, json_integer((json_int_t)counts[i])});
  return json;
}

const char *emu_profile_json(Arena *arena, const EmuResult *result) {
  json_t *lines = json_array();
  for (const EmuLine *line = result->lines; line < result->lines + result->line_count; line++) {
    json_t *place = JSON_OBJECT({"file", json_text(line->file)}, {"line", json_integer(line->line)});
    json_array_append_new(lines, add_counters(place, line->counts));
  }
  EmuLine total = total_of(result);
  return json_finish(arena,
                     JSON_OBJECT({"version", json_integer(PROFILE_VERSION)},
                                 {"total", add_counters(json_object(), total.counts)}, {"lines", lines}));
}
