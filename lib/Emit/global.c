// Loads, stores and copies from global memory. NVVM has no predicated access, so those are inline PTX.
#include "Analysis/access.h"
#include "Emit/emitter.h"
#include "Layout/shared.h"
#include "Support/text.h"

GlobalAccess plan_global_access(Emitter *e, Op op) {
  Access access = describe_access(e->c, &e->axes, op);
  GlobalAccess plan = {.layout = layout_of(e->c, access.pointer)};
  plan.vector = 1 << access_vector_bits(&access, &plan.layout);
  plan.addresses = nodes_in(e, access.pointer, &plan.layout);
  plan.masks =
      access.mask.ptr ? nodes_in(e, access.mask, &plan.layout) : new_nodes(e, layout_registers(&plan.layout));
  for (int reg = 0; !access.mask.ptr && reg < layout_registers(&plan.layout); reg++)
    plan.masks[reg] = always(e);
  return plan;
}

const char *vector_suffix(Emitter *e, Words words) {
  return words.count > 1 ? FORMAT(e->b, ".v%d", words.count) : "";
}

typedef struct {
  Builder *b;
  Text text, constraints;
  VEC(Node *) in;
  int operands;
} Assembly;

static const char *constraint_for(Ty ty) {
  return ty == TY_I1 ? "b" : ty_bits(ty) <= 16 ? "h" : ty_bits(ty) == 32 ? "r" : "l";
}

// PTX has no 8-bit registers.
static Node *in_register(Builder *b, Node *word) {
  return word->type == TY_I8 ? resize(b, word, TY_I16, false) : word;
}

static int add_input(Assembly *code, const char *constraint, Node *node) {
  text_printf(&code->constraints, "%s%s", code->constraints.length ? "," : "", constraint);
  PUSH(code->b->arena, code->in, in_register(code->b, node));
  return code->operands++;
}

static void write_list(Assembly *code, int first, int count) {
  for (int i = 0; i < count; i++)
    text_printf(&code->text, "%s$%d%s",
                i           ? ", "
                : count > 1 ? "{"
                            : "",
                first + i, count > 1 && i == count - 1 ? "}" : "");
}

static void write_address(Assembly *code, const char *constraint, Node *address) {
  int64_t offset;
  Node *base = without_constant(address, &offset);
  if (!base || offset != (int32_t)offset) {
    base = address;
    offset = 0;
  }
  int first = add_input(code, constraint, base);
  text_printf(&code->text, "[$%d+$%d]", first, add_input(code, "n", i32(code->b, offset)));
}

Words predicated_access(Emitter *e, const char *opcode, Node *predicate, Node *address, Words results,
                        Words inputs, Node *last) {
  Builder *b = e->b;
  Assembly code = {b, {.arena = b->arena}, {.arena = b->arena}, {0}, results.count};
  bool guarded = !equals(predicate, -1);
  for (int i = 0; i < results.count; i++)
    text_printf(&code.constraints, "%s=%s", i ? "," : "", constraint_for(results.ty));
  if (guarded)
    text_printf(&code.text, "@$%d ", add_input(&code, "b", predicate));
  text_printf(&code.text, "%s ", opcode);
  write_list(&code, 0, results.count);
  text_printf(&code.text, "%s", results.count ? ", " : "");
  write_address(&code, "l", address);
  text_printf(&code.text, "%s", inputs.count ? ", " : "");
  int first = code.operands;
  for (int i = 0; i < inputs.count; i++)
    add_input(&code, constraint_for(inputs.ty), inputs.at[i]);
  write_list(&code, first, inputs.count);
  if (last)
    text_printf(&code.text, ", $%d", add_input(&code, constraint_for((Ty)last->type), last));
  text_printf(&code.text, ";");
  for (int i = 0; guarded && i < results.count; i++)
    add_input(&code, FORMAT(b, "%d", i), results.at[i]);

  Ty held = results.ty == TY_I8 ? TY_I16 : results.ty;
  Type type = results.count > 1 ? uniform_struct_type(b, results.count, held)
              : results.count   ? (Type)held
                                : TY_NONE;
  Node *all = quiet_effect(b, type, assembly(b, text_chars(&code.text), text_chars(&code.constraints), true),
                           (int)code.in.count, code.in.at);
  Words loaded = {results.count, results.ty, new_nodes(e, results.count)};
  for (int i = 0; i < results.count; i++)
    loaded.at[i] = resize(b, results.count > 1 ? member_of(b, all, i, held) : all, results.ty, false);
  return loaded;
}

typedef struct {
  const char *qualifiers;
  Node *policy;
} Hints;

static Hints hints_of(Emitter *e, Op op) {
  static const char *const caches[][2] = {{"", ""},    {"", ""},       {".ca", ""}, {".cg", ".cg"},
                                          {"", ".wb"}, {".cs", ".cs"}, {"", ".wt"}, {".cv", ""}};
  static const char *const evictions[] = {NULL, NULL, "evict_first", "evict_last"};
  const char *cache = caches[int_attr(op, "cache", 0)][kind_of(op) == OP_STORE],
             *eviction = evictions[int_attr(op, "evict", 0)];
  if (int_attr(op, "isVolatile", 0))
    return (Hints){".volatile.global", NULL};
  if (!eviction)
    return (Hints){FORMAT(e->b, ".global%s", cache), NULL};
  need_ptx(e, 74);
  // An instruction takes a cache operator or an L1 priority, not both.
  Hints hints = {*cache ? FORMAT(e->b, ".global%s", cache) : FORMAT(e->b, ".global.L1::%s", eviction), NULL};
  if (has_feature(e, FEAT_CACHE_POLICY)) {
    hints.qualifiers = FORMAT(e->b, "%s.L2::cache_hint", hints.qualifiers);
    hints.policy = pure(
        e->b, TY_I64,
        assembly(e->b, FORMAT(e->b, "createpolicy.fractional.L2::%s.b64 $0, 1.0;", eviction), "=l", false), 0,
        NULL);
  }
  return hints;
}

static bool is_plain(Hints hints, Node *mask) {
  return equals(mask, -1) && !hints.qualifiers[sizeof ".global" - 1];
}

static const char *aligned(Emitter *e, const char *name, Words words) {
  return FORMAT(e->b, "%s {alignment = %d : i64}", name, words.count * ty_bytes(words.ty));
}

static const char *opcode(Emitter *e, const char *name, Hints hints, Words words) {
  return FORMAT(e->b, "%s%s%s.b%d", name, hints.qualifiers, vector_suffix(e, words), ty_bits(words.ty));
}

// Registers that differ only in index bits on which the result does not depend need one load between them.
static uint32_t repeating_registers(const Emitter *e, Op load, const Layout *layout) {
  uint32_t constant =
               int_attr(load, "isVolatile", 0) ? 0 : axis_constant_bits(axis_of(&e->axes, result(load, 0))),
           registers = 0;
  for (int bit = 0; bit < layout->reg.bits; bit++)
    registers |= (uint32_t)((layout->reg.image[bit] & constant) != 0) << bit;
  return registers;
}

void emit_load(Emitter *e, Op op) {
  Builder *b = e->b;
  GlobalAccess access = plan_global_access(e, op);
  Hints hints = hints_of(e, op);
  Ty ty = ty_of(result(op, 0));
  int count = layout_registers(&access.layout);
  uint32_t repeats = repeating_registers(e, op, &access.layout) & ~(uint32_t)(access.vector - 1);
  Node **values = new_nodes(e, count),
       **others = operand_count(op) > 2 ? nodes_in(e, operand(op, 2), &access.layout) : NULL;
  for (int reg = 0; reg < count; reg += access.vector) {
    if ((uint32_t)reg & repeats) {
      for (int i = reg; i < reg + access.vector; i++)
        values[i] = values[(uint32_t)i & ~repeats];
      continue;
    }
    Words words = others ? pack(b, access.vector, others + reg) : words_for(b, ty, access.vector);
    for (int i = 0; !others && i < words.count; i++)
      words.at[i] = constant(b, words.ty, 0);
    if (is_plain(hints, access.masks[reg]))
      split_into_words(b,
                       quiet_effect(b, type_of_words(b, words), aligned(e, "llvm.load", words),
                                    NODES(pointer_to(b, access.addresses[reg], SPACE_GLOBAL))),
                       words);
    else
      words = predicated_access(e, opcode(e, "ld", hints, words), access.masks[reg], access.addresses[reg],
                                words, (Words){0}, hints.policy);
    unpack(b, words, ty, access.vector, values + reg);
  }
  Layout own = layout_of(e->c, result(op, 0));
  bind_nodes(e, result(op, 0), renamed(e, values, &access.layout, &own));
}

void emit_store(Emitter *e, Op op) {
  Builder *b = e->b;
  GlobalAccess access = plan_global_access(e, op);
  Hints hints = hints_of(e, op);
  Node **values = nodes_in(e, operand(op, 1), &access.layout), *owner = is_first_holder(e, &access.layout);
  for (int reg = 0; reg < layout_registers(&access.layout); reg += access.vector) {
    Words words = pack(b, access.vector, values + reg);
    Node *mask = bit_and(b, access.masks[reg], owner);
    if (is_plain(hints, mask))
      quiet_effect(b, TY_NONE, aligned(e, "llvm.store", words),
                   NODES(words_as_one(b, words), pointer_to(b, access.addresses[reg], SPACE_GLOBAL)));
    else
      predicated_access(e, opcode(e, "st", hints, words), mask, access.addresses[reg], (Words){0}, words,
                        hints.policy);
  }
}

// A copy whose mask is off reads no bytes and writes zeros. NVVM's op says so by a size, which costs ptxas
// two more instructions than a predicate.
static void copy_piece(Emitter *e, const char *cache, int bytes, Node *to, Node *from, Node *mask) {
  Builder *b = e->b;
  Assembly code = {b, {.arena = b->arena}, {.arena = b->arena}, {0}, 0};
  text_printf(&code.text, "cp.async.%s.shared.global ", cache);
  write_address(&code, "r", to);
  text_printf(&code.text, ", ");
  write_address(&code, "l", from);
  text_printf(&code.text, ", %d", bytes);
  if (!equals(mask, -1)) {
    need_ptx(e, 75);
    text_printf(&code.text, ", $%d", add_input(&code, "b", bit_xor(b, mask, always(e))));
  }
  text_printf(&code.text, ";");
  text_printf(&code.constraints, ",~{memory}");
  effect(b, TY_NONE, assembly(b, text_chars(&code.text), text_chars(&code.constraints), true),
         (int)code.in.count, code.in.at);
}

void emit_copy(Emitter *e, Op op) {
  enum { CACHE_ALL_LEVELS = 2 };
  GlobalAccess access = plan_global_access(e, op);
  BitMap placement = placement_of(operand(op, 0));
  Layout offsets = layout_map(&access.layout, &placement);
  int bytes = access.vector * ty_bytes(ty_of(operand(op, 0)));
  bool skips_l1 = bytes == VECTOR_BYTES && int_attr(op, "cache", 0) != CACHE_ALL_LEVELS;
  Guard once = begin_guard(e, is_first_holder(e, &access.layout));
  for (int reg = 0; reg < layout_registers(&access.layout); reg += access.vector) {
    Node *to = swizzled_address(e, view_address(e, operand(op, 0)), &offsets.thread, e->thread,
                                bitmap_apply(&offsets.reg, (uint32_t)reg));
    copy_piece(e, skips_l1 ? "cg" : "ca", bytes, to, access.addresses[reg], access.masks[reg]);
  }
  end_guard(e, once);
}
