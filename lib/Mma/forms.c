// The instruction forms. Fragments are from the PTX manual's sections on matrix fragments.
#include "Mma/mma.h"

// clang-format off
#define ROW(n) {.row = (n)}
#define COL(n) {.column = (n)}
#define SAME {0}

// Volta's four 8x8 products, placed two by two so that they act as one of 16x16.
#define VOLTA_A       {{COL(1), COL(2)}, {ROW(1), ROW(2), ROW(8), SAME, ROW(4)}}
#define VOLTA_B_COL   {{ROW(1), ROW(2)}, {COL(1), COL(2), SAME, COL(8), COL(4)}}
#define VOLTA_B_ROW   {{COL(1), COL(2)}, {ROW(1), ROW(2), SAME, COL(8), COL(4)}}
#define VOLTA_ACC_F32 {{COL(1), ROW(2), COL(4)}, {ROW(1), COL(2), ROW(8), COL(8), ROW(4)}}
#define VOLTA_ACC_F16 {{COL(1), COL(2), COL(4)}, {ROW(1), ROW(2), ROW(8), COL(8), ROW(4)}}

// From Turing on, four lanes share a row of A and a column of B, each with `run` neighbours along K.
#define A_LANES(run) {COL(run), COL(2 * (run)), ROW(1), ROW(2), ROW(4)}
#define B_LANES(run) {ROW(run), ROW(2 * (run)), COL(1), COL(2), COL(4)}
#define ACC_M8  {{COL(1)}, A_LANES(2)}
#define ACC_M16 {{COL(1), ROW(8)}, A_LANES(2)}

static const Fragment
  volta_col_f32[] = {VOLTA_A, VOLTA_B_COL, VOLTA_ACC_F32},
  volta_row_f32[] = {VOLTA_A, VOLTA_B_ROW, VOLTA_ACC_F32},
  volta_col_f16[] = {VOLTA_A, VOLTA_B_COL, VOLTA_ACC_F16},
  volta_row_f16[] = {VOLTA_A, VOLTA_B_ROW, VOLTA_ACC_F16},
  b8_m8k16[]   = {{{COL(1), COL(2)}, A_LANES(4)},                  {{ROW(1), ROW(2)}, B_LANES(4)},          ACC_M8},
  b8_m16k16[]  = {{{COL(1), COL(2), ROW(8)}, A_LANES(4)},          {{ROW(1), ROW(2)}, B_LANES(4)},          ACC_M16},
  b8_m16k32[]  = {{{COL(1), COL(2), ROW(8), COL(16)}, A_LANES(4)}, {{ROW(1), ROW(2), ROW(16)}, B_LANES(4)}, ACC_M16},
  b16_m16k8[]  = {{{COL(1), ROW(8)}, A_LANES(2)},                  {{ROW(1)}, B_LANES(2)},                  ACC_M16},
  b16_m16k16[] = {{{COL(1), ROW(8), COL(8)}, A_LANES(2)},          {{ROW(1), ROW(8)}, B_LANES(2)},          ACC_M16},
  wide_m8k4[]  = {{{SAME}, A_LANES(1)},                            {{SAME}, B_LANES(1)},                    ACC_M8},
  wide_m16k4[] = {{{ROW(8)}, A_LANES(1)},                          {{SAME}, B_LANES(1)},                    ACC_M16},
  wide_m16k8[] = {{{ROW(8), COL(4)}, A_LANES(1)},                  {{ROW(4)}, B_LANES(1)},                  ACC_M16},
  wide_m16k16[] = {{{ROW(8), COL(4), COL(8)}, A_LANES(1)},         {{ROW(4), ROW(8)}, B_LANES(1)},          ACC_M16};

#define F16  TYPES(TY_F16)
#define BF16 TYPES(TY_BF16)
#define TF32 TYPES(TY_TF32)
#define F32  TYPES(TY_F32)
#define F64  TYPES(TY_F64)
#define FP8  (TYPES(TY_E4M3) | TYPES(TY_E5M2))
#define FP4  TYPES(TY_E2M1)
#define S8   TYPES(TY_I8)
#define S32  TYPES(TY_I32)

#define SCALED(type, block) .scale = (type), .scale_block = (block)
#define V5(word, suffix, features, ptx, in, out, depth) \
  .instruction = "tcgen05.mma.cta_group::%G.kind::" word suffix, .kind = (word), .gen = &mma_v5, \
  .needs = FEAT_TCGEN05 | (features), .min_ptx = (ptx), .inputs = (in), .accumulators = (out), .k = (depth)
#define MORE_SCALES FEAT_TCGEN05_MORE_SCALES
#define V5_DOUBLE(word, suffix, features, in, out) \
  V5(word, suffix, FEAT_TCGEN05_DOUBLE_K | (features), 88, in, out, 64), .doubles_k = true
#define V3(in, out, depth, frags) \
  .instruction = "wgmma.mma_async.sync.aligned.m64n%Nk" #depth ".%D.%A.%B", .gen = &mma_v3, .needs = FEAT_WGMMA, \
  .min_ptx = 80, .inputs = (in), .accumulators = (out), .k = (depth), .fragments = (frags)
#define V2(rows, depth, features, ptx, in, out, frags) \
  .instruction = "mma.sync.aligned.m" #rows "n8k" #depth ".row.col.%D.%A.%B.%D", .gen = &mma_v2, .needs = (features), \
  .min_ptx = (ptx), .inputs = (in), .accumulators = (out), .m = (rows), .n = 8, .k = (depth), .fragments = (frags)
#define V2_SCALED(shape, word, vector, type, in) \
  .instruction = "mma.sync.aligned." shape ".row.col.kind::" word ".block_scale.scale_vec::" vector ".f32.%A.%B.f32." type, \
  .kind = (word), .gen = &mma_v2, .needs = FEAT_MMA_SCALED, .min_ptx = 87, .inputs = (in), .accumulators = F32, \
  .m = 16, .n = 8, .k = 32, .fragments = b8_m16k32
#define V1(order, out, frags) \
  .instruction = "mma.sync.aligned.m8n8k4.row." order ".%D.f16.f16.%D", .gen = &mma_v1, .needs = FEAT_MMA_VOLTA, \
  .min_ptx = 64, .inputs = F16, .accumulators = (out), .m = 16, .n = 16, .k = 4, .fragments = (frags)

const MmaForm mma_forms[] = {
  {"v5.fp8.k64",            V5_DOUBLE("f8f6f4",   "",                     0,           FP8, F16 | F32)},
  {"v5.mxfp8.k64",          V5_DOUBLE("mxf8f6f4", ".block_scale.block32", 0,           FP8, F32), SCALED(TY_UE8M0, 32)},
  {"v5.mxfp4.k128",         V5_DOUBLE("mxf4",     ".block_scale.block32", 0,           FP4, F32), SCALED(TY_UE8M0, 32)},
  {"v5.nvfp4.k128",         V5_DOUBLE("mxf4nvf4", ".block_scale.block16", 0,           FP4, F32), SCALED(TY_UE4M3, 16)},
  {"v5.nvfp4.block32.k128", V5_DOUBLE("mxf4nvf4", ".block_scale.block32", MORE_SCALES, FP4, F32), SCALED(TY_UE4M3, 32)},
  {"v5.fp4.ue5m3.k128",     V5_DOUBLE("mxf4nvf4", ".block_scale.block16", MORE_SCALES, FP4, F32), SCALED(TY_UE5M3, 16)},

  {"v5.f16",           V5("f16",      "", 0,               86, F16,  F16 | F32, 16)},
  {"v5.bf16",          V5("f16",      "", 0,               86, BF16, F32,       16)},
  {"v5.tf32",          V5("tf32",     "", 0,               86, TF32, F32,       8)},
  {"v5.fp8",           V5("f8f6f4",   "", 0,               86, FP8,  F16 | F32, 32)},
  {"v5.s8",            V5("i8",       "", FEAT_TCGEN05_I8, 86, S8,   S32,       32)},
  {"v5.mxfp8",         V5("mxf8f6f4", ".block_scale.block32", 0, 88, FP8, F32, 32), SCALED(TY_UE8M0, 32)},
  {"v5.mxfp4",         V5("mxf4",     ".block_scale.block32", 0, 88, FP4, F32, 32), SCALED(TY_UE8M0, 32)},
  {"v5.nvfp4",         V5("mxf4nvf4", ".block_scale.block16", 0, 88, FP4, F32, 32), SCALED(TY_UE4M3, 16)},
  {"v5.mxfp4.block16", V5("mxf4nvf4", ".block_scale.block16", 0, 88, FP4, F32, 32), SCALED(TY_UE8M0, 16)},
  {"v5.nvfp4.block32", V5("mxf4nvf4", ".block_scale.block32", MORE_SCALES, 88, FP4, F32, 32), SCALED(TY_UE4M3, 32)},
  {"v5.fp4.ue5m3",     V5("mxf4nvf4", ".block_scale.block16", MORE_SCALES, 88, FP4, F32, 32), SCALED(TY_UE5M3, 16)},

  {"v3.f16",           V3(F16,  F16 | F32, 16, b16_m16k16)},
  {"v3.bf16",          V3(BF16, F32,       16, b16_m16k16)},
  {"v3.tf32",          V3(TF32, F32,       8,  wide_m16k8)},
  {"v3.fp8",           V3(FP8,  F16 | F32, 32, b8_m16k32)},
  {"v3.s8",            V3(S8,   S32,       32, b8_m16k32)},

  {"v2.mxfp8",         V2_SCALED("m16n8k32", "mxf8f6f4", "1X", "ue8m0", FP8), SCALED(TY_UE8M0, 32), .serves_unscaled = true},
  {"v2.mxfp4",         V2_SCALED("m16n8k64", "mxf4nvf4", "2X", "ue8m0", FP4), SCALED(TY_UE8M0, 32)},
  {"v2.nvfp4",         V2_SCALED("m16n8k64", "mxf4nvf4", "4X", "ue4m3", FP4), SCALED(TY_UE4M3, 16)},
  {"v2.f16.k16",       V2(16, 16, FEAT_MMA_AMPERE,  70, F16,  F16 | F32, b16_m16k16)},
  {"v2.f16.k8",        V2(16, 8,  FEAT_MMA_TURING,  65, F16,  F16 | F32, b16_m16k8)},
  {"v2.bf16.k16",      V2(16, 16, FEAT_MMA_AMPERE,  70, BF16, F32,       b16_m16k16)},
  {"v2.bf16.k8",       V2(16, 8,  FEAT_MMA_AMPERE,  70, BF16, F32,       b16_m16k8)},
  {"v2.tf32.k8",       V2(16, 8,  FEAT_MMA_AMPERE,  70, TF32, F32,       wide_m16k8)},
  {"v2.tf32.k4",       V2(16, 4,  FEAT_MMA_AMPERE,  70, TF32, F32,       wide_m16k4)},
  {"v2.fp8.k32",       V2(16, 32, FEAT_MMA_FP8,     84, FP8,  F32,       b8_m16k32)},
  {"v2.fp8.k32.f16",   V2(16, 32, FEAT_MMA_FP8,     87, FP8,  F16,       b8_m16k32)},
  {"v2.s8.k32",        V2(16, 32, FEAT_MMA_AMPERE,  70, S8,   S32,       b8_m16k32)},
  {"v2.s8.k16",        V2(16, 16, FEAT_MMA_AMPERE,  70, S8,   S32,       b8_m16k16)},
  {"v2.s8.m8k16",      V2(8,  16, FEAT_MMA_TURING,  65, S8,   S32,       b8_m8k16)},
  {"v2.f64.k16",       V2(16, 16, FEAT_MMA_F64_M16, 78, F64,  F64,       wide_m16k16)},
  {"v2.f64.k4",        V2(8,  4,  FEAT_MMA_AMPERE,  70, F64,  F64,       wide_m8k4)},

  {"v1.f32.row",       V1("row", F32, volta_row_f32), .b_rows_contiguous = true},
  {"v1.f32.col",       V1("col", F32, volta_col_f32)},
  {"v1.f16.row",       V1("row", F16, volta_row_f16), .b_rows_contiguous = true},
  {"v1.f16.col",       V1("col", F16, volta_col_f16)},

  {"fma", .instruction = "fma", .gen = &mma_fma, .inputs = ~FP4, .accumulators = ~0U, .k = 1},
};
// clang-format on

const size_t mma_form_count = COUNT_OF(mma_forms);

const MmaGen *mma_generation(int version) {
  static const MmaGen *const by_version[MAX_MMA_VERSIONS] = {
#define GENERATION(number, feature, tiling, emitter) [number] = &(tiling),
#include "Target/generations.def"
#undef GENERATION
  };
  return version >= 0 && version < MAX_MMA_VERSIONS ? by_version[version] : NULL;
}

static bool form_takes_scales(const MmaForm *form, const Dot *dot) {
  if (dot->scale)
    return form->scale == dot->scale && form->scale_block == dot->scale_block;
  return !form->scale || form->serves_unscaled;
}

bool form_takes(const MmaForm *form, const Dot *dot) {
  return form_takes_scales(form, dot) && form->inputs & TYPES(dot->a) && form->inputs & TYPES(dot->b) &&
         form->accumulators & TYPES(dot->acc) && (!form->b_rows_contiguous || dot->b_rows_contiguous);
}
