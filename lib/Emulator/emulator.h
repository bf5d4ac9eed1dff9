// Runs PTX text on the CPU, finds the faults in it and counts what it costs. docs/emulator.md says what is
// modelled. Nothing here prints, exits or keeps global state.
#ifndef DOTPTX_EMULATOR_EMULATOR_H
#define DOTPTX_EMULATOR_EMULATOR_H

#include "Support/arena.h"

#include <stdbool.h>
#include <stdint.h>

// ---- Modules. They live in the arena they were loaded into, and never change afterwards.

typedef struct EmuModule EmuModule;

typedef enum {
  EMU_PARAM_BITS,
  EMU_PARAM_UNSIGNED,
  EMU_PARAM_SIGNED,
  EMU_PARAM_FLOAT,
  EMU_PARAM_ARRAY
} EmuParamKind;

typedef struct {
  const char *name;
  const char *type; // As declared, such as "u64", or "b8[128]" for a tensor map.
  EmuParamKind kind;
  uint32_t bytes;
  bool is_pointer;    // Declared with .ptr. PTX may also pass a pointer as any 64-bit integer.
  bool read_as_float; // Declared as bits or an integer, and used as a floating-point number of that size.
} EmuParam;

typedef struct {
  const char *name;
  const EmuParam *params;
  size_t param_count;
  uint32_t required_block[3];   // From .reqntid, or all zeros.
  uint32_t max_block[3];        // From .maxntid, or all zeros.
  uint32_t required_cluster[3]; // From .reqnctapercluster, or all zeros.
  uint32_t static_shared_bytes;
} EmuKernel;

// Returns NULL and sets *error to "file:line:col: error: ..." unless every instruction is known and exists
// on the module's .target. The text need not end in a NUL.
const EmuModule *emu_load(Arena *arena, const char *file, const char *ptx, size_t length, const char **error);

const char *emu_target(const EmuModule *module); // Such as "sm_90a".
size_t emu_kernel_count(const EmuModule *module);
const EmuKernel *emu_kernel(const EmuModule *module, size_t index);

// ---- Launches.

// Host memory that a kernel sees at a device address. Buffers must not overlap, and must lie between the two
// limits. Leave wide gaps between them, so that a stray access lands in none.
typedef struct {
  const char *name; // For fault messages; may be NULL.
  uint64_t address;
  void *data;
  size_t bytes;
  const bool *in_slice; // For each byte, whether the checks let it be touched. NULL allows all.
} EmuBuffer;
#define EMU_LOWEST_ADDRESS UINT64_C(4096)
#define EMU_HIGHEST_ADDRESS (UINT64_C(1) << 48)

// When asynchronous copies and MMAs take effect. The checks decide by happens-before under all of them.
typedef enum {
  EMU_SCHEDULE_LATE,  // Only when something waits for them.
  EMU_SCHEDULE_EARLY, // As they are issued.
  EMU_SCHEDULE_MIXED, // One or the other, as the seed decides.
} EmuSchedule;

// Rules of the PTX manual that other compilers break in ways that today's GPUs forgive.
typedef struct {
  const char *name; // As a flag spells it, such as "tcgen05-fence".
  const char *reason;
} EmuWaiver;
const EmuWaiver *emu_waivers(size_t *count); // Waiver i is bit i of EmuOptions.waivers.

// Those that Triton's PTX needs whatever the kernel is, and none for any other PTX.
uint32_t emu_default_waivers(const EmuModule *module);
// Those of them whose rules, in a Gluon kernel, are for its author to keep and not for the compiler.
uint32_t emu_waivers_left_to_authors(void);

#define EMU_DEFAULT_MAX_STEPS UINT64_C(50000000)
#define EMU_DEFAULT_MULTIPROCESSORS 128

// All zeros means defaults: every check, no waiver.
typedef struct {
  bool no_checks; // Skips races, unwritten memory and fences. Bounds, alignment and deadlock are always
                  // checked.
  bool profile;   // Fills EmuResult.lines.
  uint32_t waivers;
  EmuSchedule schedule;
  uint64_t seed;               // Decides the order in which warps take turns.
  uint64_t max_steps;          // Warp instructions that one block may execute.
  uint32_t threads;            // Host threads; 0 is one per core.
  uint32_t multiprocessors;    // What %nsmid says.
  uint32_t shared_limit_bytes; // Per block; 0 is the limit of the GPU that .target names.
  uint32_t sm; // The GPU whose tensor cores compute, such as 90. Zero, or too old a one, is that of .target.
  uint32_t unwritten_word;       // Unless 0, it marks the aligned words of buffers that must not be read.
  bool count_from_buffer_starts; // Counts sectors as if each buffer began at the start of one.
  const volatile int *stop;      // May be NULL. Any thread can end the launch by making it nonzero.
  // The callbacks may be NULL. They come from any thread, one at a time.
  void (*progress)(void *context, uint64_t blocks_done, uint64_t blocks);
  void (*print)(void *context, const char *text, size_t length); // The kernel's printf; NULL drops it.
  void *context;
} EmuOptions;

typedef struct {
  const void *data;
  size_t bytes; // Must be the parameter's size.
} EmuArgument;

typedef struct {
  const EmuKernel *kernel;
  uint32_t grid[3], block[3]; // The grid counts blocks, not clusters.
  uint32_t cluster[3];        // All zeros leaves it to the kernel.
  uint32_t dynamic_shared_bytes;
  const EmuArgument *arguments;
  size_t argument_count;
  const EmuBuffer *buffers;
  size_t buffer_count;
  EmuOptions options;
} EmuLaunch;

// ---- Counters. Instructions are counted once per warp.

typedef enum {
  EMU_COUNT_INTEGER,
  EMU_COUNT_FLOAT,
  EMU_COUNT_CONVERT,
  EMU_COUNT_MOVE,
  EMU_COUNT_CONTROL,
  EMU_COUNT_WARP,   // Shuffles, votes and the like.
  EMU_COUNT_MEMORY, // Loads, stores and atomics in every space.
  EMU_COUNT_COPY,   // Asynchronous copies.
  EMU_COUNT_MMA,
  EMU_COUNT_SYNC, // Barriers, waits and fences. This is the last class of instruction.
  EMU_COUNT_BARRIERS,
  EMU_COUNT_SHARED_WAVEFRONTS,
  EMU_COUNT_BANK_CONFLICTS, // Wavefronts over the fewest that could carry the same bytes.
  EMU_COUNT_GLOBAL_SECTORS, // Of 32 bytes.
  EMU_COUNT_GLOBAL_BYTES,   // Distinct bytes used in those sectors.
  EMU_COUNT_COPY_WAITS,
  EMU_COUNT_COPIES_IN_FLIGHT, // Summed over those waits.
  EMU_COUNTERS
} EmuCounter;

typedef struct {
  const char *file; // From .loc and .file; the PTX itself where there is no .loc.
  uint32_t line;
  uint64_t counts[EMU_COUNTERS];
} EmuLine;

typedef struct {
  const char *error;    // "file:line:col: error: ...", then lines of notes; NULL after a clean run.
  const EmuLine *lines; // With `profile`: ordered by file and line.
  size_t line_count;
} EmuResult;

// Returns false if the launch is impossible or the kernel faults; buffers then hold whatever had been
// written. The result lives in `arena`.
bool emu_launch(Arena *arena, const EmuModule *module, const EmuLaunch *launch, EmuResult *result);

// The counters of a run, as a table for people and as versioned JSON. Both end in a newline.
const char *emu_profile_table(Arena *arena, const EmuResult *result);
const char *emu_profile_json(Arena *arena, const EmuResult *result);

// ---- Tensor maps. The format is the emulator's own: a GPU needs the driver's encoder.

#define EMU_TENSOR_MAP_BYTES 128

// The arguments of cuTensorMapEncodeTiled or cuTensorMapEncodeIm2col, with the enumerators' values from
// cuda.h.
typedef struct {
  uint32_t data_type; // CUtensorMapDataType
  uint32_t rank;
  uint64_t address;
  uint64_t dims[5];    // Innermost first.
  uint64_t strides[4]; // In bytes, from the second dimension on.
  uint32_t box[5];
  uint32_t element_strides[5];
  uint32_t interleave, swizzle, l2_promotion, oob_fill;
  bool is_im2col; // The box then has only the channels and the pixels.
  int32_t lower_corner[3], upper_corner[3];
} EmuTensorMapArgs;

// Returns NULL, or why the driver would refuse these arguments.
const char *emu_encode_tensor_map(const EmuTensorMapArgs *args, uint8_t map[EMU_TENSOR_MAP_BYTES]);

#endif
