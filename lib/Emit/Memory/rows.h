// What reductions and scans share. Both have several operands of one layout, which their function combines
// together.
#ifndef DOTPTX_EMIT_MEMORY_ROWS_H
#define DOTPTX_EMIT_MEMORY_ROWS_H

#include "Emit/Memory/memory.h"

// The operands' nodes, register by register. A *row* has each operand's node for one register, and a *column*
// all the nodes of one operand.
typedef struct {
  Emitter *e;
  Op op;
  int width;
  Layout layout;
  Node **nodes;
} Rows;

static inline Node **row(const Rows *rows, int reg) { return rows->nodes + (ptrdiff_t)reg * rows->width; }
Node **column(const Rows *rows, int index);
void set_column(const Rows *rows, int index, Node *const *nodes);

Rows operand_rows(Emitter *e, Op op);
Rows rows_like(const Rows *rows, const Layout *layout); // With no nodes yet.
void combine(const Rows *rows, Node **earlier, Node **later, Node **out);
// Combines each two rows that differ in one bit of the register's number.
Rows fold_register_bit(const Rows *rows, int bit, bool reverse);
Rows from_lane(const Rows *rows, const char *kind, Node *lane); // As for a shuffle.
// Through the op's scratch. If there is an `order`, from an element's index to its place, they lie so unless
// lanes would collide in the banks.
Rows exchange_rows(const Rows *rows, const Layout *to, const BitMap *order);

#endif
