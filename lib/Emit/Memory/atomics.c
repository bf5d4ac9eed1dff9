// Atomic accesses to global memory. Of the threads that hold an element, the first acts for them all.
#include "Emit/Memory/one_by_one.h"
#include "IR/glue.h"
#include "Layout/shared.h"

typedef struct {
  Emitter *e;
  Op op;
  Ty ty;
  // Qualifiers go in the order that Triton writes, for which people search PTX.
  const char *ordering, *scope;
} Atomic;

static Words single(Emitter *e, Node *value) { return pack(e->b, NODES(value)); }

static Node *unpack_single(Emitter *e, Words words, Ty ty) {
  Node *value;
  unpack(e->b, words, ty, 1, &value);
  return value;
}

static Node *compare_and_swap(const Atomic *a, const char *qualifiers, Node *predicate, Node *address,
                              Node *expected, Node *wanted) {
  Emitter *e = a->e;
  if (ty_bits(a->ty) == 16)
    need_ptx(e, PTX_16_BIT_ATOMICS);
  const char *opcode = FORMAT(e->b, "atom.%s.cas.b%d", qualifiers, ty_bits(a->ty));
  Words old = single(e, expected);
  return unpack_single(e, predicated_access(e, opcode, predicate, address, old, old, single(e, wanted).at[0]),
                       a->ty);
}

// For an update of floats that the target has no instruction for.
static Node *update_by_retrying(const Atomic *a, int update, Node *predicate, Node *address, Node *amount) {
  static const char *const recipes[] = {
      [RMW_FADD] = "llvm.fadd", [RMW_MAX] = "llvm.intr.maxnum", [RMW_MIN] = "llvm.intr.minnum"};
  Emitter *e = a->e;
  Builder *b = e->b;
  Node *zero = like(b, amount, 0);
  Branch branch = begin_if(b, predicate, true);
  Loop loop = begin_loop(b, NODES(zero));
  Node *guess = loop.carried[0];
  Node *sum = pure(b, TY_F32, recipes[update],
                   NODES(convert_float(e, guess, TY_F32), convert_float(e, amount, TY_F32)));
  Node *found = compare_and_swap(a, FORMAT(b, "%s.%s.global", a->ordering, a->scope), always(e), address,
                                 guess, convert_float(e, sum, a->ty));
  begin_else(
      b, &branch, 1,
      end_loop(b, &loop, compare(b, CMP_NE, single(e, found).at[0], single(e, guess).at[0]), NODES(found)));
  return end_if(b, &branch, NODES(zero))[0];
}

static const char *update_name(const Atomic *a, int update, int vector) {
  static const char *const names[] = {[RMW_AND] = "and.b",  [RMW_OR] = "or.b",    [RMW_XOR] = "xor.b",
                                      [RMW_ADD] = "add.u",  [RMW_FADD] = "add.f", [RMW_MAX] = "max.s",
                                      [RMW_MIN] = "min.s",  [RMW_UMAX] = "max.u", [RMW_UMIN] = "min.u",
                                      [RMW_EXCH] = "exch.b"};
  Builder *b = a->e->b;
  Words words = words_for(b, a->ty, vector);
  if (words.count > 1)
    need_ptx(a->e, PTX_VECTOR_ATOMICS);
  if (a->ty == TY_BF16)
    need_ptx(a->e, PTX_BF16_ATOMICS);
  if (a->ty == TY_F16)
    need_ptx(a->e, PTX_16_BIT_ATOMICS);
  if (update != RMW_FADD)
    return FORMAT(b, "%s%d", names[update], ty_bits(a->ty));
  bool narrow = ty_bits(a->ty) == 16;
  return FORMAT(b, "add%s%s.%s%s", narrow ? ".noftz" : "", vector_suffix(a->e, words), type_info[a->ty].name,
                narrow && vector > 1 ? "x2" : "");
}

static bool has_instruction(const Atomic *a, int update) {
  if (update == RMW_FADD)
    return a->ty != TY_BF16 || has_feature(a->e, FEAT_BF16_MATH);
  return update == RMW_EXCH || !ty_is_float(a->ty);
}

static void read_modify_write(const Atomic *a, Node *predicate, Node *address, int vector, Node **values,
                              Node **old) {
  Emitter *e = a->e;
  int update = (int)int_attr(a->op, ATTR_ATOMIC_RMW_OP, 0);
  if (!has_instruction(a, update)) {
    *old = update_by_retrying(a, update, predicate, address, *values);
    return;
  }
  // ptxas makes this a reduction if the result goes unused.
  const char *opcode =
      FORMAT(e->b, "atom.global.%s.%s.%s", a->scope, a->ordering, update_name(a, update, vector));
  Words words = pack(e->b, vector, values), zeros = words_for(e->b, a->ty, vector);
  for (int i = 0; i < zeros.count; i++)
    zeros.at[i] = constant(e->b, zeros.ty, 0);
  unpack(e->b, predicated_access(e, opcode, predicate, address, zeros, words, NULL), a->ty, vector, old);
}

void reduce_into_global(Emitter *e, int kind, bool is_unsigned, Node *predicate, Node *address,
                        Node *amount) {
  static const struct {
    const char *if_signed, *if_unsigned;
  } of_integers[] = {[REDUCE_ADD] = {"add.u", "add.u"}, [REDUCE_MIN] = {"min.s", "min.u"},
                     [REDUCE_MAX] = {"max.s", "max.u"}, [REDUCE_INC] = {"inc.u", "inc.u"},
                     [REDUCE_DEC] = {"dec.u", "dec.u"}, [REDUCE_AND] = {"and.b", "and.b"},
                     [REDUCE_OR] = {"or.b", "or.b"},    [REDUCE_XOR] = {"xor.b", "xor.b"}};
  Atomic a = {.e = e, .ty = (Ty)amount->type, .ordering = "relaxed", .scope = "gpu"};
  if (ty_is_float(a.ty) && kind != REDUCE_ADD) {
    update_by_retrying(&a, kind == REDUCE_MAX ? RMW_MAX : RMW_MIN, predicate, address, amount);
    return;
  }
  const char *stem = is_unsigned ? of_integers[kind].if_unsigned : of_integers[kind].if_signed;
  const char *name =
      ty_is_float(a.ty) ? update_name(&a, RMW_FADD, 1) : FORMAT(e->b, "%s%d", stem, ty_bits(a.ty));
  predicated_access(e, FORMAT(e->b, "red.global.%s.%s.%s", a.scope, a.ordering, name), predicate, address,
                    (Words){0}, single(e, amount), NULL);
}

static Node *load(const Atomic *a, Node *predicate, Node *address) {
  Emitter *e = a->e;
  Words zero = single(e, constant(e->b, stored_as(a->ty), 0));
  const char *opcode = FORMAT(e->b, "ld.%s.%s.global.b%d", a->ordering, a->scope, ty_bits(zero.ty));
  return unpack_single(e, predicated_access(e, opcode, predicate, address, zero, (Words){0}, NULL), a->ty);
}

static Node *now(Emitter *e) { return effect(e->b, TY_I64, "nvvm.read.ptx.sreg.globaltimer", 0, NULL); }

static Node *poll(const Atomic *a, Node *predicate, Node *address, Node *expected, Node *deadline) {
  Emitter *e = a->e;
  Builder *b = e->b;
  Branch branch = begin_if(b, predicate, true);
  Loop loop = begin_loop(b, NODES(always(e)));
  Node *matched = compare(b, CMP_EQ, load(a, always(e), address), expected), *again = bit_not(b, matched);
  if (deadline)
    again = bit_and(b, again, compare(b, CMP_SLT, subtract(b, now(e), deadline), constant(b, TY_I64, 0)));
  begin_else(b, &branch, 1, end_loop(b, &loop, again, NODES(matched)));
  return end_if(b, &branch, NODES(always(e)))[0];
}

static Atomic describe_atomic(Emitter *e, Op op) {
  static const char *const orders[] = {[ORDER_RELAXED] = "relaxed",
                                       [ORDER_ACQUIRE] = "acquire",
                                       [ORDER_RELEASE] = "release",
                                       [ORDER_ACQ_REL] = "acq_rel"};
  static const char *const scopes[] = {[SCOPE_GPU] = "gpu", [SCOPE_BLOCK] = "cta", [SCOPE_SYSTEM] = "sys"};
  OpKind kind = kind_of(op);
  int order = (int)int_attr(op, ATTR_SEM, ORDER_ACQ_REL);
  if (order != ORDER_RELAXED && kind != OP_ATOMIC_RMW && kind != OP_ATOMIC_CAS)
    order = kind == OP_ATOMIC_STORE ? ORDER_RELEASE : ORDER_ACQUIRE;
  Ty ty = ty_of_type(ir_pointer_pointee(element_type(type_of(get_ptr(op)))));
  return (Atomic){e, op, ty, orders[order], scopes[int_attr(op, ATTR_SCOPE, SCOPE_GPU)]};
}

static Node *update_element(Emitter *e, const Element *element) {
  Atomic a = describe_atomic(e, element->op);
  Node *value = element->value, *old;
  Node *predicate = bit_and(e->b, element->mask, is_first_holder(e, element->layout));
  read_modify_write(&a, predicate, element->address, 1, &value, &old);
  return old;
}

// They are left unset if the op has no such operand.
static Node **nodes_for(Emitter *e, Op op, Input input, const Layout *layout) {
  Value value = find_input(op, input);
  return value.ptr ? nodes_in(e, value, layout) : new_nodes(e, layout_registers(layout));
}

// Returns what was in memory.
static Node **access_all(Emitter *e, Op op, GlobalAccess access) {
  Builder *b = e->b;
  Atomic a = describe_atomic(e, op);
  int count = layout_registers(&access.layout);
  Node **old = new_nodes(e, count);
  Node **expected = nodes_for(e, op, IN_EXPECTED, &access.layout);
  Node **values = nodes_for(e, op, IN_VALUE, &access.layout);
  Value timeout = find_input(op, IN_TIMEOUT);
  Node *deadline = timeout.ptr ? add(b, now(e), scalar_of(e, timeout)) : NULL;
  for (int reg = 0; reg < count; reg += access.vector) {
    Node *predicate = bit_and(b, access.masks[reg], is_first_holder(e, &access.layout));
    Node *address = access.addresses[reg];
    switch (kind_of(op)) {
    case OP_ATOMIC_CAS:
      old[reg] = compare_and_swap(&a, FORMAT(b, "global.%s.%s", a.ordering, a.scope), predicate, address,
                                  expected[reg], values[reg]);
      break;
    case OP_ATOMIC_POLL: old[reg] = poll(&a, predicate, address, expected[reg], deadline); break;
    case OP_ATOMIC_LOAD: old[reg] = load(&a, predicate, address); break;
    case OP_ATOMIC_RMW:
      read_modify_write(&a, predicate, address, access.vector, values + reg, old + reg);
      break;
    default:
      predicated_access(e, FORMAT(b, "st.%s.%s.global.b%d", a.ordering, a.scope, 8 * ty_bytes(a.ty)),
                        predicate, address, (Words){0}, single(e, values[reg]), NULL);
    }
  }
  return old;
}

// An acquire is passed on to the other threads even if nothing uses what it read.
static bool needs_result(Op op) {
  return result_count(op) && (is_used(result_of(op)) || has_attr(op, MARK_SCRATCH));
}

// Only additions come in vectors.
static Node **update_wide_or_narrow(Emitter *e, Op op, GlobalAccess access) {
  Value amounts = get_value(op);
  int count = needs_result(op) ? layout_registers(&access.layout) : 0;
  Branch branch = begin_likely_if(e->b, access.is_wide);
  Node **old = access_all(e, op, access);
  begin_else(e->b, &branch, count, old);
  old = access_one_by_one(e, op, &access.layout, ty_of(amounts), nodes_in(e, amounts, &access.layout),
                          update_element);
  return end_if(e->b, &branch, count, old);
}

void emit_atomic(Emitter *e, Op op) {
  GlobalAccess access = plan_global_access(e, op);
  Node **old = is_true(access.is_wide) ? access_all(e, op, access) : update_wide_or_narrow(e, op, access);
  if (!needs_result(op))
    return;
  Layout own = layout_of(e->c, result_of(op));
  if (has_attr(op, MARK_SCRATCH))
    old = tell_the_others(e, op, &access.layout, old);
  bind_nodes(e, result_of(op), renamed(e, old, &access.layout, &own));
}
