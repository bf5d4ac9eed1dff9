// dotptx: compiles Triton IR for NVIDIA GPUs, and runs it on one or on an emulator.
//
// A call that can fail returns NULL and sets its last argument, or returns an error and leaves that argument
// alone. The caller frees whichever it receives; every free function accepts NULL. Arguments are borrowed for
// the duration of the call. What an accessor returns lives as long as the object it came from.
//
// Structs that the caller fills in begin with their size, and all zeros after it means defaults. Structs that
// the library hands out may gain fields at their end.
#ifndef DOTPTX_DOTPTX_H
#define DOTPTX_DOTPTX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

const char *dotptx_version(void); // Such as "0.1.0".

// ---- Errors

typedef struct dotptx_error dotptx_error;
typedef enum {
  DOTPTX_BAD_INPUT = 1,
  DOTPTX_UNSUPPORTED,
  DOTPTX_DOES_NOT_FIT,
  DOTPTX_TOOLCHAIN, // One of NVIDIA's programs or files is missing, or failed.
  DOTPTX_INTERNAL,
  DOTPTX_NO_DEVICE,
  DOTPTX_FAULT, // The device refused the launch, or the kernel faulted.
} dotptx_error_kind;

dotptx_error_kind dotptx_error_get_kind(const dotptx_error *error);
// "file:line:col: error: ...", or "dotptx: error: ..." where there is no place. Further lines may follow.
const char *dotptx_error_message(const dotptx_error *error);
void dotptx_error_free(dotptx_error *error);

// ---- Targets. They live as long as the process.

typedef struct {
  const char *name;       // "sm_120a"
  const char *products;   // "RTX 50"
  int compute_capability; // 120
  const int *versions;    // Of MMA, best first.
  size_t version_count;
  uint32_t shared_bytes; // Per block.
  uint32_t tmem_columns;
  uint32_t min_ptx_version; // Times ten.
  bool is_default;          // What the bare capability means.
  bool in_portable_fatbin;  // Together these serve every GPU.
} dotptx_target;

const dotptx_target *dotptx_target_at(size_t index); // NULL past the last.
// Reads "120", "12.0", "12.0a", "sm_120", "sm_120f", "native" or "portable", in any letter case.
dotptx_error *dotptx_target_find(const char *spelling, const dotptx_target **out);

// ---- Compiling

// Remembers where NVIDIA's programs and the cache are. One thread may use it at a time.
typedef struct dotptx_compiler dotptx_compiler;
dotptx_compiler *dotptx_compiler_create(void);
void dotptx_compiler_free(dotptx_compiler *compiler);

typedef enum { DOTPTX_EMIT_PTX, DOTPTX_EMIT_LLVM, DOTPTX_EMIT_NVVM } dotptx_emit;

typedef struct {
  size_t size;             // sizeof(dotptx_options)
  const char *target;      // Required, such as "sm_120a".
  uint32_t num_warps;      // 4 by default.
  uint32_t num_stages;     // 3 by default.
  const char *source_name; // For messages about the text itself.
  dotptx_emit emit;
  uint32_t forced_mma;    // With bit v set, every dot must use MMA version v. Version 0 is plain FMA.
  uint32_t forbidden_mma; // With bit v set, no dot may.
  bool strict;            // Every fallback is an error.
  bool no_cache;
  bool no_line_info; // Leaves .loc and .file out of the PTX.
  // If set, hears of each decision as "file:line:col: remark: ...".
  void (*remark)(void *context, const char *message);
  void *remark_context;
  uint32_t num_ctas;            // Blocks that share one program, as a cluster along x. 1 by default.
  uint32_t max_registers;       // Per thread, from 24 to 255. No limit by default.
  const char *enable, *disable; // Names of transformations, with commas between.
  const char *kernel_name;      // Needed if the module has several.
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

// All that a launch needs to know.
typedef struct {
  const char *name; // Of the PTX entry.
  const dotptx_target *target;
  uint32_t num_warps, num_stages; // As compiled.
  uint32_t block[3];              // It may have more warps than num_warps.
  uint32_t shared_bytes;          // Dynamic.
  uint32_t tmem_columns;
  // Global memory per block. Two pointers always follow the parameters: to this, and a null one.
  uint32_t scratch_bytes;
  size_t param_count;
  uint32_t num_ctas;      // Blocks in a cluster. The grid has this many along x for each program.
  uint32_t max_registers; // 0 if there is no limit.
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

// ---- Assembling

// A cubin or a fat binary. Immutable, and may outlive its compiler and kernels.
typedef struct dotptx_binary dotptx_binary;

dotptx_error *dotptx_assemble(dotptx_compiler *compiler, const dotptx_kernel *kernel, dotptx_binary **out);
// Makes a fat binary with a cubin of each kernel, and the PTX of those that later GPUs can run.
dotptx_error *dotptx_bundle(dotptx_compiler *compiler, const dotptx_kernel *const *kernels, size_t count,
                            dotptx_binary **out);
const void *dotptx_binary_data(const dotptx_binary *binary);
size_t dotptx_binary_size(const dotptx_binary *binary);
// The kernel's metadata with what ptxas said of it; a list, if there are several kernels.
const char *dotptx_binary_metadata(const dotptx_binary *binary);
void dotptx_binary_free(dotptx_binary *binary);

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

// Fails only if the text or the options cannot be read. A kernel that is refused later still has a report.
dotptx_error *dotptx_explain(dotptx_compiler *compiler, const char *ttir, size_t length,
                             const dotptx_options *options, dotptx_report **out);
const dotptx_target *dotptx_report_target(const dotptx_report *report);
const dotptx_dot *dotptx_report_dot(const dotptx_report *report, size_t index);   // NULL past the last.
const dotptx_note *dotptx_report_note(const dotptx_report *report, size_t index); // NULL past the last.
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
  DOTPTX_ARG_TENSOR_MAP, // A buffer behind a tensor map, for loaded PTX.
} dotptx_arg_kind;

#define DOTPTX_MAX_TENSOR_MAP_RANK 5

typedef struct {
  dotptx_arg_kind kind;
  int64_t integer;
  double real;
  // Host memory, which holds the results afterwards. Arguments with the same `data` are one buffer.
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
  // The rest is for the emulator.
  bool no_checks; // Skips the checks for races, unwritten memory and fences.
  bool profile;
  const char *waive; // Names of checks, with commas between; or "all" or "none".
  dotptx_schedule schedule;
  uint64_t seed;
  uint64_t max_steps; // Warp instructions per block.
  uint32_t threads;   // One per core by default.
  // These may be called from any thread, one at a time.
  void (*progress)(void *context, uint64_t blocks_done, uint64_t blocks);
  void (*print)(void *context, const char *text, size_t length); // The kernel's printf.
  void *context;
} dotptx_launch;

typedef struct dotptx_result dotptx_result;

// Waits until the kernel has finished. `out` may be NULL.
dotptx_error *dotptx_run(dotptx_compiler *compiler, const dotptx_kernel *kernel, const dotptx_launch *launch,
                         dotptx_result **out);
const char *dotptx_result_device(const dotptx_result *result); // "emulator", or the GPU's name.
// The emulator's counters by source line. NULL unless `profile` was set.
const char *dotptx_result_profile_table(const dotptx_result *result);
const char *dotptx_result_profile_json(const dotptx_result *result);
void dotptx_result_free(dotptx_result *result);

// The name of the GPU that "native" and DOTPTX_DEVICE_GPU mean. It lives as long as the process.
dotptx_error *dotptx_gpu_name(const char **out);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
