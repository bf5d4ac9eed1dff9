// Text as editors and shells save it.
#ifndef DOTPTX_SUPPORT_ENCODING_H
#define DOTPTX_SUPPORT_ENCODING_H

#include "Support/file.h"

// Gives a copy in UTF-8, without a byte order mark, with LF at the end of every line and a NUL after the
// last. Returns NULL, or why only the first part could be read.
const char *text_decode(Arena *arena, Bytes given, Bytes *text);

#endif
