// Looks at many clusters cheaply, to learn how their work differs and which of them read the same bytes.
//
// It runs one thread of each, and the lanes of one warp stand for that thread in 32 clusters. That works as
// long as no branch or address depends on other threads; a shuffle is taken to share what is uniform already.
#include "Emulator/Copy/copy.h"
#include "Emulator/Run/run.h"
#include "Emulator/Scalar/scalar.h"
#include "Emulator/Trace/tracer.h"

enum { MOST_STEPS = 150000 }; // After these, no further clusters are started.
#define NO_GOAL UINT32_MAX

typedef struct {
  const Listing *listing;
  uint32_t thread; // Counted through the cluster.
  Work work[LANES];
  uint64_t starts[LANES], map_keys[LANES];
} Survey;

static Survey *survey_of(const Warp *warp) { return excerpt_of(warp)->user; }

static void add_work(Warp *warp, const Instr *in) {
  (void)in;
  Survey *survey = survey_of(warp);
  uint32_t pc = origin_of(warp), length = survey->listing->ops[pc].segment_end - pc;
  for (unsigned lane = 0; lane < LANES; lane++)
    survey->work[lane].instructions += warp->active >> lane & 1 ? length : 0;
}

static void add_access(Warp *warp, const Instr *in) {
  Survey *survey = survey_of(warp);
  FOR_EACH_LANE (lane, warp->active)
    survey->work[lane].accesses += !in->src_count || emu_copied_bytes(warp, in, lane) ? 1 : 0;
}

static void write_everywhere(Warp *warp, Reg reg, uint64_t value) {
  FOR_EACH_LANE (lane, warp->active)
    warp->regs[reg][lane] = value;
}

static void keep_own_value(Warp *warp, const Instr *in) {
  emu_write(warp, in->dst[0], source(warp, in, 0));
  write_everywhere(warp, in->dst[1], true);
}

static void elect_first_lane(Warp *warp, const Instr *in) {
  write_everywhere(warp, in->dst[0], 0);
  write_everywhere(warp, in->dst[1], survey_of(warp)->thread % LANES == 0);
}

static void succeed(Warp *warp, const Instr *in) { write_everywhere(warp, in->dst[0], true); }

// A block that swaps a value in, as it does to take a lock, finds what the launch began with.
static void read_without_swapping(Warp *warp, const Instr *in) {
  Place places[LANES];
  if (!emu_locate_lanes(warp, in, false, places))
    return;
  FOR_EACH_LANE (lane, warp->active) {
    uint64_t found = 0;
    memcpy(&found, places[lane].bytes, in->count);
    destination(warp, in, 0)[lane] = found;
  }
}

static bool swaps_global_word(const Instr *in) {
  return in->mode == ATOMIC_EXCH && in->space == SPACE_GLOBAL && in->count <= sizeof(uint64_t);
}

// A map that a block makes for itself is told from others by the addresses that the block has put into maps.
static void note_map_address(Warp *warp, const Instr *in) {
  uint64_t *keys = survey_of(warp)->map_keys;
  FOR_EACH_LANE (lane, warp->active)
    keys[lane] = keys[lane] * 31 + source(warp, in, 0)[lane];
}

static void note_start_and_end(Warp *warp, const Instr *in) {
  Survey *survey = survey_of(warp);
  const Address *operand = trace_global_operand(in, survey->listing->ops[origin_of(warp)].kind);
  bool has_map = emu_opcode_is(in->opcode, "cp.tensor");
  FOR_EACH_LANE (lane, warp->active)
    survey->starts[lane] =
        has_map ? trace_box_key(warp, lane, survey->map_keys[lane]) : address_of(warp, operand, lane);
  emu_exit_lanes(warp, warp->active);
}

static bool sets_map_address(const EmuOp *op) {
  return op->kind == EMU_OP_MAP_EDIT && emu_opcode_is(op->opcode, "tensormap.global_address");
}

// Returns false if the instruction needs the rest of the block.
static bool add_instruction(Excerpt *excerpt, uint32_t pc) {
  const Instr *in = &excerpt->listing->code[pc];
  switch (excerpt->listing->ops[pc].kind) {
  case EMU_OP_SHUFFLE: excerpt_give_results(excerpt, pc, keep_own_value); return true;
  case EMU_OP_ELECT: excerpt_give_results(excerpt, pc, elect_first_lane); return true;
  case EMU_OP_TEST: excerpt_give_results(excerpt, pc, succeed); return true;
  case EMU_OP_MMA:
  case EMU_OP_WGMMA:
  case EMU_OP_TENSOR_ACCESS: excerpt_give_results(excerpt, pc, give_zeros); return true;
  case EMU_OP_LANEWISE:
  case EMU_OP_BRANCH: excerpt_copy(excerpt, pc); return true;
  case EMU_OP_LOAD:
    excerpt_copy(excerpt, pc);
    return !may_read_shared(excerpt->listing, pc) && !(in->flags & FLAG_STRONG);
  case EMU_OP_ATOMIC:
    if (swaps_global_word(in))
      excerpt_give_results(excerpt, pc, read_without_swapping);
    return swaps_global_word(in);
  case EMU_OP_STORE: excerpt_copy(excerpt, pc); return in->space == SPACE_LOCAL || in->space == SPACE_PARAM;
  default: return false;
  }
}

// A survey looks either for the address at which each lane reaches `goal`, or with NO_GOAL for its work.
static Execute *observer_of(const Listing *listing, uint32_t pc, uint32_t goal) {
  if (goal == NO_GOAL)
    return trace_is_global_access(listing, pc) ? add_access : NULL;
  if (pc == goal)
    return note_start_and_end;
  return sets_map_address(&listing->ops[pc]) ? note_map_address : NULL;
}

// Only those of a copy or of an edit of a map matter, and not the data that a store writes.
static uint32_t observed_sources(const Listing *listing, uint32_t pc) {
  EmuOpKind kind = listing->ops[pc].kind;
  return kind == EMU_OP_COPY || kind == EMU_OP_BULK_LOAD || kind == EMU_OP_MAP_EDIT
             ? listing->code[pc].src_count
             : 0;
}

static Slice slice_of_survey(Arena *arena, const Listing *listing, uint32_t goal) {
  Slice slice = slice_of_branches(arena, listing, WITHOUT_STRONG_WRITES);
  for (uint32_t pc = 0; pc < listing->count; pc++) {
    const Instr *in = &listing->code[pc];
    if (!observer_of(listing, pc, goal))
      continue;
    slice_add_register(&slice, goal == NO_GOAL ? in->guard : REG_SINK);
    // A box is known by its coordinates, wherever its map lies.
    bool needs_address = pc == goal && !emu_opcode_is(in->opcode, "cp.tensor");
    slice_add_register(&slice,
                       needs_address ? trace_global_operand(in, listing->ops[pc].kind)->base : REG_SINK);
    for (uint32_t i = 0; i < observed_sources(listing, pc); i++)
      slice_add_register(&slice, in->src[i]);
  }
  return slice;
}

// Returns NULL if the kernel cannot be surveyed.
static Excerpt *make_excerpt(Arena *arena, const Tracer *traced, Survey *survey, uint32_t goal) {
  const Listing *listing = traced->listing;
  Slice slice = slice_of_survey(arena, listing, goal);
  Excerpt *excerpt = excerpt_new(arena, listing, survey);
  for (uint32_t pc = 0; pc < listing->count; pc++) {
    if (starts_segment(listing, pc))
      excerpt_start_segment(excerpt, pc, add_work);
    Execute *observer = observer_of(listing, pc, goal);
    if (observer) {
      Instr *in = excerpt_stand_in(excerpt, pc, observer, observed_sources(listing, pc));
      in->guard = goal == NO_GOAL ? in->guard : REG_SINK;
    }
    if (slice.runs[pc] && !add_instruction(excerpt, pc))
      return NULL;
  }
  excerpt_finish(excerpt, traced->launch);
  excerpt->launch.threads = LANES;
  excerpt->launch.cluster_blocks = 1;
  excerpt->launch.shared_end = SHARED_START;
  excerpt->launch.options.max_steps = traced->steps * LANES + MOST_STEPS;
  return excerpt;
}

static void stand_for(Warp *warp, unsigned lane, const Tracer *traced, uint64_t index, uint32_t thread) {
  uint32_t warp_number = thread / LANES, warps = traced->trace.warps_per_block;
  Cluster cluster = {.launch = traced->launch, .index = index};
  Block block = {.launch = traced->launch, .cluster = &cluster, .rank = warp_number / warps};
  Warp real = {.cluster = &cluster, .block = &block, .index = warp_number % warps};
  emu_block_id(traced->launch, index, block.rank, block.id);
  FOR_EACH (use, warp->cluster->launch->module->specials)
    warp->regs[use.reg][lane] = emu_special_value(&real, thread % LANES, use.special);
}

// Without a list, the clusters are the grid's first. Each result may be NULL.
static bool run_survey(const Tracer *traced, uint32_t thread, uint32_t goal, const uint64_t *clusters,
                       size_t *count, Work *work, uint64_t *starts) {
  Arena arena = {0};
  Survey survey = {.listing = traced->listing};
  Excerpt *excerpt = make_excerpt(&arena, traced, &survey, goal);
  Cluster *cluster = excerpt ? emu_new_cluster(&excerpt->launch, NULL) : NULL;
  size_t done = 0;
  for (uint64_t steps = 0; cluster && !cluster->fault && done < *count && steps < MOST_STEPS;) {
    size_t batch = *count - done < LANES ? *count - done : LANES;
    survey = (Survey){.listing = traced->listing, .thread = thread};
    emu_start_cluster(cluster, 0);
    cluster->room = MAX_WORKER_BYTES;
    cluster->warps->live = (uint32_t)low_bits(ALL_LANES, (unsigned)batch);
    for (unsigned lane = 0; lane < batch; lane++)
      stand_for(cluster->warps, lane, traced, clusters ? clusters[done + lane] : done + lane, thread);
    while (emu_run_round(cluster) != CLUSTER_DONE) {
    }
    if (work)
      memcpy(work + done, survey.work, batch * sizeof *work);
    if (starts)
      memcpy(starts + done, survey.starts, batch * sizeof *starts);
    done += batch;
    steps += cluster->steps;
  }
  bool succeeded = cluster && !cluster->fault;
  if (cluster)
    emu_free_cluster(cluster);
  arena_free(&arena);
  *count = succeeded ? done : 0;
  return succeeded;
}

bool survey_work(const Tracer *traced, uint32_t thread, const uint64_t *clusters, size_t *count, Work *work) {
  return run_survey(traced, thread, NO_GOAL, clusters, count, work, NULL);
}

bool survey_starts(const Tracer *traced, uint32_t pc, size_t *count, uint64_t *starts) {
  return run_survey(traced, traced->tallies[pc].first_thread, pc, NULL, count, NULL, starts);
}
