#include "IR/kinds.h"

#include <string.h>

static const struct {
  const char *name;
  size_t length;
  OpClass class;
} table[] = {
    {"", 0, CLASS_EFFECT},
#define OP(kind, name, class) {name, sizeof(name) - 1, CLASS_##class},
#include "IR/ops.def"
#undef OP
};

// Every pass asks for every op's kind many times, so names are found by hashing. An empty slot is OP_UNKNOWN.
enum { SLOTS = 1024 };
static OpKind slots[SLOTS];

static size_t first_slot(const char *name, size_t length) {
  size_t hash = 0;
  for (size_t i = 0; i < length; i++)
    hash = hash * 31 + (unsigned char)name[i];
  return hash % SLOTS;
}

__attribute__((constructor)) static void fill_slots(void) {
  for (int kind = OP_UNKNOWN + 1; kind < OP_KINDS; kind++) {
    size_t slot = first_slot(table[kind].name, table[kind].length);
    while (slots[slot])
      slot = (slot + 1) % SLOTS;
    slots[slot] = (OpKind)kind;
  }
}

OpKind kind_of(Op op) {
  if (!op.ptr)
    return OP_UNKNOWN;
  MlirStringRef name = mlirIdentifierStr(mlirOperationGetName(op));
  for (size_t slot = first_slot(name.data, name.length); slots[slot]; slot = (slot + 1) % SLOTS) {
    OpKind kind = slots[slot];
    if (table[kind].length == name.length && !memcmp(name.data, table[kind].name, name.length))
      return kind;
  }
  return OP_UNKNOWN;
}

const char *op_name(OpKind kind) { return table[kind].name; }

OpClass class_of_kind(OpKind kind) { return table[kind].class; }
