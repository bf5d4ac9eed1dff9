// A loaded module: every function's instructions in one array, decoded and ready to run.
#ifndef DOTPTX_EMULATOR_PTX_MODULE_H
#define DOTPTX_EMULATOR_PTX_MODULE_H

#include "Emulator/Ptx/numbers.h"
#include "Emulator/emulator.h"

// ---- Targets.

// What the manual gives to "sm_N or higher" is tested by number. All else is a feature of a target's row.
enum { SM_CLUSTERS = 90 };

typedef enum {
  FEATURE_SUFFIXED = 1 << 0, // What every `a` and `f` target has: setmaxnreg, tensormap.replace.
  FEATURE_WGMMA = 1 << 1,
  FEATURE_NARROW_TYPES = 1 << 2, // Conversions and matrix loads of 4-, 6- and 8-bit elements.
  FEATURE_TCGEN05 = 1 << 3,
  FEATURE_TCGEN05_I8 = 1 << 4,
  FEATURE_SCALE_VEC = 1 << 5, // That spelling on tcgen05.mma.
  FEATURE_SCALE_INPUT_D = 1 << 6,
  FEATURE_MMA_KINDS = 1 << 7, // .kind and .block_scale on mma.sync.
  FEATURE_REDUX_F32 = 1 << 8,
  FEATURE_CHECKS_UNUSED_ROWS = 1 << 9, // ldmatrix needs a valid address from every lane.
  FEATURE_REDUCING_LOAD = 1 << 10,     // tcgen05.ld.red
  FEATURE_DOUBLE_K = 1 << 11,          // tcgen05.mma on 64 bytes of fp8 or fp4.
  FEATURE_MORE_SCALES = 1 << 12,       // ue5m3, and ue4m3 for blocks of 32.
  FEATURE_SPARSITY_V1 = 1 << 13,
  FEATURE_COLLECTOR_B = 1 << 14,
  FEATURE_LONG_ADDRESSES = 1 << 15, // Matrix descriptors reach beyond 256 KiB.
} Feature;

typedef struct {
  const char *name;
  unsigned sm;
  uint32_t features;
  uint32_t shared_limit_bytes, tmem_columns;
} PtxTarget;

bool ptx_find_target(const char *name, PtxTarget *target);

// ---- Addresses. Each space starts above zero, so that a null pointer is in none.

typedef enum { SPACE_GENERIC, SPACE_GLOBAL, SPACE_SHARED, SPACE_LOCAL, SPACE_CONST, SPACE_PARAM } Space;

enum {
  SHARED_START = 1024, // Where GPUs put it, after the kilobyte that the driver keeps.
  LOCAL_START = 1024,
  LOCAL_LIMIT = 512 * 1024,
  PARAM_START = 1 << 20, // Kernel parameters. Those of calls lie below, in local memory.
  PARAM_LIMIT = 32764,
  RANK_SHIFT = 24,   // A shared address holds its block's rank in the cluster here, as CuTe relies on.
  WINDOW_SHIFT = 56, // The top byte of a generic address names its Space, or is zero for global memory.
};
#define VARIABLES_START EMU_HIGHEST_ADDRESS

// ---- Instructions.

// A row of 32 lanes of 64 bits. Immediates and special registers are rows too, and a .b128 takes two. Bits
// above a register's width hold anything, so readers narrow what they read.
typedef uint32_t Reg;
enum { REG_SINK = 0 }; // `_`, and every operand that an instruction does not have.

typedef struct {
  Reg base;
  bool narrow;          // The base is a 32-bit register.
  Space variable_space; // Where the base is a variable; SPACE_GENERIC otherwise.
  int64_t offset;
} Address;

// Which lanes must arrive before an instruction runs.
typedef enum {
  CONVERGE_NONE,
  CONVERGE_MEMBERS, // Those in the mask that is its last source.
  CONVERGE_LIVE,    // All that have not exited.
  CONVERGE_FULL,    // All 32.
} Convergence;

typedef enum {
  FLAG_FTZ = 1 << 0,
  FLAG_SAT = 1 << 1,
  FLAG_RELU = 1 << 2,
  FLAG_SATFINITE = 1 << 3,
  FLAG_NAN = 1 << 4,
  FLAG_ABS = 1 << 5,
  FLAG_XORSIGN = 1 << 6,
  FLAG_TO_INTEGRAL = 1 << 7,
  FLAG_NEGATED = 1 << 8, // The predicate source is written `!p`.
  FLAG_CARRY_IN = 1 << 9,
  FLAG_CARRY_OUT = 1 << 10,
  FLAG_STRONG = 1 << 11, // Volatile, relaxed, acquire or release.
  FLAG_ACQUIRE = 1 << 12,
  FLAG_RELEASE = 1 << 13,
  FLAG_TRANSPOSE = 1 << 14,
  FLAG_PACK = 1 << 15,
  FLAG_ALIGNED = 1 << 16,
  FLAG_WGMMA = 1 << 17,
  FLAG_REMOTE = 1 << 18,    // May reach the shared memory of other blocks.
  FLAG_MULTICAST = 1 << 19, // The last source is a mask of blocks.
  FLAG_PAIRED = 1 << 20,    // .cta_group::2
  FLAG_VOLATILE = 1 << 21,
  FLAG_OBSERVES = 1 << 22,   // A strong read whose result some instruction uses.
  FLAG_WRITES = 1 << 23,     // Through its first address.
  FLAG_TENSOR_MAP = 1 << 24, // Its address in global memory is that of a tensor map.
  FLAG_RENAMES = 1 << 25,    // A mov, which only gives bits another name.
} InstrFlag;

// The threads towards which an access or a fence is strong. A launch has one GPU, so .sys is the same as
// .gpu.
typedef enum { SCOPE_OF_BLOCK, SCOPE_OF_CLUSTER, SCOPE_OF_GPU, SCOPES } ThreadScope;

typedef struct Warp Warp;
typedef struct Instr Instr;
typedef void Execute(Warp *warp, const Instr *in);

enum { MIN_OPERANDS = 4 };

struct Instr {
  Execute *execute;
  Reg guard; // REG_SINK if there is none.
  bool guard_negated;
  Convergence convergence;
  EmuCounter counter;
  const Reg *dst, *src; // Each padded to MIN_OPERANDS with REG_SINK.
  uint32_t dst_count, src_count;
  const Type *type, *from; // The instruction's type, and that of its sources where it differs.
  uint32_t flags;
  Rounding rounding;
  Space space;
  ThreadScope scope;
  uint32_t poll;        // Its number among the module's strong reads.
  uint32_t mode, count; // What these two and `detail` mean is between a decoder and its executor.
  const void *detail;
  Address addresses[4];
  uint32_t address_count;

  const char *opcode; // With its modifiers.
  uint32_t line, column;
  uint32_t source_file, source_line, source_column; // From .loc; all zeros without one.
};

// ---- The module.

typedef struct {
  uint32_t address, bytes;
} Slot;
typedef VEC(Slot) Slots;

typedef struct {
  const char *name;
  bool is_kernel, defined;
  uint32_t entry;
  Reg return_address; // Zero in each lane that is not inside this function.
  Slots params, results;
  VEC(EmuParam) described;
  uint32_t param_bytes;
  uint32_t max_registers, min_resident_blocks, max_cluster_blocks; // From directives, or zero.
  bool needs_cluster;
  uint32_t cta_group; // That of its tcgen05 instructions, or zero.
  EmuKernel kernel;
} Function;

typedef struct {
  const char *name;
  uint64_t address;
  size_t bytes;
  uint8_t *initial; // NULL for zeros.
  bool is_const;
} Variable;

typedef struct {
  Reg reg;
  uint64_t value;
  bool is_shared_address; // Each block adds its rank.
} Constant;

typedef struct {
  Reg reg;
  unsigned special; // As numbered by ptx_find_special.
} SpecialUse;

typedef struct {
  uint32_t index;
  const char *name;
} SourceFile;

struct EmuModule {
  const char *file;
  bool from_triton;
  unsigned version; // Of PTX, times ten.
  PtxTarget target;
  VEC(Instr) code;
  VEC(Function *) kernels;
  VEC(Variable) variables;
  VEC(Constant) constants;
  VEC(SpecialUse) specials;
  VEC(SourceFile) files;
  uint32_t register_count;
  Reg carry;
  uint32_t static_shared_end, dynamic_shared_start, local_end;
  bool uses_matrices, uses_wgmma, uses_tensor_memory, uses_mbarriers, cancels_clusters;
  uint64_t written_origins; // See Races/written_buffers.c.
  uint32_t poll_count;
  bool observes;        // Some instruction has FLAG_OBSERVES. Otherwise no release can order anything.
  bool orders_clusters; // It has all that one cluster needs to synchronise with another.
};

typedef struct {
  unsigned number, sm;
  const Type *type;
} Special;

// Returns false unless `name`, such as "%tid.x", is a special register.
bool ptx_find_special(const char *name, Special *special);

// NULL if the instruction has no source location.
const char *emu_source_file(const EmuModule *module, const Instr *in);

#endif
