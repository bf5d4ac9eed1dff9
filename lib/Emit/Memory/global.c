// Loads, stores and copies from global memory.
//
// Each is first *planned*: its layout is reordered so that the registers of one vector instruction are
// neighbours. The plan may rest on a hope that is tested at run time. Then the access has two forms, the
// *wide* one here and a *narrow* one in one_by_one.c.
#include "Analysis/access.h"
#include "Emit/Memory/one_by_one.h"
#include "Layout/shared.h"

#include <assert.h>
#include <string.h>

// Registers that differ only in index bits on which no operand depends need one load between them.
static uint32_t repeating_registers(const AxisTable *axes, Op op, const GlobalAccess *plan) {
  if (kind_of(op) != OP_LOAD || is_volatile(op))
    return 0;
  uint32_t constant = axis_constant_bits(axis_of(axes, result_of(op))), of_operands = ~0U, registers = 0;
  FOR_EACH_OPERAND (value, all_operands(op))
    of_operands &= axis_constant_bits(axis_of(axes, value));
  for (int bit = log2_of(plan->vector); bit < plan->layout.reg.bits; bit++)
    if (plan->layout.reg.image[bit] & (constant | of_operands))
      registers |= 1U << bit;
  return registers;
}

static GlobalAccess shape_access(const Emitter *e, const AxisTable *axes, Op op) {
  Access access = describe_access(e->c, axes, op);
  GlobalAccess plan = {.layout = layout_of(e->c, access.pointer)};
  plan.vector = 1 << access_vector_bits(&access, &plan.layout);
  plan.repeats = plan.sure_repeats = repeating_registers(axes, op, &plan);
  return plan;
}

static Node *hopes_hold(Emitter *e, Op op) {
  OpList naturals = {0};
  FOR_EACH_OPERAND (value, all_operands(op))
    if (kind_of(op) == OP_LOAD || same_value(value, get_ptr(op)) || same_value(value, access_mask(op)))
      find_hopes(e->c->arena, value, &naturals);
  Node *holds = always(e);
  FOR_EACH (natural, naturals)
    holds = bit_and(e->b, holds, scalar_of(e, get_holds(natural)));
  return holds;
}

// The access rests on hopes only if they make it wider, or save it addresses.
static GlobalAccess shape_with_hopes(Emitter *e, Op op) {
  AxisTable sure_axes = without_hopes(&e->axes);
  GlobalAccess sure = shape_access(e, &sure_axes, op);
  sure.is_wide = always(e);
  if (!e->axes.hopes.count)
    return sure;
  GlobalAccess hoped = shape_access(e, &e->axes, op);
  hoped.sure_repeats = repeating_registers(&sure_axes, op, &hoped);
  if (hoped.vector <= sure.vector && hoped.repeats == hoped.sure_repeats)
    return sure;
  hoped.is_wide = width_of(op) == WIDTH_WIDE ? always(e) : hopes_hold(e, op);
  return hoped;
}

GlobalAccess plan_global_access(Emitter *e, Op op) {
  GlobalAccess plan = shape_with_hopes(e, op);
  report_access(e, op, plan.vector);
  Value mask = access_mask(op);
  plan.addresses = nodes_in(e, accessed_pointer(op), &plan.layout);
  plan.masks = mask.ptr ? nodes_in(e, mask, &plan.layout) : new_nodes(e, layout_registers(&plan.layout));
  for (int reg = 0; !mask.ptr && reg < layout_registers(&plan.layout); reg++)
    plan.masks[reg] = always(e);
  return plan;
}

typedef struct {
  const char *qualifiers;
  Node *policy;
  bool stays_put;
} Hints;

static Hints hints_of(Emitter *e, Op op) {
  static const struct {
    const char *of_load, *of_store;
  } caches[] = {[CACHE_DEFAULT] = {"", ""}, [CACHE_CA] = {".ca", ""},    [CACHE_CG] = {".cg", ".cg"},
                [CACHE_WB] = {"", ".wb"},   [CACHE_CS] = {".cs", ".cs"}, [CACHE_WT] = {"", ".wt"},
                [CACHE_CV] = {".cv", ""}};
  static const char *const evictions[] = {[EVICT_FIRST] = "evict_first", [EVICT_LAST] = "evict_last"};
  int64_t wanted = int_attr(op, ATTR_CACHE, CACHE_DEFAULT);
  const char *cache = kind_of(op) == OP_STORE ? caches[wanted].of_store : caches[wanted].of_load;
  assert(cache);
  const char *eviction = evictions[int_attr(op, ATTR_EVICT, EVICT_NORMAL)];
  if (is_volatile(op))
    return (Hints){.qualifiers = ".volatile.global"};
  if (!eviction)
    return (Hints){.qualifiers = FORMAT(e->b, ".global%s", cache)};
  need_ptx(e, PTX_EVICTION_HINTS);
  // An instruction takes a cache operator or an L1 priority, not both.
  Hints hints = {.qualifiers =
                     *cache ? FORMAT(e->b, ".global%s", cache) : FORMAT(e->b, ".global.L1::%s", eviction)};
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
  return is_true(mask) && !hints.stays_put && strcmp(hints.qualifiers, ".global") == 0;
}

static const char *aligned(Emitter *e, const char *name, Words words) {
  return FORMAT(e->b, "%s {alignment = %d : i64}", name, words.count * ty_bytes(words.ty));
}

static const char *opcode(Emitter *e, const char *name, Hints hints, Words words) {
  return FORMAT(e->b, "%s%s%s.b%d", name, hints.qualifiers, vector_suffix(e, words), ty_bits(words.ty));
}

// `.weak` is the default. Spelt out, it tells these rare accesses from a kernel's usual ones, for those who
// search PTX for narrow accesses.
static const Hints one_by_one_hints = {.qualifiers = ".weak.global"};

static Node *load_element(Emitter *e, const Element *element) {
  Node *value;
  Words other = pack(e->b, NODES(element->value));
  Words word = predicated_access(e, opcode(e, "ld", one_by_one_hints, other), element->mask, element->address,
                                 other, (Words){0}, NULL);
  unpack(e->b, word, (Ty)element->value->type, 1, &value);
  return value;
}

static Words load_vector(Emitter *e, const GlobalAccess *access, Hints hints, int reg, Words other) {
  Builder *b = e->b;
  if (!is_plain(hints, access->masks[reg]))
    return predicated_access(e, opcode(e, "ld", hints, other), access->masks[reg], access->addresses[reg],
                             other, (Words){0}, hints.policy);
  Node *address = pointer_to(b, access->addresses[reg], SPACE_GLOBAL);
  split_into_words(
      b, quiet_effect(b, type_of_words(b, other), aligned(e, "llvm.load", other), NODES(address)), other);
  return other;
}

static Node **values_if_masked(Emitter *e, Op load, const Layout *layout) {
  if (get_other(load).ptr)
    return nodes_in(e, get_other(load), layout);
  Node **zeros = new_nodes(e, layout_registers(layout));
  for (int reg = 0; reg < layout_registers(layout); reg++)
    zeros[reg] = constant(e->b, stored_as(ty_of(result_of(load))), 0);
  return zeros;
}

static bool is_followed_by_branch(Op load) {
  enum { FARTHEST = 64 };
  Op op = next_op(load);
  for (int passed = 0; passed < FARTHEST && !is_terminator(op) && kind_of(op) != OP_IF; passed++)
    op = next_op(op);
  return kind_of(op) == OP_IF;
}

// A register that is only hoped to repeat another gets a load of its own, from the other's address. A move
// would have to wait for the memory.
static NodeList load_wide(Emitter *e, Op op, const GlobalAccess *access, Node **others) {
  Hints hints = hints_of(e, op);
  // LLVM would sink a load of its own into the branch that uses it, where nothing hides its latency.
  hints.stays_put = is_followed_by_branch(op);
  NodeList loaded = {0};
  for (int reg = 0; reg < layout_registers(&access->layout); reg += access->vector) {
    if ((uint32_t)reg & access->sure_repeats)
      continue;
    int first = (int)((uint32_t)reg & ~access->repeats);
    Words words = load_vector(e, access, hints, first, pack(e->b, access->vector, others + first));
    for (int i = 0; i < words.count; i++)
      PUSH(e->c->arena, loaded, words.at[i]);
  }
  return loaded;
}

// In the words that load_wide gives.
static NodeList load_narrow(Emitter *e, Op op, const GlobalAccess *access, Node **others) {
  Node **values = access_one_by_one(e, op, &access->layout, ty_of(result_of(op)), others, load_element);
  NodeList loaded = {0};
  for (int reg = 0; reg < layout_registers(&access->layout); reg += access->vector) {
    Words words =
        (uint32_t)reg & access->sure_repeats ? (Words){0} : pack(e->b, access->vector, values + reg);
    for (int i = 0; i < words.count; i++)
      PUSH(e->c->arena, loaded, words.at[i]);
  }
  return loaded;
}

static Node **load_words(Emitter *e, Op op, const GlobalAccess *access) {
  Node **others = values_if_masked(e, op, &access->layout);
  if (width_of(op) == WIDTH_NARROW)
    return load_narrow(e, op, access, others).at;
  if (is_true(access->is_wide))
    return load_wide(e, op, access, others).at;
  Branch branch = begin_likely_if(e->b, access->is_wide);
  NodeList words = load_wide(e, op, access, others);
  begin_else(e->b, &branch, (int)words.count, words.at);
  words = load_narrow(e, op, access, others);
  return end_if(e->b, &branch, (int)words.count, words.at);
}

// Hoisted out of a loop, these would take registers on every trip, for a branch that only some trips take.
static bool has_too_many_addresses(Op load, const GlobalAccess *access) {
  enum { MOST_ADDRESSES = 16 };
  return kind_of(parent_of(load)) == OP_IF && loop_depth(load) &&
         layout_registers(&access->layout) / access->vector > MOST_ADDRESSES;
}

void emit_load(Emitter *e, Op op) {
  GlobalAccess access = plan_global_access(e, op);
  Ty ty = ty_of(result_of(op));
  Node **values = new_nodes(e, layout_registers(&access.layout));
  Words words = words_for(e->b, ty, access.vector);
  e->b->hoists_nothing = has_too_many_addresses(op, &access);
  words.at = load_words(e, op, &access);
  e->b->hoists_nothing = false;
  for (int reg = 0; reg < layout_registers(&access.layout); reg += access.vector) {
    if ((uint32_t)reg & access.sure_repeats) {
      for (int i = reg; i < reg + access.vector; i++)
        values[i] = values[(uint32_t)i & ~access.sure_repeats];
      continue;
    }
    unpack(e->b, words, ty, access.vector, values + reg);
    words.at += words.count;
  }
  Layout own = layout_of(e->c, result_of(op));
  if (has_attr(op, MARK_SCRATCH))
    values = tell_the_others(e, op, &access.layout, values);
  bind_nodes(e, result_of(op), renamed(e, values, &access.layout, &own));
}

// For an access that has no result.
static void wide_or_narrow(Emitter *e, Op op, const GlobalAccess *access,
                           void (*wide)(Emitter *, Op, const GlobalAccess *),
                           void (*narrow)(Emitter *, Op, const GlobalAccess *)) {
  if (is_true(access->is_wide) || width_of(op) != WIDTH_EITHER) {
    bool is_narrow = width_of(op) == WIDTH_IF_NARROW;
    Guard guard = begin_guard(e, is_narrow ? bit_not(e->b, access->is_wide) : access->is_wide);
    if (is_narrow)
      narrow(e, op, access);
    else
      wide(e, op, access);
    end_guard(e, guard);
    return;
  }
  Branch branch = begin_likely_if(e->b, access->is_wide);
  wide(e, op, access);
  begin_else(e->b, &branch, 0, NULL);
  narrow(e, op, access);
  end_if(e->b, &branch, 0, NULL);
}

static void store_wide(Emitter *e, Op op, const GlobalAccess *access) {
  Builder *b = e->b;
  Hints hints = hints_of(e, op);
  Node **values = nodes_in(e, get_value(op), &access->layout), *owner = is_first_holder(e, &access->layout);
  for (int reg = 0; reg < layout_registers(&access->layout); reg += access->vector) {
    Words words = pack(b, access->vector, values + reg);
    Node *mask = bit_and(b, access->masks[reg], owner);
    if (is_plain(hints, mask))
      quiet_effect(b, TY_NONE, aligned(e, "llvm.store", words),
                   NODES(words_as_one(b, words), pointer_to(b, access->addresses[reg], SPACE_GLOBAL)));
    else
      predicated_access(e, opcode(e, "st", hints, words), mask, access->addresses[reg], (Words){0}, words,
                        hints.policy);
  }
}

static Node *store_element(Emitter *e, const Element *element) {
  Words word = pack(e->b, NODES(element->value));
  Node *mask = bit_and(e->b, element->mask, is_first_holder(e, element->layout));
  predicated_access(e, opcode(e, "st", one_by_one_hints, word), mask, element->address, (Words){0}, word,
                    NULL);
  return element->value;
}

static void store_narrow(Emitter *e, Op op, const GlobalAccess *access) {
  Value data = get_value(op);
  access_one_by_one(e, op, &access->layout, ty_of(data), nodes_in(e, data, &access->layout), store_element);
}

void emit_store(Emitter *e, Op op) {
  GlobalAccess access = plan_global_access(e, op);
  wide_or_narrow(e, op, &access, store_wide, store_narrow);
}

static void copy_wide(Emitter *e, Op op, const GlobalAccess *access) {

  BitMap placement = placement_of(get_view(op));
  Layout offsets = layout_map(&access->layout, &placement);
  int bytes = access->vector * ty_bytes(ty_of(get_view(op)));
  bool skips_l1 = bytes == VECTOR_BYTES && int_attr(op, ATTR_CACHE, 0) != CACHE_CA;
  for (int reg = 0; reg < layout_registers(&access->layout); reg += access->vector) {
    Node *to = swizzled_address(e, view_address(e, get_view(op)), &offsets.thread, e->thread,
                                bitmap_apply(&offsets.reg, (uint32_t)reg));
    predicated_copy(e, skips_l1 ? "cg" : "ca", bytes, to, access->addresses[reg], access->masks[reg]);
  }
}

// It is done at once, which the wait for the copy covers all the more.
static Node *copy_element(Emitter *e, const Element *element) {
  Builder *b = e->b;
  Value view = get_view(element->op);
  BitMap placement = placement_of(view);
  Layout offsets = layout_map(element->layout, &placement);
  Element load = *element;
  load.value = constant(b, ty_integer(ty_bits(ty_of(view))), 0);
  Node *to = add(b, view_address(e, view), offset_held_by(b, &offsets, element->holder));
  effect(b, TY_NONE, "llvm.store", NODES(load_element(e, &load), pointer_to(b, to, SPACE_SHARED)));
  return NULL;
}

static void copy_narrow(Emitter *e, Op op, const GlobalAccess *access) {
  access_one_by_one(e, op, &access->layout, TY_NONE, NULL, copy_element);
}

void emit_copy(Emitter *e, Op op) {
  GlobalAccess access = plan_global_access(e, op);
  Guard once = begin_guard(e, is_first_holder(e, &access.layout));
  // A later pass may have carried part of the address round a loop, and so lost a hope that made this a copy.
  if (access.vector * ty_bytes(ty_of(get_view(op))) < LEAST_COPY_BYTES)
    copy_narrow(e, op, &access);
  else
    wide_or_narrow(e, op, &access, copy_wide, copy_narrow);
  end_guard(e, once);
}
