#include "Runtime/npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char malformed[] = "its .npy header is malformed";

// The header is a Python dictionary. Returns where a key's value starts, or an empty string.
static const char *value_of(const char *header, const char *key) {
  const char *at = strstr(header, key);
  return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static bool read_shape(const char *header, NpyArray *array) {
  const char *at = value_of(header, "shape");
  if (*at++ != '(')
    return false;
  while (isdigit((unsigned char)*at) && array->rank < NPY_MAX_RANK) {
    char *end;
    array->shape[array->rank++] = strtoull(at, &end, 10);
    at = end + strspn(end, "L, ");
  }
  return *at == ')';
}

const char *npy_parse(Arena *arena, Bytes file, NpyArray *out) {
  static const char magic[] = "\x93NUMPY";
  enum { VERSION_AT = 6, LENGTH_AT = 8, SHORTEST_FILE = 12 };
  if (file.size < SHORTEST_FILE || memcmp(file.data, magic, strlen(magic)) != 0)
    return "it is not a .npy file, as numpy.save writes them";
  int version = (unsigned char)file.data[VERSION_AT];
  if (version < 1 || version > 3)
    return arena_format(arena, "version %d of the .npy format is unknown", version);
  size_t length_bytes = version == 1 ? 2 : 4, header_at = LENGTH_AT + length_bytes, header_length = 0;
  memcpy(&header_length, file.data + LENGTH_AT, length_bytes);
  if (header_length > file.size - header_at)
    return malformed;

  const char *header = arena_string(arena, file.data + header_at, header_length);
  NpyArray array = {.fortran_order = *value_of(header, "fortran_order") == 'T'};
  const char *dtype = value_of(header, "descr");
  dtype = arena_string(arena, dtype, strcspn(dtype, "'\""));
  if (!*dtype || !read_shape(header, &array))
    return malformed;
  array.type = scalar_type_of_npy(dtype + 1);
  if (!array.type)
    return arena_format(arena, "its dtype '%s' is not a plain number; save a .view() of it that is", dtype);
  if (*dtype == '>' && scalar_bytes(array.type) > 1)
    return "it is big-endian; convert it with a.astype(a.dtype.newbyteorder('<'))";

  uint64_t bytes = scalar_bytes(array.type);
  for (uint32_t i = 0; i < array.rank; i++)
    if (__builtin_mul_overflow(bytes, array.shape[i], &bytes))
      return malformed;
  size_t present = file.size - header_at - header_length;
  if (present < bytes)
    return arena_format(arena, "it is cut short: its shape needs %" PRIu64 " bytes, and it has %zu", bytes,
                        present);
  array.elements = (Bytes){file.data + header_at + header_length, bytes};
  *out = array;
  return NULL;
}
