// The parts of the import pass. Each returns false after an error.
#ifndef DOTPTX_TRANSFORMS_IMPORT_IMPORT_H
#define DOTPTX_TRANSFORMS_IMPORT_IMPORT_H

#include "IR/rewrite.h"

bool lower_block_pointers(Compile *c, Op func);
bool lower_descriptors(Compile *c, Op func);
bool lower_int4(Compile *c, Op func); // After block pointers.

// int4_values.c, for int4_accesses.c.
enum { NIBBLE_BITS = 4, NIBBLE_SIGN = 8, NIBBLE_MASK = 15 };
bool is_int4_type(MlirType type);                // Or a tensor of them.
Value create_low_nibble(Cursor at, Value bytes); // Sign-extended.
bool widen_int4_values(Compile *c, Op func);

#endif
