// The way out for a wide access whose addresses turn out not to be neighbours
// (Transforms/Import/guard_signs.c). It runs seldom, so it is made small rather than quick: one loop over the
// thread's registers, which computes each address afresh from the loop's counter.
#ifndef DOTPTX_EMIT_MEMORY_ONE_BY_ONE_H
#define DOTPTX_EMIT_MEMORY_ONE_BY_ONE_H

#include "Emit/Memory/memory.h"

typedef struct {
  Op op;
  const Layout *layout;
  Node *holder; // The thread's number, with the register's above it.
  Node *address, *mask, *value;
} Element;

typedef Node *(*ElementAccess)(Emitter *e, const Element *element);

// `values`, one for each register and of type `ty`, go in one at a time, and what `access` makes of them is
// returned. They may be NULL.
Node **access_one_by_one(Emitter *e, Op op, const Layout *layout, Ty ty, Node **values, ElementAccess access);
Node *element_of_index_tensor(Emitter *e, Value tensor, Node *flat_index);
Node *offset_held_by(Builder *b, const Layout *layout, Node *holder); // What the layout gives for it.

#endif
