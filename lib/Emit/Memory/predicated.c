// Accesses to memory under a predicate. NVVM has none, so they are inline PTX.
#include "Emit/Memory/memory.h"
#include "Support/text.h"

#include <string.h>

const char *vector_suffix(Emitter *e, Words words) {
  return words.count > 1 ? FORMAT(e->b, ".v%d", words.count) : "";
}

typedef struct {
  Builder *b;
  Text text, constraints;
  VEC(Node *) in;
  int operands; // So far, the outputs included.
} Assembly;

static const char *constraint_for(Ty ty) {
  switch (ty_bits(ty)) {
  case 1: return "b";
  case 8:
  case 16: return "h";
  case 32: return "r";
  default: return "l";
  }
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

// Several operands are a vector, in braces.
static void write_list(Assembly *code, int first, int count) {
  if (count > 1)
    text_printf(&code->text, "{");
  for (int i = 0; i < count; i++)
    text_printf(&code->text, "%s$%d", i ? ", " : "", first + i);
  if (count > 1)
    text_printf(&code->text, "}");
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

// ptxas pairs registers of 16 bits, and spends an instruction on keeping the other half of each. Only a load
// may have a wider one.
static Ty register_for_result(const char *opcode, Ty ty) {
  return ty_bits(ty) < 32 && strncmp(opcode, "ld", 2) == 0 ? TY_I32 : ty;
}

static Words run_access(Emitter *e, const Assembly *code, Words like, Ty held) {
  Builder *b = e->b;
  Type type = like.count ? (Type)held : TY_NONE;
  if (like.count > 1)
    type = uniform_struct_type(b, like.count, held);
  Node *all =
      quiet_effect(b, type, assembly(b, text_chars(&code->text), text_chars(&code->constraints), true),
                   (int)code->in.count, code->in.at);
  Words loaded = {like.count, like.ty, new_nodes(e, like.count)};
  for (int i = 0; i < like.count; i++)
    loaded.at[i] = from_low_part(b, like.count > 1 ? member_of(b, all, i, held) : all, like.ty);
  return loaded;
}

Words predicated_access(Emitter *e, const char *opcode, Node *predicate, Node *address, Words results,
                        Words inputs, Node *last) {
  Builder *b = e->b;
  Assembly code = {b, {.arena = b->arena}, {.arena = b->arena}, {0}, results.count};
  Ty held = register_for_result(opcode, results.ty);
  for (int i = 0; i < results.count; i++)
    text_printf(&code.constraints, "%s=%s", i ? "," : "", constraint_for(held));
  if (!is_true(predicate))
    text_printf(&code.text, "@$%d ", add_input(&code, "b", predicate));
  text_printf(&code.text, "%s ", opcode);
  if (results.count) {
    write_list(&code, 0, results.count);
    text_printf(&code.text, ", ");
  }
  write_address(&code, "l", address);
  if (inputs.count) {
    text_printf(&code.text, ", ");
    write_list(&code, code.operands, inputs.count);
    for (int i = 0; i < inputs.count; i++)
      add_input(&code, constraint_for(inputs.ty), inputs.at[i]);
  }
  if (last)
    text_printf(&code.text, ", $%d", add_input(&code, constraint_for((Ty)last->type), last));
  text_printf(&code.text, ";");
  // Where the predicate is false, the results keep what they start as.
  for (int i = 0; !is_true(predicate) && i < results.count; i++)
    add_input(&code, FORMAT(b, "%d", i), held == results.ty ? results.at[i] : in_low_part(b, results.at[i]));
  // Side effects alone do not keep LLVM from sinking an earlier load past this, into the branch that uses it.
  if (inputs.count)
    text_printf(&code.constraints, ",~{memory}");
  return run_access(e, &code, results, held);
}

void predicated_shared_store(Emitter *e, Node *predicate, Node *address, Words words) {
  Builder *b = e->b;
  Assembly code = {b, {.arena = b->arena}, {.arena = b->arena}, {0}, 0};
  text_printf(&code.text, "@$%d st.shared%s.b%d ", add_input(&code, "b", predicate), vector_suffix(e, words),
              ty_bits(words.ty));
  write_address(&code, "r", address);
  text_printf(&code.text, ", ");
  write_list(&code, code.operands, words.count);
  for (int i = 0; i < words.count; i++)
    add_input(&code, constraint_for(words.ty), words.at[i]);
  text_printf(&code.text, ";");
  text_printf(&code.constraints, ",~{memory}");
  effect(b, TY_NONE, assembly(b, text_chars(&code.text), text_chars(&code.constraints), true),
         (int)code.in.count, code.in.at);
}

// A copy whose mask is off reads no bytes and writes zeros. NVVM's op says so by a size, which costs ptxas
// two more instructions than a predicate.
void predicated_copy(Emitter *e, const char *cache, int bytes, Node *to, Node *from, Node *mask) {
  Builder *b = e->b;
  Assembly code = {b, {.arena = b->arena}, {.arena = b->arena}, {0}, 0};
  text_printf(&code.text, "cp.async.%s.shared.global ", cache);
  write_address(&code, "r", to);
  text_printf(&code.text, ", ");
  write_address(&code, "l", from);
  text_printf(&code.text, ", %d", bytes);
  if (!is_true(mask)) {
    need_ptx(e, PTX_MASKED_COPY);
    text_printf(&code.text, ", $%d", add_input(&code, "b", bit_not(b, mask)));
  }
  text_printf(&code.text, ";");
  text_printf(&code.constraints, ",~{memory}");
  effect(b, TY_NONE, assembly(b, text_chars(&code.text), text_chars(&code.constraints), true),
         (int)code.in.count, code.in.at);
}
