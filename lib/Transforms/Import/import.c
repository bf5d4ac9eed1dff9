// Reduces TTIR to one function of known ops, and refuses what later passes could not handle.
#include "Transforms/Import/import.h"

#include "Analysis/distinct.h"
#include "IR/glue.h"
#include "IR/rewrite.h"
#include "Support/text.h"
#include "Transforms/passes.h"

#include <string.h>

enum { MOST_REGISTER_BITS = 13 };

static const char *name_of(Compile *c, Op op) {
  MlirStringRef name = mlirIdentifierStr(mlirOperationGetName(op));
  return arena_string(c->arena, name.data, name.length);
}

static bool is_of_tile_dialect(const char *name) { return !strncmp(name, "tile.", strlen("tile.")); }

// Leaves one public function: the one that was named, or the only one.
static bool choose_kernel(Compile *c, Op module) {
  const char *wanted = c->options.kernel_name;
  Text names = {.arena = c->arena};
  OpList others = {0};
  size_t chosen = 0;
  FOR_EACH_OP (op, body_of(module)) {
    if (!is_public_function(c->arena, op))
      continue;
    const char *name = string_attr(c->arena, op, ATTR_SYM_NAME);
    text_printf(&names, " %s", name);
    if (wanted && strcmp(name, wanted) != 0)
      PUSH(c->arena, others, op);
    else
      chosen++;
  }
  if (chosen > 1)
    return fail(c, FAIL_BAD_INPUT, loc_of(module), "the module has several kernels, so name one of:%s",
                names.chars);
  if (!chosen && others.count)
    return fail(c, FAIL_BAD_INPUT, loc_of(module), "the module has no kernel named '%s', only:%s", wanted,
                names.chars);
  FOR_EACH (other, others)
    set_string(other, ATTR_SYM_VISIBILITY, "private");
  return true;
}

static bool check_kernel(Compile *c, Op module) {
  Op func = kernel_of(module);
  if (is_null(func) || !body_of(func).ptr)
    return fail(c, FAIL_BAD_INPUT, loc_of(module),
                "there is no kernel: expected a public tt.func with a body");
  FOR_EACH_OP (op, body_of(module))
    if (!same_op(op, func))
      return fail(c, FAIL_UNSUPPORTED, loc_of(op), "a module must hold one kernel and nothing else");
  MlirBlock body = body_of(func);
  if (operand_count(terminator(body)))
    return fail(c, FAIL_BAD_INPUT, loc_of(func), "a kernel cannot return a value");
  for (int i = 0; i < argument_count(body); i++)
    if (is_tensor(argument(body, i)))
      return fail(c, FAIL_BAD_INPUT, loc_of(func),
                  "parameter %d is a tensor; a kernel takes scalars, pointers and descriptors", i);
  return true;
}

static bool atomic_exists(Op op, Ty ty) {
  if (kind_of(op) == OP_ATOMIC_CAS)
    return ty_bits(ty) >= 16;
  switch (int_attr(op, ATTR_ATOMIC_RMW_OP, 0)) {
  case RMW_FADD: return ty_is_float(ty) && ty_bits(ty) >= 16;
  case RMW_EXCH: return ty_bits(ty) >= 32;
  default: return ty_bits(ty) >= 32 && !ty_is_float(ty);
  }
}

static bool check_atomic(Compile *c, Op op) {
  if (kind_of(op) != OP_ATOMIC_RMW && kind_of(op) != OP_ATOMIC_CAS)
    return true;
  Ty ty = ty_of(result_of(op));
  return atomic_exists(op, ty) || fail(c, FAIL_UNSUPPORTED, loc_of(op),
                                       "this atomic operation does not exist for %s", type_info[ty].ir_name);
}

static bool check_values(Compile *c, Op op) {
  for (int i = 0; i < result_count(op); i++) {
    Layout layout;
    Value value = result(op, i);
    if (get_layout(value, &layout))
      return fail(c, FAIL_BAD_INPUT, loc_of(op), "a tensor already has a layout; expected TTIR");
    if (is_tensor(value) && is_in_combiner(op))
      return fail(c, FAIL_UNSUPPORTED, loc_of(op), "a combining function can compute only scalars");
    if (index_bits_of(value) - thread_bits(c) > MOST_REGISTER_BITS)
      return fail(c, FAIL_DOES_NOT_FIT, loc_of(op),
                  "a tensor of %d elements is too large for %u warps: a thread can hold %d",
                  1 << index_bits_of(value), c->options.num_warps, 1 << MOST_REGISTER_BITS);
  }
  return true;
}

// Later passes trust the attributes that earlier ones leave.
static bool check_attributes(Compile *c, Op op) {
  for (intptr_t i = 0; i < mlirOperationGetNumAttributes(op); i++) {
    MlirStringRef name = mlirIdentifierStr(mlirOperationGetAttribute(op, i).name);
    const char *text = arena_string(c->arena, name.data, name.length);
    if (is_of_tile_dialect(text))
      return fail(c, FAIL_BAD_INPUT, loc_of(op), "the attribute '%s' is the compiler's own; expected TTIR",
                  text);
  }
  return true;
}

static bool check_op(Compile *c, Op op) {
  OpKind kind = kind_of(op);
  int64_t bits;
  if (kind == OP_UNKNOWN || kind == OP_MODULE || kind == OP_FUNC || is_of_tile_dialect(op_name(kind)))
    return fail(c, FAIL_UNSUPPORTED, loc_of(op), "the op '%s' is not supported", name_of(c, op));
  if (kind == OP_CONSTANT && !constant_bits(result_of(op), &bits))
    return fail(c, FAIL_UNSUPPORTED, loc_of(op),
                "a constant tensor must have the same value in every element");
  bool per_thread = is_pure(op) || class_of(op) == CLASS_CONTROL || same_op(op, terminator(block_of(op))) ||
                    kind == OP_LOAD || kind == OP_ASSERT || kind == OP_ASSUME ||
                    kind == OP_EXTERN_ELEMENTWISE || kind == OP_ELEMENTWISE_INLINE_ASM;
  if (!per_thread && is_in_combiner(op))
    return fail(c, FAIL_UNSUPPORTED, loc_of(op), "'%s' cannot be used in a combining function",
                name_of(c, op));
  return check_atomic(c, op) && check_attributes(c, op) && check_values(c, op);
}

static void lower_cat(Compile *c, Op op) {
  Cursor at = before(c, op);
  Shape line = {1, {index_bits_of(get_lhs(op))}}, pairs = {2, {line.bits[0], 1}},
        whole = shape_of(result_of(op));
  Value first = create_shaped(at, OP_RESHAPE, get_lhs(op), &line);
  Value second = create_shaped(at, OP_RESHAPE, get_rhs(op), &line);
  Value joined =
      create_value(at, OP_JOIN, tensor_type(&pairs, element_type(type_of(first))), VALUES(first, second));
  replace_op(op, create_shaped(at, OP_RESHAPE, create_transpose(at, joined, 0, 1), &whole));
}

// Before Triton 3.9 these are assembly, which would keep the kernel's warps from being specialised.
static void name_dependent_launch(Compile *c, Op func) {
  static const struct {
    const char *text;
    OpKind kind;
  } known[] = {{"griddepcontrol.wait; // dummy $0", OP_GRID_DEPENDENCY_WAIT},
               {"griddepcontrol.launch_dependents; // dummy $0", OP_GRID_DEPENDENCY_LAUNCH_DEPENDENTS}};
  FOR_EACH_OF_KIND (op, c, func, OP_ELEMENTWISE_INLINE_ASM) {
    const char *text = string_attr(c->arena, op, ATTR_ASM_STRING);
    if (result_count(op) != 1 || is_used(result_of(op)) || is_in_combiner(op))
      continue;
    for (size_t i = 0; i < COUNT_OF(known); i++)
      if (!strcmp(text, known[i].text)) {
        create_effect(before(c, op), known[i].kind, 0, NULL);
        mlirOperationDestroy(op);
      }
  }
}

// Without dependent launch, a kernel starts only when the one before it has ended.
static bool does_nothing(const Compile *c, Op op) {
  OpKind kind = kind_of(op);
  bool orders_kernels = kind == OP_GRID_DEPENDENCY_WAIT || kind == OP_GRID_DEPENDENCY_LAUNCH_DEPENDENTS;
  return kind == OP_ASSUME || (orders_kernels && !target_has(c->options.target, FEAT_DEPENDENT_LAUNCH));
}

bool import(Compile *c, Op module) {
  ir_adopt_functions(module);
  if (!ir_verify_input(module) || !choose_kernel(c, module) || !ir_inline_calls(module) ||
      !check_kernel(c, module))
    return false;
  Op func = kernel_of(module);
  remove_attr(func, MARK_TMA); // Left by an earlier import, perhaps for another target.
  remove_attr(func, MARK_TMA_ROWS);
  if (!check_attributes(c, func) || !mark_distinct_parameters(c, func))
    return false;
  name_dependent_launch(c, func);
  OpList ops = ops_in(c->arena, func);
  FOR_EACH (op, ops)
    if (!check_op(c, op))
      return false;
  FOR_EACH (op, ops) {
    if (does_nothing(c, op))
      mlirOperationDestroy(op);
    else if (kind_of(op) == OP_CAT)
      lower_cat(c, op);
  }
  if (!lower_block_pointers(c, func) || !lower_int4(c, func) || !lower_descriptors(c, func))
    return false;
  ir_simplify(func);
  return true;
}
