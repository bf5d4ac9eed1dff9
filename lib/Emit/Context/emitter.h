// What the emitter's files share. A tensor is an array of nodes, one for each of a thread's registers.
#ifndef DOTPTX_EMIT_CONTEXT_EMITTER_H
#define DOTPTX_EMIT_CONTEXT_EMITTER_H

#include "Analysis/ranges.h"
#include "Analysis/scratch.h"
#include "Emit/Graph/scalar.h"
#include "Mma/mma.h"

enum { SPACE_GENERIC = 0, SPACE_GLOBAL = 1, SPACE_CLUSTER = 7 };

typedef struct Emitter Emitter;

struct Emitter {
  void (*emit_block)(Emitter *e, MlirBlock block); // For the ops that have regions.
  Builder builder, *b;
  Compile *c;
  Op module, func;
  AxisTable axes;
  Ranges ranges;
  Map values, index_tensors, symbols;
  Map wgmma_a_words; // For each MMA, its A as Words.
  OpList signals;
  OpList thieves; // Each role's tile.next_program.
  OpList pooled_maps;
  Node *thread, *warp;
  Node *shared, *tensor_memory, *global_scratch; // Base addresses.
  Op fork;                                       // The tile.specialize, if there is one.
  bool forked;                                   // Only some of the block's warps are here.
  bool in_role;                                  // Those are not the workers.
  bool roles_lag;                                // See meet_cluster.
  bool has_turn;                                 // At the tensor cores.
  bool paired;                                   // Two blocks share each tcgen05 MMA.
  int registers_held;                            // By the blocks around the current one.
  int strings, tensor_maps;                      // Made so far.
};

static inline bool has_feature(const Emitter *e, uint32_t features) {
  return target_has(e->c->options.target, features);
}
static inline Node **new_nodes(const Emitter *e, int count) { return NEW(e->c->arena, Node *, count); }
static inline Node **copy_nodes(const Emitter *e, int count, Node *const *nodes) {
  return (Node **)arena_copy(e->c->arena, (const void *)nodes, (size_t)count * sizeof(Node *));
}
static inline Node *always(const Emitter *e) { return constant(e->b, TY_I1, 1); }

static inline Node *is_first_warp(const Emitter *e) { return compare(e->b, CMP_EQ, e->warp, i32(e->b, 0)); }

// context.c
Op parse_into_module(const Emitter *e, const char *text);
void need_ptx(Emitter *e, int version);           // One of those in Target/isa.h.
void add_to_module(Emitter *e, const char *text); // A declaration, once.
Node *special_register(Emitter *e, const char *name);
Node *cluster_rank(Emitter *e);
Node *leads_cluster(Emitter *e);
const char *block_group(const Emitter *e); // As NVVM's attribute.
void emit_tensor_fence(Emitter *e, const char *side);

// guards.c
typedef struct {
  bool active;
  Branch branch;
} Guard;
Guard begin_guard(Emitter *e, Node *condition); // No branch if it is always true.
void end_guard(Emitter *e, Guard guard);
Guard begin_one_lane(Emitter *e); // Of each warp.
typedef struct {
  Guard warp, lane;
} Election;
Election begin_one_thread(Emitter *e, Node *condition); // Always the same one.
void end_one_thread(Emitter *e, Election election);

// bindings.c
void bind_nodes(Emitter *e, Value value, Node **nodes);
void bind_scalar(Emitter *e, Value value, Node *node);
Node **nodes_of(const Emitter *e, Value value);
static inline Node *scalar_of(const Emitter *e, Value value) { return nodes_of(e, value)[0]; }
int node_count(const Emitter *e, Value value);
Node **renamed(const Emitter *e, Node **nodes, const Layout *from, const Layout *to);
Node *thread_index(Emitter *e, const Layout *layout); // The flat index of a thread's first element.
Node *thread_bits_are(Emitter *e, uint32_t mask, uint32_t value);
Node *is_first_holder(Emitter *e, const Layout *layout); // Of the threads that have the same elements.
void compute_now(Emitter *e, Value value);               // And not when first needed.
// Binds the block's arguments to scalars, emits it, and gives what it returns.
void call_region(Emitter *e, Op op, Node *const *arguments, Node **results);

#endif
