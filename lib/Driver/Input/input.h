// What a text that should be Triton IR is checked for before MLIR's parser sees it.
#ifndef DOTPTX_DRIVER_INPUT_H
#define DOTPTX_DRIVER_INPUT_H

#include "Support/file.h"

// Gives the text or the bytecode to parse. Returns NULL, or why it is refused.
const char *input_prepare(Arena *arena, Bytes given, Bytes *text);
// What a text that the parser has refused seems to be instead, and what to pass; or NULL.
const char *input_mistaken_for(Arena *arena, const char *text);
// What to add to the parser's message, if the input may be of a release of Triton that is not read; or NULL.
const char *input_release_hint(Arena *arena, Bytes input, const char *message);

// Leaves other text as it is. Returns NULL, or why it is refused.
const char *read_pallas_log(Arena *arena, Bytes *text);

#endif
