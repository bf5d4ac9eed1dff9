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
// A whole warp builds a map. One of its lanes fills in a draft in shared memory, between these two.
Guard begin_draft(Emitter *e, Node *draft);
void end_draft(Emitter *e, Guard lane);
void fill_tensor_map(Emitter *e, Op op, Node *draft);
void publish_tensor_map(Emitter *e, Node *draft, Node *map);
void bind_made_descriptor(Emitter *e, Value descriptor, Node *last_node);
void emit_make_descriptor(Emitter *e, Op op);

// map_pool.c
void build_pooled_maps(Emitter *e); // By all the block's warps. A barrier must follow.
void emit_pooled_descriptor(Emitter *e, Op op);
void leave_berths(Emitter *e); // By the workers, once all the block's TMA has been waited for.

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

// misfits.c
void emit_box(Emitter *e, Op op);
Node *tile_fits(Emitter *e, Op access);  // Whether TMA can move it. Always, unless it was promoted.
void move_misfit(Emitter *e, Op access); // By the whole of the warp that issues TMA.

#endif
