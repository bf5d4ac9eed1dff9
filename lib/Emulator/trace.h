// What one block of a launch does, without the numbers that it computes: the input of an estimate of time.
//
// Only the instructions that a branch or an address depends on are run, so tracing is quick, and the
// launch's buffers are never written. Nothing here knows how long anything takes.
#ifndef DOTPTX_EMULATOR_TRACE_H
#define DOTPTX_EMULATOR_TRACE_H

#include "Emulator/emulator.h"

typedef enum {
  EMU_OP_LANEWISE, // Arithmetic and moves.
  EMU_OP_SHUFFLE,
  EMU_OP_ELECT,
  EMU_OP_COLLECTIVE, // Any other exchange between lanes.
  EMU_OP_LOAD,
  EMU_OP_STORE,
  EMU_OP_ATOMIC,
  EMU_OP_COPY, // cp.async
  EMU_OP_MMA,
  EMU_OP_WGMMA,
  EMU_OP_TENSOR_ACCESS, // tcgen05.ld and tcgen05.st
  EMU_OP_TENSOR_ALLOC,
  EMU_OP_COMMIT_GROUP,
  EMU_OP_WAIT_GROUP,
  EMU_OP_WAIT_ALL,
  EMU_OP_MBARRIER_SETUP,
  EMU_OP_MAP_EDIT,
  EMU_OP_MAP_COPY,
  EMU_OP_HINT, // Fences, prefetches and all else that changes no value.
  // Each of the rest ends a segment.
  EMU_OP_BRANCH,
  EMU_OP_BARRIER,
  EMU_OP_CLUSTER_ARRIVE,
  EMU_OP_CLUSTER_WAIT,
  EMU_OP_ARRIVE,      // On an mbarrier.
  EMU_OP_COPY_ARRIVE, // The same, after the warp's cp.async.
  EMU_OP_TEST,
  EMU_OP_BULK_LOAD,
  EMU_OP_BULK_STORE,
  EMU_OP_REMOTE_STORE, // Writes some block's shared memory, and signals an mbarrier there.
  EMU_OP_TENSOR_MMA,
  EMU_OP_TENSOR_COPY,
  EMU_OP_TENSOR_COMMIT,
} EmuOpKind;

typedef enum { EMU_GROUP_COPY, EMU_GROUP_BULK_STORE, EMU_GROUP_WGMMA, EMU_GROUP_KINDS } EmuGroupKind;

// What an instruction asks of memory each time that it acts, on average.
typedef struct {
  double shared_wavefronts, shared_bytes;
  double global_sectors, global_lines; // Of 32 and of 128 bytes.
  double visits; // Pairs of lines that the block has not touched yet on this trip of its loop.
  double local_bytes;
  double repeated_share; // Of the sectors: those that this block has touched before,
  double reuse_distance; // and the bytes that it has touched since.
  size_t buffer;         // Among EmuTrace.buffers, if it touches global memory.
} EmuTraffic;

// An instruction of the module. A segment is a run of them that a warp enters only at the top.
typedef struct {
  EmuOpKind kind;
  const char *opcode; // With its modifiers.
  const char *file;   // As in EmuLine.
  uint32_t line;
  const uint32_t *reads, *writes; // Registers. Constants are left out, and those of addresses come first.
  uint32_t read_count, write_count, address_reads;
  uint32_t segment_end;   // The first instruction of the next.
  EmuGroupKind group;     // Of a commit or a wait,
  uint32_t groups_left;   // and how many that wait lets remain.
  bool reads_shared_a;    // An MMA whose A is in shared memory.
  uint32_t m, n, k_steps; // Of a tcgen05.mma. A step is 32 bytes.
  double runs, acts;      // By all warps: how often it is reached, and how often its guard then holds.
  EmuTraffic traffic;
} EmuOp;

// Warps depend on each other through gates. One opens when all the events that signal it have happened.
typedef enum {
  EMU_EVENT_RUN,    // The segment that starts at `op`.
  EMU_EVENT_START,  // Of the asynchronous work of `op`. `subject` is the blocks that it reaches, by rank.
  EMU_EVENT_SIGNAL, // The gate `subject`, once the work that `op` follows is over.
  EMU_EVENT_WAIT,   // For the gate `subject`.
} EmuEventKind;

typedef struct {
  EmuEventKind kind;
  uint32_t op, subject;
} EmuEvent;

typedef struct {
  VEC(EmuEvent) events;
  uint64_t instructions; // Those in the gaps too.
} EmuWarpTrace;

// A long loop is left out after its first trips. What is missing takes `times` as long as one warp does
// between two of its events.
typedef struct {
  size_t warp, first_event, last_event;
  double times;
} EmuGap;

typedef struct {
  size_t bytes;
  // Where each of the grid's first clusters starts to read it. Those that agree read the same bytes, and zero
  // means that it never does.
  const uint64_t *starts;
  size_t start_count; // Zero if that is not known.
} EmuBufferUse;

typedef struct {
  EmuOp *ops;
  size_t op_count, register_count;
  EmuWarpTrace *warps; // Of one cluster, block after block. Without clusters, that is one block.
  uint32_t blocks, warps_per_block, tensor_columns;
  uint32_t gate_count;
  VEC(EmuGap) gaps;
  uint64_t clusters;     // Those of the grid that start.
  const double *weights; // The work of clusters spread evenly over the grid, where this one's is 1.
  size_t weight_count;
  double mean_traffic; // What an average cluster asks of global memory, where this one's is 1.
  EmuBufferUse *buffers;
  size_t buffer_count;
} EmuTrace;

typedef struct {
  uint64_t resident_blocks; // On the whole GPU.
  uint64_t detail;          // About how many events may be recorded before loops are cut short.
} EmuTraceOptions;

// Traces a typical cluster. Returns NULL, or an error as in EmuResult. The trace lives in `arena`, and points
// into the module.
const char *emu_trace(Arena *arena, const EmuModule *module, const EmuLaunch *launch, EmuTraceOptions options,
                      EmuTrace *trace);

// Whether the opcode has the first of these words as its name, and the others among its modifiers.
bool emu_opcode_is(const char *opcode, const char *dotted_words);

#endif
