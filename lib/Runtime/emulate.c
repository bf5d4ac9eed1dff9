#include "Runtime/launch.h"
#include "Target/cards.h"
#include "Target/occupancy.h"
#include "Target/public.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_SCRATCH_BYTES = 512 << 20, MAX_BLOCKS = 1 << 24 };

static dotptx_error *refuse_waiver(Arena *arena, const char *name) {
  size_t count;
  const EmuWaiver *waivers = emu_waivers(&count);
  Text text = {.arena = arena};
  for (size_t i = 0; i < count; i++)
    text_printf(&text, "\n  %s: %s", waivers[i].name, waivers[i].reason);
  return error_new(DOTPTX_BAD_INPUT, "'%s' is not a check that can be waived; those are:%s", name,
                   text.chars);
}

// `mask` comes in with the default waivers.
static dotptx_error *read_waivers(Arena *arena, const char *names, uint32_t *mask) {
  size_t count;
  const EmuWaiver *waivers = emu_waivers(&count);
  uint32_t defaults = *mask;
  *mask = 0;
  char *rest = copy_string(arena, names);
  for (const char *name; (name = strsep(&rest, ","));) {
    size_t index = 0;
    while (index < count && strcmp(name, waivers[index].name) != 0)
      index++;
    if (index < count)
      *mask |= UINT32_C(1) << index;
    else if (strcmp(name, "default") == 0)
      *mask |= defaults;
    else if (strcmp(name, "gluon") == 0)
      *mask |= defaults & ~emu_waivers_left_to_authors();
    else if (strcmp(name, "all") == 0)
      *mask = (uint32_t)((UINT64_C(1) << count) - 1);
    else if (strcmp(name, "none") == 0)
      *mask = 0;
    else
      return refuse_waiver(arena, name);
  }
  return NULL;
}

static dotptx_error *check_residency(const Launch *launch, const EmuLaunch *run) {
  const dotptx_kernel_info *info = &launch->data->info;
  enum { WARP_SIZE = 32 };
  BlockDemand demand = {.warps = (run->block[0] * run->block[1] * run->block[2] + WARP_SIZE - 1) / WARP_SIZE,
                        .registers_per_thread = launch->request->registers,
                        .shared_bytes = run->dynamic_shared_bytes + run->kernel->static_shared_bytes,
                        .tmem_columns = info->tmem_columns};
  Occupancy each = target_occupancy(target_parse(info->target->name), demand);
  uint64_t blocks = (uint64_t)run->grid[0] * run->grid[1] * run->grid[2];
  if (blocks <= (uint64_t)each.blocks * run->options.multiprocessors)
    return NULL;
  return error_new(DOTPTX_FAULT,
                   "the cooperative grid of %s has %" PRIu64
                   " blocks, which cannot all be resident: each of the "
                   "emulator's %u multiprocessors holds %u, limited by %s",
                   info->name, blocks, run->options.multiprocessors, each.blocks, each.limiter);
}

// The gaps are wider than a 32-bit index of 8-byte elements can reach, so a stray access hits no buffer.
static EmuBuffer *place_buffers(Launch *launch) {
  const uint64_t gap = UINT64_C(1) << 36;
  EmuBuffer *placed = NEW(launch->arena, EmuBuffer, launch->buffer_count);
  uint64_t next = gap;
  for (size_t i = 0; i < launch->buffer_count; i++) {
    Buffer *buffer = &launch->buffers[i];
    bool stays = launch->request->host_addresses && buffer->bytes && !buffer->is_ours;
    buffer->address = stays ? (uintptr_t)buffer->data : next + buffer->misalignment;
    placed[i] = (EmuBuffer){buffer->name, buffer->address, buffer->data, buffer->bytes, buffer->in_slice};
    next += (buffer->bytes / gap + 1) * gap;
  }
  return placed;
}

static dotptx_error *add_scratch(Launch *launch) {
  if (!launch->scratch_bytes)
    return NULL;
  void *memory = launch->scratch_bytes <= MAX_SCRATCH_BYTES ? calloc(launch->scratch_bytes, 1) : NULL;
  if (!memory)
    return error_new(DOTPTX_BAD_INPUT,
                     "so large a grid needs %zu bytes of scratch memory, and the emulator's limit is %d MiB",
                     launch->scratch_bytes, MAX_SCRATCH_BYTES >> 20);
  arena_adopt(launch->arena, memory);
  Buffer *buffer = &launch->buffers[launch->buffer_count++];
  *buffer = (Buffer){.name = "scratch", .data = memory, .bytes = launch->scratch_bytes};
  // The kernel wants more alignment than malloc gives, so its address is made up even among host addresses.
  buffer->is_ours = true;
  launch_scratch_slot(launch)->buffer = buffer;
  return NULL;
}

static uint32_t count_multiprocessors(const Launch *launch) {
  if (launch->request->multiprocessors)
    return launch->request->multiprocessors;
  const Card *card = card_of_target(target_row(launch->data->info.target));
  return card ? card->multiprocessors : EMU_DEFAULT_MULTIPROCESSORS;
}

dotptx_error *launch_for_emulator(Launch *launch, const EmuModule *module, EmuLaunch *out) {
  static const EmuSchedule schedules[] = {[DOTPTX_SCHEDULE_LATE] = EMU_SCHEDULE_LATE,
                                          [DOTPTX_SCHEDULE_EARLY] = EMU_SCHEDULE_EARLY,
                                          [DOTPTX_SCHEDULE_MIXED] = EMU_SCHEDULE_MIXED};
  const dotptx_launch *request = launch->request;
  if ((size_t)request->schedule >= COUNT_OF(schedules))
    return error_new(DOTPTX_BAD_INPUT, "the schedule is unknown");
  dotptx_error *error = add_scratch(launch);
  if (error)
    return error;
  EmuArgument *arguments = NEW(launch->arena, EmuArgument, launch->slot_count);
  EmuLaunch run = {.dynamic_shared_bytes = launch->data->info.shared_bytes,
                   .arguments = arguments,
                   .argument_count = launch->slot_count,
                   .buffers = place_buffers(launch),
                   .buffer_count = launch->buffer_count,
                   .options = {.no_checks = request->no_checks,
                               .profile = request->profile,
                               .waivers = emu_default_waivers(module),
                               .schedule = schedules[request->schedule],
                               .seed = request->seed,
                               .max_steps = request->max_steps,
                               .threads = request->threads,
                               .multiprocessors = count_multiprocessors(launch),
                               .shared_limit_bytes = launch->data->info.target->shared_bytes,
                               .sm = (uint32_t)launch->data->info.target->compute_capability,
                               .unwritten_word = request->unwritten_word,
                               .count_from_buffer_starts = request->count_from_buffer_starts,
                               .stop = request->stop,
                               .progress = request->progress,
                               .print = request->print,
                               .context = request->context}};
  memcpy(run.grid, launch->grid, sizeof run.grid);
  memcpy(run.block, launch->data->info.block, sizeof run.block);
  for (size_t i = 0; i < emu_kernel_count(module); i++)
    if (strcmp(emu_kernel(module, i)->name, launch->data->info.name) == 0)
      run.kernel = emu_kernel(module, i);
  if (!run.kernel)
    return error_new(DOTPTX_BAD_INPUT, "the PTX has no kernel named %s", launch->data->info.name);

  void **values;
  if ((error = launch_pack(launch, emu_encode_tensor_map, &values)) ||
      (request->waive && (error = read_waivers(launch->arena, request->waive, &run.options.waivers))))
    return error;
  for (size_t i = 0; i < launch->slot_count; i++)
    arguments[i] = (EmuArgument){values[i], launch->slots[i].bytes};
  *out = run;
  return NULL;
}

dotptx_error *launch_emulate(Launch *launch, const EmuModule *module, dotptx_result *result) {
  const dotptx_launch *request = launch->request;
  uint64_t blocks = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
  if (blocks > MAX_BLOCKS)
    return error_new(DOTPTX_BAD_INPUT, "the grid has %" PRIu64 " blocks, and the emulator's limit is %d",
                     blocks, MAX_BLOCKS);
  EmuLaunch run = {0};
  dotptx_error *error = launch_for_emulator(launch, module, &run);
  if (error || (request->cooperative && (error = check_residency(launch, &run))))
    return error;
  EmuResult outcome = {0};
  emu_launch(launch->arena, module, &run, &outcome);
  if (outcome.error)
    return error_located(DOTPTX_FAULT, "%s", outcome.error);
  if (request->profile && result) {
    result->profile_table = emu_profile_table(&result->arena, &outcome);
    result->profile_json = emu_profile_json(&result->arena, &outcome);
  }
  return NULL;
}
