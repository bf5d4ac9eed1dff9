// Follows values through shared memory. An index may pass through it, but so does nearly all the data, so
// to run every store would be to run the whole kernel. Instead each word remembers whether its last store was
// skipped. If something that matters reads such a word, that store joins the slice, and the run starts again.
#include "Emulator/Trace/tracer.h"

enum { WORD_BYTES = 4 };

// For each word, one more than the place of the skipped store, or zero. NULL outside shared memory.
static uint32_t *writers_at(const Warp *warp, Place place, uint32_t bytes) {
  const Launch *launch = warp->cluster->launch;
  if (place.space != SPACE_SHARED || place.address + bytes > launch->shared_end)
    return NULL;
  size_t offset = place.owner->rank * round_up(launch->shared_end, WORD_BYTES) + place.address;
  return &tracer_of(warp)->shared_writers[offset / WORD_BYTES];
}

void trace_note_shared_write(Warp *warp, Place place, uint32_t bytes) {
  const Tracer *tracer = tracer_of(warp);
  uint32_t pc = origin_of(warp), *writers = tracer->shared_writers ? writers_at(warp, place, bytes) : NULL;
  uint32_t mark = tracer->slice->runs[pc] ? 0 : pc + 1;
  if (!mark && bytes < WORD_BYTES) // The rest of the word may still be missing.
    return;
  for (uint32_t word = 0; writers && word * WORD_BYTES < bytes; word++)
    writers[word] = mark;
}

void trace_shared_write(Warp *warp, const Instr *in) {
  bool is_copy = tracer_of(warp)->listing->ops[origin_of(warp)].kind == EMU_OP_COPY;
  uint32_t bytes = trace_access_bytes(in);
  FOR_EACH_LANE (lane, trace_access_lanes(warp))
    trace_note_shared_write(
        warp, trace_place(warp, &in->addresses[0], is_copy ? SPACE_SHARED : in->space, lane), bytes);
}

// One tensor takes many stores, which stand together. To find them one by one would take a run for each.
static void run_with_its_like(Tracer *tracer, uint32_t writer) {
  const EmuOp *ops = tracer->listing->ops, *found = &ops[writer];
  for (uint32_t pc = 0; pc < found->segment_end; pc++)
    if (ops[pc].segment_end == found->segment_end && ops[pc].line == found->line &&
        strcmp(ops[pc].opcode, found->opcode) == 0)
      slice_add(tracer->slice, pc);
  tracer->slice_has_grown = true;
}

void trace_shared_read(Warp *warp, const Instr *in) {
  Tracer *tracer = tracer_of(warp);
  bool edits_map = tracer->listing->ops[origin_of(warp)].kind == EMU_OP_MAP_EDIT;
  uint32_t bytes = edits_map ? EMU_TENSOR_MAP_BYTES : trace_access_bytes(in);
  FOR_EACH_LANE (lane, trace_access_lanes(warp)) {
    const uint32_t *writers = writers_at(warp, trace_place(warp, &in->addresses[0], in->space, lane), bytes);
    for (uint32_t word = 0; writers && word * WORD_BYTES < bytes; word++)
      if (writers[word] && !tracer->slice->runs[writers[word] - 1])
        run_with_its_like(tracer, writers[word] - 1);
  }
  if (tracer->slice_has_grown)
    warp->cluster->fault = "the slice has grown";
}
