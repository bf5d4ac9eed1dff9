// dotptx: compiles Triton IR for NVIDIA GPUs, and runs it on one or on an emulator.
//
// A call that can fail returns NULL and sets its last argument, or returns an error and leaves that argument
// alone. The caller frees whichever it receives; every free function accepts NULL. Arguments are borrowed for
// the duration of the call. What an accessor returns lives as long as the object it came from.
//
// Structs that the caller fills in begin with their size, and all zeros after it means defaults. Structs that
// the library hands out may gain fields at their end.
//
// Any thread may make any call, also on one object at once. The library never prints and never exits.
// Functions marked RUNTIME are also in libdotptx_runtime, which has no compiler in it.
#ifndef DOTPTX_DOTPTX_H
#define DOTPTX_DOTPTX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

const char *dotptx_version(void);  // Such as "0.1.0". RUNTIME
const char *dotptx_build_id(void); // Differs for every build, so it can key a cache.

// ---- Errors. RUNTIME

typedef struct dotptx_error dotptx_error;
typedef enum {
  DOTPTX_BAD_INPUT = 1,
  DOTPTX_UNSUPPORTED,
  DOTPTX_DOES_NOT_FIT,
  DOTPTX_TOOLCHAIN, // One of NVIDIA's programs or files is missing, or cannot be used.
  DOTPTX_INTERNAL,
  DOTPTX_NO_DEVICE,
  DOTPTX_FAULT, // The device refused the launch, or the kernel faulted.
  // The ways in which assembling and linking fail.
  DOTPTX_ASSEMBLER_MISMATCH, // None of those found knows the target, or the PTX's version.
  DOTPTX_BAD_PTX,
  DOTPTX_BAD_FLAG,
  DOTPTX_UNRESOLVED_SYMBOL,
  DOTPTX_OUT_OF_REGISTERS,  // Not even spilling makes the kernel fit.
  DOTPTX_SPILLED,           // Only with `fail_on_spill`.
  DOTPTX_ASSEMBLER_CRASHED, // It died, or what it gave back makes no sense.
  DOTPTX_TIMED_OUT,
  DOTPTX_CANCELLED,
} dotptx_error_kind;

dotptx_error_kind dotptx_error_get_kind(const dotptx_error *error);
// "file:line:col: error: ...", or "dotptx: error: ..." where there is no place. Further lines may follow.
const char *dotptx_error_message(const dotptx_error *error);
void dotptx_error_free(dotptx_error *error);

// ---- Targets and GPUs. They live as long as the process. RUNTIME

typedef struct dotptx_target {
  const char *name;       // "sm_120a"
  const char *products;   // "RTX 50"
  int compute_capability; // 120
  const int *versions;    // Of MMA, best first.
  size_t version_count;
  uint32_t shared_bytes; // Per block.
  uint32_t tmem_columns;
  uint32_t min_ptx_version;               // Times ten.
  bool is_default;                        // What the bare capability means.
  bool in_portable_fatbin;                // Together these serve every GPU.
  const struct dotptx_target *other_name; // The same target as another CUDA release numbers it, or NULL.
  bool has_tma;
  uint32_t reserved_shared_bytes; // What the driver keeps for each block, beside `shared_bytes`.
  uint32_t max_warps_per_sm;
} dotptx_target;

const dotptx_target *dotptx_target_at(size_t index); // NULL past the last.
// Reads "120", "12.0", "12.0a", "sm_120", "sm_120f", "native", "portable" or a card's name, in any letter
// case. NULL means "native", which is the calling thread's current GPU, or else the first.
dotptx_error *dotptx_target_find(const char *spelling, const dotptx_target **out);

// A product, with the figures that estimates of time rest on. Rates of memory are those that kernels reach.
typedef struct {
  const char *name; // "H100"
  const dotptx_target *target;
  bool is_default; // What a bare target means.
  uint32_t multiprocessors;
  double mhz, loaded_mhz; // With idle tensor cores, and with busy ones.
  double f16_tflops;      // At the first of those clocks, adding into f32.
  double dram_gb_per_s, l2_gb_per_s;
  uint64_t l2_bytes;
  double l2_latency, dram_latency; // In cycles.
  double launch_microseconds;
  const char *sources, *trust; // Where the figures are from, and how far estimates can be trusted.
} dotptx_card;

const dotptx_card *dotptx_card_at(size_t index); // NULL past the last.
// Reads a card's name, or any spelling of a target, which stands for its commonest card.
dotptx_error *dotptx_card_find(const char *spelling, const dotptx_card **out);

typedef struct {
  const char *name;
  int compute_capability;
  const dotptx_target *target; // NULL if this release does not know the chip.
  uint32_t multiprocessors;
  uint32_t driver_release; // The newest CUDA that the driver serves: 12090 for 12.9.
} dotptx_gpu;

const dotptx_gpu *dotptx_gpu_at(size_t index); // NULL past the last.
// The name of the GPU that "native" and DOTPTX_DEVICE_GPU mean. The error says why there is none.
dotptx_error *dotptx_gpu_name(const char **out);

// ---- Compiling

// Holds NVIDIA's tools, once they are found, and the cache. Threads do best to share one.
typedef struct dotptx_compiler dotptx_compiler;

typedef struct {
  size_t size;            // sizeof(dotptx_compiler_options)
  const char *cuda_path;  // Toolkits, with colons between, to use instead of searching.
  const char *cache_path; // The cache's folder.
  uint64_t cache_bytes;   // Its limit on disk. 1 GiB by default.
  // If set, hears of trouble that stops nothing, such as a cache that cannot be written. Any thread may call
  // it.
  void (*warn)(void *context, const char *message);
  void *warn_context;
} dotptx_compiler_options;

dotptx_compiler *dotptx_compiler_create(void);
dotptx_error *dotptx_compiler_create_with(const dotptx_compiler_options *options, dotptx_compiler **out);
// Stops the programs that the compiler is running, and lets it start no more: such calls end in
// DOTPTX_CANCELLED. Returns whether any was running. A signal handler may call this.
bool dotptx_compiler_cancel(dotptx_compiler *compiler);
void dotptx_compiler_free(dotptx_compiler *compiler);

// How PTX becomes a cubin.
typedef struct {
  size_t size;           // sizeof(dotptx_assembler_options)
  const char *providers; // Any of "ptxas,nvptxcompiler,nvjitlink,driver". By default all, in that order.
  bool fail_on_spill;
  bool no_optimize;
  bool line_info;           // Keeps the PTX's source lines in the cubin, for profilers.
  bool debug_info;          // Implies no_optimize.
  bool relocatable;         // Makes an input for dotptx_link.
  bool keep_log;            // For dotptx_binary_log.
  const char *const *flags; // Further words for ptxas.
  size_t flag_count;
  uint32_t timeout_seconds; // For each run of a program. By default 45, and 1 more for every 5 kB of input.
  const char *preferred_ptxas; // A path to try before those that the search finds.
} dotptx_assembler_options;

typedef enum { DOTPTX_EMIT_PTX, DOTPTX_EMIT_LLVM, DOTPTX_EMIT_NVVM, DOTPTX_EMIT_TILE } dotptx_emit;

#define DOTPTX_MAX_TTIR_BYTES (16 << 20)
#define DOTPTX_MAX_PTX_BYTES (32 << 20)
#define DOTPTX_MAX_BINARY_BYTES (256 << 20) // Also of its images, once they are decompressed.

typedef struct {
  size_t size;             // sizeof(dotptx_options)
  const char *target;      // Such as "sm_120a". By default "native".
  uint32_t num_warps;      // 4 by default.
  uint32_t num_stages;     // By default 3, unless more are priced clearly lower.
  const char *source_name; // For messages about the text itself.
  dotptx_emit emit;
  uint32_t forced_mma;    // With bit v set, every dot must use MMA version v. Version 0 is plain FMA.
  uint32_t forbidden_mma; // With bit v set, no dot may.
  bool strict;            // Every fallback is an error.
  bool no_cache;
  bool no_line_info; // Leaves .loc and .file out of the PTX.
  // If set, hears of each decision as "file:line:col: remark: ...", one at a time but on any thread.
  void (*remark)(void *context, const char *message);
  void *remark_context;
  uint32_t num_ctas;            // Blocks that share one program, as a cluster along x. 1 by default.
  uint32_t max_registers;       // Per thread, from 24 to 255. No limit by default.
  const char *enable, *disable; // Names of transformations, with commas between.
  const char *kernel_name;      // Needed if the module has several.
  const dotptx_assembler_options *assembler; // The kernel remembers them. NULL means the defaults.
  bool no_fp_fusion;                         // A product is rounded before it is added.
  bool keep_subnormals;                      // In libdevice's functions, which flush them by default.
  bool keep_ir;                              // For dotptx_kernel_ir.
  const char *const *libraries; // Files of LLVM IR to link instead of libdevice, with a NULL after the last.
  // A promise that the allocation behind each of these parameters overlaps that of no other: "all", or names
  // or numbers from 0, with commas between. By default any two may overlap.
  const char *distinct;
  // As `strict`, and every slow dotptx_finding is an error too. To learn of spills, the PTX is assembled.
  bool strict_all;
  bool assemble_report; // dotptx_explain assembles the kernel, for its registers, spills and occupancy.
} dotptx_options;

// Immutable, and may outlive its compiler.
typedef struct dotptx_kernel dotptx_kernel;

dotptx_error *dotptx_compile(dotptx_compiler *compiler, const char *ttir, size_t length,
                             const dotptx_options *options, dotptx_kernel **out);

typedef struct {
  size_t size;             // sizeof(dotptx_ptx_options)
  const char *target;      // By default, the text's .target.
  const char *source_name; // For messages.
  const char *kernel_name; // Needed if the text has several.
  uint32_t shared_bytes;   // Dynamic shared memory.
  uint32_t block[3];       // By default .reqntid, else .maxntid, else num_warps warps.
  uint32_t num_warps;      // 4 by default.
  bool no_cache;
  const dotptx_assembler_options *assembler;
  uint32_t max_registers;
  bool assemble_only; // Takes any instructions and any number of kernels, but cannot be launched.
  uint32_t num_ctas;  // If set, it must be the kernel's .reqnctapercluster, and a grid counts clusters.
} dotptx_ptx_options;

// Takes anybody's PTX, as long as the emulator knows its instructions.
dotptx_error *dotptx_load_ptx(const char *ptx, size_t length, const dotptx_ptx_options *options,
                              dotptx_kernel **out);
void dotptx_kernel_free(dotptx_kernel *kernel);

typedef enum {
  DOTPTX_PARAM_SCALAR,
  DOTPTX_PARAM_POINTER,
  DOTPTX_PARAM_DESCRIPTOR, // A tensor descriptor, passed as a pointer to its array.
  DOTPTX_PARAM_TENSOR_MAP, // A tensor descriptor, passed as a 128-byte CUtensorMap by value.
} dotptx_param_kind;

#define DOTPTX_MAX_RANK 8

typedef struct {
  const char *name;
  dotptx_param_kind kind;
  const char *type;      // Of the scalar or element, as TTIR spells it; for loaded PTX, as that does.
  uint32_t type_bits;    // 0 if unknown. An i1 takes a byte.
  uint32_t divisibility; // Of the value or address: the kernel relies on it.
  // Descriptors in TTIR only. The next `rank` parameters are the shape, and the `rank` after those the
  // strides. Dimensions are listed outermost first.
  uint32_t rank, block[DOTPTX_MAX_RANK];
  uint32_t box[DOTPTX_MAX_RANK], swizzle_bytes; // For cuTensorMapEncodeTiled.
} dotptx_param;

typedef struct {
  uint32_t first, second; // Numbers of parameters, the lower first.
} dotptx_param_pair;

// All that a launch needs to know.
typedef struct {
  const char *name; // Of the PTX entry.
  const dotptx_target *target;
  uint32_t num_warps, num_stages; // As compiled, so with any warps that only feed the others.
  uint32_t block[3];
  uint32_t shared_bytes; // Dynamic.
  uint32_t tmem_columns;
  uint32_t scratch_bytes; // Global memory per block. The first scratch parameter points to it.
  size_t param_count;
  uint32_t num_ctas;       // Blocks in a cluster. The grid has this many along x for each program.
  uint32_t max_registers;  // 0 if there is no limit.
  uint32_t scratch_params; // Pointers after the parameters: 2, or 0 for loaded PTX, which lists its own.
  // What the code relies on of the promise `distinct`: it is right only if the allocations behind each pair
  // do not overlap. dotptx_run and dotptx_module_launch check that.
  const dotptx_param_pair *apart;
  size_t apart_count;
} dotptx_kernel_info;

// A decision about the kernel as a whole, such as stages taken away to make it fit.
typedef struct {
  const char *location, *text;
} dotptx_note;

const dotptx_kernel_info *dotptx_kernel_get_info(const dotptx_kernel *kernel);
const dotptx_param *dotptx_kernel_param(const dotptx_kernel *kernel, size_t index); // NULL past the last.
const dotptx_note *dotptx_kernel_note(const dotptx_kernel *kernel, size_t index);   // NULL past the last.
const char *dotptx_kernel_code(const dotptx_kernel *kernel);     // The text that `emit` asked for.
const char *dotptx_kernel_metadata(const dotptx_kernel *kernel); // All but the code, as JSON.
// With `keep_ir`, also the tile IR and the LLVM IR of the same compile. NULL for a kind that was not kept.
const char *dotptx_kernel_ir(const dotptx_kernel *kernel, dotptx_emit kind);

// ---- Assembling

// A cubin or a fat binary. Immutable, and may outlive its compiler and kernels.
typedef struct dotptx_binary dotptx_binary;

dotptx_error *dotptx_assemble(dotptx_compiler *compiler, const dotptx_kernel *kernel, dotptx_binary **out);
// Makes a fat binary with a cubin of each kernel, and the PTX of those that later GPUs can run.
dotptx_error *dotptx_bundle(dotptx_compiler *compiler, const dotptx_kernel *const *kernels, size_t count,
                            dotptx_binary **out);
// The same from TTIR, in parallel, for a `target` such as "75,86,90,120" or "portable". It adds plain PTX for
// GPUs that are newer than all of them.
dotptx_error *dotptx_compile_fatbin(dotptx_compiler *compiler, const char *ttir, size_t length,
                                    const dotptx_options *options, dotptx_binary **out);

typedef struct {
  const void *data; // PTX, or a relocatable cubin.
  size_t size;
  const char *name; // For messages; may be NULL.
} dotptx_link_input;

typedef struct {
  size_t size; // sizeof(dotptx_link_options)
  const char *target;
  const dotptx_assembler_options *assembler;
  bool no_cache;
} dotptx_link_options;

dotptx_error *dotptx_link(dotptx_compiler *compiler, const dotptx_link_input *inputs, size_t count,
                          const dotptx_link_options *options, dotptx_binary **out);

// What one kernel of one cubin takes.
typedef struct {
  const char *kernel;
  const dotptx_target *target;
  const char *provider;                                                 // That assembled it.
  uint32_t registers, stack_bytes, spill_store_bytes, spill_load_bytes; // Per thread.
  uint32_t shared_bytes;                                                // Per block, static and dynamic.
  // Occupancy. All zeros, with a NULL limiter, where the size of a block is unknown.
  uint32_t blocks_per_sm, warps_per_sm, max_warps_per_sm;
  const char *limiter; // "registers", "shared memory", "tensor memory", "warps" or "blocks"
} dotptx_usage;

const dotptx_usage *dotptx_binary_usage(const dotptx_binary *binary, size_t index); // NULL past the last.
const char *dotptx_binary_log(const dotptx_binary *binary); // NULL unless `keep_log` was set.
const void *dotptx_binary_data(const dotptx_binary *binary);
size_t dotptx_binary_size(const dotptx_binary *binary);
// The kernel's metadata with what ptxas said of it; a list, if there are several kernels.
const char *dotptx_binary_metadata(const dotptx_binary *binary);
void dotptx_binary_free(dotptx_binary *binary);

// ---- What this machine has. All of it lives as long as the compiler.

// One way to turn PTX into machine code.
typedef struct {
  const char *name;    // "ptxas", "nvjitlink", "nvptxcompiler" or "driver"
  const char *path;    // NULL if there is none of this kind.
  const char *release; // Of CUDA, such as "12.9.86". NULL if it does not tell.
  const char *problem; // Why it cannot be used, or NULL.
  const char *caution; // A known fault of this release, or NULL.
  bool makes_relocatable, links;
  uint32_t ptx_version; // The newest that it reads, times ten.
  const dotptx_target *const *targets;
  size_t target_count;
} dotptx_provider;

// In the order in which they are tried; NULL past the last. The first call starts or loads each, to ask it.
const dotptx_provider *dotptx_provider_at(dotptx_compiler *compiler, size_t index);

// Anything else that a compile may need.
typedef struct {
  const char *name;    // "libdevice", "fatbinary" or "cache"
  const char *path;    // NULL if there is none.
  const char *problem; // What is wrong and what to do about it, or NULL.
} dotptx_component;

const dotptx_component *dotptx_component_at(dotptx_compiler *compiler, size_t index); // NULL past the last.
const char *dotptx_target_advice(const dotptx_target *target); // What to install to assemble for it.

// ---- Explaining

typedef struct dotptx_report dotptx_report;

typedef struct {
  int version;
  const char *reason;
} dotptx_rejection;

// Where an operand of a dot is while the instruction runs. In registers, each bit of the register's number
// and of the thread's has a basis, and the XOR of those of the bits that are set is the element's row-major
// index.
typedef struct {
  const char *memory; // "registers", "shared" or "tensor"
  uint32_t rank, shape[3];
  uint32_t register_bits, register_bases[32];
  uint32_t thread_bits, thread_bases[32];
} dotptx_operand;

typedef struct {
  const char *location;    // "file:line:col"
  const char *description; // "128x128x32 f16 x f16 -> f32"
  int version;             // 0 is plain FMA.
  const char *instruction;
  const dotptx_rejection *rejected;
  size_t rejected_count;
  const char *const *steps; // Widenings and decompositions on the way to the instruction.
  size_t step_count;
  const char *suggestion;                    // The smallest change that reaches a better version, or NULL.
  const dotptx_operand *a, *b, *accumulator; // NULL if the kernel is refused, or never uses the result.
} dotptx_dot;

// How one load, store or atomic of the source reaches global memory.
typedef struct {
  const char *location;
  const char *kind;        // "load", "store" or "atomic"
  const char *parameter;   // Through which it goes, or NULL if that is not known.
  const char *description; // "128x64 f16"
  const char *transport;   // "TMA", "cp.async", "ld.global", "st.global" or "atom.global"
  uint32_t bytes;          // That a thread moves with one instruction. 0 for TMA.
  uint32_t trips_ahead;    // Of its loop. 0 unless it is pipelined.
  const char *limit;       // Why it is no wider. NULL if nothing wider could serve it.
  bool is_narrow;          // That limit is a slow path, and so has a finding too.
} dotptx_access;

// Something that the kernel did not get.
typedef struct {
  const char *location;
  const char *kind; // "width", "pipelining", "tma", "cluster", "transformation", "spill" or "assembler"
  const char *text; // What and why.
  const char *fix;  // The smallest change that gets it, or NULL.
  bool is_slow;     // It is a slow path, and not merely something passed over.
} dotptx_finding;

// Fails only if the text or the options cannot be read. A kernel that is refused later still has a report.
dotptx_error *dotptx_explain(dotptx_compiler *compiler, const char *ttir, size_t length,
                             const dotptx_options *options, dotptx_report **out);
const dotptx_target *dotptx_report_target(const dotptx_report *report);
const dotptx_dot *dotptx_report_dot(const dotptx_report *report, size_t index);         // NULL past the last.
const dotptx_note *dotptx_report_note(const dotptx_report *report, size_t index);       // NULL past the last.
const dotptx_access *dotptx_report_access(const dotptx_report *report, size_t index);   // The same.
const dotptx_finding *dotptx_report_finding(const dotptx_report *report, size_t index); // The same.
// NULL without `assemble_report`, or if the kernel is refused or cannot be assembled. In that last case only,
// the second says why.
const dotptx_usage *dotptx_report_usage(const dotptx_report *report);
const char *dotptx_report_assembler_problem(const dotptx_report *report);
// The schedule of the kernel's loops and why it won, in words. NULL if no loop has loads to run ahead.
const char *dotptx_report_schedule(const dotptx_report *report);
// Exactly one of these two is NULL.
const dotptx_kernel_info *dotptx_report_kernel(const dotptx_report *report);
const dotptx_error *dotptx_report_refusal(const dotptx_report *report);
void dotptx_report_free(dotptx_report *report);

// ---- Running

typedef enum {
  DOTPTX_ARG_NULL,
  DOTPTX_ARG_INTEGER,
  DOTPTX_ARG_UNSIGNED, // `integer` holds the bits of a uint64_t.
  DOTPTX_ARG_REAL,
  DOTPTX_ARG_BUFFER,
  DOTPTX_ARG_TENSOR_MAP,  // A buffer behind a tensor map, for loaded PTX.
  DOTPTX_ARG_GPU_POINTER, // `data` is an address on the GPU. With a `rank`, it is behind a tensor map.
} dotptx_arg_kind;

#define DOTPTX_MAX_TENSOR_MAP_RANK 5

typedef struct {
  dotptx_arg_kind kind;
  int64_t integer;
  double real;
  // Host memory, which holds the results afterwards. Arguments with the same `data` are one buffer.
  // On a GPU, `bytes` may say how much of a pool belongs to the argument. If it is 0, the driver is asked.
  void *data;
  size_t bytes;
  uint32_t misalignment; // The device sees it this many bytes past a 256-byte boundary.
  const char *name;      // For messages; may be NULL.
  const char *type;      // Of the elements, as TTIR spells it. If not NULL, it is checked.
  // Tensor maps only, which also need `type`. Dimensions are outermost first.
  uint32_t rank, box[DOTPTX_MAX_TENSOR_MAP_RANK], swizzle_bytes;
  uint64_t shape[DOTPTX_MAX_TENSOR_MAP_RANK];
  uint64_t strides[DOTPTX_MAX_TENSOR_MAP_RANK]; // In elements. All zeros means a dense array.
  size_t
      offset; // Makes a view: the kernel gets the address of this byte of the buffer, and may use all of it.
  bool pad_with_nan; // A tensor map reads NaN outside its array, rather than zero.
  // For the emulator's checks: one for each byte of the buffer, and to touch a byte that has false is a
  // fault. NULL allows all. Of arguments that are one buffer, the first decides.
  const bool *in_slice;
  // The array is of bytes that each hold two elements, and shared memory gets 8 bytes of padding after
  // every 8. The shape and the strides count bytes, and the box counts elements.
  bool padded_fp4;
  // An im2col map, for the emulator. Its `box` is {pixels, channels}. The corners have an entry for each
  // dimension but the first and the last.
  bool im2col;
  int32_t lower_corner[DOTPTX_MAX_TENSOR_MAP_RANK - 2], upper_corner[DOTPTX_MAX_TENSOR_MAP_RANK - 2];
  uint32_t element_strides[DOTPTX_MAX_TENSOR_MAP_RANK]; // The step of a box along each dimension. 0 means 1.
} dotptx_arg;

typedef enum {
  DOTPTX_DEVICE_EMULATOR,
  DOTPTX_DEVICE_GPU,
  DOTPTX_DEVICE_AUTO, // The GPU if there is one that runs the kernel's target, and no profile is wanted.
} dotptx_device;

// When the emulator lets asynchronous copies and MMAs take effect.
typedef enum { DOTPTX_SCHEDULE_LATE, DOTPTX_SCHEDULE_EARLY, DOTPTX_SCHEDULE_MIXED } dotptx_schedule;

typedef struct {
  size_t size;            // sizeof(dotptx_launch)
  uint32_t grid[3];       // Programs. The last two may be left 0.
  const dotptx_arg *args; // One per parameter. Scratch memory is supplied unasked.
  size_t arg_count;
  size_t arg_size; // sizeof(dotptx_arg)
  dotptx_device device;
  // From here to `context` is for the emulator.
  bool no_checks; // Skips the checks for races, unwritten memory and fences.
  bool profile;
  const char *waive; // Names of checks, with commas between; among them "default", "gluon", "all" and "none".
  dotptx_schedule schedule;
  uint64_t seed;
  uint64_t max_steps; // Warp instructions per block.
  uint32_t threads;   // One per core by default.
  // These may be called from any thread, one at a time.
  void (*progress)(void *context, uint64_t blocks_done, uint64_t blocks);
  void (*print)(void *context, const char *text, size_t length); // The kernel's printf.
  void *context;
  // These are for a GPU.
  void *stream; // A CUstream or cudaStream_t.
  bool wait;    // Until the kernel has finished.
  // For the emulator, and kernels that read pointers out of memory. Each buffer lies at its host address, and
  // an integer may stand for a pointer. The extra buffers are those that no parameter names.
  bool host_addresses;
  const dotptx_arg *extra_buffers;
  size_t extra_buffer_count;
  // All blocks are to run at once, as a grid-wide barrier needs. A grid that cannot be resident is refused.
  bool cooperative;
  // What the emulator decides that by: its multiprocessors, by default those of the target's commonest card,
  // and the registers that the assembler has given each thread, or 0 if they are not known.
  uint32_t multiprocessors, registers;
  // The rest is for the emulator too. Once another thread or a signal handler makes `*stop` nonzero, the
  // launch soon ends, with DOTPTX_FAULT unless it was complete.
  const volatile int *stop;
  // Unless it is 0, to read any of an aligned word of a buffer that holds this is a fault, with checks on.
  uint32_t unwritten_word;
  bool count_from_buffer_starts; // The profile counts sectors as if each buffer began at the start of one.
} dotptx_launch;

typedef struct dotptx_result dotptx_result;

// Waits until the kernel has finished. `out` may be NULL.
dotptx_error *dotptx_run(dotptx_compiler *compiler, const dotptx_kernel *kernel, const dotptx_launch *launch,
                         dotptx_result **out);
// These are also RUNTIME.
const char *dotptx_result_device(const dotptx_result *result); // "emulator", or the GPU's name.
// The emulator's counters by source line. NULL unless `profile` was set.
const char *dotptx_result_profile_table(const dotptx_result *result);
const char *dotptx_result_profile_json(const dotptx_result *result);
void dotptx_result_free(dotptx_result *result);

// ---- Loading once and launching often. RUNTIME, but for dotptx_module_from_kernel.

// A kernel that is ready to launch on one device.
typedef struct dotptx_module dotptx_module;

typedef struct {
  size_t size;             // sizeof(dotptx_module_options)
  dotptx_device device;    // A GPU's module belongs to the current CUDA context, or else to the first GPU.
  const char *target;      // The GPU that the emulator stands in for. By default, the newest that has PTX.
  const char *kernel_name; // Needed if a linked cubin has several.
} dotptx_module_options;

// Takes a cubin or a fat binary that dotptx has made, and loads the image that serves the device best.
dotptx_error *dotptx_module_load(const void *data, size_t size, const dotptx_module_options *options,
                                 dotptx_module **out);
// Assembles the kernel if the device is a GPU. The module may outlive both arguments.
dotptx_error *dotptx_module_from_kernel(dotptx_compiler *compiler, const dotptx_kernel *kernel,
                                        const dotptx_module_options *options, dotptx_module **out);
const dotptx_kernel_info *dotptx_module_get_info(const dotptx_module *module);
const dotptx_param *dotptx_module_param(const dotptx_module *module, size_t index); // NULL past the last.
const char *dotptx_module_device(const dotptx_module *module); // "emulator", or the GPU's name.
// The launch's `device` is not read. On a GPU this returns once the kernel is in its stream, unless `wait` is
// set or an argument lies in host memory. `out` may be NULL.
dotptx_error *dotptx_module_launch(const dotptx_module *module, const dotptx_launch *launch,
                                   dotptx_result **out);
void dotptx_module_free(dotptx_module *module);

// ---- Estimating time, with no GPU

typedef struct {
  size_t size;     // sizeof(dotptx_estimate_options)
  const char *gpu; // As dotptx_card_find reads it. By default, the commonest card of the kernel's target.
  bool timeline;   // For dotptx_estimation_timeline.
  // Of each thread, as the assembler has said. With no registers given, dotptx_estimate asks it.
  uint32_t registers, spill_store_bytes, spill_load_bytes;
  bool warm_l2; // What the launch reads is in L2 already, as far as it fits. By default L2 is empty.
} dotptx_estimate_options;

// Every figure is an estimate.
typedef struct {
  const char *gpu;
  double microseconds; // Between events around the launch.
  // "tensor cores", "DRAM", "L2", "shared memory", "special functions", "issue slots", "latency" or
  // "too few blocks"
  const char *bound;
  double tflops, gb_per_s; // The second is of DRAM.
  const char *trust;
} dotptx_timing;

typedef struct dotptx_estimation dotptx_estimation;

// The launch's buffers must be in host memory, and are left as they were. Of its other fields, these read the
// grid, the arguments, `max_steps` and `stop`.
dotptx_error *dotptx_estimate(dotptx_compiler *compiler, const dotptx_kernel *kernel,
                              const dotptx_launch *launch, const dotptx_estimate_options *options,
                              dotptx_estimation **out);
// The same for a module on the emulator, which does not know its registers.
dotptx_error *dotptx_module_estimate(const dotptx_module *module, const dotptx_launch *launch,
                                     const dotptx_estimate_options *options, dotptx_estimation **out);
const dotptx_timing *dotptx_estimation_timing(const dotptx_estimation *estimation);
const char *dotptx_estimation_text(const dotptx_estimation *estimation); // With the busiest units and lines.
const char *dotptx_estimation_json(const dotptx_estimation *estimation);
// What the blocks of one SM do, in the Chrome trace format. NULL unless `timeline` was set.
const char *dotptx_estimation_timeline(const dotptx_estimation *estimation);
void dotptx_estimation_free(dotptx_estimation *estimation);

// ---- What the launchers that `dotptx compile --emit c` writes are made of. RUNTIME

// The argument for a pointer or a tensor descriptor.
typedef struct {
  void *data;
  size_t bytes; // As in dotptx_arg.
  bool on_gpu;
} dotptx_memory;

dotptx_memory dotptx_host_memory(void *data, size_t bytes);
dotptx_memory dotptx_gpu_memory(void *address);
void dotptx_memory_arg(dotptx_memory memory, dotptx_arg *arg); // Sets its kind, data and bytes.

// Loads a binary the first time that it meets the launch's device or CUDA context, and keeps it loaded. So
// `data` must stay as it is for the life of the process. The launch's own arguments are not read.
dotptx_error *dotptx_launch_embedded(const void *data, size_t size, const dotptx_launch *launch,
                                     const dotptx_arg *args, size_t arg_count, size_t arg_size);

// ---- Will this run there? RUNTIME

// What a cubin, a fat binary or a PTX file holds, whoever made it.
typedef struct dotptx_contents dotptx_contents;

typedef enum { DOTPTX_IMAGE_CUBIN, DOTPTX_IMAGE_PTX, DOTPTX_IMAGE_OTHER } dotptx_image_kind;

typedef struct {
  const char *name;
  uint32_t registers, stack_bytes;  // Only a cubin has these.
  const dotptx_kernel_info *launch; // NULL unless dotptx made the image.
  const char *metadata;             // The same with the parameters, as JSON.
} dotptx_image_kernel;

typedef struct {
  dotptx_image_kind kind;
  const char *target; // "sm_90a". This release need not know it.
  size_t bytes;
  uint32_t ptx_version; // Of PTX, times ten.
  bool is_relocatable, is_compressed;
  size_t kernel_count;
} dotptx_image;

typedef enum { DOTPTX_OPTIMAL, DOTPTX_BETTER_RECOMPILED, DOTPTX_WILL_NOT_RUN } dotptx_fitness;

typedef struct {
  dotptx_fitness fitness;
  const char *gpu;           // "sm_86"
  const dotptx_image *image; // The one that the GPU would run, or NULL.
  const char *reason;        // What is lost, or why nothing runs.
} dotptx_verdict;

dotptx_error *dotptx_inspect(const void *data, size_t size, dotptx_contents **out);
const char *dotptx_contents_format(const dotptx_contents *contents); // "cubin", "fatbin" or "ptx"
// These three return NULL past the last.
const dotptx_image *dotptx_contents_image(const dotptx_contents *contents, size_t index);
const dotptx_image_kernel *dotptx_image_kernel_at(const dotptx_image *image, size_t index);
const dotptx_param *dotptx_image_kernel_param(const dotptx_image_kernel *kernel, size_t index);
// `gpu` is spelled as a target is, and may be a capability that does not exist yet. The verdict lives as long
// as the contents.
dotptx_error *dotptx_contents_judge(dotptx_contents *contents, const char *gpu, const dotptx_verdict **out);
void dotptx_contents_free(dotptx_contents *contents);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
