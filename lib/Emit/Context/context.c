// The module's declarations, its PTX version, and facts about the thread's place.
#include "Emit/Context/emitter.h"

#include <assert.h>
#include <string.h>

void need_ptx(Emitter *e, int version) {
  e->c->kernel.ptx_version = (uint32_t)max_int((int)e->c->kernel.ptx_version, version);
}

Op parse_into_module(const Emitter *e, const char *text) {
  Op op = mlirOperationCreateParse(e->c->context, mlirStringRefCreateFromCString(text),
                                   mlirStringRefCreateFromCString(""));
  assert(!is_null(op));
  mlirOperationSetLocation(op, mlirLocationUnknownGet(e->c->context));
  mlirBlockInsertOwnedOperationBefore(body_of(e->module), e->func, op);
  return op;
}

void add_to_module(Emitter *e, const char *text) {
  void **seen = map_slot(&e->symbols, text, strlen(text));
  if (!*seen)
    *seen = parse_into_module(e, text).ptr;
}

Node *special_register(Emitter *e, const char *name) {
  return pure(e->b, TY_I32, FORMAT(e->b, "nvvm.read.ptx.sreg.%s", name), 0, NULL);
}

Node *cluster_rank(Emitter *e) {
  return cluster_size(e->c) > 1 ? special_register(e, "cluster.ctarank") : i32(e->b, 0);
}

Node *leads_cluster(Emitter *e) { return compare(e->b, CMP_EQ, cluster_rank(e), i32(e->b, 0)); }

const char *block_group(const Emitter *e) {
  return e->paired ? "#nvvm.cta_group<cta_2>" : "#nvvm.cta_group<cta_1>";
}

void emit_tensor_fence(Emitter *e, const char *side) {
  statement(e->b, "nvvm.tcgen05.fence {kind = #nvvm.tcgen05_fence<%s>}", side);
}
