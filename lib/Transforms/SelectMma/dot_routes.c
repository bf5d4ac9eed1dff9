#include "Transforms/SelectMma/dot_routes.h"

#include "Analysis/origins.h"

#include <mlir-c/BuiltinAttributes.h>

// 2^9 products of two int8 stay within the 24 bits that f32 holds exactly.
enum { EXACT_INT8_K_BITS = 9 };
enum { FP8_INSTRUCTION_K = 32 }; // No fewer products than this can be summed on their own.

// Whether the A of `user` is computed from `dot`, row for row; or from any dot, if that is null.
static bool comes_from(Compile *c, Op user, Op dot) {
  OriginList origins = find_origins(c->arena, get_a(user));
  FOR_EACH_AT (origin, origins) {
    bool in_order = origin->index.bits && origin->index.image[0] == 1;
    if (in_order && (is_null(dot) ? is_dot(origin->op) : same_op(origin->op, dot)))
      return true;
  }
  return false;
}

// What the operands' sources mean for the choice of fragments.
static void describe_context(Compile *c, const AxisTable *axes, Op op, Dot *dot) {
  dot->a_from_dot = comes_from(c, op, (Op){0});
  OpList users = dots_whose_a_may_come_from(c->arena, op);
  FOR_EACH (user, users)
    dot->feeds_dot = dot->feeds_dot || (same_block(block_of(user), block_of(op)) && comes_from(c, user, op));
  dot->narrowest_bits = 64;
  for (MmaOperand side = MMA_A; side <= MMA_B; side++) {
    Value value = mma_operand(op, side);
    bool nibbles = kind_of(op) == OP_DOT_SCALED && scaled_side(c, op, side).format == TY_E2M1;
    OriginList origins = find_origins(c->arena, value);
    FOR_EACH_AT (origin, origins) {
      if (origin->whole && origin_runs_along(c, axes, origin, value, k_dim(value, side)))
        dot->narrowest_bits =
            min_int(dot->narrowest_bits, nibbles ? 4 : ty_bits(ty_of(result_of(origin->op))));
      dot->decoded[side] |= origin->whole && !origin->direct && !is_dot(origin->op);
      if (origin->whole && side == MMA_B)
        dot->b_rows_contiguous |= origin_runs_along(c, axes, origin, value, across_dim(value, side));
    }
  }
}

static Route *add_route(Routes *routes, Dot dot, Ty a, Ty b,
                        void (*apply)(Compile *, Op, const Route *, const MmaPlan *)) {
  dot.a = a;
  dot.b = b;
  routes->at[routes->count] = (Route){.dot = dot, .apply = apply};
  return &routes->at[routes->count++];
}

static void fall_back(Route *route, const char *step) {
  route->step = step;
  route->is_fallback = true;
}

static const char *pair_name(Compile *c, Ty a, Ty b) {
  return a == b ? type_info[a].name
                : arena_format(c->arena, "%s and %s", type_info[a].name, type_info[b].name);
}

static void add_f32_routes(Op op, Dot dot, Routes *routes) {
  static const struct {
    Ty format;
    const char *step;
  } precisions[] = {
      [PRECISION_TF32] = {TY_TF32, NULL},
      [PRECISION_TF32X3] = {TY_TF32, "f32 is split into two tf32 parts, for three dots"},
      [PRECISION_IEEE] = {TY_NONE, NULL},
      [PRECISION_BF16X3] = {TY_BF16, "f32 is split into two bf16 parts, for three dots"},
      [PRECISION_BF16X6] = {TY_BF16, "f32 is split into three bf16 parts, for six dots"},
  };
  int64_t precision = int_attr(op, ATTR_INPUT_PRECISION, PRECISION_IEEE);
  Ty format = precisions[precision].format;
  if (format) {
    Route *route =
        add_route(routes, dot, format, format, precisions[precision].step ? apply_in_passes : apply_plain);
    route->step = precisions[precision].step;
    route->never_fma = true;
  }
  add_route(routes, dot, TY_F32, TY_F32, apply_plain)->fma_only = true;
}

static void add_plain_routes(Compile *c, Op op, Dot dot, Routes *routes) {
  Ty a = ty_of(get_a(op)), b = ty_of(get_b(op));
  if (a == TY_F32) {
    add_f32_routes(op, dot, routes);
    return;
  }
  Route *native = add_route(routes, dot, a, b, apply_plain);
  if (ty_is_fp8(a)) {
    int64_t imprecise = int_attr(op, ATTR_MAX_NUM_IMPRECISE_ACC, 0);
    if (dot.acc == TY_F32 && imprecise < max_int(FP8_INSTRUCTION_K, 1 << dot.bits[DIM_K]))
      native->needs_full_sums = arena_format(
          c->arena, "max_num_imprecise_acc is %lld, and fp8 wgmma sums all of K in less than f32",
          (long long)imprecise);
    fall_back(add_route(routes, dot, TY_F16, TY_F16, apply_plain),
              arena_format(c->arena, "%s widened exactly to f16", pair_name(c, a, b)));
  } else if (a == TY_I8 && dot.bits[DIM_K] <= EXACT_INT8_K_BITS) {
    dot.acc = TY_F32;
    Route *widened = add_route(routes, dot, TY_F16, TY_F16, apply_plain);
    fall_back(widened, "s8 widened exactly to f16, and each dot's exact f32 sum added as s32");
    widened->after_all_versions = true;
  }
}

// Gives the dot the type and the block size of its scales. False if A's and B's differ in those.
static bool describe_scales(const ScaledSide *a, const ScaledSide *b, int k_bits, Dot *dot) {
  const Value scales[] = {a->scale, b->scale};
  bool agree = true;
  for (size_t i = 0; i < COUNT_OF(scales); i++) {
    if (!scales[i].ptr)
      continue;
    Shape shape = shape_of(scales[i]);
    Ty type = (i ? b : a)->scale_format;
    int block = 1 << (k_bits - shape.bits[shape.rank - 1]);
    agree &= !dot->scale || (dot->scale == type && dot->scale_block == block);
    dot->scale = type;
    dot->scale_block = block;
  }
  return agree;
}

// Every e2m1 instruction has scales, so a dot without any gets ones.
static void add_fp4_route(Dot dot, Routes *routes) {
  enum { MX_BLOCK = 32 };
  dot.bits[DIM_K] -= packing_bits(TY_E2M1);
  if (!dot.scale) {
    dot.scale = TY_UE8M0;
    dot.scale_block = MX_BLOCK;
  }
  Route *route = add_route(routes, dot, TY_E2M1, TY_E2M1, apply_block_scaled);
  route->never_fma = true;
  if (dot.scale == TY_UE5M3)
    route->step = "bytes that each scale 16 elements are read as ue5m3, as Triton reads them on this GPU";
}

static void add_fp8_route(Dot dot, Ty a, Ty b, Routes *routes) {
  Route *route =
      add_route(routes, dot, a == TY_E2M1 ? TY_E4M3 : a, b == TY_E2M1 ? TY_E4M3 : b, apply_block_scaled);
  route->never_fma = true;
  if (!dot.scale)
    route->needs_full_sums = "fp8 wgmma sums in less than f32";
  if (a == TY_E2M1 || b == TY_E2M1)
    route->step = "e2m1 widened exactly to e4m3";
  // Beside fp8, e2m1 runs at the rate of fp8 in any case.
  route->is_fallback = a == TY_E2M1 && b == TY_E2M1;
}

static void add_scaled_routes(Compile *c, const ScaledSide *left, const ScaledSide *right, Dot dot,
                              Routes *routes) {
  Ty a = left->format, b = right->format;
  Dot scaled = dot;
  bool scales_agree = describe_scales(left, right, routes->k_bits, &scaled);
  bool both_narrow = ty_bits(a) == 8 && ty_bits(b) == 8, both_fp4 = a == TY_E2M1 && b == TY_E2M1;
  if (both_fp4 && scales_agree && left->packed_along_k && right->packed_along_k)
    add_fp4_route(scaled, routes);
  if (both_narrow && scales_agree)
    add_fp8_route(scaled, a, b, routes);

  bool is_nvfp4 = both_fp4 && scales_agree && scaled.scale == TY_UE4M3;
  bool in_f16_range = both_narrow && (!scaled.scale || is_nvfp4);
  Ty wide = a == TY_F16 || b == TY_F16 || in_f16_range ? TY_F16 : TY_BF16;
  Route *wider = add_route(routes, dot, wide, wide, apply_dequantised);
  if (a != wide || b != wide || scaled.scale)
    wider->step = arena_format(c->arena, "%s widened to %s%s", pair_name(c, a, b), type_info[wide].name,
                               scaled.scale ? " and multiplied by the scales" : "");
  wider->is_fallback = both_narrow;
}

bool find_routes(Compile *c, const AxisTable *axes, Op op, Routes *routes) {
  Dot dot = measure_dot(c, op);
  describe_context(c, axes, op, &dot);
  Ty a = ty_of(get_a(op)), b = ty_of(get_b(op));
  *routes = (Routes){.op = op, .k_bits = dot.bits[DIM_K]};
  if (kind_of(op) == OP_DOT) {
    add_plain_routes(c, op, dot, routes);
    if (a == TY_F32 && int_attr(op, ATTR_INPUT_PRECISION, 0) == PRECISION_TF32)
      a = b = TY_TF32;
  } else {
    ScaledSide left = scaled_side(c, op, MMA_A), right = scaled_side(c, op, MMA_B);
    a = left.format;
    b = right.format;
    if (!a || !b)
      return fail(c, FAIL_UNSUPPORTED, loc_of(op), "six-bit formats are not supported");
    if (left.packed_along_k)
      dot.bits[DIM_K] += packing_bits(a);
    routes->k_bits = dot.bits[DIM_K];
    add_scaled_routes(c, &left, &right, dot, routes);
  }
  const char *batch =
      shape_of(result_of(op)).rank > 2 ? arena_format(c->arena, "%dx", 1 << dot.bits[DIM_BATCH]) : "";
  routes->description =
      arena_format(c->arena, "%s%dx%dx%d %s%s x %s -> %s", batch, 1 << dot.bits[DIM_M], 1 << dot.bits[DIM_N],
                   1 << routes->k_bits, kind_of(op) == OP_DOT ? "" : "scaled ", type_info[a].name,
                   type_info[b].name, type_info[dot.acc].name);
  return true;
}
