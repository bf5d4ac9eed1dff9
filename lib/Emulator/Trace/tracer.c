// Runs one cluster alone, with observers in place of all that need not really run.
#include "Emulator/Trace/tracer.h"
#include "Emulator/Run/run.h"
#include "Emulator/Scalar/scalar.h"

enum {
  SAMPLES_PER_WARP = 8,
  SPARE_SAMPLES = 8000,
  MOST_COPIED_MIB = 128,
  WAITS_BEFORE_GIVING_UP = 64,
  MOST_STEPS_ON_INVENTED_VALUES = 3000000
};

// ---- What must run.

static bool always_runs(EmuOpKind kind) {
  switch (kind) {
  case EMU_OP_MBARRIER_SETUP:
  case EMU_OP_MAP_EDIT:
  case EMU_OP_MAP_COPY:
  case EMU_OP_BARRIER:
  case EMU_OP_CLUSTER_ARRIVE:
  case EMU_OP_CLUSTER_WAIT:
  case EMU_OP_ARRIVE:
  case EMU_OP_COPY_ARRIVE:
  case EMU_OP_TEST:
  case EMU_OP_REMOTE_STORE:
  case EMU_OP_TENSOR_COMMIT: return true;
  default: return false;
  }
}

static bool is_access(EmuOpKind kind) {
  return kind == EMU_OP_LOAD || kind == EMU_OP_STORE || kind == EMU_OP_ATOMIC;
}

static void note_allocation(Warp *warp, const Instr *in) {
  if (warp->block->rank == 0)
    tracer_of(warp)->trace.tensor_columns += (uint32_t)source(warp, in, 0)[first_lane(warp->active)];
}

static Execute *observer_of(const Listing *listing, uint32_t pc) {
  EmuOpKind kind = listing->ops[pc].kind;
  Space space = listing->code[pc].space;
  if (is_access(kind))
    return space == SPACE_PARAM || space == SPACE_CONST ? NULL : trace_access;
  if (kind == EMU_OP_COPY)
    return trace_copy;
  return kind == EMU_OP_TENSOR_ALLOC ? note_allocation : trace_observer_of(kind);
}

bool trace_counts_acts(const Listing *listing, uint32_t pc) {
  switch (listing->ops[pc].kind) {
  case EMU_OP_TENSOR_ALLOC:
  case EMU_OP_BARRIER:
  case EMU_OP_CLUSTER_ARRIVE:
  case EMU_OP_CLUSTER_WAIT:
  case EMU_OP_TEST: return false;
  default: return observer_of(listing, pc);
  }
}

static uint32_t observed_sources(const Listing *listing, uint32_t pc) {
  return is_access(listing->ops[pc].kind) ? 0 : listing->code[pc].src_count;
}

static void add_what_is_observed(Slice *slice, uint32_t pc) {
  const Instr *in = &slice->listing->code[pc];
  EmuOpKind kind = slice->listing->ops[pc].kind;
  slice_add_register(slice, in->guard);
  if (kind == EMU_OP_TENSOR_MMA)
    slice_add_register(slice, in->src[TENSOR_MMA_SHAPE_SOURCE]);
  if (kind == EMU_OP_TENSOR_MMA || kind == EMU_OP_TENSOR_COPY)
    return;
  for (uint32_t i = 0; i < in->address_count; i++)
    slice_add_register(slice, in->addresses[i].base);
  for (uint32_t i = 0; i < observed_sources(slice->listing, pc); i++)
    slice_add_register(slice, in->src[i]);
}

Slice *trace_first_slice(Arena *arena, const Listing *listing) {
  Slice *slice = NEW(arena, Slice, 1);
  *slice = slice_of_branches(arena, listing, WITH_STRONG_WRITES);
  for (uint32_t pc = 0; pc < listing->count; pc++) {
    if (always_runs(listing->ops[pc].kind))
      slice_add(slice, pc);
    if (observer_of(listing, pc))
      add_what_is_observed(slice, pc);
  }
  return slice;
}

// ---- What stands beside it.

// A loop that waits for the real result may never end.
static void give_zeros_for_a_while(Warp *warp, const Instr *in) {
  if (warp->cluster->steps > MOST_STEPS_ON_INVENTED_VALUES)
    emu_fault(warp, first_lane(warp->active),
              "the time cannot be estimated, because a long loop depends on the result of this");
  give_zeros(warp, in);
}

// The launch's memory is never written: other threads may be reading it. A buffer is copied instead.
static void copy_written_buffers(Warp *warp, const Instr *in) {
  Tracer *tracer = tracer_of(warp);
  Region *regions = warp->cluster->launch->regions;
  FOR_EACH_LANE (lane, warp->active) {
    Place place = trace_place(warp, &in->addresses[0], in->space, lane);
    const Region *found = place.space == SPACE_GLOBAL ? emu_region_at(warp->block, place.address) : NULL;
    if (!found || found->data != tracer->launch->regions[found - regions].data)
      continue;
    if (found->bytes > MOST_COPIED_MIB << 20) {
      emu_fault(warp, lane,
                "the time cannot be estimated, because this writes a counter, flag or tensor map in %s, "
                "which is larger than %d MiB",
                found->name, MOST_COPIED_MIB);
      return;
    }
    regions[found - regions].data = arena_copy(tracer->arena, found->data, found->bytes);
  }
}

// Where one thread counts for its block, as at a queue of work or a barrier of the grid, every other cluster
// is taken to have counted too.
static void count_for_the_others(Warp *warp, const Instr *in) {
  unsigned lane = first_lane(warp->active);
  Place place = emu_locate_operand(warp, lane, &in->addresses[0], in->space, in->count, 1, true);
  if (warp->active == lane_bit(lane) && place.bytes && place.space == SPACE_GLOBAL)
    emu_reduce(ATOMIC_ADD, in->type, SPACE_GLOBAL, place.bytes,
               source(warp, in, 0)[lane] * (warp->cluster->launch->first_wave - 1));
}

static void add_real_instruction(const Tracer *tracer, Excerpt *excerpt, uint32_t pc) {
  const Instr *in = &tracer->listing->code[pc];
  EmuOpKind kind = tracer->listing->ops[pc].kind;
  if (is_taken_as_zeros(kind)) {
    excerpt_give_results(excerpt, pc, tracer->decides_branches[pc] ? give_zeros_for_a_while : give_zeros);
    return;
  }
  if (may_read_shared(tracer->listing, pc))
    excerpt_stand_in(excerpt, pc, trace_shared_read, 0);
  if (kind == EMU_OP_STORE || kind == EMU_OP_ATOMIC || kind == EMU_OP_MAP_EDIT || kind == EMU_OP_MAP_COPY)
    excerpt_stand_in(excerpt, pc, copy_written_buffers, 0);
  excerpt_copy(excerpt, pc);
  if (kind == EMU_OP_ATOMIC && in->mode == ATOMIC_ADD && in->type->kind != KIND_FLOAT)
    excerpt_stand_in(excerpt, pc, count_for_the_others, 1);
}

static void add_instruction(const Tracer *tracer, Excerpt *excerpt, uint32_t pc) {
  const Listing *listing = tracer->listing;
  EmuOpKind kind = listing->ops[pc].kind;
  Execute *observer = observer_of(listing, pc);
  if (observer && kind != EMU_OP_TEST) {
    Instr *in = excerpt_stand_in(excerpt, pc, observer, observed_sources(listing, pc));
    in->convergence = listing->code[pc].convergence == CONVERGE_LIVE ? CONVERGE_LIVE : CONVERGE_NONE;
  }
  if (tracer->slice->runs[pc])
    add_real_instruction(tracer, excerpt, pc);
  if (kind == EMU_OP_TEST)
    excerpt_stand_in(excerpt, pc, observer, 0);
  bool may_write_shared = kind == EMU_OP_COPY || ((kind == EMU_OP_STORE || kind == EMU_OP_ATOMIC) &&
                                                  listing->code[pc].space != SPACE_GLOBAL);
  if (tracer->shared_writers && may_write_shared)
    excerpt_stand_in(excerpt, pc, trace_shared_write, 0);
}

// ---- The run.

static void start_afresh(Tracer *tracer, Arena *arena) {
  const Listing *listing = tracer->listing;
  const Launch *launch = tracer->launch;
  uint32_t warps_per_block = (launch->threads + LANES - 1) / LANES,
           warps = warps_per_block * launch->cluster_blocks;
  *tracer = (Tracer){.arena = arena,
                     .listing = listing,
                     .launch = launch,
                     .decides_branches = tracer->decides_branches,
                     .slice = tracer->slice,

                     .trace = {.warps = NEW(arena, EmuWarpTrace, warps),
                               .blocks = launch->cluster_blocks,
                               .warps_per_block = warps_per_block},
                     .tallies = NEW(arena, Tally, listing->count),
                     .detail = tracer->detail,
                     .detail_left = tracer->detail,
                     .progress = NEW(arena, WarpProgress, warps),
                     .gates.arena = arena,
                     .least_samples = tracer->detail ? SAMPLES_PER_WARP * warps : 1,
                     .spare_samples = tracer->detail ? SPARE_SAMPLES : 0};
  for (uint32_t warp = 0; warp < warps; warp++)
    tracer->progress[warp].ran_in_gap = NEW(arena, bool, listing->count);
  for (uint32_t pc = 0; pc < listing->count && !tracer->shared_writers; pc++)
    if (tracer->slice->runs[pc] && may_read_shared(listing, pc))
      tracer->shared_writers =
          arena_alloc(arena, launch->cluster_blocks * round_up(launch->shared_end, sizeof(uint32_t)));
}

static void refuse_waiting(Cluster *cluster) {
  for (Warp *warp = cluster->warps; warp < cluster->warps + cluster->warp_count; warp++)
    if (warp->state == WARP_RUNNING)
      emu_fault(warp, 0, "the time cannot be estimated, because this waits for what another block writes");
}

static void run_to_the_end(Cluster *cluster) {
  const Launch *launch = cluster->launch;
  cluster->room = MAX_WORKER_BYTES;
  unsigned waits = 0;
  for (ClusterState state; !cluster->fault && (state = emu_run_round(cluster)) != CLUSTER_DONE;) {
    waits = state == CLUSTER_WAITING ? waits + 1 : 0;
    if (waits > WAITS_BEFORE_GIVING_UP)
      refuse_waiting(cluster);
    if (launch->options.stop && __atomic_load_n(launch->options.stop, __ATOMIC_RELAXED))
      cluster->fault =
          arena_format(&cluster->arena, "%s: error: the estimate was stopped", launch->module->file);
  }
}

static const char *run_once(Tracer *tracer, uint64_t index) {
  Excerpt *excerpt = excerpt_new(tracer->arena, tracer->listing, tracer);
  for (uint32_t pc = 0; pc < tracer->listing->count; pc++) {
    if (starts_segment(tracer->listing, pc))
      excerpt_start_segment(excerpt, pc, trace_enter_segment);
    add_instruction(tracer, excerpt, pc);
  }
  excerpt_finish(excerpt, tracer->launch);
  excerpt->launch.regions =
      arena_copy(tracer->arena, tracer->launch->regions, tracer->launch->region_count * sizeof(Region));
  Cluster *cluster = emu_new_cluster(&excerpt->launch, NULL);
  emu_start_cluster(cluster, index);
  run_to_the_end(cluster);
  const char *error = copy_string(tracer->arena, cluster->fault);
  tracer->steps = cluster->steps;
  emu_free_cluster(cluster);

  return error;
}

const char *trace_cluster(Tracer *tracer, Arena *arena, uint64_t cluster) {
  const char *error;
  do {
    arena_free(arena);
    start_afresh(tracer, arena);
    error = run_once(tracer, cluster);
  } while (tracer->slice_has_grown);
  if (!error)
    trace_close_gap(tracer);
  return error;
}
