// Creating buffers, and finding the ops that touch them.
#ifndef DOTPTX_TRANSFORMS_BUFFERS_BUFFERS_H
#define DOTPTX_TRANSFORMS_BUFFERS_BUFFERS_H

#include "IR/rewrite.h"

// A new buffer for a tensor of this type. Returns a view of it.
Value create_buffer(Cursor at, MlirType tensor, Space space, const BitMap *placement);
Value written_to(Cursor at, Value value, Space space, const BitMap *placement); // The same, holding `value`.
Value create_view(Cursor at, Value buffer, MlirType tensor, const BitMap *placement);
void set_placement(Op view, const BitMap *placement);
Value create_read(Cursor at, Value view);
// Replaces `value` with reads of `view`, one just before each user, so that each may have its own layout.
void read_at_each_use(Compile *c, Value value, Value view);
Op view_of_slot(Cursor at, Value view, Value slot); // A copy of the view's op.
// These go at the top of the kernel that `inside` is in.
Value create_signals(Compile *c, Op inside, int count);
Value create_token(Compile *c, Op inside);
Value create_ring_token(Compile *c, Op inside);
static inline Value buffer_filled_by(Op load) { return buffer_of(get_view(load)); }
static inline int slot_size_of(Value buffer) { return (int)int_attr(definer(buffer), ATTR_SLOT_SIZE, 1); }

void hoist_buffer(Value buffer, Op loop); // Makes it last the whole loop.

// Whether `op`, or an op inside it, reads or writes the buffer; and whether it writes.
bool touches(Op op, Value buffer);
bool overwrites(Op op, Value buffer);
bool is_overwritten_after(Op op, Value buffer); // In the rest of its block.
// The first op from `start` on that touches the buffer, or else the block's terminator.
Op next_to_touch(Op start, Value buffer);

#endif
