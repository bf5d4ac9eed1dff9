// The state of one compilation, which every pass receives.
#ifndef DOTPTX_IR_COMPILE_H
#define DOTPTX_IR_COMPILE_H

#include "Layout/layout.h"
#include "Support/arena.h"
#include "Target/target.h"

#include <dotptx/dotptx.h>
#include <mlir-c/IR.h>

enum { MOST_WARPS = 32, MOST_STAGES = 64, MOST_CTAS = 16 };

typedef struct {
  const Target *target;
  uint32_t num_warps, num_stages;
  bool chooses_stages;          // Nobody named them, so num_stages is only the usual number.
  uint32_t forced_mma;          // Bit v: every dot must use MMA version v (0 is FMA), or be refused.
  uint32_t forbidden_mma;       // Bit v: no dot may use version v.
  bool strict;                  // Every fallback is an error.
  bool no_fp_fusion;            // A product is rounded before it is added.
  bool keep_subnormals;         // In approximate functions of f32.
  bool remarks;                 // Report decisions as MLIR remarks.
  bool explains;                // Report accesses and findings, which takes time.
  uint32_t num_ctas;            // Blocks that share one program, as a cluster. 0 means 1.
  uint32_t max_registers;       // Per thread. 0 means no limit.
  const char *enable, *disable; // Names of transformations, with commas between; or NULL.
  const char *kernel_name;      // Which of the module's kernels; or NULL.
  // Parameters whose allocations overlap no other's: "all", or numbers with commas between; or NULL.
  const char *distinct;
} Options;

typedef enum {
  FAIL_BAD_INPUT = 1,
  FAIL_UNSUPPORTED,
  FAIL_DOES_NOT_FIT,
  FAIL_TOOLCHAIN,
  FAIL_INTERNAL
} FailKind;

// These reach the caller as they are.
typedef dotptx_rejection Rejection;
typedef dotptx_note Note;
typedef dotptx_access AccessReport;
typedef dotptx_finding Finding;
typedef dotptx_param Param; // One parameter of the TTIR function, and so one argument of a launch.
enum { MAX_RANK = DOTPTX_MAX_RANK };

// Where A, B or the accumulator is while the instruction runs.
typedef struct {
  const char *memory; // "registers", "shared" or "tensor". NULL until the dot is emitted.
  Shape shape;
  Layout layout; // In registers.
} OperandReport;

// What `explain` says about one dot.
typedef struct {
  const char *location;    // "file:line:col"
  const char *description; // "128x128x32 f16 x f16 -> f32"
  int version;             // 0 is plain FMA.
  const char *instruction;
  VEC(Rejection) rejected;
  VEC(const char *) steps; // Widenings and decompositions on the way to the instruction.
  const char *suggestion;  // The smallest change that reaches a better version, or NULL.
  MlirLocation origin;
  OperandReport operands[3];
} DotReport;

// The tensor that takes the most registers, and so is the first to blame for spills.
typedef struct {
  const char *location, *description;
  int registers; // Of each thread.
} TensorReport;

typedef struct {
  uint32_t first, second; // Numbers of parameters, the lower first.
} ParamPair;

// All that a launch needs to know. The emit pass fills it in.
typedef struct {
  const char *name;
  uint32_t num_stages;  // After fitting.
  uint32_t extra_warps; // In a block beyond num_warps, to feed the others.
  uint32_t shared_bytes, tmem_columns;
  uint32_t scratch_bytes; // Global memory per block, 128-byte aligned. Its pointer follows the parameters.
  uint32_t ptx_version;   // The lowest that the instructions need, times ten.
  bool needs_libdevice;
  bool has_foreign_ptx; // The user's inline assembly, which may need a later version.
  VEC(Param) params;
  VEC(ParamPair) apart; // The code is right only if the allocations behind each pair do not overlap.
} KernelInfo;

typedef struct {
  Arena *arena; // Holds everything here.
  MlirContext context;
  Options options;
  FailKind failure; // Set by fail().
  VEC(DotReport) dots;
  VEC(Note) notes;         // Other decisions worth knowing, such as stages taken away.
  uint32_t noted_switches; // A bit for each transformation that has a note.
  // These four are filled in only with `explains`.
  const char *schedule; // And why it won. NULL if no loop has loads to run ahead.
  VEC(AccessReport) accesses;
  VEC(Finding) findings;
  TensorReport largest_tensor;
  KernelInfo kernel;
} Compile;

// Emits an MLIR error, and returns false.
bool fail(Compile *c, FailKind kind, MlirLocation loc, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
// Emits an MLIR remark if they were asked for.
void remark(Compile *c, MlirLocation loc, const char *format, ...) __attribute__((format(printf, 3, 4)));
// Adds to the notes, and remarks.
void note(Compile *c, MlirLocation loc, const char *format, ...) __attribute__((format(printf, 3, 4)));
// The file location in the user's source that a location stands for. It may be null.
MlirLocation source_place(MlirLocation loc);
// The same as "file:line:col", or "".
const char *location_text(Arena *arena, MlirLocation loc);

typedef struct {
  const char *name, *summary;
  bool (*run)(Compile *c, MlirOperation module);
} Pass;

#endif
