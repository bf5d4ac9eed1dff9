// Arithmetic on nodes, folded as it is built.
#ifndef DOTPTX_EMIT_GRAPH_SCALAR_H
#define DOTPTX_EMIT_GRAPH_SCALAR_H

#include "Emit/Graph/builder.h"

static inline bool is_constant(const Node *node) { return node->kind == NODE_CONSTANT; }
static inline bool equals(const Node *node, int64_t bits) { return is_constant(node) && node->bits == bits; }
static inline bool is_true(const Node *condition) { return equals(condition, -1); } // Always.
static inline Node *i32(Builder *b, int64_t number) { return constant(b, TY_I32, number); }
static inline Node *like(Builder *b, const Node *node, int64_t bits) {
  return constant(b, (Ty)node->type, bits);
}
static inline int bits_of(const Node *node) { return ty_bits((Ty)node->type); }
Node *f32(Builder *b, float number);
Ty stored_as(Ty ty); // The type of the nodes that hold such values.

// Sums keep their constant outermost, where an address can take it as an immediate, and their loop-invariant
// terms innermost, where they can be hoisted.
Node *add(Builder *b, Node *x, Node *y);
Node *subtract(Builder *b, Node *x, Node *y);
Node *multiply(Builder *b, Node *x, Node *y);
Node *exact_quotient(Builder *b, Node *x, int64_t power_of_two);
Node *without_constant(Node *x, int64_t *removed);
static inline Node *add_imm(Builder *b, Node *x, int64_t y) { return add(b, x, like(b, x, y)); }
static inline Node *multiply_imm(Builder *b, Node *x, int64_t y) { return multiply(b, x, like(b, x, y)); }

Node *bit_and(Builder *b, Node *x, Node *y);
Node *bit_or(Builder *b, Node *x, Node *y);
Node *bit_xor(Builder *b, Node *x, Node *y);
static inline Node *and_imm(Builder *b, Node *x, int64_t y) { return bit_and(b, x, like(b, x, y)); }
static inline Node *bit_not(Builder *b, Node *x) { return bit_xor(b, x, like(b, x, -1)); }
Node *shift(Builder *b, Node *x, int left); // Right, logically, if negative.
Node *apply_bitmap(Builder *b, const BitMap *map, Node *x);
Node *compare(Builder *b, int predicate, Node *x, Node *y);
Node *choose(Builder *b, Node *condition, Node *x, Node *y);
Node *resize(Builder *b, Node *x, Ty to, bool is_signed);
Node *bitcast(Builder *b, Node *x, Type to);
// A byte or a half in an i32, whose other bits may be anything.
Node *in_low_part(Builder *b, Node *x);
Node *from_low_part(Builder *b, Node *word, Ty ty);
Node *permute_bytes(Builder *b, Node *low, Node *high, Node *selector);
Node *pointer_to(Builder *b, Node *address, int space);

Node *element_of(Builder *b, Node *vector, int index, Ty ty);
Node *member_of(Builder *b, Node *aggregate, int index, Type type);
Node *make_vector(Builder *b, int count, Node *const *elements);
Node *pair_of(Builder *b, Node *first, Node *second); // The same, or the vector that they came from.

// Values as memory and instructions take them: side by side in i32, or in i8 or i16 if that is all there
// is, or each in an i64. An i1 takes a byte.
typedef struct {
  int count;
  Ty ty;
  Node **at;
} Words;

Words words_for(Builder *b, Ty ty, int values); // With no nodes yet.
Words pack(Builder *b, int count, Node *const *values);
void unpack(Builder *b, Words words, Ty ty, int count, Node **values);
Node *words_as_one(Builder *b, Words words); // A vector, or the only word.
void split_into_words(Builder *b, Node *one, Words words);
Type type_of_words(Builder *b, Words words);

#endif
