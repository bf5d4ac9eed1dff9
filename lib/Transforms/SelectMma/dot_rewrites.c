// Rewrites a dot into the form that its route promised.
#include "IR/rewrite.h"
#include "Transforms/SelectMma/dot_routes.h"

#include <math.h>
#include <mlir-c/BuiltinAttributes.h>

enum { UE8M0_ONE = 127, UE8M0_NAN = 255, BF16_MANTISSA_BITS = 7 };
enum { UE5M3_NAN = 255, UE5M3_MANTISSA_BITS = 3, UE5M3_BIAS = 15, UE5M3_BLOCK_BITS = 4 };

static AttrName format_attr(MmaOperand side) { return side == MMA_A ? ATTR_A_ELEM_TYPE : ATTR_B_ELEM_TYPE; }
static AttrName packing_attr(MmaOperand side) { return side == MMA_A ? ATTR_LHS_K_PACK : ATTR_RHS_K_PACK; }

static bool has_a_byte_for_each_16_e2m1(Op dot, MmaOperand side) {
  Value data = mma_operand(dot, side), scale = mma_operand(dot, scale_of(side));
  if (!scale.ptr || ty_of(scale) != TY_I8 || int_attr(dot, format_attr(side), 0) != FORMAT_E2M1)
    return false;
  int k_bits = shape_of(data).bits[k_dim(data, side)] + (int_attr(dot, packing_attr(side), 1) != 0);
  return k_bits - shape_of(scale).bits[shape_of(scale).rank - 1] == UE5M3_BLOCK_BITS;
}

// TTIR has no type for ue5m3. On a chip that has it, Triton takes such bytes for it.
static Ty scale_format(const Compile *c, Op dot, Value scale) {
  if (!scale.ptr)
    return TY_NONE;
  if (ty_of(scale) != TY_I8)
    return TY_UE4M3;
  bool is_ue5m3 = target_has(target_best_variant(c->options.target), FEAT_TCGEN05_MORE_SCALES) &&
                  has_a_byte_for_each_16_e2m1(dot, MMA_A) && has_a_byte_for_each_16_e2m1(dot, MMA_B);
  return is_ue5m3 ? TY_UE5M3 : TY_UE8M0;
}

ScaledSide scaled_side(const Compile *c, Op dot, MmaOperand side) {
  static const Ty formats[] = {[FORMAT_E4M3] = TY_E4M3,
                               [FORMAT_E5M2] = TY_E5M2,
                               [FORMAT_E2M1] = TY_E2M1,
                               [FORMAT_BF16] = TY_BF16,
                               [FORMAT_F16] = TY_F16};
  return (ScaledSide){.data = mma_operand(dot, side),
                      .scale = mma_operand(dot, scale_of(side)),
                      .scale_format = scale_format(c, dot, mma_operand(dot, scale_of(side))),
                      .format = formats[int_attr(dot, format_attr(side), 0)],
                      .packed_along_k = int_attr(dot, packing_attr(side), 1)};
}

static Value create_dot(Cursor at, const MmaPlan *plan, Value a, Value b, Value acc) {
  Value product = create_value(at, OP_DOT, type_of(acc), VALUES(a, b, acc));
  set_int(definer(product), ATTR_INPUT_PRECISION, plan->dot.a == TY_TF32 ? PRECISION_TF32 : PRECISION_IEEE);
  set_plan(at.c, definer(product), plan);
  return product;
}

static Value zeros_like(Cursor at, Value value, Ty ty) {
  return create_constant(at, type_like(type_of(value), type_of_ty(at.c->context, ty)), 0);
}

static Value widen(Cursor at, Value value, Ty to) {
  if (to == TY_TF32)
    return value;
  return ty_is_float(ty_of(value)) ? create_float_cast(at, value, to) : create_cast(at, OP_SITOFP, value, to);
}

void apply_plain(Compile *c, Op op, const Route *route, const MmaPlan *plan) {
  Cursor at = before(c, op);
  Value acc = get_acc(op);
  Value a = widen(at, get_a(op), route->dot.a), b = widen(at, get_b(op), route->dot.b);
  bool short_sums = plan->form->gen->sums_fp8_short && ty_is_fp8(route->dot.a) && route->dot.acc == TY_F32;
  if (route->dot.acc != ty_of(acc)) {
    Value sum = create_dot(at, plan, a, b, zeros_like(at, acc, route->dot.acc));
    replace_op(op, create_binary(at, OP_ADDI, acc, create_cast(at, OP_FPTOSI, sum, ty_of(acc))));
  } else if (short_sums && int_attr(op, ATTR_MAX_NUM_IMPRECISE_ACC, 0) == 1 << route->dot.bits[DIM_K]) {
    replace_op(op, create_binary(at, OP_ADDF, acc, create_dot(at, plan, a, b, zeros_like(at, acc, TY_F32))));
  } else {
    replace_op(op, create_dot(at, plan, a, b, acc));
  }
}

// Largest part first; each is the rounded remainder of those before it.
static void split_into_parts(Cursor at, Value value, Ty format, int count, Value *parts) {
  for (int i = 0; i < count; i++) {
    if (format == TY_TF32)
      parts[i] = i ? value : create_value(at, OP_ROUND_TF32, type_of(value), VALUES(value));
    else
      parts[i] = create_float_cast(at, value, format);
    if (i + 1 < count)
      value = create_binary(at, OP_SUBF, value, create_float_cast(at, parts[i], TY_F32));
  }
}

void apply_in_passes(Compile *c, Op op, const Route *route, const MmaPlan *plan) {
  Cursor at = before(c, op);
  int count = int_attr(op, ATTR_INPUT_PRECISION, 0) == PRECISION_BF16X6 ? 3 : 2;
  Value a[3], b[3], zero = zeros_like(at, result_of(op), TY_F32), sum = zero;
  split_into_parts(at, get_a(op), route->dot.a, count, a);
  split_into_parts(at, get_b(op), route->dot.b, count, b);
  for (int order = count - 1; order > 0; order--)
    for (int i = 0; i <= order; i++)
      sum = create_dot(at, plan, a[i], b[order - i], sum);
  // An infinite input has a NaN remainder, which must not spoil the infinite product of the large parts.
  sum = create_select(at, create_compare(at, CMP_UNO, sum, sum), zero, sum);
  sum = create_dot(at, plan, a[0], b[0], sum);
  replace_op(op, create_binary(at, OP_ADDF, sum, get_acc(op)));
}

// The side's values one to an element, as `to`.
static Value unpacked(Cursor at, const ScaledSide *side, MmaOperand which, Ty to) {
  Value data = side->data;
  if (side->format != TY_E2M1)
    return create_float_cast(at, create_cast(at, OP_TT_BITCAST, data, side->format), to);
  int last = shape_of(data).rank - 1;
  int packed_dim = side->packed_along_k ? k_dim(data, which) : across_dim(data, which);
  if (packed_dim != last)
    data = create_transpose(at, data, packed_dim, last);
  Shape pairs = shape_of(data), merged = pairs;
  pairs.bits[pairs.rank++] = 1;
  merged.bits[last]++;
  data = create_value(at, OP_UNPACK_FP4, tensor_type(&pairs, type_of_ty(at.c->context, to)), VALUES(data));
  data = create_shaped(at, OP_RESHAPE, data, &merged);
  return packed_dim == last ? data : create_transpose(at, data, packed_dim, last);
}

static Value scale_or_ones(Cursor at, const ScaledSide *side, MmaOperand which, Value acc, const Dot *dot) {
  if (side->scale.ptr)
    return side->scale;
  Shape shape = shape_of(acc);
  shape.bits[shape.rank - 2] = dot->bits[outer_dim(which)];
  shape.bits[shape.rank - 1] = dot->bits[DIM_K] + packing_bits(dot->a) - log2_of(dot->scale_block);
  return create_constant(at, tensor_type(&shape, type_of_ty(at.c->context, dot->scale)),
                         dot->scale == TY_UE8M0 ? UE8M0_ONE : 1);
}

void apply_block_scaled(Compile *c, Op op, const Route *route, const MmaPlan *plan) {
  Cursor at = before(c, op);
  const Dot *dot = &route->dot;
  Value inputs[MMA_OPERANDS] = {[MMA_ACC] = get_acc(op)};
  for (MmaOperand which = MMA_A; which <= MMA_B; which++) {
    ScaledSide side = scaled_side(c, op, which);
    Ty format = which == MMA_A ? dot->a : dot->b;
    inputs[which] = format == TY_E2M1 ? side.data : unpacked(at, &side, which, format);
    if (dot->scale)
      inputs[scale_of(which)] = scale_or_ones(at, &side, which, inputs[MMA_ACC], dot);
  }
  if (!dot->scale) {
    replace_op(op, create_dot(at, plan, inputs[MMA_A], inputs[MMA_B], inputs[MMA_ACC]));
    return;
  }
  for (MmaOperand which = MMA_A; which < MMA_OPERANDS; which++)
    set_mma_operand(op, which, inputs[which]);
  for (MmaOperand which = MMA_A; which <= MMA_B; which++) {
    if ((which == MMA_A ? dot->a : dot->b) == TY_E4M3)
      set_int(op, format_attr(which), FORMAT_E4M3);
    set_attr(op, packing_attr(which), mlirBoolAttrGet(c->context, 1));
  }
  set_plan(c, op, plan);
}

// Its bits at the bottom of an f32's exponent and the top of its mantissa are that number, but for the bias.
static Value ue5m3_as_f32(Cursor at, Value scale) {
  enum { F32_MANTISSA_BITS = 23, F32_BIAS = 127 };
  Value code = create_cast(at, OP_EXTUI, scale, TY_I32);
  Value small = create_cast(at, OP_TT_BITCAST,
                            create_with(at, OP_SHLI, code, F32_MANTISSA_BITS - UE5M3_MANTISSA_BITS), TY_F32);
  MlirType type = type_of(small);
  Value number = create_binary(at, OP_MULF, small, create_float(at, type, ldexp(1, F32_BIAS - UE5M3_BIAS)));
  Value invalid = create_compare(at, CMP_EQ, code, create_constant(at, type_of(code), UE5M3_NAN));
  return create_select(at, invalid, create_float(at, type, NAN), number);
}

// A ue8m0 is a bf16's exponent, but for its least value, which is subnormal there, and its greatest, a NaN.
static Value scale_as_float(Cursor at, const ScaledSide *side, Ty to) {
  Value scale = side->scale;
  if (side->scale_format != TY_UE8M0)
    return create_float_cast(at, side->scale_format == TY_UE5M3 ? ue5m3_as_f32(at, scale) : scale, to);
  Value exponent = create_cast(at, OP_EXTUI, scale, TY_I16);
  Value bits = create_with(at, OP_MAXUI, create_with(at, OP_SHLI, exponent, BF16_MANTISSA_BITS),
                           1 << (BF16_MANTISSA_BITS - 1));
  Value number = create_cast(at, OP_TT_BITCAST, bits, TY_BF16);
  Value invalid = create_compare(at, CMP_EQ, exponent, create_constant(at, type_of(exponent), UE8M0_NAN));
  return create_float_cast(at, create_select(at, invalid, create_float(at, type_of(number), NAN), number),
                           to);
}

static Value dequantised(Cursor at, Op op, MmaOperand which, Ty to) {
  ScaledSide side = scaled_side(at.c, op, which);
  Value data = unpacked(at, &side, which, to);
  if (!side.scale.ptr)
    return data;
  Shape thin = shape_of(side.scale), full = thin, wanted = shape_of(data);
  int last = thin.rank - 1, k_bits = wanted.bits[k_dim(data, which)];
  thin.bits[thin.rank++] = 0;
  full.bits[full.rank++] = k_bits - full.bits[last];
  Value scale = create_shaped(at, OP_RESHAPE, scale_as_float(at, &side, to), &thin);
  scale = create_shaped(at, OP_BROADCAST, scale, &full);
  full.rank--;
  full.bits[last] = k_bits;
  scale = create_shaped(at, OP_RESHAPE, scale, &full);
  return create_binary(at, OP_MULF, data,
                       which == MMA_A ? scale : create_transpose(at, scale, last - 1, last));
}

void apply_dequantised(Compile *c, Op op, const Route *route, const MmaPlan *plan) {
  Cursor at = before(c, op);
  Value a = dequantised(at, op, MMA_A, route->dot.a), b = dequantised(at, op, MMA_B, route->dot.b);
  replace_op(op, create_dot(at, plan, a, b, get_acc(op)));
}
