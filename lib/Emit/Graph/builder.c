#include "Emit/Graph/builder.h"

#include "Support/text.h"

#include <assert.h>
#include <mlir-c/BuiltinAttributes.h>
#include <string.h>

struct Recipe {
  MlirStringRef name;
  int attribute_count;
  MlirNamedAttribute *attributes;
};

// A branch's side or a loop's body.
struct Scope {
  Scope *parent;
  int depth;
  bool is_loop, closed;
  MlirOperation entered_by; // The branch into it, before which hoisted ops go.
};

void builder_start(Builder *b, Compile *c, MlirBlock entry) {
  *b = (Builder){
      .c = c, .arena = c->arena, .loc = mlirLocationUnknownGet(c->context), .entry = entry, .block = entry};
  b->scope = NEW(c->arena, Scope, 1);
  b->recipes = b->nodes = b->type_numbers = (Map){.arena = c->arena};
  for (Ty ty = 0; ty < TY_COUNT; ty++)
    PUSH(b->arena, b->types, ty ? type_of_ty(c->context, ty) : (MlirType){0});
}

Type named_type(Builder *b, const char *spelling) {
  void **slot = map_slot(&b->type_numbers, spelling, strlen(spelling));
  if (!*slot) {
    *slot = arena_copy(b->arena, &(Type){(Type)b->types.count}, sizeof(Type));
    PUSH(b->arena, b->types, mlirTypeParseGet(b->c->context, mlirStringRefCreateFromCString(spelling)));
  }
  return *(Type *)*slot;
}

static void append_to_text(MlirStringRef part, void *text) { text_append(text, part.data, part.length); }

const char *type_spelling(Builder *b, Type type) {
  if (type < TY_COUNT)
    return type_info[type].ir_name;
  Text text = {.arena = b->arena};
  mlirTypePrint(b->types.at[type], append_to_text, &text);
  return text_chars(&text);
}

Type struct_type(Builder *b, int count, const Type *members) {
  Text text = {.arena = b->arena};
  for (int i = 0; i < count; i++)
    text_printf(&text, "%s%s", i ? ", " : "", type_spelling(b, members[i]));
  return named_type(b, FORMAT(b, "!llvm.struct<(%s)>", text_chars(&text)));
}

// These are asked for with every instruction, so they are found by number and not by spelling.
static Type repeated_type(Builder *b, bool is_vector, Type element, int count) {
  const int key[] = {is_vector, element, count};
  const Type *known = map_find(&b->type_numbers, key, sizeof key);
  if (known)
    return *known;
  Type *members = NEW(b->arena, Type, count);
  for (int i = 0; i < count; i++)
    members[i] = element;
  Type type = is_vector ? named_type(b, FORMAT(b, "vector<%dx%s>", count, type_spelling(b, element)))
                        : struct_type(b, count, members);
  *map_slot(&b->type_numbers, key, sizeof key) = arena_copy(b->arena, &type, sizeof type);
  return type;
}

Type vector_type(Builder *b, Type element, int count) { return repeated_type(b, true, element, count); }
Type uniform_struct_type(Builder *b, int count, Type member) {
  return repeated_type(b, false, member, count);
}

const char *quoted(Builder *b, const char *chars, size_t length) {
  Text text = {.arena = b->arena};
  text_append(&text, "\"", 1);
  for (size_t i = 0; i < length; i++) {
    unsigned char byte = (unsigned char)chars[i];
    if (byte < ' ' || byte > '~' || byte == '"' || byte == '\\')
      text_printf(&text, "\\%02X", byte);
    else
      text_append(&text, chars + i, 1);
  }
  text_append(&text, "\"", 1);
  return text_chars(&text);
}

const char *intrinsic(Builder *b, const char *name, int count) {
  return FORMAT(
      b,
      "llvm.call_intrinsic {intrin = \"%s\", op_bundle_sizes = array<i32>, operandSegmentSizes = array<i32: %d, 0>}",
      name, count);
}

const char *assembly(Builder *b, const char *text, const char *constraints, bool has_effects) {
  return FORMAT(b, "llvm.inline_asm {asm_string = %s, constraints = %s%s}", quoted(b, text, strlen(text)),
                quoted(b, constraints, strlen(constraints)), has_effects ? ", has_side_effects" : "");
}

static const Recipe *recipe_for(Builder *b, const char *text) {
  void **slot = map_slot(&b->recipes, text, strlen(text));
  if (*slot)
    return *slot;
  Recipe *recipe = *slot = NEW(b->arena, Recipe, 1);
  size_t length = strcspn(text, " ");
  recipe->name = mlirStringRefCreate(arena_string(b->arena, text, length), length);
  if (text[length]) {
    MlirAttribute all =
        mlirAttributeParseGet(b->c->context, mlirStringRefCreateFromCString(text + length + 1));
    assert(all.ptr);
    recipe->attribute_count = (int)mlirDictionaryAttrGetNumElements(all);
    recipe->attributes = NEW(b->arena, MlirNamedAttribute, recipe->attribute_count);
    for (int i = 0; i < recipe->attribute_count; i++)
      recipe->attributes[i] = mlirDictionaryAttrGetElement(all, i);
  }
  return recipe;
}

static Node *new_node(Builder *b, Type type, const Recipe *recipe, int count, Node *const *in) {
  Node *node = NEW(b->arena, Node, 1);
  *node = (Node){.recipe = recipe, .type = type, .count = count, .born = b->scope, .loc = b->loc};
  node->in = (Node **)arena_copy(b->arena, (const void *)in, (size_t)count * sizeof(Node *));
  for (int i = 0; i < count; i++)
    node->depth = max_int(node->depth, in[i]->depth);
  return node;
}

Node *pure(Builder *b, Type type, const char *text, int count, Node *const *in) {
  enum { MOST_SHARED_INPUTS = 6 };
  const Recipe *recipe = recipe_for(b, text);
  if (count > MOST_SHARED_INPUTS)
    return new_node(b, type, recipe, count, in);
  uintptr_t key[2 + MOST_SHARED_INPUTS] = {(uintptr_t)recipe, (uintptr_t)type};
  for (int i = 0; i < count; i++)
    key[2 + i] = (uintptr_t)in[i];
  void **slot = map_slot(&b->nodes, key, (size_t)(2 + count) * sizeof key[0]);
  if (!*slot)
    *slot = new_node(b, type, recipe, count, in);
  Node *node = *slot;
  if (node->born->closed)
    node->born = b->scope;
  return node;
}

Node *constant(Builder *b, Ty ty, int64_t bits) {
  int unused = 64 - ty_bits(ty);
  const int64_t key[] = {ty, (int64_t)((uint64_t)bits << unused) >> unused};
  void **slot = map_slot(&b->nodes, key, sizeof key);
  if (!*slot) {
    Node *node = *slot = new_node(b, ty, NULL, 0, NULL);
    node->kind = NODE_CONSTANT;
    node->bits = key[1];
  }
  return *slot;
}

Node *pinned(Builder *b, Type type, const char *recipe, int count, Node *const *in) {
  Node *node = new_node(b, type, recipe_for(b, recipe), count, in);
  node->depth = b->scope->depth;
  return node;
}

Node *existing(Builder *b, Type type, MlirValue value) {
  Node *node = new_node(b, type, NULL, 0, NULL);
  node->depth = b->scope->depth;
  node->placed = b->scope;
  node->value = value;
  return node;
}

static MlirOperationState state_for(const Builder *b, const Recipe *recipe, MlirLocation loc, Type type) {
  MlirOperationState state = mlirOperationStateGet(recipe->name, loc);
  if (recipe->attribute_count)
    mlirOperationStateAddAttributes(&state, recipe->attribute_count, recipe->attributes);
  if (type != TY_NONE)
    mlirOperationStateAddResults(&state, 1, &b->types.at[type]);
  return state;
}

static MlirValue insert_at_entry(const Builder *b, MlirOperationState *state, MlirOperation previous) {
  MlirOperation op = mlirOperationCreate(state);
  mlirBlockInsertOwnedOperationAfter(b->entry, previous, op);
  return result_of(op);
}

// A float is given by its bits, which the translation to LLVM folds.
static MlirValue place_constant(Builder *b, Node *node) {
  if (node->value.ptr)
    return node->value;
  MlirLocation nowhere = mlirLocationUnknownGet(b->c->context);
  Ty integer = ty_integer(ty_bits((Ty)node->type));
  if (node->type != (Type)integer) {
    MlirValue bits = place_constant(b, constant(b, integer, node->bits));
    MlirOperationState state = state_for(b, recipe_for(b, "llvm.bitcast"), nowhere, node->type);
    mlirOperationStateAddOperands(&state, 1, &bits);
    return node->value = insert_at_entry(b, &state, definer(bits));
  }
  MlirOperationState state = state_for(b, recipe_for(b, "llvm.mlir.constant"), nowhere, node->type);
  MlirNamedAttribute value = {mlirIdentifierGet(b->c->context, mlirStringRefCreateFromCString("value")),
                              mlirIntegerAttrGet(b->types.at[node->type], node->bits)};
  mlirOperationStateAddAttributes(&state, 1, &value);
  return node->value = insert_at_entry(b, &state, (MlirOperation){0});
}

// At the end of what `scope` has so far.
static MlirOperation insert_in(const Builder *b, const Scope *scope, MlirOperationState *state) {
  MlirOperation op = mlirOperationCreate(state), before = {0};
  for (const Scope *inner = b->scope; inner != scope; inner = inner->parent)
    before = inner->entered_by;
  mlirBlockInsertOwnedOperationBefore(is_null(before) ? b->block : block_of(before), before, op);
  return op;
}

static MlirValue place(Builder *b, Node *node, Scope *scope);

static void add_operands(Builder *b, MlirOperationState *state, int count, Node *const *in, Scope *scope) {
  enum { FEW = 8 };
  MlirValue few[FEW], *values = count <= FEW ? few : NEW(b->arena, MlirValue, count);
  for (int i = 0; i < count; i++)
    values[i] = place(b, in[i], scope);
  if (count)
    mlirOperationStateAddOperands(state, count, values);
}

// A node leaves every loop that it can. It leaves a branch only for the scope that asked for it first.
static MlirValue place(Builder *b, Node *node, Scope *scope) {
  if (node->kind == NODE_CONSTANT)
    return place_constant(b, node);
  if (node->placed && !node->placed->closed && node->placed->depth <= scope->depth)
    return node->value;
  assert(node->recipe);
  for (const Scope *outer = scope; outer->depth > node->depth && !b->hoists_nothing; outer = outer->parent)
    if (outer->is_loop || outer->parent == node->born)
      scope = outer->parent;
  MlirOperationState state = state_for(b, node->recipe, node->loc, node->type);
  add_operands(b, &state, node->count, node->in, scope);
  MlirOperation op = insert_in(b, scope, &state);
  node->placed = scope;
  return node->value = node->type == TY_NONE ? (MlirValue){0} : result_of(op);
}

void force(Builder *b, Node *node) { place(b, node, b->scope); }

static void flush_deferred(Builder *b) {
  FOR_EACH (node, b->deferred)
    force(b, node);
  b->deferred.count = 0;
}

Node *deferred(Builder *b, Type type, const char *recipe, int count, Node *const *in) {
  Node *node = pinned(b, type, recipe, count, in);
  PUSH(b->arena, b->deferred, node);
  return node;
}

Node *quiet_effect(Builder *b, Type type, const char *recipe, int count, Node *const *in) {
  Node *node = pinned(b, type, recipe, count, in);
  force(b, node);
  return node;
}

Node *effect(Builder *b, Type type, const char *recipe, int count, Node *const *in) {
  flush_deferred(b);
  return quiet_effect(b, type, recipe, count, in);
}

void statement(Builder *b, const char *recipe, ...) {
  va_list args;
  va_start(args, recipe);
  effect(b, TY_NONE, arena_vformat(b->arena, recipe, args), 0, NULL);
  va_end(args);
}

Node *at_entry(Builder *b, Type type, const char *recipe, int count, Node *const *in) {
  Scope *root = b->scope;
  while (root->parent)
    root = root->parent;
  MlirOperationState state = state_for(b, recipe_for(b, recipe), b->loc, type);
  add_operands(b, &state, count, in, root);
  MlirOperation op = mlirOperationCreate(&state);
  mlirBlockInsertOwnedOperationBefore(b->entry, terminator(b->entry), op);
  Node *node = existing(b, type, result_of(op));
  node->depth = 0;
  node->placed = root;
  return node;
}

static void start_block(Builder *b, MlirBlock block) {
  mlirRegionAppendOwnedBlock(mlirBlockGetParentRegion(b->entry), block);
  b->block = block;
}

static MlirBlock new_block(void) { return mlirBlockCreate(0, NULL, NULL); }

static void give_arguments(Builder *b, MlirBlock block, int count, Node *const *like) {
  for (int i = argument_count(block); i < count; i++)
    mlirBlockAddArgument(block, b->types.at[like[i]->type], b->loc);
}

static Node **arguments_of(Builder *b, MlirBlock block, int count, Node *const *like) {
  Node **nodes = NEW(b->arena, Node *, count);
  for (int i = 0; i < count; i++)
    nodes[i] = existing(b, like[i]->type, argument(block, i));
  return nodes;
}

static MlirOperation jump(Builder *b, MlirBlock to, int count, Node *const *values) {
  flush_deferred(b);
  give_arguments(b, to, count, values);
  MlirOperationState state = state_for(b, recipe_for(b, "llvm.br"), b->loc, TY_NONE);
  add_operands(b, &state, count, values, b->scope);
  mlirOperationStateAddSuccessors(&state, 1, &to);
  return insert_in(b, b->scope, &state);
}

// `values` go to the first block.
static MlirOperation jump_either(Builder *b, Node *condition, MlirBlock yes, MlirBlock no, int count,
                                 Node *const *values) {
  flush_deferred(b);
  const char *recipe = FORMAT(b, "llvm.cond_br {operandSegmentSizes = array<i32: 1, %d, 0>}", count);
  MlirOperationState state = state_for(b, recipe_for(b, recipe), b->loc, TY_NONE);
  add_operands(b, &state, 1, &condition, b->scope);
  add_operands(b, &state, count, values, b->scope);
  mlirOperationStateAddSuccessors(&state, 2, (MlirBlock[]){yes, no});
  return insert_in(b, b->scope, &state);
}

static void open_scope(Builder *b, MlirOperation entered_by, bool is_loop, MlirBlock first) {
  b->scope = arena_copy(b->arena, &(Scope){b->scope, b->scope->depth + 1, is_loop, false, entered_by},
                        sizeof(Scope));
  start_block(b, first);
}

static MlirOperation close_scope(Builder *b) {
  Scope *scope = b->scope;
  scope->closed = true;
  b->scope = scope->parent;
  return scope->entered_by;
}

Branch begin_if(Builder *b, Node *condition, bool has_else) {
  MlirBlock then = new_block(), join = new_block();
  Branch branch = {has_else ? new_block() : join, join};
  open_scope(b, jump_either(b, condition, then, branch.otherwise, 0, NULL), false, then);
  return branch;
}

Branch begin_likely_if(Builder *b, Node *condition) {
  Branch branch = begin_if(b, condition, true);
  const int32_t weights[] = {1 << 20, 1};
  mlirOperationSetAttributeByName(b->scope->entered_by, mlirStringRefCreateFromCString("branch_weights"),
                                  mlirDenseI32ArrayGet(b->c->context, COUNT_OF(weights), weights));
  return branch;
}

void begin_else(Builder *b, Branch *branch, int count, Node *const *yielded) {
  jump(b, branch->join, count, yielded);
  open_scope(b, close_scope(b), false, branch->otherwise);
}

Node **end_if(Builder *b, Branch *branch, int count, Node *const *yielded) {
  jump(b, branch->join, count, yielded);
  close_scope(b);
  start_block(b, branch->join);
  return arguments_of(b, branch->join, count, yielded);
}

Loop begin_loop(Builder *b, int count, Node *const *first) {
  Loop loop = {.head = new_block(), .exit = new_block()};
  open_scope(b, jump(b, loop.head, count, first), true, loop.head);
  loop.carried = arguments_of(b, loop.head, count, first);
  return loop;
}

void stop_hoisting(Builder *b) { b->scope->is_loop = false; }

// A loop has one way out, so what is computed before that needs no block argument to be seen after it.
static void compute_results(Builder *b, Loop *loop, Node *condition, int count, Node *const *results) {
  flush_deferred(b);
  force(b, condition);
  loop->result_count = count;
  loop->results = NEW(b->arena, Node *, count);
  for (int i = 0; i < count; i++)
    loop->results[i] = existing(b, results[i]->type, place(b, results[i], b->scope));
}

void leave_unless(Builder *b, Loop *loop, Node *condition, int count, Node *const *results) {
  MlirBlock rest = new_block();
  compute_results(b, loop, condition, count, results);
  jump_either(b, condition, rest, loop->exit, 0, NULL);
  start_block(b, rest);
}

Node **end_loop(Builder *b, Loop *loop, Node *condition, int count, Node *const *next) {
  if (condition) {
    compute_results(b, loop, condition, count, next);
    jump_either(b, condition, loop->head, loop->exit, count, next);
  } else {
    jump(b, loop->head, count, next);
  }
  close_scope(b);
  start_block(b, loop->exit);
  for (int i = 0; i < loop->result_count; i++)
    loop->results[i] = existing(b, loop->results[i]->type, loop->results[i]->value);
  return loop->results;
}
