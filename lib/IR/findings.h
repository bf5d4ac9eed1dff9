// What a kernel did not get, why, and what would get it.
//
// A pass that turns something down returns a *reason* in place of false, so the words come from the test that
// decided. A reason becomes a *finding*, which is *slow* if it costs speed that the author expects and can
// win back. The strictest mode refuses those, so what is in the nature of a kernel is never slow.
#ifndef DOTPTX_IR_FINDINGS_H
#define DOTPTX_IR_FINDINGS_H

#include "IR/ops.h"

typedef struct {
  const char *cause; // NULL if nothing stands in the way.
  const char *fix;   // NULL if there is none.
} Reason;

#define NO_REASON ((Reason){NULL, NULL})

typedef enum { HARMLESS, SLOW } Weight;
typedef enum { ABOUT_WIDTH, ABOUT_PIPELINING, ABOUT_TMA, ABOUT_CLUSTER, ABOUT_TRANSFORMATION } Topic;

// Its text is `what`, a colon and the cause. It is kept only with `explains`, and only once.
void add_finding(Compile *c, MlirLocation loc, Topic topic, Weight weight, const char *what, Reason why);
// The same, and a note, which every compile keeps.
void note_finding(Compile *c, MlirLocation loc, Topic topic, Weight weight, const char *what, Reason why);

const char *line_text(Arena *arena, MlirLocation loc);        // "file:line", without the file's folder.
const char *tile_text(Arena *arena, Shape shape, Ty element); // "128x64 f16"

#endif
