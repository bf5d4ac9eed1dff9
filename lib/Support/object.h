// What every object behind the public API is made of, errors included.
#ifndef DOTPTX_SUPPORT_OBJECT_H
#define DOTPTX_SUPPORT_OBJECT_H

#include "Support/arena.h"

#include <dotptx/dotptx.h>

// Each object lives in an arena of its own, which is its first member.
void *object_new(size_t size);
void object_free(void *object);
// Ends a call that makes an object: the caller gets it through `out`, unless there is an error to return.
#define HAND_OVER(error, object, out, release)                                                               \
  ((error) ? (release)(object) : (void)(*(out) = (object)), (error))

// The message must begin with its "place: error: ".
dotptx_error *error_located(dotptx_error_kind kind, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));
#define NO_PLACE "dotptx: error: "
#define error_new(kind, ...) error_located(kind, NO_PLACE __VA_ARGS__)
const char *error_text(const dotptx_error *error); // Without NO_PLACE.

// Copies a struct from a caller who may know of fewer or more fields.
dotptx_error *read_sized(void *to, size_t size, const void *from, size_t given_size, const char *type_name);
// The same for one that begins with its size. NULL gives all zeros.
#define READ_OPTIONS(type, to, from) read_sized(to, sizeof(type), from, (from) ? (from)->size : 0, #type)

#endif
