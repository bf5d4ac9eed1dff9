// Ops that compute values in registers.
#ifndef DOTPTX_EMIT_VALUES_VALUES_H
#define DOTPTX_EMIT_VALUES_VALUES_H

#include "Emit/Context/emitter.h"

// values.c
// `layout` must give each thread the same elements as the value's own, if it has one.
Node **nodes_in(Emitter *e, Value value, const Layout *layout);
void emit_pure_value(Emitter *e, Op op);
void emit_part(Emitter *e, Op op);
void emit_join(Emitter *e, Op op);
void emit_split(Emitter *e, Op op);
void emit_unpack_fp4(Emitter *e, Op op);

// elementwise.c, casts.c, foreign.c and print.c
Node **emit_elementwise(Emitter *e, Op op, int count, Node **const *operands);
bool is_done_in_pairs(const Emitter *e, Op op); // Of neighbouring elements.
Node **convert_floats(Emitter *e, int count, Node **values, Ty from, Ty to, int rounding);
Node *convert_float(Emitter *e, Node *value, Ty to);
Node **convert_small_integers(Emitter *e, Op op, int count, Node **integers); // NULL unless they are small.
bool is_exact_in_f32(Op conversion); // Every integer that it may be given.
Node **wide_integers_to_bf16(Emitter *e, int count, Node **integers, bool is_signed); // Rounded once.
Node **unpack_fp4(Emitter *e, int count, Node **bytes, Ty to);
Node *call_function(Emitter *e, const char *symbol, Type type, int count, Node *const *in, bool is_pure);
void emit_inline_asm(Emitter *e, Op op);
void emit_map(Emitter *e, Op op);
void emit_print(Emitter *e, Op op);
void emit_assert(Emitter *e, Op op);

// comparisons.c
Node **compare_indices(Emitter *e, Op op, const Layout *layout,
                       Node **const *operands); // NULL if no shorter.

// repeats.c. It may change `operands`.
Node **emit_without_repeats(Emitter *e, Op op, const Layout *layout, Node ***operands);

// offsets.c
uint32_t unwrapped_registers(Emitter *e, Value offset, const Layout *layout); // Along which it cannot wrap.
Node **widen_offsets(Emitter *e, Value offset, const Layout *layout, Node **narrow); // If of several i32.
Node **advance_pointers(Emitter *e, Op op, int count, Node **pointers, Node **offsets);

#endif
