#include "IR/findings.h"

#include "Support/text.h"

#include <string.h>

static const char *const topics[] = {[ABOUT_WIDTH] = "width",
                                     [ABOUT_PIPELINING] = "pipelining",
                                     [ABOUT_TMA] = "tma",
                                     [ABOUT_CLUSTER] = "cluster",
                                     [ABOUT_TRANSFORMATION] = "transformation"};

void add_finding(Compile *c, MlirLocation loc, Topic topic, Weight weight, const char *what, Reason why) {
  if (!c->options.explains)
    return;
  Finding finding = {location_text(c->arena, loc), topics[topic],
                     arena_format(c->arena, "%s: %s", what, why.cause), why.fix, weight == SLOW};
  FOR_EACH (other, c->findings)
    if (strcmp(other.location, finding.location) == 0 && strcmp(other.text, finding.text) == 0)
      return;
  PUSH(c->arena, c->findings, finding);
}

void note_finding(Compile *c, MlirLocation loc, Topic topic, Weight weight, const char *what, Reason why) {
  add_finding(c, loc, topic, weight, what, why);
  const char *location = location_text(c->arena, loc);
  const char *text = why.fix ? arena_format(c->arena, "%s: %s; try: %s", what, why.cause, why.fix)
                             : arena_format(c->arena, "%s: %s", what, why.cause);
  FOR_EACH (other, c->notes)
    if (strcmp(other.location, location) == 0 && strcmp(other.text, text) == 0)
      return;
  note(c, loc, "%s", text);
}

const char *line_text(Arena *arena, MlirLocation loc) {
  const char *place = location_text(arena, loc), *folder_end = strrchr(place, '/');
  if (!*place)
    return "an unknown line";
  const char *name = folder_end ? folder_end + 1 : place;
  return arena_string(arena, name, (size_t)(strrchr(name, ':') - name));
}

const char *tile_text(Arena *arena, Shape shape, Ty element) {
  Text text = {.arena = arena};
  for (int dim = 0; dim < shape.rank; dim++)
    text_printf(&text, "%d%c", 1 << shape.bits[dim], dim + 1 < shape.rank ? 'x' : ' ');
  text_printf(&text, "%s", element == TY_POINTER ? "pointer" : type_info[element].name);
  return text_chars(&text);
}
