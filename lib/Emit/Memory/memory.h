// Ops that move data through global, shared and tensor memory, or between threads.
#ifndef DOTPTX_EMIT_MEMORY_MEMORY_H
#define DOTPTX_EMIT_MEMORY_MEMORY_H

#include "Emit/Sync/sync.h"
#include "Emit/Values/values.h"

// predicated.c
// "@p opcode results, [address], inputs, last;" where `results` start as given, and `last` may be NULL.
// Returns them.
Words predicated_access(Emitter *e, const char *opcode, Node *predicate, Node *address, Words results,
                        Words inputs, Node *last);
void predicated_copy(Emitter *e, const char *cache, int bytes, Node *to, Node *from, Node *mask);
void predicated_shared_store(Emitter *e, Node *predicate, Node *address, Words words);
const char *vector_suffix(Emitter *e, Words words);

// global.c and atomics.c
typedef struct {
  Layout layout; // With the registers of each instruction next to each other.
  int vector;    // Elements to an instruction.
  Node **addresses, **masks;
  Node *is_wide; // Where this is false, `vector` and `repeats` do not hold: see one_by_one.h.
  // Of a load: bits of a register's number on which its value does not depend, with hopes and without.
  uint32_t repeats, sure_repeats;
} GlobalAccess;
GlobalAccess plan_global_access(Emitter *e, Op op);

void emit_load(Emitter *e, Op op);
void emit_store(Emitter *e, Op op);
void emit_copy(Emitter *e, Op op);
void emit_atomic(Emitter *e, Op op);
// As one element of a tt.descriptor_reduce of that kind.
void reduce_into_global(Emitter *e, int kind, bool is_unsigned, Node *predicate, Node *address, Node *amount);

// report.c. `vector` is as in GlobalAccess, and 0 for TMA.
void report_access(Emitter *e, Op op, int vector);

// shared.c and convert.c
Node *view_address(Emitter *e, Value view);
Node *scratch_address(Emitter *e, Op op);
Node *swizzled_address(Emitter *e, Node *base, const BitMap *threads, Node *thread, uint32_t offset);
// `thread` is usually e->thread, but may have further bits that the layout knows.
Node **load_shared(Emitter *e, Node *base, const BitMap *placement, const Layout *layout, Ty ty,
                   Node *thread);
void store_shared(Emitter *e, Node *base, const BitMap *placement, const Layout *layout, Node **values,
                  Node *condition);
Node *load_one_shared(Emitter *e, Node *address, Ty ty);
Node **tell_the_others(Emitter *e, Op op, const Layout *layout, Node **values); // What the first holder has.
void read_shared(Emitter *e, Op op);
void write_shared(Emitter *e, Op op);
void emit_pick(Emitter *e, Op op);
void emit_count(Emitter *e, Op op);
Node *shuffle(Emitter *e, Node *value, const char *kind, Node *lane);
void emit_convert(Emitter *e, Op op);

// reduce.c and scan.c
void emit_reduce(Emitter *e, Op op);
void emit_scan(Emitter *e, Op op);

// tensor_memory.c
void allocate_tensor_memory(Emitter *e);
void find_tensor_memory(Emitter *e);
void free_tensor_memory(Emitter *e);
void read_tensor_memory(Emitter *e, Op op);
void write_tensor_memory(Emitter *e, Op op);

#endif
