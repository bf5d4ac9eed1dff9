#include "Runtime/npy.h"

#include "Support/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char magic[] = "\x93NUMPY", malformed[] = "its .npy header is malformed";
enum { VERSION_AT = 6, LENGTH_AT = 8, SHORTEST_FILE = 12 };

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

// Of version 1, with NumPy's own padding.
static Text plain_header(Arena *arena, const NpyArray *array) {
  enum { ALIGNMENT = 64, ROOM_TO_GROW = 21, TEXT_AT = LENGTH_AT + 2 };
  Text header = {.arena = arena};
  text_printf(&header, "%s\1...{'descr': '%c%s', 'fortran_order': False, 'shape': (", magic,
              scalar_bytes(array->type) > 1 ? '<' : '|', array->type->npy);
  for (uint32_t i = 0; i < array->rank; i++)
    text_printf(&header, "%s%" PRIu64, i ? ", " : "", array->shape[i]);
  int spare = array->rank ? ROOM_TO_GROW - (int)strlen(arena_format(arena, "%" PRIu64, array->shape[0])) : 0;
  text_printf(&header, "%s), }%*s", array->rank == 1 ? "," : "", spare, "");
  text_printf(&header, "%*s\n", (int)(ALIGNMENT - (header.length + 1) % ALIGNMENT), "");
  header.chars[VERSION_AT + 1] = 0;
  memcpy(header.chars + LENGTH_AT, &(uint16_t){(uint16_t)(header.length - TEXT_AT)}, sizeof(uint16_t));
  return header;
}

static void copy_elements(const NpyArray *array, char *to, bool is_big_endian, bool is_fortran) {
  size_t size = scalar_bytes(array->type), from = 0;
  uint64_t index[NPY_MAX_RANK] = {0}, strides[NPY_MAX_RANK];
  for (uint32_t i = 0; i < array->rank; i++)
    strides[i] = i ? strides[i - 1] * array->shape[i - 1] : size;
  for (size_t at = 0; at < array->elements.size; at += size) {
    for (size_t byte = 0; byte < size; byte++)
      to[at + byte] =
          array->elements.data[(is_fortran ? from : at) + (is_big_endian ? size - 1 - byte : byte)];
    for (uint32_t i = is_fortran ? array->rank : 0; i-- > 0;) {
      from += strides[i];
      if (++index[i] < array->shape[i])
        break;
      from -= strides[i] * index[i];
      index[i] = 0;
    }
  }
}

static const char *make_plain(Arena *arena, NpyArray *array, bool is_big_endian, bool is_fortran) {
  Text header = plain_header(arena, array);
  char *file = malloc(header.length + array->elements.size);
  if (!file)
    return "there is not enough memory to convert it";
  arena_adopt(arena, file);
  copy_elements(array, mempcpy(file, header.chars, header.length), is_big_endian, is_fortran);
  array->file = (Bytes){file, header.length + array->elements.size};
  array->elements.data = file + header.length;
  return NULL;
}

const char *npy_parse(Arena *arena, Bytes file, NpyArray *out) {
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
  NpyArray array = {.file = file};
  const char *dtype = value_of(header, "descr");
  dtype = arena_string(arena, dtype, strcspn(dtype, "'\""));
  if (!*dtype || !read_shape(header, &array))
    return malformed;
  array.type = scalar_type_of_npy(dtype + 1);
  if (!array.type)
    return arena_format(arena, "its dtype '%s' is not a plain number; save a .view() of it that is",
                        text_printable(arena, dtype));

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
  bool is_big_endian = *dtype == '>', is_fortran = *value_of(header, "fortran_order") == 'T';
  return is_big_endian || is_fortran || version > 1 ? make_plain(arena, out, is_big_endian, is_fortran)
                                                    : NULL;
}
