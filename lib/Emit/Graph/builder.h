// Builds llvm and nvvm ops from a graph of nodes. A pure node is shared with its equals and floats: it
// becomes an op only when an effect needs it, outside every loop that it does not depend on. So the emitter
// may describe each element of each tensor, and pays only for what is used.
//
// For example, a load of 8 halves describes 8 addresses and 8 masks. One vector instruction asks for the
// first of each, and the other 14 nodes never become ops. If the address is `base + offset + k`, where only
// `k` changes in the loop, `base + offset` is placed before the loop.
#ifndef DOTPTX_EMIT_GRAPH_BUILDER_H
#define DOTPTX_EMIT_GRAPH_BUILDER_H

#include "IR/ops.h"
#include "Support/map.h"

typedef int Type; // A Ty, or a number that the builder gave to another type. Pointers are i64, and fp8 is i8.

typedef struct Scope Scope;
typedef struct Recipe Recipe;
typedef struct Node Node;

typedef enum {
  NODE_OTHER,
  NODE_CONSTANT,
  NODE_ADD,
  NODE_MUL,
  NODE_QUOTIENT,
  NODE_BITCAST,
  NODE_CHOICE
} NodeKind;

struct Node {
  const Recipe *recipe;
  NodeKind kind; // For folding.
  Type type;
  int count;
  Node **in;
  int64_t bits; // Of a constant; integers are sign-extended.
  Node *word;   // If this is a byte or a half of an i32: that, and the byte at which it starts.
  int first_byte;
  int depth; // How many scopes surround the place where its inputs are first all known.
  Scope *born, *placed;
  MlirValue value;
  MlirLocation loc;
};

typedef VEC(Node *) NodeList;

typedef struct {
  Compile *c;
  Arena *arena;
  MlirLocation loc;
  MlirBlock entry, block;
  Scope *scope;
  Map recipes, nodes, type_numbers;
  VEC(MlirType) types;
  VEC(Node *) deferred;
  bool hoists_nothing; // While set, nodes become ops where they are needed.
} Builder;

void builder_start(Builder *b, Compile *c, MlirBlock entry);

// A count and an array, as two arguments.
#define NODES(...)                                                                                           \
  (int)COUNT_OF(((Node *[]){__VA_ARGS__})), (Node *[]) { __VA_ARGS__ }
#define FORMAT(b, ...) arena_format((b)->arena, __VA_ARGS__)

Type named_type(Builder *b, const char *spelling);
Type vector_type(Builder *b, Type element, int count);
Type struct_type(Builder *b, int count, const Type *members);
Type uniform_struct_type(Builder *b, int count, Type member);
const char *type_spelling(Builder *b, Type type);
const char *quoted(Builder *b, const char *text, size_t length); // As an MLIR string.

// A recipe is an op's name, and then perhaps its attributes: "nvvm.cp.async.wait.group {n = 1 : i32}".
Node *pure(Builder *b, Type type, const char *recipe, int count, Node *const *in);
Node *constant(Builder *b, Ty ty, int64_t bits);
Node *existing(Builder *b, Type type, MlirValue value);
// These run here and now; TY_NONE means no result. Only an `effect` may change shared memory.
Node *effect(Builder *b, Type type, const char *recipe, int count, Node *const *in);
Node *quiet_effect(Builder *b, Type type, const char *recipe, int count, Node *const *in);
// An effect with no inputs and no result.
void statement(Builder *b, const char *recipe, ...) __attribute__((format(printf, 2, 3)));
Node *at_entry(Builder *b, Type type, const char *recipe, int count, Node *const *in);
// Runs when first needed, or before the next `effect` or branch. That keeps loaded fragments short-lived.
Node *deferred(Builder *b, Type type, const char *recipe, int count, Node *const *in);
Node *pinned(Builder *b, Type type, const char *recipe, int count, Node *const *in); // Pure, but not hoisted.
void force(Builder *b, Node *node);

const char *intrinsic(Builder *b, const char *name, int count);
const char *assembly(Builder *b, const char *text, const char *constraints, bool has_effects);

typedef struct {
  MlirBlock otherwise, join;
} Branch;

Branch begin_if(Builder *b, Node *condition, bool has_else);
Branch begin_likely_if(Builder *b, Node *condition); // Its `else` is placed out of the way.
void begin_else(Builder *b, Branch *branch, int count, Node *const *yielded);
Node **end_if(Builder *b, Branch *branch, int count, Node *const *yielded);

typedef struct {
  MlirBlock head, exit;
  Node **carried;
  int result_count;
  Node **results;
} Loop;

Loop begin_loop(Builder *b, int count, Node *const *first);
void stop_hoisting(Builder *b); // Out of the loop that has just begun.
void leave_unless(Builder *b, Loop *loop, Node *condition, int count, Node *const *results);
// With a condition the loop ends when that fails, and its results are `next`.
Node **end_loop(Builder *b, Loop *loop, Node *condition, int count, Node *const *next);

#endif
