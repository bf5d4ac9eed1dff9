#include "IR/names.h"

#include "IR/glue.h"

#include <assert.h>
#include <mlir-c/BuiltinAttributes.h>
#include <mlir-c/BuiltinTypes.h>
#include <string.h>

typedef enum { ARITY_ONE, ARITY_OPTIONAL, ARITY_LIST } Arity;

typedef struct {
  struct {
    Input name;
    Arity arity;
  } inputs[MOST_INPUTS + 1]; // Up to the first that is IN_NOTHING.
  // MLIR keeps the size of each input in an attribute. Otherwise all that can vary have the same size.
  bool has_sizes;
  bool declares[OWN_ATTR_NAMES];
} Signature;

typedef struct {
  AttrName name;
  MarkValue holds;
  OpKind on;
} MarkUse;

#include "IR/names_tables.inc"

//===--- Operands ---===//

static const MlirStringRef sizes_name = {"operandSegmentSizes", sizeof "operandSegmentSizes" - 1};

static int input_count(const Signature *signature) {
  int count = 0;
  while (signature->inputs[count].name)
    count++;
  return count;
}

// -1 if it has no such input.
static int place_of(const Signature *signature, Input name) {
  for (int place = 0; signature->inputs[place].name; place++)
    if (signature->inputs[place].name == name)
      return place;
  return -1;
}

static int size_at(Op op, const Signature *signature, int place) {
  if (signature->inputs[place].arity == ARITY_ONE)
    return 1;
  if (signature->has_sizes)
    return mlirDenseI32ArrayGetElement(mlirOperationGetInherentAttributeByName(op, sizes_name), place);
  int shared = (int)mlirOperationGetNumOperands(op), sharers = 1;
  for (int other = 0; signature->inputs[other].name; other++) {
    if (signature->inputs[other].arity == ARITY_ONE)
      shared--;
    else if (other != place)
      sharers++;
  }
  return shared / sharers;
}

static void set_sizes(Op op, const Signature *signature, const int32_t *sizes) {
  if (signature->has_sizes)
    mlirOperationSetInherentAttributeByName(
        op, sizes_name, mlirDenseI32ArrayGet(mlirOperationGetContext(op), input_count(signature), sizes));
}

bool takes_input(Op op, Input name) { return place_of(&signatures[kind_of(op)], name) >= 0; }

Operands get_inputs(Op op, Input name) {
  const Signature *signature = &signatures[kind_of(op)];
  int place = place_of(signature, name), first = 0;
  assert(place >= 0 && "the op has no operand of that name");
  for (int earlier = 0; earlier < place; earlier++)
    first += size_at(op, signature, earlier);
  return (Operands){op, first, size_at(op, signature, place)};
}

Value get_input(Op op, Input name) {
  Operands found = get_inputs(op, name);
  return take_operand(&found);
}

Value find_input(Op op, Input name) { return takes_input(op, name) ? get_input(op, name) : (Value){0}; }

Input input_at(Op op, int number) {
  const Signature *signature = &signatures[kind_of(op)];

  for (int place = 0; signature->inputs[place].name; place++) {
    number -= size_at(op, signature, place);
    if (number < 0)
      return signature->inputs[place].name;
  }
  return IN_NOTHING;
}

// Puts `value`, unless it is null, in the place of some operands of the input `name`.
static void splice(Operands removed, Input name, Value value) {
  Op op = removed.op;
  const Signature *signature = &signatures[kind_of(op)];
  int added = value.ptr ? 1 : 0;
  int32_t sizes[MOST_INPUTS] = {0};
  for (int place = 0; signature->inputs[place].name; place++)
    sizes[place] =
        size_at(op, signature, place) + (signature->inputs[place].name == name ? added - removed.count : 0);
  ir_splice_operands(op, removed.first, removed.count, added, &value);
  set_sizes(op, signature, sizes);
}

void set_input(Op op, Input name, Value value) {
  Operands old = get_inputs(op, name);
  if (old.count == 1 && value.ptr)
    set_operand_at(old, 0, value);
  else
    splice(old, name, value);
}

void append_input(Op op, Input name, Value value) {
  Operands list = get_inputs(op, name);
  splice((Operands){op, list.first + list.count, 0}, name, value);
}

void sort_new_inputs(Op op, int count, const Value *values) {
  const Signature *signature = &signatures[kind_of(op)];
  int32_t sizes[MOST_INPUTS + 1] = {0};
  for (int i = 0, place = 0; i < count; i++) {
    assert(signature->inputs[place].name && "the op takes fewer operands");
    if (values[i].ptr)
      sizes[place]++;
    if (signature->inputs[place].arity != ARITY_LIST)
      place++;
  }
  set_sizes(op, signature, sizes);
}

//===--- Attributes ---===//

static MlirStringRef spelling_of(AttrName name) {
  return mlirStringRefCreateFromCString(attr_spellings[name]);
}

// Where a mark may be is the verifier's business.
static bool may_have(Op op, AttrName name) {
  return (int)name >= OWN_ATTR_NAMES || signatures[kind_of(op)].declares[name];
}

MlirAttribute get_attr(Op op, AttrName name) {
  return may_have(op, name) ? mlirOperationGetAttributeByName(op, spelling_of(name)) : mlirAttributeGetNull();
}

bool is_plain_integer(MlirAttribute attr) {
  if (!attr.ptr || !mlirAttributeIsAInteger(attr))
    return false;
  MlirType type = mlirAttributeGetType(attr);
  return mlirTypeIsAInteger(type) && mlirIntegerTypeIsSignless(type) && mlirIntegerTypeGetWidth(type) <= 64;
}

int64_t int_attr(Op op, AttrName name, int64_t absent) {
  MlirAttribute attr = get_attr(op, name);
  if (!is_plain_integer(attr))
    return absent;
  return mlirAttributeIsABool(attr) ? mlirBoolAttrGetValue(attr) : mlirIntegerAttrGetValueInt(attr);
}

const char *string_attr(Arena *arena, Op op, AttrName name) {
  MlirAttribute attr = get_attr(op, name);
  if (!attr.ptr || !mlirAttributeIsAString(attr))
    return "";
  MlirStringRef text = mlirStringAttrGetValue(attr);
  return arena_string(arena, text.data, text.length);
}

void set_attr(Op op, AttrName name, MlirAttribute attr) {
  assert(may_have(op, name) && "the op has no attribute of that name");
  mlirOperationSetAttributeByName(op, spelling_of(name), attr);
}

void set_int(Op op, AttrName name, int64_t value) {
  set_attr(op, name, mlirIntegerAttrGet(mlirIntegerTypeGet(mlirOperationGetContext(op), 32), value));
}

void set_ints(Op op, AttrName name, int count, const int32_t *values) {
  set_attr(op, name, mlirDenseI32ArrayGet(mlirOperationGetContext(op), count, values));
}

void set_flag(Op op, AttrName name) { set_attr(op, name, mlirUnitAttrGet(mlirOperationGetContext(op))); }

void set_string(Op op, AttrName name, const char *text) {
  set_attr(op, name, mlirStringAttrGet(mlirOperationGetContext(op), mlirStringRefCreateFromCString(text)));
}

void remove_attr(Op op, AttrName name) { mlirOperationRemoveAttributeByName(op, spelling_of(name)); }

void copy_attr(Op from, Op to, AttrName name) {
  if (has_attr(from, name))
    set_attr(to, name, get_attr(from, name));
}

void copy_attrs(Op from, Op to) {
  for (intptr_t i = 0; i < mlirOperationGetNumAttributes(from); i++) {
    MlirNamedAttribute named = mlirOperationGetAttribute(from, i);
    mlirOperationSetAttributeByName(to, mlirIdentifierStr(named.name), named.attribute);
  }
}

bool find_mark(Op op, const char *spelling, MarkValue *holds) {
  OpKind kind = kind_of(op);
  for (const MarkUse *use = mark_uses; use < mark_uses + COUNT_OF(mark_uses); use++)
    if (use->on == kind && strcmp(attr_spellings[use->name], spelling) == 0) {
      *holds = use->holds;
      return true;
    }
  return false;
}
