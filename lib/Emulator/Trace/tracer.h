// The state of tracing one cluster. Its excerpt has observers beside the instructions that really run.
#ifndef DOTPTX_EMULATOR_TRACE_TRACER_H
#define DOTPTX_EMULATOR_TRACE_TRACER_H

#include "Emulator/Machine/memory.h"
#include "Emulator/Trace/listing.h"

enum { TENSOR_MMA_SHAPE_SOURCE = 2 }; // The instruction descriptor.

// What has been seen of one instruction.
typedef struct {
  uint64_t entries, acts, lanes;
  uint32_t samples;        // The acts whose addresses were looked at. The sums below are over these.
  uint32_t shared_samples; // Its conflicts are known sooner.
  uint64_t sampled_lanes;
  EmuTraffic sums;
  double repeated_sectors;
  uint32_t first_thread; // That made it act, counted through the cluster.
  uint64_t first_step;
} Tally;

// A warp's part in the current stretch of the trace, which is being recorded or left out.
typedef struct {
  uint32_t depth, trips; // Of its last segment; and how often it has jumped back.
  const Instr *deferred; // The entry at which some lanes have let others catch up.
  uint64_t last_trip_step;
  size_t first_event;        // Of the last stretch that was recorded.
  uint64_t gap_instructions; // Since then,
  bool *ran_in_gap;          // and the segments that they were in.
} WarpProgress;

typedef struct LineTable LineTable;

typedef struct {
  const Listing *listing;
  const Launch *launch;
  const bool *decides_branches; // For each instruction.
  Slice *slice;

  Arena *arena;
  EmuTrace trace;
  Tally *tallies; // For each instruction.
  uint64_t steps;

  uint64_t detail, detail_left; // Nothing is recorded while none is left.
  WarpProgress *progress;
  Map gates;
  uint32_t barrier_rounds[MAX_CLUSTER_BLOCKS][NAMED_BARRIERS];

  uint32_t least_samples; // Of each instruction.
  uint32_t spare_samples; // Further ones of global memory, to see what is read again.
  LineTable *lines;
  double touched_bytes;

  uint32_t *shared_writers; // NULL unless the slice reads shared memory.

  bool slice_has_grown; // The run is then void.

} Tracer;

static inline Tracer *tracer_of(const Warp *warp) { return excerpt_of(warp)->user; }

// ---- recording.c

void trace_enter_segment(Warp *warp, const Instr *in);
void trace_event(Warp *warp, EmuEventKind kind, uint32_t subject);
void trace_close_gap(Tracer *tracer);

// ---- traffic.c

// Which memory an address operand points into, and where. Unlike emu_locate, it minds no bounds.
Place trace_place(const Warp *warp, const Address *operand, Space space, unsigned lane);
uint32_t trace_access_bytes(const Instr *in);       // In each lane.
uint32_t trace_access_lanes(const Warp *warp);      // Those whose address counts.
Tally *trace_count_act(Warp *warp, unsigned lanes); // NULL if the instruction has been sampled enough.
void trace_access(Warp *warp, const Instr *in);
void trace_copy(Warp *warp, const Instr *in);
uint32_t trace_bulk_copy(Warp *warp, unsigned lane); // Returns its bytes.
// What tells the bytes of one lane's bulk copy from those of others through the same tensor map.
uint64_t trace_box_key(const Warp *warp, unsigned lane, uint64_t seed);
bool trace_is_global_access(const Listing *listing, uint32_t pc);
const Address *trace_global_operand(const Instr *in, EmuOpKind kind);
bool trace_has_touched(const Tracer *tracer, uint64_t address); // In the acts that were sampled.
EmuTraffic trace_mean_traffic(const Tally *tally);

// ---- shared_writers.c

void trace_note_shared_write(Warp *warp, Place place, uint32_t bytes);
void trace_shared_write(Warp *warp, const Instr *in);
void trace_shared_read(Warp *warp, const Instr *in);

// ---- signals.c

// The observer of an instruction that ends a segment; NULL for a branch.
Execute *trace_observer_of(EmuOpKind kind);

// ---- tracer.c

Slice *trace_first_slice(Arena *arena, const Listing *listing);
// Needs the tracer's fields up to `slice`, and `detail`, without which it only counts. It clears
// the arena, and puts the rest there. Returns NULL, or an error.
const char *trace_cluster(Tracer *tracer, Arena *arena, uint64_t cluster);
bool trace_counts_acts(const Listing *listing,
                       uint32_t pc); // Otherwise it is taken to act whenever it is reached.

// ---- survey.c

typedef struct {
  double instructions, accesses; // The second are to global memory, and not masked off.
} Work;

// Both return false for a kernel whose threads cannot be run apart from their blocks. They may do only the
// first few of the clusters, and then lower the count.
bool survey_work(const Tracer *traced, uint32_t thread, const uint64_t *clusters, size_t *count, Work *work);
bool survey_starts(const Tracer *traced, uint32_t pc, size_t *count, uint64_t *starts);

#endif
