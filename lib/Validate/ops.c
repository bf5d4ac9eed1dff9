// Which ops a kernel may have at each stage, and the plans of its dots.
#include "Analysis/effects.h"
#include "Analysis/origins.h"
#include "IR/descriptors.h"
#include "Mma/mma.h"
#include "Validate/checks.h"

#include <mlir-c/BuiltinAttributes.h>
#include <mlir-c/BuiltinTypes.h>
#include <string.h>

Op find_stranger_in_module(Compile *c, Op module) {
  (void)c;
  FOR_EACH_OP (op, body_of(module))
    if (kind_of(op) != OP_FUNC || !body_of(op).ptr)
      return op;
  return is_null(kernel_of(module)) ? module : (Op){0};
}

static bool is_removed_by_import(OpKind kind) {
  return kind == OP_UNKNOWN || kind == OP_MODULE || kind == OP_CAT || kind == OP_MAKE_TENSOR_PTR ||
         kind == OP_ADVANCE || kind == OP_ASSUME;
}

Op find_unknown_op(Compile *c, Op module) {
  FOR_EACH_IN (op, c, module)
    if (is_removed_by_import(kind_of(op)))
      return op;
  return (Op){0};
}

static bool is_regular(Value value) {
  MlirType type = type_of(value);
  if (!mlirTypeIsARankedTensor(type))
    return !mlirTypeIsATensor(type);
  int bits = 0;
  for (intptr_t dim = 0; dim < mlirShapedTypeGetRank(type); dim++) {
    int64_t size = mlirShapedTypeGetDimSize(type, dim);
    if (size < 1 || size & (size - 1))
      return false;
    bits += log2_of(size);
  }
  return mlirShapedTypeGetRank(type) < MAX_BITS && bits < MAX_BITS && ty_of(value) != TY_NONE;
}

Op find_irregular_tensor(Compile *c, Op module) {
  FOR_EACH_IN (op, c, module)
    for (int i = 0; i < result_count(op); i++)
      if (!is_regular(result(op, i)))
        return op;
  return (Op){0};
}

Op find_unserved_descriptor(Compile *c, Op module) {
  FOR_EACH_IN (op, c, module)
    if ((is_descriptor_access(op) || is_tma_access(op)) && !is_tensor_map(get_descriptor(op)))
      return op;
  return (Op){0};
}

static bool has_powers(Op op, AttrName name, int count) {
  MlirAttribute list = get_attr(op, name);
  if (!list.ptr || mlirDenseArrayGetNumElements(list) != count)
    return false;
  for (int i = 0; i < count; i++) {
    int32_t number = mlirDenseI32ArrayGetElement(list, i);
    if (number < 1 || number & (number - 1))
      return false;
  }
  return true;
}

static bool has_workable_plan(Compile *c, Op op) {
  const MmaForm *form = form_of(op);
  if (!form || !target_has(c->options.target, form->needs) || !has_powers(op, MARK_WARPS, DIM_K) ||
      !has_powers(op, MARK_SHAPE, 2))
    return false;
  MmaPlan plan = get_plan(c, op);
  // These only steer the choice, and are not kept.
  plan.dot.b_rows_contiguous = true;
  plan.dot.narrowest_bits = ty_bits(plan.dot.a);
  int warp_bits = plan.warp_bits[DIM_BATCH] + plan.warp_bits[DIM_M] + plan.warp_bits[DIM_N];
  if ((warp_bits && warp_bits != plan.dot.warp_bits) || has_scales(op) != (plan.dot.scale != TY_NONE))
    return false;
  bool takes_types =
      ty_bits(plan.dot.a) == ty_bits(ty_of(get_a(op))) && ty_bits(plan.dot.b) == ty_bits(ty_of(get_b(op)));
  return takes_types && form_takes(form, &plan.dot) && !form->gen->fit(c->arena, &plan);
}

Op find_dot_without_plan(Compile *c, Op module) {
  FOR_EACH_IN (op, c, module)
    if ((is_dot(op) || kind_of(op) == OP_MMA) && !has_workable_plan(c, op))
      return op;
  return (Op){0};
}

static bool rests_on_parameters(Op op) {
  FOR_EACH_OPERAND (value, all_operands(op)) {
    Op source = definer(value);
    bool is_arithmetic = kind_of(source) == OP_CONSTANT || class_of(source) == CLASS_ELEMENTWISE;
    if (!is_parameter(value) && (!is_arithmetic || !rests_on_parameters(source)))
      return false;
  }
  return true;
}

Op find_late_pooled_map(Compile *c, Op module) {
  OpList makers = pooled_maps(c->arena, module);
  FOR_EACH (maker, makers)
    if (!rests_on_parameters(maker))
      return maker;
  return (Op){0};
}

Op find_unstaged_op(Compile *c, Op module) {
  FOR_EACH_IN (op, c, module)
    if (is_dot(op) || is_descriptor_access(op) || kind_of(op) == OP_GATHER || kind_of(op) == OP_HISTOGRAM)
      return op;
  return (Op){0};
}

Op find_misplaced_operand(Compile *c, Op module) {
  FOR_EACH_OF_KIND (mma, c, module, OP_MMA) {
    const MmaGen *gen = form_of(mma)->gen;
    for (MmaOperand which = MMA_A; which <= last_mma_operand(mma); which++) {
      Space space = space_of(mma_operand(mma, which));
      bool is_copied = is_scale(which) && gen->home[which] == SPACE_TENSOR && space == SPACE_SHARED;
      if (space != gen->home[which] && !is_copied && !(which == MMA_A && space == gen->computed_a))
        return mma;
    }
  }
  return (Op){0};
}

static bool has_prefix(MlirStringRef name, const char *prefix) {
  return name.length > strlen(prefix) && strncmp(name.data, prefix, strlen(prefix)) == 0;
}

Op find_unlowered_op(Compile *c, Op module) {
  FOR_EACH_IN (op, c, module) {
    MlirStringRef name = mlirIdentifierStr(mlirOperationGetName(op));
    if (!has_prefix(name, "llvm.") && !has_prefix(name, "nvvm."))
      return op;
  }
  return (Op){0};
}
