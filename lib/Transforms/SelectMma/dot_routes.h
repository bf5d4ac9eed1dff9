// The ways to compute a dot: as it is, or after an exact widening or a split into several. Each is a *route*.
// An fp8 dot has two: to an fp8 instruction, and, widened, to an f16 one. select-mma tries every route with
// every generation that the target has, and applies the first that fits.
#ifndef DOTPTX_TRANSFORMS_SELECTMMA_DOT_ROUTES_H
#define DOTPTX_TRANSFORMS_SELECTMMA_DOT_ROUTES_H

#include "Analysis/axis.h"
#include "Mma/mma.h"

typedef struct Route Route;
struct Route {
  Dot dot;          // What the instruction gets.
  const char *step; // For explain; NULL if the operands go in as they are.
  bool is_fallback; // The step is there because an instruction is missing, not because it was asked for.
  bool after_all_versions; // Any version's own instruction is better.
  bool fma_only, never_fma;
  const char *needs_full_sums; // If so, why a generation that sums fp8 short will not do.
  // Replaces the op with tt.dot or tt.dot_scaled ops that have the plan.
  void (*apply)(Compile *c, Op op, const Route *route, const MmaPlan *plan);
};

typedef struct {
  Op op;
  const char *description;
  int k_bits; // Counting e2m1 elements singly.
  int count;
  Route at[4]; // Best first.
} Routes;

// False after an error.
bool find_routes(Compile *c, const AxisTable *axes, Op dot, Routes *routes);

// The `apply` functions, in dot_rewrites.c.
void apply_plain(Compile *c, Op op, const Route *route, const MmaPlan *plan);
void apply_in_passes(Compile *c, Op op, const Route *route, const MmaPlan *plan);
void apply_block_scaled(Compile *c, Op op, const Route *route, const MmaPlan *plan);
void apply_dequantised(Compile *c, Op op, const Route *route, const MmaPlan *plan);

// One side of a tt.dot_scaled.
typedef struct {
  Value data, scale; // The scale may be null.
  Ty scale_format;
  Ty format;
  bool packed_along_k;
} ScaledSide;

ScaledSide scaled_side(const Compile *c, Op dot, MmaOperand side);

#endif
