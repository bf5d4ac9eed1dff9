#include "IR/compile.h"

#include "IR/glue.h"

#include <mlir-c/Diagnostics.h>
#include <string.h>

bool fail(Compile *c, FailKind kind, MlirLocation loc, const char *format, ...) {
  va_list args;
  va_start(args, format);
  mlirEmitError(loc, arena_vformat(c->arena, format, args));
  va_end(args);
  c->failure = kind;
  return false;
}

void remark(Compile *c, MlirLocation loc, const char *format, ...) {
  va_list args;
  va_start(args, format);
  if (c->options.remarks)
    ir_emit_remark(loc, arena_vformat(c->arena, format, args));
  va_end(args);
}

void note(Compile *c, MlirLocation loc, const char *format, ...) {
  va_list args;
  va_start(args, format);
  const char *text = arena_vformat(c->arena, format, args);
  va_end(args);
  PUSH(c->arena, c->notes, (Note){location_text(c->arena, loc), text});
  remark(c, loc, "%s", text);
}

static bool is_inside_triton(MlirLocation place) {
  MlirStringRef file = mlirIdentifierStr(mlirLocationFileLineColRangeGetFilename(place));
  static const char folder[] = "triton/language/";
  return memmem(file.data, file.length, folder, sizeof folder - 1);
}

MlirLocation source_place(MlirLocation loc) {
  if (mlirLocationIsAName(loc))
    return source_place(mlirLocationNameGetChildLoc(loc));
  if (mlirLocationIsACallSite(loc)) {
    MlirLocation callee = source_place(mlirLocationCallSiteGetCallee(loc));
    return callee.ptr && !is_inside_triton(callee) ? callee
                                                   : source_place(mlirLocationCallSiteGetCaller(loc));
  }
  if (mlirLocationIsAFused(loc) && mlirLocationFusedGetNumLocations(loc)) {
    Arena arena = {0};
    MlirLocation *parts = NEW(&arena, MlirLocation, mlirLocationFusedGetNumLocations(loc));
    mlirLocationFusedGetLocations(loc, parts);
    loc = source_place(parts[0]);
    arena_free(&arena);
    return loc;
  }
  return mlirLocationIsAFileLineColRange(loc) ? loc : (MlirLocation){0};
}

const char *location_text(Arena *arena, MlirLocation loc) {
  MlirLocation place = source_place(loc);
  if (!place.ptr)
    return "";
  MlirStringRef file = mlirIdentifierStr(mlirLocationFileLineColRangeGetFilename(place));
  return arena_format(arena, "%.*s:%d:%d", (int)file.length, file.data,
                      mlirLocationFileLineColRangeGetStartLine(place),
                      mlirLocationFileLineColRangeGetStartColumn(place));
}
