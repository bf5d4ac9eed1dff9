// What a text that should be Triton IR is checked for before MLIR's parser sees it.
#ifndef DOTPTX_DRIVER_INPUT_H
#define DOTPTX_DRIVER_INPUT_H

#include "Support/file.h"

// Gives the text to parse. Returns NULL, or why it is refused.
const char *input_prepare(Arena *arena, Bytes given, Bytes *text);
// What a text that the parser has refused seems to be instead, and what to pass; or NULL.
const char *input_mistaken_for(Arena *arena, const char *text);

#endif
