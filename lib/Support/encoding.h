// Text as editors and shells save it.
#ifndef DOTPTX_SUPPORT_ENCODING_H
#define DOTPTX_SUPPORT_ENCODING_H

#include "Support/text.h"

// A copy in UTF-8, with a NUL after it. A byte order mark is obeyed and dropped, as is the Ctrl-Z with which
// DOS ended files, and every line ends in LF.
Text text_normalize(Arena *arena, const char *bytes, size_t length);

#endif
