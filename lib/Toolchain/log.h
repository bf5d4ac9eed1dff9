// What NVIDIA's assemblers and linkers print. They all fail with one status, so only the text tells why.
#ifndef DOTPTX_TOOLCHAIN_LOG_H
#define DOTPTX_TOOLCHAIN_LOG_H

#include "Support/text.h"

#include <dotptx/dotptx.h>

typedef struct {
  dotptx_error_kind kind;
  const char *summary; // Follows the tool's name: "refused the PTX".
  uint32_t line;       // Of the first error in the PTX, or 0.
} Diagnosis;

Diagnosis log_classify(const char *log); // Of a run that failed.

typedef struct {
  uint32_t spill_store_bytes, spill_load_bytes, static_shared_bytes;
} LoggedUsage;

// From what `-v` prints. False if the log says nothing of that function.
bool log_read_usage(Arena *arena, const char *log, const char *function, LoggedUsage *out);
// The first function that spills, which need not be a kernel; or NULL.
const char *log_first_spill(Arena *arena, const char *log);
// Warnings, and repairs such as serialised wgmma.
Strings log_notices(Arena *arena, const char *log);
// Its first lines that matter, indented and fit for a terminal, each after a newline.
const char *log_excerpt(Arena *arena, const char *log);

#endif
