// A caller may name distinct parameters, and the passes know only their numbers.
#include "Driver/pipeline.h"
#include "IR/glue.h"
#include "IR/ops.h"

#include <string.h>

// Null if there is none, which the first pass will report.
static MlirBlock kernel_body(const Compile *c, Op module) {
  const char *wanted = c->options.kernel_name;
  FOR_EACH_OP (op, body_of(module)) {
    if (is_public_function(c->arena, op) &&
        (!wanted || strcmp(wanted, string_attr(c->arena, op, ATTR_SYM_NAME)) == 0))
      return body_of(op);
  }
  return (MlirBlock){0};
}

static bool leads_to_memory(MlirBlock body, int number) {
  MlirType type = type_of(argument(body, number));
  return ir_type_is_pointer(type) || ir_type_is_descriptor(type);
}

// -1 unless the word is the name or the number of a pointer or a descriptor.
static int find_parameter(Arena *arena, MlirBlock body, const char *word) {
  for (int number = 0; number < argument_count(body); number++)
    if (leads_to_memory(body, number) && (strcmp(word, parameter_name(arena, argument(body, number))) == 0 ||
                                          strcmp(word, arena_format(arena, "%d", number)) == 0))
      return number;
  return -1;
}

static dotptx_error *refuse_word(Arena *arena, MlirBlock body, const char *word) {
  Text choices = {.arena = arena};
  for (int number = 0; number < argument_count(body); number++)
    if (leads_to_memory(body, number))
      text_printf(&choices, "%s%s (%d)", choices.length ? ", " : "",
                  parameter_name(arena, argument(body, number)), number);
  return error_new(DOTPTX_BAD_INPUT, "'%s' cannot be distinct: the kernel's pointers and descriptors are %s",
                   word, choices.length ? choices.chars : "none");
}

dotptx_error *pipeline_number_distinct(Pipeline *pipeline) {
  Compile *c = &pipeline->compile;
  const char *words = c->options.distinct;
  if (!words || !*words || strcmp(words, "all") == 0)
    return NULL;
  MlirBlock body = kernel_body(c, pipeline->module);
  if (!body.ptr)
    return NULL;
  Text numbers = {.arena = c->arena};
  Strings list = split_list(c->arena, words, ',');
  FOR_EACH (word, list) {
    int number = find_parameter(c->arena, body, word);
    if (number < 0)
      return refuse_word(c->arena, body, word);
    text_printf(&numbers, "%s%d", numbers.length ? "," : "", number);
  }
  c->options.distinct = text_chars(&numbers);
  return NULL;
}
