// The little that assembling needs to read or change in PTX, whatever instructions it has. Every change keeps
// the lines where they are.
#ifndef DOTPTX_CUDA_PTX_TEXT_H
#define DOTPTX_CUDA_PTX_TEXT_H

#include "Support/text.h"
#include "Target/compatibility.h"

typedef struct {
  uint32_t version; // Times ten; 0 if the text does not begin as PTX does.
  Arch target;
  Strings kernels;
} PtxOutline;

bool is_ptx(Arena *arena, const char *text); // By its first directive alone.
PtxOutline ptx_outline(Arena *arena, const char *ptx);
uint32_t ptx_read_version(const char *digits); // "8.7" gives 87, and anything else 0.

const char *ptx_with_version(Arena *arena, const char *ptx, uint32_t version);
const char *ptx_with_target(Arena *arena, const char *ptx, const Target *target);
// Gives every kernel a .maxnreg no higher than this. ptxas ignores its own flag beside .reqntid or .maxntid.
const char *ptx_with_register_limit(Arena *arena, const char *ptx, uint32_t registers);
// ptxas refuses other bytes, even in a comment.
const char *ptx_as_ascii(Arena *arena, const char *ptx);

#endif
