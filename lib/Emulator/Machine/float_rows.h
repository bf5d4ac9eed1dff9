// The conversions of Ptx/numbers.h for a whole warp at once, with the same results.
#ifndef DOTPTX_EMULATOR_MACHINE_FLOAT_ROWS_H
#define DOTPTX_EMULATOR_MACHINE_FLOAT_ROWS_H

#include "Emulator/Machine/machine.h"

typedef double Numbers[LANES];

// Of the element at bit `shift`. The host must round to nearest.
void emu_decode_row(const Type *type, const uint64_t *row, unsigned shift, bool flushes, double *numbers);
// Applies the instruction's .sat, .relu, rounding and .satfinite, and ors the element in at bit `shift`.
void emu_encode_row(const Instr *in, double *numbers, unsigned shift, bool flushes, uint64_t *row);

#endif
