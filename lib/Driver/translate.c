// The emitted module to LLVM IR, with the source lines that become .loc directives.
#include "Driver/pipeline.h"
#include "IR/glue.h"
#include "IR/ops.h"
#include "Support/map.h"

#include <mlir-c/BuiltinAttributes.h>
#include <mlir-c/Dialect/LLVM.h>
#include <string.h>

typedef struct {
  const char *file;
  unsigned line, column;
} Place;

typedef struct {
  Arena *arena;
  MlirContext context;
  MlirAttribute subprogram;
  Map scoped; // From each location that has been seen to its replacement.
} LineInfo;

static MlirAttribute text_attr(MlirContext context, const char *text) {
  return mlirStringAttrGet(context, mlirStringRefCreateFromCString(text));
}

// The line is 0 if there is no place.
static Place place_of(Arena *arena, MlirLocation loc) {
  loc = source_place(loc);
  if (!loc.ptr)
    return (Place){.file = "unknown"};
  MlirStringRef name = mlirIdentifierStr(mlirLocationFileLineColRangeGetFilename(loc));
  char *file = arena_string(arena, name.data, name.length);
  // LLVM writes other bytes as octal escapes, which ptxas accepts. It does not accept an escaped quote.
  for (char *at = file; *at; at++) {
    if (*at == '\\')
      *at = '/';
    else if (*at == '"' || (unsigned char)*at < ' ')
      *at = '_';
  }
  return (Place){file, (unsigned)mlirLocationFileLineColRangeGetStartLine(loc),
                 (unsigned)mlirLocationFileLineColRangeGetStartColumn(loc)};
}

static MlirAttribute file_attr(MlirContext context, Place place) {
  return mlirLLVMDIFileAttrGet(context, text_attr(context, place.file), text_attr(context, ""));
}

static MlirLocation in_scope(MlirContext context, Place place, MlirAttribute scope) {
  MlirLocation loc = mlirLocationFileLineColGet(context, mlirStringRefCreateFromCString(place.file),
                                                place.line, place.column);
  return mlirLocationFusedGet(context, 1, &loc, scope);
}

// LLVM takes a location's file from its scope, and an inlined op may come from another file than its kernel.
static MlirWalkResult scope_op(MlirOperation op, void *data) {
  LineInfo *info = data;
  MlirLocation loc = mlirOperationGetLocation(op), scoped = {map_get(&info->scoped, loc.ptr)};
  if (mlirLocationIsNull(scoped)) {
    Place place = place_of(info->arena, loc);
    MlirContext context = info->context;
    scoped = !place.line ? mlirLocationUnknownGet(context)
                         : in_scope(context, place,
                                    mlirLLVMDILexicalBlockFileAttrGet(context, info->subprogram,
                                                                      file_attr(context, place), 0));
    map_set(&info->scoped, loc.ptr, (void *)scoped.ptr);
  }
  mlirOperationSetLocation(op, scoped);
  return MlirWalkResultAdvance;
}

static void add_line_info(Compile *c, MlirOperation func) {
  enum { DW_LANG_C = 2, SUBPROGRAM_IS_DEFINITION = 8 };
  MlirContext context = c->context;
  Place place = place_of(c->arena, mlirOperationGetLocation(func));
  MlirAttribute file = file_attr(context, place), name = text_attr(context, "kernel"), none = {0};
  MlirAttribute unit = mlirLLVMDICompileUnitAttrGet(
      context, mlirDisctinctAttrCreate(mlirUnitAttrGet(context)), DW_LANG_C, file,
      text_attr(context, "dotptx"), true, MlirLLVMDIEmissionKindDebugDirectivesOnly,
      MlirLLVMDINameTableKindNone, text_attr(context, ""));
  LineInfo info = {.arena = c->arena, .context = context, .scoped.arena = c->arena};
  info.subprogram = mlirLLVMDISubprogramAttrGet(
      context, mlirDisctinctAttrCreate(mlirUnitAttrGet(context)), false,
      mlirDisctinctAttrCreate(mlirUnitAttrGet(context)), unit, file, name, name, file, place.line, place.line,
      SUBPROGRAM_IS_DEFINITION, mlirLLVMDISubroutineTypeAttrGet(context, 0, 0, &none), 0, &none, 0, &none);
  mlirOperationWalk(func, scope_op, &info, MlirWalkPreOrder);
  mlirOperationSetLocation(func, in_scope(context, place, info.subprogram));
}

static bool is_function(MlirOperation op) {
  return mlirStringRefEqual(mlirIdentifierStr(mlirOperationGetName(op)),
                            mlirStringRefCreateFromCString("llvm.func"));
}

static bool is_from_libdevice(MlirOperation function) {
  static const char prefix[] = "__nv_";
  MlirStringRef name = mlirStringAttrGetValue(
      mlirOperationGetAttributeByName(function, mlirStringRefCreateFromCString("sym_name")));
  return name.length >= strlen(prefix) && memcmp(name.data, prefix, strlen(prefix)) == 0;
}

LLVMModuleRef pipeline_translate(void *source, LLVMContextRef context, const char *data_layout) {
  Pipeline *pipeline = source;
  Compile *c = &pipeline->compile;
  mlirOperationSetDiscardableAttributeByName(pipeline->module,
                                             mlirStringRefCreateFromCString("llvm.data_layout"),
                                             text_attr(c->context, data_layout));
  // What the emitter writes is verified in the tests. What a kernel's author names or writes may be anything.
  bool verifies = pipeline_validates() || c->kernel.has_foreign_ptx;
  FOR_EACH_OP (op, body_of(pipeline->module)) {
    if (!is_function(op))
      continue;
    if (!body_of(op).ptr)
      verifies |= !is_from_libdevice(op);
    else if (!pipeline->options.no_line_info)
      add_line_info(c, op);
  }
  return ir_translate(pipeline->module, context, verifies);
}
