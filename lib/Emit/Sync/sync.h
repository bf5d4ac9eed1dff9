// Barriers, fences and signals.
#ifndef DOTPTX_EMIT_SYNC_SYNC_H
#define DOTPTX_EMIT_SYNC_SYNC_H

#include "Emit/Context/emitter.h"

// cluster.c
bool signals_other_blocks(const Emitter *e);
void wait_for_cluster(Emitter *e);
void meet_cluster(Emitter *e, bool with_roles);
void start_lagging(Emitter *e); // For every role, the workers too; see meet_cluster.
void stop_lagging(Emitter *e);

// launch_control.c
void open_mailbox(Emitter *e); // And asks for the second program.
void emit_next_program(Emitter *e, Op op);

// signals.c
enum { SIGNALS_PROMISED, SIGNALS_AWAITED, SIGNAL_COUNTERS }; // The nodes of a queue.

enum { WORKERS_BARRIER = 1, ROLES_BARRIER, LOADER_BARRIER, FIRST_TURN_BARRIER };

void emit_named_barrier(Builder *b, Node *name, int warps);
void emit_barrier(Emitter *e);
void emit_barrier_for_all(Emitter *e); // Of every role, in every block that signals this one.
void emit_proxy_fence(Emitter *e);
void emit_sync(Emitter *e, Op op);
// Whether both blocks of a pair announce their own loads to the leader. They must if a load was promoted:
// only an arrival can tell of a tile that threads have moved.
bool each_block_arrives(Value signals);
void start_signals(Emitter *e);
// For code that another branch or role must not see.
Node ***save_counters(const Emitter *e);
void restore_counters(Emitter *e, Node **const *saved);

// The mbarrier for the next piece of work. The queue moves on if `condition` holds.
Node *next_signal(Emitter *e, Value signals, Node *condition);
Node *in_block(Emitter *e, Node *address, Node *rank); // The same place in another block's shared memory.
void emit_wait_signal(Emitter *e, Op op);
void emit_release(Emitter *e, Op op);
void emit_commit_copies(Emitter *e, Op op);
void emit_wait_copies(Emitter *e, Op op);

// turns.c. Each does nothing where there are no turns.
void open_turns(Emitter *e);
void close_turns(Emitter *e);
void begin_turn(Emitter *e, Op mma);
void end_turn(Emitter *e, Op mma);

#endif
