// Tensor maps, and the accesses that go through them.
#ifndef DOTPTX_EMIT_TMA_TMA_H
#define DOTPTX_EMIT_TMA_TMA_H

#include "Emit/Memory/memory.h"

// tensor_maps.c
Shape moved_by(Op op);
void wait_for_stores(Emitter *e, bool complete);
void describe_tensor_map(Value descriptor, Param *param);
void describe_unused_tensor_map(Param *param); // Gives a box that any launcher can encode.
Node *base_in_tensor_map(Emitter *e, Node *map);
void emit_make_descriptor(Emitter *e, Op op);

// tma.c
void emit_tma_load(Emitter *e, Op op);
void emit_tma_store(Emitter *e, Op op);
void emit_wait_stores(Emitter *e, Op op);

// tma_rows.c. Every thread of the role comes here.
void gather_rows(Emitter *e, Op load, Node *signal);
void scatter_rows(Emitter *e, Op store);

// tma_edge.c
// Whether TMA would write past the end of the tensor's rows, in storing `width` elements from `column` on.
Node *crosses_ragged_edge(Emitter *e, Op store, Node *column, uint32_t width);
void store_ragged_edge(Emitter *e, Op store, const Shape *tile, uint32_t box_width); // The boxes that would.
// The same for one box of a scatter, in the thread that has these rows. `index` is that of its first element.
void scatter_ragged_edge(Emitter *e, Op store, Node *const *rows, Node *index, uint32_t box_width);

#endif
