// Arithmetic, element by element. Accuracy follows Triton: f32 division, roots and exponentials are the
// hardware's approximations unless the op says `precise`.
#include "Emit/Values/values.h"
#include "Target/libdevice.h"

#include <math.h>
#include <string.h>

static const struct {
  const char *recipe;    // For all types, or for those that the next two leave.
  const char *f32;       // An intrinsic.
  const char *libdevice; // For f64; with an f after it, for f32.
  bool in_pairs;         // 16-bit floats have an instruction for two.
  bool fuses;            // It may become half of an FMA. On some targets f32 has such instructions for two.
  bool is_exact;         // So libdevice may not flush subnormal numbers.
} table[OP_KINDS] = {
    [OP_ADDF] = {.recipe = "llvm.fadd", .in_pairs = true, .fuses = true},
    [OP_SUBF] = {.recipe = "llvm.fsub", .in_pairs = true, .fuses = true},
    [OP_MULF] = {.recipe = "llvm.fmul", .in_pairs = true, .fuses = true},
    [OP_FMA] = {.recipe = "llvm.intr.fma", .in_pairs = true},
    [OP_NEGF] = {.recipe = "llvm.fneg", .in_pairs = true},
    [OP_MAXNUMF] = {.recipe = "llvm.intr.maxnum", .in_pairs = true},
    [OP_MINNUMF] = {.recipe = "llvm.intr.minnum", .in_pairs = true},
    [OP_DIVF] = {.recipe = "llvm.fdiv", .f32 = "llvm.nvvm.div.full"},
    [OP_APPROX_DIVF] = {.recipe = "llvm.fdiv", .f32 = "llvm.nvvm.div.approx.f"},
    [OP_PRECISE_DIVF] = {.recipe = "llvm.fdiv"},
    [OP_SQRT] = {.recipe = "llvm.intr.sqrt", .f32 = "llvm.nvvm.sqrt.approx.ftz.f"},
    [OP_PRECISE_SQRT] = {.recipe = "llvm.intr.sqrt", .f32 = "llvm.nvvm.sqrt.rn.f"},
    [OP_RSQRT] = {.f32 = "llvm.nvvm.rsqrt.approx.ftz.f", .libdevice = "__nv_rsqrt"},
    [OP_EXP2] = {.f32 = "llvm.nvvm.ex2.approx.ftz", .libdevice = "__nv_exp2"},
    [OP_EXP] = {.f32 = "llvm.nvvm.ex2.approx", .libdevice = "__nv_exp"},
    [OP_FLOOR] = {.recipe = "llvm.intr.floor"},
    [OP_CEIL] = {.recipe = "llvm.intr.ceil"},
    [OP_COS] = {.libdevice = "__nv_cos"},
    [OP_SIN] = {.libdevice = "__nv_sin"},
    [OP_TANH] = {.libdevice = "__nv_tanh"},
    [OP_ERF] = {.libdevice = "__nv_erf"},
    [OP_LOG] = {.libdevice = "__nv_log"},
    [OP_LOG2] = {.libdevice = "__nv_log2"},
    [OP_REMF] = {.libdevice = "__nv_fmod", .is_exact = true},
    [OP_DIVSI] = {.recipe = "llvm.sdiv"},
    [OP_DIVUI] = {.recipe = "llvm.udiv"},
    [OP_REMSI] = {.recipe = "llvm.srem"},
    [OP_REMUI] = {.recipe = "llvm.urem"},
    [OP_SHLI] = {.recipe = "llvm.shl"},
    [OP_SHRSI] = {.recipe = "llvm.ashr"},
    [OP_SHRUI] = {.recipe = "llvm.lshr"},
    [OP_MAXSI] = {.recipe = "llvm.intr.smax"},
    [OP_MAXUI] = {.recipe = "llvm.intr.umax"},
    [OP_MINSI] = {.recipe = "llvm.intr.smin"},
    [OP_MINUI] = {.recipe = "llvm.intr.umin"},
    [OP_ABSI] = {.recipe = "llvm.intr.abs {is_int_min_poison = false}"},
};

static const char *recipe_of(Emitter *e, OpKind kind) {
  return table[kind].fuses && !e->c->options.no_fp_fusion
             ? FORMAT(e->b, "%s {fastmathFlags = #llvm.fastmath<contract>}", table[kind].recipe)
             : table[kind].recipe;
}

static const char *f32_intrinsic(Emitter *e, OpKind kind) {
  const char *name = table[kind].f32, *flush = strstr(name, ".ftz");
  return flush && e->c->options.keep_subnormals
             ? FORMAT(e->b, "%.*s%s", (int)(flush - name), name, flush + strlen(".ftz"))
             : name;
}

static Node *advance_pointer(Builder *b, Node *pointer, Node *offset, int element_bytes) {
  return add(b, pointer, multiply_imm(b, resize(b, offset, TY_I64, offset->type != TY_I1), element_bytes));
}

// `direction` is 1 to round up and -1 to round down.
static Node *rounded_quotient(Builder *b, Node *x, Node *y, bool is_signed, int direction) {
  Node *quotient = pure(b, x->type, is_signed ? "llvm.sdiv" : "llvm.udiv", NODES(x, y));
  Node *adjusts = compare(b, CMP_NE, multiply(b, quotient, y), x);
  if (is_signed)
    adjusts =
        bit_and(b, adjusts, compare(b, direction > 0 ? CMP_SGE : CMP_SLT, bit_xor(b, x, y), like(b, x, 0)));
  return choose(b, adjusts, add_imm(b, quotient, direction), quotient);
}

static Node *extremum(Emitter *e, bool greatest, bool keeps_nan, Node *x, Node *y) {
  Builder *b = e->b;
  if (keeps_nan && x->type == TY_F32 && has_feature(e, FEAT_BF16))
    return pure(b, x->type, greatest ? "llvm.intr.maximum" : "llvm.intr.minimum", NODES(x, y));
  Node *number = pure(b, x->type, greatest ? "llvm.intr.maxnum" : "llvm.intr.minnum", NODES(x, y));
  return keeps_nan ? choose(b, compare(b, CMP_UNO, x, y), like(b, x, -1), number) : number;
}

static bool is_comparison(Value condition, int predicate, Value x, Value y) {
  Op op = definer(condition);
  return kind_of(op) == OP_CMPF && int_attr(op, ATTR_PREDICATE, 0) == predicate &&
         same_value(get_lhs(op), x) && same_value(get_rhs(op), y);
}

// What `x > bound or x != x ? x : bound` and its mirror image come to; or else OP_SELECT. The instruction
// takes -0 to be less than 0, so the bound must not be the zero that would then lose.
static OpKind extremum_selected_by(Op select, const Node *bound) {
  Op either = definer(get_condition(select));
  Value x = get_true_value(select), y = get_false_value(select);
  if (kind_of(either) != OP_ORI || bound->type != TY_F32 || !is_constant(bound) ||
      !is_comparison(get_rhs(either), CMP_UNE, x, x))
    return OP_SELECT;
  if (is_comparison(get_lhs(either), CMP_OGT, x, y) && (int32_t)bound->bits != INT32_MIN)
    return OP_MAXIMUMF;
  return is_comparison(get_lhs(either), CMP_OLT, x, y) && bound->bits ? OP_MINIMUMF : OP_SELECT;
}

static Node *from_table(Emitter *e, OpKind kind, int count, Node **in) {
  Builder *b = e->b;
  Type type = in[0]->type;
  if (type == TY_F32 && table[kind].f32)
    return pure(b, type, intrinsic(b, f32_intrinsic(e, kind), count), count, in);
  if (table[kind].recipe)
    return pure(b, type, recipe_of(e, kind), count, in);
  const char *of_f32 = table[kind].is_exact ? "f" KEEPING_SUBNORMALS : "f";
  return call_function(e, FORMAT(b, "%s%s", table[kind].libdevice, type == TY_F32 ? of_f32 : ""), type, count,
                       in, true);
}

// As in a sigmoid. A subnormal number then rounds away, so the exponential need not take three more
// instructions to make it.
static bool is_only_added_to_one(Op exponential) {
  enum { F32_ONE = 0x3f800000 };
  Op sum = only_user(result_of(exponential));
  int64_t bits;
  return kind_of(sum) == OP_ADDF && ty_of(result_of(sum)) == TY_F32 &&
         (constant_bits(get_lhs(sum), &bits) || constant_bits(get_rhs(sum), &bits)) && bits == F32_ONE;
}

static Node *one_element(Emitter *e, Op op, OpKind kind, Ty to, int count, Node **in) {
  Builder *b = e->b;
  Node *x = in[0], *y = in[count > 1 ? 1 : 0];
  switch (kind) {
  case OP_NATURAL: return x;
  case OP_ADDI: return add(b, x, y);
  case OP_SUBI: return subtract(b, x, y);
  case OP_MULI: return multiply(b, x, y);
  case OP_ANDI: return bit_and(b, x, y);
  case OP_ORI: return bit_or(b, x, y);
  case OP_XORI: return bit_xor(b, x, y);
  case OP_CEILDIVSI:
  case OP_CEILDIVUI: return rounded_quotient(b, x, y, kind == OP_CEILDIVSI, 1);
  case OP_FLOORDIVSI: return rounded_quotient(b, x, y, true, -1);
  case OP_MULHIUI:
    return pure(b, to, intrinsic(b, to == TY_I64 ? "llvm.nvvm.mulhi.ull" : "llvm.nvvm.mulhi.ui", 2), 2, in);
  case OP_ADDPTR: return advance_pointer(b, x, y, pointee_bytes(get_ptr(op)));
  case OP_CMPI:
  case OP_CMPF: return compare(b, (int)int_attr(op, ATTR_PREDICATE, 0), x, y);
  case OP_SELECT: {
    OpKind same = has_feature(e, FEAT_BF16) ? extremum_selected_by(op, in[2]) : OP_SELECT;
    return same == OP_SELECT ? choose(b, x, y, in[2]) : extremum(e, same == OP_MAXIMUMF, true, y, in[2]);
  }
  case OP_EXTSI:
  case OP_EXTUI:
  case OP_TRUNCI: return resize(b, x, to, kind == OP_EXTSI);
  case OP_BITCAST:
  case OP_TT_BITCAST:
  case OP_INT_TO_PTR:
  case OP_PTR_TO_INT: return bitcast(b, x, to);
  case OP_SITOFP: return pure(b, to, "llvm.sitofp", 1, in);
  case OP_UITOFP: return pure(b, to, "llvm.uitofp", 1, in);
  case OP_FPTOSI: return pure(b, to, "llvm.fptosi", 1, in);
  case OP_FPTOUI: return pure(b, to, "llvm.fptoui", 1, in);
  case OP_ABSF: return to == TY_I8 ? and_imm(b, x, 0x7f) : pure(b, to, "llvm.intr.fabs", 1, in);
  case OP_MAXIMUMF:
  case OP_MINIMUMF: return extremum(e, kind == OP_MAXIMUMF, true, x, y);
  case OP_CLAMPF: {
    bool keeps_nan = int_attr(op, ATTR_PROPAGATE_NAN, 0);
    return extremum(e, false, keeps_nan, extremum(e, true, keeps_nan, x, y), in[2]);
  }
  case OP_EXP: return from_table(e, is_only_added_to_one(op) ? OP_EXP2 : OP_EXP, count, in);
  case OP_ROUND_TF32:
    return bitcast(b, pure(b, TY_I32, "nvvm.convert.float.to.tf32 {rnd = #nvvm.fp_rnd_mode<rna>}", 1, in),
                   to);
  default: return from_table(e, kind, count, in);
  }
}

// Whether the op has to be done in f32, for want of an instruction for `ty`.
static bool needs_widening(const Emitter *e, OpKind kind, Ty ty) {
  if (!ty_is_float(ty) || ty_bits(ty) >= 32)
    return false;
  if (kind == OP_SELECT || kind == OP_BITCAST || kind == OP_TT_BITCAST || kind == OP_ABSF ||
      kind == OP_EXTERN_ELEMENTWISE)
    return false;
  bool compares = kind == OP_CMPF && (ty == TY_F16 || has_feature(e, FEAT_BF16_MATH));
  bool native =
      table[kind].in_pairs || compares || (ty == TY_F16 && (kind == OP_SITOFP || kind == OP_UITOFP));
  return !native || ty_is_fp8(ty) || (ty == TY_BF16 && !has_feature(e, FEAT_BF16));
}

static Node **in_pairs(Emitter *e, OpKind kind, Ty ty, int count, int inputs, Node **const *operands) {
  Builder *b = e->b;
  Type pair = vector_type(b, ty, 2);
  Words words = words_for(b, ty, count);
  for (int i = 0; i < words.count; i++) {
    Node *in[3];
    for (int j = 0; j < inputs; j++)
      in[j] = bitcast(b, pack(b, 2, operands[j] + (ptrdiff_t)2 * i).at[0], pair);
    words.at[i] = bitcast(b, pure(b, pair, recipe_of(e, kind), inputs, in), TY_I32);
  }
  Node **values = new_nodes(e, count);
  unpack(b, words, ty, count, values);
  return values;
}

// ptxas 12.9 fuses a pair's product into a sum even where both name their rounding.
static bool has_f32_pairs(const Emitter *e, OpKind kind) {
  return has_feature(e, FEAT_F32_PAIRS) && !(kind == OP_MULF && e->c->options.no_fp_fusion);
}

// Two elements that are the same need only one instruction anyway.
static Node **f32_arithmetic(Emitter *e, OpKind kind, int count, int inputs, Node **const *operands) {
  Builder *b = e->b;
  Node **values = new_nodes(e, count), *in[3];
  for (int i = 0; i < count; i++) {
    bool is_pair = false;
    for (int j = 0; j < inputs && has_f32_pairs(e, kind) && i % 2 == 0 && i + 1 < count; j++)
      is_pair |= operands[j][i] != operands[j][i + 1];
    for (int j = 0; j < inputs; j++)
      in[j] = is_pair ? pair_of(b, operands[j][i], operands[j][i + 1]) : operands[j][i];
    values[i] = pure(b, is_pair ? vector_type(b, TY_F32, 2) : TY_F32, recipe_of(e, kind), inputs, in);
    if (is_pair) {
      values[i + 1] = element_of(b, values[i], 1, TY_F32);
      values[i] = element_of(b, values[i], 0, TY_F32);
      i++;
    }
  }
  return values;
}

static Node **times_log2_e(Emitter *e, int count, Node **values) {
  Node **factors = new_nodes(e, count);
  for (int i = 0; i < count; i++)
    factors[i] = f32(e->b, (float)M_LOG2E);
  return f32_arithmetic(e, OP_MULF, count, 2, (Node * *[]){values, factors});
}

static bool is_whole_word(Node *const *halves) {
  if (is_constant(halves[0]) && is_constant(halves[1]))
    return true;
  return halves[0]->word && halves[0]->word == halves[1]->word && !halves[0]->first_byte &&
         halves[1]->first_byte;
}

// NULL unless each two halves of a word have one condition.
static Node **choose_words(Emitter *e, Ty ty, int count, Node **const *given) {
  Node **conditions = given[0], **yes = given[1], **no = given[2];
  for (int i = 0; i < count; i += 2)
    if (conditions[i] != conditions[i + 1] || !is_whole_word(yes + i) || !is_whole_word(no + i))
      return NULL;
  Words words = pack(e->b, count, yes), others = pack(e->b, count, no);
  for (int i = 0; i < words.count; i++)
    words.at[i] = choose(e->b, conditions[2 * i], words.at[i], others.at[i]);
  Node **values = new_nodes(e, count);
  unpack(e->b, words, ty, count, values);
  return values;
}

bool is_done_in_pairs(const Emitter *e, Op op) {
  OpKind kind = kind_of(op);
  Ty ty = ty_of(result_of(op));
  if (ty == TY_F32)
    return table[kind].fuses && has_f32_pairs(e, kind);
  return ty_is_float(ty) && table[kind].in_pairs && ty_bits(ty) == 16 && !needs_widening(e, kind, ty);
}

Node **emit_elementwise(Emitter *e, Op op, int count, Node **const *given) {
  OpKind kind = kind_of(op);
  int inputs = operand_count(op);
  Ty to = ty_of(result_of(op));
  if (to == TY_F32 && (table[kind].fuses || kind == OP_FMA))
    return f32_arithmetic(e, kind, count, inputs, given);
  if (kind == OP_EXTF || kind == OP_TRUNCF || kind == OP_FP_TO_FP)
    return convert_floats(e, count, given[0], ty_of(get_src(op)), to,
                          (int)int_attr(op, ATTR_ROUNDING, ROUND_TO_NEAREST));
  Node **quickly =
      kind == OP_SITOFP || kind == OP_UITOFP ? convert_small_integers(e, op, count, given[0]) : NULL;
  if (kind == OP_SELECT && ty_bits(to) == 16 && count > 1)
    quickly = choose_words(e, to, count, given);
  if (quickly)
    return quickly;
  if ((kind == OP_SITOFP || kind == OP_UITOFP) && to == TY_BF16 && !is_exact_in_f32(op))
    return wide_integers_to_bf16(e, count, given[0], kind == OP_SITOFP);
  bool widened = needs_widening(e, kind, to);
  if (!widened && ty_bits(to) == 16 && ty_is_float(to) && count > 1 && table[kind].in_pairs)
    return in_pairs(e, kind, to, count, inputs, given);
  Node ***operands = NEW(e->c->arena, Node **, inputs), **values = new_nodes(e, count),
       **in = new_nodes(e, inputs);
  for (int j = 0; j < inputs; j++) {
    Ty from = ty_of(operand(op, j));
    operands[j] = needs_widening(e, kind, from)
                      ? convert_floats(e, count, given[j], from, TY_F32, ROUND_TO_NEAREST)
                      : given[j];
  }
  if (kind == OP_EXP && to != TY_F64)
    operands[0] = times_log2_e(e, count, operands[0]);
  const char *symbol = kind == OP_EXTERN_ELEMENTWISE ? string_attr(e->c->arena, op, ATTR_SYMBOL) : NULL;
  for (int i = 0; i < count; i++) {
    for (int j = 0; j < inputs; j++)
      in[j] = operands[j][i];
    values[i] = symbol ? call_function(e, symbol, stored_as(to), inputs, in, is_pure(op))
                       : one_element(e, op, kind, widened ? TY_F32 : stored_as(to), inputs, in);
  }
  return widened ? convert_floats(e, count, values, TY_F32, to, ROUND_TO_NEAREST) : values;
}
