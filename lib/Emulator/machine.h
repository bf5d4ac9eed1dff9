// The state of a running launch. A cluster belongs to one host thread, and runs one warp at a time. Unless
// the kernel or the launch says otherwise, every cluster is one block.
#ifndef DOTPTX_EMULATOR_MACHINE_H
#define DOTPTX_EMULATOR_MACHINE_H

#include "Emulator/module.h"
#include "Emulator/order.h"
#include "Support/text.h"

#include <pthread.h>

enum { TMEM_LANES = 128, TMEM_COLUMNS = 512, NAMED_BARRIERS = 16, MAX_GROUPS = 64, FLAG_CLOCKS = 64 };
enum { REGISTER_FILE = 65536 };
enum { MAX_THREAD_BYTES = 512 << 20 }; // Fewer host threads are used rather than exceed this.
#define ALL_LANES UINT32_MAX

// What has not been written holds a pattern that no result survives, where zero might pass by luck.
enum { UNWRITTEN_REGISTER = 0xCD, UNWRITTEN_MEMORY = 0xFF };

// Loops that profit are compiled a second time for newer x86 processors, and chosen when the program starts.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_THREAD__)
#define VECTORIZED __attribute__((target_clones("fma", "default")))
#else
#define VECTORIZED
#endif

// Bit i is row i of emu_waivers.
typedef enum {
  WAIVE_COPY_PROXY_FENCE = 1 << 0,
  WAIVE_TCGEN05_FENCE = 1 << 1,
  WAIVE_COMMIT_ADDRESS = 1 << 2,
  WAIVE_UNWRITTEN_TENSOR_LOAD = 1 << 3,
  WAIVE_TENSOR_MAP_WARP_SYNC = 1 << 4,
  WAIVE_OVERWRITE_PROXY_FENCE = 1 << 5,
} Waiver;

typedef uint64_t Row[LANES];
typedef uint64_t Counts[EMU_COUNTERS];

// A buffer, or a variable of the module.
typedef struct {
  const char *name;
  uint64_t address;
  uint8_t *data;
  size_t bytes;
  bool is_const;
} Region;

typedef struct {
  const EmuModule *module;
  const Function *kernel;
  EmuOptions options;
  uint32_t grid[3], block[3], threads, shared_end;
  uint32_t cluster[3], cluster_blocks;
  bool is_explicit_cluster;
  uint64_t thread_bytes; // What the registers and local memory of one cluster take here.
  uint32_t registers;    // Of each thread at the start, or zero if the kernel leaves that to ptxas.
  uint8_t *params;
  Region *regions; // Ordered by address.
  size_t region_count;
  const float *values[TYPE_COUNT]; // Of every code, for the matrix element types of up to 16 bits.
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
  uint64_t polled_value;

  Clock clock;
  Clock tensor_view;   // The clock at the last tcgen05.fence::after_thread_sync.
  Clock released;      // What the last release fence has published.
  uint64_t flags_read; // Which of the cluster's flag clocks the next fence acquires.
  bool has_fenced;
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
  uint32_t allocated; // One bit for each 32 columns.
  uint32_t last_size;
  bool relinquished;
  Issue allocation;
  uint64_t paired_steps, paired_digests[2]; // Of what the pair does together, by the parity of the step.
} TensorMemory;

// Global memory that an asynchronous copy reads or writes.
typedef struct {
  uint64_t start, end;
  Moment moment;
  unsigned kind;
  const Instr *in;
} CopySpan;
typedef VEC(CopySpan) CopySpans;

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
  CopySpans copy_spans;
  uint64_t copied_from, copied_to; // The regions that those lie in, as a mask of their indices modulo 64.

  Use *last_uses; // For each timeline.
  Barrier barriers[NAMED_BARRIERS];
  Mbarrier *mbarriers[MAX_MBARRIERS];
  unsigned mbarrier_count;
  VEC(WrittenMap) written_maps;
};

struct Cluster {
  const Launch *launch;
  Arena arena;
  uint64_t index, random;
  uint64_t steps, polling_steps; // All, and those spent waiting for other clusters.
  const char *fault;
  bool takes_notes;

  Block *blocks; // By rank.
  Warp *warps;   // Those of every block.
  unsigned warp_count, live_warps;
  bool progressed, polls_memory; // In this round.
  unsigned idle_rounds;

  Timeline *timelines;
  unsigned timeline_count, max_timelines;
  size_t pending_bytes;
  ClusterBarrier barrier;
  Clock flag_clocks[FLAG_CLOCKS]; // What releases have left at addresses, by their hash.
  uint64_t flag_clocks_used;
  struct MatrixScratch *matrices;
};

// ---- Lanes and registers.

#define FOR_EACH_LANE(lane, mask)                                                                            \
  for (uint32_t lane##_rest = (mask), lane = 0; lane##_rest && (lane = first_lane(lane##_rest), true);       \
       lane##_rest &= lane##_rest - 1)

static inline unsigned first_lane(uint32_t lanes) { return (unsigned)__builtin_ctz(lanes); }
static inline uint32_t lane_bit(unsigned lane) { return UINT32_C(1) << lane; }
static inline const uint64_t *source(const Warp *warp, const Instr *in, size_t index) {
  return warp->regs[in->src[index]];
}
static inline uint64_t *destination(Warp *warp, const Instr *in, size_t index) {
  return warp->regs[in->dst[index]];
}
static inline bool waived(const Warp *warp, Waiver waiver) {
  return warp->block->launch->options.waivers & waiver;
}

static inline uint64_t address_of(const Warp *warp, const Address *address, unsigned lane) {
  uint64_t sum = warp->regs[address->base][lane] + (uint64_t)address->offset;
  return address->narrow ? (uint32_t)sum : sum;
}

void emu_write(Warp *warp, Reg reg, const Row values); // In the active lanes.
uint32_t emu_true_lanes(const Warp *warp, Reg predicate, bool negated);
// The value that every active lane has in that row, narrowed to `bits`. A difference is a fault.
uint64_t emu_uniform(Warp *warp, Reg reg, unsigned bits, const char *what);

// Defines an executor that gives each lane `expression`, in which a, b, c and d are that lane's sources, `in`
// is the instruction and `bits` the width of its type. Inactive lanes are evaluated too, so it must never
// trap.
#define LANEWISE(name, expression)                                                                           \
  static void name(Warp *warp, const Instr *in) {                                                            \
    const uint64_t *as = source(warp, in, 0), *bs = source(warp, in, 1);                                     \
    const uint64_t *cs = source(warp, in, 2), *ds = source(warp, in, 3);                                     \
    const unsigned bits = in->type->bits;                                                                    \
    Row results;                                                                                             \
    for (unsigned lane = 0; lane < LANES; lane++) {                                                          \
      const uint64_t a = as[lane], b = bs[lane], c = cs[lane], d = ds[lane];                                 \
      (void)a, (void)b, (void)c, (void)d, (void)bits;                                                        \
      results[lane] = (uint64_t)(expression);                                                                \
    }                                                                                                        \
    emu_write(warp, in->dst[0], results);                                                                    \
  }

// ---- cluster.c, scheduler.c and specials.c

typedef enum {
  CLUSTER_BUSY,
  CLUSTER_WAITING,
  CLUSTER_DONE
} ClusterState; // A waiting one polls global memory.

Cluster *emu_new_cluster(const Launch *launch, Counts *counts);
void emu_start_cluster(Cluster *cluster, uint64_t index);
void emu_free_cluster(Cluster *cluster);
void emu_check_cluster_end(Cluster *cluster);
uint64_t emu_random(Cluster *cluster);
void emu_thread_id(const Warp *warp, unsigned lane, uint32_t id[3]);
void emu_set_specials(Warp *warp, bool only_clocks);

ClusterState emu_run_round(Cluster *cluster); // Gives every warp one turn.
void emu_stop_at_step_limit(Cluster *cluster);
void emu_wait_until(Warp *warp, bool (*resumes)(Warp *warp));
void emu_jump(Warp *warp, uint32_t lanes, uint32_t target);
void emu_exit(Warp *warp, uint32_t lanes);
void emu_yield(Warp *warp);
void emu_do_nothing(Warp *warp, const Instr *in);

// ---- faults.c. The first fault ends the cluster. Both blame the warp's current instruction.

void emu_fault(Warp *warp, unsigned lane, const char *format, ...) __attribute__((format(printf, 3, 4)));
// Adds a line about another instruction to the fault that has just been raised.
void emu_note(Cluster *cluster, const Instr *in, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// " of block (x, y, z)", or nothing for the warp's own.
const char *emu_of_block(const Warp *warp, const Block *block);

static inline const char *emu_verb(bool writes) { return writes ? "writes" : "reads"; }

// ---- memory.c

typedef struct {
  Space space; // Never generic.
  uint64_t address;
  uint8_t *bytes; // NULL after a fault.
  Block *owner;   // Of shared memory, whose address then leaves out the rank.
} Place;

const Region *emu_region_at(Block *block, uint64_t address); // Or else the nearest; NULL if there is none.
// Checks bounds and alignment.
Place emu_locate(Warp *warp, unsigned lane, Space space, uint64_t address, size_t bytes, size_t align,
                 bool writes);
// The same for an address operand.
Place emu_locate_operand(Warp *warp, unsigned lane, const Address *operand, Space space, size_t bytes,
                         size_t align, bool writes);
// The same where it must lie in shared memory, though `space` may be generic.
Place emu_locate_shared(Warp *warp, unsigned lane, const Address *operand, Space space, size_t bytes,
                        size_t align, bool writes);
// The same offset in the shared memory of another block.
Place emu_place_in(Block *owner, Place place);
// Those of the lanes that have the same address as the first of them.
uint32_t emu_same_address(const Warp *warp, const Address *operand, uint32_t lanes);
// Checks an ordinary access against earlier ones. `stored` is what a plain store will write.
void emu_plain_access(Warp *warp, uint32_t lanes, Place place, size_t bytes, unsigned kind,
                      const void *stored);

// ---- global_copies.c

// Both check an access against the block's copies in flight. The second is for a new copy, and remembers it.
void emu_check_global(Warp *warp, unsigned lane, uint64_t address, uint64_t bytes, unsigned kind);
void emu_copy_global(Warp *warp, Access access, uint64_t address, uint64_t bytes);

// ---- atomics.c

typedef enum {
  ATOMIC_ADD,
  ATOMIC_MIN,
  ATOMIC_MAX,
  ATOMIC_INC,
  ATOMIC_DEC,
  ATOMIC_AND,
  ATOMIC_OR,
  ATOMIC_XOR,
  ATOMIC_EXCH,
  ATOMIC_CAS
} AtomicOp;
#define REDUCTIONS "add min max inc dec and or xor"

bool emu_can_reduce(AtomicOp op, const Type *type);
// Both work on one element.
uint64_t emu_combine(AtomicOp op, const Type *type, uint64_t old, uint64_t operand);
void emu_reduce(AtomicOp op, const Type *type, Space space, uint8_t *memory, uint64_t operand);
// These bracket an instruction whose accesses are strong. One that reads what it read last time is polling,
// and lets others run.
void emu_begin_strong(Warp *warp, const Place places[LANES], bool writes);
void emu_end_strong(Warp *warp, const Place places[LANES], bool reads);

// ---- load_store.c

// Locates and counts each active lane's Instr.count bytes. Returns false after a fault.
bool emu_locate_lanes(Warp *warp, const Instr *in, bool writes, Place places[LANES]);

// ---- barriers.c and mbarrier.c

void emu_release_barriers(Block *block); // Those that waited only for warps that have exited.
Place emu_locate_mbarrier(Warp *warp, unsigned lane, const Address *operand, Space space);
Mbarrier *emu_find_mbarrier(Warp *warp, uint32_t lanes, const Address *operand,
                            Space space);                           // NULL after a fault.
Mbarrier *emu_mbarrier_at(Warp *warp, uint32_t lanes, Place place); // Likewise.
Moment emu_issue_on_mbarrier(Warp *warp, unsigned lane,
                             Mbarrier *mbarrier); // Of a bulk copy in the current phase.
void emu_complete_transactions(Warp *warp, unsigned lane, Mbarrier *mbarrier, uint32_t bytes);
// Arrives when everything up to `moment` is complete.
void emu_arrive_after(Warp *warp, unsigned lane, Mbarrier *mbarrier, uint32_t count, Moment moment);

// ---- tensor_memory.c

// Checks the bounds and the order of an access to cells of one lane. Returns false after a fault.
bool emu_access_cells(Warp *warp, Block *owner, Access access, uint32_t lane, uint32_t column,
                      uint32_t columns);

// ---- printf.c

const char *emu_read_string(Warp *warp, unsigned lane, Arena *arena, uint64_t address);
// Returns the number of arguments that the format took.
uint32_t emu_format(Warp *warp, unsigned lane, Text *text, uint64_t format_address, uint64_t arguments);

// ---- wgmma.c

void emu_check_registers(Warp *warp, const Instr *in);

// ---- warpgroups.c

void emu_agree_in_warpgroup(Warp *warp,
                            uint64_t value); // Its other warps must do the same, in the same order.
void emu_check_warpgroups(Block *block);

// ---- cluster_ops.c

void emu_release_cluster_barrier(Cluster *cluster); // If it waited only for warps that have exited.
// The blocks that a lane's multicast reaches, as a mask of their ranks. Zero after a fault.
uint32_t emu_multicast_ranks(Warp *warp, unsigned lane);
// The even or the odd block of the pair that `block` is in. NULL after a fault.
Block *emu_block_of_pair(Warp *warp, const Block *block, unsigned parity);

// ---- profile.c

static inline void emu_count(Warp *warp, EmuCounter counter, uint64_t amount) {
  if (warp->block->counts)
    warp->block->counts[warp->in - warp->block->launch->module->code.at][counter] += amount;
}
// Counts one instruction's accesses of `bytes` each to shared or global memory.
void emu_count_accesses(Warp *warp, const Place places[LANES], uint32_t lanes, unsigned bytes);
void emu_count_global_run(Warp *warp, uint64_t address, uint64_t bytes);
void emu_collect_lines(Arena *arena, const EmuModule *module, Counts *counts, EmuResult *result);

// ---- workers.c

// Returns NULL, or the fault of the lowest cluster that had one.
const char *emu_run_blocks(Arena *arena, const Launch *launch, Counts *counts);

#endif
