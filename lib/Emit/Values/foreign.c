// Code that is not ours: libdevice, inline assembly and mapped functions.
#include "Emit/Values/values.h"
#include "Support/text.h"

#include <string.h>

Node *call_function(Emitter *e, const char *symbol, Type type, int count, Node *const *in, bool is_pure) {
  Builder *b = e->b;
  const char *name = quoted(b, symbol, strlen(symbol));
  Text signature = {.arena = b->arena};
  for (int i = 0; i < count; i++)
    text_printf(&signature, "%s%s", i ? ", " : "", type_spelling(b, in[i]->type));
  const char *declaration = FORMAT(b, "llvm.func @%s(%s)%s%s", name, text_chars(&signature),
                                   type ? " -> " : "", type ? type_spelling(b, type) : "");
  void **earlier = map_slot(&e->symbols, name, strlen(name));
  if ((*earlier && strcmp(*earlier, declaration) != 0) || !*symbol || !strcmp(symbol, e->c->kernel.name)) {
    fail(e->c, FAIL_BAD_INPUT, b->loc, "the external function %s clashes with another function of that name",
         name);
    return constant(b, type ? (Ty)type : TY_I32, 0);
  }
  *earlier = (void *)declaration;
  add_to_module(e, declaration);
  e->c->kernel.needs_libdevice |= !strncmp(symbol, "__nv_", strlen("__nv_"));
  const char *recipe = FORMAT(
      b, "llvm.call {callee = @%s, op_bundle_sizes = array<i32>, operandSegmentSizes = array<i32: %d, 0>}",
      name, count);
  return (is_pure ? pure : effect)(b, type, recipe, count, in);
}

// A thread that holds less than one group repeats what it has.
static Node **group_of(const Emitter *e, Value value, int first, int size) {
  Node **group = new_nodes(e, size);
  for (int i = 0; i < size; i++)
    group[i] = nodes_of(e, value)[(first + i) % node_count(e, value)];
  return group;
}

static void bind_fresh_results(Emitter *e, Op op, int spare) {
  for (int i = 0; i < result_count(op); i++)
    bind_nodes(e, result(op, i), new_nodes(e, node_count(e, result(op, i)) + spare));
}

// Narrow values share a register. The rest keep their type, which the author's constraints expect.
static int values_per_register(Ty ty, int pack) {
  return ty == TY_I1 ? 1 : min_int(max_int(32 / ty_bits(ty), 1), pack);
}

static Type register_type(Ty ty, int each) {
  return each > 1 ? ty_integer(each == 3 ? 32 : each * ty_bits(ty)) : stored_as(ty);
}

static void run_inline_asm(Emitter *e, Op op, const char *recipe, int first, int size) {
  Builder *b = e->b;
  VEC(Node *) in = {0};
  VEC(Type) types = {0};
  FOR_EACH_OPERAND (src, get_srcs(op))
    for (int at = 0, each = values_per_register(ty_of(src), size); at < size; at += each) {
      Node **group = group_of(e, src, first + at, REGISTER_BYTES);
      PUSH(b->arena, in, each > 1 ? pack(b, each + each % 2, group).at[0] : group[0]);
    }
  for (int i = 0; i < result_count(op); i++)
    for (int at = 0, each = values_per_register(ty_of(result(op, i)), size); at < size; at += each)
      PUSH(b->arena, types, register_type(ty_of(result(op, i)), each));
  Type type = types.count ? types.at[0] : TY_NONE;
  if (types.count > 1)
    type = struct_type(b, (int)types.count, types.at);
  // Even pure assembly stays where it is: it may read the clock, or shuffle.
  Node *all = (is_pure(op) ? quiet_effect : effect)(b, type, recipe, (int)in.count, in.at);
  for (int i = 0, member = 0; i < result_count(op); i++)
    for (int at = 0, each = values_per_register(ty_of(result(op, i)), size); at < size;
         at += each, member++) {
      Node *one = types.count > 1 ? member_of(b, all, member, types.at[member]) : all,
           **out = nodes_of(e, result(op, i)) + first + at;
      if (each > 1)
        unpack(b, (Words){1, (Ty)one->type, &one}, ty_of(result(op, i)), each + each % 2, out);
      else
        *out = one;
    }
}

void emit_inline_asm(Emitter *e, Op op) {
  int size = (int)int_attr(op, ATTR_PACKED_ELEMENT, 1), count = 1;
  FOR_EACH_OPERAND (src, get_srcs(op))
    count = max_int(count, node_count(e, src));
  for (int i = 0; i < result_count(op); i++)
    count = max_int(count, node_count(e, result(op, i)));
  const char *constraints = string_attr(e->c->arena, op, ATTR_CONSTRAINTS);
  if (!is_pure(op))
    constraints = FORMAT(e->b, "%s%s~{memory}", constraints, *constraints ? "," : "");
  const char *recipe =
      assembly(e->b, string_attr(e->c->arena, op, ATTR_ASM_STRING), constraints, !is_pure(op));
  e->c->kernel.has_foreign_ptx = true;
  bind_fresh_results(e, op, size + REGISTER_BYTES);
  for (int first = 0; first < count; first += size)
    run_inline_asm(e, op, recipe, first, size);
}

void emit_map(Emitter *e, Op op) {
  int size = (int)int_attr(op, ATTR_PACK, 1);
  Node **arguments = new_nodes(e, size * operand_count(op)),
       **results = new_nodes(e, size * result_count(op));
  bind_fresh_results(e, op, size);
  for (int first = 0; first < node_count(e, first_src(op)); first += size) {
    for (int i = 0; i < operand_count(op); i++)
      memcpy((void *)(arguments + (ptrdiff_t)i * size),
             (const void *)group_of(e, operand(op, i), first, size), (size_t)size * sizeof(Node *));
    call_region(e, op, arguments, results);
    for (int i = 0; i < size * result_count(op); i++)
      nodes_of(e, result(op, i / size))[first + i % size] = results[i];
  }
}
