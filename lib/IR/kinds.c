#include "IR/kinds.h"

#include "Support/arena.h"

#include <stdatomic.h>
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

static OpKind kind_by_name(Op op) {
  MlirStringRef name = mlirIdentifierStr(mlirOperationGetName(op));
  for (int kind = OP_UNKNOWN + 1; kind < OP_KINDS; kind++)
    if (table[kind].length == name.length && !memcmp(name.data, table[kind].name, name.length))
      return (OpKind)kind;
  return OP_UNKNOWN;
}

// Every pass asks for every op's kind many times. The address that identifies an op's C++ class is the same
// in all contexts, so all threads share one hash table. A slot holds such an address above its kind, or 0.
enum { KIND_BITS = 8, SLOT_BITS = 11 };
_Static_assert(OP_KINDS <= 1 << KIND_BITS, "a kind fits in its slot");
static _Atomic uint64_t slots[1 << SLOT_BITS];

OpKind kind_of(Op op) {
  if (!op.ptr)
    return OP_UNKNOWN;
  uint64_t class = (uintptr_t)mlirOperationGetTypeID(op).ptr;
  if (!class)
    return kind_by_name(op);
  for (size_t at = class * 0x9e3779b97f4a7c15U >> (64 - SLOT_BITS);; at = (at + 1) % COUNT_OF(slots)) {
    uint64_t slot = atomic_load_explicit(&slots[at], memory_order_relaxed);
    if (slot >> KIND_BITS == class)
      return (OpKind)(slot % (1 << KIND_BITS));
    if (!slot) {
      OpKind kind = kind_by_name(op);
      atomic_compare_exchange_strong(&slots[at], &slot, class << KIND_BITS | kind);
      return kind;
    }
  }
}

const char *op_name(OpKind kind) { return table[kind].name; }

OpClass class_of_kind(OpKind kind) { return table[kind].class; }
