#include "Support/object.h"

#include "Support/text.h"

#include <string.h>

struct dotptx_error {
  Arena arena;
  dotptx_error_kind kind;
  const char *message;
};

void *object_new(size_t size) {
  Arena arena = {0};
  Arena *object = arena_alloc(&arena, size);
  *object = arena;
  return object;
}

void object_free(void *object) {
  if (!object)
    return;
  Arena arena = *(Arena *)object;
  arena_free(&arena);
}

dotptx_error *error_located(dotptx_error_kind kind, const char *format, ...) {
  dotptx_error *error = object_new(sizeof *error);
  error->kind = kind;
  va_list args;
  va_start(args, format);
  error->message = arena_vformat(&error->arena, format, args);
  va_end(args);
  return error;
}

const char *error_text(const dotptx_error *error) {
  return error->message + (has_prefix(error->message, NO_PLACE) ? strlen(NO_PLACE) : 0);
}

dotptx_error *read_sized(void *to, size_t size, const void *from, size_t given_size, const char *type_name) {
  memset(to, 0, size);
  if (!from)
    return NULL;
  if (given_size < sizeof(size_t))
    return error_new(DOTPTX_BAD_INPUT, "the size of a %s is not set", type_name);
  for (size_t i = size; i < given_size; i++)
    if (((const char *)from)[i])
      return error_new(DOTPTX_UNSUPPORTED, "a %s uses fields that dotptx %s lacks", type_name,
                       dotptx_version());
  memcpy(to, from, given_size < size ? given_size : size);
  return NULL;
}

const char *dotptx_version(void) { return DOTPTX_VERSION; }
dotptx_error_kind dotptx_error_get_kind(const dotptx_error *error) { return error->kind; }
const char *dotptx_error_message(const dotptx_error *error) { return error->message; }
void dotptx_error_free(dotptx_error *error) { object_free(error); }
