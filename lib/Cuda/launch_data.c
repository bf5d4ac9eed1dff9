#include "Cuda/launch_data.h"

#include "Target/public.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char last_line[] = "end\n";

// A reader passes over keys that it does not know, and to pass over `apart` would let a wrong launch through.
// So only data with that key has the later version, which such a reader refuses.
static const char *first_line(bool has_pairs) {
  return has_pairs ? "dotptx launch data 2\n" : "dotptx launch data 1\n";
}

static const char *const param_kinds[] = {[DOTPTX_PARAM_SCALAR] = "scalar",
                                          [DOTPTX_PARAM_POINTER] = "pointer",
                                          [DOTPTX_PARAM_DESCRIPTOR] = "descriptor",
                                          [DOTPTX_PARAM_TENSOR_MAP] = "tensor_map"};

typedef struct {
  const char *key;
  enum { STRING, TARGET, KIND, NUMBERS } type;
  size_t offset, count; // Of the numbers.
} Field;

#define INFO(field) offsetof(dotptx_kernel_info, field)
static const Field kernel_fields[] = {
    {"kernel", STRING, INFO(name), 0},
    {"target", TARGET, INFO(target), 0},
    {"num_warps", NUMBERS, INFO(num_warps), 1},
    {"num_stages", NUMBERS, INFO(num_stages), 1},
    {"num_ctas", NUMBERS, INFO(num_ctas), 1},
    {"max_registers", NUMBERS, INFO(max_registers), 1},
    {"block", NUMBERS, INFO(block), 3},
    {"shared_bytes", NUMBERS, INFO(shared_bytes), 1},
    {"tmem_columns", NUMBERS, INFO(tmem_columns), 1},
    {"scratch_bytes", NUMBERS, INFO(scratch_bytes), 1},
    {"scratch_params", NUMBERS, INFO(scratch_params), 1},
};

// The first begins a parameter.
#define PARAM(field) offsetof(dotptx_param, field)
static const Field param_fields[] = {
    {"param", STRING, PARAM(name), 0},
    {"kind", KIND, PARAM(kind), 0},
    {"type", STRING, PARAM(type), 0},
    {"type_bits", NUMBERS, PARAM(type_bits), 1},
    {"divisibility", NUMBERS, PARAM(divisibility), 1},
    {"rank", NUMBERS, PARAM(rank), 1},
    {"block", NUMBERS, PARAM(block), DOTPTX_MAX_RANK},
    {"box", NUMBERS, PARAM(box), DOTPTX_MAX_RANK},
    {"swizzle_bytes", NUMBERS, PARAM(swizzle_bytes), 1},
};

// NULL for numbers.
static const char *string_of(const Field *field, const void *record) {
  const void *value = (const char *)record + field->offset;
  switch (field->type) {
  case STRING: return *(const char *const *)value;
  case TARGET: return (*(const dotptx_target *const *)value)->name;
  case KIND: return param_kinds[*(const dotptx_param_kind *)value];
  default: return NULL;
  }
}

static const uint32_t *numbers_of(const Field *field, const void *record) {
  return (const uint32_t *)((const char *)record + field->offset);
}

// Zeros at the end of a line are left out, and so is a line of nothing else.
static void write_fields(Text *text, const Field *fields, size_t count, const void *record) {
  for (const Field *field = fields; field < fields + count; field++) {
    const char *string = string_of(field, record);
    size_t used = field->count;
    while (used && !numbers_of(field, record)[used - 1])
      used--;
    if (!string && !used)
      continue;
    text_printf(text, "%s ", field->key);
    for (const unsigned char *at = (const unsigned char *)string; at && *at; at++)
      if (*at < ' ' || *at == '%')
        text_printf(text, "%%%02x", *at);
      else
        text_append(text, (const char *)at, 1);
    for (size_t i = 0; i < used; i++)
      text_printf(text, "%s%u", i ? " " : "", numbers_of(field, record)[i]);
    text_append(text, "\n", 1);
  }
}

const char *launch_data_write(Arena *arena, const LaunchData *data) {
  Text text = {.arena = arena};
  text_printf(&text, "%s", first_line(data->info.apart_count));
  write_fields(&text, kernel_fields, COUNT_OF(kernel_fields), &data->info);
  for (size_t i = 0; i < data->info.apart_count; i++)
    text_printf(&text, "apart %u %u\n", data->info.apart[i].first, data->info.apart[i].second);
  FOR_EACH_AT (param, data->params)
    write_fields(&text, param_fields, COUNT_OF(param_fields), param);
  text_printf(&text, "%s", last_line);
  return text.chars;
}

static const char *unescape(char *string) {
  char *to = string;
  for (const char *from = string; *from; to++) {
    bool is_escape = *from == '%' && isxdigit((unsigned char)from[1]) && isxdigit((unsigned char)from[2]);
    *to = is_escape ? (char)strtoul((char[]){from[1], from[2], '\0'}, NULL, 16) : *from;
    from += is_escape ? 3 : 1;
  }
  *to = '\0';
  return string;
}

static bool read_value(const Field *field, char *text, void *record) {
  void *value = (char *)record + field->offset;
  switch (field->type) {
  case STRING: *(const char **)value = unescape(text); return true;
  case TARGET: return (*(const dotptx_target **)value = target_public(target_parse(text))) != NULL;
  case KIND:
    for (size_t kind = 0; kind < COUNT_OF(param_kinds); kind++)
      if (strcmp(text, param_kinds[kind]) == 0)
        return *(dotptx_param_kind *)value = (dotptx_param_kind)kind, true;
    return false;
  default:
    for (size_t i = 0; i < field->count && *text; i++)
      ((uint32_t *)value)[i] = (uint32_t)strtoul(text, &text, 10);
    return !*text;
  }
}

typedef VEC(dotptx_param_pair) Pairs;

static bool read_pair(Arena *arena, char *text, Pairs *pairs) {
  uint32_t numbers[2] = {0};
  if (!text || !read_value(&(Field){.type = NUMBERS, .count = COUNT_OF(numbers)}, text, numbers))
    return false;
  PUSH(arena, *pairs, (dotptx_param_pair){numbers[0], numbers[1]});
  return true;
}

// A key that this release does not know is passed over.
static bool read_line(Arena *arena, char *line, LaunchData *data, Pairs *pairs) {
  const char *key = strsep(&line, " ");
  if (strcmp(key, "apart") == 0)
    return read_pair(arena, line, pairs);
  if (strcmp(key, param_fields[0].key) == 0)
    PUSH(arena, data->params, (dotptx_param){.name = "", .type = ""});
  bool in_param = data->params.count > 0;
  const Field *fields = in_param ? param_fields : kernel_fields;
  for (size_t i = 0; i < (in_param ? COUNT_OF(param_fields) : COUNT_OF(kernel_fields)); i++)
    if (strcmp(key, fields[i].key) == 0)
      return line && read_value(&fields[i], line,
                                in_param ? (void *)&data->params.at[data->params.count - 1] : &data->info);
  return true;
}

static bool is_consistent(const LaunchData *data) {
  enum { MAX_SCRATCH_PARAMS = 8 };
  for (size_t i = 0; i < data->params.count; i++) {
    const dotptx_param *param = &data->params.at[i];
    if (param->rank > DOTPTX_MAX_RANK || i + 2 * param->rank >= data->params.count ||
        (param->kind == DOTPTX_PARAM_DESCRIPTOR && !param->rank))
      return false;
  }
  for (size_t i = 0; i < data->info.apart_count; i++) {
    dotptx_param_pair pair = data->info.apart[i];
    if (pair.first >= pair.second || pair.second >= data->params.count)
      return false;
  }
  return data->info.name && data->info.target && data->info.num_ctas &&
         data->info.scratch_params <= MAX_SCRATCH_PARAMS &&
         (data->info.scratch_params || !data->info.scratch_bytes);
}

bool launch_data_read(Arena *arena, Bytes text, LaunchData *out) {
  char *rest = arena_string(arena, text.data, text.size);
  if (!has_prefix(rest, first_line(false)) && !has_prefix(rest, first_line(true)))
    return false;
  strsep(&rest, "\n");
  *out = (LaunchData){0};
  Pairs pairs = {0};
  while (rest && !has_prefix(rest, last_line))
    if (!read_line(arena, strsep(&rest, "\n"), out, &pairs))
      return false;
  out->info.apart = pairs.at;
  out->info.apart_count = pairs.count;
  out->info.param_count = out->params.count;
  return rest && is_consistent(out);
}

LaunchData launch_data_copy(Arena *arena, const LaunchData *data) {
  LaunchData copy = {.info = data->info};
  copy.info.name = copy_string(arena, data->info.name);
  if (data->info.apart_count)
    copy.info.apart = arena_copy(arena, data->info.apart, data->info.apart_count * sizeof *data->info.apart);
  FOR_EACH (param, data->params) {
    param.name = copy_string(arena, param.name);
    param.type = copy_string(arena, param.type);
    PUSH(arena, copy.params, param);
  }
  return copy;
}

static json_t *param_json(const dotptx_param *param) {
  json_t *json =
      JSON_OBJECT({"name", json_text(param->name)}, {"kind", json_text(param_kinds[param->kind])},
                  {"type", json_text(param->type)}, {"divisibility", json_integer(param->divisibility)});
  if (param->rank)
    JSON_ADD(json, {"block", json_numbers(param->block, param->rank)});
  if (param->rank && param->kind == DOTPTX_PARAM_TENSOR_MAP)
    JSON_ADD(json, {"box", json_numbers(param->box, param->rank)},
             {"swizzle_bytes", json_integer(param->swizzle_bytes)});
  return json;
}

static json_t *field_json(const Field *field, const void *record) {
  if (field->type != NUMBERS)
    return json_text(string_of(field, record));
  const uint32_t *numbers = numbers_of(field, record);
  return field->count == 1 ? json_integer(*numbers) : json_numbers(numbers, field->count);
}

json_t *launch_data_json(const LaunchData *data) {
  json_t *json = json_object(), *apart = json_array(), *params = json_array();
  for (const Field *field = kernel_fields; field < kernel_fields + COUNT_OF(kernel_fields); field++)
    JSON_ADD(json, {field->key, field_json(field, &data->info)});
  for (size_t i = 0; i < data->info.apart_count; i++)
    json_array_append_new(
        apart, json_numbers((uint32_t[]){data->info.apart[i].first, data->info.apart[i].second}, 2));
  FOR_EACH_AT (param, data->params)
    json_array_append_new(params, param_json(param));
  return JSON_ADD(json, {"apart", apart}, {"params", params});
}

const char *ptx_with_launch_data(Arena *arena, const char *ptx, const LaunchData *data) {
  const char *kernel = data->info.name + (*data->info.name == '%');
  const char *declarator = arena_format(arena, LAUNCH_DATA_PREFIX "%s[", kernel);
  if (strstr(ptx, declarator))
    return ptx;
  const char *value = launch_data_write(arena, data);
  Text text = {.arena = arena};
  text_append(&text, ptx, strlen(ptx));
  text_printf(&text, "\n.visible .global .align 1 .b8 %s%zu] = {", declarator, strlen(value) + 1);
  for (const unsigned char *at = (const unsigned char *)value; *at; at++)
    text_printf(&text, "%u,", *at);
  text_printf(&text, "0};\n");
  return text.chars;
}

Bytes ptx_next_launch_data(Arena *arena, const char **at) {
  Text value = {.arena = arena};
  for (const char *found; !value.length && (found = strstr(*at, LAUNCH_DATA_PREFIX));) {
    char *next = (char *)found + strcspn(found, "{;\n");
    while (*next == '{' || *next == ',')
      text_append(&value, &(char){(char)strtoul(next + 1, &next, 10)}, 1);
    *at = next;
  }
  return (Bytes){value.chars, value.length};
}
