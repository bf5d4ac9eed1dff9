// The state of a running launch. A cluster belongs to one host thread, and runs one warp at a time. Unless
// the kernel or the launch says otherwise, every cluster is one block.
#ifndef DOTPTX_EMULATOR_MACHINE_STATE_H
#define DOTPTX_EMULATOR_MACHINE_STATE_H

#include "Emulator/Machine/order.h"
#include "Emulator/Ptx/module.h"
#include "Support/map.h"

#include <pthread.h>

enum { TMEM_LANES = 128, TMEM_COLUMNS = 576 }; // The most that any target has.
enum { NAMED_BARRIERS = 16, MAX_GROUPS = 64, FLAG_CLOCKS = 64 };
enum { REGISTER_FILE = 65536 };
enum {
  MAX_THREAD_BYTES = 512 << 20, // Fewer clusters run at once rather than exceed this.
  MAX_WORKER_BYTES = 768 << 20, // Of one host thread's clusters, with all that the checks remember.
};
#define ALL_LANES UINT32_MAX

// What has not been written holds a pattern that no result survives, where zero might pass by luck.
enum { UNWRITTEN_REGISTER = 0xCD, UNWRITTEN_MEMORY = 0xFF };

// Bit i is row i of emu_waivers.
typedef enum {
  WAIVE_COPY_PROXY_FENCE = 1 << 0,
  WAIVE_TCGEN05_FENCE = 1 << 1,
  WAIVE_COMMIT_ADDRESS = 1 << 2,
  WAIVE_UNWRITTEN_TENSOR_LOAD = 1 << 3,
  WAIVE_TENSOR_MAP_WARP_SYNC = 1 << 4,
  WAIVE_OVERWRITE_PROXY_FENCE = 1 << 5,
  WAIVE_REPLICATED_LOADS = 1 << 6,
  WAIVE_GLOBAL_RACES = 1 << 7,
  WAIVE_RELAXED_CLUSTER_BARRIER = 1 << 8,
  WAIVE_SETMAXNREG_BY_WARP = 1 << 9,
  WAIVE_PHASE_PARITY = 1 << 10,
  WAIVE_TCGEN05_ORDER = 1 << 11,
  WAIVE_EXIT_DURING_STORE = 1 << 12,
  WAIVE_FIRST_CLUSTER_BARRIER = 1 << 13,
  WAIVE_ALLOC_PROXY_FENCE = 1 << 14,
} Waiver;

typedef struct GlobalMemory GlobalMemory;
typedef struct Event Event;
typedef struct Walk Walk;

typedef uint64_t Row[LANES];
typedef uint64_t Counts[EMU_COUNTERS];

// A buffer, or a variable of the module.
typedef struct {
  const char *name;
  uint64_t address;
  uint8_t *data;
  size_t bytes;
  bool is_const;
  const bool *in_slice;
} Region;

typedef struct {
  const EmuModule *module;
  const Function *kernel;
  EmuOptions options;
  bool checks_contents; // Of buffers: some are slices, or a word marks what is unwritten.
  uint32_t grid[3], block[3], threads, shared_end;
  uint32_t cluster[3], cluster_blocks;
  bool is_explicit_cluster;
  // Those in the grid, and those that start unasked: all of them, unless a cluster may cancel others.
  uint64_t clusters, first_wave;
  uint64_t thread_bytes; // What the registers and local memory of one cluster take here.
  uint32_t registers;    // Of each thread at the start, or zero if the kernel leaves that to ptxas.
  uint8_t *params;
  Region *regions; // Ordered by address.
  size_t region_count;
  const float *values[TYPE_COUNT]; // Of every code, for the matrix element types of up to 16 bits.
  GlobalMemory *global;            // What the checks remember of it; NULL without them.
  pthread_mutex_t *memory_lock;    // Held for atomic and volatile accesses to global memory.
  pthread_mutex_t *callback_lock;
} Launch;

// The marks that commit_group has left on a timeline.
typedef struct {
  uint32_t marks[MAX_GROUPS]; // A ring.
  uint64_t count;
  uint32_t committed, open_lanes;
} Groups;

// What wgmma needs to know about a register.
typedef struct {
  uint32_t wgmma;              // The epoch of the last wgmma that used it.
  uint32_t fences;             // How many wgmma.fence came before its last other use.
  const Instr *user, *toucher; // Those two instructions.
  bool is_accumulator;
} RegisterUse;

typedef enum { WARP_RUNNING, WARP_WAITING, WARP_EXITED } WarpState;

// What setmaxnreg has done to a warp.
typedef struct {
  uint32_t count, changes;
  uint32_t epochs[2]; // Of the last two changes, by the parity of their number.
} RegisterBudget;

typedef struct {
  uint32_t epoch;
  const Event *event;
} Acquire;

struct Warp {
  Cluster *cluster;
  Block *block;
  unsigned index, number; // In the block, and in the cluster.
  WarpState state;
  bool (*resumes)(Warp *warp); // Tries to end its wait. NULL at a named barrier, which wakes it.
  Row *regs;
  uint8_t *local; // Each lane's local memory, one after the other.

  // Lanes at the same instruction run together; `pcs` holds the places of those that are not running now.
  const Instr *in;
  uint32_t pc, pcs[LANES];
  uint32_t live, lanes, active; // Not exited; running now; and with their guard true.
  uint32_t parked, yielded;     // Waiting for other lanes; waiting for the next turn.
  bool leaves;                  // The running lanes have changed, or must stop.
  const Instr *polled;          // The wait that failed last, if none has succeeded since.
  uint64_t *polls;              // For each strong read of the module, a digest of what it found last.

  Clock clock;
  Clock tensor_view;      // The clock at the last tcgen05.fence::after_thread_sync.
  Clock released[SCOPES]; // What the last release fence of each scope, or of a wider one, has published.
  uint32_t fenced_scopes; // How many of those there have been.
  uint64_t
      flags_read[SCOPE_OF_GPU]; // Which flag clocks of the block and of the cluster the next fence acquires.
  // Its part in the order between clusters.
  VEC(Acquire) acquires;
  const Event *observed;                      // The releases that the next fence acquires.
  const Event *last_observed, *last_acquired; // So that polling adds nothing.
  const Event *fence_event;                   // released[SCOPE_OF_GPU], once a write has needed it.
  Walk *walk;
  Groups groups[GROUPED_STREAMS];
  RegisterUse *uses;
  uint32_t wgmma_fences;
  uint64_t group_digest; // Of what must be the same throughout a warpgroup.
  const Instr *last_in_group;
  RegisterBudget budget;
  uint64_t cluster_arrivals, cluster_waits;
};

typedef struct {
  uint32_t arrived, waiting; // Masks of warps.
  uint32_t expected;         // Threads, or zero for all that have not exited.
  uint32_t votes, voters;
  const Instr *first;
  Clock clock;
} Barrier;

typedef struct {
  uint64_t phase;
  Clock arriving, completed;
} ClusterBarrier;

struct Mbarrier {
  Block *owner;
  uint32_t address, timeline;
  bool live, observed; // Whether a wait has seen the last phase complete.
  uint32_t phase;
  int32_t expected, pending, transactions;
  Clock arriving, completed;
  uint32_t wait_epochs[MAX_WARPS]; // When each warp last waited for the last phase.
  const Instr *waits[MAX_WARPS];
  uint32_t epoch;  // On its timeline, of the current phase. It carries on across mbarrier.init.
  uint32_t copies; // Bulk copies that no wait has seen complete.
};

// The accesses that still matter, for each 16 units of a memory: bytes of shared memory, or cells of tensor
// memory.
typedef struct {
  Block *owner;
  struct Chunk *chunks;
  size_t count;
  struct ReadLog *log; // NULL if reads are never put off.
  bool is_tensor_memory;
} Shadow;

// A tensor map that this block has written to global memory.
typedef struct {
  uint64_t address;
  uint8_t *bytes;
  const Instr *writer;
  Moment moment;      // Of the write, and then of its release.
  uint32_t acquirers; // The warps that have acquired it since, and when.
  Moment acquired[MAX_WARPS];
} WrittenMap;

typedef struct {
  uint32_t (*cells)[TMEM_COLUMNS];
  Shadow shadow;
  uint32_t allocated;                 // One bit for each 32 columns.
  uint32_t last_size, result_address; // Of the last allocation.
  bool relinquished, is_exclusive;
  Issue allocation;
  uint64_t paired_steps, paired_digests[2]; // Of what the pair does together, by the parity of the step.
} TensorMemory;

// What releases have left at addresses, by their hash.
typedef struct {
  Clock clocks[FLAG_CLOCKS];
  uint64_t used;
} FlagClocks;

struct Block {
  const Launch *launch;
  Cluster *cluster;
  uint32_t id[3], rank;
  bool checks;
  Counts *counts; // For each instruction; NULL unless profiling.

  Warp *warps;
  unsigned warp_count;
  uint32_t live_warps;
  uint32_t spare_registers; // The pool of setmaxnreg, counted for one lane.

  uint8_t *shared;
  Shadow shadow;
  TensorMemory tensor;
  const Region *last_region;
  FlagClocks flags;
  Moment refusal; // When it first saw that a try to cancel a cluster had failed.

  Use *last_uses; // For each timeline.
  Barrier barriers[NAMED_BARRIERS];
  Clock relaxed_arrivals[2]; // At the cluster's barrier, by the parity of its phase. Only a waiver uses them.
  Mbarrier *mbarriers[MAX_MBARRIERS];
  unsigned mbarrier_count;
  VEC(WrittenMap) written_maps;
};

struct Cluster {
  const Launch *launch;
  Arena arena;
  Arena passing; // Freed when the next cluster starts here.
  Arena lasting; // Freed when the launch ends.
  uint64_t index, random;
  uint64_t successor;            // The cluster that will start in its place, unless this one cancels it.
  uint64_t steps, excused_steps; // All, and those spent waiting for other clusters that could still act.
  size_t room;                   // The bytes that it may grow to.
  const char *fault;
  bool takes_notes;

  Block *blocks; // By rank.
  Warp *warps;   // Those of every block.
  unsigned warp_count, live_warps;
  // In this round. Passing a barrier rules out a deadlock, but a loop that only polls may have barriers too.
  bool progressed, synchronized;
  uint64_t last_poll; // The step at which a read of global memory last found nothing new, or zero.
  unsigned idle_rounds;

  Timeline *timelines;
  unsigned timeline_count, max_timelines;
  size_t pending_bytes;
  ClusterBarrier barrier;
  FlagClocks flags;
  Clock spare_clock; // For use within one instruction.
  struct MatrixScratch *matrices;
};

#endif
